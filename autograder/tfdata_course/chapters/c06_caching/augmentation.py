"""Exercises in which the learner adds a random offset, and the check recovers each draw."""

import itertools
from collections.abc import Sequence
from dataclasses import dataclass
from typing import TypeAlias

import numpy as np
import tensorflow as tf

from tfdata_course.chapters.c06_caching import draws
from tfdata_course.diagnosis import pairing, randomness
from tfdata_course.diagnosis.findings import Fault, Finding
from tfdata_course.grading import chance, criteria, delivery, views, workloads
from tfdata_course.grading.exercise import Answer, Criterion, Exercise, Rng, first
from tfdata_course.grading.pictures import Bars, Points
from tfdata_course.grading.tracking import Examples
from tfdata_course.grading.workloads import Dataset, for_each
from tfdata_course.measure.stages import Stage

Pair: TypeAlias = tuple[tf.Tensor, tf.Tensor]
_MAX_OFFSET = 0.2
_ROUNDING = 2e-6  # of float32 sums near 1
_COMPARED = max(draws.FEW)  # among more, draws from a fine grid would coincide by chance

_WRONG_DISTRIBUTION = Fault(
    "wrong-distribution",
    "The offsets are not uniform from −0.2 to 0.2.",
    why="The model would meet stronger or weaker changes than were intended.",
    look="Which distribution do you draw from, and what are its two ends?",
)
_LINKED_DRAWS = Fault(
    "linked-draws",
    "The offsets are not separate draws.",
    why="The model sees less variety than separate draws would give.",
    look="Does each image get a draw of its own, whatever the others got?",
)
_COARSE_DRAWS = Fault(
    "coarse-draws",
    "The offsets take only a few values.",
    why="The model sees less variety than the whole range would give.",
    look="Can a draw be any number in the range? Look for integers, rounding or a fixed list.",
)
_NOT_REPRODUCIBLE = Fault(
    "not-reproducible",
    "The seed does not decide the draws.",
    why="A run cannot be repeated.",
    look="Follow `seed` through your function. Does every random number come from it?",
)
_SEEDS_COLLIDE = Fault(
    "seeds-collide",
    "Two seeds give the same draws.",
    why="Runs that were meant to be independent are then partly one run.",
    look="What do you make of `seed` before you use it? Can two seeds, or a seed and an epoch "
    "number, come to the same thing?",
)


@dataclass(frozen=True)
class _Brightened:
    """`offsets[epoch, example]`, or the reason that they could not be recovered."""

    pipeline: Stage
    offsets: np.ndarray
    problem: Finding | None


def _not_only_shifted(made: np.ndarray, labels: np.ndarray, examples: Examples) -> Finding | None:
    if problem := criteria.wrong_count(len(made), len(examples)):
        return problem
    spread = np.ptp(made - examples.features, axis=(1, 2))
    if uneven := np.count_nonzero(~(spread < _ROUNDING)):
        return draws.reordered(labels, examples.labels) or draws.WRONG_CHANGE.found(
            f"{uneven:,} of {len(made):,} images are not their input plus one number."
        )
    return pairing.labels_parted(labels, examples.labels, "In an epoch")


def _offsets(dataset: Dataset, examples: Examples, epochs: int) -> _Brightened:
    images, offsets = examples.features, []
    for _ in range(epochs):
        made, labels = draws.read_pairs(dataset, images)
        problem = _not_only_shifted(made, labels, examples)
        if problem := problem or delivery.order_given_up(Stage(dataset)):
            return _Brightened(Stage(dataset), np.empty((0, 0)), problem)
        offsets.append(made[:, 0, 0] - images[:, 0, 0])
    return _Brightened(Stage(dataset), np.array(offsets), None)


def _agreeing(first: np.ndarray, second: np.ndarray) -> int:
    return int(np.count_nonzero(np.abs(first - second) < _ROUNDING))


def _shared_draws(seen: _Brightened, fault: Fault) -> Finding | None:
    for offsets in seen.offsets[:, :_COMPARED]:
        ranked = np.sort(offsets)
        distinct = len(offsets) - _agreeing(ranked[1:], ranked[:-1])
        if distinct == 1:
            return fault.found(f"All {len(offsets):,} images were shifted by {offsets[0]:+.4f}.")
        if distinct < 0.9 * len(offsets):
            in_runs = _agreeing(offsets[1:], offsets[:-1]) > len(offsets) / 4
            return (randomness.ONE_DRAW_PER_BATCH if in_runs else _COARSE_DRAWS).found(
                f"{len(offsets):,} images shared only {distinct:,} different offsets."
            )
    return None


