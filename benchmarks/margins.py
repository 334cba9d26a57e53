"""How far the bank's answers land from each speed threshold."""

import statistics
from collections import defaultdict
from typing import Any

from rich.console import Console
from rich.table import Table

MARGIN = 1.5


def margin_table(rows: list[dict[str, Any]]) -> bool:
    """`rows` have an `answer`, its `expected` status and its `timings`. An answer's speed-up is the
    median of its checks. One that counted evidence rejects never reaches the clock."""
    ratios, right = defaultdict(lambda: defaultdict(list)), set()
    for row in rows:
        exercise, _, answer = row["answer"].partition("-")
        for timing in row["timings"]:
            ratios[exercise, timing["threshold"]][answer].append(timing["ratio"])
            # A slow answer can still earn the lower tiers, which then count it among the right.
            earned = row["status"] == "partial" and timing["ratio"] > timing["threshold"]
            if earned or row["expected"] == "passed":
                right.add((exercise, timing["threshold"], answer))
    table, met = (
        Table("Exercise", "Needs", "Slowest right", "Margin", "Fastest wrong", "Margin"),
        True,
    )
    for (exercise, threshold), by_answer in ratios.items():
        sides: tuple[list, list] = [], []
        for answer, each in by_answer.items():
            sides[(exercise, threshold, answer) in right].append((statistics.median(each), answer))
        slowest, name = min(sides[True], default=(0.0, "none"))
        cells = [f"{slowest:.2f} {name}", f"{slowest / threshold:.2f}", "all counted", ""]
        met &= slowest >= MARGIN * threshold
        if sides[False]:
            fastest, name = max(sides[False])
            cells[2:] = f"{fastest:.2f} {name}", f"{threshold / fastest:.2f}"
            met &= fastest * MARGIN <= threshold
        table.add_row(exercise, f"{threshold:g}", *cells)
    Console(width=150).print(table)
    return met
