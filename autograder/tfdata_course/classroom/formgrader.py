"""Makes Formgrader's lists and marking page show each submission's standing."""

import functools
import html
import inspect
import json
import sys
from pathlib import Path
from typing import Any

from nbconvert.preprocessors import Preprocessor
from nbformat import NotebookNode
from nbgrader.apps.api import NbGraderAPI
from nbgrader.coursedir import CourseDirectory
from tornado.web import HTTPError

from tfdata_course.classroom import pages, standings
from tfdata_course.classroom.assignment import Assignment
from tfdata_course.classroom.course import Course
from tfdata_course.classroom.standings import Standing

_STAMP = "tfdata_course_work"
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
        handlers.GradeCollectionHandler.get = _stamping(handlers.GradeCollectionHandler.get)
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


def _fingerprint(handler: Any, row: Any) -> str:
    """Brings the standing of a gradebook row's submission up to date, too."""
    student = row.student.id
    standing = _standings(handler.coursedir, row.assignment.name, student).get(student)
    return (standing and standing.fingerprint) or "none"


def _stamping(stock: Any) -> Any:
    """The page sends back every field that it was given, so a mark says which work it is for."""

    def get(handler: Any) -> None:
        write = handler.write

        def stamped(text: str) -> None:
            grades = json.loads(text)
            for first in grades[:1]:
                stamp = _fingerprint(handler, handler.gradebook.find_grade_by_id(first["id"]))
                grades = [grade | {_STAMP: stamp} for grade in grades]
            write(json.dumps(grades))

        if handler.current_user and not handler.settings["nbgrader_bad_setup"]:
            handler.write = stamped
        try:
            stock(handler)
        finally:
            handler.write = write

    return get


def _saving(stock: Any) -> Any:
    def put(handler: Any, id_: str) -> None:
        book = handler.gradebook
        is_grade = type(handler).__name__ == "GradeHandler"
        find = book.find_grade_by_id if is_grade else book.find_comment_by_id
        seen = handler.current_user and (handler.get_json_body() or {}).get(_STAMP)
        if seen and seen != _fingerprint(handler, find(id_)):
            raise HTTPError(409, "The work or its points have changed. Reload the page.")
        stock(handler, id_)
        _fingerprint(handler, find(id_))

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
