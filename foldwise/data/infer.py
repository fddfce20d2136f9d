"""What kind each training column is, and whether the target is classes or a number."""

import re
from collections import Counter
from collections.abc import Callable, Iterable
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from foldwise.data.conform import as_categories, as_dates, as_strings, typed
from foldwise.data.schema import WEIGHT, Column, Schema
from foldwise.errors import UserError, counted, quoted
from foldwise.io.cells import GAPS, TRUTHS, aliases, blanked, cell_error, distinct, level
from foldwise.io.values import (
    LARGEST,
    Mark,
    ParsedNumbers,
    is_date,
    is_number,
    iso_dates,
    read_dates,
    read_numbers,
)
from foldwise.params import ColumnKind, DataParams
from foldwise.tasks import Classification

SAMPLE = 500  # rows that settle how a column looks; all rows are then held to that
FEW_LEVELS = 20  # distinct values that could well be a category's levels
_NATIVE: dict[str, ColumnKind] = {**dict.fromkeys("iufm", "number"), "M": "date"}
_CODE = re.compile(r"0[0-9]+")
_BAND = re.compile(r"[<>≤≥]=?\s*[\d.,]+|[\d.,]+\s*(\+|(-|to)\s*[\d.,]+|or \w+)")
_ID_NAME = re.compile(
    r"(.* )?(id|uuid|guid)|id .*|index( level \d+)?|idx|unnamed 0( \d+)*|row ?num(ber)?"
)
_KEY_NAME = re.compile(r"(.* )?(number|no|nr|key|code)")
CLASS_LIMIT = 1_000
FEWEST_CLASS_ROWS = 3  # of a class: one each to train on, validate on and test on
_CLASS_NAME = re.compile(r"\b(class|label|category|type|code|id)$")
_QUANTITY_NAME = re.compile(r"\b(count|cnt|num|number of|n|price|cost|amount|total|quantity)\b")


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

    told = chosen and (chosen, "as you set it")
    kind, reason = told or _role(name, column.kind, pd.Series(array))
    found = {"kind": kind, "reason": reason or column.reason, "dropped": name in params.drop}
    if kind == "category":
        array = array if column.kind == "category" else as_categories(values, {})
        levels = array.categories.tolist() + ([""] if array.isna().any() else [])
        return column.model_copy(update=found | {"aliases": tuple(aliases(levels).items())}), array
    if kind != "constant" and column.kind == "category":
        array = as_strings(array)  # levels that seldom repeat save no memory
    return column.model_copy(update=found), array


def _settled(values: pd.Series, mark: Mark | None, remedy: str) -> tuple[ParsedNumbers, Mark]:
    """A training column's numbers and decimal mark; an error for a typo or an ambiguity."""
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
    texts = (read_numbers(_sample(values)) for values in columns if values.dtype.kind == "O")
    marks = {numbers.mark for numbers in texts if not numbers.unreadable.any()} - {None}
    return marks.pop() if len(marks) == 1 else None


def _read_as(kind: ColumnKind, values: pd.Series, params: DataParams, mark: Mark | None) -> tuple:
    if kind == "date":
        return _read_dates(values, params)
    if kind == "number":
        numbers, mark = _settled(values, mark, "or add the column to data.categorical")
        huge = (np.abs(numbers.by_point) > LARGEST).any()
        reason = "infinite and huge values are read as missing" if huge else ""
        array = numbers.values(mark)
        small = not (np.abs(array) >= 100).any()
        return Column(
            name=str(values.name), kind=kind, decimal=mark, small=small, reason=reason
        ), array
    column = Column(name=str(values.name), kind=kind)
    return column, typed(values, column)


def _read_dates(values: pd.Series, params: DataParams) -> tuple[Column, np.ndarray]:
    moments = iso_dates(values)
    dates = read_dates(values if moments is None else _sample(values))
    day_first = dates.day_first
    if day_first is None and params.dates != "auto":
        day_first = params.dates == "day_first"
    name = str(values.name)
    column = Column(name=name, kind="date", day_first=day_first, last_year=dates.last_year)
    return column, as_dates(values, dates, column) if moments is None else moments


def appearance(values: pd.Series) -> ColumnKind:
    """Whether the values are numbers, dates or booleans, typos aside, or else a category."""
    if values.dtype.kind in _NATIVE and values.notna().any():  # an empty one has no type
        return _NATIVE[values.dtype.kind]
    counts = _counts(_sample(values))
    if len(counts) <= FEW_LEVELS:  # then one rare level matters, and looking at every row is cheap
        counts = _counts(values)
    if not counts:
        return "category"
    if all(text.lower() in TRUTHS for text in counts):
        return "boolean"
    declared = isinstance(values.dtype, pd.CategoricalDtype)
    if not declared and not any(map(_CODE.fullmatch, counts)) and _mostly(is_number, counts):
        return "number"
    return "date" if _mostly(is_date, counts) else "category"


