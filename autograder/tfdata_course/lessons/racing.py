"""Chapter 1's rules for a fair timing: warm up, repeat, take turns, and give the interval."""

from collections.abc import Callable, Mapping
from functools import partial
from typing import TypeVar

import numpy as np
from numpy.typing import ArrayLike

from tfdata_course.measure.ratios import Interval, ratio_interval
from tfdata_course.measure.timing import quick_collections, stopwatch

Name = TypeVar("Name")
Rival = TypeVar("Rival")


def race(
    run: Callable[[Rival], object], rivals: Mapping[Name, Rival], rounds: int = 5
) -> dict[Name, np.ndarray]:
    """The seconds that `run(rival)` took in each round, after one round to warm up."""
    seconds: dict[Name, list[float]] = {name: [] for name in rivals}
    for number in range(1 + rounds):
        for name in reversed(seconds) if number % 2 else seconds:
            with quick_collections():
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
