"""Any supported file to frames of raw rows. The content tells the format, not the file's name."""

import csv
import io
import json
import re
from collections.abc import Generator, Iterator
from itertools import chain, islice
from pathlib import Path
from typing import IO, Any, BinaryIO, NamedTuple

import numpy as np
import pandas as pd
import pyarrow as pa

from foldwise.environment import require_memory
from foldwise.errors import UserError, did_you_mean, quoted
from foldwise.io import source
from foldwise.io.cells import distinct, spell, unique_names
from foldwise.io.grid import FIRST_ROWS, Row, grid_batches
from foldwise.io.source import Layout, ReadState, batch_rows, check_columns, size_of, start_of

NPZ_TARGET = "label"
NPZ_TARGET_NAMES = (NPZ_TARGET, "y", "y_train")
SAMPLE_BYTES = 2**16
ENCODING_BYTES = 2**25
# A few accents among numbers cannot tell one code page from another, so only one is on offer.
UNICODE = ("ascii", "utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32")


def read_batches(file: Path | BinaryIO, state: ReadState) -> Generator[pd.DataFrame, None, None]:
    """As raw_batches, from a path or a stream. A file with only a header gives one empty batch."""
    name = file if isinstance(file, Path) else "the input"
    with source.naming(name), source.unpacked(file) as raw:
        yield from raw_batches(raw, state)


def raw_batches(file: IO[bytes], state: ReadState) -> Iterator[pd.DataFrame]:
    """One batch or more, with all the file's columns, indexed by line or by row from 1."""
    if start_of(file).startswith(b"PAR1"):
        return _parquet_batches(file, state)
    if source.is_workbook(file):
        return _sheet_batches(file, state)
    if source.is_arrays(file):
        return _array_batches(file, state)
    return _text_batches(file, state)


def _parquet_batches(file: IO[bytes], state: ReadState) -> Iterator[pd.DataFrame]:
    import pyarrow.parquet as pq

    try:
        parquet = pq.ParquetFile(file, pre_buffer=False, buffer_size=2**16)
        about, names = parquet.metadata, unique_names(parquet.schema_arrow.names)
        check_columns(len(names))
        groups = map(about.row_group, range(about.num_row_groups))
        source.check_unpacked(sum(group.total_byte_size for group in groups))
        if not about.num_rows:
            yield pd.DataFrame(columns=names)
        done = 0
        for batch in parquet.iter_batches(batch_rows(len(names))):
            frame = batch.to_pandas(ignore_metadata=True, integer_object_nulls=True)
            frame.columns, frame.index = names, pd.RangeIndex(done + 1, done + len(frame) + 1)
            done += len(frame)
            state.share_done = done / about.num_rows
            yield frame
    except (pa.ArrowException, OSError) as error:
        raise UserError(f"It is not a whole Parquet file ({error}). Fetch it again.") from error


def _sheet_batches(file: IO[bytes], state: ReadState) -> Iterator[pd.DataFrame]:
    from python_calamine import CalamineError, CalamineWorkbook

    try:
        book = CalamineWorkbook.from_filelike(file)  # type: ignore[arg-type]
        name = _sheet_name(book, state)
        sheet = book.get_sheet_by_name(name, load_merged_cells=False)
        rows = sheet.to_python(skip_empty_area=False)
    except CalamineError as error:
        raise UserError(f"It cannot be read as a workbook ({error}). Save it again.") from error
    if len(book.sheet_names) > 1:
        state.notes.append(f'Read the sheet "{name}". For another, set data.sheet.')
    for batch in grid_batches(enumerate(rows, 1), _sheet_columns, state):
        state.share_done = batch.index[-1] / len(rows) if len(batch) else 1
        yield batch


