"""Exercises on where `shuffle` goes, how large its buffer is, and what it must not split."""

from dataclasses import replace

import numpy as np
import tensorflow as tf

from tfdata_course.diagnosis import memory, ordering, splits
from tfdata_course.diagnosis.findings import Fault, Finding
from tfdata_course.grading import criteria, delivery, parts, streams, views, workloads
from tfdata_course.grading.exercise import Answer, Criterion, Exercise, Rng
from tfdata_course.grading.parts import Parts
from tfdata_course.grading.pictures import Bars, Points
from tfdata_course.grading.tracking import Run
from tfdata_course.grading.workloads import Dataset, awkward_sizes, for_each


def training_batches(examples: Dataset, num_examples: int, batch_size: int) -> Dataset:
    ds = examples.batch(batch_size)
    ds = ds.shuffle(num_examples)
    return ds


# The last is several times the buffer of 1,000 that gets copied from tutorials.
@for_each(awkward_sizes(400, 4500))
def _sorted_by_class(answer: Answer, rng: Rng, count: int, batch_size: int) -> Run:
    examples = workloads.fashion(rng, count, by_class=True)
    return examples.follow(answer(examples.dataset, count, batch_size), batch_size)


SHUFFLE_AFTER_BATCH = Exercise(
    id="shuffle_after_batch",
    title="Batches that never change",
    starter=training_batches,
    workload=_sorted_by_class,
    correctness=criteria.DELIVERS_SHUFFLED,
    picture=views.batch_makeup,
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


def mixed_batches(paths: Dataset, load: Answer, num_examples: int, batch_size: int) -> Dataset:
    ds = paths.map(load)
    ds = ds.shuffle(100)  # more images than this do not fit in memory
    return ds.batch(batch_size)


@for_each(awkward_sizes(200, 2200))
def _sorted_paths(answer: Answer, rng: Rng, count: int, batch_size: int) -> Run:
    paths, load = workloads.fashion_files(rng, count, by_class=True)
    return paths.follow(answer(paths.dataset, load, count, batch_size), batch_size)


def _images_held(run: Run) -> Finding | None:
    load_order = np.argsort(np.argsort([origin.calls for origin in run.epochs[0].origins], 0), 0)
    # An image loaded k places after its turn means that k others were waiting in memory.
    held = int((load_order.ravel() - np.arange(len(load_order))).max())
    if held <= 100 + run.batch_size:
        return None
    return memory.SHUFFLE_MEMORY.found(f"At least {held:,} loaded images were waiting at once.")


def _how_far_they_moved(run: Run) -> Points:
    ids = run.epochs[0].ids
    return Points(
        "Where each example of the first epoch came from. A full shuffle fills the whole square.",
        {"examples": (np.arange(len(ids)), ids)},
        "position in your epoch",
        "position in the sorted input",
    )


TINY_BUFFER = Exercise(
    id="tiny_buffer",
    title="A buffer too small for sorted data",
    starter=mixed_batches,
    workload=_sorted_paths,
    correctness=(*criteria.DELIVERS_SHUFFLED, criteria.applies("load")),
    efficiency=[Criterion("No more than about 100 loaded images wait in memory", _images_held)],
    picture=_how_far_they_moved,
    hints=[
        "The first example out of a buffer of 100 is one of the first 100 in. "
        "Sorted data needs a buffer as large as the data. What makes that too expensive here?",
        "A buffer costs its length times the size of one element. Where are the elements smallest?",
        "Shuffle all `num_examples` paths, then map `load`.",
    ],
    explanation="A path is a few dozen bytes, so a buffer can hold every one. The order is settled "
    "before any image exists, and each image is loaded only when its turn comes.",
)


def endless_batches(examples: Dataset, num_examples: int, batch_size: int) -> Dataset:
    ds = examples.repeat()
    ds = ds.shuffle(num_examples)
    return ds.batch(batch_size)


_PASSES = 6


@for_each(awkward_sizes(200, 600))
def _stream(answer: Answer, rng: Rng, count: int, batch_size: int) -> Run:
    examples = workloads.fashion(rng, count, by_class=True)
    dataset = answer(examples.dataset, count, batch_size)
    return streams.follow(examples, dataset, batch_size, _PASSES * count // batch_size + _PASSES)


def _passes(run: Run) -> Run:
    """The stream cut into stretches as long as the data."""
    count = len(run.examples)
    starts = range(0, len(run.epochs[0].ids) - count + 1, count)
    parts = [run.epochs[0].part(start, start + count, run.batch_size) for start in starts]
    return replace(run, epochs=parts)


def _passes_blur(run: Run) -> Finding | None:
    ids, count = run.epochs[0].ids, len(run.examples)
    if any(shuffle.find("repeat") for shuffle in run.pipeline.find("shuffle")):
        return ordering.epochs_blur(ids, count)
    return delivery.not_every_example_once(_passes(run))


def _on_passes(criterion: Criterion) -> Criterion:
    def whole_passes(run: Run) -> list[Run]:
        return [cut] if len((cut := _passes(run)).epochs) > 1 and not _passes_blur(run) else []

    return criterion.on(whole_passes)


def _times_seen(run: Run) -> Bars:
    count = len(run.examples)
    times = np.bincount([i for i in run.epochs[0].ids[:count] if i >= 0], minlength=count)
    return views.times_seen(
        f"How often each of the {count} examples came among your stream's first {count}.",
        times,
    )


REPEAT_BEFORE_SHUFFLE = Exercise(
    id="repeat_before_shuffle",
    title="Epochs that blur together",
    starter=endless_batches,
    workload=_stream,
    correctness=[
        streams.NEVER_ENDS,
        streams.EVERY_BATCH_FULL,
        Criterion("Each pass holds every example once", _passes_blur),
        criteria.LABELS_MATCH,
        _on_passes(criteria.NEW_BATCH_MATES),
        _on_passes(criteria.WELL_MIXED),
    ],
    picture=_times_seen,
    hints=[
        "After `repeat`, nothing marks where one pass ends. What refills the shuffle buffer "
        "while examples of the first pass are still waiting in it?",
        "`shuffle` needs to see the end of each pass, so that it empties. `batch` must not see it, "
        "or it hands over a short batch.",
        "Put `repeat` between the other two.",
    ],
    explanation="`shuffle` drains at the end of each pass before `repeat` starts it again, so no "
    "example comes twice before all have come once. `batch` sees one unbroken stream, and fills "
    "the last batch of a pass from the start of the next.",
)


def split(
    examples: Dataset, num_examples: int, num_validation: int, batch_size: int
) -> tuple[Dataset, Dataset]:
    ds = examples.shuffle(num_examples)
    validation = ds.take(num_validation).batch(batch_size)
    training = ds.skip(num_validation).batch(batch_size)
    return training, validation


_LOPSIDED_SPLIT = Fault(
    "lopsided-split",
    "The two parts hold different classes.",
    why="The model is then scored on classes that it hardly trained on.",
    look="The input is sorted by class. What is at the front of it when you cut?",
)


@for_each(parts.in_both_orders(awkward_sizes(400, 1200, under_a_batch=False)))
def _splits(answer: Answer, rng: Rng, count: int, batch_size: int, validation_first: bool) -> Parts:
    examples = workloads.fashion(rng, count, by_class=True)
    held_out = int(count * rng.uniform(0.2, 0.3))
    returned = answer(examples.dataset, count, held_out, batch_size)
    return parts.follow(examples, returned, batch_size, held_out, validation_first)


def _not_a_partition(seen: Parts) -> Finding | None:
    for epoch in seen.validation.epochs:
        if len(epoch.ids) != seen.validation_size:
            sizes = f"It has {len(epoch.ids):,} examples, not {seen.validation_size:,}."
            return splits.WRONG_SPLIT_SIZE.found(sizes)
    return parts.not_shared_out(seen)


def _lopsided(seen: Parts) -> Finding | None:
    sides = [run.epochs[0].labels.tolist() for run in (seen.training, seen.validation)]
    if not ordering.classes_poorly_mixed(sides):
        return None
    share = ordering.largest_class_share(sides[1:])
    return _LOPSIDED_SPLIT.found(
        f"Validation has {len(set(sides[1]))} of the 10 classes; one is {share:.0%} of it."
    )


def _who_was_where(seen: Parts) -> Bars:
    trained, validated = seen.ids()
    return Bars(
        "Where each example turned up over two epochs.",
        {
            "training only": len(trained - validated),
            "validation only": len(validated - trained),
            "both": len(trained & validated),
        },
        "examples",
    )


LEAKY_SPLIT = Exercise(
    id="leaky_split",
    title="A split that leaks",
    starter=split,
    workload=_splits,
    correctness=[
        parts.NO_LEAK,
        Criterion("The two parts share out all the examples", _not_a_partition),
        Criterion("Validation is a fair sample of the classes", _lopsided),
        parts.on_both(criteria.LABELS_MATCH),
        parts.on_both(criteria.FULL_BATCHES),
        parts.on_training(criteria.NEW_BATCH_MATES),
        parts.on_training(criteria.WELL_MIXED),
    ],
    picture=_who_was_where,
    points=3,
    hints=[
        "`training` and `validation` each run `ds` from its start. What does `shuffle` do "
        "every time it is started?",
        "Two shuffles have two jobs here. One decides who goes where, and must never change. "
        "The other orders the training examples, and must change every epoch.",
        "Shuffle with a seed and `reshuffle_each_iteration=False`, cut with `take` and `skip`, "
        "then shuffle the training part again.",
    ],
    explanation="Who goes where is decided once, the same way for both parts and for every epoch. "
    "The shuffle that deals again comes after the cut, so it can only reorder training examples.",
)


def paired_batches(images: Dataset, labels: Dataset, num_examples: int, batch_size: int) -> Dataset:
    images = images.shuffle(num_examples)
    labels = labels.shuffle(num_examples)
    return tf.data.Dataset.zip(images, labels).batch(batch_size)


@for_each(awkward_sizes(300, 3000))
def _apart(answer: Answer, rng: Rng, count: int, batch_size: int) -> Run:
    examples = workloads.fashion(rng, count, by_class=True)
    images, labels = map(Dataset.from_tensor_slices, (examples.features, examples.labels))
    return examples.follow(answer(images, labels, count, batch_size), batch_size)


ZIP_SHUFFLED = Exercise(
    id="zip_shuffled",
    title="Images that lose their labels",
    starter=paired_batches,
    workload=_apart,
    correctness=criteria.DELIVERS_SHUFFLED,
    picture=views.batch_makeup,
    hints=[
        "`zip` pairs the first with the first and the second with the second. "
        "It knows nothing else about them.",
        "An image and its label can only travel together if they are one element.",
        "Zip the two while they are still in their original order, then shuffle once.",
    ],
    explanation="Once an image and its label are one element, no later stage can part them. "
    "Two shuffles with one seed also line up, but only until someone edits or reads one alone.",
)

EXERCISES = [SHUFFLE_AFTER_BATCH, ZIP_SHUFFLED, TINY_BUFFER, REPEAT_BEFORE_SHUFFLE, LEAKY_SPLIT]
