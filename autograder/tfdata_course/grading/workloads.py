"""Inputs for exercises: real data, in awkward amounts, drawn afresh for each check."""

import functools

import numpy as np
import tensorflow as tf

from tfdata_course import data
from tfdata_course.grading.tracking import Delay, Examples, PairFunction

PATH = tf.TensorSpec([], tf.string)
PIXELS = tf.TensorSpec([28, 28], tf.uint8)
IMAGE = tf.TensorSpec([28, 28], tf.float32)

_fashion = functools.cache(data.fashion_mnist)


def awkward_sizes(rng: np.random.Generator, small: int, large: int) -> list[tuple[int, int]]:
    """`(examples, batch size)` for three workloads, each with a short last batch.

    No constant fits them all. The first comes twice, to catch results kept between calls.
    """

    def near(size: int, batch_sizes: range) -> tuple[int, int]:
        batch_size = int(rng.choice(batch_sizes))
        return size // batch_size * batch_size + int(rng.integers(2, batch_size - 1)), batch_size

    first = near(small, range(9, 16))
    return [first, first, near(large, range(17, 32))]


def fashion(rng: np.random.Generator, count: int, *, by_class: bool = False) -> Examples:
    """`count` Fashion-MNIST images (`PIXELS`), in random order or sorted by class."""
    images, labels = _fashion()
    chosen = rng.choice(len(labels), count, replace=False)
    if by_class:
        chosen = chosen[np.argsort(labels[chosen], kind="stable")]
    return Examples(images[chosen], labels[chosen])


def fashion_files(
    rng: np.random.Generator, count: int, *, by_class: bool = False, delay: Delay = 0.0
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
