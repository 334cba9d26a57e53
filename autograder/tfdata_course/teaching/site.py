"""Writes the teaching kit: HTML files that each hold all they need."""

import re
from pathlib import Path
from typing import Any

import jinja2
from markdown_it import MarkdownIt
from markupsafe import Markup

from tfdata_course import catalog, chapters, folders
from tfdata_course.display.markup import highlighted
from tfdata_course.errors import UserError
from tfdata_course.teaching import meeting, outline

_SIGNATURE = '<meta name="generator" content="tfdata-course">'
_MARKDOWN = MarkdownIt("commonmark", {"html": False}).enable("table")
_NOTEBOOK_LINK = re.compile(r"\[([^\[\]]+)\]\((?!\w+:)[^()\s]*\)")


def _plain(text: str) -> str:
    """No notebook lies beside the kit, and nothing there typesets a `$symbol$`."""
    return re.sub(r"\$(\w)\$", r"*\1*", _NOTEBOOK_LINK.sub(r"\1", text))


_TEMPLATES = jinja2.Environment(
    loader=jinja2.PackageLoader(__package__),
    autoescape=True,
    undefined=jinja2.StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
)
_TEMPLATES.filters.update(
    markdown=lambda text: Markup(_MARKDOWN.render(_plain(text))),
    inline=lambda text: Markup(_MARKDOWN.renderInline(_plain(text))),
    python=highlighted,
    sentence=lambda text: text[:1].upper() + text[1:],
    choices=lambda text: re.sub(r"\s+(\([a-e]\)) ", r"\n- \1 ", text),
)


def _page(template: str, **values: Any) -> bytes:
    page = _TEMPLATES.get_template(template)
    return page.render(values, signature=Markup(_SIGNATURE), meeting=meeting).encode()


def pages() -> dict[str, bytes]:
    lessons = folders.course_root() / "notebooks"
    outlines = [outline.read(lessons / f"{name}.ipynb") for name in catalog.chapter_names()]
    made = {"index.html": _page("index.html", outlines=outlines)}
    for each in outlines:
        exercises = list(chapters.exercises_of(each.name).values())
        made[f"{each.name}-slides.html"] = _page(
            "slides.html", outline=each, slides=meeting.slides(each)
        )
        made[f"{each.name}-plan.html"] = _page(
            "plan.html", outline=each, steps=meeting.plan(each), exercises=exercises
        )
    return made


def write(folder: Path) -> Path:
    """Replaces an earlier kit's pages, and nobody else's. Returns the first page."""
    made = pages()
    for path in (folder / name for name in made):
        if path.exists() and _SIGNATURE.encode() not in path.read_bytes():
            raise UserError(f"{path} is not from a teaching kit. Name another folder.")
    for name, content in made.items():
        folders.write_whole(folder / name, content)
    return folder / "index.html"
