"""Grades as CSV. A total that is not final is never written, and nothing erases a grade."""

import csv
import io
from collections import defaultdict
from dataclasses import replace
from pathlib import Path
from typing import Any

from nbgrader.api import Gradebook
from nbgrader.plugins import ExportPlugin

from tfdata_course.classroom import enrolment
from tfdata_course.classroom.assignment import Assignment
from tfdata_course.classroom.course import Course
from tfdata_course.classroom.platforms import PLATFORMS
from tfdata_course.classroom.roster import Student
from tfdata_course.classroom.standings import Standing, standings
from tfdata_course.errors import UserError
from tfdata_course.folders import write_whole

Rows = list[list[Any]]
# For each assignment: what its exercises are worth, and everyone's standing in one order.
Results = dict[str, tuple[dict[str, float], list[Standing]]]


def _detailed(results: Results) -> Rows:
    exercises = list(dict.fromkeys(name for points, _ in results.values() for name in points))
    head = ["assignment", "student_id", "last_name", "first_name", "email", "status", *exercises]
    tail = ["late_penalty", "points_so_far", "total", "max_score", "submitted_utc", "late", "seed"]
    rows: Rows = [[*head, *tail, "flags"]]
    for assignment, (points, found) in results.items():
        for s in found:
            who = [s.student.id, s.student.last_name, s.student.first_name, s.student.email]
            sums = [s.penalty, s.so_far, s.total, sum(points.values())]
            when = [s.submitted, "yes" if s.late else ""]
            scores = map(s.scores.get, exercises)
            rows.append(
                [assignment, *who, s.state, *scores, *sums, *when, s.seed, " | ".join(s.flags)]
            )
    return rows


def _for_platform(course: Course, results: Results, layout: str) -> dict[str, Rows]:
    """An empty cell would erase a grade. So those who lack some of their totals go into further
    sheets, one for each assignment."""
    maxima = {name: sum(points.values()) for name, (points, _) in results.items()}
    totals: dict[Student, dict[str, float]] = defaultdict(dict)
    logins = {m.id: m.login or m.id for m in enrolment.members(course)}
    for name, (_, found) in results.items():
        for standing in found:
            if standing.total is not None:
                id_ = standing.student.id
                totals[replace(standing.student, id=logins.get(id_, id_))][name] = standing.total
    whole = {s: list(theirs.values()) for s, theirs in totals.items() if len(theirs) == len(maxima)}
    sheets = {"": PLATFORMS[layout].new_sheet(maxima, whole)}
    for name, most in maxima.items():
        if rest := {s: [t[name]] for s, t in totals.items() if s not in whole and name in t}:
            sheets[f"-{name}"] = PLATFORMS[layout].new_sheet({name: most}, rest)
    return sheets


def _cell(value: Any) -> Any:
    if isinstance(value, float):
        return f"{round(value, 4):.10g}"
    # A spreadsheet would run these as formulas.
    if isinstance(value, str) and value.lstrip().startswith(("=", "+", "-", "@")):
        return f"'{value}"
    return value


def _as_text(rows: Rows) -> str:
    text = io.StringIO()
    csv.writer(text).writerows([map(_cell, row) for row in rows])
    return text.getvalue()


def write(course: Course, results: Results, layout: str, to: Path) -> list[Path]:
    sheets = {"": _detailed(results)} if layout == "csv" else _for_platform(course, results, layout)
    # Excel needs the byte-order mark to read accents; an importer may take it for a heading.
    encoding = "utf-8-sig" if layout == "csv" else "utf-8"
    paths = [to.with_stem(to.stem + ending) for ending in sheets]
    for path, rows in zip(paths, sheets.values(), strict=True):
        write_whole(path, _as_text(rows).encode(encoding, errors="replace"))
    return paths


class NbgraderExport(ExportPlugin):
    """`nbgrader export`, in its usual columns. A score that is not final is left empty."""

    def export(self, gradebook: Gradebook) -> None:
        course = Course(Path(self.parent.coursedir.root), self.config)
        head = ["assignment", "duedate", "timestamp", "student_id", "last_name", "first_name"]
        rows = [[*head, "email", "raw_score", "late_submission_penalty", "score", "max_score"]]
        try:  # `course.assignments` refuses a gradebook that was lost
            for name in sorted({*course.assignments, *(a.name for a in gradebook.assignments)}):
                if not self.assignment or name in map(str, self.assignment):
                    rows += self._rows(course, gradebook, name)
        except UserError as error:
            self.parent.fail(str(error))
        write_whole(Path(self.to or "grades.csv"), _as_text(rows).encode(errors="replace"))

    def _rows(self, course: Course, gradebook: Gradebook, name: str) -> Rows:
        found = standings(Assignment(course, name)) if course.is_ours(name) else []
        waiting = {s.student.id for s in found if s.state not in ("final", "no submission")}
        if waiting:
            self.log.warning(f"{name} is not final for: {', '.join(sorted(waiting))}")
        gradebook.db.expire_all()
        assignment, rows = gradebook.find_assignment(name), []
        submitted = {each.student_id: each for each in assignment.submissions}
        for s in course.enrolled(gradebook):
            if self.student and s.id not in map(str, self.student):
                continue
            work = submitted.get(s.id)
            raw, penalty = (work.score, work.late_submission_penalty) if work else (0.0, 0.0)
            sums = ["", "", ""] if s.id in waiting else [raw, penalty, max(raw - penalty, 0.0)]
            who = [s.id, s.last_name, s.first_name, s.email]
            dates = [assignment.duedate, work and work.timestamp]
            rows.append([name, *dates, *who, *sums, assignment.max_score])
        return rows
