"""What lies in submitted/<student>/<assignment>/, and which notebook of it is graded."""

import contextlib
import json
import re
from dataclasses import dataclass, field
from datetime import datetime
from pathlib import Path

from nbformat import NotebookNode
from nbgrader.utils import parse_utc

from tfdata_course.marking import notebook_file, rebuild

RECEIPT_FILE = "import.json"
RECEIPT_VERSION = 1
TIMESTAMP_FILE = "timestamp.txt"


@dataclass(frozen=True)
class Receipt:
    """What `class import` knew about an attempt."""

    origin: str = ""
    upload: int = 0  # Canvas numbers its files in the order they were uploaded
    saved: float = 0.0
    copy: int = 0
    late: bool = False
    note: str = ""
    version: int = RECEIPT_VERSION

    @property
    def recency(self) -> tuple[int, float, int]:
        return self.upload, self.saved, self.copy


@dataclass(frozen=True)
class Submission:
    content: bytes = b""
    problem: str = ""  # why there is nothing to read
    timestamp: datetime | None = None
    notes: list[str] = field(default_factory=list)


def copy_number(name: str) -> int:
    """2 for `x (2).ipynb`, as browsers name a repeat, or `x-2.ipynb`, as Canvas does."""
    match = re.search(r"(?:\((\d{1,3})\)|-(?:Copy)?(\d{1,3}))(\.[a-z]+)*$", name, re.IGNORECASE)
    return int(match[1] or match[2]) if match else 0


def receipt_in(folder: Path) -> Receipt | None:
    try:
        return Receipt(**json.loads((folder / RECEIPT_FILE).read_bytes()))
    except (OSError, ValueError, TypeError):
        return None


def parse_timestamp(text: bytes) -> datetime | None:
    with contextlib.suppress(ValueError, OverflowError):
        return parse_utc(text.decode("utf-8-sig").strip())
    return None


def timestamp_in(folder: Path) -> datetime | None:
    path = folder / TIMESTAMP_FILE
    return parse_timestamp(path.read_bytes()) if path.is_file() else None


def is_other_work(template: NotebookNode, content: bytes) -> bool:
    """A damaged file may be the right one, so it is not."""
    try:
        return not rebuild.resembles(template, notebook_file.parse(content).cells)
    except notebook_file.UnreadableNotebook:
        return False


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
        return Submission(notebook_file.read_bytes(path), "", timestamp_in(folder))
    return Submission()


def read(folder: Path, template: NotebookNode) -> Submission:
    timestamp, receipt = timestamp_in(folder), receipt_in(folder)
    notes = [str(receipt.note)] if receipt and receipt.note else []
    if timestamp is None and (folder / TIMESTAMP_FILE).exists():
        notes.append(f"{TIMESTAMP_FILE} holds no date, so lateness is unknown.")
    paths = _notebooks_in(folder)
    try:
        relevant = [p for p in paths if not is_other_work(template, notebook_file.read_bytes(p))]
        if not relevant:
            raise notebook_file.UnreadableNotebook("no notebook in it is work on this assignment")
        # Copying a folder gives its files nearly the same time, which then says nothing.
        newest = max(path.stat().st_mtime for path in relevant)
        recent = [path for path in relevant if path.stat().st_mtime > newest - 2]
        chosen = max(recent, key=lambda path: (copy_number(path.name), path.stat().st_mtime))
        content = notebook_file.read_bytes(chosen)
        if any(notebook_file.read_bytes(path) != content for path in relevant):
            notes.append(f"Of {len(relevant)} notebooks, the latest was graded: {chosen.name}.")
    except notebook_file.UnreadableNotebook as error:
        return Submission(b"", str(error), timestamp, notes)
    return Submission(content, "", timestamp, notes)
