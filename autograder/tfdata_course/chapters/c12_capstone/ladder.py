"""Two speed exercises on one slow image pipeline: with all the memory it wants, and without.

The storage's two waits add up, and each has its own cure. So the speed-up that an answer can reach
follows from how it calls `read`, on any number of cores.
"""

import functools

import numpy as np
import tensorflow as tf

from tfdata_course.chapters.c12_capstone import libraries, photo_rules, photos
from tfdata_course.chapters.c12_capstone.photos import Bucket
from tfdata_course.diagnosis import memory, work
from tfdata_course.diagnosis.findings import Fault, Finding
from tfdata_course.grading import criteria, holding
from tfdata_course.grading.exercise import Answer, Criterion, Exercise, Rng, SpeedTarget, first
from tfdata_course.grading.pictures import Bars, Timeline
from tfdata_course.grading.tracking import Run
from tfdata_course.grading.workloads import Dataset, for_each
from tfdata_course.measure import probes, reading

_TIMED_PHOTOS = 16
# Photos that may be held beyond the budget: in a shuffle buffer, and in all stages together.
_IN_SHUFFLE, _IN_ALL_STAGES = 32, 128

_TOO_MANY_WAITING = Fault(
    "too-many-waiting",
    "Too many photos are read before they are needed.",
    why="A photo that waits in a buffer takes as much memory as one that is kept.",
    look="Which of your stages run ahead of the reader, and how many photos is one element there?",
    severity="warning",
)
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


def _slow_small_and_large(rng: Rng) -> list[tuple[int, int]]:
    """An exact fit, less than one batch, and a last batch of one."""
    return [(_TIMED_PHOTOS, 4), (7, 9), (libraries.PATTERNS, int(rng.choice([10, 12, 15])))]


@for_each(_slow_small_and_large)
def _photos(answer: Answer, rng: Rng, count: int, batch_size: int) -> Run:
    slow, large = count == _TIMED_PHOTOS, count == libraries.PATTERNS
    bucket = Bucket(rng, libraries.patterns() if large else libraries.photos(), count, slow=slow)
    # With nothing to wait for, one thread starts the reads in the order they were asked for.
    dataset = reading.with_threads(answer(*bucket.arguments(), batch_size), 16 if slow else 1)
    # Four epochs of test patterns tell a flip rate of 0.4 from a half.
    return photos.follow(bucket, dataset, batch_size, 4 if large else 2)


@for_each(_slow_small_and_large)
def _budgeted(answer: Answer, rng: Rng, count: int, batch_size: int) -> Run:
    seen = _photos.observe(lambda *given: answer(*given, _max_kept(count)), rng, count, batch_size)
    seen.facts.held = 0
    if photo_rules.if_large(seen):
        reads = seen.facts.bucket.reads
        seen.facts.held = holding.most_held(seen.pipeline.dataset, lambda: len(set(reads)), count)
    return seen


def _if_slow(seen: Run) -> list[Run]:
    return [seen] if seen.facts.bucket.slow else []


def _spans(seen: Run) -> list[probes.Span]:
    return [span for epoch in seen.epochs for span in epoch.calls["read"]]


def _read_again(seen: Run) -> Finding | None:
    return work.work_repeated("read", list(map(len, seen.facts.reads)), len(seen.examples))


def _nothing_kept(seen: Run) -> Finding | None:
    return _read_again(seen) if len(set(seen.facts.reads[1])) == len(seen.examples) else None


def _never_overlap(seen: Run) -> Finding | None:
    """One overlap is enough, so that neither load nor a single core can fail parallel calls."""
    if probes.most_in_flight(spans := _spans(seen)) > 1:
        return None
    return work.SERIAL_CALLS.found(f"No two of {len(spans)} calls of `read` overlapped.")


def _neither(seen: Run) -> Finding | None:
    return _never_overlap(seen) and _nothing_kept(seen)


def _waits_too_long(seen: Run, speedup: float) -> Finding | None:
    """The disks' wait, if the counted reads alone put `speedup` out of reach."""
    again = sum(map(len, seen.facts.reads)) / len(seen.examples) - 1
    disks = np.clip(probes.calls_in_flight(_spans(seen)), 1, photos.DISKS)
    least = photos.DISK_SECONDS * again / disks
    too_long = least * speedup > photos.NETWORK_SECONDS + photos.DISK_SECONDS
    return _read_again(seen) if seen.facts.bucket.slow and too_long else None


def _read_timeline(seen: Run) -> Timeline:
    return Timeline(
        "When your pipeline was waiting for `read`. Reads that overlap are stacked.",
        {f"epoch {number}": epoch.calls["read"] for number, epoch in enumerate(seen.epochs, 1)},
    )


def _target(name: str, speedup: float, trial: Answer, points: float = 1) -> SpeedTarget:
    evidence = functools.partial(_waits_too_long, speedup=speedup)
    return SpeedTarget(name, trial, speedup, evidence, points=points)


_LADDER_TRIAL = _photos.trial(_TIMED_PHOTOS, 6)
_SOME_KEPT = Criterion("Epoch 2 does not read every photo again", _nothing_kept, 0).on(_if_slow)
_OVERLAP = Criterion("Reads overlap", _never_overlap, 0).after(_nothing_kept).on(_if_slow)

