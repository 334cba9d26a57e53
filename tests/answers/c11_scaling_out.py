import math
import uuid

import numpy as np
import tensorflow as tf

from tests.answers import right, spoiled, spoilers, wasteful, wrong

Dataset = tf.data.Dataset
Policy = tf.data.experimental.AutoShardPolicy
services = tf.data.experimental.service


@right("shard_before_shuffle")
def one_seed_on_every_worker(paths, load, num_examples, batch_size, num_workers, index):
    ds = paths.shuffle(num_examples, seed=4).shard(num_workers, index)
    return ds.map(load, tf.data.AUTOTUNE).batch(batch_size)


@right("shard_before_shuffle")
def blocks_of_neighbours(paths, load, num_examples, batch_size, num_workers, index):
    share = math.ceil(num_examples / num_workers)
    return paths.skip(index * share).take(share).shuffle(share).map(load).batch(batch_size)


@right("shard_before_shuffle")
def own_share_cached(paths, load, num_examples, batch_size, num_workers, index):
    ds = paths.enumerate().filter(lambda row, _: row % num_workers == index)
    return ds.map(lambda _, pair: load(*pair)).cache().shuffle(num_examples).batch(batch_size)


@wasteful("shard_before_shuffle", "late-shard")
def loads_before_sharding(paths, load, num_examples, batch_size, num_workers, index):
    return paths.map(load).shard(num_workers, index).shuffle(num_examples).batch(batch_size)


@wrong("shard_before_shuffle", "shards-overlap")
def a_seed_for_each_worker(paths, load, num_examples, batch_size, num_workers, index):
    ds = paths.shuffle(num_examples, seed=index + 1).shard(num_workers, index)
    return ds.map(load).batch(batch_size)


@wrong("shard_before_shuffle", "missing-examples")
def blocks_rounded_down(paths, load, num_examples, batch_size, num_workers, index):
    share = num_examples // num_workers
    return paths.skip(index * share).take(share).shuffle(share).map(load).batch(batch_size)


@wrong("shard_before_shuffle", "no-shuffle")
def shuffle_deleted(paths, load, num_examples, batch_size, num_workers, index):
    return paths.shard(num_workers, index).map(load).batch(batch_size)


@wrong("shard_before_shuffle", "frozen-shuffle")
def agreed_once_and_for_all(paths, load, num_examples, batch_size, num_workers, index):
    ds = paths.shuffle(num_examples, seed=1, reshuffle_each_iteration=False)
    return ds.shard(num_workers, index).map(load).batch(batch_size)


@wrong("shard_before_shuffle", "small-shuffle-buffer")
def small_buffer(paths, load, num_examples, batch_size, num_workers, index):
    return paths.shard(num_workers, index).shuffle(110).map(load).batch(batch_size)


@wrong("shard_before_shuffle", "partial-shuffle")
def customary_buffer(paths, load, num_examples, batch_size, num_workers, index):
    return paths.shard(num_workers, index).shuffle(1024).map(load).batch(batch_size)


@wrong("shard_before_shuffle", "uneven-shares")
def shared_out_by_hash(paths, load, num_examples, batch_size, num_workers, index):
    ds = paths.filter(lambda path, _: tf.strings.to_hash_bucket_fast(path, num_workers) == index)
    return ds.shuffle(num_examples).map(load).batch(batch_size)


@wrong("shard_before_shuffle", "wrong-steps")
def never_loads(paths, load, num_examples, batch_size, num_workers, index):
    return paths.shard(num_workers, index).shuffle(num_examples).batch(batch_size)


spoiled(
    "shard_before_shuffle",
    spoilers.labels_reversed,
    spoilers.batches_of_two,
    spoilers.position_kept,
)


def _with(dataset, policy):
    options = tf.data.Options()
    options.experimental_distribute.auto_shard_policy = policy
    return dataset.with_options(options)


def _busiest_to_equal(num_files, num_workers):
    return math.ceil(num_files / num_workers) * num_workers / num_files


def _files_deal_evenly(num_files, num_workers):
    return num_workers <= num_files and _busiest_to_equal(num_files, num_workers) <= 1.25


@right("choose_shard_policy")
def default_wherever_it_works(dataset, num_files, num_workers, already_sharded):
    if already_sharded:
        return _with(dataset, Policy.OFF)
    if num_files == 0 or _files_deal_evenly(num_files, num_workers):
        return dataset
    return _with(dataset, Policy.DATA)


@right("choose_shard_policy")
def files_dealt_on_paper(dataset, num_files, num_workers, already_sharded):
    hands = np.bincount(np.arange(num_files) % num_workers, minlength=num_workers)
    even = hands.min() > 0 and hands.max() <= 1.25 * hands.mean()
    policy = Policy.OFF if already_sharded else Policy.FILE if even else Policy.DATA
    return _with(dataset, policy).prefetch(tf.data.AUTOTUNE)


