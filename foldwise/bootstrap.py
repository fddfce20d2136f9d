"""95% bootstrap intervals, resampled by group.

Each metric that has one follows from sums over rows. So the rows are summed by group once, and all
the resamples together are one matrix product, whatever the number of rows.
"""

from typing import NamedTuple

import numpy as np

RESAMPLES = 1000
LEAST_GROUPS = 5  # fewer say nothing about their own spread
MOST_UNITS = 1000  # more groups are pooled at random, which leaves the spread of their sum as it is
MOST_T = 12.7  # Student's on one degree of freedom; one huge loss would else lift t without limit


class Interval(NamedTuple):
    low: float
    high: float


class Bootstrap:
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
        influence = above - value * below
        error = np.sqrt(influence @ influence) / below.sum()

        terms = np.column_stack([influence, below, influence**2, influence * below, below**2])
        total, size, squares, products, size_squares = (self.draws @ terms).T
        shift = ratio(total, size)
        variation = squares - 2 * shift * products + shift**2 * size_squares
        t = ratio(total, np.sqrt(variation.clip(0)))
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
        from scipy.special import stdtrit

        variance = np.nanvar(resampled) * self.units / (self.units - 1)
        spread = 0 < value < 1 and variance > 1e-20
        trials = value * (1 - value) / variance if spread else min(rows, self.groups)
        slack = stdtrit(min(freedom, self.units - 1), 0.975) ** 2 / trials
        middle = (value + slack / 2) / (1 + slack)
        margin = np.sqrt(slack * value * (1 - value) + slack**2 / 4) / (1 + slack)
        low, high = np.clip([middle - margin, middle + margin], [0, value], [value, 1])
        return Interval(float(low), float(high))

    def of_auc(self, y: np.ndarray, scores: np.ndarray, classes: list[int], rows: int) -> Interval:
        """For the mean over `classes` of each one's ROC AUC against the rest."""
        each = [_auc_with_influence(y == c, scores[:, c]) for c in classes]
        auc = float(np.mean([value for value, _ in each]))
        influence = np.mean([self.sums(by_row) for _, by_row in each], axis=0)
        return self.of_share(auc, auc + self.draws @ influence, rows, _freedom(influence))


def _freedom(influence: np.ndarray) -> float:
    """Satterthwaite's degrees of freedom: few, when a few units make most of the spread."""
    shares = ratio(influence**2, influence @ influence)
    unevenness = shares @ shares - 1 / len(influence)
    return 2 / unevenness if unevenness > 0 else np.inf


def _auc_with_influence(is_member: np.ndarray, scores: np.ndarray) -> tuple[float, np.ndarray]:
    """The ROC AUC, and each row's influence value on it (DeLong's placements)."""
    members, others = scores[is_member], scores[~is_member]
    wins, defeats = _share_below(members, others), 1 - _share_below(others, members)
    auc = float(wins.mean())
    influence = np.empty(len(scores))
    influence[is_member] = (wins - auc) / len(members)
    influence[~is_member] = (defeats - auc) / len(others)
    return auc, influence


def _share_below(scores: np.ndarray, others: np.ndarray) -> np.ndarray:
    """For each score, the share of the others below it. A tie counts as half."""
    others = np.sort(others)
    below = others.searchsorted(scores, "left") + others.searchsorted(scores, "right")
    return below / (2 * len(others))


def ratio(above: np.ndarray, below: np.ndarray) -> np.ndarray:
    """A quotient that is NaN, with no warning, where there is nothing to divide by."""
    return above / np.where(below > 0, below, np.nan)
