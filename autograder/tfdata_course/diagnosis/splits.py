"""Splits, shards, and data that is meant for scoring."""

import itertools
import math
from collections import Counter
from collections.abc import Collection, Hashable

import tensorflow as tf

from tfdata_course.diagnosis.experiments.budget import NotExamined
from tfdata_course.diagnosis.experiments.index_model import IndexModel
from tfdata_course.diagnosis.experiments.samples import count_differing, flatten
from tfdata_course.diagnosis.findings import Fault, Finding, Severity, with_severity
from tfdata_course.diagnosis.inspection import Findings, Subject, inspection
from tfdata_course.measure import layout
from tfdata_course.measure.internals import graph
from tfdata_course.measure.stages import Stage

_DROPPING = layout.CUTS | layout.FILTERS
_TWO_EPOCHS = "Over two epochs, "

SPLIT_LEAK = Fault(
    "split-leak",
    "Validation examples leak into training.",
    why="The model is tested on what it was trained on, so its score flatters it.",
    look="`take` and `skip` each start their own pass. Do they see the same order, every time?",
    remedy="Split before any shuffle that deals again, then shuffle the training side alone.",
    chapter="03_shuffling",
)
WINDOW_OVERLAP_LEAK = Fault(
    "window-overlap-leak",
    "Validation windows overlap training windows.",
    why="The values to be forecast were in the training inputs, so the score flatters the model.",
    look="Do you split the series, or the windows cut from it?",
    remedy="Cut the series in time first, then make windows from each part.",
    chapter="08_sequences",
)
SHARD_AFTER_SHUFFLE = Fault(
    "shard-after-shuffle",
    "Shards are cut from a shuffled order.",
    why="Unless all workers shuffle alike, some examples reach two of them and others reach none.",
    look="`shard` keeps every n-th element. Does every worker see the same order at that point?",
    remedy="Shard first: `ds.shard(workers, index).shuffle(n)`; give `list_files` `shuffle=False`.",
    chapter="11_scaling_out",
)
RANDOM_VALIDATION = Fault(
    "random-validation",
    "The evaluation data changes on every pass.",
    why="The score moves when the model has not, which misleads early stopping and comparisons.",
    look="Which random stages does the held-out data pass through?",
    remedy="Split first, then augment the training side alone.",
    chapter="06_caching",
)
SHUFFLED_EVAL = Fault(
    "shuffled-eval",
    "The evaluation data comes in a new order on every pass.",
    why="`evaluate` does not mind, but `predict` will not line up with labels from another pass.",
    look="Does anything read this dataset twice and match the results by position?",
    remedy="Leave out `shuffle`; pass `shuffle=False` to `list_files` and to Keras's loaders.",
    severity="warning",
    chapter="09_training",
)
EVAL_DROPS_ROWS = Fault(
    "eval-drops-rows",
    "Some evaluation examples are never scored.",
    why="The score describes part of the data, and changes with the batch size.",
    look="What happens to the short last batch?",
    remedy="Leave `drop_remainder` at `False` when evaluating.",
    chapter="02_first_pipeline",
)
WRONG_SPLIT_SIZE = Fault(
    "wrong-split-size",
    "The validation set is the wrong size.",
    why="Too few examples make its score noisy, and too many starve training.",
    look="What is one element at the point where you cut, and which part gets the first few?",
)


def split_leaks(
    training: Collection[Hashable],
    validation: Collection[Hashable],
    allowed: float = 0.0,
    start: str = "",
    note: str = "",
) -> Finding | None:
    """More than the share `allowed` of the validation examples were trained on.

    `start` and `note` go before and after the evidence.
    """
    held_out = set(validation)
    leaked = len(held_out & set(training))
    if leaked <= allowed * len(held_out):
        return None
    return SPLIT_LEAK.found(
        f"{start}{leaked:,} of the {len(held_out):,} examples seen in validation were also "
        f"trained on{note}."
    )


