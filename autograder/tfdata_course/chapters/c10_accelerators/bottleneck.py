"""Finding which part of an unseen pipeline, or its model, takes the time."""

import time
from collections.abc import Mapping
from dataclasses import dataclass

import tensorflow as tf

from tfdata_course.diagnosis.findings import Fault, Finding
from tfdata_course.grading import workloads
from tfdata_course.grading.exercise import Answer, Criterion, Exercise, Rng
from tfdata_course.grading.pictures import Bars
from tfdata_course.grading.workloads import for_each
from tfdata_course.measure import guard, reading
from tfdata_course.simulation import SlowStage

_MODEL, _BATCH = "model", "batch"
_NAMES = ("fetch", "decrypt", "decode", "resize", "crop", "augment", "mix", "encode")


@dataclass(frozen=True)
class _Job:
    """The milliseconds that each part adds to a pass."""

    before_batch: tuple[int, ...]
    batch: int
    after_batch: tuple[int, ...]
    model: int
    batches: int = 2
    batch_size: int = 4
    compiling: int = 0
    slowdown: float = 4  # of the runs that follow a wrong name


_JOBS = (
    # Fixed overheads add to the first stage, so slowing this one much would only hide a bias.
    _Job((60,), 0, (15,), 15, slowdown=1.5),
    # A later stage takes enough that the culprit's dataset is clearly not the slowest.
    _Job((4, 60), 0, (15,), 4),
    _Job((15,), 60, (), 4),
    # The second stage multiplies the time by more than the culprit does.
    _Job((1, 15), 0, (60,), 4, compiling=200),
    # The model takes less than the whole pipeline, and one step less than any stage.
    _Job((15,), 15, (15, 15, 15), 60, batches=6, batch_size=1),
)

_WRONG_BOTTLENECK = Fault(
    "wrong-bottleneck",
    "That is not where the time goes.",
    why="However much faster you make it, training will hardly notice.",
    look="Each dataset includes all the stages before it, and one element is more work after "
    "`batch` than before. Do you compare what each part adds to one whole pass?",
)
_MODEL_BLAMED = Fault(
    "model-blamed",
    "The model is blamed for time that is not its own.",
    why="You would shrink a model that is standing idle.",
    look="Does your timing of `train_step` include its first call, or any waiting for batches?",
)


def find_bottleneck(stages: Mapping[str, tf.data.Dataset], train_step: Answer) -> str:
    raise NotImplementedError


@dataclass(frozen=True)
class _Verdict:
    seconds: Mapping[str, float]  # that each part adds to a pass
    named: str

    @property
    def culprit(self) -> str:
        return max(self.seconds, key=self.seconds.__getitem__)


def _step(seconds: float, compile_seconds: float) -> Answer:
    pending = [compile_seconds]

    def train_step(images: tf.Tensor, labels: tf.Tensor) -> tf.Tensor:
        if not tf.executing_eagerly():
            raise reading.Unusable("`train_step` has to be called from a plain Python loop.")
        if tf.convert_to_tensor(labels).shape.rank == 0:
            raise reading.Unusable("`train_step` takes a batch, and was given a single example.")
        time.sleep(seconds + (pending.pop() if pending else 0))
        return tf.constant(0.0)

    return train_step


def _as_written(dataset: tf.data.Dataset) -> tf.data.Dataset:
    """Fused stages could overlap, and their times would no longer add up."""
    options = tf.data.Options()
    options.autotune.enabled = False
    options.experimental_optimization.apply_default_optimizations = False
    return dataset.with_options(options)


def _investigate(answer: Answer, rng: Rng, job: _Job, slowdown: float) -> _Verdict:
    count = len(job.before_batch) + len(job.after_batch)
    names = [_NAMES[n] for n in sorted(rng.choice(len(_NAMES), count, replace=False))]
    names.insert(len(job.before_batch), _BATCH)
    costs = (*job.before_batch, job.batch, *job.after_batch, job.model)
    seconds = {name: slowdown * ms / 1000 for name, ms in zip([*names, _MODEL], costs, strict=True)}
    dataset = _as_written(workloads.fashion(rng, job.batches * job.batch_size).dataset)
    stages, slow_stages = {}, []  # a stage works only while it is kept alive
    for name in names:
        if name == _BATCH:
            dataset = dataset.batch(job.batch_size)
        if seconds[name]:
            slow_stages.append(SlowStage(seconds[name] / len(dataset)))
            dataset = dataset.map(slow_stages[-1])
        stages[name] = dataset
    guard.checkpoint()
    step = _step(seconds[_MODEL] / job.batches, slowdown * job.compiling / 1000)
    named = answer(dict(stages), step)
    if not isinstance(named, str) or named not in seconds:
        choices = ", ".join(f'`"{name}"`' for name in seconds)
        raise reading.Unusable(f"It returned `{named!r:.60}`, and not one of {choices}.")
    return _Verdict(seconds, named)


@for_each(lambda rng: [(_JOBS[n],) for n in rng.permutation(len(_JOBS))])
def _verdicts(answer: Answer, rng: Rng, job: _Job) -> _Verdict:
    """Noise can drown the culprit, so a wrong name is asked again with everything slower.
    Then two right names clear it, and three wrong ones confirm it."""
    seen = _investigate(answer, rng, job, 1)
    right = wrong = 0
    if _misnamed(seen):
        while right < 2 and wrong < 3:
            seen = _investigate(answer, rng, job, job.slowdown)
            right += seen.named == seen.culprit
            wrong += seen.named != seen.culprit
    return seen


def _misnamed(seen: _Verdict) -> Finding | None:
    if seen.named == seen.culprit:
        return None
    return (_MODEL_BLAMED if seen.named == _MODEL else _WRONG_BOTTLENECK).found(
        f"You named `{seen.named}`, which adds about {seen.seconds[seen.named] * 1000:.0f} ms to a "
        f"pass. `{seen.culprit}` adds {seen.seconds[seen.culprit] * 1000:.0f} ms."
    )


def _where_the_time_went(seen: _Verdict) -> Bars:
    return Bars(
        "What each part of one of the check's pipelines adds to a pass.",
        {
            f"{name} (your pick)" if name == seen.named else name: 1000 * seconds
            for name, seconds in seen.seconds.items()
        },
        "ms",
    )


NAME_BOTTLENECK = Exercise(
    id="name_bottleneck",
    title="Name the bottleneck",
    starter=find_bottleneck,
    workload=_verdicts,
    correctness=[Criterion("It names the part that adds the most time", _misnamed)],
    picture=_where_the_time_went,
    points=3,
    hints=[
        "Time one whole pass over each dataset. The times will rise from one to the next, since "
        "each includes the last. Which rise is the largest?",
        "To put the model on the same scale, time it on a pass's worth of batches that are already "
        "in memory, after one call to warm it up.",
        "Build a dict of costs: for each stage, its pass's time less the previous one's; for "
        '`"model"`, the steps on `list(last_dataset)`, after one step that is not timed. '
        "Return `max(costs, key=costs.get)`.",
    ],
    explanation="Cutting a pipeline short and timing what is left needs no profiler, and works on "
    "any machine. Whole passes put examples, batches and steps in one currency, and differences "
    "take out what each stage only inherits: the self time of a trace, found by subtraction.",
)
