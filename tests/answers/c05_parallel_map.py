from concurrent.futures import ThreadPoolExecutor, as_completed

import numpy as np
import tensorflow as tf

from tests.answers import right, spoiled, spoilers, wasteful, wrong

Dataset = tf.data.Dataset
AUTOTUNE = tf.data.AUTOTUNE

for exercise in ("parallel_map", "vectorize_map", "native_ops", "beat_autotune"):
    spoiled(exercise, spoilers.first_batch_lost, spoilers.labels_reversed, spoilers.batches_of_two)
    spoiled(exercise, spoilers.position_kept)
spoiled("native_ops", spoilers.labels_as_floats, spoilers.batches_reversed)
spoiled("stragglers", spoilers.position_kept)


def _threads(count):
    options = tf.data.Options()
    options.threading.private_threadpool_size = count
    return options


def _python_pool(examples, load, workers):
    def loaded():
        with ThreadPoolExecutor(workers) as pool:
            yield from pool.map(lambda pair: load(*pair), list(examples))

    return Dataset.from_generator(loaded, output_signature=examples.map(load).element_spec)


def _interleaved(examples, load, width, deterministic=None):
    return examples.interleave(
        lambda *pair: Dataset.from_tensors(pair).map(load),
        cycle_length=width,
        num_parallel_calls=width,
        deterministic=deterministic,
    )


@right("parallel_map")
def autotune(examples, load, batch_size):
    return examples.map(load, num_parallel_calls=AUTOTUNE).batch(batch_size).prefetch(AUTOTUNE)


@right("parallel_map")
def two_workers(examples, load, batch_size):
    return examples.map(load, num_parallel_calls=2).batch(batch_size)


@right("parallel_map")
def interleave_for_map(examples, load, batch_size):
    return _interleaved(examples, load, 8, deterministic=False).batch(batch_size)


@right("parallel_map")
def interleave_left_to_autotune(examples, load, batch_size):
    def load_one(*pair):
        return Dataset.from_tensors(pair).map(load)

    return examples.interleave(load_one, num_parallel_calls=AUTOTUNE).batch(batch_size)


@right("parallel_map")
def shuffled_and_unordered(examples, load, batch_size):
    return examples.shuffle(1000).map(load, 8, deterministic=False).batch(batch_size)


@wasteful("parallel_map", "serial-calls")
def prefetch_alone(examples, load, batch_size):
    return examples.map(load).batch(batch_size).prefetch(AUTOTUNE)


@wasteful("parallel_map", "serial-calls")
def loaded_up_front(examples, load, batch_size):
    arrays = examples.map(load).batch(10_000).get_single_element()
    return Dataset.from_tensor_slices(arrays).batch(batch_size)


@wasteful("parallel_map", "serial-calls")
def parallel_batch(examples, load, batch_size):
    return examples.map(load).batch(batch_size, num_parallel_calls=AUTOTUNE)


@wasteful("parallel_map", "serial-calls")
def loaded_while_opening(examples, load, batch_size):
    # `interleave` reads its datasets in parallel, but makes them one at a time.
    ds = examples.interleave(lambda *pair: Dataset.from_tensors(load(*pair)), 8, 1, 8)
    return ds.batch(batch_size)


@wasteful("parallel_map", "serial-calls")
def many_calls_on_one_thread(examples, load, batch_size):
    return examples.map(load, 8).batch(batch_size).with_options(_threads(1))


@wrong("parallel_map", "missing-examples")
def spent_after_one_epoch(examples, load, batch_size):
    batches = examples.map(load, 8).batch(batch_size)
    iterator = iter(batches)
    return Dataset.from_generator(lambda: iterator, output_signature=batches.element_spec)


@wrong("parallel_map", "wrong-steps")
def skips_the_load(examples, load, batch_size):
    return examples.batch(batch_size)


@wrong("parallel_map", "raised")
def batches_first(examples, load, batch_size):
    return examples.batch(batch_size).map(load, AUTOTUNE)


_kept = {}


@wrong("parallel_map", "foreign-examples")
def keeps_results_between_calls(examples, load, batch_size):
    if len(examples) not in _kept:
        _kept[len(examples)] = examples.map(load, 8).batch(10_000).get_single_element()
    return Dataset.from_tensor_slices(_kept[len(examples)]).batch(batch_size)


@right("vectorize_map")
def batch_then_parallel_map(examples, scale, batch_size):
    return examples.batch(batch_size).map(scale, AUTOTUNE).prefetch(AUTOTUNE)


@right("vectorize_map")
def large_batches_cut_up(examples, scale, batch_size):
    return examples.batch(4 * batch_size).map(scale).rebatch(batch_size)


@right("vectorize_map")
def unbatched_and_batched_again(examples, scale, batch_size):
    return examples.batch(1024).map(scale).unbatch().batch(batch_size)


