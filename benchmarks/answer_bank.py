"""Does the bank break every criterion, each by itself, and how long does an untimed check take?

    python -m benchmarks.answer_bank [--chapter 3] [--exercise tiny_buffer] [--no-clock]

A wrong answer breaks a criterion by itself if its card has one finding, and that criterion is the
first that it misses. It exits with 1 if a verdict is wrong or a criterion has no such answer.
Speed targets are exempt.
"""

import dataclasses
import statistics
import time
from typing import Annotated

import typer

import tfdata_course as course
from benchmarks.margins import margin_table
from tfdata_course import catalog


def main(
    chapter: Annotated[list[str] | None, typer.Option(help="Default: all.")] = None,
    exercise: Annotated[list[str] | None, typer.Option(help="Default: all.")] = None,
    clock: Annotated[bool, typer.Option(help="Judge speed targets too.")] = True,
) -> None:
    course.setup()
    from tests.answers import Known, answers_of
    from tfdata_course.chapters import exercises_of, reference_answer
    from tfdata_course.display.feedback import result_text
    from tfdata_course.grading.runner import run

    problems, seconds, rows, criteria = 0, [], [], 0
    for name in map(catalog.chapter_named, chapter or catalog.chapter_names()):
        for id_, whole in exercises_of(name).items():
            if exercise and id_ not in exercise:
                continue
            kept = [
                each for each in whole.efficiency if clock or isinstance(each, course.Criterion)
            ]
            judged, unbroken = dataclasses.replace(whole, efficiency=kept), None
            reference = Known(id_, reference_answer(id_), "passed", None, "")
            for known in [reference, *(k for k in answers_of(name) if k.exercise == id_)]:
                start = time.perf_counter()
                result = run(judged, known.function)
                if not whole.timed and known.status == "passed":
                    seconds.append(time.perf_counter() - start)
                codes = [finding.code for finding in result.findings]
                left_to_clock = (
                    not clock and whole.timed and known.status == "partial" and not codes
                )
                if (result.status, known.code in [None, *codes]) != (known.status, True):
                    problems += not left_to_clock
                    wrong = (
                        f"WRONG  {known}: {known.status} {known.code} is due\n{result_text(result)}"
                    )
                    print(f"needs the clock  {known}" if left_to_clock else wrong, flush=True)
                rows.append({"answer": str(known), "expected": known.status} | result.record())
                if unbroken is None:
                    unbroken = [outcome.name for outcome in result.outcomes]
                    criteria += len(unbroken)
                missed = [outcome.name for outcome in result.outcomes if outcome.state == "not met"]
                if missed and len(codes) == 1 and missed[0] in unbroken:
                    unbroken.remove(missed[0])
            # A slow answer is usually caught by a count before it reaches the clock.
            targets = [each.name for each in kept if isinstance(each, course.SpeedTarget)]
            for criterion in (name for name in unbroken or [] if name not in targets):
                problems += 1
                print(f"NEVER BROKEN ALONE  {id_}: {criterion}", flush=True)
    if clock:
        margin_table(rows)
    print(f"{len(rows):,} answers, {criteria} criteria, {problems} problems.")
    if seconds:
        median, slowest = statistics.median(seconds), max(seconds)
        print(
            f"An untimed check of a right answer: median {median:.2f} s, slowest {slowest:.1f} s."
        )
    raise typer.Exit(int(problems > 0))


if __name__ == "__main__":
    typer.run(main)
