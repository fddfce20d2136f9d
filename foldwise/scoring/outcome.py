"""What a training leaves behind for evaluation and comparison."""

from dataclasses import dataclass, fields
from pathlib import Path
from typing import Self

import numpy as np

from foldwise.stored import Frozen


class Curve(Frozen):
    """One network's learning curve."""

    network: str
    weight: float  # its share in the blend
    kept_epoch: int  # counted from 1
    # A value per epoch: `train_loss`, `train_accuracy`, `cv_loss`, `cv_accuracy`, as they apply.
    values: dict[str, list[float]]


@dataclass(frozen=True)
class Scored:
    """Predictions for rows that the network which made them was not trained on."""

    rows: np.ndarray  # [n] positions in the table
    y: np.ndarray  # [n] as in Dataset.y
    predictions: np.ndarray  # [n, classes] probabilities, or [n, 1] values
    folds: np.ndarray  # [n] the fold of each row; -1 in the test set
    groups: np.ndarray  # [n] rows that are not independent (copies, one group) share a number

    def write(self, path: Path) -> None:
        np.savez(path, **{field.name: getattr(self, field.name) for field in fields(self)})

    @classmethod
    def read(cls, path: Path) -> Self:
        with np.load(path) as arrays:
            return cls(**arrays)
