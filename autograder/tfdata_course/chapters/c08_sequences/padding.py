"""Padding questions into batches, and wasting little on it."""

import math
from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from tfdata_course.chapters.c08_sequences import questions
from tfdata_course.chapters.c08_sequences.questions import Questions, without_padding
from tfdata_course.diagnosis import ordering, work
from tfdata_course.diagnosis.findings import Fault, Finding
from tfdata_course.grading import criteria, views
from tfdata_course.grading.exercise import Answer, Criterion, Exercise, Rng
from tfdata_course.grading.pictures import Bars, ClassGrid
from tfdata_course.grading.tracking import STRANGER, Run
from tfdata_course.grading.workloads import Dataset, awkward_sizes, for_each

_MAX_WASTE = 0.25
_SPARE_BATCHES = 20
_TOKEN_COLOUR, _PADDING_COLOUR = 0, 8  # blue and grey, in the palette of classes

_WRONG_PADDING = Fault(
    "wrong-padding",
    "The padding is not `pad_id`.",
    why="The model cannot tell it from real words, and nor can a mask.",
    look="What does `padded_batch` fill with unless it is told otherwise?",
)
_WRONG_TOKENS = Fault(
    "wrong-tokens",
    "A row is not the start of its question.",
    why="The model would read something other than what the customer wrote.",
    look="Which tokens does your pipeline cut off? On which side does it pad, and with what?",
)
_QUESTIONS_CUT = Fault(
    "questions-cut",
    "Long questions have been cut short.",
    why="That saves padding by throwing away what the customer wrote.",
    look="Can you change who shares a batch, and leave each question as it is?",
)
_UNEVEN_BATCHES = Fault(
    "uneven-batches",
    "The batches are too large or too many.",
    why="A large batch may not fit in memory, and small ones trade padding for extra steps.",
    look="Each bucket ends an epoch with one short batch. How many buckets, of what batch size?",
)


def _tokens_and_padding(seen: Run) -> ClassGrid:
    columns = [
        np.where(row == seen.facts.pad_id, _PADDING_COLOUR, _TOKEN_COLOUR).tolist()
        for batch in seen.facts.batches[:6]
        for row in batch
    ]
    return ClassGrid(
        "Your first batches, side by side. Each column is a question: blue for a token, grey for "
        "the padding id.",
        {"tokens and padding": columns},
        "question",
    )


def padded_batches(examples: Dataset, max_length: int, pad_id: int, batch_size: int) -> Dataset:
    # Cut each question's ids to at most `max_length`, then batch them, padded with `pad_id`.
    raise NotImplementedError


def _sizes_and_limits(rng: Rng) -> list[tuple[int, ...]]:
    """`(questions, batch size, max_length)`. One limit cuts most questions, and one cuts none."""
    usual, other, low = rng.integers([20, 20, 7], [27, 27, 10]).tolist()
    sizes, limits = awkward_sizes(150, 400)(rng), [usual, usual, low, 100, other]
    return [(*size, limit) for size, limit in zip(sizes, limits, strict=True)]


