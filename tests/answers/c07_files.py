import csv
import os
from pathlib import Path

import numpy as np
import tensorflow as tf

from tests.answers import right, spoiled, spoilers, wasteful, wrong
from tfdata_course.chapters import reference_answer

Dataset = tf.data.Dataset
AUTOTUNE = tf.data.AUTOTUNE


def _folder_name(path):
    return tf.strings.split(path, os.sep)[-2]


def _listing(folder, class_names):
    files = sorted(Path(folder).glob("*/*.jpg"))
    return [str(file) for file in files], [class_names.index(file.parent.name) for file in files]


@right("list_files_labels")
def label_from_the_path(folder, class_names, load, batch_size):
    def pair(path):
        return load(path), tf.argmax(_folder_name(path) == class_names)

    files = Dataset.list_files(str(Path(folder) / "*" / "*.jpg"))
    return files.map(pair, AUTOTUNE).batch(batch_size)


@right("list_files_labels")
def paired_in_python(folder, class_names, load, batch_size):
    ds = Dataset.from_tensor_slices(_listing(folder, class_names)).shuffle(10_000)
    return ds.map(lambda path, label: (load(path), label)).batch(batch_size)


@right("list_files_labels")
def zipped_in_order_then_cached(folder, class_names, load, batch_size):
    paths, labels = _listing(folder, class_names)
    images = Dataset.from_tensor_slices(paths).map(load)
    ds = Dataset.zip(images, Dataset.from_tensor_slices(labels))
    return ds.cache().shuffle(len(paths)).batch(batch_size)


@wrong("list_files_labels", "zip-misaligned")
def two_branches_of_a_seeded_listing(folder, class_names, load, batch_size):
    files = Dataset.list_files(f"{folder}/*/*.jpg", seed=1)
    labels = files.map(lambda path: tf.argmax(_folder_name(path) == class_names))
    return Dataset.zip(files.map(load), labels).batch(batch_size)


@wrong("list_files_labels", "no-shuffle")
def listing_not_shuffled(folder, class_names, load, batch_size):
    files = Dataset.list_files(f"{folder}/*/*.jpg", shuffle=False)
    ds = files.map(lambda path: (load(path), tf.argmax(_folder_name(path) == class_names)))
    return ds.batch(batch_size)


@wrong("list_files_labels", "zip-misaligned")
def numbered_alphabetically(folder, class_names, load, batch_size):
    return paired_in_python(folder, sorted(class_names), load, batch_size)


@wrong("list_files_labels", "wrong-type")
def names_for_labels(folder, class_names, load, batch_size):
    files = Dataset.list_files(f"{folder}/*/*.jpg")
    return files.map(lambda path: (load(path), _folder_name(path))).batch(batch_size)


@wrong("list_files_labels", "raised")
def every_file_taken_for_an_image(folder, class_names, load, batch_size):
    files = Dataset.list_files(f"{folder}/*/*")
    ds = files.map(lambda path: (load(path), tf.argmax(_folder_name(path) == class_names)))
    return ds.batch(batch_size)


def _loaded(listing, buffer_size, load, batch_size):
    ds = Dataset.from_tensor_slices(listing).shuffle(buffer_size)
    return ds.map(lambda path, label: (load(path), label)).batch(batch_size)


@wrong("list_files_labels", "small-shuffle-buffer")
def buffer_of_a_hundred(folder, class_names, load, batch_size):
    return _loaded(_listing(folder, class_names), 100, load, batch_size)


@wrong("list_files_labels", "partial-shuffle")
def buffer_of_most_files(folder, class_names, load, batch_size):
    return _loaded(_listing(folder, class_names), 370, load, batch_size)


@wrong("list_files_labels", "partial-shuffle")
def listed_class_by_class(folder, class_names, load, batch_size):
    files = [str(file) for name in class_names for file in Path(folder, name).glob("*.jpg")]
    labels = [class_names.index(Path(file).parent.name) for file in files]
    return _loaded((files, labels), 370, load, batch_size)


