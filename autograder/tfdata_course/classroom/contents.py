"""What a file that was handed in holds, and which of a student's files is the later."""

import enum
import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from datetime import datetime
from pathlib import PurePath
from typing import TypeVar

from nbformat import NotebookNode

from tfdata_course.classroom import dates
from tfdata_course.marking import notebook_file, rebuild
from tfdata_course.marking.rebuild import grade_id, has_role
from tfdata_course.marking.verdicts import about

T = TypeVar("T")
_SAME_TIME = 60  # seconds: copying or packing files stamps them one after another


class Kind(enum.IntEnum):
    """A higher kind is preferred to a later file of a lower one."""

    NOTHING = 0
    STARTER = 1
    DAMAGED = 2
    FUNCTIONS = 3  # it defines an exercise's function, and nothing else shows it to be an answer
    ANSWERS = 4


@dataclass(frozen=True)
class Contents:
    kind: Kind
    description: str  # completes "it …"
    answered: frozenset[str] = frozenset()


def of(template: NotebookNode, name: str, content: bytes) -> Contents:
    """Browsers save a notebook as .json or .txt. A damaged one can be known only by its name."""
    if not content.strip():
        return Contents(Kind.NOTHING, "is empty")
    try:
        work = notebook_file.parse(content)
    except notebook_file.UnreadableNotebook:
        if ".ipynb" in name.lower() and not name.lower().endswith((".pdf", ".html", ".zip")):
            return Contents(Kind.DAMAGED, "cannot be read")
        return Contents(Kind.NOTHING, "is not a notebook")

    exercises = rebuild.function_names(template).keys()
    checked = {id_ for cell in work.cells for id_, _ in rebuild.CHECK_CALL.findall(cell.source)}
    is_ours = bool(exercises & (checked | {cell.label for cell in work.cells}))
    is_another = exercises and not is_ours and (checked or (work.chapter and not work.for_class))
    if is_another or not rebuild.resembles(template, work.cells):
        return Contents(Kind.NOTHING, "has none of this assignment's exercises")
    given = {grade_id(cell): cell.source.strip() for cell in template.cells}
    answered = frozenset(
        grade_id(cell)
        for cell in rebuild.rebuild(template, work.cells).cells
        if has_role(cell, "solution")
        and (cell.source.strip() != given[grade_id(cell)] or about(cell).get("elsewhere"))
    )
    if not answered:
        return Contents(Kind.STARTER, "is the untouched starter")
    kind = Kind.ANSWERS if is_ours or not exercises else Kind.FUNCTIONS
    return Contents(kind, "may hold answers", answered)


def copy_number(name: str) -> int:
    """2 for `x (2).ipynb`, as browsers name a repeat, or `x-2.ipynb`, as Canvas does."""
    pattern = r"(?:\((\d{1,3})\)|-(?:Copy)?([1-9]\d{0,2}))(\.[a-z]+)*$"
    is_date = re.search(r"\d-\d\d?-\d+(\.[a-z]+)*$", name, re.IGNORECASE)
    match = not is_date and re.search(pattern, name, re.IGNORECASE)
    return int(match[1] or match[2]) if match else 0


@dataclass(frozen=True)
class Clues:
    """To a file's age, where no platform gave its time. Any of them can mislead."""

    dated: datetime | None
    saved: float
    copy: int

    @classmethod
    def of(cls, path: PurePath, saved: float) -> "Clues":
        return cls(dates.in_name(path.as_posix()), saved, copy_number(path.name))

    def is_after(self, other: "Clues") -> bool:
        """True only if some clue says so, and none says otherwise."""
        gaps = [self.copy - other.copy, int((self.saved - other.saved) / _SAME_TIME)]
        if self.dated and other.dated:
            gaps.append(int((self.dated - other.dated).total_seconds()))
        return max(gaps) > 0 and min(gaps) >= 0


def latest(items: Sequence[T], is_after: Callable[[T, T], bool]) -> tuple[T, list[T]]:
    """The latest, and any others that it is not known to be after."""
    chosen = items[0]
    for item in items[1:]:
        if not is_after(chosen, item):
            chosen = item
    return chosen, [item for item in items if item is not chosen and not is_after(chosen, item)]
