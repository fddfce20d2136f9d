"""The built-in networks: their settings, their weights, and their one forward pass.

Members share no weights but lie side by side. Every tensor is [members, rows, features], so one
batched product serves all the folds. What all members have in common has 1 in place of `members`.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise
from typing import Any, Literal, NamedTuple

import numpy as np

from foldwise.custom import UserFunction
from foldwise.features.arithmetic import Arithmetic
from foldwise.features.encoder import Inputs
from foldwise.ops import NUMPY, Ops, Tensor
from foldwise.params import Activation, Initializer, NetworkKind, Optimizer, Schedule
from foldwise.storage import Frozen

# Each number becomes many features. Damping them leaves room for the other inputs.
BIN_SCALE = 0.4
PERIODIC_SCALE = 0.5
EMBEDDING_WIDTH = 4
GATE_SPEED = 6.0  # each input's scale learns this much faster than the weights
OUTPUT_GAIN = 0.1  # a small last layer leaves the first predictions to the prior
# Each convolution's window, in cells of 2 x 2 pixels, and its channels. The last is repeated.
BLOCKS = ((3, 16), (2, 32))
SMALLEST_SIDE = 8
Weights = dict[str, Tensor]  # by name, such as `hidden_1/kernel`
# Told now and then: a learner, the share of its work done, and a network's best loss so far.
Observer = Callable[[str, float, float], None]
Predictor = Callable[[Inputs], np.ndarray]  # [rows, ...] to outputs [members, rows, width]


class TrainConfig(Frozen):
    """The `train` section, with nothing left as `auto`."""

    optimizer: Optimizer
    learning_rate: float
    schedule: Schedule
    weight_decay: float
    sparsity: float
    batch_size: int
    epochs: int
    patience: int | None
    averaging: bool
    seed: int


class ModelConfig(Frozen):
    """A built-in network, with nothing left as `auto`."""

    kind: NetworkKind
    number: int = 1  # among those of its kind
    members: int
    widths: tuple[int, int, int, int]  # of the four parts of Inputs
    vectors: int  # rows in the table of category embeddings
    image: tuple[int, int, int] | None
    bins: tuple[tuple[float, ...], ...]  # for each number, the edges of its bins
    bin_centres: tuple[float, ...]  # for each bin, its mean over the training rows
    frequencies: int  # of the periodic embedding of each number
    frequency_spread: float = 0.3  # at the start
    arithmetic: Arithmetic | None = None
    hidden: tuple[int, ...]
    activations: tuple[Activation, ...]  # one for each hidden layer
    dropout: float
    input_dropout: float
    outputs: int  # 1 for regression, and for two classes with a sigmoid
    prior: tuple[float, ...]  # added to the outputs, so that training starts from the class shares
    initializer: Initializer
    bias_initializer: Initializer

    @property
    def name(self) -> str:
        return f"{self.kind}_{self.number}".removesuffix("_1")

    def of_members(self, weights: Weights, members: list[int]) -> tuple["ModelConfig", Weights]:
        kept = {name: values[members] for name, values in weights.items()}
        arithmetic = self.arithmetic and self.arithmetic.of_members(members)
        return self.model_copy(update={"members": len(members), "arithmetic": arithmetic}), kept

    def predictor(self, weights: Weights) -> Predictor:
        network = Network(self)
        return lambda inputs: network.forward(NUMPY, weights, inputs.take(np.newaxis))


class KerasConfig(Frozen):
    """A user's own Keras model. It is the one learner that needs TensorFlow to predict."""

    kind: Literal["keras"] = "keras"
    name: str
    function: UserFunction  # from `shape` and `outputs` to a keras.Model
    members: int
    shape: tuple[int, ...]  # of one row's inputs
    outputs: int
    classes: int

    def of_members(self, weights: Weights, members: list[int]) -> tuple["KerasConfig", Weights]:
        return self.model_copy(update={"members": len(members)}), renumbered(weights, members)

    def predictor(self, weights: Weights) -> Predictor:
        from foldwise.nn.models import keras_model

        model = keras_model(self, weights=weights)
        return lambda inputs: model(inputs.take(np.newaxis)).numpy()


def renumbered(weights: Weights, members: list[int]) -> Weights:
    """Those of some members, among weights that are named NAME/MEMBER."""
    named = ((*key.rsplit("/", 1), values) for key, values in weights.items())
    return {f"{name}/{members.index(int(m))}": v for name, m, v in named if int(m) in members}


