"""Exercises on making fewer calls of a mapped function, and cheaper ones."""

import functools

import numpy as np
import tensorflow as tf

from tfdata_course import data
from tfdata_course.diagnosis import elements, pairing, work
from tfdata_course.diagnosis.findings import Fault, Finding
from tfdata_course.grading import criteria, workloads
from tfdata_course.grading.exercise import Answer, Criterion, Exercise, Rng, SpeedTarget
from tfdata_course.grading.pictures import Bars, Images
from tfdata_course.grading.tracking import Examples, Run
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


@for_each(awkward_sizes(120, 300))
def _small_rows(answer: Answer, rng: Rng, count: int, batch_size: int) -> Run:
    row = tf.TensorSpec([4], tf.float32)
    examples = Examples(*_penguins(rng, count))
    factor = np.float32(rng.uniform(0.1, 0.9))
    scale = examples.step("scale", functools.partial(np.multiply, factor), row, row, batches=True)
    return examples.follow(answer(examples.dataset, scale, batch_size), batch_size)


def _time_small_rows(build: Answer, rng: Rng) -> float:
    measures, species = _penguins(rng, 12_000)
    examples = Dataset.from_tensor_slices((measures, species))
    mean, spread = measures.mean(0), measures.std(0)

    # Native and stateless, unlike the counted `scale`, so TensorFlow's own rewrites apply.
    def scale(features: tf.Tensor, label: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
        return tf.tanh((features - mean) / spread), label

    return timing.time_first_epoch(lambda: build(examples, scale, 256))


def _scale_calls(run: Run) -> Bars:
    counts = {"examples": len(run.examples), "batches": len(run.epochs[0].sizes)}
    counts["calls of scale"] = len(run.epochs[0].calls["scale"])
    return Bars("How many calls your pipeline made in one epoch.", counts, "count")


VECTORIZE_MAP = Exercise(
    id="vectorize_map",
    title="Thousands of tiny calls",
    starter=scaled_batches,
    workload=_small_rows,
    correctness=(*criteria.DELIVERS_IN_ORDER, criteria.applies("scale")),
    efficiency=[
        SpeedTarget(
            "The first epoch is fast",
            _time_small_rows,
            speedup=2,
            evidence=lambda run: work.called_per_example(
                "scale", len(run.epochs[0].calls["scale"]), len(run.examples)
            ),
            points=2,
        )
    ],
    points=1,
    picture=_scale_calls,
    hints=[
        "`scale` does a dozen multiplications. Where does the time go, if not on arithmetic?",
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


_WRONG_VALUES = Fault(
    "wrong-values",
    "The images differ from what the Python function gives.",
    why="A port must change the speed and nothing else.",
    look="Check the padding, the order of the steps, and which axes the mean and spread run over.",
)


@for_each(awkward_sizes(40, 90))
def _images(answer: Answer, rng: Rng, count: int, batch_size: int, epochs: int = 2) -> Run:
    examples = workloads.fashion(rng, count)
    padded = np.pad(examples.features.astype(np.float64), [(0, 0), (2, 2), (2, 2)])
    mean, spread = padded.mean((1, 2), keepdims=True), padded.std((1, 2), keepdims=True)
    dataset = answer(examples.dataset, batch_size)
    return examples.follow(dataset, batch_size, epochs, expected=(padded - mean) / spread)


def _values_differ(seen: Run) -> Finding | None:
    for epoch in seen.epochs:
        if finding := criteria.wrong_count(len(epoch.labels), len(seen.facts.expected)):
            return finding
        first = np.asarray(epoch.features[0])
        if (first.shape, first.dtype) != ((32, 32), np.float32):
            kind = f"{first.dtype} of shape {first.shape}"
            return _WRONG_VALUES.found(f"Yours are {kind}, not float32 of shape (32, 32).")
        errors = np.abs(np.array(epoch.features) - seen.facts.expected).max((1, 2))
        if wrong := np.count_nonzero(~(errors < 1e-3)):
            return _WRONG_VALUES.found(
                f"{wrong} of {len(errors)} are off or out of order, by up to {errors.max():.3g}."
            )
        if finding := pairing.labels_parted(epoch.labels, seen.examples.labels, "In an epoch"):
            return finding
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
        Criterion("The same images and labels come out, in order", _values_differ),
        criteria.FULL_BATCHES,
        Criterion("The images' shape is known", _shape_lost),
    ],
    efficiency=[
        Criterion("No Python runs for each element", _needs_python),
        SpeedTarget(
            "The first epoch is fast",
            _images.trial(1200, 64, epochs=1),
            1.5,
            evidence=_needs_python,
        ),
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
