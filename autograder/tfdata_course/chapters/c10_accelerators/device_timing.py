"""Timing a step that returns before it has finished.

The step runs on the host under TensorFlow's own asynchronous execution, so it behaves alike with
and without a GPU, and every real way of waiting for a device works on it.
"""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
import tensorflow as tf

from tfdata_course import simulation
from tfdata_course.diagnosis.findings import Fault, Finding
from tfdata_course.grading import workloads
from tfdata_course.grading.exercise import Answer, Criterion, Exercise, Rng
from tfdata_course.grading.pictures import Bars
from tfdata_course.measure import guard, reading

_FIRST_RUN_SECONDS = 0.2
# A stall can spoil a right reading, so a bad one is taken again with everything slower.
# A wrong method is as wrong at any speed.
_SLOWDOWNS = (1, 3, 6)

_TOO_FEW_STEPS = Fault(
    "too-few-steps",
    "The step is not run often enough.",
    why="One reading is mostly noise.",
    look="Does your loop use `repeats`?",
)
_CLOCK_STOPPED_EARLY = Fault(
    "clock-stopped-early",
    "The reading is shorter than the step.",
    why="The call only queues the work, so you have timed the queueing.",
    look="What makes Python wait for the device, and does it come before you read the clock?",
)
_WARM_UP_TIMED = Fault(
    "warm-up-timed",
    "The one-off cost of the first call is in the reading.",
    why="Compiling happens once in a whole run, and says nothing about the steps after it.",
    look="Has the first call been made, and has the device finished it, when your clock starts?",
)
_READING_TOO_LONG = Fault(
    "reading-too-long",
    "The reading is longer than the step.",
    why="",
    look="Do you return seconds, and for one step?",
)


def seconds_per_step(step: Answer, batch: tf.Tensor, repeats: int) -> float:
    import time

    start = time.perf_counter()
    for _ in range(repeats):
        step(batch)
    return (time.perf_counter() - start) / repeats


@dataclass(frozen=True)
class _Reading:
    reported: float
    repeats: int
    runs: int
    first: float  # seconds that the first run took on the device
    shortest: float  # no later run can take less
    mean: float  # of the later runs, as the device clocked them


class _QueuedStep:
    """Its first run is slow, like a GPU's. It clocks itself, in variables on the host."""

    def __init__(self, seconds: float, first_extra: float) -> None:
        self._seconds, self._first_extra = seconds, first_extra
        with tf.device("/CPU:0"):
            self.runs, self.first, self.later = (tf.Variable(0.0, dtype="float64") for _ in "123")
        self.function = tf.function(self._run, autograph=False)

    def _run(self, batch: tf.Tensor) -> tf.Tensor:
        with tf.device("/CPU:0"):
            is_first = tf.cast(self.runs.assign_add(1) == 1, tf.float64)
            start = tf.timestamp()
            with tf.control_dependencies([start]):
                zero = simulation.pause(self._seconds + is_first * self._first_extra)
            with tf.control_dependencies([zero]):
                took = tf.timestamp() - start
            self.first.assign_add(took * is_first)
            self.later.assign_add(took * (1 - is_first))
            return tf.reduce_mean(batch) + zero


def _read(answer: Answer, rng: Rng, seconds: float, repeats: int, slowdown: int) -> _Reading:
    guard.checkpoint()
    seconds *= slowdown
    step = _QueuedStep(seconds, _FIRST_RUN_SECONDS * slowdown)
    batch = tf.constant(workloads.to_unit_range(workloads.fashion(rng, 32).features))
    with simulation.queued_execution():
        reported = reading.require_number(answer(step.function, batch, repeats))
    runs = int(step.runs.numpy())
    mean = max(seconds, step.later.numpy() / max(runs - 1, 1))
    return _Reading(reported, repeats, runs, step.first.numpy(), seconds, mean)


def _too_few(seen: _Reading) -> Finding | None:
    if seen.runs >= seen.repeats:
        return None
    return _TOO_FEW_STEPS.found(f"With `repeats={seen.repeats}`, it ran {seen.runs} in all.")


def _misread(seen: _Reading) -> Finding | None:
    if not seen.shortest or 0.75 * seen.shortest <= seen.reported <= 1.6 * seen.mean:
        return None
    if seen.reported < seen.shortest:
        fault = _CLOCK_STOPPED_EARLY
    elif seen.first / seen.repeats < seen.reported < 3 * seen.first:
        fault = _WARM_UP_TIMED
    else:
        fault = _READING_TOO_LONG
    return fault.found(
        f"It returned {seen.reported:.4f} s. On the device, the first run took {seen.first:.3f} s "
        f"and each later one {seen.mean:.4f} s."
    )


def _several_steps(answer: Answer, rng: Rng) -> Iterator[_Reading]:
    short, long = rng.uniform([0.014, 0.04], [0.016, 0.05]).tolist()
    for seconds, repeats in ((short, 3), (long, 4), (long, 3)):
        seen = _read(answer, rng, seconds, repeats, _SLOWDOWNS[0])
        for slowdown in _SLOWDOWNS[1:]:
            if not _misread(seen):
                break
            again = _read(answer, rng, seconds, repeats, slowdown)
            if again.reported == seen.reported:  # a constant, which some speed would suit
                break
            seen = again
        yield seen
    # This step takes no time, and only its runs are counted: more than any fixed loop makes.
    yield _read(answer, rng, 0.0, int(rng.integers(110, 130)), slowdown=0)


def _readings(seen: _Reading) -> Bars:
    seconds = {"your reading": seen.reported, "a step on the device": seen.mean}
    milliseconds = {name: float(np.nan_to_num(1000 * s, posinf=0)) for name, s in seconds.items()}
    return Bars("Your reading beside the device's own clock.", milliseconds, "ms")


def _runs(seen: _Reading) -> Bars:
    return Bars("How often the step ran.", {"runs": seen.runs}, "runs", target=seen.repeats)


TIME_DEVICE_STEP = Exercise(
    id="time_device_step",
    title="A stopwatch that lies",
    starter=seconds_per_step,
    workload=_several_steps,
    correctness=[
        Criterion("The step runs at least `repeats` times", _too_few, picture=_runs),
        Criterion("The reading is what a warm step takes", _misread),
    ],
    picture=_readings,
    hints=[
        "There are two mistakes, and they pull in opposite directions. What has happened when "
        "`step(batch)` returns? What happens on the first call only?",
        "Reading a result, with `.numpy()`, waits for it and for everything queued before it. "
        "The queue should be empty at both ends of the stretch that you time.",
        "Call the step once and read its result. Start the clock, run the loop, read the last "
        "result, and only then stop the clock.",
    ],
    explanation="The clock starts and stops with the device's queue empty, so it covers exactly "
    "`repeats` warm steps. The wait after the warm-up matters as much as the last one: without it, "
    "the slow first run would still be going when the clock started.",
)
