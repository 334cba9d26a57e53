"""Chapter 1's rules for a fair timing: warm up, repeat, take turns, and give the interval."""

import contextlib
from collections.abc import Callable, Iterator, Mapping
from functools import partial
from typing import TypeVar
from unittest import mock

import numpy as np
import tensorflow as tf
from numpy.typing import ArrayLike

from tfdata_course.measure.ratios import Interval, ratio_interval
from tfdata_course.measure.timing import quick_collections, stopwatch

Name = TypeVar("Name")
Rival = TypeVar("Rival")


@contextlib.contextmanager
def _iterators_kept_open() -> Iterator[None]:
    """So that a plain `for` loop closes its iterator off the clock; see `measure.timing`."""
    start, kept = tf.data.Dataset.__iter__, []

    def start_and_keep(dataset: tf.data.Dataset) -> tf.data.Iterator:
        kept.append(start(dataset))
        return kept[-1]

    with mock.patch.object(tf.data.Dataset, "__iter__", start_and_keep):
        yield
    kept.clear()


def race(
    run: Callable[[Rival], object], rivals: Mapping[Name, Rival], rounds: int = 5
) -> dict[Name, np.ndarray]:
    """The seconds that `run(rival)` took in each round, after one round to warm up."""
    seconds: dict[Name, list[float]] = {name: [] for name in rivals}
    for number in range(1 + rounds):
        for name in reversed(seconds) if number % 2 else seconds:
            with quick_collections(), _iterators_kept_open():
                seconds[name].append(stopwatch(partial(run, rivals[name])))
    return {name: np.array(times[1:]) for name, times in seconds.items()}


def interval(samples: ArrayLike) -> Interval:
    """Of one positive number, or of several."""
    return ratio_interval(np.atleast_1d(samples).tolist())


def typical(samples: ArrayLike) -> float:
    """The geometric mean, which is what the figures show."""
    return interval(samples).value


def speed_up(before: ArrayLike, after: ArrayLike) -> str:
    """Such as "2.3× (2.1–2.5)", with the 95% interval of the rounds' ratios."""
    found = interval(np.divide(before, after))
    return f"{found.value:.1f}× ({found.low:.1f}–{found.high:.1f})"
