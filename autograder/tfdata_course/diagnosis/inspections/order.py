"""The order in which training examples come."""

import math
import posixpath
from collections.abc import Hashable, Iterator, Sequence

import numpy as np
import tensorflow as tf

from tfdata_course.diagnosis import ordering
from tfdata_course.diagnosis.experiments import samples
from tfdata_course.diagnosis.experiments.budget import NotExamined
from tfdata_course.diagnosis.experiments.stand_ins import StandIns
from tfdata_course.diagnosis.experiments.subject import Subject, modelled
from tfdata_course.diagnosis.findings import Fault, Finding
from tfdata_course.measure import layout
from tfdata_course.measure.internals import graph
from tfdata_course.measure.stages import Stage

_LIKENESS_ALLOWED = 0.05
_MOST_CLASSES = 1000
_CHOICES = 4096
_DRY_BEFORE = 0.7  # the share of an epoch for which the mix must hold


def unshuffled(subject: Subject) -> Iterator[Finding]:
    if any(map(layout.shuffles, subject.stages)) or subject.spine[-1].length == math.inf:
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
    if lopsided := _poor_mixing(subject, ordering.NO_SHUFFLE):
        yield from subject.at(stage, lopsided, evidence=f"{evidence} {lopsided.evidence}")
    elif first.ended or not unseen:  # an endless generator may well shuffle from a fixed seed
        yield from subject.at(stage, ordering.NO_SHUFFLE.found(evidence, severity="warning"))


def _comes_in_one_order(subject: Subject) -> bool:
    """Some part of the examples, such as their labels, is the same from pass to pass."""
    first, second = subject.epoch().rows, subject.epoch(1).rows
    count = min(len(first), len(second))
    columns = zip(zip(*first[:count], strict=True), zip(*second[:count], strict=True), strict=True)
    return count >= 10 and any(a == b and len(set(a)) > 1 for a, b in columns)


def frozen_order(subject: Subject) -> Iterator[Finding]:
    shuffles = list(filter(layout.shuffles, subject.stages))
    if not shuffles or any(map(layout.deals_again, subject.live)):
        return
    if any(map(layout.may_reorder_unseen, subject.live)) and not _comes_in_one_order(subject):
        return
    stand_ins = StandIns(subject.rehearsal, [subject.end])
    epochs = stand_ins.epoch(subject.end), stand_ins.epoch(subject.end)
    if dealers := list(filter(layout.deals_again, shuffles)):
        cache = next(filter(layout.freezes, subject.after(dealers[-1])))
        finding = ordering.same_order(*epochs, ordering.CACHE_AFTER_SHUFFLE)
        yield from subject.at(cache, modelled(stand_ins, finding))
    else:
        finding = modelled(stand_ins, ordering.same_order(*epochs))
        yield from subject.at(shuffles[-1], finding, severity="warning")


def fixed_batches(subject: Subject) -> Iterator[Finding]:
    origin = subject.spine[-1]
    late = [
        stage for stage in subject.stages if layout.shuffles(stage) and layout.is_batched(stage)
    ]
    if not late and not (origin.name == "variant" and layout.is_batched(subject.end)):
        return
    on_spine = [stage for stage in late if stage in subject.spine[:-1]]
    batch = layout.last_batch(subject.end)
    before = layout.live(batch) if batch else []
    hidden = any(map(layout.may_reorder_unseen, before)) or (
        origin in before and any(map(layout.deals_again, layout.live(origin)))
    )
    if on_spine and batch and batch != origin and not hidden:
        if batch not in layout.spine(on_spine[-1]):
            return  # an earlier `batch` made sequences, and those are shuffled one by one
        stand_ins = StandIns(subject.rehearsal, [subject.end])
        epochs = stand_ins.epoch(subject.end), stand_ins.epoch(subject.end)
        finding = modelled(stand_ins, ordering.batches_keep_members(*epochs, at_least=0.5))
    else:
        first, second = subject.epoch(), subject.epoch(1)
        if len(set(first.rows)) < len(first.rows) * 0.9 or subject.rehearsal.shrunk(subject.end):
            return
        if not late and first.rows == second.rows:
            return
        batches = first.grouped(first.rows), second.grouped(second.rows)
        finding = ordering.batches_keep_members(*batches, at_least=0.5)
    mixed_once = batch is None or any(map(layout.shuffles, layout.upstream(batch)))
    severity = "warning" if mixed_once else "error"
    yield from subject.at(late[-1] if late else subject.end, finding, severity=severity)


def blurred_epochs(subject: Subject) -> Iterator[Finding]:
    chain = [stage for stages in layout.spines(subject.end) for stage in stages]
    for shuffle in filter(layout.shuffles, chain):
        earlier = chain[chain.index(shuffle) :]
        if not (repeat := next(filter(layout.repeats, earlier), None)):
            continue
        between = earlier[: earlier.index(repeat)]
        if layout.named(between, "take", "take_while"):
            continue
        if repeat not in layout.spine(shuffle):
            evidence = "The buffer is fed by a `repeat`, so it holds the end of one pass with the "
            finding = ordering.SHUFFLE_AFTER_REPEAT.found(f"{evidence}start of the next.")
            yield from subject.at(shuffle, finding, severity="warning")
            return
        stand_ins = StandIns(subject.rehearsal, [shuffle], repeating=True)
        size = len(ordering.flatten(stand_ins.epoch(repeat.inputs[0])))
        stream = ordering.flatten(stand_ins.epoch(shuffle, 3 * size))
        # A few repeats may be deliberate oversampling, and a first shuffle does the real mixing.
        mild = repeat.arguments["count"] > 0 or any(map(layout.deals_again, layout.live(repeat)))
        blur = modelled(stand_ins, ordering.epochs_blur(stream, size)) if size else None
        yield from subject.at(shuffle, blur, severity="warning" if mild else "error")
        return


