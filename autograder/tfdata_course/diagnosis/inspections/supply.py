"""Whether the data arrives at all, is up to date, and lasts."""

import inspect
import math
from collections import Counter
from collections.abc import Callable, Iterator

import numpy as np
import tensorflow as tf

from tfdata_course.diagnosis import sources
from tfdata_course.diagnosis.experiments import python_state, samples
from tfdata_course.diagnosis.experiments.budget import NotExamined
from tfdata_course.diagnosis.experiments.samples import Sample
from tfdata_course.diagnosis.experiments.subject import Subject
from tfdata_course.diagnosis.findings import Finding
from tfdata_course.measure import layout
from tfdata_course.measure.internals import graph
from tfdata_course.measure.stages import Stage


def generators(subject: Subject) -> Iterator[Finding]:
    for stage in filter(layout.is_generator, subject.stages):
        subject.rehearsal.copy(stage)
        if not (passes := subject.rehearsal.generators.get(stage)):
            continue
        first, second, overwritten = passes
        if overwritten:
            finding = sources.ALIASED_GENERATOR_BUFFER.found(
                f"{overwritten:,} examples changed after they had been read."
            )
            yield from subject.at(stage, finding)
        if stage not in subject.live:
            continue
        function = graph.generator_function(stage.dataset)
        shared = any(map(inspect.isgenerator, python_state.references(function).objects))
        if _is_empty(second) and (len(first) or shared):
            evidence = f"The first pass gave {len(first):,} elements and the second gave none."
            yield from subject.at(stage, sources.EXHAUSTED_GENERATOR.found(evidence))
        elif shared and not first.ended and second.rows != first.rows[: len(second.rows)]:
            finding = sources.EXHAUSTED_GENERATOR.found(
                "A second pass carried on with the same generator object. That is harmless only "
                f"if it never ends; it lasted for the {len(first):,} elements read."
            )
            yield from subject.at(stage, finding, severity="warning")
    if subject.end.name == "variant" and len(subject.epoch()) and _is_empty(subject.epoch(1)):
        evidence = "The first pass gave elements and the second gave none."
        yield from subject.at(subject.end, sources.EXHAUSTED_GENERATOR.found(evidence))


def _is_empty(sample: Sample) -> bool:
    return sample.ended and not len(sample)


def readable(subject: Subject) -> Iterator[Finding]:
    sample, rehearsal = subject.epoch(), subject.rehearsal
    if sample.error and not subject.has("double-batch", "stale-file-cache"):
        stage = _first_at_fault(subject, lambda read: bool(read.error))
        message = " ".join(sample.error.split())
        evidence = f"After {len(sample):,} elements: `{message[:300].replace('`', chr(39))}`"
        yield from subject.at(stage, sources.PIPELINE_RAISES.found(evidence))
    elif _is_empty(sample) and not subject.has("exhausted-generator"):
        stage = _first_at_fault(subject, _is_empty)
        if not rehearsal.skips_repeat(stage) and not rehearsal.shrunk(stage):
            finding = sources.EMPTY_DATASET.found("This is the first stage that gives no element.")
            yield from subject.at(stage, finding)


def _first_at_fault(subject: Subject, shows_it: Callable[[Sample], bool]) -> Stage:
    stage = subject.end
    try:
        while earlier := [
            part for part in layout.data_inputs(stage) if shows_it(subject.rehearsal.read(part))
        ]:
            stage = earlier[0]
    except NotExamined:
        pass  # the fault is certain, even if there is no time to find its start
    return stage


