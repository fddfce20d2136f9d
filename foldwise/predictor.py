"""The saved model: raw rows in, predictions out. Every prediction takes this one path."""

from dataclasses import dataclass
from pathlib import Path
from typing import Self

import numpy as np
import pandas as pd

from foldwise.checks.drift import Profile
from foldwise.errors import UserError
from foldwise.features.encoder import CHUNK_CELLS, Encoder
from foldwise.features.inputs import Inputs
from foldwise.features.rates import Rates
from foldwise.network.blueprint import Blueprint
from foldwise.network.ensemble import Ensemble
from foldwise.network.model import Network
from foldwise.scoring.blending import Blend
from foldwise.scoring.task import Task
from foldwise.stored import Record
from foldwise.tables.conform import conform
from foldwise.tables.schema import Schema


class Design(Record):
    task: Task
    blend: Blend
    networks: tuple[Blueprint, ...]


@dataclass(frozen=True)
class Model:
    schema: Schema
    encoder: Encoder
    rates: Rates
    ensemble: Ensemble
    task: Task
    profile: Profile

    def predict(self, rows: pd.DataFrame) -> pd.Series:
        """The label, as the training data wrote it, or the value, for each row."""
        return self.answers(rows)["prediction"]

    def predict_proba(self, rows: pd.DataFrame) -> pd.DataFrame:
        """A column of probabilities for each label."""
        if not self.schema.labels:
            raise UserError(f'"{self.schema.target}" is a number, with no classes. Use predict.')
        return pd.DataFrame(self.outputs(rows), rows.index, self.schema.label_values)

    def answers(self, rows: pd.DataFrame) -> pd.DataFrame:
        """`prediction`, and `probability_LABEL` for each label."""
        return self.as_table(self.outputs(rows), rows.index)

    def outputs(self, rows: pd.DataFrame) -> np.ndarray:
        """Probabilities [rows, classes], or values [rows, 1]."""
        return self.outputs_of_typed(self._typed(rows))

    def inputs(self, rows: pd.DataFrame) -> Inputs:
        """The arrays that the network, or its ONNX copy, takes."""
        return self.encoder.apply(self._typed(rows), self.rates)

    def outputs_of_typed(self, typed: pd.DataFrame) -> np.ndarray:
        step = 1 + CHUNK_CELLS // typed.shape[1]
        chunks = (typed.iloc[start : start + step] for start in range(0, max(len(typed), 1), step))
        return np.concatenate(
            [self.ensemble.run(self.encoder.apply(c, self.rates)) for c in chunks]
        )

    def as_table(self, outputs: np.ndarray, index: pd.Index | None = None) -> pd.DataFrame:
        labels, decided = self.schema.labels, self.task.decide(outputs)
        columns = {f"probability_{label}": outputs[:, i] for i, label in enumerate(labels)}
        prediction = self.schema.label_values[decided] if labels else decided
        return pd.DataFrame({"prediction": prediction, **columns}, index)

    def _typed(self, rows: pd.DataFrame) -> pd.DataFrame:
        if not isinstance(rows, pd.DataFrame):
            raise UserError(f"The rows must be a pandas DataFrame, not a {type(rows).__name__}.")
        return conform(rows, self.schema)

    def write(self, folder: Path) -> None:
        networks = self.ensemble.networks
        blueprints = tuple(network.blueprint for network in networks)
        Design(task=self.task, blend=self.ensemble.blend, networks=blueprints).write(
            folder / "model.json"
        )
        self.schema.write(folder / "schema.json")
        self.encoder.write(folder / "encoder.json")
        self.profile.write(folder / "profile.json")
        self.rates.write(folder / "rates.npz")
        weights = {name: v.numpy() for network in networks for name, v in network.named_weights()}
        np.savez(folder / "weights.npz", **weights)

    @classmethod
    def read(cls, folder: Path) -> Self:
        design = Design.read(folder / "model.json")
        networks = [Network(blueprint) for blueprint in design.networks]
        with np.load(folder / "weights.npz") as weights:
            for network in networks:
                for name, variable in network.named_weights():
                    variable.assign(weights[name])
        return cls(
            Schema.read(folder / "schema.json"),
            Encoder.read(folder / "encoder.json"),
            Rates.read(folder / "rates.npz"),
            Ensemble(networks, design.blend),
            design.task,
            Profile.read(folder / "profile.json"),
        )
