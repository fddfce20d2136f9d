"""The target column: classes or a quantity, and which classes."""

import re
from collections import Counter
from dataclasses import dataclass

import numpy as np
import pandas as pd

from foldwise.errors import UserError, counted, quoted
from foldwise.params.data import DataParams
from foldwise.tables import limits
from foldwise.tables.cells import TRUTHS, distinct, level
from foldwise.tables.columns import settled_numbers
from foldwise.tables.kinds import FEW, appearance, words
from foldwise.tables.numbers import Mark, is_number, read_numbers

FEWEST_ROWS = 3  # of a class: one each to train on, validate on and test on

_CLASS_NAME = re.compile(r"\b(class|label|category|type|code|id)$")
_QUANTITY_NAME = re.compile(r"\b(count|cnt|num|number of|n|price|cost|amount|total|quantity)\b")


@dataclass(frozen=True)
class Target:
    y: np.ndarray  # [rows] of float64: positions in labels, or values; NaN for blank
    labels: tuple[str, ...] = ()
    decimal: Mark = "."
    note: str = ""  # on a task that could have been the other


def read_target(values: pd.Series, params: DataParams, mark: Mark | None) -> Target:
    task: str = params.task
    note = ""
    if task == "auto" and params.target in params.categorical:
        task = "classification"
    if task == "auto" and appearance(values) == "number":
        task, note = _task_of_numbers(values)
    if task != "regression":
        return Target(*_classes(values), note=note)
    numbers, mark = settled_numbers(values, mark, "or set data.task to classification")
    return Target(numbers.values(mark).astype(np.float64), decimal=mark, note=note)


def check_target(y: np.ndarray, labels: tuple[str, ...], name: str) -> None:
    """Refuse a target that cannot be learned and scored. `y` holds no blanks."""
    if len(np.unique(y)) < 2:
        only = f'is "{labels[int(y[0])]}"' if labels else f"is {y[0]:g}"
        raise UserError(
            f'The target "{name}" {only} in every row, so there is nothing to learn. '
            "Check data.target."
        )
    if not labels:
        return
    or_regression = ", or set data.task to regression" if all(map(is_number, labels)) else ""
    if len(labels) > limits.CLASSES:
        raise UserError(
            f'The target "{name}" has {len(labels):,} classes, and the limit is '
            f"{limits.CLASSES:,}. Check data.target, or merge classes{or_regression}."
        )
    counts = np.bincount(y.astype(np.intp), minlength=len(labels))
    rare = [
        f'"{label}" has {counted(count, "row")}'
        for label, count in zip(labels, counts, strict=True)
        if count < FEWEST_ROWS
    ]
    if rare:
        more = f", and {len(rare) - 5:,} more classes have as few" if len(rare) > 5 else ""
        raise UserError(
            f'In the target "{name}", class {", ".join(rare[:5])}{more}. A class needs at least '
            f"{FEWEST_ROWS} rows. Add rows, merge it with another class or remove its rows"
            f"{or_regression}."
        )


def check_test_labels(values: pd.Series, y: np.ndarray, labels: tuple[str, ...]) -> None:
    """Refuse test rows whose label, which `y` has as NaN, is not merely blank."""
    if unknown := set(_spellings(values[np.isnan(y)])[1]) - {"", "NA"}:
        raise UserError(
            f"It has the labels {quoted(sorted(unknown))}, which training lacks: training has "
            f"{quoted(labels)}. Spell them alike in both files, or remove those rows."
        )


def _task_of_numbers(values: pd.Series) -> tuple[str, str]:
    """The task, and a note for the user where the values allow both."""
    numbers = read_numbers(values).values(".")
    levels, counts = np.unique(numbers[~np.isnan(numbers)], return_counts=True)
    if len(levels) <= 2:
        return "classification", ""
    if (levels != np.round(levels)).any() or len(levels) > limits.CLASSES:
        return "regression", ""
    name = words(str(values.name))
    if _CLASS_NAME.search(name):
        return "classification", ""
    if _QUANTITY_NAME.search(name):
        classes = False
    elif len(levels) <= FEW // 2:  # classes, unless they thin out from zero as counts do
        tail = counts[len(counts) // 2 :]
        classes = not (levels[0] == 0 and len(levels) > 5 and 4 * tail.mean() < counts.max())
    else:  # a quantity, unless they are numbered from 0 or 1 and about equally common
        numbered = levels[0] in (0, 1) and levels[-1] <= len(levels)
        classes = numbered and counts.min() >= FEWEST_ROWS and counts.std() < counts.mean() / 2
    task, other = ("classification", "regression") if classes else ("regression", "classification")
    note = (
        f'"{values.name}" holds {len(levels):,} different whole numbers, taken as '
        f"{'classes' if classes else 'a quantity'}. For {other}, set data.task to {other}."
    )
    return task, note


def _classes(values: pd.Series) -> tuple[np.ndarray, tuple[str, ...]]:
    codes, texts = _spellings(values)
    keys = [text.lower() if text.lower() in TRUTHS else level(text) for text in texts]
    if all(key in TRUTHS or is_number(key) for key in set(keys) - {"", "NA"}):
        keys = ["" if key == "NA" else key for key in keys]  # R's blank, here not a region
    # 1 and 1.0, or True and TRUE, are one class, under its commonest spelling.
    counts: Counter[tuple[str, str]] = Counter()
    for key, text, count in zip(keys, texts, np.bincount(codes).tolist(), strict=True):
        counts[key, text] += count
    written = {key: text for (key, text), _ in reversed(counts.most_common()) if key}
    numeric = all(re.fullmatch(r"-?[0-9]+(\.[0-9]+)?", key) for key in written)
    order = sorted(written, key=lambda key: (float(key) if numeric else 0, written[key]))
    positions = {key: position for position, key in enumerate(order)}
    y = np.array([positions.get(key, np.nan) for key in keys], dtype=np.float64)[codes]
    return y, tuple(written[key] for key in order)


def _spellings(values: pd.Series) -> tuple[np.ndarray, list[str]]:
    codes, texts = distinct(values)
    return codes, [text if level(text) else "" for text in texts]
