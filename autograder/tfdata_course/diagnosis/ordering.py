"""The order of examples. Rules take ids or labels in batches, and a `note` to end the evidence.

A uniform shuffle trips none of them more often than once in a million runs: each demands a
departure from chance of `_SIGMAS` standard deviations or p < `_TAIL`, and big enough to matter.
"""

import functools
import math
import posixpath
from collections import Counter
from collections.abc import Hashable, Iterable, Sequence

import numpy as np
import tensorflow as tf
from scipy.special import chdtrc

from tfdata_course.diagnosis.experiments import samples
from tfdata_course.diagnosis.experiments.budget import NotExamined
from tfdata_course.diagnosis.experiments.index_model import IndexModel
from tfdata_course.diagnosis.experiments.samples import flatten
from tfdata_course.diagnosis.findings import Fault, Finding, with_severity
from tfdata_course.diagnosis.inspection import Findings, Subject, inspection
from tfdata_course.measure import layout
from tfdata_course.measure.internals import graph
from tfdata_course.measure.stages import Stage

Batches = Sequence[Sequence[Hashable]]
_SIGMAS = 8
_TAIL = 1e-12  # far below the promise, as chi-square's tail is only approximate for small counts
_LIKENESS_ALLOWED = 0.05
_MOST_CLASSES = 1000
_CHOICES = 4096
_DRY_BEFORE = 0.7  # the share of an epoch for which the mix must hold

_fault = functools.partial(Fault, chapter="03_shuffling")
SHUFFLE_AFTER_BATCH = _fault(
    "shuffle-after-batch",
    "Batches keep the same members.",
    why="The model sees the same examples together every time, so a lopsided batch stays lopsided.",
    look="What does `shuffle` treat as one element at that point in your pipeline?",
    remedy="Shuffle first: `ds.shuffle(n).batch(batch_size)`.",
)
SMALL_SHUFFLE_BUFFER = _fault(
    "small-shuffle-buffer",
    "The classes are poorly mixed.",
    why="Each step pulls the model towards the few classes in its batch, undoing earlier steps.",
    look="How many examples can `shuffle` choose from when it picks the first one?",
    remedy="Make the buffer as large as the data; if that will not fit, shuffle file names first.",
)
NO_SHUFFLE = _fault(
    "no-shuffle",
    "Nothing is shuffled.",
    why="Every epoch takes the same steps in the same order, and `fit` does not shuffle a dataset.",
    look="Is there a `shuffle`, and do you keep the dataset that it returns?",
    remedy="Add `ds = ds.shuffle(n)` before `batch`.",
)
FROZEN_SHUFFLE = _fault(
    "frozen-shuffle",
    "Every epoch replays one shuffle.",
    why="The model meets the same batches in the same order, and can fit their quirks.",
    look="What stops your `shuffle` from dealing again when a new epoch starts?",
    remedy="Leave `reshuffle_each_iteration` at its default, or add a second `shuffle`.",
)
WEAK_RESHUFFLE = _fault(
    "weak-reshuffle",
    "Neighbours stay neighbours from one epoch to the next.",
    why="The model sees much the same examples together every time.",
    look="Which `shuffle` deals again in each epoch, and how far can it move an example?",
    remedy="Give the `shuffle` that runs in every epoch a buffer as large as the data.",
)
CACHE_AFTER_SHUFFLE = _fault(
    "cache-after-shuffle",
    "The cache replays the first epoch's order.",
    why="The model meets the same batches in the same order, and can fit their quirks.",
    look="Once the cache is full, which of your stages still run?",
    remedy="Shuffle downstream of the cache: `ds.cache().shuffle(n)`.",
    chapter="06_caching",
)
SHUFFLE_AFTER_REPEAT = _fault(
    "shuffle-after-repeat",
    "Epochs blur into each other.",
    why="Some examples are trained on twice before others have been seen once.",
    look="Can your shuffle buffer hold two copies of one example at the same time?",
    remedy="Shuffle each pass on its own: `ds.shuffle(n).repeat()`.",
)
SAMPLER_RUNS_DRY = _fault(
    "sampler-runs-dry",
    "One of the sampled datasets runs out early.",
    why="From then on the mix is not the one asked for, and each epoch ends on what is left.",
    look="What does the sampler do when it picks a dataset that has nothing more to give?",
    remedy="`repeat()` each input and set `steps_per_epoch`, or pass `stop_on_empty_dataset=True`.",
    chapter="08_sequences",
)


