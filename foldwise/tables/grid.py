"""Rows of cells, from a text file or a sheet, to batches of named columns."""

from collections.abc import Callable, Iterable, Iterator
from itertools import chain, islice
from typing import Any

import pandas as pd

from foldwise.errors import UserError, counted
from foldwise.tables.cells import spell
from foldwise.tables.header import find_table
from foldwise.tables.reading import Reading, batch_rows

Row = tuple[int, list[Any]]  # a line number, and the cells that start there
Columns = Callable[[list[list[Any]]], Iterable[Any]]  # rows of one length to one array per column

FIRST_ROWS = 100  # the header is looked for in these

_TOTALS = frozenset({"Total", "TOTAL", "total", "Total:", "Totals", "Grand Total", "Grand total"})


def grid_batches(rows: Iterator[Row], columns: Columns, reading: Reading) -> Iterator[pd.DataFrame]:
    """At least one batch, indexed by line. Titles above the table and notes below are left out."""
    first = list(islice((row for row in rows if row[1]), FIRST_ROWS))
    if all(_is_empty(cells) for _, cells in first):
        raise UserError("It is empty.")
    for row in first:
        _check_merged(row)
    start, names = find_table([cells for _, cells in first], reading)
    if titles := [line for line, cells in first[:start] if not _is_empty(cells)]:
        reading.notes.append(f"Skipped {_lines(titles)} above the table.")
    header = first[start][1][: len(names)] if reading.header else None
    body = _data_rows(chain(first[start + bool(header) :], rows), len(names), header, reading)

    size, batches = batch_rows(len(names)), 0
    while (batch := list(islice(body, size))) or not batches:
        index = pd.Index([line for line, _ in batch], dtype="int64", name="line")
        arrays = columns([cells for _, cells in batch]) if batch else [[]] * len(names)
        del batch
        batches += 1
        yield pd.DataFrame(dict(zip(names, arrays, strict=True)), copy=False).set_axis(index)


def _data_rows(
    rows: Iterator[Row], width: int, header: list[Any] | None, reading: Reading
) -> Iterator[Row]:
    held: list[Row] = []  # empty rows, totals and lone remarks: no data, if the file ends with them
    for row in rows:
        line, cells = row
        if len(cells) != width:
            _check_merged(row)
            if len(cells) < width and _is_empty(cells):
                continue
            if len(cells) == 1:
                held.append(row)
                continue
            if len(cells) < width or not _is_empty(cells[width:]):
                raise _uneven(row, width)
            row = line, cells = line, cells[:width]
        if header and cells[-1] == header[-1] and cells[1:] == header[1:]:
            raise UserError(f"Line {line} repeats the header. Remove that line.")
        if cells[0] in _TOTALS or (not (cells[0] and cells[-1]) and _is_empty(cells)):
            held.append(row)
            continue
        if held:
            if remark := next((row for row in held if len(row[1]) != width), None):
                raise _uneven(remark, width)
            # New rows keep their empty ones, so that predictions line up with the user's rows.
            yield from (row for row in held if reading.schema or not _is_empty(row[1]))
            held = []
        yield row
    if remarks := [line for line, cells in held if not _is_empty(cells)]:
        reading.notes.append(f"Skipped {_lines(remarks)} below the table.")


def _lines(numbers: list[int]) -> str:
    first, last = numbers[0], numbers[-1]
    return f"line {first}" if first == last else f"lines {first} to {last}"


def _is_empty(cells: list[Any]) -> bool:
    return not any(map(spell, cells))


def _check_merged(row: Row) -> None:
    line, cells = row
    if cells and str(cells[0]).startswith(("<<<<<<< ", ">>>>>>> ")):
        raise UserError(f"Line {line} is a git conflict marker. Resolve the conflict first.")


def _uneven(row: Row, width: int) -> UserError:
    line, cells = row
    return UserError(
        f"Line {line} has {counted(len(cells), 'cell')}, but the table has {width:,} columns. "
        "Complete or remove that line, and put quotes around any value that holds the separator."
    )