def _sheet_name(book: Any, state: ReadState) -> str:
    """The sheet that the user named, or else the largest with the expected names in one row."""
    if state.sheet in book.sheet_names:
        return str(state.sheet)
    if state.sheet is not None and not state.training:
        sheets, hint = quoted(book.sheet_names), did_you_mean(state.sheet, book.sheet_names)
        raise UserError(f'data.sheet is "{state.sheet}", but the sheets are {sheets}.{hint}')
    expected = state.names

    def promise(name: str) -> tuple[int, int]:
        sheet = book.get_sheet_by_name(name, load_merged_cells=False)
        rows = sheet.to_python(nrows=FIRST_ROWS)
        named = max((len(expected.intersection(map(spell, row))) for row in rows), default=0)
        return named, sheet.height * sheet.width

    return max(book.sheet_names, key=promise)


def _sheet_columns(rows: list[list[Any]]) -> Iterator[pd.Series]:
    """A sheet stores 7 as 7.0, and an empty cell as an empty text."""
    for column in zip(*rows, strict=True):
        cells = (int(c) if type(c) is float and c.is_integer() else c for c in column)
        yield pd.Series([None if cell == "" else cell for cell in cells], dtype=object)


def _array_batches(file: IO[bytes], state: ReadState) -> Iterator[pd.DataFrame]:
    arrays = read_npz(file)
    table = arrays.train if arrays.test is None else arrays.test  # test rows are the ones to score
    assert table is not None
    size = batch_rows(1)
    for start in range(0, len(table), size):
        state.share_done = min(1, (start + size) / len(table))
        yield table.iloc[start : start + size]


def read_table(path: Path, state: ReadState) -> pd.DataFrame:
    """A whole file, or a folder's files one below the other, in the order of their names."""
    if not path.is_dir():
        with source.unpacked(path) as file:
            return read_whole(file, state)
    parts, header = {}, state.header
    for part in sorted(path.glob("[!._]*")):
        if part.suffix != ".dvc":
            state.header = header
            with source.naming(part.name):
                parts[part.name] = read_table(part, state)
    if not parts:
        raise UserError("It is an empty folder. Name a file.")
    first, *others = parts
    for name in others:
        if odd := parts[name].columns.symmetric_difference(parts[first].columns).tolist():
            raise UserError(f"Only one of {first} and {name} has {quoted(odd)}. Make them alike.")
    state.notes.append(f"Read {quoted(parts)} as one table. Lines are counted within each file.")
    return pd.concat(parts.values())


def read_whole(file: IO[bytes], state: ReadState) -> pd.DataFrame:
    batches: list[pd.DataFrame] = []
    for batch in raw_batches(file, state):
        if not batches and 0 < state.share_done < 1:
            # The raw cells, and as much again at most for the typed table and working copies.
            size = 2 * batch.memory_usage().sum() / state.share_done
            require_memory(size, "Reading it", "Use fewer rows or columns, or a larger machine.")
        batches.append(batch.infer_objects())
    table = pd.concat(batches)
    if table.empty:
        raise UserError("It has no rows of data.")
    # A table that does not start in a sheet's first column has nameless, empty ones beside it.
    nameless = [name for name in table if name.startswith("Unnamed: ")]
    return table.drop(columns=[name for name in nameless if not any(distinct(table[name])[1])])


class Arrays(NamedTuple):
    train: pd.DataFrame | None
    test: pd.DataFrame | None
    image: tuple[int, int, int] | None  # height, width, channels


def read_npz(file: IO[bytes]) -> Arrays:
    """x and y, or x_train, y_train, x_test and y_test, as tables indexed from 1.

    Images become one column per pixel, row by row.
    """
    try:
        with np.load(file) as archive:
            arrays = {name.lower(): archive[name] for name in archive.files}
    except ValueError as error:
        raise UserError(f"Its arrays must hold plain numbers or text ({error}).") from error
    endings = [ending for ending in ("_train", "", "_test") if f"x{ending}" in arrays]
    if not endings:
        raise UserError(
            f"It holds the arrays {quoted(arrays)}. "
            "Name them x and y, or x_train, y_train, x_test and y_test."
        )
    tables = {end: _table(arrays[f"x{end}"], arrays.get(f"y{end}"), end) for end in endings}
    shapes = {arrays[f"x{ending}"].shape[1:] for ending in endings}
    if len(shapes) > 1:
        raise UserError(f"Its examples differ in shape: {quoted(sorted(shapes))}. Make them alike.")
    shape = shapes.pop()
    image = (shape[0], shape[1], shape[2] if len(shape) == 3 else 1) if len(shape) > 1 else None
    return Arrays(tables.get("_train", tables.get("")), tables.get("_test"), image)


