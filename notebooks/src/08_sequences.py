# %% [markdown]
# # 8. Sequences
#
# **When your model reads a batch of sentences, how much of what it reads is nothing at all?**
#
# Images arrive all the same size, one to an example, and often with as many cats as dogs. Other data is
# less obliging. Sentences differ in length. A time series is one long line with no examples in it until
# you cut some. And the class that you care about may be one case in sixty. In each case the pipeline has
# to make a decision, and the model has to live with it.
#
# *You will be able to* pad and bucket text, cut a series into windows that do not leak, and balance
# rare classes. Allow about 40 minutes, and as long again for the exercises. The core path ends with
# "Bucketing by length". Series and rare classes are separate subjects with exercises of their own; take
# them at another sitting if you like.
#
# *Read first:* [2. A first pipeline](02_first_pipeline.ipynb), [3. Shuffling](03_shuffling.ipynb), and
# the part of [7. Files](07_files.ipynb) on `flat_map`.
#
# Start with length. A batch is a rectangle, so it works like a table at a restaurant where nobody may
# leave until everyone has finished. The quick eaters sit in front of empty plates, and the table is taken
# for as long as the slowest one needs. Those empty plates are called **padding**.

# %%
import tfdata_course as course

course.setup()

import keras
import numpy as np
import tensorflow as tf

from tfdata_course import data
from tfdata_course.lessons import captured_output, race
from tfdata_course.lessons.draw import sequences as draw

keras.config.disable_interactive_logging()  # no progress bars

draw.a_padded_batch()

# %% [markdown]
# ## From words to numbers
#
# BANKING77 is 10,003 customers' questions for a bank, each labelled with one of 77 intents. We
# hold out 2,003 of them before anything else happens.
#
# A model needs numbers, so a *tokeniser* cuts each question into pieces and looks each piece up in a
# vocabulary. Keras's `TextVectorization` lowers the case, strips the punctuation and splits at spaces. Its
# `adapt` method makes one pass over a dataset to learn the vocabulary.

# %%
texts, labels, intents = data.banking77()
texts = np.array(texts, object)
order = np.random.default_rng(0).permutation(len(texts))
train_rows, test_rows = order[:8000], order[8000:]
train_texts = tf.data.Dataset.from_tensor_slices((texts[train_rows], labels[train_rows]))
test_texts = tf.data.Dataset.from_tensor_slices((texts[test_rows], labels[test_rows]))

vectorize = keras.layers.TextVectorization()
vectorize.adapt(train_texts.batch(1000).map(lambda text, label: text))

vocabulary = [str(word) for word in vectorize.get_vocabulary()]
print(len(vocabulary), "entries, starting", vocabulary[:7])
ids = vectorize("Where's my card? I am in Timbuktu!").numpy()
print(ids, "=", *(vocabulary[i] for i in ids))

# %% [markdown]
# Two ids are reserved: 0 for padding, and 1 for any word that `adapt` never saw. The rest go in order of
# frequency.
#
# Adapt on the training data alone. Otherwise no test word is ever unknown, and your score describes a
# world in which customers never say anything new. Adapt once, too, and keep the layer with the model: a
# vocabulary learnt again from other text gives the same words different numbers.
#
# ## Padding
#
# The layer is much quicker on a batch than on single questions (chapter 5), and gives the same answer in
# every epoch, so we run it on large batches and `cache` the result (chapter 6). It pads those batches
# itself. We strip that off, to be left with each question at its own length, and then try to batch.


# %%
def tokenised(ds):
    ds = ds.batch(1000).map(lambda text, label: (vectorize(text), label)).unbatch()
    return ds.map(lambda ids, label: (ids[: tf.math.count_nonzero(ids)], label)).cache()


train, test = tokenised(train_texts), tokenised(test_texts)
lengths = np.array([len(ids) for ids, _ in train.as_numpy_iterator()])
draw.lengths(lengths)

try:
    next(iter(train.batch(3)))
except tf.errors.InvalidArgumentError as error:
    print(error.message[error.message.index("Cannot") :].split(" [Op")[0])

