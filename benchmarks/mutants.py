"""Do the checks notice a small change that makes a right answer wrong?

    python -m benchmarks.mutants [--chapter 3] [--exercise tiny_buffer] [--journal FILE]

A mutant that gets full marks is a survivor. Each must be shown to meet its task, with the reason
in tests/answers/survivors/, or it is a hole in the check. It exits with 1 if one has no reason.
A journal lets a run be resumed: only its unexplained survivors, and new mutants, are checked again.
"""

import difflib
import json
import os
import subprocess
import sys
import tempfile
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Annotated

import typer

import tfdata_course as course
from tfdata_course import catalog


def read(journal: Path) -> dict[str, str]:
    lines = journal.read_text("utf-8").splitlines() if journal.exists() else []
    return dict(map(json.loads, lines))


def note(journal: Path, mutant: object, outcome: str) -> None:
    with journal.open("a", encoding="utf-8") as file:
        file.write(json.dumps([str(mutant), outcome]) + "\n")


def check(mutants: list, journal: Path) -> None:
    """In a process of its own, because a mutant can kill it or leave a thread running."""
    from tfdata_course.measure import guard

    known = read(journal)
    for mutant in mutants:
        if known.get(str(mutant), "due") == "due":
            note(journal, mutant, "crashed")
            note(journal, mutant, "survived" if mutant.survives() else "killed")
            if guard.runaway_is_still_running():
                os._exit(1)
    os._exit(0)


def supervise(mutants: list, journal: Path, share: str) -> None:
    def due() -> int:
        known = read(journal)
        return sum(known.get(str(mutant), "due") == "due" for mutant in mutants)

    command = [sys.executable, "-m", "benchmarks.mutants", *sys.argv[1:]]
    while before := due():
        subprocess.run([*command, f"--journal={journal}", f"--share={share}"], check=False)
        if due() == before:
            raise RuntimeError("the process that checks mutants did not start")


def report(mutants: list, known: dict[str, str]) -> bool:
    counts: Counter[str] = Counter()
    for mutant in mutants:
        outcome = known[str(mutant)]
        if outcome == "survived":
            outcome = "explained" if mutant.reason else "UNEXPLAINED"
        elif mutant.reason:
            outcome = "REFUSED, though recorded as right"
        counts[outcome] += 1
        if outcome not in ("killed", "explained"):
            print(f"{outcome}  {mutant}")
            lines = difflib.ndiff(mutant.original.splitlines(), mutant.source.splitlines())
            print(*(f"    {line[2:].strip()}" for line in lines if line[0] == "+"), sep="\n")
    print(f"{len(mutants):,} mutants:", ", ".join(f"{n:,} {what}" for what, n in counts.items()))
    return counts.keys() <= {"killed", "crashed", "explained"}


def main(
    chapter: Annotated[list[str] | None, typer.Option(help="Default: all.")] = None,
    exercise: Annotated[list[str] | None, typer.Option(help="Default: all.")] = None,
    per_answer: Annotated[int | None, typer.Option(help="Default: as in the tests.")] = None,
    journal: Annotated[Path | None, typer.Option(help="Where outcomes are kept.")] = None,
    jobs: Annotated[int, typer.Option(min=1)] = 1,
    share: Annotated[int | None, typer.Option(hidden=True)] = None,
) -> None:
    course.setup()
    from tests.answers.mutants import PER_ANSWER, mutants_of

    mutants = [
        mutant
        for name in map(catalog.chapter_named, chapter or catalog.chapter_names())
        for mutant in mutants_of(name, per_answer or PER_ANSWER)
        if not exercise or mutant.exercise.id in exercise
    ]
    if share is not None and journal:
        check(mutants[share::jobs], journal)
    with tempfile.TemporaryDirectory() as folder, ThreadPoolExecutor(jobs) as pool:
        journal = journal or Path(folder, "journal")
        known = read(journal)
        for mutant in mutants:
            if (known.get(str(mutant)) == "survived") != bool(mutant.reason) and str(
                mutant
            ) in known:
                note(journal, mutant, "due")
        list(pool.map(lambda n: supervise(mutants[n::jobs], journal, str(n)), range(jobs)))
        raise typer.Exit(int(not report(mutants, read(journal))))


if __name__ == "__main__":
    typer.run(main)
