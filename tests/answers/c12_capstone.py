import csv
import re
import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import tensorflow as tf

from tests.answers import right, spoiled, spoilers, wasteful, wrong

Dataset = tf.data.Dataset
AUTOTUNE = tf.data.AUTOTUNE


def _split_files(pattern, held_out, **listing):
    files = Dataset.list_files(pattern, **(listing or {"shuffle": False}))
    return [
        part.flat_map(tf.data.TFRecordDataset)
        for part in (files.skip(held_out), files.take(held_out))
    ]


@right("five_faults")
def last_shards_by_glob(pattern, held_out, decode, augment, batch_size):
    files = sorted(tf.io.gfile.glob(pattern))
    training, validation = (
        tf.data.TFRecordDataset(part, num_parallel_reads=3).map(decode).cache()
        for part in (files[:-held_out], files[-held_out:])
    )
    return training.map(augment).shuffle(1000).batch(batch_size), validation.batch(batch_size)


@right("five_faults")
def file_list_shuffled_once(pattern, held_out, decode, augment, batch_size):
    files = Dataset.list_files(pattern, shuffle=False)
    files = files.shuffle(100, seed=1, reshuffle_each_iteration=False)
    training, validation = (
        part.interleave(tf.data.TFRecordDataset, 4, 2, AUTOTUNE, deterministic=False)
        .map(decode, AUTOTUNE)
        .cache()
        for part in (files.skip(held_out), files.take(held_out))
    )
    training = training.shuffle(10_000).map(augment, AUTOTUNE).batch(batch_size).shuffle(5)
    return training, validation.shuffle(50).batch(batch_size)


@right("five_faults")
def decoded_up_front(pattern, held_out, decode, augment, batch_size):
    training, validation = (
        Dataset.from_tensor_slices(part.map(decode).batch(10_000).get_single_element())
        for part in _split_files(pattern, held_out)
    )
    return training.shuffle(10_000).map(augment).batch(batch_size), validation.batch(batch_size)


@wrong("five_faults", "split-leak")
def files_still_shuffled(pattern, held_out, decode, augment, batch_size):
    training, validation = (
        part.map(decode).cache() for part in _split_files(pattern, held_out, shuffle=True)
    )
    return training.shuffle(10_000).map(augment).batch(batch_size), validation.batch(batch_size)


@wrong("five_faults", "augmented-validation")
def augment_only_moved_past_the_cache(pattern, held_out, decode, augment, batch_size):
    training, validation = (
        part.map(decode).cache().map(augment) for part in _split_files(pattern, held_out)
    )
    return training.shuffle(10_000).batch(batch_size), validation.batch(batch_size)


@wrong("five_faults", "cache-after-random")
def augmentation_still_cached(pattern, held_out, decode, augment, batch_size):
    training, validation = (part.map(decode) for part in _split_files(pattern, held_out))
    training = training.map(augment).cache().shuffle(10_000)
    return training.batch(batch_size), validation.cache().batch(batch_size)


@wrong("five_faults", "shuffle-after-batch")
def batches_still_shuffled(pattern, held_out, decode, augment, batch_size):
    training, validation = (part.map(decode).cache() for part in _split_files(pattern, held_out))
    return training.map(augment).batch(batch_size).shuffle(10_000), validation.batch(batch_size)


