"""An endless stream in which rare classes come as often as common ones."""

import itertools
import math

import numpy as np
import tensorflow as tf

from tfdata_course.chapters.c08_sequences.questions import banking77
from tfdata_course.diagnosis import ordering
from tfdata_course.diagnosis.findings import Fault, Finding
from tfdata_course.grading import chance, criteria, delivery, streams, views
from tfdata_course.grading.exercise import Answer, Criterion, Exercise, Rng
from tfdata_course.grading.pictures import Bars, ClassGrid
from tfdata_course.grading.tracking import STRANGER, Examples, Run
from tfdata_course.grading.workloads import Dataset, for_each
from tfdata_course.measure import layout, reading
from tfdata_course.measure.stages import Stage

# Class sizes, and the draws to read for each class. 4,500 draws tell a share of 0.28 from a third.
# No whole number of copies makes 93 level with 140.
_CASES = (((70, 40, 20, 10), 150), ((140, 93, 20), 1500))
# Even drawing with replacement misses an example in this many passes less than once in 10**10.
_PASSES = 30
_LIKENESS_ALLOWED = 0.1  # as if one batch in ten were of a single class
_BATCHES_SHOWN = 40

_DRAWS_REPLAY = Fault(
    "draws-replay",
    "The sampler makes the same few draws again and again.",
    why="A short run of draws is never quite level, and repeating it keeps that error for good.",
    look="What does your `repeat` start again: each class, or the sampler and its random numbers?",
)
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
    "Some examples are never used.",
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


