"""Exercises on loaders written in plain Python and NumPy."""

from tfdata_course.chapters.c01_python_batching.epochs import (
    LOST_LAST_BATCH,
    SHUFFLED_APART,
    WRITE_BATCHER,
)
from tfdata_course.chapters.c01_python_batching.restarting import SPENT_GENERATOR
from tfdata_course.chapters.c01_python_batching.row_by_row import PER_ROW_LOOP

EXERCISES = [WRITE_BATCHER, SHUFFLED_APART, LOST_LAST_BATCH, SPENT_GENERATOR, PER_ROW_LOOP]
