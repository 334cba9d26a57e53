"""A class whose checks leave real records but need no TensorFlow, so its kernels start quickly."""

import contextlib
import copy
import csv
import functools
import json
import shutil
import tempfile
from pathlib import Path

import nbformat
from bs4 import BeautifulSoup
from nbformat import v4
from nbgrader.apps.api import NbGraderAPI
from typer.testing import CliRunner

from tfdata_course.classroom import scaffold, submissions
from tfdata_course.classroom.course import Course
from tfdata_course.classroom.release import learner_version
from tfdata_course.cli.classroom import app
from tfdata_course.grading.result import RECORD_MIME_TYPE

NAME = "toy"
_SCRATCH = tempfile.TemporaryDirectory()
RIGHT = {
    "double": "def double(x):\n    return 2 * x",
    "square": "def square(x):\n    return x * x",
    "why": "Because.",
}
ROSTER = """id,first_name,last_name,email,lms_user_id
ann,Ann,Lee,ann@example.org,11
zoe,Zoë,O'Neil,zoe@example.org,12
sam1,Sam,Wu,sam1@example.org,13
sam2,Sam,Wu,sam2@example.org,14
"""
CHECKER = f"""
import os
from types import SimpleNamespace
from IPython.display import display

def check(id_, function):
    value = function(3)
    right = value == {{"double": 6, "square": 9}}[id_]
    status = value if isinstance(value, str) else "passed" if right else "failed"
    score = {{"passed": 2, "partial": 1, "inconclusive": 1}}.get(status, 0)
    finding = dict(code="off", severity="error", message=f"It is off. Got {{value}}.", fix="Look.")
    record = dict(version=1, id=id_, status=status, score=score, max_score=2,
                  findings=[] if right else [finding], seed=os.environ.get("TFDATA_COURSE_SEED"))
    page = f"<b>{{id_}} is {{status}}</b>"
    display({{"{RECORD_MIME_TYPE}": record, "text/html": page}}, raw=True)
    return SimpleNamespace(score=score, record=lambda: record)
"""


def _roles(id_, *, solution=False, points=None):
    roles = {"grade_id": id_, "solution": solution, "locked": not solution, "task": False}
    roles.update(grade=points is not None, schema_version=3)
    return {"nbgrader": roles if points is None else {**roles, "points": points}}


def master():
    cells = [v4.new_markdown_cell("# Toy"), v4.new_code_cell("import checker as course")]
    for id_ in ("double", "square"):
        about = {"starter": f"def {id_}(x):\n    return x", "points": 2}
        hidden = "### BEGIN HIDDEN TESTS\nassert 'secret test'\n### END HIDDEN TESTS\n"
        cells += [
            v4.new_markdown_cell(f"## Write {id_}"),
            v4.new_code_cell(
                RIGHT[id_], metadata={**_roles(id_, solution=True), "tfdata_course": about}
            ),
            v4.new_code_cell(
                f'{hidden}course.check("{id_}", {id_}).score',
                metadata=_roles(f"{id_}-check", points=2),
            ),
        ]
    cells += [
        v4.new_markdown_cell("## Why?"),
        v4.new_markdown_cell("The model answer", metadata=_roles("why", solution=True, points=1)),
    ]
    for number, cell in enumerate(cells):
        cell.id = f"cell-{number}"
    kernel = {"display_name": "Python 3", "language": "python", "name": "python3"}
    return v4.new_notebook(cells=cells, metadata={"kernelspec": kernel, "tfdata_course": {}})


TEMPLATE = learner_version(master())


def cell_of(notebook, id_):
    return next(c for c in notebook.cells if c.metadata.get("nbgrader", {}).get("grade_id") == id_)


def work(**answers):
    """Both functions right and the question unanswered, but for `answers`."""
    notebook = copy.deepcopy(TEMPLATE)
    for id_, source in {"double": RIGHT["double"], "square": RIGHT["square"], **answers}.items():
        cell_of(notebook, id_).source = source
    return notebook


