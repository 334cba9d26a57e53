"""The pieces that the course's exercises are made of, for an exercise of your own."""

from tfdata_course.grading.criteria import (
    DELIVERS_BATCHES,
    DELIVERS_IN_ORDER,
    DELIVERS_SHUFFLED,
    applies,
)
from tfdata_course.grading.tracking import Examples
from tfdata_course.grading.views import batch_makeup
from tfdata_course.grading.workloads import awkward_sizes, fashion, for_each

__all__ = [
    "DELIVERS_BATCHES", "DELIVERS_IN_ORDER", "DELIVERS_SHUFFLED", "Examples", "applies",
    "awkward_sizes", "batch_makeup", "fashion", "for_each",
]  # fmt: skip
