"""Makes Formgrader's lists and marking page show each submission's standing."""

import functools
import html
import inspect
import sys
from pathlib import Path
from typing import Any

from nbconvert.preprocessors import Preprocessor
from nbformat import NotebookNode
from nbgrader.apps.api import NbGraderAPI
from nbgrader.coursedir import CourseDirectory

from tfdata_course.classroom import pages, standings
from tfdata_course.classroom.assignment import Assignment
from tfdata_course.classroom.course import Course
from tfdata_course.classroom.standings import Standing

_LISTS = (
    "get_submission",
    "get_submissions",
    "get_notebook_submissions",
    "get_student_notebook_submissions",
)


def _standings(directory: Any, name: str, student: str | None) -> dict[str, Standing]:
    """Empty for an assignment that is not ours."""
    course = Course(Path(directory.root), directory.config)
    if not course.is_ours(name, "release"):
        return {}
    found = standings.standings(Assignment(course, name), student)
    return {standing.student.id: standing for standing in found}


@functools.cache
def wrap_api() -> None:
    for name in _LISTS:
        setattr(NbGraderAPI, name, _listing(getattr(NbGraderAPI, name)))
    # Imported only in a Jupyter server, and there before any configuration is read.
    if handlers := sys.modules.get("nbgrader.server_extensions.formgrader.apihandlers"):
        for handler in (handlers.GradeHandler, handlers.CommentHandler):
            handler.put = _saving(handler.put)
        handlers.BaseApiHandler.__base__.on_finish = _forget_rows


def _listing(stock: Any) -> Any:
    def listing(api: Any, *arguments: Any, **keywords: Any) -> Any:
        given = inspect.signature(stock).bind(api, *arguments, **keywords).arguments
        if "ungraded" in given:  # one row of a list that is being made
            return stock(api, *arguments, **keywords)
        found = _standings(api.coursedir, given["assignment_id"], given.get("student_id"))
        result = stock(api, *arguments, **keywords)
        for row in result if isinstance(result, list) else [result]:
            if row and (standing := found.get(row["student"])):
                _follow(row, standing)
        return result

    return listing


def _follow(row: dict[str, Any], standing: Standing) -> None:
    """nbgrader would show a score before its late penalty, or one for work that has changed."""
    row["score"] = round(standing.so_far or 0.0, 4)
    row["needs_manual_grade"] = standing.state not in ("final", "no submission")
    if "autograded" in row:
        row["autograded"] = row["autograded"] and standing.state in standings.GRADED


def _saving(stock: Any) -> Any:
    def put(handler: Any, id_: str) -> None:
        stock(handler, id_)
        book = handler.gradebook
        is_grade = type(handler).__name__ == "GradeHandler"
        row = book.find_grade_by_id(id_) if is_grade else book.find_comment_by_id(id_)
        _standings(handler.coursedir, row.assignment.name, row.student.id)

    return put


def _forget_rows(handler: Any) -> None:
    """The server keeps one session open, which would hide what grading has changed since."""
    if gradebook := handler.settings["nbgrader_gradebook"]:
        gradebook.db.remove()


class MarkingPage(Preprocessor):
    def preprocess(self, notebook: NotebookNode, resources: Any) -> tuple[NotebookNode, Any]:
        if "submission_id" in resources:
            student = resources["student"]
            directory = CourseDirectory(config=self.config)
            if standing := _standings(directory, resources["assignment_id"], student).get(student):
                notebook.cells = pages.for_marker(notebook, standing)
            for name in ("student", "first_name", "last_name"):  # its template escapes nothing
                resources[name] = html.escape(resources[name] or "")
        return notebook, resources
