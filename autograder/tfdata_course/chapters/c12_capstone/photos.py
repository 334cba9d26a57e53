"""JPEG photos on simulated slow storage, and recognising them after someone's own decoding."""

import functools
import threading
import time
from dataclasses import dataclass, replace

import numpy as np
import tensorflow as tf
from PIL import Image

from tfdata_course import data
from tfdata_course.grading.exercise import Rng
from tfdata_course.grading.tracking import STRANGER, Examples, Origin, Run
from tfdata_course.measure import guard, reading
from tfdata_course.measure.probes import CallLog, Span, on_host

LIBRARY_SIZE = 320
SHRUNK, CROPPED = 64, 56
NETWORK_SECONDS, DISK_SECONDS = 0.0125, 0.022

_OFFSETS = np.arange(SHRUNK - CROPPED + 1)
_PROBES = np.arange(1, CROPPED, 6)  # the rows and columns at which two images are compared


@dataclass(frozen=True)
class _Library:
    jpegs: list[bytes]  # sorted by subject
    subjects: np.ndarray
    shrunk: np.ndarray


@functools.cache
def _library() -> _Library:
    guard.checkpoint("writing the check's photos")
    files = sorted(data.photo_crops(LIBRARY_SIZE).glob("*/*.jpg"))
    guard.checkpoint()
    shrunk = []
    for file in files:
        with Image.open(file) as photo:
            shrunk.append(np.asarray(photo.reduce(photo.width // SHRUNK)))
    subjects = [data.PHOTO_CLASSES.index(file.parent.name) for file in files]
    return _Library([file.read_bytes() for file in files], np.array(subjects), np.array(shrunk))


class Bucket:
    """`count` photos, sorted by subject, under names that only `read` can open.

    A file's first read waits for the network, alongside any others. Later reads queue for one disk.
    """

    def __init__(self, rng: Rng, count: int, *, slow: bool) -> None:
        library = _library()
        chosen = np.sort(rng.choice(LIBRARY_SIZE, count, replace=False))
        self.subjects, self.shrunk = library.subjects[chosen], library.shrunk[chosen]
        self.labels = rng.choice(1_000_000, count, replace=False)
        self.paths = [f"photos/{label:06}.jpg" for label in self.labels]
        self.slow = slow
        self._jpegs = [library.jpegs[index] for index in chosen]
        self._positions = {path.encode(): index for index, path in enumerate(self.paths)}
        self._fetched: set[int] = set()
        self._disk = threading.Lock()
        self._log = CallLog()
        self._order: list[int] = []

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
        self._order.append(photo)
        if self.slow and photo in self._fetched:
            with self._disk, self._log.call():
                time.sleep(DISK_SECONDS)
        else:
            with self._log.call():
                time.sleep(NETWORK_SECONDS * self.slow)
        self._fetched.add(photo)
        return self._jpegs[photo]

    def take_reads(self) -> tuple[list[int], list[Span]]:
        """The photos asked for since the last call, in order, and when reads were under way."""
        reads = self._order, self._log.spans
        self._order, self._log.spans = [], []
        return reads


@dataclass(frozen=True)
class Matches:
    """For each image, the crop and flip of its photo that it is most like."""

    top: np.ndarray
    left: np.ndarray
    flip: np.ndarray
    error: np.ndarray  # mean absolute difference, with pixels from 0 to 1


def match(images: np.ndarray, photos: np.ndarray) -> Matches:
    """Compare each image with every crop and flip of the shrunk photo in the same position."""
    rows = _OFFSETS[:, None] + _PROBES
    columns = _OFFSETS[:, None, None] + np.stack([_PROBES, CROPPED - 1 - _PROBES])
    # Axes: image, top, left, flip, row, column. Green alone is enough to find the place.
    candidates = photos[..., 1][:, rows[:, None, None, :, None], columns[:, :, None, :]]
    probed = images[:, _PROBES[:, None], _PROBES] * np.float32(255)
    distances = np.abs(candidates - probed[:, None, None, None, :, :, 1]).sum((-2, -1))
    best = distances.reshape(len(images), -1).argmin(1)
    top, left, flip = np.unravel_index(best, distances.shape[1:])
    each = np.arange(len(images))[:, None, None]
    due = photos[each, rows[top][:, :, None], columns[left, flip][:, None, :]]
    return Matches(top, left, flip, np.abs(due - probed).mean((1, 2, 3)) / 255)


def follow(bucket: Bucket, dataset: tf.data.Dataset, batch_size: int) -> Run:
    """Two epochs. An image is known by its label, and the photos' subjects are the classes.

    Its facts: the `bucket`, each epoch's `reads`, and `matches` if each label came once in both.
    """
    examples = Examples(np.array([path.encode() for path in bucket.paths], object), bucket.subjects)
    positions = {label: index for index, label in enumerate(bucket.labels.tolist())}
    epochs, reads = [], []
    for _ in range(2):
        epoch = examples.read(dataset)
        for image in map(np.asarray, epoch.features):
            if image.shape != (CROPPED, CROPPED, 3) or image.dtype != np.float32:
                raise reading.Unusable(
                    f"Each image should be float32 of shape ({CROPPED}, {CROPPED}, 3). "
                    f"Yours are {image.dtype} of shape {image.shape}."
                )
        ids = [positions.get(label, STRANGER) for label in epoch.labels.tolist()]
        order, spans = bucket.take_reads()
        reads.append(order)
        origins, subjects = list(map(Origin, ids)), bucket.subjects[ids]
        epochs.append(replace(epoch, origins=origins, labels=subjects, calls={"read": spans}))
    complete = all(sorted(epoch.ids) == list(range(len(examples))) for epoch in epochs)
    matches = [match(np.array(e.features), bucket.shrunk[e.ids]) for e in epochs if complete]
    return examples.run(epochs, batch_size, dataset, bucket=bucket, reads=reads, matches=matches)
