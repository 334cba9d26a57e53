"""Mutants of every right answer, and the recorded reasons why some of them rightly pass."""

import ast
import dataclasses
import functools
import inspect
import sys
import tomllib
import zlib
from collections import Counter
from pathlib import Path

import numpy as np
import tensorflow as tf

from tests.answers import answers_of
from tests.answers.mutation import mutations
from tfdata_course import catalog
from tfdata_course.chapters import exercises_of
from tfdata_course.grading.exercise import Criterion, Exercise
from tfdata_course.grading.runner import run
from tfdata_course.grading.starters import define

PER_ANSWER = 8


@dataclasses.dataclass(frozen=True)
class Mutant:
    exercise: Exercise
    name: str  # the answer's, then the change's
    original: str
    source: str
    function: str
    names: dict

    def __str__(self):
        return f"{self.exercise.id}/{self.name}"

    @property
    def reason(self):
        return reasons().get(str(self))

    def survives(self, seed=None):
        """One that is known to meet the task is spared the clock."""
        exercise = self.exercise
        if self.reason:
            counted = [entry for entry in exercise.efficiency if isinstance(entry, Criterion)]
            exercise = dataclasses.replace(exercise, efficiency=counted)
        try:
            answer = define(self.source, self.function, self.names)
        except Exception:  # a change in a decorator or a default value
            return False
        return run(exercise, answer, seed).status in ("passed", "inconclusive")


@functools.cache
def reasons():
    """survivors/<chapter>.toml has a table for each exercise: `"reason" = [mutants]`."""
    return {
        f"{exercise}/{name}": reason
        for path in (Path(__file__).parent / "survivors").glob("*.toml")
        for exercise, table in tomllib.loads(path.read_text("utf-8")).items()
        for reason, names in table.items()
        for name in names
    }


@functools.cache
def _definitions(module):
    tree = ast.parse(inspect.getsource(sys.modules[module]))
    return {
        node.name: node for node in tree.body if isinstance(node, ast.FunctionDef | ast.ClassDef)
    }


def _with_helpers(known):
    """An answer's source, followed by that of whatever it uses in its module."""
    definitions, used = _definitions(known.module), [known.function.__name__]
    for name in used:
        node = definitions[name]
        node.decorator_list = [d for d in node.decorator_list if ast.unparse(d).startswith("tf.")]
        found = (each.id for each in ast.walk(node) if isinstance(each, ast.Name))
        used += [each for each in dict.fromkeys(found) if each in definitions and each not in used]
    return "\n\n".join(ast.unparse(definitions[name]) for name in used)


def _chosen(answer, source, most):
    """Kinds of change take turns, in an order that depends only on the names."""
    shuffled = sorted(mutations(source), key=lambda m: zlib.crc32(f"{answer}{m[1]}".encode()))
    turns, ranked = Counter(), []
    for kind, name, mutated in shuffled:
        turns[kind] += 1
        ranked.append((turns[kind], name, mutated))
    return [each[1:] for each in sorted(ranked, key=lambda each: each[0])[:most]]


def mutants_of(chapter, per_answer=PER_ANSWER):
    bank = [known for known in answers_of(chapter) if known.status == "passed"]
    for exercise in exercises_of(chapter).values():
        solution = ast.unparse(ast.parse(catalog.entries()[exercise.id].solution))
        answers = [("reference", solution, exercise.starter.__name__, {"np": np, "tf": tf})]
        answers += [
            (function.__name__, _with_helpers(known), function.__name__, function.__globals__)
            for known in bank
            for function in [known.function]
            if known.exercise == exercise.id
        ]
        for answer, source, function, names in answers:
            for name, mutated in _chosen(answer, source, per_answer):
                yield Mutant(exercise, f"{answer}: {name}", source, mutated, function, names)
