"""Sizing a buffer to ride out stalls, within a memory budget."""

import time

import numpy as np
import tensorflow as tf

from tfdata_course.chapters.c04_prefetch import feeding
from tfdata_course.diagnosis.findings import Fault, Finding
from tfdata_course.grading import criteria, holding, workloads
from tfdata_course.grading.exercise import Answer, Criterion, Exercise, Rng, SpeedTarget
from tfdata_course.grading.pictures import Bars
from tfdata_course.grading.tracking import Run
from tfdata_course.grading.workloads import PIXELS, for_each

_STALL_STEPS, _CALM_STEPS, _STEP_SECONDS = 12, 5, 0.012
# The starter meets three stalls and takes 51 steps' time. A depth of 7 takes 23, and of 12 only 18.
_STALLING_BATCHES = 3 * (_CALM_STEPS + 1) + 1
_SPEEDUP = 1.35
# The images' dtype, the batch size, the batches that fit, and seconds a step.
_STALLING = tf.uint8, 5, _STALL_STEPS + 1, _STEP_SECONDS

_OVER_BUDGET = Fault(
    "prefetch-over-budget",
    "The buffer holds more than the budget allows.",
    why="Every waiting batch is kept whole in memory.",
    look="How many bytes is one batch, with its labels and in its own dtype? "
    "Which of your stages keep batches?",
    severity="warning",
)
_SHALLOW_BUFFER = Fault(
    "shallow-prefetch",
    "The buffer runs dry during a stall.",
    why="Each batch in stock covers one step of a stall, and the model waits out the rest.",
    look="How many of these batches fit in `budget_bytes`?",
    severity="warning",
)


def steady_batches(batches: tf.data.Dataset, budget_bytes: int) -> tf.data.Dataset:
    return batches.prefetch(1)


def _cases(rng: Rng) -> list[tuple[tf.DType, int, int, float]]:
    size, other, fit = rng.integers([6, 9, 2], [9, 13, 6]).tolist()
    # In the last, the labels alone add up to more than a batch.
    return [_STALLING, (tf.float32, size, fit, 0), (tf.float64, other, 1, 0), (tf.uint8, 2, 110, 0)]


class _Drive:
    """Stalls whenever it has been up for a few steps, however many batches it served meanwhile.

    If every nth batch stalled instead, no buffer could do better than to halve the time.
    """

    def __init__(self, step: feeding.SleepingStep, seconds: float, batches: int) -> None:
        self._step, self._seconds, self._batches = step, seconds, batches
        self._up_until = _CALM_STEPS
        self.fetches = 0

    def wait(self, example: int) -> float:
        self.fetches += 1
        if self._seconds and self._up_until <= len(self._step.spans) < self._batches:
            time.sleep(_STALL_STEPS * self._seconds)
            self._up_until = len(self._step.spans) + _CALM_STEPS
        return 0.0


@for_each(_cases)
def _budgets(
    answer: Answer,
    rng: Rng,
    dtype: tf.DType,
    batch_size: int,
    fit: int,
    seconds: float,
    timed: bool = False,
) -> Run:
    count = _STALLING_BATCHES if seconds else fit + 10
    examples = workloads.fashion(rng, count * batch_size)
    step = feeding.paced_step(seconds, count, limit=len(examples))
    drive = _Drive(step, seconds, count)
    spec = tf.TensorSpec(PIXELS.shape, dtype)
    fetch = examples.step("fetch", np.invert, PIXELS, spec, delay=drive.wait, batches=True)
    source = examples.dataset.batch(batch_size, drop_remainder=True).map(fetch)
    batch_bytes = batch_size * (28 * 28 * dtype.size + examples.labels.itemsize)
    # An exact fit, or one byte short of another batch, so that every byte has to be counted.
    budget = fit * batch_bytes if seconds else (fit + 1) * batch_bytes - 1
    dataset = answer(feeding.without_injection(source), budget)
    step.train_on(dataset)
    facts = {"batch_bytes": batch_bytes, "budget": budget, "fit": fit, "stalls": bool(seconds)}
    fed = feeding.fed_run(examples, batch_size, step, dataset, **facts)
    if not timed:
        fed.epochs.append(examples.read(dataset))
        examples_held = holding.most_held(dataset, lambda: drive.fetches, len(examples))
        at_rest = min(examples_held // batch_size, count)
        # Earlier loads than these were a look at the data, and were thrown away.
        loads = fed.facts.loads[-count:]
        fed.facts.held = max(at_rest, feeding.most_batches_ahead(loads, step.spans))
        # Later, `AUTOTUNE` has a depth that depends on how often a busy machine made it wait.
        before_a_stall = feeding.most_batches_ahead(loads, step.spans[:_CALM_STEPS])
        fed.facts.in_stock = max(at_rest, before_a_stall)
    return fed


def _usage(fed: Run, held: int) -> str:
    return (
        f"It held up to {held} of these {fed.facts.batch_bytes:,}-byte batches, and "
        f"`budget_bytes={fed.facts.budget:,}` has room for {fed.facts.fit}."
    )


def _over_budget(fed: Run) -> Finding | None:
    held = fed.facts.held
    return _OVER_BUDGET.found(_usage(fed, held)) if held > fed.facts.fit else None


def _too_shallow(fed: Run) -> Finding | None:
    shallow = fed.facts.stalls and fed.facts.in_stock <= _STALL_STEPS / 2
    return _SHALLOW_BUFFER.found(_usage(fed, fed.facts.in_stock)) if shallow else None


def _batches_held(fed: Run) -> Bars:
    held = {"yours": fed.facts.held, "the budget": fed.facts.fit}
    return Bars("The most batches that your pipeline held, and the most that fit.", held, "batches")


ABSORB_BURSTS = Exercise(
    id="absorb_bursts",
    title="Ride out the stalls",
    starter=steady_batches,
    workload=_budgets,
    correctness=(*criteria.DELIVERS_IN_ORDER, criteria.SAME_TYPES),
    peek=True,
    efficiency=[
        Criterion("The waiting batches fit in `budget_bytes`", _over_budget, picture=_batches_held),
        Criterion("The buffer covers more than half a stall", _too_shallow, points=0),
        SpeedTarget(
            f"An epoch is at least {_SPEEDUP}× as fast as the starter's",
            _budgets.trial(*_STALLING, timed=True, clock=feeding.epoch_seconds),
            _SPEEDUP,
            _too_shallow,
            points=2,
        ),
    ],
    picture=feeding.timeline,
    points=1,
    hints=[
        "While the source stalls, the model lives on what is in the buffer: one batch a step. "
        "So you want the deepest buffer that you can afford. Depth counts batches, not bytes.",
        "`batches.element_spec` holds a `TensorSpec` for the images and one for the labels. "
        "Each has a `shape.num_elements()` and a `dtype.size`.",
        "Add up the bytes of one batch, and prefetch `budget_bytes // batch_bytes` of them.",
    ],
    explanation="Between stalls the source is quicker than the model, and a deep buffer lets it "
    "bank that lead. The model then spends the stock while the source is stuck. This works only "
    "because the source keeps up on average; no depth rescues one that does not.",
)
