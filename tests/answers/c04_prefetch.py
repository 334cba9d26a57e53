import functools
import itertools
import math
import time
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import tensorflow as tf

from tests.answers import right, spoiled, spoilers, wasteful, wrong

AUTOTUNE = tf.data.AUTOTUNE
to_device = tf.data.experimental.prefetch_to_device


def last_device():
    """A GPU where there is one."""
    return tf.config.list_logical_devices()[-1].name


@right("overlap_training")
def loads_side_by_side_and_then_trains(paths, load, train_step, batch_size):
    for images, labels in list(paths.batch(batch_size).map(load, 16)):
        train_step(images, labels)


@right("overlap_training")
def relies_on_the_injected_prefetch(paths, load, train_step, batch_size):
    for images, labels in paths.batch(batch_size).map(load):
        train_step(images, labels)


@right("overlap_training")
def loads_singly_and_ends_on_the_device(paths, load, train_step, batch_size):
    for batch in paths.map(load).batch(batch_size).apply(to_device(last_device(), 2)):
        train_step(*batch)


@right("overlap_training")
def thread_by_hand(paths, load, train_step, batch_size):
    with ThreadPoolExecutor(1) as pool:
        for images, labels in pool.map(lambda batch: load(*batch), paths.batch(batch_size)):
            train_step(images.numpy(), labels.numpy())


@wasteful("overlap_training", "taking-turns")
def deeper_buffer_of_names(paths, load, train_step, batch_size):
    for names, labels in paths.batch(batch_size).prefetch(100):
        train_step(*load(names, labels))


@wasteful("overlap_training", "taking-turns")
def loads_everything_first(paths, load, train_step, batch_size):
    for images, labels in list(paths.batch(batch_size).map(load).prefetch(2)):
        train_step(images, labels)


@wrong("overlap_training", "wrong-steps")
def never_loads(paths, load, train_step, batch_size):
    for names, labels in paths.batch(batch_size).prefetch(2):
        train_step(names, labels)


@wrong("overlap_training", "missing-examples")
def returns_the_dataset_untrained(paths, load, train_step, batch_size):
    return paths.batch(batch_size).map(load).prefetch(2)


@wrong("overlap_training", "missing-examples")
def drops_the_short_batch(paths, load, train_step, batch_size):
    for images, labels in paths.batch(batch_size, drop_remainder=True).map(load).prefetch(2):
        train_step(images, labels)


@wrong("overlap_training", "order-changed")
def lets_batches_overtake(paths, load, train_step, batch_size):
    for batch in paths.batch(batch_size).map(load, 2, deterministic=False):
        train_step(*batch)


@wrong("overlap_training", "zip-misaligned")
def labels_from_another_pass(paths, load, train_step, batch_size):
    labels = paths.shuffle(1000).batch(batch_size)
    for (images, _), (_, other) in zip(paths.batch(batch_size).map(load), labels, strict=True):
        train_step(images, other)


@wrong("overlap_training", "wrong-batch-size")
def batches_of_four(paths, load, train_step, batch_size):
    for batch in paths.batch(4).map(load).prefetch(2):
        train_step(*batch)


@wrong("overlap_training", "wrong-type")
def maps_the_step_too(paths, load, train_step, batch_size):
    list(paths.batch(batch_size).map(load).map(train_step).prefetch(2))


@right("misplaced_prefetch")
def keeps_the_old_one_too(paths, load, augment, batch_size):
    return paths.map(load).prefetch(2).batch(batch_size).map(augment).prefetch(1)


@right("misplaced_prefetch")
def switches_injection_back_on(paths, load, augment, batch_size):
    options = tf.data.Options()
    options.experimental_optimization.inject_prefetch = True
    return paths.map(load).batch(batch_size).map(augment).with_options(options)


@right("misplaced_prefetch")
def parallel_map_has_a_buffer(paths, load, augment, batch_size):
    return paths.map(load).batch(batch_size).map(augment, num_parallel_calls=2)


@right("misplaced_prefetch")
def ends_on_the_device(paths, load, augment, batch_size):
    return paths.map(load).batch(batch_size).map(augment).apply(to_device(last_device()))


@wasteful("misplaced_prefetch", "taking-turns")
def deeper_in_the_same_place(paths, load, augment, batch_size):
    return paths.map(load).prefetch(1000).batch(batch_size).map(augment)


@wasteful("misplaced_prefetch", "taking-turns")
def two_single_images_in_stock(paths, load, augment, batch_size):
    return paths.map(load).map(augment).prefetch(2).batch(batch_size)


@wrong("misplaced_prefetch", "wrong-steps")
def removes_the_slow_stage(paths, load, augment, batch_size):
    return paths.map(load).batch(batch_size).prefetch(2)


