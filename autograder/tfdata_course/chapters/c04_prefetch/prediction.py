"""Predicting when each step ends, from the times of the parts and the buffer's depth."""

import itertools
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from tfdata_course.diagnosis.findings import Fault, Finding
from tfdata_course.grading.exercise import Answer, Criterion, Exercise, Rng
from tfdata_course.grading.pictures import Timeline
from tfdata_course.measure import reading
from tfdata_course.simulation import schedule

_SERIAL_MISPREDICTED = Fault(
    "serial-mispredicted",
    "The prediction is wrong with no buffer.",
    why="",
    look="With `depth=0`, what has to finish before a load can start?",
)
_OVERLAP_MISPREDICTED = Fault(
    "overlap-mispredicted",
    "The prediction is wrong for a buffer that never fills.",
    why="",
    look="A step has two things to wait for. Which are they, for the first step and the rest?",
)
_DEPTH_MISPREDICTED = Fault(
    "depth-mispredicted",
    "The prediction is wrong once the buffer fills.",
    why="A full buffer stops the loader, which loses the lead that it needs for a slow batch.",
    look="Which batch has to leave the buffer before this one may be loaded, and when does it?",
)


def step_ends(load_times: list[int], step_times: list[int], depth: int) -> list[int]:
    raise NotImplementedError


@dataclass(frozen=True)
class _Prediction:
    load_times: list[int]
    step_times: list[int]
    depth: int
    ends: np.ndarray


def _predict(answer: Answer, loads: list[int], steps: list[int], depth: int) -> _Prediction:
    returned = answer(list(loads), list(steps), depth)
    try:
        ends = np.asarray(returned, float)
    except (TypeError, ValueError):
        ends = np.empty(0)
    if ends.shape != (len(steps),):
        raise reading.Unusable(f"It should return a list of {len(steps)} times, one for each step.")
    return _Prediction(loads, steps, depth, ends)


def _schedules(answer: Answer, rng: Rng) -> Iterator[_Prediction]:
    # Small cases come first, so that the first mistake is one to work through by hand.
    for depth in (0, 9):
        yield _predict(answer, [2, 2, 2], [3, 3, 3], depth)
        yield _predict(answer, [4, 1, 6], [2, 3, 2], depth)
    for depth in (1, 2):
        yield _predict(answer, [1, 1, 1, 1, 9], [3, 3, 3, 3, 3], depth)
    for depth in range(14):
        yield _predict(answer, [4], [3], depth)
        # Each place in the buffer changes the last step's end, whatever the seed.
        yield _predict(answer, [1] * (depth + 2) + [400], [20] * (depth + 3), depth)
    for depth, count in itertools.product([0, 1, 2, 3, 4, 7, 50], [2, 3, 4, 5, 8, 12, 12, 40]):
        usual = rng.integers(1, rng.choice([2, 9]), count)
        loads = np.where(rng.random(count) < 0.25, rng.integers(9, 30, count), usual)
        yield _predict(answer, loads.tolist(), rng.integers(2, 8, count).tolist(), depth)


def _mispredicted(seen: _Prediction) -> Finding | None:
    _, steps = schedule(seen.load_times, seen.step_times, seen.depth)
    due = [end for _, end in steps]
    if np.allclose(seen.ends, due):
        return None
    fault = _OVERLAP_MISPREDICTED if seen.depth >= len(due) else _DEPTH_MISPREDICTED
    expected, got = (", ".join(f"{end:g}" for end in ends) for ends in (due, seen.ends))
    return (fault if seen.depth else _SERIAL_MISPREDICTED).found(
        f"`step_ends({seen.load_times}, {seen.step_times}, {seen.depth})` should give "
        f"`[{expected}]`, and gave `[{got}]`."
    )


def _against_the_schedule(seen: _Prediction) -> Timeline:
    loads, steps = schedule(seen.load_times, seen.step_times, seen.depth)
    ends = np.nan_to_num(seen.ends, posinf=0, neginf=0)
    yours = [(end - length, end) for end, length in zip(ends, seen.step_times, strict=True)]
    tracks = {"load": loads, "step": steps, "your steps": yours}
    return Timeline(
        f"The schedule at depth {seen.depth}, and where your prediction puts the steps.",
        {name: [(a / 1000, b / 1000) for a, b in spans] for name, spans in tracks.items()},
        steps=["step", "your steps"],
    )


PREDICT_STEPS = Exercise(
    id="predict_steps",
    title="Predict the timeline",
    starter=step_ends,
    workload=_schedules,
    correctness=[Criterion("Every step ends when you say it will", _mispredicted)],
    picture=_against_the_schedule,
    points=3,
    hints=[
        "Go through the batches in order. For each, work out when its load starts, and from that "
        "when its step starts. Both are the later of two earlier moments.",
        "Keep a list of when each step started. Batch `i` needs the place in the buffer that batch "
        "`i - depth` had, and that comes free when the model takes it, not when it finishes it.",
        "Load `i` starts at `max(end of load i-1, start of step i-depth)`, and step `i` at "
        "`max(end of load i, end of step i-1)`. At depth 0, load `i` starts at the end of "
        "step `i-1`. A moment of a batch before the first counts as 0.",
    ],
    explanation="Those two maxima are all of `prefetch`. One makes the model wait for "
    "data; the other makes the loader wait for room, and is where depth comes in. "
    "Feed your function measured times to size a buffer without training anything.",
)
