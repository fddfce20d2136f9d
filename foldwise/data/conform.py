"""Raw rows to typed rows, by a training schema: the one path for test files and all prediction."""

from contextlib import suppress
from functools import lru_cache
from typing import Any

import numpy as np
import pandas as pd

from foldwise.custom import UserFunction
from foldwise.data.schema import Column, Schema
from foldwise.errors import UserError, did_you_mean, quoted
from foldwise.io.cells import GAPS, blanked, cell_error, distinct, level, unique_names
from foldwise.io.values import (
    Mark,
    ParsedDates,
    ParsedNumbers,
    iso_dates,
    may_group,
    read_dates,
    read_each,
    read_numbers,
)
from foldwise.params import ColumnKind

_TRUE = ("true", "t", "yes", "y", "1")
_FALSE = ("false", "f", "no", "n", "0")
_BOOLEANS = dict.fromkeys(_TRUE, 1) | dict.fromkeys(_FALSE, 0) | dict.fromkeys(GAPS, -1)
AMBIGUOUS = "could have the day or the month first."
_EITHER_MARK = (
    "could have a decimal mark or a thousands mark: training points to one, and these rows to the "
    "other. Write it as 1234 or 1.2340, or name the decimal mark, as in predict --decimal ,"
)
_OTHER_ORDER = (
    f"{AMBIGUOUS} Training had one order, and other rows here have the other. Write dates as "
    "2020-12-31, or name the order, as in predict --dates day_first"
)
_FIX = "Correct it or leave it blank."


def conform(frame: pd.DataFrame, schema: Schema) -> pd.DataFrame:
    """Exactly `schema.inputs`, matched by name, typed and in order, with a RangeIndex.

    An error cites the frame's index: as a line if the index is named "line", else as a row.
    """
    if schema.derive:
        given = for_function(conform(frame, schema.given))
        frame = derived(schema.derive, given).set_axis(frame.index)
    raw = _select(frame, schema)
    numbers = _numbers({column: raw[column] for column in raw if column.kind == "number"})
    arrays = {c.name: numbers.pop(c) if c in numbers else typed(raw[c], c) for c in raw}
    return pd.DataFrame(arrays, index=pd.RangeIndex(len(frame)), copy=False)


def _numbers(raw: dict[Column, pd.Series]) -> dict[Column, np.ndarray]:
    """Only a row's own cells settle how its 1,234 is read. Other rows can only refuse that.

    If a cell of the row proves another decimal mark than training had, that mark counts. Else
    the column's size decides if it was always small, and else training's mark does.
    """
    read = {column: read_numbers(values) for column, values in raw.items()}
    arrays = {c: as_numbers(raw[c], read[c], c.decimal) for c in raw}
    texts = [column for column, values in raw.items() if values.dtype.kind == "O"]
    foreign = [mark for c in texts for mark in read[c].marks if mark != c.decimal]
    doubts = [
        may_group(raw[c], ".," if foreign else c.thousands) for c in texts if foreign or c.small
    ]
    if not np.any(doubts):
        return arrays

    rows = np.any(doubts, axis=0)
    cells, own = {c: read_each(raw[c][rows]) for c in texts}, np.full(rows.sum(), "")
    for column, numbers in cells.items():
        own = np.where(numbers.proofs == column.thousands, column.thousands, own)
    for column, numbers in cells.items():
        point, comma = np.abs(numbers.by_point), np.abs(numbers.by_comma)
        usual = np.where(point < comma, ".", ",") if column.small else column.decimal
        marks, doubtful = np.where(own == "", usual, own), np.abs(point - comma) > 0
        shown = read[column].mark or next(iter(foreign), None)
        shown = shown or (column.decimal if any(read[c].marks for c in texts) else None)
        if shown and (clash := doubtful & (own == "") & (marks != shown)).any():
            raise cell_error(raw[column][rows], clash, _EITHER_MARK)
        arrays[column] = arrays[column].astype(np.float64)
        arrays[column][np.flatnonzero(rows)[doubtful]] = numbers.by(marks)[doubtful]
    return arrays


def for_function(rows: pd.DataFrame) -> pd.DataFrame:
    """Typed rows as data.derive gets them, in dtypes that do not depend on the rows at hand."""
    dtypes = {"i": "float64", "u": "float64", "O": "str"}
    return rows.astype({name: dtypes.get(dtype.kind, dtype) for name, dtype in rows.dtypes.items()})


