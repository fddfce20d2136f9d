"""Every `auto` becomes a value here, from the shape of the data alone."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np

from foldwise.errors import UserError
from foldwise.features.encoded import Encoded
from foldwise.memory import require_memory
from foldwise.network.blueprint import Blueprint, Regimen
from foldwise.params.training import ModelParams, NetworkKind, TrainParams
from foldwise.scoring.blending import log_prior
from foldwise.training.bins import bin_centres, bin_edges

TABLE_NETWORKS: tuple[NetworkKind, ...] = ("bins", "periodic", "additive")
HIDDEN = (128, 128)
WAVES = 6
FEATURE_BUDGET = 512  # bins or waves, over all numbers; the first layer is most of the time
SAMPLE_ROWS = 50_000


@dataclass(frozen=True)
class Plan:
    blueprint: Blueprint
    regimen: Regimen

    @property
    def widths(self) -> list[int]:
        """Roughly those of the layers, inputs first."""
        b = self.blueprint
        return [sum(b.widths) + len(b.bin_centres) + b.waves * b.widths[0], *b.hidden, b.outputs]

    @property
    def weights(self) -> int:
        widths = self.widths
        return self.blueprint.members * int(np.dot(widths[:-1], widths[1:]))

    @property
    def work(self) -> int:
        """Roughly the multiply-adds of one forward step."""
        places = 10 if self.blueprint.kind == "convolution" else 1  # it uses weights many times
        return self.weights * self.regimen.batch_size * places


def plan_networks(encoded: Encoded, model: ModelParams, train: TrainParams) -> list[Plan]:
    image = encoded.schema.image
    kinds = model.networks
    if kinds == "auto":
        kinds = ("plain",) if model.hidden == () else ("convolution",) if image else TABLE_NETWORKS
    if "convolution" in kinds and not image:
        raise UserError("model.networks has convolution, which needs images. Take it out.")
    if model.output == "softmax" and not encoded.schema.labels:
        raise UserError("model.output is softmax, but this is a regression. Set it to auto.")
    members = encoded.fold_count if model.ensemble else 1
    rows = max(len(encoded.training_rows(member)) for member in range(members))
    plans = [
        Plan(_blueprint(kind, members, rows, encoded, model), _regimen(kind, rows, encoded, train))
        for kind in kinds
    ]
    _require_room(plans, encoded)
    return plans


def _blueprint(
    kind: NetworkKind, members: int, rows: int, encoded: Encoded, params: ModelParams
) -> Blueprint:
    classes, numbers = len(encoded.schema.labels), encoded.inputs.numbers
    outputs = classes if classes > 2 or params.output == "softmax" else 1
    hidden = params.hidden
    if hidden == "auto":
        hidden = HIDDEN[:1] if kind == "convolution" else HIDDEN
    if kind == "additive":
        hidden = ()
    activation = params.activation
    listed = (activation,) * len(hidden) if isinstance(activation, str) else activation
    dropout = params.dropout
    if dropout == "auto":
        dropout = 0.1 if classes else 0.05

    each = FEATURE_BUDGET // max(numbers.shape[1], 1)
    # With no hidden layer to pay for, the additive network can afford fine bins.
    bins = {
        "bins": min(max(24, rows // 500), 64, each),
        "additive": min(max(8, rows // 200), 128, 2 * each),
    }.get(kind, 0)
    original = numbers[: len(encoded.positions)]
    sample = original[:: 1 + len(original) // SAMPLE_ROWS]
    edges = [bin_edges(column, bins) for column in sample.T] if bins > 1 else []
    embedded = kind in ("periodic", "plain") or not encoded.inputs.rates.size  # else rates suffice
    prior = log_prior(encoded.y[encoded.trains], classes, outputs)
    return Blueprint(
        kind=kind,
        members=members,
        widths=encoded.inputs.widths,
        vectors=sum(encoded.encoder.vectors) if embedded else 0,
        image=encoded.schema.image,
        bins=[own.tolist() for own in edges],
        bin_centres=bin_centres(sample, edges),
        waves=min(WAVES, each) if kind == "periodic" and numbers.shape[1] else 0,
        hidden=hidden,
        activations=listed[: len(hidden)],
        dropout=dropout,
        input_dropout=dropout if classes and kind in ("bins", "periodic") else 0,
        outputs=outputs,
        prior=(prior * (kind != "plain")).tolist(),
        initializer=params.initializer,
        bias_initializer=params.bias_initializer,
    )


def _regimen(kind: NetworkKind, rows: int, encoded: Encoded, params: TrainParams) -> Regimen:
    most = 256 if rows < 20_000 or kind == "convolution" else 512 if rows < 200_000 else 1024
    pace = 600 if kind == "convolution" else 2700
    auto = {
        "batch_size": 8 * math.ceil(rows / math.ceil(rows / most) / 8),  # no batch is very short
        "epochs": min(100, max(2, round(pace / math.sqrt(rows)))),  # steps grow as the root of rows
        **_pulls(kind, rows, params),
    }
    values: dict[str, Any] = {
        key: auto.get(key, value) if value == "auto" else value for key, value in params
    }
    batch = values["batch_size"]
    values["batch_size"] = rows if batch == "all" else min(batch, rows)

    validated = encoded.fold_count > 1
    if params.patience == "auto":
        values["patience"] = max(3, round(0.3 * values["epochs"])) if validated else None
    elif params.patience and not validated:
        raise UserError("train.patience needs validation, but split.folds is 1. Set it to null.")
    return Regimen(**values)


def _pulls(kind: NetworkKind, rows: int, params: TrainParams) -> dict[str, float]:
    """These are set against steps of unit size, and would swamp the small steps of plain SGD."""
    if params.optimizer == "sgd":
        return {"weight_decay": 0, "sparsity": 0}
    if kind == "additive":  # its weights are its curves, which more rows pin down without help
        return {"weight_decay": 0.02, "sparsity": min(0.15, 300 / rows)}
    return {"weight_decay": 0.15, "sparsity": 0.05 if kind in ("bins", "periodic") else 0}


def _require_room(plans: list[Plan], encoded: Encoded) -> None:
    """Weights are held about eight times over: their mean, best, gradients and momenta."""
    floats = sum(
        8 * plan.weights
        + 3 * plan.blueprint.members * plan.regimen.batch_size * sum(plan.widths)
        + 8 * len(encoded.positions) * plan.blueprint.outputs
        for plan in plans
    )
    size = 4 * floats + sum(part.nbytes for part in encoded.inputs)
    require_memory(size, "Training", "Make model.hidden or train.batch_size smaller.")