@inspection("leaks", order=40, role="split")
def leaks(training: Subject) -> Findings:
    if validation := training.partner:
        cuts = validation.named(*_DROPPING)
        finding = _leak_by_position(training, validation) or _shared_files(training, validation)
        finding = finding or _leak_by_value(training, validation)
        yield cuts[-1] if cuts else validation.stages[0], finding


@inspection("leaks", order=40, role="train")
def likely_leak(subject: Subject) -> Findings:
    """With no validation data to compare, the stages are all that there is to go by."""
    for skip in [] if subject.partner else layout.named(subject.live, "skip"):
        before = layout.live(skip)
        reshuffled = any(layout.reshuffles(s) for s in layout.chain(skip) if s in before)
        if reshuffled and not any(map(layout.repeats, before)):
            evidence = (
                "This is likely if the skipped examples are held out: a `shuffle` before the "
                "`skip` deals again on every pass. Pass `validation=` to make sure."
            )
            yield skip, SPLIT_LEAK.found(evidence, severity="warning")
            return


def _leak_by_position(training: Subject, validation: Subject) -> Finding | None:
    """Follows both sides from the origin that they share, if only cuts tell them apart."""
    sides = [_chain_with_cuts(side.end) for side in (training, validation)]
    origin = sides[0][-1]
    own = {stage.name for stage in set(sides[0]) ^ set(sides[1])}
    if origin != sides[1][-1] or own & layout.FILTERS or not own & layout.CUTS:
        return None
    ends = [side[0] for side in sides]
    model = IndexModel(training.reader, ends)
    passes = [flatten(model.epoch(end)) for end in ends * 2]
    trained, held_out = {*passes[0], *passes[2]}, {*passes[1], *passes[3]}
    to_scale = model.size(origin) < model.real_size(origin)
    rounding = 0.01 if to_scale and not any(map(layout.reshuffles, sides[1])) else 0.0
    if finding := split_leaks(trained, held_out, rounding, _TWO_EPOCHS, model.note):
        # The model makes one pass, and a cut after `repeat` spans several.
        if any(map(layout.repeats, _before_cuts(sides[0]) + _before_cuts(sides[1]))):
            return None
        unseen = any(map(layout.may_reorder_unseen, layout.upstream(ends[1])))
        if unseen and not layout.is_reshuffled(ends[1]):
            return None  # one position may hold a new example on every pass
        # How far an origin moves its examples is a guess, so real numbers are better.
        return (layout.is_reshuffled(origin) and _leak_by_value(training, validation)) or finding
    windows = layout.named(layout.upstream(origin), "window")
    if not windows or not held_out or not any(map(layout.shuffles, _before_cuts(sides[1]))):
        return None
    window = windows[-1].arguments
    reach = (window["size"] - 1) * window["stride"] // window["shift"]
    near = sum(not trained.isdisjoint(range(n - reach, n + reach + 1)) for n in held_out)
    if near <= len(held_out) / 2:
        return None
    seen = f"{near:,} of {len(held_out):,} validation windows share values with a training window"
    return WINDOW_OVERLAP_LEAK.found(f"{seen}{model.note}.")


def _chain_with_cuts(end: Stage) -> list[Stage]:
    """The last chain at which something is cut or filtered out; file names are often split."""
    chains = list(layout.chains(end))
    return next((stages for stages in chains if layout.named(stages, *_DROPPING)), chains[0])


def _before_cuts(stages: list[Stage]) -> list[Stage]:
    """The part of a chain that comes before its first cut."""
    cuts = layout.named(stages, *layout.CUTS)
    return stages[stages.index(cuts[-1]) + 1 :] if cuts else []