@for_each(_sizes_and_limits)
def _word_batches(answer: Answer, rng: Rng, count: int, batch_size: int, max_length: int) -> Run:
    pad_id = int(rng.integers(10_000, 20_000))
    # With some to spare, as questions that begin alike are left out.
    drawn = Questions.draw(rng, questions.word_ids(), count * 5 // 4 + 5, max_length=max_length)
    drawn = drawn.first(count)
    drawn.rows[-1] = drawn.rows[-1][:1]  # no real question has only one word
    drawn.repeat_one()
    dataset = answer(drawn.dataset(), max_length, pad_id, batch_size)
    return drawn.follow(dataset, batch_size, pad_id, epochs=2 if count < 300 else 1)


def _spell(ids: np.ndarray) -> str:
    shown = [*ids[:4], "…", *ids[-3:]] if len(ids) > 8 else ids
    return f"[{', '.join(map(str, shown))}] ({len(ids)} ids)"


def _wrong_rows(seen: Run) -> Finding | None:
    """The first row that is no question, held against the question that was due there."""
    ids = seen.epochs[0].ids
    if STRANGER not in ids[: len(seen.facts.due)]:
        return None
    position = ids.index(STRANGER)
    row, due = (
        [row for batch in seen.facts.batches for row in batch][position],
        seen.facts.due[position],
    )
    row = without_padding(row, seen.facts.pad_id)
    rest = set(row[len(due) :].tolist())
    was_cut = len(due) == max(map(len, seen.facts.due))
    if np.array_equal(row[: len(due)], due) and len(rest) == 1 and not was_cut:
        filler = rest.pop()
        return _WRONG_PADDING.found(
            f"Question {position + 1} is padded with {filler}, and `pad_id` is {seen.facts.pad_id}."
        )
    return _WRONG_TOKENS.found(
        f"Before any trailing padding, question {position + 1} should be {_spell(due)}, and is "
        f"{_spell(row)}."
    )


def _wider_than_needed(seen: Run) -> Finding | None:
    wide = [batch for batch in seen.facts.batches if (batch[:, -1] == seen.facts.pad_id).all()]
    if not wide:
        return None
    longest = (wide[0] != seen.facts.pad_id).sum(axis=1).max()
    return work.PADDING_WASTE.found(
        f"{len(wide)} of {len(seen.facts.batches)} batches are wider than they need be. One is "
        f"{wide[0].shape[1]} wide, and its longest question has {longest} tokens."
    )


PAD_TEXT = Exercise(
    id="pad_text",
    title="Questions of every length",
    starter=padded_batches,
    workload=_word_batches,
    correctness=[
        replace(
            criteria.EVERY_EXAMPLE_ONCE, name="Each question comes once, cut and padded as asked"
        ).after(_wrong_rows),
        criteria.LABELS_MATCH,
        criteria.FULL_BATCHES,
        criteria.ORDER_KEPT,
    ],
    efficiency=[Criterion("No batch is wider than its longest question", _wider_than_needed)],
    picture=_tokens_and_padding,
    peek=True,
    hints=[
        "There are two jobs here, and `padded_batch` does only one: it never makes anything "
        "shorter. Which stage can change a single example?",
        "A slice such as `ids[:n]` is safe on a vector shorter than `n`. `padding_values` takes "
        "either one number, or one value for each part of an element.",
        "Map `lambda ids, label: (ids[:max_length], label)`, then call `padded_batch` with "
        "`padding_values=pad_id` and no `padded_shapes`.",
    ],
    explanation="Cutting bounds the memory that any batch can need, and padding batch by batch "
    "spends no more than that batch needs. `ids != pad_id` is now an exact mask.",
)


def tight_batches(examples: Dataset, lengths: np.ndarray, batch_size: int) -> Dataset:
    ds = examples.shuffle(len(lengths))
    return ds.padded_batch(batch_size)


def _words_then_bytes(answer: Answer, rng: Rng) -> Iterator[Run]:
    for tokenised in (questions.word_ids(), questions.byte_ids()):
        drawn = Questions.draw(rng, tokenised, int(rng.integers(800, 900)), first_id=1)
        drawn.repeat_one()
        batch_size = int(rng.integers(11, 16))
        dataset = answer(drawn.dataset(), drawn.lengths, batch_size)
        yield drawn.follow(dataset, batch_size, pad_id=0, epochs=2)


def _uneven_batches(seen: Run) -> Finding | None:
    batch_size = seen.batch_size
    allowed = math.ceil(len(seen.facts.due) / batch_size) + _SPARE_BATCHES
    for epoch in seen.epochs:
        if (largest := max(epoch.sizes, default=0)) > batch_size:
            return _UNEVEN_BATCHES.found(f"With `batch_size={batch_size}`, one holds {largest}.")
        if len(epoch.sizes) > allowed:
            return _UNEVEN_BATCHES.found(
                f"An epoch has {len(epoch.sizes):,} batches, and may have at most {allowed}."
            )
    return None


def _cut_or_mispadded(seen: Run) -> Finding | None:
    ids = seen.epochs[0].ids
    if STRANGER not in ids:
        return None
    came = sum(np.count_nonzero(batch) for batch in seen.facts.batches)
    due = sum(map(len, seen.facts.due))
    if len(ids) == len(seen.facts.due) and came < due:
        return _QUESTIONS_CUT.found(f"Of {due:,} tokens, {came:,} came through.")
    return _WRONG_TOKENS.found(
        f"{ids.count(STRANGER):,} of {len(ids):,} rows are not a whole question and then zeros."
    )


def _returning(seen: Run) -> tuple[int, int]:
    """How many of the first epoch's batches came back intact, and how many there were."""
    first, second = ({frozenset(batch) for batch in epoch.batches} for epoch in seen.epochs)
    return len(first & second), len(first)


def _fate_of_batches(seen: Run) -> Bars:
    intact, count = _returning(seen)
    fates = {"came back intact": intact, "dealt afresh": count - intact}
    return Bars(
        "What became of the first epoch's batches in the second.", fates, "batches", count / 2
    )


def _batches_return(seen: Run) -> Finding | None:
    """Like lengths meet more often than chance, so only a batch that returns whole counts."""
    intact, count = _returning(seen)
    if intact <= count / 2:
        return None
    return criteria.NEW_ORDER.rule(seen) or ordering.why_batches_repeat(seen.pipeline).found(
        f"{intact} of the {count} batches of epoch 1 came back intact in epoch 2."
    )


def _too_much_padding(seen: Run) -> Finding | None:
    cells, tokens = sum(batch.size for batch in seen.facts.batches), sum(map(len, seen.facts.due))
    if cells - tokens <= _MAX_WASTE * cells:
        return None
    lengths = [len(row) for row in seen.facts.due]
    return work.PADDING_WASTE.found(
        f"With questions of {min(lengths)} to {max(lengths)} tokens, {1 - tokens / cells:.1%} of "
        f"the {cells:,} positions in an epoch were padding; the limit is {_MAX_WASTE:.0%}."
    )


PADDING_WASTE = Exercise(
    id="padding_waste",
    title="Mostly padding",
    starter=tight_batches,
    workload=_words_then_bytes,
    correctness=[
        replace(
            criteria.EVERY_EXAMPLE_ONCE, name="Every question comes once an epoch, uncut"
        ).after(_cut_or_mispadded),
        criteria.LABELS_MATCH,
        Criterion(
            "Batches are neither too large nor too many", _uneven_batches, picture=views.batch_sizes
        ),
        Criterion("Each epoch deals new batches", _batches_return, picture=_fate_of_batches).after(
            lambda seen: _cut_or_mispadded(seen) or _uneven_batches(seen)
        ),
    ],
    efficiency=[Criterion(f"At most {_MAX_WASTE:.0%} is padding", _too_much_padding, points=2)],
    picture=_tokens_and_padding,
    peek=True,
    hints=[
        "One long question sets the width for everyone in its batch. Who should it share with?",
        "`bucket_by_sequence_length` needs boundaries, and one more batch size than boundaries. "
        "Boundaries that suit words will not suit characters, but you have `lengths`.",
        "Keep the shuffle. Take about fifteen quantiles of `lengths` as the boundaries, as a list "
        "of distinct integers, and give every bucket `batch_size`.",
    ],
    explanation="Questions now share a batch with others of about their own length. The shuffle "
    "comes first, so who meets whom within a bucket still changes in every epoch.",
)
