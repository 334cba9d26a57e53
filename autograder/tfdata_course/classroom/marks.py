"""What the machine made of each graded cell of a marked notebook."""

from dataclasses import dataclass

from nbformat import NotebookNode
from nbgrader import utils

from tfdata_course.marking import running, verdicts
from tfdata_course.marking.rebuild import grade_id, has_role
from tfdata_course.marking.verdicts import UNGRADED, about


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

    @property
    def is_open(self) -> bool:
        return self.held or self.score is None


def of_notebook(notebook: NotebookNode) -> list[Mark]:
    doubts = {grade_id(cell): about(cell).get("doubt", "") for cell in notebook.cells}
    found, tampering = [], running.tampering(notebook)
    for cell in notebook.cells:
        id_ = grade_id(cell)
        for verdict in verdicts.of_cell(cell):
            doubt = tampering or doubts.get(verdict.id, "")
            score = None if verdict.status == UNGRADED else verdict.score
            flag = tampering or " ".join(dict.fromkeys(filter(None, (doubt, verdict.flag))))
            found.append(Mark(id_, score, verdict.held or bool(doubt), flag, verdict))
        if not verdicts.of_cell(cell) and (has_role(cell, "grade") or has_role(cell, "task")):
            doubt = doubts[id_] or (tampering if cell.cell_type == "code" else "")
            found.append(_plain_mark(cell, doubt))
    return found


def _plain_mark(cell: NotebookNode, doubt: str) -> Mark:
    """A written answer, or an instructor's ordinary nbgrader test."""
    if doubt or has_role(cell, "task"):
        return Mark(grade_id(cell), None, bool(doubt), doubt)
    if about(cell).get("elsewhere"):
        return Mark(grade_id(cell), None, False, "Its cell is untouched; look in the added cells.")
    as_typed = NotebookNode(cell, source=about(cell).get("typed", cell.source))
    try:
        score, _ = utils.determine_grade(as_typed)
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
