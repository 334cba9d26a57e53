"""Makes fresh data, takes an answer's batches, and scores them. It believes nothing else."""

import contextlib
import secrets
import tempfile
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Protocol

import numpy as np

from tfdata_course.cases import pictures, rules, symptoms
from tfdata_course.cases.design import Design
from tfdata_course.cases.kinds.base import UNKNOWN, Kind, Rows, Truth
from tfdata_course.cases.store import Store
from tfdata_course.diagnosis.findings import Finding
from tfdata_course.grading.result import Outcome, Result, Status

Batch = list[np.ndarray]
MIME_TYPE = "application/vnd.tfdata-course.batches+json"  # of batches that come from a kernel
POINTS = 4.0
MOST_BYTES = 8 * 2**20  # in one pass
_MOST_ROWS, _WIDEST = 2000, 500
_PARTS = ("inputs", "labels", "weights")
_SIDES = ("training", "validation")
_PASSES = (0, 1, 0, 1, 0, 0, 0)


class Mishap(Exception):
    """The answer gave nothing that could be judged."""

    def __init__(self, finding: Finding) -> None:
        self.finding = finding


class Courier(Protocol):
    """The way to an answer, wherever it runs."""

    def start(self, folder: str, batch_size: int, store: Store | None) -> None: ...

    def read(self, side: int) -> list[Batch]: ...


@dataclass(frozen=True)
class Judgement:
    result: Result
    fixed: list[str]  # the names of planted faults


def judge(
    design: Design, courier: Courier, seed: int | None, scratch: Path | None = None
) -> Judgement:
    """Each fault that is gone earns its share, and each criterion newly broken costs as much."""
    kind, seed = design.kind, secrets.randbits(32) if seed is None else seed
    result = Result(f"case_{design.tag}", kind.title, "failed", 0.0, POINTS, [], [], "CPU", seed)
    try:
        with tempfile.TemporaryDirectory(dir=scratch, ignore_cleanup_errors=True) as folder:
            seen = _observe(kind, courier, Path(folder), np.random.default_rng(seed))
    except Mishap as mishap:
        return Judgement(replace(result, findings=[mishap.finding]), [])

    outcomes = {key: _outcome(each, seen) for key, each in rules.criteria(kind).items()}
    unmet = {key for key, outcome in outcomes.items() if outcome.state != "met"}
    fixed = [fault for fault in design.faults if unmet.isdisjoint(fault.breaks)]
    failed = [key for key, outcome in outcomes.items() if outcome.finding]
    # What could not be checked costs nothing more than the loss of examples that prevented it.
    broken = set(failed).difference(*(fault.breaks for fault in design.faults))
    score = POINTS * max(len(fixed) - len(broken), 0) / len(design.faults)
    status: Status = "passed" if not unmet else "partial" if score else "failed"
    mended = "; ".join(fault.phrase for fault in design.faults)
    tally = f"{len(fixed)} of {len(design.faults)} mended"
    tally += f", but {len(broken)} newly broken" * bool(broken)
    result = replace(
        result,
        status=status,
        score=round(score, 2),
        findings=[outcome.finding for outcome in outcomes.values() if outcome.finding],
        outcomes=list(outcomes.values()),
        picture=pictures.of(next(iter(failed), "order"), seen),
        explanation=f"What the starter had wrong is gone: {mended}." * (status == "passed"),
        verdict=tally * bool(unmet and fixed),
    )
    return Judgement(result, [fault.name for fault in fixed])


def _outcome(criterion: rules.Criterion, seen: rules.Seen) -> Outcome:
    try:
        with np.errstate(all="ignore"):
            finding = next(filter(None, criterion.rule(seen)), None)
    except rules.TooFew:
        return Outcome(criterion.name, "not checked")
    return Outcome(criterion.name, "not met" if finding else "met", finding)


