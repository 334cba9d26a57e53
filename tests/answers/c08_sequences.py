import numpy as np
import tensorflow as tf

from tests.answers import right, spoiled, spoilers, wasteful, wrong
from tfdata_course.chapters import reference_answer

Dataset = tf.data.Dataset


def _cut(examples, max_length):
    return examples.map(lambda ids, label: (ids[:max_length], label))


@right("pad_text")
def a_value_for_each_part(examples, max_length, pad_id, batch_size):
    values = (pad_id, 0)
    return _cut(examples, max_length).padded_batch(batch_size, ([None], []), values)


@right("pad_text")
def cut_after_padding(examples, max_length, pad_id, batch_size):
    ds = examples.padded_batch(batch_size, padding_values=pad_id)
    return ds.map(lambda ids, labels: (ids[:, :max_length], labels))


@right("pad_text")
def ragged_then_dense(examples, max_length, pad_id, batch_size):
    ds = _cut(examples, max_length).ragged_batch(batch_size)
    return ds.map(lambda ids, labels: (tf.cast(ids.to_tensor(pad_id), tf.int64), labels))


@wasteful("pad_text", "padding-waste")
def always_max_length(examples, max_length, pad_id, batch_size):
    return _cut(examples, max_length).padded_batch(batch_size, ([max_length], []), pad_id)


@wrong("pad_text", "wrong-padding")
def padded_with_zeros(examples, max_length, pad_id, batch_size):
    return _cut(examples, max_length).padded_batch(batch_size)


@wrong("pad_text", "raised")
def padded_shapes_expected_to_cut(examples, max_length, pad_id, batch_size):
    return examples.padded_batch(batch_size, ([max_length], []), pad_id)


@wrong("pad_text", "wrong-tokens")
def never_cut(examples, max_length, pad_id, batch_size):
    return examples.padded_batch(batch_size, padding_values=pad_id)


@wrong("pad_text", "wrong-tokens")
def end_kept(examples, max_length, pad_id, batch_size):
    ds = examples.map(lambda ids, label: (ids[-max_length:], label))
    return ds.padded_batch(batch_size, padding_values=pad_id)


@wrong("pad_text", "missing-examples")
def long_ones_dropped(examples, max_length, pad_id, batch_size):
    ds = examples.filter(lambda ids, _: tf.size(ids) <= max_length)
    return ds.padded_batch(batch_size, padding_values=pad_id)


@wrong("pad_text", "wrong-type")
def left_ragged(examples, max_length, pad_id, batch_size):
    return _cut(examples, max_length).ragged_batch(batch_size)


_SPOILERS = (spoilers.first_batch_lost, spoilers.labels_reversed, spoilers.position_kept)
spoiled("pad_text", *_SPOILERS, spoilers.batches_reversed)


@wrong("pad_text", "wrong-batch-size")
def batches_twice_the_size(examples, max_length, pad_id, batch_size):
    return a_value_for_each_part(examples, max_length, pad_id, 2 * batch_size)


def _length(ids, _):
    return tf.size(ids)


def _bucketed(ds, boundaries, batch_size, **options):
    sizes = [batch_size] * (len(boundaries) + 1)
    return ds.bucket_by_sequence_length(_length, boundaries, sizes, **options)


def _quantiles(lengths, buckets=14):
    return np.unique(np.quantile(lengths, np.arange(1, buckets) / buckets).astype(int)).tolist()


@right("padding_waste")
def quantile_buckets(examples, lengths, batch_size):
    return _bucketed(examples.shuffle(len(lengths)), _quantiles(lengths), batch_size)


@right("padding_waste")
def grouped_by_the_logarithm(examples, lengths, batch_size):
    def key(ids, _):
        return tf.cast(3 * tf.math.log(tf.cast(tf.size(ids), tf.float32)), tf.int64)

    ds = examples.shuffle(len(lengths))
    return ds.group_by_window(key, lambda _, group: group.padded_batch(batch_size), batch_size)


@right("padding_waste")
def sorted_within_large_pools(examples, lengths, batch_size):
    def split_up(ids, labels):
        order = tf.argsort(tf.math.count_nonzero(ids, axis=1))
        pool = Dataset.from_tensor_slices((tf.gather(ids, order), tf.gather(labels, order)))
        return pool.batch(batch_size)

    def trim(ids, labels):
        return ids[:, : tf.reduce_max(tf.math.count_nonzero(ids, axis=1))], labels

    pools = examples.shuffle(len(lengths)).padded_batch(25 * batch_size)
    return pools.flat_map(split_up).map(trim).shuffle(50)


