import numpy as np
import tensorflow as tf

from tests.answers import right, spoiled, spoilers, wasteful, wrong
from tfdata_course.chapters import reference_answer

Dataset = tf.data.Dataset


@right("shuffle_after_batch")
def huge_buffer(examples, num_examples, batch_size):
    return examples.shuffle(1_000_000).batch(batch_size).prefetch(tf.data.AUTOTUNE)


@right("shuffle_after_batch")
def second_shuffle_after_batch(examples, num_examples, batch_size):
    return examples.shuffle(num_examples, seed=3).batch(batch_size).shuffle(8)


@right("shuffle_after_batch")
def shuffled_indices(examples, num_examples, batch_size):
    images, labels = examples.batch(num_examples).get_single_element()
    rows = Dataset.range(num_examples).shuffle(num_examples).batch(batch_size)
    return rows.map(lambda row: (tf.gather(images, row), tf.gather(labels, row)))


@right("shuffle_after_batch")
def numpy_permutation(examples, num_examples, batch_size):
    images, labels = next(examples.batch(num_examples).as_numpy_iterator())

    def batches():
        order = np.random.default_rng().permutation(num_examples)
        for start in range(0, num_examples, batch_size):
            rows = order[start : start + batch_size]
            yield images[rows], labels[rows]

    return Dataset.from_generator(batches, output_signature=examples.batch(2).element_spec)


@wrong("shuffle_after_batch", "shuffle-after-batch")
def larger_buffer_same_place(examples, num_examples, batch_size):
    return examples.batch(batch_size).shuffle(10 * num_examples)


@wrong("shuffle_after_batch", "shuffle-after-batch")
def dealt_once_then_batches_move(examples, num_examples, batch_size):
    ds = examples.shuffle(num_examples, reshuffle_each_iteration=False)
    return ds.batch(batch_size).shuffle(num_examples)


@wrong("shuffle_after_batch", "cache-after-shuffle")
def cached_order(examples, num_examples, batch_size):
    return examples.shuffle(num_examples).cache().batch(batch_size)


@wrong("shuffle_after_batch", "missing-examples")
def drops_last_batch(examples, num_examples, batch_size):
    return examples.shuffle(num_examples).batch(batch_size, drop_remainder=True)


@wrong("shuffle_after_batch", "no-shuffle")
def result_not_kept(examples, num_examples, batch_size):
    examples.shuffle(num_examples)
    return examples.batch(batch_size)


@wrong("shuffle_after_batch", "wrong-batch-size")
def fixed_batch_size(examples, num_examples, batch_size):
    return examples.shuffle(num_examples).batch(32)


@wrong("shuffle_after_batch", "repeated-examples")
def two_passes(examples, num_examples, batch_size):
    return examples.shuffle(num_examples).repeat(2).batch(batch_size)


@right("zip_shuffled")
def zip_a_tuple(images, labels, num_examples, batch_size):
    pairs = Dataset.zip((images, labels))
    return pairs.shuffle(pairs.cardinality()).batch(batch_size)


@right("zip_shuffled")
def one_seed_for_both(images, labels, num_examples, batch_size):
    images, labels = images.shuffle(num_examples, seed=7), labels.shuffle(num_examples, seed=7)
    return Dataset.zip(images, labels).batch(batch_size)


@right("zip_shuffled")
def label_looked_up_by_position(images, labels, num_examples, batch_size):
    table = labels.batch(num_examples).get_single_element()
    ds = images.enumerate().shuffle(num_examples).batch(batch_size)
    return ds.map(lambda row, image: (image, tf.gather(table, row)))


@wrong("zip_shuffled", "zip-misaligned")
def only_images_shuffled(images, labels, num_examples, batch_size):
    return Dataset.zip(images.shuffle(num_examples), labels).batch(batch_size)


