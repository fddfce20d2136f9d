"""All the networks and their members as one Keras model, from inputs to predictions."""

from collections.abc import Callable
from functools import cached_property

import keras
import numpy as np
import tensorflow as tf

from foldwise.features.inputs import Inputs
from foldwise.network.losses import logits
from foldwise.network.model import Network
from foldwise.scoring.blending import Blend

BATCH = 512  # rows
COMPILE_FROM = 20_000  # rows; XLA is quicker, but first takes most of a second
DTYPES = Inputs(tf.float32, tf.uint8, tf.int32, tf.float32)


class Ensemble(keras.Model):
    """Inputs [rows, ...] to probabilities [rows, classes], or to values [rows, 1]."""

    def __init__(self, networks: list[Network], blend: Blend) -> None:
        super().__init__(name="ensemble", autocast=False)
        self.networks, self.blend = networks, blend
        self._rows_seen = 0
        self.built = True

    def call(self, inputs: Inputs) -> tf.Tensor:
        members = self.networks[0].blueprint.members
        copies = Inputs(*(tf.tile(part[None], [members, 1, 1]) for part in inputs))
        return self.blended([tf.reduce_mean(network(copies), axis=0) for network in self.networks])

    def blended(self, outputs: list[tf.Tensor]) -> tf.Tensor:
        """Predictions from each network's outputs [rows, outputs]."""
        blend = self.blend
        mixed = tf.add_n([w * own for w, own in zip(blend.weights, outputs, strict=True)])
        mixed += np.array(blend.bias, np.float32)
        return tf.nn.softmax(logits(mixed)) if blend.scale is None else mixed

    @property
    def signature(self) -> Inputs:
        widths = self.networks[0].blueprint.widths
        specs = zip(widths, DTYPES, Inputs._fields, strict=True)
        return Inputs(*(tf.TensorSpec([None, width], dtype, name) for width, dtype, name in specs))

    def run(self, inputs: Inputs) -> np.ndarray:
        """Predict any number of rows, with none of the overhead of `predict`."""
        count = len(inputs.numbers)
        self._rows_seen += count
        results = []
        for start in range(0, max(count, 1), BATCH):
            batch = Inputs(*(part[start : start + BATCH] for part in inputs))
            compiled = self._rows_seen >= COMPILE_FROM and len(batch.numbers) == BATCH
            results.append((self._compiled if compiled else self._graph)(batch).numpy())
        return self.blend.in_units(np.concatenate(results))

    @cached_property
    def _graph(self) -> Callable[[Inputs], tf.Tensor]:
        return tf.function(self.call, autograph=False).get_concrete_function(self.signature)

    @cached_property
    def _compiled(self) -> Callable[[Inputs], tf.Tensor]:
        return tf.function(self.call, jit_compile=True, autograph=False)
