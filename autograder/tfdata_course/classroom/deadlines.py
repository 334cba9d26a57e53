"""Due dates and extensions. Late penalties follow at once, without a regrade."""

import re
from datetime import UTC, datetime

from nbgrader.api import MissingEntry

from tfdata_course.classroom import records
from tfdata_course.classroom.course import Course
from tfdata_course.errors import UserError


def set_due(course: Course, assignment: str, when: str) -> datetime:
    """`when` is an ISO date and time; without an offset it is this machine's time."""
    if unclear := re.fullmatch(r"\s*(\d{4}-?\d\d-?\d\d)([+-])(\d\d:\d\d)\s*", when):
        day, sign, clock = unclear.groups()
        raise UserError(
            f"Is {sign}{clock} a time or an offset? Write {day}T{clock} for that time, or "
            f"{day}T23:59:59{sign}{clock} for the day's end at that offset."
        )
    try:
        due = datetime.fromisoformat(when if ":" in when else f"{when}T23:59:59").astimezone(UTC)
    except ValueError as error:
        raise UserError(f"{when!r} is not a date such as 2027-02-01T17:00+01:00.") from error
    with course.gradebook() as gradebook:
        gradebook.update_or_create_assignment(assignment, duedate=due)
    update_penalties(course, assignment)
    return due


def extend(course: Course, assignment: str, student: str, hours: float) -> datetime:
    """Replaces any earlier extension, and returns the student's own due date."""
    with course.gradebook() as gradebook:
        if gradebook.find_assignment(assignment).duedate is None:
            raise UserError(f"Set a due date first: tfdata-course class due {assignment} WHEN")
        try:
            gradebook.find_student(student)
        except MissingEntry as error:
            raise UserError(f"There is no student {student!r} in the gradebook.") from error
        submission = gradebook.update_or_create_submission(assignment, student)
        gradebook.grant_extension(assignment, student, hours=hours)
        due = submission.duedate
    records.assign_late_penalty(course, assignment, student)
    return due


def update_penalties(course: Course, assignment: str) -> None:
    """nbgrader works a penalty out from the score, which a mark by hand may since have changed."""
    with course.gradebook() as gradebook:
        students = [
            submission.student_id
            for submission in gradebook.assignment_submissions(assignment)
            if submission.total_seconds_late or submission.late_submission_penalty
        ]
    for student in students:
        records.assign_late_penalty(course, assignment, student)
