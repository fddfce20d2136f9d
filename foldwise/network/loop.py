"""The training loop. An epoch, with its validation, is one XLA program over data in tensors."""

from typing import NamedTuple

import numpy as np
import tensorflow as tf

from foldwise.errors import UserError
from foldwise.features.inputs import Inputs
from foldwise.network.blueprint import Regimen
from foldwise.network.layers import setting
from foldwise.network.losses import row_losses, row_scores
from foldwise.network.model import Network
from foldwise.network.optimizers import make_optimizer

PADDING = -1
VALIDATION_BATCH = 512
# An epoch is judged at its best confidence, since calibration will mend that anyway.
CONFIDENCES = (0.5, 0.65, 0.8, 1.0, 1.2)


class Data(NamedTuple):
    """All the training rows. Several loops can share them."""

    inputs: Inputs  # [rows, ...], but rates [folds, rows, r]
    y: tf.Tensor  # [rows] int32 classes, or float32 scaled values
    shift: tf.Tensor  # [outputs] how far resampling has moved the logits; validation undoes it

    @classmethod
    def of(cls, inputs: Inputs, y: np.ndarray, shift: np.ndarray) -> "Data":
        return cls(
            Inputs(*map(tf.constant, inputs)), tf.constant(y), tf.constant(shift, tf.float32)
        )

    def batch(self, rows: tf.Tensor) -> tuple[Inputs, tf.Tensor, tf.Tensor]:
        """Inputs, y and weights for `rows` [members, batch]. Padding has the weight 0."""
        real = tf.maximum(rows, 0)
        numbers, flags, codes, rates = self.inputs
        own = tf.gather(rates[: rows.shape[0]], real, batch_dims=1)
        inputs = Inputs(
            tf.gather(numbers, real), tf.gather(flags, real), tf.gather(codes, real), own
        )
        return inputs, tf.gather(self.y, real), tf.cast(rows != PADDING, tf.float32)


class Epoch(NamedTuple):
    scores: dict[str, float]  # train_loss, cv_loss, and the accuracies, as they apply
    merit: float  # the validation loss at the best confidence
    outputs: np.ndarray  # [members, rows, outputs] for the validation rows, padded


