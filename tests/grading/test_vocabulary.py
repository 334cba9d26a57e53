"""The shared pieces that exercises are made of."""

import dataclasses
import sys
import tempfile
import time

import numpy as np
import pytest
import tensorflow as tf

import tfdata_course as course
from tests.answers import spoilers
from tfdata_course import kit
from tfdata_course.grading import parts, scratch, streams
from tfdata_course.grading.pictures import Bars
from tfdata_course.grading.runner import run
from tfdata_course.measure import guard, machine
from tfdata_course.measure.stages import Stage

FAULT = course.Fault("odd", "It is odd.", why="", look="")


def batched(examples, batch_size):
    raise NotImplementedError


@kit.for_each(kit.awkward_sizes(40, 80))
def workload(answer, rng, count, batch_size):
    examples = kit.fashion(rng, count)
    return examples.follow(answer(examples.dataset, batch_size), batch_size, count=count)


EXERCISE = course.Exercise(
    id="batched",
    title="Batch",
    starter=batched,
    workload=workload,
    correctness=kit.DELIVERS_IN_ORDER,
    hints=["Batch."],
    picture=kit.batch_makeup,
    peek=True,
)


def codes(result):
    return [finding.code for finding in result.findings]


@pytest.mark.parametrize("seed", range(50))
def test_every_seed_has_the_boundary_sizes(seed):
    sizes = kit.awkward_sizes(40, 80)(np.random.default_rng(seed))
    assert sizes[0] == sizes[1]
    assert {0, 1} < {count % batch_size for count, batch_size in sizes}
    assert any(count < batch_size for count, batch_size in sizes)


@pytest.mark.parametrize("combine", [parts.on_both, parts.on_training, lambda c: c.after(print)])
def test_a_combined_criterion_keeps_its_points(combine):
    assert combine(course.Criterion("Even", print, points=3)).points == 3


def test_a_criterion_on_parts_draws_the_part_that_fails():
    even = course.Criterion("Even", lambda n: FAULT.found("") if n % 2 else None, picture=str)
    assert even.on(list).picture([2, 5, 4]) == "5"


def test_the_picture_is_of_the_criterion_and_the_case_that_failed():
    result = run(EXERCISE, lambda examples, size: examples.batch(2))
    assert result.picture.caption == "The size of each batch."
    small = course.Criterion(
        "Large",
        lambda seen: FAULT.found("") if seen.facts.count < seen.batch_size else None,
        picture=lambda seen: Bars("", {"over": seen.facts.count - seen.batch_size}, ""),
    )
    exercise = dataclasses.replace(EXERCISE, efficiency=[small])
    assert run(exercise, lambda examples, size: examples.batch(size)).picture.values == {"over": -2}


def test_a_peek_fails_only_an_answer_that_needs_whole_passes():
    assert run(EXERCISE, lambda examples, size: examples.cache().batch(size)).status == "passed"

    def resumes(examples, size):
        return spoilers.position_kept(examples.batch(size))

    assert codes(run(EXERCISE, resumes)) == ["needs-whole-pass"]
    assert run(dataclasses.replace(EXERCISE, peek=False), resumes).status == "passed"


def test_an_order_kept_by_luck_is_not_kept():
    def lucky(examples, size):
        return examples.batch(size).take(1000).map(lambda *batch: batch, 2, deterministic=False)

    assert codes(run(EXERCISE, lucky)) == ["order-changed"]


def test_a_reshaped_example_is_not_the_example():
    def flattened(examples, size):
        return examples.map(lambda image, label: (tf.reshape(image, [-1]), label)).batch(size)

    assert "foreign-examples" in codes(run(EXERCISE, flattened))


def test_a_trial_counts_the_answers_own_call():
    def slow_to_build(examples, size):
        time.sleep(0.2)
        return examples.batch(size)

    assert workload.trial(20, 5)(slow_to_build, np.random.default_rng(0)) >= 0.2


def test_starting_a_device_is_not_charged_to_the_answer(monkeypatch):
    events = []
    supervised = guard.supervised
    monkeypatch.setattr(machine, "start_devices", lambda: events.append("devices"))
    monkeypatch.setattr(guard, "supervised", lambda *a: events.append("limits") or supervised(*a))
    run(EXERCISE, batched)
    assert events == ["devices", "limits"]


@pytest.mark.parametrize("user", ["Jose", "José"])
def test_scratch_files_have_an_ascii_path_on_windows(monkeypatch, tmp_path, user):
    for name in (user, "Public"):
        (tmp_path / name).mkdir()
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path / user))
    monkeypatch.setenv("PUBLIC", str(tmp_path / "Public"))
    with scratch.scratch_folder() as folder:
        assert "é" in folder.name
    monkeypatch.setattr(sys, "platform", "win32")
    with scratch.scratch_folder() as folder:
        assert str(folder.relative_to(tmp_path)).isascii() and " " in folder.name


ROWS = tf.data.Dataset.range(6).filter(lambda row: row > 0)


@pytest.mark.parametrize(
    "build",
    [
        lambda count: ROWS.repeat(count),
        lambda count: ROWS.repeat().take(count),
        lambda count: ROWS.interleave(lambda _: ROWS.repeat(count)),
        lambda count: ROWS.choose_from_datasets([ROWS.repeat(count)], ROWS.repeat()),
    ],
)
def test_a_long_stream_is_told_from_an_endless_one(build):
    assert streams.will_end(Stage(build(100).batch(2)))
    assert not streams.will_end(Stage(build(-1).batch(2)))


@pytest.mark.slow
def test_the_guides_timed_exercise_works_as_printed(monkeypatch, pytestconfig):
    monkeypatch.setattr("tfdata_course.api.exercises._registered", {})
    guide = (pytestconfig.rootpath / "docs" / "writing-an-exercise.md").read_text("utf-8")
    (source,) = (block for block in guide.split("```") if "course.register(" in block)
    exec(source.removeprefix("python"), {})
    right = course.check("invert_once", lambda ds, invert, n: ds.map(invert).cache().batch(n))
    assert right.status in ("passed", "inconclusive")
    wasteful = course.check("invert_once", lambda ds, invert, n: ds.map(invert).batch(n).take(99))
    assert (wasteful.status, codes(wasteful)) == ("partial", ["again"])


def test_copies_of_a_pair_are_each_due_once():
    examples = kit.Examples(np.array([[1], [2], [1]]), np.array([5, 6, 5]))
    assert examples.read(examples.dataset.batch(2)).ids == [0, 1, 2]
    assert examples.read(examples.dataset.take(2).batch(2)).ids == [0, 1]
    with pytest.raises(ValueError, match="equal labels"):
        kit.Examples(np.array([[1], [1]]), np.array([5, 6]))


def test_an_exercise_is_still_read_with_tuning_when_its_speed_target_is_taken_away():
    target = course.SpeedTarget("Fast", workload.trial(40, 8), 2)
    timed = dataclasses.replace(EXERCISE, efficiency=[target])
    assert not EXERCISE.optimised
    assert dataclasses.replace(timed, efficiency=[]).optimised
