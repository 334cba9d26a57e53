# %% [markdown]
# # 5. Parallel map: exercises
#
# Five slow `map` stages, each slow for a different reason, so that the cure for one does nothing
# for the next. Read [the lesson](../notebooks/05_parallel_map.ipynb) first, and run each check
# before you edit: its picture shows where the time goes.
#
# All five are timed (⏱). The check first makes sure that your data is right, then races your
# function against a baseline on this machine, taking turns. The clock runs from the call of your
# function to the end of the first epoch. In every exercise each example comes once an epoch with
# its label, and where there is a `batch_size` they come in batches of that size, the short last
# batch included. That must hold in every epoch, even after a peek at the first element.

# %%
import tfdata_course as course

course.setup()

import numpy as np
import tensorflow as tf

# %% [markdown]
# ## 1. One slow load at a time ⏱
#
# `examples` holds `(file name, label)` pairs. `load` turns one into `(image, label)`, and spends
# nearly all of its time waiting for simulated slow storage.
#
# Make the calls of `load` overlap, so that the first epoch is at least **1.25×** as fast as the
# starter's. You can do far better than that. The order is up to you.


# %% exercise="parallel_map"
def loaded_batches(examples, load, batch_size):
    ds = examples.map(load, num_parallel_calls=tf.data.AUTOTUNE)
    return ds.batch(batch_size)


# %% [markdown]
# ## 2. Thousands of tiny calls ⏱
#
# Each example is four measurements of a penguin, and its species. `scale` does a little arithmetic
# on them, and takes either one example or a whole batch. Nothing here waits, and yet the pipeline
# is slow.
#
# Apply `scale` once to every example, with at most one call for every four examples. (The check
# counts them on a hundred examples or more, with a `batch_size` of at least nine.) **Keep the
# order**, and be at least **2×** as fast as the starter.


# %% exercise="vectorize_map"
def scaled_batches(examples, scale, batch_size):
    ds = examples.batch(batch_size)
    return ds.map(scale)


# %% [markdown]
# ## 3. Python in the middle of the pipeline ⏱
#
# `examples` holds 28×28 `uint8` images with their labels. This NumPy code pads each image to 32×32
# and gives it a mean of 0 and a standard deviation of 1. It works, but Keras refuses the result,
# because its shape is unknown.
#
# Give the same `float32` values (to within 0.001) and the same labels, in the same order, with a
# known image shape, and with no Python running inside the pipeline: no `py_function`,
# `numpy_function` or generator. Be at least **1.5×** as fast as the starter.


# %% exercise="native_ops"
def standardised_batches(examples, batch_size):
    def standardise(images, labels):
        pixels = tf.pad(tf.cast(images, tf.float32), [[0, 0], [2, 2], [2, 2]])
        mean = tf.reduce_mean(pixels, axis=(1, 2), keepdims=True)
        spread = tf.math.reduce_std(pixels, axis=(1, 2), keepdims=True)
        return (pixels - mean) / spread, labels

    return examples.batch(batch_size).map(standardise)


# %% [markdown]
# ## 4. Held up by stragglers ⏱
#
# This `load` talks to a server that allows **at most 8 requests at once**. Most are answered in a
# millisecond, but one in twelve takes over a hundred times as long. The starter already uses all
# eight connections, and is hardly faster than one would be.
#
# Make the slow requests overlap, and be at least **1.3×** as fast as the starter, without ever going
# over the limit. Unless your options say otherwise, the pipeline runs on 16 threads. Return single
# loaded examples, not batches. They are for training, so their order does not matter.


# %% exercise="stragglers"
def loaded_examples(examples, load):
    return examples.map(load, num_parallel_calls=8, deterministic=False)


# %% [markdown]
# ## 5. Faster than AUTOTUNE ⏱
#
# Now every `load` is slow, it holds its thread while it waits, and the server takes as many
# requests as you like. So that everyone meets the same problem, `examples` arrives with
# `tf.data.Options` that give the pipeline a pool of **two threads**, as on a two-core machine.
# Options that you apply later override those.
#
# **Keep the order**, and be at least **1.6×** as fast as two calls at a time, which is the best
# that the starter can do. That takes at least four requests waiting at once, and more is faster.


# %% exercise="beat_autotune"
def remote_batches(examples, load, batch_size):
    options = tf.data.Options()
    options.threading.private_threadpool_size = 16
    ds = examples.map(load, num_parallel_calls=16)
    return ds.batch(batch_size).with_options(options)


# %% [markdown]
# ## In your own words
#
# Two pipelines on a four-core machine each take 10 ms an element in `map`. One decodes JPEGs and
# the other waits for a web server. You raise `num_parallel_calls` from 4 to 32 in both, with
# threads to match. What happens to each, and what could you have measured beforehand to know?

# %% [markdown] question="parallel_map_question"
# The decoder stays at about 400 elements a second, or gets a little slower: four calls already keep
# four cores busy, and the other 28 only queue for them. The web pipeline gets up to eight times as
# fast, until the server or the network is the limit, because a waiting call needs no core. CPU use
# tells them apart beforehand: near 100% of all cores for the first, near nothing for the second.
#
# Rubric: 1 point for both outcomes with the reason, that computing needs a core and waiting does
# not. 1 point for a measurement that separates them, such as CPU use or a sweep of worker counts.

# %% [markdown]
# Next: [6. Caching](../notebooks/06_caching.ipynb), or back to
# [the start page](../notebooks/00_start.ipynb).
