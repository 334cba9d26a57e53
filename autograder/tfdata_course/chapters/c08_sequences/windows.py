"""Cutting a time series into windows, and splitting it so that the future stays unseen."""

import functools
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import tensorflow as tf

from tfdata_course import data
from tfdata_course.diagnosis import splits
from tfdata_course.diagnosis.findings import Fault, Finding
from tfdata_course.grading import criteria, shuffling
from tfdata_course.grading.exercise import Answer, Criterion, Exercise, Rng
from tfdata_course.grading.parts import in_both_orders, on_both, on_training
from tfdata_course.grading.pictures import Points
from tfdata_course.grading.tracking import STRANGER, Examples, Run
from tfdata_course.grading.workloads import Dataset, for_each
from tfdata_course.measure import reading

_temperatures = functools.cache(data.seattle_temperatures)
_MANY = 400  # windows, which show a buffer of three quarters

_BROKEN_WINDOW = Fault(
    "broken-window",
    "A window is not `history` hours and then the next `horizon`.",
    why="The model would learn a different task from the one it will be given.",
    look="How long is each window, what order are its hours in, and where do you cut it in two?",
)
_WRONG_WINDOWS = Fault(
    "wrong-windows",
    "These are not the windows that were asked for.",
    why="Missing ones waste data, and extra ones change what training or the score means.",
    look="Work out by hand where the first, the second and the last window should start.",
)


