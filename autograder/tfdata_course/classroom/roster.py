"""Reads a class list, and finds the student that a file or folder is named after."""

import csv
import io
import re
import unicodedata
from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path

from bs4 import UnicodeDammit

from tfdata_course.errors import UserError

# For each field, the headings that can supply it, best first and in the form that `_key` gives.
_HEADINGS = {
    "id": (
        "studentid",
        "sisloginid",
        "loginid",
        "username",
        "login",
        "id",
        "idnumber",
        "sisuserid",
    ),
    "first_name": ("firstname", "givenname", "forename", "first"),
    "last_name": ("lastname", "surname", "familyname", "last"),
    "name": ("fullname", "name", "studentname", "student"),
    "email": ("email", "emailaddress", "mail"),
    "lms_user_id": ("lmsuserid", "lmsid", "canvasid", "canvasuserid"),
}
_ENCODINGS = ("utf-8", "windows-1252")  # what Excel saves, unless it writes a byte-order mark
_SAFE_ID = re.compile(r"\w[\w.@-]{0,99}(?<!\.)")
_NOT_STUDENTS = {"pointspossible", "studenttest", "teststudent"}  # rows of a Canvas export


@dataclass(frozen=True)
class Student:
    """The fields of nbgrader's gradebook."""

    id: str
    first_name: str = ""
    last_name: str = ""
    email: str = ""
    lms_user_id: str = ""


@dataclass(frozen=True)
class Owner:
    """What a downloaded file's path says. More than one of `ids` means that it cannot tell."""

    ids: set[str]
    upload: int = 0
    late: bool = False
    dated: bool = False  # whether the file's own time is when it was submitted


def _key(text: str) -> str:
    """Without case, accents, spaces or punctuation, all of which downloads change."""
    return "".join(filter(str.isalnum, unicodedata.normalize("NFKD", text).casefold()))


def read(path: Path) -> list[Student]:
    text = UnicodeDammit(path.read_bytes(), user_encodings=_ENCODINGS).unicode_markup
    for delimiter in ",;\t|":
        rows = csv.reader(io.StringIO(text, newline=""), delimiter=delimiter, skipinitialspace=True)
        try:
            for row in rows:
                if columns := _columns(row):
                    return _students(path.name, ((rows.line_num, r) for r in rows), columns, row)
        except csv.Error as error:
            raise UserError(f"{path.name}, line {rows.line_num}: {error}.") from error
    raise UserError(
        f"{path.name} has no row of headings with `id` or `email` in it. Was it saved as CSV? "
        "The other columns it can use are first_name, last_name, name and lms_user_id."
    )


def _columns(row: list[str]) -> dict[str, list[int]]:
    keys = [_key(heading) for heading in row]
    columns = {
        field: [keys.index(heading) for heading in headings if heading in keys]
        for field, headings in _HEADINGS.items()
    }
    if "id" in keys and {"sisloginid", "sisuserid"} & set(keys):  # Canvas's own number
        columns["lms_user_id"].append(keys.index("id"))
    columns["id"] = columns["id"] or columns["email"]
    return columns if columns["id"] else {}


def _students(
    file: str, rows: Iterable[tuple[int, list[str]]], columns: dict[str, list[int]], head: list[str]
) -> list[Student]:
    students: dict[str, Student] = {}
    for line, row in rows:
        cells = [" ".join(cell.split()) for cell in row] + [""] * len(head)
        values = {f: next(filter(None, (cells[n] for n in at)), "") for f, at in columns.items()}
        if row == head or not any(values.values()) or _key(values["name"]) in _NOT_STUDENTS:
            continue
        student = _student(values)
        if any(cells[len(head) :]):
            raise UserError(f"{file}, line {line}: more cells than headings. Is a comma unquoted?")
        if not _SAFE_ID.fullmatch(student.id):
            raise UserError(
                f"{file}, line {line}: {student.id!r} cannot be a student's id. "
                "An id is letters, digits and . _ - @"
            )
        if students.setdefault(student.id.casefold(), student) != student:
            raise UserError(f"{file}, line {line}: a second student has the id {student.id!r}.")
    if not students:
        raise UserError(f"{file} lists no students.")
    return list(students.values())


def _student(values: dict[str, str]) -> Student:
    name = values.pop("name")
    values["lms_user_id"] = values["lms_user_id"].removesuffix(".0")  # once a column of numbers
    if not values["first_name"] and not values["last_name"]:
        if "," in name:
            values["last_name"], _, values["first_name"] = map(str.strip, name.partition(","))
        else:
            values["first_name"], _, values["last_name"] = name.rpartition(" ")
    return Student(**values)


class Directory:
    """Each look-up returns the ids that fit. More than one means that it cannot tell."""

    def __init__(self, students: Iterable[Student]) -> None:
        self._by_id: dict[str, set[str]] = defaultdict(set)
        self._by_number: dict[str, set[str]] = defaultdict(set)
        self._by_name: dict[str, set[str]] = defaultdict(set)
        for s in students:
            for handle in filter(None, (s.id, s.email)):
                self._by_id[handle.casefold()].add(s.id)
            self._by_number[s.lms_user_id].add(s.id)
            for name in (s.first_name + s.last_name, s.last_name + s.first_name):
                self._by_name[_key(name)].add(s.id)
        self._by_name.pop("", None)

    def by_id(self, text: str) -> set[str]:
        return self._by_id.get(text.casefold(), set())

    def by_name(self, text: str) -> set[str]:
        return self._by_name.get(_key(text), set())

    def by_canvas_user(self, number: str, name: str) -> set[str]:
        """A name will do only for someone whose Canvas number is not known to be another."""
        unnumbered = self._by_number.get("", set())
        fallback = self.by_id(number) or self.by_name(name)
        return self._by_number.get(number) or fallback & unnumbered