# %% [markdown]
# `batch` only stacks, and these do not stack. `padded_batch` first fills each one out to the length of the
# longest in its batch. `padding_values` chooses the filler, which is 0 or `""` unless you say otherwise; it
# must have exactly the element's type, and a plain `-1` would count as int32.
# `padded_shapes` fixes the width, with an entry for each part of the element: `[]` for the label, which is
# a scalar, and `[None]` for "as long as needed".
#
# **Predict:** the last line asks for a width of 4. What happens to a question of five words?

# %%
short = train.filter(lambda ids, label: tf.size(ids) <= 7)


def first_ids(ds):
    try:
        return next(iter(ds))[0].numpy()
    except tf.errors.OpError as error:
        return type(error).__name__


print(first_ids(short.padded_batch(3)))
print(first_ids(short.padded_batch(3, padded_shapes=([10], []), padding_values=np.int64(-1))))
print(first_ids(short.padded_batch(3, padded_shapes=([4], []))))

# %% [markdown]
# An error, and an alarming name for one. `padded_batch` never cuts. If you want a limit, slice in a `map`
# first: `ids[:4]`.
#
# Now, is padding harmless? Here is about the simplest text model there is: look up a vector for each word,
# average the vectors, and classify the average. We train it twice. With `mask_zero=True`, the average
# leaves out the positions that hold 0.
#
# **Predict:** each model is scored three times on the *same* held-out questions. Only the amount of padding
# changes. Can that move the accuracy?


# %%
def average_of_words(classes, mask_zero):
    model = keras.Sequential(
        [
            keras.Input([None], dtype="int64"),
            keras.layers.Embedding(len(vocabulary), 32, mask_zero=mask_zero),
            keras.layers.GlobalAveragePooling1D(),
            keras.layers.Dense(classes),
        ]
    )
    loss = keras.losses.SparseCategoricalCrossentropy(from_logits=True)
    model.compile(keras.optimizers.Adam(0.03), loss, jit_compile=False)  # see chapter 9
    return model


def predictions(model, batches):
    return np.concatenate([np.argmax(model(ids), axis=1) for ids, _ in batches])


accuracy = {}
for mask_zero in (False, True):
    model = average_of_words(len(intents), mask_zero)
    batches = train.shuffle(8000).repeat().padded_batch(128)
    model.fit(batches, steps_per_epoch=250, shuffle=False, verbose=0)
    print(f"mask_zero={mask_zero}")
    for name, width in (("as in training", None), ("to 100", 100), ("to 300", 300)):
        guesses = predictions(model, test.padded_batch(128, padded_shapes=([width], [])))
        accuracy[mask_zero, width] = np.mean(guesses == labels[test_rows])
        print(f"    padded {name:<15} accuracy {accuracy[mask_zero, width]:.0%}")

# %% tags=["claims"]
assert accuracy[False, None] > accuracy[False, 100] > accuracy[False, 300], (
    "the more it drowns the real ones"
)
assert abs(accuracy[True, None] - accuracy[True, 300]) < 0.001, (
    "the width makes no difference at all"
)

# %% [markdown]
# Without the mask, padding is just another word, and the more of it there is, the more it drowns the real
# ones. That model's answer to a question depends on which other questions share its batch. With the mask,
# the width makes no difference at all. **Whenever you pad, tell the model.**
#
# You can also decline to pad. `ragged_batch` gives a `RaggedTensor`, which keeps the tokens in one flat list
# and notes where each row ends.

# %%
ids, _ = next(iter(short.ragged_batch(3)))
print("values:     ", ids.values.numpy())
print("row lengths:", ids.row_lengths().numpy())
print(ids.to_tensor().numpy())

# %% [markdown]
# That is handy inside a pipeline, where you can slice and join rows without padding getting in the way. Many
# Keras layers need a rectangle, though, so a ragged batch usually ends in `to_tensor()`, which pads.
#
# ## Bucketing by length
#
# A mask makes padding harmless. It does not make it free: the model still computes every position, and then
# ignores some. The restaurant's answer is to seat the slow eaters at one table. `bucket_by_sequence_length`
# keeps a waiting list for each range of lengths, and sends out a padded batch whenever a list fills up.
#
# **Predict:** look back at the histogram. In an ordinary shuffled batch of 64, what share of the rectangle is
# padding: a tenth, a third, or more than half?

