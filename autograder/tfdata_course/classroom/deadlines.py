"""Due dates and extensions. Late penalties follow at once, without a regrade."""

import re
from dataclasses import replace
from datetime import UTC, datetime, timedelta

from tfdata_course.classroom import ledger, standings
from tfdata_course.classroom.assignment import Assignment
from tfdata_course.errors import UserError


def set_due(assignment: Assignment, when: str) -> datetime:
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
    with assignment.course.gradebook() as gradebook:
        gradebook.update_or_create_assignment(assignment.name, duedate=due)
    standings.standings(assignment)
    return due


def extend(assignment: Assignment, student: str, hours: float) -> datetime:
    """Replaces any earlier extension, and returns the student's own due date."""
    name = assignment.name
    with ledger.opened(assignment, student) as book:
        if (due := book.gradebook.find_assignment(name).duedate) is None:
            raise UserError(f"Set a due date first: tfdata-course class due {name} WHEN")
        if not standings.settle(assignment, book, student):
            raise UserError(f"There is no student {student!r} in this class.")
        if entry := book.entries.get(student):
            entry.submission.extension = timedelta(hours=hours) or None
        else:  # an empty submission would count as a 0 in nbgrader's averages
            book.records.put(student, replace(book.record_of(student), extension_hours=hours))
    standings.standings(assignment, student)
    return due + timedelta(hours=hours)
