"""Sums, differences, products and ratios of two numbers, which trees and networks are slow to find.

Each member chooses its own, on its own training rows, so the choice cannot flatter its fold.
"""

from functools import cached_property
from itertools import combinations
from typing import NamedTuple, Self
from weakref import WeakKeyDictionary

import numpy as np

from foldwise.features.encoder import Encoded, Scaler, squashed, unsquashed
from foldwise.ops import NUMPY, Ops, Tensor
from foldwise.storage import Frozen

FEATURES = 12
SHORTLIST = 100
FEWEST_VALUES = 4  # a number with fewer is as good as a category
MOST_NUMBERS = 64  # those that the first trees gain most from
MOST_ROWS = 6000
FEWEST_ROWS = 100
WORK = 3e7  # candidates times rows, over all members
MOST_TARGETS = 3
CUTS = np.array([2, 5, 12, 25, 38, 50, 62, 75, 88, 95, 98]) / 100  # a candidate is binned by these
SMOOTHING = 20  # rows
NEAR_ZERO = 1e-4  # the square of a divisor, in spreads, from which a ratio falls back to 0
GRID = 4096  # values are rounded, or a tree would split those that differ by a rounding error


class Formula(NamedTuple):
    """Of a and b, two numbers in spreads from their medians. Arrays give several at once.

    With left = a * `of_a` + b * `of_b` + `plus`, and right = b * `by_b` + `by`, it is left * right,
    or left / right if `divides`. It is then scaled as any number is.
    """

    a: int
    b: int
    of_a: float = 1
    of_b: float = 0
    plus: float = 0
    by_b: float = 0
    by: float = 1
    divides: float = 0
    centre: float = 0
    scale: float = 1

    def unscaled(self, a: Tensor, b: Tensor) -> Tensor:
        left, right = a * self.of_a + b * self.of_b + self.plus, b * self.by_b + self.by
        return left * right / ((right * right + NEAR_ZERO) * self.divides + (1 - self.divides))


class Arithmetic(Frozen):
    formulas: tuple[tuple[tuple[float, ...], ...], ...]  # [members, features] Formulas
    numbers: int

    @classmethod
    def of(cls, encoded: Encoded, members: int) -> "Arithmetic | None":
        """For the first `members`. None if the table has nothing to combine."""
        chosen = _CHOSEN.setdefault(encoded, {})
        usable = _usable(encoded)
        if len(usable) < 2 or len(encoded.originals) < FEWEST_ROWS:
            return None
        for number in set(range(members)) - chosen.keys():
            chosen[number] = _choose(encoded, number, usable)
        formulas = [chosen[number] for number in range(members)]
        return cls(formulas=formulas, numbers=encoded.inputs.widths[0])

    @property
    def width(self) -> int:
        return len(self.formulas[0])

    def of_members(self, members: list[int]) -> Self:
        return type(self)(formulas=[self.formulas[m] for m in members], numbers=self.numbers)

    def values(self, numbers: Tensor, ops: Ops = NUMPY) -> Tensor:
        """[members, rows, width] from the scaled numbers [members or 1, rows, n]."""
        formula, picks = self._arrays
        both = unsquashed(ops.matmul(numbers, picks), ops)
        values = formula.unscaled(both[..., : self.width], both[..., self.width :])
        values = ops.clip((values - formula.centre) * formula.scale, -1e6, 1e6)
        return ops.floor(squashed(values, ops) * GRID + 0.5) / GRID

    @cached_property
    def _arrays(self) -> tuple[Formula, np.ndarray]:
        """Each field as [members, 1, width], and the matrices that pick each a and each b."""
        fields = np.array(self.formulas, np.float32).transpose(2, 0, 1)[:, :, None]
        picks = np.arange(self.numbers)[:, None] == np.concatenate(fields[:2], -1)
        return Formula(*fields), picks.astype(np.float32)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Arithmetic) and self.formulas == other.formulas  # not the arrays


_CHOSEN: WeakKeyDictionary[Encoded, dict[int, list[Formula]]] = WeakKeyDictionary()


