"""Small changes to a function's source, each of which might make a right answer wrong."""

import ast
import copy
from collections import Counter

STAGES = {
    "apply", "batch", "bucket_by_sequence_length", "cache", "filter", "flat_map", "interleave",
    "map", "padded_batch", "prefetch", "ragged_batch", "rebatch", "repeat", "shard", "shuffle",
    "skip", "take", "unbatch", "window", "with_options",
}  # fmt: skip
_COMPARISONS = {ast.Lt: ast.LtE, ast.Gt: ast.GtE, ast.Eq: ast.NotEq}
_COMPARISONS |= {new: old for old, new in _COMPARISONS.items()}
_DTYPES = {"float32": "float64", "float64": "float32", "int32": "int64", "int64": "int32"}
_DTYPES["uint8"] = "int32"
# The flag that a stage can be given, and how many positional arguments come before it.
_FLAGS = {
    "batch": ("drop_remainder", True, 1),
    "shuffle": ("reshuffle_each_iteration", False, 2),
    "map": ("deterministic", False, 2),
}


def _stage(node):
    is_method = isinstance(node, ast.Call) and isinstance(node.func, ast.Attribute)
    return node.func.attr if is_method and node.func.attr in STAGES else None


def _call(node, receiver="it"):
    return f"{receiver}.{node.func.attr}({', '.join(map(ast.unparse, node.args + node.keywords))})"


def _changed(node, **fields):
    node = copy.copy(node)
    vars(node).update(fields)
    return node


def _on(stage, receiver):
    return _changed(stage, func=_changed(stage.func, value=receiver))


def _feeding(stage, tree):
    """The stage just before this one, in the same chain or in the last assignment above it."""
    source = stage.func.value
    if isinstance(source, ast.Name):
        above = [
            node
            for node in ast.walk(tree)
            if isinstance(node, ast.Assign)
            and ast.unparse(node.targets[0]) == source.id
            and node.end_lineno < stage.lineno
        ]
        source = max(above, key=lambda node: node.lineno).value if above else None
    return source if _stage(source) else None


def _stage_edits(node, tree):
    name = node.func.attr
    yield "drop", name, {node: node.func.value}
    yield "repeat", name, {node: _on(node, copy.deepcopy(node))}
    if (earlier := _feeding(node, tree)) and _call(earlier) != _call(node):
        swapped = {node: _on(earlier, node.func.value), earlier: _on(node, earlier.func.value)}
        yield "swap", f"{earlier.func.attr} and {name}", swapped
    size = ast.unparse(node.args[0]) if node.args else None
    sizes = []
    if size and name == "shuffle":
        sizes = [
            ("shrink", "to half", f"({size}) // 2"),
            ("shrink", "to 3/4", f"({size}) * 3 // 4"),
        ]
    elif size and name == "prefetch":
        sizes = [("shrink", "to 1", "1")] * (size != "1")
    elif size and name in ("batch", "padded_batch", "rebatch", "skip", "take", "window"):
        sizes = [("shift", "size + 1", f"({size}) + 1")]
    elif name == "repeat" and not size:
        sizes = [("shrink", "to 100", "100")]
    for kind, how, new in sizes:
        args = [ast.parse(new, mode="eval").body, *node.args[1:]]
        yield kind, f"{name} {how}", {node: _changed(node, args=args)}
    flag, value, before = _FLAGS.get(name, (None, None, 0))
    given = [keyword.arg for keyword in node.keywords]
    matters = name != "map" or len(node.args) == 2 or "num_parallel_calls" in given
    if flag and matters and flag not in given and len(node.args) <= before:
        keywords = [*node.keywords, ast.keyword(flag, ast.Constant(value))]
        yield "flag", f"{name} {flag}={value}", {node: _changed(node, keywords=keywords)}


def _edits(node, tree):
    """`(kind, what, {old node: new node})`."""
    if _stage(node):
        yield from _stage_edits(node, tree)
    elif isinstance(node, ast.Constant) and isinstance(node.value, bool):
        yield "flag", f"{node.value} to {not node.value}", {node: ast.Constant(not node.value)}
    elif isinstance(node, ast.Constant) and isinstance(value := node.value, int | float):
        for new in (value + 1, value - 1) if isinstance(value, int) else (value * 0.8 or 0.1,):
            number = ast.parse(f"({new!r})", mode="eval").body
            yield "shift", f"{value} to {round(new, 12)}", {node: number}
    elif isinstance(node, ast.Compare) and (other := _COMPARISONS.get(type(node.ops[0]))):
        what = f"{type(node.ops[0]).__name__} to {other.__name__}"
        yield "compare", what, {node: _changed(node, ops=[other(), *node.ops[1:]])}
    elif isinstance(node, ast.Attribute) and (dtype := _DTYPES.get(node.attr)):
        yield "dtype", f"{node.attr} to {dtype}", {node: _changed(node, attr=dtype)}


def _edited(node, changes):
    if isinstance(node, list):
        return [_edited(item, changes) for item in node]
    if not isinstance(node, ast.AST):
        return node
    fields = ast.iter_fields(node := changes.get(node, node))
    return _changed(node, **{name: _edited(value, changes) for name, value in fields})


def mutations(source):
    """`(kind, name, source)` of each. A name's number counts its like, from the top down."""
    tree, times, seen = ast.parse(source), Counter(), set()
    seen.add(ast.unparse(tree))
    nodes = [node for node in ast.walk(tree) if isinstance(node, ast.expr)]
    for node in sorted(nodes, key=lambda node: (node.end_lineno, node.end_col_offset)):
        for kind, what, changes in _edits(node, tree):
            times[name := f"{kind} {what}"] += 1
            if (mutated := ast.unparse(_edited(tree, changes))) not in seen:
                seen.add(mutated)
                yield kind, name + f" #{times[name]}" * (times[name] > 1), mutated
