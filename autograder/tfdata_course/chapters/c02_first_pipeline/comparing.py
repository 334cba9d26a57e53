"""Rules for comparing a dataset with the Python code that it stands for."""

from typing import Any

import tensorflow as tf

from tfdata_course.diagnosis import elements, sources
from tfdata_course.diagnosis.findings import Fault, Finding

PASSES = 3
DIFFERS = Fault(
    "differs-from-python",
    "The dataset does not match the Python original.",
    why="A port that changes the data changes the model, and nothing would say why.",
    look="Go through the Python code line by line. Where does your version do the same?",
)
_WRONG_SPEC = Fault(
    "wrong-element-spec",
    "The `element_spec` is not the one asked for.",
    why="Later stages, and the model, are built from the spec before any data is read.",
    look="Compare the spec with the task, one part at a time. `None` is a size that may vary.",
)


def _spell(spec: Any) -> str:
    if isinstance(spec, tf.TensorSpec):
        return f"{spec.dtype.name} {'of unknown shape' if spec.shape.rank is None else spec.shape}"
    if isinstance(spec, dict):
        return "{" + ", ".join(f"{key!r}: {_spell(spec[key])}" for key in spec) + "}"
    if isinstance(spec, tuple):
        return f"({', '.join(map(_spell, spec))})"
    return type(spec).__name__


def _unnamed(part: Any) -> Any:
    return tf.TensorSpec(part.shape, part.dtype) if isinstance(part, tf.TensorSpec) else part


def wrong_spec(spec: Any, wanted: Any) -> Finding | None:
    if tf.nest.map_structure(_unnamed, spec) == wanted:
        return None
    parts = [part for part in tf.nest.flatten(spec) if isinstance(part, tf.TensorSpec)]
    lost = any(part.shape.rank is None for part in parts)
    return (elements.UNKNOWN_SHAPE if lost else _WRONG_SPEC).found(
        f"The spec is `{_spell(spec)}`, and should be `{_spell(wanted)}`.", severity="error"
    )


def spent(passes: list[list[Any]]) -> Finding | None:
    lengths = [len(each) for each in passes]
    if lengths[0] and not lengths[-1]:
        counts = f"Pass 1 gave {lengths[0]:,} elements, and pass {lengths.index(0) + 1} gave none."
        return sources.EXHAUSTED_GENERATOR.found(counts)
    return None
