"""Three pipelines whose author lost track of what one element is."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import tensorflow as tf

from tfdata_course.diagnosis import elements, sources
from tfdata_course.diagnosis.findings import Fault, Finding
from tfdata_course.grading import criteria, delivery, views, workloads
from tfdata_course.grading.exercise import Answer, Criterion, Exercise, Rng
from tfdata_course.grading.pictures import Bars, ClassGrid, Images, Points
from tfdata_course.grading.tracking import STRANGER, Examples, PairFunction, Run
from tfdata_course.grading.workloads import IMAGE, Dataset, awkward_sizes, for_each
from tfdata_course.measure import reading

_EDITS: dict[str, Callable[[np.ndarray], np.ndarray]] = {
    "invert": lambda image: 1 - image,
    "rotate": np.rot90,
    "darken": lambda image: image / 2,
}


def preprocessed(examples: Dataset, steps: Sequence[Answer], batch_size: int) -> Dataset:
    for step in steps:
        examples.map(step)
    return examples.batch(batch_size)


def _lists_of_steps(rng: Rng) -> list[tuple[Any, ...]]:
    """After the sizes come the steps' names, and whether each step also adds 1 to the label."""
    a, b, c = rng.permutation(list(_EDITS)).tolist()
    lists = [[a, b, c], [b, a], [c], ["darken", "rotate", "darken", "invert"], []]
    sizes = awkward_sizes(40, 80)(rng)
    return [(*size, names, len(names) == 2) for size, names in zip(sizes, lists, strict=True)]