_SPOILERS = (
    spoilers.first_batch_lost,
    spoilers.labels_reversed,
    spoilers.batches_of_two,
    spoilers.position_kept,
)
spoiled("list_files_labels", *_SPOILERS)


def _penguin_parser(defaults, **options):
    def parse(line):
        fields = tf.io.decode_csv(line, ["", "", *defaults, "", 0], **options)
        return tf.stack(fields[2:6], axis=-1), fields[0]

    return parse


@right("csv_missing_values")
def csv_dataset(path, fill, batch_size):
    ds = tf.data.experimental.CsvDataset(
        path, [tf.string, *fill], header=True, na_value="NA", select_cols=[0, 2, 3, 4, 5]
    )
    return ds.map(lambda species, *measures: (tf.stack(measures), species)).batch(batch_size)


@right("csv_missing_values")
def nan_replaced_by_the_batch(path, fill, batch_size):
    lines = tf.data.TextLineDataset(path).skip(1).batch(batch_size)
    ds = lines.map(_penguin_parser([np.nan] * 4, na_value="NA"))
    return ds.map(lambda x, species: (tf.where(tf.math.is_nan(x), fill, x), species))


@right("csv_missing_values")
def pythons_csv_module(path, fill, batch_size):
    with Path(path).open(newline="", encoding="utf-8") as file:
        rows = list(csv.reader(file))[1:]
    measures = [
        [
            gap if cell in ("", "NA") else float(cell)
            for cell, gap in zip(row[2:6], fill, strict=True)
        ]
        for row in rows
    ]
    return Dataset.from_tensor_slices((measures, [row[0] for row in rows])).batch(batch_size)


@wrong("csv_missing_values", "wrong-fill")
def gaps_become_zero(path, fill, batch_size):
    lines = tf.data.TextLineDataset(path).skip(1)
    return lines.map(_penguin_parser([0.0] * 4, na_value="NA")).batch(batch_size)


@wrong("csv_missing_values", "missing-examples")
def defaults_but_errors_still_hidden(path, fill, batch_size):
    ds = tf.data.TextLineDataset(path).map(_penguin_parser(fill))
    return ds.ignore_errors().batch(batch_size)


@wrong("csv_missing_values", "raised")
def header_parsed(path, fill, batch_size):
    return tf.data.TextLineDataset(path).map(_penguin_parser(fill, na_value="NA")).batch(batch_size)


@wrong("csv_missing_values", "missing-examples")
def lines_with_na_filtered_out(path, fill, batch_size):
    lines = tf.data.TextLineDataset(path).skip(1)
    lines = lines.filter(lambda line: ~tf.strings.regex_full_match(line, ".*NA.*"))
    return lines.map(_penguin_parser(fill)).batch(batch_size)


@wrong("csv_missing_values", "wrong-fill")
def na_rewritten_as_zero(path, fill, batch_size):
    lines = tf.data.TextLineDataset(path).skip(1)
    lines = lines.map(lambda line: tf.strings.regex_replace(line, "NA", "0"))
    return lines.map(_penguin_parser(fill)).batch(batch_size)


@wrong("csv_missing_values", "raised")
def neighbouring_markers_missed(path, fill, batch_size):
    lines = tf.data.TextLineDataset(path).skip(1)
    lines = lines.map(lambda line: tf.strings.regex_replace(line, ",NA,", ",,"))
    return lines.map(_penguin_parser(fill)).batch(batch_size)


@wrong("csv_missing_values", "missing-examples")
def unmeasured_penguins_dropped(path, fill, batch_size):
    ds = csv_dataset(path, fill, batch_size).unbatch()
    return ds.filter(lambda measures, _: tf.reduce_any(measures != fill)).batch(batch_size)


@wrong("csv_missing_values", "wrong-type")
def measures_as_doubles(path, fill, batch_size):
    return csv_dataset(path, fill, batch_size).map(lambda x, y: (tf.cast(x, tf.float64), y))


spoiled("csv_missing_values", *_SPOILERS, spoilers.batches_reversed)


