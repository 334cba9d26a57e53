"""The criteria of every task, as rules on the batches that an answer delivered."""

import itertools
import math
from collections import Counter
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace

import numpy as np
from scipy.special import chdtri

from tfdata_course.cases import symptoms
from tfdata_course.cases.kinds.base import UNKNOWN, Kind, Rows, Truth
from tfdata_course.cases.kinds.images import FLIPS
from tfdata_course.diagnosis.findings import Finding

Epoch = list[Rows]
_SIGMAS = 5.8  # for each of up to fifty tests, so that all together err once in a million
_RARE = 1e-7
_FEWEST = 60  # training examples, below which chance cannot be told from a fault
_LEAST_OVERLAP = 0.2


class TooFew(Exception):
    """The rule cannot be applied."""


@dataclass(frozen=True)
class Seen:
    kind: Kind
    truth: Truth
    batch_size: int
    training: list[Epoch]
    validation: list[Epoch]
    rereads: list[str]  # the sides that failed once the data was taken away
    overlap: float

    @property
    def batches(self) -> list[Rows]:
        return [batch for epoch in (*self.training, *self.validation) for batch in epoch]


def ids_in(epoch: Epoch) -> list[int]:
    return [number for batch in epoch for number in batch.ids.tolist() if number != UNKNOWN]


def _order_of(epoch: Epoch) -> list[int]:
    return list(dict.fromkeys(ids_in(epoch)))


def _once_each(epoch: Epoch, side: str, due: int, batch_size: int, drops: bool) -> Finding | None:
    counts, sizes = Counter(ids_in(epoch)), [len(batch.ids) for batch in epoch]
    if (most := max(counts.values(), default=0)) > 1:
        return symptoms.REPEATED.found(
            f"One {side} example had come {most} times when reading ended."
        )
    right = [batch_size] * (due // batch_size) + [due % batch_size] * (
        bool(due % batch_size) and not drops
    )
    if sum(sizes) < sum(right):
        return symptoms.MISSING.found(
            f"A {side} pass gave {sum(sizes)}, and should give {sum(right)}."
        )
    if sum(sizes) > due:
        return symptoms.STRAY.found(
            f"A {side} pass gave {sum(sizes)}, and should give {sum(right)}."
        )
    # A short batch out of its place is a symptom of the order, and is judged there.
    if strange := Counter(sizes) - Counter(right):
        odd = sizes.index(next(iter(strange)))
        return symptoms.BATCH_SIZES.found(
            f"With `batch_size={batch_size}`, {side} batch {odd + 1} of {len(sizes)} has "
            f"{sizes[odd]}."
        )
    return None


def _training(seen: Seen) -> Iterator[Finding | None]:
    kind, truth = seen.kind, seen.truth
    trained = {number for epoch in seen.training for number in ids_in(epoch)}
    scored = [number for epoch in seen.validation for number in ids_in(epoch)]
    if leaked := trained.intersection(
        scored if kind.chooses_split else kind.held_out(truth).tolist()
    ):
        yield symptoms.LEAK.found(f"That is so of {len(leaked)} of the training examples.")
    stray = set() if kind.chooses_split else trained.difference(truth.training.tolist())
    if stray and len(trained) > len(truth.training) / 2:  # or else the loss is the plainer sign
        yield symptoms.STRAY.found(f"Training has {len(stray)} such.")
    for epoch in seen.training:
        yield _once_each(
            epoch, "training", len(truth.training), seen.batch_size, kind.whole_batches
        )
    if kind.whole_batches and len(trained) > len(truth.training):
        yield symptoms.STRAY.found(f"Training has {len(trained)}, not {len(truth.training)}.")
    # Which examples are dropped with the short batch is chance, but hardly the same in every epoch.
    count, never = len(truth.training), len(truth.training) - len(trained)
    by_chance = count * (count % seen.batch_size / count) ** len(seen.training)
    if never > 0 and by_chance**never < _RARE and not any(_inputs(seen)) and not any(_order(seen)):
        yield symptoms.MISSING.found(f"{never} came in none of {len(seen.training)} epochs.")


def _validation(seen: Seen) -> Iterator[Finding | None]:
    truth, first = seen.truth, set(ids_in(seen.validation[0]))
    for epoch in seen.validation:
        due = first if seen.kind.chooses_split else set(truth.validation.tolist())
        if stray := set(ids_in(epoch)) - due:
            changing = " that the pass before did not" * seen.kind.chooses_split
            yield symptoms.STRAY.found(f"A validation pass has {len(stray)}{changing or ' such'}.")
        yield _once_each(epoch, "validation", len(truth.validation), seen.batch_size, False)
    if seen.kind.chooses_split:
        has, there_are = (len(set(each)) for each in (truth.labels[list(first)], truth.labels))
        if has <= there_are / 2:
            yield symptoms.LOPSIDED.found(f"It has {has} of the {there_are}.")


