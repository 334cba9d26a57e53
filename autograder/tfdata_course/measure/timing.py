"""Stopwatches for pipelines, and timing two things in alternation.

No clock should cover the closing of an iterator. That waits for the autotuner's thread, which can
miss the call and sleep on, for up to as long again as the pass took.
"""

import contextlib
import gc
import time
from collections.abc import Callable, Iterator

import tensorflow as tf

from tfdata_course.measure import guard, reading

_MAX_ELEMENTS = 1_000_000


def stopwatch(work: Callable[[], object]) -> float:
    """Seconds that `work` takes, including whatever it left queued on a device."""
    start = time.perf_counter()
    work()
    tf.test.experimental.sync_devices()
    return time.perf_counter() - start


def time_first_epoch(build: Callable[[], tf.data.Dataset]) -> float:
    """To the last element. Building counts, so that work done up front is not free."""
    start = end = time.perf_counter()
    for _ in reading.finite_elements(build(), _MAX_ELEMENTS):
        end = time.perf_counter()
    return end - start


@contextlib.contextmanager
def quick_collections() -> Iterator[None]:
    """Hide older objects from the collector: a sweep of TensorFlow's takes as long as a trial."""
    gc.freeze()
    try:
        yield
    finally:
        gc.unfreeze()


class PairedTimer:
    """Speed-ups of `candidate` over `baseline`. Both take a round number and return seconds."""

    def __init__(self, baseline: Callable[[int], float], candidate: Callable[[int], float]) -> None:
        self._sides = (baseline, candidate)
        self.ratios: list[float] = []
        self.seconds_spent = 0.0

    def sample(self) -> None:
        start, round_number = time.perf_counter(), len(self.ratios)
        seconds = [0.0, 0.0]
        # Taking turns to go first cancels a drift in the machine's speed.
        for side in (0, 1) if round_number % 2 == 0 else (1, 0):
            guard.checkpoint()
            with quick_collections():
                seconds[side] = self._sides[side](round_number)
        self.ratios.append(seconds[0] / seconds[1])
        self.seconds_spent += time.perf_counter() - start
