"""One module for each chapter, `cNN_topic`, whose `EXERCISES` lists its exercises in order."""

from importlib import import_module

from tfdata_course import catalog
from tfdata_course.grading.exercise import Answer, Exercise
from tfdata_course.grading.starters import define


def exercises_of(chapter: str) -> dict[str, Exercise]:
    module = import_module(f"{__name__}.c{chapter}")
    return {exercise.id: exercise for exercise in module.EXERCISES}


def reference_answer(exercise_id: str) -> Answer:
    import numpy as np
    import tensorflow as tf

    entry = catalog.entries()[exercise_id]
    name = exercises_of(entry.chapter)[exercise_id].starter.__name__
    return define(entry.solution, name, {"np": np, "tf": tf})