def _steady(seen: Seen) -> Iterator[Finding | None]:
    flips = np.concatenate([batch.flips for batch in seen.validation[0]])
    if any(batch.flips.any() for epoch in seen.validation for batch in epoch):
        yield symptoms.VALIDATION_AUGMENTED.found(
            f"{np.count_nonzero(flips)} of {len(flips)} were."
        )
    orders = list(map(_order_of, seen.validation))
    if orders[0] != orders[1]:
        yield symptoms.VALIDATION_ORDER.found("Two passes differed.")
    if not seen.kind.chooses_split and orders[0] != sorted(orders[0]):
        yield symptoms.VALIDATION_ORDER.found("It is not the one that the task gives.")


def _places(orders: list[list[int]]) -> np.ndarray:
    """A row for each order: where each example came that is in all, counted in the files' order.
    Each epoch may drop other examples, so fewer epochs can have enough in common."""
    for epochs in range(len(orders), 1, -1):
        common = set.intersection(*map(set, orders[:epochs]))
        if len(common) >= _FEWEST:
            return np.array([np.argsort([n for n in o if n in common]) for o in orders[:epochs]])
    raise TooFew


def _reach(places: np.ndarray) -> str:
    """A buffer of B brings no example more than B - 1 places forward."""
    count = places.shape[1]
    most = int((np.arange(count) - places).max()) + 1
    log_chance = len(places) * np.log(most / np.arange(most + 1, count + 1)).sum()
    if log_chance > math.log(_RARE):
        return ""
    return f"In {len(places)} epochs, none of {count} examples moved {most} places forward."


def _agreement(places: np.ndarray) -> str:
    """Friedman's test, of whether the same examples come early in every epoch."""
    epochs, count = places.shape
    correlation = (np.corrcoef(places).sum() - epochs) / (epochs * (epochs - 1))
    if (count - 1) * (1 + (epochs - 1) * correlation) < chdtri(count - 1, _RARE):
        return ""
    return f"The same examples come early in every epoch (correlation {correlation:.2f})."


def _neighbours(before: np.ndarray, after: np.ndarray, where: str) -> str:
    count, gap = len(before), abs(np.diff(after[np.argsort(before)])).mean()
    # Two random places are a third of the length apart, and the mean gap varies by count / 15.
    if gap > count / 3 - _SIGMAS * math.sqrt(count / 15):
        return ""
    return f"Neighbours in {where} come {gap:.0f} places apart, where chance gives {count // 3}."


def _order(seen: Seen) -> Iterator[Finding | None]:
    orders = list(map(_order_of, seen.training))
    if min(map(len, orders)) < _FEWEST:
        raise TooFew
    if orders[0] == sorted(orders[0]):
        yield symptoms.NOT_SHUFFLED.found("")
    if orders[-1] == orders[-2]:
        yield symptoms.SAME_ORDER.found(f"All {len(orders[-1])} examples came in the same places.")
    first, second = ({frozenset(b.ids.tolist()) for b in epoch} for epoch in seen.training[:2])
    if len(first & second) > len(second) / 2:
        yield symptoms.SAME_BATCHES.found(
            f"{len(first & second)} of {len(second)} came back intact."
        )
    places = _places(orders)
    seen_in = [_reach(places), _agreement(places)]
    seen_in += [_neighbours(np.arange(len(each)), each, "the files") for each in places]
    seen_in += [_neighbours(*pair, "one epoch") for pair in itertools.pairwise(places)]
    yield from map(symptoms.WEAK_SHUFFLE.found, filter(None, seen_in))


def _is_even(outcomes: list[bool]) -> bool:
    if len(outcomes) < _FEWEST:
        raise TooFew
    return abs(np.mean(outcomes) - 0.5) <= _SIGMAS * 0.5 / math.sqrt(len(outcomes))


def _flips(seen: Seen) -> Iterator[Finding | None]:
    batches = [batch.only(batch.ids != UNKNOWN) for epoch in seen.training for batch in epoch]
    allowed = {0, FLIPS.index((seen.kind.flip_axis,))} if seen.kind.flip_axis else {0}
    if odd := sum(flip not in allowed for batch in batches for flip in batch.flips.tolist()):
        yield symptoms.WRONG_FLIP.found(f"{odd} were, in {len(seen.training)} epochs.")
    if not seen.kind.flip_axis:
        return
    epochs = [
        {
            n: bool(flip)
            for b in epoch[::-1]
            for n, flip in zip(b.ids.tolist(), b.flips, strict=True)
        }
        for epoch in seen.training
    ]
    every = [flip for epoch in epochs for flip in epoch.values()]
    full = [batch.flips for batch in batches if len(batch.flips) > 5]
    if 0 < sum(every) < len(every) and full and np.mean([np.ptp(f) == 0 for f in full]) > 0.7:
        yield symptoms.FLIPS_BY_BATCH.found("In most batches, all images were flipped or none.")
    for before, after in itertools.combinations(epochs, 2):
        same = [before[number] == after[number] for number in before.keys() & after.keys()]
        if 0.2 < np.mean(every) < 0.8 and not _is_even(same):
            yield symptoms.FROZEN_FLIPS.found(
                f"{np.mean(same):.0%} of the images faced the same way in two epochs, not half."
            )
    if not _is_even(every):
        yield symptoms.NO_FLIPS.found(f"{np.mean(every):.0%} of the images were flipped.")


