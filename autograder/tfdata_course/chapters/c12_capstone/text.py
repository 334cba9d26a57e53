"""A text pipeline from CSV files to padded batches, written from nothing."""

import csv
import functools
import re
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import tensorflow as tf

from tfdata_course import data
from tfdata_course.diagnosis import ordering, pairing, work
from tfdata_course.diagnosis.findings import Fault, Finding
from tfdata_course.grading import delivery
from tfdata_course.grading.exercise import Answer, Criterion, Exercise, Rng
from tfdata_course.grading.pictures import Points
from tfdata_course.grading.scratch import scratch_folder
from tfdata_course.grading.tracking import STRANGER
from tfdata_course.measure import reading

Tokens = tuple[int, ...]
_MAX_PADDING = 0.3
# Grouping by length also groups intents a little, and brings the rarest lengths back together.
_MIXING_TOLERANCE, _MAX_INTACT = 0.15, 0.8

_WRONG_TOKENS = Fault(
    "wrong-token-ids",
    "Some rows are not the ids of any question.",
    why="A model that is trained on one encoding and used with another reads nonsense.",
    look="Take one question through by hand: case, punctuation, the first word's id, the cut.",
)
_EMPTY_ROWS = Fault(
    "empty-rows",
    "Some rows are all padding.",
    why="They carry a label and no evidence for it, and an average over their words is 0/0.",
    look="What is left of a question such as `???` once it has been cleaned?",
)


def question_batches(
    paths: list[str], vocabulary: list[str], max_length: int, batch_size: int
) -> tf.data.Dataset:
    raise NotImplementedError


@dataclass(frozen=True)
class _Question:
    text: str
    label: int


@dataclass(frozen=True)
class _Seen:
    questions: dict[Tokens, _Question]
    batch_size: int
    epochs: list[list[tuple[np.ndarray, np.ndarray]]]

    @functools.cached_property
    def rows(self) -> list[list[list[Tokens]]]:
        """By epoch and batch, without their padding."""
        return [[list(map(_unpadded, ids)) for ids, _ in epoch] for epoch in self.epochs]


def _unpadded(row: np.ndarray) -> Tokens:
    ids = row.tolist()
    while ids and not ids[-1]:
        ids.pop()
    return tuple(ids)


def _words(text: str) -> list[str]:
    return re.sub(r"[^a-z0-9 ]", "", text.lower()).split()


@functools.cache
def _questions_by_intent() -> list[list[_Question]]:
    texts, labels, intents = data.banking77()
    groups: list[list[_Question]] = [[] for _ in intents]
    for text, label in zip(texts, labels.tolist(), strict=True):
        if text.isascii() and text.isprintable():
            groups[label].append(_Question(text, label))
    return [group for group in groups if len(group) >= 110]