@right("choose_shard_policy")
def hint_in_place_of_data(dataset, num_files, num_workers, already_sharded):
    if already_sharded:
        return _with(dataset, Policy.OFF)
    if _files_deal_evenly(num_files, num_workers):
        return _with(dataset, Policy.FILE)
    hint = tf.data.experimental.SHARD_HINT
    return _with(dataset.shard(hint, hint), Policy.HINT)


@wasteful("choose_shard_policy", "late-shard")
def data_to_be_safe(dataset, num_files, num_workers, already_sharded):
    return _with(dataset, Policy.OFF if already_sharded else Policy.DATA)


@wasteful("choose_shard_policy", "late-shard")
def files_only_if_they_divide(dataset, num_files, num_workers, already_sharded):
    exact = num_files > 0 and num_files % num_workers == 0
    return _with(dataset, Policy.OFF if already_sharded else Policy.FILE if exact else Policy.DATA)


@wrong("choose_shard_policy", "uneven-shares")
def a_file_each_is_enough(dataset, num_files, num_workers, already_sharded):
    enough = num_files >= num_workers
    return _with(dataset, Policy.OFF if already_sharded else Policy.FILE if enough else Policy.DATA)


@wrong("choose_shard_policy", "sharded-twice")
def sharded_twice(dataset, num_files, num_workers, already_sharded):
    even = _files_deal_evenly(num_files, num_workers)
    return _with(dataset, Policy.FILE if even else Policy.DATA)


@wrong("choose_shard_policy", "policy-refused")
def no_files_divide_evenly(dataset, num_files, num_workers, already_sharded):
    even = math.ceil(num_files / num_workers) <= 1.25 * num_files / num_workers
    return _with(dataset, Policy.OFF if already_sharded else Policy.FILE if even else Policy.DATA)


@wrong("choose_shard_policy", "shards-overlap")
def switched_off(dataset, num_files, num_workers, already_sharded):
    return _with(dataset, Policy.OFF)


def _file_if(even, dataset, already_sharded):
    return _with(dataset, Policy.OFF if already_sharded else Policy.FILE if even else Policy.DATA)


@wrong("choose_shard_policy", "policy-refused")
def any_files_will_do(dataset, num_files, num_workers, already_sharded):
    even = num_files > 0 and _busiest_to_equal(num_files, num_workers) <= 1.25
    return _file_if(even, dataset, already_sharded)


@wasteful("choose_shard_policy", "late-shard")
def a_quarter_over_is_too_much(dataset, num_files, num_workers, already_sharded):
    even = num_files >= num_workers and _busiest_to_equal(num_files, num_workers) < 1.25
    return _file_if(even, dataset, already_sharded)


@wrong("choose_shard_policy", "uneven-shares")
def thirty_percent_over(dataset, num_files, num_workers, already_sharded):
    even = num_files >= num_workers and _busiest_to_equal(num_files, num_workers) <= 1.3
    return _file_if(even, dataset, already_sharded)


@wrong("choose_shard_policy", "sharded-twice")
def few_files_asked_about_first(dataset, num_files, num_workers, already_sharded):
    if 0 < num_files < num_workers:
        return _with(dataset, Policy.DATA)
    return _file_if(_files_deal_evenly(num_files, num_workers), dataset, already_sharded)


@wrong("choose_shard_policy", "wrong-batch-size")
def shares_out_single_examples(dataset, num_files, num_workers, already_sharded):
    even = _files_deal_evenly(num_files, num_workers)
    return _file_if(even, dataset.unbatch().batch(1), already_sharded)


spoiled("choose_shard_policy", spoilers.labels_reversed)


def _own(dataset, context):
    return dataset.shard(context.num_input_pipelines, context.input_pipeline_id)


