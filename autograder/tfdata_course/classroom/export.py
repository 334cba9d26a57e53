"""Grades as CSV. A total that is not final is left empty, never written as 0."""

import csv
import io
from typing import Any

from tfdata_course.classroom.platforms import GRADE_SHEETS
from tfdata_course.classroom.standings import Standing

Rows = list[list[Any]]
# For each assignment: what its exercises are worth, and everyone's standing in one order.
Results = dict[str, tuple[dict[str, float], list[Standing]]]


def _detailed(results: Results) -> Rows:
    exercises = list(dict.fromkeys(name for points, _ in results.values() for name in points))
    head = ["assignment", "student_id", "last_name", "first_name", "email", "status", *exercises]
    tail = ["late_penalty", "points_so_far", "total", "max_score", "submitted_utc", "late", "seed"]
    rows: Rows = [[*head, *tail, "flags"]]
    for assignment, (points, standings) in results.items():
        for s in standings:
            who = [s.student.id, s.student.last_name, s.student.first_name, s.student.email]
            sums = [s.penalty, s.so_far, s.total, sum(points.values())]
            when = [s.submitted, "yes" if s.late else ""]
            scores = map(s.scores.get, exercises)
            rows.append(
                [assignment, *who, s.state, *scores, *sums, *when, s.seed, " | ".join(s.flags)]
            )
    return rows


def _totals(results: Results) -> dict[Any, list[float | None]]:
    totals: dict[Any, list[float | None]] = {}
    for column, (_, standings) in enumerate(results.values()):
        for standing in standings:
            totals.setdefault(standing.student, [None] * len(results))[column] = standing.total
    return totals


def _rows(results: Results, layout: str) -> Rows:
    if layout == "csv":
        return _detailed(results)
    maxima = {name: sum(points.values()) for name, (points, _) in results.items()}
    return GRADE_SHEETS[layout](maxima, _totals(results))


def _cell(value: Any) -> Any:
    if isinstance(value, float):
        return f"{round(value, 4):.10g}"
    # A spreadsheet would run these as formulas.
    if isinstance(value, str) and value.lstrip().startswith(("=", "+", "-", "@")):
        return f"'{value}"
    return value


def as_csv(results: Results, layout: str) -> bytes:
    text = io.StringIO()
    csv.writer(text).writerows([map(_cell, row) for row in _rows(results, layout)])
    # Excel needs the byte-order mark to read accents; an importer may take it for a heading.
    return text.getvalue().encode("utf-8-sig" if layout == "csv" else "utf-8", errors="replace")