def _shared_files(training: Subject, validation: Subject) -> Finding | None:
    """Both sides read the whole of some file, as two loaders with different seeds do."""
    names = []
    for side in (training, validation):
        source = side.stages[0]
        opens = any("ReadFile" in stage.ops for stage in side.chain)
        if source.name != "from_tensor_slices" or side.named(*_DROPPING) or not opens:
            return None
        table = tf.nest.flatten(graph.sliced_tensors(source.dataset))
        paths = table[0].numpy() if table[0].dtype == tf.string and table[0].ndim == 1 else []
        # Further columns could pick different parts of one file.
        if len(table) > 2 or not len(paths) or not tf.io.gfile.exists(paths[0]):
            return None
        names.append(set(paths))
    return split_leaks(names[0], names[1])


def _leak_by_value(training: Subject, validation: Subject) -> Finding | None:
    reader = training.reader
    plain = _before_augmentation(training), _before_augmentation(validation)
    for ends in dict.fromkeys([(training.end, validation.end), plain]):
        first, second = ([reader.read(end, turn) for end in ends] for turn in (0, 1))
        for end in ends:
            before_cuts = layout.named(layout.upstream(end), *_DROPPING)
            unfilled = not all(sample.ended for sample in first) and any(
                layout.reshuffles(stage) and stage not in layout.live(cut)
                for cut in before_cuts
                for stage in layout.upstream(cut)
            )
            if unfilled or any(map(reader.shrunk, before_cuts)):
                raise NotExamined("the data is too large to cut in the same place in a sample")
        # Data with duplicates overlaps by chance, as often as a row has a copy on its own side.
        copies = Counter(first[0].rows)
        chance = 1 - sum(count == 1 for count in copies.values()) / max(copies.total(), 1)
        trained = {*first[0].rows, *second[0].rows}
        held_out = {*first[1].rows, *second[1].rows}
        allowed = 2 * chance + 0.02 + 2 / max(len(held_out), 1)
        if finding := split_leaks(trained, held_out, allowed, _TWO_EPOCHS):
            slight = not split_leaks(trained, held_out, allowed + 0.1)
            return with_severity(finding, "warning" if slight else "error")
    return None


def _before_augmentation(side: Subject) -> Stage:
    point = side.end
    for stage in itertools.takewhile(lambda stage: stage.name not in _DROPPING, side.chain[:-1]):
        if stage in side.maybe_random or (point != side.end and stage.name == "zip"):
            point = layout.data_inputs(stage)[0]
    # Indices and file names can be equal on both sides and still mean different examples.
    first = tf.nest.flatten(point.dataset.element_spec)[0]
    return point if getattr(first, "shape", tf.TensorShape([])).rank else side.end


@inspection("shards", order=14)
def shards(subject: Subject) -> Findings:
    for shard in subject.named("shard"):
        shuffles = list(filter(layout.shuffles, layout.upstream(shard)))
        if not shuffles or shard.arguments["num_shards"] == 1:
            continue
        seeded = all(stage.arguments["seed"] or stage.arguments["seed2"] for stage in shuffles)
        risk = (
            "It is safe only if every worker uses the same seed and makes as many passes."
            if seeded
            else "It has no seed, so each worker will deal differently."
        )
        evidence = f"`{layout.call(shuffles[-1])}` comes before the shard. {risk}"
        settled = seeded and not any(map(layout.reshuffles, shuffles))
        yield shard, SHARD_AFTER_SHUFFLE.found(evidence, severity="info" if settled else "warning")


@inspection("changes between passes", order=45, role="eval")
def random_functions(subject: Subject) -> Findings:
    for stage in subject.maybe_random:
        if stage in subject.live and (changed := _changes_between_passes(subject, stage)):
            yield stage, RANDOM_VALIDATION.found(changed)


