"""95% bootstrap intervals for the headline metrics, resampled by group.

Each of these metrics follows from sums over rows. So the rows are summed by group once, and all
the resamples together are one matrix product, whatever the number of rows.
"""

from typing import NamedTuple

import numpy as np
from scipy.special import stdtrit

from foldwise.scoring.metrics import of_decisions, ratio
from foldwise.scoring.outcome import Scored
from foldwise.scoring.task import Classification, Regression, Task

RESAMPLES = 1000
LEAST_GROUPS = 5  # fewer say nothing about their own spread
MOST_UNITS = 1000  # more groups are pooled at random, which leaves the spread of their sum as it is
MOST_T = 12.7  # Student's on one degree of freedom; one huge loss would else lift t without limit


class Interval(NamedTuple):
    low: float
    high: float


def intervals(task: Task, scored: Scored) -> dict[str, Interval]:
    """An interval for each of `task.headline` that is defined; none if the groups are too few."""
    bootstrap = _Bootstrap(scored.groups)
    if bootstrap.groups < LEAST_GROUPS:
        return {}
    if isinstance(task, Regression):
        return _of_regression(task, scored, bootstrap)
    return _of_classification(task, scored, bootstrap)


class _Bootstrap:
    """Resamples of units, each of which is one or more whole groups."""

    def __init__(self, groups: np.ndarray) -> None:
        random = np.random.default_rng(0)
        names, group = np.unique(groups, return_inverse=True)
        self.groups = len(names)
        self.units = units = min(self.groups, MOST_UNITS)
        self.unit = (random.permutation(self.groups) % units)[group]  # [rows]
        picks = random.integers(units, size=(RESAMPLES, units))
        picks += np.arange(RESAMPLES)[:, None] * units
        times_drawn = np.bincount(picks.ravel(), minlength=picks.size).reshape(picks.shape)
        self.draws = times_drawn.astype(np.float64)  # [resamples, units]

    def sums(self, values: np.ndarray) -> np.ndarray:
        """[units]"""
        return np.bincount(self.unit, values, minlength=self.units)

    def counts(self, classes: np.ndarray, width: int, kept: np.ndarray | None = None) -> np.ndarray:
        """[units, width]: how many of a unit's kept rows are of each class."""
        cells = np.bincount(self.unit * width + classes, kept, minlength=self.units * width)
        return cells.reshape(self.units, width)

    def of_ratio(self, above: np.ndarray, below: np.ndarray) -> Interval:
        """The bootstrap-t interval for a ratio of sums. It follows the long tail of losses."""
        above, below = self.sums(above), self.sums(below)
        value = above.sum() / below.sum()
        pulls = above - value * below
        error = np.sqrt(pulls @ pulls) / below.sum()

        terms = np.column_stack([pulls, below, pulls**2, pulls * below, below**2])
        pull, size, pull_squares, products, size_squares = (self.draws @ terms).T
        shift = ratio(pull, size)
        variation = pull_squares - 2 * shift * products + shift**2 * size_squares
        t = ratio(pull, np.sqrt(variation.clip(0)))
        if np.isnan(t).all():
            return Interval(float(value), float(value))
        low, high = value - error * np.nanquantile(t, [0.975, 0.025]).clip(-MOST_T, MOST_T)
        return Interval(float(np.clip(low, 0, value)), float(max(high, value)))

    def of_share(
        self, value: float, resampled: np.ndarray, rows: int, freedom: float = np.inf
    ) -> Interval:
        """Wilson's interval, for as many rows as would give the spread that the resamples have.

        A perfect score has no spread, yet is not certain: it is taken to rest on `rows` rows.
        """
        variance = np.nanvar(resampled) * self.units / (self.units - 1)
        spread = 0 < value < 1 and variance > 1e-20
        trials = value * (1 - value) / variance if spread else min(rows, self.groups)
        doubt = stdtrit(min(freedom, self.units - 1), 0.975) ** 2 / trials
        middle = (value + doubt / 2) / (1 + doubt)
        margin = np.sqrt(doubt * value * (1 - value) + doubt**2 / 4) / (1 + doubt)
        low, high = np.clip([middle - margin, middle + margin], [0, value], [value, 1])
        return Interval(float(low), float(high))


