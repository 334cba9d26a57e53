"""Runs every inspection on someone's own pipeline, and leaves it as it was."""

import contextlib
import itertools
from collections import defaultdict
from collections.abc import Iterator, Sequence

import numpy as np
import tensorflow as tf

from tfdata_course.diagnosis.experiments import python_state
from tfdata_course.diagnosis.experiments.budget import Budget, NotExamined
from tfdata_course.diagnosis.experiments.rehearsal import Rehearsal
from tfdata_course.diagnosis.experiments.subject import Inspection, Subject
from tfdata_course.diagnosis.findings import Finding
from tfdata_course.diagnosis.inspections import (
    augmentation,
    contents,
    cost,
    held_out,
    order,
    supply,
)
from tfdata_course.diagnosis.report import Outline, Report
from tfdata_course.measure import layout
from tfdata_course.measure.capture import captured_output
from tfdata_course.measure.internals import graph
from tfdata_course.measure.stages import SealedStage, Stage

_TRAIN, _EVAL, _BOTH = (True,), (False,), (True, False)
# Cheap ones first, in case time runs out; and a cause before the symptoms that it explains.
_INSPECTIONS: tuple[tuple[str, tuple[bool, ...], Inspection], ...] = (
    ("double batching", _BOTH, contents.batched_twice),
    ("lost shapes", _BOTH, contents.lost_shapes),
    ("cached repeats", _BOTH, cost.cached_repeats),
    ("Python calls", _BOTH, cost.python_calls),
    ("shards", _BOTH, held_out.shards),
    ("generators", _BOTH, supply.generators),
    ("zipped pairs", _BOTH, held_out.zipped_pairs),
    ("frozen shuffles", _TRAIN, order.frozen_order),
    ("fixed batches", _TRAIN, order.fixed_batches),
    ("blurred epochs", _TRAIN, order.blurred_epochs),
    ("unfinished caches", _BOTH, cost.unfinished_caches),
    ("draws while tracing", _TRAIN, augmentation.drawn_while_tracing),
    ("shuffle memory", _BOTH, cost.large_buffers),
    ("cached augmentation", _TRAIN, augmentation.frozen_by_cache),
    ("seeds", _TRAIN, augmentation.seeds),
    ("draws shared by a batch", _TRAIN, augmentation.shared_draws),
    ("leaks", _TRAIN, held_out.leaks),
    ("samplers", _TRAIN, order.dry_sampler),
    ("cache files", _BOTH, supply.cache_files),
    ("running out of data", _TRAIN, supply.lasts),
    ("dropped rows", _EVAL, held_out.unscored_rows),
    ("changes between passes", _EVAL, held_out.unsteady_scores),
    ("errors while reading", _BOTH, supply.readable),
    ("missing shuffles", _TRAIN, order.unshuffled),
    ("class mixing", _TRAIN, order.weak_mixing),
    ("masks moved apart", _TRAIN, augmentation.masks_apart),
    ("resized masks", _BOTH, contents.blended_masks),
    ("pixel ranges", _BOTH, contents.pixel_range),
    ("tiny functions", _BOTH, cost.tiny_calls),
)
_SEVERITIES = ("error", "warning", "info")
_WRITING_OPS = ("Assign", "Rng", "Stateful", "ResourceScatter")
_LARGEST_RESTORED = 10_000  # values in a variable: a seed or a counter, not a model


