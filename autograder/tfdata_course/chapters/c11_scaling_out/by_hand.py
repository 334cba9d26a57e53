"""Exercises in which the learner's own code picks each worker's share."""

from dataclasses import dataclass

import tensorflow as tf

from tfdata_course.chapters.c11_scaling_out import cluster
from tfdata_course.chapters.c11_scaling_out.cluster import Cluster, on_each
from tfdata_course.diagnosis.findings import Fault, Finding
from tfdata_course.grading import criteria, delivery, shuffling, views, workloads
from tfdata_course.grading.exercise import Answer, Criterion, Exercise, Rng
from tfdata_course.grading.pictures import Bars, Points
from tfdata_course.grading.tracking import Run
from tfdata_course.grading.workloads import Dataset, for_each

_OUT_OF_STEP = Fault(
    "out-of-step",
    "The replicas run out at different steps.",
    why="A step needs a gradient from every replica, so those with data left can wait for ever.",
    look="How many whole global batches are there? Does every worker stop after that many steps?",
)
_REPLICA_BATCH = Fault(
    "wrong-replica-batch",
    "The replicas' batches are the wrong size.",
    why="The loss is scaled, and the learning rate chosen, for the global batch size.",
    look="Each element of your dataset goes to one replica. How many share a global batch?",
)


def worker_batches(
    paths: Dataset, load: Answer, num_examples: int, batch_size: int, num_workers: int, index: int
) -> Dataset:
    ds = paths.shuffle(num_examples)
    ds = ds.map(load)
    ds = ds.shard(num_workers, index)
    return ds.batch(batch_size)


def _sizes_and_workers(rng: Rng) -> list[tuple[int, ...]]:
    """`(examples, batch size, workers)`."""
    workers, size = int(rng.integers(3, 5)), int(rng.integers(9, 16))
    return [
        (workers * (3 * size + 2) + 1, size, workers),
        (2 * 4 * size, size, 2),
        (401, 2, 8),  # a batch is now less than shares drawn by chance would differ by
        (400, int(rng.integers(17, 32)), 1),
    ]