def _write(photos, path, encode, options=None, text=str.encode):
    with tf.io.TFRecordWriter(path, options) as writer:
        for pixels, label, caption in photos:
            example = tf.train.Example()
            fields = example.features.feature
            fields["pixels"].bytes_list.value.append(encode(pixels))
            fields["shape"].int64_list.value.extend(pixels.shape)
            fields["label"].int64_list.value.append(label)
            fields["caption"].bytes_list.value.append(text(caption))
            writer.write(example.SerializeToString())


def _read(path, decode, compression=None):
    schema = {
        "pixels": tf.io.FixedLenFeature([], tf.string),
        "shape": tf.io.FixedLenFeature([3], tf.int64),
        "label": tf.io.FixedLenFeature([], tf.int64),
        "caption": tf.io.FixedLenFeature([], tf.string),
    }

    def parse(record):
        fields = tf.io.parse_single_example(record, schema)
        return decode(fields["pixels"], fields["shape"]), fields["label"], fields["caption"]

    return tf.data.TFRecordDataset(path, compression).map(parse)


def _raw(encoded, shape):
    return tf.reshape(tf.io.decode_raw(encoded, tf.uint8), shape)


@right("tfrecord_round_trip")
def raw_bytes_and_shape(photos, path):
    _write(photos, path, np.ndarray.tobytes)
    return _read(path, _raw).prefetch(AUTOTUNE)


@right("tfrecord_round_trip")
def serialised_tensor(photos, path):
    _write(photos, path, lambda pixels: tf.io.serialize_tensor(pixels).numpy())
    return _read(path, lambda encoded, _: tf.io.parse_tensor(encoded, tf.uint8))


@right("tfrecord_round_trip")
def png(photos, path):
    _write(photos, path, lambda pixels: tf.io.encode_png(pixels).numpy())
    return _read(path, lambda encoded, _: tf.io.decode_image(encoded, channels=3))


@wrong("tfrecord_round_trip", "not-restored")
def jpeg_at_its_best(photos, path):
    _write(photos, path, lambda pixels: tf.io.encode_jpeg(pixels, quality=100).numpy())
    return _read(path, lambda encoded, _: tf.io.decode_jpeg(encoded))


@wrong("tfrecord_round_trip", "not-restored")
def shape_forgotten(photos, path):
    _write(photos, path, np.ndarray.tobytes)
    return _read(path, lambda encoded, _: tf.io.decode_raw(encoded, tf.uint8))


@wrong("tfrecord_round_trip", "not-restored")
def accents_dropped(photos, path):
    _write(photos, path, np.ndarray.tobytes, text=lambda text: text.encode("ascii", "ignore"))
    return _read(path, _raw)


@wrong("tfrecord_round_trip", "not-from-file")
def shapes_kept_in_memory(photos, path):
    _write(photos, path, np.ndarray.tobytes)
    shapes = Dataset.from_tensor_slices([list(photo[0].shape) for photo in photos])
    ds = Dataset.zip(_read(path, lambda encoded, _: encoded), shapes)
    return ds.map(lambda record, shape: (_raw(record[0], shape), record[1], record[2]))


@wrong("tfrecord_round_trip", "bad-record-file")
def compressed(photos, path):
    _write(photos, path, np.ndarray.tobytes, "GZIP")
    return _read(path, _raw, "GZIP")


@wrong("tfrecord_round_trip", "bad-record-file")
def never_written(photos, path):
    signature = tuple(tf.TensorSpec(None, dtype) for dtype in (tf.uint8, tf.int64, tf.string))
    return Dataset.from_generator(lambda: iter(photos), output_signature=signature)


@wrong("tfrecord_round_trip", "not-from-file")
def captions_looked_up_by_number(photos, path):
    numbered = [(pixels, label, str(number)) for number, (pixels, label, _) in enumerate(photos)]
    captions = tf.constant([caption for *_, caption in photos])
    ds = raw_bytes_and_shape(numbered, path)
    return ds.map(lambda x, y, number: (x, y, captions[tf.strings.to_number(number, tf.int32)]))


