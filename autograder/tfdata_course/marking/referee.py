"""Runs the checks inside a kernel, out of reach of the notebook's names and IPython's hooks."""

import contextlib
import importlib
import inspect
import json
import os
import re
import sys
from importlib import import_module
from pathlib import Path
from types import ModuleType
from typing import Any

from IPython.core.inputtransformer2 import TransformerManager

from tfdata_course.marking.seal import Seal

REQUEST, REPORT = "referee_request", "referee_report"
GRADER = ("tfdata_course.grading.runner", "tfdata_course.display.figures")
_VARIABLES = ("NBGRADER_EXECUTION", "TFDATA_COURSE_SEED")


class Referee:
    """Made after the set-up cell has run, and before any of the learner's code."""

    def __init__(self, names: dict[str, Any], exercise_ids: list[str], session: Any) -> None:
        self._names = names
        self._modules = {name: value for name, value in names.items() if inspect.ismodule(value)}
        self._course = self._modules.get("course") or import_module("tfdata_course")
        self._check = self._course.check
        self._variables = {name: os.environ[name] for name in _VARIABLES if name in os.environ}

        lookups = {}
        if "tensorflow" in sys.modules:
            from tfdata_course.api.exercises import find_exercise

            for name in GRADER:
                import_module(name)
            for id_ in exercise_ids:
                with contextlib.suppress(KeyError):  # its check will say so
                    find_exercise(id_)
                    lookups[id_] = find_exercise
        own = list(filter(_is_beside_the_notebook, self._modules.values()))
        _keep_loaded(own)
        self._seal = Seal(own)
        self._seal.watch("messages", lambda: _messengers(session))
        self._seal.watch("exercises", lambda: {id_: find(id_) for id_, find in lookups.items()})

    def answer(self, source: str) -> dict[str, Any]:
        """Runs a check's cell, if one is given, and reports on the grader's state."""
        records: list[dict[str, Any]] = []

        def check(*arguments: Any, **keywords: Any) -> Any:
            result = self._check(*arguments, **keywords)
            records.append(result.record())
            return result

        course = ModuleType("course")
        vars(course).update(check=check, __getattr__=lambda name: getattr(self._course, name))
        # A name that is not followed by a dot is the learner's: an answer may share its module's.
        modules = {n: m for n, m in self._modules.items() if re.search(rf"\b{n}\.", source)}
        given = {**self._names, **modules, "course": course}
        names, error = dict(given), None
        os.environ.update(self._variables)
        try:
            exec(TransformerManager().transform_cell(source), names)
        except BaseException as raised:
            error = [type(raised).__name__, str(raised)]
        self._names.update({k: v for k, v in names.items() if given.get(k) is not v})
        return {"records": records, "error": error, "changed": self._seal.changed()}


def _is_beside_the_notebook(module: Any) -> bool:
    """An instructor's own exercises are."""
    return Path(vars(module).get("__file__") or "/").absolute().parent == Path.cwd()


def _keep_loaded(own: list[ModuleType]) -> None:
    """Reloading the course is an honest habit, which would break the seal."""
    reload, package = importlib.reload, __name__.partition(".")[0]

    def others_only(module: ModuleType) -> ModuleType:
        is_sealed = module in own or module.__name__.partition(".")[0] == package
        return module if is_sealed else reload(module)

    importlib.reload = others_only


def _messengers(session: Any) -> dict[str, Any]:
    """What a report passes through as it leaves the kernel."""
    steps = {f"json.{name}": vars(json.JSONEncoder)[name] for name in ("encode", "iterencode")}
    steps.update({name: inspect.getattr_static(session, name) for name in ("send", "serialize")})
    return {**steps, "json.dumps": json.dumps, "pack": session.pack}
