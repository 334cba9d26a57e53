# %% [markdown]
# # 8. Sequences: exercises
#
# Two exercises on text, two on a time series and one on rare classes. Read
# [the lesson](../notebooks/08_sequences.ipynb) first.
#
# The checks use customers' questions from BANKING77 and Seattle's hourly temperatures, in amounts and
# with settings that change every time. Each draws what your pipeline did, so look at the picture as
# well as the verdict. `course.hint("<id>")` gives hints one at a time.
# All but the last also peek at one element of each dataset, and expect full epochs afterwards.

# %%
import tfdata_course as course

course.setup()

import numpy as np
import tensorflow as tf

# %% [markdown]
# ## 1. Questions of every length
#
# `examples` holds `(ids, label)` pairs. `ids` is an int32 vector with one id for each word of a
# question, and `label` is an int32 too. This vocabulary came from someone else's tokeniser, and in it **0
# is a real word**: the commonest one. `pad_id` is the id of no word.
#
# Return batches of `batch_size` pairs in the same order, the short last batch included. Keep only the
# first `max_length` ids of each question, and pad on the right with `pad_id` to make a dense matrix.
# The last point is for making no batch wider than its own longest question.


# %% exercise="pad_text"
def padded_batches(examples, max_length, pad_id, batch_size):
    ds = examples.map(lambda ids, label: (ids[:max_length], label))
    return ds.padded_batch(batch_size, padding_values=pad_id)


# %% [markdown]
# ## 2. Mostly padding
#
# `examples` holds `(ids, label)` pairs again, and this time 0 is free for padding. `lengths` is a NumPy
# array with the length of every question. The starter is correct, and more than half of what it sends
# to the model is zeros.
#
# Return dense batches, padded on the right with 0, in which:
#
# - every question comes once an epoch, **uncut**;
# - no batch holds more than `batch_size` questions, and an epoch has at most 20 more batches than the
#   starter's;
# - batches are dealt afresh: at most half of them come back in the next epoch with exactly the same
#   questions, in whatever order or place.
#
# Two more points are for an epoch in which **at most 25% of all positions are padding**. The check tries
# questions split into words, and questions split into characters, which are about five times as long.


# %% exercise="padding_waste"
def tight_batches(examples, lengths, batch_size):
    boundaries = np.unique(np.quantile(lengths, np.arange(1, 16) / 16).astype(int)).tolist()
    ds = examples.shuffle(len(lengths))
    return ds.bucket_by_sequence_length(
        lambda ids, label: tf.size(ids), boundaries, [batch_size] * (len(boundaries) + 1)
    )


# %% [markdown]
# ## 3. From a series to examples
#
# `series` is a dataset of single temperatures, one for each hour of up to a year. A forecaster is
# shown `history` hours and must predict the `horizon` hours that come straight after.
#
# Return batches of `(past, future)` with shapes `(batch_size, history)` and `(batch_size, horizon)`, in
# order of time; the last batch may be short. The first window starts at hour 0 and each later one starts
# `shift` hours after the one before. Include every window that is complete, and no others.
#
# With hours 0 to 8, `history=3`, `horizon=2` and `shift=3`, there are two: `[0 1 2] → [3 4]` and
# `[3 4 5] → [6 7]`.


# %% exercise="forecast_windows"
def forecast_windows(series, history, horizon, shift, batch_size):
    size = history + horizon
    ds = series.window(size, shift=shift, drop_remainder=True)
    ds = ds.flat_map(lambda window: window.batch(size))
    ds = ds.map(lambda window: (window[:history], window[history:]))
    return ds.batch(batch_size)


# %% [markdown]
# ## 4. A forecaster that has seen the future
#
# `windows(series)` turns any dataset of temperatures into unbatched `(past, future)` pairs of `history`
# and `horizon` hours, with a shift of 1. The author of this split took chapter 3 to heart, and no window
# is ever on both sides. The validation score is still too good to be true.
#
# Hours are numbered from 0, and there is up to a year of them. Pretend that hour `cut` is about to
# begin, and return `training, validation`, both in batches of `batch_size` with the short last
# batch kept:
#
# - Training has every window that lies **wholly before** hour `cut`, fully shuffled afresh in each epoch.
# - Validation has every window whose **future** starts at hour `cut` or later, in order of time. Its past
#   may reach back before the cut.


# %% exercise="leaky_windows"
def split_windows(series, windows, cut, history, horizon, batch_size):
    training = windows(series.take(cut)).shuffle(cut).batch(batch_size)
    validation = windows(series.skip(cut - history)).batch(batch_size)
    return training, validation


# %% [markdown]
# ## 5. A sampler that runs dry
#
# `examples` holds `(text, label)` pairs, sorted by label, with labels from 0 to `num_classes - 1`.
# There are three or four classes. The commonest has up to 140 examples, seven times as many as the
# rarest. This pipeline samples the classes with equal weights, and yet its output is exactly as
# uneven as its input.
#
# Return an **endless** stream of full batches of `batch_size` pairs of `(text, label)`. Every class
# must have an equal share, give or take chance over a few thousand draws, and the classes must be
# mixed within each batch, at random or by taking turns. Do not get there by throwing data away for
# good: every example must have its chance. Within a class, any order will do.


# %% exercise="balance_classes"
def balanced_batches(examples, num_classes, batch_size):
    def one_class(wanted):
        return examples.filter(lambda text, label: label == wanted).shuffle(1000).repeat()

    classes = [one_class(label) for label in range(num_classes)]
    ds = tf.data.Dataset.sample_from_datasets(classes)
    return ds.batch(batch_size)


# %% [markdown]
# ## In your own words
#
# One card payment in a thousand is a fraud. A colleague takes a year of payments, repeats the frauds until
# the two classes are level, shuffles, and holds out a fifth for validation. The model catches 99% of the
# validation frauds, and 98% of its alarms there are real. Give two separate reasons why it will do far
# worse next month, and say how you would build the two pipelines.

# %% [markdown] question="resampled_validation_question"
# First, the split leaks. Each fraud was copied about a thousand times before the cut, so every validation
# fraud is also in training, and remembering them is enough to score 99%. A random split also lets the model
# see payments made after the ones it is tested on.
#
# Second, validation is half fraud and next month is not. False alarms on 2% of honest payments look harmless
# at one to one. At a thousand to one they outnumber the real frauds twenty times over.
#
# I would cut the year in time first, and balance only the training side, by sampling from two repeated
# datasets. Validation stays as it came: each payment once, in its natural proportions.
#
# Rubric: 1 point for the leak (copies on both sides of the split), mended by splitting first. 1 point for
# seeing that a balanced validation set misstates precision, and leaving it unbalanced.

# %% [markdown]
# Next: [9. Training](../notebooks/09_training.ipynb), or back to
# [the start page](../notebooks/00_start.ipynb).