def examine(
    dataset: tf.data.Dataset,
    training: bool,
    validation: tf.data.Dataset | None,
    steps_per_epoch: int | None,
    seconds: float,
) -> Report:
    budget = Budget(seconds)
    ends = [_opened(given) for given in (dataset, validation) if given is not None]
    rehearsal = Rehearsal(ends, budget)
    subjects = [Subject(ends[0], rehearsal, training, steps_per_epoch)]
    if validation is not None:
        subjects.append(Subject(ends[1], rehearsal, False, is_validation=True, partner=subjects[0]))
        subjects[0].partner = subjects[1]
    missed: dict[str, dict[str, None]] = defaultdict(dict)
    with captured_output(), _state_restored(ends):
        for (topic, roles, inspection), subject in itertools.product(_INSPECTIONS, subjects):
            try:
                if subject.training in roles:
                    subject.findings.extend(inspection(subject))
            except NotExamined as reason:
                missed[str(reason)][topic] = None
            except Exception as error:
                missed[f"looking inside this pipeline failed (`{error!r:.120}`)"][topic] = None
    findings = _merged([finding for subject in subjects for finding in subject.findings])
    outlines = [_outline(subject) for subject in subjects]
    unexamined = [f"Not checked, because {why}: {', '.join(what)}." for why, what in missed.items()]
    unexamined += _blind_spots(subjects, outlines, budget)
    effects = list(rehearsal.effects)
    if budget.left_running:
        effects.append(
            "A read could not be stopped and is still running. Restart Python to end it."
        )
    sealed = any(stage.name == "variant" for subject in subjects for stage in subject.stages)
    return Report(findings, unexamined, effects, outlines, not missed and not sealed)


def _opened(dataset: tf.data.Dataset) -> Stage:
    """Its last stage, or the whole as one if this TensorFlow keeps its stages differently."""
    try:
        for stage in (end := Stage(dataset)).walk():
            _ = stage.arguments, stage.ops, stage.length, layout.call(stage)
            _ = layout.repeats(stage), layout.shuffles(stage), layout.is_cache_on_file(stage)
    except (AttributeError, KeyError, TypeError):
        return SealedStage(dataset)
    return end


@contextlib.contextmanager
def _state_restored(ends: Sequence[Stage]) -> Iterator[None]:
    """Puts back the random streams, seed variables and counters that the functions move on."""
    generators, variables = [], []
    for stage in (stage for end in ends for stage in end.walk() if stage.ops):
        with contextlib.suppress(AttributeError, KeyError):
            find = graph.generator_function if layout.is_generator(stage) else graph.python_function
            generators += python_state.references(find(stage.dataset)).generators
            if any(op.startswith(_WRITING_OPS) for op in stage.ops):
                variables += graph.stage_variables(stage.dataset)
    saved = [(v, v.numpy()) for v in variables if tf.size(v) <= _LARGEST_RESTORED]
    try:
        with python_state.randomness_restored(generators):
            yield
    finally:
        for variable, value in saved:
            if not np.array_equal(variable.numpy(), value):
                variable.assign(value)


def _merged(findings: list[Finding]) -> list[Finding]:
    """Worst first, and once only where both sides of a split have the same stage at fault."""
    distinct: dict[tuple[str, str, str], Finding] = {}
    for finding in findings:
        place = (finding.stage or "").removeprefix("validation ")
        distinct.setdefault((finding.code, place, finding.severity), finding)
    return sorted(distinct.values(), key=lambda finding: _SEVERITIES.index(finding.severity))


def _outline(subject: Subject) -> Outline:
    name = (
        "Validation" if subject.is_validation else "Training" if subject.training else "Evaluation"
    )
    sample = subject.rehearsal.already_read(subject.end)
    return Outline(name, tuple(subject.places.values()), len(sample.rows), sample.ended)


def _blind_spots(subjects: list[Subject], outlines: list[Outline], budget: Budget) -> Iterator[str]:
    for subject, outline in zip(subjects, outlines, strict=True):
        data = f"the {outline.name.lower()} data"
        if any(stage.name == "variant" for stage in subject.stages):
            yield (
                f"TensorFlow does not show the stages of {data}, so only its output was examined. "
                "Faults in caches, seeds, `zip`, shards, speed and memory were not looked for."
            )
        if outline.examples_read and not outline.read_whole:
            yield (
                f"Only the first {outline.examples_read:,} examples of {data} were read, so a bad "
                "record, a duplicate or a run of one class further on could be missed."
            )
        labelled = subject.rehearsal.already_read(subject.end).labels
        if subject.training and outline.examples_read and not labelled:
            yield "No labels were recognised, so the mix of classes was not checked."
    if not budget.cancellable:
        yield "This TensorFlow cannot cancel a read, so the time allowed may have been overrun."
