"""What both speed exercises ask of the data: the right photos, freshly cropped and flipped."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np
from scipy.special import chdtrc

from tfdata_course.chapters.c12_capstone import libraries, photos
from tfdata_course.chapters.c12_capstone.libraries import PLACES
from tfdata_course.diagnosis import ordering, pairing, randomness
from tfdata_course.diagnosis.findings import Fault, Finding
from tfdata_course.grading import chance, criteria, shuffling, views
from tfdata_course.grading.exercise import Criterion, first
from tfdata_course.grading.pictures import Bars, Images, Points
from tfdata_course.grading.tracking import STRANGER, Run

_DRAWS = {"top edge": PLACES, "left edge": PLACES, "flip": 2}  # and how many values each can take
_SAME_PHOTO = 0.03  # an error this small is no coincidence
_ROUNDING = 1e-3
# `sample_from_datasets` ends an epoch with a stretch from one input, now and then a long one.
_LIKENESS_IN_ONE_EPOCH, _LIKENESS_IN_ALL = 0.12, 0.035

_WRONG_PIXELS = Fault(
    "wrong-pixels",
    "The images are not crops of the shrunk photos.",
    why="A faster pipeline that makes different images trains a different model.",
    look="Follow one photo: is all of it shrunk to 64×64, then cropped, and scaled exactly once?",
)
_OUT_OF_RANGE = Fault(
    "out-of-range",
    "Some pixels are not between 0 and 1.",
    why="The model was built for inputs in that range.",
    look="Where do you scale, and can your way of resizing overshoot at a sharp edge?",
)
_SHARED_DRAW = Fault(
    "shared-draw",
    "Images do not get a crop and flip of their own.",
    why="Images that are changed alike give the model less variety at each step.",
    look="How many random numbers are drawn for one batch, and when?",
)
_UNEVEN_DRAWS = Fault(
    "uneven-draws",
    "The crops and flips are not equally likely.",
    why="The model sees some variants of a photo too often, and others seldom or never.",
    look="Which values can each of your draws take, and how often? `maxval` itself never comes.",
)
_LINKED_DRAWS = Fault(
    "linked-draws",
    "An image's top edge, left edge and flip depend on each other.",
    why="Many of their combinations then never occur.",
    look="Does each of the three have a random number of its own?",
)
_UNEVEN_MERGE = Fault(
    "uneven-merge",
    "The subjects are not spread evenly through the epoch.",
    why=ordering.SMALL_SHUFFLE_BUFFER.why,
    look="Which subjects take which route, and how are the two merged?",
)


def if_large(seen: Run) -> list[Run]:
    """Rules about chance need the many test patterns."""
    return [seen] if len(seen.examples) == libraries.PATTERNS else []


def _pixel_range(seen: Run) -> tuple[float, float]:
    images = [image for epoch in seen.epochs for image in epoch.features[:50]] or [np.zeros(1)]
    return float(np.min(images)), float(np.max(images))


def _out_of_range(seen: Run) -> Finding | None:
    low, high = _pixel_range(seen)
    if low >= -_ROUNDING and high <= 1 + _ROUNDING:
        return None
    return _OUT_OF_RANGE.found(f"They run from {low:.3g} to {high:.4g}.")


def _wrong_pixels(seen: Run) -> Finding | None:
    for epoch, matches in zip(seen.epochs, seen.facts.matches, strict=False):
        if matches.alike.all():
            continue
        worst = np.argmax(matches.error)
        if _is_another_photo(epoch.features[worst], epoch.ids[worst], seen.facts.bucket):
            shown = np.where(matches.error <= _SAME_PHOTO, epoch.ids, STRANGER)
            return pairing.labels_parted(epoch.ids, shown, "In an epoch")
        low, high = _pixel_range(seen)
        return _WRONG_PIXELS.found(
            f"{np.sum(~matches.alike):,} of {len(epoch.ids):,} matched no crop of their photo. "
            f"Your pixels run from {low:.3g} to {high:.3g}."
        )
    return None


def _is_another_photo(image: np.ndarray, own: int, bucket: photos.Bucket) -> bool:
    copies = np.broadcast_to(image, (len(bucket.shrunk), *image.shape))
    errors = bucket.match(copies, bucket.shrunk).error
    return bool(errors.min() <= min(_SAME_PHOTO, errors[own] / 3))


def _readable(seen: Run) -> list[Run]:
    matches = seen.facts.matches
    return if_large(seen) if matches and all(each.alike.all() for each in matches) else []


def _draws(seen: Run) -> np.ndarray:
    """Axes: kind of draw, epoch, position in the epoch."""
    return np.stack([matches.draws for matches in seen.facts.matches], axis=1)


def _independent_draws(seen: Run) -> np.ndarray:
    """A seeded op deals the same numbers in each epoch, to other photos. They count only once."""
    draws = _draws(seen)
    ordered = np.sort(draws)
    return draws[:, :1] if (ordered == ordered[:, :1]).all((1, 2)).any() else draws


def _by_photo(seen: Run) -> np.ndarray:
    orders = np.argsort([epoch.ids for epoch in seen.epochs])
    return np.take_along_axis(_draws(seen), orders[None], axis=2)


def _echoes(draws: np.ndarray, gaps: range) -> Iterator[tuple[str, int, str]]:
    """Each kind and gap at which draws that far apart on the last axis are not independent."""
    for name, values in zip(_DRAWS, draws, strict=True):
        by_chance = float(np.sum((np.bincount(values.ravel()) / values.size) ** 2))
        for gap in gaps:
            if chance.wrong_share(same := values[:, gap:] == values[:, :-gap], by_chance):
                yield name, gap, f"{same.mean():.0%} of the time; chance gives {by_chance:.0%}"


def _draws_shared(seen: Run) -> Finding | None:
    for name, gap, often in _echoes(_independent_draws(seen), range(1, 2 * seen.batch_size + 1)):
        other = "the one before" if gap == 1 else f"the one {gap} places before"
        return _SHARED_DRAW.found(f"An image had the same {name} as {other} {often}.")
    if chance.too_even(_independent_draws(seen)[-1], seen.batch_size):
        return _SHARED_DRAW.found("Every batch had half mirrored. Separate tosses vary more.")
    return None


def _draws_replayed(seen: Run) -> Finding | None:
    cached = any(
        "Random" in op
        for cache in seen.pipeline.find("cache")
        for stage in cache.walk()
        for op in stage.ops
    )
    fault = randomness.CACHE_AFTER_RANDOM if cached else randomness.RANDOM_REPEATS_EACH_EPOCH
    for name, _, often in _echoes(_by_photo(seen).swapaxes(1, 2), range(1, len(seen.epochs))):
        return fault.found(f"A photo had the same {name} as in an earlier epoch {often}.")
    return None


def _uneven(seen: Run) -> Iterator[tuple[str, np.ndarray]]:
    """Each kind of draw whose values are not equally likely, and the percentage of each."""
    for (name, count), values in zip(_DRAWS.items(), _independent_draws(seen), strict=True):
        hits = [values == value for value in range(count)]
        if any(chance.wrong_share(each, 1 / count) for each in hits):
            yield name, 100 * np.mean(hits, axis=(1, 2))


def _draws_uneven(seen: Run) -> Finding | None:
    for name, shares in _uneven(seen):
        if name == "flip":
            return _UNEVEN_DRAWS.found(f"{shares[1]:.0f}% of the images were mirrored.")
        odd = np.argmax(np.abs(shares - 100 / PLACES))
        return _UNEVEN_DRAWS.found(
            f"The {name} was {odd} for {shares[odd]:.0f}% of the images. Each value from 0 to "
            f"{PLACES - 1} should get {1 / PLACES:.0%}."
        )
    return None


def _combinations(seen: Run) -> np.ndarray:
    """How often each came. Axes: top, left, flip."""
    counts = np.zeros(tuple(_DRAWS.values()))
    np.add.at(counts, tuple(_independent_draws(seen)), 1)
    return counts


def _draws_linked(seen: Run) -> Finding | None:
    counts = _combinations(seen)
    # The chi-square tail is too thin for small counts, so this asks for far more than 1e-9.
    if chdtrc(counts.size - 1, counts.size * counts.var() / counts.mean()) > 1e-15:
        return None
    return _LINKED_DRAWS.found(
        f"{counts.sum():,.0f} images had {np.count_nonzero(counts)} of the {counts.size} "
        f"combinations, one of them {counts.max():.0f} times."
    )


def _poorly_mixed(seen: Run) -> Finding | None:
    fault = ordering.why_poorly_mixed(seen.pipeline)
    if not first(map(shuffling.not_fully_shuffled, _routes(seen))):
        fault = _UNEVEN_MERGE
    epochs = [epoch.batch_labels for epoch in seen.epochs]
    together = [batch for epoch in epochs for batch in epoch]
    return first(
        ordering.classes_poorly_mixed(epoch, fault, _LIKENESS_IN_ONE_EPOCH) for epoch in epochs
    ) or ordering.classes_poorly_mixed(together, fault, _LIKENESS_IN_ALL)


def _routes(seen: Run) -> Iterator[Run]:
    """The photos that no later epoch reads, and those that each one does."""
    later = [set(reads) for reads in seen.facts.reads[1:]]
    kept = set(range(len(seen.examples))).difference(*later)
    for route in (kept, set.intersection(*later)) if if_large(seen) else ():
        epochs = [
            replace(epoch, origins=[each for each in epoch.origins if each.example in route])
            for epoch in seen.epochs
        ]
        yield replace(seen, epochs=epochs)


def _route_not_shuffled(route: Run) -> Finding | None:
    """One buffer for both routes must hold them both."""
    count = len(route.examples)
    return shuffling.not_fully_shuffled(route) or shuffling.reshuffle_too_small(
        route.pipeline, count, slack=count / 20
    )


def _images(seen: Run) -> Images:
    pairs = zip(seen.epochs, seen.facts.matches, strict=False)
    epoch, matches = min(pairs, key=lambda pair: pair[1].alike.mean())
    shown = np.argsort(matches.alike, kind="stable")[:6]
    files = "test patterns" if if_large(seen) else "photos"
    return Images(
        f"The {files} named by some of your labels, and the images that came with them.",
        {
            "file": [seen.facts.bucket.shrunk[epoch.ids[index]] for index in shown],
            "yours": [epoch.features[index] for index in shown],
        },
    )


def _draw_series(
    caption: str, x_name: str, draws: np.ndarray, name: str, rows: list[str]
) -> Points:
    values = draws[list(_DRAWS).index(name)]
    series = {row: (np.arange(1, 51), each[:50]) for row, each in zip(rows, values, strict=False)}
    return Points(caption, series, x_name, name, joined=True)


def _draws_in_order(seen: Run) -> Points:
    echoes = _echoes(_independent_draws(seen), range(1, 2 * seen.batch_size + 1))
    name = next((name for name, _, _ in echoes), "flip")
    caption = "The draws of your first images. Independent draws have no pattern."
    return _draw_series(caption, "image", _draws(seen), name, ["epoch 1"])


def _draws_by_epoch(seen: Run) -> Points:
    draws = _by_photo(seen)
    name, gap, _ = next(_echoes(draws.swapaxes(1, 2), range(1, len(seen.epochs))))
    caption = "The draws of the same photos in two epochs. Fresh draws give two unrelated lines."
    return _draw_series(caption, "photo", draws[:, ::gap], name, ["epoch 1", f"epoch {1 + gap}"])


def _shares(seen: Run) -> Bars:
    name, shares = next(_uneven(seen))
    values = ["as stored", "mirrored"] if name == "flip" else list(map(str, range(PLACES)))
    bars = dict(zip(values, shares.round().tolist(), strict=True))
    return Bars(f"How often each {name} came.", bars, "per cent", round(100 / len(shares)))


def _places(seen: Run) -> Points:
    counts = _combinations(seen)
    series = {}
    for flip, name in enumerate(["as stored", "mirrored"]):
        top, left = np.nonzero(counts[..., flip])
        series[name] = left + 0.2 * flip, top
    caption = "The crops that occurred. Independent draws put both kinds of dot at every place."
    return Points(caption, series, "left edge", "top edge")


def _draws_dependent(seen: Run) -> Finding | None:
    """Draws that follow from each other would upset the counts too."""
    return _draws_replayed(seen) or _draws_shared(seen)


_DRAWN_AT_RANDOM = (
    Criterion("The draws are fresh in each epoch", _draws_replayed, picture=_draws_by_epoch),
    Criterion("Every image gets its own draws", _draws_shared, picture=_draws_in_order),
    Criterion(
        "All places are equally likely, and half the images are mirrored",
        _draws_uneven,
        picture=_shares,
    ).after(_draws_dependent),
    Criterion("The place and the flip are independent", _draws_linked, picture=_places).after(
        lambda seen: _draws_dependent(seen) or _draws_uneven(seen)
    ),
)
_NEW_BATCH_MATES = criteria.NEW_BATCH_MATES.on(if_large)
SAME_DATA = (
    criteria.EVERY_EXAMPLE_ONCE,
    criteria.FULL_BATCHES,
    Criterion("Pixels run from 0 to 1", _out_of_range, picture=views.nothing),
    Criterion("Each image is a crop of its own photo", _wrong_pixels, picture=_images).after(
        _out_of_range
    ),
    *(criterion.on(_readable) for criterion in _DRAWN_AT_RANDOM),
    _NEW_BATCH_MATES,
)
WELL_MIXED = Criterion("The subjects are well mixed", _poorly_mixed, picture=views.batch_makeup).on(
    if_large
)
EACH_ROUTE_SHUFFLED = (
    Criterion("", _route_not_shuffled, picture=views.positions)
    .on(_routes, "The kept photos are fully shuffled, and so are the others")
    .after(lambda seen: _NEW_BATCH_MATES.rule(seen) or WELL_MIXED.rule(seen))
)