def batches(rows: list[np.ndarray], size: int) -> np.ndarray:
    """[steps, members, size] from each member's rows, padded at the end."""
    steps = -(-max(map(len, rows)) // size)
    table = np.full((len(rows), steps * size), PADDING, np.int32)
    for line, own in zip(table, rows, strict=True):
        line[: len(own)] = own
    return table.reshape(len(rows), steps, size).swapaxes(0, 1)


class Loop:
    """Trains `network`. `judged` is what is validated and kept: the network or its running mean."""

    def __init__(
        self, network: Network, regimen: Regimen, data: Data, validation: list[np.ndarray]
    ) -> None:
        self.network, self.regimen, self.data = network, regimen, data
        self.optimizer = make_optimizer(network, regimen)
        self.judged = Network(network.blueprint, regimen.seed) if regimen.patience else network
        self._sparsity = setting(regimen.sparsity)
        self._first_key = tf.Variable(
            np.random.default_rng(regimen.seed).integers(2**32, dtype=np.uint32)
        )
        most = max(map(len, validation))
        size = most and -(-most // -(-most // VALIDATION_BATCH))  # even batches waste no padding
        self._validation = tf.constant(batches(validation, size)) if most else None
        self._compiled = tf.function(self._epoch, jit_compile=True, autograph=False)

    @property
    def state(self) -> list[tf.Variable]:
        """All that a checkpoint must hold to go on exactly."""
        return [*self.network.variables, *self.judged.variables, *self.optimizer.variables]

    def trace(self, rows: np.ndarray) -> None:
        """Build the graph for epochs shaped as `rows` now, not in the first one."""
        self._compiled.get_concrete_function(*self._arguments(rows, np.ones(len(rows)), 1))

    def epoch(self, rows: np.ndarray, rates: np.ndarray, averaging: float = 1.0) -> Epoch:
        """One step for each of `rows` [steps, members, batch], at `rates` [steps].

        `judged` then moves `averaging` of the way to the network.
        """
        try:
            scores, merit, outputs = self._compiled(*self._arguments(rows, rates, averaging))
        except tf.errors.ResourceExhaustedError as error:
            raise UserError(
                "Training ran out of memory or disk. Free some, or make model.hidden or "
                f"train.batch_size smaller. ({error.message.strip().splitlines()[-1]})"
            ) from None
        return Epoch({name: float(v) for name, v in scores.items()}, float(merit), outputs.numpy())

    def _arguments(self, rows: np.ndarray, rates: np.ndarray, averaging: float) -> tuple:
        numbers = (tf.constant(value, tf.float32) for value in (rates, averaging))
        return self.data, tf.constant(rows), *numbers, self._validation

    def _epoch(
        self,
        data: Data,
        rows: tf.Tensor,
        rates: tf.Tensor,
        averaging: tf.Tensor,
        validation: tf.Tensor | None,
    ) -> tuple[dict[str, tf.Tensor], tf.Tensor, tf.Tensor]:
        def step(
            i: tf.Tensor, sums: dict[str, tf.Tensor]
        ) -> tuple[tf.Tensor, dict[str, tf.Tensor]]:
            return i + 1, tf.nest.map_structure(tf.add, sums, self._step(data, rows[i], rates[i]))

        names = ["loss"] if data.y.dtype.is_floating else ["loss", "accuracy"]
        start = (0, dict.fromkeys(names, 0.0))
        sums = tf.while_loop(lambda i, _: i < rows.shape[0], step, start)[1]
        seen = tf.reduce_sum(tf.cast(rows != PADDING, tf.float32))
        scores = {f"train_{name}": total / seen for name, total in sums.items()}

        if self.judged is not self.network:
            for mean, weight in zip(self.judged.weights, self.network.weights, strict=True):
                mean.assign(mean + averaging * (weight - mean))
        if validation is None:
            return scores, scores["train_loss"], tf.zeros([rows.shape[1], 0, data.shift.shape[0]])
        cv_scores, merit, outputs = self._validate(data, validation)
        return scores | cv_scores, merit, outputs

    def _step(self, data: Data, rows: tf.Tensor, rate: tf.Tensor) -> dict[str, tf.Tensor]:
        inputs, y, weights = data.batch(rows)
        key = tf.cast(self.optimizer.iterations, tf.uint32) + self._first_key
        with tf.GradientTape() as tape:
            outputs = self.network(inputs, key=key)
            losses = row_losses(outputs, y)
            # The sum of the members' means gives each the gradient that it would have alone.
            loss = tf.reduce_sum(losses * (weights / tf.reduce_sum(weights, 1, keepdims=True)))
        variables = self.network.trainable_variables
        gradients = [tf.convert_to_tensor(g) for g in tape.gradient(loss, variables)]
        self.optimizer.learning_rate = rate
        self.optimizer.apply(gradients, variables)
        if self._sparsity is not None:
            self.network.shrink_inputs(rate * self._sparsity)
        return {k: tf.reduce_sum(v * weights) for k, v in row_scores(outputs, y, losses).items()}

    def _validate(
        self, data: Data, rows: tf.Tensor
    ) -> tuple[dict[str, tf.Tensor], tf.Tensor, tf.Tensor]:
        members = rows.shape[1]
        by_batch = tf.map_fn(
            lambda batch: self.judged(data.batch(batch)[0]), rows, fn_output_signature=tf.float32
        )
        outputs = tf.reshape(
            tf.transpose(by_batch, [1, 0, 2, 3]), [members, -1, data.shift.shape[0]]
        )
        _, y, weights = data.batch(tf.reshape(tf.transpose(rows, [1, 0, 2]), [members, -1]))
        weights /= tf.reduce_sum(weights)

        fair = outputs - data.shift
        scores = row_scores(fair, y, row_losses(fair, y))
        prior = np.array(self.network.blueprint.prior, np.float32) - data.shift
        confidences = np.array([1] if y.dtype.is_floating else CONFIDENCES, np.float32)[
            :, None, None, None
        ]
        losses = row_losses(prior + confidences * (fair - prior), y)
        merit = tf.reduce_min(tf.reduce_sum(losses * weights, [1, 2]))
        return {f"cv_{k}": tf.reduce_sum(v * weights) for k, v in scores.items()}, merit, outputs
