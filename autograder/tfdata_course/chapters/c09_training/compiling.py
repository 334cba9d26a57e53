"""Exercises on `tf.function`: what it captures, when it traces again, and compiling a loop."""

import functools
import zlib
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
import tensorflow as tf

from tfdata_course import data
from tfdata_course.chapters.c09_training.counted_steps import (
    CLASSES,
    FEW_TRACES,
    SAME_LOSSES,
    TOLERANCE,
    Calls,
    Network,
    Seen,
    as_losses,
    how_it_ran,
    not_compiled,
    runs_eagerly,
    thumbnails,
    wrong_losses,
)
from tfdata_course.diagnosis.findings import Fault, Finding
from tfdata_course.grading.exercise import Answer, Criterion, Exercise, Rng, SpeedTarget
from tfdata_course.grading.workloads import Dataset, for_each
from tfdata_course.measure import guard, reading, timing

_CAPTURED = Fault(
    "captured-dataset",
    "Every split gets the first one's score.",
    why="You would report the training loss as the test loss, and nothing would warn you.",
    look="When does the Python body of a `tf.function` run, and so look up the names in it?",
)
_VOCABULARY = 64
_USUAL_RATE = 1e-3  # so small that rounding a rate changes the losses


def loss_by_split(splits: list[Dataset], batch_loss: Answer) -> list[float]:
    @tf.function
    def evaluate() -> tf.Tensor:
        total = 0.0
        for images, labels in dataset:
            total += batch_loss(images, labels)
        return total

    totals = []
    for dataset in splits:  # noqa: B007
        totals.append(float(evaluate()))
    return totals


@for_each(lambda rng: [(4, int(rng.integers(8, 13))), (11, int(rng.integers(13, 20)))])
def _evaluated(answer: Answer, rng: Rng, count: int, batch_size: int) -> Seen:
    network, calls = Network(int(rng.integers(2**32)), [49]), Calls("batch_loss")

    def batch_loss(images: tf.Tensor, labels: tf.Tensor) -> tf.Tensor:
        return tf.reduce_sum(network.losses(images, labels))

    # The first is the longest, and an exact fit. Each of the others ends in a short batch of a size
    # of its own, and the last has no other.
    full = np.array([3 * count, *rng.integers(1, 4, count - 2), 0])
    short = [0, *rng.choice(range(1, batch_size), count - 1, replace=False)]
    splits = [thumbnails(rng, int(size), batch_size) for size in batch_size * full + short]
    if count > 4:
        splits.insert(2, splits[0].take(0))
    expected = [sum(batch_loss(*batch) for batch in split) for split in splits]
    totals = answer(splits, calls.counted(batch_loss))
    return Seen(as_losses(totals, "split"), np.array(expected), calls, "split")


def _one_score_for_all(seen: Seen) -> Finding | None:
    if len(seen.losses) > 1 and np.allclose(seen.losses, seen.expected[0], rtol=TOLERANCE):
        return _CAPTURED.found(f"All {len(seen.losses)} came back as {seen.losses[0]:.5g}.")
    return wrong_losses(seen)


CAPTURED_DATASET = Exercise(
    id="captured_dataset",
    title="One score for every split",
    starter=loss_by_split,
    workload=_evaluated,
    correctness=[Criterion("Each split gets its own total loss", _one_score_for_all)],
    efficiency=[FEW_TRACES],
    picture=how_it_ran,
    hints=[
        "`evaluate` is traced on its first call. What is `dataset` at that moment, and what "
        "could tell TensorFlow that it has changed since?",
        "A graph takes new values through its arguments. Datasets with one `element_spec` share "
        "one trace.",
        "Give `evaluate` a parameter, `dataset`, and pass each split to it.",
    ],
    explanation="A name from outside the function is looked up once, during the trace. An argument "
    "becomes an input of the graph, so one graph serves any dataset with the same `element_spec`.",
)


