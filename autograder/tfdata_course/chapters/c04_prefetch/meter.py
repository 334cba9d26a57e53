"""Writing a waiting-share meter. It is compared with the check's own record of the same epoch."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field, replace

import tensorflow as tf

from tfdata_course.chapters.c04_prefetch import feeding
from tfdata_course.diagnosis.findings import Fault, Finding
from tfdata_course.grading import criteria, workloads
from tfdata_course.grading.exercise import Answer, Criterion, Exercise, Rng
from tfdata_course.grading.tracking import Run
from tfdata_course.measure import guard, reading
from tfdata_course.measure.probes import covered, elapsed
from tfdata_course.simulation import SlowStage

_TOLERANCE = 0.08
# The two clocks can be parted by a thread switch. A wrong meter is wrong every time.
_ATTEMPTS = 4
_SLOWDOWNS = (1, 3, 9)

_FIRST_BATCH_COUNTED = Fault(
    "first-batch-counted",
    "The wait for the first batch is counted.",
    why="It is paid once, so in a short measurement it makes a healthy pipeline look starved.",
    look="At what moment do your clocks start?",
)
_END_COUNTED = Fault(
    "end-counted",
    "The wait after the last step is counted.",
    why="No batch comes of it: the loop is only finding out that the data has ended.",
    look="At what moment do your clocks stop?",
)
_READ_AGAIN = Fault(
    "read-again",
    "The batches are read more than once.",
    why="A meter should not change what it measures, and some sources can be read only once.",
    look="Each `iter`, `list` or `for` starts a new pass. How many do you start?",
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
    """The seconds of a usual load and step, and of the slow ones by batch number."""

    description: str
    load: float
    step: float
    slow_loads: Mapping[int, float] = field(default_factory=dict)
    slow_steps: Mapping[int, float] = field(default_factory=dict)
    closing: float = 0.0  # seconds to find that there is no more
    prefetch: bool = False
    batches: int = 11

    def slowed(self, times: float) -> "_Case":
        return replace(
            self,
            load=self.load * times,
            step=self.step * times,
            slow_loads={n: seconds * times for n, seconds in self.slow_loads.items()},
            slow_steps={n: seconds * times for n, seconds in self.slow_steps.items()},
            closing=self.closing * times,
        )

    @property
    def planned(self) -> float:
        """From the first step's start to the last one's end, with nothing overlapped."""
        loads = sum(self.slow_loads.get(n, self.load) for n in range(1, self.batches))
        return loads + sum(self.slow_steps.get(n, self.step) for n in range(self.batches))


_CASES = (
    _Case("a prefetched source that is slow to start", 0.003, 0.008, {0: 0.08}, prefetch=True),
    _Case("a slow source with no prefetch", 0.008, 0.002, {0: 0.06}),
    _Case("a quick source that stalls twice", 0, 0.005, {1: 0.045, 10: 0.045}),
    _Case("a model whose first step is slow", 0.005, 0.001, slow_steps={0: 0.06}),
    _Case("a slow last step and a slow close", 0.005, 0.001, slow_steps={10: 0.06}, closing=0.08),
    _Case("a single batch", 0, 0.1, batches=1),
    _Case("two batches", 0.035, 0.035, batches=2),
)


def _share(seen: Run, extra_wait: float = 0.0) -> float:
    """Batches that were loaded before the first step began were waited for all the same."""
    steps = seen.facts.steps
    arrival = min(end for _, end in seen.facts.loads or steps)
    return 1 - covered(steps) / (steps[-1][1] - min(arrival, steps[0][0]) + extra_wait)


def _metered(answer: Answer, rng: Rng, case: _Case) -> Run:
    size = int(rng.integers(4, 7))
    examples = workloads.fashion(rng, case.batches * size - int(rng.integers(1, 3)))
    load = examples.step(
        "load",
        workloads.to_unit_range,
        workloads.PIXELS,
        workloads.IMAGE,
        delay=lambda n: 0.0 if n % size else case.slow_loads.get(n // size, case.load),
        batches=True,
    )
    batches, closing = examples.dataset.batch(size), SlowStage(case.closing)
    if case.closing:
        batches = batches.concatenate(batches.take(1).map(closing).skip(1))
    batches = feeding.without_injection(batches.map(load))
    step = feeding.SleepingStep(lambda n: case.slow_steps.get(n, case.step), limit=len(examples))
    share = reading.require_number(answer(batches.prefetch(1) if case.prefetch else batches, step))
    return feeding.fed_run(examples, size, step, case=case, reported=share)


def _read_again(seen: Run) -> Finding | None:
    loads, batches = len(seen.facts.loads), seen.facts.case.batches
    if loads <= batches:
        return None
    return _READ_AGAIN.found(f"There were {loads} loads for {batches} batches.")


def _misread(seen: Run) -> Finding | None:
    case, reported = seen.facts.case, seen.facts.reported
    if not seen.facts.steps or _read_again(seen) or abs(reported - _share(seen)) <= _TOLERANCE:
        return None
    fault = _WRONG_SHARE
    for cause, wait in [
        (_FIRST_BATCH_COUNTED, case.slow_loads.get(0)),
        (_END_COUNTED, case.closing),
    ]:
        if wait and abs(reported - _share(seen, wait)) <= 1.5 * _TOLERANCE:
            fault = cause
    return fault.found(
        f"With {case.description}, it returned {reported:.2f}. From the first batch's arrival to "
        f"the last step's end, the loop waited for {_share(seen):.2f} of the time."
    )


def _undisturbed(answer: Answer, rng: Rng, case: _Case) -> Run:
    """A busy machine adds waits of its own, which would drown those that the case is about."""
    for times in _SLOWDOWNS:
        guard.checkpoint()
        seen = _metered(answer, rng, case.slowed(times))
        if not seen.facts.steps or elapsed(seen.facts.steps) < 1.5 * seen.facts.case.planned:
            break
    return seen


def _pipelines(answer: Answer, rng: Rng) -> Iterator[Run]:
    for case in _CASES:
        for _ in range(_ATTEMPTS):
            seen = _undisturbed(answer, rng, case)
            if not _misread(seen):
                break
        yield seen


WAITING_METER = Exercise(
    id="waiting_meter",
    title="Build a waiting meter",
    starter=waiting_share,
    workload=_pipelines,
    correctness=[
        *criteria.DELIVERS_IN_ORDER,
        Criterion("The batches are read once", _read_again),
        Criterion(f"The share is right to within {_TOLERANCE}", _misread),
    ],
    picture=feeding.timeline,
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
