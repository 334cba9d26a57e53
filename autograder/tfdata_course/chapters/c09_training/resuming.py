"""A job that is killed part-way through an epoch, and started again."""

import contextlib
import shutil
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path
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


def _written(folder: Path) -> set[tuple[Path, int]]:
    files = set()
    with contextlib.suppress(OSError):  # a save in the background may remove one meanwhile
        files = {(path, path.stat().st_mtime_ns) for path in folder.rglob("*")}
    return files


@dataclass(eq=False)
class _Attempt:
    """One run of the job. It is killed in the step after its model has taken `kill_at`, or as soon
    as it has taken more than `patience` steps without writing to `folder`."""

    examples: Examples
    folder: Path
    kill_at: int
    patience: int
    killed: bool = False
    model_ages: list[int] = field(default_factory=list)  # the model's own step count, at each call
    _files: set[tuple[Path, int]] = field(default_factory=set)
    _saved_at: int = 0

    def tally(self, images: np.ndarray, labels: np.ndarray, age: int) -> np.ndarray:
        """How often each example is in this batch; the last entry counts anything else."""
        if (files := _written(self.folder)) != self._files or not self.model_ages:
            self._files, self._saved_at = files, int(age)
        self.model_ages.append(int(age))
        if age >= self.kill_at or age - self._saved_at > self.patience:
            self.killed = True
            raise _Killed("the job was killed")
        counts = np.zeros(len(self.examples) + 1, np.int64)
        for image, label in zip(images, labels, strict=True):
            example = self.examples.origin(image).example
            counts[example if self.examples.labels[example] == label else STRANGER] += 1
        return counts


class _Model(tf.Module):
    """Its only weights are a count of what it has been trained on."""

    def __init__(self, attempt: _Attempt) -> None:
        super().__init__()
        self._attempt = attempt
        self.age = tf.Variable(0, dtype=tf.int64)
        self.times_seen = tf.Variable(tf.zeros(len(attempt.examples) + 1, tf.int64))

    def step(self, images: tf.Tensor, labels: tf.Tensor) -> None:
        counts = on_host(self._attempt.tally, [images, labels, self.age.value()], tf.int64)
        self.times_seen.assign_add(counts)
        self.age.assign_add(1)


@dataclass(frozen=True)
class _Job:
    times_seen: np.ndarray  # by the model of the last attempt
    strangers: int
    steps_lost: list[int]  # at each restart
    save_every: int


def _run_job(answer: Answer, examples: Examples, size: int, every: int, folder: Path) -> _Job:
    count = len(examples)
    # Either side of a save, soon after a restart, between later saves, and on the last batch.
    kills = sorted({every - 1, every, every + 1, 2 * every + 1, (count - 1) // size})
    lost: list[int] = []
    reached = None
    for kill_at, patience in [*((step, every) for step in kills), (count, count)]:
        guard.checkpoint()
        attempt = _Attempt(examples, folder, kill_at, patience)
        model = _Model(attempt)
        try:
            answer(model, examples.dataset.shuffle(count).batch(size), str(folder), every)
        except Exception:
            # Under `tf.function`, the kill arrives as one of TensorFlow's own errors.
            if not attempt.killed:
                raise
        if attempt.model_ages:
            lost += [] if reached is None else [reached - attempt.model_ages[0]]
            reached = attempt.model_ages[-1]
        if not attempt.killed:
            break
        for stray in folder.parent.iterdir():  # made by taking `folder` for a prefix
            if stray.is_file():
                stray.unlink()
    else:
        raise guard.Runaway("endless", f"The epoch was still going after {count} steps.")
    *times_seen, strangers = model.times_seen.numpy()
    return _Job(np.array(times_seen), int(strangers), lost, every)


def _jobs(answer: Answer, rng: Rng) -> Iterator[_Job]:
    # Both jobs get one path, so whatever is kept elsewhere under that name spoils the second.
    with scratch_folder() as scratch:
        folder = scratch / "checkpoints"
        for every, short in ((int(rng.integers(5, 8)), int(rng.integers(1, 7))), (1, 0)):
            shutil.rmtree(folder, ignore_errors=True)
            if folder.exists():  # Windows keeps a file that is still open
                folder = scratch / "more checkpoints"
            folder.mkdir()
            size = int(rng.integers(7, 12))
            examples = workloads.fashion(rng, (3 * every + 3) * size + short)
            yield _run_job(answer, examples, size, every, folder)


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


def _steps_lost(job: _Job) -> Bars:
    steps = {f"restart {number}": lost for number, lost in enumerate(job.steps_lost, 1)}
    return Bars("How far the model went back at each restart.", steps, "steps", job.save_every)


RESUME_MID_EPOCH = Exercise(
    id="resume_mid_epoch",
    title="Resume exactly where you stopped",
    starter=train_resumably,
    workload=_jobs,
    correctness=[
        Criterion("The final model has seen every example exactly once", _inexact),
        Criterion("A restart loses at most `save_every` steps", _work_lost, picture=_steps_lost),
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
