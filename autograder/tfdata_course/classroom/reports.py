"""What the `class` commands print. Names and messages are printed as text, never as markup."""

import contextlib
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path

from nbformat import NotebookNode
from rich.console import Console
from rich.progress import Progress
from rich.table import Table

from tfdata_course.classroom.intake import Placements
from tfdata_course.classroom.sheets import Filled
from tfdata_course.classroom.standings import Standing, common_faults
from tfdata_course.marking import verdicts as marking

_FAULTS_SHOWN = 10


def _console() -> Console:
    return Console(markup=False, highlight=False, emoji=False)


def _printable(text: str) -> str:
    """A file name or an error from a student could hold a terminal's control codes."""
    return "".join(c if c.isprintable() else "?" for c in text)


def say(text: str) -> None:
    _console().print(_printable(text), soft_wrap=True)


def _table(headings: Iterable[str], rows: Iterable[Iterable[object]]) -> None:
    table = Table(box=None, pad_edge=False)
    for heading in headings:
        table.add_column(heading, overflow="fold")
    for row in rows:
        table.add_row(*(_printable(str(value)) for value in row))
    if table.row_count:
        _console().print("", table)


def imported(placements: Placements) -> None:
    say(f"Layout: {placements.layout}. {placements.times}")
    say(f"{len(placements.placed)} imported, {len(placements.unchanged)} unchanged.")
    for name, why in placements.superseded:
        say(f"Superseded: {name}: {why}.")
    for name, why in placements.unplaced:
        say(f"Not placed: {name}: {why}.")
    for student, remark in placements.remarks:
        say(f"Flagged: {student}: {remark}")
    if placements.missing:
        say(f"Nothing yet from: {', '.join(placements.missing)}")


def filled(sheet: Filled, path: Path) -> None:
    say(f"Wrote {path}: {sheet.count} totals in {sheet.platform}'s column {sheet.column!r}.")
    say(f"{sheet.scale} Every other cell is as it was downloaded.")
    for student, what in sheet.warnings:
        say(f"Check: {student}: {what}.")
    for student, why in sheet.left_out:
        say(f"Not filled in: {student}: {why}.")


@contextlib.contextmanager
def progress(
    total: int, warn_unconfined: bool
) -> Iterator[Callable[[Standing, NotebookNode], None]]:
    """A bar in a terminal, and a line for each student once their marks are safe."""
    with Progress(console=_console(), transient=True, disable=not _console().is_terminal) as bar:
        task = bar.add_task("Grading", total=total)

        def show(standing: Standing, notebook: NotebookNode) -> None:
            bar.advance(task)
            most = sum(line.question.points for line in standing.lines)
            score = f"{standing.so_far:g} of {most:g}, " if standing.lines else ""
            line = f"[{bar.tasks[0].completed:g}/{total}] {standing.student.id}: "
            line += score + standing.state
            if warn_unconfined and marking.about(notebook).get("confined") is False:
                line += " (unconfined: its worker has no bubblewrap)"
            say(line)

        yield show


def states(assignment: str, standings: list[Standing]) -> None:
    counts = Counter(standing.state for standing in standings)
    tally = ", ".join(f"{count} {state}" for state, count in sorted(counts.items()))
    say(f"{assignment}: {tally or 'no students'}.")


def flags(standings: list[Standing]) -> None:
    for standing in standings:
        for flag in standing.flags:
            say(f"  {standing.student.id} ({standing.state}): {flag}")


def summary(points: dict[str, float], standings: list[Standing]) -> None:
    verdicts = [verdict for standing in standings for verdict in standing.verdicts]
    counts = Counter((verdict.id, verdict.status) for verdict in verdicts)
    statuses = ("passed", "partial", "failed", "not_attempted")
    rows, everyone = [], [standing.scores for standing in standings]
    for name, most in points.items():
        scores = [score for each in everyone if (score := each.get(name)) is not None]
        mean = f"{sum(scores) / len(scores):.1f} of {most:g}" if scores else ""
        rows.append([name, mean, *(counts[name, status] or "" for status in statuses)])
    _table(["Exercise", "Mean", "Passed", "Partial", "Failed", "Not tried"], rows)

    # A message starts with the fault's title; the rest is about one student's run.
    titles = {f["code"]: f["message"].partition(". ")[0] for v in verdicts for f in v.findings}
    faults = common_faults(standings)[:_FAULTS_SHOWN]
    _table(
        ["Students", "Exercise", "Fault", "What it means"],
        ([count, exercise, code, titles[code]] for exercise, code, count in faults),
    )
