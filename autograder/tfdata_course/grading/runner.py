"""Checks one answer against one exercise."""

import secrets
from collections.abc import Callable
from typing import Any

import numpy as np

from tfdata_course.diagnosis.findings import Finding
from tfdata_course.grading import mishaps, stopping_rule
from tfdata_course.grading.exercise import Answer, Criterion, Exercise, Rule, SpeedTarget, first
from tfdata_course.grading.pictures import Picture
from tfdata_course.grading.result import Outcome, Result, Status
from tfdata_course.grading.starters import is_starter
from tfdata_course.measure import guard, machine
from tfdata_course.measure.capture import captured_output
from tfdata_course.measure.internals import execution
from tfdata_course.measure.timing import PairedTimer


def run(
    exercise: Exercise, answer: Answer, seed: int | None = None, limits: guard.Limits | None = None
) -> Result:
    """A bad answer is a result, never a raise. `seed` fixes the inputs, to replay a check."""
    seed = secrets.randbits(32) if seed is None else seed
    examination = _Examination(exercise, answer, seed)
    mishap = None
    with captured_output() as output, execution.default_settings():
        if not callable(answer):
            mishap = mishaps.NOT_A_FUNCTION.found(f"It was given a `{type(answer).__name__}`.")
        else:
            try:
                guard.supervised(examination.conduct, limits or guard.Limits(), output)
            except _Raised as raised:
                mishap = mishaps.describe(raised.error, answer)
            except guard.Runaway as runaway:
                mishap = mishaps.describe(runaway, answer)
        device = machine.device_name()

    outcomes = examination.outcomes()
    status: Status
    status, score = ("failed", 0.0) if mishap else _verdict(exercise, outcomes)
    if is_starter(answer, exercise.starter):
        status, score = "not_attempted", 0.0
    return Result(
        id=exercise.id,
        title=exercise.title,
        status=status,
        score=score,
        max_score=exercise.max_score,
        findings=[mishap] if mishap else _distinct_findings(outcomes),
        outcomes=[] if mishap else outcomes,
        device=device,
        seed=seed,
        picture=None if mishap else examination.picture,
        explanation=exercise.explanation if status == "passed" else "",
        printed=output.text,
    )


def _verdict(exercise: Exercise, outcomes: list[Outcome]) -> tuple[Status, float]:
    split = len(exercise.correctness)
    if any(outcome.state != "met" for outcome in outcomes[:split]):
        return "failed", 0.0
    extras = list(zip(exercise.efficiency, outcomes[split:], strict=True))
    score = float(exercise.points + sum(entry.points for entry, o in extras if o.state == "met"))
    states = {outcome.state for _, outcome in extras}
    if "undecided" in states:
        return "inconclusive", score
    return ("passed" if states <= {"met"} else "partial"), score


def _distinct_findings(outcomes: list[Outcome]) -> list[Finding]:
    findings: dict[str, Finding] = {}
    for outcome in outcomes:
        if outcome.finding:
            findings.setdefault(outcome.finding.code, outcome.finding)
    return list(findings.values())


class _Raised(Exception):
    """Carries what the answer raised, so its `KeyboardInterrupt` is not taken for the user's."""

    def __init__(self, error: BaseException) -> None:
        self.error = error


class _Examination:
    def __init__(self, exercise: Exercise, answer: Answer, seed: int) -> None:
        self._exercise, self._answer, self._seed = exercise, answer, seed
        self._seen: list[Any] = []
        self._outcomes: list[Outcome] = []
        self._timers: dict[tuple[Any, Any], PairedTimer] = {}
        self.picture: Picture | None = None

    def outcomes(self) -> list[Outcome]:
        """One for each criterion, in the exercise's order."""
        entries = [*self._exercise.correctness, *self._exercise.efficiency]
        unreached = entries[len(self._outcomes) :]
        return self._outcomes + [Outcome(entry.name, "not checked") for entry in unreached]

    def conduct(self) -> None:
        try:
            correct = self._check_correctness()
            if self._exercise.picture:
                self.picture = self._exercise.picture(self._seen[0 if correct else -1])
            if correct:
                self._check_efficiency()
        except (Exception, SystemExit, KeyboardInterrupt) as error:
            guard.release_frames(error)
            raise _Raised(error) from None
        finally:
            self._seen.clear()
            self._timers.clear()

    def _check_correctness(self) -> bool:
        for seen in self._exercise.workload(self._answer, np.random.default_rng(self._seed)):
            guard.checkpoint()
            self._seen.append(seen)
            self._outcomes = [_outcome(c, c.rule(seen)) for c in self._exercise.correctness]
            if any(outcome.finding for outcome in self._outcomes):
                return False
        if not self._seen:
            raise RuntimeError(f"the workload of {self._exercise.id} yielded nothing")
        return True

    def _check_efficiency(self) -> None:
        missed_a_count = False
        for entry in self._exercise.efficiency:
            if isinstance(entry, Criterion):
                finding = self._first_finding(entry.rule)
                missed_a_count = missed_a_count or finding is not None
                self._outcomes.append(_outcome(entry, finding))
            elif missed_a_count:
                self._outcomes.append(Outcome(entry.name, "not checked"))
            else:
                evidence = self._first_finding(entry.evidence) if entry.evidence else None
                self._outcomes.append(stopping_rule.judge(entry, self._timer(entry), evidence))

    def _first_finding(self, rule: Rule) -> Finding | None:
        return first(map(rule, self._seen))

    def _timer(self, target: SpeedTarget) -> PairedTimer:
        def side(function: Answer) -> Callable[[int], float]:
            return lambda number: target.trial(
                function, np.random.default_rng([self._seed, number])
            )

        baseline = target.baseline or self._exercise.starter
        timer = PairedTimer(side(baseline), side(self._answer))
        return self._timers.setdefault((target.trial, baseline), timer)


def _outcome(criterion: Criterion, finding: Finding | None) -> Outcome:
    return Outcome(criterion.name, "not met" if finding else "met", finding)
