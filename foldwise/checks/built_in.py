"""What every table is held to. Only a table that cannot be learned from fails; the rest warn."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import pandas as pd

from foldwise.checks.rules import BETWEEN, IN_SET, NOT_NULL, UNIQUE, Rule
from foldwise.tables.dataset import Dataset

FEWEST_ROWS = 10
MOST_MISSING = 0.5
FAR = 100  # widths of a column's central 98%; long honest tails stay inside
MOST_COLUMNS = 25  # per kind of rule, the worst first; each expectation costs milliseconds
MOST_SPELLINGS = 1000


def built_in_rules(dataset: Dataset) -> Iterator[Rule]:
    table, schema = dataset.table, dataset.schema
    yield Rule(
        "expect_table_row_count_to_be_between",
        {"min_value": FEWEST_ROWS + dataset.source.test_rows},
        "built in",
        "Collect more rows, or check that the whole file was read.",
        f"There should be at least {FEWEST_ROWS} rows to learn from",
    )

    def named(kind: str) -> list[str]:
        return [c.name for c in schema.columns if c.kind == kind and not c.dropped]

    missing = pd.Series({c.name: table[c.name].isna().mean() for c in schema.inputs}, dtype=float)
    for name in missing.nlargest(MOST_COLUMNS).index:
        remedy = "If it is of no use, add it to data.drop."
        yield _warning(NOT_NULL, name, remedy, mostly=1 - MOST_MISSING)
    for name in named("identifier")[:MOST_COLUMNS]:
        yield _warning(UNIQUE, name, "If rows that share it belong together, split by group.")
    if not schema.image:
        yield from _no_far_values(table, named("number") + [schema.target] * (not schema.labels))
    yield from _one_spelling(table, named("category") + [schema.target] * bool(schema.labels))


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