# %%
shuffled = train.shuffle(8000, seed=0)
boundaries = [7, 9, 11, 14, 19, 28]  # under 7 words, 7 or 8, 9 or 10, ..., 28 and over
pipelines = {
    "one fixed width": shuffled.padded_batch(64, padded_shapes=([lengths.max()], [])),
    "padded_batch": shuffled.padded_batch(64),
    "buckets": shuffled.bucket_by_sequence_length(
        lambda ids, label: tf.size(ids), boundaries, [64] * (len(boundaries) + 1)
    ),
}
epochs = {name: [ids.numpy() for ids, _ in ds] for name, ds in pipelines.items()}
draw.padding(epochs)

# %% tags=["facts"]
_, per_batch, bucketed = (1 - lengths.sum() / sum(ids.size for ids in e) for e in epochs.values())
assert per_batch > 0.65, "Well over half."
assert bucketed < 0.25, "With buckets most of the grey is gone"

# %% [markdown]
# Well over half. Long questions are rare, but a batch of 64 nearly always has one, and one is enough. With
# buckets most of the grey is gone, and no word has been cut. Here is what that is worth to a small
# convolutional model, whose work is in proportion to the area of the rectangle.

# %%
encoder = keras.Sequential(
    [keras.layers.Embedding(len(vocabulary), 128), keras.layers.Conv1D(128, 9, padding="same")]
)
encode = tf.function(
    lambda ids: tf.reduce_max(encoder(ids), axis=1),
    input_signature=[tf.TensorSpec([None, None], tf.int64)],
)


def encode_all(batches):
    for ids in batches:
        encode(ids)


seconds = race(encode_all, epochs, rounds=3)
draw.model_time(seconds)

# %% tags=["claims"]
from tfdata_course.lessons import typical

fixed, per_batch, bucketed = map(typical, seconds.values())
assert fixed > per_batch > 1.4 * bucketed, "The same words, for less work."

# %% [markdown]
# The same words, for less work. (On a GPU a model this small is mostly overhead, and the bars will be closer.)
#
# **Your turn:** set `boundaries = [10]` and run both cells again. Then try `list(range(3, 60))`, and print
# `len(epochs["buckets"])`. More buckets mean less padding, but every bucket ends the epoch with a short batch.
#
# Two more things come with buckets. A batch is no longer a fair sample, since length often goes with the label,
# so shuffle first and keep the buckets fairly wide. And XLA, the compiler that Keras uses to fuse a
# step's ops on a GPU, has to compile again for every new
# shape: `pad_to_bucket_boundary=True` limits the widths to one for each bucket, provided that the last boundary
# is above the longest example.
#
# ## Windows
#
# A time series has the opposite problem: it is a single sequence, and you need many examples. `window` cuts
# them. It has three numbers: `size` is how many elements a window holds, `shift` is how far apart two windows
# start, and `stride` is the step between elements inside one window.
#
# **Predict:** how many windows does `window(4)` make from ten elements? Seven?

# %%
ten = tf.data.Dataset.range(10)
cuts = {
    "window(4)": ten.window(4),
    "shift=1": ten.window(4, shift=1),
    "shift=2,\ndrop_remainder": ten.window(4, shift=2, drop_remainder=True),
    "shift=1, stride=2,\ndrop_remainder": ten.window(4, shift=1, stride=2, drop_remainder=True),
}
draw.windows({name: [[int(x) for x in w] for w in ds] for name, ds in cuts.items()}, 10)
print("one window is a", type(cuts["shift=1"].element_spec).__name__)

# %% [markdown]
# Three. Windows do not slide unless you ask: `shift` defaults to `size`. And they dwindle at the end unless you
# pass `drop_remainder=True`.
#
# The last line holds a second surprise. A window is not a tensor but a small *dataset*, which a model cannot
# read. Batching a window by its own size turns it into a dataset of one tensor, and `flat_map` joins those up.
# Here is the whole recipe, on a typical year of hourly temperatures in Seattle. They appear to be averages over
# many years, and are far smoother than real weather. From the last day, forecast the next twelve hours.