def weak_mixing(subject: Subject) -> Iterator[Finding]:
    shuffles = list(filter(layout.shuffles, subject.stages))
    origin = subject.spine[-1]
    if subject.has("shuffle-after-batch", "sampler-runs-dry", "no-shuffle"):
        return
    if origin.name == "group_by_window" or not (shuffles or origin.name == "variant"):
        return  # grouping like with like is the point of bucketing
    if origin.name == "directed_interleave":
        return  # a sampler ends on a run of one input by chance; `dry_sampler` judges its mix
    stage = shuffles[-1] if shuffles else subject.end
    if finding := _poor_mixing(subject, ordering.SMALL_SHUFFLE_BUFFER):
        yield from subject.at(stage, finding)
    elif len(shuffles) == 1 and not subject.epoch().labels and stage in subject.spine:
        size, count = stage.arguments["buffer_size"], subject.rehearsal.count(stage.inputs[0])
        if 0 < size < count.value / 100 < math.inf:
            evidence = (
                f"That is so if they are stored in order: the buffer holds {size:,} of "
                f"{count.value:,}{'' if count.exact else ' or more'}. It has no labels to check."
            )
            finding = ordering.SMALL_SHUFFLE_BUFFER.found(evidence, severity="info")
            yield from subject.at(stage, finding)


def _poor_mixing(subject: Subject, fault: Fault) -> Finding | None:
    sample, origin = subject.epoch(), subject.spine[-1]
    if not sample.labels or len(sample.labels) != len(sample.rows):
        return None
    shrunk = subject.rehearsal.shrunk(subject.end)
    stored = [] if sample.ended and not shrunk else _stored_labels(origin)
    if layout.named(subject.spine, *layout.FILTERS):
        stored = []
    if stored:
        stand_ins = StandIns(subject.rehearsal, [subject.end], buffers_to_scale=True)
        classes, binned = _classes(stored)
        numbers = stand_ins.epoch(subject.end)
        step = len(classes) / stand_ins.size(subject.end)
        batches: Sequence = [[classes[int(n * step)] for n in batch] for batch in numbers]
    elif shrunk:
        raise NotExamined("its shuffle buffer is too large to fill in the time and memory allowed")
    else:
        classes, binned = _classes(sample.labels)
        batches = sample.grouped(classes)
    finding = ordering.classes_poorly_mixed(batches, fault, _LIKENESS_ALLOWED)
    if finding and binned:
        evidence = f"Taking each quarter of the targets' range as a class: {finding.evidence}"
        return fault.found(evidence.replace(": In", ": in"), severity="warning")
    if finding and stored and isinstance(stored[0], bytes):
        evidence = (
            f"Going by the names in the source, such as the files' folders: {finding.evidence}"
        )
        return fault.found(evidence.replace(": In", ": in"), severity="warning")
    if finding and sample.batched and not layout.last_batch(subject.end):
        return fault.found(finding.evidence, severity="warning")  # they may be steps of a sequence
    return finding


def _classes(labels: Sequence[Hashable]) -> tuple[Sequence[Hashable], bool]:
    """Labels as classes, and whether they were measurements that had to be put in bins."""
    if len(set(labels)) <= min(_MOST_CLASSES, len(labels) // 4):
        return labels, False
    values = np.asarray(labels)
    if values.dtype.kind != "f":
        return [0] * len(labels), False  # names or ids
    return np.digitize(values, np.sort(np.nanquantile(values, [0.25, 0.5, 0.75]))).tolist(), True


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
        paths = [path.replace(b"\\", b"/") for path in table.numpy()]
        return [posixpath.dirname(path) for path in paths]
    return samples.labels_in(table, batched=True)


def dry_sampler(subject: Subject) -> Iterator[Finding]:
    rehearsal = subject.rehearsal
    for sampler in layout.named(subject.stages, "directed_interleave"):
        selector, *branches = sampler.inputs
        if sampler.arguments["stop_on_empty_dataset"]:
            continue
        counts = [rehearsal.count(branch) for branch in branches]
        picks = rehearsal.try_out(rehearsal.copy(selector).take(_CHOICES).batch(_CHOICES))
        chosen = np.bincount(picks.elements[0].numpy(), minlength=len(branches))
        # Three standard deviations fewer, so that weights in step with the sizes never trip it.
        lasts = [
            (count.value * chosen.sum() / (times - 3 * math.sqrt(times)), index)
            for index, (count, times) in enumerate(zip(counts, chosen, strict=False))
            if count.exact and times > 9
        ]
        takes = layout.named(subject.after(sampler), "take")
        ends = [sum(count.value for count in counts), selector.length or math.inf]
        ends += [_elements_taken(take) for take in takes]
        latest, index = min(lasts, default=(math.inf, 0))
        if latest >= _DRY_BEFORE * min(ends):
            continue
        share, size = chosen[index] / chosen.sum(), counts[index].value
        whole = f" of {min(ends):,}" if min(ends) < math.inf else ""
        finding = ordering.SAMPLER_RUNS_DRY.found(
            f"Input {index + 1} is picked {share:.0%} of the time and has {size:,} elements, so it "
            f"is used up after about {size / share:,.0f}{whole}."
        )
        remixed = any(map(layout.shuffles, subject.after(sampler)))
        yield from subject.at(sampler, finding, severity="warning" if remixed else "error")


def _elements_taken(take: Stage) -> float:
    batch = layout.last_batch(take)
    count = take.arguments["count"]
    return (
        count * (batch.arguments.get("batch_size", 1) if batch else 1) if count >= 0 else math.inf
    )
