"""`class init`, an instructor's changes, and the real chapter through nbgrader's own commands."""

import csv
import os
import re
import subprocess
import sys
from pathlib import Path

import nbformat
import pytest
from nbformat import v4

from tests.classroom.toy import NAME, cell_of, grades_in, run_in, work
from tfdata_course import catalog, folders
from tfdata_course.classroom import masters
from tfdata_course.classroom.course import Course
from tfdata_course.classroom.demo import with_answers
from tfdata_course.marking.rebuild import function_names

CHAPTER = "03_shuffling"
POINTS = {e.id: e.points for e in catalog.entries().values() if e.chapter == CHAPTER}


@pytest.fixture
def course(tmp_path):
    run_in(tmp_path, "init", "ml", "--chapter", "3")
    return Course(tmp_path / "ml")


def nbgrader(folder, *words):
    path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
    variables = {**os.environ, "PATH": path, "JUPYTER_DATA_DIR": str(folder / ".data")}
    command = [sys.executable, "-m", "nbgrader", *words]
    done = subprocess.run(command, cwd=folder, env=variables, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return done.stdout


def notebooks(course, assignment=CHAPTER):
    return [nbformat.read(course.notebook(step, assignment), 4) for step in ("release", "source")]


def hand_in(course, student, notebook, assignment=CHAPTER):
    path = course.notebook("submitted", assignment, student)
    path.parent.mkdir(parents=True)
    nbformat.write(notebook, path)


@pytest.mark.parametrize("chapter", [chapter.name for chapter in catalog.chapters()])
def test_class_notebooks_have_no_self_study_part(chapter):
    master = masters.for_class(chapter)
    text = "\n".join(cell.source for cell in master.cells)
    assert not re.search(r"\]\([^):]*\.(ipynb|md)", text) and "A model answer" not in text
    assert 'os.environ["TFDATA_COURSE_GRADED"] = "1"' in cell_of(master, "set-up").source
    assert list(function_names(master)) == [
        e.id for e in catalog.entries().values() if e.chapter == chapter
    ]


def test_init_hands_out_starters_and_never_overwrites(course, tmp_path):
    release, master = notebooks(course)
    learners = nbformat.read(folders.course_root() / "exercises" / f"{CHAPTER}.ipynb", 4)
    for id_ in POINTS:
        assert cell_of(release, id_).source == cell_of(learners, id_).source
    assert "Rubric" in str(master) and "Rubric" not in str(release)

    files = [course.root / "nbgrader_config.py", course.notebook("source", CHAPTER)]
    for path in files:
        path.write_bytes(path.read_bytes() + b"\n\n")
    assert "added nothing" in run_in(tmp_path, "init", "ml", "--chapter", CHAPTER)
    assert all(path.read_bytes().endswith(b"\n\n") for path in files)


def test_mistakes_get_a_plain_message(course, tmp_path):
    assert "class init" in run_in(tmp_path, "grade", status=2)
    assert CHAPTER in run_in(tmp_path, "init", "x", "--chapter", "99", status=2)
    assert CHAPTER in run_in(course.root, "grade", "shuffling", status=2)
    assert "Nothing has been submitted" in run_in(course.root, "export", status=2)
    assert "tiny_buffer" in run_in(course.root, "edit", CHAPTER, "--drop", "x", status=2)
    assert "a number" in run_in(
        course.root, "edit", CHAPTER, "--points", "tiny_buffer=-1", status=2
    )


def test_dropping_and_reweighting_reach_the_release_and_the_gradebook(course):
    run_in(course.root, "edit", CHAPTER, "--drop", "leaky_split", "--points", "zip_shuffled=7")
    assert "A split that leaks" not in str(notebooks(course)[0])
    with course.gradebook() as gradebook:
        worth = {c.name: c.max_score for c in gradebook.find_notebook(CHAPTER, CHAPTER).grade_cells}
        gradebook.add_student("ann")
        gradebook.add_submission(CHAPTER, "ann")
    assert worth["zip_shuffled-check"] == 7 and "leaky_split-check" not in worth
    assert "0 points" in run_in(course.root, "edit", CHAPTER, "--drop", "tiny_buffer", status=2)


@pytest.mark.slow
def test_init_imports_no_tensorflow(tmp_path):
    code = (
        "import sys; from tfdata_course.cli.classroom import app;"
        "app(['init', 'ml', '--chapter', '3', '--demo'], standalone_mode=False);"
        "sys.exit('tensorflow' in sys.modules)"
    )
    subprocess.run([sys.executable, "-c", code], cwd=tmp_path, check=True)
    assert len(Course(tmp_path / "ml").students_in("submitted", CHAPTER)) == 7


@pytest.mark.slow
def test_round_trip_through_the_stock_commands(course):
    root, desk = course.root, course.root / "for_students"
    run_in(root, "edit", CHAPTER, "--drop", "leaky_split", "--drop", "repeat_before_shuffle")
    run_in(root, "edit", CHAPTER, "--points", "zip_shuffled=0.7")
    most = POINTS["shuffle_after_batch"] + 0.7 + POINTS["tiny_buffer"]
    nbgrader(root, "generate_assignment", CHAPTER, "--force")
    nbgrader(root, "release_assignment", CHAPTER)
    nbgrader(desk, "fetch_assignment", CHAPTER)
    path = desk / CHAPTER / f"{CHAPTER}.ipynb"
    untouched, master = nbformat.read(path, 4), notebooks(course)[1]

    # Two right answers, one of them noisy, and one with the right data in too much memory.
    partial = with_answers(untouched, master)
    cell_of(partial, "shuffle_after_batch").source = (
        "def training_batches(examples, n, size):\n"
        "    import os, warnings\n"
        "    warnings.warn('careful'); os.write(2, b'W0000 log'); tf.print('hello')\n"
        "    return examples.shuffle(n).batch(size)"
    )
    cell_of(partial, "tiny_buffer").source = (
        "def mixed_batches(paths, load, n, size):\n"
        "    return paths.map(load).shuffle(n).batch(size)"
    )
    nbformat.write(partial, path)
    said = nbgrader(desk, "validate", str(path))
    assert "FAILED ON 1 CELL" in said and "tiny_buffer" in said
    assert "Partial credit" not in said and "memory" in said
    nbgrader(desk, "submit", CHAPTER)
    nbgrader(root, "collect", CHAPTER)
    [me] = course.students_in("submitted", CHAPTER)

    for cell in untouched.cells:
        cell.metadata.tags = ["skip-execution"]  # nbgrader alone gives a skipped check full marks
    hand_in(course, "untouched", untouched)
    hand_in(course, "reference", with_answers(untouched, master))
    nbgrader(root, "autograde", CHAPTER)
    nbgrader(root, "generate_feedback", CHAPTER)
    nbgrader(root, "export")
    rows = csv.DictReader((root / "grades.csv").read_text().splitlines())
    assert {row["student_id"]: row["score"] for row in rows} == {
        "reference": "",  # the written answer is still to be marked
        "untouched": "0",
        me: "",
    }
    scores = {id_: float(row["points_so_far"]) for id_, row in grades_in(root).items()}
    assert scores == pytest.approx({"reference": most, "untouched": 0, me: most - 1})

    page = (course.folder("feedback", CHAPTER, "untouched") / f"{CHAPTER}.html").read_text("utf-8")
    assert "data:image/png" in page and "Rubric" not in page
    assert "grading 0 of 3" in run_in(root, "grade")


@pytest.mark.slow
def test_an_ordinary_nbgrader_assignment_still_works_beside_ours(room):
    def cell(source, id_, **roles):
        flags = {"grade": False, "solution": False, "locked": False, "task": False, **roles}
        return v4.new_code_cell(
            source, metadata={"nbgrader": {**flags, "grade_id": id_, "schema_version": 3}}
        )

    notebook = work()
    notebook.cells = [
        cell("x = 1", "a", solution=True),
        cell("assert x", "t", grade=True, points=3),
    ]
    del notebook.metadata["tfdata_course"]
    for folder in ("source/plain", "submitted/ann/plain"):
        (room.root / folder).mkdir(parents=True)
        nbformat.write(notebook, room.root / folder / f"{NAME}.ipynb")
    nbgrader(room.root, "generate_assignment", "plain")
    nbgrader(room.root, "autograde", "plain")
    with room.course.gradebook() as gradebook:
        assert gradebook.find_submission("plain", "ann").score == 3


@pytest.mark.slow
def test_the_guides_own_exercise_is_graded(course):
    guide = (Path(__file__).parents[2] / "docs" / "own-exercises.md").read_text("utf-8")
    for name, code in re.findall(r"`(\w+\.py)`[^`]*:\n\n```python\n(.*?)```", guide, re.DOTALL):
        (course.root / name).write_text(code, encoding="utf-8")
    run_in(course.root, "add-exercise", "quiz", "one_class.py", "one_class_answer.py")
    release, master = notebooks(course, "quiz")
    assert sorted(p.name for p in course.folder("release", "quiz").iterdir()) == [
        "one_class.py",
        "quiz.ipynb",
    ]
    hand_in(course, "ann", with_answers(release, master), "quiz")
    run_in(course.root, "grade", "quiz")
    assert grades_in(course.root)["ann"]["total"] == "2"
    run_in(course.root, "edit", "quiz", "--points", "one_class=5")
    run_in(course.root, "add-exercise", "quiz", "one_class.py", "one_class_answer.py")
    assert grades_in(course.root)["ann"]["max_score"] == "5"
