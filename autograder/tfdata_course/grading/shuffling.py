"""Whether an order is that of a full shuffle, judged by where each example came from."""

import itertools
from collections.abc import Iterator

import numpy as np

from tfdata_course.diagnosis import ordering
from tfdata_course.diagnosis.findings import Fault, Finding
from tfdata_course.grading import chance, views
from tfdata_course.grading.pictures import Points
from tfdata_course.grading.tracking import Run

PARTIAL_SHUFFLE = Fault(
    "partial-shuffle",
    "The shuffle is not a full one.",
    why="What is stored early still comes early, so the mix drifts through every epoch.",
    look="Can any example come first? How many can your shuffle choose from at that moment?",
)


def _places_in_two_epochs(ids: list[list[int]]) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    for before, after in itertools.combinations(ids, 2):
        yield np.intersect1d(before, after, return_indices=True)[1:]


def not_fully_shuffled(run: Run) -> Finding | None:
    """Epochs with repeated or unknown examples are left to the rules on delivery."""
    epochs = [epoch for epoch in run.epochs if len(set(epoch.ids)) == len(epoch.ids) > 1]
    ids = [epoch.ids for epoch in epochs]
    orders = [np.argsort(np.argsort(each)) for each in ids]
    if orders and (size := chance.short_reach(orders)):
        return PARTIAL_SHUFFLE.found(
            f"Of {len(orders[0]):,} examples, none came {size:,} or more places early."
        )
    for order, epoch in zip(orders, epochs, strict=True):
        if likeness := chance.correlation(np.arange(len(order)), order):
            return PARTIAL_SHUFFLE.found(
                f"An example's place in the epoch follows its place in the input (correlation "
                f"{likeness:.2f}, where a full shuffle gives 0)."
            )
        # Shuffling the batches afterwards hides the drift, but not who came out together.
        if chance.groups_differ(order, epoch.sizes):
            return PARTIAL_SHUFFLE.found(
                "Some batches draw on the start of the input and others on its end, far more than "
                "chance allows."
            )
    for was, now in _places_in_two_epochs(ids):
        if likeness := chance.correlation(was, now):
            return ordering.WEAK_RESHUFFLE.found(
                f"An example's place follows its place in an earlier epoch (correlation "
                f"{likeness:.2f}, where a fresh shuffle gives 0)."
            )
    return None


def picture(run: Run) -> Points:
    """An epoch against an earlier one if it follows that, and otherwise against the input."""
    finding = not_fully_shuffled(run)
    if finding and finding.fault is ordering.WEAK_RESHUFFLE:
        for places in _places_in_two_epochs([epoch.ids for epoch in run.epochs]):
            if chance.correlation(*places):
                caption = "Each example's place in two epochs. A fresh shuffle fills the square."
                return Points(caption, {"examples": places}, "earlier epoch", "later epoch")
    return views.positions(run)
