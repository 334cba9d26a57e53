"""What both speed exercises ask of the data: the right photos, freshly cropped and flipped."""

import numpy as np
from scipy.special import bdtrc

from tfdata_course.chapters.c12_capstone import photos
from tfdata_course.diagnosis import ordering, pairing, randomness
from tfdata_course.diagnosis.findings import Fault, Finding
from tfdata_course.grading import criteria, views
from tfdata_course.grading.exercise import Criterion
from tfdata_course.grading.pictures import Images, Picture, Timeline
from tfdata_course.grading.tracking import STRANGER, Run

# Ways of shrinking a photo differ by less than the first in most photos, and the second in all.
_CLOSE, _FAR = 0.065, 0.15
# How often two draws may agree. Chance is 1/9, 1/9 and 1/2; the rest allows for misread images.
_DRAWS = {"top": ("top edge", 0.3), "left": ("left edge", 0.3), "flip": ("flip", 0.6)}
# `sample_from_datasets` ends an epoch with a short stretch from one of its inputs.
_MIXING_TOLERANCE = 0.08

_WRONG_PIXELS = Fault(
    "wrong-pixels",
    "The images are not crops of the shrunk photos.",
    why="A faster pipeline that makes different images trains a different model.",
    look="Follow one photo: is all of it shrunk to 64×64, then cropped, and scaled exactly once?",
)
_SHARED_DRAW = Fault(
    "shared-draw",
    "Images do not get a crop and flip of their own.",
    why="A batch whose images are all changed alike gives the model less variety at each step.",
    look="How many random numbers are drawn for one batch, and are both changes still there?",
)


def _wrong_pixels(seen: Run) -> Finding | None:
    for epoch, matches in zip(seen.epochs, seen.facts.matches, strict=False):
        unlike = np.flatnonzero(~(matches.error <= _CLOSE))
        count = len(epoch.ids)
        if len(unlike) <= count / 2 and matches.error.max() <= _FAR:
            continue
        suspects = [epoch.features[index] for index in unlike[:5]]
        if sum(_is_some_photo(image, seen.facts.bucket) for image in suspects) >= 3:
            shown = np.where(matches.error <= _CLOSE, epoch.ids, STRANGER)
            return pairing.labels_parted(epoch.ids, shown, "In an epoch")
        return _WRONG_PIXELS.found(
            f"{len(unlike):,} of {count:,} matched no crop of their photo. Your pixels run from "
            f"{np.min(epoch.features):.3g} to {np.max(epoch.features):.3g}."
        )
    return None


def _is_some_photo(image: np.ndarray, bucket: photos.Bucket) -> bool:
    copies = np.broadcast_to(image, (len(bucket.shrunk), *image.shape))
    return bool(photos.match(copies, bucket.shrunk).error.min() <= _CLOSE / 2)


def _too_often(agree: np.ndarray, allowed: float) -> bool:
    return bool(agree.any() and bdtrc(agree.sum() - 1, len(agree), allowed) < 1e-9)


def _not_random(seen: Run) -> Finding | None:
    if not seen.facts.matches or _wrong_pixels(seen):
        return None
    for draw, (name, allowed) in _DRAWS.items():
        first, second = (getattr(matches, draw) for matches in seen.facts.matches)
        if _too_often(like_the_last := second[1:] == second[:-1], allowed):
            return _SHARED_DRAW.found(
                f"{like_the_last.mean():.0%} of the images had the same {name} as the one before."
            )
        by_photo = [np.argsort(epoch.ids) for epoch in seen.epochs]
        if _too_often(replayed := first[by_photo[0]] == second[by_photo[1]], allowed):
            cached = seen.pipeline.find("cache")
            fault = (
                randomness.CACHE_AFTER_RANDOM if cached else randomness.RANDOM_REPEATS_EACH_EPOCH
            )
            return fault.found(f"{replayed.mean():.0%} of the photos had the same {name} twice.")
    return None


def _poorly_mixed(seen: Run) -> Finding | None:
    for epoch in seen.epochs:
        if ordering.classes_poorly_mixed(epoch.batch_labels, tolerance=_MIXING_TOLERANCE):
            return criteria.WELL_MIXED.rule(seen)
    return None


SAME_DATA = (
    criteria.EVERY_EXAMPLE_ONCE,
    criteria.FULL_BATCHES,
    Criterion("Each image is a crop of its own photo, scaled to 0–1", _wrong_pixels),
    Criterion("Each image gets its own crop and flip, afresh each epoch", _not_random),
    criteria.NEW_BATCH_MATES,
    Criterion("The subjects are well mixed", _poorly_mixed),
)


def reads_or_images(seen: Run) -> Picture:
    """When the storage was busy, unless the images themselves are at fault."""
    first, second = seen.epochs
    if not (_wrong_pixels(seen) or _not_random(seen)):
        if not seen.facts.bucket.slow:
            return views.batch_makeup(seen)
        return Timeline(
            "When your pipeline was waiting for `read`. Reads that overlap are stacked.",
            {"epoch 1": first.calls["read"], "epoch 2": second.calls["read"]},
        )
    shown = second.ids[:6]
    return Images(
        "The photos named by your first labels of epoch 2, and the images that came with them.",
        {
            "photo": list(seen.facts.bucket.shrunk[shown]),
            "epoch 1": [first.features[first.ids.index(photo)] for photo in shown],
            "epoch 2": second.features[:6],
        },
    )
