"""Splits, shards, pairs, and data that is meant for scoring."""

import itertools
import math
from collections import Counter
from collections.abc import Iterator

import tensorflow as tf

from tfdata_course.diagnosis import pairing, splits
from tfdata_course.diagnosis.experiments.budget import NotExamined
from tfdata_course.diagnosis.experiments.stand_ins import StandIns
from tfdata_course.diagnosis.experiments.subject import Subject, modelled
from tfdata_course.diagnosis.findings import Finding, Severity
from tfdata_course.diagnosis.ordering import flatten
from tfdata_course.measure import layout
from tfdata_course.measure.internals import graph
from tfdata_course.measure.stages import Stage

_DROPPERS = layout.CUTS | layout.FILTERS


def leaks(subject: Subject) -> Iterator[Finding]:
    validation = subject.partner
    if validation is None:
        yield from _likely_leak(subject)
        return
    cuts = layout.named(validation.stages, *_DROPPERS)
    place = cuts[-1] if cuts else validation.stages[0]
    finding = _leak_by_position(subject, validation) or _shared_files(subject, validation)
    yield from validation.at(place, finding or _leak_by_value(subject, validation))


def _likely_leak(subject: Subject) -> Iterator[Finding]:
    for skip in layout.named(subject.live, "skip"):
        before = layout.live(skip)
        dealt = any(layout.deals_again(stage) for stage in layout.spine(skip) if stage in before)
        if dealt and not any(map(layout.repeats, before)):
            finding = splits.SPLIT_LEAK.found(
                "This is likely if the skipped examples are held out: a `shuffle` before the "
                "`skip` deals again on every pass. Pass `validation=` to make sure."
            )
            yield from subject.at(skip, finding, severity="warning")
            return


def _leak_by_position(training: Subject, validation: Subject) -> Finding | None:
    """Follows both sides from the origin that they share, if only cuts tell them apart."""
    sides = [_spine_with_cuts(side.end) for side in (training, validation)]
    origin = sides[0][-1]
    own = set(sides[0]) ^ set(sides[1])
    if origin != sides[1][-1] or layout.named([*own], *layout.FILTERS):
        return None
    if not layout.named([*own], *layout.CUTS):
        return None
    ends = [side[0] for side in sides]
    stand_ins = StandIns(training.rehearsal, ends)
    passes = [[n for batch in stand_ins.epoch(end) for n in batch] for end in ends * 2]
    trained, held_out = {*passes[0], *passes[2]}, {*passes[1], *passes[3]}
    to_scale = stand_ins.size(origin) < stand_ins.real_size(origin)
    rounding = 0.01 if to_scale and not any(map(layout.deals_again, sides[1])) else 0.0
    if finding := modelled(stand_ins, _leaks_in_two_epochs(trained, held_out, rounding)):
        # The stand-ins make one pass, and a cut after `repeat` spans several.
        if any(map(layout.repeats, _before_cuts(sides[0]) + _before_cuts(sides[1]))):
            return None
        dealt = any(map(layout.deals_again, layout.live(ends[1])))
        if not dealt and any(map(layout.may_reorder_unseen, layout.upstream(ends[1]))):
            return None  # one position may hold a new example on every pass
        # How far an origin moves its examples is a guess, so real numbers are better.
        guessed = any(map(layout.deals_again, layout.live(origin)))
        return (guessed and _leak_by_value(training, validation)) or finding
    windows = layout.named(layout.upstream(origin), "window")
    if not windows or not held_out or not any(map(layout.shuffles, _before_cuts(sides[1]))):
        return None
    window = windows[-1].arguments
    reach = (window["size"] - 1) * window["stride"] // window["shift"]
    near = sum(
        any(number + step in trained for step in range(-reach, reach + 1)) for number in held_out
    )
    if near <= len(held_out) / 2:
        return None
    return modelled(
        stand_ins,
        splits.WINDOW_OVERLAP_LEAK.found(
            f"{near:,} of {len(held_out):,} validation windows share values with a training window."
        ),
    )


