# %% [markdown]
# # 7. Files: exercises
#
# Five pipelines that start from a disk. Read [the lesson](../notebooks/07_files.ipynb) first.
#
# Each check writes real files to a temporary folder, calls your function on them, and deletes them
# again. The folder's name has a space and an accent in it, and the files differ every time. Run a
# check before you edit anything, to see the symptom. `course.hint("<id>")` gives hints one at a time.
# The checks also peek at one element of your dataset, and expect full epochs afterwards.

# %%
import tfdata_course as course

course.setup()

import tensorflow as tf

# %% [markdown]
# ## 1. Two listings of one folder
#
# `folder` has a subfolder for each class, and those hold the images, fewer than 10,000 in all:
# `sandal/photo 12.jpg`. Someone has left a text file among them. An image's label is the position
# of its subfolder's name in the list `class_names`, which is not in alphabetical order.
# `load(path)` reads and decodes one image.
#
# The labels below are worked out correctly and the images load correctly, yet nine in ten pairs are
# wrong.
#
# Return batches of `batch_size` pairs of `(image, integer label)`: every image once an epoch, the
# short last batch included, fully shuffled and dealt afresh in each epoch.


# %% exercise="list_files_labels"
def labelled_images(folder, class_names, load, batch_size):
    from pathlib import Path

    files = sorted(Path(folder).glob("*/*.jpg"))
    labels = [class_names.index(file.parent.name) for file in files]
    ds = tf.data.Dataset.from_tensor_slices(([str(file) for file in files], labels))
    ds = ds.shuffle(len(files))
    ds = ds.map(lambda path, label: (load(path), label))
    return ds.batch(batch_size)


# %% [markdown]
# ## 2. The penguins that went missing
#
# The file at `path` looks like this. A measurement or the sex may be missing, as either `NA` or
# nothing at all. Any text field may be quoted and hold a comma.
#
# ```text
# species,island,bill_length_mm,bill_depth_mm,flipper_length_mm,body_mass_g,sex,year
# Adelie,Torgersen,39.1,18.7,181,3750,male,2007
# Gentoo,Biscoe,NA,14.3,216,4100,NA,2007
# Adelie,"Dream, north shore",37.5,18.9,,2975,female,2007
# ```
#
# The reader below used to crash, and its author found a way to make it stop.
#
# Return **every** penguin, in the file's order, in batches of `batch_size` pairs of
# `(measures, species)`; the last batch may be short. `measures` is the four measurements as float32,
# and `species` is the string in the file. `fill` is a list of four floats: use its first for a
# missing bill length, its second for a missing bill depth, and so on.


# %% exercise="csv_missing_values"
def penguin_batches(path, fill, batch_size):
    def parse(line):
        fields = tf.io.decode_csv(line, ["", "", *fill, "", 0], na_value="NA")
        return tf.stack(fields[2:6]), fields[0]

    ds = tf.data.TextLineDataset(path).skip(1).map(parse)
    return ds.batch(batch_size)


# %% [markdown]
# ## 3. There and back again
#
# `photos` is a list of `(pixels, label, caption)`. `pixels` is a uint8 NumPy array of shape
# `(height, width, 3)`, and **the photos differ in size**. `label` is any `int` that fits in 32
# bits, and `caption` is a `str` such as `"cat no. 2, Kraków"`.
#
# Write them in order to an uncompressed TFRecord file at `path`, one `tf.train.Example` each,
# replacing any file that is there. The features are yours to choose. Then return an unbatched dataset
# that reads the file and gives `(pixels, label, caption)` back exactly: uint8 pixels in their own
# shape, an integer, and the caption in UTF-8.
#
# Each record must stand alone. The check will remove and reorder records in your file, add some that
# another call of your function wrote, and go through your dataset again. So read the file on every
# pass, with no `cache` and nothing kept from `photos`.


