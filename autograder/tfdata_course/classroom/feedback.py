"""Feedback pages, for the students whose marks are final."""

import io
import zipfile
from collections import defaultdict
from collections.abc import Callable
from pathlib import Path

from tfdata_course.classroom import handback, ledger, pages, standings, submissions
from tfdata_course.classroom.assignment import Assignment
from tfdata_course.classroom.platforms import PLATFORMS
from tfdata_course.errors import UserError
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


def plain_names(pages: dict[str, Path]) -> dict[str, Path]:
    return {f"{student}/{page.name}": page for student, page in pages.items()}


def platform_names(
    assignment: Assignment, pages: dict[str, Path]
) -> tuple[dict[str, Path], dict[str, str]]:
    """The pages, by the names that their platform asks for; and why a student has none."""
    senders: dict[str | None, list[str]] = defaultdict(list)
    for student, receipt in submissions.receipts(assignment.course, assignment.name).items():
        # The first release did not record the platform.
        fits = [p for name, p in PLATFORMS.items() if receipt.platform in (name, "")]
        names = (platform.feedback_name(receipt, assignment.name) for platform in fits)
        senders[next(filter(None, names), None)].append(student)
    senders.pop(None, None)
    if not senders:
        raise UserError(
            "Only Canvas, Moodle and Brightspace take a zip of feedback, and this work came from "
            "none of them. Leave out --for-platform."
        )
    scores = {s.student.id: (s.so_far, s.scores) for s in standings.standings(assignment)}
    named = {}
    left_out = dict.fromkeys(pages, "their work did not come from the platform")
    for name, group in senders.items():
        if all(s in pages and scores[s] == scores[group[0]] for s in group):
            named[str(name)] = pages[min(group)]
            for student in group:
                del left_out[student]
        else:
            why = "one page would reach the whole group, whose marks differ or are not all final"
            left_out.update((student, why) for student in group if student in pages)
    return named, left_out


def pack(named: dict[str, Path], destination: Path) -> None:
    content = io.BytesIO()
    with zipfile.ZipFile(content, "w", zipfile.ZIP_DEFLATED) as archive:
        for name, page in named.items():
            archive.write(page, name)
    write_whole(destination, content.getvalue())
