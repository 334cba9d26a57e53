"""How a training loop was fed: when its steps ran, and how far loading kept ahead of them."""

import bisect
import time
from collections.abc import Sequence
from typing import Any

import tensorflow as tf

from tfdata_course.measure import guard, reading
from tfdata_course.measure.probes import CallLog, Span, covered


class SleepingStep:
    """A training step that leaves the host idle, as an accelerator's does, and keeps its batches.

    More than `limit` calls are a runaway.
    """

    def __init__(self, seconds: float, limit: int) -> None:
        self._seconds, self._limit = seconds, limit
        self._log = CallLog()
        self._batches: list[Any] = []

    def __call__(self, images: Any, labels: Any) -> None:
        if not tf.executing_eagerly():
            raise reading.Unusable("`train_step` has to be called from a plain Python loop.")
        if len(self._log) == self._limit:
            raise guard.Runaway("endless", f"It was still training after {self._limit:,} steps.")
        with self._log.call():
            self._batches.append((images, labels))
            time.sleep(self._seconds)

    @property
    def spans(self) -> list[Span]:
        return self._log.spans

    @property
    def batches(self) -> list[Any]:
        return [reading.to_numpy(batch) for batch in self._batches]

    def train_on(self, dataset: tf.data.Dataset) -> None:
        for batch in reading.finite_elements(dataset, self._limit):
            self(*reading.require_pair(batch))


def loading_alone(loads: Sequence[Span], steps: Sequence[Span]) -> float:
    """Seconds of loading that no step overlapped."""
    return covered([*loads, *steps]) - covered(steps)


def most_batches_ahead(loads: Sequence[Span], steps: Sequence[Span]) -> int:
    """The most batches that were loaded or loading, and not yet taken. Each load is one batch."""
    starts = sorted(start for start, _ in loads)
    ahead = (bisect.bisect(starts, end) - taken for taken, (_, end) in enumerate(steps, 1))
    return max(ahead, default=0)
