"""What lies in submitted/<student>/<assignment>/, and which notebook of it is graded."""

import contextlib
import json
from dataclasses import dataclass, field
from datetime import datetime
from pathlib import Path

from nbformat import NotebookNode
from nbgrader.utils import parse_utc

from tfdata_course.classroom import contents, dates
from tfdata_course.classroom.course import Course
from tfdata_course.marking import notebook_file, rebuild, running
from tfdata_course.marking.verdicts import about

RECEIPT_FILE = "import.json"
RECEIPT_VERSION = 2
TIMESTAMP_FILE = "timestamp.txt"


@dataclass(frozen=True)
class Receipt:
    """What `class import` knew about an attempt."""

    origin: str = ""
    upload: int = 0  # Canvas and Gradescope number uploads in order; this work's highest
    saved: float = 0.0
    copy: int = 0
    late: bool = False
    note: str = ""
    doubt: str = ""  # why its grade must wait for a person
    platform: str = ""
    account: str = ""  # the platform's number for the sender
    by_name: bool = False  # only a name ties that account to the student
    digest: str = ""  # of the upload
    is_fixed: bool = False  # a file that was placed by hand stands in for the upload
    last_upload: int = 0  # a higher number, of a file that was not taken
    group: str = ""  # whose shared file it is
    zone: str = ""  # in which the platform's times were read, if one was given
    resent: float = 0.0  # when the same work was last sent; its first time decides lateness
    replaced: list[str] = field(default_factory=list)  # digests of all that was here before
    version: int = RECEIPT_VERSION


@dataclass(frozen=True)
class Submission:
    content: bytes = b""
    problem: str = ""  # why there is nothing to read
    timestamp: datetime | None = None
    notes: list[str] = field(default_factory=list)
    doubt: str = ""


def receipt_in(folder: Path) -> Receipt | None:
    try:
        return Receipt(**json.loads((folder / RECEIPT_FILE).read_bytes()))
    except (OSError, ValueError, TypeError):
        return None


def receipts(course: Course, assignment: str) -> dict[str, Receipt]:
    students = course.students_in("submitted", assignment)
    found = ((s, receipt_in(course.folder("submitted", assignment, s))) for s in students)
    return {student: receipt for student, receipt in found if receipt}


def parse_timestamp(text: bytes) -> datetime | None:
    """None if it is no date, or could be more than one day."""
    with contextlib.suppress(ValueError, OverflowError):
        stamp = text.decode("utf-8-sig").strip()
        dates.parse(stamp)
        return parse_utc(stamp)
    return None


def timestamp_in(folder: Path) -> datetime | None:
    path = folder / TIMESTAMP_FILE
    return parse_timestamp(path.read_bytes()) if path.is_file() else None


def _notebooks_in(folder: Path) -> list[Path]:
    return [
        path
        for path in sorted(folder.rglob("*.[iI][pP][yY][nN][bB]"))
        if path.resolve().is_relative_to(folder.resolve())  # a link could lead to the master
        and not any(part.startswith(".") for part in path.relative_to(folder).parts)
    ]


def lone_notebook(folder: Path) -> Submission:
    """The folder's only notebook, whatever is in it."""
    with contextlib.suppress(ValueError, notebook_file.UnreadableNotebook):
        (path,) = _notebooks_in(folder)
        doubt = (receipt_in(folder) or Receipt()).doubt
        return Submission(notebook_file.read_bytes(path), "", timestamp_in(folder), doubt=doubt)
    return Submission()


def read(folder: Path, template: NotebookNode) -> Submission:
    timestamp, notes = timestamp_in(folder), []
    doubt = (receipt_in(folder) or Receipt()).doubt
    if timestamp is None and (folder / TIMESTAMP_FILE).exists():
        notes.append(f"{TIMESTAMP_FILE} holds no clear date, so lateness is unknown.")
    try:
        files = {path: notebook_file.read_bytes(path) for path in _notebooks_in(folder)}
    except notebook_file.UnreadableNotebook as error:
        return Submission(b"", str(error), timestamp, notes)
    # An empty file is as good as damaged here: the exchange may have cut it short.
    kinds = {p: contents.of(template, p.name, files[p] or b"{").kind for p in files}
    if not any(kinds.values()):
        return Submission(b"", "no notebook in it is work on this assignment", timestamp, notes)

    best = [path for path in files if kinds[path] == max(kinds.values())]
    clues = {p: contents.Clues.of(p.relative_to(folder), p.stat().st_mtime) for p in best}
    chosen, rivals = contents.latest(best, lambda a, b: clues[a].is_after(clues[b]))
    if (
        any(files[rival] != files[chosen] for rival in rivals)
        and kinds[chosen] > contents.Kind.STARTER
    ):
        doubt = f"Any of {len(rivals) + 1} notebooks could be the latest; {chosen.name} was run."
    elif len({files[path] for path in files if kinds[path]}) > 1:
        notes.append(
            f"Of {len(files)} notebooks, the latest with answers was graded: {chosen.name}."
        )
    return Submission(files[chosen], "", timestamp, notes, doubt)


def rebuilt(template: NotebookNode, submission: Submission) -> NotebookNode:
    """The notebook to run. If the submission is in doubt, so is each of its answers."""
    problem, doubt = submission.problem, submission.doubt
    try:
        cells = [] if problem else notebook_file.parse(submission.content).cells
    except notebook_file.UnreadableNotebook as error:
        cells, problem = [], str(error)
    notebook = rebuild.rebuild(template, cells)
    if problem:
        doubt = f"Unreadable submission: {problem}."
        running.abandon(notebook, doubt)
        about(notebook)["interrupted"] = False  # trying again would not help
    for cell in notebook.cells:
        if doubt and rebuild.has_role(cell, "solution"):
            about(cell)["doubt"] = doubt
    return notebook
