"""Follows examples through someone else's pipeline by their content.

Each function handed to the pipeline notes which example it was given and what it made of it. So any
value that comes out can be traced to its example and to the calls that produced it, however the
pipeline is spelled.
"""

import itertools
import time
from collections.abc import Callable, Hashable, Iterable, Mapping
from dataclasses import dataclass, replace
from types import SimpleNamespace
from typing import Any

import numpy as np
import tensorflow as tf

from tfdata_course.measure import reading
from tfdata_course.measure.probes import CallLog, Span, on_host
from tfdata_course.measure.stages import Stage

PairFunction = Callable[[tf.Tensor, tf.Tensor], tuple[tf.Tensor, tf.Tensor]]
Delay = float | Callable[[int], float]

STRANGER = -1  # the id of a value that no example accounts for


@dataclass(frozen=True)
class Origin:
    example: int
    steps: tuple[str, ...] = ()  # the handed-out functions that it went through, in order
    calls: tuple[int, ...] = ()  # a serial number for each of those calls


@dataclass(frozen=True)
class Epoch:
    """One pass. `origins`, `features` and `labels` have an entry for each example delivered."""

    sizes: list[int]
    origins: list[Origin]
    features: list[Any]
    labels: np.ndarray
    calls: Mapping[str, list[Span]]  # by function; the first epoch includes the builder's
    seconds: float = 0.0  # that it took to read

    @property
    def ids(self) -> list[int]:
        return [origin.example for origin in self.origins]

    def part(self, start: int, stop: int, batch_size: int) -> "Epoch":
        """A stretch of it, cut into batches afresh."""
        sizes = [min(batch_size, stop - first) for first in range(start, stop, batch_size)]
        cut = slice(start, stop)
        return Epoch(sizes, self.origins[cut], self.features[cut], self.labels[cut], self.calls)

    def in_batches(self, values: Iterable[Any]) -> list[list[Any]]:
        stream = iter(values)
        return [list(itertools.islice(stream, size)) for size in self.sizes]

    @property
    def batches(self) -> list[list[int]]:
        return self.in_batches(self.ids)

    @property
    def batch_labels(self) -> list[list[int]]:
        return self.in_batches(self.labels.tolist())


@dataclass(frozen=True)
class Run:
    """What a pipeline did with `examples` over a few epochs.

    `facts` has an attribute for anything else that the exercise's own rules need to know.
    """

    examples: "Examples"
    batch_size: int
    epochs: list[Epoch]
    pipeline: Stage
    facts: SimpleNamespace


def _content(value: Any) -> Hashable:
    array = np.asarray(value, object if isinstance(value, bytes) else None)
    return array.shape, b"\0".join(array.flat) if array.dtype == object else array.tobytes()