def _draws_repeat(seen: _Brightened) -> Finding | None:
    epochs = enumerate(seen.offsets[:, :_COMPARED], 1)
    for (was, before), (now, after) in itertools.combinations(epochs, 2):
        # For any image, since the same draws can be shared out differently.
        below, above = np.searchsorted(np.sort(before), [after - _ROUNDING, after + _ROUNDING])
        if (same := np.count_nonzero(above > below)) > len(after) / 4:
            return randomness.RANDOM_REPEATS_EACH_EPOCH.found(
                f"{same:,} of the {len(after):,} offsets of epoch {now} were those of epoch {was}."
            )
    return draws.linked(seen.offsets > np.median(seen.offsets), _LINKED_DRAWS)


def _not_uniform(seen: _Brightened) -> Finding | None:
    offsets = seen.offsets.ravel()
    low, high = offsets.min(), offsets.max()
    # Uniform draws all stay this far from one end less than once in 10**9 tries.
    slack = 2 * _MAX_OFFSET * 22 / len(offsets)
    if not all(-slack < end - _MAX_OFFSET < _ROUNDING for end in (-low, high)):
        return _WRONG_DISTRIBUTION.found(
            f"{len(offsets):,} of them ran from {low:+.3f} to {high:+.3f}."
        )
    if not chance.not_uniform(offsets, -_MAX_OFFSET, _MAX_OFFSET):
        return None
    quarters = np.histogram(offsets, 4, (-_MAX_OFFSET, _MAX_OFFSET))[0] / len(offsets)
    shares = ", ".join(f"{share:.0%}" for share in quarters)
    return _WRONG_DISTRIBUTION.found(f"The four quarters of that range got {shares} of them.")


def _offset_chart(seen: _Brightened) -> Points:
    series = {f"epoch {n}": (np.arange(60), row[:60]) for n, row in enumerate(seen.offsets[:3], 1)}
    caption = "The offset that your pipeline added to each of the first 60 images."
    return Points(caption, series, "image", "offset")


def _offset_histogram(seen: _Brightened) -> Bars:
    edges = np.linspace(-_MAX_OFFSET, _MAX_OFFSET, 9).round(2) + 0.0
    names = [f"{low:g} to {high:g}" for low, high in itertools.pairwise(edges)]
    counts = np.histogram(seen.offsets, edges)[0].tolist()
    values = dict(zip(names, counts, strict=True)) | {"outside": seen.offsets.size - sum(counts)}
    return Bars("Where your offsets fell.", values, "images", seen.offsets.size / len(names))


def _brightening(shared: Fault) -> list[Criterion]:
    shifted = Criterion(
        "Each image is its input plus one number, in order and with its label",
        lambda seen: seen.problem,
        picture=views.nothing,
    )
    own = Criterion(
        "Each image gets its own draw",
        lambda seen: _shared_draws(seen, shared),
        picture=_offset_chart,
    ).after(shifted.rule)
    new = Criterion("Each epoch gets new draws", _draws_repeat, picture=_offset_chart)
    new = new.after(own.rule)
    uniform = Criterion("The draws are uniform over ±0.2", _not_uniform, picture=_offset_histogram)
    return [shifted, own, new, uniform.after(new.rule)]


def brightened(examples: Dataset) -> Dataset:
    def brighten(image: tf.Tensor, label: tf.Tensor) -> Pair:
        offset = np.random.uniform(-0.2, 0.2)
        return image + offset, label

    return examples.map(brighten)


@for_each(draws.few_then_many)
def _few_then_many(answer: Answer, rng: Rng, count: int, epochs: int) -> _Brightened:
    examples = workloads.scaled_fashion(rng, count)
    return _offsets(answer(examples.dataset), examples, epochs)


