"""Writing a waiting-share meter. It is compared with the check's own record of the same epoch."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass

import tensorflow as tf

from tfdata_course.chapters.c04_prefetch.feeding import (
    SleepingStep,
    fed_run,
    sizes,
    timeline,
    without_injection,
)
from tfdata_course.diagnosis.findings import Fault, Finding
from tfdata_course.grading import criteria, workloads
from tfdata_course.grading.exercise import Answer, Criterion, Exercise, Rng
from tfdata_course.grading.tracking import Run
from tfdata_course.measure import reading
from tfdata_course.measure.probes import covered, elapsed

_TOLERANCE = 0.08
# The two clocks can be parted by a thread switch. A wrong meter is wrong every time.
_ATTEMPTS = 4

_FIRST_BATCH_COUNTED = Fault(
    "first-batch-counted",
    "The wait for the first batch is counted.",
    why="It is paid once, so in a short measurement it makes a healthy pipeline look starved.",
    look="At what moment do your clocks start?",
)
_WRONG_SHARE = Fault(
    "wrong-share",
    "The meter's reading is not what happened.",
    why="It would send you off to tune the wrong half of your program.",
    look="The loop waits from the end of one step to the start of the next. "
    "Do you add up exactly those stretches, and divide by waiting plus training?",
)


def waiting_share(batches: tf.data.Dataset, train_step: Answer) -> float:
    raise NotImplementedError


@dataclass(frozen=True)
class _Case:
    description: str
    load_seconds: Callable[[int], float]  # by batch number
    step_seconds: float
    prefetch: bool


_CASES = (
    _Case("a prefetched source that is slow to start", lambda n: 0.005 if n else 0.1, 0.01, True),
    _Case("a slow source with no prefetch", lambda _: 0.009, 0.003, False),
    _Case("a quick source that stalls once", lambda n: 0.07 * (n == 6), 0.006, False),
)


def _share(seen: Run, *, with_first_batch: bool = False) -> float:
    steps = seen.facts.steps
    return 1 - covered(steps) / elapsed(steps + seen.facts.loads * with_first_batch)


def _metered(answer: Answer, rng: Rng, case: _Case) -> Run:
    count, batch_size = sizes(rng, int(rng.integers(11, 15)))
    examples = workloads.fashion(rng, count)
    load = examples.step(
        "load",
        workloads.to_unit_range,
        workloads.PIXELS,
        workloads.IMAGE,
        delay=lambda n: 0.0 if n % batch_size else case.load_seconds(n // batch_size),
        batches=True,
    )
    batches = without_injection(examples.dataset.batch(batch_size).map(load))
    step = SleepingStep(case.step_seconds, limit=count)
    share = reading.require_number(answer(batches.prefetch(1) if case.prefetch else batches, step))
    return fed_run(examples, batch_size, step, case=case, reported=share)


def _misread(seen: Run) -> Finding | None:
    if not seen.facts.steps or abs(seen.facts.reported - _share(seen)) <= _TOLERANCE:
        return None
    counted = abs(seen.facts.reported - _share(seen, with_first_batch=True)) <= 2 * _TOLERANCE
    slow_start = seen.facts.case.load_seconds(0) > 5 * seen.facts.case.step_seconds
    fault = _FIRST_BATCH_COUNTED if counted and slow_start else _WRONG_SHARE
    return fault.found(
        f"On {seen.facts.case.description} it returned {seen.facts.reported:.2f}. From the "
        f"first step on, the loop waited for {_share(seen):.2f} of the time."
    )


def _three_pipelines(answer: Answer, rng: Rng) -> Iterator[Run]:
    for case in _CASES:
        for _ in range(_ATTEMPTS):
            seen = _metered(answer, rng, case)
            if not _misread(seen):
                break
        yield seen


WAITING_METER = Exercise(
    id="waiting_meter",
    title="Build a waiting meter",
    starter=waiting_share,
    workload=_three_pipelines,
    correctness=[
        *criteria.DELIVERS_IN_ORDER,
        Criterion(f"The share is right to within {_TOLERANCE}", _misread),
    ],
    picture=timeline,
    points=3,
    hints=[
        "In `for images, labels in batches:` the waiting happens on the `for` line itself. "
        "Every moment of the loop is either that or `train_step`.",
        "So it is enough to time the steps and the whole loop. When should the whole loop's clock "
        "start, and which `time.perf_counter()` reading do you already have for that moment?",
        "Note the time before and after each step. The total runs from the first 'before' to the "
        "last 'after', and the share is `1 - training / total`.",
    ],
    explanation="The meter watches the real loop, so it sees only the waiting that a buffer failed "
    "to hide. Timing the pipeline alone cannot tell you that. The share is also the most that any "
    "work on the input can save.",
)
