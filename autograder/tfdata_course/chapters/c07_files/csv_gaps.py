"""A CSV reader that hides its errors, and loses every row with a gap."""

import csv

import numpy as np
import tensorflow as tf

from tfdata_course import data
from tfdata_course.diagnosis.findings import Fault, Finding
from tfdata_course.grading import criteria, delivery
from tfdata_course.grading.exercise import Answer, Criterion, Exercise, Rng
from tfdata_course.grading.pictures import Bars
from tfdata_course.grading.scratch import scratch_folder
from tfdata_course.grading.tracking import STRANGER, Examples, Run
from tfdata_course.grading.workloads import Dataset, awkward_sizes, for_each
from tfdata_course.measure import reading

_SPECIES, _ISLAND, _MEASURES, _SEX = 0, 1, range(2, 6), 6
_GAPS = ("NA", "")

_WRONG_FILL = Fault(
    "wrong-fill",
    "A gap was not filled with its column's value.",
    why="A penguin of zero grams is an outlier, and one `nan` makes the whole loss `nan`.",
    look="What does the parser put in a field that is missing, and where do you tell it so?",
)
_WRONG_MEASURES = Fault(
    "wrong-measures",
    "The measurements are not those in the file.",
    why="The model would train on something other than what was measured.",
    look="Which fields do you take, and do they pass through a narrower type or any rounding?",
)


