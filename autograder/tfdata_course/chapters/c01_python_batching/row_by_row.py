"""The timed exercise: a loop over rows, against one over batches."""

import functools
from collections.abc import Callable, Iterable
from dataclasses import replace

import numpy as np

from tfdata_course import data
from tfdata_course.chapters.c01_python_batching import loaders
from tfdata_course.chapters.c01_python_batching.loaders import Batch
from tfdata_course.diagnosis import work
from tfdata_course.diagnosis.findings import Finding
from tfdata_course.grading import delivery
from tfdata_course.grading.exercise import Answer, Criterion, Exercise, Rng, SpeedTarget
from tfdata_course.grading.pictures import Bars
from tfdata_course.grading.tracking import Examples, Run
from tfdata_course.grading.workloads import awkward_sizes, for_each
from tfdata_course.measure import reading, timing

Array = np.ndarray


def fast_batches(
    images: Array, labels: Array, order: Array, standardise: Answer, batch_size: int
) -> Iterable[Batch]:
    batch_images, batch_labels = [], []
    for row in order:
        batch_images.append(standardise(images[row]))
        batch_labels.append(labels[row])
        if len(batch_labels) == batch_size:
            yield np.stack(batch_images), np.array(batch_labels)
            batch_images, batch_labels = [], []
    if batch_labels:
        yield np.stack(batch_images), np.array(batch_labels)


@functools.cache
def _thumbnails() -> Batch:
    """Small rows, so that the cost of a call dwarfs the arithmetic on any machine."""
    images, labels = data.fashion_mnist()
    return images.reshape(-1, 14, 2, 14, 2).mean((2, 4), dtype=np.float32), labels


def _standardise(images: Array) -> Array:
    images = np.asarray(images)
    if images.shape[-2:] != (14, 14):
        raise ValueError(f"`standardise` takes 14×14 images, but was given shape {images.shape}")
    centred = images - images.mean((-2, -1), keepdims=True)
    return centred / centred.std((-2, -1), keepdims=True)


@for_each(awkward_sizes(100, 400))
def _in_a_given_order(answer: Answer, rng: Rng, count: int, batch_size: int) -> Run:
    chosen = rng.choice(len(_thumbnails()[1]), count, replace=False)
    images, labels = (array[chosen] for array in _thumbnails())
    order = rng.permutation(count)
    examples, calls = Examples(images[order], labels[order]), []

    def standardise(given: Array) -> Array:
        made = _standardise(given)
        calls.append(made.size // (14 * 14))
        for before, after in zip(
            *(np.reshape(a, (-1, 14, 14)) for a in (given, made)), strict=True
        ):
            examples.note("standardise", before, after)
        return made

    epoch = loaders.read(examples, answer(images, labels, order, standardise, batch_size))
    return examples.run([epoch], batch_size, calls=len(calls), standardised=sum(calls))


def _one_epoch_of_thumbnails(function: Callable[..., Iterable[Batch]], rng: Rng) -> float:
    images, labels = (array.copy() for array in _thumbnails())
    order = rng.permutation(len(labels))

    def epoch() -> None:
        for _ in reading.at_most(len(labels), function(images, labels, order, _standardise, 128)):
            pass

    return timing.stopwatch(epoch)


_ROW_BY_ROW = replace(
    work.UNVECTORIZED_MAP, look="Could one call of `standardise` deal with a whole batch?"
)


def _row_by_row(seen: Run) -> Finding | None:
    if len(seen.examples) < seen.batch_size:  # too few to tell calls from examples
        return None
    finding = work.called_per_example("standardise", seen.facts.calls, len(seen.examples))
    return finding and replace(finding, fault=_ROW_BY_ROW)


def _not_once_each(seen: Run) -> Finding | None:
    if finding := delivery.wrong_steps(seen, ["standardise"]):
        return finding
    if seen.facts.standardised <= len(seen.examples):
        return None
    return delivery.WRONG_STEPS.found(
        f"`standardise` was given {seen.facts.standardised:,} images, "
        f"and there are only {len(seen.examples):,}."
    )


def _images_standardised(seen: Run) -> Bars:
    counts = {"examples": len(seen.examples), "given to standardise": seen.facts.standardised}
    return Bars("Each example should be standardised once.", counts, "images in one epoch")


def _calls_made(seen: Run) -> Bars:
    return Bars(
        "How often your loader called `standardise`, beside what it delivered.",
        {
            "examples": len(seen.epochs[0].ids),
            "batches": len(seen.epochs[0].sizes),
            "calls": seen.facts.calls,
        },
        "in one epoch",
    )


PER_ROW_LOOP = Exercise(
    id="per_row_loop",
    title="One row at a time",
    starter=fast_batches,
    workload=_in_a_given_order,
    correctness=[
        *loaders.DELIVERS_BATCHES,
        loaders.ORDER_KEPT,
        loaders.BATCHES_LAST,
        loaders.reworded(
            Criterion(
                "Each image is standardised once", _not_once_each, picture=_images_standardised
            )
        ),
    ],
    efficiency=[
        SpeedTarget("3× as fast as the starter", _one_epoch_of_thumbnails, 3, evidence=_row_by_row)
    ],
    picture=_calls_made,
    hints=[
        "A NumPy call costs about the same for one small image as for a dozen. "
        "How many calls does this loader make in an epoch?",
        "Loop over batches, not rows. If `rows` is an array of row numbers, "
        "`images[rows]` is a whole batch.",
        "Cut `order` into pieces of `batch_size`, and yield `standardise(images[rows])` "
        "with `labels[rows]` for each.",
    ],
    explanation="The arithmetic is the same, but Python now asks for it once a batch at most, and "
    "the loop over the rows runs in NumPy's compiled code. Chapter 5 plays this trick on `map`.",
)
