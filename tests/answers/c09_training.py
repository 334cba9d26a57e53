import itertools
import math
from pathlib import Path

import numpy as np
import tensorflow as tf

from tests.answers import right, spoiled, spoilers, wasteful, wrong

Dataset = tf.data.Dataset
assert_cardinality = tf.data.experimental.assert_cardinality


@right("ran_out_of_data")
def length_declared(examples, num_examples, batch_size):
    ds = examples.apply(assert_cardinality(num_examples))
    return ds.shuffle(num_examples).batch(batch_size), None


@right("ran_out_of_data")
def batches_counted(examples, num_examples, batch_size):
    ds = examples.shuffle(num_examples, seed=1).batch(batch_size)
    return ds.repeat().prefetch(2), sum(1 for _ in ds)


@right("ran_out_of_data")
def held_in_memory(examples, num_examples, batch_size):
    ds = Dataset.from_tensor_slices(examples.batch(num_examples).get_single_element())
    ds = ds.shuffle(num_examples).batch(batch_size)
    return ds, len(ds)


@wasteful("ran_out_of_data", "epoch-length-unknown")
def steps_left_out(examples, num_examples, batch_size):
    return examples.shuffle(num_examples).batch(batch_size), None


@wrong("ran_out_of_data", "steps-miscounted")
def repeat_as_the_warning_says(examples, num_examples, batch_size):
    return examples.shuffle(num_examples).batch(batch_size).repeat(), num_examples // batch_size


@wrong("ran_out_of_data", "ran-out-of-data")
def rounded_up_only(examples, num_examples, batch_size):
    return examples.shuffle(num_examples).batch(batch_size), math.ceil(num_examples / batch_size)


@wrong("ran_out_of_data", "steps-miscounted")
def one_step_added(examples, num_examples, batch_size):
    return examples.shuffle(num_examples).batch(batch_size).repeat(), num_examples // batch_size + 1


@wrong("ran_out_of_data", "repeated-examples")
def repeat_before_batch(examples, num_examples, batch_size):
    ds = examples.shuffle(num_examples).repeat().batch(batch_size)
    return ds, math.ceil(num_examples / batch_size)


@wrong("ran_out_of_data", "endless-dataset")
def endless_without_steps(examples, num_examples, batch_size):
    return examples.shuffle(num_examples).batch(batch_size).repeat(), None


@wrong("ran_out_of_data", "wrong-type")
def fractional_steps(examples, num_examples, batch_size):
    return examples.shuffle(num_examples).batch(batch_size).repeat(), num_examples / batch_size


@right("ran_out_of_data")
def rewound_at_a_known_length(examples, num_examples, batch_size):
    steps = math.ceil(num_examples / batch_size)
    return examples.shuffle(num_examples).batch(batch_size).repeat().take(2 * steps), steps


@wrong("ran_out_of_data", "stream-ends")
def plenty_of_repeats(examples, num_examples, batch_size):
    ds = examples.shuffle(num_examples).batch(batch_size)
    return ds.repeat(10_000), math.ceil(num_examples / batch_size)


@wrong("ran_out_of_data", "ran-out-of-data")
def a_pass_for_each_of_many_epochs(examples, num_examples, batch_size):
    ds = examples.shuffle(num_examples).batch(batch_size)
    return Dataset.range(500).flat_map(lambda _: ds), math.ceil(num_examples / batch_size)


@wrong("ran_out_of_data", "ran-out-of-data")
def plenty_of_steps(examples, num_examples, batch_size):
    ds = examples.shuffle(num_examples).batch(batch_size).repeat()
    return ds.take(10_007), math.ceil(num_examples / batch_size)


@wrong("ran_out_of_data", "cache-after-shuffle")
def ten_orders_replayed(examples, num_examples, batch_size):
    ds = examples.shuffle(num_examples).batch(batch_size).repeat(10).cache()
    return ds.repeat(), math.ceil(num_examples / batch_size)


@wrong("ran_out_of_data", "no-shuffle")
def never_shuffled(examples, num_examples, batch_size):
    return examples.batch(batch_size).repeat(), math.ceil(num_examples / batch_size)


@wrong("ran_out_of_data", "short-batch-early")
def batches_shuffled_too(examples, num_examples, batch_size):
    ds = examples.shuffle(num_examples).batch(batch_size).shuffle(num_examples)
    return ds.repeat(), math.ceil(num_examples / batch_size)


