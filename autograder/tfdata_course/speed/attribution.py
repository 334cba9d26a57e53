"""Charges the time of TensorFlow's rewritten pipeline to the stages that the user wrote."""

import re
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, field

from tfdata_course.measure.internals import graph
from tfdata_course.measure.stages import Stage
from tfdata_course.speed.ledger import Record

_PLUMBING_OPS = {"Placeholder", "Identity", "NoOp"}
_READERS = ("TFRecordDataset", "TextLineDataset", "FixedLengthRecordDataset", "CsvDataset")
_NO_OPS = {
    "take": ("count", -1),
    "skip": ("count", 0),
    "repeat": ("count", 1),
    "shard": ("num_shards", 1),
    "prefetch": ("buffer_size", 0),
}
_FUSED = {"MapAndBatch": "map_and_batch_fusion", "ShuffleAndRepeat": "shuffle_and_repeat_fusion"}
# Their first input is the stage before; the others are datasets that their function opened.
_OPENERS = ("flatmap", "interleave", "groupbywindow")


@dataclass(eq=False)
class Account:
    """One row of a profile, while it is being added up."""

    method: str
    label: str
    stage: Stage | None = None
    inputs: list["Account"] = field(default_factory=list)
    seconds: float = 0.0
    elements: float = 0.0
    buffered_bytes: int = 0
    parallelism: list[tuple[float, int]] = field(default_factory=list)
    tuned: bool = False
    rewrites: dict[str, None] = field(default_factory=dict)  # an ordered set

    @property
    def runs_python(self) -> bool:
        return self.stage is not None and self.stage.runs_python

    @property
    def keeps_order(self) -> bool:
        return self.stage is None or self.stage.arguments.get("deterministic") != "false"

    @property
    def allowed(self) -> int | None:
        return max((calls for _, calls in self.parallelism), default=None)

    def walk(self) -> Iterator["Account"]:
        """From the sources to this stage."""
        for account in self.inputs:
            yield from account.walk()
        yield self


def attribute(pipeline: Stage, root: Record) -> Account:
    """The last stage's account. `root` is the outermost node of the pipeline's model."""
    last = _open_account(pipeline)
    options = pipeline.dataset.options().experimental_optimization
    fusions = {name for name in ("map", "filter") if getattr(options, f"{name}_fusion")}
    auditor = _Auditor(fusions)
    for record in root.children if root.node.name == "Root" else [root]:
        if record.node.name == "Prefetch" and _after_no_ops(last, record).method != "prefetch":
            last = Account("prefetch", "prefetch", None, [last], rewrites={"inject_prefetch": None})
        auditor.charge(record, last, 1.0)
    last = _without_vanished_helpers(last)
    _number_namesakes(list(last.walk()))
    return last


def _open_account(stage: Stage) -> Account:
    function = graph.python_function(stage.dataset)
    class_name = re.sub(r"V\d$", "", type(stage.dataset).__name__)
    if stage.name in ("with_options", "restructured"):
        return _open_account(stage.inputs[0])
    if class_name in _READERS:
        return Account(class_name, class_name, stage)
    if stage.name == "flat_map" and "from_generator" in getattr(function, "__qualname__", ""):
        return Account("from_generator", "from_generator", stage)
    inputs = [_open_account(each) for each in stage.inputs]
    if stage.name == "directed_interleave":
        inputs[0] = Account("selector", "choice of dataset")
        return Account("sample_from_datasets", "sample_from_datasets", stage, inputs)
    size = stage.arguments.get("batch_size", stage.arguments.get("buffer_size", -1))
    detail = stage.arguments.get("name") or (size if size >= 0 else "")
    if function and not detail:
        named = getattr(function, "func", function)  # inside a `functools.partial`
        detail = getattr(named, "__name__", type(named).__name__).strip("<>")
    method = "source" if stage.name == "variant" else stage.name
    return Account(method, f"{method}({detail})" if detail else method, stage, inputs)


def _without_vanished_helpers(account: Account) -> Account:
    """`unbatch` and others add a map of their own. One that never ran is not worth a row."""
    account.inputs = [_without_vanished_helpers(each) for each in account.inputs]
    if account.stage and "noop_elimination" in account.rewrites:
        module = getattr(graph.python_function(account.stage.dataset), "__module__", "")
        if module.startswith("tensorflow.python.data"):
            return account.inputs[0]
    return account


def _number_namesakes(accounts: list[Account]) -> None:
    totals, seen = Counter(account.label for account in accounts), Counter[str]()
    for account in accounts:
        if totals[account.label] > 1:
            seen[account.label] += 1
            account.label += f" #{seen[account.label]}"


def _kind(record: Record) -> str:
    """A node's name as a method's, without underscores: ParallelMapV2 is a map."""
    name = re.sub(r"^(Legacy)?(Parallel|Finite|Forever|Infinite|Empty)|V\d$", "", record.node.name)
    return {"MapAndBatch": "batch", "ShuffleAndRepeat": "repeat"}.get(name, name.lower())


