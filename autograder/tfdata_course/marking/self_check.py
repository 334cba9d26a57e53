"""Marks a learner's own notebook, for `tfdata-course check`."""

from pathlib import Path

import nbformat
from nbformat import NotebookNode

from tfdata_course import catalog, folders
from tfdata_course.marking import notebook_file, rebuild, running, verdicts
from tfdata_course.marking.kernel import KernelLimits, Setting


def check_notebook(path: Path, limits: KernelLimits) -> list[verdicts.Verdict]:
    """The file is not changed. Raises `UnreadableNotebook`."""
    notebook = _runnable(notebook_file.parse(notebook_file.read_bytes(path)))
    if not verdicts.of_notebook(notebook):
        raise notebook_file.UnreadableNotebook(
            "it has no exercises; those are in the exercises folder"
        )
    running.mark(notebook, Setting(limits, folder=path.resolve().parent))
    return verdicts.of_notebook(notebook)


def _runnable(work: notebook_file.Work) -> NotebookNode:
    """A chapter's notebook is rebuilt, so that deleting a check does not pass it."""
    entries = catalog.entries()
    chapters = {entries[cell.label].chapter for cell in work.cells if cell.label in entries}
    for chapter in () if work.for_class else catalog.chapters():
        if chapter.name == work.chapter or chapters == {chapter.name}:
            path = folders.course_root() / "exercises" / f"{chapter.name}.ipynb"
            template = nbformat.read(path, 4)
            if rebuild.resembles(template, work.cells):
                return rebuild.rebuild(template, work.cells)
    return rebuild.as_written(work.cells, {id_: entry.points for id_, entry in entries.items()})
