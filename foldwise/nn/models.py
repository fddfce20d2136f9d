"""Networks as Keras models: the built-in ones, a user's own, and a whole ensemble."""

import logging
import random
import threading
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np

from foldwise.environment import optional
from foldwise.errors import UserError
from foldwise.features.encoder import Inputs
from foldwise.nn.backend import TENSORFLOW, keras, setting, tf
from foldwise.nn.network import KerasConfig, ModelConfig, Network

KERAS_EPSILON = 1e-7  # keeps a logarithm finite
_SEEDING = threading.Lock()


class BuiltIn(keras.Model):
    """Inputs [members, rows, ...] to outputs [members, rows, width]."""

    def __init__(self, config: ModelConfig, seed: int) -> None:
        super().__init__(name=config.name, autocast=False)
        self.network, self.prior = Network(config), config.prior
        initial = self.network.initial_weights(seed, _draw)
        self.named = {k: keras.Variable(v, name=k.rpartition("/")[2]) for k, v in initial.items()}
        self._dropout = setting(config.dropout)
        self._input_dropout = setting(config.input_dropout)
        self.built = True

    def call(self, inputs: Inputs, key: tf.Tensor | None = None) -> tf.Tensor:
        """`key` is given in training only: a uint32 that decides what dropout drops."""

        def drop(x: tf.Tensor, layer: int) -> tf.Tensor:
            rate = self._dropout if layer else self._input_dropout
            return x if key is None or rate is None else dropout(x, rate, key * 64 + layer)

        weights = {name: tf.convert_to_tensor(v) for name, v in self.named.items()}
        return self.network.forward(TENSORFLOW, weights, inputs, drop)

    def hidden_kernels(self) -> list[keras.Variable]:
        return [self.named[f"{name}/kernel"] for name in self.network.dense][:-1]

    def shrink_inputs(self, amount: tf.Tensor) -> None:
        """The group lasso's step: take `amount` off the size of each input's weights."""
        kernel = self.named[f"{self.network.stack[0]}/kernel"]
        size = tf.sqrt(tf.reduce_mean(tf.square(kernel), axis=-1, keepdims=True))
        kernel.assign(kernel * tf.maximum(0.0, 1 - amount / (size + 1e-9)))


class UserModel(keras.Model):
    """A user's Keras model for each member, called as BuiltIn is."""

    def __init__(self, config: KerasConfig, seed: int) -> None:
        super().__init__(name=config.name, autocast=False)
        self.config, self.prior = config, (0.0,) * config.outputs
        with _seeded(seed), config.function.running():
            self.members = [_build(config) for _ in range(config.members)]
            self.gives_probabilities = _gives_probabilities(config)
        if self.gives_probabilities and not config.classes:
            raise UserError(
                f"{config.function} gives values from 0 to 1, but this is a regression. "
                "Take the activation off its last layer."
            )
        self.named = {
            f"array_{number + 1}/{member}": weight
            for member, model in enumerate(self.members)
            for number, weight in enumerate(model.weights)
        }
        if len(set(map(id, self.named.values()))) < len(self.named):
            raise UserError(
                f"{config.function} uses the same layer in each call, so the folds would learn "
                "from each other's rows. Make all the layers inside the function."
            )
        self.built = True

    def call(self, inputs: Inputs, key: tf.Tensor | None = None) -> tf.Tensor:
        x, outputs = inputs.matrix(TENSORFLOW), []
        for member, model in enumerate(self.members):
            own = tf.reshape(x[member % x.shape[0]], [-1, *self.config.shape])
            with self.config.function.running():
                outputs.append(tf.cast(model(own, training=key is not None), tf.float32))
        y = tf.stack(outputs)
        if self.gives_probabilities:
            y = tf.concat([1 - y, y], -1) if y.shape[-1] == 1 else y
            y = tf.math.log(y + KERAS_EPSILON)
        return y[..., 1:] - y[..., :1] if y.shape[-1] > self.config.outputs else y

    def hidden_kernels(self) -> list[keras.Variable]:
        kernels = [[w for w in m.trainable_weights if w.name == "kernel"] for m in self.members]
        return [kernel for own in kernels for kernel in own[:-1] if len(kernel.shape) == 2]


def keras_model(config: ModelConfig | KerasConfig, seed: int = 0, weights: Any = None) -> Any:
    model = BuiltIn(config, seed) if isinstance(config, ModelConfig) else UserModel(config, seed)
    for name, values in (weights or {}).items():
        model.named[name].assign(values)
    return model


class KerasEnsemble(keras.Model):
    """Inputs [rows, ...] to predictions: probabilities [rows, classes], or values [rows, 1]."""

    def __init__(self, networks: list[keras.Model], forward: Callable[[Inputs], tf.Tensor]) -> None:
        super().__init__(name="ensemble", autocast=False)
        self.networks, self.forward = networks, forward
        self.built = True

    def call(self, inputs: Sequence[tf.Tensor]) -> tf.Tensor:
        return self.forward(Inputs(*inputs))


