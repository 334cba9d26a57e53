import numpy as np
import pytest
import tensorflow as tf

from tfdata_course import simulation
from tfdata_course.chapters.c04_prefetch import feeding
from tfdata_course.lessons.watching import SlowStage, Watched, watch


def test_loading_alone_leaves_out_what_a_step_hides():
    assert feeding.loading_alone([(0, 2), (1, 4), (5, 6)], [(3, 7)]) == 3


@pytest.mark.parametrize("seed", range(20))
def test_schedule_respects_its_depth_and_gains_from_more(seed):
    rng = np.random.default_rng(seed)
    loads, steps = rng.uniform(0.1, 9, (2, 15))
    runs = [simulation.schedule(loads, steps, depth) for depth in range(6)]
    totals = [run[1][-1][1] for run in runs]
    assert totals[0] == pytest.approx(loads.sum() + steps.sum())
    assert totals == sorted(totals, reverse=True)
    assert totals[-1] > max(loads.sum(), steps.sum())
    for depth, (load_spans, step_spans) in enumerate(runs):
        just_before_the_end = [(start, end - 1e-9) for start, end in step_spans]
        assert feeding.most_batches_ahead(load_spans, just_before_the_end) <= depth


def test_waiting_share_keeps_the_first_batch_apart():
    run = Watched(0, [], [(10, 11), (13, 14)])
    assert run.waits == [(0, 10), (11, 13)]
    assert run.waiting_share == 0.5


def test_slow_stage_changes_nothing_and_takes_its_delays_in_turn():
    stage, seen = SlowStage([0, 0.03]), []
    dataset = tf.data.Dataset.from_tensor_slices(([1, 2, 3, 4], [5, 6, 7, 8])).map(stage)
    watch(dataset, lambda batch: None, stage)
    run = watch(dataset, lambda batch: seen.append(tuple(map(int, batch))), stage)
    assert seen == [(1, 5), (2, 6), (3, 7), (4, 8)]
    assert len(run.loads) == 4
    assert all(end - start > 0.025 for start, end in run.loads[1::2])


def test_queued_execution_is_switched_off_again_after_an_error():
    with pytest.raises(KeyError), simulation.queued_execution():
        assert not tf.config.experimental.get_synchronous_execution()
        raise KeyError
    assert tf.config.experimental.get_synchronous_execution()
