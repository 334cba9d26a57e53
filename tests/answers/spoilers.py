"""Each takes a right dataset of batched pairs, and breaks one shared criterion."""

import tensorflow as tf


def _gets(code):
    def mark(spoil):
        spoil.code = code
        return spoil

    return mark


@_gets("missing-examples")
def first_batch_lost(dataset):
    return dataset.skip(1)


@_gets("zip-misaligned")
def labels_reversed(dataset):
    return dataset.map(lambda features, labels: (features, labels[::-1]))


@_gets("wrong-dtype")
def labels_as_floats(dataset):
    return dataset.map(lambda features, labels: (features, tf.cast(labels, tf.float32)))


@_gets("wrong-batch-size")
def batches_of_two(dataset):
    return dataset.unbatch().batch(2)


@_gets("order-changed")
def batches_reversed(dataset):
    return dataset.map(lambda features, labels: (features[::-1], labels[::-1]))


@_gets("needs-whole-pass")
def position_kept(dataset):
    """Each pass carries on from wherever the last one stopped."""
    iterators = [iter(dataset)]

    def rest():
        for batch in iterators[0]:  # noqa: UP028
            yield batch
        iterators[0] = iter(dataset)

    return tf.data.Dataset.from_generator(rest, output_signature=dataset.element_spec)
