"""A labelled file as a run knows it: which rows are new, and a fair prediction for each.

A row that the run has seen keeps its out-of-fold prediction, and one that is new to it is predicted
by its model. Its test rows take no part.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd

from foldwise.bootstrap import LEAST_GROUPS
from foldwise.data.infer import conform_target, conform_weights, unknown_labels
from foldwise.dependence.copies import natural_repeats
from foldwise.errors import UserError, counted, quoted
from foldwise.io.formats import read_table
from foldwise.io.source import naming
from foldwise.model import Model
from foldwise.rows import Rows, Scored
from foldwise.seen import Seen, changed, changed_by_chance, goes_on, keys_of, names_of
from foldwise.split import BLOCKS, TEST, periods
from foldwise.tasks import Classification, Task
from foldwise.training import Training

FLOOR = 1e-6  # the probability that a model gives to a class that it does not know
FEWEST_ROWS = 20
CORRECTED = 0.02  # the largest share of changed targets that is taken for corrections
SAME_GROUPS = (
    "Give rows of other groups. If it is later rows of the same groups that come next, train with "
    "split.group: null, and with split.time naming a column that tells when each row is from."
)


@dataclass(frozen=True, eq=False)
class Contender:
    """A run, as far as judging it goes."""

    name: str
    training: Training
    cv: Scored | None
    seen: Seen | None  # format 1 has none
    load: Callable[[], Model]

    @cached_property
    def model(self) -> Model:
        return self.load()

    @property
    def labels(self) -> tuple[str, ...]:
        return getattr(self.training.task, "labels", ())

    @property
    def size(self) -> int:
        """Of its table. Format 1 tells only where the last out-of-fold row was."""
        if self.seen:
            return len(self.seen.keys)
        return int(self.cv.positions.max()) + 1 if self.cv else 0

    def targets(self, labels: Sequence[str]) -> np.ndarray:
        """[size] among `labels`. Format 1 tells only the out-of-fold rows'; the others are NaN."""
        y = np.full(self.size, np.nan)
        if rows := self.seen or self.cv:
            places = slice(None) if isinstance(rows, Seen) else rows.positions
            y[places] = self._places(labels)[rows.y.astype(int)] if labels else rows.y
        return y

    def among(self, labels: Sequence[str], predictions: np.ndarray) -> np.ndarray:
        """Its predictions, with a column for each of `labels`."""
        if tuple(labels) == self.labels:
            return predictions
        wide = np.full((len(predictions), len(labels)), FLOOR)
        wide[:, self._places(labels)] = predictions
        return wide

    def _places(self, labels: Sequence[str]) -> np.ndarray:
        return np.array([labels.index(label) for label in self.labels])

    def out_of_fold(self, places: np.ndarray) -> np.ndarray:
        """For places in its table, those in `cv`; else -1."""
        return pd.Index(self.cv.positions if self.cv else []).get_indexer(places)


class Labelled(NamedTuple):
    """The rows of a file that have a target."""

    path: Path
    raw: pd.DataFrame
    y: np.ndarray
    task: Task  # with the classes of the runs, and then any that only the file has

    @classmethod
    def read(cls, path: Path, *runs: Contender) -> "Labelled":
        schema, labels = runs[0].model.schema, labels_of(*runs)
        with naming(path):
            raw = read_table(path, runs[0].model.reader())
            if schema.target not in raw:
                raise UserError(f'It lacks the target "{schema.target}", which judging needs.')
            values, schema = raw[schema.target], schema.model_copy(update={"labels": labels})
            if np.isnan(conform_target(values, schema)).all():
                known = f"one of {quoted(labels)}" if labels else "a number"
                raise UserError(f'No row has {known} as its "{schema.target}". Check that column.')
        labels += unknown_labels(values, schema)
        y = conform_target(values, schema.model_copy(update={"labels": labels}))
        task, kept = task_of(runs[0], labels), ~np.isnan(y)
        return cls(path, raw[kept], y[kept].astype(task.dtype), task)

    @property
    def labels(self) -> tuple[str, ...]:
        return getattr(self.task, "labels", ())


