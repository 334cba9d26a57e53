"""What several readers of one data set saw, and the rules about them as a group."""

from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from tfdata_course.diagnosis.findings import Fault, Finding
from tfdata_course.grading import criteria, delivery, views
from tfdata_course.grading.exercise import Criterion, first
from tfdata_course.grading.pictures import Bars, Points
from tfdata_course.grading.tracking import STRANGER, Run

_SHARDS_OVERLAP = Fault(
    "shards-overlap",
    "Some examples are delivered more than once.",
    why="You pay for every machine, and they spend their time repeating each other's work.",
    look="Every machine runs its own copy of the pipeline. What makes the copies differ, "
    "and what must they agree on?",
)
_UNEVEN_SHARES = Fault(
    "uneven-shares",
    "The workers' shares are uneven.",
    why="An epoch lasts as long as the busiest worker's, and the others wait.",
    look="How many examples, or files, does each worker end up with?",
)
_EVERYONE_LOADS = Fault(
    "late-shard",
    "Workers load examples only to throw them away.",
    why="Each does the input work of the whole cluster, so more workers do not make it faster.",
    look="At what point in the pipeline are the other workers' examples dropped?",
    severity="warning",
)


@dataclass(frozen=True)
class Cluster:
    readers: list[Run]
    setting: str  # like "With 3 workers"
    role: str = "worker"

    @property
    def count(self) -> int:
        return len(self.readers[0].examples)

    def epochs(self) -> list[list[int]]:
        """For each epoch, the ids that all the readers got between them."""
        by_epoch = zip(*(reader.epochs for reader in self.readers), strict=True)
        return [[example for share in shares for example in share.ids] for shares in by_epoch]


def overlap(cluster: Cluster) -> Finding | None:
    for ids in cluster.epochs():
        if STRANGER in ids:
            return delivery.wrong_examples(ids, cluster.count, f"{cluster.setting}, an epoch")
        times = Counter(ids)
        if repeated := sum(count > 1 for count in times.values()):
            return _SHARDS_OVERLAP.found(
                f"{cluster.setting}, {repeated:,} of {cluster.count:,} examples came more than "
                f"once in an epoch (up to {max(times.values())} times), and "
                f"{cluster.count - len(times):,} never came."
            )
    return None


def _not_exactly_once(cluster: Cluster) -> Finding | None:
    where = f"{cluster.setting}, an epoch"
    findings = (delivery.wrong_examples(ids, cluster.count, where) for ids in cluster.epochs())
    return overlap(cluster) or first(findings)


def _most_loads(cluster: Cluster) -> int:
    """By all the readers in one epoch."""
    by_epoch = zip(*(reader.epochs for reader in cluster.readers), strict=True)
    return max(sum(len(share.calls["load"]) for share in shares) for shares in by_epoch)


def loads_wasted(cluster: Cluster) -> Finding | None:
    if (loads := _most_loads(cluster)) <= cluster.count:
        return None
    return _EVERYONE_LOADS.found(
        f"{cluster.setting}, one epoch of {cluster.count:,} examples took {loads:,} loads."
    )


def loads_and_examples(cluster: Cluster) -> Bars:
    counts = {"delivered": cluster.count, "loaded": _most_loads(cluster)}
    return Bars(f"{cluster.setting}: one epoch, over all the workers.", counts, "examples")


def even_shares(name: str, slack: Callable[[Cluster], float]) -> Criterion:
    """No worker has more than `slack` examples over an equal share."""

    def shares(cluster: Cluster) -> list[int]:
        by_epoch = zip(*(reader.epochs for reader in cluster.readers), strict=True)
        return max(([len(share.ids) for share in epoch] for epoch in by_epoch), key=max)

    def most(cluster: Cluster) -> float:
        return cluster.count / len(cluster.readers) + slack(cluster)

    def rule(cluster: Cluster) -> Finding | None:
        if max(shares(cluster)) <= most(cluster) or _not_exactly_once(cluster):
            return None
        listed = ", ".join(map(str, shares(cluster)))
        return _UNEVEN_SHARES.found(f"{cluster.setting}, they got {listed} examples.")

    def picture(cluster: Cluster) -> Bars:
        counts = {f"worker {index}": count for index, count in enumerate(shares(cluster))}
        caption = f"{cluster.setting}: each worker's share, and the most that is allowed."
        return Bars(caption, counts, "examples", target=most(cluster))

    return Criterion(name, rule, picture=picture)


def on_each(criterion: Criterion) -> Criterion:
    return criterion.on(lambda cluster: cluster.readers)


def who_got_what(cluster: Cluster) -> Bars | Points:
    known = np.array([example for example in cluster.epochs()[0] if example != STRANGER], int)
    times = np.bincount(known, minlength=cluster.count)
    if (times != 1).any():  # repeats and gaps are hard to spot among the dots
        caption = f"{cluster.setting}: how often each example came in one epoch, to anyone."
        return views.times_seen(caption, times)
    series = {}
    for index, reader in enumerate(cluster.readers):
        ids = reader.epochs[0].ids
        series[f"{cluster.role} {index}"] = (ids, range(len(ids)))
    return Points(
        f"{cluster.setting}: who got each example in the first epoch, and when.",
        series,
        "example",
        f"position in the {cluster.role}'s epoch",
    )


EXACTLY_ONCE = Criterion("Between them, they get every example once an epoch", _not_exactly_once)
LABELS_MATCH = on_each(criteria.LABELS_MATCH)
