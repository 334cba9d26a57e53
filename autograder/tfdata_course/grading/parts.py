"""Criteria for an answer that returns `training, validation`."""

from dataclasses import dataclass

from tfdata_course.diagnosis import splits
from tfdata_course.diagnosis.findings import Finding
from tfdata_course.grading import delivery
from tfdata_course.grading.exercise import Criterion
from tfdata_course.grading.tracking import Examples, Run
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


def follow(examples: Examples, returned: object, batch_size: int, validation_size: int) -> Parts:
    datasets = reading.require_two(returned, "training, validation")
    training, validation = (examples.follow(dataset, batch_size) for dataset in datasets)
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
