"""NumPy .npz files: x and y, or x_train, y_train, x_test and y_test."""

from dataclasses import dataclass
from typing import IO

import numpy as np
import pandas as pd

from foldwise.errors import UserError, quoted
from foldwise.tables import limits

TARGET = "label"
TARGET_NAMES = (TARGET, "y", "y_train")


@dataclass(frozen=True)
class Arrays:
    train: pd.DataFrame | None
    test: pd.DataFrame | None
    image: tuple[int, int, int] | None  # height, width, channels


def read_arrays(file: IO[bytes]) -> Arrays:
    """The arrays as tables, indexed from 1. Images become one column per pixel, row by row."""
    try:
        with np.load(file) as archive:
            arrays = {name.lower(): archive[name] for name in archive.files}
    except ValueError as error:
        raise UserError(f"Its arrays must hold plain numbers or text ({error}).") from error
    endings = [ending for ending in ("_train", "", "_test") if f"x{ending}" in arrays]
    if not endings:
        raise UserError(
            f"It holds the arrays {quoted(arrays)}. "
            "Name them x and y, or x_train, y_train, x_test and y_test."
        )
    tables = {end: _table(arrays[f"x{end}"], arrays.get(f"y{end}"), end) for end in endings}
    shapes = {arrays[f"x{ending}"].shape[1:] for ending in endings}
    if len(shapes) > 1:
        raise UserError(f"Its examples differ in shape: {quoted(sorted(shapes))}. Make them alike.")
    shape = shapes.pop()
    image = (shape[0], shape[1], shape[2] if len(shape) == 3 else 1) if len(shape) > 1 else None
    return Arrays(tables.get("_train", tables.get("")), tables.get("_test"), image)


def _table(x: np.ndarray, y: np.ndarray | None, ending: str) -> pd.DataFrame:
    if not 1 <= x.ndim <= 4 or not x.size or x.dtype.kind not in "biufU":
        raise UserError(
            f"x{ending} is {x.dtype} of shape {x.shape}. It must hold numbers, as (rows, columns), "
            "(rows, height, width) or (rows, height, width, channels)."
        )
    flat = x.reshape(len(x), -1)
    limits.check_columns(flat.shape[1])
    stem = "pixel" if x.ndim > 2 else "column"
    names = [f"{stem}_{number}" for number in range(1, flat.shape[1] + 1)]
    table = pd.DataFrame(flat, pd.RangeIndex(1, len(x) + 1), names)
    if y is not None:
        if y.shape not in ((len(x),), (len(x), 1)):
            raise UserError(
                f"y{ending} has shape {y.shape}, but needs one label for each of the "
                f"{len(x):,} rows of x{ending}."
            )
        table[TARGET] = y.ravel()
    return table
