"""The data report: how the table was read, what it holds, and what the checks found."""

from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from foldwise.bootstrap import ratio
from foldwise.data.schema import Dataset
from foldwise.display import cell, commonest
from foldwise.ops import Tensor
from foldwise.reports.charts import PALETTE, SECOND, Chart, picture, render
from foldwise.validation.checks import Validation

MOST_CHARTS = 24
MOST_CORRELATED = 16
MOST_PICTURES = 20
CHARTED_ROWS = 200_000  # a sample this large draws the same as the whole
CORRELATED_ROWS = 20_000
BINS = 24
MOST_VALUES = 8


def data_report(dataset: Dataset, validation: Validation) -> str:
    """Wide tables get charts for their strongest columns; images get one picture per class."""
    schema, table, own = dataset.schema, dataset.table, dataset.own
    rows = _sample(len(table), CHARTED_ROWS)
    y, below = dataset.y[rows], "class mix" if schema.labels else "mean target"
    classes, names = np.zeros(len(y), int), list[str]()
    if schema.labels:
        labels = pd.Series(np.array(schema.labels)[y])
        classes, names = commonest(labels, len(PALETTE), "{:,} other classes")
    strongest = [] if schema.image else list(validation.strengths)
    charted = [table[name].take(rows) for name in strongest[:MOST_CHARTS]]
    return render(
        "data.html",
        dataset=dataset,
        validation=validation,
        missing=table.isna().sum(),
        counts=[pd.Series(part).value_counts() for part in (dataset.y, dataset.y[own:]) if names],
        classes=names,
        below=below,
        target=None if names else _distribution(pd.Series(y), y, classes, ""),
        charts={v.name: _distribution(v, y, classes, below) for v in charted if v.notna().any()},
        charted_rows=len(rows),
        correlations=_correlations(dataset, strongest),
        pictures=_pictures(dataset),
    )


def _sample(rows: int, most: int) -> np.ndarray:
    return np.sort(np.random.default_rng(0).choice(rows, min(rows, most), replace=False))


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


def _pictures(dataset: Dataset) -> dict[str, str]:
    """The average image of each class."""
    schema = dataset.schema
    if not schema.image or np.prod(schema.image) != len(schema.columns):
        return {}
    rows = _sample(len(dataset.y), max(5_000_000 // len(schema.columns), 100))
    pixels = dataset.table.take(rows)[[c.name for c in schema.columns]].astype("float32")
    groups = dataset.y[rows] if schema.labels else np.zeros(len(rows), int)
    means = pixels.groupby(groups).mean().head(MOST_PICTURES).fillna(0)
    names, images = schema.labels or ("all rows",), means.to_numpy().reshape(-1, *schema.image)
    return {names[group]: picture(image) for group, image in zip(means.index, images, strict=True)}


class Distribution(NamedTuple):
    """A column against the target: in bins along an axis if it has a chart, or else by value."""

    counts: np.ndarray  # [bins, classes]; one class for regression
    means: np.ndarray  # [bins] of the target, for regression
    labels: list[str]
    chart: Chart | None


def _distribution(values: pd.Series, y: Tensor, classes: Tensor, below: str) -> Distribution:
    """Of the values that are present. `below` is what a chart shows under its bars, if anything."""
    present, width = values.notna().to_numpy(), classes.max() + 1
    values = values[present]
    ordered = values.dtype.kind in "iufM" and values.nunique() > MOST_VALUES
    bins, labels = _binned(values) if ordered else commonest(values, MOST_VALUES, "{:,} others")
    size = len(labels) - ordered  # bins have one edge more
    counts = np.bincount(bins * width + classes[present], minlength=size * width).reshape(-1, width)
    means = ratio(np.bincount(bins, y[present], size), counts.sum(axis=1))
    if not ordered:
        return Distribution(counts, means, labels, None)

    chart, edges, tops = Chart(str(values.name)), np.array(labels), counts.cumsum(axis=1)
    with chart.drawing("", "", height=1.7) as axes:
        heights, mix = tops / tops.max(), 0.4 * np.nan_to_num(ratio(tops, tops[:, -1:])) - 0.65
        for c in reversed(range(width)):
            axes.stairs(heights[:, c], edges, fill=True, color=PALETTE[c])
            if below == "class mix":
                axes.stairs(mix[:, c], edges, baseline=-0.65, fill=True, color=PALETTE[c])
        if below == "mean target":
            low, high = np.nanmin(means), np.nanmax(means)
            middles, places = (edges[1:] + edges[:-1]) / 2, (means - low) / (high - low or 1)
            axes.plot(middles, 0.35 * places - 0.62, "o", color=SECOND, markersize=3)
            below += f", {cell(low, 4)} to {cell(high, 4)}"
        axes.text(edges[0], -0.18, below)
        axes.set(yticks=[], xlim=edges[[0, -1]], ylim=(-0.68 if below else 0, 1.02))
        if values.dtype.kind == "M":
            days = [str(pd.Timestamp(int(at), unit="s").date()) for at in edges[[3, BINS // 2, -4]]]
            axes.set_xticks(edges[[3, BINS // 2, -4]], days)
    return Distribution(counts, means, [], chart)


def _binned(values: pd.Series) -> tuple[np.ndarray, list[Any]]:
    """Each value's bin, and the edges. The outermost take in a tail that would flatten the rest."""
    dates = values.dtype.kind == "M"
    numbers = values.to_numpy("datetime64[s]").astype(float) if dates else values.to_numpy(float)
    least, low, high, most = np.quantile(numbers, [0, 0.005, 0.995, 1], method="nearest")
    if most - least <= 1.5 * (high - low) or low == high:
        low, high = least, most
    step, count = (high - low) / BINS or 1, BINS
    if not dates and np.all(numbers % 1 == 0):  # each bin holds equally many whole numbers
        step = np.ceil((high - low + 1) / BINS)
        count = int((high - low) // step) + 1
    bins = np.clip((numbers - low) // step, 0, count - 1).astype(int)
    return bins, (low + step * np.arange(count + 1)).tolist()
