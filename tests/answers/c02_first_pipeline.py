import functools

import numpy as np
import tensorflow as tf

from tests.answers import right, spoiled, spoilers, wrong
from tfdata_course.chapters import reference_answer

Dataset = tf.data.Dataset


def chain(ds, steps):
    return functools.reduce(Dataset.map, steps, ds)


@right("unassigned_stage")
def one_map_for_all(examples, steps, batch_size):
    def every_step(image, label):
        for step in steps:
            image, label = step(image, label)
        return image, label

    return examples.map(every_step).batch(batch_size)


@right("unassigned_stage")
def batches_first(examples, steps, batch_size):
    return chain(examples.batch(batch_size), steps)


@right("unassigned_stage")
def parallel_and_prefetched(examples, steps, batch_size):
    for step in steps:
        examples = examples.map(step, num_parallel_calls=tf.data.AUTOTUNE)
    return examples.batch(batch_size).prefetch(1)


@wrong("unassigned_stage", "discarded-transformation")
def keeps_only_the_last(examples, steps, batch_size):
    for step in steps:
        ds = examples.map(step)
    return ds.batch(batch_size)


@wrong("unassigned_stage", "discarded-transformation")
def returns_inside_the_loop(examples, steps, batch_size):
    for step in steps:
        return examples.map(step).batch(batch_size)
    return None


@wrong("unassigned_stage", "wrong-type")
def now_batch_is_unassigned(examples, steps, batch_size):
    examples = chain(examples, steps)
    examples.batch(batch_size)
    return examples


@wrong("unassigned_stage", "wrong-type")
def batches_inside_the_loop(examples, steps, batch_size):
    for step in steps:
        examples = examples.map(step).take(batch_size).batch(batch_size)
    return examples


@wrong("unassigned_stage", "wrong-steps")
def pops_from_the_end(examples, steps, batch_size):
    while steps:
        examples = examples.map(steps.pop())
    return examples.batch(batch_size)


@wrong("unassigned_stage", "label-ignored")
def keeps_the_old_label(examples, steps, batch_size):
    on_images = [lambda x, y, step=step: (step(x, y)[0], y) for step in steps]
    return chain(examples, on_images).batch(batch_size)


@wrong("unassigned_stage", "raised")
def needs_a_first_step(examples, steps, batch_size):
    return chain(examples.map(steps[0]), steps[1:]).batch(batch_size)


@right("double_batching")
def rebatches(old_photos, new_photos, batch_size):
    return old_photos.concatenate(new_photos).rebatch(batch_size)


@right("double_batching")
def unbatches_each(old_photos, new_photos, batch_size):
    return old_photos.unbatch().concatenate(new_photos.unbatch()).batch(batch_size)


@right("double_batching")
def through_numpy(old_photos, new_photos, batch_size):
    batches = [*old_photos.as_numpy_iterator(), *new_photos.as_numpy_iterator()]
    arrays = tuple(np.concatenate(part) for part in zip(*batches, strict=True))
    return Dataset.from_tensor_slices(arrays).batch(batch_size)


@wrong("double_batching", "wrong-batch-size")
def deletes_the_batch(old_photos, new_photos, batch_size):
    return old_photos.concatenate(new_photos)


@wrong("double_batching", "wrong-batch-size")
def rebatches_before_joining(old_photos, new_photos, batch_size):
    return old_photos.rebatch(batch_size).concatenate(new_photos.rebatch(batch_size))


@wrong("double_batching", "double-batch")
def unbatch_unassigned(old_photos, new_photos, batch_size):
    ds = old_photos.concatenate(new_photos)
    ds.unbatch()
    return ds.batch(batch_size)


@wrong("double_batching", "missing-examples")
def first_of_each_batch(old_photos, new_photos, batch_size):
    return old_photos.concatenate(new_photos).map(lambda x, y: (x[0], y[0])).batch(batch_size)


@wrong("double_batching", "order-changed")
def new_before_old(old_photos, new_photos, batch_size):
    return new_photos.concatenate(old_photos).rebatch(batch_size)


def scale(image, label):
    return tf.cast(image, tf.float32) / 255, label


def without(pixels, labels, unwanted):
    return Dataset.from_tensor_slices((pixels, labels)).filter(lambda _, label: label != unwanted)


@right("port_loader")
def numpy_does_the_work(pixels, labels, unwanted, batch_size):
    keep = labels != unwanted
    ds = Dataset.from_tensor_slices(((pixels[keep] / 255).astype("float32"), labels[keep]))
    return ds.batch(batch_size, drop_remainder=True)


