"""Finding which part of an unseen pipeline, or its model, takes the time."""

import time
from collections.abc import Iterator, Mapping
from dataclasses import dataclass

import numpy as np
import tensorflow as tf

from tfdata_course.diagnosis.findings import Fault, Finding
from tfdata_course.grading import workloads
from tfdata_course.grading.exercise import Answer, Criterion, Exercise, Rng
from tfdata_course.grading.pictures import Bars
from tfdata_course.measure import guard, reading
from tfdata_course.simulation import SlowStage

_MODEL, _BATCH = "model", "batch"
_NAMES = ("fetch", "decrypt", "decode", "resize", "crop", "augment", "mix", "encode")
_BATCHES, _BATCH_SIZE = 2, 4
# Seconds a pass. Stages after the culprit take enough that its dataset is clearly not the slowest.
_BEFORE_SECONDS, _CULPRIT_SECONDS, _AFTER_SECONDS = 0.004, 0.075, 0.025
# A wrong name is asked again with everything slower, in case noise drowned the culprit.
_SLOWDOWNS = (1, 4)
_COMPILE_SECONDS = 0.1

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
        time.sleep(seconds + (pending.pop() if pending else 0))
        return tf.constant(0.0)

    return train_step


def _as_written(dataset: tf.data.Dataset) -> tf.data.Dataset:
    """Fused stages could overlap, and their times would no longer add up."""
    options = tf.data.Options()
    options.autotune.enabled = False
    options.experimental_optimization.apply_default_optimizations = False
    return dataset.with_options(options)


def _investigate(answer: Answer, rng: Rng, place: int, slowdown: int) -> _Verdict:
    """The culprit is at `place` among two stages before `batch`, one after it and the model."""
    first, second, third = (_NAMES[n] for n in sorted(rng.choice(len(_NAMES), 3, replace=False)))
    costs = slowdown * np.array(
        [_BEFORE_SECONDS] * place + [_CULPRIT_SECONDS] + [_AFTER_SECONDS] * 3
    )
    seconds = {first: costs[0], second: costs[1], _BATCH: 0.0, third: costs[2], _MODEL: costs[3]}
    dataset = _as_written(workloads.fashion(rng, _BATCHES * _BATCH_SIZE).dataset)
    stages, slow_stages = {}, []  # a stage works only while it is kept alive
    for name in (first, second, _BATCH, third):
        if name == _BATCH:
            dataset = dataset.batch(_BATCH_SIZE)
        else:
            slow_stages.append(SlowStage(seconds[name] / len(dataset)))
            dataset = dataset.map(slow_stages[-1])
        stages[name] = dataset
    compiles_for = _COMPILE_SECONDS * slowdown * (place == 2)
    guard.checkpoint()
    named = answer(dict(stages), _step(seconds[_MODEL] / _BATCHES, compiles_for))
    if not isinstance(named, str) or named not in seconds:
        choices = ", ".join(f'`"{name}"`' for name in seconds)
        raise reading.Unusable(f"It returned `{named!r:.60}`, and not one of {choices}.")
    return _Verdict(seconds, named)


def _four_pipelines(answer: Answer, rng: Rng) -> Iterator[_Verdict]:
    for place in rng.permutation(4):
        for slowdown in _SLOWDOWNS:
            seen = _investigate(answer, rng, place, slowdown)
            if seen.named == seen.culprit:
                break
        yield seen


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
    workload=_four_pipelines,
    correctness=[Criterion("It names the part that adds the most time", _misnamed)],
    picture=_where_the_time_went,
    points=3,
    hints=[
        "Time one whole pass over each dataset. The times will rise from one to the next, since "
        "each includes the last. Which rise is the largest?",
        "To put the model on the same scale, time it on a pass's worth of batches that are already "
        "in memory, after one call to warm it up.",
        "Build a dict of costs: for each stage, its pass's time less the previous one's; for "
        '`"model"`, the steps on `list(last_dataset)`. Return `max(costs, key=costs.get)`.',
    ],
    explanation="Cutting a pipeline short and timing what is left needs no profiler, and works on "
    "any machine. Whole passes put examples, batches and steps in one currency, and differences "
    "take out what each stage only inherits: the self time of a trace, found by subtraction.",
)
