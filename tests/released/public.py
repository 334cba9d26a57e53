"""The course as its users reach it. Nothing in this folder imports a module of the package by name:
the only paths used are those in a release's record."""

import ast
import contextlib
import csv
import inspect
import json
import os
import re
from importlib.metadata import entry_points
from pathlib import Path
from unittest import mock

import typer
from typer.testing import CliRunner

HERE = Path(__file__).parent
RELEASES = sorted(path.parent for path in HERE.glob("*/interface.toml"))
RECORD_TYPE = "application/vnd.tfdata-course.result+json"
SEED = "7"


def _app():
    return entry_points(group="console_scripts")["tfdata-course"].load()


def run(*words, inside=".", status=0):
    """What `tfdata-course` prints."""
    with contextlib.chdir(inside), mock.patch.dict(os.environ, COLUMNS="200"):
        result = CliRunner().invoke(_app(), list(map(str, words)), catch_exceptions=False)
    assert result.exit_code == status, result.output
    return result.output


def export(folder, layout):
    run("class", "export", "--format", layout, "--to", "exported.csv", inside=folder)
    with (folder / "exported.csv").open(encoding="utf-8-sig", newline="") as file:
        return list(csv.DictReader(file))


def read_json(path):
    return json.loads(path.read_bytes())


def graded_cells(path):
    cells = [cell for cell in read_json(path)["cells"] if "nbgrader" in cell["metadata"]]
    return {cell["metadata"]["nbgrader"]["grade_id"]: cell for cell in cells}


def check_records(notebook):
    outputs = [output for cell in notebook["cells"] for output in cell.get("outputs", [])]
    return [out["data"][RECORD_TYPE] for out in outputs if RECORD_TYPE in out.get("data", {})]


def marks(folder):
    """Every score and comment, read as Formgrader reads them."""
    found = {}
    with gradebook(folder) as book:
        for submission in (s for assignment in book.assignments for s in assignment.submissions):
            (notebook,) = submission.notebooks
            found[submission.student_id] = {
                "automatic": {grade.name: grade.auto_score for grade in notebook.grades},
                "manual": {grade.name: grade.manual_score for grade in notebook.grades},
                "comments": {comment.name: comment.manual_comment for comment in notebook.comments},
            }
    return found


def gradebook(folder):
    from nbgrader.api import Gradebook

    return Gradebook(f"sqlite:///{folder / 'gradebook.db'}", folder.name)


class _Named(str):
    """A default that has no literal, such as a function."""

    __repr__ = str.__str__


def describe(value):
    """A callable's parameters, or else the kind of value."""
    if inspect.ismodule(value):
        return "module"
    if inspect.isclass(value) and issubclass(value, Exception):
        return "exception"
    if not callable(value):
        return "path" if isinstance(value, Path) else type(value).__name__
    parameters = []
    for parameter in inspect.signature(value).parameters.values():
        default = parameter.default
        if default is not parameter.empty:
            try:
                ast.literal_eval(repr(default))
            except (SyntaxError, ValueError):
                default = _Named(getattr(default, "__name__", type(default).__name__))
        parameters.append(parameter.replace(annotation=parameter.empty, default=default))
    return str(inspect.Signature(parameters))


def commands(command=None, words=()):
    """For each command, its arguments by position and its flags by spelling."""
    command = command or typer.main.get_command(_app())
    found = {}
    for name, child in getattr(command, "commands", {}).items():
        found |= commands(child, (*words, name))
    if hasattr(command, "commands"):
        return found
    arguments = [each for each in command.params if each.param_type_name == "argument"]
    for each in command.params:
        default = each.default.name if isinstance(each.default, Path) else each.default
        about = {"required": each.required, "many": each.multiple or each.nargs == -1}
        about = {key: value for key, value in about.items() if value}
        if isinstance(default, str | int | float):
            about["default"] = default
        if each in arguments:
            found[f"argument {arguments.index(each) + 1}"] = {"name": each.name, **about}
        else:
            about["takes_value"] = not each.is_flag
            found |= dict.fromkeys([*each.opts, *each.secondary_opts], about)
    return {" ".join(words): found}


def exercises(folder):
    """The exercises and written questions that a learner gets in a new working folder."""
    run("lab", folder, "--copy-only")
    found = {}
    for path in sorted(folder.glob("exercises/*.ipynb")):
        cells = graded_cells(path)
        for id_, cell in cells.items():
            if not cell["metadata"]["nbgrader"]["solution"]:
                continue
            check = cells.get(f"{id_}-check", cell)
            found[id_] = {"chapter": path.stem, "points": check["metadata"]["nbgrader"]["points"]}
            if check is not cell:
                name = re.search(r'check\("\w+", (\w+)\)', "".join(check["source"]))[1]
                body = ast.parse("".join(cell["source"])).body
                (starter,) = (node for node in body if getattr(node, "name", "") == name)
                found[id_]["starter"] = f"{name}({ast.unparse(starter.args)})"
    return found


def evaluator(imports):
    """Runs the assignments in a record's `results`. Each can use the names set before it."""
    import tensorflow as tf

    pairs = tf.data.Dataset.from_tensor_slices((tf.zeros([8, 28, 28]), tf.range(8, dtype="int64")))
    names = {"tf": tf, "batches": pairs.batch(2), "step": lambda batch: None}
    for statement in imports:
        exec(statement, names)

    def evaluate(line):
        name, _, expression = line.partition(" = ")
        names[name] = eval(expression, names)
        return names[name]

    return evaluate


def own_home(folder):
    """Keeps a script away from the progress of whoever runs it."""
    return mock.patch.dict(os.environ, TFDATA_COURSE_HOME=str(folder), TFDATA_COURSE_SEED=SEED)
