"""Exercises on building a first `Dataset`: its stages, its elements and their shapes."""

from tfdata_course.chapters.c02_first_pipeline.porting import PORT_LOADER
from tfdata_course.chapters.c02_first_pipeline.repairs import (
    DOUBLE_BATCHING,
    NORMALISE_ACROSS_BATCH,
    UNASSIGNED_STAGE,
)
from tfdata_course.chapters.c02_first_pipeline.wrapping import WRAP_GENERATOR

EXERCISES = [UNASSIGNED_STAGE, DOUBLE_BATCHING, PORT_LOADER, NORMALISE_ACROSS_BATCH, WRAP_GENERATOR]