@right("distribute_once")
def shuffled_then_cut_to_length(examples, num_examples, global_batch_size, context):
    replicas_here = context.num_replicas_in_sync // context.num_input_pipelines
    ds = _own(examples, context).shuffle(num_examples)
    ds = ds.batch(global_batch_size // context.num_replicas_in_sync)
    return ds.take(num_examples // global_batch_size * replicas_here)


@right("distribute_once")
def global_batches_cut_up(examples, num_examples, global_batch_size, context):
    ds = examples.shuffle(num_examples, seed=2).batch(global_batch_size, drop_remainder=True)
    return _own(ds.rebatch(context.get_per_replica_batch_size(global_batch_size)), context)


@right("distribute_once")
def one_block_each(examples, num_examples, global_batch_size, context):
    share = num_examples // global_batch_size * global_batch_size // context.num_input_pipelines
    ds = examples.skip(share * context.input_pipeline_id).take(share)
    return ds.batch(context.get_per_replica_batch_size(global_batch_size))


@wrong("distribute_once", "out-of-step")
def each_drops_its_own_remainder(examples, num_examples, global_batch_size, context):
    size = context.get_per_replica_batch_size(global_batch_size)
    return _own(examples, context).batch(size, drop_remainder=True)


@wrong("distribute_once", "shards-overlap")
def trusts_auto_sharding(examples, num_examples, global_batch_size, context):
    size = context.get_per_replica_batch_size(global_batch_size)
    return examples.batch(size, drop_remainder=True)


@wrong("distribute_once", "wrong-replica-batch")
def batch_divided_by_workers(examples, num_examples, global_batch_size, context):
    ds = _own(examples.take(num_examples // global_batch_size * global_batch_size), context)
    return ds.batch(global_batch_size // context.num_input_pipelines)


@wrong("distribute_once", "missing-examples")
def one_batch_a_step(examples, num_examples, global_batch_size, context):
    ds = _own(examples, context).batch(context.get_per_replica_batch_size(global_batch_size))
    return ds.take(num_examples // global_batch_size)


@wrong("distribute_once", "shards-overlap")
def shuffled_before_sharding(examples, num_examples, global_batch_size, context):
    ds = examples.shuffle(num_examples).take(num_examples // global_batch_size * global_batch_size)
    return _own(ds, context).batch(context.get_per_replica_batch_size(global_batch_size))


@wrong("distribute_once", "wrong-replica-batch")
def leftovers_kept(examples, num_examples, global_batch_size, context):
    return _own(examples, context).batch(context.get_per_replica_batch_size(global_batch_size))


@wrong("distribute_once", "missing-examples")
def last_step_lost_on_an_exact_fit(examples, num_examples, global_batch_size, context):
    return one_block_each(examples, num_examples - 1, global_batch_size, context)


spoiled("distribute_once", spoilers.labels_reversed, spoilers.position_kept)


@right("service_epoch")
def older_spelling(batches, service):
    return batches.apply(services.distribute("distributed_epoch", service, job_name="a")).prefetch(
        2
    )


@right("service_epoch")
def registered_first(batches, service):
    dataset_id = services.register_dataset(service, batches, dataset_id="training")
    mode = services.ShardingPolicy.DYNAMIC
    return services.from_dataset_id(mode, service, dataset_id, batches.element_spec, job_name="a")


@right("service_epoch")
def order_fixed_and_sharded_statically(batches, service):
    images, labels = batches.unbatch().batch(100_000).get_single_element()
    order = np.argsort([image.tobytes() for image in images.numpy()])
    ds = Dataset.from_tensor_slices((images.numpy()[order], labels.numpy()[order])).batch(8)
    return ds.apply(services.distribute(services.ShardingPolicy.DATA, service, job_name="a"))


@wrong("service_epoch", "shards-overlap")
def a_job_for_each_trainer(batches, service):
    return batches.apply(services.distribute(services.ShardingPolicy.DYNAMIC, service))


@wrong("service_epoch", "shards-overlap")
def only_the_job_is_shared(batches, service):
    return batches.apply(services.distribute(services.ShardingPolicy.OFF, service, job_name="a"))


@wrong("service_epoch", "shards-overlap")
def static_shards_of_different_orders(batches, service):
    return batches.apply(services.distribute(services.ShardingPolicy.DATA, service, job_name="a"))


@wrong("service_epoch", "shards-overlap")
def unique_job_name(batches, service):
    mode = services.ShardingPolicy.DYNAMIC
    return batches.apply(services.distribute(mode, service, job_name=uuid.uuid4().hex))


@wrong("service_epoch", "shards-overlap")
def one_job_name_under_several_dataset_ids(batches, service):
    dataset_id = services.register_dataset(service, batches)
    mode = services.ShardingPolicy.DYNAMIC
    return services.from_dataset_id(mode, service, dataset_id, batches.element_spec, job_name="a")


@wrong("service_epoch", "service-unused")
def service_left_out(batches, service):
    return batches


@wrong("service_epoch", "endless-dataset")
def repeated(batches, service):
    mode = services.ShardingPolicy.DYNAMIC
    return batches.apply(services.distribute(mode, service, job_name="a")).repeat()


_served = set()


@wrong("service_epoch", "service-unused")
def first_trainer_reads_everything_itself(batches, service):
    is_first = service not in _served
    _served.add(service)
    return batches if is_first else batches.take(0)


@wrong("service_epoch", "missing-examples")
def short_batches_dropped(batches, service):
    return older_spelling(batches.unbatch().batch(8, drop_remainder=True), service)


spoiled("service_epoch", spoilers.labels_reversed)


@wrong("shard_before_shuffle", "partial-shuffle")
def buffer_capped(paths, load, num_examples, batch_size, num_workers, index):
    ds = paths.shard(num_workers, index).shuffle(min(num_examples, 4096))
    return ds.map(load).batch(batch_size)
