"""A table as a spreadsheet or a platform saved it, and the same file with some cells changed."""

import contextlib
import csv
import functools
import io
import itertools
import re
import unicodedata
import warnings
import zipfile
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import openpyxl
from bs4 import UnicodeDammit

from tfdata_course.errors import UserError

MAX_BYTES = 100 * 2**20
MAX_ROWS = 100_000
_ROWS_ABOVE_HEADINGS = 30
_ENCODINGS = ("utf-8", "windows-1252")  # what Excel saves, unless it writes a byte-order mark
_MARKS = {"utf-8": b"\xef\xbb\xbf", "utf-16le": b"\xff\xfe", "utf-16be": b"\xfe\xff"}


def key(text: str) -> str:
    """Without case, accents, spaces or punctuation, all of which downloads change."""
    return "".join(filter(str.isalnum, unicodedata.normalize("NFKD", text).casefold()))


@dataclass(frozen=True)
class Row:
    line: int
    cells: list[str]
    text: str = ""  # as it stands in a text file

    def __getitem__(self, column: int | None) -> str:
        inside = column is not None and column < len(self.cells)
        return " ".join(self.cells[column or 0].split()) if inside else ""


@dataclass(frozen=True)
class Table:
    name: str
    every_row: list[Row]
    head: Row
    delimiter: str = ","
    encoding: str = "utf-8"
    mark: bytes = b""

    @property
    def rows(self) -> list[Row]:
        """Those below the headings, but for empty ones and repeats of the headings."""
        below = (row for row in self.every_row if row.line > self.head.line)
        return [r for r in below if r.cells != self.head.cells and "".join(r.cells).strip()]

    def column(self, *headings: str) -> int | None:
        return next((self._positions[k] for k in map(key, headings) if k in self._positions), None)

    @functools.cached_property
    def _positions(self) -> dict[str, int]:
        return {key(text): n for n, text in reversed(list(enumerate(self.head.cells)))}

    def error(self, row: Row, message: str) -> UserError:
        return UserError(f"{self.name}, line {row.line}: {message}")

    def changed(self, column: int, values: dict[int, str]) -> bytes:
        """`values` are by line. Every other line stays as it was; a workbook becomes CSV."""
        text = io.StringIO(newline="")
        for row in self.every_row:
            cells = row.cells
            if row.line in values:
                cells = cells + [""] * (len(self.head.cells) - len(cells))
                cells[column] = values[row.line]
            elif row.text:
                text.write(row.text)
                continue
            all_quoted = row.text.count('"') >= 2 * len(row.cells)
            line = io.StringIO(newline="")
            quoting: Any = csv.QUOTE_ALL if all_quoted else csv.QUOTE_MINIMAL
            csv.writer(line, delimiter=self.delimiter, quoting=quoting).writerow(cells)
            ending = row.text[len(row.text.rstrip("\r\n")) :] if row.text else "\r\n"
            text.write(line.getvalue().removesuffix("\r\n") + ending)
        return self.mark + text.getvalue().encode(self.encoding)


def read(path: Path, score: Callable[[Table], int]) -> Table | None:
    """The reading of the file, and the row of headings, that `score` likes best and above 0."""
    if path.stat().st_size > MAX_BYTES:
        raise UserError(f"{path.name} is larger than {MAX_BYTES // 2**20} MB.")
    best: tuple[int, Table, Iterator[Row]] | None = None
    with contextlib.ExitStack() as stack:
        readings = _in_workbook(stack, path) if zipfile.is_zipfile(path) else _in_text(path)
        for rows, spelling in readings:
            top: list[Row] = []
            try:
                top.extend(itertools.islice(rows, _ROWS_ABOVE_HEADINGS))
            except UserError as error:  # it counts only if this is the right separator
                rows = _raising(error)
            for head in top:
                table = Table(path.name, top, head, *spelling)
                if (points := score(table)) > (best[0] if best else 0):
                    best = points, table, rows
        if not best:
            return None
        _, table, rest = best
        table.every_row.extend(itertools.islice(rest, MAX_ROWS))
        if any("".join(row.cells).strip() for row in itertools.islice(rest, MAX_ROWS)):
            raise UserError(f"{path.name} has more than {MAX_ROWS:,} rows.")
    return table


def _raising(error: UserError) -> Iterator[Row]:
    yield from ()
    raise error


def _in_text(path: Path) -> Iterator[tuple[Iterator[Row], tuple[Any, ...]]]:
    content = path.read_bytes()
    decoded = UnicodeDammit(content or b"\n", user_encodings=_ENCODINGS)
    lines = io.StringIO(decoded.unicode_markup or "", newline="").readlines()
    encoding = decoded.original_encoding or "utf-8"
    mark = _MARKS.get(encoding, b"")
    for delimiter in ",;\t|":
        spelling = (delimiter, encoding, mark * content.startswith(mark))
        yield _split(path.name, lines, delimiter), spelling


def _split(name: str, lines: list[str], delimiter: str) -> Iterator[Row]:
    dialect: dict[str, Any] = {"delimiter": delimiter, "skipinitialspace": True}
    reader, start = csv.reader(lines, **dialect), 0
    try:
        for cells in reader:
            own = lines[start : reader.line_num]
            if any("\n" in cell or "\r" in cell for cell in cells):
                next(csv.reader(own, strict=True, **dialect))
            yield Row(start + 1, cells, "".join(own))
            start = reader.line_num
    except csv.Error as error:
        raise UserError(f"{name}, line {start + 1}: a quote is opened and not closed.") from error


def _in_workbook(
    stack: contextlib.ExitStack, path: Path
) -> Iterator[tuple[Iterator[Row], tuple[Any, ...]]]:
    file = stack.enter_context(path.open("rb"))
    try:
        if sum(info.file_size for info in zipfile.ZipFile(file).infolist()) > MAX_BYTES:
            raise ValueError(f"it unpacks to over {MAX_BYTES // 2**20} MB")
        with warnings.catch_warnings(action="ignore"):  # about styles
            book = openpyxl.load_workbook(file, read_only=True, data_only=True)
    except Exception as error:  # openpyxl raises many kinds
        raise UserError(
            f"{path.name} cannot be read as an .xlsx workbook ({error}). Save it as CSV."
        ) from error
    for sheet in book.worksheets:
        yield (Row(n, list(map(_shown, cells))) for n, cells in enumerate(sheet.rows, 1)), ()


def _shown(cell: Any) -> str:
    value = cell.value
    if isinstance(value, int | float) and value == int(value):
        zeros = re.fullmatch("0+", cell.number_format or "")
        return str(int(value)).zfill(len(zeros[0]) if zeros else 0)
    return "" if value is None else str(value)