def _leaks_in_two_epochs(trained: set, held_out: set, allowed: float) -> Finding | None:
    finding = splits.split_leaks(trained, held_out, allowed)
    return finding and finding.fault.found(f"Over two epochs, {finding.evidence}")


def _spine_with_cuts(end: Stage) -> list[Stage]:
    """The last spine at which something is cut or filtered out; file names are often split."""
    spines = list(layout.spines(end))
    return next((stages for stages in spines if layout.named(stages, *_DROPPERS)), spines[0])


def _before_cuts(stages: list[Stage]) -> list[Stage]:
    """The part of a spine that comes before its first cut."""
    cuts = layout.named(stages, *layout.CUTS)
    return stages[stages.index(cuts[-1]) + 1 :] if cuts else []


def _shared_files(training: Subject, validation: Subject) -> Finding | None:
    """Both sides read the whole of some file, as two loaders with different seeds do."""
    names = []
    for side in (training, validation):
        source = side.stages[0]
        opens = any("ReadFile" in stage.ops for stage in side.spine)
        if (
            source.name != "from_tensor_slices"
            or layout.named(side.stages, *_DROPPERS)
            or not opens
        ):
            return None
        table = tf.nest.flatten(graph.sliced_tensors(source.dataset))
        paths = table[0].numpy() if table[0].dtype == tf.string and table[0].ndim == 1 else []
        # Further columns could pick different parts of one file.
        if len(table) > 2 or not len(paths) or not tf.io.gfile.exists(paths[0]):
            return None
        names.append(set(paths))
    return splits.split_leaks(names[0], names[1])


def _leak_by_value(training: Subject, validation: Subject) -> Finding | None:
    rehearsal = training.rehearsal
    plain = _before_augmentation(training), _before_augmentation(validation)
    for ends in dict.fromkeys([(training.end, validation.end), plain]):
        first, second = ([rehearsal.read(end, turn) for end in ends] for turn in (0, 1))
        for end in ends:
            before_cuts = layout.named(layout.upstream(end), *_DROPPERS)
            unfilled = not all(sample.ended for sample in first) and any(
                layout.deals_again(stage) and stage not in layout.live(cut)
                for cut in before_cuts
                for stage in layout.upstream(cut)
            )
            if unfilled or any(map(rehearsal.shrunk, before_cuts)):
                raise NotExamined("the data is too large to cut in the same place in a sample")
        # Data with duplicates overlaps by chance, as often as a row has a twin on its own side.
        twins = Counter(first[0].rows)
        chance = 1 - sum(count == 1 for count in twins.values()) / max(twins.total(), 1)
        trained = {*first[0].rows, *second[0].rows}
        held_out = {*first[1].rows, *second[1].rows}
        allowed = 2 * chance + 0.02 + 2 / max(len(held_out), 1)
        if finding := _leaks_in_two_epochs(trained, held_out, allowed):
            slight = not splits.split_leaks(trained, held_out, allowed + 0.1)
            return splits.SPLIT_LEAK.found(finding.evidence, severity="warning" if slight else None)
    return None


def _before_augmentation(side: Subject) -> Stage:
    point = side.end
    for stage in itertools.takewhile(lambda stage: stage.name not in _DROPPERS, side.spine[:-1]):
        if stage in side.maybe_random or (point != side.end and stage.name == "zip"):
            point = layout.data_inputs(stage)[0]
    # Indices and file names can be equal on both sides and still mean different examples.
    first = tf.nest.flatten(point.dataset.element_spec)[0]
    return point if getattr(first, "shape", tf.TensorShape([])).rank else side.end


