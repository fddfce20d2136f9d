"""Rules: Great Expectations expectations as plain data, and the ones that params.yaml asks for."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from datetime import date, datetime, time
from typing import Any

import pandas as pd

from foldwise.checks.results import percent, shown
from foldwise.errors import UserError, did_you_mean
from foldwise.params.validate import ColumnRules, ValidateParams

BETWEEN = "expect_column_values_to_be_between"
IN_SET = "expect_column_values_to_be_in_set"
NOT_NULL = "expect_column_values_to_not_be_null"
UNIQUE = "expect_column_values_to_be_unique"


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
        raise UserError(
            f"{origin} has an entry with no type ({shown(arguments)}). "
            f"Add one, such as `type: {BETWEEN}`."
        )
    return Rule(type_, arguments, origin, remedy)


def users_rules(params: ValidateParams, table: pd.DataFrame) -> Iterator[Rule]:
    remedy = "Correct the data, or change {} in params.yaml."
    for name, rules in params.columns.items():
        require_column(name, table, "validate.columns")
        origin = f"validate.columns.{name}"
        for type_, arguments in _column_rules(rules, table[name], origin):
            yield Rule(type_, {"column": name, **arguments}, origin, remedy.format(origin))
    for entry in params.expectations:
        yield from_entry(entry, "validate.expectations", remedy.format("validate.expectations"))


def _column_rules(
    rules: ColumnRules, values: pd.Series, origin: str
) -> Iterator[tuple[str, dict[str, Any]]]:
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


def require_column(name: str, table: pd.DataFrame, origin: str) -> None:
    if name not in table.columns:
        raise UserError(
            f'{origin} names "{name}", but the data has no such column.'
            + did_you_mean(name, table.columns)
        )
