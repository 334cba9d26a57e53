"""Exercises on overlapping input with training, and on measuring and predicting the wait."""

from tfdata_course.chapters.c04_prefetch.bursts import ABSORB_BURSTS
from tfdata_course.chapters.c04_prefetch.meter import WAITING_METER
from tfdata_course.chapters.c04_prefetch.overlap import MISPLACED_PREFETCH, OVERLAP_TRAINING
from tfdata_course.chapters.c04_prefetch.prediction import PREDICT_STEPS

EXERCISES = [OVERLAP_TRAINING, MISPLACED_PREFETCH, WAITING_METER, ABSORB_BURSTS, PREDICT_STEPS]
