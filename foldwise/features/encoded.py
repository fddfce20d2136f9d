"""The training rows as arrays, with the encoder that made them."""

from dataclasses import dataclass
from pathlib import Path
from typing import Self

import numpy as np
import pandas as pd

from foldwise.features.encoder import CHUNK_CELLS, Encoder
from foldwise.features.inputs import Inputs
from foldwise.features.rates import Rates, fit_rates, rate_targets
from foldwise.memory import require_memory
from foldwise.params.preparation import EncodeParams
from foldwise.sampling.added import Augmented
from foldwise.sampling.places import Split
from foldwise.tables.dataset import Dataset
from foldwise.tables.schema import Schema


@dataclass(frozen=True)
class Encoded:
    """The original training rows, then the added ones. There are no test rows here."""

    schema: Schema
    encoder: Encoder
    rates: Rates
    inputs: Inputs  # `rates` is [folds, rows, r]: each member has its own
    y: np.ndarray  # [rows]
    folds: np.ndarray  # [rows]
    trains: np.ndarray  # [rows] False for rows that undersampling rests
    positions: np.ndarray  # [original rows] where each is in the table
    groups: np.ndarray  # [original rows]

    @property
    def fold_count(self) -> int:
        return int(self.folds.max()) + 1

    @property
    def original_y(self) -> np.ndarray:
        return self.y[: len(self.positions)]

    @property
    def original_inputs(self) -> Inputs:
        """Each row has the rates that its own fold's member is validated with."""
        count = len(self.positions)
        rates = self.inputs.rates[self.folds[:count], np.arange(count)]
        return Inputs(*(part[:count] for part in self.inputs))._replace(rates=rates)

    def training_rows(self, member: int) -> np.ndarray:
        return np.flatnonzero(self.trains & ((self.folds != member) | (self.fold_count == 1)))

    def validation_rows(self, member: int) -> np.ndarray:
        """The original rows of the member's own fold; none if there is only one fold."""
        return np.flatnonzero((self.folds[: len(self.positions)] == member) & (self.fold_count > 1))

    def write(self, folder: Path) -> None:
        self.schema.write(folder / "schema.json")
        self.encoder.write(folder / "encoder.json")
        self.rates.write(folder / "rates.npz")
        np.savez(folder / "inputs.npz", **self.inputs._asdict())
        rows = ("y", "folds", "trains", "positions", "groups")
        np.savez(folder / "rows.npz", **{name: getattr(self, name) for name in rows})

    @classmethod
    def read(cls, folder: Path) -> Self:
        with np.load(folder / "inputs.npz") as inputs, np.load(folder / "rows.npz") as rows:
            return cls(
                Schema.read(folder / "schema.json"),
                Encoder.read(folder / "encoder.json"),
                Rates.read(folder / "rates.npz"),
                Inputs(**inputs),
                **rows,
            )


def encode_rows(dataset: Dataset, split: Split, added: Augmented, params: EncodeParams) -> Encoded:
    schema, positions = dataset.schema, split.training
    original = dataset.table[[column.name for column in schema.inputs]].iloc[positions]
    encoder = Encoder.fit(original, schema, params)
    frames = [original, added.inputs] if len(added.y) else [original]
    folds = np.concatenate([split.folds[positions], added.folds])
    targets = rate_targets(dataset.y[positions], len(schema.labels))

    row_size = sum(part.nbytes for part in encoder.apply(original.iloc[:1], None))
    row_size += 4 * (int(folds.max()) + 1) * len(encoder.vectors) * (1 + targets.shape[1])
    size = 2 * len(folds) * row_size  # training holds a second copy
    require_memory(size, "Encoding", "Use fewer rows or columns, or augment less.")

    codes = np.concatenate([encoder.columns.codes(frame) for frame in frames])
    rates, member_rates = fit_rates(codes, folds, targets, continuous=not schema.labels)
    return Encoded(
        schema,
        encoder,
        rates,
        _encode_in_chunks(encoder, frames)._replace(rates=member_rates),
        y=np.concatenate([dataset.y[positions], added.y]),
        folds=folds,
        trains=np.concatenate([~np.isin(positions, added.resting), np.ones(len(added.y), bool)]),
        positions=positions,
        groups=split.groups[positions],
    )


def _encode_in_chunks(encoder: Encoder, frames: list[pd.DataFrame]) -> Inputs:
    total, step = sum(map(len, frames)), 1 + CHUNK_CELLS // frames[0].shape[1]
    sample = encoder.apply(frames[0].iloc[:1], None)
    whole = Inputs(*(np.empty((total, part.shape[1]), part.dtype) for part in sample))
    done = 0
    for chunk in (frame.iloc[i : i + step] for frame in frames for i in range(0, len(frame), step)):
        for array, part in zip(whole, encoder.apply(chunk, None), strict=True):
            array[done : done + len(chunk)] = part
        done += len(chunk)
    return whole