# %%
temperatures = data.seattle_temperatures()
HISTORY, HORIZON = 24, 12
SIZE = HISTORY + HORIZON

ds = tf.data.Dataset.from_tensor_slices(temperatures)
ds = ds.window(SIZE, shift=1, drop_remainder=True)
ds = ds.flat_map(lambda window: window.batch(SIZE))  # hours into a window
ds = ds.map(lambda window: (window[:HISTORY], window[HISTORY:]))

past, future = next(ds.batch(10_000).as_numpy_iterator())  # windows into a batch
print(f"{len(temperatures):,} hours give past {past.shape} and future {future.shape}")
draw.forecasts(past[[500, 2900, 4810]], future[[500, 2900, 4810]])

# %% [markdown]
# For training you would `shuffle` just before the last `batch`. Shuffle the windows, and never the hours.
#
# `window` streams, so it suits a series that does not fit in memory. It also builds a dataset for every window,
# which is slow; for an array that you already hold, `tf.signal.frame(temperatures, SIZE, 1)` cuts the same
# windows in one step. Both count rows and know nothing of clocks. This file skips an hour on the March night
# when the clocks change, and the windows run straight across the gap.
#
# ## Splitting in time
#
# Now hold out a fifth of those windows. Our forecaster is a pure memoriser: it finds the training window whose
# past is most like the one it is shown, and recites what came next.
#
# **Predict:** one split picks windows at random, as you would for images. The other holds out the end of the
# year. In neither is any window on both sides. Will they agree about how good the forecaster is?


# %%
def errors(training, validation):
    known, asked = past[training], past[validation]
    distances = (known**2).sum(axis=1) - 2 * asked @ known.T  # less a constant for each row
    forecast = future[training][distances.argmin(axis=1)]
    return np.abs(forecast - future[validation]).mean(axis=1)


count = len(past)  # window number n starts at hour n
cut = count * 4 // 5  # the first hour that the split in time holds out
mixed = np.random.default_rng(0).permutation(count)
splits = {
    "at random": (mixed[:cut], mixed[cut:]),
    "in time": (np.arange(cut - SIZE + 1), np.arange(cut - HISTORY, count)),
}

for name, (training, validation) in splits.items():
    seen = training[:, None] + np.arange(SIZE)
    to_forecast = validation[:, None] + np.arange(HISTORY, SIZE)
    print(
        f"{name}: {np.isin(to_forecast, seen).mean():.0%} of the answers are in a training window"
    )
draw.split_errors(
    temperatures, {name: (v + HISTORY, errors(t, v)) for name, (t, v) in splits.items()}
)

# %% tags=["facts"]
at_random, in_time = (errors(*split).mean() for split in splits.values())
assert in_time / at_random > 3, "look several times better"

# %% [markdown]
# The random split makes the memoriser look several times better than it does on days that lie ahead. Every hour lies in 36 windows, so
# each answer on the test is somewhere in the training data. Dropping the overlap would not cure it, either: the
# days just before and *after* a held-out one would still be there to copy from, and a real forecaster never has
# tomorrow.
#
# So cut the **series** at a point in time, and then make windows. Training windows must end before the cut.
# Validation windows may look back across it, because yesterday's weather is a fair input; only their targets
# must lie beyond. The same goes for anything else that you learn from the data, such as the mean that you
# subtract: take it from before the cut.
#
# ## Rare classes
#
# Back to the bank, which wants to spot one kind of question at once: a card that is lost, stolen or compromised.
# That is fewer than 2 questions in 100, so many batches have none.
#
# `sample_from_datasets` takes several datasets and tosses a weighted coin to decide which supplies the next
# element. Give it one dataset for each class.
#
# **Predict:** with weights of a half and a half, what share of batch 20 is urgent?

# %%
urgent_intents = [intents.index("lost_or_stolen_card"), intents.index("compromised_card")]
flagged = train.map(lambda ids, label: (ids, int(tf.reduce_any(label == urgent_intents))))
urgent = flagged.filter(lambda ids, flag: flag == 1).cache().shuffle(8000)
routine = flagged.filter(lambda ids, flag: flag == 0).cache().shuffle(8000)

