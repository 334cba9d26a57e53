"""Marks one submission inside Gradescope, and writes its results.json."""

import html
import json
import secrets
import sys
import time
from dataclasses import replace
from pathlib import Path
from typing import Any

import nbformat
from nbformat import NotebookNode

from tfdata_course.classroom import gradescope_zip, inert, marks, retries, submissions
from tfdata_course.classroom.assignment import Question, graded_variables, questions
from tfdata_course.folders import write_whole
from tfdata_course.marking import running, verdicts
from tfdata_course.marking.kernel import KernelLimits, Setting
from tfdata_course.marking.rebuild import grade_id

_UNFINISHED = (
    "The autograder did not finish, so this 0 is not your grade. It may have run out of memory. "
    "Submit again, and tell your instructor if it happens twice."
)
_RETRIED = "The first timing was inconclusive, so it was tried again."
_STILL_UNCLEAR = (
    "It was inconclusive again. Your data is right and has its points; the points for speed are "
    "undecided. Submit again, or ask your instructor to rerun it."
)


def main(root: Path) -> None:
    results = root / "results" / "results.json"
    _write(results, {"score": 0, "output": _UNFINISHED})
    source, seed = root / "source", secrets.randbits(32)
    settings = json.loads((source / gradescope_zip.SETTINGS).read_bytes())
    template = nbformat.read(source / gradescope_zip.TEMPLATE, 4)
    folder, limits = source / gradescope_zip.FILES, KernelLimits(**settings["limits"])
    paths = filter(Path.is_file, folder.rglob("*"))
    files = {path.relative_to(folder).as_posix(): path.read_bytes() for path in paths}
    # The last cell to start must have time to end.
    deadline = time.monotonic() + settings["seconds"] - limits.cell_seconds

    def mark(notebook: NotebookNode) -> NotebookNode:
        left = replace(limits, notebook_seconds=deadline - time.monotonic())
        return running.mark(notebook, Setting(left, graded_variables(seed), files))

    submission = submissions.read(root / "submission", template)
    notebook = mark(submissions.rebuilt(template, submission))
    unclear = {v.id for v in verdicts.of_notebook(notebook) if v.status == "inconclusive"}
    if unclear:
        notebook = retries.outcome(notebook, mark(retries.reopened(notebook)))
    _write(results, _results(notebook, unclear, [*submission.notes, f"Seed: {seed}."]))


def _write(path: Path, results: dict[str, Any]) -> None:
    # A student's text reaches "output", which Gradescope would otherwise draw as HTML.
    write_whole(path, json.dumps({**results, "output_format": "text"}, indent=1).encode())


def _results(notebook: NotebookNode, retried: set[str], notes: list[str]) -> dict[str, Any]:
    found = {mark.grade_id: mark for mark in marks.of_notebook(notebook)}
    cells = {grade_id(cell): cell for cell in notebook.cells}
    automatic, is_forged = gradescope_zip.by_machine(notebook), bool(running.tampering(notebook))
    asked = [question for question in questions(notebook) if question.grade_id in automatic]
    tests = [
        _test(q, found[q.grade_id], cells[q.grade_id], q.name in retried, is_forged) for q in asked
    ]
    if held := [q.title for q in asked if found[q.grade_id].held]:
        notes = [f"NOT FINAL: {', '.join(held)}. Each says why below.", *notes]
    return {"output": "\n".join([*notes, *marks.notes(notebook)]), "tests": tests}


def _test(
    question: Question, mark: marks.Mark, cell: NotebookNode, was_retried: bool, is_forged: bool
) -> dict[str, Any]:
    verdict, score = mark.verdict, 0.0 if is_forged else mark.score or 0.0
    is_unclear = verdict is not None and verdict.status == "inconclusive"
    remarks = [
        _RETRIED * was_retried,
        _STILL_UNCLEAR if is_unclear and not is_forged else mark.flag,
    ]
    shown = [output.get("data", {}) for output in cell.outputs]
    cards = [
        inert.card(data["text/html"]) for data in shown if "text/html" in data and not is_forged
    ]
    if not cards:
        remarks += [f"{out.ename}: {out.evalue}" for out in cell.outputs if "ename" in out]
        remarks += [finding["fix"] for finding in verdict.findings] if verdict else []
    paragraphs = [f"<p>{html.escape(text)}</p>" for text in dict.fromkeys(remarks) if text]
    is_right = verdict.status == "passed" if verdict else score == question.points
    return {
        "name": question.title + " (not final)" * mark.held,
        "name_format": "text",
        "score": score,
        "max_score": question.points,
        "status": "passed" if is_right and not mark.held else "failed",
        "output": "".join([*paragraphs, *cards]),
        "output_format": "html",
    }


if __name__ == "__main__":
    main(Path(sys.argv[1]))
