"""An epoch with its waits written down."""

import time
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import tensorflow as tf

from tfdata_course.measure.probes import CallLog, Span, covered, elapsed
from tfdata_course.measure.timing import quick_collections
from tfdata_course.simulation import SlowStage


@dataclass(frozen=True)
class Watched:
    start: float
    loads: list[Span]
    steps: list[Span]

    @property
    def waits(self) -> list[Span]:
        """The stretch before each step."""
        ends = [self.start, *(end for _, end in self.steps)]
        return [(end, start) for end, (start, _) in zip(ends, self.steps, strict=False)]

    @property
    def seconds(self) -> float:
        return self.steps[-1][1] - self.start

    @property
    def waiting_share(self) -> float:
        """From the arrival of the first batch."""
        return 1 - covered(self.steps) / elapsed(self.steps)


def watch(
    dataset: tf.data.Dataset, step: Callable[[Any], object], stage: SlowStage | None = None
) -> Watched:
    """Run `step(batch)` over one finite pass. The loads are the calls that `stage` got."""
    steps, loads = CallLog(), stage.log.spans if stage else []
    loads.clear()
    batches = iter(dataset)
    start = time.perf_counter()
    with quick_collections():
        for batch in batches:
            with steps.call():
                if step(batch) is not None:  # a result may still be on its way from a device
                    tf.test.experimental.sync_devices()
    return Watched(start, list(loads), steps.spans)