def _pairs(counts: Iterable[int]) -> int:
    return sum(math.comb(count, 2) for count in counts)


def largest_class_share(labels: Batches) -> float:
    """The share of a batch that its commonest label takes, on average."""
    return float(np.mean([max(Counter(batch).values()) / len(batch) for batch in labels]))


def batches_keep_members(
    first: Batches,
    second: Batches,
    fault: Fault = SHUFFLE_AFTER_BATCH,
    at_least: float = 0.0,
    note: str = "",
) -> Finding | None:
    """Examples that shared a batch in one epoch do so again in the next.

    `at_least` is the share of pairs that must be reunited, however far above chance it is.
    """
    home = {item: index for index, batch in enumerate(first) for item in batch}
    homes = [Counter(home[item] for item in batch if item in home) for batch in second]
    pairs = _pairs(counts.total() for counts in homes)
    if not pairs or len(home) < 2:
        return None
    kept = sum(_pairs(counts.values()) for counts in homes) / pairs
    if kept < at_least:
        return None
    chance = _pairs(map(len, first)) / math.comb(len(home), 2)
    if kept <= max(2 * chance + 0.05, chance + _SIGMAS * math.sqrt(max(chance, 1 / pairs) / pairs)):
        return None
    if set(map(frozenset, first)) == set(map(frozenset, second)):
        return fault.found(
            f"All {len(first)} batches of epoch 1 came back intact in epoch 2{note}."
        )
    return fault.found(
        f"{kept:.0%} of the pairs that shared a batch in epoch 2 had shared one in epoch 1; "
        f"a full shuffle reunites about {chance:.1%}{note}."
    )


def classes_poorly_mixed(
    labels: Batches, fault: Fault = SMALL_SHUFFLE_BUFFER, tolerance: float = 0.01, basis: str = ""
) -> Finding | None:
    """Batches are more alike in class than chance makes them.

    `tolerance` is the likeness that is let through: 0 is a uniform shuffle, 1 one class a batch.
    `basis` says what was taken for a class, if that was not the label.
    """
    totals = Counter(flatten(labels))
    count = totals.total()
    if len(totals) < 2 or not 2 <= len(labels) < count:
        return None
    chi_square = -count + sum(
        seen * seen * count / (len(batch) * totals[label])
        for batch in labels
        for label, seen in Counter(batch).items()
    )
    freedom = (len(labels) - 1) * (len(totals) - 1)
    likeness = (chi_square - freedom) / (count * (len(totals) - 1) - freedom)
    if likeness <= tolerance or chdtrc(freedom, chi_square) > _TAIL:
        return None
    classes = np.repeat(range(len(totals)), [*totals.values()])
    shuffled = iter(np.random.default_rng(0).permutation(classes))
    fair = [[next(shuffled) for _ in batch] for batch in labels]
    start = f"{basis}: in" if basis else "In"
    return fault.found(
        f"{start} an average batch {largest_class_share(labels):.0%} of the examples are one "
        f"class; a full shuffle of these {count:,} gives about {largest_class_share(fair):.0%}."
    )


def same_order(
    first: Batches, second: Batches, fault: Fault = FROZEN_SHUFFLE, note: str = ""
) -> Finding | None:
    """Two epochs delivered their examples in one order."""
    order = flatten(first)
    # Ten distinct examples have more than a million orders.
    if len(set(order)) < 10 or order != flatten(second):
        return None
    return fault.found(
        f"Two epochs gave all {len(order):,} examples in exactly the same order{note}."
    )


