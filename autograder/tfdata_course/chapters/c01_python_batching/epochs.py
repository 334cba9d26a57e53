"""Exercises on what a loader owes each epoch: every example, with its label, in a new order."""

import math
from collections.abc import Iterable, Iterator

import numpy as np

from tfdata_course.chapters.c01_python_batching import loaders
from tfdata_course.chapters.c01_python_batching.loaders import Batch
from tfdata_course.diagnosis import sources
from tfdata_course.diagnosis.findings import Fault, Finding
from tfdata_course.grading import criteria, views, workloads
from tfdata_course.grading.exercise import Answer, Criterion, Exercise, Rng
from tfdata_course.grading.pictures import ClassGrid
from tfdata_course.grading.tracking import Examples, Run
from tfdata_course.grading.workloads import awkward_sizes, for_each
from tfdata_course.measure import reading

Array = np.ndarray


def _arrays(examples: Examples) -> Batch:
    return examples.features.copy(), examples.labels.copy()


def batches(images: Array, labels: Array, batch_size: int) -> Iterable[Batch]:
    raise NotImplementedError


@for_each(awkward_sizes(100, 400))
def _in_order(answer: Answer, rng: Rng, count: int, batch_size: int) -> Run:
    examples = workloads.fashion(rng, count, by_class=True)
    epoch = loaders.read(examples, answer(*_arrays(examples), batch_size))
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


@for_each(awkward_sizes(400, 1500))
def _called_each_epoch(answer: Answer, rng: Rng, count: int, batch_size: int) -> Run:
    examples = workloads.fashion(rng, count, by_class=True)
    (images, labels), own_rng = _arrays(examples), rng.spawn(1)[0]
    epochs = [loaders.read(examples, answer(images, labels, batch_size, own_rng)) for _ in range(2)]
    disturbed = (images != examples.features).any((1, 2)) | (labels != examples.labels)
    return examples.run(epochs, batch_size, rows_disturbed=int(disturbed.sum()))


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
        Criterion("The arrays you were given are unchanged", _input_changed),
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


@for_each(awkward_sizes(100, 400))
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

    reported = reading.require_number(answer(mean_loss, *_arrays(examples), batch_size))
    true = float(_losses(examples.features, examples.labels).mean())
    return examples.run([examples.epoch(scored)], batch_size, reported=reported, true=true)


def _wrong_mean(seen: Run) -> Finding | None:
    if math.isclose(seen.facts.reported, seen.facts.true, rel_tol=1e-5):
        return None
    return _WRONG_MEAN.found(
        f"It gave {seen.facts.reported:.6g}, and the mean loss of all {len(seen.examples):,} "
        f"examples is {seen.facts.true:.6g}."
    )


LOST_LAST_BATCH = Exercise(
    id="lost_last_batch",
    title="A score that depends on the batch size",
    starter=evaluate,
    workload=_evaluations,
    correctness=[
        *loaders.DELIVERS_BATCHES,
        Criterion("Every example counts equally in the result", _wrong_mean),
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


@for_each(awkward_sizes(400, 1000))
def _looped_over(answer: Answer, rng: Rng, count: int, batch_size: int) -> Run:
    examples = workloads.fashion(rng, count, by_class=True)
    loader = answer(*_arrays(examples), batch_size, rng.spawn(1)[0])
    epochs = [loaders.read(examples, loader) for _ in range(2)]
    next(loaders.pairs(loader, count), None)
    return examples.run([*epochs, loaders.read(examples, loader)], batch_size)


def _does_not_start_over(run: Run) -> Finding | None:
    first, second, third = (len(epoch.ids) for epoch in run.epochs)
    if first and not second:
        return sources.EXHAUSTED_GENERATOR.found(
            f"Epoch 1 had {first:,} examples, and epoch 2 had none."
        )
    if third < second == first:
        return _RESUMES.found(
            f"After a loop that stopped at its first batch, epoch 3 had {third:,} of {first:,}."
        )
    return None


SPENT_GENERATOR = Exercise(
    id="spent_generator",
    title="A loader that works once",
    starter=make_loader,
    workload=_looped_over,
    correctness=[
        Criterion("Every loop starts a whole new epoch", _does_not_start_over),
        loaders.EVERY_EXAMPLE_ONCE.after(_does_not_start_over),
        criteria.LABELS_MATCH,
        loaders.FULL_BATCHES,
        loaders.DEALT_AFRESH.after(_does_not_start_over),
    ],
    picture=views.examples_by_epoch,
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