@wrong("tfrecord_round_trip", "not-from-file")
def count_kept_in_memory(photos, path):
    return raw_bytes_and_shape(photos, path).take(len(photos))


@wrong("tfrecord_round_trip", "not-from-file")
def cached(photos, path):
    return raw_bytes_and_shape(photos, path).cache()


@wrong("tfrecord_round_trip", "not-restored")
def label_in_one_byte(photos, path):
    return raw_bytes_and_shape(photos, path).map(lambda x, y, text: (x, tf.cast(y, tf.uint8), text))


@wrong("tfrecord_round_trip", "not-restored")
def old_file_kept(photos, path):
    return _read(path, _raw) if Path(path).exists() else raw_bytes_and_shape(photos, path)


spoiled("tfrecord_round_trip", spoilers.position_kept)


@right("parallel_interleave")
def eight_readers(paths, read_shard, batch_size):
    ds = Dataset.from_tensor_slices(paths)
    return ds.interleave(read_shard, cycle_length=8, num_parallel_calls=8).batch(batch_size)


@right("parallel_interleave")
def autotuned_over_every_shard(paths, read_shard, batch_size):
    ds = Dataset.from_tensor_slices(paths).shuffle(len(paths))
    ds = ds.interleave(read_shard, len(paths), num_parallel_calls=AUTOTUNE, deterministic=False)
    return ds.batch(batch_size).prefetch(AUTOTUNE)


@right("parallel_interleave")
def each_shard_prefetches(paths, read_shard, batch_size):
    ds = Dataset.from_tensor_slices(paths)
    ds = ds.interleave(lambda path: read_shard(path).prefetch(64), 16, 4, num_parallel_calls=16)
    return ds.batch(batch_size)


@wasteful("parallel_interleave", "few-readers")
def open_but_read_in_turn(paths, read_shard, batch_size):
    return Dataset.from_tensor_slices(paths).interleave(read_shard, 8).batch(batch_size)


@wasteful("parallel_interleave", "few-readers")
def prefetch_and_cache_alone(paths, read_shard, batch_size):
    ds = Dataset.from_tensor_slices(paths).flat_map(read_shard)
    return ds.cache().batch(batch_size).prefetch(AUTOTUNE)


@wasteful("parallel_interleave", "few-readers")
def fetched_while_building(paths, read_shard, batch_size):
    ds = Dataset.from_tensor_slices(paths).flat_map(read_shard)
    return Dataset.from_tensor_slices(ds.batch(10_000).get_single_element()).batch(batch_size)


@wrong("parallel_interleave", "wrong-batch-size")
def batched_inside_each_shard(paths, read_shard, batch_size):
    ds = Dataset.from_tensor_slices(paths)
    return ds.interleave(lambda path: read_shard(path).batch(batch_size), 8, num_parallel_calls=8)


@wrong("parallel_interleave", "missing-examples")
def first_eight_shards(paths, read_shard, batch_size):
    return eight_readers(paths[:8], read_shard, batch_size)


@wrong("parallel_interleave", "storage-bypassed")
def read_from_the_local_disk(paths, read_shard, batch_size):
    def decode(record):
        values = tf.io.decode_raw(record, tf.uint8)
        return tf.reshape(values[1:], [28, 28]), tf.cast(values[0], tf.int64)

    return tf.data.TFRecordDataset(paths).map(decode).batch(batch_size)


@wasteful("parallel_interleave", "few-readers")
def two_readers(paths, read_shard, batch_size):
    ds = Dataset.from_tensor_slices(paths)
    return ds.interleave(read_shard, cycle_length=2, num_parallel_calls=2).batch(batch_size)


@wasteful("parallel_interleave", "follows-the-cores")
def as_many_shards_as_cores(paths, read_shard, batch_size):
    ds = Dataset.from_tensor_slices(paths)
    ds = ds.interleave(lambda path: read_shard(path).prefetch(64), num_parallel_calls=AUTOTUNE)
    return ds.batch(batch_size)