@wrong("misplaced_prefetch", "order-changed")
def order_left_to_luck(paths, load, augment, batch_size):
    return paths.map(load).batch(batch_size).map(augment, 2, deterministic=False)


for exercise in ("misplaced_prefetch", "absorb_bursts"):
    spoiled(exercise, spoilers.first_batch_lost, spoilers.labels_reversed, spoilers.batches_of_two)
    spoiled(exercise, spoilers.labels_as_floats, spoilers.batches_reversed, spoilers.position_kept)


def waits_and_steps(batches, train_step):
    waits, steps = [], []
    asked = time.perf_counter()
    for batch in batches:
        arrived = time.perf_counter()
        waits.append(arrived - asked)
        train_step(*batch)
        asked = time.perf_counter()
        steps.append(asked - arrived)
    return np.array(waits), np.array(steps)


@right("waiting_meter")
def adds_up_the_waits(batches, train_step):
    waits, steps = waits_and_steps(batches, train_step)
    return waits[1:].sum() / (waits[1:].sum() + steps.sum())


@right("waiting_meter")
def times_each_next(batches, train_step):
    iterator = iter(batches)
    batch = next(iterator)
    begun, waiting = time.time(), 0
    while True:
        train_step(*batch)
        asked = time.time()
        if (batch := next(iterator, None)) is None:
            return waiting / (asked - begun)
        waiting += time.time() - asked


@right("waiting_meter")
def tensorflow_clock(batches, train_step):
    marks = []
    for batch in batches.as_numpy_iterator():
        marks.append(tf.timestamp())
        train_step(*batch)
        marks.append(tf.timestamp())
    stretches = tf.stack(marks[1:]) - tf.stack(marks[:-1])
    return tf.reduce_sum(stretches[1::2]) / tf.reduce_sum(stretches)


@wrong("waiting_meter", "first-batch-counted")
def counts_the_first_batch(batches, train_step):
    waits, steps = waits_and_steps(batches, train_step)
    return waits.sum() / (waits.sum() + steps.sum())


@wrong("waiting_meter", "wrong-share")
def divides_by_training_alone(batches, train_step):
    waits, steps = waits_and_steps(batches, train_step)
    return waits[1:].sum() / steps.sum()


@wrong("waiting_meter", "wrong-share")
def median_hides_the_stall(batches, train_step):
    waits, steps = waits_and_steps(batches, train_step)
    return np.median(waits / (waits + steps))


@wrong("waiting_meter", "wrong-share")
def first_step_as_a_warm_up(batches, train_step):
    waits, steps = waits_and_steps(batches, train_step)
    return waits[1:].sum() / (waits[1:].sum() + steps[1:].sum())


@wrong("waiting_meter", "wrong-share")
def means_instead_of_sums(batches, train_step):
    waits, steps = waits_and_steps(batches, train_step)
    wait = waits[1:].sum() / max(1, len(waits) - 1)
    return wait / (wait + steps.mean())


@wrong("waiting_meter", "end-counted")
def stops_the_clock_after_the_loop(batches, train_step):
    begun = time.perf_counter()
    waits, steps = waits_and_steps(batches, train_step)
    return 1 - steps.sum() / (time.perf_counter() - begun - waits[0])


@wrong("waiting_meter", "wrong-share")
def loads_before_it_measures(batches, train_step):
    return adds_up_the_waits(list(batches), train_step)


@wrong("waiting_meter", "read-again")
def warms_up_with_another_pass(batches, train_step):
    next(iter(batches))
    return adds_up_the_waits(batches, train_step)


def meters_spoiled_batches(spoil):
    def answer(batches, train_step):
        return adds_up_the_waits(spoil(batches), train_step)

    answer.__name__ = spoil.__name__
    wrong("waiting_meter", spoil.code)(answer)


for name in ("first_batch_lost", "labels_reversed", "batches_of_two", "batches_reversed"):
    meters_spoiled_batches(getattr(spoilers, name))


def spec_bytes(batches):
    return sum(math.prod(spec.shape) * spec.dtype.size for spec in batches.element_spec)


