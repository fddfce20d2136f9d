"""What every format's reader is told, and what it reports back."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Literal

from foldwise.errors import UserError
from foldwise.tables.schema import Schema


@dataclass
class Reading:
    """One pass over one file."""

    target: str
    schema: Schema | None = None  # of the training file, if this is another
    header: Literal["auto"] | bool = "auto"  # the reader settles "auto"
    sheet: str | None = None
    encoding: str = "auto"
    encoding_found: str | None = None  # None for a file that is not text
    share_done: float = 0
    notes: list[str] = field(default_factory=list)

    @property
    def names(self) -> set[str]:
        """Column names to expect, by which a header or a sheet is recognised."""
        return set(self.schema.names) if self.schema else {self.target}


def batch_rows(columns: int) -> int:
    """How many rows to hold at once: few enough for memory, and enough to work by column."""
    return min(max(500_000 // max(columns, 1), 1_000), 50_000)


@contextmanager
def naming(file: object) -> Iterator[None]:
    """Put a file's name before the errors that its content causes."""
    try:
        yield
    except UserError as error:
        raise UserError(f"{file}: {error}") from error
