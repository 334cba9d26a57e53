# ruff: noqa: E501 (one pipeline a line)
"""Faults that are made in NumPy or in a `PyDataset`, where no stage shows them."""

import math

import keras
import numpy as np
import tensorflow as tf

from tests.diagnosis.pipelines import (
    BYTES,
    MIXED,
    SCALE,
    Call,
    D,
    loader,
    on_x,
    parsed,
    save,
    text_files,
)
from tests.diagnosis.topics.real_data import (
    apart,
    clothes,
    fed,
    outlined,
    photos,
    split,
    standard,
    unit,
)
from tfdata_course import data


class Batches(keras.utils.PyDataset):
    def __init__(self, start=lambda n: n * 16, count=lambda n: math.ceil(n / 16), moved=(0, 1)):
        super().__init__()
        self.parts, self.start, self.count, self.moved = list(clothes()), start, count, moved
        self.rng = np.random.default_rng(0)

    def __len__(self):
        return self.count(896)

    def __getitem__(self, index):
        return tuple(part[:896][self.start(index) :][:16] for part in self.parts)

    def on_epoch_end(self):
        order = self.rng.permutation(896)
        for index in self.moved:
            self.parts[index] = self.parts[index][order]


def drawn():
    x, y = data.penguins()
    for _ in range(200):
        rows = np.random.randint(len(y), size=16)
        yield x[rows], y[rows]


def joined(bind):
    (x, y), spec = clothes(), (tf.TensorSpec((28, 28, 1)), tf.TensorSpec([], tf.int64))
    parts = [D.from_generator(rows, output_signature=spec) for rows in bind(x, y)]
    return parts[0].concatenate(parts[1]).shuffle(400).batch(16)


def late(x, y):
    return [lambda: zip(x[n : n + 200], y[n : n + 200], strict=True) for n in (0, 200)]  # noqa: B023


def early(x, y):
    return [lambda n=n: zip(x[n : n + 200], y[n : n + 200], strict=True) for n in (0, 200)]


def oversampled(x, y):
    more = np.r_[np.arange(len(y)), np.flatnonzero(y == 1).repeat(3)]
    return x[more], y[more]


def with_flips(x, y):
    return np.concatenate([x, x[:, :, ::-1]]), np.concatenate([y, y])


def after_the_split(grow, x, y):
    order = apart(np.arange(len(y)))
    held_out = D.from_tensor_slices((x[order[:40]], y[order[:40]])).batch(16)
    return Call(fed(*grow(x[order[40:]], y[order[40:]])), held_out)


def outlines(deal=lambda masks: masks, **options):
    images = clothes()[0]
    shifts = np.random.default_rng(0).integers(0, 28, (len(images), 2))
    placed = np.stack(
        [
            np.pad(x, [(a, 28 - a), (b, 28 - b), (0, 0)])
            for x, (a, b) in zip(images[:600], shifts, strict=False)
        ]
    )
    return fed(placed, deal((placed > 0.1).astype("int32")), **options)


def flipped_together(image, mask):
    heads = tf.random.uniform([]) < 0.5
    return tuple(tf.where(heads, part[:, ::-1], part) for part in (image, mask))


