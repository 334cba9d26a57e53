"""Feedback pages, for the students whose marks are final."""

import io
import zipfile
from collections.abc import Callable
from pathlib import Path

from tfdata_course.classroom import handback, ledger, pages, standings
from tfdata_course.classroom.assignment import Assignment
from tfdata_course.folders import write_whole


def generate(
    assignment: Assignment,
    unfinished: bool = False,
    is_chosen: Callable[[str], bool] = lambda student: True,
) -> tuple[dict[str, Path], list[str]]:
    """Each student's page, and who was left out. Any older page of theirs is withdrawn."""
    course, name = assignment.course, assignment.name
    wanted = standings.GRADED if unfinished else ("final",)
    written, left_out = {}, []
    with ledger.opened(assignment) as book:
        for standing in standings.settle(assignment, book):
            student = standing.student.id
            if standing.state == "no submission" or not is_chosen(student):
                continue
            if standing.state in wanted and (notebook := assignment.marked(student)):
                written[student] = handback.page_path(course, name, student)
                page = pages.for_student(name, notebook, standing)
                write_whole(written[student], page.encode(errors="replace"))
                handback.copy_stamps(course, name, student, "autograded", "feedback")
                book.entries[student].record.page = standing.page_digest()
            else:
                handback.withdraw(course, name, student)
                left_out.append(student)
    return written, left_out


def refresh(assignment: Assignment) -> list[str]:
    """Leaves only pages that are true today, and returns who has none."""
    course, name = assignment.course, assignment.name
    with ledger.opened(assignment) as book:
        found = standings.settle(assignment, book)
        unknown = {id_ for id_, entry in book.entries.items() if not entry.record.page}
    # The first release kept no record of what its pages showed.
    generate(
        assignment, False, lambda s: s in unknown and handback.page_path(course, name, s).exists()
    )
    students = (standing.student.id for standing in found if standing.state != "no submission")
    return [s for s in students if not handback.page_path(course, name, s).exists()]


def pack(pages: dict[str, Path], destination: Path) -> None:
    content = io.BytesIO()
    with zipfile.ZipFile(content, "w", zipfile.ZIP_DEFLATED) as archive:
        for student, page in pages.items():
            archive.write(page, f"{student}/{page.name}")
    write_whole(destination, content.getvalue())