@inspection("changes between passes", order=45, role="eval", hidden_by=("split-leak",))
def reshuffled_passes(subject: Subject) -> Findings:
    if not (shuffles := list(filter(layout.reshuffles, subject.live))):
        return
    one, two, note = subject.modelled_epochs()
    first, second = flatten(one), flatten(two)
    cuts = layout.named(subject.after(shuffles[0]), *layout.CUTS)
    if cuts and (others := len(set(second) - set(first))):
        seen = f"{others:,} of {len(second):,} examples in a second pass were not in the first"
        yield cuts[0], RANDOM_VALIDATION.found(f"{seen}{note}.")
    yield shuffles[-1], _moved(subject, first, second, note)


@inspection(
    "changes between passes",
    order=45,
    role="eval",
    hidden_by=("split-leak", "random-validation", "exhausted-generator"),
)
def differing_passes(subject: Subject) -> Findings:
    """Changes that no `shuffle` explains, such as a generator's own."""
    if layout.is_reshuffled(subject.end):
        return
    one, two = subject.epoch(), subject.epoch(1)
    unseen = list(filter(layout.may_reorder_unseen, subject.live))
    if not (one.ended and two.ended and two.rows):
        return
    if not (others := (Counter(two.rows) - Counter(one.rows)).total()):
        yield unseen[-1] if unseen else subject.end, _moved(subject, one.rows, two.rows)
    elif unseen:
        evidence = f"{others:,} of {len(two.rows):,} examples were new in a second pass."
        yield unseen[-1], RANDOM_VALIDATION.found(evidence)


def _changes_between_passes(subject: Subject, stage: Stage) -> str:
    variation = subject.variation(stage)
    if changed := variation.between_passes:
        calls = len(variation.first)
        return f"Given the same inputs in two passes, {changed:,} of {calls:,} results differed."
    if layout.is_reshuffled(stage) and stage.name == "map" and variation.within_a_pass:
        return "Its draws are seeded, but a `shuffle` gives them to other examples on each pass."
    if stage.name == "map" and subject.flow(stage).seed_parts:
        first, second = (subject.reader.read(stage.inputs[0], turn, 32) for turn in (0, 1))
        fresh = any(part.arguments.get("rerandomize") for part in stage.walk())
        if fresh and first.rows[:8] != second.rows[:8]:
            return "Its seeds come from a stream that is new on every pass."
    return ""


def _moved(subject: Subject, first: list, second: list, note: str = "") -> Finding | None:
    moved = count_differing(first, second)
    evidence = f"{moved:,} of {len(first):,} examples were in another place in a second pass{note}."
    # `fit` only ever scores its validation data, and a score does not depend on order.
    severity: Severity = "info" if subject.is_validation else "warning"
    return SHUFFLED_EVAL.found(evidence, severity=severity) if moved else None


@inspection("dropped rows", order=44, role="eval")
def unscored_rows(subject: Subject) -> Findings:
    reader, batch = subject.reader, layout.last_batch(subject.end)
    steps = subject.steps_per_epoch
    if steps and steps < (batches := reader.count(subject.end).value) < math.inf:
        evidence = f"{steps:,} steps read only the start of {batches:,} or more batches."
        yield subject.end, EVAL_DROPS_ROWS.found(evidence, severity="warning")
    if batch is None or batch.length == math.inf:
        return
    if batch.name not in layout.BATCHES:
        given, kept = reader.read(batch.inputs[0]), reader.read(batch)
        total, lost = len(given.rows), len(given.rows) - len(kept.rows)
        if not (given.ended and kept.ended):
            return
    elif batch.arguments["drop_remainder"]:
        count, size = reader.count(batch.inputs[0]), batch.arguments["batch_size"]
        if not count.exact:
            evidence = f"`drop_remainder=True` discards up to {size - 1:,} of them."
            yield batch, EVAL_DROPS_ROWS.found(evidence, severity="warning")
            return
        total, lost = int(count.value), int(count.value) % size
    else:
        return
    if lost > 0:
        evidence = f"{lost:,} of {total:,} are dropped for not filling a batch."
        yield batch, EVAL_DROPS_ROWS.found(evidence)
