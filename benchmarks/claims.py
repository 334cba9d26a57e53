"""Does what each lesson says of its results hold, run after run?

    python -m benchmarks.claims [--runs 20] [--cores 2 --cores 1] [--lesson 04_prefetch]

Each run is a whole lesson in a new kernel, held to that many cores. Run it with nothing else
running. It exits with 1 if a fact ever fails, or a claim in more than one run of twenty.
"""

import json
from collections import defaultdict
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


def rerun(name: str, runs: int) -> list[list[Verdict]]:
    """For each assertion, its verdict in every run."""
    lesson = lessons.build_lesson(build.lesson_source(name))
    return [
        list(each)
        for each in zip(*(lessons.run_lesson(lesson)[1] for _ in range(runs)), strict=True)
    ]


def main(
    runs: Annotated[int, typer.Option(min=1)] = 20,
    cores: Annotated[list[int] | None, typer.Option(min=1)] = None,
    lesson: list[str] | None = None,
    save: Annotated[Path | None, typer.Option(help="Write every value compared, as JSON.")] = None,
) -> None:
    process, missed = psutil.Process(), False
    available, values = process.cpu_affinity(), defaultdict(dict)
    for count in cores or [2, 1]:
        if count > len(available):
            raise typer.BadParameter(f"there are only {len(available)} cores", param_hint="--cores")
        process.cpu_affinity(available[:count])  # kernels inherit it
        for name in lesson or build.chapter_names():
            assertions = rerun(name, runs)
            worst = min(sum(verdict.held for verdict in each) for each in assertions)
            print(
                f"{name}, cores {count}: the worst of {len(assertions)} held in {worst} of {runs}",
                flush=True,
            )
            for each in assertions:
                missed |= falls_short(each)
                values[f"{name}, cores {count}"][each[0].test] = [v.values for v in each]
                for verdict in each:
                    if not verdict.held:
                        print("   ", verdict, flush=True)
            if save:
                save.write_text(json.dumps(values))
    raise typer.Exit(missed)


if __name__ == "__main__":
    typer.run(main)
