"""Each row's place: the test set, or one of the folds."""

from dataclasses import dataclass
from pathlib import Path
from typing import Self

import numpy as np

from foldwise.stored import Record

TEST = -1
LEFT_OUT = -2  # would be a training row, but is tied to a test row


class Notes(Record):
    sentences: tuple[str, ...]


@dataclass(frozen=True)
class Split:
    folds: np.ndarray  # [rows] a fold from 0, TEST or LEFT_OUT
    groups: np.ndarray  # [rows] rows that must not be parted share a number
    notes: tuple[str, ...]  # how the rows were placed, for the user

    @property
    def training(self) -> np.ndarray:
        return np.flatnonzero(self.folds >= 0)

    @property
    def test(self) -> np.ndarray:
        return np.flatnonzero(self.folds == TEST)

    def write(self, folder: Path) -> None:
        Notes(sentences=self.notes).write(folder / "notes.json")
        np.savez(folder / "places.npz", folds=self.folds, groups=self.groups)

    @classmethod
    def read(cls, folder: Path) -> Self:
        with np.load(folder / "places.npz") as places:
            return cls(**places, notes=Notes.read(folder / "notes.json").sentences)
