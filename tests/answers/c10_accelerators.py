import time
import timeit

import keras
import numpy as np
import tensorflow as tf

from tests.answers import right, spoiled, spoilers, wasteful, wrong
from tests.answers.c04_prefetch import last_device, to_device

Dataset = tf.data.Dataset


def clock(work):
    start = time.perf_counter()
    work()
    return time.perf_counter() - start


@right("time_device_step")
def syncs_the_devices(step, batch, repeats):
    step(batch)
    tf.test.experimental.sync_devices()
    start = time.perf_counter()
    for _ in range(repeats):
        step(batch)
    tf.test.experimental.sync_devices()
    return (time.perf_counter() - start) / repeats


@right("time_device_step")
def median_of_single_steps(step, batch, repeats):
    return np.median([clock(lambda: float(step(batch))) for _ in range(repeats + 2)])


@right("time_device_step")
def best_of_timeit(step, batch, repeats):
    return min(timeit.repeat(lambda: step(batch).numpy(), number=1, repeat=repeats))


@right("time_device_step")
def reads_a_running_total(step, batch, repeats):
    float(step(batch))
    return clock(lambda: float(sum(step(batch) for _ in range(repeats)))) / repeats


@wrong("time_device_step", "clock-stopped-early")
def warms_up_but_never_waits(step, batch, repeats):
    step(batch).numpy()
    return clock(lambda: [step(batch) for _ in range(repeats)]) / repeats


@wrong("time_device_step", "warm-up-timed")
def waits_but_never_warms_up(step, batch, repeats):
    return clock(lambda: [step(batch).numpy() for _ in range(repeats)]) / repeats


@wrong("time_device_step", "warm-up-timed")
def warm_up_still_in_the_queue(step, batch, repeats):
    step(batch)
    return clock(lambda: [step(batch).numpy() for _ in range(repeats)]) / repeats


@wrong("time_device_step", "reading-too-long")
def returns_the_total(step, batch, repeats):
    step(batch).numpy()
    return clock(lambda: [step(batch).numpy() for _ in range(repeats)])


@wrong("time_device_step", "reading-too-long")
def returns_milliseconds(step, batch, repeats):
    return 1000 * syncs_the_devices(step, batch, repeats)


@wrong("time_device_step", "too-few-steps")
def times_one_step(step, batch, repeats):
    step(batch).numpy()
    return clock(lambda: step(batch).numpy())


@wrong("time_device_step", "too-few-steps")
def always_ten_steps(step, batch, repeats):
    return syncs_the_devices(step, batch, 10)


@wrong("time_device_step", "clock-stopped-early")
def guesses_a_constant(step, batch, repeats):
    syncs_the_devices(step, batch, repeats)
    return 0.015


def normaliser(mean, std):
    return lambda images: (tf.cast(images, tf.float32) / 255 - mean) / std


@right("send_uint8")
def rescaling_layer(examples, mean, std, batch_size):
    return examples.batch(batch_size), keras.layers.Rescaling(1 / 255 / std, -mean / std)


@right("send_uint8")
def lookup_table(examples, mean, std, batch_size):
    table = tf.constant((np.arange(256) / 255 - mean) / std, tf.float32)
    return examples.batch(batch_size), lambda images: tf.gather(table, tf.cast(images, tf.int32))


@right("send_uint8")
def flat_and_on_the_device(examples, mean, std, batch_size):
    flat = examples.map(lambda image, label: (tf.reshape(image, [-1]), label)).batch(batch_size)

    def prepare(images):
        return (
            tf.image.convert_image_dtype(tf.reshape(images, [-1, 28, 28]), "float32") - mean
        ) / std

    return flat.apply(to_device(last_device(), 2)), prepare


@wasteful("send_uint8", "wide-transfer")
def cast_left_on_the_host(examples, mean, std, batch_size):
    ds = examples.batch(batch_size).map(lambda x, y: (tf.cast(x, tf.float32), y))
    return ds, normaliser(mean, std)


@wasteful("send_uint8", "wide-transfer")
def half_precision(examples, mean, std, batch_size):
    ds = examples.batch(batch_size).map(lambda x, y: (tf.cast(x, tf.float16), y))
    return ds, normaliser(mean, std)


@wrong("send_uint8", "wrong-model-input")
def scales_then_casts_back(examples, mean, std, batch_size):
    ds = examples.batch(batch_size).map(lambda x, y: (tf.cast(x / 255, tf.uint8), y))
    return ds, lambda images: (tf.cast(images, tf.float32) - mean) / std


@wrong("send_uint8", "wrong-model-input")
def normalises_on_both_sides(examples, mean, std, batch_size):
    prepare = normaliser(mean, std)
    return examples.batch(batch_size).map(lambda x, y: (prepare(x), y)), prepare


