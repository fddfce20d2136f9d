"""An order in time: a column that says when a row is, and is not just a fact about it."""

import calendar
import re
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from foldwise.data.infer import name_words
from foldwise.data.schema import Dataset
from foldwise.dependence.entities import (
    Entities,
)
from foldwise.dependence.measures import (
    FEWEST_DISAGREEMENTS,
    PERIOD,
    SAMPLED_ROWS,
    Agreement,
    blank_error,
    codes_of,
    discrete_columns,
    is_period,
)
from foldwise.errors import UserError

FEWEST_TIMES = 5
MOST_BLANK_TIMES = 0.2
IN_ORDER = "the file is in its order"
WANDERS = "the target wanders with it"
PANEL = "each value of another column has it once"
_CLOCK_NAME = re.compile(r"(.* )?(hr|hour|minute|time|period|slot|month|mnth|week|day|year)( .*)?")
_NOT_A_TIMELINE = re.compile(
    r"\b(birth|born|dob|bday|geburt|nacim|naissance|expir|due\b|built|founded)"
)
_SINCE = re.compile(r"sign ?up|join|hire|regist|enrol|since")
_TIME_NAME = re.compile(
    r"((order|sale|sales|sold|transaction|trans|txn|invoice|purchase|event|visit|report|record|"
    r"observation|obs|measurement|reading|pickup|posted|created|calendar|fiscal) )?"
    r"(date ?time|date|datum|fecha|time ?stamp|time|ts|ds|dt|at|day|week|month|quarter|year|yr|"
    r"period|step|t)( (utc|index|idx|no|num|number|id))?"
)
_STAMP_NAME = re.compile(r"time|date|epoch|unix|year ?month")
_YEAR_NAME = re.compile(r"\b(year|yr|jahr|ano|año|anno|année)\b")
_IN_YEAR_NAME = re.compile(r"\b(month|mnth|mo|monat|mes|mois|week|quarter)\b")
_MONTHS = {month[:3].lower(): number for number, month in enumerate(calendar.month_name)}


class Timeline(NamedTuple):
    column: str
    times: np.ndarray  # [rows] dates or numbers; a blank counts as the earliest
    signs: tuple[str, ...] = ()


def timelines_of(dataset: Dataset) -> Iterator[Timeline]:
    """Dates first; then years, periods, and numbers that are named like a time."""
    for column in sorted(dataset.schema.columns, key=lambda column: column.kind != "date"):
        values, name = dataset.table[column.name], name_words(column.name)
        named = _TIME_NAME.fullmatch(name) or _STAMP_NAME.search(name) or _YEAR_NAME.search(name)
        suits = values.dtype.kind == "M" or (named and values.dtype.kind in "iuf")
        if (suits or is_period(values)) and not _NOT_A_TIMELINE.search(name):
            times = _times(dataset, column.name)
            if times is not None and len(pd.unique(times[: dataset.own])) >= FEWEST_TIMES:
                yield Timeline(column.name, times)


def named_timeline(dataset: Dataset, name: str) -> Timeline:
    values = dataset.table[name]
    if name == dataset.schema.target:
        raise UserError(f'split.time names the target "{name}". Name the column of its dates.')
    if values.dtype.kind not in "iufM" and not is_period(values):
        raise UserError(f'split.time needs dates or numbers, but "{name}" holds text.')
    if (times := _times(dataset, name)) is None:
        raise blank_error(dataset, "split.time", name)
    return Timeline(name, times)


def _times(dataset: Dataset, name: str) -> np.ndarray | None:
    """A year is taken with its month or week, if a column has that. None if too many are blank."""
    table, values = dataset.table, dataset.table[name]
    if values.dtype.kind == "O":
        parts = values.astype("str").str.extract(PERIOD).astype(float)
        values = parts[0] + parts[1] / 100
    elif _YEAR_NAME.search(name_words(name)) and _are_years(values):
        for other in (c.name for c in dataset.schema.columns if c.name != name):
            rest = _IN_YEAR_NAME.sub("", name_words(other))
            if rest != name_words(other) and rest == _YEAR_NAME.sub("", name_words(name)):
                within = table[other]
                if within.dtype.kind == "O":
                    within = within.astype("str").str[:3].str.lower().map(_MONTHS)
                if within.dtype.kind in "iuf" and within.min() >= 1 and within.max() <= 53:
                    values = values + within.fillna(0) / 100  # such as 2020.07
                    break
    blank = values.isna().mean()
    return None if blank > MOST_BLANK_TIMES else values.fillna(values.min()).to_numpy()


def _are_years(values: Any) -> bool:
    return values.dtype.kind in "iuf" and bool(1900 < values.min() <= values.max() < 2100)


