"""Exercises in which TensorFlow divides the data: auto-sharding, and the tf.data service."""

import contextlib
import itertools
import math
from collections.abc import Generator
from dataclasses import dataclass
from typing import Any

import tensorflow as tf

from tfdata_course.chapters.c11_scaling_out import cluster
from tfdata_course.chapters.c11_scaling_out.by_hand import lopsided
from tfdata_course.chapters.c11_scaling_out.cluster import Cluster, on_each
from tfdata_course.chapters.c11_scaling_out.service import local_service
from tfdata_course.diagnosis.findings import Fault, Finding
from tfdata_course.grading import criteria, workloads
from tfdata_course.grading.exercise import Answer, Criterion, Exercise, Rng
from tfdata_course.grading.scratch import decode_records, scratch_folder, write_shards
from tfdata_course.grading.workloads import Dataset, awkward_sizes, for_each
from tfdata_course.measure import reading
from tfdata_course.measure.internals.sharding import auto_shard

_SLACK = 0.25  # of an equal share
_BATCH_SIZE = 2  # small, so that sharing out whole batches is even

_POLICY_REFUSED = Fault(
    "policy-refused",
    "TensorFlow cannot apply that policy.",
    why="The job would stop at its first batch.",
    look="What does the policy need to find in the pipeline, and how many of them?",
)


def with_shard_policy(
    dataset: Dataset, num_files: int, num_workers: int, already_sharded: bool
) -> Dataset:
    options = tf.data.Options()
    options.experimental_distribute.auto_shard_policy = tf.data.experimental.AutoShardPolicy.AUTO
    return dataset.with_options(options)


@dataclass(frozen=True)
class _Sharded(Cluster):
    can_read_once: bool = False
    refusal: str | None = None


def _layouts(rng: Rng) -> list[tuple[int, int, bool]]:
    """`(files, workers, already sharded)`."""
    workers = int(rng.integers(3, 5))
    return [
        (workers + 1, workers, False),
        (int(rng.integers(1, 3)), 3, False),
        (0, 2, False),
        (int(rng.choice([4, 6])), 2, True),
        (0, 2, True),
        (workers, workers, False),
        (int(rng.choice([7, 9, 11])), 2, False),
    ]


@for_each(_layouts)
def _clusters(answer: Answer, rng: Rng, files: int, workers: int, by_hand: bool) -> _Sharded:
    examples = workloads.fashion(rng, max(files, 1) * math.ceil(60 / max(files, 1)))
    load = examples.step("load", workloads.to_unit_range, workloads.PIXELS, workloads.IMAGE)
    readers, refusal = [], None
    with scratch_folder() as folder:
        source = examples.dataset
        if files:
            paths = write_shards(folder, examples, [len(examples) // files] * files)
            source = tf.data.TFRecordDataset(paths).map(decode_records)
        for index in range(workers):
            share = source.shard(workers, index) if by_hand else source
            dataset = answer(share.map(load).batch(_BATCH_SIZE), files, workers, by_hand)
            try:
                sharded = auto_shard(reading.require_dataset(dataset), workers, index)
                batches = reading.read_epoch(sharded, 5 * len(examples))
            except tf.errors.OpError as error:
                if "shard" not in error.message.lower():
                    raise
                batches, refusal = [], f"worker {index} raised `{type(error).__name__}`"
            readers.append(examples.run([examples.epoch(batches)], _BATCH_SIZE, dataset))
    busiest = math.ceil(files / workers) * workers
    can_read_once = by_hand or 0 < busiest <= (1 + _SLACK) * files
    setting = f"With `num_files={files}, num_workers={workers}, already_sharded={by_hand}`"
    return _Sharded(readers, setting, can_read_once=can_read_once, refusal=refusal)


def _refused(seen: _Sharded) -> Finding | None:
    if seen.refusal:
        return _POLICY_REFUSED.found(f"{seen.setting}, {seen.refusal}.")
    return cluster.EXACTLY_ONCE.rule(seen)


def _uneven(seen: _Sharded) -> Finding | None:
    return None if _refused(seen) else lopsided(seen, _SLACK * seen.count / len(seen.readers))


CHOOSE_SHARD_POLICY = Exercise(
    id="choose_shard_policy",
    title="Choose a shard policy",
    starter=with_shard_policy,
    workload=_clusters,
    correctness=[
        Criterion(cluster.EXACTLY_ONCE.name, _refused),
        Criterion("No worker gets more than 25% over an equal share", _uneven),
        cluster.LABELS_MATCH,
        on_each(criteria.FULL_BATCHES),
    ],
    efficiency=[
        Criterion(
            "Where it is possible, each example is loaded only once",
            lambda seen: cluster.loads_wasted(seen) if seen.can_read_once else None,
        )
    ],
    picture=cluster.who_got_what,
    hints=[
        "Three of the five policies are enough. One deals out whole files, one has every worker "
        "read everything and keep its part, and one does nothing.",
        "When files are dealt out, the busiest worker has `num_files / num_workers` of them, "
        "rounded up. Compare that with the same number not rounded.",
        "`OFF` if it is already sharded. `FILE` if there are files, and the rounded-up number is "
        "at most 1.25 times the exact one. Otherwise `DATA`.",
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
@for_each(lambda rng: awkward_sizes(200, 200)(rng)[:1])
def _trainers(answer: Answer, rng: Rng, count: int, batch_size: int) -> Cluster:
    examples = workloads.fashion(rng, count)
    workers, trainers = (int(size) for size in rng.integers(2, 4, 2))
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


SERVICE_EPOCH = Exercise(
    id="service_epoch",
    title="One exact epoch through the service",
    starter=served_batches,
    workload=_trainers,
    correctness=[cluster.EXACTLY_ONCE, cluster.LABELS_MATCH],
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
