# %% [markdown]
# # 2. A first pipeline: exercises
#
# Three pipelines to mend and two to write. Read [the lesson](../notebooks/02_first_pipeline.ipynb)
# first.
#
# As before, run each check before you change anything, to see the symptom. One question unlocks all
# five: *what is one element at this point?* To find out, put `print(ds.element_spec)` inside your
# function; the check shows whatever you print. Sizes change on every check, so rely on the
# arguments. `course.hint("<id>")` gives hints one at a time.
#
# Labels keep their type throughout. Each dataset that you return must be right on every pass, even
# after someone has peeked at its first element and stopped there.

# %%
import tfdata_course as course

course.setup()

import numpy as np
import tensorflow as tf

# %% [markdown]
# ## 1. Preprocessing that never happens
#
# `examples` is a dataset of `(image, label)` pairs, and `steps` is a list of any number of
# functions that each take and return such a pair, or a batch of them. The code runs without a
# murmur, and the images come out untouched.
#
# Put every example through each step once, in the list's order. Return batches of `batch_size`, with
# the examples in their original order and the short last batch kept.


# %% exercise="unassigned_stage"
def preprocessed(examples, steps, batch_size):
    for step in steps:
        examples = examples.map(step)
    return examples.batch(batch_size)


# %% [markdown]
# ## 2. One axis too many
#
# `old_photos` and `new_photos` are datasets of images and labels. A library's loading function made
# them, and chose for each how many photos to put in one element. You join them and batch them, and
# the model complains about the shape of its input.
#
# Return `(images, labels)` batches whose images have the shape `(batch_size, 28, 28)`: all the old
# photos, then all the new, in order. Only the very last batch may be shorter.


# %% exercise="double_batching"
def combined(old_photos, new_photos, batch_size):
    ds = old_photos.concatenate(new_photos)
    return ds.unbatch().batch(batch_size)


# %% [markdown]
# ## 3. Port a Python loader
#
# This loader has served your team well. `pixels` is a `uint8` array of 28×28 images, `labels` is an
# `int64` array, and `unwanted` is the number of a class to leave out.
#
# ```python
# def python_loader(pixels, labels, unwanted, batch_size):
#     wanted = labels != unwanted
#     pixels, labels = pixels[wanted], labels[wanted]
#     for step in range(len(labels) // batch_size):
#         rows = slice(step * batch_size, (step + 1) * batch_size)
#         yield pixels[rows].astype("float32") / 255, labels[rows]
# ```
#
# Return a `tf.data.Dataset` that gives **exactly the same batches**, of the same types, on every
# pass. (Floats may be rounded differently.) Its `element_spec` must state the batch size as a
# number, not as `None`. Read the loader closely: the check runs the two side by side.


# %% exercise="port_loader"
def ported(pixels, labels, unwanted, batch_size):
    ds = tf.data.Dataset.from_tensor_slices((pixels, labels))
    ds = ds.filter(lambda image, label: label != unwanted)
    ds = ds.map(lambda image, label: (tf.cast(image, tf.float32) / 255, label))
    return ds.batch(batch_size, drop_remainder=True)


# %% [markdown]
# ## 4. An image that depends on its neighbours
#
# `examples` holds `(image, label)` pairs, with 28×28 `float32` images. The model trained on this
# pipeline does well on the test set, and worse in the app, where pictures arrive one at a time.
#
# Standardise **each image by its own pixels**: subtract its mean, and divide by its standard
# deviation. Values may be off by 0.02, and no image is nearly blank, so you may guard against
# dividing by zero. Keep the images' shape, their order and their labels, in batches of `batch_size`
# with the short last one kept. There are two quite different fixes. Can you find both?


# %% exercise="normalise_across_batch"
def standardised(examples, batch_size):
    def standardise(image, label):
        return (image - tf.reduce_mean(image)) / tf.math.reduce_std(image), label

    return examples.map(standardise).batch(batch_size)


# %% [markdown]
# ## 5. Wrap a generator that you cannot rewrite
#
# `read_questions(max_words)` is a generator function that streams a bank's customer questions from
# a database, leaving out any longer than `max_words`. What it yields looks like this:
#
# ```python
# ({"text": "Where is my card?", "word_ids": np.array([52, 9, 5, 6], np.int32)}, 11)
# ```
#
# Return a dataset of the same elements, in the same order and structure, not batched.
#
# - Its `element_spec` says that `"text"` is one `tf.string`, that `"word_ids"` is a `tf.int32` vector
#   of any length, and that the label is one `tf.int64`.
# - It can be read any number of times.
# - The database may not fit in memory, so do not read through it while you build the dataset, and
#   never hold all of it in memory afterwards.


# %% exercise="wrap_generator"
def question_dataset(read_questions, max_words):
    features = {"text": tf.TensorSpec([], tf.string), "word_ids": tf.TensorSpec([None], tf.int32)}
    return tf.data.Dataset.from_generator(
        lambda: read_questions(max_words),
        output_signature=(features, tf.TensorSpec([], tf.int64)),
    )


# %% [markdown]
# ## In your own words
#
# To count the examples in an epoch, a colleague puts `seen.append(1)` in a function and maps it over
# 60,000 images. After a whole epoch, `len(seen)` is 1. They conclude that `map` processed only the
# first image. What really happened, and how could they count the examples?

# %% [markdown] question="first_pipeline_question"
# `map` called the Python function once, while the pipeline was being built, with a placeholder that
# had a shape and a type but no values. That call recorded the TensorFlow operations as a graph. The
# graph then ran for all 60,000 images, but `append` is plain Python, so it is not in the graph and
# never ran again. To count, read the dataset: `ds.reduce(0, lambda n, _: n + 1)`, or a Python loop
# over it. `len(ds)` works too, as long as no stage such as `filter` makes the length unknown.
#
# Rubric: 1 point for tracing: the Python body runs once, on no real example, and the recorded
# operations run on all of them. 1 point for a way of counting that works.

# %% [markdown]
# Next: [3. Shuffling](../notebooks/03_shuffling.ipynb), or back to
# [the start page](../notebooks/00_start.ipynb).