def _table(x: np.ndarray, y: np.ndarray | None, ending: str) -> pd.DataFrame:
    if not 1 <= x.ndim <= 4 or not x.size or x.dtype.kind not in "biufU":
        raise UserError(
            f"x{ending} is {x.dtype} of shape {x.shape}. It must hold numbers, as (rows, columns), "
            "(rows, height, width) or (rows, height, width, channels)."
        )
    flat = x.reshape(len(x), -1)
    check_columns(flat.shape[1])
    stem = "pixel" if x.ndim > 2 else "column"
    names = [f"{stem}_{number}" for number in range(1, flat.shape[1] + 1)]
    table = pd.DataFrame(flat, pd.RangeIndex(1, len(x) + 1), names)
    if y is not None:
        if y.shape not in ((len(x),), (len(x), 1)):
            raise UserError(
                f"y{ending} has shape {y.shape}, but needs one label for each of the "
                f"{len(x):,} rows of x{ending}."
            )
        table[NPZ_TARGET] = y.ravel()
    return table


def _text_batches(file: IO[bytes], state: ReadState) -> Iterator[pd.DataFrame]:
    size = size_of(file)
    encoding = state.encoding_found = _encoding(file, state)
    try:
        with io.TextIOWrapper(file, encoding) as text:
            start = text.read(SAMPLE_BYTES).removeprefix("\ufeff")
            lines = chain(io.StringIO(start + text.readline()), text)
            if re.match(r'(.*\n){0,3}?\s*(\[\s*)?\{\s*"[^"]', start):
                batches = _json_batches(lines, whole=start.lstrip().startswith("["))
            elif re.search(r"^[ \t]*@relation\s", start, re.IGNORECASE | re.MULTILINE):
                batches = _arff_batches(lines)
            elif _is_one_column(
                start, state.training
            ):  # so a comma is text, and a blank line a row
                rows: Iterator[Row] = ((n, c or [""]) for n, c in _delimited_rows(lines, "\x1f"))
                batches = grid_batches(rows, _text_columns, state)
            else:
                rows = _delimited_rows(lines, _delimiter(start, state.training))
                batches = grid_batches(rows, _text_columns, state)
            for batch in batches:
                state.share_done = file.tell() / size
                yield batch
    except UnicodeError as error:
        remedy = "Save it as UTF-8, or set data.encoding."
        raise UserError(f"It is not text in the encoding {encoding}. {remedy}") from error


def _encoding(file: IO[bytes], state: ReadState) -> str:
    import chardet

    named = state.encoding != "auto"
    encoding = chardet.detect(
        start_of(file, min(ENCODING_BYTES, size_of(file))),
        max_bytes=ENCODING_BYTES,
        include_encodings=[*UNICODE, state.encoding if named else "cp1252"],
        no_match_encoding=None,
    )["encoding"]
    if encoding is None:
        raise UserError(
            "It is not CSV, Excel, Parquet, JSON Lines, ARFF or .npz. Save it as one, or, if it is "
            "text in an old code page, set data.encoding."
        )
    if encoding == "ascii":  # a subset of UTF-8, and of the code pages
        return state.encoding if named else "utf-8"
    if not named and not encoding.lower().startswith("utf"):
        state.notes.append(f"Read as {encoding}. If letters look wrong, set data.encoding.")
    return encoding


def _is_one_column(start: str, training: Layout | None) -> bool:
    header = start.lstrip().partition("\n")[0].strip().strip('"')
    return training is not None and training.orders[2] == [header]


