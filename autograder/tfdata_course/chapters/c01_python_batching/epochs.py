"""Exercises on what a loader owes each epoch: every example, with its label, in a new order."""

import math
from collections.abc import Iterable

import numpy as np

from tfdata_course.chapters.c01_python_batching import loaders
from tfdata_course.chapters.c01_python_batching.loaders import Batch
from tfdata_course.diagnosis.findings import Fault, Finding
from tfdata_course.grading import views, workloads
from tfdata_course.grading.exercise import Answer, Criterion, Exercise, Rng, first
from tfdata_course.grading.pictures import Bars, ClassGrid
from tfdata_course.grading.tracking import Run
from tfdata_course.grading.workloads import awkward_sizes, for_each
from tfdata_course.measure import reading

Array = np.ndarray

_EPOCHS = 12  # enough to show a few orders in rotation, or a row that never moves


def _sizes(rng: Rng) -> list[tuple[int, ...]]:
    return [*awkward_sizes(100, 1100)(rng), (40, 40), (5, 1), (1, 3)]


def batches(images: Array, labels: Array, batch_size: int) -> Iterable[Batch]:
    raise NotImplementedError


@for_each(lambda rng: [(*size, number == 0) for number, size in enumerate(_sizes(rng))])
def _in_order(answer: Answer, rng: Rng, count: int, batch_size: int, by_class: bool) -> Run:
    # Sorted input makes the clearest picture, but would hide an answer that sorts.
    examples = workloads.fashion(rng, count, by_class=by_class)
    epoch = loaders.read(examples, answer(*loaders.arrays(examples), batch_size))
    return examples.run([epoch], batch_size)


def _wanted_and_made(run: Run) -> ClassGrid:
    starts = range(0, len(run.examples), run.batch_size)
    wanted = [run.examples.labels[start : start + run.batch_size].tolist() for start in starts]
    return ClassGrid(
        "Each column is a batch, each cell an example and each colour a class.",
        {"wanted": wanted, "yours": run.epochs[0].batch_labels},
    )


WRITE_BATCHER = Exercise(
    id="write_batcher",
    title="Your first loader",
    starter=batches,
    workload=_in_order,
    correctness=[*loaders.DELIVERS_BATCHES, loaders.ORDER_KEPT],
    picture=_wanted_and_made,
    hints=[
        "With 10 examples and batches of 4, at which rows do the batches start? "
        "`range` takes a third argument, the step.",
        "A slice that runs past the end of an array just stops there, "
        "so the short batch needs no code of its own.",
        "For each `start` in `range(0, len(labels), batch_size)`, `yield` the slice from `start` "
        "to `start + batch_size` of both arrays.",
    ],
    explanation="A batch starts at every `batch_size`-th row, for as long as there is a row to "
    "start at. So the leftovers get a batch of their own, and an exact fit gets no empty one.",
)


def shuffled_batches(images: Array, labels: Array, batch_size: int, rng: Rng) -> Iterable[Batch]:
    images = rng.permutation(images)
    labels = rng.permutation(labels)
    for start in range(0, len(labels), batch_size):
        yield images[start : start + batch_size], labels[start : start + batch_size]


_INPUT_CHANGED = Fault(
    "input-changed",
    "The caller's arrays were changed.",
    why="Anything else that goes by row number, such as a list of file names, is now wrong.",
    look="`rng.shuffle` works in place. What could you shuffle in place of the data?",
)


@for_each(awkward_sizes(400, 1200))
def _called_each_epoch(answer: Answer, rng: Rng, count: int, batch_size: int) -> Run:
    examples = workloads.fashion(rng, count, by_class=True)
    (images, labels), own_rng = loaders.arrays(examples), rng.spawn(1)[0]
    epochs, disturbed = [], np.zeros(count, bool)
    for _ in range(_EPOCHS):
        epochs.append(loaders.read(examples, answer(images, labels, batch_size, own_rng)))
        disturbed |= (images != examples.features).any((1, 2)) | (labels != examples.labels)
    unfinished = loaders.pairs(answer(images, labels, batch_size, own_rng), count)
    next(unfinished, None)
    disturbed |= (images != examples.features).any((1, 2)) | (labels != examples.labels)
    orders = []
    if count < batch_size:
        orders = loaders.count_orders(lambda: answer(*loaders.four_rows(examples), 3, own_rng))
    return examples.run(epochs, batch_size, rows_disturbed=int(disturbed.sum()), orders=orders)


