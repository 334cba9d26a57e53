"""nbgrader's feedback pages, for the students whose marks are final."""

import io
import zipfile
from pathlib import Path

from nbgrader.converters import GenerateFeedback

from tfdata_course.classroom import deadlines, standings
from tfdata_course.classroom.coordinator import Assignment
from tfdata_course.folders import write_whole


def generate(assignment: Assignment, unfinished: bool) -> tuple[dict[str, Path], list[str]]:
    """Each student's page, and who was left out. A page shows an open mark as 0."""
    course, name = assignment.course, assignment.name
    deadlines.update_penalties(course, name)
    wanted = ("final", "held", "to mark") if unfinished else ("final",)
    states = {standing.student.id: standing.state for standing in standings.standings(assignment)}
    ready = [student for student, state in states.items() if state in wanted]
    if ready:
        others = ",".join(set(course.students_in("autograded", name)) - set(ready))
        course.convert(GenerateFeedback, force=True, assignment_id=name, student_id_exclude=others)
    pages = {s: course.folder("feedback", name, s) / f"{name}.html" for s in ready}
    return pages, [s for s, state in states.items() if state not in (*wanted, "no submission")]


def pack(pages: dict[str, Path], destination: Path) -> None:
    content = io.BytesIO()
    with zipfile.ZipFile(content, "w", zipfile.ZIP_DEFLATED) as archive:
        for student, page in pages.items():
            archive.write(page, f"{student}/{page.name}")
    write_whole(destination, content.getvalue())
