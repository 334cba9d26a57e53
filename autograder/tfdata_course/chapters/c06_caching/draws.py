"""Reading back what a random step did to each example, and judging its draws."""

import numpy as np
import tensorflow as tf

from tfdata_course.diagnosis import randomness
from tfdata_course.diagnosis.findings import Fault, Finding
from tfdata_course.grading import delivery
from tfdata_course.grading.exercise import Rng
from tfdata_course.grading.workloads import Dataset
from tfdata_course.measure import reading

# Twelve epochs of a few examples show a quota, or a stock of draws that comes round again.
# Three epochs of many show a wrong probability or distribution.
FEW, MANY = (90, 120), (1200, 1300)
_BLOCK = 500
_SIGMAS = 8.5  # fair coins pass it at any of 4,000 lags less than once in 10**11

WRONG_CHANGE = Fault(
    "wrong-augmentation",
    "The change is not the one that was asked for.",
    why="The model would train on other data than was intended.",
    look="Compare what your function does to one example with the task.",
)


def few_then_many(rng: Rng) -> list[tuple[int, int]]:
    """`(examples, epochs)`."""
    return [(int(rng.integers(*FEW)), 12), (int(rng.integers(*MANY)), 3)]


def read_pairs(dataset: Dataset, like: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """One epoch of unbatched pairs, stacked. Reading in blocks is much quicker."""
    shape = like.shape[1:]
    image, _ = reading.require_pair(reading.require_dataset(dataset).element_spec)
    if isinstance(image, tf.TensorSpec) and image.shape.is_compatible_with(shape):
        limit = 5 * (len(like) // _BLOCK + 1)
        blocks = reading.read_epoch(reading.kept_on_host(dataset).batch(_BLOCK), limit)
        if blocks and all(images.shape[1:] == shape for images, _ in blocks):
            images, others = map(np.concatenate, zip(*blocks, strict=True))
            return images, others
    raise reading.Unusable(f"It should give single images of shape {shape}, not batches.")


def reordered(came: np.ndarray, due: np.ndarray) -> Finding | None:
    """Each has a number for every example that the augmentation leaves alone, such as its label."""
    if np.array_equal(came, due) or not np.array_equal(np.sort(came), np.sort(due)):
        return None
    moved = np.count_nonzero(came != due)
    return delivery.ORDER_CHANGED.found(f"At least {moved:,} of {len(due):,} were out of place.")


def linked(tosses: np.ndarray, fault: Fault) -> Finding | None:
    """`tosses[epoch, example]` are not independent: each one predicts another, some way on."""
    signs = 2 * (tosses.ravel() - tosses.mean())
    sums = np.correlate(signs, signs, "full")[len(signs) :]
    sigmas = np.abs(sums) / np.sqrt(np.arange(len(sums), 0, -1))
    if sigmas.max() < _SIGMAS:
        return None
    lag, count = int(sigmas.argmax()) + 1, tosses.shape[1]
    alike = f"{np.mean(signs[lag:] == signs[:-lag]):.0%} of the images went the same way as"
    if lag > count / 2:
        earlier = "they did" if lag % count == 0 else "a neighbour did"
        return randomness.RANDOM_REPEATS_EACH_EPOCH.found(f"{alike} {earlier} in an earlier epoch.")
    earlier = "just before" if lag == 1 else f"{lag} places before"
    return fault.found(f"{alike} the one {earlier}. Independent draws agree half the time.")
