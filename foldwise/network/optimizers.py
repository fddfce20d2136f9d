"""Keras's optimisers. Each treats every member as if it were trained alone."""

import keras
import tensorflow as tf

from foldwise.network.blueprint import Regimen
from foldwise.network.layers import setting
from foldwise.network.model import Network

STOCK = {
    "adam": keras.optimizers.Adam,
    "rmsprop": keras.optimizers.RMSprop,
    "sgd": keras.optimizers.SGD,
}


class MemberMuon(keras.optimizers.Muon):
    """Muon for each member's hidden matrices, and Adam for all else.

    Keras's own takes only variables of two axes for matrices.
    """

    def __init__(
        self, matrices: list[keras.Variable], learning_rate: float, decay: tf.Variable | None
    ) -> None:
        super().__init__(
            learning_rate,
            adam_beta_2=0.95,
            weight_decay=decay,
            adam_weight_decay=decay,
            adam_lr_ratio=1.0,
            momentum=0.9,
            ns_steps=3,  # fewer than Keras's default, to save time
        )
        self._matrices = frozenset(map(id, matrices))

    def _should_use_adamw(self, variable: keras.Variable) -> bool:
        return id(variable) not in self._matrices

    def lr_adjust(self, x: tf.Tensor) -> tf.Tensor:
        return x * (self.rms_rate * max(x.shape[1:]) ** 0.5)


def make_optimizer(network: Network, regimen: Regimen) -> keras.Optimizer:
    weights, decay = network.trainable_variables, setting(regimen.weight_decay)
    if regimen.optimizer == "muon":
        last = network.stack[-1].kernel
        hidden = [w for w in weights if w.name == "kernel" and w is not last]
        optimizer = MemberMuon(hidden, regimen.learning_rate, decay)
    else:
        optimizer = STOCK[regimen.optimizer](regimen.learning_rate, weight_decay=decay)
    optimizer.exclude_from_weight_decay([w for w in weights if w.name not in ("kernel", "vectors")])
    optimizer.build(weights)
    return optimizer
