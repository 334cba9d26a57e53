import itertools
import random
import tempfile
from pathlib import Path

import numpy as np
import tensorflow as tf

from tests.answers import right, spoiled, spoilers, wasteful, wrong

Dataset = tf.data.Dataset
AUTOTUNE = tf.data.AUTOTUNE
_scratch = tempfile.TemporaryDirectory()


def _fresh_path():
    return str(Path(tempfile.mkdtemp(dir=_scratch.name), "cache"))


def _in_memory(ds):
    return Dataset.from_tensor_slices(ds.batch(100_000).get_single_element())


@right("cache_after_shuffle")
def shuffled_on_both_sides(examples, decode, num_examples, batch_size):
    ds = examples.shuffle(num_examples).map(decode).cache()
    return ds.shuffle(num_examples).batch(batch_size)


@right("cache_after_shuffle")
def cached_in_a_file(examples, decode, num_examples, batch_size):
    return examples.map(decode, AUTOTUNE).cache(_fresh_path()).shuffle(50_000).batch(batch_size)


@right("cache_after_shuffle")
def cached_batches_taken_apart(examples, decode, num_examples, batch_size):
    ds = examples.map(decode).batch(64).cache().unbatch()
    return ds.shuffle(num_examples).batch(batch_size)


@wasteful("cache_after_shuffle", "repeated-work")
def cached_before_decoding(examples, decode, num_examples, batch_size):
    return examples.cache().shuffle(num_examples).map(decode).batch(batch_size)


@wrong("cache_after_shuffle", "cache-after-shuffle")
def cache_moved_up_one_line(examples, decode, num_examples, batch_size):
    return examples.shuffle(num_examples).map(decode).cache().batch(batch_size)


@wrong("cache_after_shuffle", "shuffle-after-batch")
def cached_batches_shuffled(examples, decode, num_examples, batch_size):
    return examples.shuffle(num_examples).map(decode).batch(batch_size).cache().shuffle(100)


@wrong("cache_after_shuffle", "no-shuffle")
def shuffle_deleted(examples, decode, num_examples, batch_size):
    return examples.map(decode).cache().batch(batch_size)


@wrong("cache_after_shuffle", "small-shuffle-buffer")
def buffer_of_a_quarter(examples, decode, num_examples, batch_size):
    return examples.map(decode).cache().shuffle(125).batch(batch_size)


@wrong("cache_after_shuffle", "partial-shuffle")
def buffer_of_a_thousand(examples, decode, num_examples, batch_size):
    return examples.map(decode).cache().shuffle(1000).batch(batch_size)


