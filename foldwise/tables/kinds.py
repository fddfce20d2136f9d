"""What kind each column of a training table is, and how its numbers and dates are spelled."""

import re
from collections.abc import Callable
from typing import Any

import numpy as np
import pandas as pd

from foldwise.params.data import DataParams, Kind
from foldwise.tables.cells import GAPS, TRUTHS, aliases, cell_error, distinct
from foldwise.tables.conform import as_categories, as_numbers, typed
from foldwise.tables.dates import is_date, read_dates
from foldwise.tables.numbers import Mark, Numbers, is_number, read_numbers
from foldwise.tables.schema import Column

SAMPLE = 2_000  # rows that settle what a column looks like; all rows are then held to it
FEW = 20  # distinct values that could well be a category's levels

_BAND = re.compile(r"[<>≤≥]=?\s*[\d.,]+|[\d.,]+\s*(\+|(-|to)\s*[\d.,]+|or \w+)")
_ID_NAME = re.compile(
    r"(.* )?(id|uuid|guid)|id .*|index( level \d+)?|idx|unnamed 0|row ?(num\w*|no)"
)


def read_column(values: pd.Series, params: DataParams, mark: Mark | None) -> tuple[Column, Any]:
    """A column's description and its typed array. `mark` is the file's decimal mark, if known."""
    name = str(values.name)
    chosen = params.kinds.get(name, "category" if name in params.categorical else None)
    dropped = name in params.drop
    unread = dropped or chosen in ("identifier", "constant")
    try:
        column, array = _read_as(values, None if unread else chosen, params, mark)
    except ValueError:
        if not unread:
            raise
        column, array = _read_as(values, "category", params, mark)
    kind, reason = (chosen, "as set in params.yaml") if chosen else _role(column, pd.Series(array))
    if kind == "category" and column.kind != "category":
        column, array = _read_as(values, "category", params, mark)
    update = {"kind": kind, "reason": reason, "dropped": dropped}
    if kind != "category":
        update["aliases"] = {}
    return column.model_copy(update=update), array


def appearance(values: pd.Series) -> Kind:
    """Whether the values are numbers, dates or booleans, typos aside, or else a category."""
    if native := {"i": "number", "u": "number", "f": "number", "M": "date"}.get(values.dtype.kind):
        return native  # type: ignore[return-value]
    codes, texts = distinct(sample(values))
    counts: dict[str, int] = {}
    for text, count in zip(texts, np.bincount(codes).tolist(), strict=True):
        if text.lower() not in GAPS:
            counts[text] = counts.get(text, 0) + count
    if not counts:
        return "category"
    if all(text.lower() in TRUTHS for text in counts):
        return "boolean"
    declared = isinstance(values.dtype, pd.CategoricalDtype)
    coded = any(re.fullmatch(r"0[0-9]+", text) for text in counts)
    if not declared and not coded and _mostly(is_number, counts):
        return "number"
    return "date" if _mostly(is_date, counts) else "category"


def sample(values: pd.Series) -> pd.Series:
    """Filled cells from all over a column."""
    values = values.dropna() if values.hasnans else values
    if len(values) <= SAMPLE:
        return values
    return values.iloc[np.sort(np.random.default_rng(0).choice(len(values), SAMPLE, replace=False))]


def settled_numbers(values: pd.Series, mark: Mark | None, remedy: str) -> tuple[Numbers, Mark]:
    """A training column's numbers and decimal mark; an error for a typo or an open reading."""
    numbers = read_numbers(values)
    if numbers.unreadable.any():
        problem = (
            f"is not a number, unlike the rest. Correct it, list it in data.missing, {remedy}."
        )
        raise cell_error(values, numbers.unreadable, problem)
    mark = numbers.mark or mark
    # A point is the default, so 1.234 needs no word, but a comma could be either.
    if mark is None and (open_ := np.abs(numbers.by_point) > np.abs(numbers.by_comma)).any():
        problem = (
            "could have a decimal comma or a thousands comma. "
            'Set data.decimal to "," if 1,234 is a little over one, or to "." if over a thousand.'
        )
        raise cell_error(values, open_, problem)
    return numbers, mark or "."


