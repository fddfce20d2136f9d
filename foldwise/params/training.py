"""The `model` and `train` sections: which networks, and how they learn."""

from typing import Annotated, Literal

from pydantic import Field

from foldwise.params.section import Auto, Count, Positive, Section, Seed

NetworkKind = Literal["plain", "periodic", "bins", "additive", "convolution"]
Activation = Literal[
    "relu", "silu", "elu", "selu", "tanh", "sigmoid", "softmax", "linear", "step", "sign"
]
Initializer = Literal[
    "glorot_uniform", "he_normal", "lecun_normal", "random_uniform", "truncated_normal", "zeros"
]
Optimizer = Literal["adam", "rmsprop", "sgd"]
Schedule = Literal["cosine", "constant"]
BelowOne = Annotated[float, Field(strict=True, ge=0, lt=1)]


class ModelParams(Section):
    networks: Auto | Annotated[tuple[NetworkKind, ...], Field(min_length=1)] = "auto"
    ensemble: bool = True
    hidden: Auto | tuple[Count, ...] = "auto"
    activation: Activation | tuple[Activation, ...] = "silu"
    output: Literal["auto", "softmax"] = "auto"
    dropout: Auto | BelowOne = "auto"
    initializer: Initializer = "glorot_uniform"
    bias_initializer: Initializer = "zeros"


class TrainParams(Section):
    optimizer: Optimizer = "adam"
    learning_rate: Positive = 0.004
    beta_2: BelowOne = 0.95
    schedule: Schedule = "cosine"
    weight_decay: Annotated[float, Field(strict=True, ge=0)] = 0.02
    batch_size: Literal["auto", "all"] | Count = "auto"
    epochs: Auto | Count = "auto"
    patience: Auto | Count | None = "auto"
    seed: Seed = 0
