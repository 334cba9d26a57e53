"""Runs a lesson, so that it is committed with outputs and reads without a kernel."""

import copy
import os
import re
import tempfile
from pathlib import Path

from nbclient import NotebookClient
from nbformat import NotebookNode

from tfdata_course.authoring import claims
from tfdata_course.authoring.sources import assign_cell_ids, read_source
from tfdata_course.authoring.standalone import make_standalone
from tfdata_course.catalog import METADATA_KEY

_CELL_TIMEOUT_SECONDS = 600
_LOCAL_PATH = re.compile(rf"{re.escape(tempfile.gettempdir())}/|{re.escape(str(Path.home()))}/")


def build_lesson(source: Path) -> NotebookNode:
    """With its facts and claims still in it."""
    notebook = read_source(source)
    if any(cell.cell_type == "code" for cell in notebook.cells):
        make_standalone(notebook, f"notebooks/{source.stem}.ipynb")
    assign_cell_ids(notebook)
    return notebook


def for_readers(lesson: NotebookNode) -> NotebookNode:
    """A copy without the facts and claims."""
    notebook = copy.deepcopy(lesson)
    notebook.metadata[METADATA_KEY]["claims"] = claims.digest(lesson)
    notebook.cells = [cell for cell in notebook.cells if not claims.kind_of(cell)]
    run = [cell for cell in notebook.cells if cell.get("execution_count")]
    for count, cell in enumerate(run, 1):
        for numbered in [cell, *(each for each in cell.outputs if "execution_count" in each)]:
            numbered.execution_count = count
    return notebook


def run_lesson(lesson: NotebookNode) -> tuple[NotebookNode, list[claims.Verdict]]:
    """The readers' notebook with its outputs, and how each fact and claim fared."""
    running = copy.deepcopy(lesson)
    judging = {index: cell for index, cell in enumerate(running.cells) if claims.kind_of(cell)}
    for cell in judging.values():
        cell.source = claims.kernel_code(cell)
    execute(running)
    bundles = [output.get("data", {}) for cell in judging.values() for output in cell.outputs]
    for index in judging:
        running.cells[index] = lesson.cells[index]
    records = [bundle[claims.MIME_TYPE] for bundle in bundles if claims.MIME_TYPE in bundle]
    return for_readers(running), [claims.Verdict(**record) for record in records]


def execute(notebook: NotebookNode) -> None:
    """Run it in an empty folder, with a progress file of its own."""
    with tempfile.TemporaryDirectory() as folder:
        NotebookClient(
            notebook,
            timeout=_CELL_TIMEOUT_SECONDS,
            record_timing=False,
            store_widget_state=False,
            coalesce_streams=True,
            resources={"metadata": {"path": folder}},
        ).execute(env={**os.environ, "TFDATA_COURSE_HOME": folder})
    notebook.metadata.language_info = {"name": "python"}


def blemishes(notebook: NotebookNode) -> list[str]:
    """Outputs that a reader should not meet: stderr, or a path of the machine that ran it."""
    found = []
    for cell in notebook.cells:
        for output in cell.get("outputs", []):
            text = output.get("text") or output.get("data", {}).get("text/plain", "")
            if output.get("name") == "stderr" or _LOCAL_PATH.search(text):
                found.append(f"{cell.source.splitlines()[0]!r} gave {text[:300]!r}")
    return found