def epochs_blur(stream: Sequence[Hashable], epoch_size: int, note: str = "") -> Finding | None:
    """Some stretch of `epoch_size` examples, counted from the start, holds one of them twice."""
    for start in range(0, len(stream) - epoch_size + 1, epoch_size):
        if missing := epoch_size - len(set(stream[start : start + epoch_size])):
            return SHUFFLE_AFTER_REPEAT.found(
                f"Examples {start + 1:,} to {start + epoch_size:,} of the stream should be one "
                f"pass, but {missing:,} of them are repeats and as many examples are missing{note}."
            )
    return None


def why_order_repeats(end: Stage) -> Fault:
    """The cause, if two epochs of this pipeline come in one order."""
    if not end.find("shuffle"):
        return NO_SHUFFLE
    return CACHE_AFTER_SHUFFLE if _cache_after_shuffle(end) else FROZEN_SHUFFLE


def why_batches_repeat(end: Stage) -> Fault:
    """The cause, if its batches keep their members."""
    return SHUFFLE_AFTER_BATCH if _batch_shuffles(end) else WEAK_RESHUFFLE


def why_poorly_mixed(end: Stage) -> Fault:
    """The cause, if its batches are too alike in class."""
    if not end.find("shuffle"):
        return NO_SHUFFLE
    too_late = _batch_shuffles(end) and not _shuffled_before_batching(end)
    return SHUFFLE_AFTER_BATCH if too_late else SMALL_SHUFFLE_BUFFER


def _cache_after_shuffle(end: Stage) -> Stage | None:
    """The cache that records the last `shuffle` which would otherwise give new orders."""
    live = layout.live(end)
    stopped = [s for s in layout.upstream(end) if layout.reshuffles(s) and s not in live]
    return next(filter(layout.freezes, layout.downstream(stopped[-1], end))) if stopped else None


def _batch_shuffles(end: Stage) -> list[Stage]:
    return [s for s in layout.upstream(end) if layout.shuffles(s) and layout.is_batched(s)]


def _shuffled_before_batching(end: Stage) -> bool:
    batch = layout.last_batch(end)
    return batch is None or any(map(layout.shuffles, layout.upstream(batch)))


@inspection("missing shuffles", order=47, role="train")
def unshuffled(subject: Subject) -> Findings:
    if subject.shuffles or subject.chain[-1].length == math.inf:
        return
    first = subject.epoch()
    unseen = any(map(layout.may_reorder_unseen, subject.stages))
    if len(set(first.rows)) < 10 or (unseen and not _comes_in_one_order(subject)):
        return
    stage = layout.last_batch(subject.end) or subject.end
    evidence = "No stage reorders the examples."
    if _comes_in_one_order(subject):
        count = min(len(first.rows), len(subject.epoch(1).rows))
        evidence = f"Two passes gave the {count:,} examples read in exactly the same order."
    if poor := _poor_mixing(subject):
        yield stage, NO_SHUFFLE.found(f"{evidence} {poor.evidence}", severity=poor.severity)
    elif first.ended or not unseen:  # an endless generator may well shuffle from a fixed seed
        yield stage, NO_SHUFFLE.found(evidence, severity="warning")


def _comes_in_one_order(subject: Subject) -> bool:
    """Some part of the examples, such as their labels, is the same from pass to pass."""
    first, second = subject.epoch().rows, subject.epoch(1).rows
    count = min(len(first), len(second))
    columns = zip(zip(*first[:count], strict=True), zip(*second[:count], strict=True), strict=True)
    return count >= 10 and any(a == b and len(set(a)) > 1 for a, b in columns)


@inspection("frozen shuffles", order=22, role="train")
def frozen_order(subject: Subject) -> Findings:
    if not subject.shuffles or layout.is_reshuffled(subject.end):
        return
    if any(map(layout.may_reorder_unseen, subject.live)) and not _comes_in_one_order(subject):
        return
    first, second, note = subject.modelled_epochs()
    finding = same_order(first, second, why_order_repeats(subject.end), note)
    cache = _cache_after_shuffle(subject.end)
    yield cache or subject.shuffles[-1], with_severity(finding, "error" if cache else "warning")


