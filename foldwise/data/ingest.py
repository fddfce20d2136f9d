"""A user's file or frame becomes one typed table. Only its training rows decide how."""

import hashlib
import re
from contextlib import nullcontext
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import pyarrow as pa

from foldwise.custom import UserFunction
from foldwise.data import infer
from foldwise.data.conform import conform, typed, typed_like
from foldwise.data.derive import derive_columns
from foldwise.data.infer import Target
from foldwise.data.schema import Column, Dataset, Schema, Source, stack
from foldwise.errors import UserError, counted, require_column
from foldwise.io.cells import blanked, spell, unique_names
from foldwise.io.formats import NPZ_TARGET, NPZ_TARGET_NAMES, read_npz, read_whole
from foldwise.io.source import ReadState, check_columns, is_arrays, naming, unpacked
from foldwise.params import DataParams

_ENDINGS = r"(\.(csv|tsv|txt|data|parquet|jsonl?|ndjson|arff))?\.(gz|bz2|xz|zst|zip)$|\.\w+$"


class _Part(NamedTuple):
    table: pd.DataFrame  # typed, with the target, and indexed by line
    y: np.ndarray  # [rows] of float64


def read_dataset(
    params: DataParams, frame: Any = None, test: Any = None, target: Target | None = None
) -> Dataset:
    """`frame` and `test` stand in for data.path and data.test, and `target` for reading that."""
    path, image, declared = Path(params.path), None, []
    test = test if test is None else _raw(test)
    state = ReadState(spell(params.target), None, params.header, params.sheet, params.encoding)
    with naming(path) if frame is None else nullcontext():
        if frame is None:
            raw, own_test, image = _content(path, state)
            test = own_test if test is None else test
        else:
            raw, state.header = dict(_raw(frame).items()), True
            declared = [name for name, values in raw.items() if values.dtype == "category"]
        drop, categorical = map(spell, params.drop), map(spell, (*params.categorical, *declared))
        names = {"target": state.target, "drop": [*drop], "categorical": [*categorical]}
        kinds = {spell(name): kind for name, kind in params.kinds.items()}
        params = DataParams(**params.model_dump() | names | {"kinds": kinds})  # all unpadded
        _require_columns(params, list(raw), bool(state.header), lists=not params.derive)
        schema, train = _training_rows(raw, image, params, state, target)
    parts, notes = [train], state.notes

    categories = train.table.select_dtypes("category").dtypes
    later = schema.reader(level for dtype in categories for level in dtype.categories)
    with naming(params.test or (path if frame is None else "test")):
        if params.test:
            with unpacked(Path(params.test)) as file:
                test = read_whole(file, later)
        if test is not None:
            parts.append(_test_rows(test, schema, train, params, later.notes))
    notes += [f"Test file: {note}" for note in later.notes]

    table = stack([part.table for part in parts])
    y = np.concatenate([part.y for part in parts]).astype(schema.task.dtype)
    lines = np.concatenate([part.table.index.to_numpy(np.int64) for part in parts])
    source = Source(
        name=re.sub(_ENDINGS, "", path.name, flags=re.IGNORECASE) or path.name,
        path=params.path,
        test_path=params.test,
        digest=_digest(table),
        test_rows=len(table) - len(train.table),
        encoding=state.encoding_found,
        notes=tuple(notes),
    )
    dataset = Dataset(table, y, lines, schema, source)
    if params.derive:
        dataset = derive_columns(dataset, UserFunction.read(params.derive), params)
        _require_columns(params, dataset.schema.names, header=True, lists=True)
    if not dataset.schema.inputs:
        raise UserError(
            "No column is left to learn from: each is the target, dropped, constant or an "
            "identifier. Check data.drop, or give a column its kind in data.kinds."
        )
    return dataset


def _raw(frame: pd.DataFrame) -> pd.DataFrame:
    """Named as a file's columns are. Rows go by the frame's index if that holds whole numbers."""
    check_columns(frame.shape[1])
    if frame.empty:
        raise UserError("The table has no rows of data.")
    index = frame.index.rename(None) if frame.index.dtype.kind == "i" else range(len(frame))
    return frame.set_axis(unique_names(frame.columns), axis=1).set_axis(index).infer_objects()


def _content(path: Path, state: ReadState) -> tuple[dict[str, pd.Series], Any, Any]:
    """A file's raw columns, and the test rows and image shape that an .npz may bring."""
    with unpacked(path) as file:
        if not is_arrays(file):
            return dict(read_whole(file, state).items()), None, None
        content = read_npz(file)
    if content.train is None or NPZ_TARGET not in content.train:
        raise UserError("It has no labelled training rows. Add x and y, or x_train and y_train.")
    if state.target.lower() in NPZ_TARGET_NAMES:
        state.target = NPZ_TARGET
    return dict(content.train.items()), content.test, content.image


