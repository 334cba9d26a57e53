"""The stopping rule, on simulated timings."""

import dataclasses

import numpy as np
import pytest

from tests.answers.c05_parallel_map import autotune
from tfdata_course.chapters.c05_parallel_map import PARALLEL_MAP
from tfdata_course.grading import stopping_rule
from tfdata_course.grading.runner import run


def simulate(rng, true_ratio, noise, evidence_against, busy=False):
    ratios = []
    while len(ratios) < stopping_rule.MAX_PAIRS:
        # Heavy tails, as when another program wakes up for a moment.
        ratios.append(true_ratio * np.exp(noise * rng.standard_t(3)))
        state = stopping_rule.decide(ratios, 2.0, evidence_against, lambda: busy)
        if state != "undecided":
            return state
    return "undecided"


@pytest.mark.parametrize("noise", [0.02, 0.2, 0.6])
def test_noise_never_fails_a_right_answer_or_passes_a_slow_one(noise):
    rng = np.random.default_rng(0)
    assert "not met" not in {simulate(rng, 2.6, noise, False) for _ in range(200)}
    assert "met" not in {simulate(rng, 1.1, noise, True) for _ in range(200)}


def test_a_steady_clock_overrules_the_evidence():
    rng = np.random.default_rng(0)
    assert simulate(rng, 6, 0.05, evidence_against=True) == "met"
    assert simulate(rng, 0.8, 0.05, evidence_against=False, busy=True) == "not met"


def test_two_pairs_settle_only_a_clear_case():
    def decide(ratios, evidence_against):
        return stopping_rule.decide(ratios, 2.0, evidence_against, lambda: False)

    assert decide([3.9, 4.0], False) == "met"
    assert decide([1.0, 1.02], True) == "not met"
    assert decide([3.0, 4.0], False) == decide([1.0, 1.5], True) == "undecided"


def test_a_near_miss_fails_only_on_a_quiet_machine():
    rng = np.random.default_rng(0)
    assert simulate(rng, 1.7, 0.02, False, busy=False) == "not met"
    assert simulate(rng, 1.7, 0.02, False, busy=True) == "undecided"


def test_a_target_that_needs_more_cores_says_so_and_holds_its_points():
    target = dataclasses.replace(PARALLEL_MAP.efficiency[-1], min_cores=10_000)
    result = run(dataclasses.replace(PARALLEL_MAP, efficiency=[target]), autotune)
    assert (result.status, result.score) == ("inconclusive", PARALLEL_MAP.points)
    assert "needs 10000 cores" in result.findings[0].message
