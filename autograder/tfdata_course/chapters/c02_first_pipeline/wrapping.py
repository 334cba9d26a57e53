"""From Python to tf.data by wrapping a generator."""

import functools
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
import tensorflow as tf

from tfdata_course import data
from tfdata_course.chapters.c02_first_pipeline.comparing import DIFFERS, PASSES, spent, wrong_spec
from tfdata_course.diagnosis.findings import Fault, Finding
from tfdata_course.grading import delivery, views
from tfdata_course.grading.exercise import Answer, Criterion, Exercise, Rng
from tfdata_course.grading.pictures import Bars
from tfdata_course.grading.workloads import Dataset, for_each
from tfdata_course.measure import layout, reading
from tfdata_course.measure.stages import Stage


def question_dataset(read_questions: Answer, max_words: int) -> Dataset:
    raise NotImplementedError


Question = tuple[dict[str, Any], int]
_QUESTION_SPEC = (
    {"text": tf.TensorSpec([], tf.string), "word_ids": tf.TensorSpec([None], tf.int32)},
    tf.TensorSpec([], tf.int64),
)
# So many that neither a look at the first few nor a prefetch can be taken for reading them all.
_LARGE_DATABASE = 3000
_READ_UP_FRONT = Fault(
    "read-up-front",
    "The questions are read while the dataset is being built.",
    why="That needs them all in memory, which is what a generator is there to avoid.",
    look="Who should loop over the generator: your function, or the dataset when it is read?",
)

_KEPT_IN_MEMORY = Fault(
    "kept-in-memory",
    "The questions are all held in memory.",
    why="The database may not fit there, which is why it is read through a generator.",
    look="Does each pass stream from a new generator, or does a list or a `cache` collect them?",
)


@functools.cache
def _all_questions() -> list[tuple[str, list[int], int]]:
    texts, intents, _ = data.banking77()
    vocabulary: dict[str, int] = {}
    return [
        (text, [vocabulary.setdefault(word, len(vocabulary)) for word in text.split()], int(intent))
        for text, intent in zip(texts, intents, strict=True)
    ]


class _Database:
    def __init__(self, rng: Rng, count: int, max_words: int) -> None:
        rows = _all_questions()
        awkward = [
            next(row for row in rows if len(row[1]) == max_words),
            next(row for row in rows if len(row[1]) == max_words + 1),
            next(row for row in rows if len(row[1]) <= max_words and row[2] == 0),
            next(row for row in rows if len(row[1]) <= max_words and not row[0].isascii()),
        ]
        chosen = [rows[row] for row in rng.choice(len(rows), count)] + 2 * awkward
        self._rows = [chosen[row] for row in rng.permutation(len(chosen))]
        self.rows_read = 0

    def read_questions(self, max_words: int) -> Iterator[Question]:
        for text, word_ids, intent in self._rows:
            if len(word_ids) <= max_words:
                self.rows_read += 1
                yield {"text": text, "word_ids": np.array(word_ids, np.int32)}, intent


@dataclass(frozen=True)
class _Wrapped:
    pipeline: Stage
    passes: list[list[Any]]
    wanted: list[Question]
    read_in_last_pass: int
    # Shares of a large database.
    read_while_building: float
    read_for_first_question: float


def _early_reading(answer: Answer, rng: Rng, max_words: int) -> tuple[float, float]:
    database = _Database(rng, _LARGE_DATABASE, max_words)
    dataset = answer(database.read_questions, max_words)
    building = database.rows_read
    reading.read_first(dataset, 1)
    first = database.rows_read - building
    count = sum(1 for _ in database.read_questions(max_words))
    return building / count, first / count


@for_each(lambda rng: [(limit,) for limit in rng.integers([9, 14], [12, 30]).tolist()])
def _wrapped(answer: Answer, rng: Rng, max_words: int) -> _Wrapped:
    database = _Database(rng, int(rng.integers(60, 80)), max_words)
    wanted = list(database.read_questions(max_words))
    dataset, passes = answer(database.read_questions, max_words), []
    for _ in range(PASSES):
        database.rows_read = 0
        passes.append(reading.read_epoch(dataset, 500))
    early = _early_reading(answer, rng, max_words)
    return _Wrapped(Stage(dataset), passes, wanted, database.rows_read, *early)


