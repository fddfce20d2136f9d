"""All that is known of rows beside their inputs, and the predictions made for them."""

from dataclasses import dataclass, replace
from pathlib import Path
from typing import Self

import numpy as np

from foldwise.storage import read_arrays, write_arrays


@dataclass(frozen=True)
class Rows:
    """Each array is [n]."""

    positions: np.ndarray  # in the table
    y: np.ndarray  # positions in the labels (int32), or the target's values (float64)
    folds: np.ndarray  # negative outside training
    groups: np.ndarray  # rows that are not independent (copies, an entity, a period) share a number
    weights: np.ndarray | None = None  # sample weights, about 1 on average
    times: np.ndarray | None = None  # under a time split, when each row is

    def __len__(self) -> int:
        return len(self.y)

    def __getitem__(self, which: np.ndarray | slice) -> Self:
        return replace(self, **{k: v[which] for k, v in vars(self).items() if v is not None})

    @property
    def weights_or_ones(self) -> np.ndarray:
        return np.ones(len(self)) if self.weights is None else self.weights

    def mean(self, values: np.ndarray) -> float:
        return float(np.average(values, weights=self.weights))

    def joined(self, other: Self) -> Self:
        both = ((k, v, getattr(other, k)) for k, v in vars(self).items() if v is not None)
        return replace(self, **{name: np.concatenate(parts) for name, *parts in both})

    def scored(self, predictions: np.ndarray) -> "Scored":
        return Scored(**vars(self) | {"predictions": predictions})

    def write(self, path: Path) -> None:
        write_arrays(path, vars(self))

    @classmethod
    def read(cls, path: Path) -> Self:
        arrays = read_arrays(path)
        if "rows" in arrays:  # format 1
            arrays["positions"] = arrays.pop("rows")
        return cls(**arrays)


@dataclass(frozen=True, kw_only=True)
class Scored(Rows):
    """Rows with the predictions of a model, or of members, that did not train on them."""

    predictions: np.ndarray  # [n, classes] probabilities, or [n, 1] values
