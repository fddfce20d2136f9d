"""Whether a model does as well on a later file as it was claimed to, and what has drifted."""

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

import numpy as np
import pandas as pd

from foldwise.bootstrap import Interval
from foldwise.comparison import intervals
from foldwise.display import figure, span
from foldwise.drift import DriftCheck, target_drift
from foldwise.errors import UserError, counted
from foldwise.evaluation import brief
from foldwise.pairing import Contender, Labelled, View, unseen_rows
from foldwise.rows import Scored
from foldwise.split import TEST
from foldwise.tasks import METRIC_NAMES

CLAIMS = ("typical", "unseen", "test", "cv")  # the first of these scores that a run has


@dataclass(frozen=True)
class Check:
    verdict: Literal["holds", "worse", "undecided"]
    loss_name: str
    claimed: float
    rise: float  # the loss on the new rows, less the claimed one
    low: float | None  # its 95% interval; None if the rows are of too few groups
    high: float | None
    rows: int
    which: str  # a sentence on the rows
    metrics: dict[str, float]
    drift: list[str]

    def lines(self, subject: str) -> list[str]:
        verdicts = {"holds": "holds", "worse": "has got worse", "undecided": "cannot be judged yet"}
        noise = "too few independent rows for an interval"
        if self.low is not None and self.high is not None:
            noise = f"95% interval of the change {span(self.low, self.high)}"
        losses = f"{figure(self.claimed + self.rise)} against the claimed {figure(self.claimed)}"
        verdict = f"{verdicts[self.verdict]}: {METRIC_NAMES[self.loss_name]} {losses} ({noise})"
        drift = [f"Drift: {finding}" for finding in self.drift] or ["Nothing has drifted."]
        return [self.which, f"Scores: {brief(self.metrics, {})}", *drift, f"{subject} {verdict}."]


def check(run: Contender, scores: Mapping[str, float], path: Path) -> Check:
    """`scores` are the run's own, as MLflow names them."""
    view = View(run, file := Labelled.read(path, run))
    chosen, rows, remarks = unseen_rows(view)
    new, task = rows.scored(view.predictions(chosen)), file.task
    name, metrics = task.loss_name, task.metrics(new.y, new.predictions, new.weights)
    part = next((part for part in CLAIMS if f"{part}/{name}" in scores), None)
    if part is None:
        raise UserError(f'"{run.name}" has no scores to be held to. Run dvc repro.')
    loss, claimed, around = metrics[name], scores[f"{part}/{name}"], intervals(task, new).get(name)

    low = high = None
    if around:  # the claim was measured on a sample too, so the two margins add up as variances do
        below, above = _margins_of_claim(run, part, new, around)
        low = loss - claimed - float(np.hypot(loss - around.low, above))
        high = loss - claimed + float(np.hypot(around.high - loss, below))
    drift = DriftCheck(run.model.profile).update(view.typed[chosen]).findings()
    if run.cv:
        before, now = run.targets(file.labels)[run.cv.positions], new.y
        targets = [
            np.array(file.labels)[y.astype(int)] if file.labels else y for y in (before, now)
        ]
        drift += target_drift(*(pd.Series(y, name=run.training.question.target) for y in targets))
    return Check(
        verdict="undecided" if low is None else "worse" if low > 0 else "holds",
        loss_name=name,
        claimed=claimed,
        rise=loss - claimed,
        low=low,
        high=high,
        rows=len(new),
        which=f"Scored {counted(len(new), 'new row')} of {path}.{remarks}",
        metrics=metrics,
        drift=drift,
    )


def _margins_of_claim(run: Contender, part: str, new: Scored, around: Interval) -> np.ndarray:
    """[2] below and above: the out-of-fold rows', or else the new rows', for the claim's size."""
    task, rows = run.training.task, new
    if run.cv and (own := intervals(task, run.cv).get(task.loss_name)):
        rows, around = run.cv, own
    share = run.training.written["split.test_share"]
    tested = np.sum(run.seen.folds == TEST) if run.seen else max(run.size, len(rows)) * share
    loss = task.loss(rows.y, rows.predictions, rows.weights)
    return np.abs(np.array(around) - loss) * np.sqrt(1 if part == "cv" else len(rows) / tested)
