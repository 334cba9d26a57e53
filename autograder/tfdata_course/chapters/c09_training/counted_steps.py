"""A small real network whose steps count how Python came to run them, and the rules on that."""

import functools
import itertools
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import tensorflow as tf

from tfdata_course.diagnosis.findings import Fault, Finding
from tfdata_course.grading import workloads
from tfdata_course.grading.exercise import Answer, Criterion, Rng
from tfdata_course.grading.pictures import Bars, Points
from tfdata_course.grading.workloads import Dataset
from tfdata_course.measure import reading

CLASSES = 10
_MAX_TRACES = 3
TOLERANCE = 1e-3  # a compiler may add floats in another order

_WRONG_LOSSES = Fault(
    "wrong-losses",
    "The losses are not those of the plain loop.",
    why="Compiling should change how fast the numbers come, and nothing else.",
    look="Is every batch used once, in order? Did a Python value get frozen into the graph?",
)
_RUNS_EAGERLY = Fault(
    "runs-eagerly",
    "The step is not compiled.",
    why="Python then launches each op by itself, which takes longer than a small op does.",
    look="Is the step called from inside a `tf.function`?",
    severity="warning",
)
_RETRACING = Fault(
    "retracing",
    "The graph is built again and again.",
    why="One trace costs as much as hundreds of compiled calls.",
    look="A new shape, a new Python value and a new `tf.function` object each mean a new trace.",
    severity="warning",
)


class Network:
    """A small real network. One `seed` gives identical twins."""

    def __init__(self, seed: int, widths: Sequence[int]) -> None:
        rng = np.random.default_rng(seed)
        self._layers = [
            (
                tf.Variable(rng.normal(0, inputs**-0.5, (inputs, outputs)), dtype=tf.float32),
                tf.Variable(tf.zeros(outputs)),
            )
            for inputs, outputs in itertools.pairwise([*widths, CLASSES])
        ]

    def losses(self, features: tf.Tensor, labels: tf.Tensor) -> tf.Tensor:
        for kernel, bias in self._layers:
            logits = features @ kernel + bias
            features = tf.tanh(logits)
        return tf.nn.sparse_softmax_cross_entropy_with_logits(labels, logits)

    def train(self, features: tf.Tensor, labels: tf.Tensor, rate: Any = 0.1) -> tf.Tensor:
        with tf.GradientTape() as tape:
            loss = tf.reduce_mean(self.losses(features, labels))
        weights = tf.nest.flatten(self._layers)
        for weight, gradient in zip(weights, tape.gradient(loss, weights), strict=True):
            weight.assign_sub(tf.cast(rate, tf.float32) * gradient)
        return loss


@dataclass
class Calls:
    """How often the Python body of a function ran."""

    name: str
    eager: int = 0
    traced: int = 0

    def counted(self, function: Answer) -> Answer:
        @tf.autograph.experimental.do_not_convert
        @functools.wraps(function)
        def counting(*arguments: Any, **named: Any) -> Any:
            if tf.executing_eagerly():
                self.eager += 1
            else:
                self.traced += 1
            return function(*arguments, **named)

        return counting


@dataclass(frozen=True)
class Seen:
    losses: np.ndarray
    expected: np.ndarray
    calls: Calls
    unit: str  # what there is one loss for
    allowed_traces: int = _MAX_TRACES
    when: str = ""


def as_losses(returned: Any, unit: str) -> np.ndarray:
    try:
        values = np.array(returned, float)
    except (TypeError, ValueError):
        values = None
    if values is None or values.ndim != 1:
        raise reading.Unusable(f"It should give a list or a 1-D tensor: one loss for each {unit}.")
    return values


def wrong_losses(seen: Seen) -> Finding | None:
    got, due = seen.losses, seen.expected
    if len(got) != len(due):
        return _WRONG_LOSSES.found(
            f"There should be {len(due)}, one for each {seen.unit}, and there are {len(got)}."
        )
    for index in np.flatnonzero(~np.isclose(got, due, rtol=TOLERANCE)):
        return _WRONG_LOSSES.found(
            f"For {seen.unit} {index + 1} of {len(due)} you gave {got[index]:.5g}, "
            f"and it should be {due[index]:.5g}."
        )
    return None


def runs_eagerly(seen: Seen) -> Finding | None:
    calls = seen.calls
    if calls.eager <= 1:  # one eager call, to see what it returns, costs nothing
        return None
    return _RUNS_EAGERLY.found(f"`{calls.name}` ran eagerly {calls.eager} times{seen.when}.")


def retraces(seen: Seen) -> Finding | None:
    calls = seen.calls
    if calls.traced <= seen.allowed_traces:
        return None
    times = "once" if calls.traced == 1 else f"{calls.traced} times"
    return _RETRACING.found(f"`{calls.name}` was traced {times}{seen.when}.")


def not_compiled(seen: Seen) -> Finding | None:
    return runs_eagerly(seen) or retraces(seen)


def how_it_ran(seen: Seen) -> Bars | Points:
    if wrong_losses(seen):
        series = {"plain loop": seen.expected, "yours": seen.losses}
        return Points(
            f"Your loss for each {seen.unit}, beside what a plain Python loop gets.",
            {name: (np.arange(len(values)) + 1, values) for name, values in series.items()},
            seen.unit,
            "loss",
            joined=True,
        )
    return Bars(
        f"How often Python ran the body of `{seen.calls.name}`{seen.when}. "
        "Calls of a finished graph do not run it.",
        {
            "losses returned": len(seen.losses),
            "eager calls": seen.calls.eager,
            "traces": seen.calls.traced,
        },
        "count",
    )


SAME_LOSSES = Criterion("The losses are those of a plain loop", wrong_losses)
FEW_TRACES = Criterion(
    f"The work is compiled, and traced at most {_MAX_TRACES} times", not_compiled
)


def thumbnails(rng: Rng, count: int, batch_size: int) -> Dataset:
    """Batches of Fashion-MNIST at 7×7, flattened, so that a step is mostly overhead."""
    examples = workloads.fashion(rng, count)
    small = examples.features.reshape(count, 7, 4, 7, 4).mean((2, 4), np.float32) / 255
    return Dataset.from_tensor_slices((small.reshape(count, -1), examples.labels)).batch(batch_size)
