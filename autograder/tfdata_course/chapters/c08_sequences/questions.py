"""BANKING77's questions as token ids, and following them through a pipeline that pads."""

import functools
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import tensorflow as tf

from tfdata_course import data
from tfdata_course.grading.exercise import Rng
from tfdata_course.grading.tracking import Examples, Run
from tfdata_course.measure import reading

banking77 = functools.cache(data.banking77)


@functools.cache
def word_ids() -> list[np.ndarray]:
    """The commonest word is 0."""
    sentences = [text.lower().split() for text in banking77()[0]]
    counts = Counter(word for sentence in sentences for word in sentence)
    ids = {word: rank for rank, (word, _) in enumerate(counts.most_common())}
    return [np.array([ids[word] for word in sentence], np.int32) for sentence in sentences]


@functools.cache
def byte_ids() -> list[np.ndarray]:
    return [np.frombuffer(text.encode(), np.uint8).astype(np.int32) for text in banking77()[0]]


def _key(ids: np.ndarray) -> bytes:
    return ids.astype(np.int64).tobytes()


def without_padding(row: np.ndarray, pad_id: int) -> np.ndarray:
    real = np.flatnonzero(row != pad_id)
    return row[: real[-1] + 1 if len(real) else 0]


@dataclass(frozen=True)
class Questions:
    rows: list[np.ndarray]
    labels: np.ndarray
    max_length: int | None

    @classmethod
    def draw(
        cls,
        rng: Rng,
        tokenised: Sequence[np.ndarray],
        count: int,
        *,
        first_id: int = 0,
        max_length: int | None = None,
    ) -> "Questions":
        """About `count` questions in random order, all different within `max_length` tokens."""
        # Evenly spaced in order of length, so that no draw is luckier than another for padding.
        by_length = np.lexsort((rng.random(len(tokenised)), np.array([*map(len, tokenised)])))
        ranks = (np.arange(count) + rng.random()) * len(tokenised) / count
        drawn = rng.permutation(by_length[ranks.astype(int)])
        chosen = list({_key(tokenised[index][:max_length]): index for index in drawn}.values())
        rows = [tokenised[index] + first_id for index in chosen]
        # int32 like the ids, so that a plain Python number can pad both.
        return cls(rows, banking77()[1][chosen].astype(np.int32), max_length)

    def first(self, count: int) -> "Questions":
        return Questions(self.rows[:count], self.labels[:count], self.max_length)

    def repeat_one(self) -> None:
        """Customers do ask the very same thing."""
        self.rows[2], self.labels[2] = self.rows[1], self.labels[1]

    @property
    def lengths(self) -> np.ndarray:
        return np.array([len(row) for row in self.rows])

    def dataset(self) -> tf.data.Dataset:
        """`(ids, label)` pairs, with `ids` a dense vector of the question's own length."""
        tokens, ends = tf.constant(np.concatenate(self.rows)), np.cumsum(self.lengths)

        @tf.autograph.experimental.do_not_convert
        def cut(start: tf.Tensor, end: tf.Tensor, label: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
            return tokens[start:end], label

        spans = (ends - self.lengths, ends, self.labels)
        return tf.data.Dataset.from_tensor_slices(spans).map(cut)

    def follow(self, dataset: tf.data.Dataset, batch_size: int, pad_id: int, epochs: int) -> Run:
        """Its facts: the rows that are `due`, the first epoch's `batches` of ids, and `pad_id`."""
        due = [row[: self.max_length] for row in self.rows]
        examples = Examples(np.array([_key(row) for row in due], object), self.labels)
        passes = [reading.read_epoch(dataset, 5 * len(due)) for _ in range(epochs)]
        traced = [examples.epoch(_keyed(batch, pad_id) for batch in read) for read in passes]
        matrices = [ids for ids, _ in passes[0]]
        return examples.run(traced, batch_size, dataset, due=due, batches=matrices, pad_id=pad_id)


def _keyed(batch: Any, pad_id: int) -> tuple[np.ndarray, Any]:
    ids, labels = reading.require_pair(batch, "ids, labels")
    if not isinstance(ids, np.ndarray) or ids.ndim != 2 or ids.dtype.kind != "i":
        raise reading.Unusable(
            "A batch's ids should be a dense matrix of integers, with a row for each question."
        )
    return np.array([_key(without_padding(row, pad_id)) for row in ids], object), labels