def penguin_batches(path: str, fill: list[float], batch_size: int) -> Dataset:
    def parse(line: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
        fields = tf.io.decode_csv(line, ["", "", 0.0, 0.0, 0.0, 0.0, "", 0])
        return tf.stack(fields[2:6]), fields[0]

    ds = tf.data.TextLineDataset(path).map(parse)
    ds = ds.ignore_errors()  # it kept crashing on some of the lines
    return ds.batch(batch_size)


def _has_gap(table: Run, row: int) -> bool:
    return any(table.facts.rows[row][column] in _GAPS for column in _MEASURES)


def _field_notes(rng: Rng, count: int) -> tuple[list[str], list[list[str]]]:
    """The header and real rows. The first `count` have both kinds of gap, alone and together."""
    with (data.FILES / "penguins.csv").open(newline="", encoding="utf-8") as file:
        header, *rows = csv.reader(file)
    rows = [rows[index] for index in rng.permutation(len(rows))]
    unmeasured, side_by_side, *others = rng.permutation(count)
    for column, gap in zip(_MEASURES, ("", "", "NA", ""), strict=True):
        rows[unmeasured][column], rows[side_by_side][column] = "NA", gap
    rows[side_by_side][_MEASURES[-1]] = "3333"
    for turn, index in enumerate(others[: max(8, count // 5)]):
        rows[index][_MEASURES[turn % 4]] = _GAPS[turn // 4 % 2]
    for index in rng.permutation(count)[:4]:
        rows[index][_ISLAND] += ", north shore"
    rows[others[0]][_SPECIES] += ", banded"
    rows[others[1]][_SEX] = "female, probably"
    for index, gap in zip(rng.permutation(count), _GAPS, strict=False):
        rows[index][_SEX] = gap
    return header, rows


def _filled(row: list[str], fill: list[float]) -> tuple[float, ...]:
    cells = zip(_MEASURES, fill, strict=True)
    return tuple(value if row[column] in _GAPS else float(row[column]) for column, value in cells)


@for_each(awkward_sizes(80, 280))
def _tables(answer: Answer, rng: Rng, count: int, batch_size: int) -> Run:
    header, rows = _field_notes(rng, count)
    # Near each column's mean, and never equal to a value in the file.
    fill = [
        round(round(mean * rng.uniform(0.95, 1.05), 1) + 0.0517, 4) for mean in (44, 17, 201, 4202)
    ]
    if count % batch_size == 0:
        fill[1:3] = 0.0, -1.0  # as people mark a gap
    by_measures: dict[tuple[float, ...], list[str]] = {}
    for row in rows:
        if len(by_measures) < count:
            by_measures.setdefault(_filled(row, fill), row)
    rows = list(by_measures.values())
    if count > 2 * batch_size:  # two penguins can measure the same, side by side or far apart
        rows[-2:] = rows[-3], rows[0]
    species = np.array([row[0].encode() for row in rows], object)
    examples = Examples(np.array([_filled(row, fill) for row in rows], np.float32), species)
    with scratch_folder() as folder:
        path = folder / "field notes.csv"
        with path.open("w", newline="", encoding="utf-8") as file:
            csv.writer(file).writerows([header, *rows])
        run = examples.follow(answer(str(path), fill, batch_size), batch_size, rows=rows)
    for measures in map(np.asarray, run.epochs[0].features[:1]):
        if measures.dtype != np.float32 or measures.shape != (4,):
            seen = f"{measures.dtype.name} with shape {measures.shape}"
            raise reading.Unusable(f"A penguin should be four float32 values, not {seen}.")
    return run


def _wrong_fill(table: Run) -> Finding | None:
    epoch, due = table.epochs[0], table.examples.features
    if len(epoch.ids) != len(due):
        return None
    wrong = [row for row, seen in enumerate(epoch.features) if not np.array_equal(seen, due[row])]
    complete = [row for row in wrong if not _has_gap(table, row)]
    if not wrong or (complete and STRANGER not in epoch.ids):  # or they are only out of order
        return None
    fault, wrong = (_WRONG_MEASURES, complete) if complete else (_WRONG_FILL, wrong)
    expected, seen = (", ".join(f"{v:g}" for v in rows[wrong[0]]) for rows in (due, epoch.features))
    cells = ",".join(table.facts.rows[wrong[0]][column] for column in _MEASURES)
    return fault.found(
        f"{len(wrong)} rows are affected. `{cells}` should give [{expected}], and gave [{seen}]."
    )


def _rows_lost(table: Run) -> Finding | None:
    came, rows = len(table.epochs[0].ids), len(table.facts.rows)
    if came < rows:
        return delivery.MISSING_EXAMPLES.found(
            f"The file has {rows} penguins, and {came} came out."
        )
    # To the general rule, a wrongly filled row looks like a row from nowhere.
    return None if _wrong_fill(table) else delivery.not_every_example_once(table)


def _fate_of_rows(table: Run) -> Bars:
    arrived = set(table.epochs[0].ids)
    fates = {
        f"{kind}: {fate}": sum(
            _has_gap(table, row) == gap and (row in arrived) == came
            for row in range(len(table.examples))
        )
        for kind, gap in (("complete", False), ("with a gap", True))
        for fate, came in (("arrived", True), ("lost or wrong", False))
    }
    return Bars("What became of the rows of the file.", fates, "rows")


CSV_MISSING_VALUES = Exercise(
    id="csv_missing_values",
    title="The penguins that went missing",
    starter=penguin_batches,
    workload=_tables,
    correctness=[
        Criterion("Every penguin comes once", _rows_lost),
        Criterion("The measurements are the file's, with gaps filled from `fill`", _wrong_fill),
        criteria.LABELS_MATCH.after(_wrong_fill),
        criteria.FULL_BATCHES,
        criteria.ORDER_KEPT.after(_wrong_fill),
    ],
    picture=_fate_of_rows,
    peek=True,
    hints=[
        "`ignore_errors` throws away every line that fails to parse. Which lines are those? "
        "One kind should go, and the other should not.",
        "The list given to `decode_csv` sets each column's type, and also the value for a missing "
        "field. The parser takes only an empty field as missing, unless you name another marker.",
        'Skip one line, put `*fill` in place of the four zeros, pass `na_value="NA"`, and delete '
        "`ignore_errors`.",
    ],
    explanation="The header is skipped on purpose, and a gap is now a value the parser expects. "
    "With `ignore_errors` gone, a line that is really broken will stop the run and say so.",
)
