"""Brightspace: `<user>-<folder> - <name> - <time>`, and its grade export."""

import functools
import re
from pathlib import PurePosixPath
from typing import Any

from tfdata_course.classroom import dates
from tfdata_course.classroom.directory import Ids
from tfdata_course.classroom.downloads import File
from tfdata_course.classroom.platforms import base
from tfdata_course.classroom.platforms.base import Column, Owner, Sheet
from tfdata_course.classroom.submissions import Receipt
from tfdata_course.classroom.tables import Table

_NAME = re.compile(
    r"(?P<folder>(?P<user>\d+)-\d+ - (?P<name>.+?) ?- (?P<day>[^-]{3,25}\d{4}),? "
    r"(?P<hour>\d\d?)[:_]?(?P<minute>\d\d)(?P<half>\s?[AaPp][Mm])?)(?P<file> - .+)?"
)
_COLUMN = re.compile(r"(?P<title>.+) Points Grade(?: <(?P<about>.*)>)?")


class Brightspace(base.Platform):
    name = "Brightspace"

    @functools.cached_property
    def _roster_has_our_numbers(self) -> bool:
        """It may have another platform's."""
        found = filter(None, (base.named_part(_NAME, file.path) for file in self.download.files))
        by_name, by_number = self.directory.by_name, self.directory.by_number
        return any(by_name(match["name"]) & by_number(match["user"]) for _, match in found)

    def times(self) -> str:
        return f"Times are from the folders' names, read in {self.download.zone_name}."

    def is_own_file(self, file: File) -> bool:
        return file.path.name == "index.html" and not base.named_part(_NAME, file.path)

    def owner(self, file: File) -> Owner | None:
        if not (found := base.named_part(_NAME, file.path)):
            return None
        depth, match = found
        directory, name = self.directory, match["name"]
        try:
            time = dates.parse(
                f"{match['day']} {match['hour']}:{match['minute']}{match['half'] or ''}"
            )
        except ValueError as error:
            return Owner(directory.by_name(name), f"{error}; download it in English", depth)
        facts: dict[str, Any] = {
            "depth": depth,
            "submitted": dates.in_utc(time, self.download.zone),
        }
        # A group's folder may name the member who uploaded, after the group.
        if group := directory.by_group(name) or directory.by_group(name.partition(" - ")[0]):
            return Owner(group, **facts)
        named = directory.by_name(name)
        numbered = named & directory.by_number(match["user"])
        ids = numbered or named
        if self._roster_has_our_numbers and not numbered:
            numbered = Ids() if named else directory.by_number(match["user"])
            ids = numbered or Ids(s for s in named if not directory.members[s].lms_user_id)
        cure = f"give its student the lms_user_id {match['user']}" * bool(named)
        return base.one_of(ids, name, cure, account=match["user"], by_name=not numbered, **facts)

    @staticmethod
    def feedback_name(receipt: Receipt, assignment: str) -> str | None:
        if not (found := base.named_part(_NAME, PurePosixPath(receipt.origin))):
            return None
        separator = " - " if found[1]["file"] else "/"
        return f"{found[1]['folder']}{separator}{assignment}-feedback.html"

    @staticmethod
    def sheet(table: Table) -> Sheet | None:
        if table.column("End-of-Line Indicator") is None:
            return None
        columns = []
        for position, heading in enumerate(table.head.cells):
            if match := _COLUMN.fullmatch(heading.strip()):
                most = re.search(r"MaxPoints:([\d.,]+)", match["about"] or "")
                columns.append(
                    Column(position, match["title"], base.number(most[1] if most else ""))
                )
        return Sheet(
            columns, table.rows, base.by_ids_in(table, "Username", "OrgDefinedId", "Email")
        )
