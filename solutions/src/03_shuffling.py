# %% [markdown]
# # 3. Shuffling: exercises
#
# Five pipelines that run without an error and train a worse model than they should. Read
# [the lesson](../notebooks/03_shuffling.ipynb) first.
#
# For each one, run the check before you touch anything: it shows the symptom. Then edit the
# function, run its cell, and run the check again. The checks call your function on up to 12,000
# images, in amounts and batch sizes that change every time, so rely on the arguments and not on
# fixed numbers. `course.hint("<id>")` gives hints one at a time.
#
# Every image keeps its own label throughout, and the labels keep their type. Each dataset that you
# return must be right on every pass, even after someone has peeked at its first element and stopped
# there.

# %%
import tfdata_course as course

course.setup()

import tensorflow as tf

# %% [markdown]
# ## 1. Batches that never change
#
# `examples` holds `num_examples` pairs of `(image, label)`, **sorted by class**. There is a
# `shuffle` here, with a generous buffer, and still the loss swings wildly from step to step.
#
# Return batches of `batch_size` pairs from a **full shuffle**, in which every order of the examples
# is equally likely, dealt afresh in each epoch. Every example must come once an epoch, so keep the
# short last batch.


# %% exercise="shuffle_after_batch"
def training_batches(examples, num_examples, batch_size):
    ds = examples.shuffle(num_examples)
    ds = ds.batch(batch_size)
    return ds


# %% [markdown]
# ## 2. Images that lose their labels
#
# This time the images and the labels arrive as two datasets, in matching order and again sorted by
# class. The batches look well mixed, but the model's accuracy never rises above one in ten.
#
# Return batches of `(images, labels)` as in exercise 1, with every image beside its own label.


# %% exercise="zip_shuffled"
def paired_batches(images, labels, num_examples, batch_size):
    ds = tf.data.Dataset.zip(images, labels)
    return ds.shuffle(num_examples).batch(batch_size)


# %% [markdown]
# ## 3. A buffer too small for sorted data
#
# `paths` holds `(file name, label)` pairs, sorted by class, and `load` turns one into
# `(image, label)`. Pretend that the images are large: only about 100 fit in memory at once, which
# is why the author chose this buffer.
#
# Return batches of loaded images, fully shuffled and dealt afresh as in exercise 1. The last point
# is for doing it with no more than about 100 loaded images waiting at any time, in all your stages
# together. (The check counts them with batches of 16, and allows 150.)


# %% exercise="tiny_buffer"
def mixed_batches(paths, load, num_examples, batch_size):
    ds = paths.shuffle(num_examples)
    ds = ds.map(load)
    return ds.batch(batch_size)


# %% [markdown]
# ## 4. Epochs that blur together
#
# For `fit(steps_per_epoch=...)` you want a stream that never ends. This one never ends, but some
# examples come up twice before others have come up at all.
#
# Return an endless stream in which **every batch is full**, the first `num_examples` examples are
# each example once, and so are the next `num_examples`, and so on. The input is sorted by class;
# each pass must be fully shuffled and dealt afresh, however long the stream runs.


# %% exercise="repeat_before_shuffle"
def endless_batches(examples, num_examples, batch_size):
    ds = examples.shuffle(num_examples)
    ds = ds.repeat()
    return ds.batch(batch_size)


# %% [markdown]
# ## 5. A split that leaks
#
# With this split, validation accuracy follows training accuracy all the way up, and then the model
# disappoints on new data.
#
# Return `training, validation`, both in batches of `batch_size` with the short last one kept. The
# input is sorted by class.
#
# - Validation holds `num_validation` examples, and training holds all the rest. No example is ever
#   in both, in any epoch.
# - Validation is a fair sample: drawn from the whole input, at random or evenly, so that each class
#   has the share that it has there, give or take chance. Its order is up to you.
# - Training is fully shuffled afresh in each epoch.


# %% exercise="leaky_split"
def split(examples, num_examples, num_validation, batch_size):
    ds = examples.shuffle(num_examples, seed=0, reshuffle_each_iteration=False)
    validation = ds.take(num_validation).batch(batch_size)
    training = ds.skip(num_validation).shuffle(num_examples).batch(batch_size)
    return training, validation


# %% [markdown]
# ## In your own words
#
# A colleague has 10 million records in one file, sorted by class: 10 classes of equal size. They
# use `shuffle(10_000)`, "because ten thousand is plenty". What will their first 1,000 batches of 32
# hold? Suggest a fix that does not need 10 million records in memory during training.

# %% [markdown] question="sorted_file_question"
# One class only. The first 32,000 records out of the buffer all come from the first 42,000 in the
# file, and the first class fills the first million. What matters is the buffer's size against the
# length of a run of one class, not its size alone. They could shuffle the file once, on disk, and
# keep the small buffer for variety between epochs; or split it into many files, shuffle the file
# names and read from several at once.
#
# Rubric: 1 point for "all one class", reasoned from how far the buffer can reach. 1 point for a fix
# that mixes before the buffer: rewriting in random order, shuffling an index, or interleaving shards.

# %% [markdown]
# Next: [4. Prefetching](../notebooks/04_prefetch.ipynb), or back to
# [the start page](../notebooks/00_start.ipynb).
