"""Rows of cells, from a text file or a sheet, to batches of named columns."""

from collections import Counter
from collections.abc import Iterator, Sequence
from itertools import chain, islice
from typing import Any

import pandas as pd

from foldwise.errors import UserError, counted
from foldwise.io.cells import GAPS, spell, unique_names
from foldwise.io.source import Layout, ReadState, batch_rows, check_columns
from foldwise.io.values import is_date, is_number

Row = tuple[int, list[Any]]  # a line number, and the cells that start there
FIRST_ROWS = 100  # the header is looked for in these
_TOTALS = frozenset({"Total", "TOTAL", "total", "Total:", "Totals", "Grand Total", "Grand total"})


def grid_batches(rows: Iterator[Row], columns: Any, state: ReadState) -> Iterator[pd.DataFrame]:
    """At least one batch, indexed by line. Titles above the table and notes below are left out.

    `columns` turns rows of one length into an array for each column.
    """
    first = list(islice((row for row in rows if row[1]), FIRST_ROWS))
    if all(_is_empty(cells) for _, cells in first):
        raise UserError("It is empty.")
    for row in first:
        _check_merged(row)
    start, names = _find_table([cells for _, cells in first], state)
    if titles := [line for line, cells in first[:start] if not _is_empty(cells)]:
        state.notes.append(f"Skipped {_lines(titles)} above the table.")
    header = first[start][1][: len(names)] if state.header else None
    body = _data_rows(chain(first[start + bool(header) :], rows), len(names), header, state)

    size, batches = batch_rows(len(names)), 0
    while (batch := list(islice(body, size))) or not batches:
        index = pd.Index([line for line, _ in batch], dtype="int64", name="line")
        arrays = columns([cells for _, cells in batch]) if batch else [[]] * len(names)
        del batch
        batches += 1
        yield pd.DataFrame(dict(zip(names, arrays, strict=True)), copy=False).set_axis(index)


def _data_rows(rows: Iterator[Row], width: int, header: Any, state: ReadState) -> Iterator[Row]:
    held: list[Row] = []  # empty rows, totals and lone remarks: no data, if the file ends with them
    totals = _TOTALS - state.training.levels if state.training else _TOTALS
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
        if cells[0] in totals or (not (cells[0] and cells[-1]) and _is_empty(cells)):
            held.append(row)
            continue
        if held:
            if remark := next((row for row in held if len(row[1]) != width), None):
                raise _uneven(remark, width)
            # New rows keep their empty ones, so that predictions line up with the user's rows.
            yield from (row for row in held if state.training or not _is_empty(row[1]))
            held, totals = [], totals - {cells[0] for _, cells in held}  # a level like any other
        yield row
    if remarks := [line for line, cells in held if not _is_empty(cells)]:
        state.notes.append(f"Skipped {_lines(remarks)} below the table.")
    elif held and state.training:
        state.notes.append(f"Skipped the empty {_lines([line for line, _ in held])} at the end.")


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


def _find_table(first_rows: Sequence[Sequence[Any]], state: ReadState) -> tuple[int, list[str]]:
    """The position of the header or first data row, and the names. Settles `state.header`."""
    check_columns(max(map(len, first_rows)))
    rows = [[spell(cell) for cell in row] for row in first_rows]
    width = Counter(len(row) for row in reversed(rows) if any(row)).most_common(1)[0][0]
    start = _first_full_row(rows, width)
    if state.header is not False and (named := _named_row(rows, start, state.names)) is not None:
        start, state.header = named, True
    first, below = rows[start], [row for row in rows[start + 1 :] if len(row) >= width]
    if state.header == "auto":
        positional = state.target.startswith("column_")
        likely = state.training.header and bool(below) if state.training else not positional
        state.header = _is_header(first, below, if_unsure=likely)

    used = max(_extent(row) for row in [first, *below] if row is first or len(row) == width)
    if not state.header:
        return start, _names_by_position(width, used, state.training)
    if len(first) == width - 1 < used and all(first):  # R gives its row names no heading
        first = ["", *first]
    names = unique_names((first + [""] * used)[: max(used, _extent(first))])
    _note_repeats(first, names, state)
    return start, names


def _extent(row: list[str]) -> int:
    """The row's length without the blank cells at its end."""
    return next((end for end in range(len(row), 0, -1) if row[end - 1]), 0)


def _filled(row: list[str]) -> int:
    return sum(map(bool, row))


def _named_row(rows: list[list[str]], top: int, expected: set[str]) -> int | None:
    """The first row that holds names we expect, and is not a remark such as `Target:,churn`."""
    full = max(map(_filled, rows))
    for position, row in enumerate(rows[: top + 5]):
        named = [cell for cell in row if cell in expected]
        only_names = len(named) == _filled(row) > 1
        # A name such as 2020 may be a value in any row but the top one.
        telling = not all(map(is_number, named)) or (position == top and len(expected) == 1)
        if only_names or (named and telling and 2 * _filled(row) > full):
            return position
    return None


def _first_full_row(rows: list[list[str]], width: int) -> int:
    """The first row that is not a title, a remark or empty."""
    full = max(map(_filled, rows))
    for position, row in enumerate(rows):
        filled = _filled(row)
        short = len(row) < width - 1 or (len(row) < width and filled == 1)
        sparse = filled <= 2 and 2 * filled < full and not is_number(row[0] if row else "")
        if filled and not short and not sparse:
            return position
    return 0


def _is_value(text: str) -> bool:
    return is_number(text) or is_date(text)


def _is_header(first: list[str], below: list[list[str]], if_unsure: bool) -> bool:
    columns = [
        (top, [cell for cell in cells if cell.lower() not in GAPS])
        for top, *cells in zip(first, *below[:50], strict=False)
        if top.lower() not in GAPS
    ]
    tops = [top for top, cells in columns if cells and all(map(_is_value, cells))]
    if tops:  # words above numbers, and more of them than one typo explains
        words = sum(not _is_value(top) for top in tops)
        return words == len(tops) or (if_unsure and words > 0)
    return if_unsure and not any(_is_value(top) or top in cells for top, cells in columns)


def _names_by_position(width: int, used: int, training: Layout | None) -> list[str]:
    if training is None:
        return [f"column_{number}" for number in range(1, used + 1)]
    for count in range(width, used - 1, -1):
        for names in training.orders:
            if len(names) == count:
                return names
    raise UserError(
        f"It has no header and {width:,} columns, but the training file has "
        f"{len(training.orders[1]):,} besides the target. Add a header, or give those in order."
    )


def _note_repeats(header: list[str], names: list[str], state: ReadState) -> None:
    counts = Counter(filter(None, header))
    if counts[state.target] > 1:
        raise UserError(f'The header has the target "{state.target}" twice. Rename one of them.')
    state.notes += [
        f'The header repeats "{written}"; the later column is called "{name}".'
        for written, name in zip(header, names, strict=False)
        if counts[written] > 1 and written != name
    ]
