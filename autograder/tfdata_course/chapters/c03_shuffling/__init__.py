"""Exercises on where `shuffle` goes, how large its buffer is, and what it must not split."""

from tfdata_course.chapters.c03_shuffling.mixing import (
    SHUFFLE_AFTER_BATCH,
    TINY_BUFFER,
    ZIP_SHUFFLED,
    training_batches,
)
from tfdata_course.chapters.c03_shuffling.repeating import REPEAT_BEFORE_SHUFFLE
from tfdata_course.chapters.c03_shuffling.splitting import LEAKY_SPLIT

__all__ = ["EXERCISES", "training_batches"]

EXERCISES = [SHUFFLE_AFTER_BATCH, ZIP_SHUFFLED, TINY_BUFFER, REPEAT_BEFORE_SHUFFLE, LEAKY_SPLIT]
