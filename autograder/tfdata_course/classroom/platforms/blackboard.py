"""Blackboard: `<assignment>_<username>_attempt_<time>_<file>`, and the Grade Center's download."""

import contextlib
import itertools
import re
from datetime import datetime

from tfdata_course.classroom import dates
from tfdata_course.classroom.directory import Ids
from tfdata_course.classroom.downloads import File
from tfdata_course.classroom.platforms import base
from tfdata_course.classroom.platforms.base import Column, Download, Owner, Sheet
from tfdata_course.classroom.tables import Table
from tfdata_course.marking.notebook_file import UnreadableNotebook

_NAME = re.compile(
    r"(?P<start>.+?)_attempt_(?P<time>\d{4}(?:-\d\d){5})(?:(?P<receipt>\.txt)|[_.].+)?"
)
_SENDER = re.compile(r"Name: .*\((.+)\)\s*")
_COLUMN = re.compile(r"(?P<title>.+) \[Total Pts: (?P<most>[\d.,]+) ?(?P<kind>[^\]]*)\] ?\|\d+")


class Blackboard(base.Platform):
    name = "Blackboard"

    def __init__(self, download: Download) -> None:
        super().__init__(download)
        self._usernames: dict[str, str] = {}
        starts = []
        for file in download.files:
            if found := base.named_part(_NAME, file.path):
                starts.append(found[1]["start"])
                if self.is_own_file(file) and not file.refusal:
                    with contextlib.suppress(UnreadableNotebook):
                        line = file.read().decode("utf-8-sig", "replace").partition("\n")[0]
                        if sender := _SENDER.fullmatch(line[:500]):
                            self._usernames[starts[-1]] = sender[1]
        # Both the title and a username can hold `_`. The title is what all the names share.
        words = zip(*(start.split("_")[:-1] for start in starts), strict=False)
        self._title_words = len(list(itertools.takewhile(lambda w: len(set(w)) == 1, words)))

    def times(self) -> str:
        return f"Times are from the files' names, read in {self.download.zone_name}."

    def is_own_file(self, file: File) -> bool:
        return bool((match := _NAME.fullmatch(file.path.name)) and match["receipt"])

    def owner(self, file: File) -> Owner | None:
        if not (found := base.named_part(_NAME, file.path)):
            return None
        depth, match = found
        try:
            time = datetime.strptime(match["time"], "%Y-%m-%d-%H-%M-%S")
            submitted = dates.in_utc(time, self.download.zone)
        except (ValueError, OverflowError):
            return None
        start = match["start"]
        words = start.split("_")
        cuts = range(1, (self._title_words or len(words) - 1) + 1)
        names = ["_".join(words[cut:]) for cut in cuts]
        names = [self._usernames[start]] if start in self._usernames else names
        ids = Ids().union(*map(self.directory.by_id, names))
        if not ids and (group := next(filter(None, map(self.directory.by_group, names)), None)):
            return Owner(group, depth=depth, submitted=submitted)
        return base.one_of(ids, (names or [start])[-1], depth=depth, submitted=submitted)

    @staticmethod
    def sheet(table: Table) -> Sheet | None:
        columns = []
        for position, heading in enumerate(table.head.cells):
            if match := _COLUMN.fullmatch(heading.strip()):
                shown = match["kind"] or "Score"
                refusal = f"it shows {shown}, not Score" * (shown != "Score")
                columns.append(
                    Column(position, match["title"], base.number(match["most"]), refusal)
                )
        if not columns or table.column("Username") is None:
            return None
        return Sheet(columns, table.rows, base.by_ids_in(table, "Username", "Student ID"))
