# %% [markdown]
# # 9. Training: exercises
#
# The pipelines here are sound. The trouble is in the loops that read them. Read
# [the lesson](../notebooks/09_training.ipynb) first.
#
# Run each check before you change anything, to see the symptom. The checks use real images and
# text in amounts that change every time, so rely on the arguments and not on fixed numbers.
# A dataset that you return must still be right after a peek at its first element.
# `course.hint("<id>")` gives hints one at a time.

# %%
import tfdata_course as course

course.setup()

import tensorflow as tf

# %% [markdown]
# ## 1. Every other epoch is empty
#
# `examples` holds `num_examples` pairs, but like records in a file it cannot tell its own length.
# The check passes what you return to `model.fit(ds, steps_per_epoch=steps_per_epoch, epochs=...)`.
# At present Keras warns that "your input ran out of data", and every second epoch is suspiciously
# quick.
#
# Return `ds, steps_per_epoch` (an `int`, or `None`) so that **each epoch of `fit` holds every
# example exactly once**, in a new order (any will do), however many epochs there are. Batches hold
# `batch_size` pairs, but for a short last one. The last point is for letting Keras know the right
# number of steps before the first epoch starts.


# %% exercise="ran_out_of_data"
def fit_inputs(examples, num_examples, batch_size):
    ds = examples.shuffle(num_examples).batch(batch_size).repeat()
    steps_per_epoch = (num_examples + batch_size - 1) // batch_size
    return ds, steps_per_epoch


# %% [markdown]
# ## 2. One score for every split
#
# `splits` is a list of batched datasets with one `element_spec`: training, validation, test and a
# few more. `batch_loss(images, labels)` gives the summed loss of one batch. This model appears to
# do exactly as well on all of them.
#
# Return a list with the total loss of each split, 0 for an empty one. The last point is for keeping
# `batch_loss` compiled, and tracing it at most three times however many splits there are.


# %% exercise="captured_dataset"
def loss_by_split(splits, batch_loss):
    @tf.function
    def evaluate(dataset):
        total = 0.0
        for images, labels in dataset:
            total += batch_loss(images, labels)
        return total

    return [float(evaluate(split)) for split in splits]


# %% [markdown]
# ## 3. A new graph for every batch
#
# `batches` holds `(tokens, labels)`, each batch padded with zeros to its own longest sentence.
# `rates` is a list of Python floats, one learning rate for each batch.
# `update(tokens, labels, rate)` takes a training step and returns the loss; `rate` may be a number
# or a tensor. Someone added `tf.function`, and training became slower.
#
# Return the same list of losses, with `update` still compiled, and **traced at most three times**.
# Once is possible.


# %% exercise="stop_retracing"
def train_on_text(batches, rates, update):
    signature = [*batches.element_spec, tf.TensorSpec([], tf.float32)]
    step = tf.function(update, input_signature=signature)
    losses = []
    for (tokens, labels), rate in zip(batches, rates, strict=True):
        losses.append(float(step(tokens, labels, rate)))
    return losses


# %% [markdown]
# ## 4. ⏱ Compile the loop
#
# `step(images, labels)` trains a small network on one batch and returns the loss, a `float32`
# scalar. Return a function `train_epoch(batches)` that calls `step` on each batch in turn and gives
# back **one loss for each batch**, as a list or a 1-D tensor. It will be called again and again, on
# datasets that differ in content and length but have the same batch shapes.
#
# An epoch must be **at least 2× as fast as this starter's**, on the same device. The first call of
# `train_epoch` is not timed, so do any compiling by then: later calls must run `step` **compiled,
# without tracing it again**. Compiling only the step can meet the target. Once it does, try for the
# whole loop, and compare the ratios that the check reports.


# %% exercise="compile_loop"
def make_train_epoch(step):
    @tf.function
    def train_epoch(batches):
        losses = tf.TensorArray(tf.float32, size=0, dynamic_size=True)
        for images, labels in iter(batches):
            losses = losses.write(losses.size(), step(images, labels))
        return losses.stack()

    return train_epoch


# %% [markdown]
# ## 5. Resume exactly where you stopped
#
# `batches` is one long epoch, shuffled with no seed, and the machine is liable to be taken away.
# The check plays that part: it makes `model.step` raise, as a kill would, and then calls your
# function again with a new `model`, a new `batches` built by the same code, and the same
# `folder`. It does this several times, at the worst moments. Only what you wrote to `folder`
# survives.
#
# When your function at last runs to its end, `model` must have been trained on **every example
# exactly once**, counting the training that it inherited from checkpoints. No restart may go back
# more than `save_every` steps. There is nothing to return.


# %% exercise="resume_mid_epoch"
def train_resumably(model, batches, folder, save_every):
    steps_done = tf.Variable(0, dtype=tf.int64)
    iterator = iter(batches)
    checkpoint = tf.train.Checkpoint(model=model, steps_done=steps_done, iterator=iterator)
    manager = tf.train.CheckpointManager(checkpoint, folder, max_to_keep=2)
    manager.restore_or_initialize()
    for images, labels in iterator:
        model.step(images, labels)
        steps_done.assign_add(1)
        if steps_done % save_every == 0:
            manager.save()


# %% [markdown]
# ## In your own words
#
# A colleague's pipeline does two things to each photograph in `map`: it subtracts the training
# set's mean, and it flips the image at random. The exported model scores 91% in their notebook and
# 60% in production, where it is sent raw photographs. What went wrong? For each of the two steps,
# say where you would put it, and why.

# %% [markdown] question="training_question"
# The export holds the model and nothing of the pipeline, so in production nobody subtracts the mean
# and the model gets inputs unlike any that it trained on. Normalisation is part of the function from
# photograph to answer: put it in the model, as an adapted `Normalization` layer, or wrap the trained
# model in that layer before exporting. The flip is for training only, so it can stay in the
# pipeline, where it overlaps with the step and can never reach production. A `RandomFlip` layer in
# the model is safe as well, because it does nothing at inference.
#
# Rubric: 1 point for seeing that the pipeline is not exported, so production skips the
# normalisation. 1 point for placing both steps with a reason: normalisation in the exported model,
# the flip anywhere that only training runs it.

# %% [markdown]
# Next: [10. Accelerators](../notebooks/10_accelerators.ipynb), or back to
# [the start page](../notebooks/00_start.ipynb).
