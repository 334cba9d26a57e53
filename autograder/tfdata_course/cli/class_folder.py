"""What every `class` command does first: find the class, and the assignments that are meant."""

import contextlib
from collections.abc import Iterator
from importlib.util import find_spec
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Argument

from tfdata_course.cli.errors import plain_errors
from tfdata_course.errors import UserError

if TYPE_CHECKING:
    from tfdata_course.classroom.assignment import Assignment
    from tfdata_course.classroom.course import Course

Name = Annotated[str, Argument(help="An assignment, such as 03_shuffling.")]
Names = Annotated[list[str] | None, Argument(help="Default: every assignment with submissions.")]


@contextlib.contextmanager
def with_nbgrader() -> Iterator[None]:
    with plain_errors():
        if not find_spec("nbgrader"):
            raise UserError('This needs nbgrader. In the course\'s clone: pip install ".[lab]"')
        yield


@contextlib.contextmanager
def class_here(*, writing: bool = True) -> Iterator["Course"]:
    with with_nbgrader():
        from tfdata_course.classroom.course import Course, gradebook_errors

        course = Course(Path.cwd())
        with gradebook_errors(), course.exclusively() if writing else contextlib.nullcontext():
            yield course


def assignment_in(course: "Course", name: str) -> "Assignment":
    from tfdata_course.classroom.assignment import Assignment

    return Assignment(course, course.require(name))


def chosen_names(course: "Course", names: list[str] | None) -> list[str]:
    with_work = [name for name in course.assignments if course.students_in("submitted", name)]
    if not names and not with_work:
        raise UserError("Nothing has been submitted. See `tfdata-course class import --help`.")
    return [course.require(name) for name in names or with_work]


def results_of(course: "Course", names: list[str] | None) -> Any:
    from tfdata_course.classroom import standings

    chosen = [assignment_in(course, name) for name in chosen_names(course, names)]
    return {a.name: (a.points, standings.standings(a)) for a in chosen}
