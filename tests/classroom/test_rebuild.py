"""However a notebook was damaged, the same code is run."""

import copy
import json
import random

import nbformat
import pytest
from nbformat import v4

from tests.classroom.toy import RIGHT, TEMPLATE, as_bytes, cell_of, work
from tfdata_course import catalog, folders
from tfdata_course.classroom.demo import with_answers
from tfdata_course.marking import notebook_file, rebuild
from tfdata_course.marking.verdicts import about


def rebuilt(notebook, template=TEMPLATE):
    return rebuild.rebuild(template, notebook_file.parse(as_bytes(notebook)).cells)


def what_counts(notebook):
    """The code that runs, the written answers, and any doubt about them."""
    return [
        (cell.source.strip(), about(cell).get("doubt", ""))
        for cell in notebook.cells
        if (cell.cell_type == "code" or rebuild.grade_id(cell)) and not about(cell).get("skipped")
    ]


def with_role(notebook, role):
    cells = [cell for cell in notebook.cells if rebuild.has_role(cell, role)]
    return [cell for cell in cells if cell.cell_type == "code"]


def duplicate(notebook, rng):
    position = rng.randrange(len(notebook.cells))
    notebook.cells.insert(position, copy.deepcopy(notebook.cells[position]))


def move(notebook, rng):
    for cell in with_role(notebook, "solution")[:1]:
        notebook.cells.remove(cell)
        notebook.cells.insert(rng.choice([0, len(notebook.cells)]), cell)


def retype(notebook, rng):
    for cell in with_role(notebook, "solution")[-1:]:
        cell.cell_type = rng.choice(["markdown", "raw"])


def delete_a_check(notebook, rng):
    for cell in with_role(notebook, "grade")[:1]:
        notebook.cells.remove(cell)


def edit_a_check(notebook, rng):
    for cell in with_role(notebook, "grade")[-1:]:
        cell.update(source="100", outputs=[{"output_type": "nonsense"}])
        cell.metadata.update(tags=["skip-execution"], tfdata_course={"verdicts": [{"score": 2}]})


def save_in_colab(notebook, rng):
    notebook.nbformat_minor = 0
    for cell in notebook.cells:
        cell.pop("id", None)
        cell.metadata["id"] = f"{rng.getrandbits(40):x}"


def strip_metadata(notebook, rng):
    notebook.metadata = {}
    for cell in notebook.cells:
        cell.pop("id", None)
        cell.metadata = {}


@pytest.mark.parametrize("seed", range(60))
def test_any_mix_of_damage_gives_the_clean_notebook(seed):
    rng, clean = random.Random(seed), work(why="Because.")
    damaged = copy.deepcopy(clean)
    kinds = [duplicate, duplicate, move, retype, delete_a_check, save_in_colab]
    for damage in rng.sample(kinds, rng.randint(1, 4)):
        damage(damaged, rng)
    rng.choice([strip_metadata, edit_a_check])(damaged, rng)
    content = json.dumps(damaged).encode(rng.choice(["utf-8", "utf-8-sig", "utf-16"]))
    assert what_counts(rebuilt(content)) == what_counts(rebuilt(clean))
    nbformat.validate(rebuilt(content))


@pytest.mark.parametrize("chapter", [chapter.name for chapter in catalog.chapters()])
def test_every_chapter_is_recognised_without_its_metadata(chapter):
    template, master = (
        nbformat.read(folders.course_root() / folder / f"{chapter}.ipynb", 4)
        for folder in ("exercises", "solutions")
    )
    for clean in (with_answers(template, master), template):
        stripped = copy.deepcopy(clean)
        strip_metadata(stripped, None)
        assert what_counts(rebuilt(stripped, template)) == what_counts(rebuilt(clean, template))


def test_own_cells_run_before_what_they_stood_above():
    notebook = work()
    square = cell_of(notebook, "square")
    notebook.cells.remove(square)
    notebook.cells[1:1] = [v4.new_code_cell("helper = 1")]
    notebook.cells[3:3] = [v4.new_code_cell("other = 2"), square]
    code = [source for source, _ in what_counts(rebuilt(notebook))]
    assert code[:4] == ["import checker as course", "helper = 1", "other = 2", RIGHT["double"]]


@pytest.mark.parametrize(
    "line",
    ["!pip install x", "%pip -q install x", "!python -m pip install \\\n x", "pip install x"],
)
def test_install_commands_are_not_run(line):
    source = cell_of(rebuilt(work(double=f"{line}\n{RIGHT['double']}")), "double").source
    names = {}
    exec(source, names)
    assert names["double"](2) == 4


def test_two_different_answers_are_a_doubt_and_so_is_none():
    notebook = work()
    rival = copy.deepcopy(cell_of(notebook, "double"))
    rival.source = "def double(x):\n    return x + x"
    notebook.cells.append(rival)
    notebook.cells.remove(cell_of(notebook, "square"))
    result = rebuilt(notebook)
    assert "2 different cells" in about(cell_of(result, "double"))["doubt"]
    assert "No cell" in about(cell_of(result, "square"))["doubt"]


@pytest.mark.parametrize(
    ("answer", "extra", "checked", "in_doubt"),
    [
        ("def twice(x):\n    return 2 * x", "", "twice", False),
        ("def double(x):\n    return x", "def twice(x):\n    return 2 * x", "twice", False),
        (RIGHT["double"], "def twice(x):\n    return x + x", "twice", True),
        (RIGHT["double"], "", "double", False),
    ],
)
def test_a_function_checked_under_a_new_name_is_the_answer(answer, extra, checked, in_doubt):
    notebook = work(double=answer)
    notebook.cells.insert(4, v4.new_code_cell(extra))
    cell_of(notebook, "double-check").source = 'course.check("double", twice)'
    result = rebuilt(notebook)
    assert cell_of(result, "double-check").source.endswith(f'check("double", {checked}).score')
    assert bool(about(cell_of(result, "double"))["doubt"]) == in_doubt


def test_answers_written_beside_untouched_cells_are_found():
    notebook = copy.deepcopy(TEMPLATE)
    notebook.cells += [
        v4.new_markdown_cell("Because."),
        v4.new_code_cell(RIGHT["double"]),
    ]
    result = rebuilt(notebook)
    assert cell_of(result, "double").source == RIGHT["double"]
    assert cell_of(result, "why").source == "Because."


@pytest.mark.parametrize(
    "content",
    [b"", b"[]", b'{"cells": 3}', b'{"cells": [3]}', b"\xff\x00\x01", b"[" * 10**5],
    ids=range(6),
)
def test_what_is_not_a_notebook_is_refused(content):
    with pytest.raises(notebook_file.UnreadableNotebook):
        notebook_file.parse(content)
