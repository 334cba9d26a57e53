"""Writes a release's interface.toml: python -m tests.released.record_interface NAME"""

import ast
import json
import re
import sys
import tempfile
from collections import defaultdict
from pathlib import Path

import tfdata_course as course
from tests.released import public

SOURCE = Path(course.__file__).parents[2]
# docs/architecture.md promises all of these modules to instructors, not only what the guide shows.
WHOLE_MODULES = ["from tfdata_course.measure import reading"]
# What the notebooks and the docs use of our objects. It cannot be read off their text.
RESULTS = {
    "result = course.check('shuffle_after_batch', lambda *arguments: None)": (
        "id status score max_score findings"
    ),
    "statuses = course.progress()": "__getitem__ items",
    "report = course.diagnose(batches.take(0))": "findings unexamined all_checks_ran effects",
    "finding = report.findings[0]": "code severity stage message fix",
    "fault = course.Fault('code', 'title', why='why', look='look')": "found",
    "profiled = course.profile(batches, step, seconds=1)": (
        "bottleneck advice throughput first_element_seconds wait_share timeline stages notes"
    ),
    "stage = profiled.stages[0]": (
        "label seconds elements busy parallelism allowed tuned tuning buffered_bytes rewrites"
    ),
    "comparison = course.compare({'plain': lambda: batches}, rounds=2)": "__getitem__ items",
    "entry = comparison['plain']": "first later",
    "first = entry.first": "seconds speedup samples",
    "later = entry.later": "seconds speedup samples",
    "seconds = first.seconds": "value low high",
    "speedup = later.speedup": "value low high",
    "log = CallLog()": "call spans __len__",
    "storage = SlowStorage(0.01, 8)": "read take_requests",
    "slow = SlowStage(0.001)": "__call__",
    "watched = watch(batches.map(slow), step, slow)": "seconds waiting_share loads steps waits",
    "training = train(batches, 1)": "losses accuracies",
}


def _ours(module):
    return module.partition(".")[0] == "tfdata_course"


def _uses(code):
    """`(import statement, expression)` for each name of ours that one file's code reaches."""
    nodes, bound = list(ast.walk(ast.parse(code))), {}
    for node in nodes:
        for alias in node.names if isinstance(node, ast.Import | ast.ImportFrom) else ():
            if isinstance(node, ast.ImportFrom) and _ours(node.module):
                statement = f"from {node.module} import {alias.name}"
                bound[alias.asname or alias.name] = statement, alias.name
            elif isinstance(node, ast.Import) and _ours(alias.name):
                name = alias.asname or alias.name
                bound[name] = f"import {ast.unparse(alias)}", name
    yield from bound.values()
    for node in nodes:
        if isinstance(node, ast.Attribute) and ast.unparse(node.value) in bound:
            statement, name = bound[ast.unparse(node.value)]
            yield statement, f"{name}.{node.attr}"
        elif isinstance(node, ast.Constant) and re.fullmatch(
            r"tfdata_course(\.\w+)+", str(node.value)
        ):
            module, _, name = node.value.rpartition(".")
            yield f"from {module} import {name}", name


def _described(uses):
    found = defaultdict(dict)
    for statement, expression in sorted(set(uses)):
        exec(statement, names := {})
        found[statement][expression] = public.describe(eval(expression, names))
    return found


def _notebook_uses():
    for folder in ("notebooks", "exercises", "solutions"):
        for path in SOURCE.glob(f"{folder}/*.ipynb"):
            cells = [c for c in public.read_json(path)["cells"] if c["cell_type"] == "code"]
            yield from _uses("\n".join("".join(cell["source"]) for cell in cells))


def guide_code():
    return re.findall(r"(?s)```python\n(.*?)```", (SOURCE / "docs/own-exercises.md").read_text())


def _instructor_uses(configs):
    for code in (*configs, *guide_code()):
        yield from _uses(code)
    for statement in WHOLE_MODULES:
        exec(statement, names := {})
        module = names[short := statement.split()[-1]]
        for name, value in vars(module).items():
            if name[0] != "_" and callable(value) and value.__module__ == module.__name__:
                yield statement, f"{short}.{name}"


def _results(imports):
    evaluate, found = public.evaluator(imports), {}
    for line, attributes in RESULTS.items():
        value, found[line] = evaluate(line), {}
        for name in attributes.split():
            member = getattr(value, name)
            is_ours = _ours(getattr(member, "__module__", None) or "") and callable(member)
            found[line][name] = public.describe(member) if is_ours else "present"
    return found


def record(scratch):
    public.run("class", "init", scratch / "class", "--chapter", 1)
    configs = [path.read_text() for path in scratch.glob("class/**/nbgrader_config.py")]
    notebooks = _described(_notebook_uses())
    exported = [("import tfdata_course as course", f"course.{name}") for name in course.__all__]
    return {
        "exported": _described(exported),
        "notebooks": notebooks,
        "instructors": _described(_instructor_uses(configs)),
        "results": _results(notebooks),
        "commands": public.commands(),
        "class": {"config": {"settings": re.findall(r"(?m)^(c\.Grading\.\w+)", "".join(configs))}},
        "course": {"exercises": public.exercises(scratch / "work")},
    }


def _key(text):
    return text if re.fullmatch(r"[\w-]+", text) else json.dumps(text)


def _value(value):
    if isinstance(value, dict):
        return "{ " + ", ".join(f"{key} = {_value(each)}" for key, each in value.items()) + " }"
    return json.dumps(value)


def main(name):
    path = public.HERE / name / "interface.toml"
    if path.exists():
        sys.exit(f"{path} exists, and a release's record is never rewritten.")
    course.setup()
    lines = [f"# What release {name} lets its users rely on. Generated; never edit it."]
    with tempfile.TemporaryDirectory() as scratch, public.own_home(scratch):
        for section, tables in record(Path(scratch)).items():
            for title, table in tables.items():
                lines += ["", f"[{section}.{_key(title)}]"]
                lines += [f"{_key(key)} = {_value(value)}" for key, value in table.items()]
    path.parent.mkdir(exist_ok=True)
    path.write_text("\n".join(lines) + "\n")


if __name__ == "__main__":
    main(*sys.argv[1:])
