"""Reading a plain Python loader, and the shared rules worded for one."""

import itertools
import time
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from tfdata_course.diagnosis import ordering
from tfdata_course.diagnosis.findings import Fault, Finding
from tfdata_course.grading import chance, criteria, delivery, shuffling, views
from tfdata_course.grading.exercise import Criterion, first
from tfdata_course.grading.pictures import Bars
from tfdata_course.grading.tracking import Epoch, Examples, Run
from tfdata_course.measure import reading

Batch = tuple[np.ndarray, np.ndarray]

EMPTY_BATCH = Fault(
    "empty-batch",
    "A batch is empty.",
    why="The mean loss of no examples is `nan`, and one `nan` spoils everything it is added to.",
    look="How many batches do you make when the batch size divides the data exactly?",
)
_BATCH_OVERWRITTEN = Fault(
    "batch-overwritten",
    "A batch changes after it has been handed over.",
    why="Whoever keeps it, in a list or a prefetch buffer, finds other examples in it later.",
    look="Do you fill the same array again for the next batch?",
)
_BIASED_SHUFFLE = Fault(
    "biased-shuffle",
    "Some orders are more likely than others.",
    why="Certain examples then favour certain places, in every epoch.",
    look="A shuffle by swaps is easy to get slightly wrong. Which method of `rng` is fair?",
)
# The shared faults point at tf.data's stages, which this chapter's reader has not met.
_WHERE_TO_LOOK = {
    delivery.MISSING_EXAMPLES: "Try 10 examples in batches of 4. Which rows does each batch get?",
    delivery.REPEATED_EXAMPLES: "Can the same row number be picked twice in one epoch?",
    delivery.WRONG_BATCH_SIZE: "Does each batch start `batch_size` rows after the one before?",
    delivery.WRONG_STEPS: "Follow one image through your code. How often is it standardised?",
    delivery.ORDER_CHANGED: "Which rows does the task want in the first batch?",
    delivery.WRONG_TYPE: "Do you convert the labels, or copy them into an array of another type?",
    shuffling.PARTIAL_SHUFFLE: "Could any row come first? Could any come last?",
    ordering.WEAK_RESHUFFLE: "Does each epoch draw a whole new order, or reuse an earlier one?",
    ordering.FROZEN_SHUFFLE: "Is the order drawn anew, with new random numbers, in each epoch?",
    ordering.SHUFFLE_AFTER_BATCH: "Do you reorder the examples, or only the finished batches?",
    ordering.SMALL_SHUFFLE_BUFFER: "The input is sorted by class. Can any row land in any batch?",
}


def arrays(examples: Examples) -> Batch:
    return examples.features.copy(), examples.labels.copy()


def pairs(loader: Any, examples: int) -> Iterator[Batch]:
    """One pass over a loader, as it hands them over."""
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
        yield np.asarray(batch[0]), np.asarray(batch[1])


@dataclass(frozen=True)
class _LoaderEpoch(Epoch):
    overwritten: int = 0  # batches that had changed by the end of the pass


def read(examples: Examples, loader: Any, stop: int | None = None) -> Epoch:
    """A pass, or its first `stop` batches, each as it was on arrival."""
    batches = itertools.islice(pairs(loader, len(examples)), stop)
    kept = [(batch, (batch[0].copy(), batch[1].copy())) for batch in batches]
    epoch = examples.epoch(copy for _, copy in kept)
    changed = sum(
        any(now.tobytes() != was.tobytes() for now, was in zip(*both, strict=True)) for both in kept
    )
    return _LoaderEpoch(**vars(epoch), overwritten=changed)


def four_rows(examples: Examples) -> Batch:
    """Labelled with their row numbers."""
    return examples.features[:4].copy(), np.arange(4, dtype=examples.labels.dtype)


def count_orders(epoch: Callable[[], Any]) -> list[int]:
    """How often each order of `four_rows` comes, in 6,000 epochs or as many as 2 seconds allow."""
    seen: Counter[tuple[int, ...]] = Counter()
    deadline = time.monotonic() + 2
    while seen.total() < 6000 and time.monotonic() < deadline:
        seen[tuple(n for _, labels in pairs(epoch(), 4) for n in labels.ravel().tolist())] += 1
    return [seen[order] for order in itertools.permutations(range(4))]


def _biased(run: Run) -> Finding | None:
    if not (counts := run.facts.orders) or not chance.unequal(counts):
        return None
    return _BIASED_SHUFFLE.found(
        f"Four examples have 24 orders. In {sum(counts):,} epochs one came {max(counts):,} times, "
        f"and another {min(counts):,}."
    )


