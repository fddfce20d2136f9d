"""The arrays that a network takes."""

from typing import Any, NamedTuple

import numpy as np


class Inputs(NamedTuple):
    """NumPy arrays or tensors. Inside a network each has a leading axis of members."""

    numbers: Any  # [rows, n] float32: scaled numbers, parts of dates, label-encoded categories
    flags: Any  # [rows, f] uint8: one-hot categories, booleans, words, blanks
    codes: Any  # [rows, c] int32: rows of the embedding table, for categories with many levels
    rates: Any  # [rows, r] float32: how the target went with those categories

    @property
    def widths(self) -> tuple[int, ...]:
        return tuple(part.shape[-1] for part in self)

    def matrix(self) -> np.ndarray:
        """All but the codes, side by side, for models that are not networks."""
        return np.hstack([self.numbers, self.flags, self.rates], dtype=np.float32)
