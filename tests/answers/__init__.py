"""The answer bank: right and wrong answers to every exercise, one module for each chapter."""

from collections.abc import Callable
from dataclasses import dataclass
from importlib import import_module
from pathlib import Path

from tfdata_course import catalog
from tfdata_course.chapters import reference_answer


@dataclass(frozen=True)
class Known:
    exercise: str
    function: Callable
    status: str
    code: str | None  # the finding that a wrong answer must get
    module: str

    def __str__(self):
        return f"{self.exercise}-{self.function.__name__}"


_bank = []


def _collector(exercise, status, code=None):
    def collect(function):
        _bank.append(Known(exercise, function, status, code, function.__module__))
        return function

    return collect


def right(exercise):
    return _collector(exercise, "passed")


def wrong(exercise, code):
    """It gives wrong data."""
    return _collector(exercise, "failed", code)


def wasteful(exercise, code):
    """It gives the right data, but misses a speed or memory target."""
    return _collector(exercise, "partial", code)


def spoiled(exercise, *spoilers, code=None):
    """Wrong answers made from the reference answer, by the functions in `spoilers.py`."""
    module = f"{__name__}.c{catalog.entries()[exercise].chapter}"
    for spoil in spoilers:
        _bank.append(Known(exercise, _spoil(exercise, spoil), "failed", code or spoil.code, module))


def _spoil(exercise, spoil):
    def answer(*arguments):
        returned = reference_answer(exercise)(*arguments)
        if isinstance(returned, tuple):
            return spoil(returned[0]), *returned[1:]
        return spoil(returned)

    answer.__name__ = spoil.__name__
    return answer


def answers_of(chapter):
    module = import_module(f"{__name__}.c{chapter}")
    return [known for known in _bank if known.module == module.__name__]


def chapters_with_answers():
    return sorted(path.stem[1:] for path in Path(__file__).parent.glob("c[0-9]*.py"))