def train_on_text(batches: Dataset, rates: list[float], update: Answer) -> list[float]:
    step = tf.function(update)
    losses = []
    for (tokens, labels), rate in zip(batches, rates):  # noqa: B905
        losses.append(float(step(tokens, labels, rate)))
    return losses


_questions = functools.cache(data.banking77)


def _text_batches(rng: Rng, steps: int, batch_size: int) -> Dataset:
    """Padded batches of word ids, each of another width, and the last of them short."""
    texts, intents, _ = _questions()
    lengths = np.array([len(text.split()) for text in texts])
    rows: list[int] = []
    # No padding to a round number, or cutting at one, suits all of the first four.
    widths = [5, 12, 24, lengths.max(), *rng.choice(range(13, 24), steps - 4, replace=False)]
    for width in rng.permutation(widths):
        rows.append(rng.choice(np.flatnonzero(lengths == width)))
        rows += list(rng.choice(np.flatnonzero(lengths < width), batch_size - 1))
    rows = rows[:-2]
    words = [word for row in rows for word in texts[row].split()]
    ids = np.array([1 + zlib.crc32(word.encode()) % _VOCABULARY for word in words], np.int64)
    tokens = tf.RaggedTensor.from_row_lengths(ids, lengths[rows])
    pairs = Dataset.from_tensor_slices((tokens, intents[rows] % CLASSES))
    return pairs.batch(batch_size).map(lambda ragged, labels: (ragged.to_tensor(), labels))


def _text_update(seed: int) -> Answer:
    network = Network(seed, [_VOCABULARY])

    def update(tokens: tf.Tensor, labels: tf.Tensor, rate: Any) -> tf.Tensor:
        # Padding becomes -1, which `one_hot` turns into a row of zeros.
        word_counts = tf.reduce_sum(tf.one_hot(tokens - 1, _VOCABULARY), axis=1)
        return network.train(word_counts, labels, tf.cast(rate, tf.float32) / _USUAL_RATE)

    return update


def _texts(answer: Answer, rng: Rng) -> Iterator[Seen]:
    for steps in (6, 9):
        batches, seed = _text_batches(rng, steps, int(rng.integers(6, 12))), rng.integers(2**32)
        rates = (_USUAL_RATE * np.geomspace(rng.uniform(0.8, 1.2), 0.1, steps)).tolist()
        twin, calls = _text_update(int(seed)), Calls("update")
        expected = [twin(*batch, rate) for batch, rate in zip(batches, rates, strict=True)]
        losses = answer(batches, rates, calls.counted(_text_update(int(seed))))
        yield Seen(
            as_losses(losses, "batch"),
            np.array(expected),
            calls,
            "batch",
            when=f" in {steps} steps",
        )


STOP_RETRACING = Exercise(
    id="stop_retracing",
    title="A new graph for every batch",
    starter=train_on_text,
    workload=_texts,
    correctness=[SAME_LOSSES],
    efficiency=[Criterion(FEW_TRACES.name, not_compiled, points=2)],
    points=1,
    picture=how_it_ran,
    hints=[
        "There are two causes, and mending one leaves the count where it was. Which of the three "
        "arguments differ from call to call in a way that `tf.function` cares about?",
        "A tensor is matched by its shape and dtype, and a Python number by its value. "
        "`batches.element_spec` already says which sizes vary.",
        "Pass `input_signature=[*batches.element_spec, tf.TensorSpec([], tf.float32)]`.",
    ],
    explanation="The graph now leaves the sizes open and takes the rate as a tensor, so every call "
    "fits it. Before, each width and each Python float was a constant of a graph of its own.",
)


def make_train_epoch(step: Answer) -> Callable[[Dataset], Any]:
    def train_epoch(batches: Dataset) -> list[float]:
        losses = []
        for images, labels in batches:
            loss = step(images, labels)
            losses.append(loss.numpy())
        return losses

    return train_epoch