@right("padding_waste")
def quantiles_with_both_ends(examples, lengths, batch_size):
    boundaries = sorted({int(length) for length in np.quantile(lengths, np.linspace(0, 1, 15))})
    return _bucketed(examples.shuffle(len(lengths)), boundaries, batch_size)


@wasteful("padding_waste", "padding-waste")
def boundaries_for_words_only(examples, lengths, batch_size):
    return _bucketed(examples.shuffle(len(lengths)), [6, 8, 10, 13, 17, 24], batch_size)


@wasteful("padding_waste", "padding-waste")
def short_and_long(examples, lengths, batch_size):
    return _bucketed(examples.shuffle(len(lengths)), [int(np.median(lengths))], batch_size)


@wrong("padding_waste", "no-shuffle")
def shuffle_forgotten(examples, lengths, batch_size):
    return _bucketed(examples, _quantiles(lengths), batch_size)


@wrong("padding_waste", "shuffle-after-batch")
def only_batches_shuffled(examples, lengths, batch_size):
    return _bucketed(examples, _quantiles(lengths), batch_size).shuffle(1000)


@wrong("padding_waste", "uneven-batches")
def a_bucket_for_every_length(examples, lengths, batch_size):
    ds = examples.shuffle(len(lengths))
    return ds.group_by_window(
        lambda ids, _: tf.size(ids, tf.int64), lambda _, group: group.batch(batch_size), batch_size
    )


@wrong("padding_waste", "questions-cut")
def cut_to_the_median(examples, lengths, batch_size):
    return _cut(examples, int(np.median(lengths))).shuffle(len(lengths)).padded_batch(batch_size)


@wrong("padding_waste", "missing-examples")
def short_batches_dropped(examples, lengths, batch_size):
    ds = examples.shuffle(len(lengths))
    return _bucketed(ds, _quantiles(lengths), batch_size, drop_remainder=True)


@wrong("padding_waste", "uneven-batches")
def one_too_many_in_a_batch(examples, lengths, batch_size):
    return quantile_buckets(examples, lengths, batch_size + 1)


@wrong("padding_waste", "wrong-tokens")
def padded_with_minus_one(examples, lengths, batch_size):
    ds = examples.shuffle(len(lengths))
    return _bucketed(ds, _quantiles(lengths), batch_size, padding_values=-1)


spoiled("padding_waste", spoilers.labels_reversed, spoilers.position_kept)


def _whole_windows(series, size, **options):
    return series.window(size, drop_remainder=True, **options).flat_map(lambda w: w.batch(size))


@right("forecast_windows")
def sliced_by_the_batch(series, history, horizon, shift, batch_size):
    size = history + horizon
    ds = series.window(size, shift).flat_map(lambda w: w.batch(size, drop_remainder=True))
    return ds.batch(batch_size).map(lambda rows: (rows[:, :history], rows[:, history:]))


@right("forecast_windows")
def framed_in_memory(series, history, horizon, shift, batch_size):
    rows = tf.signal.frame(series.batch(100_000).get_single_element(), history + horizon, shift)
    return Dataset.from_tensor_slices((rows[:, :history], rows[:, history:])).batch(batch_size)


@right("forecast_windows")
def two_streams_zipped(series, history, horizon, shift, batch_size):
    past = _whole_windows(series, history, shift=shift)
    future = _whole_windows(series.skip(history), horizon, shift=shift)
    return Dataset.zip(past, future).batch(batch_size)


@wrong("forecast_windows", "wrong-windows")
def shift_left_at_its_default(series, history, horizon, shift, batch_size):
    ds = _whole_windows(series, history + horizon)
    return ds.map(lambda w: (w[:history], w[history:])).batch(batch_size)


@wrong("forecast_windows", "broken-window")
def stride_for_shift(series, history, horizon, shift, batch_size):
    ds = _whole_windows(series, history + horizon, shift=1, stride=shift)
    return ds.map(lambda w: (w[:history], w[history:])).batch(batch_size)