@wasteful("parallel_interleave", "few-readers")
def counted_before_reading(paths, read_shard, batch_size):
    ds = Dataset.from_tensor_slices(paths)
    count = ds.flat_map(read_shard).reduce(np.int64(0), lambda count, _: count + 1)
    return ds.interleave(read_shard, 8, num_parallel_calls=8).shuffle(count).batch(batch_size)


spoiled("parallel_interleave", spoilers.labels_reversed, spoilers.position_kept)


def _schema(columns):
    floats = {name: tf.io.FixedLenFeature([], tf.float32) for name in columns}
    return {**floats, "month": tf.io.FixedLenFeature([], tf.int64)}


def _day_parser(columns, axis=-1):
    def parse(records):
        fields = tf.io.parse_example(records, _schema(columns))
        return tf.stack([fields[name] for name in columns], axis), fields["month"]

    return parse


@right("parse_by_batch")
def parallel_batches(path, columns, batch_size):
    ds = tf.data.TFRecordDataset(path).batch(batch_size)
    return ds.map(_day_parser(columns), AUTOTUNE).prefetch(AUTOTUNE)


@right("parse_by_batch")
def transposed_afterwards(path, columns, batch_size):
    ds = tf.data.TFRecordDataset(path).batch(batch_size).map(_day_parser(columns, axis=0))
    return ds.map(lambda by_column, month: (tf.transpose(by_column), month))


@right("parse_by_batch")
def large_blocks_cut_up(path, columns, batch_size):
    ds = tf.data.TFRecordDataset(path).batch(4 * batch_size).map(_day_parser(columns))
    return ds.rebatch(batch_size)


@wasteful("parse_by_batch", "unvectorized-map")
def batch_parser_fed_single_records(path, columns, batch_size):
    return tf.data.TFRecordDataset(path).map(_day_parser(columns)).batch(batch_size)


@wasteful("parse_by_batch", "unvectorized-map")
def more_threads(path, columns, batch_size):
    ds = tf.data.TFRecordDataset(path).map(_day_parser(columns), AUTOTUNE)
    return ds.batch(batch_size).prefetch(AUTOTUNE)


@wasteful("parse_by_batch", "unvectorized-map")
def loop_inside_the_batch(path, columns, batch_size):
    parse, types = _day_parser(columns), (tf.float32, tf.int64)
    ds = tf.data.TFRecordDataset(path).batch(batch_size)
    return ds.map(lambda records: tf.map_fn(parse, records, fn_output_signature=types))


@wrong("parse_by_batch", "wrong-type")
def stacked_on_the_old_axis(path, columns, batch_size):
    return tf.data.TFRecordDataset(path).batch(batch_size).map(_day_parser(columns, axis=0))


@wrong("parse_by_batch", "wrong-columns")
def reshaped_not_transposed(path, columns, batch_size):
    ds = stacked_on_the_old_axis(path, columns, batch_size)
    return ds.map(lambda by_column, month: (tf.reshape(by_column, [-1, len(columns)]), month))


@wrong("parse_by_batch", "wrong-columns")
def columns_in_alphabetical_order(path, columns, batch_size):
    return parallel_batches(path, sorted(columns), batch_size)


@wrong("parse_by_batch", "missing-examples")
def remainder_dropped(path, columns, batch_size):
    ds = tf.data.TFRecordDataset(path).batch(batch_size, drop_remainder=True)
    return ds.map(_day_parser(columns))


@wrong("parse_by_batch", "wrong-columns")
def columns_in_order_of_time(path, columns, batch_size):
    return parallel_batches(path, sorted(columns, key=lambda name: int(name[5:])), batch_size)


@wrong("parse_by_batch", "wrong-dtype")
def temperatures_as_doubles(path, columns, batch_size):
    return parallel_batches(path, columns, batch_size).map(lambda x, y: (tf.cast(x, tf.float64), y))


@wasteful("parse_by_batch", "unvectorized-map")
def batches_of_one(path, columns, batch_size):
    return parallel_batches(path, columns, 1).rebatch(batch_size)