class _Series:
    """A stretch of Seattle's year. A trace added to each reading tells which hour it is."""

    def __init__(self, rng: Rng, hours: int, history: int, horizon: int) -> None:
        start = rng.integers(len(_temperatures()) - hours)
        trace = np.linspace(0, 0.09, hours)  # readings are 0.1 apart
        values = _temperatures()[start : start + hours].astype(float).round(1) + trace
        values = (values - values[hours // 2]).astype(np.float32)  # so that one is exactly 0
        self._hours = {value: hour for hour, value in enumerate(values.tolist())}
        self.history, self.horizon = history, horizon
        self.dataset = Dataset.from_tensor_slices(values)

    def follow(self, name: str, ds: Dataset, starts: range, batch_size: int, epochs: int) -> Run:
        """A window is known by its first hour. `pairs` are epoch 1's `(past, future)`, as hours."""
        examples = Examples(np.array(starts, np.int64), np.zeros(len(starts), np.int64))
        limit = 5 * len(self._hours)
        passes = [list(map(self._pairs, reading.read_epoch(ds, limit))) for _ in range(epochs)]
        traced = [examples.epoch(map(_first_hours, batches)) for batches in passes]
        pairs = [pair for batch in passes[0] for pair in batch]
        facts = {"name": name, "pairs": pairs, "history": self.history, "horizon": self.horizon}
        return examples.run(traced, batch_size, ds, **facts)

    def _pairs(self, batch: Any) -> list[tuple[list[int], list[int]]]:
        parts = batch if isinstance(batch, tuple) else ()
        if len(parts) != 2 or any(not isinstance(p, np.ndarray) or p.ndim != 2 for p in parts):
            raise reading.Unusable(
                "Each element should be `(past, future)`, with shapes `(batch, history)` and "
                "`(batch, horizon)`."
            )
        if len(parts[0]) != len(parts[1]) or not parts[0].size:
            shapes = f"{parts[0].shape} and {parts[1].shape}"
            raise reading.Unusable(f"A batch has shapes {shapes}. Which axis did you slice?")
        past, future = (
            [[self._hours.get(value, STRANGER) for value in row] for row in part.tolist()]
            for part in parts
        )
        return list(zip(past, future, strict=True))


def _first_hours(batch: list[tuple[list[int], list[int]]]) -> tuple[np.ndarray, np.ndarray]:
    return np.array([past[0] for past, _ in batch], np.int64), np.zeros(len(batch), np.int64)


def _spell(hours: list[int]) -> str:
    if STRANGER in hours:
        return "values that are not in the series"
    shown = [*hours[:3], "…", hours[-1]] if len(hours) > 4 else hours
    return f"hours [{', '.join(map(str, shown))}]"


def _broken_window(seen: Run) -> Finding | None:
    for past, future in seen.facts.pairs:
        whole = list(range(past[0], past[0] + seen.facts.history + seen.facts.horizon))
        if STRANGER in past or (past, future) != (
            whole[: seen.facts.history],
            whole[seen.facts.history :],
        ):
            return _BROKEN_WINDOW.found(
                f"With `history={seen.facts.history}` and `horizon={seen.facts.horizon}`, one has "
                f"{_spell(past)} as its past and {_spell(future)} as its future."
            )
    return None


def _wrong_windows(seen: Run) -> Finding | None:
    due = seen.examples.features.tolist()
    for epoch in seen.epochs:
        if (starts := sorted(map(int, epoch.features))) != due:
            return _WRONG_WINDOWS.found(
                f"{seen.facts.name} should have {len(due)} windows, starting at {_spell(due)}. "
                f"It has {len(starts)}, starting at {_spell(starts)}."
            )
    return None


def _cells(rows: list[list[int]]) -> tuple[list[int], list[int]]:
    """Each known hour, and the number of the row that it is in."""
    cells = [(hour, n) for n, row in enumerate(rows, 1) for hour in row if hour != STRANGER]
    return [hour for hour, _ in cells], [number for _, number in cells]


def forecast_windows(
    series: Dataset, history: int, horizon: int, shift: int, batch_size: int
) -> Dataset:
    # Return batches of (past, future), one pair for each complete window.
    raise NotImplementedError


def _shapes(rng: Rng) -> list[tuple[int, ...]]:
    """`(history, horizon, shift, windows, hours left over, batch size)`."""
    history, size, wide = rng.integers([7, 5, 331], [13, 9, 340]).tolist()
    return [
        (history, 4, 3, 3 * size + 2, 2, size),  # one hour short of another window
        (history + 1, 1, 1, 3 * size + 1, 0, size),
        (history, 3, wide, 26, 9, size),  # most of a year, with gaps between the windows
        (1, 5, 4, 2 * size + 2, 0, size + 1),  # the last window and the last batch just fit
        (history, 2, 2, 1, 0, size),
    ]


@for_each(_shapes)
def _stretches(
    answer: Answer,
    rng: Rng,
    history: int,
    horizon: int,
    shift: int,
    count: int,
    spare: int,
    batch_size: int,
) -> Run:
    starts = range(0, count * shift, shift)
    series = _Series(rng, starts[-1] + history + horizon + spare, history, horizon)
    dataset = answer(series.dataset, history, horizon, shift, batch_size)
    return series.follow(f"With `shift={shift}`, an epoch", dataset, starts, batch_size, 2)


def _window_starts(seen: Run) -> Points:
    due = seen.examples.features.tolist()
    came = [sorted(map(int, epoch.features)) for epoch in seen.epochs]
    yours = next((starts for starts in came if starts != due), due)
    odd = min(set(due) ^ set(yours), default=due[0])
    near = [[hour for hour in starts if abs(hour - odd) < 40] for starts in (due, yours)]
    return Points(
        "Where windows start, around the first difference. Top: as asked. Bottom: yours.",
        {"asked for": (near[0], [1] * len(near[0])), "yours": (near[1], [0] * len(near[1]))},
        "hour of the series",
        "",
    )


_RIGHT_WINDOWS = Criterion(
    "There is a window every `shift` hours", _wrong_windows, picture=_window_starts
).after(_broken_window)


def _first_windows(seen: Run) -> Points:
    return Points(
        "The hours in your first windows.",
        {
            "past": _cells([past for past, _ in seen.facts.pairs[:8]]),
            "future": _cells([future for _, future in seen.facts.pairs[:8]]),
        },
        "hour of the series",
        "window",
    )


FORECAST_WINDOWS = Exercise(
    id="forecast_windows",
    title="From a series to examples",
    starter=forecast_windows,
    workload=_stretches,
    correctness=[
        Criterion("Each future follows straight on from its past", _broken_window),
        _RIGHT_WINDOWS,
        criteria.FULL_BATCHES,
        criteria.ORDER_KEPT,
    ],
    picture=_first_windows,
    peek=True,
    hints=[
        "Make one long window that holds both the past and the future, and cut it in two later. "
        "How long is it, and what should happen to an incomplete one at the end?",
        "Each element of `window` is a small dataset, not a tensor. Batching that small dataset "
        "by its full length gives one tensor, and `flat_map` joins the results.",
        "`window(size, shift=shift, drop_remainder=True)`, `flat_map(lambda w: w.batch(size))`, "
        "a `map` that slices at `history`, then `batch`.",
    ],
    explanation="Past and future come from one window, so they cannot slip apart. The first "
    "`batch` gathers hours into a window, and the second gathers windows into a batch.",
)


def split_windows(
    series: Dataset, windows: Answer, cut: int, history: int, horizon: int, batch_size: int
) -> tuple[Dataset, Dataset]:
    ds = windows(series).shuffle(10_000, seed=0, reshuffle_each_iteration=False)
    training = ds.take(cut).shuffle(cut).batch(batch_size)
    validation = ds.skip(cut).batch(batch_size)
    return training, validation


@dataclass(frozen=True)
class _Split:
    training: Run
    validation: Run

    def hours(self) -> tuple[set[int], set[int]]:
        """The hours that training sees, and those that validation has to forecast."""
        trained = {hour for past, future in self.training.facts.pairs for hour in past + future}
        forecast = {hour for _, future in self.validation.facts.pairs for hour in future}
        return trained - {STRANGER}, forecast - {STRANGER}


def _window_maker(history: int, horizon: int) -> Answer:
    """It gathers all the windows at once, which is much quicker than `window`."""
    size = history + horizon

    @tf.autograph.experimental.do_not_convert
    def gather(hours: tf.Tensor) -> Dataset:
        starts = tf.range(tf.maximum(tf.shape(hours)[0] - size + 1, 0))
        rows = tf.gather(hours, starts[:, None] + tf.range(size))
        return Dataset.from_tensor_slices((rows[:, :history], rows[:, history:]))

    def windows(series: Dataset) -> Dataset:
        return series.batch(len(_temperatures())).flat_map(gather)

    return windows


def _cuts(rng: Rng) -> list[tuple[int, ...]]:
    """`(training windows, validation windows, horizon, batch size)`. The second fits exactly."""
    size, horizon, many = rng.integers([7, 3, _MANY], [12, 8, _MANY + 40]).tolist()
    return [
        (8 * size + 3, 3 * size + 2, horizon, size),
        (4 * size, 2 * size, 1, size),
        (many, 40, horizon + 1, size + 20),
    ]


@for_each(in_both_orders(_cuts))
def _splits(
    answer: Answer,
    rng: Rng,
    trained: int,
    validated: int,
    horizon: int,
    batch_size: int,
    validation_first: bool,
) -> _Split:
    history = int(rng.integers(9, 16))
    cut = trained + history + horizon - 1
    series = _Series(rng, cut + validated + horizon - 1, history, horizon)
    windows = _window_maker(history, horizon)
    returned = answer(series.dataset, windows, cut, history, horizon, batch_size)
    training, validation = reading.require_two(returned, "training, validation")
    sides = [
        ("training", training, range(trained)),
        ("validation", validation, range(cut - history, cut - history + validated)),
    ]
    runs = {
        name: series.follow(f"With `cut={cut}`, {name}", dataset, starts, batch_size, 2)
        for name, dataset, starts in (sides[::-1] if validation_first else sides)
    }
    if trained >= _MANY:
        year = Dataset.from_tensor_slices(_temperatures())
        cut = len(year) - horizon - 1
        returned = answer(year, windows, cut, history, horizon, batch_size)
        large, _ = reading.require_two(returned, "training, validation")
        shuffling.add_large_build(runs["training"], large, cut - history - horizon + 1)
    return _Split(**runs)


def _future_seen(seen: _Split) -> Finding | None:
    trained, forecast = seen.hours()
    if not (leaked := trained & forecast):
        return None
    return splits.WINDOW_OVERLAP_LEAK.found(
        f"{len(leaked)} of the {len(forecast)} hours that validation has to forecast are also in "
        "a training window."
    )


def _who_sees_which_hour(seen: _Split) -> Points:
    trained, forecast = seen.hours()
    return Points(
        "Bottom: hours in a training window. Top: hours that validation has to forecast. "
        "No hour should have a mark in both rows.",
        {
            "trained on": (sorted(trained), [0] * len(trained)),
            "to be forecast": (sorted(forecast), [1] * len(forecast)),
        },
        "hour of the series",
        "",
    )


def _two_orders(seen: Run) -> Points:
    return Points(
        "The order of your training windows in two epochs. A fresh shuffle fills the square.",
        {f"epoch {n}": (np.arange(len(e.ids)), e.features) for n, e in enumerate(seen.epochs, 1)},
        "position in the epoch",
        "first hour of the window",
    )


_WINDOWS_WHOLE = on_both(
    Criterion("Every window is in one piece", _broken_window, picture=_first_windows)
)
_NO_LEAK = Criterion("No hour to be forecast is ever trained on", _future_seen).after(
    _WINDOWS_WHOLE.rule
)
# Windows have no classes, which the usual picture shows.
_NEW_BATCHES = replace(criteria.NEW_BATCH_MATES, picture=_two_orders)

LEAKY_WINDOWS = Exercise(
    id="leaky_windows",
    title="A forecaster that has seen the future",
    starter=split_windows,
    workload=_splits,
    correctness=[
        _WINDOWS_WHOLE,
        _NO_LEAK,
        *(
            criterion.after(_NO_LEAK.rule)
            for criterion in (
                _RIGHT_WINDOWS.on(
                    lambda s: [s.training], "Training has every window before the cut"
                ),
                _RIGHT_WINDOWS.on(
                    lambda s: [s.validation], "Validation has every forecast from the cut on"
                ),
                criteria.ORDER_KEPT.on(lambda s: [s.validation], "Validation is in order of time"),
                on_both(criteria.FULL_BATCHES),
                on_training(_NEW_BATCHES),
                on_training(criteria.FULLY_SHUFFLED),
            )
        ),
    ],
    peek=True,
    picture=_who_sees_which_hour,
    points=3,
    hints=[
        "No window is on both sides, but an hour is in many windows. What could you split so that "
        "each hour falls on one side only?",
        "Cut `series` with `take` and `skip`, and call `windows` on each part. The first "
        "validation forecast is for hour `cut`: at which hour does that window begin?",
        "Training is `windows(series.take(cut))`, shuffled. Validation is "
        "`windows(series.skip(cut - history))`.",
    ],
    explanation="Training ends before the first hour that is scored. Validation may look back "
    "across the cut, as a real forecaster would: those hours are its inputs, never its answers.",
)