@wrong("ran_out_of_data", "wrong-batch-size")
def one_batch_an_epoch(examples, num_examples, batch_size):
    return examples.shuffle(num_examples).batch(num_examples).repeat(), 1


@wrong("ran_out_of_data", "needs-whole-pass")
def one_iterator_for_every_reader(examples, num_examples, batch_size):
    ds = examples.shuffle(num_examples).batch(batch_size).repeat()
    return spoilers.position_kept(ds), math.ceil(num_examples / batch_size)


spoiled("ran_out_of_data", spoilers.labels_reversed)


def _total(dataset, batch_loss):
    total = 0.0
    for images, labels in dataset:
        total += batch_loss(images, labels)
    return total


@right("captured_dataset")
def iterator_passed_in(splits, batch_loss):
    evaluate = tf.function(lambda iterator: _total(iterator, batch_loss))
    return [evaluate(iter(split)) for split in splits]


@right("captured_dataset")
def only_the_batch_compiled(splits, batch_loss):
    compiled = tf.function(batch_loss, input_signature=splits[0].element_spec)
    return np.array([_total(split, compiled) for split in splits])


@right("captured_dataset")
def explicit_reduce(splits, batch_loss):
    @tf.function
    def evaluate(dataset):
        return dataset.reduce(0.0, lambda total, batch: total + batch_loss(*batch))

    return tf.stack([evaluate(split) for split in splits])


@wasteful("captured_dataset", "runs-eagerly")
def decorator_deleted(splits, batch_loss):
    return [_total(split, batch_loss) for split in splits]


@wasteful("captured_dataset", "retracing")
def position_passed_in(splits, batch_loss):
    evaluate = tf.function(lambda position: _total(splits[position], batch_loss))
    return [evaluate(position) for position in range(len(splits))]


@wrong("captured_dataset", "captured-dataset")
def kept_in_a_dictionary(splits, batch_loss):
    current, totals = {}, []
    evaluate = tf.function(lambda: _total(current["split"], batch_loss))
    for split in splits:
        current["split"] = split
        totals.append(evaluate())
    return totals


@wrong("captured_dataset", "wrong-losses")
def total_never_reset(splits, batch_loss):
    total = tf.Variable(0.0)
    evaluate = tf.function(lambda dataset: total.assign_add(_total(dataset, batch_loss)))
    return [float(evaluate(split)) for split in splits]


@wasteful("captured_dataset", "retracing")
def a_trace_for_each_batch_size(splits, batch_loss):
    compiled = tf.function(batch_loss)
    return [_total(split, compiled) for split in splits]


@wrong("captured_dataset", "wrong-losses")
def first_batches_only(splits, batch_loss):
    return explicit_reduce([split.take(20) for split in splits], batch_loss)


@wrong("captured_dataset", "wrong-losses")
def mean_of_the_batches(splits, batch_loss):
    return explicit_reduce(splits, batch_loss) / [len(split) for split in splits]


@wrong("captured_dataset", "wrong-losses")
def empty_splits_left_out(splits, batch_loss):
    return explicit_reduce([split for split in splits if len(split)], batch_loss)


def _losses(step, batches, rates):
    return [float(step(*batch, rate)) for batch, rate in zip(batches, rates, strict=False)]


@right("stop_retracing")
def shapes_relaxed_and_rates_as_tensors(batches, rates, update):
    return _losses(tf.function(update, reduce_retracing=True), batches, tf.constant(rates))


@right("stop_retracing")
def padded_to_one_width(batches, rates, update):
    width = max(tokens.shape[1] for tokens, _ in batches)
    padded = batches.map(lambda x, y: (tf.pad(x, [[0, 0], [0, width - tf.shape(x)[1]]]), y))
    return _losses(tf.function(update), padded, np.float32(rates).reshape(-1, 1))


@right("stop_retracing")
def rate_in_a_variable(batches, rates, update):
    rate, losses = tf.Variable(0.0), []
    step = tf.function(lambda x, y: update(x, y, rate), input_signature=batches.element_spec)
    for batch, value in zip(batches, rates, strict=True):
        rate.assign(value)
        losses.append(step(*batch))
    return losses


@right("stop_retracing")
def steps_inside_the_pipeline(batches, rates, update):
    both = Dataset.zip(batches, Dataset.from_tensor_slices(rates))
    return list(both.scan(0, lambda state, pair: (state, update(*pair[0], pair[1]))))


