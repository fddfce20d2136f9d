"""What kind a column is: first by how its cells look, then by how its values are spread."""

import re
from collections import Counter
from collections.abc import Callable

import numpy as np
import pandas as pd

from foldwise.params.data import Kind
from foldwise.tables.cells import GAPS, TRUTHS, distinct
from foldwise.tables.dates import is_date
from foldwise.tables.numbers import is_number

SAMPLE = 500  # rows that settle how a column looks; all rows are then held to that
FEW = 20  # distinct values that could well be a category's levels

_NATIVE: dict[str, Kind] = {"i": "number", "u": "number", "f": "number", "M": "date"}
_CODE = re.compile(r"0[0-9]+")
_BAND = re.compile(r"[<>≤≥]=?\s*[\d.,]+|[\d.,]+\s*(\+|(-|to)\s*[\d.,]+|or \w+)")
_ID_NAME = re.compile(r"(.* )?(id|uuid|guid)|id .*|index( level \d+)?|idx|unnamed 0|row ?num(ber)?")
_KEY_NAME = re.compile(r"(.* )?(number|no|nr|key|code)")


def appearance(values: pd.Series) -> Kind:
    """Whether the values are numbers, dates or booleans, typos aside, or else a category."""
    if values.dtype.kind in _NATIVE and values.notna().any():  # an empty one has no type
        return _NATIVE[values.dtype.kind]
    counts = _counts(sample(values))
    if len(counts) <= FEW:  # then one rare level matters, and looking at every row is cheap
        counts = _counts(values)
    if not counts:
        return "category"
    if all(text.lower() in TRUTHS for text in counts):
        return "boolean"
    declared = isinstance(values.dtype, pd.CategoricalDtype)
    if not declared and not any(map(_CODE.fullmatch, counts)) and _mostly(is_number, counts):
        return "number"
    return "date" if _mostly(is_date, counts) else "category"


def role(name: str, kind: Kind, values: pd.Series) -> tuple[Kind, str]:
    """The final kind of a column typed by its appearance, and the reason if it is worth a word."""
    filled = values.dropna()
    if filled.empty:
        return "constant", "empty"
    if len(filled) == len(values) and (filled == filled.iloc[0]).all():
        return "constant", "the same in every row"
    if kind == "number":
        return _number_role(filled.to_numpy(), words(name))
    if kind == "category":
        return _text_role(filled, words(name))
    return kind, ""


def sample(values: pd.Series) -> pd.Series:
    """Cells from all over a column, the same ones each time."""
    if len(values) <= SAMPLE:
        return values
    return values.iloc[np.sort(np.random.default_rng(0).choice(len(values), SAMPLE, replace=False))]


def words(name: str) -> str:
    """A column's name in lower-case words: CustomerId and customer_id give "customer id"."""
    return " ".join(re.findall(r"[^\W_]+", re.sub(r"(?<=[a-z])(?=[A-Z])", " ", name))).lower()


def _counts(values: pd.Series) -> Counter[str]:
    codes, texts = distinct(values)
    counts: Counter[str] = Counter()
    for text, count in zip(texts, np.bincount(codes).tolist(), strict=True):
        if text.lower() not in GAPS:
            counts[text] += count
    return counts


def _mostly(fits: Callable[[str], bool], counts: Counter[str]) -> bool:
    """Whether the texts that do not fit look like slips, and not like levels such as "3+"."""
    odd = [text for text in counts if not fits(text)]
    odd_rows, rows = sum(counts[text] for text in odd), counts.total()
    fitting = len(counts) - len(odd)
    if 2 * odd_rows >= rows:
        return False
    if fitting > FEW:
        return len(odd) <= max(3, fitting // 20)
    return odd_rows <= max(1, rows // 200) and not any(map(_BAND.fullmatch, odd))


def _number_role(values: np.ndarray, name: str) -> tuple[Kind, str]:
    if not (values == np.round(values)).all():
        return "number", ""
    count = len(pd.unique(values))
    variety, span = count / len(values), float(values.max()) - float(values.min()) + 1
    if _ID_NAME.fullmatch(name):
        if variety >= 0.5:
            return "identifier", "named like an id"
        return "category", "named like an id, but often repeated"
    if count >= FEW and variety >= 0.99 and _KEY_NAME.fullmatch(name):
        return "identifier", "named like an id"
    # Measurements may all differ too, but then they leave gaps in their range.
    running = (variety >= 0.5 and span == count) or (variety >= 0.99 and span < 1.25 * count)
    return ("identifier", "a running number") if running and count >= FEW else ("number", "")


def _text_role(values: pd.Series, name: str) -> tuple[Kind, str]:
    levels = values.cat.categories
    variety = len(levels) / len(values)
    if len(levels) > FEW and variety >= 0.2:
        lengths = [len(text.split()) for text in sample(pd.Series(levels))]
        if np.mean(lengths) >= 4:
            return "text", ""
    if _ID_NAME.fullmatch(name) and variety >= 0.5:
        return "identifier", "named like an id"
    if len(values) >= FEW and variety >= 0.95:
        return "identifier", "different in nearly every row"
    return "category", ""