@dataclass(frozen=True)
class Plan:
    """A network, and how it is to be trained."""

    model: ModelConfig | KerasConfig
    train: TrainConfig

    @property
    def name(self) -> str:
        return self.model.name

    @property
    def kernels(self) -> list[tuple[int, int]]:
        """Their shapes, for one member. Those of a user's model are not known yet."""
        return [*Network(self.model).dense.values()] if isinstance(self.model, ModelConfig) else []

    @property
    def work(self) -> int:
        """Roughly the multiply-adds of one forward step."""
        places = 10 if self.model.kind == "convolution" else 1  # it uses weights many times
        weights = self.model.members * sum(inputs * outputs for inputs, outputs in self.kernels)
        return weights * self.train.batch_size * places


class Fit(NamedTuple):
    """What any learner gives, once each of its members is fitted."""

    weights: Weights
    outputs: np.ndarray  # [rows, width] out of fold: for each member's validation rows in turn
    curves: dict[str, list[float]]  # a value per epoch, if it has epochs
    kept_epoch: int = 0
    note: str = ""  # what was cut short to save time
    timed_out: bool = False


class Network:
    """A `plain` network is dense layers and nothing else, as in a textbook."""

    def __init__(self, config: ModelConfig) -> None:
        self.config = config
        numbers, flags, codes, rates = config.widths
        self.dense: dict[str, tuple[int, int]] = {}  # each kernel's shape
        self.windows: dict[str, int] = {}
        if config.kind == "convolution" and config.image:
            height, width, channels = config.image
            while min(height, width) >= SMALLEST_SIDE:
                window, out = BLOCKS[min(len(self.windows), len(BLOCKS) - 1)]
                name = f"block_{len(self.windows) + 1}"
                self.dense[name], self.windows[name] = (4 * window**2 * channels, out), window
                height, width, channels = height // 2 - window + 1, width // 2 - window + 1, out
            numbers = height * width * channels
        features = numbers * (1 + config.frequencies) + len(config.bin_centres) + flags + rates
        features += config.arithmetic.width if config.arithmetic else 0
        features += codes * EMBEDDING_WIDTH * bool(config.vectors)
        self.stack = [*(f"hidden_{i + 1}" for i in range(len(config.hidden))), "output"]
        widths = pairwise([features, *config.hidden, config.outputs])
        self.dense |= zip(self.stack, widths, strict=True)

    def initial_weights(self, seed: int, draw: Callable[[str, int, tuple], Any]) -> Weights:
        """`draw` takes the name of an initializer, a seed and a shape."""
        config, members, weights = self.config, self.config.members, {}
        rng = np.random.default_rng([seed, *config.name.encode()])

        def drawn(initializer: str, shape: tuple[int, int]) -> np.ndarray:
            seeds = rng.integers(2**31, size=members).tolist()
            return np.stack([draw(initializer, seed, shape) for seed in seeds])

        if config.frequencies:
            shape = (members, 1, config.frequencies * config.widths[0])
            weights["periodic/frequency"] = rng.normal(0, config.frequency_spread, shape)
            weights["periodic/phase"] = rng.uniform(-0.5, 0.5, shape)
        if config.vectors:
            shape = (members, config.vectors, EMBEDDING_WIDTH)
            weights["embeddings/vectors"] = rng.normal(0, 0.02, shape)
        if config.kind not in ("plain", "convolution"):
            weights["gates"] = np.zeros((members, self.dense[self.stack[0]][0], 1))
        for name, size in self.dense.items():
            gain = OUTPUT_GAIN if name == "output" and config.kind != "plain" else 1
            weights[f"{name}/kernel"] = gain * drawn(config.initializer, size)
            weights[f"{name}/bias"] = drawn(config.bias_initializer, (1, size[1]))
        return {name: values.astype(np.float32) for name, values in weights.items()}

    def forward(self, ops: Ops, weights: Weights, inputs: Inputs, drop: Any = None) -> Tensor:
        """Outputs [members, rows, width]. In training, `drop(x, layer)` applies dropout."""
        x = self._features(ops, weights, inputs)
        for layer, name in enumerate(self.stack):
            kernel = weights[f"{name}/kernel"]
            if layer:
                x = getattr(ops, self.config.activations[layer - 1])(x)
            elif "gates" in weights:
                kernel = kernel * (1 + GATE_SPEED * weights["gates"])
            x = ops.matmul(drop(x, layer) if drop else x, kernel) + weights[f"{name}/bias"]
        return x + np.array(self.config.prior, np.float32)

    def _features(self, ops: Ops, weights: Weights, inputs: Inputs) -> Tensor:
        config, numbers = self.config, inputs.numbers
        parts = [self._convolutions(ops, weights, numbers) if self.windows else numbers]
        if config.bin_centres:
            parts.append(self._piecewise_linear(ops, numbers))
        if config.frequencies:
            parts.append(self._periodic(ops, weights, numbers))
        if config.arithmetic:
            parts.append(config.arithmetic.values(numbers, ops))
        parts.append(ops.to_float(inputs.flags))
        if config.vectors:
            parts.append(self._embeddings(ops, weights, inputs.codes))
        parts = [part for part in (*parts, inputs.rates) if part.shape[-1]]
        members = max(part.shape[0] for part in parts)
        parts = [p if p.shape[0] == members else ops.tile(p, [members, 1, 1]) for p in parts]
        return ops.concatenate(parts, -1)

    @cached_property
    def _bins(self) -> tuple[np.ndarray, ...]:
        """Which number each bin is of, as a matrix; and each bin's start, slope and centre."""
        edges = [np.array(own, np.float32) for own in self.config.bins]
        owners = np.repeat(np.arange(len(edges)), [len(own) - 1 for own in edges])
        spread = (np.arange(len(edges))[:, None] == owners).astype(np.float32)
        starts = np.concatenate([own[:-1] for own in edges])
        slopes = 1 / np.concatenate([np.diff(own) for own in edges])
        return spread, starts, slopes, np.array(self.config.bin_centres, np.float32)

    def _piecewise_linear(self, ops: Ops, x: Tensor) -> Tensor:
        """A dense layer over these learns a free curve for each number, as trees do."""
        owners, starts, slopes, centres = self._bins
        filled = ops.clip((ops.matmul(x, owners) - starts) * slopes, 0.0, 1.0)
        return (filled - centres) * BIN_SCALE

    def _periodic(self, ops: Ops, weights: Weights, x: Tensor) -> Tensor:
        """Of learned frequency and phase. They suit smooth relations."""
        x = ops.tile(x, [1, 1, self.config.frequencies])
        turns = x * weights["periodic/frequency"] + weights["periodic/phase"]
        u = turns - ops.floor(turns) - 0.5
        return u * (8 - 16 * ops.abs(u)) * PERIODIC_SCALE  # two parabolas: a sine, but cheaper

    def _embeddings(self, ops: Ops, weights: Weights, codes: Tensor) -> Tensor:
        members, table = self.config.members, weights["embeddings/vectors"]
        firsts = np.arange(members, dtype=np.int32)[:, None, None] * self.config.vectors
        found = ops.take(ops.reshape(table, [-1, EMBEDDING_WIDTH]), codes + firsts, axis=0)
        return ops.reshape(found, [members, -1, codes.shape[-1] * EMBEDDING_WIDTH])

    def _convolutions(self, ops: Ops, weights: Weights, x: Tensor) -> Tensor:
        """Of stride 2, as dense layers over patches. Takes and gives flat rows."""
        assert self.config.image
        height, width, channels = self.config.image
        for name, window in self.windows.items():
            members, down, across = x.shape[0], height // 2, width // 2
            x = ops.reshape(x, [-1, height, width, channels])[:, : 2 * down, : 2 * across]
            x = ops.transpose(ops.reshape(x, [-1, 2, across, 2 * channels]), [0, 2, 1, 3])
            cells = ops.reshape(x, [-1, down, across, 4 * channels])
            height, width = down - window + 1, across - window + 1
            corners = np.ndindex(window, window)
            x = ops.concatenate([cells[:, i : i + height, j : j + width] for i, j in corners], -1)
            size, channels = self.dense[name]
            x = ops.matmul(ops.reshape(x, [members, -1, size]), weights[f"{name}/kernel"])
            x = ops.relu(x + weights[f"{name}/bias"])
        return ops.reshape(x, [self.config.members, -1, height * width * channels])
