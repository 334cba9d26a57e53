"""Random changes to training examples that are less random than they look."""

import functools
import itertools
import pickle
from collections import Counter
from collections.abc import Iterator
from typing import Any

import numpy as np
import tensorflow as tf

from tfdata_course.diagnosis import randomness
from tfdata_course.diagnosis.experiments import python_state, samples
from tfdata_course.diagnosis.experiments.budget import NotExamined
from tfdata_course.diagnosis.experiments.rehearsal import GLANCE_ROWS
from tfdata_course.diagnosis.experiments.subject import Subject
from tfdata_course.diagnosis.findings import Finding
from tfdata_course.measure import layout
from tfdata_course.measure.internals import graph
from tfdata_course.measure.stages import Stage

_RETRACES = 10
_TRIALS = 24
_GENERATOR_MAKERS = ("default_rng", "RandomState", "Random", "SystemRandom")


def _augmenters(subject: Subject) -> list[Stage]:
    """Random stages, less those that make up data from a count, as a toy source does."""

    def synthesises(stage: Stage) -> bool:
        counted = all(part.name in ("range", "random") for part in stage.walk() if not part.inputs)
        first = not any(part.ops for part in stage.inputs[0].walk())
        return counted and first and not any(op.startswith("Gather") for op in stage.ops)

    return [stage for stage in subject.maybe_random if not synthesises(stage)]


def _maps(subject: Subject) -> list[Stage]:
    return layout.named(_augmenters(subject), "map")


def frozen_by_cache(subject: Subject) -> Iterator[Finding]:
    for stage in _augmenters(subject):
        if stage in subject.live:
            continue
        cache = next(filter(layout.freezes, subject.after(stage)))
        variation = subject.variation(stage)
        changed = variation.between_passes or (stage.name == "map" and variation.within_a_pass)
        if changed:
            seen = f"gave another result in {changed:,} of {len(variation.first):,} repeated calls"
        elif stage.name == "map" and subject.flow(stage).seed_parts:
            seen = "draws random numbers from a seed that comes with each example"
        else:
            continue
        finding = randomness.CACHE_AFTER_RANDOM.found(
            f"`{layout.call(stage)}` {seen}, but it does not run again once the cache is full."
        )
        # Several stored variants of each example can be a deliberate trade.
        several = any(map(layout.repeats, layout.upstream(stage)))
        yield from subject.at(cache, finding, severity="warning" if several else "error")


def drawn_while_tracing(subject: Subject) -> Iterator[Finding]:
    for stage in layout.named(subject.stages, "map"):
        function = graph.python_function(stage.dataset)
        references = python_state.references(function)
        if references.use_python_randomness and not layout.is_built_in(stage):
            finding = subject.rehearsal.budget.run(functools.partial(_retrace, stage, references))
            yield from subject.at(stage, finding)


def _retrace(stage: Stage, references: python_state.References) -> Finding | None:
    """Traces the function again, to see whether Python's random numbers end up in its graph."""
    function = graph.python_function(stage.dataset)
    function = getattr(function, "python_function", function)

    def traced() -> list[Any]:
        try:
            nodes = graph.stage_nodes(stage.inputs[0].dataset.map(function))
        except Exception as error:
            raise NotExamined(f"`{layout.call(stage)}` could not be traced again") from error
        constants = [node.attr["value"].SerializeToString() for node in nodes if node.op == "Const"]
        return [sorted(node.op for node in nodes), sorted(constants)]

    def states() -> bytes:
        return pickle.dumps(
            [state for _, state in python_state.random_states(references.generators)]
        )

    before, first = states(), traced()
    drew = states() != before
    if not drew and references.names.isdisjoint(_GENERATOR_MAKERS):
        return None
    for attempt in range(2, 2 + (_RETRACES if drew else 1)):
        if traced() != first:
            return randomness.TRACE_TIME_RANDOM.found(
                f"Trace {attempt} of the function differed from trace 1: it draws from NumPy "
                "or `random` once, while it is traced, and that value is kept for ever."
            )
    if drew and not any("Random" in op for op in stage.ops):
        evidence = "The function drew from NumPy or `random` while it was being traced."
        return randomness.TRACE_TIME_RANDOM.found(evidence, severity="warning")
    return None


