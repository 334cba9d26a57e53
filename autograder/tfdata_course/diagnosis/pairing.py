"""Features that lose their labels."""

from collections.abc import Collection
from typing import Any

from tfdata_course.diagnosis.findings import Fault, Finding

ZIP_MISALIGNED = Fault(
    "zip-misaligned",
    "Features have lost their labels.",
    why="Nothing raises an error, and the model is trained on wrong answers.",
    look="Is there a point where features and labels are reordered separately?",
    remedy="Pair them first and shuffle the pairs, or make both in one `map`.",
    chapter="03_shuffling",
)


def labels_parted(came: Collection[Any], due: Collection[Any], where: str) -> Finding | None:
    """`came` is the label that each example came with, and `due` its own."""
    if not (wrong := sum(label != own for label, own in zip(came, due, strict=True))):
        return None
    return ZIP_MISALIGNED.found(f"{where}, {wrong:,} of {len(due):,} examples had the wrong label.")