def shards(subject: Subject) -> Iterator[Finding]:
    for shard in layout.named(subject.stages, "shard"):
        shuffles = list(filter(layout.shuffles, layout.upstream(shard)))
        if not shuffles or shard.arguments["num_shards"] == 1:
            continue
        seeded = all(stage.arguments["seed"] or stage.arguments["seed2"] for stage in shuffles)
        risk = (
            "It is safe only if every worker uses the same seed and makes as many passes."
            if seeded
            else "It has no seed, so each worker will deal differently."
        )
        finding = splits.SHARD_AFTER_SHUFFLE.found(
            f"`{layout.call(shuffles[-1])}` comes before the shard. {risk}"
        )
        settled = seeded and not any(map(layout.deals_again, shuffles))
        yield from subject.at(shard, finding, severity="info" if settled else "warning")


def zipped_pairs(subject: Subject) -> Iterator[Finding]:
    for stage in layout.named(subject.stages, "zip"):
        branches = [branch for branch in layout.data_inputs(stage) if branch.name != "range"]
        for other in branches[1:]:
            if finding := _parted(subject, branches[0], other):
                yield from subject.at(stage, finding)
                break


def _parted(subject: Subject, *pair: Stage) -> Finding | None:
    specs = [branch.dataset.element_spec for branch in pair]
    alike = specs[0] == specs[1]
    whole = all(len(tf.nest.flatten(spec)) > 1 and isinstance(spec, tuple) for spec in specs)
    if pair[0] == pair[1] or whole or (alike and tf.nest.is_nested(specs[0])):
        return None  # whole examples are being mixed on purpose
    stages = [layout.upstream(branch) for branch in pair]
    shuffled = any(map(layout.shuffles, stages[0] + stages[1]))
    filtered = [layout.named(side, "filter", "ignore_errors") for side in stages]
    racing = [s for s in stages[0] + stages[1] if s.arguments.get("deterministic") == "false"]
    if not (shuffled or racing or bool(filtered[0]) != bool(filtered[1])):
        return None
    rehearsal = subject.rehearsal
    counts = [rehearsal.count(layout.spine(branch)[-1]) for branch in pair]
    exact = all(count.exact for count in counts)
    if (exact and counts[0] != counts[1]) or counts[0].value == math.inf:
        return None  # of different lengths, so they were never matched one to one
    if shuffled:
        stand_ins = StandIns(rehearsal, pair)
        if stand_ins.size(pair[0]) != stand_ins.size(pair[1]):
            raise NotExamined("the inputs of `zip` were too long to count")
        batches = [b for _ in range(2) for b in stand_ins.side_by_side(pair, 2000)]
        numbers = [both for batch in batches for both in zip(*batch, strict=False)]
        if wrong := sum(left != right for left, right in numbers):
            evidence = f"{wrong:,} of {len(numbers):,} pairs joined parts of different examples."
            if alike:
                evidence = (
                    f"This matters unless the two inputs are meant to be unpaired: {evidence}"
                )
            # A count beside real data may only be there to seed or number it.
            counted = (stages[0][0].name == "range") != (stages[1][0].name == "range")
            severity: Severity = "error" if exact and not (alike or counted) else "warning"
            return modelled(stand_ins, pairing.ZIP_MISALIGNED.found(evidence, severity=severity))
    if bool(filtered[0]) != bool(filtered[1]):
        dropper = (filtered[0] or filtered[1])[-1]
        before, after = rehearsal.count(dropper.inputs[0]), rehearsal.count(dropper)
        if after.exact and before.exact and after.value < before.value:
            return pairing.ZIP_MISALIGNED.found(
                f"`{layout.call(dropper)}` drops {before.value - after.value:,} of "
                f"{before.value:,} elements from one input only, which shifts those that follow."
            )
    if racing:
        evidence = (
            f"`{layout.call(racing[0])}` has `deterministic=False`, so it may reorder one input."
        )
        return pairing.ZIP_MISALIGNED.found(evidence, severity="warning")
    return None