@inspection("fixed batches", order=23, role="train")
def fixed_batches(subject: Subject) -> Findings:
    origin, late = subject.chain[-1], _batch_shuffles(subject.end)
    if not late and not (origin.name == "variant" and layout.is_batched(subject.end)):
        return
    on_chain = [stage for stage in late if stage in subject.chain[:-1]]
    batch = layout.last_batch(subject.end)
    before = layout.live(batch) if batch else []
    reshuffled = origin in before and layout.is_reshuffled(origin)
    unseen = reshuffled or any(map(layout.may_reorder_unseen, before))
    if on_chain and batch and batch != origin and not unseen:
        if batch not in layout.chain(on_chain[-1]):
            return  # an earlier `batch` made sequences, and those are shuffled one by one
        one, two, note = subject.modelled_epochs()
        finding = batches_keep_members(one, two, at_least=0.5, note=note)
    else:
        first, second = subject.epoch(), subject.epoch(1)
        if len(set(first.rows)) < len(first.rows) * 0.9 or subject.reader.shrunk(subject.end):
            return
        if not late and first.rows == second.rows:
            return
        batches = first.grouped(first.rows), second.grouped(second.rows)
        finding = batches_keep_members(*batches, at_least=0.5)
    mild = _shuffled_before_batching(subject.end)
    yield late[-1] if late else subject.end, with_severity(finding, "warning" if mild else "error")


@inspection("blurred epochs", order=24, role="train")
def blurred_epochs(subject: Subject) -> Findings:
    stages = layout.lineage(subject.end)
    for shuffle in filter(layout.shuffles, stages):
        earlier = stages[stages.index(shuffle) :]
        repeat = next(filter(layout.repeats, earlier), None)
        if not repeat or layout.named(earlier[: earlier.index(repeat)], "take", "take_while"):
            continue
        if repeat not in layout.chain(shuffle):
            evidence = "The buffer is fed by a `repeat`, so it holds the end of one pass with the "
            evidence += "start of the next."
            yield shuffle, SHUFFLE_AFTER_REPEAT.found(evidence, severity="warning")
            return
        model = IndexModel(subject.reader, [shuffle], repeating=True)
        size = len(flatten(model.epoch(repeat.inputs[0])))
        stream = flatten(model.epoch(shuffle, 3 * size))
        # A few repeats may be deliberate oversampling, and a first shuffle does the real mixing.
        mild = repeat.arguments["count"] > 0 or layout.is_reshuffled(repeat)
        blur = epochs_blur(stream, size, model.note) if size else None
        yield shuffle, with_severity(blur, "warning" if mild else "error")
        return


@inspection(
    "class mixing",
    order=48,
    role="train",
    hidden_by=("shuffle-after-batch", "sampler-runs-dry", "no-shuffle"),
)
def weak_mixing(subject: Subject) -> Findings:
    shuffles, origin = subject.shuffles, subject.chain[-1]
    if origin.name == "group_by_window" or not (shuffles or origin.name == "variant"):
        return  # grouping like with like is the point of bucketing
    if origin.name == "directed_interleave":
        return  # a sampler ends on a run of one input by chance; `dry_sampler` judges its mix
    stage = shuffles[-1] if shuffles else subject.end
    if finding := _poor_mixing(subject):
        yield stage, finding
    elif len(shuffles) == 1 and not subject.epoch().labels and stage in subject.chain:
        size, count = stage.arguments["buffer_size"], subject.reader.count(stage.inputs[0])
        if 0 < size < count.value / 100 < math.inf:
            evidence = (
                f"That is so if they are stored in order: the buffer holds {size:,} of "
                f"{count.value:,}{'' if count.exact else ' or more'}. It has no labels to check."
            )
            yield stage, SMALL_SHUFFLE_BUFFER.found(evidence, severity="info")


