"""Moodle: `<name>_<participant>_assignsubmission_file`, its worksheet and its gradebook's export.

A participant's number belongs to one assignment, and only its worksheet says whose it is.
"""

import re
from dataclasses import replace
from datetime import UTC, datetime
from pathlib import Path, PurePosixPath
from typing import Any

from tfdata_course.classroom import dates, roster, tables
from tfdata_course.classroom.directory import Directory, Ids
from tfdata_course.classroom.downloads import File
from tfdata_course.classroom.platforms import base
from tfdata_course.classroom.platforms.base import Column, Download, Owner, Sheet
from tfdata_course.classroom.submissions import Receipt
from tfdata_course.classroom.tables import Row, Table, key
from tfdata_course.errors import UserError

_NAME = re.compile(r"(?P<name>.+?)_(?P<number>\d+)_assignsubmission_(?:file|onlinetext)(?:_.*)?")
_ITEM = re.compile(r"(?:[^:]+: )?(?P<title>.+) \((?P<kind>Real|Percentage|Letter)\)")
_IDS = ("Username", "ID number", "Email address")
_TIME = "Last modified (submission)"
_ASK = "give its grading worksheet with --worksheet"


def read_worksheet(path: Path) -> Table | None:
    return tables.read(path, _is_worksheet)


def _is_worksheet(table: Table) -> bool:
    return None not in (table.column("Identifier"), table.column("Grade"))


def _participant(table: Table, row: Row) -> str:
    return "".join(re.findall(r"\d+$", row[table.column("Identifier")]))


def _listed(table: Table, row: Row, directory: Directory) -> Ids:
    """Work that was taken in blind stays with its participant once the names are revealed."""
    blind = directory.by_id(roster.participant_id(_participant(table, row)))
    address = row[table.column("Email address")].casefold()
    same = (
        s for s in blind if not address or directory.members[s].email.casefold() in ("", address)
    )
    return Ids(same) or base.by_ids_in(table, *_IDS)(row, directory)


