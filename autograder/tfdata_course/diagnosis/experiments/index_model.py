"""A pipeline's own shuffles, cuts, caches and batches, run on indices in place of its examples.

Indices are quick to read and keep their identity through augmentation, so whole epochs of a
large pipeline can be followed. Data longer than `_MOST` is modelled to scale.
"""

import math
from collections.abc import Sequence

import tensorflow as tf

from tfdata_course.diagnosis.experiments.budget import NotExamined
from tfdata_course.diagnosis.experiments.copy_reader import CopyReader, Dataset
from tfdata_course.diagnosis.experiments.samples import Sample
from tfdata_course.measure import layout
from tfdata_course.measure.internals import copying
from tfdata_course.measure.stages import Stage

_MOST = 20_000
_GROUP = 32


class IndexModel:
    """`ends` are modelled together, sharing whatever stages the originals share.

    `repeat` is left out unless `repeating`. Shuffle buffers keep their size unless
    `buffers_to_scale`. The input of each stage in `marked` gives new numbers on every pass.
    """

    def __init__(
        self,
        reader: CopyReader,
        ends: Sequence[Stage],
        *,
        repeating: bool = False,
        buffers_to_scale: bool = False,
        marked: Sequence[Stage] = (),
    ) -> None:
        self._reader, self._ends = reader, ends
        self._repeating, self._buffers_to_scale, self._marked = repeating, buffers_to_scale, marked
        self._models: dict[object, Dataset] = {}
        self.exact = True  # so far, the numbers have moved just as the examples would

    @property
    def note(self) -> str:
        """For the end of a sentence whose figures are the model's, and not the data's own."""
        return "" if self.exact else " (in a scale model of the pipeline)"

    def real_size(self, stage: Stage) -> int:
        """The number of examples at the origin; if it is unknown, one that outlasts every cut."""
        origin = layout.chain(stage)[-1]
        count = self._reader.count(origin)
        if count.exact and count.value < math.inf:
            return int(count.value)
        self.exact = False
        stages = [stage for end in self._ends for stage in layout.chain(end)[:-1]]
        cuts = layout.named(stages, "take", "skip")
        sizes = [2 * layout.batch_size(cut) * cut.arguments["count"] for cut in cuts]
        return max([int(min(count.value, _MOST)), *sizes])

    def size(self, stage: Stage) -> int:
        return min(self.real_size(stage), _MOST)

    def _dataset(self, stage: Stage) -> Dataset:
        *stages, origin = layout.chain(stage)
        scale = self.size(stage) / max(self.real_size(stage), 1)
        self.exact &= scale == 1 and not layout.named(stages, *layout.FILTERS)
        dataset = self._origin(origin, self.size(stage))
        for step in reversed(stages):
            if (step, origin) not in self._models:
                self._models[step, origin] = self._step(step, dataset, scale)
            dataset = self._models[step, origin]
        return dataset

    def epoch(self, stage: Stage, limit: int = 3 * _MOST) -> list[list[int]]:
        """The numbers of one pass, in batches, up to about `limit` of them."""
        return [batch for (batch,) in self.zipped_epoch([stage], limit)]

    def replays(self, cache: Stage) -> bool:
        """Whether a `marked` cache is full: only then do two passes start alike."""
        start = self._dataset(cache).take(1)
        return self._reader.run(start).rows == self._reader.run(start).rows

    def zipped_epoch(self, stages: Sequence[Stage], limit: int) -> list[tuple[list[int], ...]]:
        """One pass of several stages at once, as `zip` reads them."""
        with tf.device("CPU:0"):
            models = [self._dataset(stage) for stage in stages]
            batched = [m if m.element_spec.shape.rank else m.batch(_GROUP) for m in models]
            gap = tf.constant(-1, tf.int64)
            dataset = Dataset.zip(tuple(batched)).padded_batch(64, padding_values=gap)
        batches: list[tuple[list[int], ...]] = []
        read = 0

        def keep(blocks: tuple[tf.Tensor, ...]) -> None:
            nonlocal read
            for rows in zip(*(block.numpy() for block in blocks), strict=True):
                batches.append(tuple(row[row != -1].tolist() for row in rows))
                read += len(batches[-1][0])

        sample = self._reader.budget.read(dataset, Sample(False), lambda _: read > limit, keep)
        if not sample.ended and read <= limit:
            raise NotExamined(sample.error or "there was too little time to follow an epoch")
        return batches

    def _origin(self, origin: Stage, size: int) -> Dataset:
        """Numbers in order, or shuffled by the last `shuffle` that reorders the real origin."""
        reshufflers = [stage for stage in layout.live(origin)[:-1] if layout.reshuffles(stage)]
        key = (reshufflers[-1] if reshufflers else origin, size)
        if key not in self._models:
            numbers = Dataset.range(size)
            if reshufflers:
                self.exact = False
                changes = {"buffer_size": max(size, 1)}
                numbers = copying.restaged("shuffle", key[0].dataset, [numbers], numbers, **changes)
            self._models[key] = numbers
        return self._models[key]

    def _step(self, stage: Stage, given: Dataset, scale: float) -> Dataset:
        name, arguments = stage.name, stage.arguments
        if name in layout.BATCHES:
            size = arguments["batch_size"] if scale == 1 else min(arguments["batch_size"], 1024)
            return given.batch(min(size, 3 * _MOST), bool(arguments["drop_remainder"]))
        if name in layout.CACHES:
            return (_fresh_numbers(given) if stage in self._marked else given).cache()
        if name == "shuffle":
            wanted = arguments["buffer_size"] if arguments["buffer_size"] > 0 else math.inf
            size = math.ceil(min(wanted * (scale if self._buffers_to_scale else 1), 3 * _MOST))
            return copying.restaged(name, stage.dataset, [given], given, buffer_size=size)
        if name in ("take", "skip"):
            count = arguments["count"]
            return getattr(given, name)(math.ceil(count * scale) if count > 0 else count)
        if name == "shard":
            return given.shard(arguments["num_shards"], arguments["index"])
        if name == "repeat" and self._repeating:
            return given.repeat(arguments["count"])
        return given


def _fresh_numbers(given: Dataset) -> Dataset:
    """As many elements as `given` has, which differ on every pass."""
    numbers = copying.random_numbers(1, 2)
    batched = numbers.batch(1) if given.element_spec.shape.rank else numbers
    return batched.take(given.cardinality())
