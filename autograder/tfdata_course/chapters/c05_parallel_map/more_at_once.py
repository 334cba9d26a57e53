"""Exercises on having more calls of a slow function under way at once."""

import itertools

import tensorflow as tf

from tfdata_course.diagnosis import work
from tfdata_course.diagnosis.findings import Fault, Finding
from tfdata_course.grading import criteria, views, workloads
from tfdata_course.grading.exercise import Answer, Criterion, Exercise, Rng, SpeedTarget
from tfdata_course.grading.tracking import Delay, Run
from tfdata_course.grading.workloads import Cases, Dataset, awkward_sizes, for_each
from tfdata_course.measure import probes, reading

_LOADS_EVERYTHING = (*criteria.DELIVERS_BATCHES, criteria.applies("load"))


def _slow_then_quick(*slow: float) -> Cases:
    """Calls are counted in the slow case, whose waits are too long for a busy machine to part."""
    return lambda rng: [slow, *awkward_sizes(24, 60)(rng)]


def _delay(seconds: float) -> Delay:
    """In a quick case, one late example shows whether the others may overtake it."""
    return seconds or (lambda example: 0.015 * (example == 0))


def _with_threads(returned: Dataset) -> Dataset:
    """A pool that the answer has sized itself is left alone."""
    dataset = reading.kept_on_host(returned)
    sized = dataset.options().threading.private_threadpool_size
    return dataset if sized else reading.with_threads(dataset)


def loaded_batches(examples: Dataset, load: Answer, batch_size: int) -> Dataset:
    ds = examples.map(load)
    return ds.batch(batch_size)


_SLOW_LOADS = 20, 10, 0.04  # examples, batch size, seconds a load


@for_each(_slow_then_quick(*_SLOW_LOADS))
def _slow_loads(answer: Answer, rng: Rng, count: int, batch_size: int, seconds: float = 0) -> Run:
    paths, load = workloads.fashion_files(rng, count, delay=seconds)
    dataset = _with_threads(answer(paths.dataset, load, batch_size))
    return paths.follow(dataset, batch_size, 1 if seconds else 2, seconds=seconds)


def _serial(run: Run, needed: float = 1.1) -> Finding | None:
    spans = run.epochs[0].calls["load"]
    return work.calls_are_serial("load", spans, needed) if run.facts.seconds else None


PARALLEL_MAP = Exercise(
    id="parallel_map",
    title="One slow load at a time",
    starter=loaded_batches,
    workload=_slow_loads,
    correctness=_LOADS_EVERYTHING,
    peek=True,
    efficiency=[
        Criterion("The calls of `load` overlap", _serial, points=0),
        # Low enough for two workers to pass: any overlap is what was asked for.
        SpeedTarget(
            "The first epoch is fast",
            _slow_loads.trial(*_SLOW_LOADS),
            speedup=1.25,
            evidence=lambda run: _serial(run, needed=1.3),
            points=2,
        ),
    ],
    points=1,
    picture=views.call_timeline,
    hints=[
        "`load` spends its time waiting, not computing. What is the pipeline doing meanwhile?",
        "`prefetch` and `cache` do not help the first epoch here: one thread would still make "
        "every call. `map` has an argument for how many calls may be under way.",
        "Pass `num_parallel_calls=tf.data.AUTOTUNE` to `map`.",
    ],
    explanation="No call got faster. They now wait side by side, so the epoch takes the sum of "
    "their times divided by the number under way.",
)


def remote_batches(examples: Dataset, load: Answer, batch_size: int) -> Dataset:
    ds = examples.map(load, num_parallel_calls=tf.data.AUTOTUNE)
    return ds.batch(batch_size)


def _two_at_a_time(examples: Dataset, load: Answer, batch_size: int) -> Dataset:
    """The best that AUTOTUNE reaches on two threads."""
    return examples.map(load, num_parallel_calls=2).batch(batch_size)


_TOO_FEW_IN_FLIGHT = Fault(
    "too-few-in-flight",
    "Too few requests are waiting at once.",
    why="A request costs no CPU while it waits, so the core count is the wrong limit for them.",
    look="Two things cap the calls under way: how many `map` asks for, and the threads it has.",
    severity="warning",
)


_REMOTE_LOADS = 32, 10, 0.035
_LEAST_IN_FLIGHT = 4  # three could give only 1.5 times the speed of two


@for_each(_slow_then_quick(*_REMOTE_LOADS))
def _remote_loads(answer: Answer, rng: Rng, count: int, batch_size: int, seconds: float = 0) -> Run:
    paths, load = workloads.fashion_files(rng, count, delay=_delay(seconds))
    dataset = answer(reading.with_threads(paths.dataset, 2), load, batch_size)
    return paths.follow(dataset, batch_size, 1 if seconds else 2, seconds=seconds)


def _too_few_in_flight(run: Run) -> Finding | None:
    most = probes.most_in_flight(run.epochs[0].calls["load"])
    if not run.facts.seconds or most >= _LEAST_IN_FLIGHT:
        return None
    return _TOO_FEW_IN_FLIGHT.found(f"There were never more than {most}.")