def as_bytes(notebook):
    return notebook if isinstance(notebook, bytes) else json.dumps(notebook).encode()


@functools.cache
def _blank():
    """Made once and copied, because a new gradebook takes seconds."""
    root = Path(_SCRATCH.name, "toy class")
    course, _ = scaffold.init(root, [])
    scaffold.publish(course, NAME, master(), {"checker.py": CHECKER.encode()})
    return root


class Class:
    def __init__(self, root):
        self.root = shutil.copytree(_blank(), root)
        self.course = Course(root)

    def configure(self, line):
        with (self.root / "nbgrader_config.py").open("a") as file:
            file.write(f"{line}\n")

    def submit(self, student, notebook, name=f"{NAME}.ipynb"):
        path = self.course.folder("submitted", NAME, student) / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(as_bytes(notebook))
        return path

    def placed(self):
        students = self.course.students_in("submitted", NAME)
        paths = {student: self.course.notebook("submitted", NAME, student) for student in students}
        return {student: path.read_bytes() for student, path in paths.items() if path.exists()}

    def receipt(self, student):
        return submissions.receipt_in(self.course.folder("submitted", NAME, student))

    def time(self, student):
        stamp = submissions.timestamp_in(self.course.folder("submitted", NAME, student))
        return stamp and f"{stamp:%Y-%m-%d %H:%M}"

    def send(self, student, notebook, when="2027-02-01 10:00:00"):
        """As `nbgrader submit` would, from that student's account."""
        inbound = self.root / "exchange" / self.course.directory.course_id / "inbound"
        folder = inbound / f"{student}+{NAME}+{when}.000000 UTC+random"
        folder.mkdir(parents=True)
        (folder / f"{NAME}.ipynb").write_bytes(as_bytes(notebook))
        (folder / "timestamp.txt").write_text(f"{when}.000000 UTC")
        (folder / "submission_secret.txt").write_text(f"{student} {when}")

    @property
    def formgrader(self):
        """What Formgrader's pages and buttons call."""
        course = Course(self.root)
        return NbGraderAPI(course.directory, config=course.config)

    def press(self, button, *student):
        outcome = getattr(self.formgrader, button)(NAME, *student)
        assert outcome["success"], outcome
        return outcome["log"]

    def page(self, student):
        """The text of a feedback page, if there is one."""
        path = self.course.folder("feedback", NAME, student) / f"{NAME}.html"
        if not path.exists():
            return None
        return " ".join(BeautifulSoup(path.read_text("utf-8"), "html.parser").get_text(" ").split())

    def released(self):
        return list(self.root.glob("exchange/*/feedback/*.html"))

    def is_flagged(self, student):
        rows = self.formgrader.get_notebook_submissions(NAME, NAME)
        return next(row["flagged"] for row in rows if row["student"] == student)

    def run(self, *words, status=0):
        return run_in(self.root, *words, status=status)

    def grades(self):
        return grades_in(self.root)

    def totals(self):
        return {student: row["total"] for student, row in self.grades().items()}

    def marked(self, student):
        return nbformat.read(self.course.notebook("autograded", NAME, student), 4)

    def mark_by_hand(self, student, id_, score):
        with self.course.gradebook() as gradebook:
            grade = gradebook.find_grade(id_, NAME, NAME, student)
            grade.manual_score, grade.needs_manual_grade = score, False
            gradebook.db.commit()


def run_in(folder, *words, status=0):
    with contextlib.chdir(folder):
        result = CliRunner().invoke(app, list(map(str, words)), catch_exceptions=False)
    assert result.exit_code == status, result.output
    return result.output


def grades_in(folder):
    run_in(folder, "export")
    with (folder / "grades.csv").open(encoding="utf-8-sig", newline="") as file:
        return {row["student_id"]: row for row in csv.DictReader(file)}
