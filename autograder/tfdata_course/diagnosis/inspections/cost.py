"""Right data that takes more time or memory than it needs."""

import math
from collections.abc import Iterator

import tensorflow as tf
from rich import filesize

from tfdata_course.diagnosis import memory, work
from tfdata_course.diagnosis.experiments.budget import NotExamined
from tfdata_course.diagnosis.experiments.rehearsal import GLANCE_ROWS
from tfdata_course.diagnosis.experiments.stand_ins import StandIns
from tfdata_course.diagnosis.experiments.subject import Subject
from tfdata_course.diagnosis.findings import Finding
from tfdata_course.measure import layout
from tfdata_course.measure.internals import graph
from tfdata_course.measure.stages import Stage

_AVOIDABLE_BYTES = 100 * 2**20  # when shuffling earlier would hold `_INFLATION` times less
_INFLATION = 8
_EXCESSIVE_BYTES = 2**30
_TINY_BYTES = 4096
_PLUMBING_OPS = frozenset(
    """Placeholder Const Identity NoOp Reshape ExpandDims Squeeze StridedSlice Pack Unpack ConcatV2
    Shape EnsureShape PartitionedCall StatefulPartitionedCall ReadVariableOp""".split()  # noqa: SIM905
)
# Each does to a batch what it does to one example.
_BATCHABLE_OPS = frozenset(
    """Abs Add AddV2 Cast Ceil ClipByValue Cos DecodeCSV DecodeRaw Div DivNoNan Equal Exp Floor
    FloorDiv FloorMod Greater GreaterEqual Less LessEqual Log Log1p LogicalAnd LogicalNot LogicalOr
    LookupTableFindV2 Maximum Minimum Mul Neg NotEqual OneHot ParseExample ParseExampleV2
    ParseSingleExample Pow RealDiv Relu Round Rsqrt Select SelectV2 Sigmoid Sign Sin Sqrt Square
    StringLower StringToHashBucketFast StringToNumber Sub Tanh""".split()  # noqa: SIM905
)


def _bytes(count: float) -> str:
    return filesize.decimal(round(count))


def cached_repeats(subject: Subject) -> Iterator[Finding]:
    for cache in layout.named(subject.stages, *layout.CACHES):
        before = [stage for stages in layout.spines(cache) for stage in stages]
        repeat = next(filter(layout.repeats, before), None)
        if cache.inputs[0].length == math.inf:
            evidence = "Its input never ends, so it grows until the memory or the disk is full."
            yield from subject.at(cache, memory.CACHE_AFTER_REPEAT.found(evidence))
        elif repeat and repeat.arguments["count"] > 1:
            between = before[: before.index(repeat)]
            if not layout.named(between, "take") and not set(between) & set(subject.maybe_random):
                evidence = f"It holds {repeat.arguments['count']:,} copies of every example."
                finding = memory.CACHE_AFTER_REPEAT.found(evidence, severity="warning")
                yield from subject.at(cache, finding)


def unfinished_caches(subject: Subject) -> Iterator[Finding]:
    sides = [side for side in (subject, subject.partner) if side]
    for cache in layout.named(subject.stages, "cache"):
        if not layout.freezes(cache) or layout.is_cache_on_file(cache):
            continue
        takes = [layout.named(side.after(cache), "take") for side in sides if cache in side.stages]
        if not all(takes) or (subject.is_validation and len(takes) > 1):
            continue  # some reader goes on to the end
        ends = [found[0] for found in takes]
        if any(layout.named(layout.downstream(cache, end), *layout.FILTERS) for end in ends):
            continue
        if any(cache not in layout.spine(end)[:-1] for end in ends):
            continue
        stand_ins = StandIns(
            subject.rehearsal, ends, repeating=True, buffers_to_scale=True, marked=[cache]
        )
        for end in ends:
            stand_ins.epoch(end)
        if not stand_ins.replays(cache):
            finding = work.PARTIAL_CACHE.found(
                f"`{layout.call(ends[0])}` stops before the cache's input does; after a whole "
                "epoch, the stages before the cache ran again."
            )
            yield from subject.at(cache, finding)


