"""Reads a class list."""

import re
from dataclasses import dataclass
from pathlib import Path

from tfdata_course.classroom import tables
from tfdata_course.classroom.tables import Row, Table, key
from tfdata_course.errors import UserError

# For each field, the headings that can supply it, best first.
_LOGINS = ("SIS login id", "login id", "username", "login")
_IDS = ("student id", *_LOGINS, "id", "id number")
_HEADINGS = {
    "id": (*_IDS, "SIS user id", "OrgDefinedId", "SID"),
    "first_name": ("first name", "given name", "forename", "first"),
    "last_name": ("last name", "surname", "family name", "last"),
    "name": ("full name", "name", "student name", "student"),
    "email": ("email", "email address", "mail"),
    "lms_user_id": ("lms user id", "lms id", "canvas id", "canvas user id"),
    "group": ("group", "group name", "team", "team name"),
    "participant": ("identifier",),  # Moodle's worksheet
}
_SAFE_ID = re.compile(r"\w[\w.@'+-]{0,99}(?<!\.)")
_ROUNDED = re.compile(r"\d(?:[.,]\d+)?[Ee]\+\d+")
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
class Member(Student):
    """With what nbgrader has no place for."""

    group: str | None = None  # None: the list has no such column
    other_ids: tuple[str, ...] = ()
    login: str = ""  # if that is not the id
    blind_id: str = ""  # what Moodle's blind marking calls them; it is not stored


def same_id(text: str) -> str:
    """One spelling for all that a spreadsheet or a platform makes of an id."""
    text = text.removeprefix("#").casefold()
    return (text.lstrip("0") or "0") if text.isdigit() else text


def read(path: Path) -> list[Member]:
    table = tables.read(path, _known_headings)
    if not table:
        raise UserError(
            f"{path.name} has no row of headings with `id` or `email` in it. Was it saved as CSV "
            "or .xlsx? It can also have first_name, last_name, name, lms_user_id and group."
        )
    columns, members = _columns(table), dict[str, Member]()
    for row in table.rows:
        if not (member := _member(table, row, columns)):
            continue
        if not _SAFE_ID.fullmatch(member.id):
            raise table.error(
                row,
                f"{member.id!r} cannot be a student's id. An id is letters, digits and . _ - @ ' +",
            )
        if members.setdefault(same_id(member.id), member) != member:
            raise table.error(row, f"a second student has the id {member.id!r}.")
    if not members:
        raise UserError(f"{path.name} lists no students.")
    return list(members.values())


def _known_headings(table: Table) -> int:
    columns = _columns(table)
    if any("@" in cell for cell in table.head.cells):  # a title such as "Email,prof@example.org"
        return 0
    has_id = columns["id"] or columns["email"] or columns["participant"]
    return sum(map(bool, columns.values())) if has_id else 0


def _columns(table: Table) -> dict[str, list[int]]:
    columns = {
        field: [at for at in map(table.column, headings) if at is not None]
        for field, headings in _HEADINGS.items()
    }
    number = table.column("id")
    if number is not None and table.column("SIS login id", "SIS user id") is not None:
        columns["lms_user_id"].append(number)  # Canvas's own
    if table.column("grade") is None:
        columns["participant"] = []
    return columns


def _member(table: Table, row: Row, columns: dict[str, list[int]]) -> Member | None:
    if any(
        re.search(r"[\r\n]\s*\S", "".join(row.cells[n : n + 1]))
        for at in columns.values()
        for n in at
    ):
        raise table.error(row, "a cell runs on into the next line. Is a quote not closed?")
    found = {field: [row[n] for n in at if row[n]] for field, at in columns.items()}
    values = {field: next(iter(cells), "") for field, cells in found.items()}
    names = (values["name"], values["first_name"] + values["last_name"])
    if not any(values.values()) or _NOT_STUDENTS & set(map(key, names)):
        return None
    if "".join(row.cells[len(table.head.cells) :]).strip():
        raise table.error(row, "more cells than headings. Is a comma unquoted?")

    first, last = values["first_name"], values["last_name"]
    if not first and not last:
        if "," in values["name"]:
            last, _, first = map(str.strip, values["name"].partition(","))
        else:
            first, _, last = values["name"].rpartition(" ")
    ids = {n: _plain(row[n]) for n in columns["id"] if _plain(row[n])}
    id_ = next(iter(ids.values()), "") or values["email"]
    number = re.search(r"\d+$", values["participant"])
    blind_id = participant_id(number[0]) if number else ""
    id_ = id_ or blind_id
    login = _plain(row[table.column(*_LOGINS)])
    # A column called just "id" beside a better one may only count the rows.
    others = {text for n, text in ids.items() if n != table.column("id")} - {id_}
    group = values["group"] if columns["group"] else None
    lms_id = _plain(values["lms_user_id"])
    for text in filter(_ROUNDED.fullmatch, (*ids.values(), lms_id)):
        raise table.error(row, f"a spreadsheet has rounded an id to {text}. Download it again.")
    student = id_, first, last, values["email"], lms_id
    return Member(*student, group, tuple(sorted(others)), login * (login != id_), blind_id)


def participant_id(number: str) -> str:
    """For someone whom Moodle's blind marking has not named yet."""
    return f"participant-{number}"


def _plain(id_: str) -> str:
    """Brightspace writes # before an id, and a column of numbers may have gained .0."""
    return re.sub(r"^(\d+)\.0$", r"\1", id_.removeprefix("#"))
