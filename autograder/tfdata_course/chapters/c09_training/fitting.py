"""Where Keras's epochs begin and end, seen from inside a real `fit`."""

import itertools
import math
import operator
from dataclasses import replace
from typing import Any

import keras

from tfdata_course.diagnosis import sources
from tfdata_course.diagnosis.findings import Fault, Finding
from tfdata_course.grading import criteria, streams, views, workloads
from tfdata_course.grading.exercise import Answer, Criterion, Exercise, Rng
from tfdata_course.grading.pictures import Bars
from tfdata_course.grading.tracking import Run
from tfdata_course.grading.workloads import Dataset, awkward_sizes, for_each
from tfdata_course.measure import guard, reading

_EPOCHS = 3
_LATE_EPOCH = 1001

_STEPS_MISCOUNTED = Fault(
    "steps-miscounted",
    "An epoch of `fit` does not end where a pass does.",
    why="Each epoch then misses examples or repeats some, and starts further from a pass's start.",
    look="How many batches does one pass make, with a short last one and without?",
)
_SHORT_BATCH_EARLY = Fault(
    "short-batch-early",
    "The short batch does not come last.",
    why="The task asks for full batches until the examples run out.",
    look="Which stage moves whole batches, after `batch` has made them?",
)
_LENGTH_UNKNOWN = Fault(
    "epoch-length-unknown",
    "Keras does not know how long an epoch is.",
    why="It finds out by running into the end, and until then its progress bar is no use.",
    look="Keras asks `steps_per_epoch` first, and then the dataset's `cardinality()`.",
    severity="warning",
)


def fit_inputs(examples: Dataset, num_examples: int, batch_size: int) -> tuple[Dataset, int]:
    ds = examples.shuffle(num_examples).batch(batch_size)
    steps_per_epoch = num_examples // batch_size
    return ds, steps_per_epoch


def _fit(dataset: Dataset, steps: int | None, limit: int) -> tuple[list[list[Any]], int | None]:
    """The batches that a model is given in each epoch, and how many Keras expected."""
    epochs: list[list[Any]] = []

    class Recorder(keras.Model):
        def train_step(self, batch: Any) -> dict[str, float]:
            if len(epochs[-1]) == limit:
                raise guard.Runaway("endless", f"One epoch was still going after {limit} steps.")
            epochs[-1].append(reading.to_numpy(batch))
            return {"loss": 0.0}

    model = Recorder()
    model.compile(optimizer=None, run_eagerly=True, jit_compile=False)
    marker = keras.callbacks.LambdaCallback(on_epoch_begin=lambda *_: epochs.append([]))
    history = model.fit(
        dataset, epochs=_EPOCHS, steps_per_epoch=steps, callbacks=[marker], shuffle=False, verbose=0
    )
    return epochs, history.params["steps"]


def _dataset_and_steps(returned: object) -> tuple[Dataset, int | None]:
    dataset, steps = reading.require_two(returned, "dataset, steps_per_epoch")
    reading.require_dataset(dataset)
    try:
        return dataset, None if steps is None else operator.index(steps)
    except TypeError:
        message = f"`steps_per_epoch` should be an `int` or `None`, not `{steps!r}`."
        raise reading.Unusable(message) from None


@for_each(awkward_sizes(60, 130))
def _fitted(answer: Answer, rng: Rng, count: int, batch_size: int) -> Run:
    examples = workloads.fashion(rng, count)
    # As with records in a file, the dataset cannot tell its own length.
    unsized = examples.dataset.filter(lambda image, label: True)
    limit = 2 * _EPOCHS * math.ceil(count / batch_size)
    # `fit` cannot be cancelled, so a pipeline that hangs must do it here, in a copy.
    copy, _ = _dataset_and_steps(answer(unsized, count, batch_size))
    examples.epoch(reading.read_first(copy, limit))
    dataset, steps = _dataset_and_steps(answer(unsized, count, batch_size))
    epochs, announced = _fit(dataset, steps, limit)
    traced = [examples.epoch(batches) for batches in epochs]
    return examples.run(traced, batch_size, dataset, steps=steps, announced_steps=announced)


