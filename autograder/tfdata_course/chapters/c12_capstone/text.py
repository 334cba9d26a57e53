"""A text pipeline from CSV files to padded batches, written from nothing."""

import csv
import functools
import itertools
import re
import string
from collections import Counter
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import tensorflow as tf

from tfdata_course import data
from tfdata_course.diagnosis import ordering, pairing, work
from tfdata_course.diagnosis.findings import Fault, Finding
from tfdata_course.grading import delivery, views
from tfdata_course.grading.exercise import Answer, Criterion, Exercise, Rng, first
from tfdata_course.grading.pictures import Bars, ClassGrid, Points
from tfdata_course.grading.scratch import scratch_folder
from tfdata_course.grading.tracking import STRANGER
from tfdata_course.grading.workloads import for_each
from tfdata_course.measure import reading

Tokens = tuple[int, ...]
_MAX_PADDING = 0.3
# Grouping by length also groups intents a little, and brings the rarest lengths back together.
_MIXING_TOLERANCE, _MAX_REUNITED = 0.15, 0.5
_MANY = 3000  # questions, among which no grouping by length reunites that many
_AWKWARD = (
    "Is my top_up PENDING?",
    "  I paid   twice -  why ? ",
    'It says "declined", twice',
    "Send 1,250.75 to my 2nd account, 3468 9",
    f"My new{string.punctuation}card",
    "Refund",
    "text me the label",
)
_WORDLESS = ("???", "  ", "_ - _")

