"""Exercises in which TensorFlow divides the data: auto-sharding, and the tf.data service."""

import contextlib
import itertools
import math
from collections.abc import Generator
from dataclasses import dataclass
from typing import Any

import tensorflow as tf

from tfdata_course.chapters.c11_scaling_out import cluster
from tfdata_course.chapters.c11_scaling_out.cluster import Cluster, on_each
from tfdata_course.chapters.c11_scaling_out.service import local_service
from tfdata_course.diagnosis.findings import Fault, Finding
from tfdata_course.grading import criteria, views, workloads
from tfdata_course.grading.exercise import Answer, Criterion, Exercise, Rng
from tfdata_course.grading.scratch import decode_records, scratch_folder, write_shards
from tfdata_course.grading.workloads import Dataset, for_each
from tfdata_course.measure import layout, reading
from tfdata_course.measure.internals.sharding import auto_shard
from tfdata_course.measure.stages import Stage

_SLACK = 0.25  # of an equal share
_BATCH_SIZE = 2  # small, so that sharing out whole batches is even

_POLICY_REFUSED = Fault(
    "policy-refused",
    "TensorFlow cannot apply that policy.",
    why="The job would stop at its first batch.",
    look="What does the policy need to find in the pipeline, and how many of them?",
)
_SHARDED_TWICE = Fault(
    "sharded-twice",
    "A worker's share is divided again.",
    why="Each worker keeps a part of its own share, and nobody reads the rest.",
    look="What is left for TensorFlow to do when the author has called `shard`?",
)
_SERVICE_UNUSED = Fault(
    "service-unused",
    "The data does not come through the service.",
    why="The trainers do all the input work themselves, while the service's workers stand idle.",
    look="Where does your pipeline use `service`?",
)


def with_shard_policy(
    dataset: Dataset, num_files: int, num_workers: int, already_sharded: bool
) -> Dataset:
    options = tf.data.Options()
    options.experimental_distribute.auto_shard_policy = tf.data.experimental.AutoShardPolicy.AUTO
    return dataset.with_options(options)


@dataclass(frozen=True)
class _Sharded(Cluster):
    by_hand: bool = False
    can_read_once: bool = False
    refusal: str | None = None


def _layouts(rng: Rng) -> list[tuple[int, int, bool]]:
    """`(files, workers, already sharded)`."""
    return [
        (0, 2, False),
        (7, 3, False),  # whole files would put one worker 29% over
        (4, 5, False),  # 25% over, but another has no file
        (8, 5, False),  # exactly 25% over
        (1, 2, False),
        (2, 2, False),
        (int(rng.choice([7, 9, 11])), 2, False),
        (0, 2, True),
        (1, 2, True),
        (int(rng.choice([4, 6])), 2, True),
    ]