@wrong("zip_shuffled", "zip-misaligned")
def one_shuffle_read_twice(images, labels, num_examples, batch_size):
    pairs = Dataset.zip(images, labels).shuffle(num_examples, seed=1)
    images = pairs.map(lambda image, _: image)
    labels = pairs.map(lambda _, label: label)
    return Dataset.zip(images, labels).batch(batch_size)


@wrong("zip_shuffled", "no-shuffle")
def shuffles_deleted(images, labels, num_examples, batch_size):
    return Dataset.zip(images, labels).batch(batch_size)


@wrong("zip_shuffled", "frozen-shuffle")
def both_frozen(images, labels, num_examples, batch_size):
    parts = (ds.shuffle(num_examples, 1, reshuffle_each_iteration=False) for ds in (images, labels))
    return Dataset.zip(*parts).batch(batch_size)


@right("tiny_buffer")
def parallel_load(paths, load, num_examples, batch_size):
    ds = paths.shuffle(num_examples).map(load, tf.data.AUTOTUNE, deterministic=False)
    return ds.batch(batch_size).prefetch(tf.data.AUTOTUNE)


@right("tiny_buffer")
def small_buffer_kept_as_well(paths, load, num_examples, batch_size):
    return paths.shuffle(num_examples).map(load).shuffle(100).batch(batch_size)


@right("tiny_buffer")
def cached_paths(paths, load, num_examples, batch_size):
    return paths.cache().shuffle(100_000).map(load).batch(batch_size)


@right("tiny_buffer")
def everything_autotuned(paths, load, num_examples, batch_size):
    ds = paths.shuffle(num_examples).map(load, tf.data.AUTOTUNE).shuffle(100)
    return ds.batch(batch_size, num_parallel_calls=tf.data.AUTOTUNE).prefetch(tf.data.AUTOTUNE)


@wasteful("tiny_buffer", "images-pile-up")
def a_hundred_batches_ahead(paths, load, num_examples, batch_size):
    return paths.shuffle(num_examples).map(load).batch(batch_size).prefetch(100)


@wasteful("tiny_buffer", "images-pile-up")
def a_hundred_in_each_of_two_stages(paths, load, num_examples, batch_size):
    return paths.shuffle(num_examples).map(load).shuffle(100).prefetch(100).batch(batch_size)


@wasteful("tiny_buffer", "shuffle-memory")
def buffer_of_images(paths, load, num_examples, batch_size):
    return paths.map(load).shuffle(num_examples).batch(batch_size)


@wrong("tiny_buffer", "small-shuffle-buffer")
def small_buffer_moved(paths, load, num_examples, batch_size):
    return paths.shuffle(batch_size).map(load).batch(batch_size)


@wrong("tiny_buffer", "small-shuffle-buffer")
def batches_shuffled_too(paths, load, num_examples, batch_size):
    return paths.shuffle(50).map(load).batch(batch_size).shuffle(4)


@wrong("tiny_buffer", "weak-reshuffle")
def paths_dealt_once(paths, load, num_examples, batch_size):
    ds = paths.shuffle(num_examples, reshuffle_each_iteration=False)
    return ds.map(load).shuffle(batch_size).batch(batch_size)


@wrong("tiny_buffer", "weak-reshuffle")
def dealt_once_then_the_old_buffer(paths, load, num_examples, batch_size):
    ds = paths.shuffle(num_examples, reshuffle_each_iteration=False)
    return ds.map(load).shuffle(100).batch(batch_size)


@wrong("tiny_buffer", "wrong-steps")
def never_loads(paths, load, num_examples, batch_size):
    return paths.shuffle(num_examples).batch(batch_size)


@right("repeat_before_shuffle")
def static_batch_shape(examples, num_examples, batch_size):
    return examples.shuffle(num_examples).repeat().batch(batch_size, drop_remainder=True)


@right("repeat_before_shuffle")
def batched_again(examples, num_examples, batch_size):
    return examples.shuffle(num_examples).batch(batch_size).repeat().unbatch().batch(batch_size)


