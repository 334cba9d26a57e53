"""Timing and profiling a pipeline of one's own."""

from collections.abc import Mapping

import tensorflow as tf

from tfdata_course.api.arguments import require_count, require_seconds
from tfdata_course.display.comparison import Comparison
from tfdata_course.display.profile import Profile
from tfdata_course.display.progress_bar import progress_bar
from tfdata_course.measure import machine
from tfdata_course.speed import bottlenecks, profiling
from tfdata_course.speed.comparison import Builder, time_builders
from tfdata_course.speed.trials import Step


def compare(
    builders: Mapping[str, Builder],
    step: Step | None = None,
    rounds: int = 5,
    *,
    steps: int | None = None,
    seconds: float = 180,
) -> Comparison:
    """Time pipelines against the first one, taking turns, after a warm-up.

    A builder takes no arguments and returns a dataset, or any other iterable. In each round it is
    called afresh and read for two epochs. `step` is called on every element. `steps` ends an epoch
    after that many elements; an endless dataset needs it. All of it stops within `seconds`.
    """
    if not isinstance(builders, Mapping) or not builders:
        raise TypeError('`compare` takes a dict of builders, such as {"plain": build_plain}.')
    for name, build in builders.items():
        if not callable(build):
            raise TypeError(
                f"{name!r} is a {type(build).__name__}, not a function that builds a pipeline. "
                "Put `lambda:` before the expression, so that every round starts afresh."
            )
    named = {str(name): build for name, build in builders.items()}
    if len(named) < len(builders):
        raise ValueError("Two builders have names that read the same.")
    require_count("rounds", rounds)
    if steps is not None:
        require_count("steps", steps)
    require_seconds(seconds)
    with progress_bar() as progress:
        return Comparison(time_builders(named, step, rounds, steps, seconds, progress))


def profile(dataset: tf.data.Dataset, step: Step | None = None, *, seconds: float = 3) -> Profile:
    """Read `dataset` for one epoch or for `seconds`, and show where the time goes.

    `step` is called on every element, as a training loop would, to measure how long it waits.
    """
    if not isinstance(dataset, tf.data.Dataset):
        raise TypeError(f"`profile` takes a `tf.data.Dataset`, not a {type(dataset).__name__}.")
    require_seconds(seconds)
    run = profiling.measure(dataset, step, seconds)
    slowest = bottlenecks.slowest_stage(run)
    advice = bottlenecks.advise(run, machine.cores(), machine.measure_load(0.03).cpu_share)
    return Profile(**vars(run), bottleneck=slowest.label if slowest else None, advice=advice)