BEAT_AUTOTUNE = Exercise(
    id="beat_autotune",
    title="Faster than AUTOTUNE",
    starter=remote_batches,
    workload=_remote_loads,
    correctness=(*_LOADS_EVERYTHING, criteria.ORDER_KEPT),
    peek=True,
    efficiency=[
        Criterion(f"At least {_LEAST_IN_FLIGHT} requests wait at once", _too_few_in_flight, 0),
        SpeedTarget(
            "The first epoch is fast",
            _remote_loads.trial(*_REMOTE_LOADS),
            speedup=1.6,
            evidence=_too_few_in_flight,
            baseline=_two_at_a_time,
            points=2,
        ),
    ],
    points=1,
    picture=views.call_timeline,
    hints=[
        "Count the lanes in the timeline. Where does that number come from?",
        "Each `load` holds a thread while it waits, and the pipeline has two. Asking `map` for "
        "more calls only makes a queue. Look under `tf.data.Options().threading`.",
        "Set `options.threading.private_threadpool_size = 16`, apply it with `with_options`, "
        "and ask `map` for 16 calls.",
    ],
    explanation="The defaults assume that a call keeps a core busy, so they stop at one thread for "
    "each core. Calls that only wait can outnumber the cores many times over, given threads to "
    "wait on.",
)


def loaded_examples(examples: Dataset, load: Answer) -> Dataset:
    return examples.map(load, num_parallel_calls=8)


_CONNECTIONS = 8
_STRAGGLING = 54, 0.001, 0.16
_TOO_MANY_CONNECTIONS = Fault(
    "too-many-connections",
    "Too many loads are under way at once.",
    why=f"This server allows {_CONNECTIONS}, and would turn the rest away.",
    look="What caps your calls? `AUTOTUNE` knows nothing of the server, and `interleave` reads "
    "ahead. Eight are enough, if they keep working while one of them is stuck.",
)
_HEAD_OF_LINE = Fault(
    "head-of-line-blocking",
    "Everything stops for each slow load.",
    why="Finished results keep their places in the queue, so no new call can start.",
    look="What promise does a parallel `map` make by default, and do you need it here?",
    severity="warning",
)


def _request_times(rng: Rng) -> list[tuple[int, float, float]]:
    """Examples, and the seconds of a usual and of a slow request.

    A busy machine cannot keep the first case's stragglers apart, nor the second's requests from
    filling every connection that the answer opens.
    """
    return [
        _STRAGGLING,
        (24, 0.04, 0.04),
        (24, 0, 0),
        (int(rng.integers(65, 90)), 0, 0),
        (3, 0, 0),
    ]


@for_each(_request_times)
def _uneven_loads(answer: Answer, rng: Rng, count: int, usual: float, slow: float) -> Run:
    # By request and not by example, or a lucky shuffle could put the stragglers side by side.
    delays = itertools.cycle([usual] * 5 + [slow] + [usual] * 6)
    paths, load = workloads.fashion_files(rng, count, delay=lambda _: next(delays))
    dataset = _with_threads(answer(paths.dataset, load))
    if reading.require_pair(dataset.element_spec)[1].shape.rank:
        raise reading.Unusable("Its elements are batches. They should be single examples.")
    # Without the `prefetch`, TensorFlow would fuse this `batch` with the answer's `map`.
    singly = dataset.prefetch(1).batch(1)
    return paths.follow(singly, 1, 1 if slow else 2, usual=usual, slow=slow)


def _too_many_connections(run: Run) -> Finding | None:
    most = probes.most_in_flight(run.epochs[0].calls["load"])
    return (
        _TOO_MANY_CONNECTIONS.found(f"There were {most} at one moment.")
        if most > _CONNECTIONS
        else None
    )


def _stragglers_block(run: Run) -> Finding | None:
    spans = run.epochs[0].calls["load"]
    slow = [(start, end) for start, end in spans if end - start > 0.9 * run.facts.slow]
    if run.facts.slow == run.facts.usual or probes.most_in_flight(slow) > 1:
        return None
    return _HEAD_OF_LINE.found(f"The {len(slow)} slow loads ran one after another.")


STRAGGLERS = Exercise(
    id="stragglers",
    title="Held up by stragglers",
    starter=loaded_examples,
    workload=_uneven_loads,
    correctness=(
        criteria.EVERY_EXAMPLE_ONCE,
        criteria.LABELS_MATCH,
        criteria.applies("load"),
        Criterion(f"At most {_CONNECTIONS} loads are under way at once", _too_many_connections),
    ),
    peek=True,
    efficiency=[
        Criterion("The slow requests overlap", _stragglers_block, points=0),
        SpeedTarget(
            "The first epoch is fast",
            _uneven_loads.trial(*_STRAGGLING),
            speedup=1.3,
            evidence=_stragglers_block,
            points=2,
        ),
    ],
    points=1,
    picture=views.call_timeline,
    hints=[
        "Look at the timeline while a long call runs. Why do the other seven workers stop?",
        "`map` hands results on in the order of its input. Until the slow one is done, the "
        "finished ones behind it cannot leave.",
        "Pass `deterministic=False` to `map`.",
    ],
    explanation="Quick results now overtake a slow one, so their workers move on and reach the "
    "next slow load while the first is still waiting. The price is an order that changes from "
    "run to run. Beware of a `batch` straight after: TensorFlow fuses the two, and each batch then "
    "waits for its own slowest load. A `prefetch` between them prevents that.",
)