_DEEP = (49, 16, 16, 16)
# A loop over a dataset sets up its `reduce` in each epoch, which can cost a dozen eager steps.
_TIMED_STEPS = 100
_LONG_EPOCH = 300


def _step(seed: int) -> Answer:
    network = Network(seed, _DEEP)

    def step(images: tf.Tensor, labels: tf.Tensor) -> tf.Tensor:
        return network.train(images, labels)

    return step


def _train_epoch(make: Answer, step: Answer) -> Answer:
    train_epoch = make(step)
    if not callable(train_epoch):
        raise reading.Unusable("It should return the function `train_epoch`, without calling it.")
    return train_epoch


# For the check under way, by the id of the function that made each. XLA takes so long to compile
# that doing it for every trial would leave no time for the trials.
_warmed_up: dict[int, Answer] = {}


def _three_epochs(answer: Answer, rng: Rng) -> Iterator[Seen]:
    _warmed_up.clear()
    seed, batch_size = int(rng.integers(2**32)), int(rng.integers(9, 20))
    short, twin, calls = int(rng.integers(2, 8)), _step(seed), Calls("step")
    train_epoch = _train_epoch(answer, calls.counted(_step(seed)))
    first = int(rng.integers(3, 6)) * batch_size + short
    losses, expected = [], []
    for count in (first, first + 3 * batch_size, 2 * batch_size):
        batches = thumbnails(rng, count, batch_size)
        expected += [twin(*batch) for batch in batches]
        losses += list(as_losses(train_epoch(batches), "batch"))
        if count == first:  # it may prepare as it likes
            calls.eager = calls.traced = 0
        if len(losses) != len(expected):
            break
        guard.checkpoint()
    seen = Seen(np.array(losses), np.array(expected), calls, "batch", 0, " after the first epoch")
    # Only a compiled loop is quick enough for this, so its losses are counted and not compared.
    if not wrong_losses(seen) and not not_compiled(seen):
        count = len(as_losses(train_epoch(batches.take(1).repeat(_LONG_EPOCH)), "batch"))
        if count != _LONG_EPOCH:
            raise reading.Unusable(f"It gave {count} losses for an epoch of {_LONG_EPOCH} batches.")
    yield seen


def _time_compiled_epoch(make: Answer, rng: Rng) -> float:
    batches = thumbnails(rng, _TIMED_STEPS * 8, 8)
    if id(make) not in _warmed_up:
        step = Calls("step").counted(_step(int(rng.integers(2**32))))
        _warmed_up[id(make)] = _train_epoch(make, step)
        timing.stopwatch(lambda: _warmed_up[id(make)](thumbnails(rng, 2 * 8, 8)))  # compiles
    train_epoch = _warmed_up[id(make)]
    return timing.stopwatch(lambda: train_epoch(batches))


COMPILE_LOOP = Exercise(
    id="compile_loop",
    title="Compile the loop",
    starter=make_train_epoch,
    workload=_three_epochs,
    correctness=[SAME_LOSSES],
    efficiency=[
        Criterion("Later calls run `step` compiled, with no new trace", not_compiled, points=0),
        SpeedTarget(
            "An epoch is at least 2× as fast as the starter's",
            _time_compiled_epoch,
            speedup=2,
            evidence=runs_eagerly,
            points=2,
        ),
    ],
    points=1,
    picture=how_it_ran,
    hints=[
        "Inside a graph, `loss` is a placeholder for a value to come. It has no `.numpy()`, and a "
        "Python list would collect that one placeholder.",
        "Either keep the list outside the compiled part, or use the graph's own list, "
        "`tf.TensorArray`. Create the `tf.function` once, not in every epoch.",
        "Decorate `train_epoch`. Start from `tf.TensorArray(tf.float32, 0, dynamic_size=True)`, "
        "do `losses = losses.write(losses.size(), loss)`, and return `losses.stack()`.",
    ],
    explanation="A step is dozens of tiny ops, and Python spent longer launching each than it took "
    "to run. A graph is launched once, and is built once for all the epochs.",
)
