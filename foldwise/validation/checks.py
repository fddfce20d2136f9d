"""What the checks found, in words that the terminal and the report share."""

from collections.abc import Iterable, Iterator
from pathlib import PurePath
from typing import Literal

from foldwise.data.schema import Dataset
from foldwise.display import shown
from foldwise.errors import counted
from foldwise.storage import Frozen, Record

Status = Literal["failed", "warning", "passed"]
MOST_OFFENDERS = 10
MOST_WARNINGS = 4
MOST_FAILURES = 8


class Offender(Frozen):
    """A row that broke a rule, as the user finds it."""

    file: str
    line: int
    value: str


class Check(Frozen):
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


class Signal(Frozen):
    """How much of the target one column explains by itself, from 0 to 1."""

    column: str
    strength: float
    through: str


class Copies(Frozen):
    """Rows are copies when their inputs are equal."""

    copies: int  # rows that repeat an earlier one
    natural: int  # those among them that are expected to: few distinct rows, or a default row
    conflicting: int  # those among them whose target differs from the first one's


class Validation(Record):
    results: tuple[Check, ...]
    signals: tuple[Signal, ...]  # strongest first
    copies: Copies

    @property
    def strengths(self) -> dict[str, float]:
        return {signal.column: signal.strength for signal in self.signals}

    @property
    def passed(self) -> bool:
        return not self.having("failed")

    def having(self, status: Status) -> list[Check]:
        return [result for result in self.results if result.status == status]

    def summary(self) -> list[str]:
        """What the stage prints when the data passes."""
        warnings = self.having("warning")
        lines = [f"{len(self.having('passed')):,} of {len(self.results):,} checks passed"]
        lines += [f"warning: {w.sentence(most=2)} {w.remedy}" for w in warnings[:MOST_WARNINGS]]
        if more := len(warnings[MOST_WARNINGS:]):
            lines.append(f"The data report has {counted(more, 'more warning')}.")
        return lines

    def message(self) -> str:
        """What is wrong, where, and what to do; empty when the data passes."""
        if not (failures := self.having("failed")):
            return ""
        lines = [f"the data failed {counted(len(failures), 'check')}."]
        lines += [f"- {f.sentence()}\n  {f.remedy}" for f in failures[:MOST_FAILURES]]
        if more := len(failures[MOST_FAILURES:]):
            lines.append(f"- and {more:,} more, in the data report.")
        return "\n".join(lines)


def offenders(dataset: Dataset, rows: Iterable[int], columns: list[str]) -> Iterator[Offender]:
    """Where the first of `rows` are in the user's files, and what they hold in `columns`."""
    source = dataset.source
    for row in sorted(rows)[:MOST_OFFENDERS]:
        path = source.test_path if row >= dataset.own and source.test_path else source.path
        value = ", ".join(shown(dataset.table[name].iloc[row]) for name in columns)
        yield Offender(file=PurePath(path).name, line=int(dataset.lines[row]), value=value)
