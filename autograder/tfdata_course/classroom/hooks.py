"""Makes nbgrader's own commands, and so Formgrader's buttons, do for our assignments what the
`class` commands do. Any other assignment in the course is left to nbgrader.

nbgrader's settings reach only its preprocessors, which run after it has deleted the graded
notebook and parsed the student's. So three of its methods are wrapped.
"""

import contextlib
import fnmatch
import functools
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

from nbgrader import preprocessors
from nbgrader.converters import Autograde, GenerateAssignment, GenerateFeedback, NbGraderException
from nbgrader.exchange.default import ExchangeReleaseFeedback
from traitlets.config import Config

from tfdata_course.classroom import coordinator, feedback, formgrader, handback, workers
from tfdata_course.classroom.assignment import Assignment
from tfdata_course.classroom.course import Course, gradebook_errors
from tfdata_course.classroom.export import NbgraderExport
from tfdata_course.classroom.release import InsertStarters
from tfdata_course.errors import UserError


def install(config: Config) -> None:
    steps = list(GenerateAssignment.class_traits()["preprocessors"].default())
    steps.insert(steps.index(preprocessors.ClearSolutions) + 1, InsertStarters)
    config.GenerateAssignment.preprocessors = steps
    config.HTMLExporter.preprocessors = [formgrader.MarkingPage]
    config.ExchangeCollect.setdefault("update", True)  # or a resubmission stays in the exchange
    config.ExportApp.setdefault("plugin_class", NbgraderExport)
    _wrap_commands()
    formgrader.wrap_api()


@functools.cache
def _wrap_commands() -> None:
    Autograde.start = _converting(Autograde.start, _autograde)
    GenerateFeedback.start = _converting(GenerateFeedback.start, _generate_feedback)
    ExchangeReleaseFeedback.start = _releasing(ExchangeReleaseFeedback.start)


def _course_of(command: Any) -> Course:
    return Course(Path(command.coursedir.root), command.config)


def _is_chosen(command: Any, student: str) -> bool:
    wanted, excluded = command.coursedir.student_id, command.coursedir.student_id_exclude
    return fnmatch.fnmatchcase(student, wanted or "*") and student not in excluded.split(",")


@contextlib.contextmanager
def _selecting(command: Any, setting: str, value: str) -> Iterator[None]:
    """Formgrader's buttons share one `coursedir`, so it is put back even after a failure."""
    before = getattr(command.coursedir, setting)
    setattr(command.coursedir, setting, value)
    try:
        yield
    finally:
        setattr(command.coursedir, setting, before)


@contextlib.contextmanager
def _writing(command: Any, course: Course) -> Iterator[None]:
    try:
        with gradebook_errors(), course.exclusively():
            yield
    except (UserError, OSError) as error:
        command.log.error(str(error))
        raise NbGraderException(str(error)) from None


def _converting(stock: Any, ours: Callable[[Any, Assignment], None]) -> Any:
    def start(command: Any) -> None:
        course, pattern = _course_of(command), command.coursedir.assignment_id
        top = course.root / course.directory.source_directory
        names = [path.name for path in sorted(top.glob(pattern or "*")) if path.is_dir()]
        if not any(map(course.is_ours, names)):
            return stock(command)
        for name in names:
            if course.is_ours(name):
                with _writing(command, course):
                    ours(command, Assignment(course, course.require(name)))
            elif course.students_in("submitted", name):
                with _selecting(command, "assignment_id", name):
                    stock(command)
        return None

    return start


def _autograde(command: Any, assignment: Assignment) -> None:
    course, name = assignment.course, assignment.name
    students = [s for s in course.students_in("submitted", name) if _is_chosen(command, s)]
    if not students:
        raise UserError(f"Nothing that matches has been submitted for {name}.")
    if not command.create_student:
        with course.gradebook() as gradebook:
            if unknown := set(students) - {each.id for each in course.enrolled(gradebook)}:
                raise UserError(f"Not in the gradebook: {', '.join(sorted(unknown))}.")
    if not command.force:
        students = sorted(set(students).intersection(coordinator.outstanding(assignment)))

    def report(standing: Any, notebook: Any) -> None:
        command.set_permissions(name, standing.student.id)
        command.run_post_convert_hook()
        say = command.log.warning if standing.flags else command.log.info
        say(" ".join([f"{standing.student.id}: {standing.state}.", *standing.flags]))

    command.run_pre_convert_hook()
    with workers.local(1) as pool:
        coordinator.grade(assignment, students, pool, on_saved=report)


def _generate_feedback(command: Any, assignment: Assignment) -> None:
    command.run_pre_convert_hook()
    written, left_out = feedback.generate(assignment, False, functools.partial(_is_chosen, command))
    for student in written:
        command.set_permissions(assignment.name, student)
    command.run_post_convert_hook()
    command.log.info(f"{len(written)} pages were written.")
    if left_out:
        command.log.warning(f"Left out until their marks are final: {', '.join(left_out)}")


def _releasing(stock: Any) -> Any:
    def start(command: Any) -> None:
        course, name = _course_of(command), command.coursedir.assignment_id
        if not course.is_ours(name):
            return stock(command)
        try:
            with _writing(command, course):
                pageless = feedback.refresh(Assignment(course, course.require(name)))
        except NbGraderException:
            command.fail("No feedback was released.")
        with_page = set(course.students_in("feedback", name)) - set(pageless)
        imported = sorted(s for s in with_page if not handback.can_be_released(course, name, s))
        for students, why in (
            (pageless, "until their marks are final and their feedback is generated"),
            (imported, "because their work did not come through the exchange"),
        ):
            if chosen := [student for student in students if _is_chosen(command, student)]:
                command.log.warning(f"Left out {why}: {', '.join(chosen)}")
        excluded = ",".join([command.coursedir.student_id_exclude, *imported])
        with _selecting(command, "student_id_exclude", excluded):
            return stock(command)

    return start
