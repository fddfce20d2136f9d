"""The commands that use a model: predict and export."""

import csv
import io
import sys
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, redirect_stdout, suppress
from pathlib import Path
from typing import BinaryIO

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.csv
from tqdm import tqdm

from foldwise import paths
from foldwise.data.infer import conform_target, conform_weights
from foldwise.display import defused, defused_column
from foldwise.drift import DriftCheck
from foldwise.errors import UserError, counted, require_column
from foldwise.evaluation import brief
from foldwise.io.formats import read_batches
from foldwise.io.source import ReadState
from foldwise.locating import located
from foldwise.params import load_params
from foldwise.storage import replacing
from foldwise.stored import open_model
from foldwise.tasks import Task

BAR = "Predicting {percentage:3.0f}%|{bar:30}| {remaining} left"
SCORED_CELLS = 4_000_000  # past this many predictions, a random sample of them is scored


def predict(
    rows: list[str],
    output: Path | None,
    model: str,
    experiment: str | None,
    keep: list[str],
    interval: float | None,
    decimal: str | None = None,
    dates: str | None = None,
) -> None:
    _check_files(rows, output)
    with _model(model, experiment) as folder:
        loaded = open_model(folder).reading(decimal, dates)
    _require_no_training_data(output)
    schema, drift, scores = loaded.schema, DriftCheck(loaded.profile), _Scores(loaded.task)
    reader = loaded.reader()
    count = 0
    bar = tqdm(total=1, bar_format=BAR, disable=None, leave=False, delay=1)
    with bar, _opened(output) as file, redirect_stdout(sys.stderr):  # the user's code may print
        for number, raw in enumerate(_batches(rows, reader)):
            typed = loaded.typed(raw)
            predictions = loaded.predict_typed(typed)
            table = pd.DataFrame(loaded.columns(typed, predictions, interval))
            _write(_carried(raw, keep, table), file, header=not number)
            drift.update(typed)
            if schema.target in raw:
                y = conform_target(raw[schema.target], schema)
                scores.update(y, conform_weights(raw, schema), predictions)
            count += len(raw)
            bar.update(reader.share_done - bar.n)
    written = [f"Wrote {counted(count, 'row')} to {output}"] if output else []
    notes = [f"note: {found}" for found in (*reader.notes, *drift.findings())]
    for line in (*written, *notes, *scores.lines()):
        print(line, file=sys.stdout if output else sys.stderr)


@contextmanager
def _model(model: str, experiment: str | None) -> Iterator[Path]:
    with located(model, experiment) as (folder, notes):
        for note in notes:
            print(f"note: {note}", file=sys.stderr)
        yield folder


def _require_no_training_data(output: Path | None) -> None:
    if not output or not output.exists() or not (project := paths.enclosing_project()):
        return
    tables = [project / paths.RAW]
    with suppress(UserError):
        tables.append(project / load_params(project / paths.PARAMS).data.path)
    if any(output.resolve().is_relative_to(table.resolve()) for table in tables):
        raise UserError(f"-o {output} would overwrite the project's data. Name another file.")


def _is_typed(rows: list[str]) -> bool:
    return all("=" in cell for cell in rows) and not Path(rows[0][:250]).is_file()


def _check_files(rows: list[str], output: Path | None) -> None:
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


def _batches(rows: list[str], reader: ReadState) -> Iterable[pd.DataFrame]:
    if not _is_typed(rows):
        return read_batches(sys.stdin.buffer if rows == ["-"] else Path(rows[0]), reader)
    cells = {}
    for cell in rows:
        fitting = [name for name in reader.names if cell.startswith(f"{name}=")]
        name = max(fitting, key=len, default=cell.partition("=")[0])  # a name may hold a "="
        cells[name] = cell[len(name) + 1 :]
    return [pd.DataFrame(cells, index=[1])]


def _carried(raw: pd.DataFrame, keep: list[str], predictions: pd.DataFrame) -> pd.DataFrame:
    for name in keep:
        require_column(name, raw.columns, "--keep")
        if name in predictions:
            raise UserError(f'--keep names "{name}", which the predictions need. Rename it.')
    return pd.concat([raw[list(dict.fromkeys(keep))].reset_index(drop=True), predictions], axis=1)


@contextmanager
def _opened(output: Path | None) -> Iterator[BinaryIO]:
    if output is None:
        yield sys.stdout.buffer
        sys.stdout.buffer.flush()
    elif output.exists() and not output.is_file():  # such as /dev/null, which must not be replaced
        with output.open("wb") as file:
            yield file
    else:
        with replacing(output.resolve()) as scratch, scratch.open("wb") as file:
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
    # The networks compute in float32, so a probability's further digits would be noise.
    return values.astype(np.float32) if name.startswith("probability_") else values


class _Scores:
    """For new rows that come with their target, gathered batch by batch."""

    def __init__(self, task: Task) -> None:
        self.task, self.unknown = task, 0
        self._share, self._rng = 1.0, np.random.default_rng(0)
        self._kept: list[np.ndarray] = []  # each [rows, 2 + outputs]: target, weight, predictions

    def update(self, y: np.ndarray, weights: np.ndarray, predictions: np.ndarray) -> None:
        """`y` is NaN where the target is blank, or is a class that the model does not know."""
        self.unknown += int(np.isnan(y).sum())
        drawn = ~np.isnan(y) & (weights > 0) & (self._rng.random(len(y)) < self._share)
        self._kept.append(np.column_stack([y, weights, predictions])[drawn])
        if sum(part.size for part in self._kept) > SCORED_CELLS:
            self._kept = [part[self._rng.random(len(part)) < 0.5] for part in self._kept]
            self._share /= 2

    def lines(self) -> Iterator[str]:
        if any(map(len, self._kept)):
            rows = np.concatenate(self._kept)
            metrics = self.task.metrics(rows[:, 0].astype(self.task.dtype), rows[:, 2:], rows[:, 1])
            among = f"a sample of {len(rows):,}" if self._share < 1 else f"{len(rows):,}"
            yield f"Scores on {among} rows: {brief(metrics, {})}"
        if self.unknown:
            yield f"{self.unknown:,} rows have a blank or unknown target, and are not scored."


def export(folder: Path, model: str, experiment: str | None, onnx: bool) -> None:
    from foldwise.tracking.models import export_model

    with _model(model, experiment) as source:
        export_model(source, paths.require_empty(folder), onnx)
    print(f"Wrote {folder}. Its README.md says how to use it.")
