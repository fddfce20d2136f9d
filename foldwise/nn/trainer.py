"""The compiled trainer. An epoch, with its validation, is one XLA program over data in tensors.

Networks train side by side, all the members of each at once, and Keras's optimisers treat every
member as if it were alone. A long training is saved as it goes, and resumes to the same result.
"""

import json
import math
import threading
import time
from collections.abc import Sequence
from concurrent.futures import CancelledError, ThreadPoolExecutor, as_completed
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from foldwise.errors import UserError
from foldwise.features.encoder import Encoded, Inputs
from foldwise.nn.backend import keras, setting, share_cores, tf
from foldwise.nn.models import UserModel, keras_model
from foldwise.nn.network import Fit, KerasConfig, ModelConfig, Observer, Plan, TrainConfig
from foldwise.rows import Rows
from foldwise.split import Member
from foldwise.storage import replacing
from foldwise.tasks import Task

OPTIMIZERS = {
    "adam": keras.optimizers.Adam,
    "rmsprop": keras.optimizers.RMSprop,
    "sgd": keras.optimizers.SGD,
}

Scores = dict[str, tf.Tensor]

PADDING = -1
VALIDATION_BATCH = 512

WARM_UP = 0.03  # of all steps
AVERAGED = 0.1  # the moving average of the weights spans about this share of all epochs
DIVERGED = 1e6  # a training loss that only runaway weights reach

CHECKPOINT_SECONDS = 10.0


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
        return x * (self.rms_rate * max(x.shape[-2:]) ** 0.5)


def make_optimizer(network: keras.Model, config: TrainConfig) -> keras.Optimizer:
    weights, decay = network.trainable_variables, setting(config.weight_decay)
    if config.optimizer == "muon":
        optimizer = MemberMuon(network.hidden_kernels(), config.learning_rate, decay)
    else:
        optimizer = OPTIMIZERS[config.optimizer](config.learning_rate, weight_decay=decay)
    decayed = ("kernel", "vectors", "embeddings")
    optimizer.exclude_from_weight_decay([w for w in weights if not w.name.endswith(decayed)])
    optimizer.build(weights)
    return optimizer


class Data(NamedTuple):
    """All the training rows. Several loops can share them."""

    inputs: Inputs  # [rows, ...], but rates [members, rows, r]
    y: tf.Tensor  # [rows] int32 classes, or float32 standardised values
    weights: tf.Tensor | None  # [rows]
    shift: tf.Tensor  # [width] how far resampling has moved the logits; validation undoes it

    @classmethod
    def of(cls, inputs: Inputs, rows: Rows, task: Task, shift: np.ndarray) -> "Data":
        weights = None if rows.weights is None else tf.constant(rows.weights, tf.float32)
        y = tf.constant(task.training_target(rows.y))
        return cls(Inputs(*map(tf.constant, inputs)), y, weights, tf.constant(shift, tf.float32))

    def batch(self, rows: tf.Tensor) -> tuple[Inputs, tf.Tensor, tf.Tensor]:
        """Inputs, y and weights for `rows` [members, batch]. Padding has the weight 0."""
        real, weights = tf.maximum(rows, 0), tf.cast(rows != PADDING, tf.float32)
        *shared, rates = self.inputs
        own = tf.gather(rates[: rows.shape[0]], real, batch_dims=1)
        if self.weights is not None:
            weights *= tf.gather(self.weights, real)
        numbers, flags, codes = (tf.gather(part, real) for part in shared)
        return Inputs(numbers, flags, codes, own), tf.gather(self.y, real), weights


class Epoch(NamedTuple):
    scores: dict[str, float]  # train_loss, cv_loss, and the accuracies, as they apply
    validation_loss: float  # at the best temperature
    outputs: np.ndarray  # [members, rows, outputs] for the validation rows, padded