@right("port_loader")
def converts_whole_batches(pixels, labels, unwanted, batch_size):
    ds = without(pixels, labels, unwanted).batch(batch_size, drop_remainder=True)
    return ds.map(lambda x, y: (tf.image.convert_image_dtype(x, tf.float32), y))


@right("port_loader")
def wraps_the_loader(pixels, labels, unwanted, batch_size):
    def loader():
        rows = np.flatnonzero(labels != unwanted)
        for batch in rows[: len(rows) // batch_size * batch_size].reshape(-1, batch_size):
            yield pixels[batch] / 255, labels[batch]

    signature = tf.TensorSpec([batch_size, 28, 28]), tf.TensorSpec([batch_size], tf.int64)
    return Dataset.from_generator(loader, output_signature=signature)


@wrong("port_loader", "wrong-element-spec")
def keeps_the_short_batch(pixels, labels, unwanted, batch_size):
    return without(pixels, labels, unwanted).map(scale).batch(batch_size)


@wrong("port_loader", "differs-from-python")
def casts_without_dividing(pixels, labels, unwanted, batch_size):
    ds = without(pixels, labels, unwanted).map(lambda x, y: (tf.cast(x, tf.float32), y))
    return ds.batch(batch_size, drop_remainder=True)


@wrong("port_loader", "wrong-element-spec")
def double_precision(pixels, labels, unwanted, batch_size):
    return without(pixels / 255, labels, unwanted).batch(batch_size, drop_remainder=True)


@wrong("port_loader", "differs-from-python")
def filter_the_wrong_way_round(pixels, labels, unwanted, batch_size):
    ds = Dataset.from_tensor_slices((pixels, labels)).filter(lambda _, label: label == unwanted)
    return ds.map(scale).batch(batch_size, drop_remainder=True)


@wrong("port_loader", "differs-from-python")
def shuffles_unasked(pixels, labels, unwanted, batch_size):
    ds = without(pixels, labels, unwanted).shuffle(100)
    return ds.map(scale).batch(batch_size, drop_remainder=True)


@wrong("port_loader", "differs-from-python")
def zero_means_no_class(pixels, labels, unwanted, batch_size):
    return without(pixels, labels, unwanted or -1).map(scale).batch(batch_size, True)


@wrong("port_loader", "differs-from-python")
def divides_by_the_brightest(pixels, labels, unwanted, batch_size):
    return without(pixels / np.float32(pixels.max()), labels, unwanted).batch(batch_size, True)


def over(axis, epsilon=0.0):
    def standardise(image, label):
        centred = image - tf.reduce_mean(image, axis, keepdims=True)
        return centred / (tf.math.reduce_std(image, axis, keepdims=True) + epsilon), label

    return standardise


@right("normalise_across_batch")
def names_the_axes(examples, batch_size):
    return examples.batch(batch_size).map(over([1, 2]))


@right("normalise_across_batch")
def guards_the_division(examples, batch_size):
    return examples.map(over(None, 1e-5)).batch(batch_size)


@right("normalise_across_batch")
def library_function_with_a_channel(examples, batch_size):
    return examples.batch(batch_size).map(
        lambda x, y: (tf.image.per_image_standardization(x[..., None])[..., 0], y)
    )


@wrong("normalise_across_batch", "normalised-across-batch")
def library_function_takes_the_batch_for_an_image(examples, batch_size):
    return examples.batch(batch_size).map(lambda x, y: (tf.image.per_image_standardization(x), y))


@wrong("normalise_across_batch", "normalised-across-batch")
def over_the_batch_axis(examples, batch_size):
    return examples.batch(batch_size).map(over(0))


@wrong("normalise_across_batch", "normalised-across-batch")
def mends_only_the_mean(examples, batch_size):
    return examples.batch(batch_size).map(
        lambda x, y: ((x - tf.reduce_mean(x, [1, 2], keepdims=True)) / tf.math.reduce_std(x), y)
    )


@wrong("normalise_across_batch", "not-standardised")
def each_row_of_pixels(examples, batch_size):
    return examples.batch(batch_size).map(over(-1))


@wrong("normalise_across_batch", "not-standardised")
def removes_the_map(examples, batch_size):
    return examples.batch(batch_size)


@wrong("normalise_across_batch", "wrong-batch-size")
def batches_of_one(examples, batch_size):
    return examples.batch(1).map(over(None))


@wrong("normalise_across_batch", "missing-examples")
def drops_the_short_batch(examples, batch_size):
    return examples.map(over(None)).batch(batch_size, drop_remainder=True)


def signature(word_ids=(None,), label=tf.int64):
    features = {"word_ids": tf.TensorSpec(word_ids, tf.int32), "text": tf.TensorSpec((), tf.string)}
    return features, tf.TensorSpec((), label)


@right("wrap_generator")
def passes_args(read_questions, max_words):
    return Dataset.from_generator(read_questions, args=[max_words], output_signature=signature())


@right("wrap_generator")
def names_its_specs(read_questions, max_words):
    spec = tf.nest.map_structure(lambda part: tf.TensorSpec.from_spec(part, "part"), signature())
    return Dataset.from_generator(lambda: read_questions(max_words), output_signature=spec)


@right("wrap_generator")
def flat_then_rebuilt(read_questions, max_words):
    def rows():
        for features, intent in read_questions(max_words):
            yield features["text"], features["word_ids"], intent

    ds = Dataset.from_generator(rows, output_signature=tuple(tf.nest.flatten(signature())))
    return ds.map(lambda text, ids, intent: ({"text": text, "word_ids": ids}, intent))


@right("wrap_generator")
def peeks_for_the_signature(read_questions, max_words):
    start = functools.partial(read_questions, max_words)
    features, intent = next(start())
    parts = {key: tf.constant(value) for key, value in features.items()}
    specs = {key: tf.TensorSpec([None] * part.ndim, part.dtype) for key, part in parts.items()}
    label = tf.TensorSpec(np.shape(intent), tf.int64)
    return Dataset.from_generator(start, output_signature=(specs, label)).prefetch(2)


@wrong("wrap_generator", "exhausted-generator")
def one_generator_for_ever(read_questions, max_words):
    questions = read_questions(max_words)
    return Dataset.from_generator(lambda: questions, output_signature=signature())


@wrong("wrap_generator", "raised")
def passes_the_generator(read_questions, max_words):
    return Dataset.from_generator(read_questions(max_words), output_signature=signature())


@wrong("wrap_generator", "raised")
def fixed_length(read_questions, max_words):
    spec = signature([max_words])
    return Dataset.from_generator(read_questions, args=[max_words], output_signature=spec)


@wrong("wrap_generator", "unknown-shape")
def none_for_the_whole_shape(read_questions, max_words):
    spec = signature(None)
    return Dataset.from_generator(read_questions, args=[max_words], output_signature=spec)


@wrong("wrap_generator", "wrong-element-spec")
def narrow_label(read_questions, max_words):
    spec = signature(label=tf.int32)
    return Dataset.from_generator(read_questions, args=[max_words], output_signature=spec)


@wrong("wrap_generator", "read-up-front")
def lists_them_first(read_questions, max_words):
    questions = list(read_questions(max_words))
    return Dataset.from_generator(lambda: questions, output_signature=signature())


@wrong("wrap_generator", "differs-from-python")
def ignores_the_limit(read_questions, max_words):
    return Dataset.from_generator(lambda: read_questions(1000), output_signature=signature())


@wrong("wrap_generator", "kept-in-memory")
def one_generator_behind_a_cache(read_questions, max_words):
    return one_generator_for_ever(read_questions, max_words).cache()


@wrong("wrap_generator", "kept-in-memory")
def lists_them_for_each_pass(read_questions, max_words):
    return passes_args(lambda limit: list(read_questions(limit)), max_words)


for exercise in ("unassigned_stage", "double_batching", "normalise_across_batch"):
    spoiled(exercise, spoilers.first_batch_lost, spoilers.labels_reversed, spoilers.position_kept)
    spoiled(exercise, spoilers.labels_as_floats, spoilers.batches_of_two, spoilers.batches_reversed)
spoiled("port_loader", spoilers.position_kept)
spoiled("wrap_generator", spoilers.position_kept)


@wrong("wrap_generator", "kept-in-memory")
def bottomless_prefetch(read_questions, max_words):
    return reference_answer("wrap_generator")(read_questions, max_words).prefetch(10**6)


@wrong("double_batching", "wrong-batch-size")
def left_alone_if_the_first_fits(old_photos, new_photos, batch_size):
    ds = old_photos.concatenate(new_photos)
    return ds if len(next(iter(ds))[1]) == batch_size else ds.rebatch(batch_size)
