"""Are timed verdicts true when the machine is idle, busy, has one core, or reports sixteen?

    python -m benchmarks.verdicts [--verdicts 250] [--condition idle] [--exercise parallel_map]

The reference and the bank's answers to every timed exercise are checked in turn, until each
condition has its number of verdicts. A number below the bank's size takes a sample of it. Each
condition's figures and margins are printed as it ends. Run it with nothing else running.
It exits with 1 if a target is missed.
"""

import enum
import itertools
import json
import statistics
import subprocess
import sys
import tempfile
import time
from collections import Counter
from pathlib import Path
from typing import Annotated, Any

import psutil
import typer
from rich.console import Console
from rich.table import Table

import tfdata_course as course
from benchmarks.conditions import busy_neighbours, reporting_sixteen_cores
from benchmarks.margins import margin_table
from tests.answers import Known, answers_of, chapters_with_answers

MAX_INCONCLUSIVE = {"idle": 0.01, "loaded": 0.02, "one-core": 0.05, "sixteen-cores": 0.05}
MAX_MEDIAN_SECONDS = 5
MAX_RIGHT_SECONDS = 25
_STATUSES = ("passed", "partial", "failed")
_PROGRESS_EVERY = 25
Row = dict[str, Any]
Condition = enum.StrEnum("Condition", list(MAX_INCONCLUSIVE))


def schedule(bank: list[Known], verdicts: int) -> list[Known]:
    """Only answers with right data can reach the clock, so they come first and get the repeats."""
    turns: Counter[tuple[str, str]] = Counter()

    def rank(known: Known) -> tuple[int, int]:
        turns[known.exercise, known.status] += 1  # so that a sample spans the exercises
        return _STATUSES.index(known.status), turns[known.exercise, known.status]

    once = sorted(bank, key=rank)
    repeats = itertools.cycle(known for known in once if known.status != "failed")
    return list(itertools.islice(itertools.chain(once, repeats), verdicts))


def judge(condition: str, verdicts: int, only: list[str]) -> None:
    """Runs in a process of its own, because TensorFlow counts the cores once."""
    if condition == "one-core":
        process = psutil.Process()
        process.cpu_affinity(process.cpu_affinity()[:1])
    course.setup()
    if condition == "sixteen-cores" and len(psutil.Process().cpu_affinity()) != 16:
        sys.exit("The preloaded library had no effect.")
    from tfdata_course.chapters import exercises_of, reference_answer
    from tfdata_course.grading.exercise import SpeedTarget
    from tfdata_course.grading.runner import run

    names = chapters_with_answers()
    timed = {
        exercise.id: exercise
        for name in names
        for exercise in exercises_of(name).values()
        if (exercise.id in only if only else exercise.timed)
    }
    if condition == "one-core":
        for exercise in list(timed.values()):
            if any(isinstance(t, SpeedTarget) and t.min_cores > 1 for t in exercise.efficiency):
                del timed[exercise.id]
    if not timed:
        sys.exit(f"There is no exercise called {' or '.join(only)}.")
    bank = [Known(id_, reference_answer(id_), "passed", None, "") for id_ in timed]
    bank += [known for name in names for known in answers_of(name) if known.exercise in timed]
    print(f"{condition}: {verdicts} verdicts on a bank of {len(bank)}", file=sys.stderr)
    for known in schedule(bank, verdicts):
        start = time.perf_counter()
        result = run(timed[known.exercise], known.function)
        row = {
            "answer": str(known),
            "expected": known.status,
            "status": result.status,
            "has_code": known.code in [None, *(finding.code for finding in result.findings)],
            "seconds": round(time.perf_counter() - start, 2),
            "timings": result.record()["timings"],
            "seed": result.seed,
        }
        print(json.dumps(row), flush=True)


def measure(condition: str, verdicts: int, only: list[str], verbose: bool) -> list[Row]:
    command = [sys.executable, "-m", "benchmarks.verdicts", "--child", f"--verdicts={verdicts}"]
    command += [f"--condition={condition}", *(f"--exercise={name}" for name in only)]
    rows, start = [], time.perf_counter()
    with (
        tempfile.TemporaryDirectory() as folder,
        busy_neighbours(2 if condition == "loaded" else 0),
        subprocess.Popen(
            command,
            stdout=subprocess.PIPE,
            text=True,
            env=reporting_sixteen_cores(Path(folder)) if condition == "sixteen-cores" else None,
        ) as child,
    ):
        for row in map(json.loads, child.stdout):
            rows.append(row)
            if verbose or outcome(row) != "true":
                ratios = [
                    f"{t['ratio']:.2f}/{t['threshold']:g} ×{t['pairs']}" for t in row["timings"]
                ]
                facts = (row["answer"], row["status"], f"{row['seconds']} s", *ratios)
                print(condition, outcome(row), *facts, f"seed {row['seed']}", flush=True)
            if len(rows) % _PROGRESS_EVERY == 0:
                so_far = ", ".join(f"{n} {what}" for what, n in Counter(map(outcome, rows)).items())
                print(f"{condition}: {so_far} in {time.perf_counter() - start:.0f} s", flush=True)
    if child.returncode:
        sys.exit(f"The {condition} run ended with status {child.returncode}.")
    return rows


def outcome(row: Row) -> str:
    if row["status"] == "inconclusive" and row["expected"] != "failed":
        return "inconclusive"
    return "true" if row["status"] == row["expected"] and row["has_code"] else "wrong"


def report(results: dict[str, list[Row]]) -> bool:
    headings = ["Verdicts", "Timed", "Wrong", "Inconclusive", "Median timed", "Slowest right"]
    table, met = Table("Condition", *headings), True
    for condition, rows in results.items():
        outcomes = Counter(map(outcome, rows))
        clocked = [row["seconds"] for row in rows if row["timings"]]
        median = statistics.median(clocked or [0])
        slowest = max(row["seconds"] for row in rows if row["expected"] == "passed")
        unclear = outcomes["inconclusive"] / len(rows)
        counts = (len(rows), len(clocked), outcomes["wrong"])
        figures = (
            f"{outcomes['inconclusive']} ({unclear:.1%})",
            f"{median:.1f} s",
            f"{slowest:.1f} s",
        )
        table.add_row(condition, *map(str, counts), *figures)
        met &= not outcomes["wrong"] and unclear <= MAX_INCONCLUSIVE[condition]
        met &= slowest <= MAX_RIGHT_SECONDS and (
            condition != "idle" or median <= MAX_MEDIAN_SECONDS
        )
    Console(width=100).print(table)
    return met


def main(
    verdicts: Annotated[int, typer.Option(min=1, help="In each condition.")] = 250,
    condition: Annotated[list[Condition] | None, typer.Option(help="Default: all.")] = None,
    exercise: Annotated[list[str] | None, typer.Option(help="Default: the timed ones.")] = None,
    verbose: Annotated[bool, typer.Option(help="Print true verdicts too.")] = False,
    child: Annotated[bool, typer.Option(hidden=True)] = False,
) -> None:
    conditions = condition or list(Condition)
    if child:
        judge(conditions[0], verdicts, exercise or [])
        return
    results, met = {}, True
    for each in conditions:
        results[each] = measure(each, verdicts, exercise or [], verbose)
        print(f"Margins, {each}:")
        met &= margin_table(results[each]) or each != "idle"
        met &= report(results)
    raise typer.Exit(int(not met))


if __name__ == "__main__":
    typer.run(main)