def _usable(encoded: Encoded) -> list[int]:
    """Plain numbers: the parts of a date and the labels of a category have no arithmetic."""
    if encoded.encoder.scaler.scaling != "robust" or encoded.schema.image:
        return []
    numbers = encoded.inputs.numbers[: len(encoded.originals)]
    sample = numbers[:: 1 + len(numbers) // MOST_ROWS]
    return [
        i
        for i, feature in enumerate(encoded.encoder.features("numbers"))
        if not feature.meaning and len(np.unique(sample[:, i])) >= FEWEST_VALUES
    ]


def _choose(encoded: Encoded, member: int, usable: list[int]) -> list[Formula]:
    """One by one, those that best explain what a few small trees have left unexplained."""
    rows = encoded.members[member].training
    rows = np.random.default_rng(member).permutation(rows[rows < len(encoded.originals)])
    inputs = encoded.seen_by(member, rows := rows[:MOST_ROWS])
    residuals, gains = _residuals(inputs.matrix(), encoded, rows)
    usable = sorted(sorted(usable, key=lambda i: -gains[i])[:MOST_NUMBERS])
    candidates = [
        formula
        for pair in combinations(usable, 2)
        for formula in _formulas(*pair, encoded.encoder.scaler)
    ]
    x = np.ascontiguousarray(unsquashed(inputs.numbers).T)

    def binned(formulas: list[Formula], rows: int) -> np.ndarray:
        """[formulas, rows]"""
        values = np.array([f.unscaled(x[f.a, :rows], x[f.b, :rows]) for f in formulas])
        some = np.sort(values[:, :400])
        cuts = some[:, (CUTS * some.shape[1]).astype(int)]
        return sum((values > cut[:, None] for cut in cuts.T), np.zeros(values.shape, np.uint8))

    affordable = max(1000, int(WORK / len(candidates) / len(encoded.members)))
    first = np.array([_explained(own, residuals)[0] for own in binned(candidates, affordable)])
    shortlist = [candidates[i] for i in np.argsort(-first, kind="stable")[:SHORTLIST]]
    pending, chosen = dict(zip(shortlist, binned(shortlist, len(rows)), strict=True)), []
    for _ in range(min(FEATURES, 2 * len(usable) * (len(usable) - 1))):
        best = max(pending, key=lambda formula: _explained(pending[formula], residuals)[0])
        bins = pending.pop(best)
        residuals = residuals - _explained(bins, residuals)[1][:, bins] / 2
        scaler = Scaler.fit(best.unscaled(x[best.a], x[best.b])[:, None], "robust", False)
        chosen.append(best._replace(centre=scaler.centre[0], scale=min(1 / scaler.spread[0], 1e12)))
    return chosen


def _formulas(a: int, b: int, scaler: Scaler) -> list[Formula]:
    """The sum and the difference in the columns' own units, the product and the ratio."""
    spreads, zeros = np.array(scaler.spread)[[a, b]], np.array(scaler.centre)[[a, b]]
    of_a, of_b = (spreads / spreads.max()).tolist()
    plus, by = (zeros / spreads).clip(-1e4, 1e4).tolist()
    product = Formula(a, b, plus=plus, by_b=1, by=by)
    sums = [Formula(a, b, of_a, sign * of_b) for sign in (1, -1)]
    return [*sums, product, product._replace(divides=1)]


def _explained(bins: np.ndarray, residuals: np.ndarray) -> tuple[float, np.ndarray]:
    """The sum of squares that the bins' means explain of `residuals` [t, rows], and those means."""
    size = len(CUTS) + 1
    sums = np.array([np.bincount(bins, own[: len(bins)], size) for own in residuals])
    means = sums / (np.bincount(bins, minlength=size) + SMOOTHING)
    return np.vdot(sums, means), means


def _residuals(x: np.ndarray, encoded: Encoded, rows: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """[t, rows] what boosted trees of four leaves miss, and [features] their gain from each."""
    import lightgbm

    own, residuals, gains = encoded.rows[rows], [], 0
    settings = {"num_leaves": 4, "learning_rate": 0.25, "max_bin": 63, "force_col_wise": True}
    settings |= {"num_threads": 1, "deterministic": True, "verbose": -1}
    objective = "cross_entropy" if encoded.schema.labels else "l2"
    for y in encoded.schema.task.encoded_targets(own.y).T[:MOST_TARGETS]:
        data = lightgbm.Dataset(x, y, weight=own.weights)
        trees = lightgbm.train(settings | {"objective": objective}, data, 30)
        missed = (y - trees.predict(x, num_threads=1)) * own.weights_or_ones
        residuals.append(missed - missed.mean())
        gains += trees.feature_importance("gain")
    return np.array(residuals), np.asarray(gains)
