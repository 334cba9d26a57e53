"""The stopping rule: when paired timings are enough for a verdict.

Where the clock and the counted evidence agree, a 95% interval settles it. The clock overrules the
evidence, in either direction, only at odds of a million to one.
"""

import math
from collections.abc import Callable, Sequence

from tfdata_course.diagnosis.findings import Fault, Finding
from tfdata_course.grading.exercise import SpeedTarget
from tfdata_course.grading.result import Outcome, State, Timing
from tfdata_course.measure import guard, machine
from tfdata_course.measure.ratios import ratio_interval
from tfdata_course.measure.timing import PairedTimer

MIN_PAIRS = 2
_ENOUGH_PAIRS = 3  # for a mean without an interval, or for giving up
MAX_PAIRS = 40
BUDGET_SECONDS = 14.0
# One in a million over all the looks that a check can take.
_OVERRULE_TAIL = 1e-6 / MAX_PAIRS

TOO_SLOW = Fault(
    "too-slow",
    "The data is right, but it comes too slowly.",
    why="The model waits for every batch that is late.",
    look="Try `course.profile` on your pipeline to see where its time goes.",
    severity="warning",
)
TIMING_UNCLEAR = Fault(
    "timing-unclear",
    "The speed could not be judged.",
    why="Your data is right, and the points for speed are held, not lost.",
    look="Close other busy programs and run the check again; `tfdata-course doctor` can tell more.",
    severity="info",
)


def decide(
    ratios: Sequence[float], threshold: float, evidence_against: bool, busy: Callable[[], bool]
) -> State:
    if len(ratios) < MIN_PAIRS:
        return "undecided"
    likely, certain = ratio_interval(ratios), ratio_interval(ratios, _OVERRULE_TAIL)
    if evidence_against:
        if (likely.value if len(ratios) >= _ENOUGH_PAIRS else likely.high) < threshold:
            return "not met"
        return "met" if certain.low > threshold else "undecided"
    if likely.low > threshold:
        return "met"
    # Load squeezes a real speed-up towards 1, so on a busy machine only half of it is demanded.
    if certain.high < math.sqrt(threshold) or (certain.high < threshold and not busy()):
        return "not met"
    return "undecided"


def judge(target: SpeedTarget, timer: PairedTimer, evidence: Finding | None) -> Outcome:
    if obstacle := _obstacle(target):
        return Outcome(target.name, "undecided", TIMING_UNCLEAR.found(obstacle))

    was_busy = False

    def busy() -> bool:
        nonlocal was_busy
        was_busy = was_busy or machine.measure_load().busy
        return was_busy

    while (state := decide(timer.ratios, target.speedup, bool(evidence), busy)) == "undecided":
        pairs = len(timer.ratios)
        next_would_end_at = timer.seconds_spent * (pairs + 1) / max(pairs, 1)
        if pairs >= MAX_PAIRS or (pairs >= _ENOUGH_PAIRS and next_would_end_at > BUDGET_SECONDS):
            break
        timer.sample()

    interval = ratio_interval(timer.ratios)
    timing = Timing(interval.value, interval.low, interval.high, target.speedup, len(timer.ratios))
    measured = f"It ran {timing.ratio:.1f}× as fast as the baseline, and needs {target.speedup:g}×."
    findings = {
        "not met": evidence or TOO_SLOW.found(measured),
        "undecided": TIMING_UNCLEAR.found(f"{measured} The timings vary too much to be sure."),
    }
    return Outcome(target.name, state, findings.get(state), timing)


def _obstacle(target: SpeedTarget) -> str | None:
    if guard.runaway_is_still_running():
        return "Code from an earlier check is still running. Restart the kernel."
    if machine.cores() < target.min_cores:
        return f"This target needs {target.min_cores} cores, and the kernel has {machine.cores()}."
    return None