@wasteful("parse_by_batch", "unvectorized-map")
def stacked_record_by_record(path, columns, batch_size):
    ds = tf.data.TFRecordDataset(path).batch(batch_size)
    ds = ds.map(lambda records: tf.io.parse_example(records, _schema(columns))).unbatch()
    ds = ds.map(lambda day: (tf.stack([day[name] for name in columns]), day["month"]))
    return ds.batch(batch_size)


spoiled("parse_by_batch", *_SPOILERS, spoilers.labels_as_floats, spoilers.batches_reversed)


@wrong("list_files_labels", "missing-examples")
def one_file_for_each_name(folder, class_names, load, batch_size):
    files = list({file.name: file for file in Path(folder).glob("*/*.jpg")}.values())
    labels = [class_names.index(file.parent.name) for file in files]
    ds = tf.data.Dataset.from_tensor_slices((list(map(str, files)), labels)).shuffle(len(files))
    return ds.map(lambda path, label: (load(path), label)).batch(batch_size)


@wrong("parallel_interleave", "missing-examples")
def sixteen_shards_at_most(paths, read_shard, batch_size):
    return reference_answer("parallel_interleave")(paths[:16], read_shard, batch_size)


@wrong("list_files_labels", "partial-shuffle")
def customary_buffer(folder, class_names, load, batch_size):
    return _loaded(_listing(folder, class_names), 1000, load, batch_size)


@wrong("list_files_labels", "weak-reshuffle")
def shuffled_once_and_then_mostly(folder, class_names, load, batch_size):
    ds = Dataset.from_tensor_slices(_listing(folder, class_names))
    ds = ds.shuffle(len(ds), reshuffle_each_iteration=False).shuffle(len(ds) * 9 // 10)
    return ds.map(lambda path, label: (load(path), label)).batch(batch_size)


@wrong("list_files_labels", "zip-misaligned")
def first_name_within_the_folders(folder, class_names, load, batch_size):
    paths, _ = _listing(folder, class_names)
    labels = [np.argmax([name in Path(path).parent.name for name in class_names]) for path in paths]
    return _loaded((paths, labels), len(paths), load, batch_size)


@wrong("csv_missing_values", "wrong-measures")
def through_half_precision(*arguments):
    ds = reference_answer("csv_missing_values")(*arguments)
    return ds.map(lambda x, y: (tf.cast(tf.cast(x, tf.float16), tf.float32), y))


@wrong("csv_missing_values", "wrong-fill")
def zero_taken_for_no_fill(path, fill, batch_size):
    fill = [value or float("nan") for value in fill]
    return reference_answer("csv_missing_values")(path, fill, batch_size)


@wrong("csv_missing_values", "missing-examples")
def equal_lines_dropped(path, fill, batch_size):
    lines = tf.data.TextLineDataset(path).skip(1).unique()
    return lines.map(_penguin_parser(fill, na_value="NA")).batch(batch_size)


@wrong("tfrecord_round_trip", "not-restored")
def label_through_a_float(photos, path):
    return raw_bytes_and_shape([(x, int(np.float32(y)), text) for x, y, text in photos], path)


@wrong("tfrecord_round_trip", "bad-record-file")
def one_photo_for_each_caption(photos, path):
    return raw_bytes_and_shape(list({photo[2]: photo for photo in photos}.values()), path)


@wrong("csv_missing_values", "wrong-fill")
def one_gap_replaces_the_row(path, fill, batch_size):
    ds = reference_answer("csv_missing_values")(path, [np.nan] * 4, batch_size)
    return ds.map(lambda x, y: (tf.where(tf.math.is_nan(tf.reduce_sum(x, 1, True)), fill, x), y))


@wrong("csv_missing_values", "missing-examples")
def fields_counted_from_the_end(path, fill, batch_size):
    def parse(line):
        fields = tf.strings.split(line, ",")
        measures = tf.strings.reduce_join(fields[-6:-2], separator=",")
        return tf.stack(tf.io.decode_csv(measures, fill, na_value="NA")), fields[0]

    return tf.data.TextLineDataset(path).skip(1).map(parse).ignore_errors().batch(batch_size)
