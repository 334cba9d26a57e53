"""The timed exercises: getting work behind a buffer, and sizing the buffer.

Input and step both sleep, so overlapping them needs no second core. The clock runs from the first
load to the end of the last step: tracing is left out, and work done up front is not.
"""

import numpy as np
import tensorflow as tf

from tfdata_course.chapters.c04_prefetch import feeding
from tfdata_course.chapters.c04_prefetch.feeding import (
    SleepingStep,
    fed_run,
    sizes,
    timeline,
    without_injection,
)
from tfdata_course.diagnosis.findings import Fault, Finding
from tfdata_course.grading import criteria, workloads
from tfdata_course.grading.exercise import Answer, Criterion, Exercise, Rng, SpeedTarget
from tfdata_course.grading.tracking import Delay, Examples, Run
from tfdata_course.grading.workloads import IMAGE, PATH, PIXELS, Workload, for_each
from tfdata_course.measure import reading
from tfdata_course.measure.probes import covered, elapsed

# Overlap can at best halve the time; these workloads give a right answer about 1.85.
_SPEEDUP = 1.25
_BATCHES, _SECONDS = 12, 0.014

_TAKING_TURNS = Fault(
    "taking-turns",
    "The input and the model take turns.",
    why="Each stands idle while the other works, so a step costs the sum of their times.",
    look="Which thread does the slow work? Only what is upstream of a `prefetch` runs ahead.",
    severity="warning",
)


def _taking_turns(fed: Run) -> Finding | None:
    if len(fed.facts.steps) < _BATCHES:  # the short workloads do not sleep
        return None
    alone, training = (
        feeding.loading_alone(fed.facts.loads, fed.facts.steps),
        covered(fed.facts.steps),
    )
    if alone < 0.55 * training:
        return None
    return _TAKING_TURNS.found(
        f"The model trained for {training * 1000:.0f} ms, and stood idle for another "
        f"{alone * 1000:.0f} ms while its input was made."
    )


def _slow_then_quick(rng: Rng) -> list[tuple[int, float]]:
    """`(batches, seconds for each)`."""
    return [(_BATCHES, _SECONDS), (int(rng.integers(3, _BATCHES)), 0.0)]


def _clock(fed: Run) -> float:
    return elapsed(fed.facts.loads + fed.facts.steps)


def _overlaps(workload: Workload) -> SpeedTarget:
    name = f"An epoch is at least {_SPEEDUP}× as fast as the starter's"
    trial = workload.trial(_BATCHES, _SECONDS, clock=_clock)
    return SpeedTarget(name, trial, _SPEEDUP, _taking_turns, points=2)