@right("repeat_before_shuffle")
def a_seed_for_each_pass(examples, num_examples, batch_size):
    passes = Dataset.counter(1).flat_map(lambda number: examples.shuffle(num_examples, seed=number))
    return passes.batch(batch_size)


@wrong("repeat_before_shuffle", "shuffle-after-repeat")
def larger_buffer(examples, num_examples, batch_size):
    return examples.repeat().shuffle(2 * num_examples).batch(batch_size)


@wrong("repeat_before_shuffle", "short-batches")
def repeat_last(examples, num_examples, batch_size):
    return examples.shuffle(num_examples).batch(batch_size).repeat()


@wrong("repeat_before_shuffle", "missing-examples")
def remainder_dropped_each_pass(examples, num_examples, batch_size):
    return examples.shuffle(num_examples).batch(batch_size, drop_remainder=True).repeat()


@wrong("repeat_before_shuffle", "stream-ends")
def a_hundred_passes(examples, num_examples, batch_size):
    return examples.shuffle(num_examples).repeat(100).batch(batch_size)


@wrong("repeat_before_shuffle", "cache-after-shuffle")
def one_order_cached(examples, num_examples, batch_size):
    return examples.shuffle(num_examples).cache().repeat().batch(batch_size)


@wrong("repeat_before_shuffle", "cache-after-shuffle")
def a_thousand_passes_cached(examples, num_examples, batch_size):
    return examples.shuffle(num_examples).repeat(1000).cache().repeat().batch(batch_size)


@wrong("repeat_before_shuffle", "orders-recur")
def a_hundred_seeds_in_rotation(examples, num_examples, batch_size):
    seeds = Dataset.range(1, 101).repeat()
    return seeds.flat_map(lambda seed: examples.shuffle(num_examples, seed)).batch(batch_size)


def _cut(ds, num_examples, num_validation, batch_size):
    training = ds.skip(num_validation).shuffle(num_examples)
    return training.batch(batch_size), ds.take(num_validation).batch(batch_size)


@right("leaky_split")
def order_fixed_in_memory(examples, num_examples, num_validation, batch_size):
    arrays = examples.shuffle(num_examples).batch(num_examples).get_single_element()
    return _cut(Dataset.from_tensor_slices(arrays), num_examples, num_validation, batch_size)


@right("leaky_split")
def validation_from_the_end(examples, num_examples, num_validation, batch_size):
    ds = examples.shuffle(num_examples, seed=5, reshuffle_each_iteration=False)
    cut = num_examples - num_validation
    return ds.take(cut).shuffle(cut).batch(batch_size), ds.skip(cut).batch(batch_size)


@right("leaky_split")
def evenly_spaced_rows(examples, num_examples, num_validation, batch_size):
    held_out = np.zeros(num_examples, bool)
    held_out[np.linspace(0, num_examples - 1, num_validation).astype(int)] = True
    marked = Dataset.zip(examples, Dataset.from_tensor_slices(held_out))

    def side(wanted):
        return marked.filter(lambda _, mark: mark == wanted).map(lambda pair, _: pair)

    return side(False).shuffle(num_examples).batch(batch_size), side(True).batch(batch_size)


@wrong("leaky_split", "split-leak")
def seed_alone(examples, num_examples, num_validation, batch_size):
    return _cut(examples.shuffle(num_examples, seed=0), num_examples, num_validation, batch_size)


@wrong("leaky_split", "split-leak")
def validation_cached(examples, num_examples, num_validation, batch_size):
    ds = examples.shuffle(num_examples)
    validation = ds.take(num_validation).cache()
    return ds.skip(num_validation).batch(batch_size), validation.batch(batch_size)


@wrong("leaky_split", "lopsided-split")
def cut_while_sorted(examples, num_examples, num_validation, batch_size):
    return _cut(examples, num_examples, num_validation, batch_size)


@wrong("leaky_split", "frozen-shuffle")
def training_never_dealt_again(examples, num_examples, num_validation, batch_size):
    ds = examples.shuffle(num_examples, seed=0, reshuffle_each_iteration=False)
    return ds.skip(num_validation).batch(batch_size), ds.take(num_validation).batch(batch_size)


