"""Each test of chance lets the true distribution through, and rejects its nearest neighbour."""

import itertools
import math

import numpy as np
import pytest

from tfdata_course.grading import chance


def buffered_shuffle(rng, count, size):
    buffer, order = list(range(size)), []
    for incoming in [*range(size, count), *[None] * size]:
        order.append(buffer.pop(rng.integers(len(buffer))))
        buffer += [] if incoming is None else [incoming]
    return np.array(order)


@pytest.mark.parametrize("seed", range(20))
def test_only_the_wrong_distribution_is_accused(seed):
    rng = np.random.default_rng(seed)
    draws, others = rng.uniform(-1, 1, (2, 4000))
    assert not chance.wrong_share(draws < 0, 0.5)
    assert chance.wrong_share(draws < -0.2, 0.5) and chance.wrong_share(draws < 0.2, 0.5)
    assert not chance.not_uniform(draws, -1, 1)
    assert chance.not_uniform(0.8 * draws, -1, 1) and chance.not_uniform(draws + others, -2, 2)
    assert chance.correlation(draws, others) == 0
    assert chance.correlation(draws, others + draws / 4) > 0.15


@pytest.mark.parametrize("seed", range(20))
def test_a_three_quarter_buffer_is_told_from_a_full_one(seed):
    rng = np.random.default_rng(seed)
    assert chance.short_reach([buffered_shuffle(rng, 400, 400) for _ in "12"]) is None
    assert 270 < chance.short_reach([buffered_shuffle(rng, 400, 300) for _ in "12"]) <= 300


@pytest.mark.parametrize("alarm", [0.01, 0.1, 0.5])
def test_the_reach_test_keeps_its_false_alarm_rate_over_every_permutation(monkeypatch, alarm):
    monkeypatch.setattr(chance, "_ALARM", alarm)
    orders = map(np.array, itertools.permutations(range(6)))
    accused = sum(chance.short_reach([order]) is not None for order in orders)
    assert 0 < accused <= alarm * math.factorial(6)


@pytest.mark.parametrize("seed", range(20))
def test_batches_from_a_half_buffer_differ_in_any_order(seed):
    rng, sizes = np.random.default_rng(seed), [20] * 60
    assert not chance.groups_differ(rng.permutation(1200), sizes)
    batches = rng.permutation(buffered_shuffle(rng, 1200, 600).reshape(60, 20))
    assert chance.groups_differ(batches.ravel(), sizes)


def test_too_little_to_judge_is_not_accused_and_nan_is():
    assert not chance.wrong_share([], 0.5) and not chance.not_uniform([], 0, 1)
    assert chance.correlation([1], [1]) == chance.correlation([1, 1], [1, 2]) == 0
    assert chance.not_uniform([0.5, np.nan], 0, 1)


@pytest.mark.parametrize("seed", range(20))
def test_only_a_quota_is_too_even(seed):
    rng = np.random.default_rng(seed)
    tosses = rng.integers(2, size=(12, 91))
    assert not any(chance.too_even(tosses, size) for size in range(2, 129))
    assert chance.too_even(rng.permuted(np.tile(np.arange(91) % 2, (12, 1)), axis=1), 91)
    sizes = [12] * 33
    assert not chance.groups_alike(rng.permutation(396), sizes)
    assert chance.groups_alike(
        rng.permuted(np.arange(396).reshape(12, 33), axis=1).T.ravel(), sizes
    )


@pytest.mark.parametrize("seed", range(20))
def test_only_unequal_odds_are_accused(seed):
    rng, odds = np.random.default_rng(seed), np.tile([4, 6], 12) / 120
    assert not chance.unequal(rng.multinomial(6000, np.full(24, 1 / 24)).tolist())
    assert chance.unequal(rng.multinomial(6000, odds).tolist())
    assert not chance.unequal([40, 0])
