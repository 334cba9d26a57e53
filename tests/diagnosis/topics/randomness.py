# ruff: noqa: E501 (one pipeline a line)

import keras
import numpy as np
import tensorflow as tf

from tests.diagnosis.pipelines import (
    AUTO,
    COUNT,
    D,
    Jitter,
    blended,
    fed,
    fixed_noise,
    flips,
    lit,
    maybe_mirrored,
    noisy,
    on_x,
    one_coin,
    photos,
    python_noise,
    scaled_by_chance,
    seed_stream,
    segmented,
    table,
    through_python,
)

# fmt: off
FAULTY = {
    "cache-after-random": {
        "layer": lambda _: fed(photos().map(on_x(keras.layers.RandomFlip())).cache()),
        "numpy, on file": lambda f: fed(table().map(through_python(python_noise)).cache(str(f / "c"))),
        "stateless": lambda _: fed(D.zip(photos(), seed_stream(rerandomize_each_iteration=True)).map(lit).cache()),
        "last stage": lambda _: fed(table().map(noisy, AUTO)).cache(),
    },
    "trace-time-random": {
        "global numpy": lambda _: fed(table().map(on_x(python_noise))),
        "a branch in a helper": lambda _: fed(table().map(on_x(maybe_mirrored))),
        "imported inside": lambda _: fed(table().map(on_x(scaled_by_chance))),
        "an object": lambda _: fed(table().map(Jitter())),
        "a new generator": lambda _: fed(table().map(lambda x, y: (x * np.random.default_rng().random(), y))),
    },
    "constant-stateless-seed": {
        "split, in a tf.function": lambda _: fed(table().map(on_x(fixed_noise))),
        "flip": lambda _: fed(photos().map(on_x(lambda x: tf.image.stateless_random_flip_up_down(x, [0, 1])))),
        "zipped in": lambda _: fed(D.zip(photos(), D.from_tensors([1, 2]).repeat()).map(lit)),
    },
    "random-repeats-each-epoch": {
        "op seed": lambda _: fed(table().map(on_x(lambda x: x + tf.random.normal([5], seed=1)), AUTO)),
        "stream starts over": lambda _: fed(D.zip(photos(), seed_stream()).map(lit)),
        "index as seed": lambda _: fed(photos().enumerate().map(lambda n, row: lit(row, [n, 0]))),
        "index, then shuffle": lambda _: photos().enumerate().shuffle(COUNT).map(lambda n, row: lit(row, [n, 0])).batch(10),
    },
    "correlated-augmentations": {"two flips": lambda _: flips(lambda seed: (seed, seed))},
    "one-draw-per-batch": {
        "a coin": lambda _: fed(table()).map(on_x(lambda x: tf.cond(tf.random.uniform([]) < 0.5, lambda: -x, lambda: x))),
        "beside a flip for each": lambda _: fed(photos()).map(on_x(lambda x: tf.image.random_contrast(tf.image.random_flip_up_down(x), 0.5, 2))),
        "stateless": lambda _: D.zip(fed(photos()), seed_stream(rerandomize_each_iteration=True)).map(lit),
    },
    "image-mask-desync": {"image alone": lambda _: fed(segmented().map(on_x(tf.image.random_flip_up_down)))},
}

SOUND = {
    "cache-after-random": {
        "steady Python": lambda _: fed(table().map(through_python(np.abs)).cache()),
        "made-up data": lambda _: fed(D.range(99).map(lambda _: tf.random.normal([3])).cache()),
    },
    "trace-time-random": {
        "inside numpy_function": lambda _: fed(table().map(through_python(python_noise))),
        "numpy beside tf.random": lambda _: fed(table().map(lambda x, y: (x * np.pi + tf.random.normal([5]), y))),
    },
    "constant-stateless-seed": {
        "seeded layer": lambda _: fed(photos()).map(on_x(keras.layers.RandomBrightness(0.2, (0, 1), seed=1))),
        "projection": lambda _: fed(table()).map(on_x(lambda x: x @ tf.random.stateless_normal([5, 2], [1, 2]))),
    },
    "random-repeats-each-epoch": {
        "shuffled first": lambda _: table().shuffle(COUNT).map(on_x(lambda x: x + tf.random.normal([5], seed=1))).batch(10),
        "counting on": lambda _: photos().shuffle(COUNT).repeat().enumerate().map(lambda n, row: lit(row, [n, 0])).batch(10),
        "own generator": lambda _: fed(table().map(on_x(lambda x, source=tf.random.Generator.from_seed(1): x + source.normal([5])))),  # noqa: B008
    },
    "correlated-augmentations": {"split": lambda _: flips(lambda seed: tf.unstack(tf.random.split(seed)))},
    "one-draw-per-batch": {
        "flip": lambda _: fed(photos()).map(on_x(tf.image.random_flip_left_right)),
        "map_fn": lambda _: fed(photos()).map(on_x(lambda x: tf.map_fn(lambda one: tf.image.random_brightness(one, 0.2), x))),
        "mixup": lambda _: fed(table()).map(blended),
    },
    "image-mask-desync": {"one coin": lambda _: fed(segmented().map(one_coin))},
}
# fmt: on
