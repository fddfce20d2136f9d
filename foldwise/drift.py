"""Says what is new in rows to be scored, compared with the training rows.

A difference is reported when it is both large enough to matter and too large for chance, so that
rows from the training distribution pass at any size.
"""

import math
import re
from collections import Counter
from collections.abc import Iterator
from typing import Self

import numpy as np
import pandas as pd

from foldwise.data.infer import name_words
from foldwise.data.schema import Schema
from foldwise.display import cell, shown
from foldwise.errors import counted
from foldwise.storage import Frozen, Record

FALSE_ALARMS = 1e-3  # a bound on the chance that a test of significance errs, over all columns
TESTS_PER_COLUMN = 25
SHIFT = 0.1  # the share of rows that must have moved
RISE = 0.01  # the least rise in the share of missing, unseen or out-of-range values
FEW_VALUES = 100
FEW_ROWS = 1000
TAIL_ROWS = 300  # in fewer, a long tail can look short
MOST_NAMED = 1000  # distinct unseen values remembered per column
MOST_FINDINGS = 10
# But not an amount such as "spend last month".
CALENDAR_NAME = re.compile(
    r"(?!.*\b(per|last|this|next|a|in)\b)(.* )?(year|yr|jahr|season|quarter|month|mnth|monat|week|"
    r"weekday|day|dayofweek|dayofyear|weekofyear|date|timestamp)( ?(name|num|number|no))?"
)


class ColumnProfile(Frozen):
    name: str
    kind: str
    missing: int
    counts: dict[str, int]  # a category's or boolean's rows per value
    points: tuple[float, ...] = ()  # a number's least value, inner deciles and greatest value
    at_most: tuple[int, ...] = ()  # rows at or below each point
    short_tailed: bool = False

    @property
    def on_calendar(self) -> bool:
        """Whether it says when a row is from, so that it moves on with every new file."""
        if self.kind == "date" or not CALENDAR_NAME.fullmatch(name := name_words(self.name)):
            return self.kind == "date"
        return name.endswith(("date", "stamp")) or all(
            point % 1 == 0 and (0 <= point <= 366 or 1900 < point < 2100) for point in self.points
        )


class Profile(Record):
    rows: int
    columns: tuple[ColumnProfile, ...]
    time: str | None = None  # the column of a time split


def profile_of(training_rows: pd.DataFrame, schema: Schema, time: str | None = None) -> Profile:
    """A summary of the model's inputs. Pass each original training row once, and no added ones."""
    columns = tuple(_profiled(training_rows[c.name], c.name, c.kind) for c in schema.inputs)
    return Profile(rows=len(training_rows), columns=columns, time=time)


def target_drift(before: pd.Series, now: pd.Series) -> list[str]:
    column = _profiled(before, str(before.name), "category" if now.dtype.kind == "O" else "number")
    check = DriftCheck(Profile(rows=len(before), columns=(column,)))
    return check.update(now.to_frame()).findings()


def _profiled(values: pd.Series, name: str, kind: str) -> ColumnProfile:
    column = ColumnProfile(name=name, kind=kind, missing=int(values.isna().sum()), counts={})
    if kind in ("category", "boolean"):
        return column.model_copy(update={"counts": dict(sorted(_counts(values).items()))})
    if kind == "text" or column.missing == len(values):
        return column
    numbers = np.sort(_numbers(values))
    spaced = numbers[np.linspace(0, len(numbers) - 1, 21).astype(int)]
    points = np.unique(spaced[::2])
    compact = spaced[-1] - spaced[0] <= 3 * (spaced[-2] - spaced[1])
    summary = {
        "points": tuple(points.tolist()),
        "at_most": tuple(np.searchsorted(numbers, points, side="right").tolist()),
        "short_tailed": bool(compact and len(numbers) >= TAIL_ROWS),
    }
    return column.model_copy(update=summary)


def _counts(values: pd.Series) -> dict[str, int]:
    counts = values.value_counts(sort=False)
    counts = counts[counts.to_numpy() > 0]
    return dict(zip(map(str, counts.index.tolist()), counts.tolist(), strict=True))


def _numbers(values: pd.Series) -> np.ndarray:
    """The values that are present; dates as seconds."""
    if values.dtype.kind == "M":
        return values.dropna().to_numpy("datetime64[s]").astype(float)
    numbers = values.to_numpy(float, na_value=np.nan)
    return numbers[~np.isnan(numbers)]


class DriftCheck:
    """Takes any number of batches, and keeps only counts."""

    def __init__(self, profile: Profile) -> None:
        tests = TESTS_PER_COLUMN * max(len(profile.columns), 1)
        surprise = math.log(tests / FALSE_ALARMS)
        self._counts = [_Counts(column, profile, surprise) for column in profile.columns]

    def update(self, conformed_rows: pd.DataFrame) -> Self:
        for counts in self._counts:
            counts.update(conformed_rows[counts.trained.name])
        return self

    def findings(self) -> list[str]:
        """One brief line for each thing that is new; none if nothing is."""
        lines = [f'"{t.trained.name}": {line}' for t in self._counts for line in t.findings()]
        if len(lines) > MOST_FINDINGS + 1:
            return [*lines[:MOST_FINDINGS], f"and {len(lines) - MOST_FINDINGS:,} more findings"]
        return lines