_WRONG_TOKENS = Fault(
    "wrong-token-ids",
    "Some rows are not the ids of any question.",
    why="A model that is trained on one encoding and used with another reads nonsense.",
    look="Take that question through by hand: case, each odd character, the first id, the cut.",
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
    twice: list[Tokens]  # the questions that are in their file twice
    batch_size: int
    epochs: list[list[tuple[np.ndarray, np.ndarray]]]

    @functools.cached_property
    def rows(self) -> list[list[list[Tokens]]]:
        """By epoch and batch, without their padding."""
        return [[list(map(_unpadded, ids)) for ids, _ in epoch] for epoch in self.epochs]

    @property
    def count(self) -> int:
        return len(self.questions) + len(self.twice)

    @functools.cached_property
    def ids(self) -> list[list[int]]:
        """By epoch, a number for each row. The second copy of a question has one of its own."""
        numbers: dict[Tokens, list[int]] = {}
        for number, tokens in enumerate([*self.questions, *self.twice]):
            numbers.setdefault(tokens, []).append(number)
        epochs = []
        for epoch in self.rows:
            turns = {tokens: itertools.cycle(each) for tokens, each in numbers.items()}
            rows = itertools.chain.from_iterable(epoch)
            epochs.append([next(turns[row]) if row in turns else STRANGER for row in rows])
        return epochs


def _unpadded(row: np.ndarray) -> Tokens:
    ids = row.tolist()
    while ids and not ids[-1]:
        ids.pop()
    return tuple(ids)


def _words(text: str) -> list[str]:
    return re.sub(r"[^a-z0-9 ]", "", text.lower()).split()


@functools.cache
def _bank_questions() -> list[_Question]:
    """Grouped by intent."""
    texts, labels, _ = data.banking77()
    pairs = zip(texts, labels.tolist(), strict=True)
    printable = ((text, label) for text, label in pairs if text.isascii() and text.isprintable())
    return [_Question(text, label) for text, label in printable if _words(text)]


def _sample(rng: Rng, files: int, per_file: int) -> list[_Question]:
    """Neighbouring stretches of the bank's questions, each taken as one intent."""
    questions = _bank_questions()
    start = rng.integers(len(questions) - files * per_file)
    labels = [0, *(1 + rng.choice(76, files - 1, replace=False)).tolist()]
    chosen = questions[start : start + files * per_file]
    return [_Question(each.text, labels[n // per_file]) for n, each in enumerate(chosen)]


def _awkward(common: list[str], max_length: int) -> list[str]:
    """Every kind of character and gap; lengths around the cut; and no known word at all."""
    lengths = max_length - 1, max_length, max_length + 1
    long = [" - ".join(common[n : n + length]) for n, length in enumerate(lengths)]
    return [*_AWKWARD, *long, "Xyzzy plugh"]


def _write_files(folder: Path, questions: list[_Question]) -> list[str]:
    """One for each intent, with a header, and a row that has no words."""
    paths: list[Path] = []
    for number, label in enumerate(dict.fromkeys(question.label for question in questions)):
        rows = [(question.text, label) for question in questions if question.label == label]
        rows.insert(len(rows) // 2, (_WORDLESS[number % len(_WORDLESS)], label))
        paths.append(folder / f"part-{number}.csv")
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
        or not {ids.dtype.kind, labels.dtype.kind} <= {"i", "u"}
    ):
        raise reading.Unusable(
            "A batch should be integer ids of shape (rows, length) and integer labels of shape "
            f"(rows,). Yours has {ids.dtype} {ids.shape} and {labels.dtype} {labels.shape}."
        )
    return ids, labels


def _few_then_many(rng: Rng) -> list[tuple[int, ...]]:
    """The second is too much for a buffer of 1,000."""
    few, many = rng.integers([[24, 12], [28, 16]], [[28, 16], [31, 20]]).tolist()
    return [(7, 90, *few), (4, 900, *many)]


@for_each(_few_then_many)
def _files(
    answer: Answer, rng: Rng, files: int, per_file: int, max_length: int, batch_size: int
) -> _Seen:
    pool = _sample(rng, files, per_file)
    counts = Counter(word for question in pool for word in _words(question.text))
    common = [word for word, _ in counts.most_common(int(rng.integers(250, 350)))]
    # A mistake shows only in a word that has an id of its own.
    vocabulary = list(dict.fromkeys(common + _words(" ".join(_AWKWARD))))
    pool += [_Question(text, pool[-1].label) for text in _awkward(common, max_length)]
    ids = {word: index + 2 for index, word in enumerate(vocabulary)}
    # Rows are told apart by their ids, so of two questions that encode alike one is left out.
    questions = {tuple(ids.get(w, 1) for w in _words(q.text)[:max_length]): q for q in pool}
    twice = list(questions)[:: len(questions) // 3]
    with scratch_folder() as folder:
        paths = _write_files(folder, [*questions.values(), *map(questions.__getitem__, twice)])
        dataset = answer(paths, vocabulary, max_length, batch_size)
        epochs = [reading.read_epoch(dataset, 3 * len(pool)) for _ in range(2)]
    return _Seen(questions, twice, batch_size, [list(map(_as_batch, epoch)) for epoch in epochs])


def _wrong_tokens(seen: _Seen) -> Finding | None:
    for epoch in seen.rows:
        rows = [row for batch in epoch for row in batch]
        if strange := [row for row in rows if row and row not in seen.questions]:
            absent = seen.questions.keys() - set(rows) or seen.questions.keys()
            # The nearest question is the one whose ids rise and fall most like the row's.
            steps = set(np.diff(strange[0]))
            due = max(absent, key=lambda ids: len(steps & set(np.diff(ids))) - len(ids) / 10)
            text = seen.questions[due].text
            return _WRONG_TOKENS.found(
                f"{len(strange):,} of {len(rows):,} match none. One is `{list(strange[0][:40])}`; "
                f"`{text.replace('`', '')!r}` should give `{list(due)}`."
            )
        if empty := rows.count(()):
            return _EMPTY_ROWS.found(f"{empty:,} of {len(rows):,} had no word in them.")
    return None


def _not_each_once(seen: _Seen) -> Finding | None:
    if _wrong_tokens(seen):
        return None
    for number, ids in enumerate(seen.ids, 1):
        if finding := delivery.wrong_examples(ids, seen.count, f"Epoch {number}"):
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


def _labels(seen: _Seen) -> list[list[list[int]]]:
    return [[labels.tolist() for _, labels in epoch] for epoch in seen.epochs]


def _poorly_mixed(seen: _Seen) -> Finding | None:
    return first(
        ordering.classes_poorly_mixed(labels, tolerance=_MIXING_TOLERANCE)
        for labels in _labels(seen)
    )


def _not_dealt_afresh(seen: _Seen) -> Finding | None:
    before, after = seen.rows
    if (finding := ordering.same_order(before, after)) or len(seen.questions) < _MANY:
        return finding
    intact = set(map(frozenset, before)) == set(map(frozenset, after))
    fault = ordering.SHUFFLE_AFTER_BATCH if intact else ordering.WEAK_RESHUFFLE
    return ordering.batches_keep_members(before, after, fault, at_least=_MAX_REUNITED)


def _too_much_padding(seen: _Seen) -> Finding | None:
    cells = np.concatenate([ids.ravel() for epoch in seen.epochs for ids, _ in epoch])
    if (share := np.mean(cells == 0)) <= _MAX_PADDING:
        return None
    return work.PADDING_WASTE.found(
        f"{share:.0%} of the ids were 0; the limit is {_MAX_PADDING:.0%}."
    )


def _times_delivered(seen: _Seen) -> Bars:
    times = np.array([[epoch[n] for n in range(seen.count)] for epoch in map(Counter, seen.ids)])
    worst = int(np.argmax((times != 1).sum(1)))
    return views.times_seen(f"How often each question came in epoch {worst + 1}.", times[worst])


def _sizes(seen: _Seen) -> Points:
    return views.sizes_against([len(labels) for _, labels in seen.epochs[0]], seen.batch_size)


def _intents(seen: _Seen) -> ClassGrid:
    colours = {label: n for n, label in enumerate({q.label for q in seen.questions.values()})}
    panels = {
        f"epoch {number}": [
            [colours.get(label, len(colours)) for label in batch]
            for batch in epoch[:: 1 + len(epoch) // 60]
        ]
        for number, epoch in enumerate(_labels(seen), 1)
    }
    return ClassGrid("Batches from all through each epoch. Each colour is an intent.", panels)


def _reunited(seen: _Seen) -> Points:
    before, after = (
        {row: number for number, batch in enumerate(epoch, 1) for row in batch}
        for epoch in seen.rows
    )
    rows = [row for row in after if row in before]
    return Points(
        "A dot for each question. Fresh batches fill the square; batch mates share one dot.",
        {"questions": ([before[row] for row in rows], [after[row] for row in rows])},
        "batch in epoch 1",
        "batch in epoch 2",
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
        Criterion("Each row is the ids of one question", _wrong_tokens, picture=views.nothing),
        Criterion("Every question comes once an epoch", _not_each_once, picture=_times_delivered),
        Criterion("Questions keep their labels", _mislabelled, picture=views.nothing),
        Criterion(
            "Batches are never too large, and half full on average", _wrong_sizes, picture=_sizes
        ),
        Criterion("The intents are well mixed", _poorly_mixed, picture=_intents),
        Criterion("Batches are dealt afresh in each epoch", _not_dealt_afresh, picture=_reunited),
    ],
    efficiency=[Criterion("No more than 30% of the ids are padding", _too_much_padding, points=2)],
    picture=_widths,
    points=4,
    peek=True,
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