@wrong("cache_after_shuffle", "weak-reshuffle")
def full_shuffle_only_above_the_cache(examples, decode, num_examples, batch_size):
    ds = examples.shuffle(num_examples).map(decode).cache()
    return ds.shuffle(num_examples * 3 // 4).batch(batch_size)


@wrong("cache_after_shuffle", "wrong-steps")
def never_decoded(examples, decode, num_examples, batch_size):
    return examples.cache().shuffle(num_examples).batch(batch_size)


_BATCH_SPOILERS = (
    spoilers.first_batch_lost,
    spoilers.labels_reversed,
    spoilers.position_kept,
)
spoiled("cache_after_shuffle", *_BATCH_SPOILERS, spoilers.batches_of_two)
spoiled("cache_after_augment", *_BATCH_SPOILERS, spoilers.batches_of_two)


@right("cache_after_augment")
def augment_then_shuffle(examples, decode, augment, num_examples, batch_size):
    ds = examples.map(decode, AUTOTUNE).cache().map(augment, AUTOTUNE)
    return ds.shuffle(100_000).batch(batch_size).prefetch(AUTOTUNE)


@right("cache_after_augment")
def file_cache_at_a_fresh_path(examples, decode, augment, num_examples, batch_size):
    ds = examples.map(decode).cache(_fresh_path())
    return ds.shuffle(num_examples).map(augment).batch(batch_size)


@right("cache_after_augment")
def decoded_up_front(examples, decode, augment, num_examples, batch_size):
    return _in_memory(examples.map(decode)).shuffle(num_examples).map(augment).batch(batch_size)


@wasteful("cache_after_augment", "repeated-work")
def cache_deleted(examples, decode, augment, num_examples, batch_size):
    return examples.map(decode, 16).map(augment).shuffle(num_examples).batch(batch_size)


@wrong("cache_after_augment", "cache-after-random")
def cached_twice(examples, decode, augment, num_examples, batch_size):
    return examples.map(decode).cache().map(augment).cache().shuffle(num_examples).batch(batch_size)


@wrong("cache_after_augment", "wrong-steps")
def augmented_on_both_sides(examples, decode, augment, num_examples, batch_size):
    ds = examples.map(decode).map(augment).cache().map(augment)
    return ds.shuffle(num_examples).batch(batch_size)


@wrong("cache_after_augment", "wrong-steps")
def augmentation_deleted(examples, decode, augment, num_examples, batch_size):
    return examples.map(decode).cache().shuffle(num_examples).batch(batch_size)


@wrong("cache_after_augment", "cache-after-shuffle")
def shuffle_above_the_cache(examples, decode, augment, num_examples, batch_size):
    return examples.shuffle(num_examples).map(decode).cache().map(augment).batch(batch_size)


@wrong("cache_after_augment", "stale-file-cache")
def file_cache_at_a_fixed_path(examples, decode, augment, num_examples, batch_size):
    ds = examples.map(decode).cache(str(Path(_scratch.name, "fixed")))
    return ds.shuffle(num_examples).map(augment).batch(batch_size)


@right("frozen_randomness")
def image_module(examples):
    return examples.map(lambda x, y: (tf.image.random_brightness(x, 0.2), y), AUTOTUNE)


@right("frozen_randomness")
def numpy_at_run_time(examples):
    def draw():
        return np.float32(np.random.uniform(-0.2, 0.2))

    return examples.map(lambda x, y: (x + tf.numpy_function(draw, [], tf.float32), y))


@right("frozen_randomness")
def drawn_for_a_batch_at_once(examples):
    def brighten(images, labels):
        return images + tf.random.uniform([tf.shape(images)[0], 1, 1], -0.2, 0.2), labels

    return examples.batch(32).map(brighten).unbatch()


@wrong("frozen_randomness", "trace-time-random")
def standard_library_instead(examples):
    return examples.map(lambda x, y: (x + random.uniform(-0.2, 0.2), y))


@wrong("frozen_randomness", "trace-time-random")
def drawn_outside_the_function(examples):
    offset = tf.random.uniform([], -0.2, 0.2)
    return examples.map(lambda x, y: (x + offset, y))


@wrong("frozen_randomness", "random-repeats-each-epoch")
def seeded_op(examples):
    return examples.map(lambda x, y: (x + tf.random.uniform([], -0.2, 0.2, seed=1), y))


@wrong("frozen_randomness", "wrong-augmentation")
def a_draw_for_each_pixel(examples):
    return examples.map(lambda x, y: (x + tf.random.uniform([28, 28], -0.2, 0.2), y))


@wrong("frozen_randomness", "wrong-distribution")
def only_brighter(examples):
    return examples.map(lambda x, y: (x + tf.random.uniform([], maxval=0.2), y))


@wrong("frozen_randomness", "one-draw-per-batch")
def a_draw_for_each_batch(examples):
    return examples.batch(8).map(lambda x, y: (tf.image.random_brightness(x, 0.2), y)).unbatch()


@wrong("frozen_randomness", "wrong-distribution")
def bell_curve_cut_at_the_ends(examples):
    return examples.map(lambda x, y: (x + tf.random.truncated_normal([], stddev=0.1), y))


@wrong("frozen_randomness", "wrong-distribution")
def range_a_little_narrow(examples):
    return examples.map(lambda x, y: (tf.image.random_brightness(x, 0.19), y))


@wrong("frozen_randomness", "coarse-draws")
def whole_hundredths(examples):
    return examples.map(lambda x, y: (x + tf.round(tf.random.uniform([], -20, 20)) / 100, y))


@wrong("frozen_randomness", "linked-draws")
def brighter_and_darker_in_turn(examples):
    def brighten(row, pair):
        return pair[0] + tf.cast(row % 2 * 2 - 1, tf.float32) * tf.random.uniform([], 0, 0.2), pair[
            1
        ]

    return examples.enumerate().map(brighten)


@wrong("frozen_randomness", "random-repeats-each-epoch")
def one_set_of_offsets_dealt_again(examples):
    offsets = Dataset.from_tensor_slices(tf.random.uniform([len(examples)], -0.2, 0.2))
    ds = Dataset.zip(offsets.shuffle(len(examples)), examples)
    return ds.map(lambda offset, pair: (pair[0] + offset, pair[1]))


@wrong("frozen_randomness", "wrong-augmentation")
def clipped(examples):
    return image_module(examples).map(lambda x, y: (tf.clip_by_value(x, 0, 1), y))


@wrong("frozen_randomness", "order-changed")
def shuffled_as_well(examples):
    return image_module(examples).shuffle(10)


@wrong("frozen_randomness", "order-changed")
def order_left_to_luck(examples):
    return examples.map(lambda x, y: (tf.image.random_brightness(x, 0.2), y), 4, False)


@wrong("frozen_randomness", "wrong-type")
def batched_as_well(examples):
    return image_module(examples).batch(32)


spoiled("frozen_randomness", spoilers.first_batch_lost, spoilers.position_kept)


def _mirrored(image, mask):
    return tf.image.flip_left_right(image), tf.image.flip_left_right(mask)


def _flipped_by(seed, image, mask):
    flip = tf.image.stateless_random_flip_left_right
    return flip(image, seed), flip(mask, seed)


@right("mask_flip")
def one_coin(examples):
    def flip(image, mask):
        if tf.random.uniform([]) < 0.5:
            image, mask = _mirrored(image, mask)
        return image, mask

    return examples.map(flip, AUTOTUNE)


@right("mask_flip")
def stacked_as_channels(examples):
    def flip(image, mask):
        both = tf.image.random_flip_left_right(tf.concat([image, tf.cast(mask, tf.float32)], -1))
        return both[..., :1], tf.cast(both[..., 1:], tf.int32)

    return examples.map(flip)


@right("mask_flip")
def stream_of_seeds(examples):
    seeds = Dataset.random(1, rerandomize_each_iteration=True).batch(2)
    return Dataset.zip(seeds, examples).map(lambda seed, pair: _flipped_by(seed, *pair))


@wrong("mask_flip", "image-mask-desync")
def mask_left_alone(examples):
    return examples.map(lambda image, mask: (tf.image.random_flip_left_right(image), mask))


@wrong("mask_flip", "not-a-fair-coin")
def constant_seed(examples):
    return examples.map(lambda image, mask: _flipped_by([1, 2], image, mask))


@wrong("mask_flip", "not-a-fair-coin")
def numpy_coin(examples):
    return examples.map(lambda *pair: _mirrored(*pair) if np.random.rand() < 0.5 else pair)


@wrong("mask_flip", "random-repeats-each-epoch")
def seeded_by_position(examples):
    return examples.enumerate().map(lambda row, pair: _flipped_by(tf.stack([row, 0]), *pair))


@wrong("mask_flip", "wrong-dtype")
def mask_left_as_floats(examples):
    return stacked_as_channels(examples).map(lambda image, mask: (image, tf.cast(mask, tf.float32)))


@wrong("mask_flip", "not-a-fair-coin")
def two_times_in_five(examples):
    return examples.map(lambda *pair: _mirrored(*pair) if tf.random.uniform([]) < 0.4 else pair)


@wrong("mask_flip", "not-a-fair-coin")
def one_coin_for_two_pairs(examples):
    ds = examples.batch(2)
    return ds.map(lambda *two: _mirrored(*two) if tf.random.uniform([]) < 0.5 else two).unbatch()


@wrong("mask_flip", "wrong-augmentation")
def upside_down(examples):
    return one_coin(examples).map(lambda image, mask: (image[::-1], mask[::-1]))


@wrong("mask_flip", "order-changed")
def pairs_shuffled(examples):
    return one_coin(examples).shuffle(10)


spoiled("mask_flip", spoilers.first_batch_lost, spoilers.position_kept)


def _with_cache_after(count, examples, steps):
    ds = examples
    for done, step in enumerate(steps, 1):
        ds = ds.map(step).cache() if done == count else ds.map(step)
    return ds


def _specs(examples, steps):
    for step in steps:
        examples = examples.map(step)
        yield examples.element_spec[0]


def _fitting(sizes, num_examples, budget_bytes):
    return [done for done, size in enumerate(sizes, 1) if size * num_examples <= budget_bytes]


def _sizes(examples, steps):
    return [spec.shape.num_elements() * spec.dtype.size for spec in _specs(examples, steps)]


@right("cache_budget")
def sizes_from_the_spec(examples, steps, num_examples, budget_bytes):
    last = _fitting(_sizes(examples, steps), num_examples, budget_bytes)[-1]
    return _with_cache_after(last, examples, steps)


@right("cache_budget")
def sizes_from_one_example(examples, steps, num_examples, budget_bytes):
    pair, sizes = next(iter(examples)), []
    for step in steps:
        pair = step(*pair)
        sizes.append(pair[0].numpy().nbytes)
    return _with_cache_after(_fitting(sizes, num_examples, budget_bytes)[-1], examples, steps)


@right("cache_budget")
def kept_as_arrays(examples, steps, num_examples, budget_bytes):
    last = _fitting(_sizes(examples, steps), num_examples, budget_bytes)[-1]
    kept = _in_memory(_with_cache_after(None, examples, steps[:last]))
    return _with_cache_after(None, kept, steps[last:])


@wasteful("cache_budget", "repeated-work")
def first_that_fits(examples, steps, num_examples, budget_bytes):
    first = _fitting(_sizes(examples, steps), num_examples, budget_bytes)[0]
    return _with_cache_after(first, examples, steps)


@wasteful("cache_budget", "cache-over-budget")
def counts_values_not_bytes(examples, steps, num_examples, budget_bytes):
    sizes = [spec.shape.num_elements() for spec in _specs(examples, steps)]
    return _with_cache_after(_fitting(sizes, num_examples, budget_bytes)[-1], examples, steps)


@wasteful("cache_budget", "wrong-cache")
def a_cache_wherever_one_fits(examples, steps, num_examples, budget_bytes):
    fitting = _fitting(_sizes(examples, steps), num_examples, budget_bytes)
    for done, step in enumerate(steps, 1):
        examples = examples.map(step).cache() if done in fitting else examples.map(step)
    return examples


@wrong("cache_budget", "missing-examples")
def keeps_the_examples_that_fit(examples, steps, num_examples, budget_bytes):
    fit = budget_bytes // _sizes(examples, steps)[-1]
    return _with_cache_after(len(steps), examples.take(fit), steps)


@wasteful("cache_budget", "repeated-work")
def exact_fit_refused(examples, steps, num_examples, budget_bytes):
    fitting = _fitting(_sizes(examples, steps), num_examples, budget_bytes - 1)
    return _with_cache_after(max(fitting, default=None), examples, steps)


@wasteful("cache_budget", "cache-over-budget")
def budget_rounded_up(examples, steps, num_examples, budget_bytes):
    return sizes_from_the_spec(examples, steps, 1, round(budget_bytes / num_examples))


@wasteful("cache_budget", "wrong-cache")
def cached_on_disk(examples, steps, num_examples, budget_bytes):
    last = _fitting(_sizes(examples, steps), num_examples, budget_bytes)[-1]
    kept = _with_cache_after(None, examples, steps[:last]).cache(_fresh_path())
    return _with_cache_after(None, kept, steps[last:])


@wrong("cache_budget", "wrong-steps")
def stops_at_the_cache(examples, steps, num_examples, budget_bytes):
    last = _fitting(_sizes(examples, steps), num_examples, budget_bytes)[-1]
    return _with_cache_after(last, examples, steps[:last])


@wrong("cache_budget", "zip-misaligned")
def labels_from_one(examples, steps, num_examples, budget_bytes):
    ds = sizes_from_the_spec(examples, steps, num_examples, budget_bytes)
    return ds.map(lambda image, label: (image, label + 1))


spoiled("cache_budget", spoilers.position_kept)


def _offset_from(seed, image, label):
    return image + tf.random.stateless_uniform([], seed, -0.2, 0.2), label


@right("reproducible_augment")
def generator_object(examples, seed):
    generator = tf.random.Generator.from_seed(seed)
    return examples.map(lambda x, y: (x + generator.uniform([], -0.2, 0.2), y))


@right("reproducible_augment")
def numpy_stream(examples, seed):
    rng = np.random.default_rng(seed)

    def offsets():
        yield from rng.uniform(-0.2, 0.2, len(examples))

    stream = Dataset.from_generator(offsets, output_signature=tf.TensorSpec([], tf.float32))
    return Dataset.zip(stream, examples).map(lambda offset, pair: (pair[0] + offset, pair[1]))


@right("reproducible_augment")
def one_number_a_seed_in_parallel(examples, seed):
    seeds = Dataset.random(seed, rerandomize_each_iteration=True)
    ds = Dataset.zip(seeds, examples)
    return ds.map(lambda number, pair: _offset_from(tf.stack([number, 1]), *pair), AUTOTUNE)


@wrong("reproducible_augment", "random-repeats-each-epoch")
def stream_starts_over(examples, seed):
    ds = Dataset.zip(Dataset.random(seed).batch(2), examples)
    return ds.map(lambda seeds, pair: _offset_from(seeds, *pair))


@wrong("reproducible_augment", "random-repeats-each-epoch")
def global_seed(examples, seed):
    tf.random.set_seed(seed)
    return examples.map(lambda x, y: (x + tf.random.uniform([], -0.2, 0.2), y))


@wrong("reproducible_augment", "not-reproducible")
def no_seed_at_all(examples, seed):
    return examples.map(lambda x, y: (x + tf.random.uniform([], -0.2, 0.2), y))


@wrong("reproducible_augment", "seeds-collide")
def seed_ignored(examples, seed):
    return generator_object(examples, 42)


@wrong("reproducible_augment", "not-reproducible")
def zero_taken_for_no_seed(examples, seed):
    return generator_object(examples, seed or random.getrandbits(30))


@wrong("reproducible_augment", "not-reproducible")
def generator_shared_by_threads(examples, seed):
    generator = tf.random.Generator.from_seed(seed)
    return examples.map(lambda x, y: (x + generator.uniform([], -0.2, 0.2), y), 4)


@wrong("reproducible_augment", "constant-stateless-seed")
def one_seed_for_all(examples, seed):
    return examples.map(lambda x, y: _offset_from([seed, 1], x, y))


@wrong("reproducible_augment", "wrong-distribution")
def seeded_bell_curve(examples, seed):
    generator = tf.random.Generator.from_seed(seed)
    return examples.map(lambda x, y: (x + generator.truncated_normal([], stddev=0.1), y))


spoiled("reproducible_augment", spoilers.first_batch_lost)


@wrong("cache_after_shuffle", "partial-shuffle")
def buffer_capped(examples, decode, num_examples, batch_size):
    return examples.map(decode).cache().shuffle(min(num_examples, 4096)).batch(batch_size)


@wrong("frozen_randomness", "random-repeats-each-epoch")
def offsets_for_ten_epochs(examples):
    stock = itertools.cycle(np.random.default_rng().uniform(-0.2, 0.2, (10, len(examples))))
    return _offsets_added(examples, lambda: next(stock))


def _offsets_added(examples, next_epoch):
    stream = Dataset.from_generator(next_epoch, output_signature=tf.TensorSpec([], tf.float32))
    return Dataset.zip(stream, examples).map(lambda offset, pair: (pair[0] + offset, pair[1]))


def _half_of_every(size, examples):
    turns = Dataset.range(size).shuffle(size).repeat()
    return Dataset.zip(turns, examples).map(
        lambda turn, pair: tf.cond(turn % 2 == 0, lambda: _mirrored(*pair), lambda: pair)
    )


@wrong("mask_flip", "not-a-fair-coin")
def half_of_each_epoch(examples):
    return _half_of_every(len(examples), examples)


@wrong("mask_flip", "not-a-fair-coin")
def half_of_every_32(examples):
    return _half_of_every(32, examples)


@wrong("reproducible_augment", "seeds-collide")
def epoch_added_to_the_seed(examples, seed):
    rngs = map(np.random.default_rng, itertools.count(seed))
    return _offsets_added(examples, lambda: next(rngs).uniform(-0.2, 0.2, len(examples)))


@wrong("reproducible_augment", "seeds-collide")
def seed_cut_to_16_bits(examples, seed):
    return generator_object(examples, seed % 2**16)
