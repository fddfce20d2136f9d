"""The typed table, and what was read as what. A model keeps that, to read new rows alike."""

from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import Literal, Self

import numpy as np
import pandas as pd

from foldwise.custom import UserFunction
from foldwise.errors import counted, quoted
from foldwise.io.source import Layout, ReadState
from foldwise.params import ColumnKind
from foldwise.storage import Frozen, Record, read_arrays, write_arrays
from foldwise.tasks import Classification, Regression, Task

MOST_NOTES = 8
NOT_RETURNED = "data.derive"
WEIGHT = "data.weight"


class Column(Frozen):
    """One column. Its kind fixes its dtype in a typed table.

    number: int64 or float64, NaN for missing; pixels keep a smaller dtype.
    boolean: pandas `boolean`. date: datetime64.
    category and text: strings or a categorical of strings. identifier and constant: any.
    """

    name: str
    kind: ColumnKind
    reason: str = ""  # why it has this kind, where that is worth a word
    dropped: bool = False  # named in data.drop or data.weight, or not returned by data.derive
    decimal: Literal[".", ","] = "."  # number: how 1,234 is read where nothing else settles it
    small: bool = False  # number: always below 100, so that 1,234 is a little over one
    day_first: bool | None = None  # date: the same for 03/04/2020; None if training did not show
    last_year: int = 2049  # date: a two-digit year falls in the hundred years that end here
    aliases: tuple[tuple[str, str], ...] = ()  # category: (as another program has it, the level)

    @property
    def thousands(self) -> str:
        return "," if self.decimal == "." else "."

    @property
    def dropped_by(self) -> str:
        return self.reason if self.reason in (NOT_RETURNED, WEIGHT) else "data.drop"

    @property
    def used(self) -> bool:
        return not self.dropped and self.kind not in ("identifier", "constant")


class Schema(Record):
    columns: tuple[Column, ...]  # in the file's order, without the target
    target: str
    labels: tuple[str, ...]  # the classes as the user wrote them, sorted; none for regression
    label_dtype: str | None = None  # a DataFrame's; a file's labels are typed by their spelling
    image: tuple[int, int, int] | None = None  # height, width, channels, if the inputs are pixels
    target_position: int | None = None  # among the file's columns; None for last
    target_decimal: Literal[".", ","] = "."
    header: bool = True  # whether the training file named its columns
    missing: tuple[str, ...] = ()  # data.missing
    sheet: str | None = None  # data.sheet
    encoding: str = "auto"  # data.encoding
    derive: UserFunction | None = None  # makes these columns from the inputs of `underived`
    underived: "Schema | None" = None

    @property
    def task(self) -> Task:
        """With nothing fitted yet."""
        classes = Classification(labels=self.labels, label_dtype=self.label_dtype)
        return classes if self.labels else Regression()

    @property
    def given(self) -> "Schema":
        """The schema of the rows that users give."""
        return self.underived or self

    @property
    def inputs(self) -> tuple[Column, ...]:
        return tuple(column for column in self.columns if column.used)

    def with_column(self, name: str, **changes: object) -> Self:
        columns = tuple(c.model_copy(update=changes) if c.name == name else c for c in self.columns)
        return self.model_copy(update={"columns": columns})

    def written_with(self, decimal: str | None, dates: str | None) -> Self:
        """For rows whose decimal mark, or order of day and month, is known."""
        changes: dict[str, object] = {"decimal": decimal, "small": False} if decimal else {}
        changes |= {"day_first": dates == "day_first"} if dates else {}
        if self.underived:
            return self.model_copy(update={"underived": self.given.written_with(decimal, dates)})
        columns = tuple(column.model_copy(update=changes) for column in self.columns)
        target = {"target_decimal": decimal or self.target_decimal}
        return self.model_copy(update={"columns": columns} | target)

    @property
    def names(self) -> list[str]:
        """Every column of the training file in its order, the target too."""
        names = [column.name for column in self.columns]
        position = len(names) if self.target_position is None else self.target_position
        return [*names[:position], self.target, *names[position:]]

    def reader(self, levels: Iterable[str]) -> ReadState:
        """For another file than the training file, whose categories had these `levels`."""
        own = self.given
        orders = [own.names, [c.name for c in own.columns], [c.name for c in own.inputs]]
        layout = Layout(orders, own.header, frozenset(levels))
        return ReadState(own.target, layout, "auto", own.sheet, own.encoding)


