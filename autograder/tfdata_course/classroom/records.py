"""The one record of each submission. It is a row of our own table in the gradebook, so it is
written together with the scores, and none of nbgrader's commands deletes it."""

import json
from dataclasses import dataclass, field
from typing import Any

import sqlalchemy as sql
from nbgrader.api import Gradebook

from tfdata_course.classroom.marks import Mark
from tfdata_course.errors import UserError
from tfdata_course.marking.verdicts import Verdict

VERSION = 1
_TABLE = sql.Table(
    "tfdata_course_record",
    sql.MetaData(),
    sql.Column("assignment", sql.String(128), primary_key=True),
    sql.Column("student", sql.String(128), primary_key=True),
    sql.Column("content", sql.Text, nullable=False),
)
# nbgrader sums each score in a subquery on these columns, and has no index on them.
_INDEXED = {"grade": "notebook_id", "comment": "notebook_id", "submitted_notebook": "assignment_id"}


@dataclass
class Record:
    """Its mappings are by grade id. Marks given by hand are in nbgrader's own tables."""

    fingerprint: str = ""  # empty until it is graded
    seed: int | None = None
    marks: list[Mark] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    interrupted: bool = False
    awaits_retry: bool = False
    points: dict[str, float] = field(default_factory=dict)  # what the marks were given out of
    by_hand: dict[str, float] = field(default_factory=dict)  # as last seen
    outdated: dict[str, str] = field(default_factory=dict)  # why a person must look again
    flags: list[str] = field(default_factory=list)  # those raised in Formgrader
    flagged_by_hand: bool = False
    page: str = ""  # a digest of what the feedback page shows
    extension_hours: float = 0  # until nbgrader has a submission to keep it in
    version: int = VERSION


class Table:
    """One assignment's records. They are committed with the gradebook's session."""

    def __init__(self, gradebook: Gradebook, assignment: str, student: str | None = None) -> None:
        self._session, self._assignment = gradebook.db, assignment
        self._exists = sql.inspect(gradebook.engine).has_table(_TABLE.name)
        query = sql.select(_TABLE.c.student, _TABLE.c.content).filter_by(assignment=assignment)
        query = query.filter_by(student=student) if student else query
        self._stored = dict(self._session.execute(query).all()) if self._exists else {}

    def get(self, student: str) -> Record:
        stored = json.loads(self._stored.get(student, "{}"))
        if stored.get("version", VERSION) > VERSION:
            raise UserError("This class was graded with a newer tfdata-course. Upgrade this one.")
        return Record(**{**stored, "marks": list(map(_mark, stored.get("marks", [])))})

    def put(self, student: str, record: Record) -> None:
        content = json.dumps(record, default=vars)
        if content == self._stored.get(student):
            return
        if not self._exists:
            _create(self._session.connection())
            self._exists = True
        key = {"assignment": self._assignment, "student": student}
        change = _TABLE.update().filter_by(**key) if student in self._stored else _TABLE.insert()
        self._session.execute(change, {**key, "content": content})
        self._stored[student] = content


def _mark(stored: dict[str, Any]) -> Mark:
    return Mark(**{**stored, "verdict": stored["verdict"] and Verdict(**stored["verdict"])})


def _create(connection: sql.Connection) -> None:
    _TABLE.create(connection)
    for name, column in _INDEXED.items():
        table = sql.Table(name, sql.MetaData(), sql.Column(column))
        index = sql.Index(f"tfdata_course_{name}", table.c[column])
        index.create(connection, checkfirst=True)
