"""Closing an iterator can take as long as its pass did, so no timing may include it."""

import time

import pytest
import tensorflow as tf

import tfdata_course as course
from tfdata_course.lessons import race
from tfdata_course.measure import timing

HOUR = 3600


@pytest.fixture
def closings(monkeypatch):
    """Each closing puts the clock on by an hour."""
    closed, clock = [], time.perf_counter
    kind = type(iter(tf.data.Dataset.range(1)))
    monkeypatch.setattr(kind, "__del__", lambda _: closed.append(1), raising=False)
    monkeypatch.setattr(time, "perf_counter", lambda: clock() + HOUR * len(closed))
    return closed


def numbers():
    return tf.data.Dataset.range(5)


TIMINGS = {
    "a check": lambda: [timing.time_first_epoch(numbers)],
    "race": lambda: race(list, {"a": numbers()}, rounds=2)["a"],
    "compare": lambda: [
        epoch.seconds.value
        for entry in course.compare({"a": numbers, "b": numbers}, rounds=2).values()
        for epoch in (entry.first, entry.later)
    ],
}


@pytest.mark.parametrize("name", TIMINGS)
def test_the_iterator_is_closed_but_not_timed(name, closings):
    assert max(TIMINGS[name]()) < 60
    assert closings
