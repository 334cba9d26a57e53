"""Criteria and pictures for any exercise whose workload yields a `Run`."""

import numpy as np

from tfdata_course import data
from tfdata_course.diagnosis import ordering
from tfdata_course.diagnosis.findings import Fault, Finding
from tfdata_course.grading import delivery
from tfdata_course.grading.exercise import Criterion
from tfdata_course.grading.pictures import Bars, ClassGrid, Images, Timeline
from tfdata_course.grading.tracking import Run

EVERY_EXAMPLE_ONCE = Criterion("Every example comes once an epoch", delivery.not_every_example_once)
LABELS_MATCH = Criterion("Features keep their labels", delivery.labels_parted)
FULL_BATCHES = Criterion("Batches have the size asked for", delivery.wrong_batch_sizes)
DELIVERS_BATCHES = (EVERY_EXAMPLE_ONCE, LABELS_MATCH, FULL_BATCHES)
ORDER_KEPT = Criterion("The order is kept", delivery.order_changed)


def applies(*steps: str) -> Criterion:
    name = "Each example goes through " + ", then ".join(f"`{step}`" for step in steps)
    return Criterion(name, lambda run: delivery.wrong_steps(run, steps))


def wrong_count(delivered: int, expected: int) -> Finding | None:
    """For answers that change the values themselves, so that examples can only be counted."""
    if delivered == expected:
        return None
    fault = delivery.MISSING_EXAMPLES if delivered < expected else delivery.REPEATED_EXAMPLES
    return fault.found(f"{expected:,} went in, and one epoch delivered {delivered:,}.")


def _why_order_is_stuck(run: Run) -> Fault:
    if not run.pipeline.find("shuffle"):
        return ordering.NO_SHUFFLE
    if any(cache.find("shuffle") for cache in run.pipeline.find("cache")):
        return ordering.CACHE_AFTER_SHUFFLE
    return ordering.FROZEN_SHUFFLE


def _order_stuck(run: Run) -> Finding | None:
    before, after = run.epochs[-2:]
    return ordering.same_order(before.batches, after.batches, _why_order_is_stuck(run))


def _shuffles_batches(run: Run) -> bool:
    return any(shuffle.find("batch") for shuffle in run.pipeline.find("shuffle"))


def _batch_mates_stuck(run: Run) -> Finding | None:
    before, after = run.epochs[-2:]
    fault = ordering.SHUFFLE_AFTER_BATCH if _shuffles_batches(run) else ordering.WEAK_RESHUFFLE
    return _order_stuck(run) or ordering.batches_keep_members(before.batches, after.batches, fault)


def _poorly_mixed(run: Run) -> Finding | None:
    fault = ordering.SMALL_SHUFFLE_BUFFER
    if not run.pipeline.find("shuffle"):
        fault = ordering.NO_SHUFFLE
    elif not any(batch.find("shuffle") for batch in run.pipeline.find("batch")):
        fault = ordering.SHUFFLE_AFTER_BATCH
    findings = (ordering.classes_poorly_mixed(epoch.batch_labels, fault) for epoch in run.epochs)
    return next(filter(None, findings), None)


NEW_ORDER = Criterion("Each epoch has a new order", _order_stuck)
NEW_BATCH_MATES = Criterion("Each epoch deals new batches", _batch_mates_stuck)
WELL_MIXED = Criterion("The classes are well mixed", _poorly_mixed)
DELIVERS_IN_ORDER = (*DELIVERS_BATCHES, ORDER_KEPT)
DELIVERS_SHUFFLED = (*DELIVERS_BATCHES, NEW_BATCH_MATES, WELL_MIXED)


def batch_makeup(run: Run) -> ClassGrid:
    return ClassGrid(
        "What your batches held. Each column is a batch, and each colour a class.",
        {f"epoch {n}": epoch.batch_labels for n, epoch in enumerate(run.epochs[:2], 1)},
    )


def call_timeline(run: Run) -> Timeline:
    return Timeline(
        "When your pipeline made its calls in the first epoch. Calls that overlap are stacked.",
        run.epochs[0].calls,
    )


def labelled_images(run: Run) -> Images:
    images, labels = run.epochs[0].features[:7], run.epochs[0].labels[:7]
    return Images(
        "The first images that you delivered, under the labels that came with them.",
        {"": [np.reshape(image, (28, 28)) for image in images if np.size(image) == 28 * 28]},
        [data.FASHION_CLASSES[int(label) % 10] for label in labels],
    )


def examples_by_epoch(run: Run) -> Bars:
    counts = {f"epoch {number}": len(set(epoch.ids)) for number, epoch in enumerate(run.epochs, 1)}
    caption = "How many different examples came in each epoch."
    return Bars(caption, counts, "different examples", target=len(run.examples))


def times_seen(caption: str, times: np.ndarray) -> Bars:
    """`times` has a count for each example."""
    groups = {"never": times == 0, "once": times == 1, "twice or more": times > 1}
    return Bars(caption, {name: int(members.sum()) for name, members in groups.items()}, "examples")
