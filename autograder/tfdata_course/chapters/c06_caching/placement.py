"""Exercises on where a cache belongs."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace

import numpy as np
import tensorflow as tf

from tfdata_course.diagnosis import randomness, work
from tfdata_course.diagnosis.findings import Fault, Finding
from tfdata_course.grading import criteria, delivery, shuffling, views, workloads
from tfdata_course.grading.exercise import Answer, Criterion, Exercise, Rng, SpeedTarget
from tfdata_course.grading.pictures import Bars, Images
from tfdata_course.grading.tracking import Examples, Origin, Run
from tfdata_course.grading.workloads import IMAGE, PIXELS, Dataset, awkward_sizes, for_each
from tfdata_course.measure import layout, reading


def _runs_once(step: str) -> Criterion:
    def rule(run: Run) -> Finding | None:
        calls = [len(epoch.calls[step]) for epoch in run.epochs]
        return work.work_repeated(step, calls, len(run.examples))

    def picture(run: Run) -> Bars:
        calls = {f"epoch {n}": len(epoch.calls[step]) for n, epoch in enumerate(run.epochs, 1)}
        return Bars(f"How often `{step}` ran. Only the first epoch should need it.", calls, "calls")

    return Criterion(f"`{step}` runs once for each example, over all epochs", rule, picture=picture)


_DECODES_ONCE = _runs_once("decode")


def _decoder(examples: Examples, delay: float = 0.0) -> Answer:
    return examples.step("decode", workloads.to_unit_range, PIXELS, IMAGE, delay=delay)


def cached_batches(
    examples: Dataset, decode: Answer, num_examples: int, batch_size: int
) -> Dataset:
    ds = examples.shuffle(num_examples)
    ds = ds.map(decode)
    ds = ds.batch(batch_size)
    return ds.cache()


@tf.autograph.experimental.do_not_convert
def _decode_uncounted(pixels: tf.Tensor, label: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
    return tf.cast(pixels, tf.float32) / 255, label


@for_each(awkward_sizes(100, 500))
def _sorted_and_encoded(answer: Answer, rng: Rng, count: int, batch_size: int) -> Run:
    examples = workloads.fashion(rng, count, by_class=True)
    dataset = answer(examples.dataset, _decoder(examples), count, batch_size)
    run = examples.follow(dataset, batch_size, epochs=3)
    if count > 400:
        many = Dataset.from_tensor_slices(workloads.large_fashion())
        large = answer(many, _decode_uncounted, workloads.LARGE, batch_size)
        shuffling.add_large_build(run, large, workloads.LARGE)
    return run


def _as_given_and_as_cached(run: Run) -> Iterator[Run]:
    """A shuffle above the cache hides a partial one below it, except against the cache's order."""
    yield run
    later = run.epochs[1:]
    if all(not e.calls["decode"] and all(was.calls for was in e.origins) for e in later):
        epochs = [replace(e, origins=[Origin(was.calls[0]) for was in e.origins]) for e in later]
        yield replace(run, epochs=epochs)


CACHE_AFTER_SHUFFLE = Exercise(
    id="cache_after_shuffle",
    title="A shuffle that happens once",
    starter=cached_batches,
    workload=_sorted_and_encoded,
    correctness=(
        *criteria.DELIVERS_BATCHES,
        criteria.NEW_BATCH_MATES,
        criteria.WELL_MIXED,
        criteria.FULLY_SHUFFLED.on(_as_given_and_as_cached),
        criteria.applies("decode"),
    ),
    efficiency=[_DECODES_ONCE],
    picture=views.batch_makeup,
    peek=True,
    hints=[
        "From the second epoch on, nothing above `cache` runs. Which of these stages must?",
        "Sort the stages into those that give the same result in every epoch and those that "
        "should not. `batch` follows `shuffle`, so which kind is it?",
        "The order is: decode, cache, shuffle, batch.",
    ],
    explanation="The cache now holds single decoded examples, which never change. `shuffle` and "
    "`batch` come after it, so they run in every epoch.",
)


def augmented_batches(
    examples: Dataset, decode: Answer, augment: Answer, num_examples: int, batch_size: int
) -> Dataset:
    ds = examples.map(decode)
    ds = ds.map(augment)
    ds = ds.cache()
    return ds.shuffle(num_examples).batch(batch_size)


def _uncached(
    examples: Dataset, decode: Answer, augment: Answer, num_examples: int, batch_size: int
) -> Dataset:
    return examples.map(decode).map(augment).shuffle(num_examples).batch(batch_size)


