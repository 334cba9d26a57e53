"""Whatever a release let its users rely on is still there. It may have grown, and nothing else."""

import ast
import json
import subprocess
import sys
import tomllib
import zipfile

import pytest

import tfdata_course as course
from tests.released import public

RECORDS = {
    release.name: tomllib.loads((release / "interface.toml").read_text("utf-8"))
    for release in public.RELEASES
}
IMPORTING = ("exported", "notebooks", "instructors")


@pytest.fixture(params=RECORDS)
def record(request):
    return RECORDS[request.param]


def parameters(signature):
    """The positional ones as `(name, kind)`, and the default of each one by name."""
    parsed = ast.parse(f"def f{signature}: ...").body[0].args
    positional = [(each.arg, "only") for each in parsed.posonlyargs]
    positional += [(each.arg, "or keyword") for each in parsed.args]
    defaults = [None] * (len(positional) - len(parsed.defaults)) + parsed.defaults
    every = [*parsed.posonlyargs, *parsed.args, *parsed.kwonlyargs]
    by_name = {
        each.arg: ast.unparse(default) if default else None
        for each, default in zip(every, defaults + parsed.kw_defaults, strict=True)
    }
    if parsed.vararg:
        positional.append(("*", "any number"))
    return positional, by_name | {"**": "{}"} if parsed.kwarg else by_name


def still_serves(released, today):
    """Whether every call that worked still works, and means the same."""
    if not (released.startswith("(") and today.startswith("(")):
        return released == today
    (old_order, old), (new_order, new) = parameters(released), parameters(today)
    return (
        new_order[: len(old_order)] == old_order
        and all(name in new and default in (None, new[name]) for name, default in old.items())
        and all(default is not None for name, default in new.items() if name not in old)
    )


@pytest.mark.parametrize(
    ("today", "serves"),
    [
        ("(a, b=1, *, c=2)", True),
        ("(a, b=1, d=None, *, e=3, c=2)", True),
        ("(a=0, b=1, c=2, **more)", True),
        ("(a, *, c=2)", False),
        ("(x, b=1, *, c=2)", False),
        ("(b=1, a=0, *, c=2)", False),
        ("(a, d=None, b=1, *, c=2)", False),
        ("(a, b=1, *, c=2, d)", False),
        ("(a, b, *, c=2)", False),
        ("(a, b=5, *, c=2)", False),
        ("(a, *, b=1, c=2)", False),
        ("(a, /, b=1, *, c=2)", False),
        ("module", False),
    ],
)
def test_a_signature_may_only_grow(today, serves):
    assert still_serves("(a, b=1, *, c=2)", today) == serves


def test_there_is_a_release():
    assert RECORDS


@pytest.mark.parametrize("section", IMPORTING)
def test_names_are_imported_and_called_as_before(record, section):
    broken = []
    for statement, expressions in record[section].items():
        for expression, released in expressions.items():
            try:
                exec(statement, names := {})
                today = public.describe(eval(expression, names))
            except (ImportError, AttributeError) as error:
                today = repr(error)
            if not still_serves(released, today):
                broken.append(f"{statement}: {expression} was {released}, and is {today}")
    assert not broken, "\n".join(broken)


def test_exported_names_are_listed(record):
    (names,) = record["exported"].values()
    assert {name.removeprefix("course.") for name in names} <= set(course.__all__)


@pytest.mark.slow
def test_each_import_works_when_it_comes_first(record):
    """An import can work only because another has run, and in this process many have."""
    code = """
import json, sys
import tensorflow

finders = list(sys.meta_path)
for statement, expressions in json.load(sys.stdin):
    sys.meta_path[:] = finders
    for name in [name for name in sys.modules if name.split(".")[0] == "tfdata_course"]:
        del sys.modules[name]
    print(statement)
    exec("\\n".join([statement, *expressions]), {})
"""
    imports = json.dumps([each for section in IMPORTING for each in record[section].items()])
    command = [sys.executable, "-c", code]
    done = subprocess.run(command, input=imports, capture_output=True, text=True)
    assert done.returncode == 0, f"{done.stdout.splitlines()[-1:]}\n{done.stderr[-2000:]}"


def test_results_keep_their_attributes(record):
    evaluate, broken = public.evaluator(record["notebooks"]), []
    for line, attributes in record["results"].items():
        value = evaluate(line)
        for name, released in attributes.items():
            if not hasattr(value, name):
                broken.append(f"{line}: {name} is gone")
            elif released != "present":
                today = public.describe(getattr(value, name))
                if not still_serves(released, today):
                    broken.append(f"{line}: {name} was {released}, and is {today}")
    assert not broken, "\n".join(broken)


def accepts_as_before(released, today):
    return (
        all(today.get(key) == released.get(key) for key in ("name", "takes_value"))
        and ("default" not in released or today.get("default") == released["default"])
        and (released.get("required") or not today.get("required"))
        and (today.get("many") or not released.get("many"))
    )


def test_commands_keep_their_arguments_and_flags(record):
    commands, broken = public.commands(), []
    for command, released in record["commands"].items():
        if (today := commands.get(command)) is None:
            broken.append(f"{command} is gone")
            continue
        for key in released | today:
            if key not in released:
                if today[key].get("required"):
                    broken.append(f"{command}: {key} is new and required")
            elif key not in today or not accepts_as_before(released[key], today[key]):
                broken.append(f"{command}: {key} was {released[key]}, and is {today.get(key)}")
    assert not broken, "\n".join(broken)


def test_exercises_keep_their_chapter_points_and_starter(record, tmp_path):
    """The parameters cannot grow either: saved answers are called with them."""
    released, today = record["course"]["exercises"], public.exercises(tmp_path / "work")
    assert {id_: today.get(id_) for id_ in released} == released
    checked = [id_ for id_, about in released.items() if "starter" in about]
    assert [id_ for id_ in course.exercise_ids() if id_ in released] == checked


@pytest.mark.parametrize("release", public.RELEASES, ids=lambda release: release.name)
def test_a_class_configuration_is_still_read(release, tmp_path):
    """A setting that nothing reads is ignored in silence. One that is read refuses nonsense."""
    with zipfile.ZipFile(release / "class.zip") as archive:
        archive.extractall(tmp_path)
    config = tmp_path / "class" / "nbgrader_config.py"
    original = config.read_text("utf-8")
    for setting in RECORDS[release.name]["class"]["config"]["settings"]:
        config.write_text(f"{original}\n{setting} = 'nonsense'\n", "utf-8")
        said = public.run("class", "summary", inside=config.parent, status=2)
        assert setting.rpartition(".")[2] in said


def test_environment_variables_keep_their_meaning(tmp_path, monkeypatch):
    assert ".shuffle(" in course.solution("shuffle_after_batch")
    monkeypatch.setenv("TFDATA_COURSE_GRADED", "1")  # as a class's notebooks do
    assert ".shuffle(" not in course.solution("shuffle_after_batch")
    monkeypatch.setenv("TFDATA_COURSE_CACHE", str(tmp_path))
    assert str(tmp_path) in public.run("clear-cache")