def unsteady_scores(subject: Subject) -> Iterator[Finding]:
    for stage in subject.maybe_random:
        if stage in subject.live and (changed := _changes_between_passes(subject, stage)):
            yield from subject.at(stage, splits.RANDOM_VALIDATION.found(changed))
    if subject.partner and subject.partner.has("split-leak"):
        return
    # `fit` only ever scores its validation data, and a score does not depend on order.
    severity = "info" if subject.is_validation else "warning"
    if dealers := list(filter(layout.deals_again, subject.live)):
        stand_ins = StandIns(subject.rehearsal, [subject.end])
        first, second = (flatten(stand_ins.epoch(subject.end)) for _ in range(2))
        cuts = layout.named(subject.after(dealers[0]), *layout.CUTS)
        if cuts and (others := len(set(second) - set(first))):
            evidence = (
                f"{others:,} of {len(second):,} examples in a second pass were not in the first."
            )
            finding = modelled(stand_ins, splits.RANDOM_VALIDATION.found(evidence))
            yield from subject.at(cuts[0], finding)
        yield from subject.at(
            dealers[-1], modelled(stand_ins, _moved(first, second)), severity=severity
        )
    elif not subject.has("random-validation", "exhausted-generator"):
        one, two = subject.epoch(), subject.epoch(1)
        unseen = list(filter(layout.may_reorder_unseen, subject.live))
        stage = unseen[-1] if unseen else subject.end
        if not (one.ended and two.ended and two.rows):
            return
        if others := (Counter(two.rows) - Counter(one.rows)).total():
            if unseen:
                evidence = f"{others:,} of {len(two.rows):,} examples were new in a second pass."
                yield from subject.at(stage, splits.RANDOM_VALIDATION.found(evidence))
        else:
            yield from subject.at(stage, _moved(one.rows, two.rows), severity=severity)


def _changes_between_passes(subject: Subject, stage: Stage) -> str:
    variation = subject.variation(stage)
    if changed := variation.between_passes:
        calls = len(variation.first)
        return f"Given the same inputs in two passes, {changed:,} of {calls:,} results differed."
    dealt = any(map(layout.deals_again, layout.live(stage)))
    if dealt and stage.name == "map" and variation.within_a_pass:
        return "Its draws are seeded, but a `shuffle` gives them to other examples on each pass."
    if stage.name == "map" and subject.flow(stage).seed_parts:
        first, second = (subject.rehearsal.read(stage.inputs[0], turn, 32) for turn in (0, 1))
        fresh = any(part.arguments.get("rerandomize") for part in stage.walk())
        if fresh and first.rows[:8] != second.rows[:8]:
            return "Its seeds come from a stream that is new on every pass."
    return ""


def _moved(first: list, second: list) -> Finding | None:
    moved = sum(a != b for a, b in zip(first, second, strict=False))
    evidence = f"{moved:,} of {len(first):,} examples were in another place in a second pass."
    return splits.SHUFFLED_EVAL.found(evidence) if moved else None


def unscored_rows(subject: Subject) -> Iterator[Finding]:
    rehearsal, batch = subject.rehearsal, layout.last_batch(subject.end)
    steps = subject.steps_per_epoch
    if steps and steps < (batches := rehearsal.count(subject.end).value) < math.inf:
        evidence = f"{steps:,} steps read only the start of {batches:,} or more batches."
        yield from subject.at(
            subject.end, splits.EVAL_DROPS_ROWS.found(evidence), severity="warning"
        )
    if batch is None or batch.length == math.inf:
        return
    if batch.name not in layout.BATCHES:
        given, kept = rehearsal.read(batch.inputs[0]), rehearsal.read(batch)
        total, lost = len(given.rows), len(given.rows) - len(kept.rows)
        if not (given.ended and kept.ended):
            return
    elif batch.arguments["drop_remainder"]:
        count, size = rehearsal.count(batch.inputs[0]), batch.arguments["batch_size"]
        if not count.exact:
            evidence = f"`drop_remainder=True` discards up to {size - 1:,} of them."
            yield from subject.at(batch, splits.EVAL_DROPS_ROWS.found(evidence), severity="warning")
            return
        total, lost = int(count.value), int(count.value) % size
    else:
        return
    if lost > 0:
        evidence = f"{lost:,} of {total:,} are dropped for not filling a batch."
        yield from subject.at(batch, splits.EVAL_DROPS_ROWS.found(evidence))