class View:
    """A labelled file, as one run knows it. Each array is [rows]."""

    def __init__(self, run: Contender, file: Labelled) -> None:
        self.run, self.file, seen = run, file, run.seen
        with naming(file.path):
            self.typed = run.model.typed(file.raw)
        self.keys, targets, y = keys_of(self.typed), run.targets(file.labels), file.y
        places, edited = np.arange(len(y)), np.zeros(len(y), bool)
        if seen:
            places = seen.places(file.raw, self.typed, run.model.schema, y, targets)
            edited = seen.keys[places] != self.keys
        else:
            places[run.size if goes_on(targets, y) else 0 :] = -1
        self.out_of_fold, self.entities = run.out_of_fold(places), None
        strangers, group = np.ones(len(y), bool), run.training.question.group
        if seen and seen.entities is not None:
            if group not in file.raw:
                raise UserError(
                    f'{file.path} lacks "{group}", which tells the groups that "{run.name}" has '
                    "learned from. Add that column."
                )
            self.entities = names_of(file.raw[group], seen.pattern)
            strangers = ~np.isin(self.entities, seen.entities)
        self.new, self.known = (places < 0) & strangers, (self.out_of_fold >= 0) & strangers
        self.edited, self.by_model = edited & self.known, self.new.copy()
        before, now = targets[places[self.known]], y[self.known]
        moved = np.zeros(len(y), bool)
        moved[self.known] = changed(before, now)
        # Whether the known rows have later outcomes, as of the same customers, and not corrections.
        self.later = moved.sum() > min(CORRECTED * len(now), changed_by_chance(before, now) / 2)
        if self.edited.any():
            self._choose_for_edited(moved & self.later)

    def _choose_for_edited(self, moved: np.ndarray) -> None:
        """Out-of-fold predictions miss the edit, and the model has learned the rows.

        Either can flatter, so the worse counts. An outcome that has `moved` was never learned.
        """
        y, task, options = self.file.y[self.edited], self.file.task, []
        for asked in (self.edited & moved, self.edited):
            self.by_model = self.new | asked
            options.append((task.loss(y, self.predictions(self.edited), None), self.by_model))
        self.by_model = max(options, key=lambda option: option[0])[1]

    def predictions(self, chosen: np.ndarray) -> np.ndarray:
        """For chosen rows, each of which is new or out of fold."""
        run, asked = self.run, self.by_model[chosen]
        predictions = np.empty((len(asked), max(len(run.labels), 1)))
        predictions[asked] = run.model.predict_typed(self.typed[chosen & self.by_model])
        if run.cv:
            predictions[~asked] = run.cv.predictions[self.out_of_fold[chosen & ~self.by_model]]
        return run.among(self.file.labels, predictions)

    def rows(self, chosen: np.ndarray) -> Rows:
        """New rows, grouped as the run's own split would group them."""
        count, question = int(chosen.sum()), self.run.training.question
        natural, seen = natural_repeats(pd.factorize(self.keys)[0]), self.run.seen
        if seen and len(seen.loose):  # rows that differ as a rule do not repeat by chance
            natural &= np.isin(self.keys, seen.keys)
        groups = np.where(natural, np.arange(len(chosen), dtype=np.uint64), self.keys)
        groups = (groups if self.entities is None else self.entities)[chosen]
        times = self.typed[question.time][chosen] if question.time in self.typed else None
        if times is not None and not times.hasnans and times.nunique() >= LEAST_GROUPS:
            groups = periods(times := times.to_numpy(), BLOCKS)
        else:
            times = None
        y, folds = self.file.y[chosen], np.full(count, TEST)
        return Rows(np.arange(count), y, folds, groups, None, times)


def unseen_rows(*views: View) -> tuple[np.ndarray, Rows, str]:
    """[rows] True for those that judge the runs; those rows; and the end of a sentence on them.

    They are grouped and weighed as the strictest run would, whichever was named first.
    """
    file, new = views[0].file, np.all([view.new for view in views], axis=0)
    # Old rows would water down what new ones show, so they count only for want of others.
    chosen = np.all([v.new | (v.edited & v.later) for v in views], axis=0)
    if chosen.sum() < FEWEST_ROWS:
        chosen = np.all([v.new | v.edited | (v.known & v.later) for v in views], axis=0)
    groups = {v.run.training.question.group for v in views if v.entities is not None}
    seen = f"seen, or have a value of {quoted(groups)} that was" if groups else "seen before"
    left_out = f" Left out: {counted(int(np.sum(~chosen)), 'row')} that were {seen}."
    left_out *= not chosen.all()
    remedy = SAME_GROUPS if groups else "Give other rows."
    require_enough(int(chosen.sum()), f"of {file.path} are new.{left_out} {remedy}")
    known = int(np.sum(chosen & ~new))
    remarks = (
        f": {known:,} seen before, but with other inputs or outcomes." if known else ", all new."
    )
    remarks += left_out

    weights, schemas = None, {v.run.training.question.weight: v.run.model.schema for v in views}
    if column := min((name for name in schemas if name and name in file.raw), default=None):
        weights = conform_weights(file.raw, schemas[column])
        chosen &= weights > 0
        require_enough(int(chosen.sum()), f'new rows have "{column}" above 0. Check that column.')
        weights = weights[chosen] / weights[chosen].mean()
        remarks += f' They are weighed by "{column}".'
    strictest = max(views, key=lambda v: [name or "" for name in v.run.training.question[2:4]])
    return chosen, replace(strictest.rows(chosen), weights=weights), remarks


def labels_of(*runs: Contender) -> tuple[str, ...]:
    return tuple(dict.fromkeys(label for run in runs for label in run.labels))


def task_of(run: Contender, labels: tuple[str, ...]) -> Task:
    return run.training.task if labels == run.labels else Classification(labels=labels)


def require_enough(rows: int, which: str) -> None:
    if rows < FEWEST_ROWS:
        raise UserError(f"A verdict needs {FEWEST_ROWS} rows, and only {rows} {which}")
