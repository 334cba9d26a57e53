"""Times `class grade` against nbgrader's own autograder, on one class of mixed quality.

    python -m benchmarks.class_grading                 30 submissions, both graders
    python -m benchmarks.class_grading --scale 300     and then 300, with `class grade` alone

The baseline is `nbgrader autograde` with its stock preprocessors, so without the course's hooks.
"""

import json
import subprocess
import sys
import tempfile
import time
from dataclasses import dataclass
from pathlib import Path

import psutil
import typer

from benchmarks.checks_alone import solved_by_each
from tfdata_course.classroom import demo, scaffold
from tfdata_course.classroom.course import CONFIG_FILE, Course
from tfdata_course.marking import sandbox

TARGET = 6
FLAT = 1.25  # the most that time per submission, or memory, may grow with the class


@dataclass(frozen=True)
class Run:
    seconds_each: float
    peak_mb: float  # of the coordinating process alone
    scores: dict[str, float]


def make_class(root: Path, chapter: str, size: int) -> Course:
    course, _ = scaffold.init(root, [chapter])
    release, master = (
        json.loads(course.notebook(step, chapter).read_bytes()) for step in ("release", "source")
    )
    for number, solved in enumerate(solved_by_each(chapter, size)):
        path = course.notebook("submitted", chapter, f"student{number:03}")
        path.parent.mkdir(parents=True)
        path.write_text(json.dumps(demo.with_answers(release, master, solved)), encoding="utf-8")
    return course


def measure(label: str, course: Course, chapter: str, command: list[str]) -> Run:
    log, peak, start = course.root / "log.txt", 0, time.monotonic()
    with log.open("w") as file:
        process = psutil.Popen(command, cwd=course.root, stdout=file, stderr=subprocess.STDOUT)
        while process.poll() is None:
            peak = max(peak, process.memory_info().rss)
            time.sleep(0.2)
    seconds = time.monotonic() - start
    if process.returncode:
        sys.exit(f"{label} failed:\n{log.read_text()[-2000:]}")
    with course.gradebook() as gradebook:
        scores = {s.student_id: s.score for s in gradebook.assignment_submissions(chapter)}
    run = Run(seconds / len(scores), peak / 2**20, scores)
    print(f"{label:<24}{len(scores):>4} graded{run.seconds_each:7.1f} s each{run.peak_mb:6.0f} MB")
    return run


def main(
    submissions: int = 30, scale: int = 0, jobs: int = 2, chapter: str = "03_shuffling"
) -> None:
    grade = [sys.executable, "-c", "from tfdata_course.cli import app; app()", "class", "grade"]
    grade += ["--jobs", str(jobs)]
    label = f"class grade --jobs {jobs}"
    print(
        f"{chapter}, {psutil.cpu_count()} cores, sandbox {'on' if sandbox.available() else 'off'}"
    )
    with tempfile.TemporaryDirectory() as folder:
        course = make_class(Path(folder, "stock"), chapter, submissions)
        config = course.root / CONFIG_FILE
        config.write_text(config.read_text("utf-8").replace("install(c)", ""), encoding="utf-8")
        autograde = [sys.executable, "-m", "nbgrader", "autograde", chapter]
        stock = measure("nbgrader autograde", course, chapter, autograde)
        ours = measure(
            label, make_class(Path(folder, "ours"), chapter, submissions), chapter, grade
        )
        ratio, same = stock.seconds_each / ours.seconds_each, stock.scores == ours.scores
        print(f"Throughput {ratio:.2f}× (target {TARGET}×); scores {'equal' if same else 'DIFFER'}")
        met = ratio >= TARGET and same
        start, alone = time.monotonic(), [sys.executable, "-m", "benchmarks.checks_alone"]
        subprocess.run([*alone, chapter, str(submissions), str(jobs)], check=True)
        floor = (time.monotonic() - start) / submissions
        print(f"The checks alone take {floor:.1f} s each: {stock.seconds_each / floor:.2f}×")
        if scale:
            large = measure(
                label, make_class(Path(folder, "large"), chapter, scale), chapter, grade
            )
            growth = large.seconds_each / ours.seconds_each, large.peak_mb / ours.peak_mb
            print(
                f"At {scale}: time each {growth[0]:.2f}×, memory {growth[1]:.2f}× (limit {FLAT}×)"
            )
            met = met and max(growth) <= FLAT
    raise typer.Exit(int(not met))


if __name__ == "__main__":
    typer.run(main)
