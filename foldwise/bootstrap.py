"""95% bootstrap intervals, resampled by group.

Each metric that has one follows from sums over rows. So the rows are summed by group once, and all
the resamples together are one matrix product, whatever the number of rows.
"""

from functools import lru_cache
from typing import NamedTuple

import numpy as np

RESAMPLES = 1000
LEAST_GROUPS = 5  # fewer say nothing about their own spread
MOST_UNITS = 1000  # more groups are pooled at random, which leaves the spread of their sum as it is
MOST_T = 12.7  # Student's on one degree of freedom; one huge loss would else lift t without limit
MOST_FALL = 4  # errors, on a log scale: a loss that one row dominates is still not 0


class Interval(NamedTuple):
    low: float
    high: float


class Bootstrap:
    """Resamples of units, each of which is one or more whole groups.

    `stretch` widens every interval, for rows that share more luck than their groups show.
    """

    def __init__(self, groups: np.ndarray, weights: np.ndarray, stretch: float = 1.0) -> None:
        self.weights, self.stretch = weights, stretch
        names, group = np.unique(groups, return_inverse=True)
        self.groups, self.units = len(names), min(len(names), MOST_UNITS)
        self.unit = (np.random.default_rng(0).permutation(self.groups) % self.units)[
            group
        ]  # [rows]
        self.draws = _draws(self.units)

    def sums(self, values: np.ndarray) -> np.ndarray:
        """[units]"""
        return np.bincount(self.unit, values * self.weights, minlength=self.units)

    def counts(self, classes: np.ndarray, width: int, kept: np.ndarray | None = None) -> np.ndarray:
        """[units, width]: how many of a unit's kept rows are of each class."""
        weights = self.weights if kept is None else self.weights * kept
        cells = np.bincount(self.unit * width + classes, weights, self.units * width)
        return cells.reshape(self.units, width)

    def of_ratio(self, above: np.ndarray, below: np.ndarray) -> Interval:
        """The bootstrap-t interval for a ratio of sums. It follows the long tail of losses."""
        above, below = self.sums(above), self.sums(below)
        value = above.sum() / below.sum()
        influence = above - value * below
        error = self.stretch * np.sqrt(influence @ influence) / below.sum()

        terms = np.column_stack([influence, below, influence**2, influence * below, below**2])
        total, size, squares, products, size_squares = (self.draws @ terms).T
        shift = ratio(total, size)
        variation = squares - 2 * shift * products + shift**2 * size_squares
        t = ratio(total, np.sqrt(variation.clip(0)))
        if np.isnan(t).all():
            return Interval(float(value), float(value))
        low, high = value - error * np.nanquantile(t, [0.975, 0.025]).clip(-MOST_T, MOST_T)
        floor = value * np.exp(-MOST_FALL * error / value) if value else 0
        return Interval(float(np.clip(low, floor, value)), float(max(high, value)))

    def log_margins(self, above: np.ndarray, below: np.ndarray, tail: float = 0.025) -> np.ndarray:
        """[2] how far below and above its value the logarithm of a ratio of sums may lie.

        These are the resamples' percentiles, widened to Student's for few units or a smaller tail.
        They stay narrow if both sums follow one huge row. Every row must be positive in both.
        """
        from scipy.special import ndtri, stdtrit

        if self.units < 2:
            return np.array([-np.inf, np.inf])
        above, below = self.sums(above), self.sums(below)
        moves = np.log(self.draws @ above / (self.draws @ below) * below.sum() / above.sum())
        widening = stdtrit(self.units - 1, tail) / ndtri(0.025) * np.sqrt(1 + 1 / (self.units - 1))
        widening *= self.stretch
        if self.units < LEAST_GROUPS:  # too few for percentiles
            return 2 * moves.std() * widening * np.array([-1, 1])
        return np.quantile(moves, [0.025, 0.975]).clip([-np.inf, 0], [0, np.inf]) * widening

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
        slack = (self.stretch * stdtrit(min(freedom, self.units - 1), 0.975)) ** 2 / trials
        middle = (value + slack / 2) / (1 + slack)
        margin = np.sqrt(slack * value * (1 - value) + slack**2 / 4) / (1 + slack)
        low, high = np.clip([middle - margin, middle + margin], [0, value], [value, 1])
        return Interval(float(low), float(high))

    def of_auc(self, y: np.ndarray, scores: np.ndarray, classes: list[int], rows: int) -> Interval:
        """For the mean over `classes` of each one's ROC AUC against the rest."""
        each = [_auc_with_influence(y == c, scores[:, c], self.weights) for c in classes]
        auc = float(np.mean([value for value, _ in each]))
        influence = np.mean([self.sums(by_row) for _, by_row in each], axis=0)
        return self.of_share(auc, auc + self.draws @ influence, rows, _freedom(influence))


@lru_cache(maxsize=2)
def _draws(units: int) -> np.ndarray:
    """[resamples, units] how often each unit is drawn."""
    picks = np.random.default_rng(1).integers(units, size=(RESAMPLES, units))
    picks += np.arange(RESAMPLES)[:, None] * units
    return np.bincount(picks.ravel(), minlength=picks.size).reshape(picks.shape).astype(np.float64)


def _freedom(influence: np.ndarray) -> float:
    """Satterthwaite's degrees of freedom: few, when a few units make most of the spread."""
    shares = ratio(influence**2, influence @ influence)
    unevenness = shares @ shares - 1 / len(influence)
    return 2 / unevenness if unevenness > 0 else np.inf


def _auc_with_influence(is_member: np.ndarray, scores: np.ndarray, weights: np.ndarray) -> tuple:
    """The ROC AUC, and the influence on it of each row's unit of weight (DeLong's placements)."""
    places = np.unique(scores, return_inverse=True)[1]
    sides = members, others = weights * is_member, weights * ~is_member
    beaten_members, wins = (_share_below(places, side) for side in sides)
    auc = float(wins @ members / members.sum())
    of_others = (1 - beaten_members - auc) / others.sum()
    return auc, np.where(is_member, (wins - auc) / members.sum(), of_others)


def _share_below(places: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """For each row, the share of the weight that is placed below it. A tie counts as half."""
    at = np.bincount(places, weights)
    return ((at.cumsum() - at / 2) / at.sum())[places]


def ratio(above: np.ndarray, below: np.ndarray) -> np.ndarray:
    """A quotient that is NaN, with no warning, where there is nothing to divide by."""
    return above / np.where(below > 0, below, np.nan)