@right("absorb_bursts")
def one_to_spare(batches, budget_bytes):
    return batches.prefetch(max(1, budget_bytes // spec_bytes(batches) - 1))


@right("absorb_bursts")
def weighs_a_real_batch(batches, budget_bytes):
    batch_bytes = sum(part.nbytes for part in next(batches.as_numpy_iterator()))
    return batches.prefetch(budget_bytes // batch_bytes)


@right("absorb_bursts")
def two_buffers_in_a_row(batches, budget_bytes):
    return batches.prefetch(budget_bytes // spec_bytes(batches) - 1).prefetch(1)


@right("absorb_bursts")
def buffer_on_the_device(batches, budget_bytes):
    return batches.apply(to_device(last_device(), budget_bytes // spec_bytes(batches)))


@wasteful("absorb_bursts", "shallow-prefetch")
def leaves_it_to_autotune(batches, budget_bytes):
    return batches.prefetch(AUTOTUNE)


@wasteful("absorb_bursts", "shallow-prefetch")
def assumes_float32(batches, budget_bytes):
    return batches.prefetch(max(1, budget_bytes // (math.prod(batches.element_spec[0].shape) * 4)))


@wasteful("absorb_bursts", "shallow-prefetch")
def half_to_be_safe(batches, budget_bytes):
    return batches.prefetch(budget_bytes // spec_bytes(batches) // 2)


@wasteful("absorb_bursts", "prefetch-over-budget")
def one_stall_deep_whatever_the_budget(batches, budget_bytes):
    return batches.prefetch(12)


@wasteful("absorb_bursts", "prefetch-over-budget")
def leaves_out_the_labels(batches, budget_bytes):
    images = batches.element_spec[0]
    return batches.prefetch(budget_bytes // (math.prod(images.shape) * images.dtype.size))


@wasteful("absorb_bursts", "prefetch-over-budget")
def one_to_spare_for_the_labels(batches, budget_bytes):
    images = batches.element_spec[0]
    return batches.prefetch(budget_bytes // (math.prod(images.shape) * images.dtype.size) - 1)


@wasteful("absorb_bursts", "prefetch-over-budget")
def never_fewer_than_two(batches, budget_bytes):
    return batches.prefetch(max(2, budget_bytes // spec_bytes(batches)))


@wasteful("absorb_bursts", "prefetch-over-budget")
def caches_as_well(batches, budget_bytes):
    return batches.cache().prefetch(budget_bytes // spec_bytes(batches))


@right("predict_steps")
def millisecond_by_millisecond(load_times, step_times, depth):
    ready, ends = [], []
    for now in itertools.count():
        model_idle = not ends or ends[-1] <= now
        if model_idle and len(ends) < len(ready) and ready[len(ends)] <= now:
            ends.append(now + step_times[len(ends)])
            model_idle = False
        if len(ends) == len(step_times):
            break
        held = len(ready) - len(ends)
        room = held < depth if depth else model_idle and not held
        if room and len(ready) < len(load_times) and (not ready or ready[-1] <= now):
            ready.append(now + load_times[len(ready)])
    return ends


@right("predict_steps")
def by_recursion(load_times, step_times, depth):
    @functools.cache
    def loaded(i):
        if i < 0:
            return 0
        room = end(i - 1) if depth == 0 else start(i - depth)
        return max(loaded(i - 1), room) + load_times[i]

    @functools.cache
    def start(i):
        return max(loaded(i), end(i - 1)) if i >= 0 else 0

    def end(i):
        return start(i) + step_times[i] if i >= 0 else 0

    return tuple(map(end, range(len(step_times))))


def with_room_from(room, load_times, step_times, depth):
    """`room(starts, ends, i)` is when batch `i` may start to load."""
    if depth == 0:
        return np.cumsum(np.add(load_times, step_times))
    starts, ends, loaded = [], [], 0
    for i, load in enumerate(load_times):
        loaded = max(loaded, room(starts, ends, i)) + load
        starts.append(max([loaded, *ends]))
        ends.append(starts[-1] + step_times[i])
    return np.array(ends)


@right("predict_steps")
def as_an_array(load_times, step_times, depth):
    def room(starts, ends, i):
        return starts[i - depth] if i >= depth else 0

    return with_room_from(room, load_times, step_times, depth)


@wrong("predict_steps", "depth-mispredicted")
def buffer_without_limit(load_times, step_times, depth):
    return with_room_from(lambda *_: 0, load_times, step_times, depth)


@wrong("predict_steps", "depth-mispredicted")
def frees_the_place_when_the_step_ends(load_times, step_times, depth):
    def room(starts, ends, i):
        return ends[i - depth] if i >= depth else 0

    return with_room_from(room, load_times, step_times, depth)


@wrong("predict_steps", "depth-mispredicted")
def deep_counts_as_unlimited(load_times, step_times, depth):
    return as_an_array(load_times, step_times, depth if depth < 5 else len(load_times))


@wrong("predict_steps", "overlap-mispredicted")
def sums_the_maxima(load_times, step_times, depth):
    return np.cumsum((np.maximum if depth else np.add)(load_times, step_times))


@wrong("predict_steps", "serial-mispredicted")
def forgets_the_loads(load_times, step_times, depth):
    return load_times[0] + np.cumsum(step_times)


@wrong("predict_steps", "wrong-type")
def only_the_total(load_times, step_times, depth):
    return sum(load_times) + sum(step_times)


@wrong("overlap_training", "order-changed")
def loads_may_overtake(paths, load, train_step, batch_size):
    for images, labels in paths.map(load, 8, deterministic=False).batch(batch_size).prefetch(2):
        train_step(images, labels)