def _uneven_epochs(fit: Run) -> Finding | None:
    taken = [len(epoch.sizes) for epoch in fit.epochs]
    if min(taken) < max(taken):
        return sources.RAN_OUT_OF_DATA.found(
            f"Keras expected {fit.facts.announced_steps} steps an epoch, and its epochs had "
            f"{', '.join(map(str, taken))}."
        )
    finding, count = criteria.EVERY_EXAMPLE_ONCE.rule(fit), len(fit.examples)
    if finding and fit.facts.steps not in (None, math.ceil(count / fit.batch_size)):
        return _STEPS_MISCOUNTED.found(
            f"For {count} examples in batches of {fit.batch_size}, you gave "
            f"`steps_per_epoch={fit.facts.steps}`. {finding.evidence}"
        )
    return finding


def _runs_out_later(fit: Run) -> Finding | None:
    """Keras rewinds after each epoch if it has no `steps`, and at the end of a known length."""
    steps, pipeline = fit.facts.steps, fit.pipeline
    if not steps or _uneven_epochs(fit):
        return None
    if (length := int(pipeline.dataset.cardinality())) >= 0:
        evidence = f"It ends after {length:,} batches, part-way through an epoch of {steps}."
        return sources.RAN_OUT_OF_DATA.found(evidence) if length % steps else None
    if ends := streams.will_end(pipeline):
        return ends
    # Where the stages cannot tell, read on, in the case whose epochs are cheapest.
    if pipeline.length is None and steps == 1:
        late = pipeline.dataset.skip(_LATE_EPOCH - 1)
        if not reading.read_first(late, 1):
            return sources.RAN_OUT_OF_DATA.found(f"Nothing is left for epoch {_LATE_EPOCH:,}.")
    return None


def _short_batch_early(fit: Run) -> Finding | None:
    if _uneven_epochs(fit) or criteria.FULL_BATCHES.rule(fit):
        return None
    for number, epoch in enumerate(fit.epochs, 1):
        if min(epoch.sizes[:-1], default=fit.batch_size) < fit.batch_size:
            return _SHORT_BATCH_EARLY.found(f"In epoch {number}, a full batch came after it.")
    return None


def _pairs_of_epochs(fit: Run) -> list[Run]:
    """None for less than a batch, which could come twice in one order by chance."""
    pairs = itertools.combinations(fit.epochs, 2) if len(fit.examples) > fit.batch_size else []
    return [replace(fit, epochs=list(pair)) for pair in pairs]


def _length_unknown(fit: Run) -> Finding | None:
    taken = len(fit.epochs[0].sizes)
    if fit.facts.announced_steps == taken:
        return None
    expected = (
        "no figure" if fit.facts.announced_steps is None else f"{fit.facts.announced_steps:,}"
    )
    return _LENGTH_UNKNOWN.found(f"An epoch took {taken} steps, and Keras was given {expected}.")


def _examples_in_each_epoch(fit: Run) -> Bars:
    uneven = len({len(epoch.sizes) for epoch in fit.epochs}) > 1
    whole = not criteria.EVERY_EXAMPLE_ONCE.rule(fit)
    return views.examples_by_epoch(fit) if uneven or whole else views.times_delivered(fit)


RAN_OUT_OF_DATA = Exercise(
    id="ran_out_of_data",
    title="Every other epoch is empty",
    starter=fit_inputs,
    workload=_fitted,
    correctness=[
        Criterion("Each epoch of `fit` holds every example once", _uneven_epochs),
        Criterion("That holds for any number of epochs", _runs_out_later, picture=views.nothing),
        criteria.LABELS_MATCH,
        criteria.FULL_BATCHES,
        Criterion("Only the last batch is short", _short_batch_early, picture=views.batch_sizes),
        criteria.NEW_ORDER.on(_pairs_of_epochs).after(lambda fit: streams.replays(fit.pipeline)),
    ],
    efficiency=[
        Criterion(
            "Keras knows in advance how long an epoch is", _length_unknown, picture=views.nothing
        )
    ],
    picture=_examples_in_each_epoch,
    peek=True,
    hints=[
        "Given `steps_per_epoch`, Keras does not rewind after that many steps. "
        "Count the batches in one pass: how many are left for the second epoch?",
        "An epoch of `fit` must end exactly where a pass ends, so the short last batch counts as "
        "a step. And something has to start the next pass.",
        "Round the division up and add `repeat()` after `batch`. Or return `None` for the steps, "
        "and begin with `examples.apply(tf.data.experimental.assert_cardinality(num_examples))`.",
    ],
    explanation="Keras's idea of an epoch and the dataset's idea of a pass now agree to the batch. "
    "One step too few or too many, and the two drift further apart with every epoch.",
)
