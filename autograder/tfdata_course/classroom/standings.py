"""Where each student stands: the gradebook's scores, and whether they are final."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, field
from datetime import datetime
from typing import Any, Literal

from nbformat import NotebookNode

from tfdata_course.classroom import intake, records, submissions
from tfdata_course.classroom.coordinator import Assignment
from tfdata_course.classroom.roster import Student
from tfdata_course.marking.rebuild import function_names, grade_id, has_role
from tfdata_course.marking.verdicts import Verdict, about

State = Literal["final", "held", "to mark", "not graded", "no submission"]


@dataclass(frozen=True)
class Standing:
    student: Student
    state: State
    scores: dict[str, float | None] = field(default_factory=dict)  # None: not settled
    so_far: float | None = None
    penalty: float | None = None
    submitted: datetime | None = None
    late: bool = False
    seed: int | None = None
    flags: list[str] = field(default_factory=list)
    verdicts: list[Verdict] = field(default_factory=list)

    @property
    def total(self) -> float | None:
        return self.so_far if self.state == "final" else None


def points(template: NotebookNode) -> dict[str, float]:
    """What each exercise and question is worth, in order."""
    names = {f"{id_}-check": id_ for id_ in function_names(template)}
    graded = [cell for cell in template.cells if has_role(cell, "grade") or has_role(cell, "task")]
    return {names.get(grade_id(c), grade_id(c)): float(c.metadata.nbgrader.points) for c in graded}


def standings(assignment: Assignment) -> Iterator[Standing]:
    course = assignment.course
    handed_in = set(course.students_in("submitted", assignment.name))
    students = {id_: Student(id_) for id_ in handed_in}
    students.update({student.id: student for student in intake.enrolled(course)})
    with course.gradebook() as gradebook:
        stored = {s.student_id: s for s in gradebook.assignment_submissions(assignment.name)}
        for id_, student in sorted(students.items()):
            marked = assignment.marked(id_)
            if id_ not in handed_in and marked is None:
                yield Standing(student, "no submission")
            elif marked is None or id_ not in stored:
                yield Standing(student, "not graded", flags=["Run `tfdata-course class grade`."])
            elif id_ in handed_in and not assignment.is_current(id_, marked):
                flag = "The work or the assignment has changed. Run `tfdata-course class grade`."
                yield Standing(student, "not graded", flags=[flag])
            else:
                folder = course.folder("submitted", assignment.name, id_)
                yield _standing(student, stored[id_], marked, submissions.receipt_in(folder))


def _standing(
    student: Student, stored: Any, marked: NotebookNode, receipt: submissions.Receipt | None
) -> Standing:
    grades = {grade.name: grade for notebook in stored.notebooks for grade in notebook.grades}
    marks = records.marks(marked)
    by_machine = [mark for mark in marks if grades[mark.grade_id].manual_score is None]
    waiting = [
        mark
        for mark in by_machine
        if (mark.held or mark.score is None) and grades[mark.grade_id].max_score
    ]
    flags = [*records.notes(marked), *records.flags(by_machine)]
    for mark in marks:
        if mark not in by_machine and grades[mark.grade_id].needs_manual_grade:
            flags.append(f"{mark.name}: Its manual mark may be for an earlier attempt.")
    penalty = stored.late_submission_penalty or 0.0
    return Standing(
        student,
        "held" if any(mark.held for mark in waiting) else "to mark" if waiting else "final",
        {mark.name: None if mark in waiting else grades[mark.grade_id].score for mark in marks},
        max(stored.score - penalty, 0.0),
        penalty,
        stored.timestamp,
        stored.total_seconds_late > 0 or bool(receipt and receipt.late),
        about(marked)["seed"],
        flags,
        [mark.verdict for mark in marks if mark.verdict],
    )


def common_faults(found: list[Standing]) -> list[tuple[str, str, int]]:
    """`(exercise, fault code, students)`, commonest first. An untouched starter is no mistake."""
    counts = Counter(
        (verdict.id, code)
        for standing in found
        for verdict in standing.verdicts
        if verdict.status in ("failed", "partial")
        for code in {finding["code"] for finding in verdict.findings}
    )
    return sorted(((*key, count) for key, count in counts.items()), key=lambda r: (-r[2], r[:2]))
