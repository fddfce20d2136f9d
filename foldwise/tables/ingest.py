"""A user's file becomes one typed table. All that is inferred comes from `data.path` alone."""

import hashlib
import re
from contextlib import suppress
from pathlib import Path
from typing import IO, Any

import numpy as np
import pandas as pd

from foldwise.errors import UserError, did_you_mean, quoted
from foldwise.params.data import DataParams
from foldwise.tables import arrays
from foldwise.tables.cells import blanked, distinct
from foldwise.tables.conform import conform, conform_target, typed
from foldwise.tables.dataset import Dataset, Source, stack
from foldwise.tables.files import raw_batches
from foldwise.tables.kinds import file_mark, read_column
from foldwise.tables.packing import is_arrays, unpacked
from foldwise.tables.reading import Reading, counted, naming
from foldwise.tables.schema import Column, Schema
from foldwise.tables.target import check_target, check_test_labels, read_target

Rows = tuple[pd.DataFrame, np.ndarray]  # a typed table indexed by line, and its y

_ENDINGS = r"(\.(csv|tsv|txt|data|parquet|jsonl?|ndjson|arff))?\.(gz|bz2|xz|zst|zip)$|\.\w+$"


def ingest(params: DataParams) -> Dataset:
    path, test, image = Path(params.path), None, None
    reading = Reading(params.target.strip(), None, params.header, params.sheet, params.encoding)
    with naming(path):
        with unpacked(path) as file:
            if is_arrays(file):
                content = arrays.read_arrays(file)
                raw, test, image = content.train, content.test, content.image
                if raw is None or arrays.TARGET not in raw:
                    raise UserError("It has no training rows. Add x and y, or x_train and y_train.")
                if reading.target.lower() in arrays.TARGET_NAMES:
                    reading.target = arrays.TARGET
            else:
                raw = _whole(file, reading)
        params = _with_known_names(params, raw, reading)
        schema, train = _training_rows(raw, params, image, reading)
    parts, notes = [train], reading.notes

    if params.test or test is not None:
        later = Reading(schema.target, schema, sheet=params.sheet, encoding=params.encoding)
        with naming(params.test or path):
            if params.test:
                with unpacked(Path(params.test)) as file:
                    test = _whole(file, later)
            parts.append(_test_rows(test, schema, train[0], params, later.notes))
        notes += [f"Test file: {note}" for note in later.notes]

    table = stack([table for table, _ in parts])
    y = np.concatenate([y for _, y in parts]).astype(np.int32 if schema.labels else np.float64)
    lines = np.concatenate([table.index.to_numpy(np.int64) for table, _ in parts])
    source = Source(
        name=re.sub(_ENDINGS, "", path.name, flags=re.IGNORECASE) or path.name,
        path=params.path,
        test_path=params.test,
        digest=_digest(table),
        test_rows=len(table) - len(train[0]),
        notes=tuple(notes),
    )
    return Dataset(table, y, lines, schema, source)


def _whole(file: IO[bytes], reading: Reading) -> pd.DataFrame:
    table = pd.concat(batch.infer_objects() for batch in raw_batches(file, reading))
    if table.empty:
        raise UserError("It has no rows of data.")
    # A table that does not start in a sheet's first column has nameless, empty ones beside it.
    nameless = [name for name in table if name.startswith("Unnamed: ")]
    return table.drop(columns=[name for name in nameless if not any(distinct(table[name])[1])])


def _with_known_names(params: DataParams, raw: pd.DataFrame, reading: Reading) -> DataParams:
    """The parameters with their column names unpadded, as the table's are, and all found in it."""
    names = list(raw.columns)
    listed = {
        "drop": [name.strip() for name in params.drop],
        "categorical": [name.strip() for name in params.categorical],
        "kinds": {name.strip(): kind for name, kind in params.kinds.items()},
    }
    for key, wanted in {"target": [reading.target], **listed}.items():
        for name in wanted:
            if name not in raw:
                hint = did_you_mean(name, names) or f" The columns are {quoted(names)}."
                if not reading.header:
                    hint = (
                        f" It was read as having no header, so its columns are {names[0]} to "
                        f"{names[-1]}. If it has one, set data.header to true."
                    )
                verb = "is" if key == "target" else "names"
                raise UserError(f'data.{key} {verb} "{name}", but there is no such column.{hint}')
    if reading.target in listed["drop"]:
        raise UserError(f'data.drop names the target "{reading.target}". Take it off that list.')
    return DataParams(**params.model_dump() | listed | {"target": reading.target})