def _of_regression(task: Regression, scored: Scored, bootstrap: _Bootstrap) -> dict[str, Interval]:
    y, each = scored.y, np.ones(len(scored.y))
    squares = task.row_losses(y, scored.predictions)
    low, high = bootstrap.of_ratio(squares, each)
    found = {
        "rmse": Interval(low**0.5, high**0.5),
        "mae": bootstrap.of_ratio(np.sqrt(squares), each),
    }
    if np.ptp(y):
        low, high = bootstrap.of_ratio(squares, np.square(y - y.mean()))
        found["r2"] = Interval(1 - high, 1 - low)
    return found


def _of_classification(
    task: Classification, scored: Scored, bootstrap: _Bootstrap
) -> dict[str, Interval]:
    y, predictions, width = scored.y, scored.predictions, len(task.labels)
    decided = task.decide(predictions)
    counts = [
        bootstrap.counts(y, width, y == decided),
        bootstrap.counts(y, width),
        bootstrap.counts(decided, width),
    ]
    hits, actual, called = (count.sum(axis=0) for count in counts)
    values = of_decisions(hits, actual, called, task.positive)
    drawn_hits, drawn_actual, drawn_called = (bootstrap.draws @ count for count in counts)
    resampled = of_decisions(drawn_hits, drawn_actual, drawn_called, task.positive)

    scarce = int(actual[actual > 0].min()) * len(task.ranked_classes)
    found = {
        name: bootstrap.of_share(float(values[name]), resampled[name], rows)
        for name, rows in (("accuracy", len(y)), ("balanced_accuracy", scarce), ("f1", scarce))
        if np.isfinite(values[name])
    }
    if ranked := [c for c in task.ranked_classes if 0 < actual[c] < len(y)]:
        auc, pulls = 0.0, np.zeros(bootstrap.units)
        for c in ranked:
            class_auc, row_pulls = _auc_with_pulls(y == c, predictions[:, c])
            auc += class_auc
            pulls += bootstrap.sums(row_pulls)
        auc, pulls = auc / len(ranked), pulls / len(ranked)
        drawn_aucs = auc + bootstrap.draws @ pulls
        found["roc_auc"] = bootstrap.of_share(auc, drawn_aucs, scarce, _freedom(pulls))
    found["log_loss"] = bootstrap.of_ratio(task.row_losses(y, predictions), np.ones(len(y)))
    return found


def _freedom(pulls: np.ndarray) -> float:
    """Satterthwaite's degrees of freedom: few, when a few units make most of the spread."""
    shares = ratio(pulls**2, pulls @ pulls)
    unevenness = shares @ shares - 1 / len(pulls)
    return 2 / unevenness if unevenness > 0 else np.inf


def _auc_with_pulls(is_member: np.ndarray, scores: np.ndarray) -> tuple[float, np.ndarray]:
    """The ROC AUC, and how far one more copy of each row would move it (DeLong's placements)."""
    members, others = scores[is_member], scores[~is_member]
    wins, defeats = _share_below(members, others), 1 - _share_below(others, members)
    auc = float(wins.mean())
    pulls = np.empty(len(scores))
    pulls[is_member] = (wins - auc) / len(members)
    pulls[~is_member] = (defeats - auc) / len(others)
    return auc, pulls


def _share_below(scores: np.ndarray, rivals: np.ndarray) -> np.ndarray:
    """For each score, the share of the rivals below it. A tie counts as half."""
    rivals = np.sort(rivals)
    below = rivals.searchsorted(scores, "left") + rivals.searchsorted(scores, "right")
    return below / (2 * len(rivals))