def _delimiter(start: str, training: Layout | None) -> str:
    """The library decides, among the separators that occur outside quotes and beyond a title."""
    sample = "".join(islice(io.StringIO(start.replace("\0", "")), 40))
    lines = re.sub(r'"[^"]*"', '""', sample).strip("\n").split("\n")
    enough = 2 if len(lines) > 2 else 1
    choices = [mark for mark in "\t;,|" if sum(mark in line for line in lines) >= enough]
    if training and len(lines) == 1:  # one row has no pattern, but it has a width
        widths = [len(names) for names in training.orders]
        choices = [mark for mark in choices if lines[0].count(mark) + 1 in widths][:1] or choices
    if not choices:
        return "," if training and len(training.orders[2]) == 1 else " "
    if len(choices) == 1:
        return choices[0]
    import clevercsv

    dialect = clevercsv.Detector().detect(sample, delimiters=choices)
    return (dialect and dialect.delimiter) or max(choices, key=sample.count)


def _delimited_rows(lines: Iterator[str], delimiter: str) -> Iterator[Row]:
    csv.field_size_limit(source.CELL_BYTES)
    # The last, empty row goes missing only inside an open quote.
    reader = csv.reader(chain(lines, ["\n"]), delimiter=delimiter, skipinitialspace=True)
    line, row = 1, None
    try:
        for cells in reader:
            if row:
                yield row
            row, line = (line, cells), reader.line_num + 1
    except csv.Error as error:
        raise UserError(f"Line {line} cannot be read ({error}). Check its quotes.") from error
    if row and row[1]:
        raise UserError(f"Line {row[0]} opens a quote that is never closed. Close or remove it.")


def _text_columns(rows: list[list[str]]) -> Iterator[Any]:
    cells = pa.array(rows, pa.list_(pa.large_string())).flatten()
    starts = np.arange(0, len(cells), len(rows[0]))
    for offset in range(len(rows[0])):
        yield pd.array(cells.take(starts + offset), dtype="str")


def _json_batches(lines: Iterator[str], whole: bool) -> Iterator[pd.DataFrame]:
    by_line = ((at, _json(line, at)) for at, line in enumerate(lines, 1) if line.strip())
    records = enumerate(_json("".join(lines), 1), 1) if whole else by_line
    keys: dict[str, None] = {}  # a record may leave out its nulls
    while batch := dict(islice(records, batch_rows(len(keys) or 50))):
        for at, record in batch.items():
            if not isinstance(record, dict):
                raise UserError(f'Record {at} is not an object such as {{"age": 31}}. Remove it.')
            if record.keys() != keys.keys():
                keys |= dict.fromkeys(record)
                check_columns(len(keys))
        index = pd.Index(list(batch), name="row" if whole else "line")
        rows = [[record.get(key) for key in keys] for record in batch.values()]
        yield pd.DataFrame(rows, index, unique_names(keys), dtype=object)


def _json(text: str, line: int) -> Any:
    try:
        return json.loads(text.rstrip())
    except json.JSONDecodeError as error:
        raise UserError(
            f"Line {line + error.lineno - 1} is not valid JSON ({error.msg}). "
            "Give one whole object per line, or one array of objects."
        ) from error


def _arff_batches(lines: Iterator[str]) -> Iterator[pd.DataFrame]:
    import arff

    line, rows = 0, {}

    def counting() -> Iterator[str]:
        nonlocal line
        for text in lines:
            line += 1
            # The library knows no date type, and dates are recognised in text anyway.
            yield re.sub(r"(?i)^(@attribute\s+(?:'.*?'|\S+)\s+)date\b.*", r"\1string", text)

    try:
        content = arff.load(counting(), return_type=arff.DENSE_GEN)
        for row in content["data"]:
            rows[line] = row
    except arff.ArffException as error:
        error.line = line
        raise UserError(f"It is not valid ARFF: {error} Correct that line.") from error
    names = unique_names(name for name, _ in content["attributes"])
    check_columns(len(names))
    table = pd.DataFrame(list(rows.values()), pd.Index(list(rows), name="line"), names)
    kinds = zip(names, content["attributes"], strict=True)
    yield table.astype({name: "category" for name, (_, kind) in kinds if isinstance(kind, list)})
