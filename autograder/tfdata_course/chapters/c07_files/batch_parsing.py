"""Parsing small records a batch at a time."""

import functools

import numpy as np
import tensorflow as tf

from tfdata_course import data
from tfdata_course.diagnosis import work
from tfdata_course.diagnosis.findings import Finding
from tfdata_course.grading import criteria
from tfdata_course.grading.exercise import Answer, Exercise, Rng, SpeedTarget
from tfdata_course.grading.pictures import Points
from tfdata_course.grading.scratch import scratch_folder, write_records
from tfdata_course.grading.tracking import Examples, Run
from tfdata_course.grading.workloads import Dataset, awkward_sizes, for_each
from tfdata_course.measure import reading, timing
from tfdata_course.measure.stages import Stage

_SPEEDUP = 2
_COLUMNS = [f"hour_{hour}" for hour in range(24)]
_TIMED_RECORDS, _TIMED_BATCH_SIZE = 7000, 256
_LOOPS = {"While", "StatelessWhile", "MapDefun"}


def parsed_batches(path: str, columns: list[str], batch_size: int) -> Dataset:
    schema = {name: tf.io.FixedLenFeature([], tf.float32) for name in columns}
    schema["month"] = tf.io.FixedLenFeature([], tf.int64)

    def parse(record: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
        fields = tf.io.parse_single_example(record, schema)
        return tf.stack([fields[name] for name in columns]), fields["month"]

    return tf.data.TFRecordDataset(path).map(parse).batch(batch_size)


@functools.cache
def _days() -> tuple[np.ndarray, np.ndarray, list[bytes]]:
    """Distinct 24-hour stretches of Seattle's year, their months, and their records."""
    stretches = np.lib.stride_tricks.sliding_window_view(data.seattle_temperatures(), 24)[::2]
    days, positions = np.unique(stretches, axis=0, return_index=True)
    starts = np.datetime64("2010-01-01T00") + 2 * positions
    months = starts.astype("datetime64[M]").astype(np.int64) % 12 + 1
    example, records = tf.train.Example(), []
    values = [example.features.feature[name].float_list.value for name in _COLUMNS]
    for day, month in zip(days.tolist(), months.tolist(), strict=True):
        for value, temperature in zip(values, day, strict=True):
            value[:] = [temperature]
        example.features.feature["month"].int64_list.value[:] = [month]
        records.append(example.SerializeToString())
    return days, months, records


@for_each(lambda rng: awkward_sizes(60, 200)(rng)[1:])
def _record_files(answer: Answer, rng: Rng, count: int, batch_size: int) -> Run:
    days, months, records = _days()
    chosen = rng.choice(len(days), count, replace=False)
    hours = np.sort(rng.choice(24, rng.integers(20, 24), replace=False))
    # Leaving hours out can make two days equal.
    chosen = chosen[np.sort(np.unique(days[chosen][:, hours], axis=0, return_index=True)[1])]
    examples = Examples(days[chosen][:, hours], months[chosen])
    with scratch_folder() as folder:
        path = write_records(folder / "days.tfrecord", (records[day] for day in chosen))
        dataset = answer(path, [_COLUMNS[hour] for hour in hours], batch_size)
        return examples.follow(dataset, batch_size)


def _first_epoch(function: Answer, rng: Rng) -> float:
    records = _days()[2]
    chosen = rng.choice(len(records), _TIMED_RECORDS)
    with scratch_folder() as folder:
        path = write_records(folder / "days.tfrecord", (records[day] for day in chosen))
        return timing.time_first_epoch(
            lambda: reading.with_threads(function(path, list(_COLUMNS), _TIMED_BATCH_SIZE), 2)
        )


def _takes_single_records(stage: Stage) -> bool:
    specs = tf.nest.flatten(stage.inputs[0].dataset.element_spec)
    return any(isinstance(spec, tf.TensorSpec) and spec.shape.rank == 0 for spec in specs)


def _work_per_record(run: Run) -> Finding | None:
    """The learner writes the parser, so its calls are counted from what each `map` is fed."""
    count = len(run.examples)
    for stage in run.pipeline.find("map"):
        if _takes_single_records(stage):
            return work.called_per_example("map", count, count)
        if stage.ops & _LOOPS:
            return work.UNVECTORIZED_MAP.found(
                "Your `map` is given whole batches, but then loops inside each one."
            )
    return None


def _first_rows(run: Run) -> Points | None:
    rows = [np.ravel(row) for row in run.epochs[0].features[:1]]
    if not rows or rows[0].dtype.kind != "f":
        return None
    due = run.examples.features[0]
    return Points(
        "The first record of the file, and the first row that your pipeline gave.",
        {"in the file": (np.arange(len(due)), due), "yours": (np.arange(len(rows[0])), rows[0])},
        "column",
        "°F",
        joined=True,
    )


PARSE_BY_BATCH = Exercise(
    id="parse_by_batch",
    title="A parser called too often",
    starter=parsed_batches,
    workload=_record_files,
    correctness=criteria.DELIVERS_IN_ORDER,
    efficiency=[
        SpeedTarget(
            f"The first epoch is {_SPEEDUP}× as fast as the starter's",
            _first_epoch,
            _SPEEDUP,
            evidence=_work_per_record,
            points=2,
        )
    ],
    picture=_first_rows,
    hints=[
        "Each call of `parse` makes two dozen tensors that hold one number each. "
        "A record is only a string until then: does it have to be parsed before it is batched?",
        "`tf.io.parse_example` takes a vector of records and the same schema, and gives a vector "
        "for each field. What shape do you get by stacking those vectors?",
        "Batch first, parse with `parse_example`, and stack with `axis=1`.",
    ],
    explanation="The same bytes are read, but the cost of making a call and its tensors is paid "
    "once a batch. Each field arrives as a column, which is why the stacking axis had to change.",
)