def _require_columns(params: DataParams, names: list[str], header: bool, lists: bool) -> None:
    """`lists` is false while data.derive has yet to add its columns."""
    headless = f" It was read as having no header, so its columns are {names[0]} to {names[-1]}."
    hint = "" if header else f"{headless} If it has one, set data.header to true."
    require_column(params.target, names, "data.target", hint)
    for key in ("drop", "categorical", "kinds") if lists else ():
        for name in getattr(params, key):
            require_column(name, names, f"data.{key}", hint)
    if params.target in params.drop:
        raise UserError(f'data.drop names the target "{params.target}". Take it off that list.')


def _training_rows(
    raw: dict[str, pd.Series], image: Any, params: DataParams, state: ReadState, given: Any
) -> tuple[Schema, _Part]:
    """Infer the schema and type the rows. Empties `raw` on the way, to hold each column once."""
    position, mark = list(raw).index(params.target), infer.file_mark(raw.values(), params)
    values = raw.pop(params.target)
    index, blank = values.index, blanked(values, params.missing)
    target = given or infer.read_target(blank, params, mark)
    labelled = _labelled(target.y, params.target, state.notes)
    columns, data = [], {}
    for name in list(raw):
        values = raw.pop(name) if labelled.all() else raw.pop(name)[labelled]
        if image:
            column = Column(name=name, kind="number", dropped=name in params.drop)
            data[name] = _pixels(values, column)
        else:
            column, data[name] = infer.read_column(blanked(values, params.missing), params, mark)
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
        header=bool(state.header),
        missing=params.missing,
        sheet=params.sheet,
        encoding=params.encoding,
    )
    rows = _part(data, pd.Series(target.y, index)[labelled], schema, params, state.notes)
    if not given:
        infer.check_target(rows.y, schema.labels, schema.target)
    state.notes += [target.note] if target.note else []
    return schema, rows


def _test_rows(raw: Any, schema: Schema, train: _Part, params: DataParams, notes: list) -> _Part:
    if schema.target not in raw:
        raise UserError(f'The test rows lack the target "{schema.target}". Add it to them.')
    y = infer.checked_target(raw[schema.target], schema)
    labelled = _labelled(y, schema.target, notes)
    raw = raw[labelled]
    if schema.image and raw.dtypes.equals(train.table.dtypes):
        data = {column.name: _pixels(raw[column.name], column) for column in schema.inputs}
    else:
        data = {name: values.array for name, values in conform(raw, schema).items()}
    for column in schema.columns:
        if not column.used:
            data[column.name] = typed_like(raw, column, train.table[column.name])
    return _part(data, pd.Series(y[labelled], raw.index), schema, params, notes)


def _pixels(values: pd.Series, column: Column) -> np.ndarray:
    """A pixel column in its own small dtype."""
    if values.dtype.kind in "iu":
        return values.to_numpy()
    return typed(values, column).astype(np.float32)


def _labelled(y: np.ndarray, target: str, notes: list[str]) -> np.ndarray:
    blank = np.isnan(y)
    if blank.all():
        raise UserError(f'The target "{target}" is blank in every row. Check data.target.')
    if blank.any():
        notes.append(f'Left out {counted(blank.sum(), "row")} with a blank target "{target}".')
    return ~blank


def _part(data: dict, y: pd.Series, schema: Schema, params: DataParams, notes: list[str]) -> _Part:
    """With the target, and without incomplete rows if the user wants none."""
    data = data | {schema.target: infer.target_column(y.to_numpy(), schema)}
    table = pd.DataFrame({name: data[name] for name in schema.names}, y.index, copy=False)
    if params.incomplete_rows == "keep":
        return _Part(table, y.to_numpy())
    counting = [column.name for column in schema.columns if column.used or column.dropped]
    incomplete = table[counting].isna().any(axis=1).to_numpy()
    if incomplete.all():
        raise UserError("Every row has a missing value. Set data.incomplete_rows to keep.")
    if incomplete.any():
        notes.append(f"Left out {counted(incomplete.sum(), 'row')} with a missing value.")
    return _Part(table[~incomplete], y.to_numpy()[~incomplete])


def _digest(table: pd.DataFrame) -> str:
    digest = hashlib.sha256()
    for name, values in table.items():
        digest.update(f"{name}\0".encode())
        if isinstance(values.dtype, np.dtype) and values.dtype.kind in "iu":
            digest.update(values.to_numpy().tobytes())
        else:
            digest.update(pd.util.hash_pandas_object(values, index=False).to_numpy().tobytes())
    return digest.hexdigest()[:16]
