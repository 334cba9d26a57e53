"""Answers that end on another device, and sharing one with another kernel."""

import os
import subprocess
import sys
import threading

import pytest
import tensorflow as tf

import tfdata_course as course
from tfdata_course.measure import reading

SCRIPT = """
import sys
import tfdata_course as course
course.setup()
import tensorflow as tf

cpu = tf.config.list_physical_devices("CPU")[0]
tf.config.set_logical_device_configuration(cpu, [tf.config.LogicalDeviceConfiguration()] * 2)

from tfdata_course import catalog
from tfdata_course.chapters import exercises_of, reference_answer

def moved(value):
    if isinstance(value, tf.data.Dataset):
        return value.apply(tf.data.experimental.prefetch_to_device(sys.argv[1]))
    return tuple(map(moved, value)) if isinstance(value, tuple) else value

wrong = []
for entry in list(catalog.entries().values())[:: int(sys.argv[2])]:
    starter = exercises_of(entry.chapter)[entry.id].starter
    returned = str(starter.__annotations__["return"])
    if "Dataset" in returned and "Callable[[" not in returned and entry.id not in sys.argv[3:]:
        answer = reference_answer(entry.id)
        result = course.check(entry.id, lambda *inputs: moved(answer(*inputs)))
        wrong += [entry.id] * (result.status not in ("passed", "inconclusive"))
sys.exit(", ".join(wrong) or None)
"""
needs_gpu = pytest.mark.skipif(not tf.config.list_physical_devices("GPU"), reason="no GPU")
# There it is a mistake: a second buffer breaks the budget, and TensorFlow cannot shard across it.
OTHERWISE = ["absorb_bursts", "choose_shard_policy"]


@pytest.mark.slow
@pytest.mark.parametrize(
    "device", ["/CPU:1", pytest.param("/GPU:0", marks=[pytest.mark.gpu, needs_gpu])]
)
def test_a_reference_answer_may_end_in_prefetch_to_device(device, pytestconfig):
    every = 1 if os.getenv("ALL_ANSWERS") or "GPU" in device else 3
    command = [sys.executable, "-c", SCRIPT, device, str(every), *OTHERWISE]
    done = subprocess.run(command, cwd=pytestconfig.rootpath, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
    assert done.stdout.count("Checked on") >= (40 if every == 1 else 12)


def test_a_checks_threads_reach_the_stages_before_the_copy():
    together = threading.Barrier(16, timeout=30)

    def meet(_):
        return tf.numpy_function(lambda: together.wait() >= 0, [], tf.bool)

    ds = tf.data.Dataset.range(16).map(meet, num_parallel_calls=16)
    moved = ds.apply(tf.data.experimental.prefetch_to_device("/CPU:0"))
    assert reading.read_epoch(reading.with_threads(moved), 17) == [True] * 16


@pytest.mark.parametrize(("before", "after"), [(None, "true"), ("false", "false")])
def test_gpu_memory_grows_on_demand_unless_the_user_says_not(monkeypatch, before, after):
    monkeypatch.delenv("TF_FORCE_GPU_ALLOW_GROWTH")
    if before:
        monkeypatch.setenv("TF_FORCE_GPU_ALLOW_GROWTH", before)
    course.setup()
    assert os.environ["TF_FORCE_GPU_ALLOW_GROWTH"] == after


@pytest.mark.gpu
@needs_gpu
def test_a_check_names_the_gpu():
    assert "GPU" in course.check("shuffle_after_batch", lambda *inputs: None).device
