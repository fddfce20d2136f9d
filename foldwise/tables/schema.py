"""What was read as what. A model keeps its schema, so that new rows are read the same way."""

from typing import Literal

from foldwise.params.data import Kind
from foldwise.stored import Frozen, Record


class Column(Frozen):
    """One column. Its kind fixes its dtype in a typed table.

    number: int64 or float64, NaN for missing. boolean: pandas `boolean`. date: datetime64.
    category and text: strings or a categorical of strings. identifier and constant: any.
    """

    name: str
    kind: Kind
    reason: str = ""  # why it has this kind, where that is worth a word
    dropped: bool = False  # named in data.drop

    @property
    def used(self) -> bool:
        return not self.dropped and self.kind not in ("identifier", "constant")


class Schema(Record):
    columns: tuple[Column, ...]  # in the file's order, without the target
    target: str
    labels: tuple[str, ...]  # the classes as the user wrote them, sorted; none for regression
    image: tuple[int, int, int] | None = None  # height, width, channels, if the inputs are pixels

    @property
    def task(self) -> Literal["classification", "regression"]:
        return "classification" if self.labels else "regression"

    @property
    def inputs(self) -> tuple[Column, ...]:
        return tuple(column for column in self.columns if column.used)