def seeds(subject: Subject) -> Iterator[Finding]:
    for stage in _maps(subject):
        flow = subject.flow(stage)
        if constant := [draw for draw in flow.draws if draw.constant]:
            evidence = f"The seed of its `{constant[0].op}` op is a constant."
            variation = subject.variation(stage)
            steady = not variation.between_passes and not variation.within_a_pass
            if steady:
                evidence += f" {len(variation.first):,} calls never changed an example's result."
            finding = randomness.CONSTANT_STATELESS_SEED.found(evidence)
            yield from subject.at(stage, finding, severity="error" if steady else "warning")
        elif flow.seed_parts and _one_seed_arrives(subject, stage):
            evidence = "The seed that comes with the examples was the same in all that were read."
            yield from subject.at(stage, randomness.CONSTANT_STATELESS_SEED.found(evidence))
        elif stage in subject.live:
            yield from subject.at(stage, _replayed(subject, stage))
        for output in flow.outputs:
            uses = Counter(draw.seed for draw in output.draws if not draw.conditional)
            if (most := max(uses.values(), default=0)) > 1 and not constant:
                evidence = f"{most} random ops that change the same tensor are given one seed."
                yield from subject.at(stage, randomness.CORRELATED_AUGMENTATIONS.found(evidence))
                break


def _one_seed_arrives(subject: Subject, stage: Stage) -> bool:
    sample = subject.rehearsal.read(stage.inputs[0], rows=GLANCE_ROWS)
    parts = subject.flow(stage).seed_parts
    distinct = {tuple(row[part] for part in parts) for row in sample.rows}
    return len(sample) >= 8 and len(distinct) == 1 and len(set(sample.rows)) > 1


