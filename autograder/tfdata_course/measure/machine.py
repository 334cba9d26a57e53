"""What this machine offers, and how busy it is."""

import contextlib
import functools
import os
import time
from dataclasses import dataclass

import psutil
import tensorflow as tf


def cores() -> int:
    """The cores that this process may use."""
    process = psutil.Process()
    # macOS has no affinity.
    return len(process.cpu_affinity()) if hasattr(process, "cpu_affinity") else os.cpu_count() or 1


@functools.cache
def start_devices() -> None:
    """A GPU's first ops load CUDA and XLA, which takes seconds and much memory. No answer should
    be charged for that."""
    for gpu in tf.config.list_logical_devices("GPU"):
        with tf.device(gpu.name):
            square = tf.random.uniform([8, 8])
            tf.matmul(square, square).numpy()
            # Compiling needs parts of CUDA that not every install has.
            with contextlib.suppress(tf.errors.OpError):
                tf.function(tf.matmul, jit_compile=True)(square, square).numpy()


def device_name() -> str:
    count = cores()
    host = f"CPU, {count} core{'s' * (count != 1)}"
    gpus = tf.config.get_visible_devices("GPU")
    if not gpus:
        return host
    details = tf.config.experimental.get_device_details(gpus[0])
    return f"GPU ({details.get('device_name', 'unnamed')}) and {host}"


@dataclass(frozen=True)
class Load:
    cpu_share: float  # of a core, that a thread gets when it asks for all of it
    wake_delay: float  # mean seconds by which a short sleep overruns
    others: float  # cores kept busy by other work

    @property
    def busy(self) -> bool:
        return self.cpu_share < 0.85 or self.wake_delay > 0.001 or self.others > 0.3 * cores()


def measure_load(seconds: float = 0.1) -> Load:
    """Spin for `seconds`, then nap for as long."""
    start, cpu_start = time.perf_counter(), time.thread_time()
    while time.perf_counter() - start < seconds:
        pass
    cpu_share = (time.thread_time() - cpu_start) / (time.perf_counter() - start)

    nap, naps = seconds / 20, 20
    psutil.cpu_percent()
    start = time.perf_counter()
    for _ in range(naps):
        time.sleep(nap)
    wake_delay = (time.perf_counter() - start) / naps - nap
    others = psutil.cpu_percent() / 100 * (os.cpu_count() or 1)
    return Load(min(cpu_share, 1.0), wake_delay, others)