@wrong("forecast_windows", "broken-window")
def future_inside_the_past(series, history, horizon, shift, batch_size):
    ds = _whole_windows(series, history, shift=shift)
    return ds.map(lambda w: (w, w[-horizon:])).batch(batch_size)


@wrong("forecast_windows", "raised")
def incomplete_windows_kept(series, history, horizon, shift, batch_size):
    size = history + horizon
    ds = series.window(size, shift).flat_map(lambda w: w.batch(size))
    return ds.map(lambda w: (w[:history], w[history:])).batch(batch_size)


@wrong("forecast_windows", "wrong-type")
def batch_sliced_on_the_wrong_axis(series, history, horizon, shift, batch_size):
    ds = _whole_windows(series, history + horizon, shift=shift).batch(batch_size)
    return ds.map(lambda rows: (rows[:history], rows[history:]))


@wrong("forecast_windows", "wrong-windows")
def window_that_just_fits_lost(series, history, horizon, shift, batch_size):
    ds = _whole_windows(series, history + horizon + 1, shift=shift)
    return ds.map(lambda w: (w[:history], w[history:-1])).batch(batch_size)


@wrong("forecast_windows", "order-changed")
def windows_shuffled(series, history, horizon, shift, batch_size):
    return two_streams_zipped(series, history, horizon, shift, 1).shuffle(100).rebatch(batch_size)


spoiled("forecast_windows", spoilers.batches_of_two, spoilers.position_kept)


def _batched(training, validation, batch_size):
    return training.shuffle(10_000).batch(batch_size), validation.batch(batch_size)


@right("leaky_windows")
def series_cut_and_cached(series, windows, cut, history, horizon, batch_size):
    training, validation = windows(series.take(cut)), windows(series.skip(cut - history))
    return _batched(training.cache(), validation.cache(), batch_size)


@right("leaky_windows")
def windows_cut_with_a_gap(series, windows, cut, history, horizon, batch_size):
    ds = windows(series)
    return _batched(ds.take(cut - history - horizon + 1), ds.skip(cut - history), batch_size)


@right("leaky_windows")
def numpy_views(series, windows, cut, history, horizon, batch_size):
    values = np.array(list(series.as_numpy_iterator()))

    def side(part):
        rows = np.lib.stride_tricks.sliding_window_view(part, history + horizon)
        return Dataset.from_tensor_slices((rows[:, :history], rows[:, history:]))

    return _batched(side(values[:cut]), side(values[cut - history :]), batch_size)


@wrong("leaky_windows", "window-overlap-leak")
def first_shuffle_deleted(series, windows, cut, history, horizon, batch_size):
    return _batched(windows(series).take(cut), windows(series).skip(cut), batch_size)


@wrong("leaky_windows", "window-overlap-leak")
def horizon_forgotten(series, windows, cut, history, horizon, batch_size):
    ds = windows(series)
    return _batched(ds.take(cut - history), ds.skip(cut - history), batch_size)


@wrong("leaky_windows", "wrong-windows")
def first_forecasts_lost(series, windows, cut, history, horizon, batch_size):
    return _batched(windows(series.take(cut)), windows(series.skip(cut)), batch_size)


@wrong("leaky_windows", "broken-window")
def hours_shuffled(series, windows, cut, history, horizon, batch_size):
    training = windows(series.take(cut).shuffle(cut))
    return training.batch(batch_size), windows(series.skip(cut - history)).batch(batch_size)


@wrong("leaky_windows", "no-shuffle")
def training_in_order(series, windows, cut, history, horizon, batch_size):
    training, validation = windows(series.take(cut)), windows(series.skip(cut - history))
    return training.batch(batch_size), validation.batch(batch_size)


def _sides(series, windows, cut, history):
    return windows(series.take(cut)), windows(series.skip(cut - history))


@wrong("leaky_windows", "partial-shuffle")
def buffer_of_a_thousand(series, windows, cut, history, horizon, batch_size):
    training, validation = _sides(series, windows, cut, history)
    return training.shuffle(1000).batch(batch_size), validation.batch(batch_size)


@wrong("leaky_windows", "order-changed")
def validation_shuffled_too(series, windows, cut, history, horizon, batch_size):
    training, validation = _sides(series, windows, cut, history)
    return _batched(training, validation.shuffle(cut), batch_size)


