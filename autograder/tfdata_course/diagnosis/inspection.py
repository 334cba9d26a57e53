"""How a topic declares an inspection, and what the inspection is told about a pipeline."""

import functools
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Literal, NamedTuple

from tfdata_course.diagnosis.experiments.copy_reader import CopyReader
from tfdata_course.diagnosis.experiments.dataflow import RANDOM_OP, Dataflow
from tfdata_course.diagnosis.experiments.index_model import IndexModel
from tfdata_course.diagnosis.experiments.samples import Sample, count_differing
from tfdata_course.diagnosis.findings import Finding
from tfdata_course.measure import layout
from tfdata_course.measure.stages import Stage

_CALLS = 48  # with the same result, before a function is taken to be deterministic

# Each finding with the stage at fault. A rule's `None` may be passed on as it is.
Findings = Iterator[tuple[Stage, Finding | None]]
# "split" is given the training side of a split, and names stages of the validation side.
Role = Literal["any", "train", "eval", "split"]


class Variation(NamedTuple):
    """What a stage made of the same few inputs, given over and over."""

    first: Sample
    second: Sample  # from a new iterator, as in a second epoch
    between_passes: int  # results that differed
    within_a_pass: int


@dataclass(eq=False)
class Subject:
    """One dataset under inspection."""

    name: Literal["Training", "Evaluation", "Validation"]
    end: Stage
    reader: CopyReader
    steps_per_epoch: int | None = None
    partner: "Subject | None" = None  # the other side of a split

    def __post_init__(self) -> None:
        self.training, self.is_validation = self.name == "Training", self.name == "Validation"
        self.stages = layout.upstream(self.end)
        self.live = layout.live(self.end)
        self.chain = layout.chain(self.end)
        self.shuffles = list(filter(layout.shuffles, self.stages))
        self.sealed = bool(self.named("variant"))  # TensorFlow hides some of its stages
        shown = [stage for stage in self.stages if stage.name != "restructured"]
        self.numbers = {stage: number for number, stage in enumerate(shown, 1)}
        self.maybe_random = [
            stage
            for stage in self.named("map", "flat_map", "interleave")
            if "GeneratorDataset" not in stage.ops
            and (stage.runs_python or any(map(RANDOM_OP.match, stage.ops)))
        ]
        self.flow = functools.cache(Dataflow)
        self.variation = functools.cache(functools.partial(_variation, self.reader))

    @property
    def roles(self) -> set[str]:
        if not self.training:
            return {"any", "eval"}
        return {"any", "train", "split"} if self.partner else {"any", "train"}

    def place(self, stage: Stage) -> str:
        """The stage's name in a finding."""
        side = "validation stage" if self.is_validation else "stage"
        number = self.numbers.get(stage)
        return f"{side} {number}: {layout.call(stage)}" if number else layout.call(stage)

    def named(self, *names: str) -> list[Stage]:
        return layout.named(self.stages, *names)

    def after(self, stage: Stage) -> list[Stage]:
        return layout.downstream(stage, self.end)

    def epoch(self, turn: int = 0) -> Sample:
        return self.reader.read(self.end, turn)

    def modelled_epochs(self) -> tuple[list[list[int]], list[list[int]], str]:
        """Two epochs of an `IndexModel`, and its `note`."""
        model = IndexModel(self.reader, [self.end])
        return model.epoch(self.end), model.epoch(self.end), model.note


def _variation(reader: CopyReader, stage: Stage) -> Variation:
    if not (given := reader.head(stage.inputs[0]).elements):
        return Variation(Sample(False), Sample(False), 0, 0)
    fed = reader.feed(stage, given, _CALLS // len(given))
    first, second = reader.run(fed), reader.run(fed)
    within = count_differing(first.rows, first.rows[len(given) :])
    return Variation(first, second, count_differing(first.rows, second.rows), within)


@dataclass(frozen=True)
class Inspection:
    name: str  # as listed under "Not checked"
    # Lowest first, in case time runs out; ties are fine. The 10s look only at the stages, the 20s
    # run a model, the 30s read a few elements, the 40s read whole passes, and the 50s can wait.
    order: int
    role: Role
    # If another inspection finds one of these codes in the same dataset, this one says nothing.
    hidden_by: tuple[str, ...]
    run: Callable[[Subject], Findings]


def inspection(
    name: str, *, order: int, role: Role = "any", hidden_by: tuple[str, ...] = ()
) -> Callable[[Callable[[Subject], Findings]], Inspection]:
    return functools.partial(Inspection, name, order, role, hidden_by)