def _input_changed(run: Run) -> Finding | None:
    if not run.facts.rows_disturbed:
        return None
    return _INPUT_CHANGED.found(
        f"{run.facts.rows_disturbed:,} of {len(run.examples):,} rows differ."
    )


SHUFFLED_APART = Exercise(
    id="shuffled_apart",
    title="A sandal called a coat",
    starter=shuffled_batches,
    workload=_called_each_epoch,
    correctness=[
        *loaders.DELIVERS_BATCHES,
        loaders.DEALT_AFRESH,
        loaders.FULLY_SHUFFLED,
        loaders.UNBIASED,
        Criterion("The arrays you were given are unchanged", _input_changed, picture=views.nothing),
    ],
    picture=views.batch_makeup,
    hints=[
        "How many random orders does this function draw? How many does it need?",
        "`rng.permutation(n)` gives the row numbers below `n` in random order, "
        "and `images[rows]` picks out those rows.",
        "Draw one `order`, cut that into batches, and index both arrays with each piece.",
    ],
    explanation="Only a row number ties an image to its label. You shuffle the row numbers, once "
    "an epoch, and look up both arrays with them, so the tie holds and the data never moves.",
)


def evaluate(mean_loss: Answer, images: Array, labels: Array, batch_size: int) -> float:
    losses = []
    for step in range(len(labels) // batch_size):
        rows = slice(step * batch_size, (step + 1) * batch_size)
        losses.append(mean_loss(images[rows], labels[rows]))
    return sum(losses) / len(losses)


_WRONG_MEAN = Fault(
    "wrong-mean",
    "The result is not the mean over the examples.",
    why="A score that moves with the batch size cannot be compared with anyone else's.",
    look="A batch of 3 and a batch of 30 each give you one number. Should they count the same?",
)


def _losses(images: Array, labels: Array) -> Array:
    """The squared error of a model that guesses the class from the brightness: a poor one."""
    return (images.mean((1, 2)) / 16 - labels) ** 2


@for_each(_sizes)
def _evaluations(answer: Answer, rng: Rng, count: int, batch_size: int) -> Run:
    examples = workloads.fashion(rng, count, by_class=True)
    scored: list[Batch] = []

    def mean_loss(images: Array, labels: Array) -> float:
        images, labels = np.array(images), np.array(labels)
        if images.ndim != 3 or images.shape[:1] != labels.shape:
            shapes = f"{images.shape} and {labels.shape}"
            raise ValueError(f"`mean_loss` takes a batch of images and its labels, not {shapes}")
        scored.append((images, labels))
        return float(_losses(images, labels).mean()) if len(labels) else math.nan

    reported = reading.require_number(answer(mean_loss, *loaders.arrays(examples), batch_size))
    true = float(_losses(examples.features, examples.labels).mean())
    return examples.run([examples.epoch(scored)], batch_size, reported=reported, true=true)


def _wrong_mean(seen: Run) -> Finding | None:
    if math.isclose(seen.facts.reported, seen.facts.true, rel_tol=1e-5):
        return None
    return _WRONG_MEAN.found(
        f"It gave {seen.facts.reported:.6g}, and the mean loss of all {len(seen.examples):,} "
        f"examples is {seen.facts.true:.6g}."
    )


def _wrongly_scored(seen: Run) -> Finding | None:
    return first(each.rule(seen) for each in loaders.DELIVERS_BATCHES)


def _both_means(seen: Run) -> Bars | None:
    means = {"over all the examples": seen.facts.true, "yours": seen.facts.reported}
    return Bars("The mean loss.", means, "loss") if math.isfinite(seen.facts.reported) else None


LOST_LAST_BATCH = Exercise(
    id="lost_last_batch",
    title="A score that depends on the batch size",
    starter=evaluate,
    workload=_evaluations,
    correctness=[
        *loaders.DELIVERS_BATCHES,
        Criterion(
            "Every example counts equally in the result", _wrong_mean, picture=_both_means
        ).after(_wrongly_scored),
    ],
    picture=_wanted_and_made,
    hints=[
        "With 10 examples and batches of 4, how many times does the loop run? "
        "Which rows does `mean_loss` never see?",
        "Once the short batch is in, a plain average of the batches' means gives each of its "
        "examples too large a vote.",
        "Add up each batch's mean times its length, and divide by the number of examples.",
    ],
    explanation="A mean times its count is a sum, and sums can be added however the data was cut. "
    "One division at the end gives every example the same weight, at any batch size.",
)
