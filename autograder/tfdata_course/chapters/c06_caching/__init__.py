"""Exercises on what may be cached, and on randomness that is fresh when it should be."""

from tfdata_course.chapters.c06_caching import augmentation, flips, placement

EXERCISES = [
    placement.CACHE_AFTER_SHUFFLE,
    placement.CACHE_AFTER_AUGMENT,
    augmentation.FROZEN_RANDOMNESS,
    flips.MASK_FLIP,
    placement.CACHE_BUDGET,
    augmentation.REPRODUCIBLE_AUGMENT,
]
