"""How sure a score is, and whether one model is better than another, or only luckier."""

from dataclasses import dataclass
from typing import Literal

import numpy as np

from foldwise.bootstrap import LEAST_GROUPS, Bootstrap, Interval
from foldwise.display import figure, span
from foldwise.errors import UserError
from foldwise.rows import Scored
from foldwise.tasks import METRIC_NAMES, Task

Verdict = Literal["better", "worse", "within noise"]
COVERS = (
    "The interval covers the luck of which rows were scored and, where there are several folds, "
    "the luck of each fold's training seed. It leaves out other training rows, changes in future "
    "data, and the luck of picking the best of many runs by eye."
)
ONE_FOLD = (
    "With only one fold, the luck of the training seed cannot be seen, and another seed may give "
    "another verdict."
)


@dataclass(frozen=True)
class Comparison:
    """The loss of a minus that of b, with its 95% interval. Below zero, a is the better."""

    loss_name: str
    difference: float
    low: float  # infinite, like high, if the rows are all of one group
    high: float
    folds: int
    tried: int

    @property
    def verdict(self) -> Verdict:
        return "better" if self.high < 0 else "worse" if self.low > 0 else "within noise"

    def sentence(self, a: str = "The first", b: str = "the second") -> str:
        relation = "within noise of" if self.verdict == "within noise" else f"{self.verdict} than"
        allowance = f", allowing for the best of {self.tried:,}" if self.tried > 1 else ""
        interval = f"95% interval {span(self.low, self.high)}{allowance}"
        if not np.isfinite(self.low):
            interval = "too few independent rows for an interval"
        gap = f"the difference in {METRIC_NAMES[self.loss_name]} is {figure(self.difference)}"
        sentence = f"{a} is {relation} {b}: {gap} ({interval})."
        return f"{sentence} {ONE_FOLD}" if self.folds == 1 else sentence


def paired(task: Task, a: Scored, b: Scored, tried: int = 1) -> Comparison:
    """Compare row by row. If `a` is the best of `tried` trials, the interval allows for that.

    Luck in the rows shows between groups. Luck in the seed is shared by all the rows that one
    network predicted, so it shows only between folds. The wider of the two margins is taken.
    """
    a, b = (scored[np.argsort(scored.positions, kind="stable")] for scored in (a, b))
    _require_same_rows(a, b)
    gaps = task.row_losses(a.y, a.predictions) - task.row_losses(b.y, b.predictions)
    tail = 0.025 / tried  # Bonferroni's allowance

    row_margin = max(_margin(gaps, groups, tail) for groups in _distinct(a.groups, b.groups))
    # Runs that were cut into other folds each show only their own seeds' luck, so those add up.
    cuts = [folds for folds in _distinct(a.folds, b.folds) if np.ptp(folds)]
    fold_margin = np.sqrt(sum(_margin(gaps, folds, tail) ** 2 for folds in cuts))

    loss_a, loss_b = task.loss(a.y, a.predictions), task.loss(b.y, b.predictions)
    margin = float(max(row_margin, fold_margin))
    if np.isfinite(margin):
        margin *= task.loss_per_row_loss(loss_a, loss_b)
    gap = loss_a - loss_b
    folds = min(len(np.unique(scored.folds)) for scored in (a, b))
    return Comparison(task.loss_name, gap, gap - margin, gap + margin, folds, tried)


def _margin(gaps: np.ndarray, clusters: np.ndarray, tail: float) -> float:
    """Half the width of Student's interval for the mean gap, if only clusters are independent."""
    from scipy.special import stdtrit

    _, cluster = np.unique(clusters, return_inverse=True)
    influence = np.bincount(cluster, gaps - gaps.mean()) / len(gaps)
    count = len(influence)
    if count < 2:
        return np.inf
    return stdtrit(count - 1, 1 - tail) * np.sqrt(influence @ influence * count / (count - 1))


def _distinct(first: np.ndarray, second: np.ndarray) -> list[np.ndarray]:
    return [first] if np.array_equal(first, second) else [first, second]


def _require_same_rows(a: Scored, b: Scored) -> None:
    if not np.array_equal(a.positions, b.positions):
        shared = len(np.intersect1d(a.positions, b.positions))
        raise UserError(
            f"These runs were scored on different rows ({len(a):,} and {len(b):,}, with "
            f"{shared:,} in common), so they cannot be paired. Run both with the same split."
        )
    if not np.array_equal(a.y, b.y) or a.predictions.shape != b.predictions.shape:
        raise UserError("These runs predict different targets, so they cannot be paired.")


def intervals(task: Task, scored: Scored) -> dict[str, Interval]:
    """An interval for each of `task.headline` that is defined; none if the groups are too few."""
    bootstrap = Bootstrap(scored.groups)
    return task.intervals(scored, bootstrap) if bootstrap.groups >= LEAST_GROUPS else {}