def letters(cut):
    text = np.frombuffer(" ".join(data.banking77()[0][: 200 * SCALE]).encode(), "uint8").astype(
        "int32"
    )
    return fed(*cut(text[: len(text) // 21 * 21].reshape(-1, 21)))


def temperatures(count=900):
    return np.float32(
        data.seattle_temperatures()[:count] + np.random.default_rng(0).normal(0, 0.3, count)
    )


def cut(series, start=24):
    windows = np.lib.stride_tricks.sliding_window_view(series, 30)
    return windows[:, :24, None], windows[:, start : start + 6]


def forecast(scale):
    series = temperatures(3000)
    trained, scored = scale(series[:2200], series[2200:], series)
    return Call(fed(*cut(trained)), cut(scored))


def numbered(ids):
    x, y = data.penguins()
    order = np.argsort(y, kind="stable")
    return fed(np.c_[ids(np.arange(len(y))), x[order]].astype("float32"), y[order])


def by_batch(scale):
    return fed(*data.penguins()).map(on_x(scale))


def unlabelled(share):
    images, labels = clothes()
    rows = D.from_tensor_slices(images[np.argsort(labels)])
    return rows.shuffle(int(share * len(rows))).batch(32).map(lambda x: (x, x))


def hot(first, depth):
    x, y = data.penguins()
    return fed(x, np.eye(depth, dtype="float32")[y + first])


def with_folders(folder, *strays):
    for index, label in enumerate(MIXED[:200]):  # enough that no class is missing by chance
        save(folder / "images" / str(label) / f"{index}.png", BYTES[index])
    for name in strays:
        (folder / "images" / name).mkdir()
    return loader(folder)


def trained_on(y, last, loss):
    model = keras.Sequential([keras.Input([4]), last])
    model.compile("sgd", loss)
    return Call(fed(standard(data.penguins()[0]), y), model=model)


def sensors(arrange):
    days = temperatures(8000).reshape(-1, 40)
    planes = np.stack([days, days[::-1] + 3, apart(days) - 3], 1)
    return fed(arrange(planes), np.arange(len(days)) * 0.5)


def flattened(method):
    def flatten(image, mask):
        return image, tf.reshape(mask, (-1, 40 * 40, 11))

    return outlined(method).map(flatten)


def repeated_files(folder, order=lambda rows: rows, name="*"):
    files = D.list_files(text_files(folder).replace("*", name), shuffle=False).repeat()
    rows = files.interleave(tf.data.TextLineDataset, cycle_length=5)
    return Call(order(rows).map(parsed).batch(10), steps_per_epoch=20)


def is_first():
    return np.float32(data.penguins()[1] == 0)


def two_targets():
    return np.random.default_rng(0).random((len(data.penguins()[1]), 2), "float32")


# fmt: off
FAULTY = {
    "no-shuffle": {"files that are repeated": repeated_files, "one file that is repeated": lambda folder: repeated_files(folder, name="1")},
    "interpolated-labels": {"rounded, then flattened": lambda _: flattened("bilinear")},
    "scrambled-pixels": {"a series": lambda _: sensors(lambda planes: planes.reshape(-1, 40, 3))},
    "repeated-examples": {
        "a batch moves on by one row": lambda _: Call(Batches(start=lambda n: n)),
        "lambdas made in a loop": lambda _: joined(late),
    },
    "zip-misaligned": {
        "only the inputs are dealt again": lambda _: Call(Batches(moved=[0])),
        "only the labels are dealt again": lambda _: Call(Batches(moved=[1])),
    },
    "empty-batches": {
        "one too many": lambda _: Call(Batches(count=lambda n: n // 16 + 1)),
        "a length in examples": lambda _: Call(Batches(count=lambda n: n)),
    },
    "split-leak": {
        "oversampled first": lambda _: split(*oversampled(*data.penguins())),
        "flipped first": lambda _: split(*with_flips(*photos())),
    },
    "labels-unrelated": {
        "with no validation": lambda _: fed(apart(clothes()[0]), clothes()[1]),
        "in a table": lambda _: fed(apart(data.penguins()[0]), data.penguins()[1]),
        "on both sides": lambda _: split(apart(clothes()[0]), clothes()[1]),
        "masks in another order": lambda _: outlines(apart),
        "masks in another order, then flipped": lambda _: outlines(apart, then=lambda rows: rows.map(flipped_together)),
    },
    "target-in-window": {
        "tokens not shifted": lambda _: letters(lambda rows: (rows, rows)),
        "tokens shifted backwards": lambda _: letters(lambda rows: (rows[:, 1:], rows[:, :-1])),
        "the first of six steps": lambda _: fed(*cut(temperatures(), start=23)),
    },
    "label-in-features": {"a row number": lambda _: numbered(lambda ids: ids + 1)},
    "scaled-by-batch": {
        "standardised": lambda _: by_batch(lambda x: (x - tf.reduce_mean(x, 0)) / tf.math.reduce_std(x, 0)),
        "stretched": lambda _: by_batch(lambda x: (x - tf.reduce_min(x, 0)) / (tf.reduce_max(x, 0) - tf.reduce_min(x, 0))),
        "pictures": lambda _: fed(*clothes()).map(on_x(lambda x: x - tf.reduce_mean(x))),
    },
    "scaler-saw-validation": {
        "a series, before the split": lambda _: forecast(lambda a, b, whole: (unit(a, whole), unit(b, whole))),
        "a series, on each side": lambda _: forecast(lambda a, b, _: (unit(a), unit(b))),
    },
    "small-shuffle-buffer": {"an autoencoder's": lambda _: unlabelled(0.04)},
    "class-missing": {"numbered from 1": lambda _: hot(1, 4), "one too many": lambda _: hot(0, 4), "a stray folder": lambda folder: with_folders(folder, "0 (copy)")},
    "labels-misfit": {
        "a softmax of one unit": lambda _: trained_on(is_first(), keras.layers.Dense(1, "softmax"), "binary_crossentropy"),
        "one output for two targets": lambda _: trained_on(two_targets(), keras.layers.Dense(1), "mse"),
    },
}

SOUND = {
    "no-shuffle": {"files that are repeated": lambda folder: repeated_files(folder, lambda rows: rows.shuffle(200))},
    "interpolated-labels": {"nearest, then flattened": lambda _: flattened("nearest")},
    "scrambled-pixels": {"a series": lambda _: sensors(lambda planes: planes.transpose(0, 2, 1))},
    "repeated-examples": {
        "whole batches": lambda _: Call(Batches()),
        "lambdas with defaults": lambda _: joined(early),
        "drawn with replacement": lambda _: Call(drawn),
        "oversampled": lambda _: fed(*oversampled(*data.penguins())),
        "repeated on purpose": lambda _: fed(*data.penguins()).repeat(3),
    },
    "zip-misaligned": {"both are dealt again": lambda _: Call(Batches())},
    "empty-batches": {"rounded up": lambda _: Call(Batches())},
    "split-leak": {
        "oversampled afterwards": lambda _: after_the_split(oversampled, *data.penguins()),
        "flipped afterwards": lambda _: after_the_split(with_flips, *(part[:900] for part in clothes())),
        "coarse measurements": lambda _: split(standard(data.penguins()[0]).round(), data.penguins()[1]),
    },
    "labels-unrelated": {
        "clothes alone": lambda _: fed(*clothes()),
        "a table alone": lambda _: fed(*data.penguins()),
        "masks in order": lambda _: outlines(),
        "masks in order, then flipped": lambda _: outlines(then=lambda rows: rows.map(flipped_together)),
    },
    "target-in-window": {
        "tokens shifted": lambda _: letters(lambda rows: (rows[:, :-1], rows[:, 1:])),
        "six steps on": lambda _: fed(*cut(temperatures())),
    },
    "label-in-features": {"a number that says nothing": lambda _: numbered(apart)},
    "scaled-by-batch": {
        "once for all": lambda _: fed(standard(data.penguins()[0]), data.penguins()[1]),
        "each picture": lambda _: fed(*clothes()).map(on_x(tf.image.per_image_standardization)),
    },
    "scaler-saw-validation": {"a series, by training": lambda _: forecast(lambda a, b, _: (unit(a), unit(b, a)))},
    "small-shuffle-buffer": {"an autoencoder's, whole": lambda _: unlabelled(1)},
    "class-missing": {"all three": lambda _: hot(0, 3), "every folder has some": with_folders},
    "labels-misfit": {
        "a sigmoid of one unit": lambda _: trained_on(is_first(), keras.layers.Dense(1, "sigmoid"), "binary_crossentropy"),
        "two outputs for two targets": lambda _: trained_on(two_targets(), keras.layers.Dense(2), "mse"),
    },
}
# fmt: on
