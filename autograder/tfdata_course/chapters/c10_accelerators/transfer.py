"""Splitting preprocessing between host and device so that few bytes cross."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import tensorflow as tf

from tfdata_course.diagnosis.findings import Fault, Finding
from tfdata_course.grading import criteria, delivery, views, workloads
from tfdata_course.grading.exercise import Answer, Criterion, Exercise, Rng
from tfdata_course.grading.pictures import Bars, Images, Points
from tfdata_course.grading.workloads import awkward_sizes, for_each
from tfdata_course.measure import reading
from tfdata_course.measure.stages import PYTHON_OPS, Stage

_TOLERANCE = 2e-5  # of the full range: far above the rounding of float32, and below float16's

_WRONG_MODEL_INPUT = Fault(
    "wrong-model-input",
    "The model does not get the values that it got before.",
    why="Nothing raises an error, and it trains on damaged or badly scaled images.",
    look="Follow one pixel through both halves. Is it scaled once, and only as a `float32`?",
)
_PREPARE_ON_HOST = Fault(
    "prepare-on-host",
    "`prepare` calls back into Python.",
    why="Python runs on the host, so every batch would travel back there and out again.",
    look="Can you do the same with TensorFlow's own ops?",
)
_WIDE_TRANSFER = Fault(
    "wide-transfer",
    "More bytes cross to the device than the images hold.",
    why="The copy, and every buffer on the way, grows in proportion.",
    look="What is the dtype of the images where your dataset ends?",
    severity="warning",
)


def split_work(
    examples: tf.data.Dataset, mean: float, std: float, batch_size: int
) -> tuple[tf.data.Dataset, Answer]:
    def normalise(images: tf.Tensor, labels: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
        return (tf.cast(images, tf.float32) / 255 - mean) / std, labels

    def prepare(images: tf.Tensor) -> tf.Tensor:
        return images

    return examples.batch(batch_size).map(normalise).prefetch(2), prepare


@dataclass(frozen=True)
class _Sent:
    pixels: np.ndarray
    labels: np.ndarray
    mean: float
    std: float
    batch_size: int
    received: list[tuple[np.ndarray, np.ndarray]]  # by the model: after `prepare`
    sent_bytes: int
    prepare_ops: set[str]
    pipeline: Stage

    @property
    def sizes(self) -> list[int]:
        return [len(labels) for _, labels in self.received]

    def restored(self) -> np.ndarray:
        """What the model received, taken back to the range 0 to 1."""
        return np.concatenate([images for images, _ in self.received]) * self.std + self.mean


@for_each(awkward_sizes(60, 200))
def _transfers(answer: Answer, rng: Rng, count: int, batch_size: int) -> _Sent:
    examples = workloads.partly_faint(workloads.fashion(rng, count))
    mean, std = round(rng.uniform(0.2, 0.5), 3), round(rng.uniform(0.2, 0.4), 3)
    dataset, prepare = reading.require_two(
        answer(examples.dataset, mean, std, batch_size), "ds, prepare"
    )
    if not callable(prepare):
        raise reading.Unusable("It should return the function `prepare`, without calling it.")
    spec, _ = reading.require_pair(reading.require_dataset(dataset).element_spec)
    on_device = tf.function(lambda images: prepare(images)).get_concrete_function(spec)
    received, sent_bytes = [], 0
    for images, labels in reading.finite_elements(dataset, 2 * count):
        received.append(_model_input(reading.to_numpy((on_device(images), labels))))
        sent_bytes += sum(map(_bytes, tf.nest.flatten(reading.to_numpy(images))))
    # TensorFlow may drop a `reshape` to a fixed batch size, and so never find that it fails.
    for fixed in (shape[0] for shape in tf.nest.flatten(on_device.output_shapes) if shape.rank):
        if odd := {len(labels) for _, labels in received if fixed} - {fixed}:
            raise reading.Unusable(f"`prepare` is built for {fixed} images, and gets {odd.pop()}.")
    graph = on_device.graph.as_graph_def()
    nested = (node for function in graph.library.function for node in function.node_def)
    ops = {node.op for node in (*graph.node, *nested)}
    return _Sent(
        examples.features,
        examples.labels,
        mean,
        std,
        batch_size,
        received,
        sent_bytes,
        ops,
        Stage(dataset),
    )


def _bytes(array: np.ndarray) -> int:
    return sum(map(len, array.flat)) if array.dtype == object else array.nbytes


def _model_input(batch: tuple[Any, Any]) -> tuple[np.ndarray, np.ndarray]:
    images, labels = batch
    if np.ndim(labels) != 1:
        raise reading.Unusable("The dataset's elements should be batches, with one label a row.")
    if not isinstance(images, np.ndarray):
        raise reading.Unusable("`prepare` should return one tensor: the images.")
    if images.dtype != np.float32 or images.shape != (len(labels), 28, 28):
        raise reading.Unusable(
            f"`prepare` gave {images.dtype} of shape {images.shape}. "
            f"The model needs float32 of shape {(len(labels), 28, 28)}."
        )
    return images, labels


def _other_batches(seen: _Sent) -> Finding | None:
    if miscount := criteria.wrong_count(sum(seen.sizes), len(seen.labels)):
        return miscount
    for number, size in enumerate(seen.sizes, 1):
        if size > seen.batch_size or (size < seen.batch_size and number < len(seen.sizes)):
            return delivery.WRONG_BATCH_SIZE.found(
                f"With `batch_size={seen.batch_size}`, batch {number} had {size} examples."
            )
    return None


def _other_order(seen: _Sent) -> Finding | None:
    if _other_batches(seen):
        return None
    labels = np.concatenate([labels for _, labels in seen.received])
    if not (moved := (labels != seen.labels).sum()):
        return None
    return delivery.ORDER_CHANGED.found(f"{moved:,} of {len(labels):,} labels were out of place.")


def _other_label_type(seen: _Sent) -> Finding | None:
    for _, labels in seen.received:
        if labels.dtype != (due := seen.labels.dtype):
            return delivery.WRONG_TYPE.found(f"The labels should be {due}, and are {labels.dtype}.")
    return None


def _other_values(seen: _Sent) -> Finding | None:
    if _other_batches(seen) or _other_order(seen):
        return None
    restored, due = seen.restored(), seen.pixels / 255
    errors = np.abs(restored - due)
    if errors.max() <= _TOLERANCE:
        return None
    worst = np.unravel_index(errors.argmax(), errors.shape)
    got, wanted = ((values[worst] - seen.mean) / seen.std for values in (restored, due))
    return _WRONG_MODEL_INPUT.found(
        f"With `mean={seen.mean}` and `std={seen.std}`, a pixel of {seen.pixels[worst]} should "
        f"reach it as {wanted:.5f}, and came as {got:.5f}."
    )


def _calls_python(seen: _Sent) -> Finding | None:
    if seen.prepare_ops & PYTHON_OPS:
        return _PREPARE_ON_HOST.found("It holds a `py_function` or a `numpy_function`.")
    return None


def _too_wide(seen: _Sent) -> Finding | None:
    if seen.sent_bytes <= seen.pixels.nbytes:
        return None
    each = seen.sent_bytes / len(seen.pixels)
    return _WIDE_TRANSFER.found(f"An image of 784 pixels crosses as {each:,.0f} bytes.")


def _before_and_after(seen: _Sent) -> Images | None:
    if not seen.received:
        return None
    return Images(
        "The first images, and what the model got, with the normalisation undone. "
        f"Each crossed as {seen.sent_bytes / len(seen.restored()):,.0f} bytes.",
        {"stored": list(seen.pixels[:6]), "received": list(seen.restored()[:6])},
    )


def _batch_sizes(seen: _Sent) -> Points:
    full, short = divmod(len(seen.labels), seen.batch_size)
    series = {"asked for": [seen.batch_size] * full + [short] * (short > 0), "yours": seen.sizes}
    dots = {name: (np.arange(len(sizes)) + 1, sizes) for name, sizes in series.items()}
    return Points("The size of each batch.", dots, "batch", "examples")


def _errors(seen: _Sent) -> Points:
    pixels, first = np.unique(seen.pixels, return_index=True)
    errors = (seen.restored().ravel()[first] - pixels / 255) / seen.std
    caption = "How far the model's input is from what it was before. It should be 0 throughout."
    return Points(caption, {"yours": (pixels, errors)}, "stored pixel", "error")


def _bytes_sent(seen: _Sent) -> Bars:
    each = {"stored": seen.pixels[0].nbytes, "sent": seen.sent_bytes / len(seen.pixels)}
    return Bars("The size of one image.", each, "bytes")


SEND_UINT8 = Exercise(
    id="send_uint8",
    title="Send bytes, not floats",
    starter=split_work,
    workload=_transfers,
    correctness=[
        Criterion("Every example comes once, in batches", _other_batches, picture=_batch_sizes),
        Criterion(criteria.ORDER_KEPT.name, _other_order, picture=_before_and_after).after(
            lambda seen: delivery.order_given_up(seen.pipeline)
        ),
        Criterion("The model gets the same values as before", _other_values, picture=_errors),
        Criterion(criteria.SAME_TYPES.name, _other_label_type, picture=views.nothing),
        Criterion("`prepare` can run on a device", _calls_python, picture=views.nothing),
    ],
    efficiency=[
        Criterion(
            "One byte a pixel crosses to the device", _too_wide, points=2, picture=_bytes_sent
        )
    ],
    picture=_before_and_after,
    points=1,
    peek=True,
    hints=[
        "What leaves the dataset is what gets copied. Which line makes the images four times as "
        "large, and does it have to happen before the copy?",
        "A `uint8` holds whole numbers from 0 to 255, so it cannot carry a normalised value. "
        "All of the arithmetic has to move, and the cast with it.",
        "Only batch and prefetch in the pipeline. Cast, divide and normalise in `prepare`.",
    ],
    explanation="The cast adds bytes and no information, so it belongs after the slowest leg of "
    "the journey. The model sees the same numbers, while the copy and the prefetch buffer are a "
    "quarter of the size, and the host has less to do.",
)
