"""Does what each lesson says of its results hold, run after run?

    python -m benchmarks.claims [--runs 20] [--cores 2 --cores 1] [--lesson 04_prefetch]

Each run is a whole lesson in a new kernel, held to that many cores. Where the machine has more,
the runs are shared out, and no two have a core in common. Run it with nothing else
running. It exits with 1 if a fact ever fails, or a claim in more than one run of twenty.
"""

import json
import time
from collections import defaultdict
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from typing import Annotated

import psutil
import typer

from tfdata_course.authoring import build, lessons
from tfdata_course.authoring.claims import Verdict

RUNS_FOR_EACH_MISS = 20


def falls_short(verdicts: list[Verdict]) -> bool:
    """Of one assertion's runs."""
    allowed = len(verdicts) // RUNS_FOR_EACH_MISS if verdicts[0].kind == "claims" else 0
    return sum(not verdict.held for verdict in verdicts) > allowed


def run_on(cores: list[int], name: str, runs: int) -> list[list[Verdict]]:
    """For each run, its verdicts. A miss is printed at once, since the rest may take an hour."""
    psutil.Process().cpu_affinity(cores)  # kernels inherit it
    lesson, results = lessons.build_lesson(build.lesson_source(name)), []
    for _ in range(runs):
        results.append(lessons.run_lesson(lesson)[1])
        for verdict in results[-1]:
            if not verdict.held:
                print(f"    {name}, cores {len(cores)}: {verdict}", flush=True)
    return results


def rerun(name: str, runs: int, available: list[int], count: int) -> list[list[Verdict]]:
    """For each assertion, its verdict in every run."""
    groups = [available[end - count : end] for end in range(count, len(available) + 1, count)]
    with ProcessPoolExecutor(len(groups)) as pool:
        shares = [
            pool.submit(run_on, cores, name, len(range(index, runs, len(groups))))
            for index, cores in enumerate(groups)
        ]
    results = [run for share in shares for run in share.result()]
    return [list(each) for each in zip(*results, strict=True)]


def main(
    runs: Annotated[int, typer.Option(min=1)] = 20,
    cores: Annotated[list[int] | None, typer.Option(min=1)] = None,
    lesson: list[str] | None = None,
    save: Annotated[Path | None, typer.Option(help="Write every value compared, as JSON.")] = None,
) -> None:
    available, values, missed = psutil.Process().cpu_affinity(), defaultdict(dict), False
    for count in cores or [2, 1]:
        if count > len(available):
            raise typer.BadParameter(f"there are only {len(available)} cores", param_hint="--cores")
        for name in lesson or build.chapter_names():
            start = time.perf_counter()
            assertions = rerun(name, runs, available, count)
            worst = min(sum(verdict.held for verdict in each) for each in assertions)
            print(
                f"{name}, cores {count}: the worst of {len(assertions)} held in {worst} of {runs}",
                f"({(time.perf_counter() - start) / 60:.0f} min)",
                flush=True,
            )
            for each in assertions:
                missed |= falls_short(each)
                values[f"{name}, cores {count}"][each[0].test] = [v.values for v in each]
            if save:
                save.write_text(json.dumps(values))
    raise typer.Exit(missed)


if __name__ == "__main__":
    typer.run(main)
