"""A running record of an iterator's performance model.

TensorFlow forgets a node when its iterator ends, which happens at every file of an `interleave`
and every epoch of a `repeat`. So the model is read over and over, and each node's last state kept.
"""

import threading
import time
from dataclasses import dataclass, field

import tensorflow as tf

from tfdata_course.measure.internals import model

_SHORTEST_PAUSE, _LONGEST_PAUSE = 0.002, 0.04


@dataclass
class Record:
    node: model.Node
    inputs: dict[int, "Record"] = field(default_factory=dict)
    peak_bytes: int = 0
    seconds_starting: float = 0.0  # for how long it was seen before it gave anything
    parallelism: list[tuple[float, int]] = field(default_factory=list)  # (when, calls allowed)

    @property
    def children(self) -> list["Record"]:
        """In the order in which they were made."""
        return [self.inputs[key] for key in sorted(self.inputs)]

    def update(self, node: model.Node, now: float, since_last: float) -> None:
        self.node = node
        self.peak_bytes = max(self.peak_bytes, node.buffered_bytes)
        if not node.elements:
            self.seconds_starting += since_last
        if node.parallelism and node.parallelism not in [n for _, n in self.parallelism[-1:]]:
            self.parallelism.append((now, node.parallelism))
        for child in node.inputs:
            self.inputs.setdefault(child.id, Record(child)).update(child, now, since_last)


class Ledger:
    """Reads the model from a thread of its own, so that it also sees into a long pull."""

    def __init__(self) -> None:
        self.root: Record | None = None
        self._iterator: tf.data.Iterator | None = None
        self._started = self._read_at = time.perf_counter()
        self._lock, self._closed = threading.Lock(), threading.Event()
        threading.Thread(target=self._keep_reading, daemon=True).start()

    def watch(self, iterator: tf.data.Iterator) -> None:
        self._started = self._read_at = time.perf_counter()
        self._iterator = iterator
        self._read()

    def close(self) -> None:
        """Take a last reading, and let go of the iterator."""
        self._closed.set()
        self._read()
        with self._lock:
            self._iterator = None

    def _keep_reading(self) -> None:
        pause = _SHORTEST_PAUSE
        while not self._closed.wait(pause):
            self._read()
            age = time.perf_counter() - self._started
            pause = min(max(age / 30, _SHORTEST_PAUSE), _LONGEST_PAUSE)

    def _read(self) -> None:
        with self._lock:
            if self._iterator is None:
                return
            try:
                node = model.read_model(self._iterator)
            except (*model.MISSING, tf.errors.OpError):
                self._iterator = None
                return
            now = time.perf_counter()
            if node:
                self.root = self.root or Record(node)
                self.root.update(node, now - self._started, now - self._read_at)
            self._read_at = now