def _write_files(folder: Path, questions: list[_Question]) -> list[str]:
    """One for each intent, with a header, and a row that has no words."""
    paths: list[Path] = []
    for label in dict.fromkeys(question.label for question in questions):
        rows = [(question.text, label) for question in questions if question.label == label]
        rows.insert(len(rows) // 2, ("???", label))
        paths.append(folder / f"part-{len(paths)}.csv")
        with paths[-1].open("w", newline="", encoding="ascii") as file:
            csv.writer(file, lineterminator="\n").writerows([("text", "label"), *rows])
    return list(map(str, paths))


def _as_batch(element: Any) -> tuple[np.ndarray, np.ndarray]:
    ids, labels = reading.require_pair(element, "ids, labels")
    if not all(isinstance(part, np.ndarray) for part in element):
        raise reading.Unusable("Its elements should be `(ids, labels)` batches of dense tensors.")
    if (
        ids.ndim != 2
        or labels.shape != ids.shape[:1]
        or {ids.dtype.kind, labels.dtype.kind} != {"i"}
    ):
        raise reading.Unusable(
            "A batch should be integer ids of shape (rows, length) and integer labels of shape "
            f"(rows,). Yours has {ids.dtype} {ids.shape} and {labels.dtype} {labels.shape}."
        )
    return ids, labels


def _files(answer: Answer, rng: Rng) -> Iterator[_Seen]:
    groups = _questions_by_intent()
    for intents in (7, 9):
        max_length, batch_size = int(rng.integers(24, 31)), int(rng.integers(12, 20))
        chosen = rng.choice(len(groups), intents, replace=False)
        pool = [question for index in chosen for question in groups[index][:110]]
        counts = Counter(word for question in pool for word in _words(question.text))
        vocabulary = [word for word, _ in counts.most_common(int(rng.integers(250, 350)))]
        ids = {word: index + 2 for index, word in enumerate(vocabulary)}
        # Rows are told apart by their ids, so of two questions that encode alike one is left out.
        questions = {tuple(ids.get(w, 1) for w in _words(q.text)[:max_length]): q for q in pool}
        with scratch_folder() as folder:
            paths = _write_files(folder, list(questions.values()))
            dataset = answer(paths, vocabulary, max_length, batch_size)
            epochs = [reading.read_epoch(dataset, 3 * len(pool)) for _ in range(2)]
        yield _Seen(questions, batch_size, [list(map(_as_batch, epoch)) for epoch in epochs])


def _wrong_tokens(seen: _Seen) -> Finding | None:
    for epoch in seen.rows:
        rows = [row for batch in epoch for row in batch]
        if strange := [row for row in rows if row and row not in seen.questions]:
            absent = seen.questions.keys() - set(rows) or seen.questions.keys()
            # The nearest question is the one whose ids rise and fall most like the row's.
            steps = set(np.diff(strange[0]))
            due = max(absent, key=lambda ids: len(steps & set(np.diff(ids))) - len(ids) / 10)
            return _WRONG_TOKENS.found(
                f"{len(strange):,} of {len(rows):,} match none. One is `{list(strange[0][:40])}`; "
                f"`{seen.questions[due].text}` should give `{list(due)}`."
            )
        if empty := rows.count(()):
            return _EMPTY_ROWS.found(f"{empty:,} of {len(rows):,} had no word in them.")
    return None


def _not_each_once(seen: _Seen) -> Finding | None:
    if _wrong_tokens(seen):
        return None
    numbers = {tokens: number for number, tokens in enumerate(seen.questions)}
    for number, epoch in enumerate(seen.rows, 1):
        ids = [numbers.get(row, STRANGER) for batch in epoch for row in batch]
        if finding := delivery.wrong_examples(ids, len(numbers), f"Epoch {number}"):
            return finding
    return None


def _mislabelled(seen: _Seen) -> Finding | None:
    if _wrong_tokens(seen):
        return None
    rows = [row for epoch in seen.rows for batch in epoch for row in batch]
    labels = [label for epoch in seen.epochs for _, batch in epoch for label in batch]
    return pairing.labels_parted(labels, [seen.questions[row].label for row in rows], "In all")


def _wrong_sizes(seen: _Seen) -> Finding | None:
    sizes = [len(labels) for epoch in seen.epochs for _, labels in epoch]
    if not sizes or (max(sizes) <= seen.batch_size <= 2 * np.mean(sizes)):
        return None
    return delivery.WRONG_BATCH_SIZE.found(
        f"With `batch_size={seen.batch_size}`, the largest batch had {max(sizes)} rows and the "
        f"average one {np.mean(sizes):.1f}."
    )


def _poorly_shuffled(seen: _Seen) -> Finding | None:
    for epoch in seen.epochs:
        labels = [batch.tolist() for _, batch in epoch]
        if finding := ordering.classes_poorly_mixed(labels, tolerance=_MIXING_TOLERANCE):
            return finding
    first, second = seen.rows
    if finding := ordering.same_order(first, second):
        return finding
    intact = len(set(map(frozenset, first)) & set(map(frozenset, second)))
    if intact <= _MAX_INTACT * len(second):
        return None
    return ordering.SHUFFLE_AFTER_BATCH.found(
        f"{intact} of the {len(second)} batches of epoch 2 had come, intact, in epoch 1."
    )


def _too_much_padding(seen: _Seen) -> Finding | None:
    cells = np.concatenate([ids.ravel() for epoch in seen.epochs for ids, _ in epoch])
    if (share := np.mean(cells == 0)) <= _MAX_PADDING:
        return None
    return work.PADDING_WASTE.found(
        f"{share:.0%} of the ids were 0; the limit is {_MAX_PADDING:.0%}."
    )


def _widths(seen: _Seen) -> Points:
    batches = sorted((ids for ids, _ in seen.epochs[0] if len(ids)), key=lambda ids: ids.shape[1])
    places = np.arange(1, len(batches) + 1)
    return Points(
        "Your batches of epoch 1, narrowest first. The gap between the lines is padding.",
        {
            "width of the batch": (places, [ids.shape[1] for ids in batches]),
            "words in its average row": (places, [(ids != 0).sum(1).mean() for ids in batches]),
        },
        "batch",
        "ids",
        joined=True,
    )


TEXT_FROM_SCRATCH = Exercise(
    id="text_from_scratch",
    title="From CSV files to padded batches",
    starter=question_batches,
    workload=_files,
    correctness=[
        Criterion("Each row is the ids of one question", _wrong_tokens),
        Criterion("Every question comes once an epoch", _not_each_once),
        Criterion("Questions keep their labels", _mislabelled),
        Criterion("Batches are never too large, and half full on average", _wrong_sizes),
        Criterion("The intents are well mixed, and dealt afresh each epoch", _poorly_shuffled),
    ],
    efficiency=[Criterion("No more than 30% of the ids are padding", _too_much_padding, points=2)],
    picture=_widths,
    points=4,
    hints=[
        "Build it one stage at a time, and print an element after each: rows, cleaned words, ids, "
        "shuffled ids, batches. Every file has its own header, and a question can hold a comma.",
        "`CsvDataset` deals with headers and quotes. `TextVectorization(vocabulary=vocabulary)` "
        "cleans and numbers words exactly as asked, or use `tf.strings` and a lookup table.",
        "Encode, cut with `ids[:max_length]`, filter on `tf.size(ids) > 0` and shuffle everything. "
        "Then `bucket_by_sequence_length`, with boundaries a few words apart.",
    ],
    explanation="It has the shape of every pipeline in the course: read, do the fixed work once, "
    "shuffle single examples, batch last. Bucketing comes after the shuffle, so each bucket fills "
    "with different questions in every epoch and its batches are only as wide as they need be.",
)
