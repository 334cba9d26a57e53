# %% [markdown]
# # 4. Prefetching: exercises
#
# Three models that wait for their data, a meter to catch them at it, and a way to know beforehand.
# Read [the lesson](../notebooks/04_prefetch.ipynb) first.
#
# Run each check before you change anything: its picture shows who was waiting for whom. The
# images are real. Storage and the training step are simulated with sleeps, which leave the CPU
# free as a disk and a GPU do, so you need no GPU and one core is enough. ⏱ marks an exercise that
# is timed against its starter, on your machine. `course.hint("<id>")` gives hints one at a time.
# A dataset that you return must be right in every epoch, even after a peek at its first batch.

# %%
import tfdata_course as course

course.setup()

import tensorflow as tf

# %% [markdown]
# ## 1. A prefetch with nothing to do ⏱
#
# `paths` holds `(file name, label)` pairs. `load` takes one pair or a batch of them, and returns
# images and labels. It takes about as long as `train_step`. The author knew about `prefetch`, and
# cannot see why it made no difference.
#
# Call `train_step(images, labels)` on batches of `batch_size` loaded images: every example once, in
# order, the short last batch included. Make the waits overlap, so that the epoch is at least
# **1.25×** as fast as the starter's.


# %% exercise="overlap_training"
def train_epoch(paths, load, train_step, batch_size):
    ds = paths.batch(batch_size).map(load).prefetch(tf.data.AUTOTUNE)
    for images, labels in ds:
        train_step(images, labels)


# %% [markdown]
# ## 2. A prefetch in the wrong place ⏱
#
# This pipeline kept its model busy until someone added `augment`, which takes about as long for a
# batch as a training step does. No safety net will save it: `paths` arrives with TensorFlow's
# injected prefetch switched off, as it is for anyone who turns autotuning off.
#
# Return the same batches in the same order: each example through `load`, then `augment`. `load`
# takes one example, and `augment` one example or a batch; neither is random. Make the waits
# overlap, so that an epoch of training on your batches is at least **1.25×** as fast as on the
# starter's.


# %% exercise="misplaced_prefetch"
def augmented_batches(paths, load, augment, batch_size):
    ds = paths.map(load)
    ds = ds.batch(batch_size)
    ds = ds.map(augment)
    return ds.prefetch(tf.data.AUTOTUNE)


# %% [markdown]
# ## 3. Build a waiting meter
#
# The lesson read the waiting share off a picture. Now write the instrument, to use on loops of
# your own.
#
# Go through `batches` once, in order, and call `train_step(images, labels)` on every batch. Return
# the share of the time, from 0 to 1, that the loop spent waiting for a batch. The time that counts
# runs **from the arrival of the first batch to the end of the last step**. Any step may be slow, and
# a source may be slow to start or to end. The check watches the same epoch with a clock of its own,
# and your figure must be within 0.08 of it.


# %% exercise="waiting_meter"
def waiting_share(batches, train_step):
    import time

    spans = []
    for images, labels in batches:
        start = time.perf_counter()
        train_step(images, labels)
        spans.append((start, time.perf_counter()))
    training = sum(end - start for start, end in spans)
    total = spans[-1][1] - spans[0][0]
    return 1 - training / total


# %% [markdown]
# ## 4. Ride out the stalls ⏱
#
# `batches` gives `(images, labels)` batches from a network drive. Most come at once, but now and
# then the drive stalls for a dozen steps. You may spend `budget_bytes` of memory on batches that
# are waiting or being fetched; the one that the model is training on is free. Count both
# images and labels.
#
# Return the same batches in the same order, so that:
#
# - your stages together never hold more than the budget, which has room for at least one batch.
#   The budget, the batch size and the images' dtype change from call to call; within a call, all
#   batches have the same, fully known shape;
# - within that, an epoch is at least **1.35×** as fast as the starter's, with a buffer that
#   covers more than half a stall. The budget for that run covers a stall with one batch to spare,
#   and the epoch is too short for `AUTOTUNE` to find the depth.


# %% exercise="absorb_bursts"
def steady_batches(batches, budget_bytes):
    batch_bytes = sum(spec.shape.num_elements() * spec.dtype.size for spec in batches.element_spec)
    return batches.prefetch(budget_bytes // batch_bytes)


# %% [markdown]
# ## 5. Predict the timeline
#
# Write the model behind the lesson's slider, in plain Python. Batch `i` takes `load_times[i]`
# milliseconds to load and `step_times[i]` to train on. The times are positive whole numbers, and
# there is at least one batch. Return a list of the moments at which the steps end, when the first
# load starts at 0 and everything happens as early as these rules allow:
#
# - The loader makes one batch at a time, in order, and the model trains on one at a time, in order.
# - The buffer has `depth` places. A batch takes a place when its load **starts**, and gives it up
#   when its step **starts**.
# - `depth=0` means no prefetch: a load starts only when the step before it has ended.
#
# So `step_ends([2, 2, 2], [3, 3, 3], 0)` is `[5, 10, 15]`, and with a depth of 1 it is `[5, 8, 11]`.


# %% exercise="predict_steps"
def step_ends(load_times, step_times, depth):
    starts, ends = [], []
    loaded = trained = 0
    for i, (load, step) in enumerate(zip(load_times, step_times, strict=True)):
        if depth == 0:
            loaded = trained
        elif i >= depth:
            loaded = max(loaded, starts[i - depth])
        loaded += load
        starts.append(max(loaded, trained))
        trained = starts[-1] + step
        ends.append(trained)
    return ends


# %% [markdown]
# ## In your own words
#
# A pipeline ends in `prefetch(2)`. Every batch takes 90 ms to make, and every step takes 30 ms on
# the GPU. One colleague wants `prefetch(200)`, and another wants a GPU that is twice as fast. What
# is the waiting share now, and what would each change do to the time of an epoch? What would you
# do instead, and how far is it worth going?

# %% [markdown] question="prefetch_question"
# A batch arrives every 90 ms and keeps the GPU busy for 30, so the waiting share is two thirds.
# Neither change shortens the epoch. The loader never gets ahead, so the buffer is empty whatever
# its depth; and a faster GPU still gets one batch every 90 ms, and merely waits for 75 of them. Only
# a quicker input helps: do less work for each batch, or make several at once. That pays until a
# batch takes 30 ms, which is three times as fast. Beyond that the model sets the pace.
#
# Rubric: 1 point for two thirds and "neither helps", reasoned from the step time being the maximum
# of the two. 1 point for speeding up the input itself, and stopping at 30 ms a batch.

# %% [markdown]
# Next: [5. Parallel maps](../notebooks/05_parallel_map.ipynb), or back to
# [the start page](../notebooks/00_start.ipynb).
