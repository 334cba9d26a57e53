"""Random terms against a small model. TERMS=200 tries that many, and new ones each time."""

import csv
import os
import tempfile
from dataclasses import dataclass, field
from datetime import datetime, timedelta
from pathlib import Path

import pytest
from hypothesis import HealthCheck, Phase, settings
from hypothesis import strategies as st
from hypothesis.stateful import (
    RuleBasedStateMachine,
    initialize,
    precondition,
    rule,
    run_state_machine_as_test,
)
from nbgrader.apps.exportapp import ExportApp

from tests.classroom.toy import NAME, RIGHT, Class, as_bytes, work
from tfdata_course.classroom.course import Course
from tfdata_course.classroom.export import NbgraderExport
from tfdata_course.marking import forking

DUE = datetime(2027, 2, 1, 2, 30)  # each attempt comes an hour after the one before
STUDENTS = st.sampled_from(["ann", "bob"])
KINDS = st.sampled_from(["right", "wrong", "written", "unreadable"])
QUESTIONS = {"double": "double-check", "square": "square-check", "why": "why"}


@dataclass(frozen=True)
class Attempt:
    kind: str
    when: datetime

    def content(self):
        answers = {"square": f"{RIGHT['square']}  # {self.when}"}
        answers |= {"wrong": {"double": "def double(x): 0"}, "written": {"why": "So."}}.get(
            self.kind, {}
        )
        whole = as_bytes(work(**answers))
        return whole[:-9] if self.kind == "unreadable" else whole

    def share(self, question):
        """Of the question's points. None if a person must say."""
        if self.kind == "unreadable" or (self.kind, question) == ("written", "why"):
            return None
        return 0 if question == "why" or (self.kind, question) == ("wrong", "double") else 1


@dataclass
class Student:
    sent: Attempt | None = None
    taken: Attempt | None = None
    graded: tuple = (None, None)  # the attempt, and the points that it was graded for
    marks: dict = field(default_factory=dict)  # None: given for other work or other points
    hours: int = 0
    seed: str = ""

    def total(self, points):
        if not self.taken or self.graded != (self.taken, points):
            return None
        total = 0
        for question, most in points.items():
            share = self.taken.share(question)
            score = self.marks.get(question, None if share is None else share * most)
            if most and score is None:
                return None
            total += most and score
        return 0 if self.taken.when > DUE + timedelta(hours=self.hours) else total


