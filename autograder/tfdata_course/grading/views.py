"""Pictures of a `Run`, for the shared criteria and for any exercise."""

from collections import Counter

import numpy as np

from tfdata_course import data
from tfdata_course.grading.pictures import Bars, ClassGrid, Images, Points, Timeline
from tfdata_course.grading.tracking import STRANGER, Run


def nothing(seen: object) -> None:
    """For a finding that no picture would add to."""


def batch_makeup(run: Run) -> ClassGrid:
    return ClassGrid(
        "What your batches held. Each column is a batch, and each colour a class.",
        {f"epoch {n}": epoch.batch_labels for n, epoch in enumerate(run.epochs[:2], 1)},
    )


def call_timeline(run: Run) -> Timeline:
    return Timeline(
        "When your pipeline made its calls in the first epoch. Calls that overlap are stacked.",
        run.epochs[0].calls,
    )


def examples_by_epoch(run: Run) -> Bars:
    counts = {f"epoch {number}": len(set(epoch.ids)) for number, epoch in enumerate(run.epochs, 1)}
    caption = "How many different examples came in each epoch."
    return Bars(caption, counts, "different examples", target=len(run.examples))


def times_seen(caption: str, times: np.ndarray) -> Bars:
    """`times` has a count for each example."""
    groups = {"never": times == 0, "once": times == 1, "twice or more": times > 1}
    return Bars(caption, {name: int(members.sum()) for name, members in groups.items()}, "examples")


def times_delivered(run: Run) -> Bars:
    """In the first epoch that is not every example once."""
    due = list(range(len(run.examples)))
    number = next((n for n, epoch in enumerate(run.epochs) if sorted(epoch.ids) != due), 0)
    ids = np.array(run.epochs[number].ids, int)
    times = np.bincount(ids[ids != STRANGER], minlength=len(due))
    bars = times_seen(f"How often each example came in epoch {number + 1}.", times)
    unknown = {"not from the input": int(count)} if (count := (ids == STRANGER).sum()) else {}
    return Bars(bars.caption, {**bars.values, **unknown}, bars.unit)


def wrong_labels(run: Run) -> Images | Bars:
    known = [
        (features, label, run.examples.labels[example])
        for epoch in run.epochs
        for example, features, label in zip(epoch.ids, epoch.features, epoch.labels, strict=True)
        if example != STRANGER
    ]
    wrong = [(features, label) for features, label, own in known if label != own]
    names = dict(enumerate(data.FASHION_CLASSES))
    if wrong and np.size(wrong[0][0]) == 28 * 28:
        return Images(
            "Some images that you delivered, under the wrong labels that came with them.",
            {"": [np.reshape(image, (28, 28)) for image, _ in wrong[:7]]},
            [names.get(label, str(label)) for _, label in wrong[:7]],
        )
    counts = {"their own label": len(known) - len(wrong), "another label": len(wrong)}
    return Bars("What the examples came with, over all epochs.", counts, "examples")


def batch_sizes(run: Run) -> Points:
    sizes = max(
        (e.sizes for e in run.epochs), key=lambda all_: len(all_) - all_.count(run.batch_size)
    )
    return sizes_against(sizes, run.batch_size)


def sizes_against(sizes: list[int], batch_size: int) -> Points:
    places = np.arange(1, len(sizes) + 1)
    series = {"asked for": (places, [batch_size] * len(sizes)), "yours": (places, sizes)}
    return Points("The size of each batch.", series, "batch", "examples")


def positions(run: Run) -> Points:
    ids = run.epochs[-1].ids
    return Points(
        "Where each example came from. A kept order is a line; a full shuffle fills the square.",
        {"examples": (np.arange(len(ids)), ids)},
        "position in your epoch",
        "position in the input",
    )


def routes(run: Run) -> Bars:
    steps = Counter(origin.steps for epoch in run.epochs for origin in epoch.origins)
    counts = {" → ".join(route) or "none": count for route, count in steps.most_common(4)}
    return Bars("The functions that your examples went through.", counts, "examples")