@wrong("send_uint8", "wrong-model-input")
def divides_by_256(examples, mean, std, batch_size):
    return examples.batch(batch_size), lambda x: (tf.cast(x, tf.float32) / 256 - mean) / std


@wrong("send_uint8", "prepare-on-host")
def prepares_in_numpy(examples, mean, std, batch_size):
    def in_numpy(images):
        return np.float32((images / 255 - mean) / std)

    return examples.batch(batch_size), lambda x: tf.numpy_function(in_numpy, [x], tf.float32)


@wrong("send_uint8", "wrong-type")
def never_prepares(examples, mean, std, batch_size):
    return examples.batch(batch_size), lambda images: images


@wrong("send_uint8", "missing-examples")
def static_shapes(examples, mean, std, batch_size):
    return examples.batch(batch_size, drop_remainder=True), normaliser(mean, std)


@wrong("send_uint8", "wrong-model-input")
def prepares_in_half_precision(examples, mean, std, batch_size):
    def prepare(images):
        return tf.cast((tf.cast(images, tf.float16) / 255 - mean) / std, tf.float32)

    return examples.batch(batch_size), prepare


@wrong("send_uint8", "order-changed")
def batches_may_overtake(examples, mean, std, batch_size):
    ds = examples.batch(batch_size, num_parallel_calls=2, deterministic=False)
    return ds, normaliser(mean, std)


@wrong("send_uint8", "wrong-batch-size")
def sends_everything_at_once(examples, mean, std, batch_size):
    return examples.batch(len(examples)), normaliser(mean, std)


spoiled("send_uint8", spoilers.batches_reversed, spoilers.labels_as_floats, spoilers.position_kept)


def pass_times(stages):
    return {name: clock(lambda ds=ds: list(ds)) for name, ds in stages.items()}


def rises(times):
    return dict(zip(times, np.diff([0, *times.values()]), strict=True))


def model_time(stages, train_step, warm=True):
    batches = list(list(stages.values())[-1])
    if warm:
        train_step(*batches[0])
    return clock(lambda: [train_step(*batch) for batch in batches])


def largest(costs):
    return max(costs, key=costs.get)


@right("name_bottleneck")
def best_of_two_passes(stages, train_step):
    first, second = pass_times(stages), pass_times(stages)
    best = {name: min(first[name], second[name]) for name in stages}
    return largest({**rises(best), "model": model_time(stages, train_step)})


@right("name_bottleneck")
def model_as_one_more_stage(stages, train_step):
    last = list(stages.values())[-1]
    train_step(*next(iter(last)))
    training = clock(lambda: [train_step(*batch) for batch in last])
    return largest(rises({**pass_times(stages), "model": training}))


@right("name_bottleneck")
def repeats_one_batch_then_works_backwards(stages, train_step):
    last = list(stages.values())[-1]
    batch = next(iter(last))
    step = min(clock(lambda: train_step(*batch)) for _ in range(2))
    times = pass_times(dict(reversed(stages.items())))
    return largest({**rises(dict(reversed(times.items()))), "model": step * len(last)})


@wrong("name_bottleneck", "wrong-bottleneck")
def slowest_dataset(stages, train_step):
    return largest({**pass_times(stages), "model": model_time(stages, train_step)})


@wrong("name_bottleneck", "wrong-bottleneck")
def time_for_each_element(stages, train_step):
    each = {name: seconds / len(stages[name]) for name, seconds in pass_times(stages).items()}
    batches = len(list(stages.values())[-1])
    return largest({**rises(each), "model": model_time(stages, train_step) / batches})


@wrong("name_bottleneck", "wrong-bottleneck")
def forgets_the_model(stages, train_step):
    return largest(rises(pass_times(stages)))


@wrong("name_bottleneck", "model-blamed")
def times_the_compilation(stages, train_step):
    return largest({**rises(pass_times(stages)), "model": model_time(stages, train_step, False)})


@wrong("name_bottleneck", "wrong-bottleneck")
def model_against_the_whole_pipeline(stages, train_step):
    times = pass_times(stages)
    return (
        "model" if model_time(stages, train_step) > max(times.values()) else largest(rises(times))
    )


@wrong("name_bottleneck", "wrong-bottleneck")
def one_step_against_a_pass(stages, train_step):
    step = model_time(stages, train_step) / len(list(stages.values())[-1])
    return largest({**rises(pass_times(stages)), "model": step})


@wrong("name_bottleneck", "wrong-bottleneck")
def takes_batch_to_be_free(stages, train_step):
    costs = {**rises(pass_times(stages)), "model": model_time(stages, train_step)}
    return largest({**costs, "batch": 0})


@wrong("name_bottleneck", "wrong-type")
def trains_on_the_first_stage(stages, train_step):
    first = dict([next(iter(stages.items()))])
    return largest({**rises(pass_times(stages)), "model": model_time(first, train_step)})


