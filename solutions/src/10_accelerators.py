# %% [markdown]
# # 10. Accelerators: exercises
#
# Four jobs that come with a fast device: timing it, sending it less, finding what starves it, and
# keeping it fed. Read [the lesson](../notebooks/10_accelerators.ipynb) first.
#
# None of them needs a GPU, and each result says which device it was checked on. ⏱ marks an exercise
# that is timed against its starter, on your machine. A dataset that you return must still be right
# after a peek at its first element. `course.hint("<id>")` gives hints one at a time.

# %%
import tfdata_course as course

course.setup()

import tensorflow as tf

# %% [markdown]
# ## 1. A stopwatch that lies
#
# `step(batch)` is a `tf.function` that returns a loss, and has never been called. As on a GPU, a
# call only queues the work, and the first run is much slower than the rest. (The check makes that
# so on any machine, by turning on TensorFlow's asynchronous execution while your function runs.)
#
# Return the **seconds** that one warm step takes, from at least `repeats` runs of `step`, which may
# include the first. Your reading is compared with the device's own clock: it may be up to a quarter
# under, or 60% over.


# %% exercise="time_device_step"
def seconds_per_step(step, batch, repeats):
    import time

    step(batch).numpy()
    start = time.perf_counter()
    for _ in range(repeats):
        loss = step(batch)
    loss.numpy()
    return (time.perf_counter() - start) / repeats


# %% [markdown]
# ## 2. Send bytes, not floats
#
# `examples` holds `(image, label)` pairs of 28×28 `uint8` images. The function returns two things:
# a dataset, whose batches are copied to the device, and `prepare(images)`, which the training step
# calls there before the model. At present the host does all the work.
#
# Divide it so that **at most one byte a pixel** leaves the dataset. The model must get what it gets
# now: `float32` batches of `(pixel / 255 - mean) / std` with the same labels, every example once
# and in order, the short last batch included. `prepare` runs inside a `tf.function`, and may use only
# TensorFlow's ops.


# %% exercise="send_uint8"
def split_work(examples, mean, std, batch_size):
    def prepare(images):
        return (tf.cast(images, tf.float32) / 255 - mean) / std

    return examples.batch(batch_size).prefetch(2), prepare


# %% [markdown]
# ## 3. Name the bottleneck
#
# Someone hands you a slow training job that you have never seen. `stages` is a dict, in pipeline
# order, from each stage's name to the pipeline **up to and including** that stage, like this:
#
# ```python
# {"fetch": a, "decode": a.map(decode), "batch": a.map(decode).batch(4), "augment": ...}
# ```
#
# The stages and their names change from job to job. The datasets are short, and the last gives
# `(images, labels)` batches for `train_step(images, labels)`, which returns a loss, and whose first
# call may be slow because it compiles.
#
# Return the name of the stage that adds the most time to one pass over the data, or `"model"` if a
# pass's worth of warm training steps takes longer than that. The culprit always takes at least
# three times as long as any other part.


# %% exercise="name_bottleneck"
def find_bottleneck(stages, train_step):
    import time

    costs, upstream = {}, 0.0
    for name, ds in stages.items():
        start = time.perf_counter()
        elements = list(ds)
        seconds = time.perf_counter() - start
        costs[name], upstream = seconds - upstream, seconds

    float(train_step(*elements[0]))
    start = time.perf_counter()
    for images, labels in elements:
        loss = train_step(images, labels)
    float(loss)
    costs["model"] = time.perf_counter() - start
    return max(costs, key=costs.get)


# %% [markdown]
# ## 4. Keep a fast step fed ⏱
#
# The examples are rows `0` to `num_examples - 1` of a remote store, **sorted by class**. There are
# fewer than 10,000. `fetch(rows)` takes a vector of up to `max_rows` row numbers and returns their
# `(images, labels)`. The store serves one request at a time, and each takes as long as twenty
# training steps or more, however many rows it asks for. (The store is simulated. The step is real,
# and the check times it on your device to set that delay.)
#
# The starter has a parallel map and a prefetch, and the device still stands idle. Return batches of
# `batch_size`, as well mixed as by a full shuffle and dealt afresh in each epoch, with every example
# once; only one batch may be short. The first epoch of training must be at least **2.3×** as fast
# as the starter's, counting from your first request. Whenever `max_rows` is nine batches or more,
# make fewer than half as many requests as the starter does.


# %% exercise="feed_fast_step"
def fed_batches(fetch, num_examples, max_rows, batch_size):
    rows = tf.data.Dataset.range(num_examples).shuffle(num_examples)
    ds = rows.batch(max_rows).map(fetch).prefetch(1)
    return ds.rebatch(batch_size).prefetch(tf.data.AUTOTUNE)


# %% [markdown]
# ## In your own words
#
# A job decodes JPEGs, resizes them, augments them and sends `float32` batches to a GPU. The GPU is
# 30% utilised, all eight host cores are at 100%, and `IteratorGetNext` fills most of each step in
# the trace. A colleague suggests `prefetch_to_device` with a buffer of 50. Will it help? Name two
# changes that would, and say what you expect to see in the trace afterwards.

# %% [markdown] question="accelerator_question"
# Hardly. The host is flat out and still makes batches more slowly than the GPU uses them, so a
# buffer stays empty wherever it is. At best it hides the copy, and if it ever did fill it would take
# 50 batches of device memory. The host needs less to do. They could move the augmentation and the
# cast to the GPU, which is idle 70% of the time, and send `uint8`; and they could stop decoding and
# resizing in every epoch, by caching the resized images or storing them at the size they need. More
# cores would do too. Afterwards `IteratorGetNext` should be a sliver of each step, and the host's
# threads should show gaps, because they are waiting for room in the buffer.
#
# Rubric: 1 point for "no", because the host's rate is the limit and no buffer changes a rate.
# 1 point for two changes that take work off the host (or add cores), with `IteratorGetNext`
# shrinking as the sign of success.

# %% [markdown]
# Next: [11. Scaling out](../notebooks/11_scaling_out.ipynb), or back to
# [the start page](../notebooks/00_start.ipynb).
