"""Turns an answer that raised, ran away or returned nonsense into a finding about its own line."""

import inspect
import linecache
import re
import traceback
from collections.abc import Iterable
from types import CodeType

import tensorflow as tf

from tfdata_course.diagnosis.findings import Fault, Finding
from tfdata_course.measure.guard import Interrupted, Runaway
from tfdata_course.measure.reading import Unusable, error_text

_MAX_MESSAGE = 400
_QUOTED_FRAME = re.compile(r'File "([^"]+)", line (\d+)')
_CELL_FILE = re.compile(r"ipykernel_\d+|ipython-input")

NOT_WRITTEN = Fault(
    "not-written",
    "There is nothing to check yet.",
    why="",
    look="Replace the `raise` line with your code, run that cell, then run this one again.",
)
RAISED = Fault(
    "raised",
    "Your code raised an error.",
    why="",
    look="To see the whole traceback, call your function on a small input in a new cell.",
)
WRONG_TYPE = Fault(
    "wrong-type",
    "Your function's result cannot be checked.",
    why="",
    look="Compare what you return with what the task asks for.",
)
NOT_A_FUNCTION = Fault(
    "not-a-function",
    "The check needs your function itself.",
    why="It calls the function on inputs of its own.",
    look="Pass the function's name, without parentheses.",
)
_RUNAWAYS = {
    "time": Fault(
        "never-ends",
        "Your code did not finish, and was stopped.",
        why="Training would hang at this point.",
        look="Look for a loop with no way out, or a `filter` after `repeat` that passes nothing.",
    ),
    "endless": Fault(
        "endless-dataset",
        "The data never ends.",
        why="This task needs one pass to stop by itself.",
        look="Look for a loop with no way out, or a dataset's `repeat()` with no count.",
    ),
    "oversized": Fault(
        "oversized-stage",
        "The pipeline was not run, because it could take the kernel down.",
        why="",
        look="How many elements does that stage really need?",
    ),
    "memory": Fault(
        "too-much-memory",
        "Your code used too much memory, and was stopped.",
        why="The check's data takes a small fraction of that.",
        look="Look for something that keeps growing: a list, or a `cache` of an endless stream.",
    ),
    "output": Fault(
        "output-flood",
        "Your code printed too much, and was stopped.",
        why="That much output can freeze the notebook.",
        look="Look for a `print` or `tf.print` in a loop or a mapped function.",
    ),
}
UNSTOPPABLE = Fault(
    "restart-the-kernel",
    "Your code did not finish and cannot be stopped: restart the kernel.",
    why="Until you do, it keeps running and timings here cannot be trusted.",
    look="Look for a long `sleep`, a bare `except:` in a loop, or a whole pass over endless data.",
)


def _code_of(answer: object) -> CodeType | None:
    return getattr(inspect.unwrap(answer), "__code__", None) if callable(answer) else None


def after_interrupt(stop: Interrupted, answer: object) -> str:
    place = _place(_code_of(answer), [(frame.filename, frame.lineno or 0) for frame in stop.stack])
    if stop.still_running:
        return f"Your code could not be ended: restart the kernel. {place}".strip()
    return f"Nothing was recorded, and the kernel needs no restart. {place}".strip()


def describe(error: BaseException, answer: object) -> Finding:
    code = _code_of(answer)
    if isinstance(error, Runaway):
        fault = UNSTOPPABLE if error.still_running else _RUNAWAYS[error.cause]
        frames = [(frame.filename, frame.lineno or 0) for frame in error.stack]
        suspects = [error.stage] if error.stage else ["filter", "skip", "repeat"]
        place = _place(code, frames) or _line_calling(code, suspects)
        return fault.found(f"{error} {place}".strip(), stage=error.stage)
    if isinstance(error, Unusable):
        return WRONG_TYPE.found(f"{error} {_last_line(code)}".strip())
    if isinstance(error, NotImplementedError) and not str(error):
        return NOT_WRITTEN.found("")
    frames = [
        (frame.filename, frame.lineno or 0) for frame in traceback.extract_tb(error.__traceback__)
    ]
    # AutoGraph and `py_function` report the frames of a mapped function in the message.
    frames += [(name, int(line)) for name, line in _QUOTED_FRAME.findall(str(error))]
    place = _place(code, frames) or _line_calling(code, ["map"] if _from_a_stage(error) else [])
    return RAISED.found(f"{_summary(error)} {place}".strip())


def _from_a_stage(error: BaseException) -> bool:
    return isinstance(error, tf.errors.OpError) and "{{node " in error.message


def _summary(error: BaseException) -> str:
    text = error_text(error) if isinstance(error, tf.errors.OpError) else str(error)
    if "in user code" in text:  # AutoGraph puts the real message after the frames
        text = re.split(r"\n\n\s+\w+: ", text, maxsplit=1)[-1]
    text = " ".join(text.split())[:_MAX_MESSAGE].rstrip(".")
    return f"`{type(error).__name__}`: {text}." if text else f"`{type(error).__name__}`."


def _quote(code: CodeType, filename: str, number: int) -> str:
    text = linecache.getline(filename, number).strip()
    where = "your cell" if filename == code.co_filename else "another cell"
    if not _CELL_FILE.search(filename):
        where = "your code"
    return f"See line {number} of {where}: `{text}`" if text else f"See line {number} of {where}."


def _place(code: CodeType | None, frames: Iterable[tuple[str, int]]) -> str:
    """The innermost frame that the learner wrote."""
    if code is None:
        return ""
    own = [frame for frame in frames if frame[0] == code.co_filename or _CELL_FILE.search(frame[0])]
    return _quote(code, *own[-1]) if own else ""


def _line_numbers(code: CodeType) -> list[int]:
    return sorted({number for *_, number in code.co_lines() if number})


def _line_calling(code: CodeType | None, methods: Iterable[str]) -> str:
    if code is None:
        return ""
    for method in methods:
        for number in _line_numbers(code):
            if f".{method}(" in linecache.getline(code.co_filename, number):
                return _quote(code, code.co_filename, number)
    return ""


def _last_line(code: CodeType | None) -> str:
    return _quote(code, code.co_filename, _line_numbers(code)[-1]) if code else ""
