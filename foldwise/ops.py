"""The array operations that a forward pass may use, in NumPy. nn/backend.py has them in TensorFlow.

A function that takes `ops` is written once, and serves both training and prediction.
"""

from types import SimpleNamespace
from typing import Any

import numpy as np

Tensor = Any  # a NumPy array or a TensorFlow tensor
Ops = SimpleNamespace
SELU_SCALE, SELU_ALPHA = 1.0507009873554805, 1.6732632423543772


def _sigmoid(x: np.ndarray) -> np.ndarray:
    return (1 + np.tanh(x / 2)) / 2  # cannot overflow


def _softmax(x: np.ndarray) -> np.ndarray:
    powers = np.exp(x - x.max(axis=-1, keepdims=True))
    return powers / powers.sum(axis=-1, keepdims=True)


def _elu(x: np.ndarray, alpha: float = 1.0) -> np.ndarray:
    return np.maximum(x, 0) + alpha * np.expm1(np.minimum(x, 0))


NUMPY = Ops(
    abs=np.abs,
    clip=np.clip,
    concatenate=np.concatenate,
    constant=np.asarray,
    exp=np.exp,
    floor=np.floor,
    log=np.log,
    matmul=np.matmul,
    maximum=np.maximum,
    mean=np.mean,
    minimum=np.minimum,
    reshape=np.reshape,
    row_numbers=lambda x: np.arange(len(x)),
    sqrt=np.sqrt,
    sum=np.sum,
    take=lambda x, positions, axis=0: x.take(positions, axis, mode="wrap"),  # the quickest mode
    tile=np.tile,
    to_float=lambda x: x.astype(np.float32),
    to_index=lambda x: x,  # NumPy adds a boolean to an integer as it is
    transpose=np.transpose,
    zeros_like=np.zeros_like,
    # Activations, by their names in model.activation.
    elu=_elu,
    linear=lambda x: x,
    relu=lambda x: np.maximum(x, 0),
    selu=lambda x: SELU_SCALE * _elu(x, SELU_ALPHA),
    sigmoid=_sigmoid,
    sign=np.sign,
    silu=lambda x: x * _sigmoid(x),
    softmax=_softmax,
    step=lambda x: (x > 0).astype(x.dtype),
    tanh=np.tanh,
)
