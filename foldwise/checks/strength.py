"""How much of the target one column gives away by itself.

Rows that are alike in the column are put side by side. The strength is the share of the target's
disagreement between random rows that is gone between those neighbours: 0 for a useless column,
1 for a copy of the target. It estimates R² for a number and the Brier skill for classes, and no
row is ever compared with itself.
"""

import math
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
import pandas as pd

# Neighbours must agree where chance would have at least this many pairs disagree.
FEWEST_DISAGREEMENTS = 8
CALENDAR = {
    "weekday": "day_of_week",
    "month": "month",
    "year": "year",
    "day of the month": "day",
    "hour": "hour",
}


@dataclass(frozen=True)
class Target:
    y: np.ndarray  # [rows], in random order: class positions, or ranks among the distinct values
    classes: int  # 0 for regression

    def __getitem__(self, rows: np.ndarray) -> "Target":
        return Target(self.y[rows], self.classes)

    def agreement(self, first: np.ndarray, second: np.ndarray) -> float:
        """How far the pairs of rows agree, from 0 (as by chance) to 1."""
        differ = 1 - np.square(np.bincount(self.y) / len(self.y)).sum()
        if differ * len(first) < FEWEST_DISAGREEMENTS:
            return 0.0
        if self.classes:
            return 1 - np.mean(self.y[first] != self.y[second]) / differ
        return 1 - np.mean(np.square(self.y[first] - self.y[second])) / (2 * self.y.var())


def strength(values: pd.Series, target: Target) -> tuple[float, str]:
    """The column's strength, and through which aspect of it. Rows are in the target's order."""
    scores = [(round(float(score), 3), aspect) for score, aspect in _aspects(values, target)]
    return max([(0.0, "its value"), *scores], key=lambda scored: scored[0])


def _aspects(values: pd.Series, target: Target) -> Iterator[tuple[float, str]]:
    missing = values.isna().to_numpy()
    if missing.any():
        yield _by_level(missing.astype(int), target), "whether it is missing"
    if values.dtype.kind == "M":
        for aspect, part in CALENDAR.items():
            yield _by_level(_codes(getattr(values.dt, part)), target), f"its {aspect}"
    ordered = values.dtype.kind in "iufM"
    codes = _codes(values, ordered)
    yield _by_level(codes, target), "its value"
    if ordered:
        yield _by_order(codes, target), "its value"


def _codes(values: pd.Series, ordered: bool = False) -> np.ndarray:
    if ordered:
        return np.unique(values.to_numpy(), return_inverse=True)[1]
    return pd.factorize(values, use_na_sentinel=False)[0]


def _by_level(codes: np.ndarray, target: Target) -> float:
    """Among rows with the same value.

    Only the commonest values are told apart and the rest count as one, or else the name of a
    customer with several rows would seem to give away whatever is true of that customer.
    """
    counts = np.bincount(codes)
    most = max(math.isqrt(len(codes)), 2 * target.classes)
    repeated = np.flatnonzero(counts > 1)
    common = repeated[np.argsort(-counts[repeated], kind="stable")[:most]]
    level = np.zeros(len(counts), np.uint16)
    level[common] = np.arange(1, len(common) + 1)
    levels = level[codes]
    order = np.argsort(levels, kind="stable")
    same = levels[order[:-1]] == levels[order[1:]]
    return target.agreement(order[:-1][same], order[1:][same])


def _by_order(codes: np.ndarray, target: Target) -> float:
    """Among rows with adjacent values. For the same reason, a rare value counts only once."""
    counts = np.bincount(codes)
    kept = counts[codes] > math.isqrt(len(codes))
    one_of_each = np.empty(len(counts), int)
    one_of_each[codes] = np.arange(len(codes))
    kept[one_of_each] = True
    narrow = codes[kept].astype(np.min_scalar_type(len(counts)))  # sorts several times faster
    order = np.argsort(narrow, kind="stable")
    return target[kept].agreement(order[:-1], order[1:])
