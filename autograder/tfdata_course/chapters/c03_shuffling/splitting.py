"""The exercise on a split that a shuffle must not disturb."""

from dataclasses import dataclass

import numpy as np

from tfdata_course.chapters.c03_shuffling import large_input
from tfdata_course.diagnosis import splits
from tfdata_course.diagnosis.findings import Fault, Finding
from tfdata_course.grading import (
    chance,
    criteria,
    parts,
    shuffling,
    views,
    workloads,
)
from tfdata_course.grading.exercise import Answer, Criterion, Exercise, Rng, first
from tfdata_course.grading.parts import Parts
from tfdata_course.grading.pictures import Bars
from tfdata_course.grading.workloads import Dataset, awkward_sizes, for_each
from tfdata_course.measure import layout, reading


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


@dataclass(frozen=True)
class _Split(Parts):
    large: Parts | None = None  # of a large input: its training part is not read


def _held_out(rng: Rng) -> list[tuple[int, ...]]:
    """About a quarter, a tenth, a whole number of batches, and more than every third example."""
    sizes = awkward_sizes(400, 800, under_a_batch=False)(rng)
    shares = [(rng.uniform(0.2, 0.3), 1), (0.1, 1), (0.2, 0), (0.37, 2)]
    return [
        (count, size, int(count * share) // size * size + over)
        for (count, size), (share, over) in zip(sizes, shares, strict=True)
    ]


def _split_large_input(answer: Answer, batch_size: int) -> Parts:
    examples, held_out = large_input.images(), 500
    returned = answer(examples.dataset, len(examples), held_out, batch_size)
    training, validation = reading.require_two(returned, "training, validation")
    return Parts(
        examples.run([], batch_size, reading.require_dataset(training)),
        examples.follow(validation, batch_size, epochs=1),
        held_out,
    )


@for_each(large_input.with_the_last(parts.in_both_orders(_held_out)))
def _splits(
    answer: Answer,
    rng: Rng,
    count: int,
    batch_size: int,
    held_out: int,
    validation_first: bool,
    large: bool,
) -> _Split:
    examples = workloads.fashion(rng, count, by_class=True)
    returned = answer(examples.dataset, count, held_out, batch_size)
    seen = parts.follow(examples, returned, batch_size, held_out, validation_first)
    return _Split(**vars(seen), large=_split_large_input(answer, batch_size) if large else None)


def _at_both_sizes(seen: _Split) -> list[Parts]:
    return [seen, seen.large] if seen.large else [seen]


def _not_a_partition(seen: Parts) -> Finding | None:
    for epoch in seen.validation.epochs:
        if len(epoch.ids) != seen.validation_size:
            sizes = f"It has {len(epoch.ids):,} examples, not {seen.validation_size:,}."
            return splits.WRONG_SPLIT_SIZE.found(sizes)
    return parts.not_shared_out(seen)


def _labels(seen: Parts) -> tuple[np.ndarray, np.ndarray]:
    """The labels of the input, and of the examples held out."""
    labels, ids = seen.validation.examples.labels, seen.validation.epochs[0].ids
    return labels, labels[[example for example in set(ids) if example >= 0]]


def _cut_while_partly_sorted(seen: Parts) -> Finding | None:
    """One end of a partial shuffle is biased, though often too little for counting to show."""
    source, *stages = layout.upstream(seen.validation.pipeline)
    plain = {"shuffle", "take", "skip", "batch", "cache", "prefetch"}
    examples = seen.validation.examples
    if source.dataset is not examples.dataset or any(stage.name not in plain for stage in stages):
        return None
    reach = sum(map(shuffling.buffer, layout.named(stages, "shuffle")))
    if not 0 < reach < 0.9 * len(examples):
        return None
    return _LOPSIDED_SPLIT.found(
        f"A buffer of {reach:,} leaves {len(examples):,} examples partly sorted when you cut."
    )


def _lopsided(seen: Parts) -> Finding | None:
    labels, held_out = _labels(seen)
    # The input is sorted, so a bias shows most clearly in all the classes from one onwards.
    groups = [(c, c) for c in range(10)] + [(c, 9) for c in range(1, 9)]
    shares = (
        ((low <= held_out) & (held_out <= high), np.mean((low <= labels) & (labels <= high)))
        for low, high in groups
    )
    if not any(chance.wrong_share(hits, float(share)) for hits, share in shares):
        return _cut_while_partly_sorted(seen)
    counts = np.bincount(held_out, minlength=10)
    return _LOPSIDED_SPLIT.found(
        f"Of {len(held_out):,} examples held out from {len(labels):,}, class {counts.argmax()} has "
        f"{counts.max()} and class {counts.argmin()} has {counts.min()}."
    )


def _classes_held_out(seen: Parts) -> Bars:
    _, held_out = _labels(seen)
    counts = {f"class {c}": int((held_out == c).sum()) for c in range(10)}
    caption = "The classes in your validation set. A fair sample has about a tenth of each."
    return Bars(caption, counts, "examples", target=len(held_out) / 10)


def _reshuffle_too_small(seen: Parts) -> Finding | None:
    count = len(seen.training.examples) - seen.validation_size
    return shuffling.reshuffle_too_small(seen.training.pipeline, count)


def _not_fully_reshuffled(seen: _Split) -> Finding | None:
    if _not_a_partition(seen):
        return None
    full = criteria.FULLY_SHUFFLED.rule(seen.training)
    return full or first(map(_reshuffle_too_small, _at_both_sizes(seen)))


def _sizes_of_parts(seen: Parts) -> Bars:
    count, due = len(seen.training.examples), seen.validation_size
    sizes = {
        "validation, wanted": due,
        "validation, yours": len(seen.validation.epochs[-1].ids),
        "training, wanted": count - due,
        "training, yours": len(seen.training.epochs[-1].ids),
    }
    return Bars("How many examples each part gave in an epoch.", sizes, "examples")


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
        Criterion(
            "The two parts share out all the examples", _not_a_partition, picture=_sizes_of_parts
        ),
        Criterion(
            "Validation is a fair sample of the classes", _lopsided, picture=_classes_held_out
        ).on(_at_both_sizes),
        parts.on_both(criteria.LABELS_MATCH),
        parts.on_both(criteria.FULL_BATCHES),
        parts.on_training(criteria.NEW_BATCH_MATES),
        parts.on_training(criteria.WELL_MIXED),
        Criterion(
            "Training: the shuffle is a full one", _not_fully_reshuffled, picture=views.nothing
        ),
        parts.on_both(criteria.SAME_TYPES),
    ],
    picture=_who_was_where,
    points=3,
    peek=True,
    hints=[
        "`training` and `validation` each run `ds` from its start. What does `shuffle` do "
        "every time it is started?",
        "Two shuffles have two jobs here. One decides who goes where, and must never change. "
        "The other orders the training examples, and must change every epoch.",
        "Shuffle with a seed and `reshuffle_each_iteration=False`, cut with `take` and `skip`, "
        "then shuffle the training part again. Both buffers hold `num_examples`.",
    ],
    explanation="Who goes where is decided once, the same way for both parts and for every epoch. "
    "The shuffle that deals again comes after the cut, so it can only reorder training examples.",
)
