"""Every untimed right answer, one wrong answer for each finding of each exercise, and one right and
one slow answer for each timed exercise.

Each has fixed inputs here; benchmarks/answer_bank.py runs them all on fresh ones.
CHAPTER=03 narrows this file to one chapter, and ALL_ANSWERS=1 adds the rest of the bank.
"""

import os
import zlib

import pytest

from tests.answers import answers_of, chapters_with_answers
from tfdata_course import catalog
from tfdata_course.chapters import exercises_of
from tfdata_course.display.feedback import result_bundle, result_text
from tfdata_course.grading.runner import run
from tfdata_course.marking.seal import Seal

CHAPTERS = [name for name in chapters_with_answers() if name.startswith(os.getenv("CHAPTER", ""))]
EXERCISES = {id_: exercise for name in CHAPTERS for id_, exercise in exercises_of(name).items()}
BANK = [known for name in CHAPTERS for known in answers_of(name)]


def cases():
    kinds = set()
    for known in reversed(BANK):  # the newest are the subtlest
        # Wrong data never reaches the clock.
        is_timed = EXERCISES[known.exercise].timed and known.status != "failed"
        kind = known.exercise, known.status, is_timed or known.code or str(known)
        if kind not in kinds or os.getenv("ALL_ANSWERS"):
            kinds.add(kind)
            yield pytest.param(known, id=str(known), marks=[pytest.mark.slow] * is_timed)


@pytest.mark.parametrize("known", list(cases()))
def test_verdict(known):
    exercise = EXERCISES[known.exercise]
    seal = Seal()
    seal.watch("exercise", lambda: {exercise.id: exercise})
    result = run(exercise, known.function, seed=zlib.crc32(str(known).encode()))
    assert not seal.changed()  # or a class would hold this honest answer
    explained = f"seed {result.seed}\n{result_text(result)}"
    if result.status == "inconclusive":
        assert exercise.timed and known.status != "failed", explained
        assert exercise.points <= result.score < result.max_score
        return
    assert result.status == known.status, explained
    codes = [finding.code for finding in result.findings]
    assert known.code in codes if known.code else not codes, explained
    assert (result.score == 0) == (known.status == "failed")
    assert (result.score == result.max_score) == (known.status == "passed")
    assert result_bundle(result)["text/html"]


@pytest.mark.parametrize("exercise_id", EXERCISES)
def test_bank_has_three_right_and_four_wrong_answers(exercise_id):
    passes = [known.status == "passed" for known in BANK if known.exercise == exercise_id]
    assert passes.count(True) >= 3
    assert passes.count(False) >= 4


@pytest.mark.parametrize("exercise_id", EXERCISES)
def test_exercise_teaches(exercise_id):
    exercise = EXERCISES[exercise_id]
    assert 2 <= len(exercise.hints) <= 3
    assert exercise.explanation and exercise.picture


def test_every_chapter_has_a_bank():
    assert chapters_with_answers() == [chapter.name for chapter in catalog.chapters()]