def _once_a_batch(seconds: float, batch_size: int) -> Delay:
    """One long sleep a batch: many short ones would overrun on a busy machine."""
    return lambda example: seconds * (example % batch_size == batch_size // 3)


def train_epoch(paths: tf.data.Dataset, load: Answer, train_step: Answer, batch_size: int) -> None:
    ds = paths.batch(batch_size).prefetch(tf.data.AUTOTUNE)
    for names, labels in ds:
        images, labels = load(names, labels)
        train_step(images, labels)


@for_each(_slow_then_quick)
def _own_loop(answer: Answer, rng: Rng, batches: int, seconds: float) -> Run:
    count, batch_size = sizes(rng, batches)
    paths, _ = workloads.fashion_files(rng, count)
    images = workloads.to_unit_range(workloads.fashion(rng, count).features)
    load = paths.step(
        "load",
        lambda path: images[paths.origin(path).example],
        PATH,
        IMAGE,
        delay=_once_a_batch(seconds, batch_size),
        batches=True,
    )
    step = SleepingStep(seconds, limit=2 * count)
    answer(reading.with_threads(paths.dataset), load, step, batch_size)
    return fed_run(paths, batch_size, step)


OVERLAP_TRAINING = Exercise(
    id="overlap_training",
    title="A prefetch with nothing to do",
    starter=train_epoch,
    workload=_own_loop,
    correctness=(*criteria.DELIVERS_IN_ORDER, criteria.applies("load")),
    efficiency=[_overlaps(_own_loop)],
    picture=timeline,
    points=1,
    hints=[
        "`prefetch` runs the stages before it on a thread of its own. Which stages are those here, "
        "and how long do they take?",
        "The body of a `for` loop is not part of the pipeline. Which method makes a function a "
        "stage?",
        "Map `load` before the `prefetch`, and leave only `train_step` in the loop.",
    ],
    explanation="`load` is now a stage upstream of the buffer, so a background thread reads the "
    "next batch while the model trains on this one. A step costs the longer of the two times, "
    "where it used to cost their sum.",
)


def augmented_batches(
    paths: tf.data.Dataset, load: Answer, augment: Answer, batch_size: int
) -> tf.data.Dataset:
    ds = paths.map(load)
    ds = ds.prefetch(2)
    ds = ds.batch(batch_size)
    ds = ds.map(augment)  # added last week
    return ds


@for_each(_slow_then_quick)
def _two_stages(answer: Answer, rng: Rng, batches: int, seconds: float) -> Run:
    count, batch_size = sizes(rng, batches)
    paths, load = workloads.fashion_files(rng, count)
    delay = _once_a_batch(seconds, batch_size)
    augment = paths.step(
        "augment", lambda image: 1 - image, IMAGE, IMAGE, delay=delay, batches=True
    )
    step = SleepingStep(seconds, limit=2 * count)
    step.train_on(answer(without_injection(paths.dataset), load, augment, batch_size))
    return fed_run(paths, batch_size, step)


MISPLACED_PREFETCH = Exercise(
    id="misplaced_prefetch",
    title="A prefetch in the wrong place",
    starter=augmented_batches,
    workload=_two_stages,
    correctness=(*criteria.DELIVERS_IN_ORDER, criteria.applies("load", "augment")),
    efficiency=[_overlaps(_two_stages)],
    picture=timeline,
    points=1,
    hints=[
        "Look at the picture. Which function runs while the model trains, and which never does?",
        "Stages after the last `prefetch` run only when the loop asks for a batch, and the loop "
        "waits for them. A deeper buffer in the same place changes nothing.",
        "End the pipeline with `prefetch`.",
    ],
    explanation="A `prefetch` hides everything upstream of it and nothing downstream. At the very "
    "end it hides the whole pipeline, and what it holds are finished batches, where before it held "
    "two single images.",
)


def steady_batches(batches: tf.data.Dataset, budget_bytes: int) -> tf.data.Dataset:
    return batches.prefetch(1)


_STALL_STEPS, _QUICK_STEP = 12, 0.007
_BURST_SPEEDUP = 1.35  # half the depth that fits gives about 1.3

_OVER_BUDGET = Fault(
    "prefetch-over-budget",
    "The buffer holds more than the budget allows.",
    why="Every waiting batch is kept whole in memory.",
    look="What is one element here, and how many bytes is it? Its dtype matters.",
    severity="warning",
)
_SHALLOW_BUFFER = Fault(
    "shallow-prefetch",
    "The buffer runs dry during a stall.",
    why="Each batch in stock covers one step of a stall, and the model waits out the rest.",
    look="How many of these batches fit in `budget_bytes`?",
    severity="warning",
)


def _held(seen: Run) -> int:
    # Earlier loads than these were a look at the data, and were thrown away.
    steps = seen.facts.steps
    return feeding.most_batches_ahead(seen.facts.loads[-len(steps) :], steps)


def _usage(seen: Run) -> str:
    return (
        f"It held up to {_held(seen)} of these {seen.facts.batch_bytes:,}-byte batches, and "
        f"`budget_bytes={seen.facts.budget:,}` has room for {seen.facts.fit}."
    )


def _stalling_source(
    examples: Examples, batch_size: int, spec: tf.TensorSpec, stall_every: int | None
) -> tf.data.Dataset:
    def delay(example: int) -> float:
        stalls = stall_every and example and example % (stall_every * batch_size) == 0
        return _STALL_STEPS * _QUICK_STEP if stalls else 0.0

    transform = np.invert if spec is PIXELS else workloads.to_unit_range
    fetch = examples.step("fetch", transform, PIXELS, spec, delay=delay, batches=True)
    return without_injection(examples.dataset.batch(batch_size, drop_remainder=True).map(fetch))


def _budget_cases(rng: Rng) -> list[tuple[tf.TensorSpec, int, bool]]:
    small, larger = rng.integers([2, 3], [5, 6]).tolist()
    return [(PIXELS, _STALL_STEPS, True), (IMAGE, small, False), (PIXELS, larger, False)]


@for_each(_budget_cases)
def _budgets(answer: Answer, rng: Rng, spec: tf.TensorSpec, fit: int, stalls: bool) -> Run:
    batch_size = int(rng.integers(4, 13))
    count = 2 * fit + 1 if stalls else fit + 10
    examples = workloads.fashion(rng, count * batch_size)
    batch_bytes = batch_size * (28 * 28 * spec.dtype.size + examples.labels.itemsize)
    # Far enough from a whole number that leaving out the labels does no harm.
    budget = int(batch_bytes * (fit + rng.uniform(0.2, 0.6)))
    step = SleepingStep(_QUICK_STEP, limit=count * batch_size)
    source = _stalling_source(examples, batch_size, spec, fit if stalls else None)
    step.train_on(answer(source, budget))
    return fed_run(examples, batch_size, step, batch_bytes=batch_bytes, budget=budget, fit=fit)


def _over_budget(seen: Run) -> Finding | None:
    return _OVER_BUDGET.found(_usage(seen)) if _held(seen) > seen.facts.fit else None


def _too_shallow(seen: Run) -> Finding | None:
    shallow = seen.facts.fit == _STALL_STEPS and _held(seen) <= 0.6 * seen.facts.fit
    return _SHALLOW_BUFFER.found(_usage(seen)) if shallow else None


ABSORB_BURSTS = Exercise(
    id="absorb_bursts",
    title="Ride out the stalls",
    starter=steady_batches,
    workload=_budgets,
    correctness=criteria.DELIVERS_IN_ORDER,
    efficiency=[
        Criterion("The waiting batches fit in `budget_bytes`", _over_budget),
        SpeedTarget(
            f"An epoch is at least {_BURST_SPEEDUP}× as fast as the starter's",
            _budgets.trial(PIXELS, _STALL_STEPS, True, clock=_clock),
            _BURST_SPEEDUP,
            _too_shallow,
            points=2,
        ),
    ],
    picture=timeline,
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
