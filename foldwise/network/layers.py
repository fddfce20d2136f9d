"""Layers that hold several members side by side. Members share no weights.

Every tensor is [members, rows, features], so one batched product serves all the folds.
"""

from collections.abc import Callable
from typing import Any

import keras
import numpy as np
import tensorflow as tf

from foldwise.network.blueprint import Blueprint

# Each number becomes many features. Damping them leaves room for the other inputs.
BIN_SCALE = 0.4
WAVE_SCALE = 0.5
FREQUENCY_SPREAD = 0.3
EMBEDDING_WIDTH = 4

INITIALIZERS: dict[str, Callable[..., Any]] = {
    "glorot_uniform": keras.initializers.GlorotUniform,
    "he_normal": keras.initializers.HeNormal,
    "lecun_normal": keras.initializers.LecunNormal,
    "random_uniform": keras.initializers.RandomUniform,
    "truncated_normal": lambda seed: keras.initializers.TruncatedNormal(stddev=1.0, seed=seed),
    "zeros": lambda seed: keras.initializers.Zeros(),
}


def activation(name: str) -> Callable[[tf.Tensor], tf.Tensor]:
    if name == "step":
        return lambda x: _straight_through(x, tf.cast(x > 0, x.dtype))
    if name == "sign":
        return lambda x: _straight_through(x, tf.sign(x))
    return keras.activations.get(name)


def _straight_through(x: tf.Tensor, value: tf.Tensor) -> tf.Tensor:
    """`value`, which has no slope anywhere, with the gradient of x clipped to -1..1."""
    slope = tf.clip_by_value(x, -1.0, 1.0)
    return tf.stop_gradient(value) + (slope - tf.stop_gradient(slope))


def setting(value: float) -> tf.Variable | None:
    """None for 0. As a constant, each new value would mean compiling the loop again."""
    return tf.Variable(value, dtype=tf.float32, trainable=False) if value else None


def dropout(x: tf.Tensor, rate: tf.Variable | None, key: tf.Tensor | None) -> tf.Tensor:
    """The mask is a hash of position and `key`. XLA's random numbers would double a step's time."""
    if key is None or rate is None:
        return x
    bits = tf.cast(tf.reshape(tf.range(x.shape.num_elements()), x.shape), tf.uint32)
    bits = (bits + key * tf.constant(0x61C88647, tf.uint32)) * tf.constant(0x9E3779B1, tf.uint32)
    bits = (bits ^ tf.bitwise.right_shift(bits, 15)) * tf.constant(0x85EBCA6B, tf.uint32)
    return x * (tf.cast(bits > tf.cast(rate * 2.0**32, tf.uint32), x.dtype) * (1 / (1 - rate)))


class MemberLayer(keras.Layer):
    """Its weights are made at once, from NumPy's values."""

    def __init__(self, name: str) -> None:
        super().__init__(name=name, autocast=False)
        self.built = True

    def weight(self, name: str, values: np.ndarray) -> keras.Variable:
        with keras.name_scope(self.name):
            return keras.Variable(values.astype(np.float32), name=name)


class Dense(MemberLayer):
    def __init__(
        self,
        name: str,
        shape: tuple[int, int],
        blueprint: Blueprint,
        rng: np.random.Generator,
        gain: float = 1,
    ) -> None:
        super().__init__(name)

        def drawn(initializer: str, shape: tuple[int, int]) -> np.ndarray:
            seeds = rng.integers(2**31, size=blueprint.members).tolist()
            return np.stack([INITIALIZERS[initializer](seed=seed)(shape) for seed in seeds])

        self.width = shape[1]
        self.kernel = self.weight("kernel", gain * drawn(blueprint.initializer, shape))
        self.bias = self.weight("bias", drawn(blueprint.bias_initializer, (1, shape[1])))

    def call(self, x: tf.Tensor, kernel_scale: tf.Tensor | None = None) -> tf.Tensor:
        kernel = self.kernel if kernel_scale is None else self.kernel * kernel_scale
        return tf.matmul(x, kernel) + self.bias


class Bins(MemberLayer):
    """Each number as a ramp per bin. A dense layer then learns a free curve for it, as trees do."""

    def __init__(self, blueprint: Blueprint) -> None:
        super().__init__("bins")
        edges = [np.array(own, np.float32) for own in blueprint.bins]
        self.owners = np.repeat(np.arange(len(edges)), [len(own) - 1 for own in edges])
        self.starts = np.concatenate([own[:-1] for own in edges])
        self.slopes = 1 / np.concatenate([np.diff(own) for own in edges])
        self.centres = np.array(blueprint.bin_centres, np.float32)
        self.width = len(self.owners)

    def call(self, x: tf.Tensor) -> tf.Tensor:
        spread = tf.matmul(x, tf.one_hot(self.owners, x.shape[-1], axis=0))
        ramps = tf.clip_by_value((spread - self.starts) * self.slopes, 0.0, 1.0)
        return (ramps - self.centres) * BIN_SCALE


class Waves(MemberLayer):
    """Each number as a few waves of learned frequency and phase. They suit smooth relations."""

    def __init__(self, blueprint: Blueprint, rng: np.random.Generator) -> None:
        super().__init__("waves")
        self.count = blueprint.waves
        self.width = blueprint.waves * blueprint.widths[0]
        shape = (blueprint.members, 1, self.width)
        self.frequency = self.weight("frequency", rng.normal(0, FREQUENCY_SPREAD, shape))
        self.phase = self.weight("phase", rng.uniform(-0.5, 0.5, shape))

    def call(self, x: tf.Tensor) -> tf.Tensor:
        turns = tf.tile(x, [1, 1, self.count]) * self.frequency + self.phase
        u = turns - tf.floor(turns) - 0.5
        return u * (8 - 16 * tf.abs(u)) * WAVE_SCALE  # two parabolas: nearly a sine, far cheaper


class Embeddings(MemberLayer):
    def __init__(self, blueprint: Blueprint, rng: np.random.Generator) -> None:
        super().__init__("embeddings")
        self.width = blueprint.widths[2] * EMBEDDING_WIDTH
        shape = (blueprint.members, blueprint.vectors, EMBEDDING_WIDTH)
        self.vectors = self.weight("vectors", rng.normal(0, 0.02, shape))

    def call(self, codes: tf.Tensor) -> tf.Tensor:
        members, vectors, _ = self.vectors.shape
        table = tf.reshape(self.vectors, [-1, EMBEDDING_WIDTH])
        found = tf.gather(
            table, codes + np.arange(members, dtype=np.int32)[:, None, None] * vectors
        )
        return tf.reshape(found, [members, -1, self.width])
