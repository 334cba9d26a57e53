"""The check's JPEG files, and recognising them after someone's own shrinking, crop and flip.

A photo can look the same in two places, so the random draws are read from test patterns.
"""

import functools
import io
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from PIL import Image

from tfdata_course import data
from tfdata_course.measure import guard

SHRUNK, CROPPED = 64, 56
PLACES = SHRUNK - CROPPED + 1  # along each side
PATTERNS = 601

_PHOTOS = 80
_PATTERN_SUBJECTS = 6
_RAMP_STEP = 4  # of 255, from one shrunk pixel to the next
_PROBES = np.arange(1, CROPPED, 6)  # the rows and columns at which two images are compared
_ROWS = np.arange(PLACES)[:, None] + _PROBES  # by top
_MIRRORED = np.array([_PROBES, CROPPED - 1 - _PROBES], int)
_COLUMNS = np.arange(PLACES)[:, None, None] + _MIRRORED  # by left and flip
# Ways of shrinking a file differ by less than this.
_PHOTO_ERROR, _PATTERN_ERROR = 0.2, 0.05


@dataclass(frozen=True)
class Matches:
    """For each image, the crop and flip of its file that it is most like."""

    draws: np.ndarray  # rows: top, left, flip
    error: np.ndarray  # mean absolute difference, with pixels from 0 to 1
    alike: np.ndarray


@dataclass(frozen=True)
class Library:
    jpegs: list[bytes]  # sorted by subject
    subjects: np.ndarray
    shrunk: np.ndarray
    match: Callable[[np.ndarray, np.ndarray], Matches]  # images, and the shrunk file of each


def _error(images: np.ndarray, shrunk: np.ndarray, draws: np.ndarray) -> np.ndarray:
    top, left, flip = draws
    each = np.arange(len(images))[:, None, None]
    due = shrunk[each, _ROWS[top][:, :, None], _COLUMNS[left, flip][:, None, :]]
    return np.abs(due / 255 - images[:, _PROBES[:, None], _PROBES]).mean((1, 2, 3))


def _match_photos(images: np.ndarray, shrunk: np.ndarray) -> Matches:
    # Axes: image, top, left, flip, row, column. Green alone is enough to find the place.
    candidates = shrunk[..., 1][:, _ROWS[:, None, None, :, None], _COLUMNS[:, :, None, :]]
    probed = images[:, _PROBES[:, None], _PROBES, 1] * np.float32(255)
    distances = np.abs(candidates - probed[:, None, None, None]).sum((-2, -1))
    best = distances.reshape(len(images), -1).argmin(1)
    draws = np.array(np.unravel_index(best, distances.shape[1:]))
    error = _error(images, shrunk, draws)
    return Matches(draws, error, error <= _PHOTO_ERROR)


def _match_patterns(images: np.ndarray, shrunk: np.ndarray) -> Matches:
    red, green = images[..., 0], images[..., 1]
    ramps = np.array([green[:, :, _PROBES].mean(2), red[:, _PROBES].mean(1)])
    ramps = np.nan_to_num(ramps) * 255 / _RAMP_STEP  # axes: down or across, image, pixel
    # Two bands, 40 apart and clear of the edges, which each filter treats in its own way.
    near, far = ramps[..., 4:12].mean(2), ramps[..., 44:52].mean(2)
    edges = (near + far - (CROPPED - 1)) / 2
    # A decoder's rounding moves every reading by the same fraction of a pixel.
    bias = np.angle(np.exp(2j * np.pi * edges).mean(1, keepdims=True)) / (2 * np.pi)
    places = np.clip(np.rint(edges - bias), 0, PLACES - 1)
    draws = np.array([*places, far[1] < near[1]], int)
    to_scale = (np.abs(np.abs(far - near) - 40) < 0.55).all(0)
    error = _error(images, shrunk, draws)
    return Matches(draws, error, to_scale & (error <= _PATTERN_ERROR))


@functools.cache
def photos() -> Library:
    guard.checkpoint("writing the check's photos")
    files = sorted(data.photo_crops(_PHOTOS).glob("*/*.jpg"))
    guard.checkpoint()
    shrunk = []
    for file in files:
        with Image.open(file) as photo:
            shrunk.append(np.asarray(photo.reduce(photo.width // SHRUNK)))
    subjects = np.array([data.PHOTO_CLASSES.index(file.parent.name) for file in files])
    return Library([file.read_bytes() for file in files], subjects, np.array(shrunk), _match_photos)


@functools.cache
def patterns() -> Library:
    """Red gives the column and green the row. Blue has a grid of squares, to tell them apart."""
    guard.checkpoint("writing the check's test patterns")
    shrunk = np.empty((PATTERNS, SHRUNK, SHRUNK, 3), np.uint8)
    shrunk[..., 1], shrunk[..., 0] = np.indices((SHRUNK, SHRUNK)) * _RAMP_STEP
    squares = np.random.default_rng(0).integers(2, size=(PATTERNS, 4, 4))
    shrunk[..., 2] = 255 * squares.repeat(SHRUNK // 4, 1).repeat(SHRUNK // 4, 2)
    jpegs = []
    for pattern in shrunk:
        image = Image.fromarray(pattern).resize((256, 256), Image.Resampling.NEAREST)
        image.save(file := io.BytesIO(), "JPEG", quality=100, subsampling=0)
        jpegs.append(file.getvalue())
    subjects = np.arange(PATTERNS) * _PATTERN_SUBJECTS // PATTERNS
    return Library(jpegs, subjects, shrunk, _match_patterns)
