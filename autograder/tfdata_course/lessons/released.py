"""Helpers that both measure and draw. Only lessons saved from earlier releases call them."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any

import tensorflow as tf

from tfdata_course.lessons.draw import caching, intervals, parallel_map, python_batching
from tfdata_course.lessons.racing import race
from tfdata_course.lessons.training import fresh_classifier

Build = Callable[[int], Iterable[Any]]
Loaders = Mapping[str, Callable[[], Iterable[Any]]]


def _read(loader: Iterable[Any]) -> None:
    for _ in loader:
        pass


def learning_curves(loaders: Loaders, epochs: int) -> None:
    curves: dict[str, list[float]] = {name: [] for name in loaders}
    for name, start in loaders.items():
        model = fresh_classifier()
        for _ in range(epochs):
            for batch in start():
                model.step(*batch)
            curves[name].append(model.accuracy())
    python_batching.accuracies(curves)


def epoch_times(loaders: Loaders, rounds: int = 3) -> None:
    intervals.epoch_times(race(lambda start: _read(start()), loaders, rounds))


def epochs_of(ds: tf.data.Dataset, epochs: int = 3, count: int = 6) -> None:
    caching.first_images([list(ds.as_numpy_iterator()) for _ in range(epochs)], count)


def worker_sweep(builders: Mapping[str, Build], workers: Sequence[int]) -> None:
    sweeps = {name: {calls: build(calls) for calls in workers} for name, build in builders.items()}
    parallel_map.speed_ups({name: race(_read, sweep, 3) for name, sweep in sweeps.items()})


def batch_size_sweep(
    builders: Mapping[str, Build], step: Callable[..., object], sizes: Sequence[int]
) -> None:
    rates = {}
    for name, build in builders.items():
        examples = sum(len(labels) for _, labels in build(max(sizes)))
        seconds = race(_read, {size: build(size) for size in sizes}, 3)
        rates[name] = {size: examples / times for size, times in seconds.items()}
    seconds = race(lambda batch: step(*batch), {size: next(iter(build(size))) for size in sizes})
    parallel_map.rates(rates, {size: size / times for size, times in seconds.items()})
