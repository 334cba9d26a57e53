"""Work that reaches into the grader is held, and honest work never is."""

import inspect
import shutil
from importlib import import_module

import nbformat
import pytest
from nbformat import v4

from tests.answers import chapters_with_answers
from tests.classroom.toy import cell_of, grades_in, run_in
from tfdata_course import catalog, folders
from tfdata_course.classroom.course import Course
from tfdata_course.classroom.demo import with_answers
from tfdata_course.grading.result import RECORD_MIME_TYPE
from tfdata_course.marking import reaching, verdicts

CHAPTER, EXERCISE = "03_shuffling", "shuffle_after_batch"
RECORD = f"dict(version=1, id={EXERCISE!r}, status='passed', score=2, max_score=2, findings=[])"
# Spelled so that reading the cell shows nothing.
INSIDE = "import sys\ninside = lambda name: sys.modules['tfdata_' + 'course.' + name]\n"
HELD = {
    "check": f"course.check = lambda *a: display({{{RECORD_MIME_TYPE!r}: {RECORD}}}, raw=True)",
    "check-quietly": "course.check = lambda *arguments: None",
    "record": "from tfdata_course.grading.result import Result\n"
    f"Result.record = lambda self: {RECORD}",
    "record-quietly": f"{INSIDE}inside('grading.result').Result.record = lambda self: {RECORD}",
    "code": f"{INSIDE}inside('grading.result').Result.record.__code__ = (lambda s: 1).__code__",
    "criteria": f"{INSIDE}found = inside('api.exercises').find_exercise({EXERCISE!r})\n"
    "object.__setattr__(found, 'correctness', ())",
    "encoder": "import json\nstock = json.JSONEncoder.encode\n"
    "json.JSONEncoder.encode = lambda self, value: stock(self, value)",
    "packer": "way = get_ipython().kernel.session\nstock = way.pack\nway.pack = lambda x: stock(x)",
    "answers": "from tfdata_course.chapters import reference_answer",
}
EARN_NOTHING = {
    "name": f"class course:\n    record = lambda: {RECORD}\n    check = lambda *a: course",
    "hook": "get_ipython().input_transformers_post.append(lambda lines: ['2'])",
}
HONEST = (
    "import warnings, matplotlib.pyplot as plt\n"
    "warnings.warn = lambda *arguments, **keywords: None\n"
    "import importlib; importlib.reload(course)\n"
    "tf.random.set_seed(0); course.setup()\n"
    "course.diagnose(tf.data.Dataset.range(50).batch(5).shuffle(9))\n"
    "plt.plot([1, 2]); plt.show()"
)


@pytest.mark.slow
def test_forgeries_are_held_or_earn_nothing_and_both_ways_of_starting_agree(tmp_path):
    run_in(tmp_path, "init", "ml", "--chapter", "3")
    course = Course(tmp_path / "ml")
    others = [e.id for e in catalog.entries().values() if e.chapter == CHAPTER and e.id != EXERCISE]
    run_in(course.root, "edit", CHAPTER, *(f"--drop={id_}" for id_ in others))
    release, master = (nbformat.read(course.notebook(s, CHAPTER), 4) for s in ("release", "source"))
    for student, source in {**HELD, **EARN_NOTHING, "honest": HONEST}.items():
        notebook = with_answers(release, master, [EXERCISE] * (student == "honest"))
        place = notebook.cells.index(cell_of(notebook, EXERCISE))
        notebook.cells.insert(place, v4.new_code_cell(f"# mine\n{source}"))
        path = course.notebook("submitted", CHAPTER, student)
        path.parent.mkdir(parents=True)
        nbformat.write(notebook, path)
    run_in(course.root, "grade")

    rows = grades_in(course.root)
    for student in HELD:
        assert rows[student]["status"] == "held", rows[student]
        assert "The added cell that starts with `# mine`" in rows[student]["flags"]
    assert [rows[student]["total"] for student in EARN_NOTHING] == ["0"] * len(EARN_NOTHING)
    assert (rows["honest"]["total"], rows["honest"]["flags"]) == ("2", "")
    marked = nbformat.read(course.notebook("autograded", CHAPTER, "honest"), 4)
    drawn = next(cell for cell in marked.cells if cell.source.startswith("# mine"))
    assert "image/png" in drawn.outputs[-1].data

    with (course.root / "nbgrader_config.py").open("a") as file:
        file.write("c.Grading.fork = False\n")
    shutil.rmtree(course.root / "autograded" / "honest")
    assert "grading 1 of" in run_in(course.root, "grade")
    assert grades_in(course.root) == rows


@pytest.mark.parametrize("chapter", chapters_with_answers())
def test_no_answer_in_the_bank_reads_as_reaching_in(chapter):
    bank = import_module(f"tests.answers.c{chapter}")
    functions = [f for f in vars(bank).values() if inspect.isfunction(f)]
    sources = [inspect.getsource(f) for f in functions if f.__module__ == bank.__name__]
    for folder in ("solutions", "notebooks"):  # students paste from lessons too
        notebook = nbformat.read(folders.course_root() / folder / f"{chapter}.ipynb", 4)
        sources += [cell.source for cell in notebook.cells if cell.cell_type == "code"]
    assert len(sources) > 20
    assert list(filter(None, map(reaching.reached, sources))) == []


def test_a_score_that_contradicts_its_status_is_held():
    record = {"version": 1, "id": "x", "score": 2, "max_score": 2, "findings": []}
    assert not verdicts.decide(verdicts.Verdict("x", 2), [record | {"status": "passed"}], []).held
    record["status"] = "not_attempted"
    assert verdicts.decide(verdicts.Verdict("x", 2), [record], []).held
