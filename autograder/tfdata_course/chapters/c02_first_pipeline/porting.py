"""Two ways from Python to tf.data: rewrite the loader, or wrap it."""

import functools
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
import tensorflow as tf

from tfdata_course import data
from tfdata_course.diagnosis import elements, sources
from tfdata_course.diagnosis.findings import Fault, Finding
from tfdata_course.grading import delivery, workloads
from tfdata_course.grading.exercise import Answer, Criterion, Exercise, Rng
from tfdata_course.grading.pictures import Bars, ClassGrid
from tfdata_course.grading.workloads import Dataset, awkward_sizes, for_each
from tfdata_course.measure import reading

Batch = tuple[np.ndarray, np.ndarray]

_DIFFERS = Fault(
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


def _wrong_spec(spec: Any, wanted: Any) -> Finding | None:
    if tf.nest.map_structure(_unnamed, spec) == wanted:
        return None
    parts = [part for part in tf.nest.flatten(spec) if isinstance(part, tf.TensorSpec)]
    lost = any(part.shape.rank is None for part in parts)
    return (elements.UNKNOWN_SHAPE if lost else _WRONG_SPEC).found(
        f"The spec is `{_spell(spec)}`, and should be `{_spell(wanted)}`.", severity="error"
    )


def _spent(passes: list[list[Any]]) -> Finding | None:
    if passes[0] and not passes[1]:
        counts = f"The first pass gave {len(passes[0]):,} elements, and the second gave none."
        return sources.EXHAUSTED_GENERATOR.found(counts)
    return None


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
    spec: Any
    passes: list[list[Batch]]
    wanted: list[Batch]
    unwanted: int


@for_each(awkward_sizes(150, 400, under_a_batch=False))
def _beside_python(answer: Answer, rng: Rng, count: int, batch_size: int) -> _Port:
    examples = workloads.fashion(rng, count, by_class=True)
    # The last class could hide in the dropped batch.
    unwanted = int(rng.choice(examples.labels[: count // 2]))
    dataset = answer(examples.features.copy(), examples.labels.copy(), unwanted, batch_size)
    passes = [reading.read_epoch(dataset, 2 * count) for _ in range(2)]
    examples.epoch(passes[0])  # refuses anything but batches of pairs
    wanted = list(_python_loader(examples.features, examples.labels, unwanted, batch_size))
    return _Port(dataset.element_spec, passes, wanted, unwanted)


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
    if spent := _spent(seen.passes):
        return spent
    for batches in seen.passes:
        if kept := sum(int((labels == seen.unwanted).sum()) for _, labels in batches):
            return _DIFFERS.found(f"{kept} examples of the unwanted class are still there.")
        for number, pair in enumerate(zip(batches, seen.wanted, strict=False), 1):
            if difference := _batch_difference(*pair):
                return _DIFFERS.found(f"Batch {number} {difference}.")
        if len(batches) != len(seen.wanted):
            last = f" Your last holds {len(batches[-1][1])}." if batches else ""
            return _DIFFERS.found(f"It has {len(batches)} batches, not {len(seen.wanted)}.{last}")
    return None


def _batch_spec(seen: _Port) -> Finding | None:
    return _wrong_spec(
        seen.spec, tuple(map(tf.TensorSpec.from_tensor, map(tf.constant, seen.wanted[0])))
    )


def _side_by_side(seen: _Port) -> ClassGrid:
    sides = {"the Python loader": seen.wanted, "your dataset": seen.passes[0]}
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
        Criterion("`element_spec` has the types and the batch size", _batch_spec),
    ],
    picture=_side_by_side,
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


def question_dataset(read_questions: Answer, max_words: int) -> Dataset:
    raise NotImplementedError


Question = tuple[dict[str, Any], int]
_QUESTION_SPEC = (
    {"text": tf.TensorSpec([], tf.string), "word_ids": tf.TensorSpec([None], tf.int32)},
    tf.TensorSpec([], tf.int64),
)
_PEEK = 5  # a look at the first few, to work out the signature, is fair
_READ_UP_FRONT = Fault(
    "read-up-front",
    "The questions are read while the dataset is being built.",
    why="That needs them all in memory, which is what a generator is there to avoid.",
    look="Who should loop over the generator: your function, or the dataset when it is read?",
)


@functools.cache
def _all_questions() -> list[tuple[str, list[int], int]]:
    texts, intents, _ = data.banking77()
    vocabulary: dict[str, int] = {}
    return [
        (text, [vocabulary.setdefault(word, len(vocabulary)) for word in text.split()], int(intent))
        for text, intent in zip(texts, intents, strict=True)
    ]


class _Database:
    def __init__(self, rng: Rng, count: int) -> None:
        self._rows = [_all_questions()[row] for row in rng.choice(len(_all_questions()), count)]
        self.rows_read = 0

    def read_questions(self, max_words: int) -> Iterator[Question]:
        for text, word_ids, intent in self._rows:
            if len(word_ids) <= max_words:
                self.rows_read += 1
                yield {"text": text, "word_ids": np.array(word_ids, np.int32)}, intent


@dataclass(frozen=True)
class _Wrapped:
    spec: Any
    passes: list[list[Any]]
    wanted: list[Question]
    read_while_building: int


def _wrapped(answer: Answer, rng: Rng) -> Iterator[_Wrapped]:
    for max_words in rng.integers([9, 14], [12, 30]).tolist():
        database = _Database(rng, int(rng.integers(70, 90)))
        dataset = answer(database.read_questions, max_words)
        early = database.rows_read
        passes = [reading.read_epoch(dataset, 500) for _ in range(2)]
        yield _Wrapped(
            dataset.element_spec, passes, list(database.read_questions(max_words)), early
        )


def _same_question(made: Any, wanted: Question) -> bool:
    (features, intent), (wanted_features, wanted_intent) = made, wanted
    return (
        features["text"] == wanted_features["text"].encode()
        and np.array_equal(features["word_ids"], wanted_features["word_ids"])
        and intent == wanted_intent
    )


def _question_spec(seen: _Wrapped) -> Finding | None:
    return _wrong_spec(seen.spec, _QUESTION_SPEC)


def _differs_from_generator(seen: _Wrapped) -> Finding | None:
    if earlier := _spent(seen.passes) or _question_spec(seen):
        return earlier
    for made in seen.passes:
        if len(made) != len(seen.wanted):
            fault = delivery.MISSING_EXAMPLES if len(made) < len(seen.wanted) else _DIFFERS
            return fault.found(
                f"A pass gave {len(made)} questions, and `read_questions(max_words)` gives "
                f"{len(seen.wanted)}."
            )
        if changed := len(made) - sum(map(_same_question, made, seen.wanted)):
            return _DIFFERS.found(
                f"{changed} of {len(made)} questions are changed or out of place."
            )
    return None


def _read_up_front(seen: _Wrapped) -> Finding | None:
    if seen.read_while_building <= _PEEK:
        return None
    return _READ_UP_FRONT.found(
        f"{seen.read_while_building} were read before anyone asked for one."
    )


def _when_read(seen: _Wrapped) -> Bars:
    passes = {f"given in pass {n}": len(made) for n, made in enumerate(seen.passes, 1)}
    return Bars(
        "When the questions flowed. Building should read none, and each pass should give them all.",
        {"read while building": seen.read_while_building, **passes},
        "questions",
    )


WRAP_GENERATOR = Exercise(
    id="wrap_generator",
    title="Wrap a generator that you cannot rewrite",
    starter=question_dataset,
    workload=_wrapped,
    correctness=[
        Criterion("`element_spec` describes a question", _question_spec),
        Criterion(
            "Every pass gives the generator's questions, in that form", _differs_from_generator
        ),
        Criterion("Building the dataset does not read them", _read_up_front),
    ],
    picture=_when_read,
    points=3,
    hints=[
        "The signature has the structure of one element: here a tuple of a dict and a number, "
        "with a `tf.TensorSpec` in place of each value.",
        "A string and a number both have the shape `[]`, and a vector of any length has `[None]`. "
        "`from_generator` wants a function that it can call again for every pass.",
        'Pass `lambda: read_questions(max_words)`, and `output_signature=({"text": ..., '
        '"word_ids": ...}, ...)` with the three specs filled in.',
    ],
    explanation="The signature tells TensorFlow what is coming without running any Python, and the "
    "function lets it start a new generator for each pass. The generator itself still runs under "
    "the GIL, so keep it light and do the heavy work in later stages.",
)