def _never_drawn(run: Run, dataset: Dataset) -> list[int]:
    """The examples that do not come, even when the stream is read for much longer."""
    examples, drawn = run.examples, set(run.epochs[0].ids)
    unseen = set(range(len(examples))) - drawn
    if unseen and STRANGER not in drawn:
        draws = _PASSES * np.bincount(examples.labels).max() * _num_classes(run)
        for texts, _ in itertools.islice(reading.elements(dataset), draws // run.batch_size):
            unseen -= {examples.origin(text).example for text in texts.numpy()}
            if not unseen:
                break
    return sorted(unseen)


@for_each(lambda rng: _CASES)
def _streams(answer: Answer, rng: Rng, sizes: tuple[int, ...], draws_each: int) -> Run:
    examples = _uneven_intents(rng, rng.permutation(sizes))
    batch_size = int(rng.integers(17, 28))
    dataset = answer(examples.dataset, len(sizes), batch_size)
    run = streams.follow(examples, dataset, batch_size, draws_each * len(sizes) // batch_size + 1)
    run.facts.never_drawn = _never_drawn(run, dataset)
    return run


def _altered(run: Run) -> Finding | None:
    if strangers := run.epochs[0].ids.count(STRANGER):
        return delivery.FOREIGN_EXAMPLES.found(f"The stream had {strangers:,} such values.")
    return delivery.labels_parted(run)


def _supply(stage: Stage, limit: int) -> float | None:
    """How many elements it gives, if that can be told by reading fewer than `limit`."""
    if stage.length is not None:
        return stage.length
    if stage.name in layout.ONE_FOR_ONE:
        return _supply(stage.inputs[0], limit)
    if stage.name == "repeat":
        one_pass = _supply(stage.inputs[0], limit)
        return one_pass and stage.arguments["count"] * one_pass
    count = len(reading.read_first(stage.dataset, limit))
    return count if count < limit else None


def _shares(run: Run) -> str:
    labels, classes = run.epochs[0].labels, _num_classes(run)
    shares = ", ".join(f"{np.mean(labels == label):.0%}" for label in range(classes))
    return f"Over {len(labels):,} examples, the {classes} classes had shares of {shares}."


def _draws_replay(run: Run) -> Finding | None:
    """Its shares can be nearly level by luck, so this looks at the sampler's own draws."""
    for mixer in run.pipeline.find("directed_interleave"):
        selector, *inputs = mixer.inputs
        restarted = layout.named(layout.downstream(mixer, run.pipeline), "repeat")
        if not (mixer.arguments["stop_on_empty_dataset"] and restarted and selector.find("random")):
            continue
        supply = min(_supply(part, 5 * len(run.examples)) or math.inf for part in inputs)
        choices = reading.read_first(selector.dataset.take(64).repeat(2), 128)
        if supply < len(run.examples) and choices[:64] == choices[64:]:
            return _DRAWS_REPLAY.found(
                "Each time `repeat` restarts it, it picks the classes in the same order, and "
                f"stops at the same place. {_shares(run)}"
            )
    return None


def _runs_dry_later(run: Run) -> Finding | None:
    """A large `repeat(n)` on each class only puts the imbalance off until after the check."""
    for mixer in run.pipeline.find("directed_interleave"):
        selector, *inputs = mixer.inputs
        cut_short = layout.named(layout.downstream(mixer, run.pipeline), "take")
        if mixer.arguments["stop_on_empty_dataset"] or cut_short or selector.length != math.inf:
            continue
        supplies = [_supply(part, 5 * len(run.examples)) for part in inputs]
        known = [supply for supply in supplies if supply is not None]
        if len(known) == _num_classes(run) and min(known) < 0.8 * max(known):
            return ordering.SAMPLER_RUNS_DRY.found(
                f"The stream starts out balanced, but one input ends after {min(known):,} examples."
            )
    return None


def _unbalanced(run: Run) -> Finding | None:
    if cause := streams.NEVER_ENDS.rule(run) or _altered(run) or _draws_replay(run):
        return cause
    labels, classes = run.epochs[0].labels, _num_classes(run)
    if not any(chance.wrong_share(labels == label, 1 / classes) for label in range(classes)):
        return _runs_dry_later(run)
    runs_dry = any(
        part.length != math.inf and not mixer.arguments["stop_on_empty_dataset"]
        for mixer in run.pipeline.find("directed_interleave")
        for part in mixer.inputs[1:]
    )
    if runs_dry:
        return ordering.SAMPLER_RUNS_DRY.found(_shares(run))
    # One draw for a whole batch is fair, but strays further than a draw for each example.
    one_class_each = all(len(set(batch)) == 1 for batch in run.epochs[0].batch_labels)
    return (one_class_each and _in_runs(run)) or _UNBALANCED.found(_shares(run))


def _in_runs(run: Run) -> Finding | None:
    labels = run.epochs[0].batch_labels
    return ordering.classes_poorly_mixed(labels, _CLASSES_IN_RUNS, _LIKENESS_ALLOWED)


def _unused(run: Run) -> Finding | None:
    if not run.facts.never_drawn:
        return None
    return _EXAMPLES_UNUSED.found(
        f"{len(run.facts.never_drawn)} of the {len(run.examples)} examples never came, in enough "
        f"batches to go through every class {_PASSES} times."
    )


def _unused_by_class(run: Run) -> Bars:
    labels = run.examples.labels
    unused = np.bincount(labels[run.facts.never_drawn], minlength=_num_classes(run)).tolist()
    counts = {f"class {n}, of {size}": unused[n] for n, size in enumerate(np.bincount(labels))}
    return Bars("The examples of each class that never came.", counts, "examples")


def _stream_makeup(run: Run) -> ClassGrid:
    batches = run.epochs[0].batch_labels[:_BATCHES_SHOWN]
    return ClassGrid(
        "The start of your stream. Each column is a batch, and each colour a class.",
        {"your stream": [sorted(labels) for labels in batches]},
    )


BALANCE_CLASSES = Exercise(
    id="balance_classes",
    title="A sampler that runs dry",
    starter=balanced_batches,
    workload=_streams,
    correctness=[
        streams.NEVER_ENDS,
        streams.EVERY_BATCH_FULL,
        Criterion(criteria.LABELS_MATCH.name, _altered, picture=views.wrong_labels),
        Criterion("Every class has an equal share", _unbalanced),
        Criterion("The classes are mixed within batches", _in_runs).after(_unbalanced),
        Criterion("Every example has its chance", _unused, picture=_unused_by_class).after(
            _unbalanced
        ),
    ],
    picture=_stream_makeup,
    # No peek: an endless stream has no whole pass to depend on.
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
