"""Fills one column of a platform's own sheet, with the totals that are final."""

from collections import defaultdict
from dataclasses import dataclass, field
from pathlib import Path
from zoneinfo import ZoneInfo

from tfdata_course.classroom import dates, enrolment, submissions, tables
from tfdata_course.classroom.assignment import Assignment
from tfdata_course.classroom.directory import Directory
from tfdata_course.classroom.platforms import PLATFORMS
from tfdata_course.classroom.platforms.base import Column, Sheet, number
from tfdata_course.classroom.standings import Standing
from tfdata_course.classroom.submissions import Receipt
from tfdata_course.classroom.tables import Row, Table, key
from tfdata_course.errors import UserError

_CURE = "give this sheet as --roster, or enter the grade by hand"


@dataclass
class Filled:
    content: bytes = b""
    platform: str = ""
    column: str = ""
    scale: str = ""
    count: int = 0
    left_out: list[tuple[str, str]] = field(default_factory=list)  # a final total, and why
    warnings: list[tuple[str, str]] = field(default_factory=list)


def _recognised(table: Table) -> tuple[str, Sheet] | None:
    sheets = ((platform.name, platform.sheet(table)) for platform in PLATFORMS.values())
    return next(((name, sheet) for name, sheet in sheets if sheet), None)


def fill(
    assignment: Assignment, standings: list[Standing], path: Path, title: str, out_of: float | None
) -> Filled:
    table = tables.read(path, lambda table: bool(_recognised(table)))
    if not table or not (found := _recognised(table)):
        raise UserError(
            f"{path.name} is not a sheet of grades from Canvas, Moodle, Blackboard or Brightspace, "
            "with English headings and grades shown as points."
        )
    platform, sheet = found
    column = _column(table, sheet, assignment.name, title)
    ours = sum(assignment.points.values())
    if out_of and column.maximum and out_of != column.maximum:
        raise UserError(
            f"{column.title} is out of {column.maximum:g} in the sheet, not {out_of:g}."
        )
    theirs = column.maximum or out_of
    filled = Filled(platform=platform, column=column.title, scale=_scale(ours, theirs))
    receipts = submissions.receipts(assignment.course, assignment.name)
    rows, values = _rows_by_student(assignment, sheet, receipts), {}
    for standing in standings:
        if standing.total is None:
            continue
        student = standing.student.id
        score = round(standing.total * (theirs / ours if theirs and ours else 1), 2)
        if why := _obstacle(sheet, column, rows[student], score > (theirs or score)):
            filled.left_out.append((student, why))
            continue
        [(row, _)] = rows[student]
        values[row.line] = f"{score:.10g}"
        if number(before := row[column.position]) not in (None, score):
            filled.warnings.append((student, f"{values[row.line]} replaces {before}"))
        if _is_later(sheet.submitted(row), standing, receipts.get(student, Receipt())):
            filled.warnings.append((student, "the sheet shows later work than was graded"))
    filled.content, filled.count = table.changed(column.position, values), len(values)
    return filled


def _is_later(time: str, standing: Standing, receipt: Receipt) -> bool:
    zone = ZoneInfo(receipt.zone) if receipt.zone else None
    try:
        sent = dates.in_utc(dates.parse(time), zone)
    except ValueError:
        return False
    return sent > (standing.submitted or sent)


def _scale(ours: float, theirs: float | None) -> str:
    if not theirs:
        return (
            f"Not scaled, as the sheet gives no maximum: they are out of {ours:g} (see --out-of)."
        )
    if not ours:
        return "Not scaled, as the assignment is worth 0 points."
    return (
        f"Out of {ours:g}, as here." if ours == theirs else f"Scaled from {ours:g} to {theirs:g}."
    )


def _column(table: Table, sheet: Sheet, assignment: str, title: str) -> Column:
    columns = sheet.columns
    if title:
        fits = [c for c in columns if title in (c.title, table.head[c.position])]
        fits = fits or [c for c in columns if key(c.title) == key(title)]
    else:
        names = {key(assignment), key(assignment).lstrip("0123456789")} - {""}
        fits = [c for c in columns if sheet.is_for_one_assignment or key(c.title) in names]
    if len(fits) != 1:
        twins = len({c.title for c in fits}) < len(fits)
        choices = ", ".join(
            repr(table.head[c.position] if twins else c.title) for c in fits or columns
        )
        raise UserError(
            f"Which column of {table.name} is {assignment}? Name it with --column. "
            f"Those that take points: {choices or 'none'}."
        )
    if fits[0].refusal:
        raise UserError(f"{fits[0].title} in {table.name} cannot be filled: {fits[0].refusal}.")
    return fits[0]


def _rows_by_student(
    assignment: Assignment, sheet: Sheet, receipts: dict[str, Receipt]
) -> dict[str, list[tuple[Row, int]]]:
    """Each row that could be a student's, with the number of students that it fits."""
    directory, rows = Directory(enrolment.members(assignment.course)), defaultdict(list)
    for row in sheet.rows:
        for student in (fits := sheet.students(row, directory, receipts)):
            rows[student].append((row, len(fits)))
    return rows


def _obstacle(
    sheet: Sheet, column: Column, rows: list[tuple[Row, int]], is_over_maximum: bool
) -> str:
    if not rows:
        return "no row has their id, e-mail or number"
    if len(rows) > 1:
        return (
            f"lines {' and '.join(str(row.line) for row, _ in rows)} could each be theirs; {_CURE}"
        )
    [(row, students)] = rows
    if students > 1:
        return f"line {row.line} fits another student too; {_CURE}"
    if key(row[column.position]) in ("ex", "excused", "exempt"):
        return "the sheet has them as excused"
    if sheet.is_locked(row):
        return "the platform says that their grade cannot be changed"
    if is_over_maximum and not sheet.takes_extra_credit:
        return "extra credit takes it above the maximum, which the platform would skip"
    return ""