def _augmenter(examples: Examples, rng: Rng) -> Answer:
    own = rng.spawn(1)[0]

    def augment(image: np.ndarray) -> np.ndarray:
        flip, down, across, gain, offset = own.random(5)
        moved = np.roll(image, (round(down * 8 - 4), round(across * 8 - 4)), (0, 1))
        # Two continuous draws, so that no two calls give the same bytes.
        return (moved[:, ::-1] if flip < 0.5 else moved) * (0.5 + gain / 2) + offset / 4

    return examples.step("augment", augment, IMAGE, IMAGE)


def _eleven_batches(rng: Rng) -> list[tuple[int, int]]:
    """With fewer, shuffling whole batches could repeat an order by chance."""
    size, larger = rng.integers([4, 12], [8, 16]).tolist()
    uneven = 11 * size + 2, size
    return [uneven, uneven, (11 * (size + 1), size + 1), (11 * larger + 1, larger)]


@for_each(_eleven_batches)
def _three_epochs(
    answer: Answer, rng: Rng, count: int, batch_size: int, delay: float = 0.0, epochs: int = 3
) -> Run:
    examples = workloads.fashion(rng, count)
    steps = _decoder(examples, delay), _augmenter(examples, rng)
    return examples.follow(answer(examples.dataset, *steps, count, batch_size), batch_size, epochs)


_SECOND_EPOCH = _three_epochs.trial(24, 10, 0.01, epochs=2, clock=lambda run: run.epochs[1].seconds)


def _augmentation_replayed(run: Run) -> Finding | None:
    calls = [
        [origin.calls for origin in epoch.origins if "augment" in origin.steps]
        for epoch in run.epochs
    ]
    for number in range(1, len(calls)):
        earlier = [call for epoch in calls[:number] for call in epoch]
        fault = randomness.CACHE_AFTER_RANDOM
        if finding := randomness.variants_replayed(earlier, calls[number], fault):
            return finding
    return None


def _images_over_epochs(run: Run) -> Images:
    rows = {}
    for number, epoch in enumerate(run.epochs, 1):
        by_id = dict(zip(epoch.ids, epoch.features, strict=True))
        rows[f"epoch {number}"] = [by_id[example] for example in range(5) if example in by_id]
    return Images("Five examples, as your pipeline delivered them in each epoch.", rows)


CACHE_AFTER_AUGMENT = Exercise(
    id="cache_after_augment",
    title="Augmentation frozen by a cache",
    starter=augmented_batches,
    workload=_three_epochs,
    correctness=(
        *criteria.DELIVERS_BATCHES,
        criteria.applies("decode", "augment"),
        Criterion("Each epoch is augmented afresh", _augmentation_replayed),
        criteria.NEW_ORDER,
    ),
    efficiency=[
        _DECODES_ONCE,
        SpeedTarget("Later epochs are fast", _SECOND_EPOCH, 2, _DECODES_ONCE.rule, _uncached),
    ],
    picture=_images_over_epochs,
    peek=True,
    hints=[
        "A cache records whatever reaches it in the first epoch, and plays that back ever after. "
        "What reaches this one?",
        "One of the two mapped functions is slow and always gives the same answer. The other is "
        "quick and must not. The cache belongs between them.",
        "The order is: decode, cache, then shuffle and augment, then batch.",
    ],
    explanation="Everything above the cache is slow and never changes, so it runs once. Everything "
    "random is below it, and runs again in every epoch.",
)


def cached_within(
    examples: Dataset, steps: Sequence[Answer], num_examples: int, budget_bytes: int
) -> Dataset:
    ds = examples
    for step in steps:
        ds = ds.map(step)
    return ds.cache()


_OVER_BUDGET = Fault(
    "cache-over-budget",
    "The cache is larger than the budget.",
    why="A memory cache has no limit of its own: it grows until the process is killed.",
    look="How many bytes is one image after each step? `element_spec` has its shape and type.",
    severity="warning",
)
_WRONG_CACHE = Fault(
    "wrong-cache",
    "The task asks for one cache, in memory.",
    why="A second cache keeps a second copy, and a file is slower and outlives the run.",
    look="How often do you call `cache`, and with what argument?",
    severity="warning",
)

_Steps = dict[str, Callable[[np.ndarray], np.ndarray]]
# Bytes in an image after each: 3,136, 576, 2,304 and 9,216.
_SMALLEST_SECOND: _Steps = {
    "scale": workloads.to_unit_range,
    "crop": lambda image: np.round(image[2:-2, 2:-2] * 255).astype(np.uint8),
    "enlarge": lambda image: image.repeat(2, 0).repeat(2, 1),
    "to_float": workloads.to_unit_range,
}
# 1,568, 9,408 and 2,352.
_SMALLEST_FIRST: _Steps = {
    "to_half": lambda image: image.astype(np.float16),
    "to_colour": lambda image: np.stack([image] * 3, -1).astype(np.float32),
    "shrink": lambda image: image[::2, ::2],
}


