"""Reading many shards at once from storage that makes every request wait."""

import time
from pathlib import Path

import tensorflow as tf

from tfdata_course.data.slow_storage import SlowStorage
from tfdata_course.diagnosis.findings import Fault, Finding
from tfdata_course.grading import criteria, views, workloads
from tfdata_course.grading.exercise import Answer, Criterion, Exercise, Rng, SpeedTarget
from tfdata_course.grading.pictures import Timeline
from tfdata_course.grading.scratch import decode_records, scratch_folder, write_shards
from tfdata_course.grading.tracking import Run
from tfdata_course.grading.workloads import Dataset, for_each
from tfdata_course.measure import reading
from tfdata_course.measure.probes import calls_in_flight, most_in_flight

_SPEEDUP = 3
_LATENCY = 0.014
_RECORDS_PER_REQUEST = 4
# Long shards, because a parallel `interleave` makes each one's first request ahead of its turn.
_TIMED_SHARDS = [24] * 8

_FEW_READERS = Fault(
    "few-readers",
    "Too few shards are read at once.",
    why="The storage could answer many requests in the time that it takes to answer one.",
    look="How many shards does your pipeline hold open, and how many threads read from them?",
    severity="warning",
)
_FOLLOWS_THE_CORES = Fault(
    "follows-the-cores",
    "The number of open shards depends on the machine.",
    why="With one or two cores, too few requests would be waiting at once.",
    look="Which argument says how many shards are open, and what is it when you leave it out?",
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


def _even_then_uneven(rng: Rng) -> list[tuple[list[int], float, int]]:
    """`(records in each shard, latency, batch size)`."""
    uneven = rng.permutation([2, 3, 4, 5, 6, 7, 8, 9, 11, 15, *[1] * 27]).tolist()  # 97, a prime
    exact, other = int(rng.choice([8, 12, 16, 24])), int(rng.choice([9, 10, 11, 13, 14, 15]))
    return [(_TIMED_SHARDS, _LATENCY, exact), (uneven, 0.0, other)]


@for_each(_even_then_uneven)
def _shards(answer: Answer, rng: Rng, sizes: list[int], latency: float, batch_size: int) -> Run:
    examples = workloads.fashion(rng, sum(sizes))
    storage = SlowStorage(latency, _RECORDS_PER_REQUEST)

    @tf.autograph.experimental.do_not_convert
    def read_shard(path: tf.Tensor) -> Dataset:
        return storage.read(path, decode_records)

    with scratch_folder() as folder:
        dataset = answer(write_shards(folder, examples, sizes), read_shard, batch_size)
        run = examples.follow(reading.with_threads(dataset), batch_size, 1 if latency else 2)
        run.facts.finished = time.time()  # the clock that requests are stamped with
    vars(run.facts).update(shards=len(sizes), requests=storage.take_requests(), latency=latency)
    return run


def _from_first_request(seen: Run) -> float:
    """Wherever it is made. Starting up takes as long as a good epoch."""
    starts = [start for spans in seen.facts.requests.values() for start, _ in spans]
    return seen.facts.finished - min(starts) if starts else seen.epochs[0].seconds


def _bypassed(seen: Run) -> Finding | None:
    if len(seen.facts.requests) >= seen.facts.shards or criteria.EVERY_EXAMPLE_ONCE.rule(seen):
        return None
    return _STORAGE_BYPASSED.found(
        f"It saw {len(seen.facts.requests)} of the {seen.facts.shards} shards."
    )


def _never_enough_readers(seen: Run) -> Finding | None:
    """Each shard's first request is left out, since it can be made ahead of its turn."""
    most = most_in_flight([span for spans in seen.facts.requests.values() for span in spans[1:]])
    if not seen.facts.latency or most >= _SPEEDUP:
        return None
    return _FEW_READERS.found(
        f"After each shard's first request, the most that were ever under way at once was {most}."
    )


def _follows_the_cores(seen: Run) -> Finding | None:
    """Counting requests would pass this on a large machine and refuse it on a small one."""
    for stage in seen.pipeline.find("interleave"):
        opens_shards = "TFRecordDataset" in stage.ops or "TFRecordDatasetV2" in stage.ops
        nested = any("Interleave" in op for op in stage.ops)
        if opens_shards and not nested and stage.arguments["cycle_length"] == tf.data.AUTOTUNE:
            return _FOLLOWS_THE_CORES.found(
                "Your `interleave` leaves `cycle_length` to TensorFlow, which goes by the cores."
            )
    return None


def _few_readers(seen: Run) -> Finding | None:
    spans = [span for spans in seen.facts.requests.values() for span in spans]
    in_flight = calls_in_flight(spans)
    if not seen.facts.latency or in_flight >= _SPEEDUP:
        return None
    return _FEW_READERS.found(
        f"Over {len(spans)} requests to {seen.facts.shards} shards, {in_flight:.1f} were under "
        "way on average."
    )


def _requests(seen: Run) -> Timeline | None:
    if not seen.facts.requests:
        return None
    return Timeline(
        "When your pipeline was waiting for each shard. Each block is one request.",
        {Path(path).name: spans for path, spans in seen.facts.requests.items()},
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
        Criterion(f"At least {_SPEEDUP} shards are read at once", _never_enough_readers, points=0),
        Criterion("That holds on any number of cores", _follows_the_cores, 0, views.nothing),
        SpeedTarget(
            f"The first epoch is {_SPEEDUP}× as fast as the starter's",
            _shards.trial(_TIMED_SHARDS, _LATENCY, 32, clock=_from_first_request),
            _SPEEDUP,
            evidence=_few_readers,
            points=2,
        ),
    ],
    picture=_requests,
    peek=True,
    hints=[
        "The processor is idle nearly all the time. While one request waits for its answer, "
        "what is happening to the other shards?",
        "`interleave` has two separate settings: how many shards are open, and how many are being "
        "read at the same moment. By default the first follows the core count and the second is 1.",
        "Replace `flat_map` with `interleave`, and set both `cycle_length` and "
        "`num_parallel_calls` to one number, 8 or more.",
    ],
    explanation="No request is any quicker, but many now wait at the same time. Waiting needs no "
    "core, so the right number of readers depends on the storage and not on your machine.",
)
