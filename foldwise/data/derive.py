"""Columns that a user's function derives. It is held to making each row from that row alone."""

from contextlib import suppress
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from foldwise.custom import UserFunction
from foldwise.data.conform import derived, for_function, kind_of, typed, typed_like
from foldwise.data.infer import read_column
from foldwise.data.schema import NOT_RETURNED, Column, Dataset, stack
from foldwise.errors import UserError
from foldwise.io.cells import blanked, spell
from foldwise.params import DataParams

PROBED_ROWS = 500
LONE_ROWS = 12


def derive_columns(dataset: Dataset, function: UserFunction, params: DataParams) -> Dataset:
    """The data set with what `function` makes of every column but the target."""
    schema, table, own = dataset.schema, dataset.table, dataset.own
    if schema.image:
        raise UserError("data.derive is for tables, and these are images. Set it to null.")
    given = for_function(table.drop(columns=schema.target))
    probed = np.random.default_rng(0).permutation(own)[: min(PROBED_ROWS, own // 2 + 1)]
    unread = [c.name for c in schema.columns if not c.used]
    spare = [name for name in unread if _does_without(function, _some(given, probed), name)]
    given = given.drop(columns=spare)
    result = derived(function, given)
    if schema.target in result:
        raise UserError(f'{function} returns the target "{schema.target}". Rename that column.')
    _require_row_by_row(function, given, result, probed)

    columns, needed = {c.name: c for c in schema.columns}, {c.name: c for c in schema.columns}
    for name, column in columns.items():
        if column.used and name not in result:
            columns[name] = column.model_copy(update={"dropped": True, "reason": NOT_RETURNED})
        elif not column.used and name in given:  # the model does without it, but not the function
            read = {"dropped": False, "kind": kind_of(table[name])}
            needed[name] = column.model_copy(update=read)
    arrays = dict(table.items())
    for name, values in result.set_axis(pd.Index(dataset.lines, name="line")).items():
        if name not in given or not result[name].equals(given[name]):
            columns[name], arrays[name] = _typed(blanked(values, params.missing), own, params)

    underived = schema.model_copy(update={"columns": tuple(needed.values())})
    changes = {"columns": tuple(columns.values()), "derive": function, "underived": underived}
    table = pd.DataFrame(arrays, copy=False)
    return replace(dataset, table=table, schema=schema.model_copy(update=changes))


def _typed(values: pd.Series, own: int, params: DataParams) -> tuple[Column, pd.Series]:
    """A derived column, whose kind follows from the `own` rows that precede given test rows."""
    column, array = read_column(values.iloc[:own].infer_objects(), params, ".")
    parts, test = [pd.Series(array)], values.iloc[own:]
    if len(test):
        read = typed(test, column) if column.used else typed_like(test.to_frame(), column, parts[0])
        parts.append(pd.Series(read))
    return column, stack([part.to_frame() for part in parts])[0]


def _some(rows: pd.DataFrame, positions: Any) -> pd.DataFrame:
    return rows.iloc[positions].reset_index(drop=True)


def _does_without(function: UserFunction, rows: pd.DataFrame, name: str) -> bool:
    whole = derived(function, rows)
    if name in whole and not whole[name].equals(rows[name]):
        return False
    with suppress(UserError):
        without = derived(function, rows.drop(columns=name))
        return without.equals(whole.drop(columns=name, errors="ignore"))
    return False


def _require_row_by_row(function: UserFunction, given: Any, result: Any, probed: Any) -> None:
    """A mean or a rank over the table would learn from test rows, and be another for new rows."""
    blanks = np.unique(given.isna().to_numpy().argmax(axis=0))[:LONE_ROWS]
    for positions in (probed, *([row] for row in (*probed[:LONE_ROWS], *blanks))):
        apart, together = derived(function, _some(given, positions)), _some(result, positions)
        for name in dict.fromkeys([*together, *apart]):
            if name not in apart or name not in together or not _same(apart[name], together[name]):
                raise UserError(
                    f'{function} gives a row another "{name}" when the other rows change, so new '
                    "rows would get other values than training did. Compute each row from its own "
                    "cells: with fixed numbers in place of a mean or a rank, and nothing random."
                )


def _same(first: pd.Series, second: pd.Series) -> bool:
    if first.dtype.kind == second.dtype.kind == "f":
        return np.allclose(first.astype(float), second.astype(float), 1e-6, 1e-12, equal_nan=True)
    return list(map(spell, first)) == list(map(spell, second))