def lasts(subject: Subject) -> Iterator[Finding]:
    """Keras starts a dataset again only if it knows the length and an epoch ends exactly there."""
    steps, end = subject.steps_per_epoch, subject.end
    if steps is None or end.length == math.inf or subject.rehearsal.skips_repeat(end):
        return
    count = subject.rehearsal.count(end)
    if not count.exact:
        raise NotExamined(f"only the first {count.value:,} batches could be counted")
    epochs, spare = divmod(int(count.value), steps)
    if epochs and not spare and end.length is not None:
        return
    finding = sources.RAN_OUT_OF_DATA.found(
        f"There are {count.value:,} batches, so with `steps_per_epoch={steps}` "
        f"epoch {epochs + 1:,} gets {spare:,}."
    )
    planned = epochs and any(map(layout.repeats, subject.stages))  # as in `repeat(epochs)`
    severity = "info" if planned else "error" if epochs < 3 else "warning"
    yield from subject.at(layout.last_batch(end) or end, finding, severity=severity)


def cache_files(subject: Subject) -> Iterator[Finding]:
    for cache in layout.named(subject.stages, "cache"):
        if layout.is_cache_on_file(cache):
            if evidence := _staleness(subject, cache):
                yield from subject.at(cache, sources.STALE_FILE_CACHE.found(evidence))
        elif (prefix := layout.cache_prefix(cache)) and tf.io.gfile.exists(f"{prefix}_0.lockfile"):
            finding = sources.PIPELINE_RAISES.found(
                "It will while the cache's `.lockfile` is there: either another iterator is "
                "writing this cache, or one was killed and the file must be deleted."
            )
            yield from subject.at(cache, finding, severity="warning")


def _staleness(subject: Subject, cache: Stage) -> str:
    rehearsal, source = subject.rehearsal, cache.inputs[0]
    stored, fresh = rehearsal.read(cache), rehearsal.read(source)
    if fresh.error or not len(fresh):
        raise NotExamined("the stages before the cache can no longer be read")
    if stored.error:
        return "What the file holds does not have the types and shapes of the cache's input."
    before = layout.upstream(source)
    shuffles = list(filter(layout.shuffles, before))
    chosen = any(layout.named(layout.downstream(s, source), *layout.CUTS) for s in shuffles)
    again = rehearsal.read(source, 1)
    whole = stored.ended and fresh.ended and again.ended
    if whole and len(stored.rows) != len(fresh.rows) == len(again.rows) and not chosen:
        return (
            f"The file holds {len(stored.rows):,} examples; its input now has {len(fresh.rows):,}."
        )
    reordered = shuffles or any(
        stage.name == "interleave" or layout.may_reorder_unseen(stage) for stage in before
    )
    if not reordered and fresh.rows[:8] == again.rows[:8]:
        count = min(len(stored.rows), len(fresh.rows), len(again.rows))
        differing = sum(a != b for a, b in zip(stored.rows[:count], fresh.rows, strict=False))
        steady = fresh.rows[:count] == again.rows[:count]
    else:
        count = len(stored.rows)
        differing = (Counter(stored.rows) - Counter(fresh.rows)).total()
        dropped = shuffles and any(stage.arguments.get("drop_remainder") for stage in before)
        steady = whole and Counter(fresh.rows) == Counter(again.rows) and not (chosen or dropped)
    if not steady or any(subject.variation(s).within_a_pass for s in _maps(subject, before)):
        raise NotExamined("the cache's input is random, or is shuffled and too long to compare")
    if not differing or _only_rounding(stored, fresh):
        return ""
    return f"{differing:,} of {count:,} examples in the file differ from what its input gives now."


def _maps(subject: Subject, stages: list[Stage]) -> list[Stage]:
    return [stage for stage in layout.named(subject.maybe_random, "map") if stage in stages]


def _only_rounding(stored: Sample, fresh: Sample) -> bool:
    """The first elements differ, but by no more than another processor's arithmetic would."""
    pairs = [
        (a, b)
        for both in zip(stored.elements, fresh.elements, strict=False)
        for a, b in zip(*map(samples.arrays, both), strict=True)
        if a is not None and b is not None
    ]
    close = all(a.shape == b.shape and np.allclose(a, b, 1e-5, 1e-6, True) for a, b in pairs)
    return close and not all(np.array_equal(a, b, equal_nan=True) for a, b in pairs)
