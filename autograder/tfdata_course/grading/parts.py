"""Criteria for an answer that returns `training, validation`."""

from dataclasses import dataclass

from tfdata_course.diagnosis import splits
from tfdata_course.diagnosis.findings import Finding
from tfdata_course.grading import delivery
from tfdata_course.grading.exercise import Criterion
from tfdata_course.grading.tracking import Epoch, Examples, Run
from tfdata_course.grading.workloads import Cases
from tfdata_course.measure import reading


@dataclass(frozen=True)
class Parts:
    training: Run
    validation: Run
    validation_size: int  # as the task wants it

    def ids(self) -> tuple[set[int], set[int]]:
        """Every example that either side saw, in any epoch."""
        trained, validated = (
            {example for epoch in run.epochs for example in epoch.ids}
            for run in (self.training, self.validation)
        )
        return trained, validated


def in_both_orders(cases: Cases) -> Cases:
    """Adds `validation_first` to each case: a split must hold whichever part is read first."""
    return lambda rng: [(*case, number % 2 == 1) for number, case in enumerate(cases(rng))]


def follow(
    examples: Examples,
    returned: object,
    batch_size: int,
    validation_size: int,
    validation_first: bool,
) -> Parts:
    """Two epochs, in which the parts take turns as they do under `fit`."""
    datasets = reading.require_two(returned, "training, validation")
    epochs: tuple[list[Epoch], list[Epoch]] = [], []
    for side in [1, 0] * 2 if validation_first else [0, 1] * 2:
        epochs[side].append(examples.read(datasets[side]))
    training, validation = (examples.run(epochs[n], batch_size, datasets[n]) for n in (0, 1))
    return Parts(training, validation, validation_size)


NO_LEAK = Criterion(
    "No validation example is ever trained on", lambda parts: splits.split_leaks(*parts.ids())
)


def not_shared_out(parts: Parts) -> Finding | None:
    """Some epoch of the two together is not every example once. `NO_LEAK` covers an overlap."""
    for training, validation in zip(parts.training.epochs, parts.validation.epochs, strict=True):
        together, count = training.ids + validation.ids, len(parts.training.examples)
        if wrong := delivery.wrong_examples(together, count, "The split"):
            return None if NO_LEAK.rule(parts) else wrong
    return None


def on_both(criterion: Criterion) -> Criterion:
    return criterion.on(lambda parts: (parts.training, parts.validation))


def on_training(criterion: Criterion) -> Criterion:
    return criterion.on(lambda parts: [parts.training], f"Training: {criterion.name.lower()}")
