"""Plain folders and files, named after their students."""

import re
from collections.abc import Iterable
from pathlib import PurePath

from tfdata_course.classroom.roster import Directory, Owner


def _first_known(names: Iterable[str], directory: Directory) -> Owner | None:
    fits = (directory.by_id(name) or directory.by_name(name) for name in names)
    return next(map(Owner, filter(None, fits)), None)


def folder_owner(path: PurePath, directory: Directory) -> Owner | None:
    return _first_known(path.parent.parts, directory)


def file_owner(path: PurePath, directory: Directory) -> Owner | None:
    """The longest start of the name that is an id, so `ann_lee_3` is ann_lee's and not ann's."""
    stem = path.stem.removesuffix(".ipynb")
    ends = [match.start() for match in re.finditer(r"[_ (-]|$", stem)]
    return _first_known((stem[:end] for end in reversed(ends)), directory)
