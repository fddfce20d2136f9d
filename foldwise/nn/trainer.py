"""The compiled trainer. An epoch, with its validation, is one XLA program over data in tensors.

All of a network's members train at once, and Keras's optimisers treat every member as if it were
alone. A long training is saved as it goes, and resumes to the same result.
"""

import json
import math
import time
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from foldwise.environment import cores
from foldwise.errors import UserError
from foldwise.features.encoder import Encoded, Inputs
from foldwise.nn.backend import keras, setting, tf
from foldwise.nn.models import UserModel, keras_model
from foldwise.nn.network import Fit, Observer, Plan, TrainConfig
from foldwise.ops import Tensor
from foldwise.split import Member
from foldwise.storage import DAMAGE, read_arrays, write_arrays
from foldwise.tasks import Task

Scores = dict[str, tf.Tensor]
OPTIMIZERS = {"adam": "Adam", "rmsprop": "RMSprop", "sgd": "SGD"}  # as Keras names them
WORTH_SHARING = 2e8  # multiply-adds in a step; threads slow a smaller one down
PADDING = -1
VALIDATION_BATCH = 512
WARM_UP = 0.03  # of all steps
AVERAGED = 0.1  # the moving average of the weights spans about this share of all epochs
DIVERGED = 1e6  # a training loss that only runaway weights reach
SAVE_SECONDS = 10.0  # between checkpoints


class MemberMuon(keras.optimizers.Muon):
    """Muon for each member's hidden matrices, and Adam for all else.

    Keras's own takes only variables of two axes for matrices.
    """

    def __init__(self, matrices: list[keras.Variable], rate: float, decay: Any) -> None:
        adam = {"adam_beta_2": 0.95, "adam_weight_decay": decay, "adam_lr_ratio": 1.0}
        # Three Newton-Schulz steps are fewer than Keras's default, to save time.
        super().__init__(rate, weight_decay=decay, momentum=0.9, ns_steps=3, **adam)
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
        stock = getattr(keras.optimizers, OPTIMIZERS[config.optimizer])
        optimizer = stock(config.learning_rate, weight_decay=decay)
    decayed = ("kernel", "vectors", "embeddings")
    optimizer.exclude_from_weight_decay([w for w in weights if not w.name.endswith(decayed)])
    optimizer.build(weights)
    return optimizer


