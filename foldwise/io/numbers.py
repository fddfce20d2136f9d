"""Numbers as people write them: 1,200.50 or 1.200,50, $1,200, 80%, (5)."""

import re
from contextlib import suppress
from dataclasses import dataclass
from decimal import Decimal
from typing import Literal

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from foldwise.io.cells import BLANKS, GAPS, distinct, spell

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
_PLAIN = re.compile(r"-?[0-9]+(\.[0-9]+)?")
_GAPS = sorted(GAPS | BLANKS | {"NA", "None"})
_EITHER_WAY = r"^[+-]?[1-9]\d{0,2}[.,]\d{3}$"


@dataclass(frozen=True)
class ParsedNumbers:
    """A column read as numbers, as far as that goes without knowing its decimal mark."""

    by_point: np.ndarray  # [rows], NaN for missing or unreadable; 1,234 is 1234 here
    by_comma: np.ndarray  # the same, but 1,234 is 1.234
    unreadable: np.ndarray  # [rows] of bool
    mark: Mark | None = None  # the decimal mark that the column's own values prove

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


def read_numbers(values: pd.Series) -> ParsedNumbers:
    """Read a column of any dtype. Only its text is ambiguous."""
    dtype = values.dtype
    if dtype.kind in "iufb":
        exact = isinstance(dtype, np.dtype) and np.can_cast(dtype, np.int64)
        return _certain(values.to_numpy(np.int64 if exact else np.float64))
    if dtype == np.dtype(object):
        cells = values.to_numpy()
        if all(type(cell) in (int, float, type(None)) for cell in cells):
            return _read_native(cells)
    if len(values) >= 32 and pd.api.types.infer_dtype(values) == "string":
        with suppress(pa.ArrowInvalid):
            return _read_regular(pa.array(values, from_pandas=True))
    if dtype == np.dtype(object):
        # An exponent keeps a true 1.234 from being taken for a text with a thousands mark.
        values = values.map(lambda x: f"{x:.17e}" if isinstance(x, float | Decimal) else x)
    return _read_spelled(*distinct(values))


def is_number(cell: object) -> bool:
    text = spell(cell)
    return bool(_PLAIN.fullmatch(text) or _values_by_mark(text))


def _certain(values: np.ndarray, mark: Mark | None = None) -> ParsedNumbers:
    return ParsedNumbers(values, values, np.zeros(len(values), dtype=bool), mark)


def _read_native(cells: np.ndarray) -> ParsedNumbers:
    with suppress(OverflowError):
        whole = all(type(cell) is int for cell in cells)
        return _certain(cells.astype(np.int64 if whole else np.float64))
    return _read_spelled(np.arange(len(cells)), [spell(cell) for cell in cells])


def _read_regular(texts: pa.Array) -> ParsedNumbers:
    """The fast way, for a column that is written alike throughout. Raises ArrowInvalid if not."""
    texts = pc.utf8_trim_whitespace(texts)
    texts = pc.if_else(pc.is_in(texts, pa.array(_GAPS)), None, texts)
    marked = pc.filter(texts, pc.or_(*(pc.match_substring(texts, mark) for mark in _DIGITS)))
    texts = pc.utf8_trim(texts, "$€£ ")
    if not len(marked):
        numbers = _by_mark(texts, ".")
        with suppress(pa.ArrowInvalid):  # long identifiers need every digit
            numbers = pc.cast(texts, pa.int64()).to_numpy(zero_copy_only=False)
        return _certain(numbers)
    for some in (marked[:100], marked):
        telling = pc.filter(some, pc.invert(pc.match_substring_regex(some, _EITHER_WAY)))[:5]
        if len(telling):
            break
    else:
        return ParsedNumbers(
            _by_mark(texts, "."), _by_mark(texts, ","), np.zeros(len(texts), dtype=bool)
        )
    mark = _read_spelled(np.arange(len(telling)), telling.to_pylist()).mark
    if mark is None:
        raise pa.ArrowInvalid
    return _certain(_by_mark(texts, mark), mark)


def _by_mark(texts: pa.Array, mark: Mark) -> np.ndarray:
    thousands = "," if mark == "." else "."
    grouped = pc.filter(texts, pc.match_substring(texts, thousands))
    if len(grouped):
        if not pc.all(pc.match_substring_regex(grouped, f"^-?({_DIGITS[mark].pattern})$")).as_py():
            raise pa.ArrowInvalid
        texts = pc.replace_substring(texts, thousands, "")
    pointed = texts if mark == "." else pc.replace_substring(texts, mark, ".")
    return pc.cast(pointed, pa.float64()).to_numpy(zero_copy_only=False)


def _read_spelled(codes: np.ndarray, texts: list[str]) -> ParsedNumbers:
    by_point, by_comma, unreadable = [], [], []
    proven: set[Mark] = set()
    for text in texts:
        by_mark = _values_by_mark(text)
        only = next(iter(by_mark.values()), np.nan)
        by_point.append(by_mark.get(".", only))
        by_comma.append(by_mark.get(",", only))
        unreadable.append(not by_mark and text.lower() not in GAPS)
        if len(by_mark) == 1:
            proven.update(by_mark)
    mark = proven.pop() if len(proven) == 1 else None
    point, comma = np.array(by_point)[codes], np.array(by_comma)[codes]
    return ParsedNumbers(point, comma, np.array(unreadable, dtype=bool)[codes], mark)


def _values_by_mark(text: str) -> dict[Mark, float]:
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
