"""A job that is killed part-way through an epoch, and started again."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import tensorflow as tf

from tfdata_course.diagnosis.findings import Fault, Finding
from tfdata_course.grading import delivery, views, workloads
from tfdata_course.grading.exercise import Answer, Criterion, Exercise, Rng
from tfdata_course.grading.pictures import Bars
from tfdata_course.grading.scratch import scratch_folder
from tfdata_course.grading.tracking import STRANGER, Examples
from tfdata_course.grading.workloads import Dataset
from tfdata_course.measure import guard
from tfdata_course.measure.probes import on_host

_INEXACT = Fault(
    "inexact-resume",
    "The data does not resume where the model does.",
    why="Each restart then changes what the model is trained on, and no run can be repeated.",
    look="Which object knows how far the epoch has got, and what is in its shuffle buffer? "
    "Is it saved at a moment when it and the model agree?",
)
_WORK_LOST = Fault(
    "work-lost",
    "A restart throws away too much training.",
    why="A job that is killed often enough would never finish.",
    look="Is the model saved every `save_every` steps, and restored before the first one?",
)


def train_resumably(model: Any, batches: Dataset, folder: str, save_every: int) -> None:
    steps_done = tf.Variable(0, dtype=tf.int64)
    checkpoint = tf.train.Checkpoint(model=model, steps_done=steps_done)
    manager = tf.train.CheckpointManager(checkpoint, folder, max_to_keep=2)
    manager.restore_or_initialize()
    for images, labels in batches:
        model.step(images, labels)
        steps_done.assign_add(1)
        if steps_done % save_every == 0:
            manager.save()


class _Killed(Exception):
    pass


@dataclass(eq=False)
class _Life:
    """One run of the job, which is killed when it has taken `allowed` steps."""

    examples: Examples
    allowed: int
    killed: bool = False
    model_ages: list[int] = field(default_factory=list)  # the model's own step count, at each step

    def tally(self, images: np.ndarray, labels: np.ndarray, age: int) -> np.ndarray:
        """How often each example is in this batch; the last entry counts anything else."""
        if len(self.model_ages) == self.allowed:
            self.killed = True
            raise _Killed("the job was killed")
        self.model_ages.append(int(age))
        counts = np.zeros(len(self.examples) + 1, np.int64)
        for image, label in zip(images, labels, strict=True):
            example = self.examples.origin(image).example
            counts[example if self.examples.labels[example] == label else STRANGER] += 1
        return counts


class _Model(tf.Module):
    """Its only weights are a count of what it has been trained on."""

    def __init__(self, life: _Life) -> None:
        super().__init__()
        self._life = life
        self.age = tf.Variable(0, dtype=tf.int64)
        self.times_seen = tf.Variable(tf.zeros(len(life.examples) + 1, tf.int64))

    def step(self, images: tf.Tensor, labels: tf.Tensor) -> None:
        counts = on_host(self._life.tally, [images, labels, self.age.value()], tf.int64)
        self.times_seen.assign_add(counts)
        self.age.assign_add(1)


@dataclass(frozen=True)
class _Job:
    times_seen: np.ndarray  # by the model of the last life
    strangers: int
    steps_lost: list[int]  # at each restart
    save_every: int


def _run_job(answer: Answer, examples: Examples, size: int, every: int, kills: list[int]) -> _Job:
    lost, reached = [], 0
    with scratch_folder() as folder:
        for allowed in [*kills, len(examples)]:
            guard.checkpoint()
            life = _Life(examples, allowed)
            model = _Model(life)
            try:
                batches = examples.dataset.shuffle(len(examples)).batch(size)
                answer(model, batches, str(folder), every)
            except Exception:
                # Under `tf.function`, the kill arrives as one of TensorFlow's own errors.
                if not life.killed:
                    raise
            if life.model_ages:
                lost.append(reached - life.model_ages[0])
                reached = life.model_ages[-1] + 1
            if not life.killed:
                break
    if life.killed:
        raise guard.Runaway("endless", f"The epoch was still going after {allowed} steps.")
    *times_seen, strangers = model.times_seen.numpy()
    return _Job(np.array(times_seen), int(strangers), lost, every)


def _jobs(answer: Answer, rng: Rng) -> Iterator[_Job]:
    for every in (3, int(rng.integers(5, 8))):
        batch_size = int(rng.integers(7, 12))
        examples = workloads.fashion(rng, (3 * every + 1) * batch_size + int(rng.integers(1, 7)))
        # Between saves. The second job is also killed before it has saved anything.
        kills = [every + int(rng.integers(1, every)) for _ in range(2)]
        yield _run_job(answer, examples, batch_size, every, kills if every == 3 else [2, *kills])


def _inexact(job: _Job) -> Finding | None:
    if job.strangers:
        return delivery.FOREIGN_EXAMPLES.found(f"The model was given {job.strangers:,} of them.")
    never, again = int((job.times_seen == 0).sum()), int((job.times_seen > 1).sum())
    if not never and not again:
        return None
    return _INEXACT.found(
        f"Of {len(job.times_seen)} examples, the final model had never seen {never}, "
        f"and had seen {again} more than once."
    )


def _work_lost(job: _Job) -> Finding | None:
    worst = max(job.steps_lost, default=0)
    if worst <= job.save_every:
        return None
    return _WORK_LOST.found(f"One went back {worst} steps, with `save_every={job.save_every}`.")


def _times_trained_on(job: _Job) -> Bars:
    return views.times_seen(
        "How often the final model had been trained on each example, after one interrupted epoch.",
        job.times_seen,
    )


RESUME_MID_EPOCH = Exercise(
    id="resume_mid_epoch",
    title="Resume exactly where you stopped",
    starter=train_resumably,
    workload=_jobs,
    correctness=[
        Criterion("The final model has seen every example exactly once", _inexact),
        Criterion("A restart loses at most `save_every` steps", _work_lost),
    ],
    picture=_times_trained_on,
    points=3,
    hints=[
        "`batches.skip(steps_done)` is tempting. But is the order in this run the order that the "
        "killed run had?",
        "A dataset is a recipe and has no position. The `for` loop makes an object that has one, "
        "and never gives it a name.",
        "Make `iterator = iter(batches)`, put it in the `Checkpoint`, and loop over that iterator.",
    ],
    explanation="The checkpoint now holds the model and the data's position at one instant, "
    "shuffle buffer and all. Steps taken after it are lost from both, and so are taken again.",
)
