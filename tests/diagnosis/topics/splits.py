# ruff: noqa: E501 (one pipeline a line)

import keras
import tensorflow as tf

from tests.diagnosis.pipelines import (
    COUNT,
    MIXED,
    SIGNAL,
    TABLE,
    Call,
    D,
    by_remainder,
    column,
    fed,
    frozen,
    generated,
    halves,
    keras_split,
    lines,
    lit,
    loader,
    million,
    noisy,
    on_x,
    photos,
    python_noise,
    rows,
    scored,
    seed_stream,
    sentences,
    shuffling_rows,
    split_files,
    table,
    text_files,
    through_python,
    windows,
)

# fmt: off
FAULTY = {
    "split-leak": {
        "augmented first": lambda _: halves(table().map(noisy).shuffle(COUNT)),
        "batches": lambda f: Call((ds := loader(f)).skip(3), ds.take(3)),
        "filtered": lambda _: by_remainder(table().shuffle(COUNT)),
        "file names": split_files,
        "no skip": lambda _: Call(fed(table().map(noisy)), table().take(50).batch(10)),
        "two seeds": lambda f: keras_split(f, 1, 2),
        "a million": lambda _: Call((ds := million().shuffle(1_000_000)).skip(200_000).batch(50), ds.take(200_000).batch(50)),
        "training side alone": lambda _: table().shuffle(COUNT).skip(50).batch(10),
    },
    "window-overlap-leak": {"frozen deal": lambda _: halves(frozen(windows(SIGNAL)))},
    "shard-after-shuffle": {
        "list_files": lambda f: fed(lines(D.list_files(text_files(f)).shard(2, 1))),
        "batches": lambda _: fed(table()).shard(4, 0),
    },
    "random-validation": {
        "layer": lambda _: scored(photos().batch(10).map(on_x(keras.layers.RandomFlip()))),
        "numpy": lambda _: scored(table().map(through_python(python_noise)).batch(10)),
        "a new subset": lambda _: scored(table().shuffle(COUNT).take(50).batch(10)),
        "fresh seeds": lambda _: scored(D.zip(photos(), seed_stream(rerandomize_each_iteration=True)).map(lit).batch(10)),
    },
    "shuffled-eval": {
        "loader": lambda f: scored(loader(f)),
        "list_files": lambda f: scored(lines(D.list_files(text_files(f))).batch(10)),
        "generator": lambda _: scored(generated(shuffling_rows).batch(10)),
    },
    "eval-drops-rows": {
        "validation": lambda _: Call(fed(table().skip(55)), table().take(55).batch(10, True)),
        "unknown length": lambda _: scored(generated(rows).padded_batch(30, drop_remainder=True)),
        "buckets": lambda _: scored(sentences().bucket_by_sequence_length(lambda x, _: tf.size(x), [4], [16, 16], drop_remainder=True)),
    },
}

SOUND = {
    "split-leak": {
        "cached deal": lambda _: halves(table().shuffle(COUNT).cache(), lambda side: side.shuffle(COUNT)),
        "frozen, by remainder": lambda _: by_remainder(frozen(table())),
        "file names in order": lambda f: split_files(f, shuffle=False),
        "one seed": lambda f: keras_split(f, 1, 1),
        "made up afresh": lambda _: Call(fed((ds := D.range(99).map(lambda _: tf.random.normal([3]))).take(80)), ds.take(20).cache().batch(10)),
        "natural duplicates": lambda _: Call(fed(column(MIXED[:150])), column(MIXED[150:]).batch(10)),
        "equal indices": lambda _: Call(fed(D.range(99).map(lambda n: noisy(tf.gather(TABLE, n), n))), D.range(99).map(lambda n: (tf.gather(-TABLE, n), n)).batch(10)),
    },
    "window-overlap-leak": {"cut in time": lambda _: halves(windows(SIGNAL), lambda side: side.shuffle(COUNT))},
    "shard-after-shuffle": {"files in order": lambda f: fed(lines(D.list_files(text_files(f), False).shard(2, 1)))},
    "random-validation": {
        "layer switched off": lambda _: scored(photos().batch(10).map(on_x(lambda x, flip=keras.layers.RandomFlip(): flip(x, training=False)))),  # noqa: B008
        "cached": lambda _: scored(table().map(noisy).cache().batch(10)),
        "padded after a shuffle": lambda _: scored(sentences().shuffle(COUNT).padded_batch(7)),
    },
    "shuffled-eval": {"frozen": lambda _: scored(frozen(table()).batch(10))},
    "eval-drops-rows": {
        "divides": lambda _: scored(table().batch(50, True)),
        "training": lambda _: table().shuffle(COUNT).batch(30, True),
    },
}
# fmt: on
