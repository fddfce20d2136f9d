"""What the searches share: how well the target agrees between rows, and where rows lie."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd

from foldwise.data.schema import WEIGHT, Column, Dataset
from foldwise.errors import UserError
from foldwise.tasks import Task

# Rows must agree where chance would have at least this many disagree, or it proves nothing.
FEWEST_DISAGREEMENTS = 8
SAMPLED_ROWS = 3000
PROBES = 400  # rows whose neighbours are looked up
DIMENSIONS = (16, 10)  # of the space that neighbours are looked up in: for few rows, and for many
MOST_COLUMNS = 200  # that place a row in that space
_QUANTILES = np.linspace(0, 1, 9)
PERIOD = r"^((?:19|20)\d\d)(?:[- /]?[QWHM]|[-/])(\d\d?)$"  # such as 2015Q1 or 2020-W05


@dataclass(frozen=True)
class Agreement:
    """Measures how well the target agrees between rows: 0 for chance, and 1 for always."""

    y: np.ndarray  # [rows]: class positions, or ranks among the distinct values
    task: Task

    @classmethod
    def of(cls, dataset: Dataset, rows: np.ndarray) -> "Agreement":
        return cls(np.unique(dataset.y[rows], return_inverse=True)[1], dataset.schema.task)

    def __getitem__(self, rows: np.ndarray) -> "Agreement":
        return Agreement(self.y[rows], self.task)

    @cached_property
    def variety(self) -> float:
        """The chance that two random rows differ."""
        return 1 - np.square(np.bincount(self.y) / len(self.y)).sum()

    def within(self, groups: np.ndarray) -> float:
        """Among rows of the same group: the intraclass correlation."""
        pairs = len(groups) - np.count_nonzero(np.bincount(groups))
        if self.variety * pairs < FEWEST_DISAGREEMENTS:
            return 0.0
        return 1 - self.task.scatter(self.y, groups) / pairs / self._overall_spread

    def between(self, first: np.ndarray, second: np.ndarray) -> float:
        """Between pairs of rows."""
        if self.variety * len(first) < FEWEST_DISAGREEMENTS:
            return 0.0
        return 1 - self.task.disagreement(self.y[first], self.y[second]) / self._overall_spread

    @cached_property
    def _overall_spread(self) -> float:
        return self.task.scatter(self.y, np.zeros(len(self.y), int)) / (len(self.y) - 1)


def discrete_columns(dataset: Dataset) -> Iterator[tuple[Column, pd.Series]]:
    for column in dataset.schema.columns:
        values = dataset.table[column.name]
        fractional = values.dtype.kind == "f" and (values[:SAMPLED_ROWS] % 1 > 0).any()
        if not (
            fractional or column.kind in ("boolean", "date", "constant") or column.reason == WEIGHT
        ):
            yield column, values


def codes_of(values: pd.Series) -> np.ndarray:
    codes = pd.factorize(values)[0]
    codes[codes < 0] = codes.max() + 1 + np.arange(np.sum(codes < 0))
    return codes


def is_period(values: pd.Series) -> bool:
    some = values[:200].dropna()
    return values.dtype.kind == "O" and len(some) > 0 and some.astype("str").str.match(PERIOD).all()


def blank_error(dataset: Dataset, key: str, name: str) -> UserError:
    blank = dataset.table[name].isna().to_numpy()
    return UserError(
        f'{key} needs a value in every row, but "{name}" is blank in {blank.sum():,}, first on '
        f"line {dataset.lines[blank][0]}. Fill them in, or set data.incomplete_rows to drop."
    )


def points_of(rows: pd.DataFrame) -> np.ndarray:
    """[rows, few] a random projection of the numbers' ranks, and of a vector for each level."""
    rng, size = np.random.default_rng(0), DIMENSIONS[len(rows) > 20 * SAMPLED_ROWS]
    points = np.zeros((size, len(rows)), np.float32)
    axes = np.linalg.qr(rng.standard_normal((max(rows.shape[1], size), size)))[0]
    for (_, values), axis in zip(rows.items(), axes.astype(np.float32), strict=False):
        if values.dtype.kind in "iufM" and values.notna().any():
            numbers = values.to_numpy().astype(float)
            numbers[values.isna()] = numbers[values.notna()].min()
            knots = np.unique(np.quantile(numbers[:: 1 + len(rows) // SAMPLED_ROWS], _QUANTILES))
            ranks = np.interp(numbers, knots, np.linspace(0, 1, len(knots))).astype(np.float32)
            points += axis[:, None] * ranks
        else:
            codes, levels = pd.factorize(values, use_na_sentinel=False)
            vectors = rng.standard_normal((size, len(levels)), np.float32)
            points += (0.1 * np.linalg.norm(axis) * vectors)[:, codes]
    return points.T