@wrong("five_faults", "weak-reshuffle")
def buffer_of_half_a_batch(pattern, held_out, decode, augment, batch_size):
    training, validation = (part.map(decode).cache() for part in _split_files(pattern, held_out))
    training = training.shuffle(batch_size // 2).map(augment)
    return training.batch(batch_size), validation.batch(batch_size)


@wrong("five_faults", "eval-drops-rows")
def remainder_still_dropped(pattern, held_out, decode, augment, batch_size):
    training, validation = (part.map(decode).cache() for part in _split_files(pattern, held_out))
    training = training.shuffle(10_000).map(augment).batch(batch_size)
    return training, validation.batch(batch_size, drop_remainder=True)


@wrong("five_faults", "wrong-steps")
def augmentation_deleted(pattern, held_out, decode, augment, batch_size):
    training, validation = (part.map(decode).cache() for part in _split_files(pattern, held_out))
    return training.shuffle(10_000).batch(batch_size), validation.batch(batch_size)


@wrong("five_faults", "wrong-split-size")
def holds_out_records(pattern, held_out, decode, augment, batch_size):
    ds = tf.data.TFRecordDataset(sorted(tf.io.gfile.glob(pattern))).map(decode).cache()
    training = ds.skip(held_out).shuffle(10_000).map(augment).batch(batch_size)
    return training, ds.take(held_out).batch(batch_size)


def _finished(training, validation, decode, augment, batch_size):
    training = training.map(decode).cache().shuffle(10_000).map(augment)
    return training.batch(batch_size), validation.map(decode).cache().batch(batch_size)


@wrong("five_faults", "shards-cut")
def as_many_records_from_all_shards(pattern, held_out, decode, augment, batch_size):
    files = sorted(tf.io.gfile.glob(pattern))
    size = len(list(tf.data.TFRecordDataset(files[:held_out])))
    ds = tf.data.TFRecordDataset(files, num_parallel_reads=len(files))
    return _finished(ds.skip(size), ds.take(size), decode, augment, batch_size)


@wrong("five_faults", "split-leak")
def file_order_fixed_by_training(pattern, held_out, decode, augment, batch_size):
    files = Dataset.list_files(pattern).cache()
    training, validation = map(
        tf.data.TFRecordDataset, (files.skip(held_out), files.take(held_out))
    )
    return _finished(training, validation, decode, augment, batch_size)


@wrong("five_faults", "wrong-steps")
def augmented_on_both_sides_of_the_cache(pattern, held_out, decode, augment, batch_size):
    training, validation = (part.map(decode) for part in _split_files(pattern, held_out))
    training = training.map(augment).cache().shuffle(10_000).map(augment)
    return training.batch(batch_size), validation.cache().batch(batch_size)


spoiled("five_faults", spoilers.first_batch_lost, spoilers.labels_reversed)
spoiled("five_faults", spoilers.batches_of_two, spoilers.position_kept)


@wasteful("five_faults", "repeated-work")
def validation_not_cached(pattern, held_out, decode, augment, batch_size):
    training, validation = (part.map(decode) for part in _split_files(pattern, held_out))
    training = training.cache().shuffle(10_000).map(augment)
    return training.batch(batch_size), validation.batch(batch_size)


@wasteful("five_faults", "repeated-work")
def cache_deleted(pattern, held_out, decode, augment, batch_size):
    training, validation = (part.map(decode) for part in _split_files(pattern, held_out))
    return training.shuffle(10_000).map(augment).batch(batch_size), validation.batch(batch_size)


def _files(paths, labels):
    return Dataset.from_tensor_slices((paths, labels))


def _shrink(jpeg, label, method="area"):
    image = tf.image.resize(tf.io.decode_jpeg(jpeg, channels=3), [64, 64], method)
    return tf.cast(image, tf.float32) / 255, label


def _loader(read, method="area"):
    return lambda path, label: _shrink(read(path), label, method)


def _augment(image, label):
    return tf.image.random_flip_left_right(tf.image.random_crop(image, [56, 56, 3])), label


def _cached(paths, labels, read):
    return _files(paths, labels).map(_loader(read), AUTOTUNE).cache()


@right("speed_ladder")
def textbook(paths, labels, read, batch_size):
    ds = _cached(paths, labels, read).shuffle(len(paths)).map(_augment, AUTOTUNE)
    return ds.batch(batch_size).prefetch(AUTOTUNE)


@right("speed_ladder")
def jpegs_cached_on_file(paths, labels, read, batch_size):
    ds = _files(paths, labels).map(lambda path, label: (read(path), label), 8, deterministic=False)
    ds = ds.cache(str(Path(tempfile.mkdtemp(), "jpegs"))).shuffle(len(paths))
    return ds.map(lambda *pair: _augment(*_shrink(*pair, "bilinear")), 2).batch(batch_size)


@right("speed_ladder")
def python_threads_up_front(paths, labels, read, batch_size):
    with ThreadPoolExecutor(16) as pool:
        jpegs = [jpeg.numpy() for jpeg in pool.map(read, paths)]
    ds = _files(jpegs, labels).map(lambda *pair: _shrink(*pair, "nearest")).cache()
    return ds.shuffle(len(paths)).map(_augment).batch(batch_size)


@wasteful("speed_ladder", "repeated-work")
def bronze_parallel_only(paths, labels, read, batch_size):
    ds = _files(paths, labels).shuffle(len(paths)).map(_loader(read), AUTOTUNE)
    return ds.map(_augment).batch(batch_size).prefetch(AUTOTUNE)


@wasteful("speed_ladder", "serial-calls")
def silver_cache_only(paths, labels, read, batch_size):
    ds = _files(paths, labels).map(_loader(read)).cache()
    return ds.shuffle(len(paths)).map(_augment).batch(batch_size)


@wasteful("speed_ladder", "repeated-work")
def no_medal_for_prefetch(paths, labels, read, batch_size):
    ds = _files(paths, labels).shuffle(len(paths)).map(_loader(read))
    return ds.map(_augment).batch(batch_size).prefetch(AUTOTUNE)


@wrong("speed_ladder", "cache-after-random")
def crops_cached(paths, labels, read, batch_size):
    ds = _files(paths, labels).map(_loader(read), AUTOTUNE).map(_augment).cache()
    return ds.shuffle(len(paths)).batch(batch_size)


@wrong("speed_ladder", "cache-after-shuffle")
def order_cached(paths, labels, read, batch_size):
    ds = _files(paths, labels).shuffle(len(paths)).map(_loader(read), AUTOTUNE).cache()
    return ds.map(_augment).batch(batch_size)


@wrong("speed_ladder", "shared-draw")
def one_crop_for_a_batch(paths, labels, read, batch_size):
    def augment(images, labels):
        images = tf.image.random_crop(images, [tf.shape(images)[0], 56, 56, 3])
        return tf.image.random_flip_left_right(images), labels

    return _cached(paths, labels, read).shuffle(len(paths)).batch(batch_size).map(augment)


def _read_twice(paths, read):
    for path in paths * 2:
        read(path)


@wasteful("speed_ladder", "repeated-work")
def files_inspected_first(paths, labels, read, batch_size):
    _read_twice(paths, read)
    return textbook(paths, labels, read, batch_size)


def _place(count=9):
    return tf.random.uniform([], maxval=count, dtype=tf.int32)


def _coin(probability=0.5):
    return tf.random.uniform([]) < probability


def _cropped(photos, draw):
    """`draw(label)` gives the top, the left and whether to flip."""

    def augment(image, label):
        top, left, flip = draw(label)
        image = tf.slice(image, [top, left, 0], [56, 56, 3])
        return tf.where(flip, image[:, ::-1], image), label

    return photos.map(augment)


def _drawn(draw, paths, labels, read, batch_size):
    return _cropped(_cached(paths, labels, read).shuffle(len(paths)), draw).batch(batch_size)


@wrong("speed_ladder", "uneven-draws")
def flip_left_out(*given):
    return _drawn(lambda _: (_place(), _place(), False), *given)


@wrong("speed_ladder", "uneven-draws")
def flipped_two_times_in_five(*given):
    return _drawn(lambda _: (_place(), _place(), _coin(0.4)), *given)


@wrong("speed_ladder", "uneven-draws")
def last_row_never_reached(*given):
    return _drawn(lambda _: (_place(8), _place(), _coin()), *given)


@wrong("speed_ladder", "linked-draws")
def one_number_for_both_edges(*given):
    return _drawn(lambda _: (place := _place(), place, _coin()), *given)


@wrong("speed_ladder", "random-repeats-each-epoch")
def flip_decided_by_the_label(*given):
    return _drawn(lambda label: (_place(), _place(), label % 2 == 0), *given)


@wrong("speed_ladder", "out-of-range")
def bicubic_not_clipped(paths, labels, read, batch_size):
    def load(path, label):
        image = tf.io.decode_jpeg(read(path), channels=3)
        return tf.image.resize(image, [64, 64], "bicubic", antialias=True) / 255, label

    ds = _files(paths, labels).map(load, AUTOTUNE).cache()
    return ds.shuffle(len(paths)).map(_augment).batch(batch_size)


@wrong("speed_ladder", "wrong-pixels")
def upside_down(*given):
    return textbook(*given).map(lambda images, labels: (images[:, ::-1], labels))


@wrong("speed_ladder", "partial-shuffle")
def buffer_of_three_quarters(paths, labels, read, batch_size):
    ds = _cached(paths, labels, read).shuffle(len(paths) * 3 // 4)
    return ds.map(_augment).batch(batch_size)


for _exercise in ("speed_ladder", "ladder_on_a_budget"):
    spoiled(_exercise, spoilers.batches_of_two, spoilers.position_kept)
spoiled("speed_ladder", spoilers.first_batch_lost)
spoiled("speed_ladder", spoilers.labels_as_floats, code="wrong-type")
spoiled("ladder_on_a_budget", spoilers.labels_reversed)


@wrong("speed_ladder", "wrong-pixels")
def shrunk_by_half_only(paths, labels, read, batch_size):
    def load(path, label):
        return tf.cast(tf.io.decode_jpeg(read(path), 3, ratio=2), tf.float32) / 255, label

    ds = _files(paths, labels).map(load, AUTOTUNE).cache()
    return ds.shuffle(len(paths)).map(_augment).batch(batch_size)


@wrong("speed_ladder", "zip-misaligned")
def labels_zipped_back_on(paths, labels, read, batch_size):
    images = _cached(paths, labels, read).shuffle(len(paths)).map(lambda image, _: image)
    return Dataset.zip(images, Dataset.from_tensor_slices(labels)).map(_augment).batch(batch_size)


def _two_routes(files, load, kept, count, calls=AUTOTUNE):
    return [
        files.take(kept).map(load, calls).cache().shuffle(kept),
        files.skip(kept).shuffle(count).map(load, calls),
    ]


def _merged(routes, kept, count, batch_size, **sampling):
    ds = Dataset.sample_from_datasets(routes, [kept / count, 1 - kept / count], **sampling)
    return ds.map(_augment).batch(batch_size)


@right("ladder_on_a_budget")
def exact_choices(paths, labels, read, batch_size, max_kept):
    count = len(paths)
    routes = _two_routes(_files(paths, labels), _loader(read), max_kept, count)
    choices = Dataset.from_tensor_slices((np.arange(count) >= max_kept).astype(np.int64))
    ds = Dataset.choose_from_datasets(routes, choices.shuffle(count), stop_on_empty_dataset=False)
    return ds.map(_augment).batch(batch_size)


@right("ladder_on_a_budget")
def random_parts_one_after_the_other(paths, labels, read, batch_size, max_kept):
    order = np.random.default_rng().permutation(len(paths))
    files = _files(np.array(paths)[order], labels[order])
    kept, streamed = _two_routes(files, _loader(read), max_kept, len(paths), calls=64)
    return streamed.concatenate(kept).map(_augment).batch(batch_size).prefetch(AUTOTUNE)


@right("ladder_on_a_budget")
def dictionary_of_jpegs(paths, labels, read, batch_size, max_kept):
    kept = dict.fromkeys(path.encode() for path in paths[:max_kept])

    def fetch(path):
        jpeg = kept.get(path) or read(path).numpy()
        if path in kept:
            kept[path] = jpeg
        return jpeg

    load = _loader(lambda path: tf.numpy_function(fetch, [path], tf.string))
    ds = _files(paths, labels).shuffle(len(paths)).map(load, 16)
    return ds.map(_augment).batch(batch_size)


@wasteful("ladder_on_a_budget", "repeated-work")
def keeps_nothing(paths, labels, read, batch_size, max_kept):
    return bronze_parallel_only(paths, labels, read, batch_size)


@wasteful("ladder_on_a_budget", "too-many-kept")
def keeps_everything(paths, labels, read, batch_size, max_kept):
    return textbook(paths, labels, read, batch_size)


@wasteful("ladder_on_a_budget", "shuffle-memory")
def everything_in_the_shuffle_buffer(paths, labels, read, batch_size, max_kept):
    kept, streamed = _two_routes(_files(paths, labels), _loader(read), max_kept, len(paths))
    return kept.concatenate(streamed).shuffle(len(paths)).map(_augment).batch(batch_size)


@wasteful("ladder_on_a_budget", "serial-calls")
def one_read_at_a_time(paths, labels, read, batch_size, max_kept):
    routes = _two_routes(_files(paths, labels), _loader(read), max_kept, len(paths), calls=None)
    return _merged(routes, max_kept, len(paths), batch_size)


@wasteful("ladder_on_a_budget", "too-many-kept")
def three_quarters_rounded_up(paths, labels, read, batch_size, max_kept):
    return exact_choices(paths, labels, read, batch_size, -(-3 * len(paths) // 4))


@wasteful("ladder_on_a_budget", "too-many-waiting")
def everything_prefetched(*given):
    return exact_choices(*given).prefetch(100)


@wasteful("ladder_on_a_budget", "repeated-work")
def files_inspected_before_choosing(paths, labels, read, batch_size, max_kept):
    _read_twice(paths, read)
    return exact_choices(paths, labels, read, batch_size, max_kept)


def _frugally_drawn(draw, paths, labels, read, batch_size, max_kept):
    routes = _two_routes(_files(paths, labels), _loader(read), max_kept, len(paths))
    ds = Dataset.sample_from_datasets(routes, [0.75, 0.25])
    return _cropped(ds, draw).batch(batch_size)


@wrong("ladder_on_a_budget", "uneven-draws")
def place_rounded(*given):
    return _frugally_drawn(lambda _: (_place(), (_place(16) + 1) // 2, _coin()), *given)


@wrong("ladder_on_a_budget", "linked-draws")
def one_number_for_edge_and_flip(*given):
    return _frugally_drawn(lambda _: ((both := _place(18)) // 2, _place(), both < 9), *given)


@wrong("ladder_on_a_budget", "shared-draw")
def one_flip_for_a_batch(*given):
    ds = _frugally_drawn(lambda _: (_place(), _place(), False), *given)
    return ds.map(lambda images, labels: (tf.where(_coin(), images[:, :, ::-1], images), labels))


@wrong("ladder_on_a_budget", "out-of-range")
def left_unscaled(*given):
    return exact_choices(*given).map(lambda images, labels: (images * 255, labels))


@wrong("ladder_on_a_budget", "cache-after-random")
def crops_kept(paths, labels, read, batch_size, max_kept):
    def load(path, label):
        return _augment(*_shrink(read(path), label))

    routes = _two_routes(_files(paths, labels), load, max_kept, len(paths))
    return Dataset.sample_from_datasets(routes, [0.75, 0.25]).batch(batch_size)


@wrong("ladder_on_a_budget", "no-shuffle")
def paths_permuted_once(paths, labels, read, batch_size, max_kept):
    order = np.random.default_rng().permutation(len(paths))
    files, load = _files(np.array(paths)[order], labels[order]), _loader(read)
    kept, streamed = files.take(max_kept).map(load, 8).cache(), files.skip(max_kept).map(load, 8)
    return kept.concatenate(streamed).map(_augment).batch(batch_size)


@wrong("ladder_on_a_budget", "uneven-merge")
def weights_swapped(paths, labels, read, batch_size, max_kept):
    routes = _two_routes(_files(paths, labels), _loader(read), max_kept, len(paths))
    return Dataset.sample_from_datasets(routes, [0.25, 0.75]).map(_augment).batch(batch_size)


@wrong("ladder_on_a_budget", "partial-shuffle")
def small_buffer_for_streamed_paths(paths, labels, read, batch_size, max_kept):
    files, load = _files(paths, labels), _loader(read)
    kept, _ = _two_routes(files, load, max_kept, len(paths))
    streamed = files.skip(max_kept).shuffle(1 + max_kept // 5).map(load, AUTOTUNE)
    return _merged([kept, streamed], max_kept, len(paths), batch_size)


@wrong("ladder_on_a_budget", "missing-examples")
def only_what_fits(paths, labels, read, batch_size, max_kept):
    return textbook(paths[:max_kept], labels[:max_kept], read, batch_size)


@wrong("ladder_on_a_budget", "uneven-merge")
def sorted_parts_one_after_the_other(paths, labels, read, batch_size, max_kept):
    kept, streamed = _two_routes(_files(paths, labels), _loader(read), max_kept, len(paths))
    return kept.concatenate(streamed).map(_augment).batch(batch_size)


@wrong("ladder_on_a_budget", "repeated-examples")
def parts_cut_from_a_reshuffled_list(paths, labels, read, batch_size, max_kept):
    files = _files(paths, labels).shuffle(len(paths))
    routes = _two_routes(files, _loader(read), max_kept, len(paths))
    return _merged(routes, max_kept, len(paths), batch_size)


def _rows(paths):
    return tf.data.experimental.CsvDataset(paths, [tf.string, tf.int64], header=True)


def _encoded(paths, vocabulary, max_length, first_id=2, unwanted="[^a-z0-9 ]", put=""):
    ids = tf.range(len(vocabulary)) + first_id
    table = tf.lookup.StaticHashTable(tf.lookup.KeyValueTensorInitializer(vocabulary, ids), 1)

    def encode(text, label):
        text = tf.strings.regex_replace(tf.strings.lower(text), unwanted, put)
        return table.lookup(tf.strings.split(text))[:max_length], label

    return _rows(paths).map(encode).cache()


def _has_words(ids, label):
    return tf.size(ids) > 0


def _questions(*arguments, **mistakes):
    return _encoded(*arguments, **mistakes).filter(_has_words)


def _bucketed(ds, batch_size, **options):
    return ds.bucket_by_sequence_length(
        lambda ids, _: tf.size(ids), [6, 9, 12, 16, 21], [batch_size] * 6, **options
    )


@right("text_from_scratch")
def keras_layer_and_lines(paths, vocabulary, max_length, batch_size):
    vectorise = tf.keras.layers.TextVectorization(vocabulary=vocabulary)

    def encode(line):
        text, label = tf.io.decode_csv(line, ["", 0])
        return vectorise(text)[:max_length], label

    lines = Dataset.from_tensor_slices(paths).interleave(
        lambda path: tf.data.TextLineDataset(path).skip(1), cycle_length=len(paths)
    )
    return _bucketed(lines.map(encode).filter(_has_words).cache().shuffle(2000), batch_size)


@right("text_from_scratch")
def one_length_a_batch(paths, vocabulary, max_length, batch_size):
    ds = _questions(paths, vocabulary, max_length).shuffle(10_000)
    return ds.group_by_window(
        lambda ids, _: tf.size(ids, tf.int64), lambda _, rows: rows.batch(batch_size), batch_size
    )


@right("text_from_scratch")
def python_sorts_by_length(paths, vocabulary, max_length, batch_size):
    ids = {word: index + 2 for index, word in enumerate(vocabulary)}
    questions = []
    for path in paths:
        for row in csv.DictReader(Path(path).read_text().splitlines()):
            if words := re.sub("[^a-z0-9 ]", "", row["text"].lower()).split():
                questions.append(([ids.get(w, 1) for w in words[:max_length]], int(row["label"])))

    def batches():
        rng = np.random.default_rng()
        rows = sorted(questions, key=lambda question: len(question[0]) + rng.random())
        for start in rng.permutation(range(0, len(rows), batch_size)):
            tokens, labels = zip(*rows[start : start + batch_size], strict=True)
            yield [row + [0] * (len(tokens[-1]) - len(row)) for row in tokens], list(labels)

    signature = tf.TensorSpec([None, None], tf.int32), tf.TensorSpec([None], tf.int32)
    return Dataset.from_generator(batches, output_signature=signature)


@wasteful("text_from_scratch", "padding-waste")
def padded_only(paths, vocabulary, max_length, batch_size):
    return _questions(paths, vocabulary, max_length).shuffle(10_000).padded_batch(batch_size)


@wrong("text_from_scratch", "wrong-token-ids")
def ids_start_at_one(paths, vocabulary, max_length, batch_size):
    ds = _questions(paths, vocabulary, max_length, first_id=1)
    return _bucketed(ds.shuffle(10_000), batch_size)


@wrong("text_from_scratch", "wrong-token-ids")
def punctuation_splits_words(paths, vocabulary, max_length, batch_size):
    ds = _questions(paths, vocabulary, max_length, put=" ")
    return _bucketed(ds.shuffle(10_000), batch_size)


@wrong("text_from_scratch", "wrong-token-ids")
def never_cut(paths, vocabulary, max_length, batch_size):
    return _bucketed(_questions(paths, vocabulary, 1000).shuffle(10_000), batch_size)


def _cleaned_with(unwanted, paths, vocabulary, max_length, batch_size):
    ds = _questions(paths, vocabulary, max_length, unwanted=unwanted)
    return _bucketed(ds.shuffle(10_000), batch_size)


@wrong("text_from_scratch", "wrong-token-ids")
def underscores_kept(*given):
    return _cleaned_with(r"[^\w ]", *given)


@wrong("text_from_scratch", "wrong-token-ids")
def digits_deleted(*given):
    return _cleaned_with("[^a-z ]", *given)


@wrong("text_from_scratch", "wrong-token-ids")
def split_at_every_space(paths, vocabulary, max_length, batch_size):
    lookup = tf.keras.layers.StringLookup(vocabulary=vocabulary)

    def encode(text, label):
        text = tf.strings.regex_replace(tf.strings.lower(text), "[^a-z0-9 ]", "")
        return lookup(tf.strings.split(text, " "))[:max_length] + 1, label

    return _bucketed(_rows(paths).map(encode).shuffle(10_000), batch_size)


@wrong("text_from_scratch", "wrong-token-ids")
def padded_on_the_left(*given):
    ds = _questions(*given[:3]).map(lambda ids, label: (ids[::-1], label)).shuffle(10_000)
    return _bucketed(ds, given[3]).map(lambda ids, labels: (ids[:, ::-1], labels))


@wrong("text_from_scratch", "missing-examples")
def unknown_words_count_as_none(*given):
    ds = _questions(*given[:3]).filter(lambda ids, _: tf.reduce_any(ids > 1))
    return _bucketed(ds.shuffle(10_000), given[3])


@wrong("text_from_scratch", "small-shuffle-buffer")
def buffer_of_a_thousand(paths, vocabulary, max_length, batch_size):
    return _bucketed(_questions(paths, vocabulary, max_length).shuffle(1000), batch_size)


@wrong("text_from_scratch", "weak-reshuffle")
def one_shuffle_cached_then_stirred(paths, vocabulary, max_length, batch_size):
    ds = _questions(paths, vocabulary, max_length).shuffle(10_000).cache()
    return _bucketed(ds.shuffle(8), batch_size)


@wrong("text_from_scratch", "wrong-batch-size")
def one_row_too_many(paths, vocabulary, max_length, batch_size):
    return one_length_a_batch(paths, vocabulary, max_length, batch_size + 1)


spoiled("text_from_scratch", spoilers.labels_reversed, spoilers.position_kept)
spoiled("text_from_scratch", spoilers.labels_as_floats, code="wrong-type")


@wrong("text_from_scratch", "empty-rows")
def wordless_rows_kept(paths, vocabulary, max_length, batch_size):
    return _bucketed(_encoded(paths, vocabulary, max_length).shuffle(10_000), batch_size)


@wrong("text_from_scratch", "small-shuffle-buffer")
def buffer_of_one_file(paths, vocabulary, max_length, batch_size):
    return _bucketed(_questions(paths, vocabulary, max_length).shuffle(100), batch_size)


@wrong("text_from_scratch", "shuffle-after-batch")
def buckets_cached(paths, vocabulary, max_length, batch_size):
    ds = _questions(paths, vocabulary, max_length).shuffle(10_000)
    return _bucketed(ds, batch_size).cache().shuffle(100)


@wrong("text_from_scratch", "missing-examples")
def leftovers_of_each_bucket_dropped(paths, vocabulary, max_length, batch_size):
    ds = _questions(paths, vocabulary, max_length).shuffle(10_000)
    return _bucketed(ds, batch_size, drop_remainder=True)


@wrong("text_from_scratch", "wrong-batch-size")
def no_padding_in_batches_of_one(paths, vocabulary, max_length, batch_size):
    return _questions(paths, vocabulary, max_length).shuffle(10_000).batch(1)


@wrong("text_from_scratch", "missing-examples")
def equal_rows_dropped(paths, vocabulary, max_length, batch_size):
    ds = _questions(paths, vocabulary, max_length)
    rows = {ids.tobytes(): (ids, label) for ids, label in ds.as_numpy_iterator()}
    ds = Dataset.from_generator(rows.values, output_signature=ds.element_spec)
    return _bucketed(ds.shuffle(10_000), batch_size)


@wrong("speed_ladder", "shared-draw")
def half_of_each_batch_mirrored(paths, labels, read, batch_size):
    def flip(images, labels):
        chosen = tf.random.shuffle(tf.range(tf.size(labels))) % 2 == 0
        return tf.where(chosen[:, None, None, None], images[:, :, ::-1], images), labels

    ds = _cached(paths, labels, read).shuffle(len(paths))
    ds = ds.map(lambda image, label: (tf.image.random_crop(image, [56, 56, 3]), label))
    return ds.batch(batch_size).map(flip)


@wrong("text_from_scratch", "missing-examples")
def headers_known_by_their_first_word(paths, vocabulary, max_length, batch_size):
    first_word = vocabulary.index("text") + 2
    ds = _questions(paths, vocabulary, max_length).filter(lambda ids, _: ids[0] != first_word)
    return _bucketed(ds.shuffle(10_000), batch_size)