def _order_counts(run: Run) -> Bars:
    counts = run.facts.orders
    shown = {"commonest order": max(counts), "rarest order": min(counts)}
    return Bars("How often two orders of four examples came.", shown, "epochs", sum(counts) / 24)


def _overwritten(run: Run) -> Finding | None:
    for epoch in run.epochs:
        if isinstance(epoch, _LoaderEpoch) and epoch.overwritten:
            return _BATCH_OVERWRITTEN.found(
                f"By the end of the epoch, {epoch.overwritten:,} of its {len(epoch.sizes):,} "
                "batches no longer held what they came with."
            )
    return None


def reworded(criterion: Criterion) -> Criterion:
    """With its findings worded for a Python loader."""

    def rule(run: Run) -> Finding | None:
        finding = criterion.rule(run)
        if finding is None or finding.fault not in _WHERE_TO_LOOK:
            return finding
        return replace(finding, fault=replace(finding.fault, look=_WHERE_TO_LOOK[finding.fault]))

    return replace(criterion, rule=rule)


def _wrong_sizes(run: Run) -> Finding | None:
    if any(0 in epoch.sizes for epoch in run.epochs):
        sizes = f"{len(run.examples):,} examples and `batch_size={run.batch_size}`"
        return EMPTY_BATCH.found(f"It happened with {sizes}.")
    return delivery.wrong_batch_sizes(run)


def _not_dealt_afresh(run: Run) -> Finding | None:
    before, after = run.epochs[:2]
    poorly_mixed = first(ordering.classes_poorly_mixed(epoch.batch_labels) for epoch in run.epochs)
    # Two epochs of a handful of examples can agree by chance, so those get a single comparison.
    compared = run.epochs if len(run.examples) > run.batch_size else [before, after]
    in_turn = itertools.pairwise(epoch.batches for epoch in compared)
    if frozen := first(itertools.starmap(ordering.same_order, in_turn)):
        return poorly_mixed or frozen
    intact = set(map(frozenset, before.batches)) == set(map(frozenset, after.batches))
    fault = ordering.SHUFFLE_AFTER_BATCH if intact else ordering.WEAK_RESHUFFLE
    return ordering.batches_keep_members(before.batches, after.batches, fault) or poorly_mixed


def _left_in_place(run: Run) -> Finding | None:
    """A few rows left out of the shuffle, such as the short batch's, move no statistic."""
    count = len(run.examples)
    if count * (run.batch_size / count) ** (len(run.epochs) - 1) > 1e-9:
        return None
    places = (
        {(example, number) for number, batch in enumerate(epoch.batches) for example in batch}
        for epoch in run.epochs
    )
    if not (stuck := set.intersection(*places)):
        return None
    return shuffling.PARTIAL_SHUFFLE.found(
        f"{len(stuck):,} of {count:,} examples came in the same batch, counting from the first, "
        f"in all {len(run.epochs)} epochs."
    )


def _not_fully_shuffled(run: Run) -> Finding | None:
    if delivery.not_every_example_once(run):
        return None
    return shuffling.not_fully_shuffled(run) or shuffling.too_orderly(run) or _left_in_place(run)


EVERY_EXAMPLE_ONCE = reworded(criteria.EVERY_EXAMPLE_ONCE)
FULL_BATCHES = reworded(replace(criteria.FULL_BATCHES, rule=_wrong_sizes))
SAME_TYPES = reworded(criteria.SAME_TYPES)
DELIVERS_BATCHES = (EVERY_EXAMPLE_ONCE, criteria.LABELS_MATCH, SAME_TYPES, FULL_BATCHES)
BATCHES_LAST = Criterion("A batch stays as it was handed over", _overwritten, picture=views.nothing)
ORDER_KEPT = reworded(criteria.ORDER_KEPT)
DEALT_AFRESH = reworded(
    Criterion(
        "Each epoch deals new, well-mixed batches", _not_dealt_afresh, picture=views.batch_makeup
    )
)
FULLY_SHUFFLED = reworded(replace(criteria.FULLY_SHUFFLED, rule=_not_fully_shuffled)).after(
    DEALT_AFRESH.rule
)
UNBIASED = Criterion("Every order is equally likely", _biased, picture=_order_counts).after(
    lambda run: DEALT_AFRESH.rule(run) or FULLY_SHUFFLED.rule(run)
)
