"""Expectations as plain data: those of params.yaml, those built in, and a suite that is kept."""

import math
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from datetime import date, datetime, time
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from foldwise.data.schema import Dataset
from foldwise.display import percent, shown
from foldwise.errors import UserError, require_column
from foldwise.params import ColumnRules, ValidateParams
from foldwise.storage import Record

BETWEEN = "expect_column_values_to_be_between"
IN_SET = "expect_column_values_to_be_in_set"
NOT_NULL = "expect_column_values_to_not_be_null"
UNIQUE = "expect_column_values_to_be_unique"
FEWEST_ROWS = 10
MOST_MISSING = 0.5
FAR = 100  # widths of a column's central 98%; long honest tails stay inside
MOST_COLUMNS = 25  # per kind of rule, the worst first; each expectation costs milliseconds
MOST_SPELLINGS = 1000
Entry = dict[str, Any]  # as in validate.expectations: `type` and its arguments
Expected = tuple[str, Entry]  # the type, and its arguments but for the column
HAS_COLUMNS = "expect_table_columns_to_match_set"
MOST_VALUES = 200  # a category with more is not listed
FEWEST_VALUES = 20  # fewer say too little about a number's range


@dataclass(frozen=True)
class Rule:
    type: str
    arguments: Mapping[str, Any]
    origin: str
    remedy: str
    wording: str = ""  # for a rule whose type and arguments do not say what it is for

    @property
    def columns(self) -> list[str]:
        """The columns whose values the rule reads."""
        names = [self.arguments.get(key) for key in ("column", "column_A", "column_B")]
        if self.type != "expect_table_columns_to_match_ordered_list":
            listed = self.arguments.get("column_list")
            names += listed if isinstance(listed, list | tuple) else []
        return [str(name) for name in names if name is not None]

    @property
    def statement(self) -> str:
        """What should hold, in words."""
        if wording := self.wording or self.arguments.get("description"):
            return str(wording)
        given = {key: value for key, value in self.arguments.items() if key != "severity"}
        if claim := _claim(self.type, given):
            return f"{shown(self.columns)} should {claim}"
        return f"{self.type} should hold" + (f" ({shown(given)})" if given else "")


def _claim(type_: str, given: Mapping[str, Any]) -> str:
    """The common expectations in plain words; empty for the others."""
    if set(given) - {"column", "mostly", "min_value", "max_value", "value_set"}:
        return ""
    mostly = float(given.get("mostly", 1))
    share = f" in {percent(mostly)} of rows" if mostly < 1 else ""
    low, high = given.get("min_value"), given.get("max_value")
    if low is None or high is None:
        bounds = f"at least {shown(low)}" if high is None else f"at most {shown(high)}"
    else:
        bounds = f"between {shown(low)} and {shown(high)}"
    return {
        BETWEEN: f"be {bounds}{share}",
        IN_SET: f"be one of {shown(given.get('value_set'))}{share}",
        NOT_NULL: f"be at most {percent(1 - mostly)} missing" if mostly < 1 else "never be missing",
        UNIQUE: f"be unique{share}",
        "expect_column_mean_to_be_between": f"have a mean {bounds}",
        "expect_column_median_to_be_between": f"have a median {bounds}",
    }.get(type_, "")


def from_entry(entry: Mapping[str, Any], origin: str, remedy: str) -> Rule:
    """The rule for `type:` and its arguments."""
    arguments = dict(entry)
    type_ = arguments.pop("type", None)
    if not isinstance(type_, str):
        raise UserError(f"{origin} has an entry with no type ({shown(arguments)}). Add its `type`.")
    return Rule(type_, arguments, origin, remedy)


def users_rules(params: ValidateParams, table: pd.DataFrame) -> Iterator[Rule]:
    remedy = "Correct the data, or change {} in params.yaml."
    for name, rules in params.columns.items():
        require_column(name, table.columns, "validate.columns")
        origin = f"validate.columns.{name}"
        for type_, arguments in _column_rules(rules, table[name], origin):
            yield Rule(type_, {"column": name, **arguments}, origin, remedy.format(origin))
    for entry in params.expectations:
        yield from_entry(entry, "validate.expectations", remedy.format("validate.expectations"))


