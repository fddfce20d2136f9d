"""Where a table starts among the first rows of a text file or a sheet, and its column names."""

from collections import Counter
from collections.abc import Sequence
from typing import Any

from foldwise.errors import UserError
from foldwise.tables import limits
from foldwise.tables.cells import GAPS, spell, unique_names
from foldwise.tables.dates import is_date
from foldwise.tables.numbers import is_number
from foldwise.tables.reading import Reading
from foldwise.tables.schema import Schema


def find_table(first_rows: Sequence[Sequence[Any]], reading: Reading) -> tuple[int, list[str]]:
    """The position of the header or first data row, and the names. Settles `reading.header`."""
    limits.check_columns(max(map(len, first_rows)))
    rows = [[spell(cell) for cell in row] for row in first_rows]
    width = Counter(len(row) for row in reversed(rows) if any(row)).most_common(1)[0][0]
    start = _first_full_row(rows, width)
    if (
        reading.header is not False
        and (named := _named_row(rows, start, reading.names)) is not None
    ):
        start, reading.header = named, True
    first, below = rows[start], [row for row in rows[start + 1 :] if len(row) >= width]
    if reading.header == "auto":
        if reading.schema:
            likely = reading.schema.header and bool(below)
        else:
            likely = not reading.target.startswith("column_")
        reading.header = _is_header(first, below, if_unsure=likely)

    used = max(_extent(row) for row in [first, *below] if row is first or len(row) == width)
    if not reading.header:
        return start, _names_by_position(width, used, reading.schema)
    if len(first) == width - 1 < used and all(first):  # R gives its row names no heading
        first = ["", *first]
    names = unique_names((first + [""] * used)[: max(used, _extent(first))])
    _note_repeats(first, names, reading)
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
    if any(_is_value(top) or top in cells for top, cells in columns):
        return False
    return if_unsure


def _names_by_position(width: int, used: int, schema: Schema | None) -> list[str]:
    if schema is None:
        return [f"column_{number}" for number in range(1, used + 1)]
    for count in range(width, used - 1, -1):
        for names in schema.layouts:
            if len(names) == count:
                return names
    raise UserError(
        f"It has no header and {width:,} columns, but the training file has "
        f"{len(schema.columns):,} besides the target. Add a header, or give those in order."
    )


def _note_repeats(header: list[str], names: list[str], reading: Reading) -> None:
    counts = Counter(filter(None, header))
    if counts[reading.target] > 1:
        raise UserError(f'The header has the target "{reading.target}" twice. Rename one of them.')
    reading.notes += [
        f'The header repeats "{written}"; the later column is called "{name}".'
        for written, name in zip(header, names, strict=False)
        if counts[written] > 1 and written != name
    ]