def _observe(kind: Kind, courier: Courier, folder: Path, rng: np.random.Generator) -> rules.Seen:
    (folder := folder / "data").mkdir()
    truth = kind.write(folder, rng)
    store, counts = Store(truth.stored), (len(truth.training), len(truth.validation))
    # Both sides get a short last batch, of at least two so that one example less still shows.
    sizes = [size for size in range(7, 24) if all(count % size > 1 for count in counts)]
    if kind.whole_batches:  # the fewer are dropped by right, the plainer any other loss is
        sizes = [size for size in range(7, 24) if counts[0] % size and counts[1] % size > 1]
        sizes = sorted(sizes, key=lambda size: counts[0] % size)[:1]
    batch_size = int(rng.choice(sizes[:4]))
    courier.start(str(folder), batch_size, store if truth.stored else None)
    passes: tuple[list[rules.Epoch], list[rules.Epoch]] = ([], [])
    for side in _PASSES:
        passes[side].append(_recognised(kind, truth, courier.read(side), _SIDES[side]))
    overlap = (
        store.overlapping_share({list(truth.stored)[n] for n in truth.training})
        if truth.stored
        else 0
    )

    rereads = []
    if kind.reads_once:
        _empty_files(folder)
        store.files.clear()
        for side, name in enumerate(_SIDES):
            try:
                again = _recognised(kind, truth, courier.read(side), name)
            except Mishap:
                again = []
            if len(rules.ids_in(again)) != len(rules.ids_in(passes[side][-1])):
                rereads.append(name)
    return rules.Seen(kind, truth, batch_size, *passes, rereads, overlap)


def _empty_files(folder: Path) -> None:
    """Not deleted: under `ignore_errors`, a reader tries a missing file for ever, uncancellably."""
    for path in list(filter(Path.is_file, folder.rglob("*"))):
        with contextlib.suppress(OSError):  # Windows keeps a file that is still open
            path.unlink()
            path.touch()


def _recognised(kind: Kind, truth: Truth, batches: list[Batch], side: str) -> rules.Epoch:
    if not batches:
        raise Mishap(symptoms.MISSING.found(f"A pass over the {side} side gave nothing."))
    if sum(len(np.atleast_1d(part)) for batch in batches for part in batch[:1]) > _MOST_ROWS:
        raise Mishap(symptoms.REPEATED.found(f"A {side} pass gave thousands."))
    for batch in batches:
        if problem := _form_problem(kind, batch):
            raise Mishap(symptoms.WRONG_FORM.found(f"On the {side} side, {problem}."))
    with np.errstate(all="ignore"):
        whole = kind.recognise(truth, [rules.joined(list(p)) for p in zip(*batches, strict=True)])
    if np.mean(whole.ids == UNKNOWN) > 0.5:
        evidence = f"Most {side} examples {kind.unknown}, so no more could be checked."
        raise Mishap(symptoms.WRONG_VALUES.found(evidence))
    ends = np.cumsum([len(batch[0]) for batch in batches])[:-1]
    return list(map(Rows, batches, np.split(whole.ids, ends), np.split(whole.flips, ends)))


def _form_problem(kind: Kind, batch: Batch) -> str:
    if len(batch) != len(kind.forms):
        return f"a batch has {len(batch)} parts, not {len(kind.forms)}"
    for name, part, (dtype, shape) in zip(_PARTS, batch, kind.forms, strict=False):
        if not (part.dtype.kind in "iu" if dtype == "integer" else part.dtype == dtype):
            return f"the {name} are `{part.dtype}`, not {dtype}"
        sizes = zip(part.shape[1:], shape, strict=False)
        fits = part.ndim == len(shape) + 1 and all(
            n == due if due else n <= _WIDEST for n, due in sizes
        )
        if not (fits and part.size and len(part) == len(batch[0])):
            due = ", ".join(["batch", *(str(size or "length") for size in shape)])
            return f"the {name} have shape `{part.shape}`, not `({due}{',' * (not shape)})`"
    return ""