SPEED_LADDER = Exercise(
    id="speed_ladder",
    title="Bronze, silver, gold",
    starter=photo_batches,
    workload=_photos,
    correctness=[*photo_rules.SAME_DATA, criteria.FULLY_SHUFFLED.on(photo_rules.if_large)],
    efficiency=[
        Criterion("Reads overlap, or some are avoided", _neither, 0).on(_if_slow),
        _target("Bronze", 1.3, _LADDER_TRIAL),
        _SOME_KEPT,
        _target("Silver", 1.7, _LADDER_TRIAL),
        _OVERLAP,
        _target("Gold", 3, _LADDER_TRIAL),
    ],
    picture=_read_timeline,
    peek=True,
    hints=[
        "The picture shows two different waits. Which of them would enough calls at once all but "
        "remove, and which is better avoided?",
        "`prepare` does some work whose result is the same in every epoch, and some that must "
        "differ. Split it there. What else in this pipeline must differ between epochs?",
        "Read, decode and shrink in a parallel `map`, and `cache` that. After the cache, shuffle "
        "with a buffer for every photo, then crop, flip and batch.",
    ],
    explanation="Overlap hides the network, and the cache removes the disks; either alone leaves "
    "a wait standing. On fast storage the processor is the next bottleneck, and the "
    "reference solution goes on to that: it decodes straight to a quarter of the size, caches "
    "one `uint8` tensor, shuffles row numbers, and picks, crops and flips a batch in one op.",
)


def _kept(seen: Run) -> list[int]:
    """For each epoch after the first, the photos that came without being read."""
    return [len(seen.examples) - len(set(reads)) for reads in seen.facts.reads[1:]]


def _in_shuffle(reads: list[int], ids: list[int]) -> int:
    """A photo that comes out k places early has overtaken k that were waiting.

    One read that starts late looks the same, so the others must have moved too: a shuffle moves
    them k/3 on average.
    """
    turns = {photo: turn for turn, photo in enumerate(dict.fromkeys(reads))}
    delivered = [turns[photo] for photo in ids if photo in turns] or [0]
    early = np.array(delivered) - np.arange(len(delivered))
    return int(min(early.max(), 3 * np.abs(early).mean()))


def _kept_and_shuffled(seen: Run) -> tuple[int, int]:
    """In the epoch where they come to most."""
    later = zip(_kept(seen), seen.facts.reads[1:], seen.epochs[1:], strict=True)
    return max(((kept, _in_shuffle(reads, epoch.ids)) for kept, reads, epoch in later), key=sum)


def _too_many_kept(seen: Run) -> Finding | None:
    count, budget = len(seen.examples), _max_kept(len(seen.examples))
    return first(
        _TOO_MANY_KEPT.found(
            f"{kept:,} of {count:,} came in epoch {number} without being read; "
            f"`max_kept` was {budget:,}."
        )
        for number, kept in enumerate(_kept(seen), 2)
        if kept > budget
    )


def _over_budget(seen: Run) -> Finding | None:
    if finding := _too_many_kept(seen):
        return finding
    budget, (kept, shuffled) = _max_kept(len(seen.examples)), _kept_and_shuffled(seen)
    if kept + shuffled > budget + _IN_SHUFFLE:
        return memory.SHUFFLE_MEMORY.found(
            f"With `max_kept={budget}`, {kept:,} photos were kept, and at least {shuffled:,} more "
            "had been read and were waiting to be shuffled."
        )
    if seen.facts.held > budget + _IN_ALL_STAGES:
        return _TOO_MANY_WAITING.found(
            f"With `max_kept={budget}`, your stages held {seen.facts.held:,} photos while the "
            f"reader paused after one batch. The limit is {budget + _IN_ALL_STAGES:,}."
        )
    return None


def _photos_held(seen: Run) -> Bars:
    budget, shuffled = _max_kept(len(seen.examples)), sum(_kept_and_shuffled(seen))
    held, limit = {"kept": max(_kept(seen))}, budget
    if not _too_many_kept(seen):
        held["kept or in a shuffle"], limit = shuffled, budget + _IN_SHUFFLE
        if shuffled <= limit:
            held["in any stage"], limit = seen.facts.held, budget + _IN_ALL_STAGES
    caption = "The most photos held at once. The line is the limit for the last bar."
    return Bars(caption, held, "photos", limit)


LADDER_ON_A_BUDGET = Exercise(
    id="ladder_on_a_budget",
    title="When only part of it fits",
    starter=frugal_batches,
    workload=_budgeted,
    correctness=[*photo_rules.SAME_DATA, photo_rules.WELL_MIXED, photo_rules.EACH_ROUTE_SHUFFLED],
    efficiency=[
        Criterion("It stays within the budget", _over_budget, points=2, picture=_photos_held),
        _SOME_KEPT,
        _OVERLAP,
        _target("Two epochs are fast", 2, _budgeted.trial(_TIMED_PHOTOS, 6), 2),
    ],
    picture=_read_timeline,
    peek=True,
    hints=[
        "A cache of everything is too large, and no cache is too slow. Nothing says that all the "
        "photos must take the same route.",
        "Make two datasets. One is cached, so it must be shuffled after loading. The other is "
        "not, so it can be shuffled while its elements are still paths.",
        "Load, cache and then shuffle the first `max_kept` photos. Shuffle the other paths and "
        "then load them. Use full shuffles and parallel reads. Merge the two with "
        "`sample_from_datasets`, weighted by their sizes; then crop, flip and batch.",
    ],
    explanation="Three photos in four now come from memory, so the disks do a quarter of the work. "
    "Each part is shuffled where that is free: the cached one hands the buffer references to "
    "tensors that exist already, and the other shuffles paths. Drawing from the two in proportion "
    "to their sizes mixes them with no buffer at all.",
)