def joined(arrays: list[np.ndarray]) -> np.ndarray:
    """Batches of questions differ in width."""
    width = max(array.shape[1] for array in arrays) if arrays[0].ndim == 2 else 0
    return np.concatenate(
        [np.pad(a, ((0, 0), (0, width - a.shape[1]))) if width else a for a in arrays]
    )


def known_rows(seen: Seen) -> Rows:
    parts = [joined(list(each)) for each in zip(*(b.parts for b in seen.batches), strict=True)]
    ids, flips = (np.concatenate([getattr(b, n) for b in seen.batches]) for n in ("ids", "flips"))
    return Rows(parts, ids, flips).only(ids != UNKNOWN)


def compared_inputs(seen: Seen) -> tuple[np.ndarray, np.ndarray]:
    """What came, and what should have."""
    rows = known_rows(seen)
    both = joined([rows.parts[0], seen.kind.right_inputs(seen.truth, rows)])
    return both[: len(rows.ids)].astype(rows.parts[0].dtype), both[len(rows.ids) :]


def _inputs(seen: Seen) -> Iterator[Finding | None]:
    got, right = compared_inputs(seen)
    if not all(np.isfinite(batch.parts[0]).all() for batch in seen.batches):
        share = 1 - np.isfinite(got).reshape(len(got), -1).all(1).mean()
        yield symptoms.NOT_FINITE.found(f"{share:.0%} of the examples have one.")
    if (wrong := abs(got - right).reshape(len(got), -1).max(1) > seen.kind.tolerance).any():
        finding, trained = (
            seen.kind.input_finding(got, right),
            sum(map(len, map(ids_in, seen.training))),
        )
        for name, other in (("training", wrong[trained:]), ("validation", wrong[:trained])):
            if not other.any() and wrong.mean() > 0.02:  # a few could be on one side by chance
                finding = replace(finding, evidence=f"{finding.evidence} Only {name} is affected.")
        yield finding
    if unknown := np.mean(np.concatenate([batch.ids for batch in seen.batches]) == UNKNOWN):
        yield symptoms.WRONG_VALUES.found(f"{unknown:.1%} of the examples {seen.kind.unknown}.")
    for batch in seen.batches if None in seen.kind.forms[0][1] else ():
        if (shape := seen.kind.right_inputs(seen.truth, batch).shape) != batch.parts[0].shape:
            yield symptoms.WRONG_PADDING.found(
                f"A batch has shape {batch.parts[0].shape}, not {shape}."
            )


def _labels(seen: Seen) -> Iterator[Finding | None]:
    yield seen.kind.label_finding(seen.truth, known_rows(seen))


def _reads(seen: Seen) -> Iterator[Finding | None]:
    if seen.rereads:
        sides = " and the ".join(seen.rereads)
        yield symptoms.READS_AGAIN.found(f"With the data taken away, the {sides} side failed.")


def _requests(seen: Seen) -> Iterator[Finding | None]:
    if seen.overlap < _LEAST_OVERLAP:
        yield symptoms.SERIAL.found(f"{seen.overlap:.0%} began while another was under way.")


@dataclass(frozen=True)
class Criterion:
    """Only the first finding of `rule` counts, so each test may rely on those before it."""

    name: str
    rule: Callable[[Seen], Iterator[Finding | None]]


def criteria(kind: Kind) -> dict[str, Criterion]:
    every = {
        "inputs": Criterion("The inputs have the right values", _inputs),
        "labels": Criterion("Each input has its right label", _labels),
        "training": Criterion("An epoch has the right examples, once each", _training),
        "order": Criterion("Every epoch is fully shuffled afresh", _order),
        "flips": Criterion(
            "Images are flipped at random" if kind.flip_axis else "No image is flipped", _flips
        ),
        "validation": Criterion("Validation has the right examples, once each", _validation),
        "steady": Criterion("Validation comes unchanged and in order", _steady),
        "reads": Criterion("The data is read only once", _reads),
        "requests": Criterion("Requests overlap", _requests),
    }
    applies = {
        "flips": len(kind.forms[0][1]) == 3,
        "reads": kind.reads_once,
        "requests": "requests" in kind.demands(),
    }
    return {key: criterion for key, criterion in every.items() if applies.get(key, True)}