class Examples:
    """`(features, label)` pairs, offered as `dataset`.

    They are told apart by their features. Copies of one pair are numbered in the order they come.
    """

    def __init__(self, features: np.ndarray, labels: np.ndarray) -> None:
        self.features, self.labels = features, labels
        self._origins: dict[Hashable, Origin] = {}
        self._copies: dict[int, list[int]] = {}
        for index, row in enumerate(features):
            if (first := self._origins.setdefault(_content(row), Origin(index)).example) != index:
                if labels[first] != labels[index]:
                    raise ValueError("examples with equal features must have equal labels")
                self._copies.setdefault(first, [first]).append(index)
        self._serials = itertools.count()
        self._logs: dict[str, CallLog] = {}
        self.dataset = tf.data.Dataset.from_tensor_slices((features, labels))

    def __len__(self) -> int:
        return len(self.labels)

    def origin(self, value: Any) -> Origin:
        return self._origins.get(_content(value), Origin(STRANGER))

    def note(self, step: str, given: Any, made: Any) -> None:
        """Record that the function `step` turned `given` into `made`."""
        was = self.origin(given)
        self._origins[_content(made)] = Origin(
            was.example, (*was.steps, step), (*was.calls, next(self._serials))
        )

    def step(
        self,
        name: str,
        transform: Callable[[Any], np.ndarray],
        takes: tf.TensorSpec,
        gives: tf.TensorSpec,
        *,
        delay: Delay = 0.0,
        batches: bool = False,
    ) -> PairFunction:
        """A function from pair to pair for the pipeline to map, whose calls are recorded.

        `transform` is NumPy code for one example's features; it must change them, and keep
        examples distinct. A call waits `delay` seconds, or `delay(example id)`. With `batches`,
        the function also takes a whole batch.
        """
        log = self._logs[name] = CallLog()
        return _Step(self, log, name, transform, takes, gives, delay, batches).function()

    def epoch(self, batches: Iterable[Any], seconds: float = 0.0) -> Epoch:
        """Trace batches of pairs that have been read already."""
        sizes, features, labels = [], [], []
        for batch in batches:
            batch_features, batch_labels = _split_batch(batch)
            sizes.append(len(batch_labels))
            features += list(batch_features)
            labels += list(batch_labels)
        calls = {}
        for name, log in self._logs.items():
            calls[name], log.spans = log.spans, []
        turns = {first: itertools.cycle(copies) for first, copies in self._copies.items()}
        origins = [
            replace(origin, example=next(turns[origin.example]))
            if origin.example in turns
            else origin
            for origin in map(self.origin, features)
        ]
        return Epoch(sizes, origins, features, np.array(labels), calls, seconds)

    def read(self, dataset: tf.data.Dataset) -> Epoch:
        """One pass over a finite dataset of batched pairs."""
        start = time.perf_counter()
        batches = reading.read_epoch(dataset, 5 * len(self))
        return self.epoch(batches, time.perf_counter() - start)

    def follow(
        self, dataset: tf.data.Dataset, batch_size: int, epochs: int = 2, **facts: Any
    ) -> Run:
        """Read a finite dataset of batched pairs `epochs` times."""
        return self.run([self.read(dataset) for _ in range(epochs)], batch_size, dataset, **facts)

    def run(self, epochs: list[Epoch], batch_size: int, dataset: Any = None, **facts: Any) -> Run:
        """For epochs that were read some other way. With no `dataset`, there are no stages."""
        pipeline = Stage(self.dataset if dataset is None else dataset)
        return Run(self, batch_size, epochs, pipeline, SimpleNamespace(**facts))


def _split_batch(batch: Any) -> tuple[np.ndarray, np.ndarray]:
    features, labels = reading.require_pair(batch)
    if not all(isinstance(part, np.ndarray | np.generic | bytes) for part in batch):
        raise reading.Unusable("Its elements should be `(features, labels)` pairs of tensors.")
    if np.ndim(labels) == 0:
        raise reading.Unusable("Its elements are single examples. They should be batches.")
    if np.ndim(labels) > 1:
        shape = np.shape(labels)
        raise reading.Unusable(f"A batch's labels have shape {shape}. Was it batched twice?")
    if np.shape(features)[:1] != labels.shape:
        shapes = f"features of shape {np.shape(features)} with {len(labels)} labels"
        raise reading.Unusable(f"A batch has {shapes}. They should be one label a row.")
    return features, labels


@dataclass(eq=False)
class _Step:
    examples: Examples
    log: CallLog
    name: str
    transform: Callable[[Any], np.ndarray]
    takes: tf.TensorSpec
    gives: tf.TensorSpec
    delay: Delay
    batches: bool

    def function(self) -> PairFunction:
        @tf.autograph.experimental.do_not_convert
        def step(features: tf.Tensor, label: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
            features = tf.convert_to_tensor(features)
            leading = self._leading_shape(features)
            made = tf.convert_to_tensor(on_host(self._call, [features], self.gives.dtype))
            made.set_shape(leading.concatenate(self.gives.shape))
            return made, label

        step.__name__ = self.name
        return step

    def _leading_shape(self, features: tf.Tensor) -> tf.TensorShape:
        if features.shape.rank is None:
            return features.shape
        extra = features.shape.rank - self.takes.shape.rank
        if features.dtype != self.takes.dtype or extra < 0 or (extra and not self.batches):
            raise ValueError(
                f"`{self.name}` takes one example's features ({self.takes.dtype.name}, shape "
                f"{self.takes.shape}), but was given {features.dtype.name}, shape {features.shape}"
            )
        return features.shape[:extra]

    def _call(self, features: Any) -> np.ndarray:
        with self.log.call():
            leading = np.shape(features)[: np.ndim(features) - self.takes.shape.rank]
            if not leading:
                return self._one(features)
            made = [self._one(features[index]) for index in np.ndindex(leading)]
            return np.reshape(made, (*leading, *self.gives.shape))

    def _one(self, features: Any) -> np.ndarray:
        example = self.examples.origin(features).example
        if seconds := self.delay(example) if callable(self.delay) else self.delay:
            time.sleep(seconds)
        made = np.array(self.transform(features), self.gives.dtype.as_numpy_dtype)
        self.examples.note(self.name, features, made)
        return made
