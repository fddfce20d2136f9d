"""Dates in the usual spellings. A time with a zone is taken to UTC."""

import re
from contextlib import suppress
from dataclasses import dataclass

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from foldwise.io.cells import GAPS, distinct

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
