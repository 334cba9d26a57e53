"""Whether an order is that of a full shuffle, judged by where each example came from."""

import itertools
import math
from collections.abc import Iterator

import numpy as np

from tfdata_course.diagnosis import ordering
from tfdata_course.diagnosis.findings import Fault, Finding
from tfdata_course.grading import chance, views
from tfdata_course.grading.exercise import first
from tfdata_course.grading.pictures import Points
from tfdata_course.grading.tracking import Run
from tfdata_course.measure import layout, reading
from tfdata_course.measure.stages import Stage

PARTIAL_SHUFFLE = Fault(
    "partial-shuffle",
    "The shuffle is not a full one.",
    why="What is stored early still comes early, so the mix drifts through every epoch.",
    look="Can any example come first? How many can your shuffle choose from at that moment?",
)
_PATTERNED = Fault(
    "patterned-order",
    "The order has a pattern that a full shuffle would not keep.",
    why="Examples that are stored near each other then meet too often, or never.",
    look="Do you shuffle all the single examples together, or groups, or a quota from each part?",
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


def too_orderly(run: Run) -> Finding | None:
    """The batches may be well mixed, but by a pattern that a full shuffle would not keep to."""
    for epoch in run.epochs:
        if not len(set(epoch.ids)) == len(epoch.ids) > 1:
            continue
        order = np.argsort(np.argsort(epoch.ids))
        if chance.groups_alike(order, epoch.sizes):
            return _PATTERNED.found(
                f"All {len(epoch.sizes):,} batches drew almost equally on every part of the input."
            )
        if chance.correlation(np.concatenate(list(map(np.arange, epoch.sizes))), order):
            return PARTIAL_SHUFFLE.found(
                "An example's place within its batch follows its place in the input."
            )
        if any(chance.correlation(each[:-1], each[1:]) for each in (order, np.argsort(order))):
            return _PATTERNED.found(
                "Examples that are neighbours in the input come close together in the epoch."
            )
    return None


def buffer(shuffle: Stage) -> float:
    """How many examples a `shuffle` can hold. A negative size means all of them."""
    size = shuffle.arguments["buffer_size"]
    return size * layout.batch_size(shuffle) if size > 0 else math.inf


def _may_shuffle_too(stage: Stage) -> bool:
    """A Python `map` of row numbers that are shuffled already is taken to load them."""
    loads = stage.name == "map" and stage.runs_python and layout.is_reshuffled(stage)
    return not loads and layout.may_reorder_unseen(stage)


def reshuffle_too_small(pipeline: Stage, count: int, slack: float = 0) -> Finding | None:
    """After a fixed shuffle, a few epochs cannot show how far the next one reaches."""
    # Shuffling finished batches moves no example to another batch.
    stages = layout.live(layout.last_batch(pipeline) or pipeline)
    reach = sum(buffer(stage) for stage in stages if layout.reshuffles(stage))
    if not 0 < reach < count - slack or any(map(_may_shuffle_too, stages)):
        return None
    fixed = any(s not in stages or not layout.reshuffles(s) for s in stages[-1].find("shuffle"))
    return (ordering.WEAK_RESHUFFLE if fixed else PARTIAL_SHUFFLE).found(
        f"The buffer that deals again in each epoch holds {reach:,} of {count:,} examples."
    )


def add_large_build(run: Run, dataset: object, count: int) -> None:
    """Has `buffer_too_small` look at the same answer's pipeline for `count` examples as well.

    It is never read, so a fixed buffer is found out at little cost.
    """
    run.facts.large_build = Stage(reading.require_dataset(dataset)), count


def buffer_too_small(run: Run, share: float = 1) -> Finding | None:
    """It does not hold `share` of the examples, less one for a size that was rounded down."""
    delivered = min((len(set(epoch.ids)) for epoch in run.epochs), default=0)
    builds = (run.pipeline, delivered), getattr(run.facts, "large_build", None)
    return first(
        reshuffle_too_small(pipeline, count, slack=1 + (1 - share) * count)
        for pipeline, count in filter(None, builds)
    )


def picture(run: Run) -> Points | None:
    """An epoch against an earlier one if it follows that, and otherwise against the input."""
    if not (finding := not_fully_shuffled(run)) and buffer_too_small(run):
        return None
    if finding and finding.fault is ordering.WEAK_RESHUFFLE:
        for places in _places_in_two_epochs([epoch.ids for epoch in run.epochs]):
            if chance.correlation(*places):
                caption = "Each example's place in two epochs. A fresh shuffle fills the square."
                return Points(caption, {"examples": places}, "earlier epoch", "later epoch")
    return views.positions(run)