@right("vectorize_map")
def scaled_in_one_call(examples, scale, batch_size):
    everything = scale(*examples.batch(len(examples)).get_single_element())
    return Dataset.from_tensor_slices(everything).batch(batch_size)


@right("vectorize_map")
def vectorised_by_tensorflow(examples, scale, batch_size):
    ds = examples.batch(batch_size)
    return ds.map(lambda *batch: tf.vectorized_map(lambda pair: scale(*pair), batch))


@wasteful("vectorize_map", "unvectorized-map")
def more_workers(examples, scale, batch_size):
    return examples.map(scale, num_parallel_calls=AUTOTUNE).batch(batch_size).prefetch(AUTOTUNE)


@wasteful("vectorize_map", "unvectorized-map")
def cached(examples, scale, batch_size):
    return examples.map(scale).cache().batch(batch_size)


@wasteful("vectorize_map", "unvectorized-map")
def in_threes(examples, scale, batch_size):
    return examples.batch(3).map(scale).rebatch(batch_size)


@wrong("vectorize_map", "wrong-steps")
def scales_twice(examples, scale, batch_size):
    return examples.map(scale).batch(batch_size).map(scale)


@wrong("vectorize_map", "order-changed")
def shuffles(examples, scale, batch_size):
    return examples.shuffle(50).batch(batch_size).map(scale)


@wrong("vectorize_map", "wrong-batch-size")
def larger_batches(examples, scale, batch_size):
    return examples.batch(4 * batch_size).map(scale)


@wrong("vectorize_map", "wrong-batch-size")
def short_batch_at_every_seam(examples, scale, batch_size):
    scaled = examples.batch(2039).map(scale)
    return scaled.flat_map(lambda *chunk: Dataset.from_tensor_slices(chunk).batch(batch_size))


def _standardised(images, axis, padding):
    pixels = tf.pad(tf.cast(images, tf.float32), padding)
    mean, variance = tf.nn.moments(pixels, axis, keepdims=True)
    return (pixels - mean) * tf.math.rsqrt(variance)


def _in_numpy(images):
    pixels = np.pad(images.astype(np.float32), [(0, 0), (2, 2), (2, 2)])
    return (pixels - pixels.mean((1, 2), keepdims=True)) / pixels.std((1, 2), keepdims=True)


@right("native_ops")
def one_image_at_a_time(examples, batch_size):
    ds = examples.map(lambda x, y: (_standardised(x, [0, 1], [[2, 2], [2, 2]]), y))
    return ds.batch(batch_size)


@right("native_ops")
def image_module(examples, batch_size):
    def standardise(images, labels):
        padded = tf.image.pad_to_bounding_box(images[..., None], 2, 2, 32, 32)
        return tf.image.per_image_standardization(padded)[..., 0], labels

    return examples.batch(batch_size).map(standardise, AUTOTUNE)


@right("native_ops")
def numpy_up_front(examples, batch_size):
    images, labels = next(examples.batch(len(examples)).as_numpy_iterator())
    return Dataset.from_tensor_slices((_in_numpy(images), labels)).batch(batch_size)


@wasteful("native_ops", "python-in-map")
def numpy_function_instead(examples, batch_size):
    def standardise(images, labels):
        made = tf.numpy_function(_in_numpy, [images], tf.float32)
        return tf.ensure_shape(made, [None, 32, 32]), labels

    return examples.batch(batch_size).map(standardise)


@wasteful("native_ops", "python-in-map")
def generator_instead(examples, batch_size):
    ds = examples.batch(batch_size)
    spec = tf.TensorSpec([None, 32, 32]), ds.element_spec[1]
    return Dataset.from_generator(
        lambda: ((_in_numpy(x), y) for x, y in ds.as_numpy_iterator()), output_signature=spec
    )


@wrong("native_ops", "order-changed")
def order_left_to_luck(examples, batch_size):
    def standardise(images, labels):
        return _standardised(images, [1, 2], [[0, 0], [2, 2], [2, 2]]), labels

    return examples.batch(batch_size).map(standardise, 2, deterministic=False)


@wrong("native_ops", "wrong-values")
def spread_of_a_sample(examples, batch_size):
    return one_image_at_a_time(examples, batch_size).map(lambda x, y: (x * (1023 / 1024) ** 0.5, y))


@wrong("native_ops", "wrong-values")
def scaled_below_the_floor_of_the_spread(examples, batch_size):
    return image_module(examples.map(lambda x, y: (tf.cast(x, tf.float32) / 255, y)), batch_size)


@wrong("native_ops", "unknown-shape")
def shape_still_lost(examples, batch_size):
    ds = examples.batch(batch_size)
    return ds.map(lambda x, y: (tf.numpy_function(_in_numpy, [x], tf.float32), y), AUTOTUNE)