@wasteful("stop_retracing", "retracing")
def only_shapes_relaxed(batches, rates, update):
    return _losses(tf.function(update, reduce_retracing=True), batches, rates)


@wasteful("stop_retracing", "retracing")
def only_rates_as_tensors(batches, rates, update):
    return _losses(tf.function(update), batches, tf.constant(rates))


@wasteful("stop_retracing", "runs-eagerly")
def never_compiled(batches, rates, update):
    return _losses(update, batches, rates)


@wrong("stop_retracing", "wrong-losses")
def rate_captured(batches, rates, update):
    step = tf.function(lambda x, y: update(x, y, rate), input_signature=batches.element_spec)
    losses = []
    for batch, rate in zip(batches, rates, strict=True):  # noqa: B007
        losses.append(step(*batch))
    return losses


@wrong("stop_retracing", "wrong-losses")
def sentences_cut_short(batches, rates, update):
    return _losses(tf.function(update), batches.map(lambda x, y: (x[:, :8], y)), tf.constant(rates))


@wrong("stop_retracing", "wrong-losses")
def only_long_sentences_cut(batches, rates, update):
    cut = batches.map(lambda x, y: (x[:, :50], y))
    return shapes_relaxed_and_rates_as_tensors(cut, rates, update)


@wrong("stop_retracing", "wrong-losses")
def rates_rounded(batches, rates, update):
    return shapes_relaxed_and_rates_as_tensors(batches, [round(rate, 3) for rate in rates], update)


@wasteful("stop_retracing", "retracing")
def padded_to_powers_of_two(batches, rates, update):
    def padded(tokens):
        width = tokens.shape[1]
        return tf.pad(tokens, [[0, 0], [0, 2 ** width.bit_length() - width]])

    return _losses(tf.function(update), [(padded(x), y) for x, y in batches], tf.constant(rates))


@right("compile_loop")
def only_the_step(step):
    compiled = tf.function(step)
    return lambda batches: [compiled(images, labels).numpy() for images, labels in batches]


@right("compile_loop")
def step_through_xla(step):
    compiled = tf.function(step, jit_compile=True)
    return lambda batches: tf.stack([compiled(*batch) for batch in batches])


def _loop(step):
    def train_epoch(batches):
        losses = tf.TensorArray(tf.float32, size=0, dynamic_size=True)
        for images, labels in batches:
            losses = losses.write(losses.size(), step(images, labels))
        return losses.stack()

    return train_epoch


@right("compile_loop")
def loop_as_a_reduction(step):
    return tf.function(_loop(step))


@right("compile_loop")
def growing_tensor(step):
    @tf.function
    def train_epoch(batches):
        losses = tf.zeros([0])
        for batch in iter(batches):
            tf.autograph.experimental.set_loop_options(
                shape_invariants=[(losses, tf.TensorShape([None]))]
            )
            losses = tf.concat([losses, [step(*batch)]], 0)
        return losses

    return train_epoch


@wasteful("compile_loop", "runs-eagerly")
def only_prefetched(step):
    return lambda batches: [step(*batch) for batch in batches.prefetch(tf.data.AUTOTUNE)]


@wasteful("compile_loop", "retracing")
def compiled_in_every_epoch(step):
    return lambda batches: tf.function(_loop(step))(batches)


@wasteful("compile_loop", "retracing")
def traced_for_each_length(step):
    compiled = tf.function(lambda batches, length: _loop(step)(batches))
    return lambda batches: compiled(batches, len(batches))


@wrong("compile_loop", "wrong-type")
def room_for_a_hundred_losses(step):
    compiled = only_the_step(step)
    return lambda batches: compiled(batches.take(100))


@wrong("compile_loop", "raised")
def decorated_with_its_list(step):
    @tf.function
    def train_epoch(batches):
        losses = []
        for images, labels in batches:
            losses.append(step(images, labels))
        return losses

    return train_epoch


@wrong("compile_loop", "wrong-losses")
def write_not_kept(step):
    @tf.function
    def train_epoch(batches):
        losses = tf.TensorArray(tf.float32, size=0, dynamic_size=True, element_shape=[])
        for images, labels in iter(batches):
            losses.write(losses.size(), step(images, labels))
        return losses.stack()

    return train_epoch