def large_buffers(subject: Subject) -> Iterator[Finding]:
    rehearsal = subject.rehearsal
    for shuffle in layout.named(subject.stages, "shuffle"):
        before = layout.spine(shuffle)
        while before[-1].name == "unbatch":
            before += layout.spine(before[-1].inputs[0])
        before = [stage for stage in before if stage in layout.live(shuffle)]
        if before[-1].name == "cache" and not layout.cache_prefix(before[-1]):
            before.pop()
            if not layout.named(before, "map"):
                continue  # the buffer shares the cache's tensors
            before.append(before[-1].inputs[0])
        source, slots = shuffle.inputs[0], shuffle.arguments["buffer_size"]
        available = source.length if source.length is not None else math.inf
        slots = slots if slots > 0 else rehearsal.count(source).value
        each = rehearsal.glance(source).element_bytes
        if slots * each < _AVOIDABLE_BYTES:
            continue
        smallest = min(_example_bytes(subject, stage) for stage in before[1:])
        held = min(slots, available) * each
        evidence = f"{slots:,} elements of {_bytes(each)} come to {_bytes(slots * each)}"
        if available < slots:
            evidence += f" ({_bytes(held)} with the {available:,} there are now)"
        if smallest * _INFLATION <= _example_bytes(subject, source):
            evidence += f". Earlier in the pipeline an example is {_bytes(smallest)}"
        elif held < _EXCESSIVE_BYTES or source.name == "from_tensor_slices":
            continue
        yield from subject.at(shuffle, memory.SHUFFLE_MEMORY.found(f"{evidence}."))


def _example_bytes(subject: Subject, stage: Stage) -> float:
    sample = subject.rehearsal.glance(stage)
    return sample.total_bytes / len(sample.rows) if sample.rows else math.inf


def python_calls(subject: Subject) -> Iterator[Finding]:
    for stage in layout.named(subject.live, "map", "filter"):
        if not stage.runs_python:
            continue
        if graph.in_debug_mode():
            raise NotExamined("in debug mode every function runs in Python")
        kind = "py_function" if "EagerPyFunc" in stage.ops else "numpy_function"
        unit = "batch" if layout.last_batch(stage) else "example"
        finding = work.PYTHON_IN_MAP.found(f"It runs `tf.{kind}` for every {unit}, in every epoch.")
        yield from subject.at(stage, finding, severity="info" if unit == "batch" else "warning")


def tiny_calls(subject: Subject) -> Iterator[Finding]:
    batch = layout.last_batch(subject.end)
    if batch is None or batch.name != "batch" or batch.arguments["batch_size"] < 8:
        return
    for stage in subject.spine[subject.spine.index(batch) + 1 : -1]:
        if stage not in subject.live or stage.name in layout.FILTERS:
            return
        if stage.name != "map":
            continue
        specs = tf.nest.flatten(stage.inputs[0].dataset.element_spec)
        fixed = all(isinstance(s, tf.TensorSpec) and s.shape.is_fully_defined() for s in specs)
        if not fixed or not stage.ops <= _BATCHABLE_OPS | _PLUMBING_OPS:
            return  # it cannot move past `batch`, so neither can those before it
        if layout.is_built_in(stage) or not stage.ops & _BATCHABLE_OPS:
            continue
        sample = subject.rehearsal.read(stage, rows=GLANCE_ROWS)
        size = max(sample.element_bytes, subject.rehearsal.glance(stage.inputs[0]).element_bytes)
        if size > _TINY_BYTES or len(sample) < 64:
            return
        if finding := work.called_per_example(layout.call(stage), len(sample), len(sample)):
            evidence = f"{finding.evidence[:-1]} of {_bytes(size)}; its ops all work on batches."
            yield from subject.at(stage, finding, evidence=evidence)
