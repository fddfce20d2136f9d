"""Type one training column, and record how its numbers or dates are spelled."""

from collections.abc import Iterable
from typing import Any

import numpy as np
import pandas as pd

from foldwise.errors import UserError
from foldwise.params.data import DataParams, Kind
from foldwise.tables.cells import aliases, cell_error
from foldwise.tables.conform import as_categories, as_dates, as_strings, typed
from foldwise.tables.dates import iso_dates, read_dates
from foldwise.tables.kinds import appearance, role, sample
from foldwise.tables.numbers import LARGEST, Mark, Numbers, read_numbers
from foldwise.tables.schema import Column


def read_column(values: pd.Series, params: DataParams, mark: Mark | None) -> tuple[Column, Any]:
    """A column's description and its typed array. `mark` is the file's decimal mark, if known."""
    name = str(values.name)
    chosen = params.kinds.get(name, "category" if name in params.categorical else None)
    unread = chosen in ("identifier", "constant")
    form = chosen if chosen and not unread else appearance(values)
    try:
        column, array = _read_as(form, values, params, mark)
    except UserError:
        if not unread and name not in params.drop:
            raise
        column, array = _read_as("category", values, params, mark)  # no model reads it

    kind, reason = (
        (chosen, "set in params.yaml") if chosen else role(name, column.kind, pd.Series(array))
    )
    found = {"kind": kind, "reason": reason or column.reason, "dropped": name in params.drop}
    if kind == "category":
        array = array if column.kind == "category" else as_categories(values, {})
        levels = array.categories.tolist() + ([""] if array.isna().any() else [])
        return column.model_copy(update=found | {"aliases": tuple(aliases(levels).items())}), array
    if kind != "constant" and column.kind == "category":
        array = as_strings(array)  # levels that seldom repeat save no memory
    return column.model_copy(update=found), array


def settled_numbers(values: pd.Series, mark: Mark | None, remedy: str) -> tuple[Numbers, Mark]:
    """A training column's numbers and decimal mark; an error for a typo or an open reading."""
    numbers = read_numbers(values)
    if numbers.unreadable.any():
        problem = f"is not a number. Correct it, list it in data.missing, {remedy}."
        raise cell_error(values, numbers.unreadable, problem)
    mark = numbers.mark or mark
    # A point is the default, so 1.234 needs no word, but a comma could be either.
    if mark is None and (unsettled := np.abs(numbers.by_point) > np.abs(numbers.by_comma)).any():
        problem = (
            "could have a decimal comma or a thousands comma. "
            'Set data.decimal to "," if 1,234 is a little over one, or to "." if over a thousand.'
        )
        raise cell_error(values, unsettled, problem)
    return numbers, mark or "."


def file_mark(columns: Iterable[pd.Series], params: DataParams) -> Mark | None:
    """The decimal mark that the user set, or that the table's columns of numbers agree on."""
    if params.decimal != "auto":
        return params.decimal
    texts = (read_numbers(sample(values)) for values in columns if values.dtype.kind == "O")
    marks = {numbers.mark for numbers in texts if not numbers.unreadable.any()} - {None}
    return marks.pop() if len(marks) == 1 else None


def _read_as(
    kind: Kind, values: pd.Series, params: DataParams, mark: Mark | None
) -> tuple[Column, Any]:
    if kind == "date":
        return _read_dates(values, params)
    if kind == "number":
        numbers, mark = settled_numbers(values, mark, "or add the column to data.categorical")
        huge = (np.abs(numbers.by_point) > LARGEST).any()
        reason = "infinite and huge values are read as missing" if huge else ""
        column = Column(name=str(values.name), kind=kind, decimal=mark, reason=reason)
        return column, numbers.values(mark)
    column = Column(name=str(values.name), kind=kind)
    return column, typed(values, column)


def _read_dates(values: pd.Series, params: DataParams) -> tuple[Column, np.ndarray]:
    moments = iso_dates(values)
    dates = read_dates(values if moments is None else sample(values))
    day_first = dates.day_first
    if day_first is None and params.dates != "auto":
        day_first = params.dates == "day_first"
    name = str(values.name)
    column = Column(name=name, kind="date", day_first=day_first, last_year=dates.last_year)
    return column, as_dates(values, dates, column) if moments is None else moments