@for_each(_layouts)
def _clusters(answer: Answer, rng: Rng, files: int, workers: int, by_hand: bool) -> _Sharded:
    examples = workloads.fashion(rng, max(files, 1) * math.ceil(40 / max(files, 1)))
    load = examples.step("load", workloads.to_unit_range, workloads.PIXELS, workloads.IMAGE)
    readers, refusal = [], None
    with scratch_folder() as folder:
        source = examples.dataset
        if files:
            paths = write_shards(folder, examples, [len(examples) // files] * files)
            source = tf.data.TFRecordDataset(paths).map(decode_records)
        shares = [source.shard(workers, n) for n in range(workers)] if by_hand else [source]
        pipelines = itertools.cycle(share.map(load).batch(_BATCH_SIZE) for share in shares)
        for index in range(workers):
            dataset = answer(next(pipelines), files, workers, by_hand)
            try:
                sharded = auto_shard(reading.require_dataset(dataset), workers, index)
                batches = reading.read_epoch(sharded, 5 * len(examples))
            except tf.errors.OpError as error:
                if "shard" not in error.message.lower():
                    raise
                batches, refusal = [], f"worker {index} raised `{type(error).__name__}`"
            readers.append(examples.run([examples.epoch(batches)], _BATCH_SIZE, dataset))
    busiest = math.ceil(files / workers) * workers
    can_read_once = by_hand or (files >= workers and busiest <= (1 + _SLACK) * files)
    setting = f"With `num_files={files}, num_workers={workers}, already_sharded={by_hand}`"
    return _Sharded(readers, setting, by_hand=by_hand, can_read_once=can_read_once, refusal=refusal)


def _wrong_policy(seen: _Sharded) -> Finding | None:
    if seen.refusal:
        return _POLICY_REFUSED.found(f"{seen.setting}, {seen.refusal}.")
    if seen.by_hand and (got := len(seen.epochs()[0])) < seen.count:
        return _SHARDED_TWICE.found(f"{seen.setting}, they got {got} of {seen.count} examples.")
    return None


# No `peek`: under `HINT`, a right answer cannot be read until it has been rewritten.
CHOOSE_SHARD_POLICY = Exercise(
    id="choose_shard_policy",
    title="Choose a shard policy",
    starter=with_shard_policy,
    workload=_clusters,
    correctness=[
        cluster.EXACTLY_ONCE.after(_wrong_policy),
        cluster.even_shares(
            "No worker gets more than 25% over an equal share",
            lambda seen: _SLACK * seen.count / len(seen.readers),
        ),
        cluster.LABELS_MATCH,
        on_each(criteria.FULL_BATCHES),
    ],
    efficiency=[
        Criterion(
            "Where it is possible, each example is loaded only once",
            lambda seen: cluster.loads_wasted(seen) if seen.can_read_once else None,
            picture=cluster.loads_and_examples,
        )
    ],
    picture=cluster.who_got_what,
    hints=[
        "Three of the five policies are enough. One deals out whole files, one has every worker "
        "read everything and keep its part, and one does nothing.",
        "When files are dealt out, the busiest worker has `num_files / num_workers` of them, "
        "rounded up. Compare that with the same number not rounded.",
        "`OFF` if it is already sharded. `FILE` if there is at least one file for each worker, and "
        "the rounded-up number is at most 1.25 times the exact one. Otherwise `DATA`.",
    ],
    explanation="`FILE` saves work but can only deal whole files, `DATA` is always even but makes "
    "everyone read everything, and `OFF` stops a second cut. `AUTO` never counts the files.",
)


def served_batches(batches: Dataset, service: str) -> Dataset:
    return batches.apply(
        tf.data.experimental.service.distribute(
            processing_mode=tf.data.experimental.service.ShardingPolicy.OFF, service=service
        )
    )


def _read_in_turn(datasets: list[Dataset], limit: int) -> list[list[Any]]:
    """One pass over each, a batch at a time, as trainers in step would."""
    shares: list[list[Any]] = [[] for _ in datasets]
    with contextlib.ExitStack() as reading_from:
        # Closing them frees the iterators, which must say goodbye while the servers still run.
        streams = [
            reading_from.enter_context(contextlib.closing(_batches(ds, limit))) for ds in datasets
        ]
        for turn in itertools.zip_longest(*streams):
            for share, batch in zip(shares, turn, strict=True):
                share += [] if batch is None else [batch]
    return shares


def _batches(dataset: Dataset, limit: int) -> Generator[Any, None, None]:
    yield from map(reading.to_numpy, reading.finite_elements(dataset, limit))


# One workload only: a client takes about a second to learn that an epoch is over.
# The count is prime, so that no batch size divides it.
@for_each(lambda rng: [(int(rng.choice([193, 197, 199, 211])), int(rng.integers(9, 16)))])
def _trainers(answer: Answer, rng: Rng, count: int, batch_size: int) -> Cluster:
    examples = workloads.fashion(rng, count)
    workers, trainers = rng.permutation([2, 3]).tolist()
    with local_service(workers) as service:
        datasets = [
            answer(examples.dataset.shuffle(count).batch(batch_size), service)
            for _ in range(trainers)
        ]
        shares = _read_in_turn(datasets, limit=count)
    readers = [
        examples.run([examples.epoch(share)], batch_size, dataset)
        for share, dataset in zip(shares, datasets, strict=True)
    ]
    return Cluster(readers, f"With {workers} service workers and {trainers} trainers", "trainer")


def _service_unused(seen: Cluster) -> Finding | None:
    def may_use_it(stage: Stage) -> bool:
        hidden = stage.runs_python or layout.is_generator(stage) or stage.name == "variant"
        return (
            hidden or stage.name == "data_service" or any("DataService" in op for op in stage.ops)
        )

    for number, reader in enumerate(seen.readers):
        if reader.epochs[0].sizes and not any(map(may_use_it, reader.pipeline.walk())):
            return _SERVICE_UNUSED.found(f"Trainer {number} reads its own copy of the pipeline.")
    return None


SERVICE_EPOCH = Exercise(
    id="service_epoch",
    title="One exact epoch through the service",
    starter=served_batches,
    workload=_trainers,
    correctness=[
        Criterion("The trainers read through the service", _service_unused, picture=views.nothing),
        cluster.EXACTLY_ONCE,
        cluster.LABELS_MATCH,
    ],
    picture=cluster.who_got_what,
    points=3,
    hints=[
        "Look at how many times an example comes, and at the numbers of workers and trainers. "
        "There are two causes, and they multiply.",
        "One argument of `distribute` says whether the service's workers divide the source. "
        "Another says whether two trainers are asking for the same job or for one each. "
        "(With `from_dataset_id`, they must share the dataset's id as well.)",
        "Use `ShardingPolicy.DYNAMIC`, and a `job_name` that is the same for every trainer.",
    ],
    explanation="The dispatcher gives each piece of the source to one worker, and the shared job "
    "gives each batch to one trainer. Nobody has a fixed share: whoever is free takes the next.",
)
