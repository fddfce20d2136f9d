"""Runs rules as Great Expectations suites. The only module that imports it."""

import warnings
from collections import Counter
from collections.abc import Sequence
from contextlib import suppress
from typing import Any

import great_expectations as gx
import pandas as pd
from great_expectations.core import ExpectationValidationResult
from great_expectations.data_context.types.base import ProgressBarsConfig
from great_expectations.exceptions import GreatExpectationsError
from great_expectations.expectations import registry

from foldwise.data.conform import typed
from foldwise.data.schema import Column, Dataset
from foldwise.display import percent, shown
from foldwise.errors import UserError, counted, did_you_mean, require_column
from foldwise.io.cells import level
from foldwise.validation.checks import MOST_OFFENDERS, Check, Status, offenders
from foldwise.validation.rules import BETWEEN, NOT_NULL, Rule

# Great Expectations copies every column of a batch for each expectation, so batches are narrow.
BATCH_COLUMNS = 16
BATCH_CELLS = 2_000_000
RESULT_FORMAT = {"result_format": "SUMMARY", "partial_unexpected_count": MOST_OFFENDERS}
BOUNDED_BY_VALUES = (BETWEEN, "expect_column_min_to_be_between", "expect_column_max_to_be_between")


def run_rules(rules: Sequence[Rule], dataset: Dataset) -> list[Check]:
    """One result for each rule, in order."""
    context = gx.get_context(mode="ephemeral")
    context.variables.progress_bars = ProgressBarsConfig(globally=False)
    asset = context.data_sources.add_pandas("data").add_dataframe_asset("table")
    batches = asset.add_batch_definition_whole_dataframe("columns")
    results = {}
    with warnings.catch_warnings(action="ignore"):
        expectations = [_expectation(rule, n, dataset.table) for n, rule in enumerate(rules)]
        for columns, positions in _batches(rules, dataset.table).items():
            suite = gx.ExpectationSuite("foldwise", [expectations[n] for n in positions])
            frame = dataset.table[list(columns)]
            if any("_type" in rules[n].type for n in positions):  # a category's values are text
                frame = frame.astype(dict.fromkeys(frame.select_dtypes("category"), "str"))
            batch = batches.get_batch({"dataframe": frame})
            outcomes: list[Any] = batch.validate(suite, result_format=RESULT_FORMAT).results
            for outcome in outcomes:
                position = outcome.expectation_config.meta["position"]
                results[position] = _check(rules[position], outcome, dataset)
    return [results[position] for position in range(len(rules))]


def _batches(rules: Sequence[Rule], table: pd.DataFrame) -> dict[tuple[str, ...], list[int]]:
    """The positions of the rules, by the columns that they need to see."""
    width = max(1, min(BATCH_COLUMNS, BATCH_CELLS // max(len(table), 1)))
    named = sorted({name for rule in rules for name in rule.columns})
    spellings = Counter(name.lower() for name in table.columns)
    twins = {name for name in table.columns if spellings[name.lower()] > 1}  # it ignores case
    named = [name for name in named if name not in twins]
    batch_of = {name: tuple(named[n - n % width :][:width]) for n, name in enumerate(named)}
    batch_of |= {name: (name,) for name in twins}
    batches: dict[tuple[str, ...], list[int]] = {}
    for position, rule in enumerate(rules):
        if rule.type.startswith("expect_table_row_count"):
            columns = tuple(table.columns[:1])
        elif len(rule.columns) == 1 and not {"row_condition", "column_index"} & set(rule.arguments):
            columns = batch_of[rule.columns[0]]
        else:
            own = {name.lower() for name in rule.columns}
            if len(own) < len(set(rule.columns)):
                names = f"{shown(rule.columns)} differ only in case"
                raise UserError(f"{rule.origin}: {names}, which it cannot tell. Rename one.")
            columns = tuple(c for c in table.columns if c in rule.columns or c.lower() not in own)
        batches.setdefault(columns, []).append(position)
    return batches


def _expectation(rule: Rule, position: int, table: pd.DataFrame) -> Any:
    types = registry.list_registered_expectation_implementations()
    if rule.type not in types:
        hint = did_you_mean(rule.type, types)
        raise UserError(f'{rule.origin}: Great Expectations has no type "{rule.type}".{hint}')
    expectation_class = registry.get_expectation_impl(rule.type)
    known = set(expectation_class.__fields__) - {"id", "batch_id", "catch_exceptions"}
    for argument, value in rule.arguments.items():
        if isinstance(value, dict) and "$PARAMETER" in value:
            raise UserError(f"{rule.origin}: give {argument} a value in place of $PARAMETER.")
        if argument not in known:
            hint = did_you_mean(argument, known)
            raise UserError(f'{rule.origin}: {rule.type} takes no argument "{argument}".{hint}')
    for name in rule.columns:
        require_column(name, table.columns, rule.origin)
    meta: dict[str, Any] = {"meta": {"position": position}}
    try:
        return expectation_class(**_typed_arguments(rule, table) | meta)
    except (ValueError, TypeError, GreatExpectationsError) as error:
        raise UserError(f"{rule.origin}: {rule.type} is not valid: {_cause(error)}.") from None


def _cause(error: Exception) -> str:
    if not hasattr(error, "errors"):
        return str(error).rstrip(".")
    first = error.errors()[0]
    return f"{first['loc'][0]}: {first['msg']}".removeprefix("__root__: ").rstrip(".")


def _check(rule: Rule, outcome: ExpectationValidationResult, dataset: Dataset) -> Check:
    status: Status = "passed"
    if not outcome.success:
        status = "failed" if rule.arguments.get("severity", "critical") == "critical" else "warning"
    rows = outcome.result.get("partial_unexpected_index_list", [])
    return Check(
        status=status,
        origin=rule.origin,
        statement=rule.statement,
        found=_found(rule, outcome),
        offenders=() if outcome.success else offenders(dataset, rows, rule.columns),
        remedy="" if outcome.success else rule.remedy,
    )


def _found(rule: Rule, outcome: ExpectationValidationResult) -> str:
    info, result = outcome.exception_info or {}, outcome.result
    for cause in (info, *info.values()):
        if hasattr(cause, "get") and (message := cause.get("exception_message")):
            return f"it could not be checked: {message.splitlines()[0].rstrip('.')}"
    if {"unexpected_count", "element_count"} <= result.keys():
        count = result["unexpected_count"]
        if not count:
            return "every row complies"
        blank = 0 if rule.type == NOT_NULL else result.get("missing_count") or 0
        share = percent(count / (result["element_count"] - blank))  # as `mostly` counts
        share += " of those with a value" * bool(blank)
        if rule.type == NOT_NULL:
            return f"it is missing in {counted(count, 'row')}, or {share}"
        return f"{counted(count, 'row')} ({share}) {'does' if count == 1 else 'do'} not comply"
    if lost := result.get("details", {}).get("mismatched", {}).get("missing"):
        return f"the data lacks {shown(sorted(lost))}"
    if result.get("partial_unexpected_list"):
        return f"the data also has {shown(result['partial_unexpected_list'])}"
    if result.get("partial_missing_list"):
        return f"the data lacks {shown(result['partial_missing_list'])}"
    if result.get("observed_value") is not None:
        return f"the data has {shown(result['observed_value'])}"
    return "it holds" if outcome.success else "it does not hold"


def _typed_arguments(rule: Rule, table: pd.DataFrame) -> dict[str, Any]:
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
