"""The feedback page and the marking page. Both open on the same table of exercises."""

import copy
import re

import jinja2
from markdown_it import MarkdownIt
from markupsafe import Markup
from nbformat import NotebookNode, v4

from tfdata_course.classroom import inert
from tfdata_course.classroom.standings import Standing
from tfdata_course.display.markup import highlighted
from tfdata_course.marking.rebuild import grade_id, has_role, setup_position
from tfdata_course.marking.verdicts import about

_COLOURS = re.compile(r"\x1b\[[\d;]*m")
_TEMPLATES = jinja2.Environment(
    loader=jinja2.PackageLoader(__package__),
    autoescape=True,
    trim_blocks=True,
    lstrip_blocks=True,
)
_TEMPLATES.filters.update(
    markdown=lambda text: Markup(MarkdownIt().enable("table").render(text)),
    prose=lambda text: Markup(inert.prose(text)),
    python=highlighted,
    uncoloured=lambda text: _COLOURS.sub("", text),
    points=lambda value: f"{round(value, 4):g}",
)
_TEMPLATES.globals.update(about=about, grade_id=grade_id, has_role=has_role)


def _cells_to_show(notebook: NotebookNode) -> list[NotebookNode]:
    notebook = copy.deepcopy(notebook)
    inert.disarm(notebook)
    setup = setup_position(notebook.cells)
    return [
        cell
        for position, cell in enumerate(notebook.cells)
        if cell.get("id") != "grading-notes"  # the first release's own table of flags
        and (position > setup or cell.cell_type != "code" or about(cell).get("student"))
    ]


def for_student(assignment: str, notebook: NotebookNode, standing: Standing) -> str:
    """It needs no network, and shows no test's code."""
    own_points = {grade_id(cell): about(cell).get("points") for cell in notebook.cells}
    asked = [line.question for line in standing.lines]
    return _TEMPLATES.get_template("feedback.html").render(
        rescaled=[q.name for q in asked if own_points.get(q.name) not in (None, q.points)],
        assignment=assignment,
        cells=_cells_to_show(notebook),
        standing=standing,
        lines={line.question.grade_id: line for line in standing.lines},
    )


def for_marker(notebook: NotebookNode, standing: Standing) -> list[NotebookNode]:
    """The cells for Formgrader to draw."""
    table = _TEMPLATES.get_template("overview.html").render(standing=standing, marking=True)
    return [v4.new_markdown_cell(inert.one_line(table)), *_cells_to_show(notebook)]
