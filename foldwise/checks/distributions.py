"""How a column's values are spread, overall and against the target."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

BINS = 24
MOST_VALUES = 8
MOST_CLASSES = 10  # told apart; the rarer ones share the last place


@dataclass(frozen=True)
class Classes:
    names: list[str]
    of_row: np.ndarray  # [rows]: positions in `names`


@dataclass(frozen=True)
class Distribution:
    ordered: bool  # bins along an axis, as opposed to separate values
    labels: list[str]  # [bins]
    counts: np.ndarray  # [bins, classes]; one class for regression
    means: np.ndarray  # [bins]: of the target, for regression
    ends: tuple[str, str] = ("", "")  # of the axis


def shown_classes(y: np.ndarray, labels: tuple[str, ...]) -> Classes:
    if not labels:
        return Classes(["all rows"], np.zeros(len(y), int))
    if len(labels) <= MOST_CLASSES:
        return Classes(list(labels), y)
    common = np.sort(np.argsort(-np.bincount(y), kind="stable")[: MOST_CLASSES - 1])
    place = np.full(len(labels), len(common))
    place[common] = np.arange(len(common))
    others = f"{len(labels) - len(common):,} other classes"
    return Classes([*(labels[n] for n in common), others], place[y])


def distribution(values: pd.Series, y: np.ndarray, classes: Classes) -> Distribution:
    """Of the values that are present, of which there must be some."""
    present = values.notna().to_numpy()
    values = values[present]
    ordered = values.dtype.kind in "iufM" and values.nunique() > MOST_VALUES
    bins, labels, ends = _binned(values) if ordered else _listed(values)
    width = len(classes.names)
    counts = np.bincount(bins * width + classes.of_row[present], minlength=len(labels) * width)
    counts = counts.reshape(-1, width)
    means = np.bincount(bins, y[present], len(labels)) / np.maximum(counts.sum(axis=1), 1)
    return Distribution(ordered, labels, counts, means, ends)


def _binned(values: pd.Series) -> tuple[np.ndarray, list[str], tuple[str, str]]:
    """Equal bins. The outermost take in a thin tail, which would otherwise flatten the rest."""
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

    def text(number: float) -> str:
        return brief(pd.Timestamp(int(number), unit="s") if dates else number)

    ends = ("≤ " * int(least < low) + text(low), "≥ " * int(most > high) + text(high))
    return bins, [f"from {text(low + n * step)}" for n in range(count)], ends


def _listed(values: pd.Series) -> tuple[np.ndarray, list[str], tuple[str, str]]:
    """One bin for each of the commonest values, and one for the rest."""
    codes, distinct = pd.factorize(values, sort=True)
    common = np.arange(len(distinct))
    if values.dtype.kind not in "biufM":
        common = np.argsort(-np.bincount(codes), kind="stable")
    if len(distinct) > MOST_VALUES:
        common = common[: MOST_VALUES - 1]
    place = np.full(len(distinct), len(common))
    place[common] = np.arange(len(common))
    labels = [brief(distinct[n]) for n in common]
    if others := len(distinct) - len(common):
        labels.append(f"{others:,} other values")
    return place[codes], labels, ("", "")


def brief(value: object) -> str:
    """A value as a chart or a table shows it."""
    if isinstance(value, pd.Timestamp):
        return str(value.date())
    if isinstance(value, float | np.floating | np.integer):
        return f"{value:,.0f}" if 1e4 <= abs(float(value)) < 1e12 else f"{value:.4g}"
    return str(value)[:80]
