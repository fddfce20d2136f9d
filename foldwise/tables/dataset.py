"""The typed table that ingest writes and every later stage reads."""

from dataclasses import dataclass
from pathlib import Path
from typing import Self

import numpy as np
import pandas as pd

from foldwise.stored import Record
from foldwise.tables.schema import Schema


class Source(Record):
    """Where a data set came from."""

    name: str  # the file's name without its endings; names the MLflow experiment
    path: str
    test_path: str | None
    digest: str  # of the typed rows, so the same table in another file format has the same one
    test_rows: int  # how many of the last rows are a given test set
    encoding: str | None = None  # of a text file
    notes: tuple[str, ...] = ()  # sentences on what reading skipped or changed


@dataclass(frozen=True)
class Dataset:
    table: pd.DataFrame  # every column, the target too; given test rows last; a RangeIndex
    y: np.ndarray  # [rows]: positions in schema.labels (int32), or the target's values (float64)
    lines: np.ndarray  # [rows]: where the user finds each row in its file, counted from 1
    schema: Schema
    source: Source

    def write(self, folder: Path) -> None:
        self.schema.write(folder / "schema.json")
        self.source.write(folder / "source.json")
        own = len(self.table) - self.source.test_rows
        self.table.iloc[:own].to_parquet(folder / "table.parquet", index=False)
        if self.source.test_rows:
            self.table.iloc[own:].to_parquet(folder / "test.parquet", index=False)
        np.savez(folder / "rows.npz", y=self.y, lines=self.lines)

    @classmethod
    def read(cls, folder: Path) -> Self:
        source = Source.read(folder / "source.json")
        names = ["table", "test"] if source.test_rows else ["table"]
        parts = [pd.read_parquet(folder / f"{name}.parquet") for name in names]
        with np.load(folder / "rows.npz") as rows:
            y, lines = rows["y"], rows["lines"]
        return cls(stack(parts), y, lines, Schema.read(folder / "schema.json"), source)


def stack(parts: list[pd.DataFrame]) -> pd.DataFrame:
    """Typed tables one below the other, with a RangeIndex. Categoricals stay categoricals."""
    table = pd.concat(parts, ignore_index=True)
    for name, dtype in parts[0].dtypes.items():
        if isinstance(dtype, pd.CategoricalDtype) and table[name].dtype != dtype:
            table[name] = table[name].astype("str").astype("category")
    return table
