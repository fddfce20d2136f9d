"""What was read as what. A model keeps its schema, so that new rows are read the same way."""

import re
from typing import Literal

import numpy as np

from foldwise.params.data import Kind
from foldwise.stored import Frozen, Record


class Column(Frozen):
    """One column. Its kind fixes its dtype in a typed table.

    number: int64 or float64, NaN for missing; pixels keep a smaller dtype.
    boolean: pandas `boolean`. date: datetime64.
    category and text: strings or a categorical of strings. identifier and constant: any.
    """

    name: str
    kind: Kind
    reason: str = ""  # why it has this kind, where that is worth a word
    dropped: bool = False  # named in data.drop
    decimal: Literal[".", ","] = "."  # number: how 1,234 is read where nothing else settles it
    day_first: bool | None = None  # date: the same for 03/04/2020; None if training did not show
    last_year: int = 2049  # date: a two-digit year falls in the hundred years that end here
    aliases: tuple[tuple[str, str], ...] = ()  # category: (as another program has it, the level)

    @property
    def used(self) -> bool:
        return not self.dropped and self.kind not in ("identifier", "constant")


class Schema(Record):
    columns: tuple[Column, ...]  # in the file's order, without the target
    target: str
    labels: tuple[str, ...]  # the classes as the user wrote them, sorted; none for regression
    image: tuple[int, int, int] | None = None  # height, width, channels, if the inputs are pixels
    target_position: int | None = None  # among the file's columns; None for last
    target_decimal: Literal[".", ","] = "."
    header: bool = True  # whether the training file named its columns
    missing: tuple[str, ...] = ()  # data.missing
    sheet: str | None = None  # data.sheet
    encoding: str = "auto"  # data.encoding

    @property
    def task(self) -> Literal["classification", "regression"]:
        return "classification" if self.labels else "regression"

    @property
    def inputs(self) -> tuple[Column, ...]:
        return tuple(column for column in self.columns if column.used)

    @property
    def names(self) -> list[str]:
        """Every column of the training file in its order, the target too."""
        names = [column.name for column in self.columns]
        position = len(names) if self.target_position is None else self.target_position
        return [*names[:position], self.target, *names[position:]]

    @property
    def layouts(self) -> list[list[str]]:
        """What a file without a header may hold: every column, all but the target, the inputs."""
        return [self.names, [c.name for c in self.columns], [c.name for c in self.inputs]]

    @property
    def label_values(self) -> np.ndarray:
        """The labels as integers, booleans or strings, such that str() gives each as written."""
        if all(re.fullmatch(r"0|-?[1-9][0-9]{0,17}", label) for label in self.labels):
            return np.array([int(label) for label in self.labels], dtype=np.int64)
        if set(self.labels) == {"False", "True"}:
            return np.array([label == "True" for label in self.labels])
        return np.array(self.labels, dtype=object)
