"""Where Keras's epochs begin and end, seen from inside a real `fit`."""

import operator
from typing import Any

import keras

from tfdata_course.diagnosis import sources
from tfdata_course.diagnosis.findings import Fault, Finding
from tfdata_course.grading import criteria, views, workloads
from tfdata_course.grading.exercise import Answer, Criterion, Exercise, Rng
from tfdata_course.grading.tracking import Run
from tfdata_course.grading.workloads import Dataset, awkward_sizes, for_each
from tfdata_course.measure import guard, reading

_EPOCHS = 3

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


@for_each(lambda rng: awkward_sizes(150, 300)(rng)[1:3])
def _fitted(answer: Answer, rng: Rng, count: int, batch_size: int) -> Run:
    examples = workloads.fashion(rng, count)
    # As with records in a file, the dataset cannot tell its own length.
    unsized = examples.dataset.filter(lambda image, label: True)
    dataset, steps = _dataset_and_steps(answer(unsized, count, batch_size))
    limit = 2 * _EPOCHS * count // batch_size
    # `fit` cannot be cancelled, so a pipeline that hangs must do it here.
    examples.epoch(reading.read_first(dataset, limit))
    epochs, announced = _fit(dataset, steps, limit)
    traced = [examples.epoch(batches) for batches in epochs]
    return examples.run(traced, batch_size, dataset, announced_steps=announced)


def _uneven_epochs(fit: Run) -> Finding | None:
    taken = [len(epoch.sizes) for epoch in fit.epochs]
    if min(taken) < max(taken):
        return sources.RAN_OUT_OF_DATA.found(
            f"Keras expected {fit.facts.announced_steps} steps an epoch, and its epochs had "
            f"{', '.join(map(str, taken))}."
        )
    return criteria.EVERY_EXAMPLE_ONCE.rule(fit)


def _length_unknown(fit: Run) -> Finding | None:
    taken = len(fit.epochs[0].sizes)
    if fit.facts.announced_steps == taken:
        return None
    expected = (
        "no figure" if fit.facts.announced_steps is None else f"{fit.facts.announced_steps:,}"
    )
    return _LENGTH_UNKNOWN.found(f"An epoch took {taken} steps, and Keras was given {expected}.")


RAN_OUT_OF_DATA = Exercise(
    id="ran_out_of_data",
    title="Every other epoch is empty",
    starter=fit_inputs,
    workload=_fitted,
    correctness=[
        Criterion("Each epoch of `fit` holds every example once", _uneven_epochs),
        criteria.LABELS_MATCH,
        criteria.FULL_BATCHES,
        criteria.NEW_ORDER,
    ],
    efficiency=[Criterion("Keras knows in advance how long an epoch is", _length_unknown)],
    picture=views.examples_by_epoch,
    hints=[
        "Given `steps_per_epoch`, Keras does not rewind after that many steps. "
        "Count the batches in one pass: how many are left for the second epoch?",
        "An epoch of `fit` must end exactly where a pass ends, so the short last batch counts as "
        "a step. And something has to start the next pass.",
        "Round the division up and add `repeat()` after `batch`. Or return `None` for the steps, "
        "and declare the length with `tf.data.experimental.assert_cardinality`.",
    ],
    explanation="Keras's idea of an epoch and the dataset's idea of a pass now agree to the batch. "
    "One step too few or too many, and the two drift further apart with every epoch.",
)