def _same_question(made: Any, wanted: Question) -> bool:
    (features, intent), (wanted_features, wanted_intent) = made, wanted
    return (
        features["text"] == wanted_features["text"].encode()
        and np.array_equal(features["word_ids"], wanted_features["word_ids"])
        and intent == wanted_intent
    )


def _question_spec(seen: _Wrapped) -> Finding | None:
    return wrong_spec(seen.pipeline.dataset.element_spec, _QUESTION_SPEC)


def _differs_from_generator(seen: _Wrapped) -> Finding | None:
    if earlier := spent(seen.passes) or _question_spec(seen):
        return earlier
    for made in seen.passes:
        if len(made) != len(seen.wanted):
            fault = delivery.MISSING_EXAMPLES if len(made) < len(seen.wanted) else DIFFERS
            return fault.found(
                f"A pass gave {len(made)} questions, and `read_questions(max_words)` gives "
                f"{len(seen.wanted)}."
            )
        if changed := len(made) - sum(map(_same_question, made, seen.wanted)):
            return DIFFERS.found(f"{changed} of {len(made)} questions are changed or out of place.")
    return delivery.order_given_up(seen.pipeline)


def _read_up_front(seen: _Wrapped) -> Finding | None:
    if seen.read_while_building < 1:
        return None
    return _READ_UP_FRONT.found("Every one was read before anyone asked for the first.")


def _kept_in_memory(seen: _Wrapped) -> Finding | None:
    if seen.read_for_first_question >= 1:
        return _KEPT_IN_MEMORY.found("The whole database was read before one question came out.")
    for stage in seen.pipeline.find("prefetch"):
        if (depth := stage.arguments["buffer_size"]) >= _LARGE_DATABASE:
            return _KEPT_IN_MEMORY.found(f"Behind a slow reader, `prefetch` collects {depth:,}.")
    caches = layout.named(list(seen.pipeline.walk()), *layout.CACHES)
    on_disk = caches and all(each.name != "cache" or layout.cache_prefix(each) for each in caches)
    if on_disk or seen.read_in_last_pass or not seen.passes[-1]:
        return None
    return _KEPT_IN_MEMORY.found(
        f"Pass {PASSES} gave {len(seen.passes[-1])} questions without reading the database."
    )


def _questions_given(seen: _Wrapped) -> Bars:
    given = {f"pass {number}": len(made) for number, made in enumerate(seen.passes, 1)}
    return Bars("How many questions each pass gave.", given, "questions", len(seen.wanted))


def _when_read(seen: _Wrapped) -> Bars:
    shares = {
        "while building": seen.read_while_building,
        "to give one question": seen.read_for_first_question,
        f"in pass {PASSES}": seen.read_in_last_pass / len(seen.wanted),
    }
    return Bars(
        "When the database was read. A stream reads it all in every pass, and little before that.",
        {when: round(100 * share) for when, share in shares.items()},
        "% of the questions",
        target=100 if seen.read_while_building < 1 and seen.read_for_first_question < 1 else None,
    )


WRAP_GENERATOR = Exercise(
    id="wrap_generator",
    title="Wrap a generator that you cannot rewrite",
    starter=question_dataset,
    workload=_wrapped,
    correctness=[
        Criterion("`element_spec` describes a question", _question_spec, picture=views.nothing),
        Criterion(
            "Every pass gives the generator's questions, in that form", _differs_from_generator
        ),
        Criterion("Building the dataset does not read them", _read_up_front, picture=_when_read),
        Criterion(
            "They are streamed, not held in memory", _kept_in_memory, picture=_when_read
        ).after(_read_up_front),
    ],
    picture=_questions_given,
    peek=True,
    points=3,
    hints=[
        "The signature has the structure of one element: here a tuple of a dict and a number, "
        "with a `tf.TensorSpec` in place of each value.",
        "A string and a number both have the shape `[]`, and a vector of any length has `[None]`. "
        "`from_generator` wants a function that it can call again for every pass.",
        'Pass `lambda: read_questions(max_words)`, and `output_signature=({"text": ..., '
        '"word_ids": ...}, ...)` with the three specs filled in.',
    ],
    explanation="The signature tells TensorFlow what is coming without running any Python, and the "
    "function lets it start a new generator for each pass. The generator itself still runs under "
    "the GIL, so keep it light and do the heavy work in later stages.",
)
