"""JPEG files on simulated slow storage, and following them through a pipeline."""

import threading
import time
from dataclasses import replace

import numpy as np
import tensorflow as tf

from tfdata_course.chapters.c12_capstone.libraries import CROPPED, Library
from tfdata_course.grading.exercise import Rng
from tfdata_course.grading.tracking import STRANGER, Epoch, Examples, Origin, Run
from tfdata_course.measure import reading
from tfdata_course.measure.probes import CallLog, Span, on_host

# Tracing and starting a pipeline takes up to 0.4 s, which the starter's waits have to dwarf.
NETWORK_SECONDS, DISK_SECONDS = 0.016, 0.11
# With one disk, no pair of waits lets both overlap alone and a cache alone clear their tiers well.
DISKS = 2


class Bucket:
    """`count` photos, sorted by subject, under names that only `read` can open.

    A file's first read waits for the network, alongside any others. Later reads queue for a disk.
    """

    def __init__(self, rng: Rng, library: Library, count: int, *, slow: bool) -> None:
        chosen = np.sort(rng.choice(len(library.jpegs), count, replace=False))
        self.subjects, self.shrunk = library.subjects[chosen], library.shrunk[chosen]
        self.labels = rng.choice(np.arange(1, 1_000_000), count, replace=False)
        self.labels[rng.integers(count)] = 0
        self.paths = [f"photos/{label:06}.jpg" for label in self.labels]
        self.match, self.slow = library.match, slow
        self.reads: list[int] = []  # the photos asked for since `take_reads`, in order
        self._jpegs = [library.jpegs[index] for index in chosen]
        self._positions = {path.encode(): index for index, path in enumerate(self.paths)}
        self._fetched: set[int] = set()
        self._disks = threading.Semaphore(DISKS)
        self._log = CallLog()

    def arguments(self) -> tuple[list[str], np.ndarray, object]:
        """`paths, labels, read`, as an answer takes them."""

        @tf.autograph.experimental.do_not_convert
        def read(path: tf.Tensor) -> tf.Tensor:
            path = tf.convert_to_tensor(path)
            if path.shape.rank:
                raise ValueError(f"`read` takes one path, but was given shape {path.shape}")
            return tf.ensure_shape(on_host(self._read, [path], tf.string), [])

        return list(self.paths), self.labels.copy(), read

    def _read(self, path: bytes | np.ndarray) -> bytes:
        photo = self._positions[np.asarray(path, object).item()]
        self.reads.append(photo)
        if self.slow and photo in self._fetched:
            with self._disks, self._log.call():
                time.sleep(DISK_SECONDS)
        elif self.slow:
            with self._log.call():
                time.sleep(NETWORK_SECONDS)
        self._fetched.add(photo)
        return self._jpegs[photo]

    def take_reads(self) -> tuple[list[int], list[Span]]:
        """The photos asked for since the last call, and when slow reads were under way."""
        reads = self.reads, self._log.spans
        self.reads, self._log.spans = [], []
        return reads


def _require_types(epoch: Epoch) -> None:
    for image in map(np.asarray, epoch.features):
        if image.shape != (CROPPED, CROPPED, 3) or image.dtype != np.float32:
            raise reading.Unusable(
                f"Each image should be float32 of shape ({CROPPED}, {CROPPED}, 3). "
                f"Yours are {image.dtype} of shape {image.shape}."
            )
    if epoch.features and epoch.labels.dtype.kind not in "iu":
        raise reading.Unusable(f"The labels should be integers. Yours are {epoch.labels.dtype}.")


def follow(bucket: Bucket, dataset: tf.data.Dataset, batch_size: int, passes: int) -> Run:
    """An image is known by its label, and the photos' subjects are the classes.

    Its facts: the `bucket`, each epoch's `reads`, and `matches` if each label came once in all.
    """
    examples = Examples(np.array([path.encode() for path in bucket.paths], object), bucket.subjects)
    positions = {label: index for index, label in enumerate(bucket.labels.tolist())}
    epochs, reads = [], []
    for _ in range(passes):
        _require_types(epoch := examples.read(dataset))
        ids = [positions.get(label, STRANGER) for label in epoch.labels.tolist()]
        order, spans = bucket.take_reads()
        reads.append(order)
        origins, subjects = list(map(Origin, ids)), bucket.subjects[ids]
        epochs.append(replace(epoch, origins=origins, labels=subjects, calls={"read": spans}))
    complete = all(sorted(epoch.ids) == list(range(len(examples))) for epoch in epochs)
    matches = [bucket.match(np.array(e.features), bucket.shrunk[e.ids]) for e in epochs if complete]
    return examples.run(epochs, batch_size, dataset, bucket=bucket, reads=reads, matches=matches)
