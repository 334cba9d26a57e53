"""An assignment's part of the gradebook, with each submission's record beside nbgrader's rows."""

import contextlib
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field
from datetime import timedelta
from typing import Any

from nbformat import NotebookNode
from nbgrader.api import Comment, Grade, Gradebook, SubmittedAssignment, SubmittedNotebook
from sqlalchemy.orm import load_only

from tfdata_course.classroom import marks, records, retries
from tfdata_course.classroom.assignment import Assignment
from tfdata_course.classroom.records import Record
from tfdata_course.marking.verdicts import about

_OTHER_WORK = "What a person gave or wrote here was for an earlier attempt."


@dataclass
class Entry:
    """One submission. `submission`, `notebook` and `grades` are nbgrader's rows."""

    submission: Any
    notebook: Any
    record: Record
    grades: dict[str, Any] = field(default_factory=dict)
    comments: dict[str, str] = field(default_factory=dict)  # by the id of the answer's cell

    def comment_on(self, grade_id: str) -> str:
        return self.comments.get(grade_id) or self.comments.get(grade_id.removesuffix("-check"), "")

    def take_results(self, notebook: NotebookNode) -> None:
        """A person's marks and comments stay. If the work is new, they must be confirmed."""
        record, before = self.record, {mark.grade_id: mark for mark in self.record.marks}
        new_work = record.fingerprint[:64] != about(notebook)["fingerprint"][:64]
        replaces_work = new_work and bool(record.fingerprint)
        record.fingerprint, record.seed = about(notebook)["fingerprint"], about(notebook)["seed"]
        record.marks, record.notes = marks.of_notebook(notebook), marks.notes(notebook)
        record.interrupted = bool(about(notebook).get("interrupted"))
        record.awaits_retry = retries.is_due(notebook)
        if new_work:
            record.flags = [""] * bool(record.flags)  # so that the same flag is raised again
        for mark in record.marks:
            id_, grade = mark.grade_id, self.grades[mark.grade_id]
            grade.auto_score, was = mark.score, before.get(id_)
            if replaces_work and (_is_marked(grade) or self.comment_on(id_)):
                record.outdated[id_], grade.needs_manual_grade = _OTHER_WORK, True
            elif grade.manual_score is None and id_ not in record.outdated:
                same = was and not new_work and (was.score, was.flag) == (mark.score, mark.flag)
                if not same:  # else whoever pressed Resolve has seen this result
                    grade.needs_manual_grade = mark.is_open

    def adopt(self, notebook: NotebookNode) -> None:
        """The first release kept a submission's record in its marked notebook alone."""
        for id_, grade in self.grades.items():
            if grade.needs_manual_grade and grade.manual_score is not None:
                self.record.outdated[id_] = _OTHER_WORK
        self.take_results(notebook)
        if self.notebook.flagged and any(mark.held for mark in self.record.marks):
            self.record.flags = [""]

    def follow_marks(self, points: dict[str, float]) -> None:
        """Brings the record and nbgrader's rows into line with what people have done since."""
        record = self.record
        for mark in record.marks:
            id_, grade = mark.grade_id, self.grades[mark.grade_id]
            most, before = points[id_], record.points.get(id_, points[id_])
            if grade.manual_score != record.by_hand.get(id_, grade.manual_score):
                record.outdated.pop(id_, None)
                grade.needs_manual_grade = grade.manual_score is None and mark.is_open
            elif most and before and not grade.needs_manual_grade:
                record.outdated.pop(id_, None)

            if _is_marked(grade) and (most != before or (grade.manual_score or 0) > most):
                given = f"{grade.manual_score:g}" if grade.manual_score is not None else "credit"
                why = f"A person gave {given} here" + f", out of {before:g}" * (most != before)
                record.outdated.setdefault(id_, f"{why}, and it is now worth {most:g}.")
            for column in ("manual_score", "auto_score"):
                if (getattr(grade, column) or 0) > most:
                    setattr(grade, column, most)

            if not most:
                grade.needs_manual_grade = False
            elif id_ in record.outdated or grade.manual_score is not None:
                grade.needs_manual_grade = id_ in record.outdated
            elif most != before or mark.score is None:
                grade.needs_manual_grade = mark.is_open
        record.points = dict(points)
        scores = {id_: grade.manual_score for id_, grade in self.grades.items()}
        record.by_hand = {id_: score for id_, score in scores.items() if score is not None}

    def raise_flags(self, flags: list[str], unsettled: bool) -> None:
        """A flag that holds nothing up can be lowered by hand. A person's own flag is theirs."""
        record, flagged = self.record, bool(self.notebook.flagged)
        record.flagged_by_hand = flagged and (record.flagged_by_hand or not record.flags)
        if unsettled or not set(flags) <= set(record.flags):
            self.notebook.flagged = True
        elif not flags:
            self.notebook.flagged = record.flagged_by_hand
        record.flags = flags

    def seconds_late(self) -> float:
        if self.submission.assignment.duedate is None:  # nbgrader would add an extension to None
            return 0
        return self.submission.total_seconds_late