@tf.autograph.experimental.do_not_convert
def _load_blank(path: tf.Tensor, label: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
    return tf.zeros(workloads.IMAGE.shape), label


@for_each(_sizes_and_workers)
def _workers(answer: Answer, rng: Rng, count: int, batch_size: int, workers: int) -> Cluster:
    paths, load = workloads.fashion_files(rng, count, by_class=True)
    shares = (
        answer(paths.dataset, load, count, batch_size, workers, index) for index in range(workers)
    )
    setting = f"With {workers} worker{'s' * (workers > 1)}"
    readers = [paths.follow(ds, batch_size) for ds in shares]
    if workers == 1:
        _, labels = workloads.large_fashion()
        names = [f"large/{label}/{n}.png" for n, label in enumerate(labels)]
        many = Dataset.from_tensor_slices((names, labels))
        large = answer(many, _load_blank, workloads.LARGE, batch_size, 1, 0)
        shuffling.add_large_build(readers[0], large, workloads.LARGE)
    return Cluster(readers, setting)


SHARD_BEFORE_SHUFFLE = Exercise(
    id="shard_before_shuffle",
    title="Shares that overlap",
    starter=worker_batches,
    workload=_workers,
    correctness=[
        cluster.EXACTLY_ONCE,
        cluster.even_shares("The shares are even", lambda seen: seen.readers[0].batch_size),
        cluster.LABELS_MATCH,
        on_each(criteria.FULL_BATCHES),
        on_each(criteria.applies("load")),
        on_each(criteria.NEW_BATCH_MATES),
        on_each(criteria.WELL_MIXED),
        on_each(criteria.MIXED_AS_IF_SHUFFLED),
    ],
    efficiency=[
        Criterion(
            "No worker loads another's examples",
            cluster.loads_wasted,
            picture=cluster.loads_and_examples,
        )
    ],
    picture=cluster.who_got_what,
    peek=True,
    hints=[
        "`shard` keeps every n-th element of whatever reaches it. "
        "Is the same thing reaching it on every worker?",
        "The workers can only agree on who takes what while they all have the same order. "
        "And whatever comes before `shard`, every worker does to every example.",
        "Shard `paths` first. Then shuffle, load and batch.",
    ],
    explanation="The workers divide a list that is the same for all of them, so they need not talk "
    "to agree. After that each is on its own, free to shuffle and loading only what it keeps.",
)


def dataset_for_worker(
    examples: Dataset,
    num_examples: int,
    global_batch_size: int,
    context: tf.distribute.InputContext,
) -> Dataset:
    raise NotImplementedError


@dataclass(frozen=True)
class _Replicas(Cluster):
    each: int = 1  # replicas on a worker

    @property
    def global_batch_size(self) -> int:
        return self.readers[0].batch_size * self.each * len(self.readers)

    def batches_by_replica(self, epoch: int) -> dict[str, int]:
        """A worker deals its batches to its replicas in turn."""
        return {
            f"worker {index}, replica {replica}": len(run.epochs[epoch].sizes[replica :: self.each])
            for index, run in enumerate(self.readers)
            for replica in range(self.each)
        }


# `(workers, replicas on each, steps, spare examples)`. With one example short of another step, some
# replicas could take that step and some not.
_LAYOUTS = [(2, 2, 5, -1), (3, 1, 7, -1), (2, 4, 4, 0), (1, 3, 6, 2), (4, 2, 1, 3)]


@for_each(lambda rng: _LAYOUTS)
def _replicas(
    answer: Answer, rng: Rng, workers: int, each: int, steps: int, spare: int
) -> _Replicas:
    replica_batch = int(rng.integers(4, 10))
    global_batch = replica_batch * workers * each
    count = global_batch * steps + spare
    examples, readers = workloads.fashion(rng, count), []
    for index in range(workers):
        context = tf.distribute.InputContext(workers, index, workers * each)
        dataset = answer(examples.dataset, count, global_batch, context)
        readers.append(examples.follow(dataset, replica_batch))
    setting = f"With {workers * each} replicas on {workers} worker{'s' * (workers > 1)}"
    return _Replicas(readers, setting, each=each)


def _wrong_replica_batch(seen: _Replicas) -> Finding | None:
    sizes = {size for run in seen.readers for epoch in run.epochs for size in epoch.sizes}
    if odd := sizes - {seen.readers[0].batch_size}:
        return _REPLICA_BATCH.found(
            f"{seen.setting} and a global batch of {seen.global_batch_size}, every batch should "
            f"hold {seen.readers[0].batch_size} examples. One held {max(odd)}."
        )
    return None


def _odd_batches(seen: _Replicas) -> Points:
    def odd(run: Run) -> int:
        return sum(size != run.batch_size for epoch in run.epochs for size in epoch.sizes)

    return views.batch_sizes(max(seen.readers, key=odd))


def _wrong_steps(seen: _Replicas) -> Finding | None:
    if _wrong_replica_batch(seen) or cluster.overlap(seen):
        return None
    possible = seen.count // seen.global_batch_size
    for epoch in range(len(seen.readers[0].epochs)):
        steps = list(seen.batches_by_replica(epoch).values())
        had = f"{seen.setting}, they had batches for {', '.join(map(str, steps))} steps"
        if max(steps) < possible:
            return delivery.MISSING_EXAMPLES.found(f"{had}, and there is data for {possible}.")
        if min(steps) < max(steps):
            return _OUT_OF_STEP.found(f"{had}.")
    return None


def _steps_by_replica(seen: _Replicas) -> Bars | Points:
    if cluster.overlap(seen):
        return cluster.who_got_what(seen)
    return Bars(
        f"{seen.setting}: how many batches each replica was dealt in one epoch.",
        seen.batches_by_replica(0),
        "batches",
        target=seen.count // seen.global_batch_size,
    )


DISTRIBUTE_ONCE = Exercise(
    id="distribute_once",
    title="Distribute without duplicates",
    starter=dataset_for_worker,
    workload=_replicas,
    correctness=[
        Criterion("No example comes twice in an epoch", cluster.overlap),
        Criterion(
            "Every batch is one replica's part of a global batch",
            _wrong_replica_batch,
            picture=_odd_batches,
        ),
        Criterion("All replicas take the same steps, and as many as possible", _wrong_steps),
        cluster.LABELS_MATCH,
    ],
    picture=_steps_by_replica,
    points=3,
    peek=True,
    hints=[
        "There are two numbers in `context`. The data is divided among input pipelines, one for "
        "each worker. The global batch is divided among replicas, and a worker may have several.",
        "`drop_remainder=True` lets each worker decide alone where to stop, and one with a single "
        "extra example may find an extra batch. Settle the epoch's length before the shares.",
        "`take` a whole number of global batches, `shard` by `num_input_pipelines` and "
        "`input_pipeline_id`, then batch by `context.get_per_replica_batch_size(...)`.",
    ],
    explanation="A whole number of global batches divides evenly among the workers and again among "
    "their replicas, so all of them run out at the same step without having to ask each other.",
)
