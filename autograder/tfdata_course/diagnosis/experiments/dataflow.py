"""Where the random draws in a mapped function get their seeds, and which outputs they reach."""

import itertools
import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

from tfdata_course.measure.internals import graph
from tfdata_course.measure.stages import Stage

RANDOM_OP = re.compile(
    r"(Stateless)?(Random(?!Dataset|IndexShuffle|Get)|(Parameterized)?TruncatedNormal"
    r"|Multinomial|SampleDistortedBoundingBox|Shuffle$)"
)
_STATEFUL_OP = re.compile(r"ReadVariable|ResourceGather|Rng|Stateful(?!Part)|.*PyFunc|Timestamp")
_SHAPE_OPS = ("Shape", "ShapeN", "Size", "Rank")
_PRODUCT_OP = re.compile(r".*MatMul|Einsum|Conv")
_unique = itertools.count()


@dataclass(frozen=True)
class _Value:
    """A tensor in the function. Two with the same `key` are worked out in the same way."""

    key: int
    parts: frozenset[int] = frozenset()  # the parts of the input element that it depends on
    stateful: bool = False
    draws: frozenset["Draw"] = frozenset()
    ops: frozenset[str] = frozenset()


@dataclass(frozen=True, eq=False)
class Draw:
    op: str
    seed: int  # equal for two draws that share a seed
    seed_parts: frozenset[int]  # the parts of the input element that seed it
    stateful: bool  # it gives a new value on each call, whatever the element
    conditional: bool

    @property
    def constant(self) -> bool:
        return not self.stateful and not self.seed_parts


class Dataflow:
    """Follows a stage's function into the functions, branches and loops that it calls."""

    def __init__(self, stage: Stage) -> None:
        definition, inputs, outputs = graph.traced_function(stage.dataset)
        self._library = {item.signature.name: item for item in definition.library.function}
        self._weights: set[Draw] = set()
        given = {name: _Value(hash(name), frozenset({index})) for index, name in enumerate(inputs)}
        self.outputs = self._follow(definition.node, given, outputs, conditional=False)

    @property
    def draws(self) -> set[Draw]:
        """Those that reach an output, other than as the weights of a fixed projection."""
        return {draw for output in self.outputs for draw in output.draws} - self._weights

    @property
    def seed_parts(self) -> set[int]:
        return {part for draw in self.draws if not draw.stateful for part in draw.seed_parts}

    def _follow(
        self, nodes: Sequence[Any], given: dict[str, _Value], wanted: list[str], conditional: bool
    ) -> list[_Value]:
        known: dict[str, Any] = dict(given)

        def value(reference: str) -> _Value:
            name, _, port = reference.partition(":")
            found = known.get(name) or _Value(next(_unique), stateful=True)
            if isinstance(found, list):
                return found[int(port.rpartition(":")[2] or 0)]
            return found if port in ("", "0") else replace(found, key=hash((found.key, port)))

        for node in nodes:
            if node.name not in given:
                inputs = [value(name) for name in node.input if not name.startswith("^")]
                known[node.name] = self._evaluate(node, inputs, conditional)
        return [value(reference) for reference in wanted]

    def _call(self, name: str, inputs: list[_Value], conditional: bool) -> list[_Value]:
        function = self._library[name]
        names = [argument.name for argument in function.signature.input_arg]
        wanted = [function.ret[argument.name] for argument in function.signature.output_arg]
        given = dict(zip(names, inputs, strict=True))
        return self._follow(function.node_def, given, wanted, conditional)

    def _evaluate(self, node: Any, inputs: list[_Value], conditional: bool) -> Any:
        op, attr = node.op, node.attr
        if op.endswith("PartitionedCall"):
            return self._call(attr["f"].func.name, inputs, conditional)
        if op in ("If", "StatelessIf", "Case", "StatelessCase"):
            branches = (
                attr["branches"].list.func
                if op.endswith("Case")
                else [attr["then_branch"].func, attr["else_branch"].func]
            )
            results = [self._call(branch.name, inputs[1:], True) for branch in branches]
            return [_joined(op, [inputs[0], *outputs]) for outputs in zip(*results, strict=True)]
        if op in ("While", "StatelessWhile"):
            # Any loop variable may come to depend on any other.
            mixed = _joined(op, inputs)
            looped = [replace(mixed, key=next(_unique)) for _ in inputs]
            return _joined(op, self._call(attr["body"].func.name, looped, True))
        if op == "Identity":
            return inputs[0]
        settings = [attr[name].SerializeToString() for name in sorted(attr) if name[0] != "_"]
        result = _joined(op, inputs, *settings, node.name if op == "Placeholder" else "")
        if op in _SHAPE_OPS:
            return _Value(result.key)
        if _PRODUCT_OP.match(op):
            self._weights |= {draw for draw in result.draws if draw.constant}
        if _STATEFUL_OP.match(op):
            return replace(result, key=next(_unique), stateful=True)
        # Whole random integers are how `tf.random.split` makes seeds.
        if RANDOM_OP.match(op) and "FullInt" not in op:
            draw = _draw(node, inputs, conditional)
            key = next(_unique) if draw.stateful else result.key
            return replace(result, key=key, stateful=draw.stateful, draws=frozenset({draw}))
        return result


def _draw(node: Any, inputs: list[_Value], conditional: bool) -> Draw:
    if node.op.startswith("Stateless"):
        seed = inputs[3 if "BoundingBox" in node.op else 1]
        return Draw(node.op, seed.key, seed.parts, seed.stateful, conditional)
    seeds = tuple(node.attr[name].i for name in ("seed", "seed2") if name in node.attr)
    return Draw(
        node.op, hash(seeds) if any(seeds) else next(_unique), frozenset(), True, conditional
    )


def _joined(op: str, inputs: Sequence[_Value], *settings: Any) -> _Value:
    return _Value(
        hash((op, *settings, *(value.key for value in inputs))),
        frozenset().union(*(value.parts for value in inputs)),
        any(value.stateful for value in inputs),
        frozenset().union(*(value.draws for value in inputs)),
        frozenset({op}).union(*(value.ops for value in inputs)),
    )
