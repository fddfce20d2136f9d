"""The validate stage's verdict on a data set: expectations, then leaks."""

from pathlib import Path

from foldwise.checks import suite
from foldwise.checks.built_in import built_in_rules
from foldwise.checks.kept import kept_rules
from foldwise.checks.leaks import Signal, leak_results, signals
from foldwise.checks.overlap import Copies, count_copies, repeated_rows, shared_rows
from foldwise.checks.results import Result, Status
from foldwise.checks.rules import require_column, users_rules
from foldwise.errors import counted
from foldwise.params.validate import ValidateParams
from foldwise.sampling.copies import row_keys
from foldwise.stored import Record
from foldwise.tables.dataset import Dataset

MOST_WARNINGS = 4
MOST_FAILURES = 8


class Validation(Record):
    results: tuple[Result, ...]
    signals: tuple[Signal, ...]  # strongest first
    copies: Copies

    @property
    def passed(self) -> bool:
        return not self.having("failed")

    def having(self, status: Status) -> list[Result]:
        return [result for result in self.results if result.status == status]

    def lines(self) -> list[str]:
        """What the stage prints when the data passes."""
        warnings = self.having("warning")
        lines = [f"{len(self.having('passed')):,} of {len(self.results):,} checks passed"]
        lines += [f"warning: {w.sentence(most=2)} {w.remedy}" for w in warnings[:MOST_WARNINGS]]
        if more := len(warnings[MOST_WARNINGS:]):
            lines.append(f"The data report has {counted(more, 'more warning')}.")
        return lines

    def message(self) -> str:
        """What is wrong, where, and what to do; empty when the data passes."""
        failures = self.having("failed")
        if not failures:
            return ""
        lines = [f"the data failed {counted(len(failures), 'check')}."]
        lines += [f"- {f.sentence()}\n  {f.remedy}" for f in failures[:MOST_FAILURES]]
        if more := len(failures[MOST_FAILURES:]):
            lines.append(f"- and {more:,} more, in the data report.")
        return "\n".join(lines)


def validate(dataset: Dataset, params: ValidateParams, kept_suite: Path) -> Validation:
    """Check the data. Bad data gives a failed Validation; a bad rule raises UserError."""
    table = dataset.table
    for name in params.allow_leaks:
        require_column(name, table, "validate.allow_leaks")
    rules = [*users_rules(params, table), *kept_rules(kept_suite, table), *built_in_rules(dataset)]
    expected = suite.run(rules, dataset)

    keys = row_keys(dataset)
    found = signals(dataset, repeated_rows(keys, dataset.y))
    leaks = list(leak_results(found, dataset, params.allow_leaks))
    if dataset.source.test_rows:
        leaks.append(shared_rows(dataset, keys, params.allow_shared_rows))
    return Validation(
        results=(*leaks, *expected), signals=tuple(found), copies=count_copies(keys, dataset.y)
    )