def _column_rules(rules: ColumnRules, values: pd.Series, origin: str) -> Iterator[Expected]:
    limits = {"min_value": (rules.min, time.min), "max_value": (rules.max, time.max)}
    bounds: dict[str, Any] = {}
    for key, (limit, time_of_day) in limits.items():
        if limit is None:
            continue
        if isinstance(limit, date) != (values.dtype.kind == "M"):
            raise UserError(
                f"{origin} has the limit {shown(limit)}, which does not suit that column. "
                'Give dates, such as "2024-01-31", for a column of dates, and numbers otherwise.'
            )
        bounds[key] = datetime.combine(limit, time_of_day) if isinstance(limit, date) else limit
    if len(bounds) == 2 and bounds["min_value"] > bounds["max_value"]:
        raise UserError(f"{origin} has a min above its max. Swap them.")
    if bounds:
        yield BETWEEN, bounds
    if rules.values is not None:
        yield IN_SET, {"value_set": list(rules.values)}
    if rules.max_missing is not None:
        yield NOT_NULL, {"mostly": round(1 - rules.max_missing, 12)}
    if rules.unique:
        yield UNIQUE, {}


def built_in_rules(dataset: Dataset) -> Iterator[Rule]:
    """Only a table that cannot be learned from fails these; the rest warn."""
    table, schema = dataset.table, dataset.schema
    yield Rule(
        "expect_table_row_count_to_be_between",
        {"min_value": FEWEST_ROWS + dataset.source.test_rows},
        "built in",
        "Collect more rows, or check that the whole file was read.",
        f"There should be at least {FEWEST_ROWS} rows to learn from",
    )

    def named(kind: str) -> list[str]:
        names = [c.name for c in schema.columns if c.kind == kind and not c.dropped]
        return names + [schema.target] * (kind == schema.task.target_kind)

    missing = pd.Series({c.name: table[c.name].isna().mean() for c in schema.inputs}, dtype=float)
    for name in missing.nlargest(MOST_COLUMNS).index:
        remedy = "If it is of no use, add it to data.drop."
        yield _warning(NOT_NULL, name, remedy, mostly=1 - MOST_MISSING)
    for name in named("identifier")[:MOST_COLUMNS]:
        yield _warning(UNIQUE, name, "If rows that share it belong together, see split.group.")
    if not schema.image:
        yield from _no_far_values(
            table, [name for name in named("number") if name != schema.target]
        )
    yield from _one_spelling(table, named("category"))


def _warning(type_: str, column: str, remedy: str, wording: str = "", **arguments: Any) -> Rule:
    arguments = {"column": column, "severity": "warning", **arguments}
    return Rule(type_, arguments, "built in", remedy, wording)


