"""Parsing small records a batch at a time."""

import functools

import numpy as np
import tensorflow as tf

from tfdata_course import data
from tfdata_course.diagnosis import work
from tfdata_course.diagnosis.findings import Fault, Finding
from tfdata_course.grading import criteria, delivery, views
from tfdata_course.grading.exercise import Answer, Criterion, Exercise, Rng, SpeedTarget
from tfdata_course.grading.pictures import Points
from tfdata_course.grading.scratch import scratch_folder, write_records
from tfdata_course.grading.tracking import STRANGER, Examples, Run
from tfdata_course.grading.workloads import Dataset, awkward_sizes, for_each
from tfdata_course.measure import layout, reading, timing
from tfdata_course.measure.stages import Stage

_SPEEDUP = 2
_COLUMNS = [f"hour_{hour}" for hour in range(24)]
_TIMED_RECORDS, _TIMED_BATCH_SIZE = 12_000, 256
_LOOPS = {"While", "StatelessWhile", "MapDefun"}

_WRONG_COLUMNS = Fault(
    "wrong-columns",
    "A row is not its record's `columns`, in that order.",
    why="The model would take one hour's temperature for another's.",
    look="What decides the order of the fields that you stack, and along which axis?",
)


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


def _sizes_and_widths(rng: Rng) -> list[tuple[int, ...]]:
    """`(records, batch size, columns)`. The file of less than a batch is read for one column."""
    sizes = awkward_sizes(60, 200)(rng)[1:]
    widths = [int(rng.integers(20, 24)), 5, 1, len(_COLUMNS)]
    return [(*size, width) for size, width in zip(sizes, widths, strict=True)]


@for_each(_sizes_and_widths)
def _record_files(answer: Answer, rng: Rng, count: int, batch_size: int, width: int) -> Run:
    days, months, records = _days()
    hours = rng.permutation(len(_COLUMNS))[:width]
    # Leaving hours out can make two days equal.
    distinct = np.unique(days[:, hours], axis=0, return_index=True)[1]
    chosen = rng.choice(distinct, count, replace=False)
    chosen[-1] = chosen[0]  # two records can be equal
    examples = Examples(days[chosen][:, hours], months[chosen])
    with scratch_folder() as folder:
        path = write_records(folder / "days.tfrecord", (records[day] for day in chosen))
        dataset = answer(path, [_COLUMNS[hour] for hour in hours], batch_size)
        return examples.follow(dataset, batch_size)


def _wrong_types(run: Run) -> Finding | None:
    for row in map(np.asarray, run.epochs[0].features[:1]):
        if row.dtype != np.float32:
            return delivery.WRONG_TYPE.found(
                f"The temperatures should be float32, and are {row.dtype}."
            )
    return delivery.wrong_types(run)


def _wrong_columns(run: Run) -> Finding | None:
    epoch, due = run.epochs[0], run.examples.features[0]
    if not (wrong := epoch.ids.count(STRANGER)):
        return None
    row = np.asarray(epoch.features[0])
    evidence = f"{wrong} of {len(epoch.ids)} rows are those of no record."
    if row.shape != due.shape:
        evidence = f"A row should have shape {due.shape}, and has {row.shape}."
    elif np.array_equal(np.sort(row), np.sort(due)) and not np.array_equal(row, due):
        evidence = "The first row has the right temperatures, in another order."
    return _WRONG_COLUMNS.found(evidence)


def _first_epoch(function: Answer, rng: Rng) -> float:
    records = _days()[2]
    chosen = rng.choice(len(records), _TIMED_RECORDS)
    with scratch_folder() as folder:
        path = write_records(folder / "days.tfrecord", (records[day] for day in chosen))
        return timing.time_first_epoch(
            lambda: reading.with_threads(function(path, list(_COLUMNS), _TIMED_BATCH_SIZE), 2)
        )


def _takes_single_records(stage: Stage) -> bool:
    if batch := layout.last_batch(stage.inputs[0]):
        return bool(batch.arguments.get("batch_size") == 1)
    specs = tf.nest.flatten(stage.inputs[0].dataset.element_spec)
    scalars = any(isinstance(spec, tf.TensorSpec) and spec.shape.rank == 0 for spec in specs)
    return scalars and bool(stage.find("tfrecord"))


def _work_per_record(run: Run, parsers_only: bool = False) -> Finding | None:
    """The learner writes the parser, so its calls are counted from what each `map` is fed."""
    count = len(run.examples)
    for stage in run.pipeline.find("map"):
        if parsers_only and not any(op.startswith("Parse") for op in stage.ops):
            continue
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


_TYPES = Criterion("Temperatures are float32 and months int64", _wrong_types, picture=views.nothing)
_COLUMNS_AS_NAMED = Criterion(
    "The columns are as named, in order", _wrong_columns, picture=_first_rows
).after(_wrong_types)

PARSE_BY_BATCH = Exercise(
    id="parse_by_batch",
    title="A parser called too often",
    starter=parsed_batches,
    workload=_record_files,
    correctness=[
        _TYPES,
        _COLUMNS_AS_NAMED,
        *(criterion.after(_COLUMNS_AS_NAMED.rule) for criterion in criteria.DELIVERS_IN_ORDER),
    ],
    efficiency=[
        Criterion(
            "Records are not parsed one at a time",
            functools.partial(_work_per_record, parsers_only=True),
            points=0,
        ),
        SpeedTarget(
            f"The first epoch is {_SPEEDUP}× as fast as the starter's",
            _first_epoch,
            _SPEEDUP,
            evidence=_work_per_record,
            points=2,
        ),
    ],
    # The rows say nothing about speed.
    picture=lambda run: None if _work_per_record(run) else _first_rows(run),
    peek=True,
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
