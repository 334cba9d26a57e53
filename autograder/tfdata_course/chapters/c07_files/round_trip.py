"""Designing a record that holds everything needed to rebuild an example."""

import contextlib
import functools
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import tensorflow as tf
from PIL import Image

from tfdata_course import data
from tfdata_course.diagnosis.findings import Fault, Finding
from tfdata_course.grading import views
from tfdata_course.grading.exercise import Answer, Criterion, Exercise, Rng
from tfdata_course.grading.pictures import Images
from tfdata_course.grading.scratch import scratch_folder, write_records
from tfdata_course.grading.workloads import Dataset, for_each
from tfdata_course.measure import reading

Photo = tuple[np.ndarray, int, str]
_PLACES = ("Zürich", "São Paulo", "Kraków", "東京", "Leeds")
_SHOWN = 6
_DECODING_ERRORS = (
    tf.errors.InvalidArgumentError,
    tf.errors.FailedPreconditionError,
    tf.errors.UnknownError,
)

_BAD_FILE = Fault(
    "bad-record-file",
    "The file is not one `tf.train.Example` for each photo.",
    why="Other programs expect that layout, and `shuffle` and `shard` work record by record.",
    look="What do you hand to `writer.write`, how often, and is the writer closed afterwards?",
)
_NOT_RESTORED = Fault(
    "not-restored",
    "What was read is not what was written.",
    why="Once the originals are gone, whatever the record left out or rounded off is lost.",
    look="Could someone rebuild the photo exactly from your record alone, with its shape and type?",
)
_NOT_FROM_FILE = Fault(
    "not-from-file",
    "The dataset does not follow the file.",
    why="Tomorrow's training job will have the file, and none of today's variables.",
    look="Does the reading half of your function use anything from `photos`?",
)


def round_trip(photos: list[Photo], path: str) -> Dataset:
    # Write one tf.train.Example for each (pixels, label, caption) to `path`.
    # Then return a dataset that reads them back.
    raise NotImplementedError


@dataclass(frozen=True)
class _Trip:
    photos: list[Photo]
    file_problem: str | None
    restored: list[Any]
    swapped_in: list[Photo]  # whose records were in the file for the second reading
    restored_again: list[Any] | None  # None if the second reading raised


@functools.cache
def _thumbnail(name: str) -> np.ndarray:
    with Image.open(data.FILES / "photos" / f"{name}.jpg") as file:
        file.draft("RGB", (96, 96))
        return np.array(file.convert("RGB").resize((96, 96)))


def _photos(rng: Rng, count: int) -> list[Photo]:
    photos = []
    for number in range(count):
        label = int(rng.integers(len(data.PHOTO_CLASSES)))
        (top, left), (height, width) = rng.integers(0, 24, 2), rng.choice(range(40, 72), 2, False)
        name = data.PHOTO_CLASSES[label]
        pixels = _thumbnail(name)[top : top + height, left : left + width].copy()
        photos.append((pixels, label, f"{name} no. {number}, {_PLACES[number % len(_PLACES)]}"))
    # The edges: thin strips, one black pixel, a copy, extreme labels, captions to leave untidied.
    strip = _thumbnail(data.PHOTO_CLASSES[0]).reshape(1, -1, 3)[:, : rng.integers(300, 600)]
    photos[-1] = strip.copy(), 2**31 - int(rng.integers(1, 60)), ""
    photos[-2] = photos[-2][0], 0, f" {photos[-2][2]}\nA second line. "
    photos[-3] = strip.swapaxes(0, 1).copy(), -1, "Cafe\u0301 \U0001f4f7, " * 100
    photos[-4] = np.zeros((1, 1, 3), np.uint8), *photos[-4][1:]
    photos[-5] = photos[-6]
    return photos


def _is_example(record: bytes) -> bool:
    try:
        return bool(tf.train.Example.FromString(record).features.feature)
    except Exception:  # protobuf's DecodeError, from a package that only TensorFlow depends on
        return False


def _records_in(path: Path, count: int) -> tuple[list[bytes], str | None]:
    """The file's records, or what is wrong with it."""
    if not path.is_file():
        return [], "Nothing was written at `path`."
    try:
        records = reading.read_first(tf.data.TFRecordDataset(str(path)), 10 * count)
    except tf.errors.DataLossError:
        return [], "It cannot be read as an uncompressed TFRecord file."
    if len(records) != count:
        return [], f"For {count} photos, the number of records in it is {len(records)}."
    if not all(map(_is_example, records)):
        return [], "Its records are not serialised `Example` messages."
    return records, None


def _read_back(dataset: Dataset, count: int) -> list[Any]:
    elements = reading.read_epoch(dataset, 5 * count)
    for element in elements:
        if not isinstance(element, tuple) or len(element) != 3 or np.ndim(element[1]):
            raise reading.Unusable("Each element should be one `(pixels, label, caption)`.")
    return elements


