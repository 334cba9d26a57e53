"""The shapes and values of what comes out."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import tensorflow as tf

from tfdata_course.diagnosis import elements
from tfdata_course.diagnosis.experiments import python_state, samples
from tfdata_course.diagnosis.experiments.subject import Subject
from tfdata_course.diagnosis.findings import Finding
from tfdata_course.measure import layout
from tfdata_course.measure.internals import graph
from tfdata_course.measure.stages import Stage

_BLENDING_OPS = {"ResizeBilinear", "ResizeBicubic", "ResizeArea", "ScaleAndTranslate"}
_MOST_MASK_CLASSES = 32


def _shapes(stage: Stage) -> list[tf.TensorShape]:
    specs = tf.nest.flatten(stage.dataset.element_spec)
    return [spec.shape for spec in specs if hasattr(spec, "shape")]


def _ranks(stage: Stage) -> list[int | None]:
    return [shape.rank for shape in _shapes(stage)]


def batched_twice(subject: Subject) -> Iterator[Finding]:
    outer = layout.last_batch(subject.end)
    if outer is None or outer.name not in layout.BATCHES or not _shapes(outer):
        return
    given = outer.inputs[0]
    if _ranks(subject.end)[:1] != _ranks(outer)[:1]:
        return  # a later function folds the extra axis away
    labelled = len(_ranks(given)) > 1
    evidence = f"Its elements have shapes {', '.join(f'`{shape}`' for shape in _shapes(outer)[:3])}"
    if inner := layout.last_batch(given):
        if len(_ranks(given)) != len(_ranks(inner)) or (_ranks(given)[0] or 9) < (
            _ranks(inner)[0] or 0
        ):
            return  # the first batch made sequences, which were then cut up or summarised
        if labelled and 0 in _ranks(given):
            return
        # Sequences are made with `drop_remainder`, so that they are all of one length.
        sequences = inner.arguments.get("drop_remainder") or outer.name == "padded_batch"
        if sequences and not labelled and (_ranks(inner)[0] or 0) <= 2:
            return
        finding = elements.DOUBLE_BATCH.found(
            f"{evidence}, because `{layout.call(inner)}` had already made batches."
        )
        certain = labelled and not sequences
        yield from subject.at(outer, finding, severity="error" if certain else "warning")
    elif layout.named(layout.upstream(given), "window"):
        return
    elif outer.name == "batch" and labelled and layout.is_batched(given):
        finding = elements.DOUBLE_BATCH.found(f"{evidence}; its input looks batched already.")
        yield from subject.at(outer, finding, severity="warning")


def lost_shapes(subject: Subject) -> Iterator[Finding]:
    if None not in _ranks(subject.end):
        return
    culprit = subject.end
    while vague := [part for part in layout.data_inputs(culprit) if None in _ranks(part)]:
        culprit = vague[0]
    lost = [str(index) for index, rank in enumerate(_ranks(subject.end), 1) if rank is None]
    evidence = f"From here on, `element_spec` gives `<unknown>` for part {' and '.join(lost)}."
    yield from subject.at(culprit, elements.UNKNOWN_SHAPE.found(evidence))


def blended_masks(subject: Subject) -> Iterator[Finding]:
    for stage in layout.named(subject.stages, "map"):
        if not stage.ops & _BLENDING_OPS or len(_ranks(stage)) < 2:
            continue
        given = subject.rehearsal.glance(stage.inputs[0]).elements
        if not given:
            continue
        made = subject.rehearsal.try_out(subject.rehearsal.feed(stage, given[:1])).elements
        results = samples.arrays(made[0]) if made else []
        inputs = samples.arrays(given[0])
        for output, result in list(zip(subject.flow(stage).outputs, results, strict=False))[1:]:
            if result is None or len(output.parts) != 1 or not output.ops & _BLENDING_OPS:
                continue
            classes = _class_ids(inputs[min(output.parts)])
            if classes and (after := len(np.unique(result))) > len(classes):
                finding = elements.INTERPOLATED_LABELS.found(
                    f"A mask went in with {len(classes)} distinct values and came out with {after}."
                )
                # Between 0 and 1 a blend can pass as a soft label.
                soft = classes in ([0, 1], [0, 255])
                yield from subject.at(stage, finding, severity="warning" if soft else "error")


def _class_ids(mask: np.ndarray | None) -> list[Any]:
    if mask is None or (mask.ndim > 2 and mask.shape[-1] in (3, 4)):
        return []
    values = np.unique(mask)
    few = 2 <= len(values) <= min(_MOST_MASK_CLASSES, mask.size // 8)
    return values.tolist() if few and (values == values.astype(int)).all() else []


def pixel_range(subject: Subject) -> Iterator[Finding]:
    sample = subject.epoch()
    firsts = [next(iter(samples.arrays(element)), None) for element in sample.elements]
    images = [
        part
        for part in firsts
        if part is not None
        and part.dtype.kind == "f"
        and part.size
        and part.ndim - sample.batched == 3
        and part.shape[-1] in (1, 3)
    ]
    maps = layout.named(subject.stages, "map")
    if not images or not maps:
        return
    low, high = min(part.min() for part in images), max(part.max() for part in images)
    evidence = f"The values read run from {low:.3g} to {high:.3g}."
    scalers = [stage for stage in maps if stage.ops & {"Mul", "RealDiv"}]
    dark = low >= 0 and 0.5 / 255 < high < 1.001 / 255
    centred = low >= -1 and -1 + 1 / 255 < high < -1 + 2.002 / 255
    if scalers and (dark or centred):
        yield from subject.at(scalers[-1], elements.PIXELS_SCALED_TWICE.found(evidence))
    elif low >= 0 and 32 < high <= 255:
        # On its own this range is no fault: many models rescale in their first layer.
        for stage in maps:
            names = python_state.references(graph.python_function(stage.dataset)).names
            if "convert_image_dtype" in names and not set(scalers) & {stage, *subject.after(stage)}:
                evidence += " `convert_image_dtype` scales only integers."
                yield from subject.at(stage, elements.PIXELS_NOT_SCALED.found(evidence))
                return
