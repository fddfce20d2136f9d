"""How sure a score is, and whether one model is better than another, or only luckier."""

from dataclasses import dataclass
from typing import Literal

import numpy as np

from foldwise.bootstrap import LEAST_GROUPS, Bootstrap, Interval
from foldwise.display import figure, span
from foldwise.errors import UserError
from foldwise.rows import Rows, Scored
from foldwise.split import BLOCKS, periods
from foldwise.tasks import METRIC_NAMES, Task

Verdict = Literal["better", "worse", "within noise", "undecided"]
COVERS = (
    "The interval covers the luck of which rows were scored and, where there are several folds, "
    "the luck of each fold's training seed. It leaves out other training rows, changes in future "
    "data, and the luck of picking the best of many runs by eye."
)
ONE_FOLD = (
    "With only one fold, a better recipe cannot be told from a luckier training seed. For a "
    "verdict, set model.ensemble to true, and split.folds to 5."
)
PARTS = 5  # of a block of time
LEAST_VARIANCE = 0.7


@dataclass(frozen=True)
class Comparison:
    """The loss of a minus that of b, with its 95% interval. Below zero, a is the better."""

    loss_name: str
    difference: float
    low: float  # infinite, like high, if the rows are all of one group
    high: float
    folds: int  # each of which had its own seed; 0 for test rows, which judge one trained model
    tried: int

    @property
    def verdict(self) -> Verdict:
        if self.folds == 1:
            return "undecided"
        return "better" if self.high < 0 else "worse" if self.low > 0 else "within noise"

    def sentence(self, a: str = "The first", b: str = "the second") -> str:
        relations = {"within noise": "within noise of", "undecided": "undecided against"}
        relation = relations.get(self.verdict, f"{self.verdict} than")
        allowance = f", allowing for the best of {self.tried:,}" if self.tried > 1 else ""
        interval = f"95% interval {span(self.low, self.high)}{allowance}"
        if not np.isfinite(self.low):
            interval = "too few independent rows for an interval"
        gap = f"the difference in {METRIC_NAMES[self.loss_name]} is {figure(self.difference)}"
        sentence = f"{a} is {relation} {b}: {gap} ({interval})."
        return f"{sentence} {ONE_FOLD}" if self.folds == 1 else sentence


def paired(task: Task, a: Scored, b: Scored, tried: int = 1) -> Comparison:
    """Compare row by row. If `a` is the best of `tried` trials, the interval allows for that.

    The test is of the ratio of the losses, which one huge target sways less than their difference.
    Luck in the rows shows between groups. Luck in the seed is shared by all the rows that one
    network predicted, so it shows only between folds. The wider of the two margins is taken.
    """
    a, b = (scored[np.argsort(scored.positions, kind="stable")] for scored in (a, b))
    _require_same_rows(a, b)
    weights, tail = a.weights_or_ones, 0.025 / tried  # Bonferroni's allowance
    losses = np.array([task.row_losses(each.y, each.predictions) for each in (a, b)])
    losses += 1e-9 * losses.mean() + 1e-100  # a perfect model has a ratio too
    stretch = _persistence(a, losses[0] - losses[1])
    by_group = [Bootstrap(groups, weights, stretch) for groups in _distinct(a.groups, b.groups)]
    margins = [bootstrap.log_margins(losses[0], losses[1], tail) for bootstrap in by_group]
    # Runs that were cut into other folds each show only their own seeds' luck, so those add up.
    influences = np.subtract(*(weights * own / (weights @ own) for own in losses))
    cuts = [folds for folds in _distinct(a.folds, b.folds) if np.ptp(folds)]
    of_seeds = np.sqrt(sum(_margin(influences, folds, tail) ** 2 for folds in cuts))
    widest = np.array([min(np.min(margins), -of_seeds), max(np.max(margins), of_seeds)])

    loss_a, loss_b = (task.loss(each.y, each.predictions, a.weights) for each in (a, b))
    low, high = -np.inf, np.inf
    if np.isfinite(widest).all():  # the relative gap's interval, times that of the losses' size
        sizes = by_group[0].log_margins(losses.sum(axis=0), np.ones(len(a)))
        ratios, sizes = np.exp(task.loss_power * np.clip([widest, sizes], -50, 50))
        relative = (loss_a * ratios - loss_b) / (loss_a * ratios + loss_b + 1e-100)
        ends = np.outer(relative, (loss_a + loss_b) * sizes)
        low, high = float(ends.min()), float(ends.max())
    folds = min(len(np.unique(each.folds[each.folds >= 0])) for each in (a, b))
    return Comparison(task.loss_name, loss_a - loss_b, low, high, folds, tried)


