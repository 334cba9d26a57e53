"""The exercise on a loader that can be looped over again and again."""

import math
from collections.abc import Iterable, Iterator

import numpy as np

from tfdata_course.chapters.c01_python_batching import loaders
from tfdata_course.chapters.c01_python_batching.loaders import Batch
from tfdata_course.diagnosis import sources
from tfdata_course.diagnosis.findings import Fault, Finding
from tfdata_course.grading import criteria, workloads
from tfdata_course.grading.exercise import Answer, Criterion, Exercise, Rng
from tfdata_course.grading.pictures import Bars, Points
from tfdata_course.grading.tracking import Run
from tfdata_course.grading.workloads import awkward_sizes, for_each

Array = np.ndarray


def make_loader(images: Array, labels: Array, batch_size: int, rng: Rng) -> Iterable[Batch]:
    def one_epoch() -> Iterator[Batch]:
        order = rng.permutation(len(labels))
        for start in range(0, len(order), batch_size):
            rows = order[start : start + batch_size]
            yield images[rows], labels[rows]

    return one_epoch()


_RESUMES = Fault(
    "loader-resumes",
    "A new loop carries on where the last one stopped.",
    why="One look at a batch, to check its shape, then costs the next epoch some examples.",
    look="Where is the position kept: in the loader, or in something made for each loop?",
)


_ORDER_REUSED = Fault(
    "order-reused",
    "A loop starts in the same order as an earlier one.",
    why="The batches that have been seen already are then dealt again, unshuffled.",
    look="When is the new order drawn? The code after a loop's last `yield` may never run.",
)
# For each whole epoch, the loops just before it, as the number of batches at which each stops.
_EARLY_STOPS = [[], [], [1], [], [3], [], [1, 1], [], [], [], [], []]


@for_each(lambda rng: [(*size, n == 1) for n, size in enumerate(awkward_sizes(400, 1200)(rng))])
def _looped_over(answer: Answer, rng: Rng, count: int, batch_size: int, peek_first: bool) -> Run:
    examples = workloads.fashion(rng, count, by_class=True)
    loader = answer(*loaders.arrays(examples), batch_size, rng.spawn(1)[0])
    epochs, loops, orders = [], [], []
    schedule = _EARLY_STOPS[2:] if peek_first else _EARLY_STOPS
    if count < batch_size:  # loops are cheap here, so outlast a stock of a hundred epochs
        schedule = [*schedule, [1] * 100]
    for stops in schedule:
        for stop in stops:
            loops.append(loaders.read(examples, loader, stop))
        epochs.append(loaders.read(examples, loader))
        loops.append(epochs[-1])
    openings = [loop.batches[0] if loop.sizes else [] for loop in loops]
    if count < batch_size:
        small = answer(*loaders.four_rows(examples), 3, rng.spawn(1)[0])
        orders = loaders.count_orders(lambda: small)
    return examples.run(epochs, batch_size, openings=openings, orders=orders)


def _does_not_start_over(run: Run) -> Finding | None:
    lengths = [len(epoch.ids) for epoch in run.epochs]
    most = max(lengths)
    if lengths[0] and not lengths[-1]:
        return sources.EXHAUSTED_GENERATOR.found(
            f"Epoch 1 had {lengths[0]:,} examples, and epoch {lengths.index(0) + 1} had none."
        )
    if min(lengths) < most == len(run.examples):
        return _RESUMES.found(
            f"After a loop that stopped early, epoch {lengths.index(min(lengths)) + 1} had "
            f"{min(lengths):,} of {most:,} examples."
        )
    return None


def _reused_opening(run: Run) -> tuple[int, int] | None:
    """Two loops with one first batch, if it is too long for that to be chance."""
    loops: dict[tuple[int, ...], int] = {}
    for number, opening in enumerate(run.facts.openings):
        earlier = loops.setdefault(tuple(opening), number)
        if earlier != number and math.perm(len(run.examples), len(set(opening))) > 1e15:
            return earlier, number
    return None


def _order_reused(run: Run) -> Finding | None:
    if not (loops := _reused_opening(run)):
        return None
    return _ORDER_REUSED.found(
        f"Counting those that stopped early, loops {loops[0] + 1} and {loops[1] + 1} began with "
        "the very same batch."
    )


def _first_batches(run: Run) -> Points:
    openings = {number + 1: run.facts.openings[number] for number in _reused_opening(run) or ()}
    return Points(
        "The rows in the first batch of two loops. They should have nothing to do with each other.",
        {f"loop {number}": (rows, [number] * len(rows)) for number, rows in openings.items()},
        "row",
        "loop",
    )


def _epoch_lengths(run: Run) -> Bars:
    lengths = [len(epoch.ids) for epoch in run.epochs]
    shown = sorted({0, 1, 2, lengths.index(min(lengths))})
    counts = {f"epoch {number + 1}": lengths[number] for number in shown}
    return Bars("How many examples came in an epoch.", counts, "examples", len(run.examples))


def _stale_epochs(run: Run) -> Finding | None:
    return _does_not_start_over(run) or loaders.FULLY_SHUFFLED.rule(run)


SPENT_GENERATOR = Exercise(
    id="spent_generator",
    title="A loader that works once",
    starter=make_loader,
    workload=_looped_over,
    correctness=[
        Criterion("Every loop starts a whole new epoch", _does_not_start_over),
        loaders.EVERY_EXAMPLE_ONCE.after(_does_not_start_over),
        criteria.LABELS_MATCH,
        loaders.SAME_TYPES,
        loaders.FULL_BATCHES,
        loaders.DEALT_AFRESH.after(_does_not_start_over),
        loaders.FULLY_SHUFFLED.after(_does_not_start_over),
        Criterion(
            "Even a loop that stops early has an order of its own",
            _order_reused,
            picture=_first_batches,
        ).after(_stale_epochs),
        loaders.UNBIASED.after(lambda run: _stale_epochs(run) or _order_reused(run)),
    ],
    picture=_epoch_lengths,
    hints=[
        "`one_epoch` is called once, so there is one generator, and the first epoch uses it up. "
        "A list of its batches would last, but would it be shuffled again?",
        "Every `for` loop begins by calling the `__iter__` method of the thing it loops over. "
        "You can define a class inside `make_loader`.",
        "Write a class whose `__iter__` returns `one_epoch()`, and return an instance of it.",
    ],
    explanation="The loader now holds the recipe for an epoch, and each loop gets a generator of "
    "its own to hold the position. A `tf.data.Dataset` and its iterators share the work that way.",
)
