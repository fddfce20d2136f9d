"""Whether a model does as well on a later file as it was claimed to, and what has drifted."""

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

import numpy as np
import pandas as pd

from foldwise.comparison import intervals
from foldwise.contender import Contender, Labelled, View, unseen_rows
from foldwise.display import figure, span
from foldwise.drift import DriftCheck, target_drift
from foldwise.errors import UserError, counted
from foldwise.evaluation import brief
from foldwise.split import TEST
from foldwise.tasks import METRIC_NAMES

CLAIMS = ("typical", "unseen", "test", "cv")  # the first of these scores that a run has
SUSPECT = 1.5  # a loss of this many times the claim does not hold, even if it is within noise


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
        below, above = loss - around.low, around.high - loss
        scale = np.sqrt(len(new) / _rows_of_claim(run, part, len(new)))
        low = max(loss - claimed - float(np.hypot(below, above * scale)), -claimed)
        high = loss - claimed + float(np.hypot(above, below * scale))
    unclear = low is None or loss > SUSPECT * claimed
    drift = DriftCheck(run.model.profile).update(view.typed[chosen]).findings()
    if run.cv:
        before, now = run.targets(file.labels)[run.cv.positions], new.y
        targets = [
            np.array(file.labels)[y.astype(int)] if file.labels else y for y in (before, now)
        ]
        drift += target_drift(*(pd.Series(y, name=run.training.question.target) for y in targets))
    return Check(
        verdict="worse" if (low or 0) > 0 else "undecided" if unclear else "holds",
        loss_name=name,
        claimed=claimed,
        rise=loss - claimed,
        low=low,
        high=high,
        rows=len(new),
        which=f"Scored {counted(len(new), 'row')} of {path}{remarks}",
        metrics=metrics,
        drift=drift,
    )


def _rows_of_claim(run: Contender, part: str, guess: int) -> float:
    if part == "cv" and run.cv:
        return len(run.cv)
    if run.seen:
        return int(np.sum(run.seen.folds == TEST))
    return (run.size or guess) * run.training.written["split.test_share"]
