"""How values are written for people, and for their spreadsheets."""

import math
import re
from typing import Any

import numpy as np
import pandas as pd

MOST_CHARACTERS = 60
MISSING = "(missing)"
FORMULA = re.compile(r"\s*([=@]|[+-](?![\d.,]+([eE][+-]?\d+)?%?\s*\Z))")  # but not -1 or -1e-05


def cell(value: Any, digits: int = 10) -> str:
    """One value of the user's table, on one short line. A number keeps its whole part."""
    if pd.isna(value):
        return MISSING
    if isinstance(value, float | np.floating):
        return f"{value:,.0f}" if 10**digits <= abs(float(value)) < 1e15 else f"{value:.{digits}g}"
    text = str(value) if isinstance(value, str) else str(value).removesuffix(" 00:00:00")
    if len(text) > MOST_CHARACTERS:
        text = f"{text[: MOST_CHARACTERS - 1]}…"
    return "".join(char if char.isprintable() else " " for char in text)


def shown(value: object) -> str:
    """Cells inside a sentence: text is in quotes, and a long list is cut."""
    if isinstance(value, list | tuple):
        more = f" and {len(value) - 8:,} more" if len(value) > 8 else ""
        return ", ".join(map(shown, value[:8])) + more
    if isinstance(value, dict):
        return "; ".join(f"{key} {shown(part)}" for key, part in value.items())
    return f'"{cell(value)}"' if isinstance(value, str) else cell(value)


def commonest(values: pd.Series, most: int, others: str) -> tuple[np.ndarray, list[str]]:
    """Each row's code, or -1 if blank, and the codes' names. Beyond `most`, the rarer share one.

    `others` names that one, with a place for the number of values in it.
    """
    codes, distinct = pd.factorize(values, sort=True)
    if len(distinct) <= most:
        return codes, [cell(value) for value in distinct]
    kept = np.argsort(-np.bincount(codes[codes >= 0]), kind="stable")[: most - 1]
    places = np.append(np.full(len(distinct), most - 1), -1)
    places[kept] = np.arange(most - 1)
    return places[codes], [*map(cell, distinct[kept]), others.format(len(distinct) - most + 1)]


def percent(share: float) -> str:
    return f"{round(100 * share, 2):g}%"


def figure(value: float) -> str:
    """About three digits, which is more than most scores deserve. Almost 1 is never shown as 1."""
    size = abs(value)
    if size == 0:
        return "0"
    if not 1e-4 <= size < 1e12:
        return f"{value:.2e}"
    if 0.9995 <= size < 1:
        return f"{math.trunc(value * 1e4) / 1e4:.4f}"
    places = 4 if size < 0.01 else 3 if size < 10 else 2 if size < 100 else int(size < 1000)
    return f"{value:,.{places}f}"


def span(low: float, high: float) -> str:
    return f"{figure(low)} to {figure(high)}"


def defused(value: object) -> object:
    """Text that a spreadsheet would run as a formula gets the apostrophe that keeps it text."""
    return f"'{value}" if isinstance(value, str) and FORMULA.match(value) else value


def defused_column(values: pd.Series) -> pd.Series:
    """Any values, as text."""
    texts = values.astype("str")
    suspect = texts.str.contains(r"^\s*[=@+-]", na=False)  # far quicker than FORMULA on every cell
    return texts.mask(suspect, texts[suspect].map(defused))


def plain_name(name: str) -> str:
    """`name` as a folder, or anything in MLflow, can have it."""
    return re.sub(r"[^\w-]+", "_", name)
