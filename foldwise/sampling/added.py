"""What augmenting did to the training rows."""

from dataclasses import dataclass
from pathlib import Path
from typing import Self

import numpy as np
import pandas as pd


@dataclass(frozen=True)
class Augmented:
    inputs: pd.DataFrame  # the added rows' input columns
    y: np.ndarray  # [added]
    folds: np.ndarray  # [added] the fold of the rows that each came from
    resting: np.ndarray  # positions in the table of rows that are validated on but not trained on

    def write(self, folder: Path) -> None:
        folder.mkdir(parents=True, exist_ok=True)
        self.inputs.to_parquet(folder / "added.parquet", index=False)
        np.savez(folder / "rows.npz", y=self.y, folds=self.folds, resting=self.resting)

    @classmethod
    def read(cls, folder: Path) -> Self:
        with np.load(folder / "rows.npz") as rows:
            return cls(pd.read_parquet(folder / "added.parquet"), **rows)
