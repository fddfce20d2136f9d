"""How much of the target one column gives away by itself.

The strength is the share of the target's disagreement between random rows that is gone between
rows that are alike in the column: 0 for a useless column, 1 for a copy of the target. It estimates
R² for a number and the Brier skill for classes. No row is ever compared with itself.
"""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd

# Rows must agree where chance would have at least this many disagree, or it proves nothing.
FEWEST_DISAGREEMENTS = 8
SHARP = 0.8  # below this, single neighbours are a noisier measure than bands of values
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

    @cached_property
    def variety(self) -> float:
        """The chance that two random rows differ."""
        return 1 - np.square(np.bincount(self.y) / len(self.y)).sum()

    def within(self, groups: np.ndarray) -> float:
        """The agreement among rows of the same group."""
        pairs = len(groups) - np.count_nonzero(np.bincount(groups))
        if self.variety * pairs < FEWEST_DISAGREEMENTS:
            return 0.0
        return 1 - self._spread(groups) / pairs / self._overall_spread

    def along(self, order: np.ndarray) -> float:
        """The agreement between each row and the next in this order."""
        if self.variety * (len(order) - 1) < FEWEST_DISAGREEMENTS:
            return 0.0
        steps = np.diff(self.y[order])
        spread = np.mean(steps != 0) if self.classes else np.mean(np.square(steps)) / 2
        return 1 - spread / self._overall_spread

    @cached_property
    def _overall_spread(self) -> float:
        return self._spread(np.zeros(len(self.y), int)) / (len(self.y) - 1)

    def _spread(self, groups: np.ndarray) -> float:
        """The sum of squares around each group's mean; classes count as one-hot vectors."""
        sizes = np.maximum(np.bincount(groups), 1)
        if not self.classes:
            return np.square(self.y - (np.bincount(groups, self.y) / sizes)[groups]).sum()
        counts = np.bincount(groups * self.classes + self.y, minlength=len(sizes) * self.classes)
        return len(groups) - (np.square(counts).reshape(len(sizes), -1).sum(axis=1) / sizes).sum()


def strength(values: pd.Series, target: Target) -> tuple[float, str]:
    """The column's strength, and through which aspect of it. Rows are in the target's order."""
    scores = [(round(float(score), 3), aspect) for score, aspect in _aspects(values, target)]
    score, aspect = max([(0.0, "its value"), *scores], key=lambda scored: scored[0])
    present = values.notna().to_numpy()
    if score > SHARP / 2 and 0.5 <= present.mean() < 1:  # a copy of the target with gaps in it
        partial, through = strength(values[present], target[present])
        if partial >= max(SHARP, score + 0.01):
            return partial, f"where it is present, {through}"
    return score, aspect


def _aspects(values: pd.Series, target: Target) -> Iterator[tuple[float, str]]:
    missing = values.isna().to_numpy()
    if missing.any():
        yield target.within(missing.astype(int)), "whether it is missing"
    if values.dtype.kind == "M":
        for aspect, part in CALENDAR.items():
            yield _by_value(_codes(getattr(values.dt, part)), target), f"its {aspect}"
    if values.dtype.kind in "iufM":
        codes = np.unique(values.to_numpy(), return_inverse=True)[1]
        yield _by_order(codes, target), "its value"
    else:
        codes = _codes(values)
    yield _by_value(codes, target), "its value"


def _codes(values: pd.Series) -> np.ndarray:
    return pd.factorize(values, use_na_sentinel=False)[0]


def _by_value(codes: np.ndarray, target: Target) -> float:
    """Among rows with the same value.

    Only the commonest values are told apart and the rest count as one, or else the name of a
    customer with several rows would seem to give away whatever is true of that customer.
    """
    counts = np.bincount(codes)
    most = max(math.isqrt(len(codes)), 2 * target.classes)
    repeated = np.flatnonzero(counts > 1)
    common = repeated[np.argsort(-counts[repeated], kind="stable")[:most]]
    group = np.zeros(len(counts), int)
    group[common] = np.arange(1, len(common) + 1)
    return target.within(group[codes])


def _by_order(codes: np.ndarray, target: Target) -> float:
    """Among rows with near values: in a few bands, and side by side to catch a sharp cut.

    Side by side, a rare value counts only once, for the same reason as above.
    """
    counts = np.bincount(codes)
    bands = round(len(codes) ** (1 / 3))
    banded = target.within(((counts.cumsum() - counts) * bands // len(codes))[codes])

    kept = counts[codes] > math.isqrt(len(codes))
    one_of_each = np.empty(len(counts), int)
    one_of_each[codes] = np.arange(len(codes))
    kept[one_of_each] = True
    narrow = codes[kept].astype(np.min_scalar_type(len(counts)))  # sorts several times faster
    sharp = target[kept].along(np.argsort(narrow, kind="stable"))
    return max(banded, sharp) if sharp >= SHARP else banded
