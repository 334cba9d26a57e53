"""Two speed exercises on one slow image pipeline: with all the memory it wants, and without.

The storage's two waits add up, and each has its own cure. So the speed-up that an answer can reach
follows from how it calls `read`, on any number of cores.
"""

import functools
from typing import Any

import numpy as np
import tensorflow as tf

from tfdata_course.chapters.c12_capstone import photo_rules, photos
from tfdata_course.chapters.c12_capstone.photos import Bucket
from tfdata_course.diagnosis import memory, work
from tfdata_course.diagnosis.findings import Fault, Finding
from tfdata_course.grading.exercise import Answer, Criterion, Exercise, Rng, SpeedTarget
from tfdata_course.grading.tracking import Run
from tfdata_course.grading.workloads import Dataset, for_each
from tfdata_course.measure import probes, reading

_TIMED_PHOTOS = 32
_IN_TRANSIT = 32  # photos that may wait in a shuffle buffer, beyond the budget

_TOO_MANY_KEPT = Fault(
    "too-many-kept",
    "More photos are kept than the budget allows.",
    why="On the real data, this pipeline would run out of memory before its first epoch ended.",
    look="A `cache` keeps everything that passes through it. Does everything have to?",
    severity="warning",
)


def photo_batches(paths: list[str], labels: np.ndarray, read: Answer, batch_size: int) -> Dataset:
    def prepare(path: tf.Tensor, label: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
        image = tf.io.decode_jpeg(read(path), channels=3)
        image = tf.image.resize(image, [64, 64], method="area") / 255
        image = tf.image.random_crop(image, [56, 56, 3])
        return tf.image.random_flip_left_right(image), label

    ds = tf.data.Dataset.from_tensor_slices((paths, labels))
    return ds.shuffle(len(paths)).map(prepare).batch(batch_size)


def frugal_batches(
    paths: list[str], labels: np.ndarray, read: Answer, batch_size: int, max_kept: int
) -> Dataset:
    def prepare(path: tf.Tensor, label: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
        image = tf.io.decode_jpeg(read(path), channels=3)
        image = tf.image.resize(image, [64, 64], method="area") / 255
        image = tf.image.random_crop(image, [56, 56, 3])
        return tf.image.random_flip_left_right(image), label

    ds = tf.data.Dataset.from_tensor_slices((paths, labels))
    return ds.shuffle(len(paths)).map(prepare).batch(batch_size)


def _max_kept(count: int) -> int:
    return count * 3 // 4


def _slow_then_large(rng: Rng) -> list[tuple[int, int, bool]]:
    return [(_TIMED_PHOTOS, int(rng.integers(5, 8)), True), (307, int(rng.integers(13, 20)), False)]


@for_each(_slow_then_large)
def _photos(answer: Answer, rng: Rng, count: int, batch_size: int, slow: bool) -> Run:
    bucket = Bucket(rng, count, slow=slow)
    # With nothing to wait for, one thread starts the reads in the order they were asked for.
    dataset = reading.with_threads(answer(*bucket.arguments(), batch_size), 16 if slow else 1)
    return photos.follow(bucket, dataset, batch_size)


@for_each(_slow_then_large)
def _budgeted(answer: Answer, rng: Rng, count: int, *case: Any) -> Run:
    return _photos.observe(lambda *given: answer(*given, _max_kept(count)), rng, count, *case)


_LADDER_TRIAL = _photos.trial(_TIMED_PHOTOS, 6, True)


def _waits_too_long(seen: Run, speedup: float) -> Finding | None:
    """The longer of the two waits, if the counted reads alone put `speedup` out of reach."""
    if not seen.facts.bucket.slow:
        return None
    count, spans = len(seen.examples), seen.epochs[0].calls["read"]
    reads = [len(order) for order in seen.facts.reads]
    network = photos.NETWORK_SECONDS / max(probes.calls_in_flight(spans), 1)
    disk = photos.DISK_SECONDS * (sum(reads) - count) / count
    if (photos.NETWORK_SECONDS + photos.DISK_SECONDS) / (network + disk) >= speedup:
        return None
    if disk > network:
        return work.work_repeated("read", reads, count)
    return work.calls_are_serial("read", spans, needed=float("inf"))


def _target(name: str, speedup: float, trial: Answer, points: float = 1) -> SpeedTarget:
    evidence = functools.partial(_waits_too_long, speedup=speedup)
    return SpeedTarget(name, trial, speedup, evidence, points=points)


SPEED_LADDER = Exercise(
    id="speed_ladder",
    title="Bronze, silver, gold",
    starter=photo_batches,
    workload=_photos,
    correctness=photo_rules.SAME_DATA,
    efficiency=[
        _target("Bronze", 1.2, _LADDER_TRIAL),
        _target("Silver", 1.7, _LADDER_TRIAL),
        _target("Gold", 3, _LADDER_TRIAL),
    ],
    picture=photo_rules.reads_or_images,
    hints=[
        "The picture shows two different waits. Which of them would more calls at once shorten, "
        "and which can only be avoided?",
        "`prepare` does some work whose result is the same in every epoch, and some that must "
        "differ. Split it there. What else in this pipeline must differ between epochs?",
        "Read, decode and shrink in a parallel `map`, and `cache` that. Shuffle, crop and flip "
        "after the cache.",
    ],
    explanation="Overlap hides the network, and the cache removes the disk; either alone leaves "
    "the other wait standing. On fast storage the processor is the next bottleneck, and the "
    "reference solution goes on to that: it decodes straight to a quarter of the size, caches "
    "one `uint8` tensor, shuffles row numbers, and picks, crops and flips a batch in one op.",
)


def _over_budget(seen: Run) -> Finding | None:
    if seen.facts.bucket.slow:
        return None
    count, budget = len(seen.examples), _max_kept(len(seen.examples))
    turns = {photo: turn for turn, photo in enumerate(dict.fromkeys(seen.facts.reads[1]))}
    if (kept := count - len(turns)) > budget:
        return _TOO_MANY_KEPT.found(
            f"{kept:,} of {count:,} came in epoch 2 without being read; `max_kept` was {budget:,}."
        )
    # A photo that comes out k places early has overtaken k that were waiting. One read that starts
    # late looks the same, so the others must have moved too: a shuffle moves them k/3 on average.
    delivered = [turns[photo] for photo in seen.epochs[1].ids if photo in turns]
    early = np.array(delivered) - np.arange(len(delivered))
    waiting = int(min(early.max(), 3 * np.abs(early).mean()))
    if kept + waiting <= budget + _IN_TRANSIT:
        return None
    return memory.SHUFFLE_MEMORY.found(
        f"With `max_kept={budget}`, {kept:,} photos were kept from epoch 1, and at least "
        f"{waiting:,} more had been read and were waiting to be shuffled."
    )


LADDER_ON_A_BUDGET = Exercise(
    id="ladder_on_a_budget",
    title="When only part of it fits",
    starter=frugal_batches,
    workload=_budgeted,
    correctness=photo_rules.SAME_DATA,
    efficiency=[
        Criterion("It stays within the budget", _over_budget, points=2),
        _target("Two epochs are fast", 2, _budgeted.trial(_TIMED_PHOTOS, 6, True), 2),
    ],
    picture=photo_rules.reads_or_images,
    hints=[
        "A cache of everything is too large, and no cache is too slow. Nothing says that all the "
        "photos must take the same route.",
        "Make two datasets. One is cached, so it must be shuffled after loading. The other is "
        "not, so it can be shuffled while its elements are still paths.",
        "Cache the first `max_kept` photos and stream the rest, both with parallel reads. Merge "
        "them with `sample_from_datasets`, weighted by their sizes; then crop, flip and batch.",
    ],
    explanation="Three photos in four now come from memory, so the disk has a quarter of the work. "
    "Each part is shuffled where that is free: the cached one hands the buffer references to "
    "tensors that exist already, and the other shuffles paths. Drawing from the two in proportion "
    "to their sizes mixes them with no buffer at all.",
)
