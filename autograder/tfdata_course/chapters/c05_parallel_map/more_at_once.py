"""Exercises on having more calls of a slow function under way at once."""

import tensorflow as tf

from tfdata_course.diagnosis import work
from tfdata_course.diagnosis.findings import Fault, Finding
from tfdata_course.grading import criteria, views, workloads
from tfdata_course.grading.exercise import Answer, Criterion, Exercise, Rng, SpeedTarget
from tfdata_course.grading.tracking import Run
from tfdata_course.grading.workloads import Dataset, awkward_sizes, for_each
from tfdata_course.measure import probes, reading

_LOADS_EVERYTHING = (*criteria.DELIVERS_BATCHES, criteria.applies("load"))


def loaded_batches(examples: Dataset, load: Answer, batch_size: int) -> Dataset:
    ds = examples.map(load)
    return ds.batch(batch_size)


@for_each(awkward_sizes(24, 40))
def _slow_loads(
    answer: Answer, rng: Rng, count: int, batch_size: int, delay: float = 0.003, epochs: int = 2
) -> Run:
    paths, load = workloads.fashion_files(rng, count, delay=delay)
    dataset = reading.with_threads(answer(paths.dataset, load, batch_size))
    return paths.follow(dataset, batch_size, epochs)


PARALLEL_MAP = Exercise(
    id="parallel_map",
    title="One slow load at a time",
    starter=loaded_batches,
    workload=_slow_loads,
    correctness=_LOADS_EVERYTHING,
    efficiency=[
        # Low enough for two workers to pass: any overlap is what was asked for.
        SpeedTarget(
            "The first epoch is fast",
            _slow_loads.trial(32, 10, delay=0.012, epochs=1),
            speedup=1.25,
            evidence=lambda run: work.calls_are_serial("load", run.epochs[0].calls["load"]),
            points=2,
        )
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


@for_each(awkward_sizes(36, 52))
def _remote_loads(
    answer: Answer, rng: Rng, count: int, batch_size: int, delay: float = 0.01
) -> Run:
    paths, load = workloads.fashion_files(rng, count, delay=delay)
    dataset = answer(reading.with_threads(paths.dataset, 2), load, batch_size)
    return paths.follow(dataset, batch_size, epochs=1)


def _too_few_in_flight(run: Run) -> Finding | None:
    most = probes.most_in_flight(run.epochs[0].calls["load"])
    return _TOO_FEW_IN_FLIGHT.found(f"There were never more than {most}.") if most <= 3 else None


BEAT_AUTOTUNE = Exercise(
    id="beat_autotune",
    title="Faster than AUTOTUNE",
    starter=remote_batches,
    workload=_remote_loads,
    correctness=(*_LOADS_EVERYTHING, criteria.ORDER_KEPT),
    efficiency=[
        SpeedTarget(
            "The first epoch is fast",
            _remote_loads.trial(32, 10, delay=0.025),
            speedup=1.6,
            evidence=_too_few_in_flight,
            baseline=_two_at_a_time,
            points=2,
        )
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
_STRAGGLE_SECONDS = 0.08
_TOO_MANY_CONNECTIONS = Fault(
    "too-many-connections",
    "Too many loads are under way at once.",
    why=f"This server allows {_CONNECTIONS}, and would turn the rest away.",
    look="More workers is not the way. What are your eight doing while one of them is stuck?",
)
_HEAD_OF_LINE = Fault(
    "head-of-line-blocking",
    "Everything stops for each slow load.",
    why="Finished results keep their places in the queue, so no new call can start.",
    look="What promise does a parallel `map` make by default, and do you need it here?",
    severity="warning",
)


@for_each(awkward_sizes(44, 62))
def _uneven_loads(answer: Answer, rng: Rng, count: int, _: int = 1) -> Run:
    slow = rng.integers(4)
    paths, load = workloads.fashion_files(
        rng, count, delay=lambda n: _STRAGGLE_SECONDS if n % 12 == slow else 0.001
    )
    dataset = reading.with_threads(answer(paths.dataset, load))
    # Without the `prefetch`, TensorFlow would fuse this `batch` with the answer's `map`.
    return paths.follow(dataset.prefetch(1).batch(1), 1, epochs=1)


def _too_many_connections(run: Run) -> Finding | None:
    most = probes.most_in_flight(run.epochs[0].calls["load"])
    return _TOO_MANY_CONNECTIONS.found(f"There were {most}.") if most > _CONNECTIONS else None


def _stragglers_block(run: Run) -> Finding | None:
    spans = run.epochs[0].calls["load"]
    slow = [(start, end) for start, end in spans if end - start >= _STRAGGLE_SECONDS]
    if probes.calls_in_flight(slow) >= 1.3:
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
    efficiency=[
        SpeedTarget(
            "The first epoch is fast", _uneven_loads.trial(72), 1.3, _stragglers_block, points=2
        )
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
