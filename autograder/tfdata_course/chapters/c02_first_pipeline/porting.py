"""From Python to tf.data by rewriting the loader."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
import tensorflow as tf

from tfdata_course.chapters.c02_first_pipeline.comparing import DIFFERS, PASSES, spent, wrong_spec
from tfdata_course.diagnosis.findings import Finding
from tfdata_course.grading import delivery, views, workloads
from tfdata_course.grading.exercise import Answer, Criterion, Exercise, Rng
from tfdata_course.grading.pictures import ClassGrid, Images
from tfdata_course.grading.tracking import Examples
from tfdata_course.grading.workloads import Dataset, awkward_sizes, for_each
from tfdata_course.measure import reading
from tfdata_course.measure.stages import Stage

Batch = tuple[np.ndarray, np.ndarray]


def ported(pixels: np.ndarray, labels: np.ndarray, unwanted: int, batch_size: int) -> Dataset:
    raise NotImplementedError


def _python_loader(
    pixels: np.ndarray, labels: np.ndarray, unwanted: int, batch_size: int
) -> Iterator[Batch]:
    """The loader that the exercise quotes."""
    wanted = labels != unwanted
    pixels, labels = pixels[wanted], labels[wanted]
    for step in range(len(labels) // batch_size):
        rows = slice(step * batch_size, (step + 1) * batch_size)
        yield pixels[rows].astype("float32") / 255, labels[rows]


@dataclass(frozen=True)
class _Port:
    pipeline: Stage
    passes: list[list[Batch]]
    wanted: list[Batch]
    unwanted: int
    batch_size: int


def _classes_left_out(rng: Rng) -> list[tuple[int, ...]]:
    """The sizes count the examples that stay. Then come the unwanted class, and how many it has."""
    middle = rng.choice(range(1, 9), 3, replace=False).tolist()
    unwanted = [(middle[0], 15), (0, 15), (9, 15), (middle[1], 15), (middle[2], 0)]
    sizes = awkward_sizes(150, 400)(rng)
    return [
        (*size, *rest, n == 0) for n, (size, rest) in enumerate(zip(sizes, unwanted, strict=True))
    ]


@for_each(_classes_left_out)
def _beside_python(
    answer: Answer, rng: Rng, count: int, batch_size: int, unwanted: int, extra: int, tidy: bool
) -> _Port:
    pool = workloads.fashion(rng, 2 * count + 400)
    is_unwanted = pool.labels == unwanted
    rows = np.append(np.flatnonzero(~is_unwanted)[:count], np.flatnonzero(is_unwanted)[:extra])
    # Sorted rows make the clearest picture. Dim ones tell 255 from the brightest pixel.
    rows = rows[np.argsort(pool.labels[rows])] if tidy else rng.permutation(rows)
    examples = Examples(pool.features[rows] // (1 if tidy else 2), pool.labels[rows])
    dataset = answer(examples.features.copy(), examples.labels.copy(), unwanted, batch_size)
    passes = [reading.read_epoch(dataset, 5 * len(rows)) for _ in range(PASSES)]
    examples.epoch(passes[0])  # refuses anything but batches of pairs
    wanted = list(_python_loader(examples.features, examples.labels, unwanted, batch_size))
    return _Port(Stage(dataset), passes, wanted, unwanted, batch_size)


def _batch_difference(made: Batch, wanted: Batch) -> str | None:
    (images, labels), (wanted_images, wanted_labels) = made, wanted
    if images.shape != wanted_images.shape:
        return f"has images of shape {images.shape}, not {wanted_images.shape}"
    if not np.array_equal(labels, wanted_labels):
        return f"has the labels {labels.tolist()}, not {wanted_labels.tolist()}"
    if np.allclose(images, wanted_images, atol=1e-6):
        return None
    if np.isclose(images.max(), wanted_images.max()):
        return "has the right labels, but other pixel values"
    return f"has pixels up to {images.max():.4g}, not {wanted_images.max():.4g}"


def _differs_from_loader(seen: _Port) -> Finding | None:
    if finding := spent(seen.passes):
        return finding
    for batches in seen.passes:
        if kept := sum(int((labels == seen.unwanted).sum()) for _, labels in batches):
            return DIFFERS.found(
                f"With `unwanted={seen.unwanted}`, {kept} of that class are still there."
            )
        for number, pair in enumerate(zip(batches, seen.wanted, strict=False), 1):
            if difference := _batch_difference(*pair):
                return DIFFERS.found(f"Batch {number} {difference}.")
        if len(batches) != len(seen.wanted):
            last = f" Your last holds {len(batches[-1][1])}." if batches else ""
            return DIFFERS.found(f"It has {len(batches)} batches, not {len(seen.wanted)}.{last}")
    return delivery.order_given_up(seen.pipeline)


def _batch_spec(seen: _Port) -> Finding | None:
    spec, size = seen.pipeline.dataset.element_spec, seen.batch_size
    wanted = tf.TensorSpec([size, 28, 28], tf.float32), tf.TensorSpec([size], tf.int64)
    # The task does not ask for the images' height and width.
    stated = [(part.dtype, part.shape.rank and part.shape[0]) for part in tf.nest.flatten(spec)]
    return None if stated == [(tf.float32, size), (tf.int64, size)] else wrong_spec(spec, wanted)


def _side_by_side(seen: _Port) -> ClassGrid | Images:
    made = min(seen.passes, key=len)
    for (images, labels), (due, due_labels) in zip(made, seen.wanted, strict=False):
        alike = images.shape == due.shape and np.array_equal(labels, due_labels)
        if alike and not np.allclose(images, due, atol=1e-6):
            rows = {"the Python loader": list(due[:6]), "your dataset": list(images[:6])}
            return Images("The start of the first batch that differs.", rows)
    sides = {"the Python loader": seen.wanted, "your dataset": made}
    return ClassGrid(
        "Each column is a batch, each cell an example and each colour a class.",
        {name: [labels.tolist() for _, labels in batches] for name, batches in sides.items()},
    )


PORT_LOADER = Exercise(
    id="port_loader",
    title="Port a Python loader",
    starter=ported,
    workload=_beside_python,
    correctness=[
        Criterion("Every pass matches the Python loader, batch for batch", _differs_from_loader),
        Criterion(
            "`element_spec` has the types and the batch size", _batch_spec, picture=views.nothing
        ),
    ],
    picture=_side_by_side,
    peek=True,
    hints=[
        "The loader does four things: it pairs rows, leaves some out, converts the pixels and "
        "groups the rest. Each is one call in tf.data.",
        "`filter` and `map` take a function of two arguments, an image and a label. Tensors have "
        "no `astype`: use `tf.cast`. And what does `//` do to the leftovers?",
        "`from_tensor_slices((pixels, labels))`, then `filter`, `map`, and `batch` with "
        "`drop_remainder=True`.",
    ],
    explanation="The dataset and the loader agree on every batch, so you can swap one for the "
    "other and know that the model sees no change. And as no batch can be short, the spec can "
    "promise the batch size.",
)
