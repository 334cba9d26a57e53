"""Moodle."""

import re
from pathlib import PurePath
from typing import Any

from tfdata_course.classroom.roster import Directory, Owner, Student

_NAME = re.compile(r"(?P<name>.+)_\d+_assignsubmission_file(_.*)?")


def owner(path: PurePath, directory: Directory) -> Owner | None:
    name = next(filter(None, map(_NAME.fullmatch, path.parts)), None)
    return Owner(directory.by_name(name["name"]), dated=True) if name else None


def grade_sheet(maxima: dict[str, float], totals: dict[Student, list[Any]]) -> list[list[Any]]:
    rows = [[s.first_name, s.last_name, s.id, s.email, *theirs] for s, theirs in totals.items()]
    return [["First name", "Last name", "Username", "Email address", *maxima], *rows]
