"""foldwise predict"""

import csv
import io
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import BinaryIO

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.csv
from tqdm import tqdm

import foldwise
from foldwise import paths
from foldwise.checks.drift import DriftCheck
from foldwise.errors import UserError, counted, did_you_mean
from foldwise.scoring.tally import Tally
from foldwise.spreadsheets import defused, defused_column
from foldwise.tables.batches import read_batches
from foldwise.tables.conform import conform, conform_target
from foldwise.tables.schema import Schema

BAR = "Predicting {percentage:3.0f}%|{bar:30}| {remaining} left"


def run(
    rows: list[str], output: Path | None, model: str, experiment: str | None, keep: list[str]
) -> None:
    _check_files(rows, output)
    loaded = foldwise.load(model, experiment)
    schema, drift, tally = loaded.schema, DriftCheck(loaded.profile), Tally(loaded.task)
    count = 0
    bar = tqdm(total=1, bar_format=BAR, disable=None, leave=False, delay=1)
    with bar, _opened(output) as file:
        for number, (raw, done) in enumerate(_batches(rows, schema)):
            typed = conform(raw, schema)
            predictions = loaded.outputs_of_typed(typed)
            _write(_carried(raw, keep, loaded.as_table(predictions)), file, header=not number)
            drift.update(typed)
            if schema.target in raw:
                tally.update(conform_target(raw[schema.target], schema), predictions)
            count += len(raw)
            bar.update(done - bar.n)
    written = [f"Wrote {counted(count, 'row')} to {output}"] if output else []
    for line in (*written, *(f"note: {found}" for found in drift.findings()), *tally.lines()):
        print(line, file=sys.stdout if output else sys.stderr)


def _is_typed(rows: list[str]) -> bool:
    return all("=" in cell for cell in rows) and not Path(rows[0][:250]).is_file()


def _check_files(rows: list[str], output: Path | None) -> None:
    """Before the model is loaded, which takes seconds."""
    if output and output.suffix.lower() in (".xlsx", ".xls", ".parquet", ".json", ".jsonl", ".gz"):
        raise UserError(f"Predictions are written as CSV. Use -o {output.with_suffix('.csv')}.")
    if _is_typed(rows) or rows == ["-"]:
        return
    if len(rows) > 1:
        raise UserError("Give one file, or one row as COLUMN=VALUE COLUMN=VALUE ...")
    if not Path(rows[0]).is_file():
        raise UserError(f"There is no file {rows[0]}. Check its name and folder.")
    if output and output.exists() and output.samefile(rows[0]):
        raise UserError(f"-o {output} would overwrite the rows to predict. Name another file.")


def _batches(rows: list[str], schema: Schema) -> Iterator[tuple[pd.DataFrame, float]]:
    if not _is_typed(rows):
        yield from read_batches(sys.stdin.buffer if rows == ["-"] else Path(rows[0]), schema)
        return
    cells = {}
    for cell in rows:
        fitting = [name for name in schema.names if cell.startswith(f"{name}=")]
        name = max(fitting, key=len, default=cell.partition("=")[0])  # a name may hold a "="
        cells[name] = cell[len(name) + 1 :]
    yield pd.DataFrame(cells, index=[1]), 1


def _carried(raw: pd.DataFrame, keep: list[str], answers: pd.DataFrame) -> pd.DataFrame:
    for name in keep:
        if name not in raw:
            hint = did_you_mean(name, raw.columns)
            raise UserError(f'--keep names "{name}", but the rows have no such column.{hint}')
        if name in answers:
            raise UserError(f'--keep names "{name}", which the predictions need. Rename it.')
    return pd.concat([raw[list(dict.fromkeys(keep))].reset_index(drop=True), answers], axis=1)


@contextmanager
def _opened(output: Path | None) -> Iterator[BinaryIO]:
    if output is None:
        yield sys.stdout.buffer
        sys.stdout.buffer.flush()
    elif output.exists() and not output.is_file():  # such as /dev/null, which must not be replaced
        with output.open("wb") as file:
            yield file
    else:
        with paths.replacing(output.resolve()) as scratch, scratch.open("wb") as file:
            yield file


def _write(table: pd.DataFrame, file: BinaryIO, header: bool) -> None:
    if header:
        line = io.StringIO()
        csv.writer(line, lineterminator="\n").writerow(map(defused, table.columns))
        file.write(line.getvalue().encode())
    columns = {name: _for_csv(name, values) for name, values in table.items()}
    pyarrow.csv.write_csv(pa.table(columns), file, pyarrow.csv.WriteOptions(include_header=False))


def _for_csv(name: str, values: pd.Series) -> pd.Series:
    if values.dtype.kind not in "iuf":
        return defused_column(values)
    return values.astype(np.float32) if name.startswith("probability_") else values  # true digits