sample = tf.data.Dataset.sample_from_datasets
streams = {
    "sampled once": sample([routine, urgent], weights=[0.5, 0.5]),
    "each with repeat()": sample([routine.repeat(), urgent.repeat()], weights=[0.5, 0.5]),
}
draw.rare_share(
    {name: [f.numpy() for _, f in ds.padded_batch(64).take(40)] for name, ds in streams.items()}
)


# %% tags=["facts"]
def passes_match(**options):
    sides = [tf.data.Dataset.from_tensors(side).repeat() for side in (0, 1)]
    once, again = sample(sides, [0.5, 0.5], **options).take(64).repeat(2).batch(64)
    return np.array_equal(once, again)


assert passes_match(), "makes the same picks in every pass, even with no seed"
assert not passes_match(rerandomize_each_iteration=True), (
    "Unless you pass `rerandomize_each_iteration=True`"
)
twentieth = next(iter(streams["sampled once"].padded_batch(64).skip(19)))[1]
assert np.sum(twentieth) == 0, "None of it."

# %% [markdown]
# None of it. The urgent questions are used up within the first few batches, and the sampler quietly carries on
# with what is left. Nothing has been balanced: the model meets every urgent question at the start, and has
# the rest of the epoch to forget them. Each class needs its own `repeat()`. The stream is then endless, so `fit` needs
# `steps_per_epoch`. (`stop_on_empty_dataset=True` ends the epoch at the first empty class instead.) Unless you
# pass `rerandomize_each_iteration=True`, a sampler with a `repeat()` after it makes the same picks in every pass,
# even with no seed.
#
# Here is what each choice does to a model, after a short run of 40 steps. The held-out questions are *not*
# balanced: they have to look like next week's.

# %%
is_urgent = np.isin(labels[test_rows], urgent_intents)
outcomes = {}
for name, ds in {"not balanced": flagged.shuffle(8000), **streams}.items():
    model = average_of_words(2, mask_zero=True)
    model.fit(ds.repeat().padded_batch(64), steps_per_epoch=40, shuffle=False, verbose=0)
    alarms = predictions(model, test.padded_batch(512)) == 1
    caught, false = outcomes[name] = np.sum(alarms & is_urgent), np.sum(alarms & ~is_urgent)
    print(
        f"{name:<19} catches {caught:>2} of {is_urgent.sum()}, with {false:>3} false alarms; "
        f"accuracy {np.mean(alarms == is_urgent):.1%}"
    )

# %% tags=["claims"]
(plain_caught, plain_false), _, (caught, false) = outcomes.values()
assert caught > 25 and plain_caught < 15, "gets the model to take the rare class seriously"
assert false > plain_false + 5, "the price is false alarms"

# %% [markdown]
# Accuracy hides all of this, since a model that never raises the alarm scores over 98%. The balanced stream gets
# the model to take the rare class seriously within a few steps, and the price is false alarms: it was brought up
# in a world where half of all cards are stolen. Balancing adds no information. It changes which mistakes the
# model prefers.
#
# Sometimes you cannot split the classes apart cheaply, because they arrive mixed in one huge stream.
# `rejection_resample` reads that one stream and throws away enough of the common class to level it.
#
# **Predict:** how many questions must it read to deliver 200?

# %%
numbered = flagged.shuffle(8000).repeat().enumerate()  # (how many came before, (ids, flag))
rare = np.isin(labels[train_rows], urgent_intents).mean()
ds = numbered.rejection_resample(
    lambda position, example: example[1], target_dist=[0.5, 0.5], initial_dist=[1 - rare, rare]
)
ds = ds.map(lambda flag, element: element)  # it yields (class, element): drop the extra class

with captured_output():  # TensorFlow warns, at length, that it is rejecting a lot
    delivered = [(int(position), int(flag)) for position, (_, flag) in ds.take(200)]
positions, flags = np.transpose(delivered)
print(f"{flags.mean():.0%} urgent, after reading about {positions.max():,} questions")