def _no_far_values(table: pd.DataFrame, names: list[str]) -> Iterator[Rule]:
    """Catches a slipped decimal point, and 999999 standing for "unknown"."""
    reaches = []
    for name in names:
        values = np.sort(table[name].dropna().to_numpy(float))
        if len(values) < FEWEST_ROWS:
            continue
        tail = max(len(values) // 100, 1)
        low, high = values[tail], values[-1 - tail]
        if width := high - low:
            reach = max(low - values[0], values[-1] - high) / width
            reaches.append((reach, name, low - FAR * width, high + FAR * width))
    for _, name, low, high in sorted(reaches, reverse=True)[:MOST_COLUMNS]:
        yield _warning(
            BETWEEN,
            name,
            "If that is a typo or stands for a missing value, correct or blank it.",
            f'"{name}" should have no value far from all others',
            min_value=float(low),
            max_value=float(high),
        )


def _one_spelling(table: pd.DataFrame, names: list[str]) -> Iterator[Rule]:
    """Catches "Paris" beside "paris". Single letters, such as grades, may differ by case."""
    candidates = []
    for name in names:
        by_frequency = table[name].value_counts().index
        if len(by_frequency) > MOST_SPELLINGS or by_frequency.dtype.kind in "biuf":
            continue
        usual: dict[str, str] = {}
        for value in map(str, by_frequency):
            usual.setdefault(" ".join(value.lower().split()) if len(value) > 1 else value, value)
        candidates.append((len(usual) - len(by_frequency), name, list(usual.values())))
    for _, name, spellings in sorted(candidates)[:MOST_COLUMNS]:
        yield _warning(
            IN_SET,
            name,
            "Each spelling counts as a value of its own. Merge those that mean the same.",
            f'"{name}" should spell each value one way',
            value_set=spellings,
        )


class KeptSuite(Record):
    expectations: tuple[Entry, ...]


def keep_suite(dataset: Dataset, path: Path) -> None:
    """Write expectations that today's data meets, with slack for the next file from its source."""
    schema = dataset.schema
    kinds: dict[str, str] = {column.name: column.kind for column in schema.inputs}
    kinds[schema.target] = schema.task.target_kind
    entries = [{"type": HAS_COLUMNS, "column_set": list(kinds), "exact_match": False}]
    for name in [schema.target] if schema.image else kinds:
        for type_, arguments in _inferred(dataset.table[name], kinds[name]):
            entries.append({"type": type_, "column": name, **arguments})
    KeptSuite(expectations=tuple(entries)).write(path)


def kept_rules(path: Path, table: pd.DataFrame) -> list[Rule]:
    """The rules kept at `path`, if any. A lost column fails once, not in each of its rules."""
    if not path.exists():
        return []
    try:
        entries = KeptSuite.read(path).expectations
    except UserError:
        raise
    except (ValueError, KeyError, TypeError) as error:
        raise UserError(
            f"{path} is not a kept suite: {' '.join(str(error).split())[:200]}. "
            "Correct it, or write it again with `foldwise expect`."
        ) from None
    remedy = f"Correct the data. If the change is real, edit {path} or run `foldwise expect` again."
    rules = [from_entry(entry, str(path), remedy) for entry in entries]
    needed = {n for r in rules if r.type == HAS_COLUMNS for n in r.arguments.get("column_set", ())}
    lost = needed - set(table.columns)
    return [rule for rule in rules if lost.isdisjoint(rule.columns)]


def _inferred(values: pd.Series, kind: str) -> Iterator[Expected]:
    present = values.dropna()
    missing = 1 - len(present) / len(values)
    if (mostly := _mostly(1.5 * missing + 0.05, len(values))) > 0:
        yield NOT_NULL, {"mostly": mostly}
    if kind in ("category", "boolean"):
        yield from _known_values(present)
    elif kind == "number" and len(present) >= FEWEST_VALUES:
        yield from _usual_size(present.to_numpy(float))


def _mostly(exceptions: float, rows: int) -> float:
    """The share of rows that must comply, allowing for the noise in a share of exceptions."""
    return math.floor(1000 * (1 - exceptions - 3 * math.sqrt(exceptions / rows))) / 1000


def _known_values(values: pd.Series) -> Iterator[Expected]:
    """Where some values are rare, the next file brings new ones about as often."""
    counts = values.value_counts().loc[lambda counts: counts > 0]
    if not 0 < len(counts) <= MOST_VALUES:
        return
    mostly = min(_mostly(counts[counts < 5].sum() / len(values), len(values)), 0.999)
    if mostly > 0.5:
        yield IN_SET, {"value_set": sorted(counts.index.tolist()), "mostly": mostly}


def _usual_size(values: np.ndarray) -> Iterator[Expected]:
    """A wide range catches stray values; the middle of the values catches a change of unit."""
    least, low, high, most = np.quantile(values, [0, 0.1, 0.9, 1])
    span = most - least
    floor = max(least - span, 0) if least >= 0 else least - span
    yield BETWEEN, {**_bounds(floor, most + span), "mostly": _mostly(0.01, len(values))}
    margin = (high - low) / 2
    if np.mean(values == 0) < 0.1 or least < 0:
        floor = max(low - margin, low / 2) if low > 0 else low - margin
        if margin:
            yield "expect_column_median_to_be_between", _bounds(floor, high + margin)
    elif np.count_nonzero(values) >= FEWEST_VALUES:  # many zeros: the median stays 0 in any unit
        mean, noise = values.mean(), 3 * values.std() / math.sqrt(len(values))
        yield "expect_column_mean_to_be_between", _bounds(max(mean - noise, 0) / 10, 10 * mean)


def _bounds(low: float, high: float) -> Entry:
    """Rounded outwards to a few digits, for the reader."""
    digits = 2 - math.floor(math.log10(min(high - low, abs(low) or math.inf) or 1))
    step = 10.0**-digits
    return {
        "min_value": round(math.floor(low / step) * step, digits),
        "max_value": round(math.ceil(high / step) * step, digits),
    }
