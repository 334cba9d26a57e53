"""An endless stream in which rare classes come as often as common ones."""

import math
from collections.abc import Iterator

import numpy as np
import tensorflow as tf
from scipy.special import bdtr, bdtrc

from tfdata_course.chapters.c08_sequences.questions import banking77
from tfdata_course.diagnosis import ordering
from tfdata_course.diagnosis.findings import Fault, Finding
from tfdata_course.grading import criteria, delivery, streams
from tfdata_course.grading.exercise import Answer, Criterion, Exercise, Rng
from tfdata_course.grading.pictures import ClassGrid
from tfdata_course.grading.tracking import STRANGER, Examples, Run
from tfdata_course.grading.workloads import Dataset
from tfdata_course.measure import layout, reading
from tfdata_course.measure.stages import Stage

_CLASS_SIZES = ((60, 20, 8), (50, 30, 14, 7))
_DRAWS_PER_CLASS = 220
_TAIL = 1e-9  # for each side of each class
# Even drawing with replacement covers over 95% of the largest class, give or take 3%.
_MIN_COVERAGE = 2 / 3

_UNBALANCED = Fault(
    "unbalanced-classes",
    "The classes do not come equally often.",
    why="The model can still do well on average by neglecting the rare ones.",
    look="What are the sampler's weights, and can it always get another example of each class?",
)
_CLASSES_IN_RUNS = Fault(
    "classes-in-runs",
    "The classes come in runs.",
    why="The totals may be level, but each step sees a lopsided batch.",
    look="Does your pipeline choose a class afresh for every single example?",
)
_EXAMPLES_UNUSED = Fault(
    "examples-unused",
    "Much of a class is never used.",
    why="The stream is balanced by throwing data away, and the model repeats what is left.",
    look="Does anything cut a class down to size before it is repeated?",
)


def balanced_batches(examples: Dataset, num_classes: int, batch_size: int) -> Dataset:
    def one_class(wanted: int) -> Dataset:
        return examples.filter(lambda text, label: label == wanted).shuffle(1000)

    classes = [one_class(label) for label in range(num_classes)]
    ds = tf.data.Dataset.sample_from_datasets(classes)
    return ds.repeat().batch(batch_size)


def _uneven_intents(rng: Rng, sizes: np.ndarray) -> Examples:
    texts, intents, _ = banking77()
    large = np.flatnonzero(np.bincount(intents) >= max(sizes))
    labels_by_text = {}
    for label, intent in enumerate(rng.choice(large, len(sizes), replace=False)):
        for index in rng.choice(np.flatnonzero(intents == intent), sizes[label], replace=False):
            labels_by_text[texts[index].encode()] = label
    labels = np.array(list(labels_by_text.values()), np.int64)
    return Examples(np.array(list(labels_by_text), object), labels)


def _num_classes(run: Run) -> int:
    return int(run.examples.labels.max()) + 1


def _streams(answer: Answer, rng: Rng) -> Iterator[Run]:
    for sizes in _CLASS_SIZES:
        examples = _uneven_intents(rng, rng.permutation(sizes))
        batch_size = int(rng.integers(17, 28))
        dataset = answer(examples.dataset, len(sizes), batch_size)
        batches = _DRAWS_PER_CLASS * len(sizes) // batch_size + 1
        yield streams.follow(examples, dataset, batch_size, batches)


def _altered(run: Run) -> Finding | None:
    if strangers := run.epochs[0].ids.count(STRANGER):
        return delivery.FOREIGN_EXAMPLES.found(f"The stream had {strangers:,} such values.")
    return delivery.labels_parted(run)


def _supply(stage: Stage, limit: int) -> float | None:
    """How many elements a sampler's input has, if that can be told without reading all of it."""
    while stage.length is None and stage.name in layout.ONE_FOR_ONE:
        stage = stage.inputs[0]
    if stage.length is None and stage.name == "repeat":
        one_pass = reading.read_first(stage.inputs[0].dataset, limit)
        return stage.arguments["count"] * len(one_pass) if len(one_pass) < limit else None
    return stage.length