def _is_identity(stage: Stage | None) -> bool:
    return stage is not None and stage.name == "map" and stage.ops <= _PLUMBING_OPS


def _run_of(account: Account) -> list[Account]:
    """This stage and those of the same method directly before it."""
    same = account.inputs and account.inputs[0].method == account.method
    return [account, *(_run_of(account.inputs[0]) if same else [])]


def _nodes_in_a_row(record: Record, kind: str) -> int:
    if _kind(record) != kind:
        return 0
    return 1 + max((_nodes_in_a_row(child, kind) for child in record.children), default=0)


def _after_no_ops(account: Account, record: Record, taken: int = 0) -> Account:
    """The stage that `record` runs, passing over any that TensorFlow removed."""
    if account.stage is None or not account.inputs:
        return account
    argument, value = _NO_OPS.get(account.method, ("", None))
    idle = argument and account.stage.arguments.get(argument) == value
    if not idle and not _is_identity(account.stage):
        return account
    if len(_run_of(account)) <= _nodes_in_a_row(record, account.method) + taken:
        return account
    account.rewrites["noop_elimination"] = None
    return _after_no_ops(account.inputs[0], record, taken)


@dataclass(frozen=True)
class _Auditor:
    fusions: set[str]  # methods whose neighbours the options allow TensorFlow to merge

    def charge(self, record: Record, account: Account, weight: float) -> None:
        """`weight` makes up for nodes like this one that came and went between two readings."""
        account = self._after_fusions(_after_no_ops(account, record), record)
        name, elements = record.node.name, record.node.elements
        if name in _FUSED and account.inputs:
            account.rewrites[_FUSED[name]] = None
            account.elements += elements * weight
            account = _after_no_ops(account.inputs[0], record, taken=1)
            account.rewrites[_FUSED[name]] = None
            if name == "MapAndBatch":
                elements = sum(child.node.elements for child in record.children)
        account.elements += elements * weight
        _charge_own(record, account, weight)
        if record.node.tuned and _was_written_serial(account):
            account.rewrites["map_parallelization"] = None
        if not account.inputs:
            account.seconds += (_seconds_within(record) - record.node.seconds) * weight
            return
        upstream = record.children
        if _kind(record) in _OPENERS:
            account.seconds += _seconds_opened(record) * weight
            upstream = upstream[:1]
        elif len(upstream) == 1 and re.search(r"Impl$|^Snapshot.", upstream[0].node.name):
            _charge_own(upstream[0], account, weight)  # a cache's reader or writer
            upstream = upstream[0].children if "Reader" not in upstream[0].node.name else []
        unseen = _unseen_epochs(record)
        for index, child in enumerate(upstream):
            source = account.inputs[min(index, len(account.inputs) - 1)]
            self.charge(child, source, weight * (unseen if index else 1.0))

    def _after_fusions(self, account: Account, record: Record) -> Account:
        method = account.method
        while method in self.fusions and len(_run_of(account)) > max(
            _nodes_in_a_row(record, method), 1
        ):
            account.rewrites[f"{method}_fusion"] = None
            account = account.inputs[0]
            account.rewrites[f"{method}_fusion"] = None
        return account


def _was_written_serial(account: Account) -> bool:
    stage = account.stage
    return stage is not None and stage.name == "map" and "num_parallel_calls" not in stage.arguments


def _charge_own(record: Record, account: Account, weight: float) -> None:
    account.seconds += record.node.seconds * weight
    account.buffered_bytes = max(account.buffered_bytes, record.peak_bytes)
    if record.parallelism:
        account.parallelism += record.parallelism
        account.tuned = record.node.tuned
    if not account.inputs:  # a reader's parallelism and buffers are in the nodes inside it
        for child in record.children:
            _charge_own(child, account, 0.0)


def _unseen_epochs(record: Record) -> float:
    """How many later epochs of a `repeat` each one seen stands for. The first may differ."""
    later = sum(child.node.elements for child in record.children[1:])
    if _kind(record) != "repeat" or not later:
        return 1.0
    return max((record.node.elements - record.children[0].node.elements) / later, 1.0)


def _seconds_within(record: Record) -> float:
    """The time of a node and of everything beneath it."""
    if _kind(record) in _OPENERS:
        beneath = _seconds_opened(record) + sum(map(_seconds_within, record.children[:1]))
    else:
        beneath = sum(map(_seconds_within, record.children))
    return record.node.seconds + beneath


def _seconds_opened(record: Record) -> float:
    """The time spent in the datasets that a node opened, estimated from those that were seen."""
    opened = record.children[1:]
    seen = sum(child.node.elements for child in opened)
    scale = max(record.node.elements / seen, 1.0) if seen else 1.0
    # One that is slow to start and then quick is nearly always caught before it has any time.
    starting = sum(child.seconds_starting for child in opened)
    return max(sum(map(_seconds_within, opened)) * scale, starting)