def _role(name: str, kind: ColumnKind, values: pd.Series) -> tuple[ColumnKind, str]:
    """The final kind of a column typed by its appearance, and the reason if it is worth a word."""
    filled = values.dropna()
    if filled.empty:
        return "constant", "empty"
    if len(filled) == len(values) and (filled == filled.iloc[0]).all():
        return "constant", "the same in every row"
    if kind == "number":
        return _number_role(filled.to_numpy(), name_words(name))
    if kind == "category":
        return _text_role(filled, name_words(name))
    return kind, ""


def _sample(values: pd.Series) -> pd.Series:
    """Cells from all over a column, the same ones each time."""
    if len(values) <= SAMPLE:
        return values
    return values.iloc[np.sort(np.random.default_rng(0).choice(len(values), SAMPLE, replace=False))]


def name_words(name: str) -> str:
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
    if fitting > FEW_LEVELS:
        return len(odd) <= max(3, fitting // 20)
    return odd_rows <= max(1, rows // 200) and not any(map(_BAND.fullmatch, odd))


def _number_role(values: np.ndarray, name: str) -> tuple[ColumnKind, str]:
    if not (values == np.round(values)).all():
        return "number", ""
    count = len(pd.unique(values))
    variety, span = count / len(values), float(values.max()) - float(values.min()) + 1
    if _ID_NAME.fullmatch(name):
        if variety >= 0.5:
            return "identifier", "named like an id"
        return "category", "named like an id, but often repeated"
    if count >= FEW_LEVELS and variety >= 0.99 and _KEY_NAME.fullmatch(name):
        return "identifier", "named like an id"
    # Measurements may all differ too, but then they leave gaps in their range.
    running = (variety >= 0.5 and span == count) or (variety >= 0.99 and span < 1.25 * count)
    return ("identifier", "a running number") if running and count >= FEW_LEVELS else ("number", "")


def _text_role(values: pd.Series, name: str) -> tuple[ColumnKind, str]:
    levels = values.cat.categories
    variety = len(levels) / len(values)
    if len(levels) > FEW_LEVELS and variety >= 0.2:
        lengths = [len(text.split()) for text in _sample(pd.Series(levels))]
        if np.mean(lengths) >= 4:
            return "text", ""
    if _ID_NAME.fullmatch(name) and variety >= 0.5:
        return "identifier", "named like an id"
    if len(values) >= FEW_LEVELS and variety >= 0.95:
        return "identifier", "different in nearly every row"
    return "category", ""


class Target(NamedTuple):
    y: np.ndarray  # [rows] of float64: positions in labels, or values; NaN for blank
    labels: tuple[str, ...] = ()
    decimal: Mark = "."
    note: str = ""  # on a task that could have been the other


def read_target(values: pd.Series, params: DataParams, mark: Mark | None) -> Target:
    task: str = params.task
    note = ""
    if task == "auto" and params.target in params.categorical:
        task = "classification"
    if task == "auto" and appearance(values) == "number":
        task, note = _task_of_numbers(values)
    if task != "regression":
        return Target(*_classes(values), note=note)
    numbers, mark = _settled(values, mark, "or set data.task to classification")
    return Target(numbers.values(mark).astype(np.float64), decimal=mark, note=note)


def check_target(y: np.ndarray, labels: tuple[str, ...], name: str) -> None:
    """Refuse a target that cannot be learned and scored. `y` holds no blanks."""
    if len(np.unique(y)) < 2:
        only = f'is "{labels[int(y[0])]}"' if labels else f"is {y[0]:g}"
        raise UserError(f'The target "{name}" {only} in every row. Check data.target.')
    if not labels:
        return
    or_regression = ", or set data.task to regression" if all(map(is_number, labels)) else ""
    if len(labels) > CLASS_LIMIT:
        raise UserError(
            f'The target "{name}" has {len(labels):,} classes, and the limit is '
            f"{CLASS_LIMIT:,}. Check data.target, or merge classes{or_regression}."
        )
    counts = np.bincount(y.astype(np.intp), minlength=len(labels))
    rare = [
        f'"{label}" has {counted(count, "row")}'
        for label, count in zip(labels, counts, strict=True)
        if count < FEWEST_CLASS_ROWS
    ]
    if rare:
        more = f", and {len(rare) - 5:,} more classes have as few" if len(rare) > 5 else ""
        raise UserError(
            f'In the target "{name}", class {", ".join(rare[:5])}{more}. A class needs at least '
            f"{FEWEST_CLASS_ROWS} rows. Add rows, merge it with another class or remove its rows"
            f"{or_regression}."
        )


def checked_target(values: pd.Series, schema: Schema) -> np.ndarray:
    """As conform_target, but a value that is neither blank nor readable is refused."""
    values = blanked(values, schema.missing)
    y = conform_target(values, schema)
    if not schema.labels:
        typed(values, Column(name=schema.target, kind="number"))  # names a typo
    elif unknown := unknown_labels(values, schema):
        raise UserError(
            f"It has the labels {quoted(unknown)}, which training lacks: training has "
            f"{quoted(schema.labels)}. Spell them alike in both files, or remove those rows."
        )
    return y


def unknown_labels(values: pd.Series, schema: Schema) -> tuple[str, ...]:
    """The classes that `values` has and the schema lacks."""
    values = blanked(values, schema.missing)[np.isnan(conform_target(values, schema))]
    return tuple(sorted(set(_spellings(values)[1]) - {"", "NA"})) if schema.labels else ()


def conform_weights(raw: pd.DataFrame, schema: Schema) -> np.ndarray:
    """Those of data.weight, if the rows have its column. One that cannot be read is 0."""
    for column in schema.columns:
        if column.reason == WEIGHT and column.name in raw:
            return np.nan_to_num(read_numbers(raw[column.name]).values(column.decimal)).clip(0)
    return np.ones(len(raw))


def _task_of_numbers(values: pd.Series) -> tuple[str, str]:
    """The task, and a note for the user where the values allow both."""
    numbers = read_numbers(values).values(".")
    levels, counts = np.unique(numbers[~np.isnan(numbers)], return_counts=True)
    if len(levels) <= 2:
        return "classification", ""
    if (levels != np.round(levels)).any() or len(levels) > CLASS_LIMIT:
        return "regression", ""
    name = name_words(str(values.name))
    if _CLASS_NAME.search(name):
        return "classification", ""
    if _QUANTITY_NAME.search(name):
        classes = False
    elif len(levels) <= FEW_LEVELS // 2:  # classes, unless they thin out from zero as counts do
        tail = counts[len(counts) // 2 :]
        classes = not (levels[0] == 0 and len(levels) > 5 and 4 * tail.mean() < counts.max())
    else:  # a quantity, unless they are numbered from 0 or 1 and about equally common
        numbered = levels[0] in (0, 1) and levels[-1] <= len(levels)
        even = counts.min() >= FEWEST_CLASS_ROWS and counts.std() < counts.mean() / 2
        classes = numbered and even
    task, other = ("classification", "regression") if classes else ("regression", "classification")
    note = (
        f'"{values.name}" holds {len(levels):,} different whole numbers, taken as '
        f"{'classes' if classes else 'a quantity'}. For {other}, set data.task to {other}."
    )
    return task, note


def _classes(values: pd.Series) -> tuple[np.ndarray, tuple[str, ...]]:
    codes, texts = _spellings(values)
    keys = [text.lower() if text.lower() in TRUTHS else level(text) for text in texts]
    if all(key in TRUTHS or is_number(key) for key in set(keys) - {"", "NA"}):
        keys = ["" if key == "NA" else key for key in keys]  # R's blank, here not a region
    # 1 and 1.0, or True and TRUE, are one class, under its commonest spelling.
    counts: Counter[tuple[str, str]] = Counter()
    for key, text, count in zip(keys, texts, np.bincount(codes).tolist(), strict=True):
        counts[key, text] += count
    written = {key: text for (key, text), _ in reversed(counts.most_common()) if key}
    numeric = all(re.fullmatch(r"-?[0-9]+(\.[0-9]+)?", key) for key in written)
    order = sorted(written, key=lambda key: (float(key) if numeric else 0, written[key]))
    positions = {key: position for position, key in enumerate(order)}
    y = np.array([positions.get(key, np.nan) for key in keys], dtype=np.float64)[codes]
    return y, tuple(written[key] for key in order)


def _spellings(values: pd.Series) -> tuple[np.ndarray, list[str]]:
    codes, texts = distinct(values)
    return codes, [text if level(text) else "" for text in texts]


def conform_target(values: pd.Series, schema: Schema) -> np.ndarray:
    """[rows] of float64: positions in `schema.labels`, or values. NaN for blank or unknown."""
    values = blanked(values, schema.missing)
    if not schema.labels:
        return read_numbers(values).values(schema.target_decimal).astype(np.float64)
    positions = {level(label): position for position, label in enumerate(schema.labels)}
    for alias, name in aliases(positions).items():
        if alias:  # a blank label stays unknown: a score must not rest on a guess
            positions[alias] = positions[name]
    codes, texts = distinct(values)
    # Some published test files end each row with a full stop.
    found = [positions.get(level(t), positions.get(t.removesuffix("."), np.nan)) for t in texts]
    return np.array(found, dtype=np.float64)[codes]


def target_column(y: np.ndarray, schema: Schema) -> Any:
    if not schema.labels:
        return y
    positions, values = y.astype(np.intp), Classification(labels=schema.labels).label_values
    if values.dtype != object:
        return values[positions]
    if all(re.fullmatch(r"-?(0|[1-9][0-9]*)(\.[0-9]+)?", label) for label in schema.labels):
        return values.astype(np.float64)[positions]
    return pd.Categorical.from_codes(positions, pd.Index(schema.labels, dtype="str"))
