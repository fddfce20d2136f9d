"""The data report: how the table was read, what it holds, and what the checks found."""

from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from foldwise.checks.distributions import brief, distribution, shown_classes
from foldwise.errors import counted
from foldwise.reports.page import write_page
from foldwise.tables.dataset import Dataset
from foldwise.tables.schema import Column

if TYPE_CHECKING:
    from foldwise.checks.validation import Validation

MOST_CHARTS = 24
MOST_CORRELATED = 16
MOST_PICTURES = 20
PICTURE_SIDE = 32
SHADES = 12
CHARTED_ROWS = 200_000  # a sample this large draws the same as the whole
CORRELATED_ROWS = 20_000


@dataclass(frozen=True)
class Reading:
    """One line of the table of columns."""

    column: Column
    missing: int
    values: str


def write_data_report(dataset: Dataset, validation: "Validation", path: Path) -> None:
    """Wide tables get charts for their strongest columns; images get one picture per class."""
    schema, table = dataset.schema, dataset.table
    rows = _sample(len(table), CHARTED_ROWS)
    y = dataset.y[rows]
    classes = shown_classes(y, schema.labels)
    strongest = [] if schema.image else [signal.column for signal in validation.signals]
    charted = {name: table[name].take(rows) for name in strongest[:MOST_CHARTS]}
    write_page(
        "data.html",
        path,
        source=dataset.source,
        schema=schema,
        rows=len(table),
        validation=validation,
        missing=sum(int(table[column.name].isna().sum()) for column in schema.inputs),
        readings=[_reading(c, table[c.name]) for c in schema.columns if not schema.image],
        strengths={signal.column: signal.strength for signal in validation.signals},
        class_counts=_class_counts(dataset),
        classes=classes.names,
        target=None if schema.labels else distribution(pd.Series(y), y, classes),
        charts={n: distribution(v, y, classes) for n, v in charted.items() if v.notna().any()},
        charted_rows=len(rows),
        correlations=_correlations(dataset, strongest),
        pictures=_pictures(dataset),
        shades=SHADES,
        brief=brief,
        counted=counted,
    )


def _sample(rows: int, most: int) -> np.ndarray:
    return np.sort(np.random.default_rng(0).choice(rows, min(rows, most), replace=False))


def _reading(column: Column, values: pd.Series) -> Reading:
    missing = int(values.isna().sum())
    if missing == len(values):
        summary = "none"
    elif column.kind in ("number", "date"):
        summary = f"{brief(values.min())} to {brief(values.max())}"
        summary += f", mean {brief(values.mean())}" if column.kind == "number" else ""
    else:
        distinct = values.dropna().unique()
        examples = ", ".join(str(value)[:24] for value in distinct[:3])
        summary = f"{len(distinct):,} distinct: {examples}" + ", …" * (len(distinct) > 3)
    return Reading(column, missing, summary)


def _class_counts(dataset: Dataset) -> list[tuple[str, int, int]]:
    """Each class with its rows in all, and those of them in a given test file."""
    labels = dataset.schema.labels
    if not labels:
        return []
    tested = dataset.y[len(dataset.y) - dataset.source.test_rows :]
    counts = (np.bincount(y, minlength=len(labels)).tolist() for y in (dataset.y, tested))
    return list(zip(labels, *counts, strict=True))


def _correlations(dataset: Dataset, strongest: list[str]) -> pd.DataFrame:
    """Rank correlations among the strongest numeric inputs, and the target if it has an order."""
    table, schema = dataset.table, dataset.schema
    rows = _sample(len(table), CORRELATED_ROWS)
    names = [name for name in strongest if table[name].dtype.kind in "biuf"][:MOST_CORRELATED]
    numbers = table[names].take(rows).astype(float)
    if len(schema.labels) <= 2:
        name = f"{schema.target} = {schema.labels[-1]}" if schema.labels else schema.target
        numbers.insert(0, name, dataset.y[rows], allow_duplicates=True)
    return numbers.rank().corr().fillna(0)


def _pictures(dataset: Dataset) -> dict[str, np.ndarray]:
    """The average image of each class, as [height, width] shades of grey from 0 to SHADES."""
    schema = dataset.schema
    if not schema.image or np.prod(schema.image) != len(schema.columns):
        return {}
    rows = _sample(len(dataset.y), max(5_000_000 // len(schema.columns), 100))
    pixels = dataset.table.take(rows)[[c.name for c in schema.columns]].astype("float32")
    groups = dataset.y[rows] if schema.labels else np.zeros(len(rows), int)
    means = pixels.groupby(groups).mean().head(MOST_PICTURES).fillna(0)
    stride = -(-max(schema.image[:2]) // PICTURE_SIDE)
    images = means.to_numpy().reshape(-1, *schema.image).mean(axis=3)[:, ::stride, ::stride]
    shades = np.rint(SHADES * (images - images.min()) / (np.ptp(images) or 1)).astype(int)
    names = [(schema.labels or ("all rows",))[group] for group in means.index]
    return dict(zip(names, shades, strict=True))
