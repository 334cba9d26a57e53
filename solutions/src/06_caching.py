# %% [markdown]
# # 6. Caching: exercises
#
# Some work should happen once, and some must happen every time. In each of these six pipelines one
# kind has been mistaken for the other. Read [the lesson](../notebooks/06_caching.ipynb) first, and
# run each check before you edit, to see the symptom.
#
# The checks call your function several times, on different data. If you cache to a file, use a new
# path in each call. All but the last also peek at one element, and expect full epochs afterwards.

# %%
import tfdata_course as course

course.setup()

import numpy as np
import tensorflow as tf

# %% [markdown]
# ## 1. A shuffle that happens once
#
# `examples` holds fewer than 10,000 `(encoded image, label)` pairs, sorted by class, and `decode`
# turns one into `(image, label)`. The author put `cache` last, to save as much work as possible.
#
# Return batches of `batch_size` decoded examples, fully shuffled and dealt afresh in each epoch,
# with every example once and the short last batch kept. `decode` should still run only once for
# each example, however many epochs there are.


# %% exercise="cache_after_shuffle"
def cached_batches(examples, decode, num_examples, batch_size):
    ds = examples.map(decode)
    ds = ds.cache()
    ds = ds.shuffle(num_examples)
    return ds.batch(batch_size)


# %% [markdown]
# ## 2. Augmentation frozen by a cache ⏱
#
# `decode` is slow. `augment` takes one decoded example, and shifts, flips and brightens it at
# random. This pipeline is fast, and its model overfits as if there were no augmentation.
#
# Return batches of `batch_size`, one of which may be short, in which every example comes once an
# epoch, in a new order, augmented once and afresh. Any new order will do, since the input is not
# sorted. `decode` must run only once for each example over all epochs, and later epochs must be at
# least **2×** as fast as with no cache.


# %% exercise="cache_after_augment"
def augmented_batches(examples, decode, augment, num_examples, batch_size):
    ds = examples.map(decode)
    ds = ds.cache()
    ds = ds.shuffle(num_examples)
    return ds.map(augment).batch(batch_size)


# %% [markdown]
# ## 3. A random number drawn once
#
# There is no cache here, and the augmentation is frozen all the same.
#
# `examples` holds `(float image, label)` pairs. Add to each image one number of its own, drawn
# uniformly from −0.2 to 0.2, and new in each epoch. Keep the order, and do not clip or batch.


# %% exercise="frozen_randomness"
def brightened(examples):
    def brighten(image, label):
        offset = tf.random.uniform([], -0.2, 0.2)
        return image + offset, label

    return examples.map(brighten)


# %% [markdown]
# ## 4. An image and its mask, flipped apart
#
# For segmentation, each example is a `float32` image and an `int32` mask that marks the garment's
# pixels, both 28×28×1. This model learns blurry, symmetrical masks.
#
# Mirror each pair left to right with probability one half, independently for each pair and each
# epoch, so that the mask always lies on its image. Keep the order and the types, and do not batch.


# %% exercise="mask_flip"
def flipped(examples):
    def flip(image, mask):
        seed = tf.random.uniform([2], maxval=2**30, dtype=tf.int32)
        image = tf.image.stateless_random_flip_left_right(image, seed)
        mask = tf.image.stateless_random_flip_left_right(mask, seed)
        return image, mask

    return examples.map(flip)


# %% [markdown]
# ## 5. A cache that has to fit
#
# `steps` is a list of functions from `(image, label)` to `(image, label)`. None is random, and each
# changes the image's shape or type: some make it larger and some smaller. After any step, all the
# images have one shape, and TensorFlow knows it.
#
# Map them all in order, with **one** memory cache, placed so that later epochs run as few steps as
# possible while the `num_examples` images in it take no more than `budget_bytes`. Count only the
# bytes of their pixels, with nothing for labels or overheads; an exact fit is allowed. The budget
# differs from call to call, and some step's output always fits. Do not batch.


# %% exercise="cache_budget"
def cached_within(examples, steps, num_examples, budget_bytes):
    ds = examples
    for count, step in enumerate(steps, 1):
        ds = ds.map(step)
        image = ds.element_spec[0]
        if num_examples * image.shape.num_elements() * image.dtype.size <= budget_bytes:
            cached, done = ds.cache(), count
    for step in steps[done:]:
        cached = cached.map(step)
    return cached


# %% [markdown]
# ## 6. Reproducible, yet fresh
#
# The task of exercise 3 again, for an experiment that must be repeatable. The starter is certainly
# repeatable.
#
# Each image still gets its own offset, uniform from −0.2 to 0.2 and new in each epoch. But a
# pipeline built again with the same `seed`, an integer from 0 to two billion, must give the same
# offsets, epoch for epoch, when both are read to the end each time. One built with another seed
# must give others: none of its epochs may repeat any of theirs. Keep the order, and do not clip or
# batch.


# %% exercise="reproducible_augment"
def reproducibly_brightened(examples, seed):
    def brighten(example, seed_pair):
        image, label = example
        return image + tf.random.stateless_uniform([], seed_pair, -0.2, 0.2), label

    seeds = tf.data.Dataset.random(seed, rerandomize_each_iteration=True).batch(2)
    return tf.data.Dataset.zip(examples, seeds).map(brighten)


# %% [markdown]
# ## In your own words
#
# A colleague's pipeline is `files.map(decode).map(resize).cache("cache/train")`, then shuffling and
# batching. They change `resize` to use a sharper filter, restart Python and train again. The
# results match yesterday's to the last digit. What happened, and how would you stop it from ever
# happening again?

# %% [markdown] question="caching_question"
# The cache's files from yesterday were still there, so `cache` played them back and neither
# `decode` nor the new `resize` ever ran. A file cache is known only by its path; nothing checks
# what produced it. Deleting the files mends it once. To mend it for good, make the path depend on
# the data and the preprocessing, with a version or a hash of the settings, or use `snapshot`, which
# fingerprints the pipeline's graph.
#
# Rubric: 1 point for saying that the old files were read and that nothing upstream ran. 1 point for
# a lasting fix that ties the cache to what made it; deleting the files by hand earns half.

# %% [markdown]
# Next: [7. Files](../notebooks/07_files.ipynb), or back to
# [the start page](../notebooks/00_start.ipynb).
