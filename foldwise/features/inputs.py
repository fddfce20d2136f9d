"""The arrays that a network takes."""

from typing import Any, NamedTuple


class Inputs(NamedTuple):
    """NumPy arrays or tensors. Inside a network each has a leading axis of members."""

    numbers: Any  # [rows, n] float32: scaled numbers, parts of dates, label-encoded categories
    flags: Any  # [rows, f] uint8: one-hot categories, booleans, words, blanks
    codes: Any  # [rows, c] int32: rows of the embedding table, for categories with many levels
    rates: Any  # [rows, r] float32: how the target went with those categories