@wrong("name_bottleneck", "wrong-type")
def guesses_a_name(stages, train_step):
    return "read"


def shuffled_rows(num_examples):
    return Dataset.range(num_examples).shuffle(num_examples)


@right("feed_fast_step")
def unbatches_and_ends_on_the_device(fetch, num_examples, max_rows, batch_size):
    ds = shuffled_rows(num_examples).batch(max_rows).map(fetch).unbatch().batch(batch_size)
    return ds.apply(to_device(last_device(), 2))


@right("feed_fast_step")
def whole_batches_to_a_request(fetch, num_examples, max_rows, batch_size):
    ds = shuffled_rows(num_examples).batch(max_rows // batch_size * batch_size).map(fetch)
    return ds.flat_map(lambda *chunk: Dataset.from_tensor_slices(chunk).batch(batch_size))


@right("feed_fast_step")
def reads_in_order_and_caches(fetch, num_examples, max_rows, batch_size):
    ds = Dataset.range(num_examples).batch(max_rows).map(fetch).unbatch().cache()
    return ds.shuffle(num_examples).batch(batch_size)


@wasteful("feed_fast_step", "small-requests")
def more_calls_and_a_deeper_buffer(fetch, num_examples, max_rows, batch_size):
    rows = shuffled_rows(num_examples).batch(batch_size)
    return rows.map(fetch, num_parallel_calls=16).prefetch(100)


@wasteful("feed_fast_step", "small-requests")
def only_prefetches_to_the_device(fetch, num_examples, max_rows, batch_size):
    return shuffled_rows(num_examples).batch(batch_size).map(fetch).apply(to_device(last_device()))


@wasteful("feed_fast_step", "small-requests")
def two_batches_to_a_request(fetch, num_examples, max_rows, batch_size):
    return shuffled_rows(num_examples).batch(2 * batch_size).map(fetch).rebatch(batch_size)


@wrong("feed_fast_step", "wrong-batch-size")
def trains_on_whole_requests(fetch, num_examples, max_rows, batch_size):
    return shuffled_rows(num_examples).batch(max_rows).map(fetch)


@wrong("feed_fast_step", "wrong-batch-size")
def short_batch_in_every_request(fetch, num_examples, max_rows, batch_size):
    ds = shuffled_rows(num_examples).batch(max_rows).map(fetch)
    return ds.flat_map(lambda *chunk: Dataset.from_tensor_slices(chunk).batch(batch_size))


@wrong("feed_fast_step", "small-shuffle-buffer")
def shuffles_after_fetching(fetch, num_examples, max_rows, batch_size):
    ds = Dataset.range(num_examples).batch(max_rows).map(fetch).unbatch()
    return ds.shuffle(max_rows).batch(batch_size)


@wrong("feed_fast_step", "cache-after-shuffle")
def caches_the_batches(fetch, num_examples, max_rows, batch_size):
    return shuffled_rows(num_examples).batch(max_rows).map(fetch).rebatch(batch_size).cache()


@wrong("feed_fast_step", "raised")
def asks_for_everything_at_once(fetch, num_examples, max_rows, batch_size):
    return shuffled_rows(num_examples).batch(num_examples).map(fetch).rebatch(batch_size)


@wrong("feed_fast_step", "raised")
def always_four_batches_to_a_request(fetch, num_examples, max_rows, batch_size):
    return shuffled_rows(num_examples).batch(4 * batch_size).map(fetch).rebatch(batch_size)


@wrong("feed_fast_step", "partial-shuffle")
def buffer_a_little_short(fetch, num_examples, max_rows, batch_size):
    rows = Dataset.range(num_examples).shuffle(2048)
    return rows.batch(max_rows).map(fetch).rebatch(batch_size)


@wasteful("feed_fast_step", "small-requests")
def counts_on_the_cache(fetch, num_examples, max_rows, batch_size):
    ds = Dataset.range(num_examples).batch(batch_size).map(fetch).unbatch().cache()
    return ds.shuffle(num_examples).batch(batch_size)


spoiled(
    "feed_fast_step", spoilers.first_batch_lost, spoilers.labels_reversed, spoilers.position_kept
)


@wrong("feed_fast_step", "partial-shuffle")
def buffer_capped(fetch, num_examples, max_rows, batch_size):
    rows = Dataset.range(num_examples).shuffle(min(num_examples, 4096))
    return rows.batch(max_rows).map(fetch).rebatch(batch_size)


@wrong("send_uint8", "wrong-type")
def prepare_for_full_batches_only(examples, mean, std, batch_size):
    def prepare(images):
        return (tf.reshape(tf.cast(images, tf.float32), [batch_size, 28, 28]) / 255 - mean) / std

    return examples.batch(batch_size), prepare