def _relabelling(step: PairFunction) -> PairFunction:
    @tf.autograph.experimental.do_not_convert
    def relabel(image: tf.Tensor, label: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
        return step(image, label + 1)

    return relabel


@for_each(_lists_of_steps)
def _through_steps(
    answer: Answer, rng: Rng, count: int, batch_size: int, names: list[str], relabels: bool
) -> Run:
    examples = workloads.scaled_fashion(rng, count)
    steps = {name: examples.step(name, _EDITS[name], IMAGE, IMAGE, batches=True) for name in names}
    given = examples.labels
    if relabels:
        steps, given = (
            {name: _relabelling(step) for name, step in steps.items()},
            given - len(names),
        )
    pairs = Dataset.from_tensor_slices((examples.features, given))
    dataset = answer(pairs, [steps[name] for name in names], batch_size)
    return examples.follow(dataset, batch_size, steps=names, relabels=relabels)


def _steps_lost(run: Run) -> Finding | None:
    finding = delivery.wrong_steps(run, run.facts.steps)
    skipped = any(len(origin.steps) < len(run.facts.steps) for origin in run.epochs[0].origins)
    if finding and skipped:
        return sources.DISCARDED_TRANSFORMATION.found(finding.evidence)
    return finding


_LABEL_IGNORED = Fault(
    "label-ignored",
    "The labels do not go through the steps.",
    why="A step takes a pair and returns a pair, and may change either half.",
    look="What do you do with the label that each step returns?",
)


def _label_ignored(run: Run) -> Finding | None:
    if not run.facts.relabels or _steps_lost(run) or not delivery.labels_parted(run):
        return None
    return _LABEL_IGNORED.found("With steps that add 1 to the label, the labels came out wrong.")


def _before_and_after(run: Run) -> Images:
    given = wanted = list(run.examples.features[:6])
    for name in run.facts.steps:
        wanted = [_EDITS[name](image) for image in wanted]
    yours = [image for image in run.epochs[0].features[:6] if np.shape(image) == (28, 28)]
    return Images(
        f"The first images, which should go through: {', '.join(run.facts.steps) or 'nothing'}.",
        {"given": given, "wanted": wanted, "yours": yours},
    )


UNASSIGNED_STAGE = Exercise(
    id="unassigned_stage",
    title="Preprocessing that never happens",
    starter=preprocessed,
    workload=_through_steps,
    correctness=[
        Criterion("Each example goes through every step, in order", _steps_lost),
        Criterion("So does its label", _label_ignored, picture=views.nothing),
        criteria.EVERY_EXAMPLE_ONCE,
        criteria.LABELS_MATCH.on(lambda run: [] if run.facts.relabels else [run]),
        criteria.SAME_TYPES,
        criteria.FULL_BATCHES,
        criteria.ORDER_KEPT,
    ],
    picture=_before_and_after,
    peek=True,
    hints=[
        "After `name.upper()` on a line of its own, what is in `name`? A dataset is like a string.",
        "`map` returns a new dataset. Each step has to be mapped over the one that the step "
        "before it returned.",
        "Assign the result back to the same name, inside the loop.",
    ],
    explanation="Each `map` returns a new dataset that reads from the old one. Assigning it to the "
    "same name makes a chain, and what you return is its last link.",
)


def combined(old_photos: Dataset, new_photos: Dataset, batch_size: int) -> Dataset:
    ds = old_photos.concatenate(new_photos)
    return ds.batch(batch_size)


def _joins(rng: Rng) -> list[tuple[int, ...]]:
    """After the sizes come the number of old photos, and the library's two batch sizes."""
    uneven, again, exact, short, large = awkward_sizes(300, 900)(rng)
    # The first join falls inside a batch, and late enough for a first batch of batches to form.
    late, size = 200 // uneven[1] * uneven[1] + 1, int(rng.integers(4, 8))
    return [
        (*uneven, late, size, size),
        (*again, late, size, size),
        (*exact, 3 * exact[1], exact[1], exact[1]),
        (*exact, 3 * exact[1] + 2, exact[1], exact[1]),
        (*short, 2, size, size),
        (*large, 50, 64, size),
    ]


@for_each(_joins)
def _two_libraries(
    answer: Answer, rng: Rng, count: int, batch_size: int, join: int, old_size: int, new_size: int
) -> Run:
    examples = workloads.fashion(rng, count)
    old, new = examples.dataset.take(join), examples.dataset.skip(join)

    def build() -> Dataset:
        return answer(old.batch(old_size), new.batch(new_size), batch_size)

    arrays = tf.nest.flatten(reading.read_first(build(), 1))
    shape = tuple(np.shape(arrays[0])) if arrays else ()
    if len(shape) > 3:
        return examples.run([], batch_size, first_shape=shape, nested=True)
    return examples.follow(build(), batch_size, nested=False)


def _batched_twice(seen: Run) -> Finding | None:
    if not seen.facts.nested:
        return None
    return elements.DOUBLE_BATCH.found(
        f"The first element's images have shape {seen.facts.first_shape}, "
        f"and should have ({seen.batch_size}, 28, 28)."
    )


def _batch_sizes(seen: Run) -> Bars | ClassGrid:
    if seen.facts.nested:
        return Bars(
            "How many images the first element of your dataset holds.",
            {"asked for": seen.batch_size, "yours": int(np.prod(seen.facts.first_shape[:-2]))},
            "images",
        )
    return ClassGrid(
        "Each column is a batch, and each colour a class. Only the last column should be short.",
        {"your batches": seen.epochs[0].batch_labels},
    )


DOUBLE_BATCHING = Exercise(
    id="double_batching",
    title="One axis too many",
    starter=combined,
    workload=_two_libraries,
    correctness=[
        Criterion("An element is one batch of images", _batched_twice),
        *(
            each.after(_batched_twice)
            for each in (*criteria.DELIVERS_IN_ORDER, criteria.SAME_TYPES)
        ),
    ],
    picture=_batch_sizes,
    peek=True,
    hints=[
        "Put `print(old_photos.element_spec)` in your function and run the check. "
        "Is one element one image?",
        "Deleting your `batch` leaves the library's batch size, and a short batch at the join. "
        "Which stage undoes `batch`?",
        "Concatenate, `unbatch`, then `batch`.",
    ],
    explanation="`batch` stacks whatever elements it is given, batches included. Taking them apart "
    "first gives it one unbroken stream of examples, so it can fill a batch across the join. "
    "`rebatch(batch_size)` does both in one stage.",
)


def standardised(examples: Dataset, batch_size: int) -> Dataset:
    def standardise(image: tf.Tensor, label: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
        return (image - tf.reduce_mean(image)) / tf.math.reduce_std(image), label

    return examples.batch(batch_size).map(standardise)


_TOLERANCE = 0.02  # in standard deviations; it admits the usual epsilon in the divisor
_BATCH_LEAKS = Fault(
    "normalised-across-batch",
    "An image's values depend on its batch-mates.",
    why="The same picture then gets different predictions in different batches, or on its own.",
    look="What is the shape of `image` when `standardise` runs? Which axes does the mean cover?",
)
_NOT_STANDARDISED = Fault(
    "not-standardised",
    "The images are not standardised as asked.",
    why="The model would see something other than the pictures, on a common scale.",
    look="Each image needs one mean and one standard deviation, over both of its own axes.",
)


def _images_made(answer: Answer, examples: Examples, batch_size: int) -> tuple[Run, np.ndarray]:
    run = examples.follow(answer(examples.dataset, batch_size), batch_size, epochs=1)
    images = run.epochs[0].features
    if odd := [np.shape(image) for image in images if np.shape(image) != (28, 28)]:
        raise reading.Unusable(f"Each image should keep its shape, (28, 28), and one has {odd[0]}.")
    return run, np.array(images, np.float32).reshape(-1, 28, 28)


@for_each(awkward_sizes(60, 120))
def _in_two_orders(answer: Answer, rng: Rng, count: int, batch_size: int) -> Run:
    examples, order = workloads.scaled_fashion(rng, count), rng.permutation(count)
    run, made = _images_made(answer, examples, batch_size)
    reordered = Examples(examples.features[order], examples.labels[order])
    _, again = _images_made(answer, reordered, batch_size)
    if len(again) == count:
        again = again[np.argsort(order)]

    centred = examples.features - examples.features.mean((1, 2), keepdims=True)
    wanted = centred / centred.std((1, 2), keepdims=True)
    for image in made:
        errors = np.abs(wanted - image).max((1, 2))
        if errors.min() <= _TOLERANCE:
            examples.note("standardise", examples.features[errors.argmin()], image)
    run.epochs[0].origins[:] = map(examples.origin, made)
    return examples.run(run.epochs, batch_size, run.pipeline.dataset, made=made, again=again)


def _unstandardised(seen: Run) -> int:
    return sum(origin.example == STRANGER or not origin.steps for origin in seen.epochs[0].origins)


def _wrong_values(seen: Run) -> Finding | None:
    if not (wrong := _unstandardised(seen)):
        return None
    made, again = seen.facts.made, seen.facts.again
    if len(made) == len(again) == len(seen.examples):
        same = np.isclose(made, again, atol=1e-3, equal_nan=True).all((1, 2))
        if not same.all():
            return _BATCH_LEAKS.found(
                f"With the same {len(made)} images in another order, {(~same).sum()} of them came "
                "out different."
            )
    broken = int((~np.isfinite(made)).any((1, 2)).sum())
    return _NOT_STANDARDISED.found(
        f"{wrong} of {len(made)} are not `(image - its mean) / its standard deviation`."
        + f" {broken} hold `nan` or `inf`, from a division by zero." * bool(broken)
    )


def _means_and_spreads(seen: Run) -> Points:
    finite = seen.facts.made[np.isfinite(seen.facts.made).all((1, 2))]
    place = np.arange(1, len(finite) + 1)
    return Points(
        "Two dots for each image that you made. Every mean should be 0, and every deviation 1.",
        {"mean": (place, finite.mean((1, 2))), "standard deviation": (place, finite.std((1, 2)))},
        "image",
        "value",
    )


NORMALISE_ACROSS_BATCH = Exercise(
    id="normalise_across_batch",
    title="An image that depends on its neighbours",
    starter=standardised,
    workload=_in_two_orders,
    correctness=[
        Criterion("Each image is standardised by its own pixels", _wrong_values),
        criteria.EVERY_EXAMPLE_ONCE.after(_wrong_values),
        criteria.LABELS_MATCH,
        criteria.SAME_TYPES,
        criteria.FULL_BATCHES,
        criteria.ORDER_KEPT,
    ],
    picture=_means_and_spreads,
    peek=True,
    hints=[
        "The argument is called `image`. Put `print(image.shape)` in `standardise` and run the "
        "check: is it one?",
        "With no `axis`, `tf.reduce_mean` averages everything that it is given. "
        "You can change what it is given, or which axes it averages.",
        "Map before you batch. Or keep the order, and give both reductions "
        "`axis=[1, 2], keepdims=True`.",
    ],
    explanation="No reduction crosses the batch axis any more, so an image comes out the same in "
    "any company. Mapping before `batch` is simpler; naming the axes after it is faster.",
)
