"""Numbers as people write them: 1,200.50 or 1.200,50, $1,200, 80%, (5)."""

import re
from contextlib import suppress
from dataclasses import dataclass
from typing import Literal

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from foldwise.tables.cells import GAPS, distinct, spell

Mark = Literal[".", ","]

LARGEST = float(np.finfo(np.float32).max)  # networks compute in float32

_CURRENCY = r"(?:[A-Z]{0,2}\$|[€£¥₹₩₽₺₪₫฿¢]|USD|EUR|GBP|CHF|JPY|CNY|INR|CAD|AUD|kr\.?|zł|Rs\.?)"
_DECORATED = re.compile(
    rf"(?P<sign>[+-]?)\s*{_CURRENCY}?\s*(?P<late_sign>-?)(?P<digits>[0-9.,][0-9.,' ]*?)"
    rf"(?:[eE](?P<power>[+-]?[0-9]{{1,4}}))?\s*(?:(?P<percent>%)|{_CURRENCY})?(?P<end_sign>-?)"
)
_DIGITS: dict[Mark, re.Pattern[str]] = {
    ".": re.compile(r"(\d+|[1-9]\d{0,2}((,\d\d)*,\d{3}|([,' ]\d{3})+))(\.\d*)?|\.\d+"),
    ",": re.compile(r"(\d+|[1-9]\d{0,2}([.' ]\d{3})+)(,\d+)?|,\d+"),
}
_TYPOGRAPHY = str.maketrans("\u2212\u2013\u2019\xa0\u202f\u2009", "--'   ")
_EITHER_WAY = r"^[+-]?[1-9]\d{0,2}[.,]\d{3}$"


@dataclass(frozen=True)
class Numbers:
    """A column read as numbers, as far as that goes without knowing its decimal mark."""

    by_point: np.ndarray  # [rows], NaN for missing or unreadable; 1,234 is 1234 here
    by_comma: np.ndarray  # the same, but 1,234 is 1.234
    unreadable: np.ndarray  # [rows] of bool
    mark: Mark | None = None  # the decimal mark that the column's own values prove
    ambiguous: bool = False  # whether the two readings differ

    def values(self, fallback: Mark) -> np.ndarray:
        """int64 if all are whole, else float64. What float32 cannot hold, such as inf, is NaN."""
        values = self.by_point if (self.mark or fallback) == "." else self.by_comma
        if values.dtype.kind != "f":
            return values
        size = np.abs(values)
        if (size <= 2**53).all():
            whole = values.astype(np.int64)
            return whole if (whole == values).all() else values
        return np.where(size > LARGEST, np.nan, values)


def read_numbers(values: pd.Series) -> Numbers:
    """Read a column of any dtype. Only its text is open to two readings."""
    dtype = values.dtype
    if dtype.kind in "iufb":
        exact = isinstance(dtype, np.dtype) and np.can_cast(dtype, np.int64)
        return _certain(values.to_numpy(np.int64 if exact else np.float64))
    if isinstance(dtype, pd.StringDtype) and len(values) >= 32:
        with suppress(pa.ArrowInvalid):
            return _read_plain(pa.array(values))
    if dtype == np.dtype(object):
        cells = values.to_numpy()
        if all(type(cell) in (int, float, type(None)) for cell in cells):
            return _read_native(cells)
        # An exponent keeps a true 1.234 from being taken for a text with a thousands mark.
        values = values.map(lambda cell: f"{cell:.17e}" if isinstance(cell, float) else cell)
    return _read_spelled(*distinct(values))


def is_number(cell: object) -> bool:
    return bool(_readings(spell(cell)))


def _certain(values: np.ndarray, mark: Mark | None = None) -> Numbers:
    return Numbers(values, values, np.zeros(len(values), dtype=bool), mark)


def _read_native(cells: np.ndarray) -> Numbers:
    with suppress(OverflowError):
        whole = all(type(cell) is int for cell in cells)
        return _certain(cells.astype(np.int64 if whole else np.float64))
    return _read_spelled(np.arange(len(cells)), [spell(cell) for cell in cells])


def _read_plain(texts: pa.Array) -> Numbers:
    """The fast way, for bare digits with at most one kind of mark. Raises ArrowInvalid if not."""
    texts = pc.utf8_trim_whitespace(texts)
    gaps = pc.is_in(texts, pa.array(["", "?", "NA", "N/A", "NULL", "null", "None", "-"]))
    if pc.any(gaps).as_py():
        texts = pc.if_else(gaps, None, texts)
    marked = {mark: pc.match_substring(texts, mark) for mark in _DIGITS}
    marks = [mark for mark in _DIGITS if pc.any(marked[mark]).as_py()]
    if len(marks) > 1:
        raise pa.ArrowInvalid
    pointed = pc.replace_substring(texts, ",", ".") if marks == [","] else texts
    values = pc.cast(pointed, pa.float64()).to_numpy(zero_copy_only=False)
    if not marks:
        with suppress(pa.ArrowInvalid):  # long identifiers need every digit
            values = pc.cast(texts, pa.int64()).to_numpy(zero_copy_only=False)
        return _certain(values)
    examples = pc.filter(texts, marked[marks[0]])
    if pc.all(pc.match_substring_regex(examples[:1000], _EITHER_WAY)).as_py():
        raise pa.ArrowInvalid
    return _certain(values, marks[0])


def _read_spelled(codes: np.ndarray, texts: list[str]) -> Numbers:
    by_point, by_comma, unreadable = [], [], []
    proven: set[Mark] = set()
    ambiguous = False
    for text in texts:
        readings = _readings(text)
        only = next(iter(readings.values()), np.nan)
        by_point.append(readings.get(".", only))
        by_comma.append(readings.get(",", only))
        unreadable.append(not readings and text.lower() not in GAPS)
        if len(readings) == 1:
            proven.update(readings)
        elif readings:
            ambiguous |= readings["."] != readings[","]
    mark = proven.pop() if len(proven) == 1 else None
    point, comma = np.array(by_point)[codes], np.array(by_comma)[codes]
    return Numbers(point, comma, np.array(unreadable, dtype=bool)[codes], mark, ambiguous)


def _readings(text: str) -> dict[Mark, float]:
    """The text's value under each decimal mark that gives it one."""
    if text.isascii() and text.isdigit() and len(text) < 19:
        return dict.fromkeys(_DIGITS, int(text))
    if text.lower().lstrip("+-") in ("inf", "infinity", "∞"):
        return dict.fromkeys(_DIGITS, np.inf)
    text = text if text.isascii() else text.translate(_TYPOGRAPHY)
    if text.endswith(")") and text.count("(") == 1:  # an accountant's minus
        text = re.sub(rf"^({_CURRENCY}?)\s*\((.*)\)$", r"-\1\2", text)
    parts = _DECORATED.fullmatch(text)
    if not parts or len(sign := parts["sign"] + parts["late_sign"] + parts["end_sign"]) > 1:
        return {}
    digits = parts["digits"]
    power = int(parts["power"] or 0) - (2 if parts["percent"] else 0)
    marks = [mark for mark, pattern in _DIGITS.items() if pattern.fullmatch(digits)]
    if parts["power"] and len(marks) == 2:  # nobody groups thousands before an exponent
        marks = [mark for mark in marks if mark in digits] or marks
    if "," in digits and len(marks) == 2 and re.match(r"-?[$£¥₹]", text):  # $1,200 is never 1.2
        marks = ["."]
    return {
        mark: float(f"{sign}{re.sub(rf'[^0-9{mark}]', '', digits).replace(',', '.')}e{power}")
        for mark in marks
    }