@wrong("compile_loop", "wrong-losses")
def first_dataset_kept(step):
    compiled = []

    def train_epoch(batches):
        compiled.append(tf.function(lambda: _loop(step)(batches)))
        return compiled[0]()

    return train_epoch


@wrong("compile_loop", "wrong-type")
def only_the_total(step):
    return tf.function(lambda batches: _total(batches, step))


def _manager(folder, **tracked):
    manager = tf.train.CheckpointManager(tf.train.Checkpoint(**tracked), folder, max_to_keep=1)
    manager.restore_or_initialize()
    return manager


def _train(step, batches, manager, save_every):
    for number, batch in enumerate(batches, 1):
        step(*batch)
        if number % save_every == 0:
            manager.save()


@right("resume_mid_epoch")
def compiled_step(model, batches, folder, save_every):
    iterator = iter(batches.prefetch(2))
    manager = _manager(folder, model=model, iterator=iterator)
    _train(tf.function(model.step), iterator, manager, save_every)


@right("resume_mid_epoch")
def saved_before_each_stretch(model, batches, folder, save_every):
    iterator = iter(batches)
    checkpoint = tf.train.Checkpoint(net=model, position=iterator)
    checkpoint.restore(tf.train.latest_checkpoint(folder))
    while True:
        checkpoint.save(f"{folder}/job")
        stretch = list(itertools.islice(iterator, save_every))
        if not stretch:
            return
        for batch in stretch:
            model.step(*batch)


def _counted(model, batches_from, folder, save_every):
    done = tf.Variable(0, dtype=tf.int64)
    manager = _manager(folder, model=model, done=done)

    def step(images, labels):
        model.step(images, labels)
        done.assign_add(1)

    _train(step, batches_from(int(done)), manager, save_every)


@right("resume_mid_epoch")
def order_written_down_then_skipped(model, batches, folder, save_every):
    epoch = Path(folder, "epoch")
    if not epoch.exists():
        batches.save(str(epoch))
    _counted(model, Dataset.load(str(epoch)).skip, folder, save_every)


@wrong("resume_mid_epoch", "inexact-resume")
def skips_a_new_order(model, batches, folder, save_every):
    _counted(model, batches.skip, folder, save_every)


@wrong("resume_mid_epoch", "inexact-resume")
def saves_one_iterator_and_reads_another(model, batches, folder, save_every):
    _train(model.step, batches, _manager(folder, model=model, it=iter(batches)), save_every)


@wrong("resume_mid_epoch", "inexact-resume")
def saves_between_pull_and_step(model, batches, folder, save_every):
    iterator = iter(batches)
    manager = _manager(folder, model=model, iterator=iterator)
    for number, batch in enumerate(iterator, 1):
        if number % save_every == 0:
            manager.save()
        model.step(*batch)


@wrong("resume_mid_epoch", "work-lost")
def model_left_out(model, batches, folder, save_every):
    iterator = iter(batches)
    _train(model.step, iterator, _manager(folder, iterator=iterator), save_every)


@wrong("resume_mid_epoch", "work-lost")
def starts_over(model, batches, folder, save_every):
    for batch in batches:
        model.step(*batch)


@wrong("resume_mid_epoch", "work-lost")
def saves_a_little_too_seldom(model, batches, folder, save_every):
    iterator = iter(batches)
    _train(model.step, iterator, _manager(folder, model=model, it=iterator), save_every + 2)


@wrong("resume_mid_epoch", "work-lost")
def never_saves_when_asked_to_every_step(model, batches, folder, save_every):
    iterator = iter(batches)
    manager = _manager(folder, model=model, iterator=iterator)
    for number, batch in enumerate(iterator, 1):
        model.step(*batch)
        if number % save_every == 1:
            manager.save()


@wrong("resume_mid_epoch", "work-lost")
def saves_beside_the_folder(model, batches, folder, save_every):
    iterator = iter(batches)
    checkpoint = tf.train.Checkpoint(model=model, iterator=iterator)
    if Path(f"{folder}.index").exists():
        checkpoint.read(folder)
    for batch in iterator:
        model.step(*batch)
        checkpoint.write(folder)


_orders = {}


@wrong("resume_mid_epoch", "foreign-examples")
def order_kept_in_memory(model, batches, folder, save_every):
    order = _orders.setdefault(folder, list(batches))
    _counted(model, lambda done: order[done:], folder, save_every)