@wrong("leaky_split", "wrong-split-size")
def parts_swapped(examples, num_examples, num_validation, batch_size):
    ds = examples.shuffle(num_examples, seed=0, reshuffle_each_iteration=False)
    return _cut(ds, num_examples, num_validation, batch_size)[::-1]


@wrong("leaky_split", "split-leak")
def cut_from_an_unfinished_cache(examples, num_examples, num_validation, batch_size):
    return _cut(examples.shuffle(num_examples).cache(), num_examples, num_validation, batch_size)


@wrong("leaky_split", "lopsided-split")
def cut_after_a_partial_shuffle(examples, num_examples, num_validation, batch_size):
    ds = examples.shuffle(num_examples * 4 // 5, seed=0, reshuffle_each_iteration=False)
    return _cut(ds, num_examples, num_validation, batch_size)


@wrong("leaky_split", "weak-reshuffle")
def dealt_again_by_a_fixed_buffer(examples, num_examples, num_validation, batch_size):
    ds = examples.shuffle(num_examples, seed=0, reshuffle_each_iteration=False)
    return _cut(ds, 10_000, num_validation, batch_size)


@wrong("leaky_split", "small-shuffle-buffer")
def evenly_spaced_but_poorly_mixed(examples, num_examples, num_validation, batch_size):
    def side(held_out):
        rows = examples.enumerate()
        rows = rows.filter(
            lambda row, _: (row * num_validation % num_examples < num_validation) == held_out
        )
        return rows.map(lambda _, pair: pair)

    return side(False).shuffle(80).batch(batch_size), side(True).batch(batch_size)


def _with_buffer(exercise, name, size):
    """The reference answer, told that it has `size(num_examples)` examples."""

    def short_buffer(*arguments):
        *data, num_examples, batch_size = arguments
        return reference_answer(exercise)(*data, size(num_examples), batch_size)

    short_buffer.__name__ = name
    return short_buffer


_WHOLE_EPOCHS = ["shuffle_after_batch", "zip_shuffled", "tiny_buffer"]
for exercise in [*_WHOLE_EPOCHS, "repeat_before_shuffle"]:
    partial = wrong(exercise, "partial-shuffle")
    partial(_with_buffer(exercise, "three_quarters", lambda count: count * 3 // 4))
    partial(_with_buffer(exercise, "ten_thousand", lambda count: 10_000))
    poorly_mixed = wrong(exercise, "small-shuffle-buffer")
    poorly_mixed(_with_buffer(exercise, "a_quarter", lambda count: max(1, count // 4)))
for exercise in [*_WHOLE_EPOCHS, "leaky_split"]:
    spoiled(exercise, spoilers.first_batch_lost, spoilers.batches_of_two)
for exercise in [*_WHOLE_EPOCHS, "leaky_split", "repeat_before_shuffle"]:
    spoiled(exercise, spoilers.labels_reversed, spoilers.labels_as_floats, spoilers.position_kept)


@wrong("zip_shuffled", "partial-shuffle")
def half_a_buffer_then_batches_move(images, labels, num_examples, batch_size):
    ds = Dataset.zip(images, labels).shuffle(num_examples // 2 + 1)
    return ds.batch(batch_size).shuffle(num_examples)


@wrong("shuffle_after_batch", "patterned-order")
def stretches_take_turns(examples, num_examples, batch_size):
    size = -(-num_examples // batch_size)
    stretches = Dataset.range(batch_size).shuffle(batch_size)
    ds = stretches.interleave(
        lambda n: examples.skip(n * size).take(size).shuffle(size), batch_size
    )
    return ds.batch(batch_size)


@wrong("shuffle_after_batch", "patterned-order")
def neighbours_stay_close(examples, num_examples, batch_size):
    return examples.batch(2).shuffle(num_examples).unbatch().shuffle(batch_size).batch(batch_size)
