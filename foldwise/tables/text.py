"""The text formats: delimited values, JSON records and ARFF."""

import csv
import io
import json
import re
from collections.abc import Iterator
from itertools import chain, islice
from typing import IO, Any

import chardet
import numpy as np
import pandas as pd
import pyarrow as pa

from foldwise.errors import UserError
from foldwise.tables import limits
from foldwise.tables.cells import unique_names
from foldwise.tables.grid import Row, grid_batches
from foldwise.tables.packing import size_of
from foldwise.tables.reading import Reading, batch_rows
from foldwise.tables.schema import Schema

SAMPLE_BYTES = 2**16
# A few accents among numbers cannot tell one code page from another, so only one is on offer.
UNICODE = ("utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32")


def text_batches(file: IO[bytes], reading: Reading) -> Iterator[pd.DataFrame]:
    size = size_of(file)
    encoding = reading.encoding_found = _encoding(file, reading)
    try:
        with io.TextIOWrapper(file, encoding) as text:
            start = text.read(SAMPLE_BYTES).removeprefix("\ufeff")
            lines = chain(io.StringIO(start + text.readline()), text)
            if re.match(r'(.*\n){0,3}?\s*(\[\s*)?\{\s*"[^"]', start):
                batches = _json_batches(lines, whole=start.lstrip().startswith("["))
            elif re.search(r"^[ \t]*@relation\s", start, re.IGNORECASE | re.MULTILINE):
                batches = _arff_batches(lines)
            else:
                rows = _delimited_rows(lines, _delimiter(start, reading.schema))
                batches = grid_batches(rows, _text_columns, reading)
            for batch in batches:
                reading.share_done = file.tell() / size
                yield batch
    except UnicodeError as error:
        raise UserError(
            f"It is not text in the encoding {encoding}. Save it as UTF-8, or set data.encoding."
        ) from error


def _encoding(file: IO[bytes], reading: Reading) -> str:
    """Asked of the first part that is not plain ASCII, since only that can tell."""
    blocks = iter(lambda: file.read(SAMPLE_BYTES) + file.readline(SAMPLE_BYTES), b"")
    telling = next((block for block in blocks if not block.isascii() or b"\0" in block), b"")
    file.seek(0)
    other = "cp1252" if reading.encoding == "auto" else reading.encoding
    encoding = chardet.detect(
        telling, include_encodings=[*UNICODE, other], no_match_encoding=other
    )["encoding"]
    if encoding is None:
        raise UserError("It is not CSV, Excel, Parquet, JSON Lines, ARFF or .npz. Save it as one.")
    if reading.encoding == "auto" and not encoding.lower().startswith("utf"):
        reading.notes.append(f"Read as {encoding}. If letters look wrong, set data.encoding.")
    return encoding


def _delimiter(start: str, schema: Schema | None) -> str:
    """The library decides, among the separators that occur outside quotes and beyond a title."""
    sample = "".join(islice(io.StringIO(start.replace("\0", "")), 40))
    lines = re.sub(r'"[^"]*"', '""', sample).strip("\n").split("\n")
    enough = 2 if len(lines) > 2 else 1
    choices = [mark for mark in "\t;,|" if sum(mark in line for line in lines) >= enough]
    if schema and len(lines) == 1:  # one row has no pattern, but it has a width
        widths = [len(names) for names in schema.layouts]
        choices = [mark for mark in choices if lines[0].count(mark) + 1 in widths][:1] or choices
    if not choices:
        return "," if schema and len(schema.inputs) == 1 else " "
    if len(choices) == 1:
        return choices[0]
    import clevercsv

    dialect = clevercsv.Detector().detect(sample, delimiters=choices)
    return (dialect and dialect.delimiter) or max(choices, key=sample.count)


def _delimited_rows(lines: Iterator[str], delimiter: str) -> Iterator[Row]:
    csv.field_size_limit(limits.CELL_BYTES)
    reader = csv.reader(
        chain(lines, ["\n"]),  # this last, empty row goes missing only inside an open quote
        delimiter=delimiter,
        skipinitialspace=True,
    )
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
    records: Iterator[tuple[int, Any]]
    if whole:
        records = iter(enumerate(_json("".join(lines), 1), 1))
    else:
        records = ((at, _json(line, at)) for at, line in enumerate(lines, 1) if line.strip())
    keys: dict[str, None] = {}  # a record may leave out its nulls
    while batch := dict(islice(records, batch_rows(len(keys) or 50))):
        for at, record in batch.items():
            if not isinstance(record, dict):
                raise UserError(f'Record {at} is not an object such as {{"age": 31}}. Remove it.')
            if record.keys() != keys.keys():
                keys |= dict.fromkeys(record)
                limits.check_columns(len(keys))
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
    limits.check_columns(len(names))
    table = pd.DataFrame(list(rows.values()), pd.Index(list(rows), name="line"), names)
    kinds = zip(names, content["attributes"], strict=True)
    yield table.astype({name: "category" for name, (_, kind) in kinds if isinstance(kind, list)})
