"""A user's file or frame, and the columns derived from it, become one typed table."""

import hashlib
from contextlib import nullcontext, suppress
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import pyarrow as pa

from foldwise.custom import UserFunction
from foldwise.data import infer
from foldwise.data.conform import conform, derived, for_function, kind_of, typed, typed_like
from foldwise.data.infer import Target
from foldwise.data.schema import NOT_RETURNED, WEIGHT, Column, Dataset, Schema, Source, stack
from foldwise.display import shown
from foldwise.environment import file_digest
from foldwise.errors import UserError, counted, require_column
from foldwise.io.cells import blanked, spell, unique_names
from foldwise.io.formats import NPZ_TARGET, NPZ_TARGET_NAMES, read_npz, read_table, read_whole
from foldwise.io.source import ReadState, check_columns, is_arrays, naming, unpacked
from foldwise.io.values import read_numbers
from foldwise.params import DataParams
from foldwise.paths import table_name

_LABEL_DTYPES = {"string": "object", "floating": "float64"}
PROBED_ROWS = 500  # on which data.derive is held to making each row from that row alone
LONE_ROWS = 12


class _Part(NamedTuple):
    table: pd.DataFrame  # typed, with the target, and indexed by line
    y: np.ndarray  # [rows] of float64


def read_dataset(
    params: DataParams, frame: Any = None, test: Any = None, target: Target | None = None
) -> Dataset:
    """Given test rows decide nothing. `frame`, `test` and `target` stand in for what is read."""
    path, image, declared, label_dtype = Path(params.path), None, [], None
    test = test if test is None else _raw(test)
    state = ReadState(spell(params.target), None, params.header, params.sheet, params.encoding)
    with naming(path) if frame is None else nullcontext():
        if frame is None:
            raw, own_test, image = _content(path, state)
            test = own_test if test is None else test
        else:
            raw, state.header = dict(_raw(frame).items()), True
            written = raw.get(state.target, pd.Series()).dropna().to_numpy()
            label_dtype = _LABEL_DTYPES.get(pd.api.types.infer_dtype(written))
            declared = [name for name, values in raw.items() if values.dtype == "category"]
        weight = params.weight and spell(params.weight)
        drop = [spell(name) for name in (*params.drop, weight) if name is not None]
        categorical = [spell(name) for name in (*params.categorical, *declared)]
        names = {"target": state.target, "weight": weight, "drop": drop, "categorical": categorical}
        kinds = {spell(name): kind for name, kind in params.kinds.items()}
        params = DataParams(**params.model_dump() | names | {"kinds": kinds})  # all unpadded
        _require_columns(params, list(raw), bool(state.header), lists=not params.derive)
        schema, train = _training_rows(raw, image, params, state, target)
    schema = schema.model_copy(update={"label_dtype": label_dtype})
    parts, notes = [train], state.notes

    categories = train.table.select_dtypes("category").dtypes
    later = schema.reader(level for dtype in categories for level in dtype.categories)
    with naming(params.test or (path if frame is None else "test")):
        if params.test:
            test = read_table(Path(params.test), later)
        if test is not None:
            parts.append(_test_rows(test, schema, train, params, later.notes))
    notes += [f"Test file: {note}" for note in later.notes]

    table = stack([part.table for part in parts])
    y = np.concatenate([part.y for part in parts]).astype(schema.task.dtype)
    lines = np.concatenate([part.table.index.to_numpy(np.int64) for part in parts])
    source = Source(
        name=table_name(path),
        path=params.path,
        test_path=params.test,
        digest=_digest(table),
        test_rows=len(table) - len(train.table),
        encoding=state.encoding_found,
        md5=file_digest(path) if frame is None else None,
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
    return _weighted(dataset, weight) if weight else dataset


def _weighted(dataset: Dataset, name: str) -> Dataset:
    """Given test rows that have no weights count equally."""
    values, own = dataset.table[name], dataset.own
    weights = np.array(read_numbers(values).values("."), float)
    if np.isnan(weights[own:]).all():
        weights[own:] = weights[:own].mean()
    if (bad := ~(weights >= 0)).any():
        raise UserError(
            f'data.weight needs a number of 0 or more in every row, but "{name}" is '
            f"{shown(values[bad].iloc[0])} on line {dataset.lines[bad][0]}. Correct it."
        )
    if not weights[:own].any():
        raise UserError(f'data.weight names "{name}", which is 0 in every row. Correct it.')
    return replace(dataset, schema=dataset.schema.with_column(name, reason=WEIGHT), weights=weights)


def _raw(frame: pd.DataFrame) -> pd.DataFrame:
    """Named as a file's columns are. Rows go by the frame's index if that holds whole numbers."""
    check_columns(frame.shape[1])
    if frame.empty:
        raise UserError("The table has no rows of data.")
    numbered = frame.index.dtype.kind == "i" and not frame.index.hasnans
    index = frame.index.rename(None) if numbered else range(len(frame))
    return frame.set_axis(unique_names(frame.columns), axis=1).set_axis(index).infer_objects()


def _content(path: Path, state: ReadState) -> tuple[dict[str, pd.Series], Any, Any]:
    """A file's raw columns, and the test rows and image shape that an .npz may bring."""
    if path.is_dir():
        return dict(read_table(path, state).items()), None, None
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
    if params.weight == params.target:
        raise UserError(f'data.weight names the target "{params.target}". Name another column.')
    if params.weight and lists:
        require_column(params.weight, names, "data.weight", hint)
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
            kind = column.kind if column.kind == "category" else kind_of(table[name])
            needed[name] = column.model_copy(update={"dropped": False, "kind": kind})
    arrays = dict(table.items())
    for name, values in result.set_axis(pd.Index(dataset.lines, name="line")).items():
        if name not in given or not result[name].equals(given[name]):
            columns[name], arrays[name] = _as_typed(blanked(values, params.missing), own, params)

    underived = schema.model_copy(update={"columns": tuple(needed.values())})
    changes = {"columns": tuple(columns.values()), "derive": function, "underived": underived}
    table = pd.DataFrame(arrays, copy=False)
    return replace(dataset, table=table, schema=schema.model_copy(update=changes))


def _as_typed(values: pd.Series, own: int, params: DataParams) -> tuple[Column, pd.Series]:
    """A derived column, whose kind follows from the `own` rows that precede given test rows."""
    column, array = infer.read_column(values.iloc[:own].infer_objects(), params, ".")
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
    numbers = given.select_dtypes("float").dropna(axis=1, how="all")
    ends = np.unique([numbers.idxmin(), numbers.idxmax()])[: 5 * LONE_ROWS]  # where a clip shows
    for positions in (probed, *([row] for row in (*probed[:LONE_ROWS], *blanks, *ends))):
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
