"""Two runs, judged on the same rows, which neither had learned from when it predicted them.

Runs on one table share their out-of-fold rows. Runs on two versions of it are both shown one file.
"""

from collections.abc import Iterable
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

import numpy as np

from foldwise.comparison import Comparison, paired
from foldwise.contender import (
    Contender,
    Labelled,
    View,
    labels_of,
    require_enough,
    task_of,
    unseen_rows,
)
from foldwise.errors import UserError, counted, quoted
from foldwise.rows import Scored
from foldwise.seen import goes_on
from foldwise.tasks import Task

ON_A_FILE = "To judge them on later labelled rows with the columns of both, add --on FILE."


class Pairing(NamedTuple):
    comparison: Comparison
    ratio: float  # the first's loss over the second's
    rows: int
    which: str  # a sentence


def pair(a: Contender, b: Contender, files: Iterable[Path] = ()) -> Pairing:
    """`files` may hold the rows of either. Raises UserError for runs that cannot be paired."""
    _require_one_target(a, b)
    if a.training.question != b.training.question:
        raise UserError(f"{_two_questions(a, b)} {ON_A_FILE}")
    for run in (a, b):
        if not run.cv:
            raise UserError(f'"{run.name}" has no out-of-fold rows: split.folds is 1. {ON_A_FILE}')
    labels, cause = labels_of(a, b), "No file here holds the rows of either."
    same = a.training.source.digest == b.training.source.digest
    aligned = same or goes_on(a.targets(labels), b.targets(labels))
    if not (aligned and (same or a.size == b.size)):
        for path in files:
            try:
                return _across(a, b, Labelled.read(path, a, b))
            except UserError as error:
                cause = str(error)
    if not aligned:
        raise UserError(f"These runs were scored on different data. {cause} {ON_A_FILE}")
    return _on_shared_rows(a, b)


def _on_shared_rows(a: Contender, b: Contender) -> Pairing:
    assert a.cv and b.cv
    labels, shared = labels_of(a, b), np.intersect1d(a.cv.positions, b.cv.positions)
    require_enough(len(shared), f"are out of fold for both. {ON_A_FILE}")
    task, scored = task_of(a, labels), []
    y = a.targets(labels)[shared].astype(task.dtype)
    for run, cv in ((a, a.cv), (b, b.cv)):
        own = cv[run.out_of_fold(shared)]
        scored.append(replace(own, y=y, predictions=run.among(labels, own.predictions)))
    which = f"Paired on {counted(len(shared), 'row')} that both predicted out of fold."
    return _pairing(task, *scored, which=which, tried=_tried(a, b))


def _across(a: Contender, b: Contender, file: Labelled) -> Pairing:
    """The run that has more of the file's rows out of fold lends its folds and groups to both."""
    views = View(a, file), View(b, file)
    host, guest = sorted(views, key=lambda view: -int(np.sum(view.out_of_fold >= 0)))
    chosen = (host.out_of_fold >= 0) & ((guest.out_of_fold >= 0) | guest.new)
    if not guest.run.seen and guest.new.all():  # so it may have learned any of them
        raise UserError(
            f'"{guest.run.name}" is from release 0.1.0, which kept no list of its rows.'
        )
    require_enough(int(chosen.sum()), f"of {file.path} are unlearned by both.")
    assert host.run.cv
    rows = host.run.cv[host.out_of_fold[chosen]]
    rows = replace(rows, positions=np.arange(len(rows)), y=file.y[chosen])
    new = int(guest.new[chosen].sum())
    kinds = [f"{len(rows) - new:,} that both predicted out of fold"] * (new < len(rows))
    if new:
        kinds.append(f'{new:,} out of fold for "{host.run.name}" and new to "{guest.run.name}"')
    which = f"Paired on {counted(len(rows), 'row')} of {file.path}: {', and '.join(kinds)}."
    scored = (rows.scored(view.predictions(chosen)) for view in views)
    return _pairing(file.task, *scored, which=which, tried=_tried(a, b))


def pair_on(a: Contender, b: Contender, path: Path) -> Pairing:
    """The two models, on those rows of a labelled file that neither run has seen."""
    _require_one_target(a, b)
    file = Labelled.read(path, a, b)
    views = View(a, file), View(b, file)
    chosen, rows, remarks = unseen_rows(*views)
    which = f"Paired on {counted(len(rows), 'row')} of {path}{remarks}"
    scored = (rows.scored(view.predictions(chosen)) for view in views)
    return _pairing(file.task, *scored, which=which)


def _pairing(task: Task, a: Scored, b: Scored, *, which: str, tried: int = 1) -> Pairing:
    first, second = (task.loss(each.y, each.predictions, each.weights) + 1e-100 for each in (a, b))
    return Pairing(paired(task, a, b, tried), first / second, len(a), which)


def _tried(*runs: Contender) -> int:
    return max(run.training.written.get("train.best_of", 1) for run in runs)


def _require_one_target(a: Contender, b: Contender) -> None:
    if a.training.question[:2] != b.training.question[:2]:
        raise UserError(_two_questions(a, b))
    if a.labels and set(a.labels).isdisjoint(b.labels):
        raise UserError(
            f"These runs have other classes: {quoted(a.labels)}, and {quoted(b.labels)}."
        )


def _two_questions(a: Contender, b: Contender) -> str:
    return (
        f"These runs answer different questions: {a.training.question}, and {b.training.question}."
    )
