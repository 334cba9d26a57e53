"""Where each student stands. Formgrader, feedback and every export show what this says."""

from collections import Counter
from dataclasses import dataclass, field
from datetime import datetime
from typing import Any, Literal

from nbgrader.preprocessors import AssignLatePenalties

from tfdata_course.classroom import handback, ledger, marks, submissions
from tfdata_course.classroom.assignment import Assignment, Question, digest
from tfdata_course.classroom.course import QUIET
from tfdata_course.classroom.ledger import Entry, Ledger
from tfdata_course.classroom.marks import Mark
from tfdata_course.classroom.roster import Student
from tfdata_course.marking.verdicts import Verdict

State = Literal["final", "held", "to mark", "not graded", "no submission"]
GRADED = ("final", "held", "to mark")
_RUN_GRADE = "Run `tfdata-course class grade`."


@dataclass(frozen=True)
class Line:
    """One question of one submission."""

    question: Question
    mark: Mark
    by_hand: float | None
    extra_credit: float
    is_open: bool
    comment: str

    @property
    def so_far(self) -> float:
        base = self.mark.score if self.by_hand is None else self.by_hand
        return 0.0 if base is None else min(base, self.question.points) + self.extra_credit

    @property
    def score(self) -> float | None:
        return None if self.is_open else self.so_far


@dataclass(frozen=True)
class Standing:
    student: Student
    state: State
    lines: list[Line] = field(default_factory=list)
    so_far: float | None = None
    penalty: float | None = None
    submitted: datetime | None = None
    late: bool = False
    seed: int | None = None
    flags: list[str] = field(default_factory=list)
    fingerprint: str = ""

    @property
    def total(self) -> float | None:
        return self.so_far if self.state == "final" else None

    @property
    def scores(self) -> dict[str, float | None]:
        return {line.question.name: line.score for line in self.lines}

    @property
    def verdicts(self) -> list[Verdict]:
        return [line.mark.verdict for line in self.lines if line.mark.verdict]

    def page_digest(self) -> str:
        """Of all that a feedback page shows."""
        lines = [(n.score, n.by_hand, n.mark.score, n.comment) for n in self.lines]
        return digest([self.state, self.fingerprint, self.seed, self.penalty, lines])


def standings(assignment: Assignment, student: str | None = None) -> list[Standing]:
    """Of the class, or of one student. The gradebook is brought into line on the way."""
    with ledger.opened(assignment, student) as book:
        return settle(assignment, book, student)


def settle(assignment: Assignment, book: Ledger, student: str | None = None) -> list[Standing]:
    course, name = assignment.course, assignment.name
    handed_in = set(course.students_in("submitted", name, student))
    students = {id_: Student(id_) for id_ in handed_in}
    students.update({each.id: each for each in course.enrolled(book.gradebook, student)})
    policy = AssignLatePenalties(config=course.config, log=QUIET)
    policy.init_plugin()

    found = []
    for id_, who in sorted(students.items()):
        entry = book.entries.get(id_)
        if entry and entry.record.fingerprint:
            entry.follow_marks(book.points)
            standing = _standing(assignment, who, entry, policy.plugin_inst)
            if book.writing and entry.record.page not in ("", standing.page_digest()):
                handback.withdraw(course, name, id_)
                entry.record.page = ""
        elif id_ in handed_in:
            standing = Standing(
                who,
                "not graded",
                flags=[*filter(None, [_receipt(assignment, id_).note]), _RUN_GRADE],
            )
        else:
            standing = Standing(who, "no submission")
        found.append(standing)
    return found


def _standing(assignment: Assignment, student: Student, entry: Entry, policy: Any) -> Standing:
    record = entry.record
    if not assignment.is_current(student.id, record.fingerprint):
        flags = [f"The work or the assignment has changed. {_RUN_GRADE}"]
        entry.raise_flags(flags, unsettled=True)
        return Standing(student, "not graded", flags=flags)

    lines = _lines(assignment, entry)
    waiting = [line for line in lines if line.is_open]
    unreviewed = [
        line.mark for line in lines if line.is_open or (line.by_hand is None and not line.mark.held)
    ]
    outdated = [
        Mark(line.question.name, None, False, record.outdated.get(line.question.grade_id, ""))
        for line in waiting
    ]
    holding_up = marks.flags([*(line.mark for line in waiting), *outdated])
    receipt = _receipt(assignment, student.id)
    notes = dict.fromkeys(filter(None, [*assignment.notes, receipt.note, *record.notes]))
    flags = [*notes, *marks.flags([*unreviewed, *outdated])]
    entry.raise_flags(flags, unsettled=bool(holding_up))

    score, seconds = sum(line.so_far for line in lines), entry.seconds_late()
    penalty = policy.late_submission_penalty(student.id, score, seconds) if seconds else None
    penalty = penalty and max(min(penalty, score), 0)
    entry.notebook.late_submission_penalty = penalty
    return Standing(
        student,
        "held" if any(line.mark.held for line in waiting) else "to mark" if waiting else "final",
        lines,
        max(score - (penalty or 0), 0.0),
        float(penalty or 0),
        entry.submission.timestamp,
        seconds > 0 or receipt.late,
        record.seed,
        flags,
        record.fingerprint,
    )


def _receipt(assignment: Assignment, student: str) -> submissions.Receipt:
    folder = assignment.course.folder("submitted", assignment.name, student)
    return submissions.receipt_in(folder) or submissions.Receipt()


def _lines(assignment: Assignment, entry: Entry) -> list[Line]:
    by_id, lines = {mark.grade_id: mark for mark in entry.record.marks}, []
    for question in assignment.questions:
        id_, grade = question.grade_id, entry.grades[question.grade_id]
        by_hand, extra = grade.manual_score, grade.extra_credit or 0.0
        is_open, comment = grade.needs_manual_grade, entry.comment_on(id_)
        lines.append(Line(question, by_id[id_], by_hand, extra, is_open, comment))
    return lines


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
