"""`tfdata-course doctor`: what this machine has, and whether it can judge speed."""

import platform
import shutil
import sys
from importlib import metadata

import typer

_PACKAGES = ("tfdata-course", "keras", "numpy", "jupyterlab", "nbgrader")
_PAIRS = 8
# The narrowest target leaves about this much room between a right answer and its threshold.
_TOLERABLE_NOISE = 1.3


def doctor() -> None:
    """Report versions, cores, devices and timing noise, and whether timing verdicts hold here."""
    from tfdata_course.api.exercises import setup

    setup()
    import tensorflow as tf

    from tfdata_course.measure import machine

    rows = {"Python": f"{platform.python_version()} on {platform.system()} {platform.machine()}"}
    rows["tensorflow"] = tf.__version__
    rows.update({name: _version(name) for name in _PACKAGES})
    rows["Devices"] = machine.device_name()
    if not tf.config.list_physical_devices("GPU"):
        has_driver = shutil.which("nvidia-smi") is not None
        rows["GPU"] = why_no_gpu(sys.platform, has_driver, tf.test.is_built_with_cuda())
    load, noise = machine.measure_load(0.3), _timing_noise()
    rows["Load"] = (
        f"a busy thread gets {load.cpu_share:.0%} of a core; "
        f"a sleeping one wakes {load.wake_delay * 1000:.1f} ms late"
    )
    rows["Timing noise"] = f"a pipeline raced against itself is within ±{noise - 1:.0%} (95%)"
    for name, value in rows.items():
        typer.echo(f"{name:<15}{value}")
    typer.echo(f"\n{verdict(noise, load.busy)}")


def _version(name: str) -> str:
    try:
        return metadata.version(name)
    except metadata.PackageNotFoundError:
        return "not installed"


def why_no_gpu(system: str, has_driver: bool, built_with_cuda: bool) -> str:
    if system == "darwin":
        return "none; TensorFlow has no CUDA on macOS. The course needs no GPU."
    if not has_driver:
        return "none; there is no NVIDIA driver (nvidia-smi) here. The course needs no GPU."
    if system == "win32":
        return "hidden: TensorFlow uses no GPU on native Windows. Install the course in WSL2."
    if not built_with_cuda:
        return "hidden: this TensorFlow was built without CUDA. Replace it with `tensorflow`."
    return (
        "hidden: there is a driver, but TensorFlow cannot use it. Check CUDA_VISIBLE_DEVICES, and "
        'install the CUDA libraries: pip install "tensorflow[and-cuda]"'
    )


def verdict(noise: float, busy: bool) -> str:
    if noise > _TOLERABLE_NOISE:
        return "Timing verdicts cannot be relied on now: expect `inconclusive` until it is quieter."
    return "Timing verdicts can be trusted here" + (", though it is busy." if busy else ".")


def _timing_noise() -> float:
    """The factor by which the check's own method misjudges two equal pipelines."""
    import numpy as np

    from tfdata_course.grading import workloads
    from tfdata_course.measure import timing
    from tfdata_course.measure.capture import captured_output
    from tfdata_course.measure.ratios import ratio_interval

    def trial(number: int) -> float:
        paths, load = workloads.fashion_files(np.random.default_rng(number), 30, delay=0.002)
        return timing.time_first_epoch(lambda: paths.dataset.map(load).batch(8))

    timer = timing.PairedTimer(trial, trial)
    with captured_output():
        trial(0)
        for _ in range(_PAIRS):
            timer.sample()
    interval = ratio_interval(timer.ratios)
    return max(interval.high, 1 / interval.low)
