"""A seeded sample of the mutants. benchmarks/mutants.py checks them all."""

import random

import pytest

from tests.answers.mutants import mutants_of, reasons
from tests.answers.mutation import mutations
from tfdata_course import catalog

MUTANTS = [mutant for name in catalog.chapter_names() for mutant in mutants_of(name)]
# A mutant can loop for ever, or start servers that it never reaches; the benchmark can restart.
SAFE = [m for m in MUTANTS if not m.exercise.timed and m.exercise.id != "service_epoch"]


@pytest.mark.parametrize("mutant", random.Random(0).sample(SAFE, 40), ids=str)
def test_a_mutant_passes_only_with_a_recorded_reason(mutant):
    expected = bool(mutant.reason)
    assert any(mutant.survives(seed) == expected for seed in (0, 1)), mutant.source


def test_every_reason_is_for_a_mutant_that_exists():
    assert reasons().keys() - set(map(str, MUTANTS)) == set()


def test_each_kind_of_change_is_made():
    source = "ds = xs.shuffle(n)\nds = ds.batch(4).map(lambda x: tf.cast(x < 1.0, tf.int32))"
    made = {name: mutated for _, name, mutated in mutations(source)}
    assert made["swap shuffle and batch"].startswith("ds = xs.batch(4)\nds = ds.shuffle(n).map(")
    assert made["swap batch and map"].endswith("tf.int32)).batch(4)")
    assert made["drop shuffle"].startswith("ds = xs\n")
    assert ".batch(4).batch(4).map(" in made["repeat batch"]
    assert ".shuffle(n * 3 // 4)" in made["shrink shuffle to 3/4"]
    assert ".batch(4, drop_remainder=True)" in made["flag batch drop_remainder=True"]
    assert "x < 0.8" in made["shift 1.0 to 0.8"]
    assert "x <= 1.0" in made["compare Lt to LtE"]
    assert "tf.int64" in made["dtype int32 to int64"]
