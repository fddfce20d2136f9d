"""Any supported file to batches of raw rows. The content tells the format, not the file's name."""

from collections.abc import Iterator
from typing import IO, Any

import numpy as np
import pandas as pd
import pyarrow as pa

from foldwise.errors import UserError, did_you_mean, quoted
from foldwise.tables import limits
from foldwise.tables.arrays import read_arrays
from foldwise.tables.cells import spell, unique_names
from foldwise.tables.grid import FIRST_ROWS, grid_batches
from foldwise.tables.packing import is_arrays, is_workbook, start_of
from foldwise.tables.reading import Reading, batch_rows


def raw_batches(file: IO[bytes], reading: Reading) -> Iterator[pd.DataFrame]:
    """One batch or more, with all the file's columns, indexed by line or by row from 1."""
    if start_of(file).startswith(b"PAR1"):
        return _parquet_batches(file, reading)
    if is_workbook(file):
        return _sheet_batches(file, reading)
    if is_arrays(file):
        return _array_batches(file, reading)
    from foldwise.tables.text import text_batches

    return text_batches(file, reading)


def _parquet_batches(file: IO[bytes], reading: Reading) -> Iterator[pd.DataFrame]:
    import pyarrow.parquet as pq

    try:
        parquet = pq.ParquetFile(file, pre_buffer=False, buffer_size=2**16)
        about, names = parquet.metadata, unique_names(parquet.schema_arrow.names)
        limits.check_columns(len(names))
        groups = map(about.row_group, range(about.num_row_groups))
        limits.check_unpacked(sum(group.total_byte_size for group in groups))
        if not about.num_rows:
            yield pd.DataFrame(columns=names)
        done = 0
        for batch in parquet.iter_batches(batch_rows(len(names))):
            frame = batch.rename_columns(names).to_pandas(
                ignore_metadata=True, integer_object_nulls=True
            )
            frame.index = pd.RangeIndex(done + 1, done + len(frame) + 1)
            done += len(frame)
            reading.share_done = done / about.num_rows
            yield frame
    except (pa.ArrowException, OSError) as error:
        raise UserError(f"It is not a whole Parquet file ({error}). Fetch it again.") from error


def _sheet_batches(file: IO[bytes], reading: Reading) -> Iterator[pd.DataFrame]:
    from python_calamine import CalamineError, CalamineWorkbook

    try:
        book = CalamineWorkbook.from_filelike(file)  # type: ignore[arg-type]
        name = _sheet_name(book, reading)
        rows = book.get_sheet_by_name(name, load_merged_cells=False).to_python(
            skip_empty_area=False
        )
    except CalamineError as error:
        raise UserError(f"It cannot be read as a workbook ({error}). Save it again.") from error
    if len(book.sheet_names) > 1:
        reading.notes.append(f'Read the sheet "{name}". For another, set data.sheet.')
    for batch in grid_batches(enumerate(rows, 1), _sheet_columns, reading):
        reading.share_done = batch.index[-1] / len(rows) if len(batch) else 1
        yield batch


def _sheet_name(book: Any, reading: Reading) -> str:
    """The sheet that the user named, or else the largest with the expected names in one row."""
    if reading.sheet in book.sheet_names:
        return str(reading.sheet)
    if reading.sheet is not None and not reading.schema:
        raise UserError(
            f'data.sheet is "{reading.sheet}", but the sheets are {quoted(book.sheet_names)}.'
            + did_you_mean(reading.sheet, book.sheet_names)
        )
    expected = reading.names

    def promise(name: str) -> tuple[int, int]:
        sheet = book.get_sheet_by_name(name, load_merged_cells=False)
        rows = sheet.to_python(nrows=FIRST_ROWS)
        named = max((len(expected.intersection(map(spell, row))) for row in rows), default=0)
        return named, sheet.height * sheet.width

    return max(book.sheet_names, key=promise)


def _sheet_columns(rows: list[list[Any]]) -> Iterator[pd.Series]:
    """A sheet stores 7 as 7.0, and an empty cell as an empty text."""
    for column in zip(*rows, strict=True):
        cells = [
            int(cell) if type(cell) is float and cell.is_integer() else None if cell == "" else cell
            for cell in column
        ]
        yield pd.Series(np.array(cells, dtype=object), dtype=object)


def _array_batches(file: IO[bytes], reading: Reading) -> Iterator[pd.DataFrame]:
    arrays = read_arrays(file)
    table = arrays.train if arrays.test is None else arrays.test  # test rows are the ones to score
    assert table is not None
    size = batch_rows(1)
    for start in range(0, len(table), size):
        reading.share_done = min(1, (start + size) / len(table))
        yield table.iloc[start : start + size]