def _budgets(rng: Rng) -> list[tuple[_Steps, int, int]]:
    """`(steps, bytes for each image, bytes more)`: room to spare, exact fits, and a byte short."""
    return [
        (_SMALLEST_SECOND, int(rng.integers(4000, 8000)), 0),
        (_SMALLEST_SECOND, 576, 0),
        (_SMALLEST_SECOND, 2304, -1),
        (_SMALLEST_SECOND, 9216, 0),
        (_SMALLEST_FIRST, 2352, -1),
        (_SMALLEST_FIRST, 2352, 0),
    ]


@for_each(_budgets)
def _changing_sizes(
    answer: Answer, rng: Rng, transforms: _Steps, bytes_each: int, bytes_more: int
) -> Run:
    count = int(rng.integers(10, 25))
    examples = workloads.fashion(rng, count)
    image, steps, sizes = examples.features[0], [], {}
    for name, transform in transforms.items():
        given, image = image, transform(image)
        takes, gives = (tf.TensorSpec(each.shape, each.dtype) for each in (given, image))
        steps.append(examples.step(name, transform, takes, gives))
        sizes[name] = count * image.nbytes
    budget = count * bytes_each + bytes_more
    dataset = reading.kept_on_host(answer(examples.dataset, steps, count, budget))
    _, label = reading.require_pair(dataset.element_spec, "image, label")
    if isinstance(label, tf.TensorSpec) and label.shape.rank:
        raise reading.Unusable("It should give single examples, not batches.")
    return examples.follow(dataset.batch(1), 1, sizes=sizes, budget=budget)


def _cache_misplaced(seen: Run) -> Finding | None:
    names = list(seen.facts.sizes)
    best = [name for name in names if seen.facts.sizes[name] <= seen.facts.budget][-1]
    spared = [name for name in names if not seen.epochs[1].calls[name]]
    if spared and seen.facts.sizes[spared[-1]] > seen.facts.budget:
        return _OVER_BUDGET.found(
            f"After `{spared[-1]}` the images take {seen.facts.sizes[spared[-1]]:,} bytes, "
            f"and the budget was {seen.facts.budget:,}."
        )
    caches = layout.named(list(seen.pipeline.walk()), *layout.CACHES)
    if len(caches) > 1:
        return _WRONG_CACHE.found(f"There are {len(caches)}.")
    if any(cache.name == "snapshot" or layout.cache_prefix(cache) for cache in caches):
        return _WRONG_CACHE.found("Yours is in a file.")
    if best not in spared:
        return work.REPEATED_WORK.found(
            f"`{best}` ran again in epoch 2, though its {seen.facts.sizes[best]:,} bytes of "
            f"output fit the budget of {seen.facts.budget:,}."
        )
    return None


def _sizes_and_budget(seen: Run) -> Bars:
    def label(name: str) -> str:
        return f"{name} ({'ran again' if seen.epochs[1].calls[name] else 'spared'})"

    return Bars(
        "The data's size after each step, against one budget, and what your second epoch ran.",
        {label(name): size / 1000 for name, size in seen.facts.sizes.items()},
        "kB",
        seen.facts.budget / 1000,
    )


CACHE_BUDGET = Exercise(
    id="cache_budget",
    title="A cache that has to fit",
    starter=cached_within,
    workload=_changing_sizes,
    correctness=[
        criteria.EVERY_EXAMPLE_ONCE,
        criteria.LABELS_MATCH,
        Criterion(
            "Each example goes through every step, in order",
            lambda seen: delivery.wrong_steps(seen, list(seen.facts.sizes)),
            picture=views.routes,
        ),
    ],
    efficiency=[Criterion("The cache saves all it can within budget", _cache_misplaced, points=2)],
    points=1,
    picture=_sizes_and_budget,
    peek=True,
    hints=[
        "You can learn an image's size without reading any data: `ds.element_spec[0]` has "
        "`shape.num_elements()` and `dtype.size`.",
        "A later step can make the data smaller, so do not stop at the first that is too large. "
        "Building a pipeline is free: go through the steps once just to measure.",
        "Find the last step whose size times `num_examples` fits. Then build the real pipeline, "
        "with `cache()` after that step.",
    ],
    explanation="The further down a cache sits, the more work it saves; what it costs is only the "
    "size of the elements at that point. That is why images are best cached as `uint8`, and "
    "turned into floats afterwards.",
)
