import itertools
import math

import numpy as np
import tensorflow as tf

from tests.answers import right, spoiled, wasteful, wrong


def cut(rows, size):
    return [rows[start : start + size] for start in range(0, len(rows), size)]


def deal(images, labels, order, size):
    for rows in cut(order, size):
        yield images[rows], labels[rows]


@right("write_batcher")
def list_from_split(images, labels, batch_size):
    cuts = range(batch_size, len(labels), batch_size)
    return list(zip(np.split(images, cuts), np.split(labels, cuts), strict=True))


@right("write_batcher")
def eats_from_the_front(images, labels, batch_size):
    while len(labels):
        yield [images[:batch_size], labels[:batch_size]]
        images, labels = images[batch_size:], labels[batch_size:]


@right("write_batcher")
def reuses_one_buffer(images, labels, batch_size):
    buffer = np.empty((batch_size, 28, 28), images.dtype)
    for rows in cut(np.arange(len(labels)), batch_size):
        buffer[: len(rows)] = images[rows]
        yield buffer[: len(rows)], labels[rows]


@right("write_batcher")
def has_read_ahead(images, labels, batch_size):
    return tf.data.Dataset.from_tensor_slices((images, labels)).batch(batch_size)


@wrong("write_batcher", "missing-examples")
def rounds_down(images, labels, batch_size):
    for step in range(len(labels) // batch_size):
        rows = slice(step * batch_size, (step + 1) * batch_size)
        yield images[rows], labels[rows]


@wrong("write_batcher", "empty-batch")
def always_one_more(images, labels, batch_size):
    for step in range(len(labels) // batch_size + 1):
        rows = slice(step * batch_size, (step + 1) * batch_size)
        yield images[rows], labels[rows]


@wrong("write_batcher", "missing-examples")
def stops_one_row_early(images, labels, batch_size):
    for start in range(0, len(labels) - 1, batch_size):
        yield images[start : start + batch_size], labels[start : start + batch_size]


@wrong("write_batcher", "wrong-batch-size")
def evens_out_the_sizes(images, labels, batch_size):
    for rows in np.array_split(np.arange(len(labels)), math.ceil(len(labels) / batch_size)):
        yield images[rows], labels[rows]


@wrong("write_batcher", "repeated-examples")
def forgets_the_step(images, labels, batch_size):
    for start in range(len(labels)):
        yield images[start : start + batch_size], labels[start : start + batch_size]


@wrong("write_batcher", "wrong-type")
def return_for_yield(images, labels, batch_size):
    for start in range(0, len(labels), batch_size):
        return images[start : start + batch_size], labels[start : start + batch_size]
    return None


@wrong("write_batcher", "endless-dataset")
def never_advances(images, labels, batch_size):
    start = 0
    while start < len(labels):
        yield images[start : start + batch_size], labels[start : start + batch_size]


@wrong("write_batcher", "order-changed")
def shuffles_unasked(images, labels, batch_size):
    return deal(images, labels, np.random.default_rng().permutation(len(labels)), batch_size)


@wrong("write_batcher", "order-changed")
def groups_the_classes(images, labels, batch_size):
    return deal(images, labels, np.argsort(labels, kind="stable"), batch_size)


@wrong("write_batcher", "order-changed")
def leftovers_first(images, labels, batch_size):
    cuts = range(len(labels) % batch_size or batch_size, len(labels), batch_size)
    return zip(np.split(images, cuts), np.split(labels, cuts), strict=True)


@right("shuffled_apart")
def shuffles_pairs(images, labels, batch_size, rng):
    pairs = list(zip(images, labels, strict=True))
    rng.shuffle(pairs)
    for batch in cut(pairs, batch_size):
        yield np.stack([image for image, _ in batch]), np.array([label for _, label in batch])


@right("shuffled_apart")
def one_new_seed_for_both(images, labels, batch_size, rng):
    seed = rng.integers(2**32)
    images, labels = (np.random.default_rng(seed).permutation(a) for a in (images, labels))
    return zip(cut(images, batch_size), cut(labels, batch_size), strict=True)


@right("shuffled_apart")
def sorts_by_random_keys_then_moves_batches(images, labels, batch_size, rng):
    made = list(deal(images, labels, np.argsort(rng.random(len(labels))), batch_size))
    rng.shuffle(made)
    return made


@wrong("shuffled_apart", "zip-misaligned")
def two_permutations(images, labels, batch_size, rng):
    images, labels = images[rng.permutation(len(images))], labels[rng.permutation(len(labels))]
    return zip(cut(images, batch_size), cut(labels, batch_size), strict=True)


@wrong("shuffled_apart", "frozen-shuffle")
def one_fixed_seed_for_both(images, labels, batch_size, rng):
    images, labels = (np.random.default_rng(0).permutation(a) for a in (images, labels))
    return zip(cut(images, batch_size), cut(labels, batch_size), strict=True)


@wrong("shuffled_apart", "small-shuffle-buffer")
def gives_up_shuffling(images, labels, batch_size, rng):
    return deal(images, labels, np.arange(len(labels)), batch_size)


@wrong("shuffled_apart", "shuffle-after-batch")
def shuffles_the_starts(images, labels, batch_size, rng):
    for start in rng.permutation(range(0, len(labels), batch_size)):
        yield images[start : start + batch_size], labels[start : start + batch_size]


@wrong("shuffled_apart", "repeated-examples")
def draws_with_replacement(images, labels, batch_size, rng):
    return deal(images, labels, rng.choice(len(labels), len(labels)), batch_size)


@wrong("shuffled_apart", "input-changed")
def in_place_with_one_seed(images, labels, batch_size, rng):
    seed = rng.integers(2**32)
    for array in (images, labels):
        np.random.default_rng(seed).shuffle(array)
    return zip(cut(images, batch_size), cut(labels, batch_size), strict=True)


@wrong("shuffled_apart", "partial-shuffle")
def leftovers_stay_last(images, labels, batch_size, rng):
    order = np.arange(len(labels))
    rng.shuffle(order[: len(order) // batch_size * batch_size])
    return deal(images, labels, order, batch_size)


def means_and_sizes(mean_loss, images, labels, batch_size):
    made = list(deal(images, labels, np.arange(len(labels)), batch_size))
    return [mean_loss(*batch) for batch in made], [len(batch[1]) for batch in made]


@right("lost_last_batch")
def weighted_average(mean_loss, images, labels, batch_size):
    means, sizes = means_and_sizes(mean_loss, images, labels, batch_size)
    return np.average(means, weights=sizes)


@right("lost_last_batch")
def running_mean_from_the_back(mean_loss, images, labels, batch_size):
    mean, seen = 0.0, 0
    for batch in deal(images, labels, np.arange(len(labels))[::-1], batch_size):
        seen += len(batch[1])
        mean += (mean_loss(*batch) - mean) * len(batch[1]) / seen
    return mean


@right("lost_last_batch")
def single_precision_tensor(mean_loss, images, labels, batch_size):
    means, sizes = means_and_sizes(mean_loss, images, labels, batch_size)
    return tf.reduce_mean(tf.repeat(means, sizes))


@wrong("lost_last_batch", "wrong-mean")
def mean_of_means(mean_loss, images, labels, batch_size):
    return np.mean(means_and_sizes(mean_loss, images, labels, batch_size)[0])


@wrong("lost_last_batch", "wrong-mean")
def weights_by_batch_size(mean_loss, images, labels, batch_size):
    return sum(means_and_sizes(mean_loss, images, labels, batch_size)[0]) * batch_size / len(labels)


@wrong("lost_last_batch", "wrong-batch-size")
def all_at_once(mean_loss, images, labels, batch_size):
    return mean_loss(images, labels)


@wrong("lost_last_batch", "empty-batch")
def remainder_even_if_none(mean_loss, images, labels, batch_size):
    total = 0.0
    for start in range(0, len(labels) + 1, batch_size):
        rows = slice(start, start + batch_size)
        total += mean_loss(images[rows], labels[rows]) * len(labels[rows])
    return total / len(labels)


@wrong("lost_last_batch", "repeated-examples")
def tops_up_the_last_batch(mean_loss, images, labels, batch_size):
    order = np.arange(math.ceil(len(labels) / batch_size) * batch_size) % len(labels)
    return np.mean([mean_loss(*batch) for batch in deal(images, labels, order, batch_size)])


@wrong("lost_last_batch", "wrong-type")
def returns_the_list(mean_loss, images, labels, batch_size):
    return means_and_sizes(mean_loss, images, labels, batch_size)[0]


@wrong("lost_last_batch", "zip-misaligned")
def labels_from_the_back(mean_loss, images, labels, batch_size):
    return weighted_average(mean_loss, images, labels[::-1], batch_size)


@wrong("lost_last_batch", "wrong-dtype")
def scores_converted_labels(mean_loss, images, labels, batch_size):
    return weighted_average(mean_loss, images, labels.astype(float), batch_size)


class Restarts:
    def __init__(self, start):
        self.start = start

    def __iter__(self):
        return iter(self.start())


@right("spent_generator")
def wraps_the_function(images, labels, batch_size, rng):
    return Restarts(lambda: deal(images, labels, rng.permutation(len(labels)), batch_size))


@right("spent_generator")
def rewinds_in_iter(images, labels, batch_size, rng):
    class Loader:
        def __iter__(self):
            self.left = cut(rng.permutation(len(labels)), batch_size)
            return self

        def __next__(self):
            if not self.left:
                raise StopIteration
            rows = self.left.pop()
            return images[rows], labels[rows]

    return Loader()


@right("spent_generator")
def a_dataset(images, labels, batch_size, rng):
    ds = tf.data.Dataset.from_tensor_slices((images, labels))
    return ds.shuffle(len(labels)).batch(batch_size)


@wrong("spent_generator", "frozen-shuffle")
def keeps_a_list(images, labels, batch_size, rng):
    return list(deal(images, labels, rng.permutation(len(labels)), batch_size))


@wrong("spent_generator", "frozen-shuffle")
def shuffles_outside_iter(images, labels, batch_size, rng):
    order = rng.permutation(len(labels))
    return Restarts(lambda: deal(images, labels, order, batch_size))


@wrong("spent_generator", "exhausted-generator")
def wraps_the_generator(images, labels, batch_size, rng):
    generator = deal(images, labels, rng.permutation(len(labels)), batch_size)
    return Restarts(lambda: generator)


@wrong("spent_generator", "endless-dataset")
def cycles(images, labels, batch_size, rng):
    return itertools.cycle(deal(images, labels, rng.permutation(len(labels)), batch_size))


@wrong("spent_generator", "wrong-type")
def returns_the_function(images, labels, batch_size, rng):
    return lambda: deal(images, labels, rng.permutation(len(labels)), batch_size)


@wrong("spent_generator", "loader-resumes")
def rewinds_only_at_the_end(images, labels, batch_size, rng):
    left = []

    def start():
        if not left:
            left.extend(cut(rng.permutation(len(labels)), batch_size))
        while left:
            rows = left.pop()
            yield images[rows], labels[rows]

    return Restarts(start)


@wrong("spent_generator", "order-reused")
def shuffles_when_an_epoch_ends(images, labels, batch_size, rng):
    order = rng.permutation(len(labels))

    def start():
        yield from deal(images, labels, order, batch_size)
        rng.shuffle(order)

    return Restarts(start)


@wrong("spent_generator", "exhausted-generator")
def a_hundred_epochs_in_stock(images, labels, batch_size, rng):
    stock = (deal(images, labels, rng.permutation(len(labels)), batch_size) for _ in range(100))
    return Restarts(lambda: next(stock, ()))


@wrong("spent_generator", "weak-reshuffle")
def five_orders_in_rotation(images, labels, batch_size, rng):
    orders = itertools.cycle([rng.permutation(len(labels)) for _ in range(5)])
    return Restarts(lambda: deal(images, labels, next(orders), batch_size))


@right("per_row_loop")
def take_for_each_batch(images, labels, order, standardise, batch_size):
    return ((standardise(images.take(r, 0)), labels.take(r)) for r in cut(order, batch_size))


@right("per_row_loop")
def everything_up_front(images, labels, order, standardise, batch_size):
    return deal(standardise(images), labels, order, batch_size)


@right("per_row_loop")
def gathers_by_row_but_calls_once(images, labels, order, standardise, batch_size):
    for rows in cut(order, batch_size):
        yield standardise(np.array([images[row] for row in rows])), labels[rows]


@wasteful("per_row_loop", "unvectorized-map")
def comprehension(images, labels, order, standardise, batch_size):
    for rows in cut(order, batch_size):
        yield np.array([standardise(image) for image in images[rows]]), labels[rows]


@wasteful("per_row_loop", "unvectorized-map")
def np_vectorize(images, labels, order, standardise, batch_size):
    each = np.vectorize(standardise, signature="(h,w)->(h,w)")
    return deal(each(images), labels, order, batch_size)


@wrong("per_row_loop", "wrong-steps")
def skips_the_work(images, labels, order, standardise, batch_size):
    return deal(images, labels, order, batch_size)


@wrong("per_row_loop", "order-changed")
def ignores_the_order(images, labels, order, standardise, batch_size):
    return deal(standardise(images), labels, np.arange(len(order)), batch_size)


@wrong("per_row_loop", "zip-misaligned")
def reorders_only_the_images(images, labels, order, standardise, batch_size):
    return zip(cut(standardise(images[order]), batch_size), cut(labels, batch_size), strict=True)


@wrong("per_row_loop", "missing-examples")
def reshapes_into_batches(images, labels, order, standardise, batch_size):
    rows = order[: len(order) // batch_size * batch_size].reshape(-1, batch_size)
    return zip(standardise(images[rows]), labels[rows], strict=True)


@wrong("per_row_loop", "wrong-steps")
def standardises_all_for_each_batch(images, labels, order, standardise, batch_size):
    return ((standardise(images)[rows], labels[rows]) for rows in cut(order, batch_size))


def labels_as_floats(loader):
    return Restarts(lambda: ((images, labels * 1.0) for images, labels in loader))


def labels_shifted(loader):
    return Restarts(lambda: ((images, labels + 1) for images, labels in loader))


def batches_of_two(loader):
    return Restarts(lambda: (two for x, y in loader for two in deal(x, y, np.arange(len(y)), 2)))


def first_batch_lost(loader):
    return Restarts(lambda: itertools.islice(loader, 1, None))


for exercise in ("write_batcher", "shuffled_apart", "spent_generator", "per_row_loop"):
    spoiled(exercise, labels_as_floats, code="wrong-dtype")
    spoiled(exercise, labels_shifted, code="zip-misaligned")
    spoiled(exercise, batches_of_two, code="wrong-batch-size")
    spoiled(exercise, first_batch_lost, code="missing-examples")


@wrong("shuffled_apart", "input-changed")
def put_back_only_at_the_end(images, labels, batch_size, rng):
    order = rng.permutation(len(labels))
    images[:], labels[:] = images[order], labels[order]
    for start in range(0, len(labels), batch_size):
        yield images[start : start + batch_size], labels[start : start + batch_size]
    images[order], labels[order] = images.copy(), labels.copy()


@wrong("per_row_loop", "batch-overwritten")
def one_array_refilled(images, labels, order, standardise, batch_size):
    buffer = np.empty((batch_size, 14, 14), np.float32)
    for rows in cut(order, batch_size):
        buffer[: len(rows)] = standardise(images[rows])
        yield buffer[: len(rows)], labels[rows]


@wrong("shuffled_apart", "patterned-order")
def one_from_each_stretch(images, labels, batch_size, rng):
    stretches = map(rng.permutation, np.array_split(np.arange(len(labels)), batch_size))
    order = [row for turn in itertools.zip_longest(*stretches) for row in turn if row is not None]
    return deal(images, labels, np.array(order), batch_size)


@wrong("spent_generator", "weak-reshuffle")
def one_order_rotated(images, labels, batch_size, rng):
    order, shifts = rng.permutation(len(labels)), itertools.count(0, 3)

    class Loader:
        def __iter__(self):
            return deal(images, labels, np.roll(order, next(shifts)), batch_size)

    return Loader()


@wrong("shuffled_apart", "partial-shuffle")
def each_batch_sorted(images, labels, batch_size, rng):
    for rows in map(np.sort, cut(rng.permutation(len(labels)), batch_size)):
        yield images[rows], labels[rows]


def _swapped(count, partner):
    order = np.arange(count)
    for row in range(count - 1, -1, -1):
        other = partner(row)
        order[row], order[other] = order[other], order[row]
    return order


def _in_this_order(images, labels, order, batch_size):
    for start in range(0, len(order), batch_size):
        rows = order[start : start + batch_size]
        yield images[rows], labels[rows]


@wrong("shuffled_apart", "biased-shuffle")
def no_row_stays_put(images, labels, batch_size, rng):
    order = _swapped(len(labels), lambda row: rng.integers(max(row, 1)))
    return _in_this_order(images, labels, order, batch_size)


@wrong("shuffled_apart", "biased-shuffle")
def swaps_with_any_row(images, labels, batch_size, rng):
    order = _swapped(len(labels), lambda row: rng.integers(len(labels)))
    return _in_this_order(images, labels, order, batch_size)


@wrong("spent_generator", "biased-shuffle")
def every_row_moves(images, labels, batch_size, rng):
    class Loader:
        def __iter__(self):
            order = _swapped(len(labels), lambda row: rng.integers(max(row, 1)))
            return _in_this_order(images, labels, order, batch_size)

    return Loader()
