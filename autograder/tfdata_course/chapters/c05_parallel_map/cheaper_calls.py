"""Exercises on making fewer calls of a mapped function, and cheaper ones."""

import dataclasses

import numpy as np
import tensorflow as tf

from tfdata_course import data
from tfdata_course.diagnosis import elements, work
from tfdata_course.diagnosis.findings import Fault, Finding
from tfdata_course.grading import criteria, delivery, views, workloads
from tfdata_course.grading.exercise import Answer, Criterion, Exercise, Rng, SpeedTarget
from tfdata_course.grading.pictures import Bars, Images
from tfdata_course.grading.tracking import STRANGER, Examples, Origin, Run
from tfdata_course.grading.workloads import Dataset, awkward_sizes, for_each
from tfdata_course.measure import timing


def scaled_batches(examples: Dataset, scale: Answer, batch_size: int) -> Dataset:
    ds = examples.map(scale)
    return ds.batch(batch_size)


def _penguins(rng: Rng, count: int) -> tuple[np.ndarray, np.ndarray]:
    """Real measurements, drawn with replacement and jittered so that no two rows are equal."""
    measures, species = data.penguins()
    rows = rng.integers(len(species), size=count)
    return measures[rows] + rng.normal(0, 0.1, (count, 4)).astype(np.float32), species[rows]


# Large enough for the seams to show where an answer scales thousands at a time.
@for_each(awkward_sizes(120, 2100))
def _small_rows(answer: Answer, rng: Rng, count: int, batch_size: int) -> Run:
    row = tf.TensorSpec([4], tf.float32)
    examples = Examples(*_penguins(rng, count))
    factor = np.float32(rng.uniform(0.1, 0.9))
    scaled: list[np.ndarray] = []

    def multiply(features: np.ndarray) -> np.ndarray:
        scaled.append(features)
        return factor * features

    scale = examples.step("scale", multiply, row, row, batches=True)
    return examples.follow(answer(examples.dataset, scale, batch_size), batch_size, scaled=scaled)


def _scaled_twice(run: Run) -> Finding | None:
    """Even if one of the results is thrown away."""
    times = len(run.facts.scaled) // (len(run.examples) * len(run.epochs))
    if times < 2 or len(run.examples) < 100:
        return None
    return delivery.WRONG_STEPS.found(f"`scale` was given each example {times} times an epoch.")


