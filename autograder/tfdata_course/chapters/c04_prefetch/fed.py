"""What this chapter's checks see of one epoch of training, and the inputs that they share."""

from dataclasses import dataclass

import numpy as np
import tensorflow as tf

from tfdata_course.chapters.c04_prefetch.feeding import SleepingStep
from tfdata_course.grading import criteria
from tfdata_course.grading.pictures import Timeline
from tfdata_course.grading.tracking import Examples, Run
from tfdata_course.measure import reading
from tfdata_course.measure.probes import Span
from tfdata_course.measure.stages import Stage

DELIVERS_IN_ORDER = (*criteria.DELIVERS_BATCHES, criteria.ORDER_KEPT)


@dataclass(frozen=True)
class Fed(Run):
    steps: list[Span]

    @classmethod
    def of(cls, examples: Examples, batch_size: int, step: SleepingStep) -> "Fed":
        epoch = examples.epoch(step.batches)
        return cls(examples, batch_size, [epoch], Stage(examples.dataset), step.spans)

    @property
    def loads(self) -> list[Span]:
        """Every call of a function that the check handed out."""
        return [span for spans in self.epochs[0].calls.values() for span in spans]


def timeline(fed: Fed) -> Timeline:
    return Timeline(
        "When each part ran. A gap in the bottom row is the model waiting.",
        {**fed.epochs[0].calls, "training step": fed.steps},
    )


def without_injection(dataset: tf.data.Dataset) -> tf.data.Dataset:
    """Options go on an answer's input, so that it may override them or end on another device."""
    options = tf.data.Options()
    options.experimental_optimization.inject_prefetch = False
    return reading.with_threads(dataset).with_options(options)


def sizes(rng: np.random.Generator, batches: int) -> tuple[int, int]:
    """`(examples, batch size)` that make `batches` batches, the last one short."""
    batch_size = int(rng.integers(4, 7))  # small, so that a map over single examples costs little
    return batches * batch_size - int(rng.integers(1, 3)), batch_size