def _are_stamps(times: np.ndarray) -> bool:
    """Dates; or seconds or milliseconds since 1970, or numbers such as 202007 and 20200731."""
    if times.dtype.kind == "M":
        return True
    low, high = times.min(), times.max()
    spans = ((6e8, 3e9), (6e11, 3e12), (190000, 210000), (19e6, 21e6))
    return any(least < low and high < most for least, most in spans) and high - low > low / 1e4


def on_calendar(times: np.ndarray) -> bool:
    return _are_stamps(times) or _are_years(times)


def panel_key(timeline: Timeline, dataset: Dataset) -> Entities | None:
    """A column, such as a store, none of whose values has two rows at one time."""
    times = codes_of(pd.Series(timeline.times[: dataset.own]))
    rows = np.flatnonzero(np.cumsum(np.bincount(times))[times] <= 20 * SAMPLED_ROWS)
    pairs = np.square(sizes := np.bincount(times[rows])).sum() - sizes.sum()  # of the same time
    for column, values in discrete_columns(dataset) if pairs else ():
        codes = codes_of(values.iloc[rows])
        clashes = pairs / 2 * np.square(np.bincount(codes) / len(rows)).sum()  # by chance
        once = len(pd.unique(times[rows] * len(rows) + codes)) == len(rows)
        repeated = codes.max() < len(rows) / 3 and clashes >= FEWEST_DISAGREEMENTS
        if once and repeated and not _CLOCK_NAME.fullmatch(name_words(column.name)):
            return Entities(column.name, codes_of(values))
    return None


def is_test_later(times: np.ndarray, own: int) -> bool:
    nearly_last = np.quantile(times[:own], 0.95, method="lower")
    return bool(np.mean(times[own:] > nearly_last) > 0.9)


def with_time_signs(timeline: Timeline, dataset: Dataset, entities: Entities | None) -> Timeline:
    """With the signs that it is the time of each row, and not just a fact about it."""
    times, name = timeline.times, name_words(timeline.column)
    dated = times.dtype.kind == "M"
    stamps = times.astype("datetime64[s]").astype(float) if dated else times.astype(float)
    steps = np.sign(np.diff(stamps[dataset.table[timeline.column].notna()]))
    distinct, counts = np.unique(stamps, return_counts=True)
    gaps = np.diff(distinct)
    ordered = abs(steps.sum()) >= 0.9 * np.abs(steps).sum() and np.abs(steps).sum() < 3 * len(gaps)
    even = counts.var() < 0.3 * counts.mean() or counts.std() < 0.1 * counts.mean()
    regular = even and np.mean(gaps <= 1.15 * np.median(gaps)) > 0.75
    if entities and pd.Series(stamps).groupby(entities.codes).nunique().max() == 1 and not ordered:
        return timeline  # each entity has one, as with a date of joining
    panel, named = panel_key(timeline, dataset), _TIME_NAME.fullmatch(name)
    if not _are_stamps(times) and not (_are_years(times) and (times % 1).any()):
        # A plain number must show more, since a car's year or an hour of the day is regular too.
        long = _are_years(times) or len(distinct) >= (30 if regular else 500)
        if not named or not ((ordered and long) or panel or (entities and regular)):
            return timeline
    trend, wandering = _course(stamps, dataset)
    lifetime = dated and np.ptp(times) > np.timedelta64(25 * 365, "D")  # then a trend is of age
    signs = [
        *[IN_ORDER] * bool(ordered),
        *[PANEL] * bool(panel),
        *["it is evenly spaced"] * bool(regular),
        *["it is named like the time of a row"] * bool(named),
        *[WANDERS] * wandering,
        *["the target drifts with it"] * (trend > 0.1 and not lifetime and not _SINCE.search(name)),
    ]
    return timeline._replace(signs=tuple(signs))


def class_by_class(timeline: Timeline, dataset: Dataset) -> bool:
    """Whether the classes came one after another, so that the latest rows could score only one."""
    times, y = timeline.times, dataset.y
    latest = times >= np.quantile(times, 0.8, method="lower")
    return (
        bool(dataset.schema.labels) and not np.ptp(y[latest]) and np.mean(y != y[latest][0]) > 0.2
    )


def _course(stamps: np.ndarray, dataset: Dataset) -> tuple[float, bool]:
    """How well the target agrees over long stretches, and whether it does more over short ones."""
    rows = np.random.default_rng(0).permutation(len(stamps))[: 20 * SAMPLED_ROWS]
    rows = rows[np.argsort(stamps[rows], kind="stable")]
    target, bands = Agreement.of(dataset, rows), np.arange(len(rows)) / len(rows)
    coarse = target.within((8 * bands).astype(int))
    fine = target.within(((count := min(len(rows) // 5, 200)) * bands).astype(int))
    wandering = fine - coarse > 0.1 * coarse + 0.02 + 4 * np.sqrt(2 * count) / len(rows)
    return float(coarse - 12 / len(rows)), bool(wandering)