def _replayed(subject: Subject, stage: Stage) -> Finding | None:
    rehearsal, source = subject.rehearsal, stage.inputs[0]
    variation, fault = subject.variation(stage), randomness.RANDOM_REPEATS_EACH_EPOCH
    if variation.between_passes or any(map(layout.repeats, layout.live(source))):
        return None
    if not variation.within_a_pass and not subject.flow(stage).seed_parts:
        return None
    first, second = (rehearsal.read(source, turn, GLANCE_ROWS) for turn in (0, 1))
    count = min(len(first.rows), len(second.rows))
    if not variation.within_a_pass:
        # A stateless function replays whenever an example comes with the same seed again.
        same = first.rows[:count] == second.rows[:count] or set(first.rows) == set(second.rows)
        evidence = f"In two passes, all {count:,} examples read came with the same seed."
        return fault.found(evidence) if same and count else None
    reordered = any(map(layout.deals_again, layout.live(source))) or (
        any(map(layout.may_reorder_unseen, layout.live(source))) and first.rows != second.rows
    )
    if reordered:
        return None
    if any(map(layout.repeats, subject.after(stage))):
        given = rehearsal.glance(source).elements
        rows = rehearsal.try_out(rehearsal.feed(stage, given, 4).repeat(2)).rows
        if rows[: len(rows) // 2] != rows[len(rows) // 2 :]:
            return None
    finding = randomness.variants_replayed(variation.first.rows, variation.second.rows, fault)
    return finding and fault.found(
        f"{finding.evidence} A seeded op starts over with each new iterator, whether the seed is "
        "its own or comes from `tf.random.set_seed`."
    )


def shared_draws(subject: Subject) -> Iterator[Finding]:
    for stage in _maps(subject):
        regrouped = layout.named(subject.after(stage), "unbatch", *layout.BATCHES)
        if not layout.is_batched(stage.inputs[0]) or (regrouped and regrouped[0].name != "unbatch"):
            continue
        given = subject.rehearsal.glance(stage.inputs[0])
        if not len(given) or (size := given.sizes[0]) < 2:
            continue
        if subject.flow(stage).seed_parts:
            given = subject.rehearsal.read(stage.inputs[0], rows=8 * size)
        first = tf.nest.flatten(given.elements[0])
        copies = {
            index: tf.gather(part, [0] * size)
            for index, part in enumerate(first)
            if index not in subject.flow(stage).seed_parts
            and isinstance(part, tf.Tensor | tf.RaggedTensor)
            and part.shape[:1] == [size]
        }
        full = [item for item, n in zip(given.elements, given.sizes, strict=False) if n == size]
        fed = subject.rehearsal.feed(
            stage, [_with_parts(item, copies) for item in full], _TRIALS // len(full)
        )
        tops: list[Any] = []
        result = subject.rehearsal.try_out(fed, True, functools.partial(_keep_top_row, tops))
        batches = [Counter(batch) for batch in result.grouped(result.rows)]
        if len(batches) < 4 or not _really_differ(tops):
            continue
        within = np.mean([_agreement(batch, batch, itself=True) for batch in batches])
        across = np.mean([_agreement(*pair) for pair in itertools.combinations(batches, 2)])
        if (within == 1 and across < 1) or (within > 0.2 and across < within / 8):
            finding = randomness.ONE_DRAW_PER_BATCH.found(
                f"Given batches of {size} copies of one example, two results from one batch were "
                f"identical {within:.0%} of the time, and two from different batches {across:.0%}."
            )
            yield from subject.at(stage, finding)


def _agreement(left: Counter, right: Counter, itself: bool = False) -> float:
    """The chance that a row from each batch, or two rows of one, are equal."""
    equal = sum(count * (right[row] - itself) for row, count in left.items())
    return equal / max(left.total() * (right.total() - itself), 1)


def _keep_top_row(tops: list[Any], batch: Any) -> None:
    parts = samples.arrays(batch)
    tops.append([None if part is None else np.atleast_1d(part)[:1].copy() for part in parts])


def _really_differ(results: list[Any]) -> bool:
    """Mixing copies of one example changes only the rounding, and a batch must have one shape."""
    first, *rest = results
    pairs = [pair for other in rest for pair in zip(first, other, strict=True)]
    numeric = [(a, b) for a, b in pairs if a is not None and b is not None]
    if any(a.shape != b.shape for a, b in numeric):
        return False
    rounding = [np.allclose(a, b, 1e-4, 1e-5) and not np.array_equal(a, b) for a, b in numeric]
    return not any(rounding)


def _with_parts(element: Any, parts: dict[int, Any]) -> Any:
    flat = [parts.get(index, part) for index, part in enumerate(tf.nest.flatten(element))]
    return tf.nest.pack_sequence_as(element, flat)


def masks_apart(subject: Subject) -> Iterator[Finding]:
    """Paints the same pattern on an image and its mask, and sees whether they still match."""
    for stage in _maps(subject):
        given = subject.rehearsal.glance(stage.inputs[0]).elements
        batched = layout.is_batched(stage.inputs[0])
        if not given or not (pair := _picture_pair(given[0], batched)):
            continue
        if not any(len(np.unique(picture)) <= 32 for picture in pair.values()):
            continue
        painted = {index: _chequered(picture, batched) for index, picture in pair.items()}
        fed = subject.rehearsal.feed(
            stage, [_with_parts(item, painted) for item in given], _TRIALS // len(given)
        )
        matches: list[float] = []
        subject.rehearsal.try_out(fed, each=lambda out: matches.extend(_match(out, batched)))  # noqa: B023
        apart = sum(match < 0 for match in matches)
        if apart >= 2 and max(matches) > 0.8:
            finding = randomness.IMAGE_MASK_DESYNC.found(
                f"With one pattern painted on both, {apart} of {len(matches)} results disagreed."
            )
            # With one draw only, the image may have had its colours inverted.
            moved = any("Reverse" in op or "Transform" in op for op in stage.ops)
            yield from subject.at(stage, finding, severity="error" if moved else "warning")


def _picture_pair(element: Any, batched: bool) -> dict[int, np.ndarray]:
    """The two parts that have a height and a width in common, by position; or none."""
    pictures = {
        index: part
        for index, part in enumerate(samples.arrays(element))
        if part is not None and part.ndim - batched in (2, 3) and min(part.shape[batched:][:2]) >= 4
    }
    sizes = {part.shape[: 2 + batched] for part in pictures.values()}
    coloured = any(part.ndim - batched == 3 for part in pictures.values())
    return pictures if len(pictures) == 2 and len(sizes) == 1 and coloured else {}


def _chequered(picture: np.ndarray, batched: bool) -> np.ndarray:
    """Two light quarters and two dark, which any flip or quarter turn exchanges."""
    height, width = picture.shape[batched:][:2]
    light = (np.arange(height)[:, None] < height // 2) == (np.arange(width) < width // 2)
    light = light[..., None] if picture.ndim - batched == 3 else light
    return (np.broadcast_to(light, picture.shape) * max(picture.max(), 1)).astype(picture.dtype)


def _match(element: Any, batched: bool) -> list[float]:
    """The correlation of the first image with its mask, if both are there and neither is flat."""
    planes = [part[0] if batched else part for part in _picture_pair(element, batched).values()]
    flat = [np.atleast_3d(plane)[..., -1].astype(float).ravel() for plane in planes]
    return (
        [np.corrcoef(np.stack(flat))[0, 1]] if flat and all(np.ptp(plane) for plane in flat) else []
    )
