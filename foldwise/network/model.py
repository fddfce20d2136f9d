"""A network: the Keras model that a blueprint describes."""

from itertools import pairwise

import keras
import numpy as np
import tensorflow as tf

from foldwise.features.inputs import Inputs
from foldwise.network.blueprint import Blueprint
from foldwise.network.convolution import Convolutions
from foldwise.network.layers import Bins, Dense, Embeddings, Waves, activation, dropout, setting

GATE_SPEED = 6.0  # each input's scale learns this much faster than the weights
OUTPUT_GAIN = 0.1  # a small last layer leaves the first predictions to the prior


class Network(keras.Model):
    """Inputs [members, rows, ...] to outputs [members, rows, outputs]: logits, or scaled values.

    A `plain` network is dense layers and nothing else, as in a textbook.
    """

    def __init__(self, blueprint: Blueprint, seed: int = 0) -> None:
        super().__init__(name=blueprint.kind, autocast=False)
        self.blueprint = blueprint
        rng = np.random.default_rng([seed, *blueprint.kind.encode()])
        numbers, flags, _, rates = blueprint.widths
        plain = blueprint.kind == "plain"

        self.convolutions = (
            Convolutions(blueprint, rng) if blueprint.kind == "convolution" else None
        )
        self.bins = Bins(blueprint) if blueprint.bin_centres else None
        self.waves = Waves(blueprint, rng) if blueprint.waves else None
        self.embeddings = Embeddings(blueprint, rng) if blueprint.vectors else None
        width = (self.convolutions.width if self.convolutions else numbers) + flags + rates
        width += sum(part.width for part in (self.bins, self.waves, self.embeddings) if part)

        gated = not plain and not self.convolutions
        self.gates = (
            keras.Variable(tf.zeros([blueprint.members, width, 1]), name="gates") if gated else None
        )
        widths = [width, *blueprint.hidden]
        self.stack = [
            *(
                Dense(f"hidden_{i}", shape, blueprint, rng)
                for i, shape in enumerate(pairwise(widths), 1)
            ),
            Dense(
                "output",
                (widths[-1], blueprint.outputs),
                blueprint,
                rng,
                1 if plain else OUTPUT_GAIN,
            ),
        ]
        self._dropout = setting(blueprint.dropout)
        self._input_dropout = setting(blueprint.input_dropout)
        self.built = True

    def call(self, inputs: Inputs, key: tf.Tensor | None = None) -> tf.Tensor:
        """`key` is given in training only: a uint32 that decides what dropout drops."""
        blueprint = self.blueprint
        keys = [None if key is None else key * 64 + i for i in range(len(self.stack))]
        x = dropout(self._features(inputs), self._input_dropout, keys[0])
        gates = None if self.gates is None else 1 + GATE_SPEED * self.gates
        x = self.stack[0](x, kernel_scale=gates)
        for name, layer, own in zip(blueprint.activations, self.stack[1:], keys[1:], strict=True):
            x = layer(dropout(activation(name)(x), self._dropout, own))
        return x + np.array(blueprint.prior, np.float32)

    def _features(self, inputs: Inputs) -> tf.Tensor:
        numbers = inputs.numbers
        parts = [
            self.convolutions(numbers) if self.convolutions else numbers,
            *(layer(numbers) for layer in (self.bins, self.waves) if layer),
            tf.cast(inputs.flags, tf.float32),
            *([self.embeddings(inputs.codes)] if self.embeddings else []),
            inputs.rates,
        ]
        return tf.concat([part for part in parts if part.shape[-1]], axis=-1)

    def shrink_inputs(self, amount: tf.Tensor) -> None:
        """Take `amount` off the size of each input's weights, so that useless inputs fade out."""
        kernel = self.stack[0].kernel
        size = tf.sqrt(tf.reduce_mean(tf.square(kernel), axis=-1, keepdims=True))
        kernel.assign(kernel * tf.maximum(0.0, 1 - amount / (size + 1e-9)))

    def named_weights(self) -> list[tuple[str, keras.Variable]]:
        """By the names that they are stored under, such as `bins/hidden_1/kernel`."""
        return [(f"{self.name}/{weight.path}", weight) for weight in self.weights]

    def description(self) -> str:
        """The layers and their sizes, for one member."""
        members = self.blueprint.members
        rows = [(layer.name, layer.width, layer.count_params() // members) for layer in self.layers]
        lines = [f"  {name:<14}{width:>8,} wide{count:>12,} weights" for name, width, count in rows]
        total = f"{self.count_params() // members:,} weights"
        each = f"{members} members of {total}" if members > 1 else total
        return "\n".join([f"{self.name} network: {each}", *lines])
