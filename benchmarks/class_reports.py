"""Times `class summary` and `class export` as a class grows.

    python -m benchmarks.class_reports [--size 750 --size 3000]

One submission is really graded, and the others are copies of it and of its marked notebook.
"""

import copy
import shutil
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import Annotated

import typer

from benchmarks.class_grading import make_class
from tfdata_course.classroom import coordinator, workers
from tfdata_course.classroom.assignment import Assignment

CHAPTER = "03_shuffling"
TARGET_SECONDS = 15
LINEAR = 1.1  # the most that the time for each student may grow
COMMAND = [sys.executable, "-c", "from tfdata_course.cli import app; app()", "class"]


def seconds(root: Path, command: str) -> float:
    start = time.monotonic()
    subprocess.run([*COMMAND, command], cwd=root, check=True, stdout=subprocess.DEVNULL)
    return time.monotonic() - start


def main(size: Annotated[list[int] | None, typer.Option()] = None) -> None:
    slowest, enrolled = {}, 1
    with tempfile.TemporaryDirectory() as folder:
        course = make_class(Path(folder), CHAPTER, 1)
        assignment, [first] = Assignment(course, CHAPTER), course.students_in("submitted", CHAPTER)
        with workers.local(1) as pool:
            coordinator.grade(assignment, [first], pool)
        marked = assignment.marked(first)
        for count in sorted(size or [750, 3000]):
            for number in range(enrolled, count):
                places = (course.folder("submitted", CHAPTER, s) for s in (first, f"s{number}"))
                shutil.copytree(*places)
                coordinator.save(assignment, f"s{number}", copy.deepcopy(marked))
            enrolled = count
            summary, export = (seconds(course.root, name) for name in ("summary", "export"))
            print(f"{count:>5} students: summary {summary:.1f} s, export {export:.1f} s")
            slowest[count] = max(summary, export)
    each = [taken / count for count, taken in slowest.items()]
    met = slowest[enrolled] <= TARGET_SECONDS and each[-1] <= LINEAR * each[0]
    raise typer.Exit(int(not met))


if __name__ == "__main__":
    typer.run(main)
