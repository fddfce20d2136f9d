"""Raw columns to the typed rows of a data set: the training rows, and given test rows."""

import re
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa

from foldwise.errors import UserError, counted
from foldwise.params.data import DataParams
from foldwise.tables.cells import blanked
from foldwise.tables.columns import file_mark, read_column
from foldwise.tables.conform import conform, conform_target, typed
from foldwise.tables.reading import Reading
from foldwise.tables.schema import Column, Schema
from foldwise.tables.target import check_target, check_test_labels, read_target


@dataclass(frozen=True)
class Rows:
    table: pd.DataFrame  # typed, with the target, and indexed by line
    y: np.ndarray  # [rows] of float64


def training_rows(
    raw: dict[str, pd.Series],
    image: tuple[int, int, int] | None,
    params: DataParams,
    reading: Reading,
) -> tuple[Schema, Rows]:
    """Infer the schema and type the rows. Empties `raw` on the way, to hold each column once."""
    position, mark = list(raw).index(params.target), file_mark(raw.values(), params)
    index = raw[params.target].index
    target = read_target(blanked(raw.pop(params.target), params.missing), params, mark)
    labelled = _labelled(target.y, params.target, reading.notes)
    columns, data = [], {}
    for name in list(raw):
        values = raw.pop(name) if labelled.all() else raw.pop(name)[labelled]
        if image:
            column = Column(name=name, kind="number", dropped=name in params.drop)
            data[name] = _pixels(values, column)
        else:
            column, data[name] = read_column(blanked(values, params.missing), params, mark)
        columns.append(column)
        if len(values) > 100_000:
            pa.default_memory_pool().release_unused()
    schema = Schema(
        columns=tuple(columns),
        target=params.target,
        labels=target.labels,
        image=None if params.drop else image,
        target_position=position,
        target_decimal=target.decimal,
        header=bool(reading.header),
        missing=params.missing,
        sheet=params.sheet,
        encoding=params.encoding,
    )
    rows = _assembled(data, target.y[labelled], index[labelled], schema)
    rows = _wanted(rows, schema, params, reading.notes)
    check_target(rows.y, schema.labels, schema.target)
    if not schema.inputs:
        raise UserError(
            "No column is left to learn from: each is the target, dropped, constant or an "
            "identifier. Check data.drop, or give a column its kind in data.kinds."
        )
    reading.notes += [target.note] if target.note else []
    return schema, rows


def given_test_rows(
    raw: pd.DataFrame, schema: Schema, train: Rows, params: DataParams, notes: list[str]
) -> Rows:
    if schema.target not in raw:
        raise UserError(f'The test rows lack the target "{schema.target}". Add it to them.')
    labels = blanked(raw[schema.target], schema.missing)
    y = conform_target(labels, schema)
    if schema.labels:
        check_test_labels(labels, y, schema.labels)
    else:
        typed(labels, Column(name=schema.target, kind="number"))  # names a typo
    labelled = _labelled(y, schema.target, notes)
    raw = raw[labelled]
    if schema.image and raw.dtypes.equals(train.table.dtypes):
        data = {column.name: _pixels(raw[column.name], column) for column in schema.inputs}
    else:
        data = {name: values.array for name, values in conform(raw, schema).items()}
    for column in schema.columns:
        if not column.used:
            data[column.name] = _unused(raw, column, train.table[column.name])
    return _wanted(_assembled(data, y[labelled], raw.index, schema), schema, params, notes)


def _pixels(values: pd.Series, column: Column) -> np.ndarray:
    """A pixel column in its own small dtype."""
    if values.dtype.kind in "iu":
        return values.to_numpy()
    return typed(values, column).astype(np.float32)


def _unused(raw: pd.DataFrame, column: Column, train: pd.Series) -> Any:
    """A test column that no model reads: typed as in training, or blank where that fails."""
    kind = {"i": "number", "f": "number", "M": "date", "b": "boolean"}.get(train.dtype.kind, "text")
    with suppress(KeyError, UserError):
        return typed(raw[column.name], column.model_copy(update={"kind": kind}))
    return train.iloc[:0].reindex(range(len(raw))).array


def _labelled(y: np.ndarray, target: str, notes: list[str]) -> np.ndarray:
    blank = np.isnan(y)
    if blank.all():
        raise UserError(f'The target "{target}" is blank in every row. Check data.target.')
    if blank.any():
        notes.append(f'Left out {counted(blank.sum(), "row")} with a blank target "{target}".')
    return ~blank


def _assembled(data: dict[str, Any], y: np.ndarray, index: pd.Index, schema: Schema) -> Rows:
    data = data | {schema.target: _target_column(y, schema)}
    return Rows(pd.DataFrame({name: data[name] for name in schema.names}, index, copy=False), y)


def _target_column(y: np.ndarray, schema: Schema) -> Any:
    if not schema.labels:
        return y
    positions, values = y.astype(np.intp), schema.label_values
    if values.dtype != object:
        return values[positions]
    if all(re.fullmatch(r"-?(0|[1-9][0-9]*)(\.[0-9]+)?", label) for label in schema.labels):
        return values.astype(np.float64)[positions]
    return pd.Categorical.from_codes(positions, pd.Index(schema.labels, dtype="str"))


def _wanted(rows: Rows, schema: Schema, params: DataParams, notes: list[str]) -> Rows:
    if params.incomplete_rows == "keep":
        return rows
    counting = [column.name for column in schema.columns if column.used or column.dropped]
    incomplete = rows.table[counting].isna().any(axis=1).to_numpy()
    if incomplete.all():
        raise UserError("Every row has a missing value. Set data.incomplete_rows to keep.")
    if incomplete.any():
        notes.append(f"Left out {counted(incomplete.sum(), 'row')} with a missing value.")
    return Rows(rows.table[~incomplete], rows.y[~incomplete])
