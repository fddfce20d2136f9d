"""Numbers and dates as people write them: 1.200,50, $1,200, 80%, (5), 3 Mar 21. Zones go to UTC."""

import re
from contextlib import suppress
from dataclasses import dataclass, replace
from decimal import Decimal
from typing import Any, Literal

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
_MONTHS = ("jan", "feb", "mar", "apr", "may", "jun", "jul", "aug", "sep", "oct", "nov", "dec")
_MONTH = (
    r"(?P<month>jan(?:uary)?|feb(?:ruary)?|mar(?:ch)?|apr(?:il)?|may|june?|july?|aug(?:ust)?"
    r"|sep(?:t|tember)?|oct(?:ober)?|nov(?:ember)?|dec(?:ember)?)\.?"
)
_DAY = r"(?P<day>\d\d?)(?:st|nd|rd|th|\.)?"
_YEAR = r"(?P<year>\d{4}|\d\d)"
_WEEKDAY = r"(?:(?:mon|tue|wed|thu|fri|sat|sun)[a-z]*,? )?"
_TIME = r"(?:(?:T|,? +)(?P<time>\d\d?:\d\d[\d:.]*(?:\s?[AP]M)?(?: ?(?:Z|UTC|GMT|[+-][\d:]+))?))?"
_SPELLINGS = [
    re.compile(_WEEKDAY + date + _TIME, re.IGNORECASE | re.ASCII)
    for date in (
        r"(?P<year>\d{4})(?P<gap>[-/.])(?P<month>\d\d?)(?P=gap)(?P<day>\d\d?)",
        rf"(?P<first>\d\d?)(?P<gap>[-/.])(?P<second>\d\d?)(?P=gap){_YEAR}",
        rf"{_DAY}[-/ ]?{_MONTH},?[-/ ]?{_YEAR}",
        rf"{_MONTH}[-/ ]{_DAY},?[-/ ]{_YEAR}",
        rf"(?P<year>\d{{4}})[-/ ]{_MONTH}[-/ ]{_DAY}",
        r"(?P<year>(?:19|20)\d\d)-(?P<month>\d\d)",
        rf"{_MONTH}[- ](?P<year>\d{{4}})",
    )
]
_Parts = tuple[str, int, int, bool, str]  # year, month, day, whether those two may swap, time


@dataclass(frozen=True)
class ParsedNumbers:
    """A column read as numbers, as far as that goes without knowing its decimal mark."""

    by_point: np.ndarray  # [rows], NaN for missing or unreadable; 1,234 is 1234 here
    by_comma: np.ndarray  # the same, but 1,234 is 1.234
    unreadable: np.ndarray  # [rows] of bool
    marks: frozenset[Mark] = frozenset()  # the decimal marks that the column's own values prove
    proofs: np.ndarray | None = None  # from read_each: [rows] the mark that a cell proves, or ""

    @property
    def mark(self) -> Mark | None:
        return min(self.marks) if len(self.marks) == 1 else None

    def without_proof(self, rows: np.ndarray) -> "ParsedNumbers":
        """Cells that were numbers already say nothing of how the texts are written."""
        assert self.proofs is not None
        proofs = np.where(rows, "", self.proofs)
        return replace(self, marks=frozenset(np.unique(proofs).tolist()) - {""}, proofs=proofs)

    def by(self, marks: Mark | np.ndarray) -> np.ndarray:
        return np.where(marks == ".", self.by_point, self.by_comma)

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
    values = values.dt.total_seconds() if values.dtype.kind == "m" else values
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
    return read_each(values)


def read_each(values: pd.Series) -> ParsedNumbers:
    """The slow way, cell by cell."""
    if values.dtype == np.dtype(object):
        # An exponent keeps a true 1.234 from being taken for a text with a thousands mark.
        native = np.array([isinstance(x, float | Decimal) for x in values], bool)
        values = values.map(lambda x: f"{x:.17e}" if isinstance(x, float | Decimal) else x)
        return _read_spelled(*distinct(values)).without_proof(native)
    return _read_spelled(*distinct(values))


def may_group(values: pd.Series, marks: str) -> np.ndarray:
    """[rows] True where one of `marks` has three digits after it, as a thousands mark would."""
    pattern = rf"[1-9]\d{{0,2}}[{marks}]\d{{3}}(?:\D|$)"
    if len(values) < 32 or not isinstance(values.dtype, pd.StringDtype):
        return np.array([isinstance(c, str) and bool(re.search(pattern, c)) for c in values], bool)
    return values.str.contains(pattern, na=False).to_numpy(bool)


def is_number(cell: object) -> bool:
    text = spell(cell)
    return bool(_PLAIN.fullmatch(text) or _values_by_mark(text))


