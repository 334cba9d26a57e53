"""Exercises on having more calls of a slow function under way at once."""

import threading

import tensorflow as tf

from tfdata_course.diagnosis import work
from tfdata_course.diagnosis.findings import Fault, Finding
from tfdata_course.grading import criteria, views, workloads
from tfdata_course.grading.barrier import PatientBarrier
from tfdata_course.grading.exercise import Answer, Criterion, Exercise, Rng, SpeedTarget
from tfdata_course.grading.tracking import Delay, Run
from tfdata_course.grading.workloads import Cases, Dataset, awkward_sizes, for_each
from tfdata_course.measure import probes, reading

_LOADS_EVERYTHING = (*criteria.DELIVERS_BATCHES, criteria.applies("load"))


def _slow_then_quick(*slow: float) -> Cases:
    """The slow case comes first, for the picture."""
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


# Examples, batch size and seconds a load. The waits are too long for a busy machine to part.
@for_each(_slow_then_quick(12, 6, 0.04))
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
            _slow_loads.trial(16, 8, 0.07),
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


_LEAST_IN_FLIGHT = 4  # three could give only 1.5 times the speed of two


@for_each(lambda rng: [*_slow_then_quick(20, 10, 0.02)(rng), (16, 4, 0, True)])
def _remote_loads(
    answer: Answer, rng: Rng, count: int, batch_size: int, seconds: float = 0, counted: bool = False
) -> Run:
    barrier = PatientBarrier(_LEAST_IN_FLIGHT, seconds=0.15)
    delay = (lambda _: barrier.wait()) if counted else _delay(seconds)
    paths, load = workloads.fashion_files(rng, count, delay=delay)
    dataset = answer(reading.with_threads(paths.dataset, 2), load, batch_size)
    return paths.follow(dataset, batch_size, 1 if seconds or counted else 2, counted=counted)


def _too_few_in_flight(run: Run) -> Finding | None:
    most = probes.most_in_flight(run.epochs[0].calls["load"])
    if not run.facts.counted or most >= _LEAST_IN_FLIGHT:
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
            _remote_loads.trial(32, 8, 0.05),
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
_STRAGGLER_GAP, _FIRST_STRAGGLER = 12, 5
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


class _Server:
    """Every twelfth request is slow: by request, or a lucky shuffle could put two side by side.

    When they are `counted`, a slow one lasts until another joins it.
    """

    def __init__(self, usual: float, slow: float, counted: bool) -> None:
        self._usual, self._slow, self._counted = usual, slow, counted
        self._lock = threading.Lock()
        self._examples: list[int] = []  # as they were requested
        self.stragglers: list[int] = []  # places in that list
        self.barrier = PatientBarrier(2, slow)

    def delay(self, example: int) -> float:
        with self._lock:
            self._examples.append(example)
            if not self._is_slow(place := len(self._examples) - 1):
                return self._usual
            self.stragglers.append(place)
        return self.barrier.wait() if self._counted else self._slow

    def _is_slow(self, place: int) -> bool:
        if not (self._counted and self.stragglers):
            return place % _STRAGGLER_GAP == _FIRST_STRAGGLER
        # Calls that are launched together arrive in any order. So behind a stuck one, an ordered
        # `map` can still send seven earlier examples and eight later ones, but never a sixteenth.
        last, examples = self.stragglers[-1], self._examples
        unshuffled = all(example <= n + _CONNECTIONS for n, example in enumerate(examples))
        far_ahead = unshuffled and examples[place] - examples[last] >= _STRAGGLER_GAP
        return far_ahead or place - last >= 2 * _CONNECTIONS


def _request_times(rng: Rng) -> list[tuple[float, ...]]:
    """Examples, and the seconds of a usual and of a slow request.

    A busy machine cannot keep the second case's requests from filling every connection that the
    answer opens.
    """
    quick = [(count, 0, 0) for count in (24, int(rng.integers(65, 90)), 3)]
    return [(30, 0.001, 0.11), (24, 0.04, 0.04), *quick, (40, 0.003, 0.35, True)]


@for_each(_request_times)
def _uneven_loads(
    answer: Answer, rng: Rng, count: int, usual: float, slow: float, counted: bool = False
) -> Run:
    server = _Server(usual, slow, counted)
    paths, load = workloads.fashion_files(rng, count, delay=server.delay)
    dataset = _with_threads(answer(paths.dataset, load))
    if reading.require_pair(dataset.element_spec)[1].shape.rank:
        raise reading.Unusable("Its elements are batches. They should be single examples.")
    # Without the `prefetch`, TensorFlow would fuse this `batch` with the answer's `map`.
    singly = dataset.prefetch(1).batch(1)
    return paths.follow(singly, 1, 1 if slow else 2, server=server, counted=counted)


def _too_many_connections(run: Run) -> Finding | None:
    most = probes.most_in_flight(run.epochs[0].calls["load"])
    return (
        _TOO_MANY_CONNECTIONS.found(f"There were {most} at one moment.")
        if most > _CONNECTIONS
        else None
    )


def _stragglers_block(run: Run) -> Finding | None:
    server = run.facts.server
    if not run.facts.counted or server.barrier.met:
        return None
    return _HEAD_OF_LINE.found(f"The {len(server.stragglers)} slow loads ran one after another.")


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
            _uneven_loads.trial(54, 0.001, 0.2),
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