# %% exercise="tfrecord_round_trip"
def round_trip(photos, path):
    with tf.io.TFRecordWriter(path) as writer:
        for pixels, label, caption in photos:
            example = tf.train.Example()
            fields = example.features.feature
            fields["png"].bytes_list.value.append(tf.io.encode_png(pixels).numpy())
            fields["label"].int64_list.value.append(label)
            fields["caption"].bytes_list.value.append(caption.encode())
            writer.write(example.SerializeToString())

    schema = {
        "png": tf.io.FixedLenFeature([], tf.string),
        "label": tf.io.FixedLenFeature([], tf.int64),
        "caption": tf.io.FixedLenFeature([], tf.string),
    }

    def parse(record):
        fields = tf.io.parse_single_example(record, schema)
        return tf.io.decode_png(fields["png"], channels=3), fields["label"], fields["caption"]

    return tf.data.TFRecordDataset(path).map(parse)


# %% [markdown]
# ## 4. ⏱ One shard at a time
#
# `paths` is a list of eight or more shards, not always of equal length. `read_shard(path)` returns a
# dataset of the `(image, label)` pairs in one of them. The shards are real files, but the storage is
# simulated: every few records it makes the reader wait, as a distant server would. Read them only
# through `read_shard`.
#
# Return batches of `batch_size` pairs, in any order, with every example once an epoch. Only one batch
# may be short.
#
# **Target:** a first epoch at least **3× as fast as the starter's**, timed from the first request to
# the last batch, with at least three shards being read at once. It can be met on a single core, and
# must be met on any machine: do not leave the number of open shards to a default that depends on how
# many cores you have.


# %% exercise="parallel_interleave"
def shard_batches(paths, read_shard, batch_size):
    ds = tf.data.Dataset.from_tensor_slices(paths)
    ds = ds.interleave(read_shard, cycle_length=8, num_parallel_calls=8)
    return ds.batch(batch_size)


# %% [markdown]
# ## 5. ⏱ A parser called too often
#
# Each record in the TFRecord file at `path` is a day of Seattle's weather: one float feature for each
# hour, and an integer `month`. `columns` names the hours that the model wants. The file is local and
# tiny, and the pipeline is slow all the same.
#
# Return exactly what the starter returns: batches of `(temperatures, month)` in the file's order, the
# short last one included. `temperatures` is float32, with a row for each record and a column for each
# name in `columns`, in that order. `month` is int64.
#
# **Target:** building the pipeline and reading its first epoch is at least **2× as fast as with the
# starter**. Both are given two threads, so the gain has to come from doing less: the parser must not
# be called once for every record.


# %% exercise="parse_by_batch"
def parsed_batches(path, columns, batch_size):
    schema = {name: tf.io.FixedLenFeature([], tf.float32) for name in columns}
    schema["month"] = tf.io.FixedLenFeature([], tf.int64)

    def parse(records):
        fields = tf.io.parse_example(records, schema)
        return tf.stack([fields[name] for name in columns], axis=1), fields["month"]

    return tf.data.TFRecordDataset(path).batch(batch_size).map(parse)


# %% [markdown]
# ## In your own words
#
# You have 2 million JPEGs of about 100 kB each in a cloud bucket, in one folder for each of 1,000
# classes. A request to the bucket takes about 50 ms, however little it asks for. A colleague plans to
# convert each folder into one TFRecord file and read the files with `flat_map`.
#
# What does the plan get right, and what will go wrong in training? Say how you would write the
# shards, and how you would read them.

# %% [markdown] question="shard_plan_question"
# Packing is right: one request for each image is 100,000 seconds of waiting an epoch, whereas a
# thousand files of 200 MB can each be read in long runs. But each shard holds a single class, and
# `flat_map` reads one shard at a time. The model would get 2,000 images of one class in a row, more
# than a modest shuffle buffer can undo, and every request would still wait for the one before.
#
# I would shuffle the list of images once and then write about a thousand shards, keeping the JPEG
# bytes as they are. To read: shuffle the shard names in each epoch, `interleave` 16 or so with
# `num_parallel_calls` set, shuffle the still encoded records in a buffer of some thousands, and only
# then decode.
#
# Rubric: 1 point for seeing that one-class shards give one-class batches, and shuffling before
# writing. 1 point for explaining the cost of a request, and overlapping requests with a parallel
# `interleave`.

# %% [markdown]
# Next: [8. Sequences](../notebooks/08_sequences.ipynb), or back to
# [the start page](../notebooks/00_start.ipynb).
