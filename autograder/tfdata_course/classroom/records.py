"""Writes a marked notebook's scores to the gradebook, and reads a student's standing back."""

import html
import json
from dataclasses import dataclass
from typing import Any

import nbformat
from nbformat import NotebookNode, v4
from nbgrader import utils
from nbgrader.preprocessors import AssignLatePenalties

from tfdata_course.classroom.course import QUIET, Course
from tfdata_course.classroom.submissions import TIMESTAMP_FILE
from tfdata_course.folders import write_whole
from tfdata_course.marking import verdicts
from tfdata_course.marking.rebuild import grade_id, has_role
from tfdata_course.marking.verdicts import UNGRADED, about

REPORT_VERSION = 1
_NOTICE_ID = "grading-notes"
_FOR_RELEASING_FEEDBACK = (TIMESTAMP_FILE, "submission_secret.txt")


@dataclass(frozen=True)
class Mark:
    """What the machine made of one graded cell."""

    grade_id: str
    score: float | None  # None: for a person to mark
    held: bool
    flag: str
    verdict: verdicts.Verdict | None = None

    @property
    def name(self) -> str:
        return self.verdict.id if self.verdict else self.grade_id


def marks(notebook: NotebookNode) -> list[Mark]:
    doubts = {grade_id(cell): about(cell).get("doubt", "") for cell in notebook.cells}
    found = []
    for cell in notebook.cells:
        id_ = grade_id(cell)
        for verdict in verdicts.of_cell(cell):
            doubt = doubts.get(verdict.id, "")
            score = None if verdict.status == UNGRADED else verdict.score
            flag = " ".join(dict.fromkeys(filter(None, (doubt, verdict.flag))))
            found.append(Mark(id_, score, verdict.held or bool(doubt), flag, verdict))
        if not verdicts.of_cell(cell) and (has_role(cell, "grade") or has_role(cell, "task")):
            found.append(_plain_mark(cell, doubts[id_]))
    return found


def _plain_mark(cell: NotebookNode, doubt: str) -> Mark:
    """A written answer, or an instructor's ordinary nbgrader test."""
    if doubt or has_role(cell, "task"):
        return Mark(grade_id(cell), None, bool(doubt), doubt)
    if about(cell).get("elsewhere"):
        return Mark(grade_id(cell), None, False, "Its cell is untouched; look in the added cells.")
    try:
        score, _ = utils.determine_grade(cell)
    except (KeyError, ValueError) as error:
        return Mark(grade_id(cell), None, True, f"The test's value is not a score: {error}.")
    return Mark(
        grade_id(cell), score, False, cell.outputs[0].evalue if about(cell).get("skipped") else ""
    )


def notes(notebook: NotebookNode) -> list[str]:
    """Remarks on the submission as a whole."""
    from_cells = [about(cell).get("note") for cell in notebook.cells]
    return list(dict.fromkeys(filter(None, [*about(notebook).get("notes", []), *from_cells])))


def flags(found: list[Mark]) -> list[str]:
    """Exercises with the same flag share a line."""
    names: dict[str, list[str]] = {}
    for mark in found:
        if mark.flag:
            names.setdefault(mark.flag, []).append(mark.name)
    return [f"{', '.join(which)}: {flag}" for flag, which in names.items()]


def load(course: Course, assignment: str, student: str) -> NotebookNode | None:
    """The marked notebook, if it was marked here."""
    try:
        stored = json.loads(course.notebook("autograded", assignment, student).read_bytes())
        notebook = v4.to_notebook(stored)
    except (OSError, ValueError):
        return None
    return notebook if about(notebook).get("report") == REPORT_VERSION else None


def save(course: Course, assignment: str, student: str, notebook: NotebookNode) -> None:
    """The notebook goes last: until it is there, the next run grades this student again."""
    found = marks(notebook)
    with course.gradebook() as gradebook:
        gradebook.update_or_create_student(student)
        gradebook.update_or_create_submission(
            assignment, student, timestamp=about(notebook)["timestamp"]
        )
        stored = gradebook.find_submission_notebook(assignment, assignment, student)
        _write_marks(stored, found, notebook)
        gradebook.db.commit()
    assign_late_penalty(course, assignment, student)

    path = course.notebook("autograded", assignment, student)
    for name in _FOR_RELEASING_FEEDBACK:
        original = course.folder("submitted", assignment, student) / name
        if original.is_file() and not original.is_symlink():
            write_whole(path.with_name(name), original.read_bytes())
    _add_notice(notebook, [*notes(notebook), *flags(found)])
    about(notebook)["report"] = REPORT_VERSION
    write_whole(path, nbformat.writes(notebook).encode(errors="replace"))


def _write_marks(stored: Any, found: list[Mark], notebook: NotebookNode) -> None:
    """A person's marks and comments are never touched."""
    grades = {grade.name: grade for grade in stored.grades}
    for mark in found:
        grade = grades[mark.grade_id]
        grade.auto_score = mark.score
        if grade.manual_score is None:
            grade.needs_manual_grade = mark.held or mark.score is None
        elif about(notebook).get("resubmitted"):
            grade.needs_manual_grade = True
    if any(mark.held and grades[mark.grade_id].manual_score is None for mark in found):
        stored.flagged = True


def assign_late_penalty(course: Course, assignment: str, student: str) -> None:
    names = {"assignment": assignment, "notebook": assignment, "student": student}
    resources = {"nbgrader": {**names, "db_url": course.directory.db_url}}
    step = AssignLatePenalties(config=course.config, log=QUIET)
    step.preprocess(v4.new_notebook(), resources)


def _add_notice(notebook: NotebookNode, lines: list[str]) -> None:
    notebook.cells = [cell for cell in notebook.cells if cell.get("id") != _NOTICE_ID]
    if lines:
        items = "".join(f"<li>{html.escape(' '.join(line.split()))}</li>" for line in lines)
        text = f"<div><strong>Notes from the autograder</strong><ul>{items}</ul></div>"
        notebook.cells.insert(0, v4.new_markdown_cell(text, id=_NOTICE_ID))