def _training_rows(
    raw: pd.DataFrame, params: DataParams, image: tuple[int, int, int] | None, reading: Reading
) -> tuple[Schema, Rows]:
    """Infer the schema and type the rows. Empties `raw` on the way, to hold each column once."""
    names, mark = list(raw.columns), file_mark(raw, params)
    target = read_target(blanked(raw.pop(params.target), params.missing), params, mark)
    labelled = _labelled(target.y, params.target, reading.notes)
    index = raw.index[labelled]
    columns, data = [], {}
    for name, values in _drained(raw):
        values = values if labelled.all() else values[labelled]
        if image:
            column = Column(name=name, kind="number", dropped=name in params.drop)
            data[name] = values.to_numpy() if values.dtype.kind in "iu" else typed(values, column)
        else:
            column, data[name] = read_column(blanked(values, params.missing), params, mark)
        columns.append(column)
    schema = Schema(
        columns=tuple(columns),
        target=params.target,
        labels=target.labels,
        image=None if params.drop else image,
        target_position=names.index(params.target),
        target_decimal=target.decimal,
        header=bool(reading.header),
        missing=params.missing,
        sheet=params.sheet,
    )
    table, y = _finished(data, target.y[labelled], index, schema, params, reading.notes)
    check_target(y, schema.labels, schema.target)
    if not schema.inputs:
        raise UserError(
            "No column is left to learn from: each is the target, dropped, constant or an "
            "identifier. Check data.drop, or give a column its kind in data.kinds."
        )
    reading.notes += [target.note] if target.note else []
    return schema, (table, y)


def _drained(raw: pd.DataFrame) -> Any:
    columns = dict(raw.items())
    raw.drop(columns=raw.columns, inplace=True)
    for name in list(columns):
        yield name, columns.pop(name)


def _test_rows(
    raw: pd.DataFrame, schema: Schema, train: pd.DataFrame, params: DataParams, notes: list[str]
) -> Rows:
    if schema.target not in raw:
        raise UserError(
            f'The test rows lack the target "{schema.target}". Add it, or unset data.test.'
        )
    labels = blanked(raw[schema.target], schema.missing)
    y = conform_target(labels, schema)
    if schema.labels:
        check_test_labels(labels, y, schema.labels)
    else:
        typed(labels, Column(name=schema.target, kind="number"))  # names a typo
    labelled = _labelled(y, schema.target, notes)
    raw = raw[labelled]
    inputs = raw if schema.image and raw.dtypes.equals(train.dtypes) else conform(raw, schema)
    data = {column.name: inputs[column.name].array for column in schema.inputs}
    for column in schema.columns:
        if not column.used:
            data[column.name] = _unused(raw, column, train[column.name])
    return _finished(data, y[labelled], raw.index, schema, params, notes)


def _unused(raw: pd.DataFrame, column: Column, train: pd.Series) -> Any:
    """A test column that no model reads: typed as in training, or blank where that fails."""
    kind = {"i": "number", "f": "number", "M": "date", "b": "boolean"}.get(train.dtype.kind)
    with suppress(KeyError, UserError):
        return typed(raw[column.name], column.model_copy(update={"kind": kind or "category"}))
    return train.iloc[:0].reindex(range(len(raw))).array


def _labelled(y: np.ndarray, target: str, notes: list[str]) -> np.ndarray:
    blank = np.isnan(y)
    if blank.all():
        raise UserError(f'The target "{target}" is blank in every row. Check data.target.')
    if blank.any():
        notes.append(f'Left out {counted(blank.sum(), "row")} with a blank target "{target}".')
    return ~blank


def _finished(
    data: dict[str, Any],
    y: np.ndarray,
    index: pd.Index,
    schema: Schema,
    params: DataParams,
    notes: list[str],
) -> Rows:
    """The typed columns and the target as a table in the file's order, less unwanted rows."""
    data[schema.target] = _target_column(y, schema)
    table = pd.DataFrame({name: data[name] for name in schema.names}, index, copy=False)
    if params.incomplete_rows == "keep":
        return table, y
    counting = [column.name for column in schema.columns if column.used or column.dropped]
    incomplete = table[counting].isna().any(axis=1).to_numpy()
    if incomplete.all():
        raise UserError("Every row has a missing value. Set data.incomplete_rows to keep.")
    if incomplete.any():
        notes.append(f"Left out {counted(incomplete.sum(), 'row')} with a missing value.")
    return table[~incomplete], y[~incomplete]


def _target_column(y: np.ndarray, schema: Schema) -> Any:
    if not schema.labels:
        return y
    positions, values = y.astype(np.intp), schema.label_values
    if values.dtype != object:
        return values[positions]
    if all(re.fullmatch(r"-?(0|[1-9][0-9]*)\.[0-9]+", label) for label in schema.labels):
        return values.astype(np.float64)[positions]
    return pd.Categorical.from_codes(positions, pd.Index(schema.labels, dtype="str"))


def _digest(table: pd.DataFrame) -> str:
    digest = hashlib.sha256()
    for name, values in table.items():
        digest.update(f"{name}\0".encode())
        if isinstance(values.dtype, np.dtype) and values.dtype.kind in "iu":
            digest.update(values.to_numpy().tobytes())
        else:
            digest.update(pd.util.hash_pandas_object(values, index=False).to_numpy().tobytes())
    return digest.hexdigest()[:16]
