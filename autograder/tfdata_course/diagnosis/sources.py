"""Faults in where a pipeline's data comes from, and how long it lasts."""

from tfdata_course.diagnosis.findings import Fault

EXHAUSTED_GENERATOR = Fault(
    "exhausted-generator",
    "The generator works only once.",
    why="A generator object cannot be rewound, so every epoch after the first is empty.",
    look="Does each epoch get a new generator, or the same one again?",
    remedy="Pass the generator function itself: `from_generator(rows)`, not `lambda: made_rows`.",
    chapter="02_first_pipeline",
)
ALIASED_GENERATOR_BUFFER = Fault(
    "aliased-generator-buffer",
    "The generator overwrites what it has already yielded.",
    why="TensorFlow may keep the array without copying it, so queued examples become later ones.",
    look="How many arrays does your generator create?",
    remedy="Yield `buffer.copy()`, or make a new array for each example.",
    chapter="02_first_pipeline",
)
RAN_OUT_OF_DATA = Fault(
    "ran-out-of-data",
    "The data runs out before training does.",
    why="With `steps_per_epoch`, `fit` reads on from where it stopped, so epochs are cut short.",
    look="How many batches does `fit` ask for over all its epochs, and how many are there?",
    remedy="Add `repeat()` after `shuffle`, or leave out `steps_per_epoch`.",
    chapter="09_training",
)
DISCARDED_TRANSFORMATION = Fault(
    "discarded-transformation",
    "A transformation's result is thrown away.",
    why="A dataset never changes, so a stage that is not kept is not part of the pipeline.",
    look="What happens to the dataset that each method returns?",
    remedy="Keep the result: `ds = ds.map(f)`.",
    chapter="02_first_pipeline",
)
EMPTY_DATASET = Fault(
    "empty-dataset",
    "The dataset is empty.",
    why="There is nothing to train on or to score.",
    look="Which is the first stage that gives nothing?",
    remedy="Check that stage's condition or count; `drop_remainder` drops a lone short batch too.",
    chapter="02_first_pipeline",
)
PIPELINE_RAISES = Fault(
    "pipeline-raises",
    "Reading the dataset raises an error.",
    why="Training would stop at the same element.",
    look="Which is the first stage that cannot be read?",
    remedy="Mend that stage or its input. `ignore_errors()` skips records that are beyond repair.",
    chapter="02_first_pipeline",
)
STALE_FILE_CACHE = Fault(
    "stale-file-cache",
    "A cache file is serving old data.",
    why="Once the file exists, nothing upstream of it runs, whatever has changed there.",
    look="What is already at that path when your function is called a second time?",
    remedy="Put a version of the data and preprocessing in the cache's name, or delete its files.",
    chapter="06_caching",
)