@wrong("native_ops", "wrong-values")
def mean_of_the_batch(examples, batch_size):
    ds = examples.batch(batch_size)
    return ds.map(lambda x, y: (_standardised(x, [0, 1, 2], [[0, 0], [2, 2], [2, 2]]), y))


@wrong("native_ops", "wrong-values")
def pads_last(examples, batch_size):
    def standardise(image, label):
        return tf.pad(_standardised(image, [0, 1], [[0, 0], [0, 0]]), [[2, 2], [2, 2]]), label

    return examples.map(standardise).batch(batch_size)


@right("stragglers")
def order_given_up_in_options(examples, load):
    options = tf.data.Options()
    options.deterministic = False
    return examples.map(load, 8).with_options(options)


@right("stragglers")
def six_workers_unordered(examples, load):
    return examples.map(load, 6, deterministic=False).prefetch(2)


@right("stragglers")
def order_kept_by_a_long_queue(examples, load):
    return _python_pool(examples, load, 8)


@right("stragglers")
def long_queue_on_eight_threads(examples, load):
    return examples.map(load, 64).with_options(_threads(8))


@wasteful("stragglers", "head-of-line-blocking")
def shuffled_beforehand(examples, load):
    return examples.shuffle(100).map(load, 8)


@wasteful("stragglers", "head-of-line-blocking")
def deep_prefetch(examples, load):
    return examples.map(load, 8).prefetch(100)


@wasteful("stragglers", "head-of-line-blocking")
def shuffled_afterwards(examples, load):
    return examples.map(load, 8).shuffle(100)


@wrong("stragglers", "missing-examples")
def stops_early(examples, load):
    return examples.map(load, 8, deterministic=False).take(len(examples) - 4)


@wrong("stragglers", "too-many-connections")
def more_workers_than_allowed(examples, load):
    return examples.map(load, 64)


@wrong("stragglers", "too-many-connections")
def one_connection_too_many(examples, load):
    return examples.map(load, 9, deterministic=False)


@wrong("stragglers", "too-many-connections")
def limit_left_to_autotune(examples, load):
    return examples.map(load, AUTOTUNE, deterministic=False)


@wrong("stragglers", "zip-misaligned")
def labels_zipped_on_afterwards(examples, load):
    images = examples.map(lambda *pair: load(*pair)[0], 8, deterministic=False)
    return Dataset.zip(images, examples.map(lambda _, label: label))


@wrong("stragglers", "wrong-steps")
def makes_no_requests(examples, load):
    return examples.prefetch(8)


@wrong("stragglers", "wrong-type")
def returns_batches(examples, load):
    return examples.map(load, 8, deterministic=False).batch(8)


@right("beat_autotune")
def autotune_with_more_threads(examples, load, batch_size):
    return examples.map(load, AUTOTUNE).batch(batch_size).with_options(_threads(32))


@right("beat_autotune")
def eight_threads_set_early(examples, load, batch_size):
    return examples.with_options(_threads(8)).map(load, 8).batch(batch_size)


@right("beat_autotune")
def python_threads(examples, load, batch_size):
    return _python_pool(examples, load, 16).batch(batch_size)


@wasteful("beat_autotune", "too-few-in-flight")
def more_calls_same_threads(examples, load, batch_size):
    return examples.map(load, 32).batch(batch_size)


@wasteful("beat_autotune", "too-few-in-flight")
def more_threads_serial_map(examples, load, batch_size):
    return examples.map(load).batch(batch_size).with_options(_threads(32))


@wrong("beat_autotune", "order-changed")
def order_given_up(examples, load, batch_size):
    return examples.shuffle(16).map(load, 16).batch(batch_size).with_options(_threads(16))


@wrong("beat_autotune", "order-changed")
def results_as_they_complete(examples, load, batch_size):
    def loaded():
        with ThreadPoolExecutor(16) as pool:
            futures = [pool.submit(load, *pair) for pair in examples]
            yield from (future.result() for future in as_completed(futures))

    spec = examples.map(load).element_spec
    return Dataset.from_generator(loaded, output_signature=spec).batch(batch_size)


@wrong("beat_autotune", "wrong-steps")
def no_requests(examples, load, batch_size):
    return examples.batch(batch_size).with_options(_threads(16))


@wasteful("beat_autotune", "too-few-in-flight")
def three_at_a_time(examples, load, batch_size):
    return examples.map(load, 16).batch(batch_size).with_options(_threads(3))


@wrong("vectorize_map", "wrong-steps")
def one_call_for_each_half(examples, scale, batch_size):
    return examples.batch(batch_size).map(lambda x, y: (scale(x, y)[0], scale(x, y)[1]))
