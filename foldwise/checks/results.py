"""What a check found, in words that the terminal and the report share."""

from collections.abc import Iterable, Sequence
from pathlib import PurePath
from typing import Literal

import numpy as np
import pandas as pd

from foldwise.stored import Frozen
from foldwise.tables.dataset import Dataset

Status = Literal["failed", "warning", "passed"]
MOST_OFFENDERS = 10


class Offender(Frozen):
    """A row that broke a rule, as the user finds it."""

    file: str
    line: int
    value: str


class Result(Frozen):
    status: Status
    origin: str  # who asked for the check
    statement: str  # what should hold
    found: str  # what holds
    offenders: tuple[Offender, ...] = ()  # the first few
    remedy: str = ""

    def sentence(self, most: int = 3) -> str:
        """The statement, what was found instead and the first places to look."""
        places, file = [], None
        for offender in self.offenders[:most]:
            prefix = f"{offender.file} " if offender.file != file else ""
            places.append(f"{prefix}line {offender.line}: {offender.value}")
            file = offender.file
        where = f" ({'; '.join(places)})" if places else ""
        return f"{self.statement}, but {self.found}{where}."


def offenders(
    dataset: Dataset, rows: Iterable[int], columns: Sequence[str]
) -> tuple[Offender, ...]:
    """Where the first of `rows` are in the user's files, and what they hold in `columns`."""
    source = dataset.source
    first_test_row = len(dataset.table) - source.test_rows
    test_path = source.test_path or source.path  # an .npz file can hold both
    return tuple(
        Offender(
            file=PurePath(source.path if row < first_test_row else test_path).name,
            line=int(dataset.lines[row]),
            value=", ".join(shown(dataset.table[name].iloc[row]) for name in columns),
        )
        for row in sorted(rows)[:MOST_OFFENDERS]
    )


def shown(value: object) -> str:
    """A value for a message: short, on one line, and in quotes if it is text."""
    if isinstance(value, list | tuple):
        more = f" and {len(value) - 8:,} more" if len(value) > 8 else ""
        return ", ".join(map(shown, value[:8])) + more
    if isinstance(value, dict):
        return "; ".join(f"{key} {shown(part)}" for key, part in value.items())
    if isinstance(value, str):
        text = "".join(char if char.isprintable() else " " for char in value[:60])
        return f'"{text}..."' if len(value) > 60 else f'"{text}"'
    if pd.isna(value):
        return "blank"
    if isinstance(value, float | np.floating):
        return f"{value:.10g}"
    return str(value).removesuffix(" 00:00:00")


def percent(share: float) -> str:
    return f"{round(100 * share, 2):g}%"
