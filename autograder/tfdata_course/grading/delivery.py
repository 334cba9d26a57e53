"""Rules about whether known examples arrived: all of them, once, labelled, and in batches."""

from collections import Counter
from collections.abc import Sequence

import numpy as np

from tfdata_course.diagnosis import pairing, sources
from tfdata_course.diagnosis.findings import Fault, Finding
from tfdata_course.grading.tracking import STRANGER, Run
from tfdata_course.measure.stages import Stage

FOREIGN_EXAMPLES = Fault(
    "foreign-examples",
    "Some values are not the examples you were given.",
    why="The model would train on something other than the data.",
    look="Does your function change the values itself, or keep anything from an earlier call?",
)
MISSING_EXAMPLES = Fault(
    "missing-examples",
    "Examples go missing.",
    why="The model never learns from what the pipeline drops.",
    look="Which stage can discard elements? Remember the short last batch.",
)
REPEATED_EXAMPLES = Fault(
    "repeated-examples",
    "Examples come more than once in an epoch.",
    why="They count double in training, and an epoch no longer means one pass.",
    look="Which stage can hand out the same element again?",
)
WRONG_BATCH_SIZE = Fault(
    "wrong-batch-size",
    "The batches are the wrong size.",
    why="The learning rate and the step count were chosen for the size that was asked for.",
    look="Does the last `batch` in your pipeline use the `batch_size` argument?",
)
WRONG_STEPS = Fault(
    "wrong-steps",
    "The preprocessing is not what was asked for.",
    why="Skipping or repeating a step changes the data that the model sees.",
    look="Follow one example through your pipeline. Which functions does it meet, in what order?",
)
WRONG_TYPE = Fault(
    "wrong-dtype",
    "A type has changed.",
    why="The model and its loss were built for the types that were asked for.",
    look="Compare your `element_spec` with the task. Which stage casts?",
)
ORDER_CHANGED = Fault(
    "order-changed",
    "The order has changed.",
    why="Here, whatever reads the output matches it to the input by position.",
    look="Which of your stages is allowed to let one element overtake another?",
)


def wrong_examples(ids: Sequence[int], expected: int, where: str) -> Finding | None:
    """`ids` is not each of `range(expected)` exactly once. `where` is like "Epoch 2"."""
    counts = Counter(ids)
    if strangers := counts.pop(STRANGER, 0):
        return FOREIGN_EXAMPLES.found(f"{where} had {strangers:,} such values among {len(ids):,}.")
    if repeats := counts.total() - len(counts):
        return REPEATED_EXAMPLES.found(
            f"{where} delivered {len(ids):,} examples from an input of {expected:,}; "
            f"{repeats:,} were repeats."
        )
    if len(counts) < expected:
        return MISSING_EXAMPLES.found(
            f"{where} delivered {len(counts):,} of {expected:,} examples."
        )
    return None


def not_every_example_once(run: Run) -> Finding | None:
    for number, epoch in enumerate(run.epochs, 1):
        if finding := wrong_examples(epoch.ids, len(run.examples), f"Epoch {number}"):
            on_file = any(cache.arguments["filename"] for cache in run.pipeline.find("cache"))
            if on_file and finding.fault is FOREIGN_EXAMPLES:
                return sources.STALE_FILE_CACHE.found(
                    f"{epoch.ids.count(STRANGER):,} of the {len(epoch.ids):,} values delivered did "
                    "not come from this call's input.",
                    stage="cache",
                )
            return finding
    return None


def labels_parted(run: Run) -> Finding | None:
    for number, epoch in enumerate(run.epochs, 1):
        ids = np.array(epoch.ids, int)
        known = ids != STRANGER
        due = run.examples.labels[ids[known]]
        if finding := pairing.labels_parted(epoch.labels[known], due, f"In epoch {number}"):
            return finding
    return None


def wrong_batch_sizes(run: Run) -> Finding | None:
    """Every batch is full, but for one that may be short and may come anywhere."""
    for epoch in run.epochs:
        odd = [size for size in epoch.sizes if size != run.batch_size]
        if len(odd) > 1 or any(size > run.batch_size for size in odd):
            seen = ", ".join(str(size) for size, _ in Counter(odd).most_common(3))
            return WRONG_BATCH_SIZE.found(
                f"With `batch_size={run.batch_size}`, {len(odd):,} of {len(epoch.sizes):,} batches "
                f"had another size ({seen}). Only one may be short."
            )
    return None


def wrong_steps(run: Run, expected: Sequence[str]) -> Finding | None:
    def spell(steps: Sequence[str]) -> str:
        return ", then ".join(f"`{step}`" for step in steps) or "none of the functions"

    for epoch in run.epochs:
        routes = Counter(origin.steps for origin in epoch.origins if origin.example != STRANGER)
        del routes[tuple(expected)]
        for steps, count in routes.most_common(1):
            return WRONG_STEPS.found(
                f"Each example should go through {spell(expected)}, once. "
                f"{count:,} of {len(epoch.origins):,} went through {spell(steps)}."
            )
    return None


def wrong_types(run: Run) -> Finding | None:
    due = run.examples.labels.dtype
    for epoch in run.epochs:
        if len(epoch.labels) and due.kind != "O" and epoch.labels.dtype != due:
            return WRONG_TYPE.found(f"The labels should be {due}, and are {epoch.labels.dtype}.")
    return None


def order_changed(run: Run) -> Finding | None:
    for epoch in run.epochs:
        known = [example for example in epoch.ids if example != STRANGER]
        if moved := sum(seen != due for seen, due in zip(known, sorted(known), strict=True)):
            return ORDER_CHANGED.found(f"{moved:,} of {len(known):,} examples were out of place.")
        if (
            sum(size < run.batch_size for size in epoch.sizes) == 1
            and epoch.sizes[-1] == run.batch_size
        ):
            return ORDER_CHANGED.found("The short batch should come last, and it came early.")
    return order_given_up(run.pipeline)


def order_given_up(pipeline: Stage) -> Finding | None:
    """Quick calls seldom overtake each other, so reading alone would pass this by luck."""
    by_default = "false" if pipeline.dataset.options().deterministic is False else "true"
    for stage in pipeline.walk():
        setting = stage.arguments.get("deterministic", "default").replace("default", by_default)
        if setting == "false" and stage.arguments.get("num_parallel_calls", 1) != 1:
            evidence = (
                f"With `deterministic=False`, your parallel `{stage.name}` keeps it only by luck."
            )
            return ORDER_CHANGED.found(evidence)
    return None
