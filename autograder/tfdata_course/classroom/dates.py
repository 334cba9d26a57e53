"""Dates as platforms and students write them."""

import contextlib
import re
from datetime import UTC, datetime, tzinfo

from dateutil import parser

_YEAR_FIRST = re.compile(
    r"(?<!\d)(20\d\d)([-_.]?)(\d\d)\2(\d\d)(?:[-_ T](\d\d)[-_.:h]?(\d\d)(?:[-_.:]?(\d\d))?)?(?!\d)"
)
_MONTH = r"(?:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*"
_WORDED = re.compile(
    rf"(?<![a-z\d])(?:{_MONTH}[-_ ]?\d\d?|\d\d?[-_ ]?{_MONTH}),?[-_ ]20\d\d(?!\d)", re.IGNORECASE
)


def in_name(name: str) -> datetime | None:
    """The last date in a path that can be read in only one way."""
    with contextlib.suppress(ValueError):
        for year, _, *rest in reversed(_YEAR_FIRST.findall(name)):
            month, day, hour, minute, second = (int(part or 0) for part in rest)
            return datetime(int(year), month, day, hour, minute, second)
        for text in reversed(_WORDED.findall(name)):
            return parser.parse(text.replace("_", " "))
    return None


def parse(text: str) -> datetime:
    """Raises ValueError, with the cause."""
    day_first = not re.match(r"\d{4}", text)
    try:
        # Two defaults show whether any part was missing.
        first = parser.parse(text, default=datetime(2000, 1, 1), dayfirst=day_first)
        second = parser.parse(text, default=datetime(2004, 3, 3), dayfirst=False)
    except (ValueError, OverflowError) as error:
        raise ValueError(f"{text!r} is not a date in English or in figures") from error
    if first != second:
        raise ValueError(f"{text!r} could be more than one day")
    return first


def in_utc(time: datetime, zone: tzinfo | None) -> datetime:
    """With no zone attached, as nbgrader keeps times. `zone` None is this machine's."""
    return time.replace(tzinfo=time.tzinfo or zone).astimezone(UTC).replace(tzinfo=None)