class Moodle(base.Platform):
    name = "Moodle"

    def __init__(self, download: Download) -> None:
        super().__init__(download)
        self._table = table = download.worksheet or Table("", [], Row(0, []))
        self._rows = {_participant(table, row): row for row in table.rows}
        self._teams: dict[str, list[Row]] = {}
        for row in table.rows:
            self._teams.setdefault(key(row[table.column("Group")]), []).append(row)
        self._teams.pop("", None)

    def times(self) -> str:
        zone = self.download.zone_name
        if self._table.column(_TIME) is not None:
            return f"Times are from the worksheet, read in {zone}."
        if self.download.use_file_times:
            return f"Times are those of the zip's files, read in {zone}."
        return (
            f"No times were taken, so nobody counts as late. For times, {_ASK}. --file-times "
            "takes the zip's, which some versions of Moodle set while they make the zip."
        )

    def owner(self, file: File) -> Owner | None:
        if not (found := base.named_part(_NAME, file.path)):
            return None
        depth, match = found
        owner, row = self._whose(match["name"], match["number"])
        submitted, note = None, ""
        if row and (text := row[self._table.column(_TIME)].strip("-")):
            try:
                submitted = dates.in_utc(dates.parse(text), self.download.zone)
            except ValueError as error:
                cure = "Download it again, in English, and do not save it from a spreadsheet."
                raise self._table.error(row, f"{error}. {cure}") from error
        elif self.download.use_file_times and file.saved:
            submitted = datetime.fromtimestamp(file.saved, UTC).replace(tzinfo=None)
        if row and row[self._table.column("Status")].startswith("Draft"):
            note = "Moodle has this as a draft that was not submitted."
        return replace(owner, depth=depth, submitted=submitted, note=note)

    def _whose(self, name: str, number: str) -> tuple[Owner, Row | None]:
        directory, table = self.directory, self._table
        if team := self._teams.get(key(name)):
            ids = Ids().union(*(self._student_of(row) for row in team))
            return Owner(ids) if ids else base.one_of(ids, f"group {name}"), team[0]
        if group := directory.by_group(name):
            return Owner(group), None
        is_blind = key(name) == "participant"
        if not self._rows:
            if is_blind:
                ids = directory.by_id(roster.participant_id(number))
                return base.one_of(ids, f"Participant {number}", _ASK), None
            ids = directory.by_name(name)
            return base.one_of(ids, name, _ASK * (len(ids) > 1), account=number, by_name=True), None

        row = self._rows.get(number)
        listed_as = row[table.column("Full name")] if row else ""
        if not row or not (is_blind or _holds_name(name, listed_as)):
            why = f"{table.name} has no {name} with the number {number}"
            return Owner(Ids(), f"{why}; download this assignment's again"), None
        cure = "" if listed_as else "reveal the identities, or give the worksheet as --roster"
        if listed_as and directory.by_name(listed_as) and not self._student_of(row):
            cure = "the student of that name has another e-mail address"
        label = listed_as or f"Participant {number}"
        return base.one_of(self._student_of(row), label, cure, account=number), row

    def _student_of(self, row: Row) -> Ids:
        directory, table = self.directory, self._table
        if listed := _listed(table, row, directory):
            return listed
        # With two different addresses, this is a namesake.
        address = row[table.column("Email address")]
        named = directory.by_name(row[table.column("Full name")])
        return Ids(s for s in named if not (address and directory.members[s].email))

    @staticmethod
    def feedback_name(receipt: Receipt, assignment: str) -> str | None:
        """Moodle splits it at `_`, and takes the second field for the participant."""
        if not (found := base.named_part(_NAME, PurePosixPath(receipt.origin))):
            return None
        name, number = found[1]["name"].replace("_", " "), found[1]["number"]
        return f"{name}_{number}_assignsubmission_file_{assignment}-feedback.html"

    @staticmethod
    def sheet(table: Table) -> Sheet | None:
        if _is_worksheet(table):
            return _worksheet(table)
        columns = [
            Column(n, item["title"], None)
            for n, heading in enumerate(table.head.cells)
            if (item := _ITEM.fullmatch(heading.strip())) and item["kind"] == "Real"
        ]
        if not columns or table.column(*_IDS) is None:
            return None
        return Sheet(columns, table.rows, base.by_ids_in(table, *_IDS))

    @staticmethod
    def new_sheet(
        maxima: dict[str, float], totals: dict[roster.Student, list[float]]
    ) -> list[list[Any]]:
        rows = [[s.first_name, s.last_name, s.id, s.email, *theirs] for s, theirs in totals.items()]
        return [["First name", "Last name", "Username", "Email address", *maxima], *rows]


def _holds_name(text: str, name: str) -> bool:
    """A zip may order a name's words in another way, or put a group before them."""
    return all(key(word) in key(text) for word in name.split())


def _worksheet(table: Table) -> Sheet:
    most, can_change = table.column("Maximum grade"), table.column("Grade can be changed")
    maximum = base.number(table.rows[0][most]) if table.rows else None
    refusal = "it is graded on a scale, not in points" * (table.column("Scale") is not None)
    numbers = {_participant(table, row) for row in table.rows}
    senders: dict[str, Ids] = {}

    def students(row: Row, directory: Directory, receipts: dict[str, Receipt]) -> Ids:
        if not senders:
            senders.update(
                (receipt.account, Ids({student}))
                for student, receipt in receipts.items()
                if receipt.platform == "moodle" and receipt.account
            )
            if senders and not senders.keys() & numbers:
                raise UserError(
                    f"{table.name} is another assignment's worksheet: "
                    "none of its participant numbers is that of an imported file."
                )
        return _listed(table, row, directory) | senders.get(_participant(table, row), Ids())

    return Sheet(
        [Column(table.column("Grade") or 0, "Grade", maximum, refusal)],
        table.rows,
        students,
        is_for_one_assignment=True,
        takes_extra_credit=False,
        is_locked=lambda row: row[can_change] == "No",
        submitted=lambda row: row[table.column(_TIME)],
    )
