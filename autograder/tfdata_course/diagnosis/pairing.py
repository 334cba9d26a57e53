"""Features that lose their labels."""

import math
from collections.abc import Collection
from typing import Any

import tensorflow as tf

from tfdata_course.diagnosis.experiments.budget import NotExamined
from tfdata_course.diagnosis.experiments.index_model import IndexModel
from tfdata_course.diagnosis.findings import Fault, Finding, Severity
from tfdata_course.diagnosis.inspection import Findings, Subject, inspection
from tfdata_course.measure import layout
from tfdata_course.measure.stages import Stage

ZIP_MISALIGNED = Fault(
    "zip-misaligned",
    "Features have lost their labels.",
    why="Nothing raises an error, and the model is trained on wrong answers.",
    look="Is there a point where features and labels are reordered separately?",
    remedy="Pair them first and shuffle the pairs, or make both in one `map`.",
    chapter="03_shuffling",
)


def labels_parted(came: Collection[Any], due: Collection[Any], where: str) -> Finding | None:
    """`came` is the label that each example came with, and `due` its own."""
    if not (wrong := sum(label != own for label, own in zip(came, due, strict=True))):
        return None
    return ZIP_MISALIGNED.found(f"{where}, {wrong:,} of {len(due):,} examples had the wrong label.")


@inspection("zipped pairs", order=21)
def zipped_pairs(subject: Subject) -> Findings:
    for stage in subject.named("zip"):
        branches = [branch for branch in layout.data_inputs(stage) if branch.name != "range"]
        for other in branches[1:]:
            if finding := _misalignment(subject, branches[0], other):
                yield stage, finding
                break


def _misalignment(subject: Subject, *pair: Stage) -> Finding | None:
    specs = [branch.dataset.element_spec for branch in pair]
    alike = specs[0] == specs[1]
    whole = all(len(tf.nest.flatten(spec)) > 1 and isinstance(spec, tuple) for spec in specs)
    if pair[0] == pair[1] or whole or (alike and tf.nest.is_nested(specs[0])):
        return None  # whole examples are being mixed on purpose
    stages = [layout.upstream(branch) for branch in pair]
    shuffled = any(map(layout.shuffles, stages[0] + stages[1]))
    filtered = [layout.named(side, "filter", "ignore_errors") for side in stages]
    unordered = [s for s in stages[0] + stages[1] if s.arguments.get("deterministic") == "false"]
    one_filtered = bool(filtered[0]) != bool(filtered[1])
    if not (shuffled or unordered or one_filtered):
        return None
    reader = subject.reader
    counts = [reader.count(layout.chain(branch)[-1]) for branch in pair]
    exact = all(count.exact for count in counts)
    if (exact and counts[0] != counts[1]) or counts[0].value == math.inf:
        return None  # of different lengths, so they were never matched one to one
    if shuffled:
        model = IndexModel(reader, pair)
        if model.size(pair[0]) != model.size(pair[1]):
            raise NotExamined("the inputs of `zip` were too long to count")
        batches = [b for _ in range(2) for b in model.zipped_epoch(pair, 2000)]
        numbers = [both for batch in batches for both in zip(*batch, strict=False)]
        if wrong := sum(left != right for left, right in numbers):
            doubt = "This matters unless the two inputs are meant to be unpaired: " if alike else ""
            seen = f"{wrong:,} of {len(numbers):,} pairs joined parts of different examples"
            # A count beside real data may only be there to seed or number it.
            counted = (stages[0][0].name == "range") != (stages[1][0].name == "range")
            severity: Severity = "error" if exact and not (alike or counted) else "warning"
            return ZIP_MISALIGNED.found(f"{doubt}{seen}{model.note}.", severity=severity)
    if one_filtered:
        dropping = (filtered[0] or filtered[1])[-1]
        before, after = reader.count(dropping.inputs[0]), reader.count(dropping)
        if after.exact and before.exact and after.value < before.value:
            return ZIP_MISALIGNED.found(
                f"`{layout.call(dropping)}` drops {before.value - after.value:,} of "
                f"{before.value:,} elements from one input only, which shifts those that follow."
            )
    if unordered:
        evidence = (
            f"`{layout.call(unordered[0])}` has `deterministic=False`, so it may reorder one input."
        )
        return ZIP_MISALIGNED.found(evidence, severity="warning")
    return None
