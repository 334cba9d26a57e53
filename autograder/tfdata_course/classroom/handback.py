"""Where a feedback page lies, in the class folder and in nbgrader's exchange."""

import contextlib
from pathlib import Path

from nbgrader.exchange.default import Exchange
from nbgrader.utils import notebook_hash

from tfdata_course.classroom.course import QUIET, Course
from tfdata_course.classroom.submissions import TIMESTAMP_FILE
from tfdata_course.folders import write_whole

_SECRET_FILE = "submission_secret.txt"  # the exchange names a student's page after it


def page_path(course: Course, assignment: str, student: str) -> Path:
    return course.folder("feedback", assignment, student) / f"{assignment}.html"


def copy_stamps(course: Course, assignment: str, student: str, source: str, target: str) -> None:
    """From one step's folder to the next: the exchange needs them to release a page."""
    for name in (TIMESTAMP_FILE, _SECRET_FILE):
        original, copy = (course.folder(s, assignment, student) / name for s in (source, target))
        if original.is_file() and not original.is_symlink():
            write_whole(copy, original.read_bytes())
        else:
            copy.unlink(missing_ok=True)


def can_be_released(course: Course, assignment: str, student: str) -> bool:
    folder = course.folder("feedback", assignment, student)
    return all((folder / name).is_file() for name in (TIMESTAMP_FILE, _SECRET_FILE))


def withdraw(course: Course, assignment: str, student: str) -> None:
    """A page that was released for an earlier attempt is still true of that one, and stays."""
    page_path(course, assignment, student).unlink(missing_ok=True)
    with contextlib.suppress(FileNotFoundError):
        secret = (course.folder("submitted", assignment, student) / _SECRET_FILE).read_text(
            "latin-1"
        )
        exchange = Path(Exchange(config=course.config, log=QUIET).root, course.directory.course_id)
        name = notebook_hash(secret=secret, notebook_id=assignment)
        (exchange / "feedback" / f"{name}.html").unlink()
