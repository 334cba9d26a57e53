"""What `diagnose` found, what it could not look at, and what looking did."""

from dataclasses import dataclass

from tfdata_course.diagnosis.findings import Finding


@dataclass(frozen=True)
class Outline:
    """One dataset that was examined."""

    name: str  # "Training", "Evaluation" or "Validation"
    stages: tuple[str, ...]  # as findings name them, sources first
    calls: tuple[str, ...]  # the same stages, much as they were written
    examples_read: int
    read_whole: bool


@dataclass(frozen=True, repr=False)
class Report:
    findings: list[Finding]  # errors first
    unexamined: list[str]
    effects: list[str]
    outlines: list[Outline]
    all_checks_ran: bool