class Term(RuleBasedStateMachine):
    """Looking is a step like any other, because it could mend what an earlier step left."""

    def __init__(self):
        super().__init__()
        self.scratch = tempfile.TemporaryDirectory()
        self.room = Class(Path(self.scratch.name, "class"))
        self.room.configure("c.LateSubmissionPlugin.penalty_method = 'zero'")
        self.room.run("due", NAME, f"{DUE.isoformat()}Z")
        self.points, self.clock = {"double": 2, "square": 2, "why": 1}, datetime(2027, 2, 1)
        self.students = {"ann": Student(), "bob": Student()}
        with self.room.course.gradebook() as gradebook:
            for id_ in self.students:
                gradebook.add_student(id_)

    def attempt(self, kind):
        self.clock += timedelta(hours=1)
        return Attempt(kind, self.clock)

    @initialize(kind=KINDS)
    def start(self, kind):
        self.submit("ann", kind, collected=True)
        self.grade(in_formgrader=False)

    @rule(id_=STUDENTS, kind=KINDS, collected=st.booleans())
    def submit(self, id_, kind, collected):
        sent = self.students[id_].sent = self.attempt(kind)
        self.room.send(id_, sent.content(), str(sent.when))
        if collected:
            self.collect()

    @rule()
    def collect(self):
        self.room.press("collect")
        for student in self.students.values():
            attempts = filter(None, (student.sent, student.taken))
            student.taken = max(attempts, key=lambda attempt: attempt.when, default=None)

    @rule(id_=STUDENTS, kind=KINDS)
    def import_(self, id_, kind):
        taken = self.students[id_].taken = self.attempt(kind)
        folder = Path(tempfile.mkdtemp(dir=self.scratch.name), id_)
        folder.mkdir()
        (folder / "work.ipynb").write_bytes(taken.content())
        (folder / "timestamp.txt").write_text(f"{taken.when} UTC")
        self.room.run("import", NAME, folder.parent)

    @rule(in_formgrader=st.booleans())
    def grade(self, in_formgrader):
        if not in_formgrader:
            self.room.run("grade")
        for id_, student in self.students.items():
            if student.taken:
                if in_formgrader:
                    self.room.press("autograde", id_)
                if student.graded[0] != student.taken:
                    student.marks = dict.fromkeys(student.marks)
                student.graded = student.taken, dict(self.points)

    @rule(id_=STUDENTS, shares=st.dictionaries(st.sampled_from(list(QUESTIONS)), st.booleans()))
    def mark(self, id_, shares):
        student = self.students[id_]
        for question, share in shares.items():
            if student.graded[0] and self.points[question]:
                student.marks[question] = share * self.points[question]
                self.room.mark_by_hand(id_, QUESTIONS[question], student.marks[question])

    @rule(question=st.sampled_from(list(QUESTIONS)), most=st.sampled_from([0, 1, 3]))
    def edit(self, question, most):
        self.room.run("edit", NAME, "--points", f"{question}={most}")
        for student in self.students.values():
            if question in student.marks and most != self.points[question]:
                student.marks[question] = None
        self.points[question] = most

    @rule(id_=STUDENTS, hours=st.sampled_from([0, 2, 99]))
    def extend(self, id_, hours):
        self.room.run("extend", NAME, id_, "--hours", hours)
        self.students[id_].hours = hours

    @precondition(lambda self: any(student.graded[0] for student in self.students.values()))
    @rule(in_formgrader=st.booleans())
    def feedback(self, in_formgrader):
        self.room.press("generate_feedback") if in_formgrader else self.room.run("feedback", NAME)
        for id_, student in self.students.items():
            assert (self.room.page(id_) is None) == (student.total(self.points) is None)

    def stock_export(self):
        course, path = Course(self.room.root), self.room.root / "stock.csv"
        app = ExportApp(config=course.config)
        app.coursedir = course.directory
        with course.gradebook() as gradebook:
            NbgraderExport(parent=app, to=str(path)).export(gradebook)
        return {r["student_id"]: r["score"] for r in csv.DictReader(path.read_text().splitlines())}

    @rule()
    def look(self):
        listed = {row["student"]: row for row in self.room.formgrader.get_submissions(NAME)}
        rows, stock, most = self.room.grades(), self.stock_export(), sum(self.points.values())
        for id_, student in self.students.items():
            total, row, page = student.total(self.points), rows[id_], self.room.page(id_)
            assert row["total"] == ("" if total is None else f"{total:g}"), row
            assert (row["status"] == "final") == (total is not None)
            assert page is None or f"Total {row['total']} of {most:g}" in page
            if student.taken:
                assert stock[id_] == row["total"]
                shown = listed[id_]
                assert (shown["autograded"] and not shown["needs_manual_grade"]) == (
                    total is not None
                )
                assert total is None or shown["score"] == total <= most
            student.seed = student.seed or row["seed"]
            assert row["seed"] in ("", student.seed)

    def teardown(self):
        with self.scratch:
            self.look()
            self.grade(in_formgrader=False)
            self.look()


@pytest.mark.slow
def test_a_total_is_final_only_for_the_current_work_and_is_the_same_everywhere(monkeypatch):
    terms = os.getenv("TERMS")
    chosen = settings(
        max_examples=int(terms or 6),
        stateful_step_count=20,
        derandomize=not terms,
        database=None,
        deadline=None,
        phases=[Phase.generate],  # shrinking would take hours
        suppress_health_check=list(HealthCheck),
    )
    with monkeypatch.context() as patch:
        patch.setattr(forking, "stop_servers", lambda: None)  # one serves every command
        run_state_machine_as_test(Term, settings=chosen)
    forking.stop_servers()
