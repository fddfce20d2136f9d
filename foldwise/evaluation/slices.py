"""Test metrics by the values of the columns that the user names."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from foldwise.errors import UserError, did_you_mean
from foldwise.evaluation.cells import MISSING, as_text
from foldwise.params.decision import EvaluateParams
from foldwise.scoring.intervals import Interval, intervals
from foldwise.scoring.outcome import Scored
from foldwise.scoring.selection import select
from foldwise.scoring.task import Task
from foldwise.tables.schema import Schema

MOST_VALUES = 12  # beyond which numbers and dates are binned, and rarer categories are pooled
BINS = 5


@dataclass(frozen=True)
class Slice:
    name: str
    rows: int
    metrics: dict[str, float]
    intervals: dict[str, Interval]


def check_slices(schema: Schema, params: EvaluateParams) -> None:
    """Refuse a slice that is not a column. It needs no model, so it can come before training."""
    known = [*(column.name for column in schema.columns), schema.target]
    for name in params.slices:
        if name not in known:
            raise UserError(
                f'evaluate.slices names "{name}", but the table has no such column.'
                f"{did_you_mean(name, known)}"
            )


def slices(column: pd.Series, test: Scored, task: Task) -> list[Slice]:
    """`column` is a whole column of the table. Each test row is in exactly one of the slices."""
    values = column.iloc[test.rows]
    masks = [*_masks(values), (MISSING, values.isna().to_numpy())]
    parts = [(name, select(test, mask)) for name, mask in masks if mask.any()]
    return [
        Slice(name, len(part.y), task.metrics(part.y, part.predictions), intervals(task, part))
        for name, part in parts
    ]


def _masks(values: pd.Series) -> list[tuple[str, np.ndarray]]:
    codes, distinct = pd.factorize(values, sort=True)  # missing values get -1
    if len(distinct) <= MOST_VALUES:
        return [(as_text(value), codes == code) for code, value in enumerate(distinct)]

    present = codes[codes >= 0]
    if pd.api.types.is_numeric_dtype(values) or pd.api.types.is_datetime64_any_dtype(values):
        ends = np.unique(np.quantile(present, np.arange(1, BINS + 1) / BINS, method="lower"))
        return [
            (_range(distinct[start], distinct[end]), (start <= codes) & (codes <= end))
            for start, end in zip([0, *ends[:-1] + 1], ends, strict=True)
        ]

    common = np.argsort(-np.bincount(present), kind="stable")[: MOST_VALUES - 1]
    return [
        *((as_text(distinct[code]), codes == code) for code in common),
        (f"({len(distinct) - len(common):,} rarer values)", (codes >= 0) & ~np.isin(codes, common)),
    ]


def _range(first: object, last: object) -> str:
    return as_text(first) if first == last else f"{as_text(first)} to {as_text(last)}"
