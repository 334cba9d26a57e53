"""Reading many shards at once from storage that makes every request wait."""

import contextlib
import time
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import TypeAlias

import numpy as np
import tensorflow as tf

from tfdata_course.data.slow_storage import SlowStorage
from tfdata_course.diagnosis.findings import Fault, Finding
from tfdata_course.grading import criteria, workloads
from tfdata_course.grading.exercise import Answer, Criterion, Exercise, SpeedTarget
from tfdata_course.grading.pictures import Timeline
from tfdata_course.grading.scratch import decode_records, scratch_folder, write_shards
from tfdata_course.grading.tracking import Examples, Run
from tfdata_course.measure import reading, timing
from tfdata_course.measure.probes import Span, calls_in_flight

Dataset: TypeAlias = tf.data.Dataset
_SPEEDUP = 3
_LATENCY = 0.007
_RECORDS_PER_REQUEST = 4
# Long shards, because a parallel `interleave` makes each one's first request ahead of its turn.
_TIMED_SHARDS = (24,) * 8

_FEW_READERS = Fault(
    "few-readers",
    "Too few shards are read at once.",
    why="The storage could answer many requests in the time that it takes to answer one.",
    look="How many shards does your pipeline hold open, and how many threads read from them?",
    severity="warning",
)
_STORAGE_BYPASSED = Fault(
    "storage-bypassed",
    "Some shards were not read through `read_shard`.",
    why="It stands for the network, and real remote files have no way round it.",
    look="Does every path go to `read_shard`?",
)


def shard_batches(paths: list[str], read_shard: Answer, batch_size: int) -> Dataset:
    ds = tf.data.Dataset.from_tensor_slices(paths)
    ds = ds.flat_map(read_shard)
    return ds.batch(batch_size)


@dataclass(frozen=True)
class _Bucket:
    examples: Examples
    paths: list[str]
    storage: SlowStorage

    def pipeline(self, answer: Answer, batch_size: int) -> Dataset:
        storage = self.storage

        @tf.autograph.experimental.do_not_convert
        def read_shard(path: tf.Tensor) -> Dataset:
            return storage.read(path, decode_records)

        return reading.with_threads(answer(list(self.paths), read_shard, batch_size))


@dataclass(frozen=True)
class _Reading(Run):
    shards: int
    requests: dict[str, list[Span]]
    latency: float


@contextlib.contextmanager
def _bucket(rng: np.random.Generator, sizes: tuple[int, ...], latency: float) -> Iterator[_Bucket]:
    examples = workloads.fashion(rng, sum(sizes))
    with scratch_folder() as folder:
        paths = write_shards(folder, examples, sizes)
        yield _Bucket(examples, paths, SlowStorage(latency, _RECORDS_PER_REQUEST))


def _shards(answer: Answer, rng: np.random.Generator) -> Iterator[_Reading]:
    uneven = tuple(rng.permutation([1, 2, 3, 4, 5, 6, 7, 8, 9, 11, 15]).tolist())  # 71, a prime
    for sizes, latency in ((_TIMED_SHARDS, _LATENCY), (uneven, 0.0)):
        batch_size = int(rng.choice([9, 10, 11, 13, 14, 15]))
        with _bucket(rng, sizes, latency) as bucket:
            epochs = 1 if latency else 2
            run = bucket.examples.follow(bucket.pipeline(answer, batch_size), batch_size, epochs)
        requests = bucket.storage.take_requests()
        yield _Reading(**vars(run), shards=len(sizes), requests=requests, latency=latency)


def _first_epoch(function: Answer, rng: np.random.Generator) -> float:
    """From the first request, wherever it is made. Starting up takes as long as a good epoch."""
    with _bucket(rng, _TIMED_SHARDS, _LATENCY) as bucket:
        called = time.time()  # the clock that requests are stamped with
        timing.drain(bucket.pipeline(function, 32))
        finished = time.time()
    starts = [start for spans in bucket.storage.take_requests().values() for start, _ in spans]
    return finished - min(starts, default=called)


def _bypassed(seen: _Reading) -> Finding | None:
    if len(seen.requests) >= seen.shards or criteria.EVERY_EXAMPLE_ONCE.rule(seen):
        return None
    return _STORAGE_BYPASSED.found(f"It saw {len(seen.requests)} of the {seen.shards} shards.")


def _few_readers(seen: _Reading) -> Finding | None:
    spans = [span for spans in seen.requests.values() for span in spans]
    in_flight = calls_in_flight(spans)
    if not seen.latency or in_flight >= _SPEEDUP:
        return None
    return _FEW_READERS.found(
        f"Over {len(spans)} requests to {seen.shards} shards, {in_flight:.1f} were under way on "
        "average."
    )


def _requests(seen: _Reading) -> Timeline | None:
    if not seen.requests:
        return None
    return Timeline(
        "When your pipeline was waiting for each shard. Each block is one request.",
        {Path(path).name: spans for path, spans in seen.requests.items()},
    )


PARALLEL_INTERLEAVE = Exercise(
    id="parallel_interleave",
    title="One shard at a time",
    starter=shard_batches,
    workload=_shards,
    correctness=[
        *criteria.DELIVERS_BATCHES,
        Criterion("Every shard is read through `read_shard`", _bypassed),
    ],
    efficiency=[
        SpeedTarget(
            f"The first epoch is {_SPEEDUP}× as fast as the starter's",
            _first_epoch,
            _SPEEDUP,
            evidence=_few_readers,
            points=2,
        )
    ],
    picture=_requests,
    hints=[
        "The processor is idle nearly all the time. While one request waits for its answer, "
        "what is happening to the other shards?",
        "`interleave` has two separate settings: how many shards are open, and how many are being "
        "read at the same moment. By default the first follows the core count and the second is 1.",
        "Replace `flat_map` with `interleave`, and set both `cycle_length` and "
        "`num_parallel_calls` to 8 or more.",
    ],
    explanation="No request is any quicker, but many now wait at the same time. Waiting needs no "
    "core, so the right number of readers depends on the storage and not on your machine.",
)