# %% tags=["claims"]
assert 18 < positions.max() / 200 < 45, "Dozens for each one delivered"

# %% [markdown]
# Dozens for each one delivered, since it can only wait for the rare ones to come by. So put it *before* any
# expensive decoding, and note the extra `map`: it hands back `(class, element)`, not your element.
#
# ## Pitfalls
#
# - **A padding value that is also a word.** With another tokeniser, 0 may be a real token. Ask it for its
#   padding id.
# - **Padded labels.** When there is a label for every token, the padding has labels too. Keep them out of the
#   loss and the accuracy, or the model is rewarded for predicting nothing.
# - **Matching predictions to rows after bucketing.** Buckets change the order. Carry an id in each element, or
#   use `padded_batch` for test data.
# - **Windows across a join.** If one stream holds several patients or sensors, make windows within each, in a
#   `flat_map` or `interleave`, and not across them.
# - **Balancing before the split.** Copies of a rare example land on both sides.
# - **A `filter` for each of many classes.** Every one reads the whole source. `cache` the small ones, or write
#   each class to its own files.
#
# ## Recap
#
# Learn the vocabulary from the training data. Pad each batch only as far as it needs, mask the padding, and
# bucket by length to have less of it. Cut a series in time *before* you cut it into windows, and remember `shift`,
# `drop_remainder` and `flat_map`. To balance classes, repeat each one and sample between them, on the training side
# only.
#
# ## Check yourself
#
# **1.** You raise the batch size from 8 to 256 and keep `padded_batch`. The share of padding
# (a) falls  (b) stays the same  (c) rises
#
# <details><summary>Answer</summary>
#
# **(c).** The average question is as long as ever, but the longest of 256 is longer than the longest of 8, and it
# sets the width. With a batch of one there is no padding at all.
#
# </details>
#
# **2.** A model scores well in `evaluate` and badly when it serves one question at a time. What do you check first?
# (a) the mask  (b) the shuffle buffer  (c) the number of buckets
#
# <details><summary>Answer</summary>
#
# **(a).** A single question has no padding. A model that was never told about padding has learnt to expect a
# certain amount of it.
#
# </details>
#
# **3.** How many windows does `Dataset.range(100).window(10, shift=5, drop_remainder=True)` give?
# (a) 10  (b) 19  (c) 20  (d) 91
#
# <details><summary>Answer</summary>
#
# **(b).** They start at 0, 5, …, 90. One that started at 95 would have only five elements, and is dropped.
#
# </details>
#
# **4.** `sample_from_datasets([common, rare], [0.5, 0.5]).repeat()` runs for a long time. If `rare` holds 1% of
# the examples, its share of the stream is
# (a) 1%  (b) about a quarter  (c) a half
#
# <details><summary>Answer</summary>
#
# **(a).** Each pass gives every example once, and the weights only decide the order. The `repeat` has to go on each
# input.
#
# </details>
#
# ## Going deeper
#
# **How padding grows.** If lengths have the distribution function $F$, the longest of $B$ has $F^B$, and the share
# of padding is $1 - \mathrm{E}[\ell] / \mathrm{E}[\max \ell]$. The expected maximum is near the $B/(B+1)$ quantile,
# so a batch of 64 is as wide as roughly the 98th percentile. For attention, whose cost goes with the square of the
# width, the waste is larger still. Language models often avoid padding altogether by *packing*: joining texts end
# to end with a separator and cutting equal lengths, which in tf.data is `unbatch().batch(width)`.
#
# **Undoing the balance.** Resampling changes how common each class is, and leaves each class looking the same. By
# Bayes' rule, a model trained with the rare class at a share $q$, when its real share is $p$, overstates the odds
# by $\frac{q/(1-q)}{p/(1-p)}$. Subtract the logarithm of that from the rare class's logit to get honest
# probabilities back. Here it is about 4.
#
# **The cost of rejection.** To reach shares $q_c$ from shares $p_c$ by discarding alone, you must read
# $\max_c q_c/p_c$ elements for each one delivered. Compare $0.5/p$ with the count printed above.
#
# **Next:** [the exercises](../exercises/08_sequences.ipynb), then [9. Training](09_training.ipynb).
