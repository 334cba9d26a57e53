"""A check's feedback, hints, solutions and progress, as HTML and as text."""

import textwrap
from collections.abc import Mapping, Sequence
from typing import Any

from IPython import get_ipython
from IPython.display import display

from tfdata_course.catalog import Chapter
from tfdata_course.display.markup import RichText, render
from tfdata_course.grading.result import RECORD_MIME_TYPE, Result, Status
from tfdata_course.measure.capture import captured_output

_PRINTED_LINES = 12
_VALIDATION_WIDTH = 80


def result_text(result: Result) -> str:
    return render("result.txt", result=result, printed=_first_lines(result.printed))


def validation_text(result: Result) -> str:
    """Narrow, because nbgrader cuts longer lines short."""
    lines = render("validation.txt", result=result).splitlines()
    return "\n".join(textwrap.fill(line, _VALIDATION_WIDTH) for line in lines)


def result_html(result: Result) -> str:
    from tfdata_course.display.figures import picture_html  # matplotlib is slow to import

    picture = picture_html(result.picture) if result.picture else None
    printed = _first_lines(result.printed)
    return render("result.html", result=result, picture=picture, printed=printed)


def _first_lines(printed: str) -> str:
    lines = [line[:200] + "…" * (len(line) > 200) for line in printed.splitlines()]
    return "\n".join(lines[:_PRINTED_LINES] + ["…"] * (len(lines) > _PRINTED_LINES))


def result_bundle(result: Result) -> dict[str, Any]:
    return {
        "text/html": result_html(result),
        "text/plain": result_text(result),
        RECORD_MIME_TYPE: result.record(),
    }


def in_notebook() -> bool:
    return hasattr(get_ipython(), "kernel")


def show_result(result: Result) -> None:
    if in_notebook():
        with captured_output():  # a warning from matplotlib would cost the points under nbgrader
            bundle = result_bundle(result)
        display(bundle, raw=True)
    else:
        print(result_text(result))


def hint(text: str, step: int, steps: int) -> RichText:
    heading = f"Hint {step} of {steps}"
    return RichText(f"{heading}: {text}", render("note.html", heading=heading, text=text, code=""))


def solution(code: str, explanation: str) -> RichText:
    html = render("note.html", heading="One solution", text=explanation, code=code)
    return RichText(code, html)


def notice(heading: str, text: str) -> RichText:
    return RichText(f"{heading}: {text}", render("note.html", heading=heading, text=text, code=""))


class Progress(dict[str, Status]):
    """The best status of each exercise, by id. It draws itself as a table of chapters."""

    def __init__(self, statuses: Mapping[str, Status], chapters: Sequence[Chapter]) -> None:
        super().__init__(statuses)
        self._chapters = chapters

    def _render(self, template: str) -> str:
        entries = [entry for chapter in self._chapters for entry in chapter.exercises]
        waiting = [entry for entry in entries if self[entry.id] != "passed"]
        # Resume in the furthest chapter reached, so that skipping ahead is not held against anyone.
        tried = [entry.chapter for entry in entries if self[entry.id] != "not_attempted"]
        ahead = [entry for entry in waiting if entry.chapter >= max(tried, default="")]
        return render(
            template,
            chapters=self._chapters,
            statuses=dict(self),
            passed=len(entries) - len(waiting),
            total=len(entries),
            resume=next(iter(ahead or waiting), None),
            started=set(tried),
        )

    def _repr_html_(self) -> str:
        return self._render("progress.html")

    def _repr_pretty_(self, printer: Any, cycle: bool) -> None:
        printer.text(str(self))

    def __str__(self) -> str:
        return self._render("progress.txt")
