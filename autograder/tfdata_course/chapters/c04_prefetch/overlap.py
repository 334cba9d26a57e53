"""Exercises on getting slow work behind a buffer.

Input and step both sleep, so overlapping them needs no second core.
"""

import time
from collections.abc import Callable, Iterator

import tensorflow as tf

from tfdata_course.chapters.c04_prefetch import feeding
from tfdata_course.diagnosis.findings import Fault, Finding
from tfdata_course.grading import criteria, workloads
from tfdata_course.grading.exercise import Answer, Criterion, Exercise, Rng, SpeedTarget
from tfdata_course.grading.tracking import Delay, Run
from tfdata_course.grading.workloads import IMAGE, PATH, Workload, awkward_sizes, for_each
from tfdata_course.measure import reading
from tfdata_course.measure.probes import CallLog, calls_in_flight, covered

# Overlap can at best halve the time, and this workload comes close to that.
_SPEEDUP = 1.25
# Examples, batch size and seconds a batch. Small batches keep a map over single examples cheap.
_PACED = 20, 4, 0.025
_SLOW_PACED = 16, 4, 0.1
_CLEAR_OVERLAP = 1.3  # waits under way on average

_TAKING_TURNS = Fault(
    "taking-turns",
    "The input and the model take turns.",
    why="Each stands idle while the other works, so a step costs the sum of their times.",
    look="Which thread does the slow work? Only what is upstream of a `prefetch` runs ahead.",
    severity="warning",
)


def _taking_turns(fed: Run, needed: float = 1.1) -> Finding | None:
    """Loads that overlap only each other count too: that is another way to be fast enough."""
    steps, seconds = fed.facts.steps, fed.facts.seconds
    if not seconds or calls_in_flight(fed.facts.waits + steps) >= needed:
        return None
    return _TAKING_TURNS.found(
        f"The model trained for {covered(steps) * 1000:.0f} ms, and stood idle for another "
        f"{feeding.loading_alone(fed.facts.loads, steps) * 1000:.0f} ms while its input was made."
    )


def _paced_then_quick(quick: Workload) -> Callable[[Answer, Rng], Iterator[Run]]:
    def workload(answer: Answer, rng: Rng) -> Iterator[Run]:
        paced = quick.observe(answer, rng, *_PACED)
        # A busy machine can keep short waits apart, so long ones have the last word.
        unclear = _taking_turns(paced, _CLEAR_OVERLAP)
        yield quick.observe(answer, rng, *_SLOW_PACED) if unclear else paced
        yield from quick(answer, rng)

    return workload


def _overlaps(workload: Workload, *timed: float) -> list[Criterion | SpeedTarget]:
    return [
        Criterion("The waits overlap", _taking_turns, points=0),
        SpeedTarget(
            f"An epoch is at least {_SPEEDUP}× as fast as the starter's",
            workload.trial(*timed, clock=feeding.epoch_seconds),
            _SPEEDUP,
            lambda fed: _taking_turns(fed, _CLEAR_OVERLAP),
            points=2,
        ),
    ]


def _delay(seconds: float, batch_size: int, waits: CallLog) -> Delay:
    """One sleep a batch, since many short ones would overrun on a busy machine. The first batch
    has none, since no step can overlap it. `waits` gets these sleeps, and no call that was merely
    held up."""
    if not seconds:  # one late example shows whether the others may overtake it
        return lambda example: 0.025 * (example == 0)

    def wait(example: int) -> float:
        if example >= batch_size and (example + 1) % batch_size == 0:
            with waits.call():
                time.sleep(seconds)
        return 0.0

    return wait


def train_epoch(paths: tf.data.Dataset, load: Answer, train_step: Answer, batch_size: int) -> None:
    ds = paths.batch(batch_size).prefetch(tf.data.AUTOTUNE)
    for names, labels in ds:
        images, labels = load(names, labels)
        train_step(images, labels)


@for_each(awkward_sizes(30, 60))
def _own_loop(answer: Answer, rng: Rng, count: int, batch_size: int, seconds: float = 0) -> Run:
    paths, _ = workloads.fashion_files(rng, count)
    images = workloads.to_unit_range(workloads.fashion(rng, count).features)
    waits = CallLog()
    load = paths.step(
        "load",
        lambda path: images[paths.origin(path).example],
        PATH,
        IMAGE,
        # A little over a step, so that overlapping only the loads gains as much as a buffer does.
        delay=_delay(1.045 * seconds, batch_size, waits),
        batches=True,
    )
    step = feeding.paced_step(seconds, count // batch_size, limit=2 * count)
    options = tf.data.Options()
    # The fused op keeps the order, and would hide a `deterministic=False` that no one can see here.
    options.experimental_optimization.map_and_batch_fusion = bool(seconds)
    answer(reading.with_threads(paths.dataset).with_options(options), load, step, batch_size)
    return feeding.fed_run(paths, batch_size, step, seconds=seconds, waits=waits.spans)


OVERLAP_TRAINING = Exercise(
    id="overlap_training",
    title="A prefetch with nothing to do",
    starter=train_epoch,
    workload=_paced_then_quick(_own_loop),
    correctness=(*criteria.DELIVERS_IN_ORDER, criteria.applies("load")),
    # Sixteen slow loads: as many as the pool can run side by side.
    efficiency=_overlaps(_own_loop, 17, 1, 0.04),
    picture=feeding.timeline,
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


@for_each(awkward_sizes(30, 60))
def _two_stages(answer: Answer, rng: Rng, count: int, batch_size: int, seconds: float = 0) -> Run:
    paths, load = workloads.fashion_files(rng, count)
    waits = CallLog()
    delay = _delay(seconds, batch_size, waits)
    augment = paths.step(
        "augment", lambda image: 1 - image, IMAGE, IMAGE, delay=delay, batches=True
    )
    dataset = answer(feeding.without_injection(paths.dataset), load, augment, batch_size)
    step = feeding.paced_step(seconds, count // batch_size, limit=2 * count)
    step.train_on(dataset)
    fed = feeding.fed_run(paths, batch_size, step, dataset, seconds=seconds, waits=waits.spans)
    if not seconds:
        fed.epochs.append(paths.read(dataset))
    return fed


MISPLACED_PREFETCH = Exercise(
    id="misplaced_prefetch",
    title="A prefetch in the wrong place",
    starter=augmented_batches,
    workload=_paced_then_quick(_two_stages),
    correctness=(
        *criteria.DELIVERS_IN_ORDER,
        criteria.SAME_TYPES,
        criteria.applies("load", "augment"),
    ),
    peek=True,
    efficiency=_overlaps(_two_stages, 14, 2, 0.06),
    picture=feeding.timeline,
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
