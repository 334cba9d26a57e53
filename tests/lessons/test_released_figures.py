"""A learner's copy of an earlier lesson passes single timings, or has a helper do the measuring."""

import numpy as np
import pytest
import tensorflow as tf
from tfdata_course.display.lessons import (
    caching,
    capstone,
    files,
    first_pipeline,
    parallel_map,
    python_batching,
    sequences,
    shuffling,
    training,
)

from tfdata_course.display import style


def batches(size):
    examples = np.zeros((16, 28, 28), np.float32), np.zeros(16, np.int64)
    return tf.data.Dataset.from_tensor_slices(examples).batch(size)


CALLS = {
    "learning_curves": lambda: python_batching.learning_curves({"a": lambda: batches(8)}, epochs=2),
    "speed_ups": lambda: python_batching.speed_ups({"a": 1.9, "b": 0.9}),
    "epoch_times": lambda: first_pipeline.epoch_times({"a": lambda: batches(8)}),
    "buffer_trade_off": lambda: shuffling.buffer_trade_off([1, 9], {"a": [1, 2], "b": [3, 4]}),
    "worker_sweep": lambda: parallel_map.worker_sweep({"a": batches}, workers=[1, 2]),
    "batch_size_sweep": lambda: parallel_map.batch_size_sweep({"a": batches}, lambda *_: 0, [2, 8]),
    "epochs_of": lambda: caching.epochs_of(batches(8).unbatch()),
    "cached epochs": lambda: caching.epoch_times({"a": [0.4, 0.1], "b": [0.4, 0.4]}),
    "cache ladder": lambda: caching.ladder({"off": {"a": 9, "b": 20}, "on": {"a": 15, "b": 20}}),
    "shard_sweep": lambda: files.shard_sweep({1: 0.5, 4: 0.2}),
    "model_time": lambda: sequences.model_time({"a": 0.5}),
    "step_times": lambda: training.step_times({"small": {"eager": 0.02, "compiled": 0.001}}),
    "durations": lambda: capstone.durations({"read": 1.5, "+ decode": 2.0}),
    "capstone ladder": lambda: capstone.ladder({"a": (2.0, 2.0), "b": (0.6, 0.2)}, 0.1),
}


@pytest.mark.parametrize("name", CALLS)
def test_it_still_draws_one_figure(name, monkeypatch):
    shown = []
    monkeypatch.setattr(style, "display", lambda bundle, **_: shown.append(bundle))
    CALLS[name]()
    assert ["image/png" in bundle for bundle in shown] == [True]
