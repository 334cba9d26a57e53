"""Feeding a real, quick training step from a store that is slow to answer.

A request's delay is set from the step's time on this kernel's device, so the starter starves any
device alike. The clock runs from the first request until the device has finished the last step.
"""

import functools
import threading
import time

import numpy as np
import tensorflow as tf

from tfdata_course.diagnosis.findings import Fault, Finding
from tfdata_course.grading import criteria, shuffling, workloads
from tfdata_course.grading.exercise import Answer, Criterion, Exercise, Rng, SpeedTarget
from tfdata_course.grading.pictures import Bars
from tfdata_course.grading.tracking import Run
from tfdata_course.grading.workloads import awkward_sizes, for_each
from tfdata_course.measure import reading, timing
from tfdata_course.measure.probes import CallLog, on_host

_SPEEDUP = 2.3
_BATCHES_A_REQUEST = 9  # that `max_rows` must hold for the requests to be counted
# On the clock one request can hold them all, so that a slow host has time to spare.
_TIMED_BATCHES = 18
_MANY_ROWS, _LARGE_REQUEST = 1200, 500
_STEPS_A_REQUEST, _SHORTEST_REQUEST = 20, 0.035

_SMALL_REQUESTS = Fault(
    "small-requests",
    "The store is asked for too little at a time.",
    why="Every request costs the same and they queue, so the device waits for each in turn.",
    look="Does what you fetch at once have to be the same size as what you train on?",
    severity="warning",
)


def fed_batches(
    fetch: Answer, num_examples: int, max_rows: int, batch_size: int
) -> tf.data.Dataset:
    rows = tf.data.Dataset.range(num_examples).shuffle(num_examples)
    ds = rows.batch(batch_size)
    ds = ds.map(fetch, num_parallel_calls=tf.data.AUTOTUNE)
    return ds.prefetch(tf.data.AUTOTUNE)


