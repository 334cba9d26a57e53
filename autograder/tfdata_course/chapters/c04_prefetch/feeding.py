"""How a training loop was fed: when its steps ran, and how far loading kept ahead of them."""

import bisect
import time
from collections.abc import Callable, Sequence
from typing import Any

import tensorflow as tf

from tfdata_course.grading.pictures import Timeline
from tfdata_course.grading.tracking import Examples, Run
from tfdata_course.measure import guard, reading
from tfdata_course.measure.probes import CallLog, Span, covered, elapsed


class SleepingStep:
    """A training step that leaves the host idle, as an accelerator's does, and keeps its batches.

    Step `n` takes `seconds(n)`. More than `limit` calls are a runaway.
    """

    def __init__(self, seconds: Callable[[int], float], limit: int) -> None:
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
            time.sleep(self._seconds(len(self._log)))

    @property
    def spans(self) -> list[Span]:
        return self._log.spans

    @property
    def batches(self) -> list[Any]:
        return [reading.to_numpy(batch) for batch in self._batches]

    def train_on(self, dataset: tf.data.Dataset) -> None:
        for batch in reading.finite_elements(dataset, self._limit):
            self(*reading.require_pair(batch))


def paced_step(seconds: float, batches: int, limit: int) -> SleepingStep:
    """The last step is instant. No load can overlap it, which would weigh on so short an epoch."""
    return SleepingStep(lambda number: seconds * (number < batches - 1), limit)


def fed_run(
    examples: Examples,
    batch_size: int,
    step: SleepingStep,
    dataset: tf.data.Dataset | None = None,
    **facts: Any,
) -> Run:
    """Its facts have the spans of the `steps`, and as `loads` those of every other function."""
    epoch = examples.epoch(step.batches)
    loads = [span for spans in epoch.calls.values() for span in spans]
    return examples.run([epoch], batch_size, dataset, steps=step.spans, loads=loads, **facts)


def epoch_seconds(fed: Run) -> float:
    """From the first load to the last step's end: without tracing, but with work done up front."""
    return elapsed(fed.facts.loads + fed.facts.steps)


def timeline(fed: Run) -> Timeline:
    return Timeline(
        "When each part ran. A gap in the bottom row is the model waiting.",
        {**fed.epochs[0].calls, "training step": fed.facts.steps},
        steps=["training step"],
    )


def without_injection(dataset: tf.data.Dataset) -> tf.data.Dataset:
    """Options go on an answer's input, so that it may override them or end on another device."""
    options = tf.data.Options()
    options.experimental_optimization.inject_prefetch = False
    return reading.with_threads(dataset).with_options(options)


def loading_alone(loads: Sequence[Span], steps: Sequence[Span]) -> float:
    """Seconds of loading that no step overlapped."""
    return covered([*loads, *steps]) - covered(steps)


def most_batches_ahead(loads: Sequence[Span], steps: Sequence[Span]) -> int:
    """The most batches that were loaded or loading, and not yet taken. Each load is one batch."""
    starts = sorted(start for start, _ in loads)
    ahead = (bisect.bisect(starts, end) - taken for taken, (_, end) in enumerate(steps, 1))
    return max(ahead, default=0)
