"""Canvas: `<sortable name>_[LATE_]<user>_<upload>_<file>`, and its gradebook's export."""

import re
from dataclasses import replace
from pathlib import PurePosixPath
from typing import Any

from tfdata_course.classroom.directory import Directory, Ids
from tfdata_course.classroom.downloads import File
from tfdata_course.classroom.platforms import base
from tfdata_course.classroom.platforms.base import Column, Owner, Sheet
from tfdata_course.classroom.platforms.folders import Folders
from tfdata_course.classroom.roster import Student
from tfdata_course.classroom.submissions import Receipt
from tfdata_course.classroom.tables import Row, Table, key

_NUMBER = r"[1-9]\d{0,19}"
# A name can hold numbers too, so one file name may be read in several ways.
_IDS = re.compile(
    rf"(?=_(?P<late>(?i:late)_)?(?P<user>{_NUMBER})_(?:(?P<upload>{_NUMBER})_.|(?:text|link)\.html$))"
)
_ANONYMOUS = re.compile(r"(?:LATE_)?anon_[A-Za-z0-9]+_\d+_.+")
_ASSIGNMENT = re.compile(r"(?P<title>.*) \(\d+\)")


def _readings(part: str) -> list[tuple[str, re.Match[str]]]:
    found = [(part[: match.start()], match) for match in _IDS.finditer(part)]
    return [(name, match) for name, match in found if not name.lower().endswith("_late")]


class Canvas(base.Platform):
    name = "Canvas"

    def times(self) -> str:
        return "Canvas gives no times. Its LATE mark is exported, and no penalty is applied."

    def owner(self, file: File) -> Owner | None:
        for depth, part in enumerate(file.path.parts):
            if _ANONYMOUS.fullmatch(part):
                why = "it is anonymous; post the grades or turn anonymity off, and download again"
                return Owner(Ids(), why, depth)
            if readings := [self._read(part, *each) for each in _readings(part)]:
                best = max(rank for rank, _ in readings)
                owner, *rivals = (owner for rank, owner in readings if rank == best)
                if any(rival.ids != owner.ids for rival in rivals):
                    owner = base.one_of(owner.ids.union(*(r.ids for r in rivals)), "its name")
                return replace(owner, depth=depth)
        return None

    def _read(self, part: str, name: str, match: re.Match[str]) -> tuple[int, Owner]:
        """One reading, and how well the roster bears it out."""
        directory, user = self.directory, match["user"]
        facts: dict[str, Any] = {"upload": int(match["upload"] or 0), "late": bool(match["late"])}
        numbered, group = directory.by_number(user), directory.by_group(name)
        if group and (not numbered or numbered & group):
            return 3, Owner(group, **facts)

        named = directory.by_name(name)
        known = numbered or directory.by_id(user)
        # A name will do only for someone whose number is not known to be another.
        fits = numbered or Ids(s for s in known or named if not directory.members[s].lms_user_id)
        facts.update(account=user, by_name=not known)
        owner = base.one_of(fits, f"{name} (Canvas user {user})", **facts)
        if any(self._is_sortable_name(name, student) for student in fits) or (
            numbered and numbered <= named | directory.by_id(name)
        ):
            return 3, owner
        if not fits and any(self._is_sortable_name(name, student) for student in named):
            return 2, owner  # a namesake who is not enrolled

        plainly = Folders(self.download).file_owner(part).ids
        is_likely = not plainly - fits and bool(known or owner.late or not plainly)
        owner = replace(owner, is_likely=is_likely)
        if others := (named | group | directory.by_id(name)) - fits if fits else Ids():
            why = f"its number is {min(fits)}'s and its name is {min(others)}'s"
            return 1, replace(owner, ids=fits | others, problem=why)
        parts = directory.name_parts(min(fits)) if len(fits) == 1 else set()
        if parts and not any(word in key(name) for word in parts if len(word) > 1):
            note = f"The upload is named {name!r}, and only {min(fits)} has it"
            owner = replace(owner, note=f"{note}; {base.GROUP_HINT}.")
        return int(bool(fits)), owner

    def _is_sortable_name(self, name: str, student: str) -> bool:
        member = self.directory.members[student]
        return key(name) == key(member.last_name + member.first_name) != ""

    @staticmethod
    def feedback_name(receipt: Receipt, assignment: str) -> str | None:
        """The first two parts that are all digits must be the user and the upload."""
        upload = max(receipt.upload, receipt.last_upload)  # Canvas ignores one that is superseded
        for part in PurePosixPath(receipt.origin).parts:
            for name, match in _readings(part):
                if match["upload"] == str(receipt.upload):
                    words = re.sub(r"[\W\d_]", "", name) or "student"
                    return f"{words}_{match['user']}_{upload}_feedback.html"
        return None

    @staticmethod
    def sheet(table: Table) -> Sheet | None:
        user = table.column("ID")
        if user is None or table.column("Section") is None:
            return None
        points = next((r for r in table.rows if "pointspossible" in key(r[0])), Row(0, []))
        columns = [
            Column(position, match["title"], base.number(points[position]))
            for position, heading in enumerate(table.head.cells)
            if (match := _ASSIGNMENT.fullmatch(heading.strip()))
        ]
        by_login = base.by_ids_in(table, "SIS Login ID", "SIS User ID")

        def students(row: Row, directory: Directory, receipts: Any) -> Ids:
            numbered = directory.by_number(row[user])
            fits = by_login(row, directory) or Ids(
                s for s in directory.by_id(row[user]) if _account(receipts, s) in ("", row[user])
            )
            if not numbered and not fits:
                fits = Ids(
                    s for s in directory.by_name(row[0]) if _account(receipts, s) == row[user]
                )
            return numbered | {s for s in fits if not directory.members[s].lms_user_id}

        return Sheet(columns, [row for row in table.rows if row[user]], students)

    @staticmethod
    def new_sheet(maxima: dict[str, float], totals: dict[Student, list[float]]) -> list[list[Any]]:
        rows: list[list[Any]] = [
            ["Student", "ID", "SIS User ID", "SIS Login ID", "Section", *maxima],
            ["Points Possible", "", "", "", "", *maxima.values()],
        ]
        for student, theirs in totals.items():
            name = ", ".join(filter(None, (student.last_name, student.first_name))) or student.id
            rows.append([name, student.lms_user_id, "", student.id, "", *theirs])
        return rows


def _account(receipts: dict[str, Any], student: str) -> str:
    return receipts[student].account if student in receipts else ""
