"""The pipeline under inspection, and what several inspections need to know about it."""

import functools
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field, replace

from tfdata_course.diagnosis.experiments.dataflow import RANDOM_OP, Dataflow
from tfdata_course.diagnosis.experiments.rehearsal import Rehearsal
from tfdata_course.diagnosis.experiments.samples import Sample
from tfdata_course.diagnosis.experiments.stand_ins import StandIns
from tfdata_course.diagnosis.findings import Finding
from tfdata_course.measure import layout
from tfdata_course.measure.stages import Stage

_CALLS = 48  # a coin is tossed this often before a function is called steady


@dataclass(frozen=True)
class Variation:
    """What a stage made of the same few inputs, given over and over."""

    first: Sample
    second: Sample  # from a new iterator, as in a second epoch
    inputs: int

    @property
    def between_passes(self) -> int:
        return sum(a != b for a, b in zip(self.first.rows, self.second.rows, strict=False))

    @property
    def within_a_pass(self) -> int:
        rows = self.first.rows
        return sum(a != b for a, b in zip(rows, rows[self.inputs :], strict=False))


@dataclass
class Subject:
    end: Stage
    rehearsal: Rehearsal
    training: bool
    steps_per_epoch: int | None = None
    is_validation: bool = False
    partner: "Subject | None" = None  # the other side of a split
    findings: list[Finding] = field(default_factory=list)
    _variations: dict[Stage, Variation] = field(default_factory=dict)
    _flows: dict[Stage, Dataflow] = field(default_factory=dict)

    @functools.cached_property
    def stages(self) -> list[Stage]:
        return layout.upstream(self.end)

    @functools.cached_property
    def live(self) -> list[Stage]:
        return layout.live(self.end)

    @functools.cached_property
    def spine(self) -> list[Stage]:
        return layout.spine(self.end)

    @functools.cached_property
    def places(self) -> dict[Stage, str]:
        """Each stage's name in a finding."""
        side = "validation stage" if self.is_validation else "stage"
        shown = [stage for stage in self.stages if stage.name != "restructured"]
        return {stage: f"{side} {n}: {layout.call(stage)}" for n, stage in enumerate(shown, 1)}

    def at(self, stage: Stage, finding: Finding | None, **changes: str) -> Iterator[Finding]:
        """The finding, if there is one, placed at `stage`."""
        if finding:
            place = self.places.get(stage) or layout.call(stage)
            yield replace(finding, stage=place, **changes)  # type: ignore[arg-type]

    def has(self, *codes: str) -> bool:
        return any(finding.code in codes for finding in self.findings)

    def after(self, stage: Stage) -> list[Stage]:
        return layout.downstream(stage, self.end)

    def epoch(self, turn: int = 0) -> Sample:
        return self.rehearsal.read(self.end, turn)

    def flow(self, stage: Stage) -> Dataflow:
        if stage not in self._flows:
            self._flows[stage] = Dataflow(stage)
        return self._flows[stage]

    @functools.cached_property
    def maybe_random(self) -> list[Stage]:
        """The stages whose functions draw random numbers or call Python."""
        return [
            stage
            for stage in layout.named(self.stages, "map", "flat_map", "interleave")
            if "GeneratorDataset" not in stage.ops
            and (stage.runs_python or any(map(RANDOM_OP.match, stage.ops)))
        ]

    def variation(self, stage: Stage) -> Variation:
        if stage not in self._variations:
            given = self.rehearsal.glance(stage.inputs[0]).elements
            first = second = Sample(False)
            if given:
                fed = self.rehearsal.feed(stage, given, _CALLS // len(given))
                first, second = self.rehearsal.try_out(fed), self.rehearsal.try_out(fed)
            self._variations[stage] = Variation(first, second, len(given))
        return self._variations[stage]


Inspection = Callable[[Subject], Iterator[Finding]]


def modelled(stand_ins: StandIns, finding: Finding | None) -> Finding | None:
    """Says so when a finding's numbers are a model's, and not the data's own."""
    if finding is None or stand_ins.exact:
        return finding
    return replace(finding, evidence=f"{finding.evidence[:-1]} (in a scale model of the pipeline).")
