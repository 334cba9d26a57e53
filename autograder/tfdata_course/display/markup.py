"""Templates for HTML and plain text. Everything put into HTML is escaped."""

import re
import textwrap
from pathlib import Path
from typing import Any

import jinja2
from markupsafe import Markup, escape
from pygments import highlight
from pygments.formatters import HtmlFormatter
from pygments.lexers import PythonLexer

_TEXT_WIDTH = 96
# Seen from the course's folder, or from a lesson or an exercise: the two share their file names.
_LESSON_FOLDERS = ("notebooks", "../notebooks")


def _prose(text: str) -> Markup:
    """Escaped text with `backticks` as code."""
    return Markup(re.sub(r"`([^`]+)`", r"<code>\1</code>", str(escape(text))))


def highlighted(code: str) -> Markup:
    formatter = HtmlFormatter(noclasses=True, nobackground=True)
    return Markup(highlight(code, PythonLexer(), formatter))


def _wrapped(text: str, indent: int = 0) -> str:
    margin = " " * indent
    return textwrap.fill(text, _TEXT_WIDTH, initial_indent=margin, subsequent_indent=margin)


def _lesson_link(chapter: str) -> str:
    """Relative, because Jupyter opens nothing else, and a saved output should name no machine."""
    paths = [Path(folder, f"{chapter}.ipynb") for folder in _LESSON_FOLDERS]
    return next(filter(Path.exists, paths), Path(f"{chapter}.ipynb")).as_posix()


def _lesson_name(chapter: str) -> str:
    number, _, topic = chapter.partition("_")
    return f"chapter {int(number)}, {topic.replace('_', ' ')}"


_TEMPLATES = jinja2.Environment(
    loader=jinja2.PackageLoader("tfdata_course.display"),
    autoescape=jinja2.select_autoescape(["html"]),
    undefined=jinja2.StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
)
_TEMPLATES.filters.update(prose=_prose, wrapped=_wrapped)
_TEMPLATES.globals.update(link=_lesson_link, lesson=_lesson_name)


def render(template: str, **values: Any) -> str:
    return _TEMPLATES.get_template(template).render(values).strip()


class RichText(str):
    """A string that a notebook draws as HTML, and a terminal shows without quotes."""

    html: str

    def __new__(cls, text: str, html: str) -> "RichText":
        self = super().__new__(cls, text)
        self.html = html
        return self

    def __repr__(self) -> str:
        return str(self)

    def _repr_html_(self) -> str:
        return self.html
