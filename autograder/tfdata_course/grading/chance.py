"""Tests of what a task says about chance. Each accuses a right answer once in 10**9 uses.

A check makes fewer than a thousand, which keeps it under one false alarm in a million.
"""

import math
from collections.abc import Sequence

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import bdtr, bdtrc, chdtr, chdtrc, ndtri

_ALARM = 1e-9
_SIGMAS = -float(ndtri(_ALARM / 20))  # with room for the normal curve being an approximation


def wrong_share(hits: ArrayLike, probability: float) -> bool:
    """Independent trials came true too often or too seldom. 4,000 tell 0.4 from a half."""
    count, trials = np.count_nonzero(hits), np.size(hits)
    tails = bdtr(count, trials, probability), bdtrc(count - 1, trials, probability)
    return bool(trials and min(tails) < _ALARM / 2)


def too_even(tosses: np.ndarray, size: int) -> bool:
    """Each row's groups of `size` fair tosses stay too close to half heads, as a quota would.

    Twelve groups of 90 or more show an exact half.
    """
    heads = tosses[:, : tosses.shape[1] // size * size].reshape(-1, size).sum(1)
    fewest = np.minimum(heads, size - heads).min(initial=size // 2)
    return bool(fewest and (1 - 2 * bdtr(fewest - 1, size, 0.5)) ** len(heads) < _ALARM)


def not_uniform(values: ArrayLike, low: float, high: float) -> bool:
    """By the Dvoretzky-Kiefer-Wolfowitz bound. 4,000 values show a gap of 0.07 between the
    cumulative distributions. It holds for a sample without replacement too."""
    shares = (np.sort(np.ravel(values)) - low) / (high - low)
    if not (count := len(shares)):
        return False
    gap = np.abs(shares - (np.arange(count) + 0.5) / count).max() - 0.5 / count
    return bool(not gap <= math.sqrt(math.log(2 / _ALARM) / (2 * count)))


def unequal(counts: Sequence[int]) -> bool:
    """Outcomes that should be equally likely are not, by chi-square. Each needs 50 chances."""
    expected = sum(counts) / len(counts)
    if expected < 50:
        return False
    spread = sum((count - expected) ** 2 for count in counts) / expected
    return bool(chdtrc(len(counts) - 1, spread) < _ALARM / 20)


def correlation(first: ArrayLike, second: ArrayLike) -> float:
    """Of two bounded series, such as ranks or draws: 0 unless chance cannot explain it."""
    pair = np.array([np.ravel(first), np.ravel(second)], float)
    if pair.shape[1] < 2 or not np.ptp(pair, axis=1).all():
        return 0.0
    value = float(np.corrcoef(pair)[0, 1])
    return value if abs(value) * math.sqrt(pair.shape[1] - 1) > _SIGMAS else 0.0


def _spread_of_means(order: np.ndarray, sizes: Sequence[int]) -> tuple[int, float]:
    """Of a permutation's consecutive groups: the degrees of freedom, and chi-square."""
    groups = [group for group in np.split(order, np.cumsum(sizes)[:-1]) if len(group)]
    mean = order.mean()
    spread = sum(len(group) * (group.mean() - mean) ** 2 for group in groups)
    return len(groups) - 1, spread and spread / order.var()


def groups_differ(order: np.ndarray, sizes: Sequence[int]) -> bool:
    """Consecutive groups of a permutation have means too far apart."""
    freedom, spread = _spread_of_means(order, sizes)
    return bool(freedom and chdtrc(freedom, spread) < _ALARM / 20)


def groups_alike(order: np.ndarray, sizes: Sequence[int]) -> bool:
    """Their means are too close together. Those of a few groups can be equal by chance."""
    freedom, spread = _spread_of_means(order, sizes)
    return bool(freedom >= 15 and chdtr(freedom, spread) < _ALARM / 20)


def short_reach(orders: Sequence[np.ndarray]) -> int | None:
    """The buffer that would explain these permutations of `range(n)`, if a full one cannot.

    A buffer of k moves nothing more than k - 1 places earlier. A uniform shuffle does the same
    with probability k/(k+1) · k/(k+2) ··· k/n. Two epochs of 400 show a buffer of three quarters.
    """
    size = 1 + max(int((order - np.arange(len(order))).max(initial=0)) for order in orders)
    odds = sum(np.log(size / np.arange(size + 1, len(order) + 1)).sum() for order in orders)
    return size if odds < math.log(_ALARM) else None
