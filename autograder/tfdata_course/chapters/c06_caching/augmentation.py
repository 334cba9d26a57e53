"""Exercises in which the learner writes the random step, and the check recovers each draw."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import TypeAlias

import numpy as np
import tensorflow as tf

from tfdata_course.diagnosis import pairing, randomness
from tfdata_course.diagnosis.findings import Fault, Finding
from tfdata_course.grading import criteria, workloads
from tfdata_course.grading.exercise import Answer, Criterion, Exercise, Rng, first
from tfdata_course.grading.pictures import Images, Points
from tfdata_course.grading.tracking import Examples
from tfdata_course.grading.workloads import Dataset
from tfdata_course.measure import reading

Pair: TypeAlias = tuple[tf.Tensor, tf.Tensor]
_MAX_OFFSET = 0.2
_ROUNDING = 2e-6  # of float32 sums near 1

_WRONG_CHANGE = Fault(
    "wrong-augmentation",
    "The change is not the one that was asked for.",
    why="The model would train on other data than was intended.",
    look="Compare what your function does to one example with the task.",
)


def _read_pairs(dataset: Dataset, like: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """One epoch of unbatched pairs, stacked."""
    reading.require_pair(reading.require_dataset(dataset).element_spec)
    pairs = reading.read_epoch(dataset, 5 * len(like))
    if not pairs or any(np.shape(image) != like.shape[1:] for image, _ in pairs):
        raise reading.Unusable(f"It should give single images of shape {like.shape[1:]}.")
    return np.array([pair[0] for pair in pairs]), np.array([pair[1] for pair in pairs])


@dataclass(frozen=True)
class _Brightened:
    """`offsets[epoch, example]`, or the reason that they could not be recovered."""

    offsets: np.ndarray
    problem: Finding | None = None


def _offsets(dataset: Dataset, examples: Examples) -> _Brightened:
    images, labels, offsets = examples.features, examples.labels, []
    for _ in range(2):
        made, made_labels = _read_pairs(dataset, images)
        if problem := criteria.wrong_count(len(made), len(images)):
            return _Brightened(np.empty((0, 0)), problem)
        changes = (made - images).reshape(len(images), -1)
        if uneven := np.count_nonzero(~(np.ptp(changes, axis=1) < _ROUNDING)):
            evidence = f"{uneven} of {len(images)} images are not their input plus one number."
            return _Brightened(np.empty((0, 0)), _WRONG_CHANGE.found(evidence))
        if problem := pairing.labels_parted(made_labels, labels, "In an epoch"):
            return _Brightened(np.empty((0, 0)), problem)
        offsets.append(changes[:, 0])
    return _Brightened(np.array(offsets))


def _agreeing(first: np.ndarray, second: np.ndarray) -> int:
    return int(np.count_nonzero(np.abs(first - second) < _ROUNDING))


def _shared_draws(seen: _Brightened, fault: Fault) -> Finding | None:
    for offsets in seen.offsets:
        ranked = np.sort(offsets)
        distinct = len(offsets) - _agreeing(ranked[1:], ranked[:-1])
        if distinct == 1:
            return fault.found(f"All {len(offsets)} images were shifted by {offsets[0]:+.4f}.")
        if distinct < 0.9 * len(offsets):
            return randomness.ONE_DRAW_PER_BATCH.found(
                f"{len(offsets)} images shared only {distinct} different offsets."
            )
    return None


def _wrong_range(seen: _Brightened) -> Finding | None:
    if seen.problem or np.ptp(seen.offsets[0]) < _ROUNDING:
        return seen.problem
    low, high = seen.offsets.min(), seen.offsets.max()
    # 120 uniform draws miss the top or bottom fifth of their range once in 10**11 tries.
    if all(0.6 * _MAX_OFFSET < end < _MAX_OFFSET + _ROUNDING for end in (-low, high)):
        return None
    return _WRONG_CHANGE.found(f"The offsets ran from {low:+.2f} to {high:+.2f}, not ±0.2.")


def _draws_repeat(seen: _Brightened, shared: Fault) -> Finding | None:
    if seen.problem:
        return None
    if np.ptp(seen.offsets[0]) < _ROUNDING:
        return _shared_draws(seen, shared) if np.ptp(seen.offsets) < _ROUNDING else None
    first, second = seen.offsets
    # In sorted order too, since parallel calls can share out the same draws differently.
    same = max(_agreeing(first, second), _agreeing(np.sort(first), np.sort(second)))
    if same < len(first) / 4:
        return None
    evidence = f"{same} of the {len(first)} offsets of epoch 2 were those of epoch 1."
    return randomness.RANDOM_REPEATS_EACH_EPOCH.found(evidence)


def _offset_chart(seen: _Brightened) -> Points | None:
    series = {f"epoch {n}": (np.arange(60), row[:60]) for n, row in enumerate(seen.offsets, 1)}
    caption = "The offset that your pipeline added to each of the first 60 images."
    return Points(caption, series, "image", "offset") if series else None


def _brightening(shared: Fault) -> list[Criterion]:
    return [
        Criterion("Each image is its input plus an offset within ±0.2", _wrong_range),
        Criterion("Each image gets its own draw", lambda seen: _shared_draws(seen, shared)),
        Criterion("Each epoch gets new draws", lambda seen: _draws_repeat(seen, shared)),
    ]


def brightened(examples: Dataset) -> Dataset:
    def brighten(image: tf.Tensor, label: tf.Tensor) -> Pair:
        offset = np.random.uniform(-0.2, 0.2)
        return image + offset, label

    return examples.map(brighten)


def _brightened_twice(answer: Answer, rng: Rng) -> Iterator[_Brightened]:
    for _ in range(2):
        examples = workloads.scaled_fashion(rng, int(rng.integers(120, 180)))
        yield _offsets(answer(examples.dataset), examples)


FROZEN_RANDOMNESS = Exercise(
    id="frozen_randomness",
    title="A random number drawn once",
    starter=brightened,
    workload=_brightened_twice,
    correctness=_brightening(randomness.TRACE_TIME_RANDOM),
    picture=_offset_chart,
    hints=[
        "Put a `print(offset)` in `brighten` and run the check. How many lines does it print?",
        "`map` runs your Python once, to record a graph. TensorFlow ops go into the graph; "
        "anything else is worked out on the spot and stored as a constant.",
        "Draw the offset with `tf.random.uniform([], -0.2, 0.2)`.",
    ],
    explanation="The draw is now an op in the graph, so it happens each time the graph runs: "
    "once for every image, in every epoch.",
)


def flipped(examples: Dataset) -> Dataset:
    def flip(image: tf.Tensor, mask: tf.Tensor) -> Pair:
        image = tf.image.random_flip_left_right(image)
        mask = tf.image.random_flip_left_right(mask)
        return image, mask

    return examples.map(flip)


@dataclass(frozen=True)
class _Flips:
    """For each epoch and example: 0 as it was, 1 mirrored, -1 neither."""

    images: np.ndarray
    masks: np.ndarray
    first_epoch: tuple[np.ndarray, np.ndarray]
    problem: Finding | None


_NOT_A_COIN = Fault(
    "not-a-fair-coin",
    "The flips are not a fair coin for each example.",
    why="The model should meet every example both ways round.",
    look="Does each call of your function make a draw of its own?",
)


def _orientations(made: np.ndarray, given: np.ndarray) -> np.ndarray:
    def equal(to: np.ndarray) -> np.ndarray:
        pairs = zip(made, to, strict=False)
        return np.array([a.dtype == b.dtype and np.array_equal(a, b) for a, b in pairs])

    return np.select([equal(given), equal(given[:, :, ::-1])], [0, 1], -1)


def _images_with_masks(answer: Answer, rng: Rng) -> Iterator[_Flips]:
    for _ in range(2):
        images = workloads.to_unit_range(workloads.fashion(rng, 260).features)[..., None]
        masks = (images > 0.2).astype(np.int32)
        lopsided = (masks != masks[:, :, ::-1]).any((1, 2, 3))  # or a flip could not be seen
        images, masks = images[lopsided], masks[lopsided]
        dataset = answer(Dataset.from_tensor_slices((images, masks)))
        epochs = [_read_pairs(dataset, images) for _ in range(2)]
        problem = first(criteria.wrong_count(len(made), len(images)) for made, _ in epochs)
        usable = [] if problem else epochs
        yield _Flips(
            np.array([_orientations(made, images) for made, _ in usable]),
            np.array([_orientations(made, masks) for _, made in usable]),
            epochs[0],
            problem,
        )


def _not_only_flipped(seen: _Flips) -> Finding | None:
    for name, states in (("images", seen.images), ("masks", seen.masks)):
        if altered := np.count_nonzero(states < 0):
            return _WRONG_CHANGE.found(
                f"{altered} of {states.size} {name} were neither their input nor its mirror image, "
                "with the same type and in the same order."
            )
    return seen.problem


def _flipped_apart(seen: _Flips) -> Finding | None:
    apart = np.count_nonzero(seen.images + seen.masks == 1)
    if not apart:
        return None
    evidence = f"In {apart} of {seen.images.size} pairs, one was mirrored and the other was not."
    return randomness.IMAGE_MASK_DESYNC.found(evidence)


def _not_a_coin(seen: _Flips) -> Finding | None:
    if _not_only_flipped(seen):
        return None
    first, second = seen.images
    # Over 240 tosses, a quarter away from a half is more than seven standard deviations.
    if abs(seen.images.mean() - 0.5) > 0.25:
        return _NOT_A_COIN.found(f"{seen.images.mean():.0%} of the images were mirrored.")
    if (alike := np.mean(first[1:] == first[:-1])) > 0.75:
        return _NOT_A_COIN.found(f"{alike:.0%} of the images went the same way as the one before.")
    if (alike := np.mean(first == second)) > 0.75:
        evidence = f"{alike:.0%} of the images went the same way in both epochs."
        return randomness.RANDOM_REPEATS_EACH_EPOCH.found(evidence)
    return None


def _images_over_masks(seen: _Flips) -> Images | None:
    if _not_only_flipped(seen):
        return None
    images, masks = seen.first_epoch
    # A mismatch shows best on the least symmetrical shapes.
    shown = np.argsort(-np.abs(masks - masks[:, :, ::-1]).sum((1, 2, 3)))[:7]
    agree = seen.images[0, shown] == seen.masks[0, shown]
    return Images(
        "Seven pairs from your pipeline. Each mask should lie exactly on its image.",
        {"image": list(images[shown]), "mask": list(masks[shown].astype(np.float32))},
        ["match" if same else "✗ apart" for same in agree],
    )


MASK_FLIP = Exercise(
    id="mask_flip",
    title="An image and its mask, flipped apart",
    starter=flipped,
    workload=_images_with_masks,
    correctness=[
        Criterion("Each is its input, or the mirror image of it", _not_only_flipped),
        Criterion("Image and mask go the same way", _flipped_apart),
        Criterion("Each pair tosses a fair coin in each epoch", _not_a_coin),
    ],
    picture=_images_over_masks,
    hints=[
        "How many coins does `flip` toss for one pair? How many should it?",
        "Make one draw and use it twice: as a condition for a plain flip, or as the seed of a "
        "stateless one.",
        "`seed = tf.random.uniform([2], maxval=2**30, dtype=tf.int32)`, then "
        "`tf.image.stateless_random_flip_left_right(..., seed)` for both.",
    ],
    explanation="There is one draw for each pair, and both flips follow from it. The same pattern "
    "keeps boxes and keypoints on their image through crops and rotations.",
)


def reproducibly_brightened(examples: Dataset, seed: int) -> Dataset:
    def brighten(image: tf.Tensor, label: tf.Tensor) -> Pair:
        return image + tf.random.stateless_uniform([], [seed, 0], -0.2, 0.2), label

    return examples.map(brighten)


_NOT_REPRODUCIBLE = Fault(
    "not-reproducible",
    "The seed does not decide the draws.",
    why="A run cannot be repeated, or two runs meant to differ are one.",
    look="Follow `seed` through your function. Does every random number come from it?",
)


def _built_three_times(answer: Answer, rng: Rng) -> Iterator[list[_Brightened]]:
    examples = workloads.scaled_fashion(rng, int(rng.integers(120, 180)))
    seed, other = (int(value) for value in 1 + rng.choice(10**6, 2, replace=False))
    yield [_offsets(answer(examples.dataset, value), examples) for value in (seed, seed, other)]


def _seed_does_not_decide(builds: Sequence[_Brightened]) -> Finding | None:
    if problem := first(build.problem for build in builds):
        return problem
    once, again, other = (build.offsets for build in builds)
    if differing := once.size - _agreeing(once, again):
        evidence = f"Built twice with one seed, {differing} of {once.size} offsets differed."
        return _NOT_REPRODUCIBLE.found(evidence)
    if _agreeing(once, other) > once.size / 4:
        return _NOT_REPRODUCIBLE.found("Two different seeds gave the same offsets.")
    return None


REPRODUCIBLE_AUGMENT = Exercise(
    id="reproducible_augment",
    title="Reproducible, yet fresh",
    starter=reproducibly_brightened,
    workload=_built_three_times,
    correctness=[
        *(
            criterion.on(lambda builds: builds[:1])
            for criterion in _brightening(randomness.CONSTANT_STATELESS_SEED)
        ),
        Criterion("One seed gives one run, and another seed another", _seed_does_not_decide),
    ],
    points=3,
    picture=lambda builds: _offset_chart(builds[0]),
    hints=[
        "A stateless op needs a different seed for each image in each epoch, and all of those "
        "must follow from the one `seed`. Where could a stream of seeds come from?",
        "`tf.data.Dataset.random(seed)` is an endless stream of integers, and `batch(2)` makes "
        "them pairs. Read about its `rerandomize_each_iteration` argument.",
        "Zip `examples` with that stream of pairs, and map a function of "
        "`(example, seed_pair)` over the result.",
    ],
    explanation="The randomness now travels with the data. One seed fixes the whole stream of "
    "seeds, the stream moves on in each epoch, and the map is a pure function, so it gives the "
    "same result on any number of threads.",
)
