"""A small real model, for measuring what a pipeline's fault costs in training."""

import functools
from dataclasses import dataclass

import keras
import numpy as np
import tensorflow as tf

from tfdata_course import data

HELD_OUT = 2000  # Fashion-MNIST's last images, on which every run is scored


@dataclass(frozen=True)
class Training:
    losses: list[float]  # of each step
    accuracies: list[float]  # on the held-out images, after each epoch


class _Classifier:
    """Traced once and reset for each run, which makes a run take a fraction of a second."""

    def __init__(self) -> None:
        layers = keras.layers
        self.model = keras.Sequential(
            [keras.Input((28, 28)), layers.Flatten(), layers.Dense(128, "relu"), layers.Dense(10)]
        )
        self.optimizer = keras.optimizers.Adam()
        self.optimizer.build(self.model.trainable_variables)
        self._fresh_optimizer = [variable.numpy() for variable in self.optimizer.variables]
        batch = [tf.TensorSpec([None, 28, 28], tf.float32), tf.TensorSpec([None], tf.int64)]
        self.step = tf.function(self._step, input_signature=batch, autograph=False)
        images, self._held_out_labels = (array[-HELD_OUT:] for array in data.fashion_mnist())
        self._held_out_images = tf.constant(images / np.float32(255))

    def reset(self, seed: int) -> None:
        for weight in self.model.weights:
            initializer = keras.initializers.GlorotUniform(seed)
            weight.assign(initializer(weight.shape) if weight.ndim > 1 else tf.zeros(weight.shape))
        for variable, value in zip(self.optimizer.variables, self._fresh_optimizer, strict=True):
            variable.assign(value)

    def accuracy(self) -> float:
        """On the held-out images."""
        logits = self.model(self._held_out_images)
        return float(np.mean(np.argmax(logits, 1) == self._held_out_labels))

    def _step(self, images: tf.Tensor, labels: tf.Tensor) -> tf.Tensor:
        with tf.GradientTape() as tape:
            logits = self.model(images)
            loss = tf.reduce_mean(tf.nn.sparse_softmax_cross_entropy_with_logits(labels, logits))
        self.optimizer.apply(tape.gradient(loss, self.model.trainable_variables))
        return loss


_classifier = functools.cache(_Classifier)


def fresh_classifier(seed: int = 0) -> _Classifier:
    """A Dense(128) network for Fashion-MNIST images scaled to 0-1. It replaces the last one."""
    _classifier().reset(seed)
    return _classifier()


def train(batches: tf.data.Dataset, epochs: int, seed: int = 0) -> Training:
    """Train a `fresh_classifier` on the batches."""
    classifier = fresh_classifier(seed)
    losses, accuracies = [], []
    for _ in range(epochs):
        losses += [float(classifier.step(*batch)) for batch in batches]
        accuracies.append(classifier.accuracy())
    return Training(losses, accuracies)