@for_each(lambda rng: [(11, 11), (int(rng.integers(20, 30)), 7)])
def _trips(answer: Answer, rng: Rng, count: int, earlier_count: int) -> _Trip:
    """An earlier call writes other photos to the same path, and its records are mixed in later."""
    earlier, photos = _photos(rng, earlier_count), _photos(rng, count)
    with scratch_folder() as folder:
        path, records = folder / "photos.tfrecord", []
        for given in (earlier, photos):
            dataset = answer([(pixels.copy(), *rest) for pixels, *rest in given], str(path))
            written, problem = _records_in(path, len(given))
            if problem:
                return _Trip(given, problem, [], [], None)
            records += written
        restored, again = _read_back(dataset, count), None
        kept = [index for index in rng.permutation(len(records)) if index != earlier_count]
        write_records(path, (records[index] for index in kept))
        with contextlib.suppress(*_DECODING_ERRORS):
            again = _read_back(dataset, count)
    return _Trip(photos, None, restored, [(earlier + photos)[index] for index in kept], again)


def _difference(photo: Photo, element: Any) -> str | None:
    (pixels, label, caption), seen = photo, np.asarray(element[0])
    if (seen.shape, seen.dtype) != (pixels.shape, pixels.dtype):
        return f"was uint8 with shape {pixels.shape}, and is {seen.dtype} with shape {seen.shape}"
    if changed := np.count_nonzero(seen != pixels):
        return f"has {changed:,} of its {pixels.size:,} values changed"
    if not isinstance(element[1], np.integer) or element[1] != label:
        return f"had the integer label {label}, and now has {element[1]}"
    if not isinstance(element[2], bytes) or element[2] != caption.encode():
        return f"had the caption `{caption:.60}`, and now has `{element[2]!r:.60}`, not its UTF-8"
    return None


def _first_difference(photos: list[Photo], elements: list[Any]) -> str | None:
    if len(elements) != len(photos):
        return f"The file held {len(photos)} photos, and {len(elements)} came out."
    for number, pair in enumerate(zip(photos, elements, strict=True), 1):
        if difference := _difference(*pair):
            return f"Photo {number} {difference}."
    return None


def _bad_file(trip: _Trip) -> Finding | None:
    return _BAD_FILE.found(trip.file_problem) if trip.file_problem else None


def _not_restored(trip: _Trip) -> Finding | None:
    difference = _first_difference(trip.photos, trip.restored)
    return _NOT_RESTORED.found(difference) if difference else None


def _not_from_file(trip: _Trip) -> Finding | None:
    difference: str | None = "The records could no longer be decoded."
    if trip.restored_again is not None:
        difference = _first_difference(trip.swapped_in, trip.restored_again)
    if not difference:
        return None
    return _NOT_FROM_FILE.found(
        f"The check removed a record, added those of another call, and reordered them. {difference}"
    )


def _written_and_read(photos: list[Photo], elements: list[Any], caption: str) -> Images:
    """From the first photo that differs."""
    pairs = enumerate(zip(photos, elements, strict=False))
    start = next((number for number, pair in pairs if _difference(*pair)), 0)
    shown = slice(start, start + _SHOWN)
    restored = [np.asarray(element[0]) for element in elements[shown]]
    drawable = [image for image in restored if image.ndim == 3 and image.shape[-1] == 3]
    return Images(caption, {"written": [photo[0] for photo in photos[shown]], "read": drawable})


def _first_reading(trip: _Trip) -> Images:
    caption = "Photos that you were given, and what came back from your file."
    return _written_and_read(trip.photos, trip.restored, caption)


def _second_reading(trip: _Trip) -> Images | None:
    if not trip.restored_again:
        return None
    caption = "Photos in the changed file, and what your dataset gave for them."
    return _written_and_read(trip.swapped_in, trip.restored_again, caption)


_RESTORED = Criterion("Pixels, labels and captions come back exactly", _not_restored).after(
    _bad_file
)

TFRECORD_ROUND_TRIP = Exercise(
    id="tfrecord_round_trip",
    title="There and back again",
    starter=round_trip,
    workload=_trips,
    correctness=[
        Criterion("The file holds one `Example` for each photo", _bad_file, picture=views.nothing),
        _RESTORED,
        Criterion("The dataset needs only the file", _not_from_file, picture=_second_reading).after(
            _RESTORED.rule
        ),
    ],
    picture=_first_reading,
    peek=True,
    points=3,
    hints=[
        "An `Example` holds only flat lists of bytes, integers or floats. What does the reader "
        "need to know to turn a flat run of bytes back into this particular photo?",
        "Either store the shape as one more feature, or use an encoding that carries its own "
        "shape and loses nothing. JPEG loses something. A `str` needs `.encode()`.",
        "Write `tf.io.encode_png(pixels).numpy()` and `caption.encode()` as `bytes_list` features "
        "and the label as an `int64_list`. Read with `parse_single_example` and `decode_png`.",
    ],
    explanation="Each record now describes itself: the pixels, their shape, the label and the text "
    "travel together. So records can be reordered, split into shards or read on another machine.",
)