def derived(function: UserFunction, rows: pd.DataFrame) -> pd.DataFrame:
    """What data.derive makes of the rows. If it returns only new columns, they are added."""
    result = function(rows.copy(deep=False))
    if not isinstance(result, pd.DataFrame):
        raise UserError(f"{function} returns {type(result).__name__}. Make it return a DataFrame.")
    if not result.index.equals(rows.index):
        raise UserError(f"{function} changes the rows. Make it return each once, and in order.")
    result = result.set_axis(unique_names(result.columns), axis=1)
    return pd.concat([rows, result], axis=1) if set(rows).isdisjoint(result) else result


def typed(values: pd.Series, column: Column) -> Any:
    """The values as an array of the dtype that the column's kind has."""
    match column.kind:
        case "number":
            return as_numbers(values, read_numbers(values), column.decimal)
        case "boolean":
            return _as_booleans(values)
        case "date":
            moments = iso_dates(values)
            return as_dates(values, read_dates(values), column) if moments is None else moments
        case "category":
            return as_categories(values, dict(column.aliases))
    return as_strings(as_categories(values, {}))


def as_numbers(values: pd.Series, numbers: ParsedNumbers, mark: Mark) -> np.ndarray:
    if numbers.unreadable.any():
        raise cell_error(values, numbers.unreadable, f"is not a number. {_FIX}")
    return numbers.values(mark)


def as_categories(values: pd.Series, aliases: dict[str, str]) -> pd.Categorical:
    codes, texts = distinct(values)
    names = [aliases.get(name, name) for name in map(level, texts)]
    levels = tuple(sorted(name for name in dict.fromkeys(names) if name))
    positions = {name: position for position, name in enumerate(levels)}
    recoded = np.array([positions.get(name, -1) for name in names], dtype=np.int32)[codes]
    dtype = _dtype(levels) if len(levels) <= 1 else _dtype.__wrapped__(levels)
    return pd.Categorical.from_codes(recoded, dtype=dtype, validate=False)


def as_strings(values: pd.Categorical) -> Any:
    return values.categories.array.take(values.codes, allow_fill=True)


@lru_cache(maxsize=4096)  # making one is most of a single row's cost
def _dtype(levels: tuple[str, ...]) -> pd.CategoricalDtype:
    return pd.CategoricalDtype(pd.Index(levels, dtype="str"))


def _as_booleans(values: pd.Series) -> pd.arrays.BooleanArray:
    codes, texts = distinct(values)
    states = np.array([_BOOLEANS.get(level(text).lower(), 2) for text in texts], np.int8)[codes]
    if (states == 2).any():
        raise cell_error(values, states == 2, f"is neither true nor false. {_FIX}")
    return pd.arrays.BooleanArray(states == 1, mask=states == -1)


def as_dates(values: pd.Series, dates: ParsedDates, column: Column) -> np.ndarray:
    day_first = column.day_first if dates.day_first is None else dates.day_first
    if column.day_first not in (None, day_first) and dates.ambiguous.any():
        raise cell_error(values, dates.ambiguous, _OTHER_ORDER)
    if day_first is None and dates.ambiguous.any():
        remedy = "Write dates as 2020-12-31, or train with data.dates: day_first or month_first."
        raise cell_error(values, dates.ambiguous, f"{AMBIGUOUS} {remedy}")
    moments = dates.values(bool(day_first), column.last_year)
    if (unreadable := np.isnat(moments) & ~dates.gaps).any():
        raise cell_error(values, unreadable, f"is not a date like the column's others. {_FIX}")
    return moments


def _select(frame: pd.DataFrame, schema: Schema) -> dict[Column, pd.Series]:
    names = unique_names(frame.columns.tolist())
    by_name = dict(zip(names, (values for _, values in frame.items()), strict=True))
    wanted = [column.name for column in schema.inputs]
    if absent := [name for name in wanted if name not in by_name]:
        hint = did_you_mean(absent[0], set(names) - set(wanted))
        noun = "column" if len(absent) == 1 else "columns"
        raise UserError(f"The rows lack the {noun} {quoted(absent)}, which the model needs.{hint}")
    return {column: blanked(by_name[column.name], schema.missing) for column in schema.inputs}


def typed_like(raw: pd.DataFrame, column: Column, train: pd.Series) -> Any:
    """A test column that no model reads: typed as in training, or blank where that fails."""
    with suppress(KeyError, UserError):
        return typed(raw[column.name], column.model_copy(update={"kind": kind_of(train)}))
    return train.iloc[:0].reindex(range(len(raw))).array


def kind_of(values: pd.Series) -> ColumnKind:
    """The kind that gives a typed column's dtype."""
    kinds: dict[str, ColumnKind] = {"i": "number", "f": "number", "M": "date", "b": "boolean"}
    return kinds.get(values.dtype.kind, "text")
