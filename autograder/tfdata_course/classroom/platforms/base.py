"""What every platform's module provides, and what it is given."""

import re
from collections.abc import Callable
from dataclasses import dataclass
from datetime import datetime, tzinfo
from pathlib import PurePosixPath
from typing import Any, ClassVar

from tfdata_course.classroom.directory import Directory, Ids
from tfdata_course.classroom.downloads import File
from tfdata_course.classroom.roster import Student
from tfdata_course.classroom.submissions import Receipt
from tfdata_course.classroom.tables import Row, Table

GROUP_HINT = "if it is a group's, give the roster a `group` column"
_NOBODY = f"enrol them or put it in a folder named by id; {GROUP_HINT}"


@dataclass(frozen=True)
class Download:
    files: list[File]
    directory: Directory
    assignment: str
    zone: tzinfo | None = None
    worksheet: Table | None = None
    use_file_times: bool = False

    @property
    def zone_name(self) -> str:
        own = f"this machine's time zone, {datetime.now().astimezone().tzname()} (see --timezone)"
        return str(self.zone or own)


@dataclass(frozen=True)
class Owner:
    """What a platform says about one file."""

    ids: Ids  # all of them get it; with a problem, they are those whose it could be
    problem: str = ""
    depth: int = 0  # which part of the path the platform wrote
    is_likely: bool = True  # False if a student could have typed this name by chance
    account: str = ""  # the platform's number for the sender
    by_name: bool = False  # only a name ties that account to the student
    upload: int = 0
    submitted: datetime | None = None  # in UTC
    late: bool = False
    note: str = ""


def one_of(ids: Ids, label: str, cure: str = "", **facts: Any) -> Owner:
    """The owner, if exactly one student fits `label`."""
    problem = ""
    if not ids:
        problem = f"{label} matches nobody on the roster; {cure or _NOBODY}"
    elif len(ids) > 1:
        cure = cure or "put it in a folder named by id"
        problem = f"{label} fits {' and '.join(sorted(ids))}; {cure}"
    return Owner(ids, problem, **facts)


def named_part(pattern: re.Pattern[str], path: PurePosixPath) -> tuple[int, re.Match[str]] | None:
    """The outermost part in a platform's pattern. A student chose whatever is inside it."""
    matches = enumerate(map(pattern.fullmatch, path.parts))
    return next(((depth, match) for depth, match in matches if match), None)


def number(text: str) -> float | None:
    """As a sheet writes a maximum: 10, 10.00, 10,00 or 1,000.00."""
    found = re.fullmatch(r"(\d{1,3}(?:[,. ]\d{3})+|\d+)(?:[.,](\d{1,2}|\d{4,}))?", text.strip())
    return float(re.sub(r"\D", "", found[1]) + "." + (found[2] or "0")) if found else None


@dataclass(frozen=True)
class Column:
    position: int
    title: str
    maximum: float | None
    refusal: str = ""  # why it cannot take points


@dataclass(frozen=True)
class Sheet:
    """A platform's own table of grades."""

    columns: list[Column]
    rows: list[Row]  # those of students
    students: Callable[[Row, Directory, dict[str, Receipt]], Ids]
    is_for_one_assignment: bool = False
    takes_extra_credit: bool = True
    is_locked: Callable[[Row], bool] = lambda row: False
    submitted: Callable[[Row], str] = lambda row: ""


def by_ids_in(table: Table, *headings: str) -> Callable[..., Ids]:
    columns = [table.column(heading) for heading in headings]
    return lambda row, directory, *_: Ids().union(*(directory.by_id(row[n]) for n in columns))


class Platform:
    """An instance reads one download."""

    name: ClassVar[str]

    def __init__(self, download: Download) -> None:
        self.download, self.directory = download, download.directory

    def owner(self, file: File) -> Owner | None:
        """None if the file is not named as this platform names them."""
        raise NotImplementedError

    def times(self) -> str:
        """Where the times of submission come from."""
        raise NotImplementedError

    def is_own_file(self, file: File) -> bool:
        """Whether the platform wrote it, and no student did."""
        return False

    @staticmethod
    def feedback_name(receipt: Receipt, assignment: str) -> str | None:
        """What the page for an upload must be called, if the platform takes a zip of pages."""
        return None

    @staticmethod
    def sheet(table: Table) -> Sheet | None:
        """None if the headings are not this platform's."""
        return None

    @staticmethod
    def new_sheet(maxima: dict[str, float], totals: dict[Student, list[float]]) -> list[list[Any]]:
        raise NotImplementedError