def _runs_dry_later(run: Run) -> Finding | None:
    """A large `repeat(n)` on each class only puts the imbalance off until after the check."""
    for mixer in run.pipeline.find("directed_interleave"):
        selector, *inputs = mixer.inputs
        cut_short = layout.named(layout.downstream(mixer, run.pipeline), "take")
        if mixer.arguments["stop_on_empty_dataset"] or cut_short or selector.length != math.inf:
            continue
        supplies = [_supply(part, 5 * len(run.examples)) for part in inputs]
        known = [supply for supply in supplies if supply is not None]
        if len(known) == _num_classes(run) and min(known) < max(known) / 2:
            return ordering.SAMPLER_RUNS_DRY.found(
                f"The stream starts out balanced, but one input ends after {min(known):,} examples."
            )
    return None


def _unbalanced(run: Run) -> Finding | None:
    labels, classes = run.epochs[0].labels, _num_classes(run)
    counts = np.array([np.count_nonzero(labels == label) for label in range(classes)])
    chances = np.minimum(
        bdtr(counts, len(labels), 1 / classes), bdtrc(counts - 1, len(labels), 1 / classes)
    )
    if not len(labels) or chances.min() > _TAIL:
        return _runs_dry_later(run)
    shares = ", ".join(f"{count / len(labels):.0%}" for count in counts)
    evidence = f"Over {len(labels):,} examples, the {classes} classes had shares of {shares}."
    mixers = run.pipeline.find("directed_interleave")
    if any(part.length != math.inf for mixer in mixers for part in mixer.inputs[1:]):
        return ordering.SAMPLER_RUNS_DRY.found(evidence)
    return _UNBALANCED.found(evidence)


def _in_runs(run: Run) -> Finding | None:
    return _unbalanced(run) or ordering.classes_poorly_mixed(
        run.epochs[0].batch_labels, _CLASSES_IN_RUNS
    )


def _unused(run: Run) -> Finding | None:
    if earlier := streams.NEVER_ENDS.rule(run) or _altered(run) or _unbalanced(run):
        return earlier
    used = np.isin(np.arange(len(run.examples)), run.epochs[0].ids)
    # Only in a large class is a low share sure not to be chance.
    members = run.examples.labels == np.bincount(run.examples.labels).argmax()
    if used[members].mean() >= _MIN_COVERAGE:
        return None
    return _EXAMPLES_UNUSED.found(
        f"The largest class has {members.sum()} examples, and only {used[members].sum()} of them "
        f"appeared among the stream's first {len(run.epochs[0].ids):,}."
    )


def _stream_makeup(run: Run) -> ClassGrid:
    return ClassGrid(
        "The start of your stream. Each column is a batch, and each colour a class.",
        {"your stream": [sorted(labels) for labels in run.epochs[0].batch_labels]},
    )


BALANCE_CLASSES = Exercise(
    id="balance_classes",
    title="A sampler that runs dry",
    starter=balanced_batches,
    workload=_streams,
    correctness=[
        streams.NEVER_ENDS,
        streams.EVERY_BATCH_FULL,
        Criterion(criteria.LABELS_MATCH.name, _altered),
        Criterion("Every class has an equal share", _unbalanced),
        Criterion("The classes are mixed within batches", _in_runs),
        Criterion("The common classes are not cut down", _unused),
    ],
    picture=_stream_makeup,
    points=3,
    hints=[
        "Look at the picture: the stream is balanced for a moment, again and again. What happens "
        "to the rarest class a few draws after each restart?",
        "A pass through the sampler gives every example exactly once, whatever the weights. For a "
        "rare class to keep up, it has to start again on its own, without waiting for the others.",
        "Move `repeat()` inside `one_class`, after the shuffle.",
    ],
    explanation="Each class is now an endless stream, so the sampler can always take the class "
    "that it drew. Rare examples come round many times for each pass over the common ones.",
)