def _is_marked(grade: Any) -> bool:
    return grade.manual_score is not None or bool(grade.extra_credit)


class Ledger:
    """Loads a whole class in a few queries, or one student."""

    def __init__(
        self, assignment: Assignment, gradebook: Gradebook, student: str | None, writing: bool
    ) -> None:
        self.writing = writing
        self.gradebook, self._assignment, self._student = gradebook, assignment, student
        self.records = records.Table(gradebook, assignment.name, student)
        self._notebook = gradebook.find_notebook(assignment.name, assignment.name)
        graded = [*self._notebook.grade_cells, *self._notebook.task_cells]
        self.points = {cell.name: cell.max_score for cell in graded}
        self._names = {cell.id: cell.name for cell in (*graded, *self._notebook.solution_cells)}
        self.entries = self._load()

    def record_of(self, student: str) -> Record:
        return (
            self.entries[student].record if student in self.entries else self.records.get(student)
        )

    def _selected(self, query: Any) -> Any:
        query = query.filter(SubmittedNotebook.notebook_id == self._notebook.id)
        query = query.filter(SubmittedNotebook.assignment_id == SubmittedAssignment.id)
        if self._student:
            mine = SubmittedAssignment.student_id == self._student
            query = query.filter(mine, SubmittedAssignment.assignment == self._notebook.assignment)
        return query

    def _load(self) -> dict[str, Entry]:
        query = self.gradebook.db.query
        grades: dict[str, dict[str, Any]] = defaultdict(dict)
        comments: dict[str, dict[str, str]] = defaultdict(dict)
        scores = (Grade.auto_score, Grade.manual_score, Grade.extra_credit)
        columns = load_only(Grade.notebook_id, Grade.cell_id, Grade.needs_manual_grade, *scores)
        for grade in self._selected(query(Grade).options(columns).join(SubmittedNotebook)):
            grades[grade.notebook_id][self._names[grade.cell_id]] = grade
        said = query(Comment.notebook_id, Comment.cell_id, Comment.comment).join(SubmittedNotebook)
        for notebook_id, cell_id, text in self._selected(said.filter(Comment.comment != "")):
            comments[notebook_id][self._names[cell_id]] = text

        entries = {}
        for submission, notebook in self._selected(query(SubmittedAssignment, SubmittedNotebook)):
            student = submission.student_id
            record = self.records.get(student)
            entry = Entry(submission, notebook, record, grades[notebook.id], comments[notebook.id])
            if not record.fingerprint and (marked := self._assignment.marked(student)):
                entry.adopt(marked)
                record.fingerprint = self._assignment.tidied(record.fingerprint)
            if record.extension_hours:
                submission.extension = timedelta(hours=record.extension_hours)
                record.extension_hours = 0
            entries[student] = entry
        return entries


@contextlib.contextmanager
def opened(assignment: Assignment, student: str | None = None) -> Iterator[Ledger]:
    """Changes are saved on leaving, unless another command is at work and will make its own."""
    course = assignment.course
    with (
        course.unless_busy() as writing,
        course.gradebook() as gradebook,
        gradebook.db.no_autoflush,
    ):
        ledger = Ledger(assignment, gradebook, student, writing)
        yield ledger
        if writing:
            for id_, entry in ledger.entries.items():
                ledger.records.put(id_, entry.record)
            gradebook.db.commit()