def write_graph(ensemble: KerasEnsemble, sample: Inputs, path: Path) -> np.ndarray:
    """Write the ensemble as ONNX. Returns what that graph predicts for `sample`."""
    onnxruntime, tf2onnx = optional("onnxruntime", "onnx"), optional("tf2onnx", "onnx")
    logging.getLogger("tf2onnx").setLevel(logging.ERROR)
    feed = {name: part for name, part in sample._asdict().items() if part.size}
    specs = [tf.TensorSpec([None, part.shape[1]], part.dtype, name) for name, part in feed.items()]

    @tf.function(autograph=False)
    def predict(*given: tf.Tensor) -> dict[str, tf.Tensor]:
        rows, parts = tf.shape(given[0])[0], iter(given)
        inputs = [next(parts) if part.size else tf.zeros([rows, 0], part.dtype) for part in sample]
        return {"predictions": ensemble.call(inputs)}

    try:
        more = {"custom_op_handlers": {"Erfc": (_erfc, [])}, "output_path": str(path)}
        tf2onnx.convert.from_function(predict, specs, opset=17, **more)
        return onnxruntime.InferenceSession(path).run(None, feed)[0]
    except Exception as error:  # the two libraries share no class of error
        raise UserError(f"The model has no ONNX form ({str(error)[:300]}). Drop --onnx.") from error


def _erfc(graph: Any, node: Any, name: str, _: Any) -> None:
    """As 1 - erf. ONNX lacks it, and Keras's gelu needs it."""
    one, erf = graph.make_const(f"{name}_one", np.float32(1)), graph.make_node("Erf", node.input)
    node.type = "Sub"
    graph.replace_inputs(node, [*one.output, *erf.output])


def dropout(x: tf.Tensor, rate: tf.Variable, key: tf.Tensor) -> tf.Tensor:
    """The mask is a hash of position and `key`. XLA's random numbers would double a step's time."""
    bits = tf.cast(tf.reshape(tf.range(x.shape.num_elements()), x.shape), tf.uint32)
    bits = (bits + key * tf.constant(0x61C88647, tf.uint32)) * tf.constant(0x9E3779B1, tf.uint32)
    bits = (bits ^ tf.bitwise.right_shift(bits, 15)) * tf.constant(0x85EBCA6B, tf.uint32)
    return x * (tf.cast(bits > tf.cast(rate * 2.0**32, tf.uint32), x.dtype) * (1 / (1 - rate)))


@contextmanager
def _seeded(seed: int) -> Iterator[None]:
    """Keras seeds its layers from Python's own generator, which the caller gets back as it was."""
    with _SEEDING:
        state = random.getstate()
        random.seed(seed)
        try:
            yield
        finally:
            random.setstate(state)


def _draw(initializer: str, seed: int, shape: tuple[int, int]) -> tf.Tensor:
    settings = {"zeros": {}, "truncated_normal": {"stddev": 1.0, "seed": seed}}
    named = {"class_name": initializer, "config": settings.get(initializer, {"seed": seed})}
    return keras.initializers.get(named)(shape)


def _build(config: KerasConfig) -> keras.Model:
    model = config.function(config.shape, config.outputs)
    if not isinstance(model, keras.Model):
        raise UserError(f"{config.function} returns {type(model).__name__}, not a keras.Model.")
    shape = tuple(model(np.zeros((2, *config.shape), np.float32)).shape)
    if shape[1:] not in ((config.outputs,), (max(config.classes, 1),)):
        raise UserError(
            f"{config.function} gives outputs of shape {shape[1:]} for a row, and the target needs "
            f"({config.outputs},). End it with Dense(outputs), its second argument."
        )
    if not model.trainable_weights:
        raise UserError(f"{config.function} has no weights to train. Give it a Dense layer.")
    return model


def _gives_probabilities(config: KerasConfig) -> bool:
    """Whether it ends in a sigmoid or a softmax: only then do wild weights give 0 to 1."""
    rng, model, twin, outputs = np.random.default_rng(0), _build(config), _build(config), []
    for x in rng.standard_normal((4, 16, *config.shape), np.float32):
        for weight in model.trainable_weights:
            weight.assign(rng.normal(0, 2, weight.shape))
        outputs.append(model(x))
    twin.set_weights(model.get_weights())
    if not np.allclose(twin(x), outputs[-1], equal_nan=True):
        raise UserError(f"{config.function} has random values that are not weights. Seed them.")
    if np.allclose(outputs, 1):
        raise UserError(f"{config.function} ends in a softmax of one unit. Use a sigmoid.")
    return not np.any((np.array(outputs) < 0) | (np.array(outputs) > 1))