def batches(rows: list[np.ndarray], size: int) -> np.ndarray:
    """[steps, members, size] from each member's rows, padded at the end."""
    steps = -(-max(map(len, rows)) // size)
    table = np.full((len(rows), steps * size), PADDING, np.int32)
    for line, own in zip(table, rows, strict=True):
        line[: len(own)] = own
    return table.reshape(len(rows), steps, size).swapaxes(0, 1)


class Data(NamedTuple):
    """All the training rows. Several trainers can share them."""

    inputs: Inputs  # [rows, ...], but rates [members, rows, r]
    y: tf.Tensor  # [rows] int32 classes, or float32 standardised values
    weights: tf.Tensor | None  # [rows]
    shift: tf.Tensor  # [width] how far resampling has moved the logits; validation undoes it
    limits: tf.Tensor | None  # [members, 2, n] as Encoded has them

    @classmethod
    def of(cls, encoded: Encoded, task: Task, shift: np.ndarray) -> "Data":
        inputs, rows = Inputs(*map(tf.constant, encoded.inputs)), encoded.rows
        weights = None if rows.weights is None else _floats(rows.weights)
        limits = None if encoded.limits is None else _floats(encoded.limits)
        y = tf.constant(task.training_target(rows.y))
        return cls(inputs, y, weights, _floats(shift), limits)

    def batch(self, rows: tf.Tensor) -> tuple[Inputs, tf.Tensor, tf.Tensor]:
        """Inputs, y and weights for `rows` [members, batch]. Padding has the weight 0."""
        real, weights = tf.maximum(rows, 0), tf.cast(rows != PADDING, tf.float32)
        if self.weights is not None:
            weights *= tf.gather(self.weights, real)
        numbers, flags, codes = (tf.gather(part, real) for part in self.inputs[:3])
        if self.limits is not None:
            own = self.limits[: rows.shape[0]]
            numbers = tf.minimum(tf.maximum(numbers, own[:, :1]), own[:, 1:])
        rates = tf.gather(self.inputs.rates[: rows.shape[0]], real, batch_dims=1)
        return Inputs(numbers, flags, codes, rates), tf.gather(self.y, real), weights


@dataclass
class TrainState:
    """How one network's training has gone so far."""

    curves: dict[str, list[float]] = field(default_factory=dict)
    epochs: int = 0
    best_loss: float = math.inf
    kept_epoch: int = 0


class Trainer:
    """Trains `network`. With averaging, what is validated and kept is `ema`, its moving average."""

    def __init__(self, plan: Plan, members: list[Member], task: Task, data: Data) -> None:
        self.config, self.members, self.task, self.data = plan.train, members, task, data
        config, rng = plan.train, np.random.default_rng(plan.train.seed)
        self.network = keras_model(plan.model, config.seed)
        self.optimizer = make_optimizer(self.network, config)
        self.ema = keras_model(plan.model, config.seed) if config.averaging else self.network
        self.state, self.kept = TrainState(), dict[str, np.ndarray]()  # the weights, and `outputs`
        self._sparsity = setting(config.sparsity)
        self._first_key = tf.Variable(rng.integers(2**32, dtype=np.uint32))
        validation = [member.validation for member in members]
        most = max(map(len, validation))
        size = most and -(-most // -(-most // VALIDATION_BATCH))  # even batches waste no padding
        self._validation = tf.constant(batches(validation, size)) if most else None
        self._compiled = tf.function(self._epoch, jit_compile=True, autograph=False)
        # Graphs are numbered as they are made, and a kept program is found by that number. So
        # this one is made now, and not in a thread.
        rows = self.shuffled_rows(0)
        self._compiled.get_concrete_function(*self._arguments(rows, np.ones(len(rows)), 1))

    def train(self, observe: Observer, checkpoint: Path | None, deadline: float = math.inf) -> Fit:
        """With the epoch that ends after `deadline`, it stops and gives the best so far."""
        config, saved = self.config, time.monotonic()
        if checkpoint and checkpoint.exists():
            self._restore(checkpoint)
        state, late = self.state, False
        while not (self._finished or late):
            rows = self.shuffled_rows(state.epochs)
            averaging = max(min(1, 1 / (AVERAGED * config.epochs)), 3 / (3 + state.epochs))
            scores, loss, outputs = self.epoch(rows, self._learning_rates(len(rows)), averaging)
            state.epochs += 1
            for name, value in scores.items():
                state.curves.setdefault(name, []).append(float(value))
            late = time.time() > deadline
            improved, last = loss < state.best_loss, state.epochs == config.epochs or late
            if improved if config.patience else last:
                self.kept = {name: variable.numpy() for name, variable in self.ema.named.items()}
                self.kept["outputs"], state.kept_epoch = outputs.numpy(), state.epochs
            state.best_loss, finished = min(state.best_loss, loss), self._finished
            self._require_sound(state.curves["train_loss"][-1], loss)
            if checkpoint and not finished and (late or time.monotonic() - saved >= SAVE_SECONDS):
                self._save(checkpoint)
                saved = time.monotonic()
            observe(self.network.name, max(finished, state.epochs / config.epochs), state.best_loss)
        padded = zip(self.kept.pop("outputs"), self.members, strict=True)
        outputs = np.concatenate([own[: len(member.validation)] for own, member in padded])
        return Fit(self.kept, outputs, state.curves, state.kept_epoch, timed_out=not self._finished)

    def shuffled_rows(self, epoch: int) -> np.ndarray:
        """[steps, members, batch]. A member with fewer rows repeats some, to keep in step."""
        rng, size = np.random.default_rng([self.config.seed, epoch]), self.config.batch_size
        most = max(len(member.training) for member in self.members)
        if isinstance(self.network, UserModel):  # padding would get into its batch statistics
            most += -most % size
        return batches([np.resize(rng.permutation(m.training), most) for m in self.members], size)

    def epoch(self, rows: np.ndarray, lrs: np.ndarray, averaging: float = 1.0) -> tuple:
        """A step for each of `rows` and of the learning rates. `ema` then moves by `averaging`.

        Gives the curves' values, the temperature-scaled validation loss, and the validation rows'
        outputs [members, rows, width], padded.
        """
        try:
            scores, loss, outputs = self._compiled(*self._arguments(rows, lrs, averaging))
        except tf.errors.ResourceExhaustedError as error:
            raise UserError(
                "Training ran out of memory or disk. Free some, or make model.hidden or "
                f"train.batch_size smaller. ({error.message.strip().splitlines()[-1]})"
            ) from None
        except tf.errors.InvalidArgumentError as error:
            name, cause = self.network.name, " ".join(error.message.split())[:400]
            raise UserError(f"XLA cannot compile {name}. Leave out this layer: {cause}") from error
        return scores, float(loss), outputs

    @property
    def _finished(self) -> bool:
        epochs, patience = self.state.epochs, self.config.patience or math.inf
        return epochs == self.config.epochs or epochs - self.state.kept_epoch >= patience

    def _learning_rates(self, steps: int) -> np.ndarray:
        done = (self.state.epochs + (np.arange(steps) + 0.5) / steps) / self.config.epochs
        rate, warm = self.config.learning_rate, np.minimum(1, done / WARM_UP)
        cosine = rate * warm * (1 + np.cos(np.pi * done)) / 2
        return cosine if self.config.schedule == "cosine" else np.full(steps, rate)

    def _require_sound(self, training: float, validation: float) -> None:
        loss = training if math.isfinite(validation) else validation
        if not math.isfinite(loss) or (loss > DIVERGED and self._finished):
            raise UserError(
                f"Training diverged: the loss was {loss:.3g} in epoch {self.state.epochs}, so no "
                f"model was saved. Lower train.learning_rate from {self.config.learning_rate:g}, "
                "or scale the inputs with encode.numbers."
            )

    @property
    def _variables(self) -> dict[str, tf.Variable]:
        """All that a checkpoint must hold to go on exactly."""
        variables = [*self.network.variables, *self.ema.variables, *self.optimizer.variables]
        return {f"variable_{number}": variable for number, variable in enumerate(variables)}

    def _save(self, path: Path) -> None:
        arrays = {name: variable.numpy() for name, variable in self._variables.items()}
        write_arrays(path, arrays | self.kept | {"state": json.dumps(vars(self.state))})

    def _restore(self, path: Path) -> None:
        try:
            self.kept = read_arrays(path)
        except DAMAGE:
            print("A checkpoint is damaged, so that network starts anew", flush=True)
            return
        self.state = TrainState(**json.loads(str(self.kept.pop("state"))))
        for name, variable in self._variables.items():
            variable.assign(self.kept.pop(name))
        print(f"Resuming from a checkpoint, after epoch {self.state.epochs}", flush=True)

    def _arguments(self, rows: np.ndarray, lrs: np.ndarray, averaging: float) -> tuple:
        return self.data, tf.constant(rows), _floats(lrs), _floats(averaging), self._validation

    def _epoch(
        self, data: Data, rows: Tensor, lrs: Tensor, averaging: Tensor, validation: Tensor
    ) -> tuple[Scores, tf.Tensor, tf.Tensor]:
        def step(i: tf.Tensor, sums: Scores) -> tuple[tf.Tensor, Scores]:
            return i + 1, tf.nest.map_structure(tf.add, sums, self._step(data, rows[i], lrs[i]))

        start = (0, dict.fromkeys(["weight", *self.task.curve_names], 0.0))
        sums = tf.while_loop(lambda i, _: i < rows.shape[0], step, start)[1]
        scores = {f"train_{name}": sums[name] / sums["weight"] for name in self.task.curve_names}
        if self.ema is not self.network:
            for mean, weight in zip(self.ema.weights, self.network.weights, strict=True):
                mean.assign(mean + tf.cast(averaging, mean.dtype) * (weight - mean))
        if validation is None:
            return scores, scores["train_loss"], tf.zeros([len(self.members), 0, self.task.width])
        return self._validate(data, validation, scores)

    def _step(self, data: Data, rows: tf.Tensor, rate: tf.Tensor) -> Scores:
        inputs, y, weights = data.batch(rows)
        key = tf.cast(self.optimizer.iterations, tf.uint32) + self._first_key
        with tf.GradientTape() as tape:
            scores = self.task.training_scores(tf, self.network(inputs, key=key), y)
            # The sum of the members' means gives each the gradient that it would have alone.
            shares = weights / tf.reduce_sum(weights, 1, keepdims=True)
            loss = tf.reduce_sum(scores["loss"] * shares)
            loss = sum(self.network.losses, loss)  # the regularisers of a user's model
        variables = self.network.trainable_variables
        pairs = zip(tape.gradient(loss, variables), variables, strict=True)
        gradients = [tf.zeros_like(v) if g is None else tf.convert_to_tensor(g) for g, v in pairs]
        self.optimizer.learning_rate = rate
        self.optimizer.apply(gradients, variables)
        if self._sparsity is not None:
            self.network.shrink_inputs(rate * self._sparsity)
        return {k: tf.reduce_sum(v * weights) for k, v in (scores | {"weight": 1.0}).items()}

    def _validate(self, data: Data, rows: tf.Tensor, scores: Scores) -> tuple:
        members, task = len(self.members), self.task
        each = tf.map_fn(lambda b: self.ema(data.batch(b)[0]), rows, fn_output_signature=tf.float32)
        outputs = tf.reshape(tf.transpose(each, [1, 0, 2, 3]), [members, -1, task.width])
        _, y, weights = data.batch(tf.reshape(tf.transpose(rows, [1, 0, 2]), [members, -1]))
        weights /= tf.reduce_sum(weights)

        fair, prior = outputs - data.shift, np.array(self.network.prior, np.float32) - data.shift
        for name, values in task.training_scores(tf, fair, y).items():
            scores[f"cv_{name}"] = tf.reduce_sum(values * weights)
        sharpness = np.array(task.inverse_temperatures, np.float32).reshape(-1, 1, 1, 1)
        losses = task.training_scores(tf, prior + sharpness * (fair - prior), y)["loss"]
        return scores, tf.reduce_min(tf.reduce_sum(losses * weights, [1, 2])), outputs


def _floats(values: Any) -> tf.Tensor:
    return tf.constant(values, tf.float32)


def share_cores(networks: int, work: float) -> None:
    """Networks train side by side, which scales better than splitting each small product."""
    with suppress(RuntimeError):  # only a process's first training can choose
        threads = max(1, cores() // networks) if work > WORTH_SHARING else 1
        tf.config.threading.set_intra_op_parallelism_threads(threads)
        tf.config.threading.set_inter_op_parallelism_threads(max(cores(), networks))