def file_mark(table: pd.DataFrame, params: DataParams) -> Mark | None:
    """The decimal mark that the user set, or that the table's columns of numbers agree on."""
    if params.decimal != "auto":
        return params.decimal
    texts = (values.head(200) for _, values in table.items() if values.dtype.kind == "O")
    columns = [read_numbers(values) for values in texts if _holds_marks(values)]
    marks = {numbers.mark for numbers in columns if not numbers.unreadable.any()} - {None}
    return marks.pop() if len(marks) == 1 else None


def _holds_marks(values: pd.Series) -> bool:
    return any(isinstance(cell, str) and ("." in cell or "," in cell) for cell in values.tolist())


def _mostly(fits: Callable[[str], bool], counts: dict[str, int]) -> bool:
    """Whether the texts that do not fit look like slips, and not like levels such as "3+"."""
    odd = [text for text in counts if not fits(text)]
    odd_rows, rows = sum(counts[text] for text in odd), sum(counts.values())
    fitting = len(counts) - len(odd)
    if 2 * odd_rows >= rows:
        return False
    if fitting > FEW:
        return len(odd) <= max(3, fitting // 20)
    return odd_rows <= max(1, rows // 200) and not any(map(_BAND.fullmatch, odd))


def _read_as(
    values: pd.Series, kind: Kind | None, params: DataParams, mark: Mark | None
) -> tuple[Column, Any]:
    name, kind = str(values.name), kind or appearance(values)
    if kind == "number":
        numbers, mark = settled_numbers(values, mark, "or add the column to data.categorical")
        return Column(name=name, kind=kind, decimal=mark), as_numbers(values, numbers, mark)
    if kind == "category":
        array = as_categories(values, {})
        levels = array.categories.tolist() + ([""] if array.isna().any() else [])
        return Column(name=name, kind=kind, aliases=aliases(levels)), array
    column = _date_column(values, params) if kind == "date" else Column(name=name, kind=kind)
    return column, typed(values, column)


def _date_column(values: pd.Series, params: DataParams) -> Column:
    dates = read_dates(sample(values) if values.dtype.kind == "M" else values)
    day_first = dates.day_first
    if day_first is None and params.dates != "auto":
        day_first = params.dates == "day_first"
    if day_first is None and dates.ambiguous.any():
        problem = (
            "could have the day or the month first. Set data.dates to day_first or month_first."
        )
        raise cell_error(values, dates.ambiguous, problem)
    return Column(
        name=str(values.name), kind="date", day_first=day_first, last_year=dates.last_year
    )


def _role(column: Column, values: pd.Series) -> tuple[Kind, str]:
    """The final kind of a typed column, and the reason if it is worth a word."""
    filled = values.dropna()
    if filled.empty:
        return "constant", "empty"
    if len(filled) == len(values) and (filled == filled.iloc[0]).all():
        return "constant", "the same in every row"
    named_id = bool(_ID_NAME.fullmatch(words(column.name)))
    if column.kind == "number":
        return _number_role(filled.to_numpy(), named_id)
    if column.kind == "category":
        return _text_role(filled, named_id)
    return column.kind, ""


def _number_role(values: np.ndarray, named_id: bool) -> tuple[Kind, str]:
    if not (values == np.round(values)).all():
        return "number", ""
    rows = len(values)
    if named_id:
        if 2 * len(pd.unique(values)) >= rows:
            return "identifier", "named like an id, and seldom repeated"
        return "category", "named like an id, and often repeated"
    # Measurements may all differ too, but they do not fill their range without gaps.
    dense = rows >= FEW and rows - 1 <= float(values.max()) - float(values.min()) < 1.25 * rows
    if dense and len(pd.unique(values)) >= 0.99 * rows:
        return "identifier", "a running number"
    return "number", ""


def _text_role(values: pd.Series, named_id: bool) -> tuple[Kind, str]:
    levels = values.cat.categories
    variety = len(levels) / len(values)
    if len(levels) > FEW and variety >= 0.2:
        some = levels[:: len(levels) // SAMPLE + 1]
        if np.mean([len(text.split()) for text in some]) >= 4:
            return "text", "sentences that seldom repeat"
    if named_id and variety >= 0.5:
        return "identifier", "named like an id, and seldom repeated"
    if len(values) >= FEW and variety >= 0.95:
        return "identifier", "different in nearly every row"
    return "category", ""


def words(name: str) -> str:
    """A column's name in lower-case words: CustomerId and customer_id give "customer id"."""
    return " ".join(re.findall(r"[^\W_]+", re.sub(r"(?<=[a-z])(?=[A-Z])", " ", name))).lower()
