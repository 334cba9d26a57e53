"""Inputs for exercises: real data, in awkward amounts, drawn afresh for each check."""

import functools
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any, TypeAlias

import numpy as np
import tensorflow as tf

from tfdata_course import data
from tfdata_course.grading.exercise import Answer, Rng
from tfdata_course.grading.tracking import Delay, Examples, PairFunction
from tfdata_course.measure.probes import CallLog, covered

Dataset: TypeAlias = tf.data.Dataset
PATH = tf.TensorSpec([], tf.string)
PIXELS = tf.TensorSpec([28, 28], tf.uint8)
IMAGE = tf.TensorSpec([28, 28], tf.float32)
LARGE = 9_999  # examples, where a task says "fewer than 10,000"

_fashion = functools.cache(data.fashion_mnist)


Cases = Callable[[Rng], Sequence[tuple[Any, ...]]]


@dataclass(frozen=True)
class Workload:
    """`observe(answer, rng, *case)` calls the answer once, and returns what it saw."""

    cases: Cases
    observe: Callable[..., Any]

    def __call__(self, answer: Answer, rng: Rng) -> Iterator[Any]:
        return (self.observe(answer, rng, *case) for case in self.cases(rng))

    def trial(
        self, *case: Any, clock: Callable[[Any], float] | None = None, **settings: Any
    ) -> Callable[[Answer, Rng], float]:
        """For a `SpeedTarget`: the seconds that one case takes, by `clock(what it saw)`.

        The default is the answer's own call plus every epoch, so work done up front is not free.
        """

        def seconds(answer: Answer, rng: Rng) -> float:
            building = CallLog()
            seen = self.observe(building.call()(answer), rng, *case, **settings)
            if clock:
                return clock(seen)
            return covered(building.spans) + sum(epoch.seconds for epoch in seen.epochs)

        return seconds


def for_each(cases: Cases) -> Callable[[Callable[..., Any]], Workload]:
    return functools.partial(Workload, cases)


def awkward_sizes(small: int, large: int, *, under_a_batch: bool = True) -> Cases:
    """`(examples, batch size)` for several calls, which no constant fits.

    The first comes twice, to catch results kept between calls. Then come an exact fit, less than
    one batch, and the large size with a last batch of one example.
    """

    def cases(rng: Rng) -> list[tuple[int, ...]]:
        size, other, larger = rng.integers([9, 9, 17], [16, 16, 32]).tolist()
        uneven = small // size * size + int(rng.integers(2, size - 1)), size
        exact, short = (small // other * other, other), (other - 2, other)
        last = large // larger * larger + 1, larger
        return [uneven, uneven, exact, *[short] * under_a_batch, last]

    return cases


def fashion(rng: Rng, count: int, *, by_class: bool = False) -> Examples:
    """`count` Fashion-MNIST images (`PIXELS`), in random order or sorted by class."""
    images, labels = _fashion()
    chosen = rng.choice(len(labels), count, replace=False)
    if by_class:
        chosen = chosen[np.argsort(labels[chosen], kind="stable")]
    return Examples(images[chosen], labels[chosen])


def partly_faint(examples: Examples) -> Examples:
    """With every third of these `PIXELS` nearly black. Real ones all reach 254 or 255."""
    pixels = examples.features.copy()
    pixels[::3] //= 16
    return Examples(pixels, examples.labels)


def large_fashion() -> tuple[np.ndarray, np.ndarray]:
    """`LARGE` images and their labels, sorted by class."""
    images, labels = _fashion()
    order = np.argsort(labels[:LARGE], kind="stable")
    return images[order], labels[order]


def scaled_fashion(rng: Rng, count: int) -> Examples:
    """The same as `IMAGE`s."""
    pixels = fashion(rng, count)
    return Examples(to_unit_range(pixels.features), pixels.labels)


def fashion_files(
    rng: Rng, count: int, *, by_class: bool = False, delay: Delay = 0.0
) -> tuple[Examples, PairFunction]:
    """`(path, label)` examples, and the `load` that turns a path into its `IMAGE`.

    The files are simulated: `load` waits `delay` seconds and looks the image up in memory.
    """
    images = fashion(rng, count, by_class=by_class)
    folder = rng.bytes(3).hex()
    names = [f"{folder}/{label}/{n}.png".encode() for n, label in enumerate(images.labels)]
    paths = Examples(np.array(names, object), images.labels)

    def read(path: bytes) -> np.ndarray:
        return to_unit_range(images.features[paths.origin(path).example])

    return paths, paths.step("load", read, PATH, IMAGE, delay=delay)


def to_unit_range(pixels: np.ndarray) -> np.ndarray:
    """From `PIXELS` to `IMAGE`."""
    return pixels / np.float32(255)
