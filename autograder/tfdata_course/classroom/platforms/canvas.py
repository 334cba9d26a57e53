"""Canvas."""

import re
from pathlib import PurePath
from typing import Any

from tfdata_course.classroom.roster import Directory, Owner, Student

_NAME = re.compile(r"(?P<name>[^_]*)_(?P<late>(?i:late)_)?(?P<user>\d+)_(?P<upload>\d+)_.+")


def owner(path: PurePath, directory: Directory) -> Owner | None:
    if not (name := _NAME.fullmatch(path.name)):
        return None
    ids = directory.by_canvas_user(name["user"], name["name"])
    return Owner(ids, int(name["upload"]), bool(name["late"]))


def grade_sheet(maxima: dict[str, float], totals: dict[Student, list[Any]]) -> list[list[Any]]:
    rows: list[list[Any]] = [["Student", "ID", "SIS User ID", "SIS Login ID", "Section", *maxima]]
    rows.append(["Points Possible", "", "", "", "", *maxima.values()])
    for student, theirs in totals.items():
        name = ", ".join(filter(None, (student.last_name, student.first_name))) or student.id
        rows.append([name, student.lms_user_id, "", student.id, "", *theirs])
    return rows
