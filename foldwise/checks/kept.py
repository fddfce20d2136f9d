"""A suite inferred from today's data and kept in a file, so that later data is held to it."""

import math
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from foldwise.checks.rules import BETWEEN, IN_SET, NOT_NULL, Rule, from_entry
from foldwise.errors import UserError
from foldwise.paths import replacing
from foldwise.stored import Record
from foldwise.tables.dataset import Dataset

Entry = dict[str, Any]  # as in validate.expectations: `type` and its arguments

HAS_COLUMNS = "expect_table_columns_to_match_set"
MOST_VALUES = 200  # a category with more is not listed
FEWEST_VALUES = 20  # fewer say too little about a number's range


class KeptSuite(Record):
    expectations: tuple[Entry, ...]


def keep_suite(dataset: Dataset, path: Path) -> None:
    """Write expectations that today's data meets, with slack for the next file from its source."""
    schema = dataset.schema
    kinds: dict[str, str] = {column.name: column.kind for column in schema.inputs}
    kinds[schema.target] = "category" if schema.labels else "number"
    entries = [{"type": HAS_COLUMNS, "column_set": list(kinds), "exact_match": False}]
    for name in [schema.target] if schema.image else kinds:
        for type_, arguments in _inferred(dataset.table[name], kinds[name]):
            entries.append({"type": type_, "column": name, **arguments})
    with replacing(path) as scratch:
        KeptSuite(expectations=tuple(entries)).write(scratch)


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


def _inferred(values: pd.Series, kind: str) -> Iterator[tuple[str, Entry]]:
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


def _known_values(values: pd.Series) -> Iterator[tuple[str, Entry]]:
    """Where some values are rare, the next file brings new ones about as often."""
    counts = values.value_counts().loc[lambda counts: counts > 0]
    if not 0 < len(counts) <= MOST_VALUES:
        return
    mostly = min(_mostly(counts[counts < 5].sum() / len(values), len(values)), 0.999)
    if mostly > 0.5:
        yield IN_SET, {"value_set": sorted(counts.index.tolist()), "mostly": mostly}


def _usual_size(values: np.ndarray) -> Iterator[tuple[str, Entry]]:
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