def _poor_mixing(subject: Subject) -> Finding | None:
    sample = subject.epoch()
    if not sample.labels or len(sample.labels) != len(sample.rows):
        return None
    shrunk = subject.reader.shrunk(subject.end)
    whole, filtered = sample.ended and not shrunk, layout.named(subject.chain, *layout.FILTERS)
    stored = [] if whole or filtered else _stored_labels(subject.chain[-1])
    if shrunk and not stored:
        raise NotExamined("its shuffle buffer is too large to fill in the time and memory allowed")
    classes, basis = _classes(stored or sample.labels)
    if stored:
        model = IndexModel(subject.reader, [subject.end], buffers_to_scale=True)
        numbers, step = model.epoch(subject.end), len(classes) / model.size(subject.end)
        batches: Sequence = [[classes[int(n * step)] for n in batch] for batch in numbers]
        if isinstance(stored[0], bytes):
            basis = "Going by the names in the source, such as the files' folders"
    else:
        batches = sample.grouped(classes)
    finding = classes_poorly_mixed(batches, tolerance=_LIKENESS_ALLOWED, basis=basis)
    maybe_sequences = sample.batched and not layout.last_batch(subject.end)
    return with_severity(finding, "warning" if basis or maybe_sequences else "error")


def _classes(labels: Sequence[Hashable]) -> tuple[Sequence[Hashable], str]:
    """Labels as classes, and the `basis` to report if measurements had to be put in bins."""
    if len(set(labels)) <= min(_MOST_CLASSES, len(labels) // 4):
        return labels, ""
    values = np.asarray(labels)
    if values.dtype.kind != "f":
        return [0] * len(labels), ""  # names or ids
    bins = np.digitize(values, np.sort(np.nanquantile(values, [0.25, 0.5, 0.75])))
    return bins.tolist(), "Taking each quarter of the targets' range as a class"


def _stored_labels(origin: Stage) -> list[Hashable]:
    """Labels from all over a table in memory, evenly spaced, or the folders of its file names."""
    parts = layout.data_inputs(origin) if origin.name == "zip" else [origin]
    if any(part.name != "from_tensor_slices" for part in parts) or not origin.length:
        return []
    tables = [graph.sliced_tensors(part.dataset) for part in parts]
    places = np.linspace(0, origin.length - 1, int(min(origin.length, 20_000))).astype(int)

    def spaced(column: tf.Tensor) -> tf.Tensor | None:
        small = column.shape.rank <= 2 and column.shape[1:].num_elements() <= 256
        return tf.gather(column, places) if small and column.dtype != tf.variant else None

    table = tf.nest.map_structure(spaced, tuple(tables) if len(tables) > 1 else tables[0])
    if isinstance(table, tf.Tensor) and table.dtype == tf.string and table.shape.rank == 1:
        return [posixpath.dirname(path.replace(b"\\", b"/")) for path in table.numpy()]
    return samples.labels_in(table, batched=True)


@inspection("samplers", order=41, role="train")
def dry_sampler(subject: Subject) -> Findings:
    reader = subject.reader
    for sampler in subject.named("directed_interleave"):
        selector, *branches = sampler.inputs
        if sampler.arguments["stop_on_empty_dataset"]:
            continue
        counts = [reader.count(branch) for branch in branches]
        picks = reader.run(reader.copy(selector).take(_CHOICES).batch(_CHOICES))
        chosen = np.bincount(picks.elements[0].numpy(), minlength=len(branches))
        # Three standard deviations fewer, so that weights in step with the sizes never trip it.
        lasts = [
            (count.value * chosen.sum() / (times - 3 * math.sqrt(times)), index)
            for index, (count, times) in enumerate(zip(counts, chosen, strict=False))
            if count.exact and times > 9
        ]
        takes = layout.named(subject.after(sampler), "take")
        taken = [take.arguments["count"] * layout.batch_size(take) for take in takes]
        total = sum(count.value for count in counts)
        length = min(total, selector.length or math.inf, *(n for n in taken if n >= 0))
        latest, index = min(lasts, default=(math.inf, 0))
        if latest >= _DRY_BEFORE * length:
            continue
        share, size = chosen[index] / chosen.sum(), counts[index].value
        whole = f" of {length:,}" if length < math.inf else ""
        evidence = (
            f"Input {index + 1} is picked {share:.0%} of the time and has {size:,} elements, so it "
            f"is used up after about {size / share:,.0f}{whole}."
        )
        remixed = any(map(layout.shuffles, subject.after(sampler)))
        yield sampler, SAMPLER_RUNS_DRY.found(evidence, severity="warning" if remixed else "error")