FROZEN_RANDOMNESS = Exercise(
    id="frozen_randomness",
    title="A random number drawn once",
    starter=brightened,
    workload=_few_then_many,
    correctness=_brightening(randomness.TRACE_TIME_RANDOM),
    picture=_offset_chart,
    peek=True,
    hints=[
        "Put a `print(offset)` in `brighten` and run the check. How many lines does it print?",
        "`map` runs your Python once, to record a graph. TensorFlow ops go into the graph; "
        "anything else is worked out on the spot and stored as a constant.",
        "Draw the offset with `tf.random.uniform([], -0.2, 0.2)`.",
    ],
    explanation="The draw is now an op in the graph, so it happens each time the graph runs: "
    "once for every image, in every epoch.",
)


def reproducibly_brightened(examples: Dataset, seed: int) -> Dataset:
    def brighten(image: tf.Tensor, label: tf.Tensor) -> Pair:
        return image + tf.random.stateless_uniform([], [seed, 0], -0.2, 0.2), label

    return examples.map(brighten)


_Builds: TypeAlias = Sequence[tuple[int, _Brightened]]


def _counts_and_seeds(rng: Rng) -> list[tuple[int, int, list[int]]]:
    """`(examples, epochs, seeds)`."""
    seed, other = rng.integers(2, 10**6, 2).tolist()
    far = seed + 2**10 * 10**6  # the same seed, to an answer that keeps only its last digits
    long, large = draws.few_then_many(rng)
    few = long[0]
    return [
        (few, 3, [seed, seed + 1, seed]),
        (few, 3, [0, 0, 1]),
        (*long, [seed, far]),
        (*large, [other]),
    ]


@for_each(_counts_and_seeds)
def _built_with_seeds(
    answer: Answer, rng: Rng, count: int, epochs: int, seeds: list[int]
) -> _Builds:
    examples = workloads.scaled_fashion(rng, count)
    return [(seed, _offsets(answer(examples.dataset, seed), examples, epochs)) for seed in seeds]


def _one_seed_two_runs(builds: _Builds) -> Finding | None:
    if problem := first(build.problem for _, build in builds):
        return problem
    for (seed, once), (other, again) in itertools.combinations(builds, 2):
        count = once.offsets.size
        if seed == other and (differing := count - _agreeing(once.offsets, again.offsets)):
            return _NOT_REPRODUCIBLE.found(
                f"Built twice with `seed={seed}`, {differing} of {count} offsets differed."
            )
    # Quick calls seldom overtake each other, so reading alone would pass this by luck.
    for stage in builds[0][1].pipeline.find("map"):
        if "RngReadAndSkip" in stage.ops and stage.arguments.get("num_parallel_calls", 1) != 1:
            return _NOT_REPRODUCIBLE.found(
                "Parallel calls share one `Generator`, so timing decides who gets which draw."
            )
    return None


def _two_seeds_one_run(builds: _Builds) -> Finding | None:
    epochs = [
        (seed, number, offsets)
        for seed, build in builds
        for number, offsets in enumerate(build.offsets, 1)
    ]
    for (seed, was, one), (other, now, another) in itertools.combinations(epochs, 2):
        if seed != other and _agreeing(one, another) > len(one) / 4:
            return _SEEDS_COLLIDE.found(
                f"Epoch {was} with `seed={seed}` was the same as epoch {now} with `seed={other}`."
            )
    return None


def _offsets_by_build(builds: _Builds) -> Points:
    # Side by side, so that equal offsets do not hide each other.
    series = {
        f"build {n + 1}, seed {seed}": (np.arange(15) + n / 6, build.offsets[-1, :15])
        for n, (seed, build) in enumerate(builds)
        if not build.problem
    }
    caption = "The first offsets of the last epoch. Only builds with one seed should agree."
    return Points(caption, series, "image", "offset")


REPRODUCIBLE_AUGMENT = Exercise(
    id="reproducible_augment",
    title="Reproducible, yet fresh",
    starter=reproducibly_brightened,
    workload=_built_with_seeds,
    correctness=[
        *(
            criterion.on(lambda builds: [build for _, build in builds])
            for criterion in _brightening(randomness.CONSTANT_STATELESS_SEED)
        ),
        Criterion("The same seed gives the same offsets", _one_seed_two_runs),
        Criterion("Another seed gives others", _two_seeds_one_run, picture=views.nothing),
    ],
    points=3,
    picture=_offsets_by_build,
    # No peek: an abandoned pass uses up as many of a generator's draws as were prefetched.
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
