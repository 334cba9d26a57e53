"""Exercises on where `shuffle` goes, and how large its buffer is."""

from collections.abc import Callable

import tensorflow as tf

from tfdata_course.chapters.c03_shuffling import large_input
from tfdata_course.diagnosis import memory
from tfdata_course.diagnosis.findings import Fault, Finding
from tfdata_course.grading import (
    criteria,
    holding,
    shuffling,
    views,
    workloads,
)
from tfdata_course.grading.exercise import Answer, Criterion, Exercise, Rng
from tfdata_course.grading.pictures import Bars
from tfdata_course.grading.tracking import Examples, Run
from tfdata_course.grading.workloads import Dataset, awkward_sizes, for_each
from tfdata_course.measure import reading


def training_batches(examples: Dataset, num_examples: int, batch_size: int) -> Dataset:
    ds = examples.batch(batch_size)
    ds = ds.shuffle(num_examples)
    return ds


_DELIVERS_SHUFFLED = (*criteria.DELIVERS_SHUFFLED, large_input.FULLY_SHUFFLED, criteria.SAME_TYPES)
_SIZES = large_input.with_the_last(awkward_sizes(300, 400))


@for_each(_SIZES)
def _sorted_by_class(answer: Answer, rng: Rng, count: int, batch_size: int, large: bool) -> Run:
    def build(examples: Examples) -> Dataset:
        return answer(examples.dataset, len(examples), batch_size)

    return _three_epochs(build, rng, count, batch_size, large)


def _three_epochs(
    build: Callable[[Examples], Dataset], rng: Rng, count: int, batch_size: int, large: bool
) -> Run:
    examples = workloads.fashion(rng, count, by_class=True)
    opening = large_input.opening(large_input.images(), build, batch_size) if large else None
    return examples.follow(build(examples), batch_size, epochs=3, opening=opening)


SHUFFLE_AFTER_BATCH = Exercise(
    id="shuffle_after_batch",
    title="Batches that never change",
    starter=training_batches,
    workload=_sorted_by_class,
    correctness=_DELIVERS_SHUFFLED,
    picture=views.batch_makeup,
    peek=True,
    hints=[
        "Each stage sees only the elements that the stage before it hands over. "
        "What is one element after `batch`?",
        "`shuffle` reorders elements and never looks inside one. "
        "Where in this pipeline is an element still a single example?",
        "Shuffle `examples` with a buffer of `num_examples`, and batch what comes out.",
    ],
    explanation="`shuffle` now moves single examples, and its buffer holds all of them. "
    "So `batch` cuts a fresh, uniformly random order into new groups in every epoch.",
)


def paired_batches(images: Dataset, labels: Dataset, num_examples: int, batch_size: int) -> Dataset:
    images = images.shuffle(num_examples)
    labels = labels.shuffle(num_examples)
    return tf.data.Dataset.zip(images, labels).batch(batch_size)


@for_each(_SIZES)
def _apart(answer: Answer, rng: Rng, count: int, batch_size: int, large: bool) -> Run:
    def build(examples: Examples) -> Dataset:
        images, labels = map(Dataset.from_tensor_slices, (examples.features, examples.labels))
        return answer(images, labels, len(examples), batch_size)

    return _three_epochs(build, rng, count, batch_size, large)


ZIP_SHUFFLED = Exercise(
    id="zip_shuffled",
    title="Images that lose their labels",
    starter=paired_batches,
    workload=_apart,
    correctness=_DELIVERS_SHUFFLED,
    picture=views.batch_makeup,
    peek=True,
    hints=[
        "`zip` pairs the first with the first and the second with the second. "
        "It knows nothing else about them.",
        "An image and its label can only travel together if they are one element.",
        "Zip the two while they are still in their original order, then shuffle once.",
    ],
    explanation="Once an image and its label are one element, no later stage can part them. "
    "Two shuffles with one seed also line up, but only until someone edits or reads one alone.",
)