def _margin(influences: np.ndarray, clusters: np.ndarray, tail: float) -> float:
    """Half the width of Student's interval, if only clusters of rows are independent."""
    from scipy.special import stdtrit

    _, cluster = np.unique(clusters, return_inverse=True)
    influence = np.bincount(cluster, influences)
    count = len(influence)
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
    if not np.allclose(
        a.weights_or_ones * b.weights_or_ones[0], b.weights_or_ones * a.weights_or_ones[0]
    ):
        raise UserError("These runs weigh the rows differently, so they cannot be paired.")


def intervals(task: Task, scored: Scored) -> dict[str, Interval]:
    """An interval for each of `task.headline` that is defined; none if the groups are too few."""
    losses = task.row_losses(scored.y, scored.predictions)
    stretch = _persistence(scored, losses) * _reuse(task, scored)
    bootstrap = Bootstrap(scored.groups, scored.weights_or_ones, stretch)
    return task.intervals(scored, bootstrap) if bootstrap.groups >= LEAST_GROUPS else {}


def _persistence(rows: Rows, losses: np.ndarray) -> float:
    """How much wider an interval must be because luck lasts from one block of time into the next.

    That is worked out for an autoregression with the correlation of neighbouring parts of blocks.
    """
    if rows.times is None or len(np.unique(rows.times)) < 2 * BLOCKS:
        return 1.0
    parts = periods(rows.times, BLOCKS * PARTS)
    deviations = rows.weights_or_ones * (losses - rows.mean(losses))
    sums = np.bincount(np.unique(parts, return_inverse=True)[1], deviations)
    correlation = sums[1:] @ sums[:-1] / (sums @ sums + 1e-300)
    correlation = np.clip(correlation + (1 + 4 * correlation) / len(sums), 0, 0.85)  # unbiased
    each = correlation ** np.abs(np.subtract.outer(*[np.arange(len(sums))] * 2))
    length = round(len(sums) / BLOCKS)
    of_mean, of_block = each.mean(), each[:length, :length].mean()
    # So few blocks can agree by chance, so their variance is not taken far below the parts'.
    blocks = np.bincount(np.unique(rows.groups, return_inverse=True)[1], deviations)
    floor = LEAST_VARIANCE * len(sums) * of_mean * (sums @ sums) / (blocks @ blocks + 1e-300)
    return float(np.sqrt(np.clip(max(floor, of_mean * (BLOCKS - 1) / (of_block - of_mean)), 1, 9)))


def _reuse(task: Task, scored: Scored) -> float:
    """Out of fold, each row's luck counts twice: as it is scored, and as the others learn from it.

    That doubles the part of the variance that comes from fitting noise, which is all of it for a
    model with no skill, and little for one that clearly beats a constant.
    """
    if scored.times is not None or len(np.unique(scored.folds[scored.folds >= 0])) < 2:
        return 1.0
    constant = np.broadcast_to(task.predictions(task.prior(scored)[None]), scored.predictions.shape)
    own, blind = (task.row_losses(scored.y, each) for each in (scored.predictions, constant))
    gain = scored.mean(blind - own)
    margin = _margin(scored.weights_or_ones * (blind - own - gain), scored.groups, 0.025)
    doubt = margin / scored.weights_or_ones.sum() / gain if gain > 0 else 1
    return float(np.sqrt(1 + min(doubt, 1) ** 4))