@wrong("leaky_windows", "wrong-windows")
def last_training_window_lost(series, windows, cut, history, horizon, batch_size):
    return _batched(windows(series.take(cut - 1)), windows(series.skip(cut - history)), batch_size)


spoiled("leaky_windows", spoilers.batches_of_two, spoilers.position_kept)


def _only(examples, wanted):
    return examples.filter(lambda _, label: label == wanted)


def _classes(examples, num_classes):
    return [_only(examples, label).cache().shuffle(1000) for label in range(num_classes)]


@right("balance_classes")
def taking_turns(examples, num_classes, batch_size):
    classes = [part.repeat() for part in _classes(examples, num_classes)]
    turns = Dataset.range(num_classes).repeat()
    return Dataset.choose_from_datasets(classes, turns).batch(batch_size, drop_remainder=True)


@right("balance_classes")
def repeated_to_equal_lengths(examples, num_classes, batch_size):
    counts = np.bincount([label for _, label in examples.as_numpy_iterator()])
    parts = zip(_classes(examples, num_classes), counts, strict=True)
    classes = [part.repeat(5000 // count) for part, count in parts]
    return Dataset.sample_from_datasets(classes).repeat().batch(batch_size)


@right("balance_classes")
def interleaved(examples, num_classes, batch_size):
    labels = Dataset.range(num_classes)
    ds = labels.interleave(lambda label: _only(examples, label).repeat(), num_classes)
    return ds.shuffle(100).batch(batch_size)


@right("balance_classes")
def rejection_sampling(examples, num_classes, batch_size):
    counts = np.bincount([label for _, label in examples.as_numpy_iterator()])
    ds = examples.shuffle(1000).repeat()
    ds = ds.rejection_resample(
        lambda _, label: tf.cast(label, tf.int32),
        [1 / num_classes] * num_classes,
        (counts / counts.sum()).tolist(),
    )
    return ds.map(lambda _, pair: pair).batch(batch_size)


@right("balance_classes")
def weighted_draws_with_replacement(examples, num_classes, batch_size):
    texts, labels = examples.batch(100_000).get_single_element()
    logits = -np.log(np.bincount(labels))[labels.numpy()][None]

    def draw(_):
        rows = tf.random.categorical(logits, batch_size)[0]
        return tf.gather(texts, rows), tf.gather(labels, rows)

    return Dataset.counter().map(draw)


@right("balance_classes")
def restarted_with_new_draws(examples, num_classes, batch_size):
    ds = Dataset.sample_from_datasets(
        _classes(examples, num_classes), stop_on_empty_dataset=True, rerandomize_each_iteration=True
    )
    return ds.repeat().batch(batch_size)


@wrong("balance_classes", "draws-replay")
def restarted_with_the_same_draws(examples, num_classes, batch_size):
    ds = Dataset.sample_from_datasets(_classes(examples, num_classes), stop_on_empty_dataset=True)
    return ds.repeat().batch(batch_size)


@wrong("balance_classes", "sampler-runs-dry")
def equal_weights_spelled_out(examples, num_classes, batch_size):
    weights = [1 / num_classes] * num_classes
    ds = Dataset.sample_from_datasets(_classes(examples, num_classes), weights)
    return ds.repeat().batch(batch_size)


@wrong("balance_classes", "stream-ends")
def stops_with_the_rarest(examples, num_classes, batch_size):
    classes = _classes(examples, num_classes)
    return Dataset.sample_from_datasets(classes, stop_on_empty_dataset=True).batch(batch_size)


@wrong("balance_classes", "stream-ends")
def a_hundred_passes(examples, num_classes, batch_size):
    classes = [part.repeat(100) for part in _classes(examples, num_classes)]
    return Dataset.sample_from_datasets(classes).batch(batch_size)


@wrong("balance_classes", "sampler-runs-dry")
def a_hundred_passes_again_and_again(examples, num_classes, batch_size):
    classes = [part.repeat(100) for part in _classes(examples, num_classes)]
    return Dataset.sample_from_datasets(classes).repeat().batch(batch_size)


@wrong("balance_classes", "examples-unused")
def cut_to_the_rarest(examples, num_classes, batch_size):
    rarest = np.bincount([label for _, label in examples.as_numpy_iterator()]).min()
    classes = [_only(examples, label).take(rarest).cache().repeat() for label in range(num_classes)]
    return Dataset.sample_from_datasets(classes).batch(batch_size)


@wrong("balance_classes", "classes-in-runs")
def whole_batches_take_turns(examples, num_classes, batch_size):
    classes = [part.repeat().batch(batch_size) for part in _classes(examples, num_classes)]
    return Dataset.choose_from_datasets(classes, Dataset.range(num_classes).repeat())


@wrong("balance_classes", "unbalanced-classes")
def only_shuffled(examples, num_classes, batch_size):
    return examples.shuffle(1000).repeat().batch(batch_size)


def _sampled(examples, num_classes, weights=None):
    classes = [part.repeat() for part in _classes(examples, num_classes)]
    return Dataset.sample_from_datasets(classes, weights)


@wrong("balance_classes", "unbalanced-classes")
def first_class_favoured(examples, num_classes, batch_size):
    return _sampled(examples, num_classes, [1.5] + [1.0] * (num_classes - 1)).batch(batch_size)


@wrong("balance_classes", "examples-unused")
def first_example_skipped(examples, num_classes, batch_size):
    return _sampled(examples.skip(1), num_classes).batch(batch_size)


@wrong("balance_classes", "short-batches")
def batched_before_repeating(examples, num_classes, batch_size):
    return _sampled(examples, num_classes).take(20 * batch_size + 1).batch(batch_size).repeat()


@wrong("balance_classes", "stream-ends")
def a_hundred_turns_for_each_example(examples, num_classes, batch_size):
    classes = [part.repeat(100) for part in _classes(examples, num_classes)]
    turns = Dataset.range(num_classes).repeat()
    return Dataset.choose_from_datasets(classes, turns).batch(batch_size)


@wrong("balance_classes", "stream-ends")
def a_hundred_passes_interleaved(examples, num_classes, batch_size):
    labels = Dataset.range(num_classes)
    ds = labels.interleave(lambda label: _only(examples, label).repeat(100), num_classes)
    return ds.batch(batch_size)


spoiled("balance_classes", spoilers.labels_reversed)


@wrong("forecast_windows", "broken-window")
def zero_taken_for_padding(series, *settings):
    return reference_answer("forecast_windows")(series.filter(lambda value: value != 0), *settings)


@wrong("pad_text", "missing-examples")
def single_words_dropped(examples, *settings):
    return reference_answer("pad_text")(examples.filter(lambda ids, _: tf.size(ids) > 1), *settings)


@wrong("leaky_windows", "partial-shuffle")
def buffer_for_half_a_year(series, windows, cut, history, horizon, batch_size):
    training, validation = _sides(series, windows, cut, history)
    return training.shuffle(4400).batch(batch_size), validation.batch(batch_size)


@wrong("leaky_windows", "weak-reshuffle")
def shuffled_once_and_then_mostly(series, windows, cut, history, horizon, batch_size):
    training, validation = _sides(series, windows, cut, history)
    training = training.shuffle(cut, reshuffle_each_iteration=False).shuffle(cut * 4 // 5)
    return training.batch(batch_size), validation.batch(batch_size)


@wrong("balance_classes", "unbalanced-classes")
def whole_copies_of_each_class(examples, num_classes, batch_size):
    counts = np.bincount([label for _, label in examples.as_numpy_iterator()])
    copies = counts.max() // counts
    return _sampled(examples, num_classes, (1.0 * copies * counts).tolist()).batch(batch_size)


@wrong("padding_waste", "missing-examples")
def equal_questions_dropped(examples, lengths, batch_size):
    rows = {ids.tobytes(): (ids, label) for ids, label in examples.as_numpy_iterator()}
    ds = Dataset.from_generator(rows.values, output_signature=examples.element_spec)
    return quantile_buckets(ds, lengths, batch_size)


@wrong("forecast_windows", "wrong-windows")
def framed_a_stretch_at_a_time(series, history, horizon, shift, batch_size):
    def frames(hours):
        return Dataset.from_tensor_slices(tf.signal.frame(hours, history + horizon, shift))

    ds = series.batch(4096).flat_map(frames).batch(batch_size)
    return ds.map(lambda rows: (rows[:, :history], rows[:, history:]))
