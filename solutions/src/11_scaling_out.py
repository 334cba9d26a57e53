# %% [markdown]
# # 11. Scaling out: exercises
#
# Four ways to divide an epoch among machines, so that nothing is seen twice. Read
# [the lesson](../notebooks/11_scaling_out.ipynb) first.
#
# You need no cluster and no second device. Each check calls your function once for every machine,
# just as those machines would, and puts together what they got. The numbers of machines and
# examples keep changing, so rely on the arguments. In exercises 1 and 3, your dataset must still be
# right after every worker has peeked at its first element. `course.hint("<id>")` gives hints one at a
# time.

# %%
import tfdata_course as course

course.setup()

import tensorflow as tf

# %% [markdown]
# ## 1. Shares that overlap
#
# Each of `num_workers` workers calls this function with its own `index`. `paths` holds all
# `num_examples` pairs of `(file name, label)`, fewer than 10,000 and sorted by class, and `load`
# turns one into `(image, label)`. Every worker gets the right *number* of examples.
#
# Return this worker's batches of loaded images, keeping its short last batch.
#
# - Between them, the workers get every example once an epoch, and none gets more than a batch over
#   an equal share.
# - Each worker's batches mix its classes as a full shuffle would, and are dealt afresh each epoch.
# - The last point is for loading no image that the worker then throws away.


# %% exercise="shard_before_shuffle"
def worker_batches(paths, load, num_examples, batch_size, num_workers, index):
    ds = paths.shard(num_workers, index)
    ds = ds.shuffle(num_examples)
    ds = ds.map(load)
    return ds.batch(batch_size)


# %% [markdown]
# ## 2. Choose a shard policy
#
# You maintain the launcher that a whole team's jobs go through. `dataset` is someone's batched
# pipeline, with no shuffle in it. It reads `num_files` files of equal size, or arrays in memory when
# `num_files` is 0. If `already_sharded`, its author has called `shard` for this worker themselves.
#
# Return `dataset` with an `auto_shard_policy` that suits it. The check then applies the same rewrite
# as a multi-worker strategy does.
#
# - Between them, the `num_workers` workers get every example once, in the batches as they are.
# - No worker gets more than **25% over an equal share**.
# - The last point is for having each example loaded by one worker only, wherever a policy can do
#   that and keep to the first two rules.


# %% exercise="choose_shard_policy"
def with_shard_policy(dataset, num_files, num_workers, already_sharded):
    Policy = tf.data.experimental.AutoShardPolicy
    busiest = (num_files + num_workers - 1) // num_workers
    if already_sharded:
        policy = Policy.OFF
    elif num_files >= num_workers and busiest <= 1.25 * num_files / num_workers:
        policy = Policy.FILE
    else:
        policy = Policy.DATA
    options = tf.data.Options()
    options.experimental_distribute.auto_shard_policy = policy
    return dataset.with_options(options)


# %% [markdown]
# ## 3. Distribute without duplicates
#
# Write the function behind `strategy.distribute_datasets_from_function`. Every worker calls it with
# the same `examples`, which holds `num_examples` pairs in a fixed order, and its own `context`, a
# `tf.distribute.InputContext`. Nothing is sharded or rebatched for you: a worker deals the batches
# that you return to its replicas, in turn. Workers all have the same number of replicas, which may
# be more than one, and `global_batch_size` divides evenly among all the replicas.
#
# Return this worker's batches, in any order. Each pass over them is one epoch, in which:
#
# - All batches have one size, and one batch from every replica adds up to `global_batch_size`.
# - No example is used twice, on this worker or another.
# - **All replicas run out at the same step**, and the epoch has as many steps as the data allows.
#   Drop the examples that are left over; which ones is up to you.


# %% exercise="distribute_once"
def dataset_for_worker(examples, num_examples, global_batch_size, context):
    steps = num_examples // global_batch_size
    ds = examples.take(steps * global_batch_size)
    ds = ds.shard(context.num_input_pipelines, context.input_pipeline_id)
    return ds.batch(context.get_per_replica_batch_size(global_batch_size))


# %% [markdown]
# ## 4. One exact epoch through the service
#
# `service` is the address of a tf.data service with several workers. Several trainers each call your
# function with their own copy of `batches`, a shuffled and batched pipeline, and then read what you
# return. An epoch is taking a very long time.
#
# Return a dataset, read through the service, such that **between them the trainers get every
# example exactly once**. Who gets which, in what order and in batches of what size, is free. Each
# trainer makes one pass, at the same time as the others; a second pass is not checked.
#
# The check starts a real dispatcher and workers in this kernel, and stops them a second or two
# later. While they run they listen on every network interface, with no authentication, so run this
# check behind a firewall or on a network that you trust. Use `service` as it is given: TensorFlow
# keeps retrying a wrong address, and only restarting the kernel will stop it.


# %% exercise="service_epoch"
def served_batches(batches, service):
    return batches.apply(
        tf.data.experimental.service.distribute(
            processing_mode=tf.data.experimental.service.ShardingPolicy.DYNAMIC,
            service=service,
            job_name="training",
        )
    )


# %% [markdown]
# ## In your own words
#
# A machine has 8 GPUs, each able to train on 1,500 images a second, and 32 cores. Decoding and
# augmenting an image takes 8 ms of one core. How busy are the GPUs? How many 16-core service workers
# would keep them fed, if the workers do all the preprocessing and should be no more than 80% busy?
# Name one thing that you would check or try before ordering them.

# %% [markdown] question="scaling_out_question"
# The GPUs want 12,000 images a second, and 32 cores supply 32 / 0.008 = 4,000, so the GPUs are busy
# a third of the time. The demand is 12,000 × 0.008 = 96 cores. A worker offers 16 × 0.8 = 12.8, so
# it takes 7.5, which is 8 workers. First I would try to remove work, by caching the decoded images
# or decoding at a reduced size. I would also check the network, because the images now arrive
# decoded: at 150 kB each that is 1.8 GB a second into one machine.
#
# Rubric: 1 point for both figures, a third and 8 workers, with the working. 1 point for a sound
# check or cheaper remedy: caching or cheaper decoding, network or storage bandwidth, or measuring
# that input really is the bottleneck.

# %% [markdown]
# Next: [12. Capstone](../notebooks/12_capstone.ipynb), or back to
# [the start page](../notebooks/00_start.ipynb).
