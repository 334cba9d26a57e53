"""Runs every inspection on someone's own pipeline, and leaves it as it was."""

import contextlib
import importlib
import pkgutil
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace

import numpy as np
import tensorflow as tf

from tfdata_course import diagnosis
from tfdata_course.diagnosis.experiments import python_state
from tfdata_course.diagnosis.experiments.budget import Budget, NotExamined
from tfdata_course.diagnosis.experiments.copy_reader import CopyReader
from tfdata_course.diagnosis.findings import Finding
from tfdata_course.diagnosis.inspection import Inspection, Subject
from tfdata_course.diagnosis.report import Outline, Report
from tfdata_course.measure import layout
from tfdata_course.measure.capture import captured_output
from tfdata_course.measure.internals import graph
from tfdata_course.measure.stages import SealedStage, Stage

_SEVERITIES = ("error", "warning", "info")
_WRITING_OPS = ("Assign", "Rng", "Stateful", "ResourceScatter")
_LARGEST_RESTORED = 10_000  # values in a variable: a seed or a counter, not a model


@dataclass
class _Result:
    inspection: Inspection
    subject: Subject
    found: list[tuple[Stage, Finding]] = field(default_factory=list)
    stopped_because: str = ""

    @property
    def about(self) -> Subject:
        """The dataset whose stages the findings name."""
        return (self.inspection.role == "split" and self.subject.partner) or self.subject


def inspections() -> list[Inspection]:
    """All that the modules of this package declare, cheapest first."""
    names = [module.name for module in pkgutil.iter_modules(diagnosis.__path__)]
    modules = [importlib.import_module(f"{diagnosis.__name__}.{name}") for name in names]
    items = [item for module in modules for item in vars(module).values()]
    return sorted((item for item in items if isinstance(item, Inspection)), key=lambda i: i.order)


def examine(
    dataset: tf.data.Dataset,
    training: bool,
    validation: tf.data.Dataset | None,
    steps_per_epoch: int | None,
    seconds: float,
) -> Report:
    declared, budget = inspections(), Budget(seconds)
    ends = [_opened(given) for given in (dataset, validation) if given is not None]
    reader = CopyReader(ends, budget)
    subjects = [Subject("Training" if training else "Evaluation", ends[0], reader, steps_per_epoch)]
    if validation is not None:
        subjects.append(Subject("Validation", ends[1], reader, partner=subjects[0]))
        subjects[0].partner = subjects[1]
    results = [_Result(i, s) for i in declared for s in subjects if i.role in s.roles]
    with captured_output(), _state_restored(ends):
        _run(results)
    shown = [result for result in results if not _is_hidden(result, results)]
    missed: dict[str, dict[str, None]] = defaultdict(dict)
    for result in shown:
        if result.stopped_because:
            missed[result.stopped_because][result.inspection.name] = None
    unexamined = [f"Not checked, because {why}: {', '.join(what)}." for why, what in missed.items()]
    unexamined += [note for subject in subjects for note in _coverage_notes(subject)]
    if not budget.cancellable:
        unexamined.append(
            "This TensorFlow cannot cancel a read, so the time allowed may have been overrun."
        )
    effects = list(reader.effects)
    if budget.left_running:
        effects.append(
            "A read could not be stopped and is still running. Restart Python to end it."
        )
    complete = not missed and not any(subject.sealed for subject in subjects)
    return Report(_merged(shown), unexamined, effects, list(map(_outline, subjects)), complete)


def _run(results: list[_Result]) -> None:
    for result in results:
        try:
            result.found.extend((s, f) for s, f in result.inspection.run(result.subject) if f)
        except NotExamined as reason:
            result.stopped_because = str(reason)
        except Exception as error:
            result.stopped_because = f"looking inside this pipeline failed (`{error!r:.120}`)"


def _is_hidden(result: _Result, results: list[_Result]) -> bool:
    others = [other for other in results if other is not result and other.about is result.about]
    return any(f.code in result.inspection.hidden_by for other in others for _, f in other.found)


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


def _merged(results: list[_Result]) -> list[Finding]:
    """Worst first, and once only where both sides of a split have the same stage at fault."""
    distinct: dict[tuple[object, ...], Finding] = {}
    for result in sorted(results, key=lambda result: result.subject.is_validation):
        about = result.about
        for stage, finding in result.found:
            key = finding.code, finding.severity, about.numbers.get(stage), layout.call(stage)
            distinct.setdefault(key, replace(finding, stage=about.place(stage)))
    return sorted(distinct.values(), key=lambda finding: _SEVERITIES.index(finding.severity))


def _outline(subject: Subject) -> Outline:
    sample, stages = subject.reader.already_read(subject.end), subject.numbers
    places, calls = tuple(map(subject.place, stages)), tuple(map(layout.call, stages))
    return Outline(subject.name, places, calls, len(sample.rows), sample.ended)


def _coverage_notes(subject: Subject) -> Iterator[str]:
    data, sample = f"the {subject.name.lower()} data", subject.reader.already_read(subject.end)
    if subject.sealed:
        yield (
            f"TensorFlow does not show the stages of {data}, so only its output was examined. "
            "Faults in caches, seeds, `zip`, shards, speed and memory were not looked for."
        )
    if sample.rows and not sample.ended:
        yield (
            f"Only the first {len(sample.rows):,} examples of {data} were read, so a bad "
            "record, a duplicate or a run of one class further on could be missed."
        )
    if subject.training and sample.rows and not sample.labels:
        yield "No labels were recognised, so the mix of classes was not checked."