def mixed_batches(paths: Dataset, load: Answer, num_examples: int, batch_size: int) -> Dataset:
    ds = paths.map(load)
    ds = ds.shuffle(100)  # more images than this do not fit in memory
    return ds.batch(batch_size)


_MOST_HELD, _COUNTED_BATCH_SIZE = 150, 16  # as the task states them
_IMAGES_PILE_UP = Fault(
    "images-pile-up",
    "Too many loaded images wait in memory.",
    why="Every stage after `load` holds whole images, and what they hold adds up.",
    look="After `batch`, a buffer's size counts batches. And a `cache` keeps everything.",
    severity="warning",
)


def _path_counts(rng: Rng) -> list[tuple[int, ...]]:
    """Few, because every load is a call into Python."""
    uneven, again, (_, size), short, _ = awkward_sizes(200, 200)(rng)
    counted = 15 * _COUNTED_BATCH_SIZE + 1, _COUNTED_BATCH_SIZE
    return [uneven, again, (3 * size, size), short, counted]


@for_each(large_input.with_the_last(_path_counts))
def _sorted_paths(answer: Answer, rng: Rng, count: int, batch_size: int, last: bool) -> Run:
    loads = []

    def count_load(example: int) -> float:
        loads.append(example)
        return 0.0

    paths, load = workloads.fashion_files(rng, count, by_class=True, delay=count_load)
    dataset = answer(paths.dataset, load, count, batch_size)
    epochs = [paths.read(dataset) for _ in range(2)]
    held = holding.most_held(_untuned(dataset), lambda: len(loads), count) if last else 0
    if not last or held > _MOST_HELD:  # it would load the whole of a large input too
        return paths.run(epochs, batch_size, dataset, opening=None, held=held)
    many, load_many = large_input.files()
    opening = large_input.opening(
        many, lambda each: answer(each.dataset, load_many, len(each), batch_size), batch_size
    )
    return paths.run(epochs, batch_size, dataset, opening=opening, held=held)


def _untuned(dataset: Dataset) -> Dataset:
    """What AUTOTUNE holds depends on the machine, and is not the learner's choice."""
    options = tf.data.Options()
    options.autotune.enabled = False
    options.experimental_optimization.inject_prefetch = False
    return reading.with_threads(dataset, 1).with_options(options)


def _images_held(run: Run) -> Finding | None:
    if run.facts.held <= _MOST_HELD:
        return None
    in_shuffles = sum(
        shuffling.buffer(stage)
        for stage in run.pipeline.find("shuffle")
        if any(earlier.runs_python for earlier in stage.walk())
    )
    fault = memory.SHUFFLE_MEMORY if in_shuffles > _MOST_HELD else _IMAGES_PILE_UP
    held = min(run.facts.held, len(run.examples))
    return fault.found(
        f"With {len(run.examples):,} images in batches of {run.batch_size}, {held:,} were in "
        "memory at once."
    )


def _held_and_allowed(run: Run) -> Bars:
    held = {"yours": min(run.facts.held, len(run.examples)), "allowed": _MOST_HELD}
    return Bars("The most loaded images that waited in memory at once.", held, "images")


TINY_BUFFER = Exercise(
    id="tiny_buffer",
    title="A buffer too small for sorted data",
    starter=mixed_batches,
    workload=_sorted_paths,
    correctness=(*_DELIVERS_SHUFFLED, criteria.applies("load")),
    efficiency=[
        Criterion(
            "No more than about 100 loaded images wait in memory",
            _images_held,
            picture=_held_and_allowed,
        )
    ],
    picture=views.positions,
    peek=True,
    hints=[
        "The first example out of a buffer of 100 is one of the first 100 in. "
        "Sorted data needs a buffer as large as the data. What makes that too expensive here?",
        "A buffer costs its length times the size of one element. Where are the elements smallest?",
        "Shuffle all `num_examples` paths, then map `load`.",
    ],
    explanation="A path is a few dozen bytes, so a buffer can hold every one. The order is settled "
    "before any image exists, and each image is loaded only when its turn comes.",
)