def _time_small_rows(build: Answer, rng: Rng) -> float:
    measures, species = _penguins(rng, 18_000)
    examples = Dataset.from_tensor_slices((measures, species))
    mean, spread = measures.mean(0), measures.std(0)

    # Native and stateless, unlike the counted `scale`, so TensorFlow's own rewrites apply.
    def scale(features: tf.Tensor, label: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
        for _ in range(3):
            features = tf.tanh((features - mean) / spread) * spread + mean
        return features, label

    return timing.time_first_epoch(lambda: build(examples, scale, 256))


def _called_per_example(run: Run) -> Finding | None:
    # `tf.vectorized_map` has to loop over the counted `scale`, though not over a native one.
    loops = any("While" in stage.ops for stage in run.pipeline.walk())
    if loops or len(run.examples) < 100:
        return None
    return work.called_per_example("scale", len(run.epochs[0].calls["scale"]), len(run.examples))


def _scale_calls(run: Run) -> Bars:
    counts = {"examples": len(run.examples), "batches": len(run.epochs[0].sizes)}
    counts["calls of scale"] = len(run.epochs[0].calls["scale"])
    return Bars("How many calls your pipeline made in one epoch.", counts, "count")


VECTORIZE_MAP = Exercise(
    id="vectorize_map",
    title="Thousands of tiny calls",
    starter=scaled_batches,
    workload=_small_rows,
    correctness=(
        *criteria.DELIVERS_IN_ORDER,
        criteria.applies("scale"),
        Criterion("No call of `scale` is wasted", _scaled_twice).after(
            criteria.applies("scale").rule
        ),
    ),
    peek=True,
    efficiency=[
        Criterion("There is at most one call for every four examples", _called_per_example, 0),
        SpeedTarget(
            "The first epoch is fast",
            _time_small_rows,
            speedup=2,
            evidence=_called_per_example,
            points=2,
        ),
    ],
    points=1,
    picture=_scale_calls,
    hints=[
        "`scale` does a few dozen sums and products. Where does the time go, if not on arithmetic?",
        "More workers would only share out the cost of making calls. How could you make fewer?",
        "Batch first, then map `scale` over the batches.",
    ],
    explanation="A call has a fixed price, far above that of four numbers' worth of arithmetic. "
    "You now pay it once for each batch, and the arithmetic runs as one tight loop.",
)


def standardised_batches(examples: Dataset, batch_size: int) -> Dataset:
    def standardise(image: tf.Tensor) -> np.ndarray:
        pixels = np.pad(image.numpy().astype(np.float32), 2)
        return (pixels - pixels.mean()) / pixels.std()

    def prepare(image: tf.Tensor, label: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
        return tf.py_function(standardise, [image], tf.float32), label

    return examples.map(prepare).batch(batch_size)


_TOLERANCE = 1e-3
_WRONG_VALUES = Fault(
    "wrong-values",
    "The images differ from what the Python function gives.",
    why="A port must change the speed and nothing else.",
    look="Check the padding, the order of the steps, and which axes the mean and spread run over. "
    "NumPy's `std` divides by n, not n - 1.",
)


@for_each(awkward_sizes(40, 300))
def _images(answer: Answer, rng: Rng, count: int, batch_size: int) -> Run:
    examples = workloads.partly_faint(workloads.fashion(rng, count))
    padded = np.pad(examples.features.astype(np.float64), [(0, 0), (2, 2), (2, 2)])
    expected = (padded - padded.mean((1, 2), keepdims=True)) / padded.std((1, 2), keepdims=True)
    run = examples.follow(answer(examples.dataset, batch_size), batch_size, expected=expected)
    epochs = [
        dataclasses.replace(epoch, origins=[_origin(image, expected) for image in epoch.features])
        for epoch in run.epochs
    ]
    return dataclasses.replace(run, epochs=epochs)


def _origin(image: np.ndarray, expected: np.ndarray) -> Origin:
    """Ports round differently, so an image is recognised by being close."""
    if np.shape(image) == (32, 32) and image.dtype == np.float32:
        near = np.flatnonzero(np.abs(expected[:, 16] - image[16]).max(1) < _TOLERANCE)
        for example in near.tolist():
            if np.abs(expected[example] - image).max() < _TOLERANCE:
                return Origin(example)
    return Origin(STRANGER)


def _time_images(build: Answer, rng: Rng) -> float:
    examples = workloads.fashion(rng, 1200)
    return timing.time_first_epoch(lambda: build(examples.dataset, 64))


def _values_differ(seen: Run) -> Finding | None:
    for epoch in seen.epochs:
        if STRANGER not in epoch.ids:
            continue
        place = epoch.ids.index(STRANGER)
        image, due = np.asarray(epoch.features[place]), seen.facts.expected
        if (image.shape, image.dtype) != ((32, 32), np.float32):
            kind = f"{image.dtype} of shape {image.shape}"
            return _WRONG_VALUES.found(f"Yours are {kind}, not float32 of shape (32, 32).")
        error = np.abs(image - due[place % len(due)]).max()
        wrong = f"{epoch.ids.count(STRANGER)} of {len(epoch.ids)}"
        return _WRONG_VALUES.found(f"{wrong} are off, the first of them by up to {error:.3g}.")
    return None


def _shape_lost(seen: Run) -> Finding | None:
    shape = seen.pipeline.dataset.element_spec[0].shape
    if shape.rank is not None and shape[1:].is_fully_defined():
        return None
    return elements.UNKNOWN_SHAPE.found(f"`element_spec` gives the images' shape as `{shape}`.")


def _needs_python(seen: Run) -> Finding | None:
    for stage in seen.pipeline.walk():
        if stage.runs_python:
            evidence = f"Your `{stage.name}` stage calls back into the interpreter."
            return work.PYTHON_IN_MAP.found(evidence, stage=stage.name)
    return None


def _yours_and_expected(seen: Run) -> Images:
    yours = [image for image in seen.epochs[0].features[:6] if np.ndim(image) == 2]
    rows = {"yours": yours, "expected": list(seen.facts.expected[:6])}
    return Images(
        "Your first images and the expected ones, on one grey scale from -1 to 3.",
        {name: [(image + 1.0) / 4 for image in images] for name, images in rows.items()},
    )


NATIVE_OPS = Exercise(
    id="native_ops",
    title="Python in the middle of the pipeline",
    starter=standardised_batches,
    workload=_images,
    correctness=[
        Criterion("The images have the same values", _values_differ),
        criteria.EVERY_EXAMPLE_ONCE.after(_values_differ),
        criteria.LABELS_MATCH,
        criteria.SAME_TYPES,
        criteria.FULL_BATCHES,
        criteria.ORDER_KEPT,
        Criterion("The images' shape is known", _shape_lost, picture=views.nothing),
    ],
    peek=True,
    efficiency=[
        Criterion("No Python runs inside the pipeline", _needs_python, picture=views.nothing),
        SpeedTarget("The first epoch is fast", _time_images, 1.5, evidence=_needs_python),
    ],
    points=1,
    picture=_yours_and_expected,
    hints=[
        "Each NumPy call in `standardise` has a TensorFlow twin. Once they are all TensorFlow, "
        "`py_function` has nothing left to do.",
        "Look up `tf.cast`, `tf.pad`, `tf.reduce_mean` and `tf.math.reduce_std`. "
        "`tf.pad` takes a `[before, after]` pair for each axis.",
        "If you batch first, each image still needs its own mean and spread: "
        "reduce over `axis=(1, 2)` with `keepdims=True`.",
    ],
    explanation="The function is now traced once into a graph. It runs without the interpreter or "
    "its lock, and TensorFlow can work out the shape of what it returns.",
)