class _Store:
    """Answers one request at a time, each after `delay` seconds."""

    def __init__(self, images: np.ndarray, labels: np.ndarray, max_rows: int, delay: float) -> None:
        self._images, self._labels, self._max_rows, self._delay = images, labels, max_rows, delay
        self._line = threading.Lock()
        self.log = CallLog()

    @tf.autograph.experimental.do_not_convert
    def fetch(self, rows: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
        rows = tf.convert_to_tensor(rows)
        if rows.shape.rank not in (1, None):
            raise ValueError(f"`fetch` takes a vector of row numbers, not shape {rows.shape}")
        images, labels = on_host(self._serve, [rows], [tf.uint8, tf.int64])
        return tf.ensure_shape(images, [None, 28, 28]), tf.ensure_shape(labels, [None])

    def _serve(self, rows: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        if len(rows) > self._max_rows:
            raise ValueError(f"`fetch` was asked for {len(rows)} rows; max_rows={self._max_rows}")
        with self._line, self.log.call():
            time.sleep(self._delay)
            return self._images[rows], self._labels[rows]


class _Model:
    """Softmax regression on the kernel's default device, compiled and timed."""

    def __init__(self) -> None:
        self._weights = tf.Variable(tf.zeros([28 * 28, 10]))
        specs = [tf.TensorSpec([None, 28, 28], tf.uint8), tf.TensorSpec([None], tf.int64)]
        self.step = tf.function(self._step, input_signature=specs, autograph=False)
        batch = tf.zeros([16, 28, 28], tf.uint8), tf.zeros([16], tf.int64)
        times = [timing.stopwatch(lambda: self.step(*batch)) for _ in range(15)]
        self.step_seconds = float(np.quantile(times, 0.25))  # past compiling, and most noise

    def _step(self, images: tf.Tensor, labels: tf.Tensor) -> None:
        inputs = tf.reshape(tf.cast(images, tf.float32) / 255, [-1, 28 * 28])
        with tf.GradientTape() as tape:
            logits = inputs @ self._weights
            loss = tf.reduce_mean(tf.nn.sparse_softmax_cross_entropy_with_logits(labels, logits))
        self._weights.assign_sub(0.1 * tape.gradient(loss, self._weights))


_model = functools.cache(_Model)


def _sizes_and_limits(rng: Rng) -> list[tuple[int, ...]]:
    """`(examples, batch size, max_rows)`. The later limits are too tight for a fixed request."""
    uneven, _, exact, short, large = awkward_sizes(400, _MANY_ROWS + 100)(rng)
    wide = _BATCHES_A_REQUEST * uneven[1] + int(rng.integers(1, uneven[1]))
    tight = [(*exact, 2 * exact[1]), (*short, short[1]), (*large, 3 * large[1] + 1)]
    return [(*uneven, wide), (*uneven, wide), *tight]


@for_each(_sizes_and_limits)
def _from_the_store(answer: Answer, rng: Rng, count: int, batch_size: int, max_rows: int) -> Run:
    examples = workloads.fashion(rng, count, by_class=True)
    store = _Store(examples.features, examples.labels, max_rows, 0.0)
    dataset = answer(store.fetch, count, max_rows, batch_size)
    first = examples.read(dataset)
    facts = {"requests": len(store.log), "max_rows": max_rows}
    run = examples.run([first, examples.read(dataset)], batch_size, dataset, **facts)
    if count > _MANY_ROWS:
        store = _Store(*workloads.large_fashion(), _LARGE_REQUEST, 0.0)
        large = answer(store.fetch, workloads.LARGE, _LARGE_REQUEST, batch_size)
        shuffling.add_large_build(run, large, workloads.LARGE)
    return run


def _epoch(function: Answer, rng: Rng) -> float:
    model, batch_size = _model(), int(rng.integers(12, 20))
    count = _TIMED_BATCHES * batch_size
    delay = max(_SHORTEST_REQUEST, _STEPS_A_REQUEST * model.step_seconds)
    max_rows = count + 1
    examples = workloads.fashion(rng, count, by_class=True)
    store = _Store(examples.features, examples.labels, max_rows, delay)
    for batch in reading.finite_elements(function(store.fetch, count, max_rows, batch_size), count):
        model.step(*batch)
    tf.test.experimental.sync_devices()
    if not store.log.spans:
        raise reading.Unusable("It never called `fetch`. Does it keep data from an earlier call?")
    return time.perf_counter() - store.log.spans[0][0]


def _small_requests(run: Run) -> Finding | None:
    requests, batches = run.facts.requests, len(run.epochs[0].sizes)
    if 2 * requests < batches or run.facts.max_rows < _BATCHES_A_REQUEST * run.batch_size:
        return None
    return _SMALL_REQUESTS.found(f"The first epoch made {requests} requests for {batches} batches.")


def _request_count(run: Run) -> Bars:
    return Bars(
        "Round trips to the store in the first epoch, beside the steps that they fed.",
        {"requests": run.facts.requests, "batches": len(run.epochs[0].sizes)},
        "an epoch",
    )


FEED_FAST_STEP = Exercise(
    id="feed_fast_step",
    title="Keep a fast step fed",
    starter=fed_batches,
    workload=_from_the_store,
    correctness=[
        *criteria.DELIVERS_BATCHES,
        criteria.NEW_BATCH_MATES,
        criteria.WELL_MIXED,
        criteria.MIXED_AS_IF_SHUFFLED,
    ],
    efficiency=[
        Criterion("It makes fewer than half of the starter's requests", _small_requests, points=0),
        SpeedTarget(
            f"The first epoch is at least {_SPEEDUP}× as fast as the starter's",
            _epoch,
            _SPEEDUP,
            _small_requests,
            points=3,
        ),
    ],
    picture=_request_count,
    points=1,
    peek=True,
    hints=[
        "The store takes one request at a time, so overlap cannot help: the epoch lasts as long as "
        "its requests do. How few could there be?",
        "`batch` does two jobs in the starter. It groups row numbers into a request, and it sets "
        "the size of a training batch. Give each job a stage of its own.",
        "Batch the shuffled row numbers by `max_rows`, map `fetch`, then `rebatch(batch_size)` or "
        "`unbatch().batch(batch_size)`.",
    ],
    explanation="A fixed cost is beaten by paying it less often. The row numbers are shuffled "
    "before they are grouped, so a large request is as well mixed as a small one, and can be cut "
    "into batches of any size. The store and the model each get the size that suits them.",
)
