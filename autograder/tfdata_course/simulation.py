"""Simulated hardware, for checks and lessons: slow storage, a GPU's queue, a prefetch buffer."""

import contextlib
import itertools
import time
from collections.abc import Iterator, Sequence

import numpy as np
import tensorflow as tf

from tfdata_course.data.slow_storage import delayed
from tfdata_course.measure.probes import CallLog, Span, on_host


@contextlib.contextmanager
def queued_execution() -> Iterator[None]:
    """Calls made by this thread return at once; reading a result waits for it."""
    was_synchronous = tf.config.experimental.get_synchronous_execution()
    tf.config.experimental.set_synchronous_execution(False)
    try:
        yield
    finally:
        tf.config.experimental.set_synchronous_execution(was_synchronous)


def pause(seconds: tf.Tensor | float) -> tf.Tensor:
    """An op that sleeps and gives 0.0.

    It runs no Python. A queued `numpy_function` would deadlock with a caller that waits for its
    result while holding the GIL.
    """
    with tf.device("/CPU:0"):
        return delayed(tf.constant(0.0), seconds)


class SlowStage:
    """Simulated storage. Mapped over pairs, it holds each up and changes nothing.

    A call sleeps for `seconds`; given a sequence, calls take its values in turn, round and round.
    """

    def __init__(self, seconds: float | Sequence[float] | np.ndarray) -> None:
        self._delays = itertools.cycle(np.atleast_1d(seconds).tolist())
        self.log = CallLog()

    @tf.autograph.experimental.do_not_convert
    def __call__(self, features: tf.Tensor, labels: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
        with tf.control_dependencies([on_host(self._wait, [], tf.bool)]):
            return tf.identity(features), labels

    def _wait(self) -> bool:
        with self.log.call():
            time.sleep(next(self._delays))
        return True


def schedule(
    load_times: Sequence[float], step_times: Sequence[float], depth: int
) -> tuple[list[Span], list[Span]]:
    """When each load and each step runs under an ideal `prefetch(depth)`; 0 means none."""
    loads: list[Span] = []
    steps: list[Span] = []
    loader_free = model_free = 0.0
    for index, (load_time, step_time) in enumerate(zip(load_times, step_times, strict=True)):
        if depth == 0:
            loader_free = model_free
        elif index >= depth:  # a place in the buffer comes free when a step starts
            loader_free = max(loader_free, steps[index - depth][0])
        loads.append((loader_free, loader_free + load_time))
        loader_free += load_time
        start = max(model_free, loader_free)
        model_free = start + step_time
        steps.append((start, model_free))
    return loads, steps
