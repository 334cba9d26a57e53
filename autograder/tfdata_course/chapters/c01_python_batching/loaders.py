"""Reading a plain Python loader, and the shared rules worded for one."""

from collections.abc import Iterable, Iterator
from dataclasses import replace
from typing import Any

import numpy as np

from tfdata_course.diagnosis import ordering
from tfdata_course.diagnosis.findings import Fault, Finding
from tfdata_course.grading import criteria, delivery
from tfdata_course.grading.exercise import Criterion, Rule
from tfdata_course.grading.tracking import Epoch, Examples, Run
from tfdata_course.measure import reading

Batch = tuple[np.ndarray, np.ndarray]

EMPTY_BATCH = Fault(
    "empty-batch",
    "A batch is empty.",
    why="The mean loss of no examples is `nan`, and one `nan` spoils everything it is added to.",
    look="How many batches do you make when the batch size divides the data exactly?",
)
# The shared faults point at tf.data's stages, which this chapter's reader has not met.
_WHERE_TO_LOOK = {
    delivery.MISSING_EXAMPLES: "Try 10 examples in batches of 4. Which rows does each batch get?",
    delivery.REPEATED_EXAMPLES: "Can the same row number be picked twice in one epoch?",
    delivery.WRONG_BATCH_SIZE: "Does each batch start `batch_size` rows after the one before?",
    delivery.WRONG_STEPS: "Follow one image through your code. How often is it standardised?",
    delivery.ORDER_CHANGED: "Which rows does the task want in the first batch?",
    ordering.FROZEN_SHUFFLE: "Is the order drawn anew, with new random numbers, in each epoch?",
    ordering.SHUFFLE_AFTER_BATCH: "Do you reorder the examples, or only the finished batches?",
    ordering.SMALL_SHUFFLE_BUFFER: "The input is sorted by class. Can any row land in any batch?",
}


def pairs(loader: Any, examples: int) -> Iterator[Batch]:
    """One pass over a loader, as copies: it is free to reuse its arrays."""
    if loader is None:
        raise reading.Unusable("It returned `None`. Is a `yield` or a `return` missing?")
    if not isinstance(loader, Iterable) and not hasattr(loader, "__getitem__"):
        kind = type(loader).__name__
        raise reading.Unusable(f"It returned a `{kind}`, which a `for` loop cannot run over.")
    for batch in reading.at_most(2 * examples + 2, loader):
        if not isinstance(batch, tuple | list) or len(batch) != 2:
            raise reading.Unusable(
                f"Looping over it gave a `{type(batch).__name__}`, not an `(images, labels)` pair. "
                "A generator hands over each pair with `yield`."
            )
        yield np.array(batch[0]), np.array(batch[1])


def read(examples: Examples, loader: Any) -> Epoch:
    return examples.epoch(pairs(loader, len(examples)))


def criterion(name: str, rule: Rule) -> Criterion:
    """`rule`, with its findings worded for a Python loader."""

    def reworded(run: Run) -> Finding | None:
        finding = rule(run)
        if finding is None or finding.fault not in _WHERE_TO_LOOK:
            return finding
        return replace(finding, fault=replace(finding.fault, look=_WHERE_TO_LOOK[finding.fault]))

    return Criterion(name, reworded)


def _wrong_sizes(run: Run) -> Finding | None:
    if any(0 in epoch.sizes for epoch in run.epochs):
        sizes = f"{len(run.examples):,} examples and `batch_size={run.batch_size}`"
        return EMPTY_BATCH.found(f"It happened with {sizes}.")
    return delivery.wrong_batch_sizes(run)


def _not_dealt_afresh(run: Run) -> Finding | None:
    before, after = run.epochs[-2:]
    poorly_mixed = ordering.classes_poorly_mixed(after.batch_labels)
    if frozen := ordering.same_order(before.batches, after.batches):
        return poorly_mixed or frozen
    return ordering.batches_keep_members(before.batches, after.batches) or poorly_mixed


EVERY_EXAMPLE_ONCE = criterion(criteria.EVERY_EXAMPLE_ONCE.name, delivery.not_every_example_once)
FULL_BATCHES = criterion(criteria.FULL_BATCHES.name, _wrong_sizes)
DELIVERS_BATCHES = (EVERY_EXAMPLE_ONCE, criteria.LABELS_MATCH, FULL_BATCHES)
ORDER_KEPT = criterion(criteria.ORDER_KEPT.name, delivery.order_changed)
DEALT_AFRESH = criterion("Each epoch deals new, well-mixed batches", _not_dealt_afresh)
