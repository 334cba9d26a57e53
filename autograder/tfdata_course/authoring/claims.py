"""What a lesson's prose says of its results, as assertions in its source.

A cell tagged `facts` or `claims` runs when the lesson is built, and is left out of the notebook.
Each `assert` in it quotes, as its message, the words that it stands behind. A fact is the same in
every run; a claim rests on a clock or on chance.
"""

import ast
import hashlib
from dataclasses import asdict, dataclass
from numbers import Real
from typing import Any

from IPython import get_ipython
from IPython.display import display
from nbformat import NotebookNode

MIME_TYPE = "application/vnd.tfdata-course.claim+json"
_KINDS = ("facts", "claims")
_own_names: dict[str, Any] = {}  # that these cells have bound, in this kernel


@dataclass(frozen=True)
class Verdict:
    kind: str
    words: str
    test: str
    held: bool
    values: list[float]  # of what was compared, constants apart

    def __str__(self) -> str:
        values = ", ".join(f"{value:.3g}" for value in self.values)
        return f'"{self.words}" needs {self.test}' + f", and the values were {values}" * bool(
            values
        )


def last_shown() -> Any:
    """For assertions: the latest value that a cell ended with, such as a profile."""
    results = get_ipython().user_ns["Out"]
    return results[max(results)]


def kind_of(cell: NotebookNode) -> str | None:
    return next((tag for tag in cell.metadata.get("tags", []) if tag in _KINDS), None)


def digest(notebook: NotebookNode) -> str:
    """Saved with a lesson, to tell whether its outputs met today's assertions."""
    sources = [ast.unparse(ast.parse(cell.source)) for cell in notebook.cells if kind_of(cell)]
    return hashlib.sha256("\n".join(sources).encode()).hexdigest()[:10]


def unquoted(notebook: NotebookNode) -> list[str]:
    """The assertions whose words are not in the prose."""
    prose = " ".join(cell.source for cell in notebook.cells if cell.cell_type == "markdown")
    prose = " ".join(prose.replace("*", "").split())
    return [
        ast.unparse(node)
        for cell in filter(kind_of, notebook.cells)
        for node in ast.parse(cell.source).body
        if isinstance(node, ast.Assert) and not (node.msg and ast.literal_eval(node.msg) in prose)
    ]


class _NoteOperands(ast.NodeTransformer):
    def visit_Compare(self, node: ast.Compare) -> ast.Compare:
        def noted(operand: ast.expr) -> ast.expr:
            if isinstance(operand, ast.Constant):
                return operand
            return ast.Call(ast.Name("_note", ast.Load()), [operand], [])

        return ast.Compare(noted(node.left), node.ops, [*map(noted, node.comparators)])


def judge(kind: str, source: str, lesson_names: dict[str, Any]) -> list[Verdict]:
    """Run a cell to its end, whatever fails, without rebinding any of the lesson's names."""
    values: list[float] = []

    def note(value: object) -> object:
        if isinstance(value, Real):
            values.append(float(value))
        return value

    names, verdicts = {**_own_names, **lesson_names, "_note": note}, []
    for node in ast.parse(source).body:
        if isinstance(node, ast.Assert) and node.msg:
            test = ast.unparse(node.test)
            values.clear()
            held = bool(eval(ast.unparse(_NoteOperands().visit(node.test)), names))
            verdicts.append(Verdict(kind, ast.literal_eval(node.msg), test, held, list(values)))
        else:
            exec(ast.unparse(node), names)
    _own_names.update({name: names[name] for name in names.keys() - lesson_names.keys()})
    return verdicts


def publish(kind: str, source: str, lesson_names: dict[str, Any]) -> None:
    for verdict in judge(kind, source, lesson_names):
        display({MIME_TYPE: asdict(verdict)}, raw=True)


def kernel_code(cell: NotebookNode) -> str:
    """What a kernel runs in the cell's place."""
    module = f"__import__({__name__!r}, fromlist=['publish'])"
    return f"{module}.publish({kind_of(cell)!r}, {cell.source!r}, globals())"