def batches(rows: list[np.ndarray], size: int) -> np.ndarray:
    """[steps, members, size] from each member's rows, padded at the end."""
    steps = -(-max(map(len, rows)) // size)
    table = np.full((len(rows), steps * size), PADDING, np.int32)
    for line, own in zip(table, rows, strict=True):
        line[: len(own)] = own
    return table.reshape(len(rows), steps, size).swapaxes(0, 1)


class Loop:
    """Trains `network`. With patience, what is validated and kept is `ema`, its moving average."""

    def __init__(
        self,
        model: ModelConfig | KerasConfig,
        config: TrainConfig,
        task: Task,
        data: Data,
        validation: list[np.ndarray],
    ) -> None:
        self.network = network = keras_model(model, config.seed)
        self.config, self.task, self.data = config, task, data
        self.optimizer = make_optimizer(network, config)
        self.ema = keras_model(model, config.seed) if config.patience else network
        self._sparsity = setting(config.sparsity)
        self._first_key = tf.Variable(
            np.random.default_rng(config.seed).integers(2**32, dtype=np.uint32)
        )
        most = max(map(len, validation))
        size = most and -(-most // -(-most // VALIDATION_BATCH))  # even batches waste no padding
        self._validation = tf.constant(batches(validation, size)) if most else None
        self._compiled = tf.function(self._epoch, jit_compile=True, autograph=False)

    @property
    def variables(self) -> list[tf.Variable]:
        """All that a checkpoint must hold to go on exactly."""
        return [*self.network.variables, *self.ema.variables, *self.optimizer.variables]

    def trace(self, rows: np.ndarray) -> None:
        """Build the graph for epochs shaped as `rows` now, not in the first one."""
        self._compiled.get_concrete_function(*self._arguments(rows, np.ones(len(rows)), 1))

    def epoch(self, rows: np.ndarray, learning_rates: np.ndarray, averaging: float = 1.0) -> Epoch:
        """One step for each of `rows` [steps, members, batch], at `learning_rates` [steps].

        `ema` then moves `averaging` of the way to the network.
        """
        try:
            scores, validation_loss, outputs = self._compiled(
                *self._arguments(rows, learning_rates, averaging)
            )
        except tf.errors.ResourceExhaustedError as error:
            raise UserError(
                "Training ran out of memory or disk. Free some, or make model.hidden or "
                f"train.batch_size smaller. ({error.message.strip().splitlines()[-1]})"
            ) from None
        except tf.errors.InvalidArgumentError as error:
            raise UserError(
                f"XLA cannot compile the network {self.network.name}. Leave out the layer that "
                f"this is about: {' '.join(error.message.split())[:400]}"
            ) from error
        return Epoch(
            {name: float(v) for name, v in scores.items()}, float(validation_loss), outputs.numpy()
        )

    def _arguments(self, rows: np.ndarray, learning_rates: np.ndarray, averaging: float) -> tuple:
        numbers = (tf.constant(value, tf.float32) for value in (learning_rates, averaging))
        return self.data, tf.constant(rows), *numbers, self._validation

    def _epoch(
        self,
        data: Data,
        rows: tf.Tensor,
        learning_rates: tf.Tensor,
        averaging: tf.Tensor,
        validation: tf.Tensor | None,
    ) -> tuple[Scores, tf.Tensor, tf.Tensor]:
        def step(i: tf.Tensor, sums: Scores) -> tuple[tf.Tensor, Scores]:
            return i + 1, tf.nest.map_structure(
                tf.add, sums, self._step(data, rows[i], learning_rates[i])
            )

        start = (0, dict.fromkeys(["weight", *self.task.curve_names], 0.0))
        sums = tf.while_loop(lambda i, _: i < rows.shape[0], step, start)[1]
        seen = sums.pop("weight")
        scores = {f"train_{name}": total / seen for name, total in sums.items()}

        if self.ema is not self.network:
            for mean, weight in zip(self.ema.weights, self.network.weights, strict=True):
                mean.assign(mean + tf.cast(averaging, mean.dtype) * (weight - mean))
        if validation is None:
            return scores, scores["train_loss"], tf.zeros([rows.shape[1], 0, data.shift.shape[0]])
        cv_scores, validation_loss, outputs = self._validate(data, validation)
        return scores | cv_scores, validation_loss, outputs

    def _step(self, data: Data, rows: tf.Tensor, rate: tf.Tensor) -> Scores:
        inputs, y, weights = data.batch(rows)
        key = tf.cast(self.optimizer.iterations, tf.uint32) + self._first_key
        with tf.GradientTape() as tape:
            scores = self.task.training_scores(tf, self.network(inputs, key=key), y)
            # The sum of the members' means gives each the gradient that it would have alone.
            loss = tf.reduce_sum(
                scores["loss"] * (weights / tf.reduce_sum(weights, 1, keepdims=True))
            )
            loss = sum(self.network.losses, loss)  # the regularisers of a user's model
        variables = self.network.trainable_variables
        gradients = tape.gradient(loss, variables, unconnected_gradients="zero")
        self.optimizer.learning_rate = rate
        self.optimizer.apply([tf.convert_to_tensor(g) for g in gradients], variables)
        if self._sparsity is not None:
            self.network.shrink_inputs(rate * self._sparsity)
        return {k: tf.reduce_sum(v * weights) for k, v in (scores | {"weight": 1.0}).items()}

    def _validate(self, data: Data, rows: tf.Tensor) -> tuple[Scores, tf.Tensor, tf.Tensor]:
        members = rows.shape[1]
        by_batch = tf.map_fn(
            lambda batch: self.ema(data.batch(batch)[0]), rows, fn_output_signature=tf.float32
        )
        outputs = tf.reshape(
            tf.transpose(by_batch, [1, 0, 2, 3]), [members, -1, data.shift.shape[0]]
        )
        _, y, weights = data.batch(tf.reshape(tf.transpose(rows, [1, 0, 2]), [members, -1]))
        weights /= tf.reduce_sum(weights)

        fair = outputs - data.shift
        scores = self.task.training_scores(tf, fair, y)
        prior = np.array(self.network.prior, np.float32) - data.shift
        sharpness = np.array(self.task.inverse_temperatures, np.float32).reshape(-1, 1, 1, 1)
        losses = self.task.training_scores(tf, prior + sharpness * (fair - prior), y)["loss"]
        validation_loss = tf.reduce_min(tf.reduce_sum(losses * weights, [1, 2]))
        return (
            {f"cv_{k}": tf.reduce_sum(v * weights) for k, v in scores.items()},
            validation_loss,
            outputs,
        )


@dataclass
class TrainState:
    """How one network's training has gone so far."""

    curves: dict[str, list[float]] = field(default_factory=dict)
    best_loss: float = math.inf
    kept_epoch: int = 0
    weights: list[np.ndarray] = field(default_factory=list)  # of the kept epoch
    outputs: np.ndarray = field(default_factory=lambda: np.zeros(0))

    @property
    def epochs(self) -> int:
        return len(self.curves.get("train_loss", ()))

    def add(self, scores: dict[str, float]) -> None:
        for name, value in scores.items():
            self.curves.setdefault(name, []).append(value)

    def keep(self, weights: list[np.ndarray], outputs: np.ndarray) -> None:
        self.kept_epoch, self.weights, self.outputs = self.epochs, weights, outputs


class Checkpoint:
    def __init__(self, path: Path) -> None:
        self.path = path
        self._started = self._saved = time.monotonic()

    def save_if_due(self, variables: Sequence[Any], state: TrainState, finished: bool) -> None:
        if time.monotonic() - (self._started if finished else self._saved) < CHECKPOINT_SECONDS:
            return
        arrays = {f"variable_{i}": variable.numpy() for i, variable in enumerate(variables)}
        arrays |= {f"kept_{i}": weight for i, weight in enumerate(state.weights)}
        notes = json.dumps([state.curves, state.best_loss, state.kept_epoch, len(state.weights)])
        with replacing(self.path) as scratch:
            np.savez(scratch, notes=notes, outputs=state.outputs, **arrays)
        self._saved = time.monotonic()

    def restore(self, variables: Sequence[Any]) -> TrainState | None:
        if not self.path.exists():
            return None
        with np.load(self.path) as saved:
            for i, variable in enumerate(variables):
                variable.assign(saved[f"variable_{i}"])
            curves, best_loss, kept_epoch, kept = json.loads(str(saved["notes"]))
            weights = [saved[f"kept_{i}"] for i in range(kept)]
            state = TrainState(curves, best_loss, kept_epoch, weights, saved["outputs"])
        print(f"Resuming from a checkpoint, after epoch {state.epochs}", flush=True)
        return state


def train_networks(
    plans: list[Plan],
    encoded: Encoded,
    task: Task,
    shift: np.ndarray,
    observe: Observer,
    checkpoints: Path | None,
) -> list[Fit]:
    """A thread for each network. If one fails, the others stop at the end of their epoch."""
    share_cores(len(plans), max(plan.work for plan in plans))
    data, members = Data.of(encoded.inputs, encoded.rows, task, shift), plans[0].members(encoded)
    validation = [member.validation for member in members]
    # Graphs are numbered as they are made, and a kept program is found by that number, so they
    # are made in a fixed order.
    loops = []
    for plan in plans:
        loops.append(loop := Loop(plan.model, plan.train, task, data, validation))
        loop.trace(epoch_rows(loop, members, 0))
    digest = checkpoints and encoded.digest(plans, task, shift)
    saved = [
        checkpoints and Checkpoint(checkpoints / f"{digest}-{p.model.name}.npz") for p in plans
    ]
    stop = threading.Event()

    def observe_or_stop(network: str, done: float, loss: float) -> None:
        if stop.is_set():
            raise CancelledError
        observe(network, done, loss)

    pool = ThreadPoolExecutor(len(plans))
    try:
        futures = [
            pool.submit(_train, loop, members, observe_or_stop, checkpoint)
            for loop, checkpoint in zip(loops, saved, strict=True)
        ]
        for future in as_completed(futures):
            future.result()
    finally:
        stop.set()
        pool.shutdown(wait=False)
    for checkpoint in filter(None, saved):
        checkpoint.path.unlink(missing_ok=True)
    return [future.result() for future in futures]


def _train(
    loop: Loop, members: list[Member], observe: Observer, checkpoint: Checkpoint | None
) -> Fit:
    config, name = loop.config, loop.network.name
    state = (checkpoint and checkpoint.restore(loop.variables)) or TrainState()

    while not _finished(state, config):
        rows = epoch_rows(loop, members, state.epochs)
        rates = learning_rates(config, state.epochs, len(rows))
        averaging = max(min(1, 1 / (AVERAGED * config.epochs)), 3 / (3 + state.epochs))
        epoch = loop.epoch(rows, rates, averaging)
        state.add(epoch.scores)
        _require_sound(state, config, epoch.validation_loss)
        if (
            epoch.validation_loss < state.best_loss
            if config.patience
            else state.epochs == config.epochs
        ):
            state.keep(loop.ema.get_weights(), epoch.outputs)
        state.best_loss = min(state.best_loss, epoch.validation_loss)
        finished = _finished(state, config)
        if checkpoint:
            checkpoint.save_if_due(loop.variables, state, finished)
        observe(name, 1.0 if finished else state.epochs / config.epochs, state.best_loss)

    loop.ema.set_weights(state.weights)
    weights = {name: variable.numpy() for name, variable in loop.ema.named.items()}
    outputs = [own[: len(m.validation)] for own, m in zip(state.outputs, members, strict=True)]
    return Fit(weights, np.concatenate(outputs), state.curves, state.kept_epoch)


def epoch_rows(loop: Loop, members: list[Member], epoch: int) -> np.ndarray:
    """[steps, members, batch], shuffled. A member with fewer rows repeats some, to keep in step."""
    rng, size = np.random.default_rng([loop.config.seed, epoch]), loop.config.batch_size
    most = max(len(member.training) for member in members)
    if isinstance(loop.network, UserModel):  # padding would get into its batch statistics
        most += -most % size
    return batches([np.resize(rng.permutation(m.training), most) for m in members], size)


def learning_rates(config: TrainConfig, epoch: int, steps: int) -> np.ndarray:
    if config.schedule == "constant":
        return np.full(steps, config.learning_rate)
    done = (epoch + (np.arange(steps) + 0.5) / steps) / config.epochs
    return config.learning_rate * np.minimum(1, done / WARM_UP) * (1 + np.cos(np.pi * done)) / 2


def _finished(state: TrainState, config: TrainConfig) -> bool:
    waited = state.epochs - state.kept_epoch
    return state.epochs == config.epochs or waited >= (config.patience or math.inf)


def _require_sound(state: TrainState, config: TrainConfig, validation_loss: float) -> None:
    loss = state.curves["train_loss"][-1]
    if not math.isfinite(loss + validation_loss) or (loss > DIVERGED and _finished(state, config)):
        raise UserError(
            f"Training diverged: the loss was {loss if math.isfinite(validation_loss) else validation_loss:.3g} in "
            f"epoch {state.epochs}, so no model was saved. Lower train.learning_rate from "
            f"{config.learning_rate:g}, or scale the inputs with encode.numbers."
        )