def _certain(values: np.ndarray, *marks: Mark) -> ParsedNumbers:
    return ParsedNumbers(values, values, np.zeros(len(values), dtype=bool), frozenset(marks))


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
    proofs: list[Any] = []
    for text in texts:
        by_mark = _values_by_mark(text)
        only = next(iter(by_mark.values()), np.nan)
        by_point.append(by_mark.get(".", only))
        by_comma.append(by_mark.get(",", only))
        unreadable.append(not by_mark and text.lower() not in GAPS)
        proofs.append(min(by_mark) if len(by_mark) == 1 else "")
    point, comma = np.array(by_point)[codes], np.array(by_comma)[codes]
    wrong, marks = np.array(unreadable, dtype=bool)[codes], frozenset(filter(None, proofs))
    return ParsedNumbers(point, comma, wrong, marks, np.array(proofs, "U1")[codes])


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


@dataclass(frozen=True)
class ParsedDates:
    """A column taken apart into years, months and days, before its conventions are applied."""

    codes: np.ndarray  # [rows]: positions in `parts`
    parts: list[_Parts | None]
    gaps: np.ndarray  # [rows] of bool

    @property
    def day_first(self) -> bool | None:
        """The order that most of the values which allow only one order have."""
        pairs = [(part[1], part[2]) for part in self.parts if part and part[3]]
        lead = sum((first > 12) - (second > 12) for first, second in pairs)
        return lead > 0 if lead else None

    @property
    def ambiguous(self) -> np.ndarray:
        """[rows] of bool: where the order of day and month matters."""
        swaps = [bool(part and part[3] and part[1] != part[2]) for part in self.parts]
        return np.array(swaps, dtype=bool)[self.codes]

    @property
    def last_year(self) -> int:
        """The end of the century around these dates.

        Two-digit years are taken as the shortest run that holds them all and ends before 2050:
        18 to 87 is 1918 to 1987, and 17 to 18 is 2017 to 2018.
        """
        years = {part[0] for part in self.parts if part}
        if short := sorted(int(year) for year in years if len(year) == 2):
            gaps = np.diff([*short, short[0] + 100])
            return _full_year(short[gaps.argmax()], 2049) + int(gaps.max()) // 2
        whole = [int(year) for year in years] or [2000]
        return (min(whole) + max(whole)) // 20 * 10 + 49

    def values(self, day_first: bool, last_year: int) -> np.ndarray:
        """[rows] of datetime64[us], NaT for missing or unreadable."""
        texts = [part and _iso(part, day_first, last_year) for part in self.parts]
        spelling = "mixed" if any(text and text[-1] in "MmCcTt" for text in texts) else "ISO8601"
        moments = pd.to_datetime(texts, format=spelling, errors="coerce", utc=True)
        return moments.tz_localize(None).as_unit("us").to_numpy()[self.codes]


def iso_dates(values: pd.Series) -> np.ndarray | None:
    """The fast way: [rows] of datetime64[us] if the values are dates already or all ISO text."""
    if values.dtype.kind == "M":
        return values.to_numpy("datetime64[us]")
    if isinstance(values.dtype, pd.StringDtype):
        texts = pa.array(values)
        texts = pc.if_else(pc.equal(texts, ""), None, texts)
        for zone in (None, "UTC"):
            with suppress(pa.ArrowInvalid):
                return pc.cast(texts, pa.timestamp("us", zone)).to_numpy(zero_copy_only=False)
    return None


def read_dates(values: pd.Series) -> ParsedDates:
    codes, texts = distinct(values)
    gaps = np.array([text.lower() in GAPS for text in texts], dtype=bool)
    return ParsedDates(codes, [_parts(text) for text in texts], gaps[codes])


def is_date(text: str) -> bool:
    return _parts(text) is not None


def _parts(text: str) -> _Parts | None:
    for spelling in _SPELLINGS:
        if match := spelling.fullmatch(text):
            found = match.groupdict()
            year, time = found["year"], found["time"] or ""
            if "first" in found:
                first, second = int(found["first"]), int(found["second"])
                possible = 1 <= min(first, second) <= 12 and max(first, second) <= 31
                return (year, first, second, True, time) if possible else None
            name = found["month"]
            month = int(name) if name.isdigit() else _MONTHS.index(name[:3].lower()) + 1
            return (year, month, int(found.get("day", 1)), False, time) if month <= 12 else None
    return None


def _iso(parts: _Parts, day_first: bool, last_year: int) -> str | None:
    year, month, day, may_swap, time = parts
    if may_swap and day_first:
        month, day = day, month
    if len(year) == 2:
        year = str(_full_year(int(year), last_year))
    return f"{year}-{month:02}-{day:02} {time}".rstrip() if month <= 12 else None


def _full_year(short: int, last_year: int) -> int:
    return last_year - (last_year - short) % 100
