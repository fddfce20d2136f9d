"""Gives the values that a rule names the type of the column that they are compared with."""

from contextlib import suppress
from typing import Any

import pandas as pd

from foldwise.checks.rules import BETWEEN, Rule
from foldwise.tables.cells import level
from foldwise.tables.conform import typed
from foldwise.tables.schema import Column

BOUNDED_BY_VALUES = (BETWEEN, "expect_column_min_to_be_between", "expect_column_max_to_be_between")


def as_typed(rule: Rule, table: pd.DataFrame) -> dict[str, Any]:
    """The rule's arguments. YAML cannot know whether `7` or `yes` is meant as text."""
    arguments = dict(rule.arguments)
    if "column" not in arguments or not rule.columns:
        return arguments
    column = table[rule.columns[0]]
    if isinstance(arguments.get("value_set"), list | tuple):
        arguments["value_set"] = [_like(value, column) for value in arguments["value_set"]]
    if rule.type in BOUNDED_BY_VALUES and column.dtype.kind == "M":
        for key in arguments.keys() & {"min_value", "max_value"}:
            arguments[key] = _like(arguments[key], column)
    return arguments


def _like(value: Any, column: pd.Series) -> Any:
    """A value that the column cannot hold is left as it is, and so matches nothing."""
    kind = column.dtype.kind
    if value is None:
        return None
    with suppress(ValueError, TypeError):
        if kind == "b":
            return bool(typed(pd.Series([str(value)]), Column(name="", kind="boolean"))[0])
        if kind == "M":
            return pd.Timestamp(value).to_pydatetime()
        return float(value) if kind in "iuf" else level(str(value))
    return value
