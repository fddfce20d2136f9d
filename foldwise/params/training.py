"""The `model` and `train` sections: which networks, and how they learn."""

from typing import Annotated, Literal, Self

from pydantic import Field, model_validator

from foldwise.params.section import Auto, Count, Positive, Section, Seed

NetworkKind = Literal["plain", "periodic", "bins", "additive", "convolution"]
Activation = Literal[
    "relu", "silu", "elu", "selu", "tanh", "sigmoid", "softmax", "linear", "step", "sign"
]
Initializer = Literal[
    "glorot_uniform", "he_normal", "lecun_normal", "random_uniform", "truncated_normal", "zeros"
]
Optimizer = Literal["muon", "adam", "rmsprop", "sgd"]
Schedule = Literal["cosine", "constant"]
NotNegative = Annotated[float, Field(strict=True, ge=0)]
BelowOne = Annotated[float, Field(strict=True, ge=0, lt=1)]


class ModelParams(Section):
    networks: Auto | Annotated[tuple[NetworkKind, ...], Field(min_length=1)] = "auto"
    ensemble: bool = True
    hidden: Auto | tuple[Count, ...] = "auto"
    activation: Activation | tuple[Activation, ...] = "relu"
    output: Literal["auto", "softmax"] = "auto"
    dropout: Auto | BelowOne = "auto"
    initializer: Initializer = "glorot_uniform"
    bias_initializer: Initializer = "zeros"

    @model_validator(mode="after")
    def _one_activation_per_layer(self) -> Self:
        listed = isinstance(self.activation, tuple)
        if listed and (self.hidden == "auto" or len(self.hidden) != len(self.activation)):
            raise ValueError("a list under activation needs as many widths under hidden")
        if self.networks != "auto" and len(set(self.networks)) < len(self.networks):
            raise ValueError("networks names one kind twice")
        return self


class TrainParams(Section):
    optimizer: Optimizer = "muon"
    learning_rate: Positive = 0.02
    schedule: Schedule = "cosine"
    weight_decay: Auto | NotNegative = "auto"
    sparsity: Auto | NotNegative = "auto"
    batch_size: Literal["auto", "all"] | Count = "auto"
    epochs: Auto | Count = "auto"
    patience: Auto | Count | None = "auto"
    seed: Seed = 0