class Source(Record):
    """Where a data set came from."""

    name: str  # the file's name without its endings
    path: str
    test_path: str | None
    digest: str  # of the typed rows before data.derive; the same for any file format
    test_rows: int  # how many of the last rows are a given test set
    encoding: str | None = None  # of a text file
    md5: str | None = None  # of the file, as DVC has it
    notes: tuple[str, ...] = ()  # sentences on what reading skipped or changed


@dataclass(frozen=True)
class Dataset:
    table: pd.DataFrame  # every column, the target too; given test rows last; a RangeIndex
    y: np.ndarray  # [rows]: positions in schema.labels (int32), or the target's values (float64)
    lines: np.ndarray  # [rows]: where the user finds each row in its file, counted from 1
    schema: Schema
    source: Source
    weights: np.ndarray | None = None  # [rows] sample weights

    @property
    def inputs(self) -> pd.DataFrame:
        return self.table[[column.name for column in self.schema.inputs]]

    @property
    def own(self) -> int:
        """How many of the first rows are not those of a given test set."""
        return len(self.table) - self.source.test_rows

    def wild(self, rows: np.ndarray) -> np.ndarray:
        """Those of `rows` whose target is wild among them, unless one input sets them apart."""
        wild = self.schema.task.wild(self.y[rows])
        for _, values in self.inputs.iloc[rows].items() if wild.sum() > 3 else ():
            own = values[wild]
            if values.dtype.kind in "iufM":
                alike = values.between(own.min(), own.max()) & own.notna().all()
            else:
                alike = values.isin(own) & (own.nunique() <= len(own) / 2)
            if len(own) <= alike.sum() <= 3 * len(own):
                return rows[:0]
        return rows[wild]

    def summary(self) -> list[str]:
        """The few lines that tell a user how their table was read."""
        schema, source, own = self.schema, self.source, self.own
        given = f", and {counted(source.test_rows, 'test row')}" if source.test_rows else ""
        size = f"{counted(own, 'row')}, {counted(len(schema.names), 'column')}"

        groups = defaultdict(list)
        for column in sorted(schema.columns, key=lambda column: not column.used):
            if column.dropped:
                groups[f"Left out, by {column.dropped_by}"].append(column.name)
            elif not column.used:
                groups[f"Left out, {column.kind} ({column.reason})"].append(column.name)
            else:
                reason = f" ({column.reason})" if column.reason else ""
                groups[column.kind.capitalize() + reason].append(column.name)
        kinds = [f"{heading}: {quoted(names, most=6)}" for heading, names in groups.items()]
        if schema.image:
            kinds = ["Images of {} x {} x {} pixels".format(*schema.image)]

        notes = list(source.notes[:MOST_NOTES])
        if more := len(source.notes[MOST_NOTES:]):
            notes.append(f"{counted(more, 'more note')} in the data report.")
        target = schema.task.describe(schema.target, self.y[:own])
        return [f"{source.path}: {size}{given}", target, *kinds, *notes]

    def write(self, folder: Path) -> None:
        self.schema.write(folder / "schema.json")
        self.source.write(folder / "source.json")
        self.table.iloc[: self.own].to_parquet(folder / "table.parquet", index=False)
        if self.source.test_rows:
            self.table.iloc[self.own :].to_parquet(folder / "test.parquet", index=False)
        write_arrays(folder / "rows.npz", {k: getattr(self, k) for k in ("y", "lines", "weights")})

    @classmethod
    def read(cls, folder: Path) -> Self:
        source = Source.read(folder / "source.json")
        names = ["table", "test"] if source.test_rows else ["table"]
        parts = [pd.read_parquet(folder / f"{name}.parquet") for name in names]
        schema, rows = Schema.read(folder / "schema.json"), read_arrays(folder / "rows.npz")
        return cls(stack(parts), schema=schema, source=source, **rows)


def stack(parts: list[pd.DataFrame]) -> pd.DataFrame:
    """Typed tables one below the other, with a RangeIndex. Categoricals stay categoricals."""
    table = pd.concat(parts, ignore_index=True)
    for name, dtype in parts[0].dtypes.items():
        if isinstance(dtype, pd.CategoricalDtype) and table[name].dtype != dtype:
            table[name] = table[name].astype("str").astype("category")
    return table