class _Counts:
    """One column of the new rows, counted as the profile counted the training rows."""

    def __init__(self, trained: ColumnProfile, profile: Profile, surprise: float) -> None:
        self.trained, self.surprise = trained, surprise
        self.moves_on = trained.name == profile.time or trained.on_calendar
        self.before = profile.rows - trained.missing  # values present in training
        self.rows = self.present = 0
        self.outside = 0  # unseen, or out of range
        self.seen: Counter[str] = Counter()
        self.unseen: Counter[str] = Counter()
        self.at_most = np.zeros(len(trained.points), int)
        self.least, self.greatest = math.inf, -math.inf

    def update(self, values: pd.Series) -> None:
        self.rows += len(values)
        if self.trained.counts:
            for value, count in _counts(values).items():
                self.present += count
                if value in self.trained.counts:
                    self.seen[value] += count
                    continue
                self.outside += count
                if value in self.unseen or len(self.unseen) < MOST_NAMED:
                    self.unseen[value] += count
        elif not self.trained.points:
            self.present += int(values.count())
        elif len(numbers := np.sort(_numbers(values))):
            at_most = np.searchsorted(numbers, self.trained.points, side="right")
            below = np.searchsorted(numbers, self.trained.points[0])
            self.present += len(numbers)
            self.outside += int(below + len(numbers) - at_most[-1])
            self.at_most += at_most
            self.least, self.greatest = min(self.least, numbers[0]), max(self.greatest, numbers[-1])

    def findings(self) -> Iterator[str]:
        missing, usual = self.rows - self.present, self.trained.missing
        trained_rows = self.before + usual
        news = not usual and self._is_news(missing)
        if news or (missing and self._rose(usual, trained_rows, missing, self.rows, RISE)):
            in_training = f"{usual / trained_rows:.1%}" if usual else "none"
            yield f"missing in {self._rows(missing)}; {in_training} in training"
        if self.moves_on:
            yield from self._too_early()
        elif self.present and self.trained.counts:
            yield from self._unseen() or self._shifted_values()
        elif self.present and self.trained.points:
            yield from self._out_of_range() or self._shifted_numbers()

    def _too_early(self) -> list[str]:
        """Months and weekdays come round again, but dates and years do not."""
        points = self.trained.points
        if not points or points[0] <= 366 or self.least >= 2 * points[0] - points[-1] - 1:
            return []
        return [f"as early as {self._shown(self.least)}; from {self._shown(points[0])} in training"]

    def _unseen(self) -> list[str]:
        # New rows bring unseen values about as often as training rows held rare ones.
        counts = np.fromiter(self.trained.counts.values(), int)
        expected = np.sum(counts < 5) / self.before * self.present
        news = len(counts) <= FEW_VALUES and expected < 0.05 and self._is_news(self.outside)
        if not news and not self._more_outside(int(counts[counts <= 2].sum())):
            return []
        named = ", ".join(f"{shown(value)} ({n:,})" for value, n in self.unseen.most_common(3))
        more = " and others" * (len(self.unseen) > 3)
        return [f"values unseen in training in {self._rows(self.outside)}: {named}{more}"]

    def _out_of_range(self) -> list[str]:
        low, high = self.trained.points[0], self.trained.points[-1]
        # More rows reach further by chance, and a long tail much further.
        growth = self.present / self.before
        far = max(3, 10 * math.sqrt(growth) if self.trained.short_tailed else 1000 * growth)
        if self.trained.short_tailed:  # and a few rows hardly get past a short tail's end
            far = min(far, 0.2 + 30 * growth)
        beyond = max(low - self.least, self.greatest - high)
        if not beyond > far * (high - low) > 0 and not self._more_outside(min(2, self.before)):
            return []
        furthest = self.least if low - self.least == beyond else self.greatest
        return [
            f"outside the training range of {self._shown(low)} to {self._shown(high)} "
            f"in {self._rows(self.outside)}, as far as {self._shown(furthest)}"
        ]

    def _shifted_values(self) -> list[str]:
        common = Counter(self.trained.counts).most_common(10)
        return self._shift([(shown(value), n, self.seen[value]) for value, n in common])

    def _shifted_numbers(self) -> list[str]:
        splits = zip(self.trained.points, self.trained.at_most, self.at_most.tolist(), strict=True)
        return self._shift([(f"at most {self._shown(at)}", old, new) for at, old, new in splits])

    def _shift(self, groups: list[tuple[str, int, int]]) -> list[str]:
        """The largest move among groups of (description, training rows, new rows)."""
        before, now = self.before, self.present
        moves = [
            (abs(new / now - old / before), what, old, new)
            for what, old, new in groups
            if self._rose(old, before, new, now, SHIFT) or self._rose(new, now, old, before, SHIFT)
        ]
        if not moves:
            return []
        _, what, old, new = max(moves)
        return [f"shifted: {what} in {new / now:.0%} of rows; {old / before:.0%} in training"]

    def _is_news(self, count: int) -> bool:
        """For what training never held. Many rows will hold what was too rare to be met there."""
        return count > (0 if self.rows <= FEW_ROWS else 10 * self.rows / max(self.before, 10))

    def _more_outside(self, usual: int) -> bool:
        return self._rose(usual, self.before, self.outside, self.present, RISE)

    def _rose(self, old: int, old_rows: int, new: int, new_rows: int, by: float) -> bool:
        """Whether a share rose by at least `by`, and beyond chance in a G-test."""
        if new / new_rows - old / old_rows < by:
            return False
        table = np.array([[old, old_rows - old], [new, new_rows - new]], float)
        expected = np.outer(table.sum(axis=1), table.sum(axis=0)) / table.sum()
        filled = table > 0
        return bool(table[filled] @ np.log(table[filled] / expected[filled]) > self.surprise)

    def _rows(self, count: int) -> str:
        return f"{count:,} of {counted(self.rows, 'row')}"

    def _shown(self, value: float) -> str:
        if self.trained.kind == "date":
            return cell(pd.Timestamp(int(value), unit="s").normalize())
        return cell(value, 8)
