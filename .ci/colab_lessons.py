"""Runs each lesson in its own Colab-like kernel, from a folder that holds the course's wheel."""

import sys
from pathlib import Path

import nbformat
from nbclient import NotebookClient
from nbclient.exceptions import CellExecutionError

LESSONS = sorted((Path(__file__).parents[1] / "notebooks").glob("*.ipynb"))

failed = 0
for path in LESSONS:
    try:
        NotebookClient(nbformat.read(path, 4), timeout=600).execute()
    except CellExecutionError as error:
        failed += 1
        print(f"{path.name}: {error}", flush=True)
print(f"colab: {len(LESSONS) - failed} notebooks ran, {failed} failed")
sys.exit(bool(failed) or not LESSONS)
