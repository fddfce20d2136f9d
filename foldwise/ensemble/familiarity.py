"""Two kinds of new row that the folds say nothing of: one unlike any training row, and a repeat."""

from collections import Counter
from collections.abc import Callable
from typing import Any, Self

import numpy as np
import pandas as pd

from foldwise.ensemble.nodes import Tree, packed, summed
from foldwise.features.columns import OneHot
from foldwise.features.encoder import Encoded, Inputs
from foldwise.nn.network import Weights
from foldwise.ops import NUMPY, Ops, Tensor
from foldwise.rows import Scored
from foldwise.storage import Frozen
from foldwise.tasks import Task

SAMPLE_ROWS = 20_000
RARE = 0.05  # what happens to more rows than this is nothing odd
TOLERATED = 0.25  # of the columns, at the most, may be odd with no loss of trust
UNTRUSTED = 0.4  # of the columns; with so many odd, the model says no more than the class shares
MOST_REMEMBERED = 5_000_000  # rows times inputs
MOST_ROWS = 100_000
FEWEST_REPEATS = 30, 0.02  # rows, and their share
FEWEST_ALONE = 0.1  # of the rows; with fewer, the whole table has been multiplied
MOST_BY_CHANCE = 0.2  # of the repeats
STRENGTHS = np.geomspace(0.1, 30, 16)
PROJECTIONS = 3
SAME = 3e-4  # the sum of the gaps between two rows' projections


class Novelty(Frozen):
    """Counts a row's odd columns, and trusts it less if it has more than validation rows ever had.

    A number counts half if it is beyond the training range, and whole if it is far beyond. An
    unknown level of a small category counts whole. A column that is often new does not count.
    """

    low: tuple[float, ...]
    high: tuple[float, ...]
    shares: tuple[float, ...]  # of its column that each number stands for
    categories: tuple[tuple[int, int], ...]  # where each starts and stops among the flags
    usual: float = 0
    most: float = 1
    prior: tuple[float, ...]  # the outputs for a row that is not trusted at all

    @classmethod
    def fit(cls, encoded: Encoded, task: Task) -> Self | None:
        encoder, numbers = encoded.encoder, encoded.inputs.numbers[: len(encoded.originals)]
        if encoded.schema.image or encoder.scaler.scaling == "unit_length":
            return None
        owners = [feature.column for feature in encoder.features("numbers")]
        counts = Counter(owners)
        shares = np.array([1 / counts[name] for name in owners])
        flagged = [each for each in encoder.columns if each.part == "flags"]
        stops = np.cumsum([len(each.features()) for each in flagged]).tolist()
        categories = [
            (stop - len(each.levels), stop)
            for each, stop in zip(flagged, stops, strict=True)
            if isinstance(each, OneHot)
        ]
        flags, members = encoded.inputs.flags, [m for m in encoded.members if len(m.validation)]
        folds = [
            (_range(encoded.inputs.numbers[training]), rows[:: 1 + len(rows) // SAMPLE_ROWS])
            for training, rows in members
        ]
        if folds:  # a number that follows time is always new, and so is a new group's town
            new = [(numbers[r] < low) | (numbers[r] > high) for (low, high), r in folds]
            shares = shares * (np.concatenate(new).mean(axis=0) <= RARE)
            pairs = zip(members, folds, strict=True)
            unseen = np.concatenate(
                [flags[r] > flags[m.training].max(axis=0) for m, (_, r) in pairs]
            )
            categories = [
                (a, b) for a, b in categories if unseen[:, a:b].any(axis=1).mean() <= RARE
            ]
        prior = task.prior(encoded.originals).tolist()
        fields = {"shares": shares.tolist(), "categories": categories, "prior": prior}

        def within(low: np.ndarray, high: np.ndarray, **more: float) -> Any:
            return cls(low=low.tolist(), high=high.tolist(), **fields, **more)

        columns = float(shares.sum()) + len(categories)  # that can be odd
        seen = [within(*ends).odd_columns(encoded.inputs_of(0, rows)).max() for ends, rows in folds]
        least = min(1, len(encoded.schema.inputs) / 2)
        usual = max(min(max(seen, default=0), TOLERATED * columns), least)
        return within(*_range(numbers), usual=usual, most=max(usual + 0.5, UNTRUSTED * columns))

    def odd_columns(self, inputs: Inputs, ops: Ops = NUMPY) -> Tensor:
        """[rows, 1]"""
        count = ops.zeros_like(inputs.matrix(ops)[:, :1])
        if self.low:
            low, high, shares = np.array([self.low, self.high, self.shares], np.float32)
            beyond = ops.maximum(inputs.numbers - high, -(inputs.numbers - low))
            far = ops.clip(beyond / ((high - low) / 2 + 1e-9), 0.0, 0.5)
            count += ops.matmul(ops.to_float(beyond > 0) / 2 + far, shares[:, None])
        if self.categories:
            known = np.zeros((inputs.flags.shape[1], 1), np.float32)
            for start, stop in self.categories:
                known[start:stop] = 1
            count += len(self.categories) - ops.matmul(ops.to_float(inputs.flags), known)
        return count

    def trust(self, inputs: Inputs, ops: Ops = NUMPY) -> Tensor:
        """[rows, 1] from 0 to 1."""
        spare = self.most - self.odd_columns(inputs, ops)
        return ops.clip(spare / (self.most - self.usual), 0.0, 1.0)

    def tempered(self, outputs: Tensor, inputs: Inputs, ops: Ops = NUMPY) -> Tensor:
        doubt = 1 - self.trust(inputs, ops)
        return outputs - doubt * (outputs - np.array(self.prior, np.float32))


def _range(numbers: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    return numbers.min(axis=0), numbers.max(axis=0)


def fit_repeats(encoded: Encoded, cv: Scored, rows: np.ndarray, task: Task) -> Weights:
    """What `recaller` needs; nothing, unless a row's copies tell more of it than `cv` does.

    `cv` holds the out-of-fold predictions for `rows`. Copies share a fold, so that every choice and
    score is for rows never seen. Here a row that has been seen gains from its copies' targets.
    """
    from sklearn.tree import ExtraTreeRegressor

    if encoded.design.group or encoded.design.time or encoded.schema.image:
        return {}
    if encoded.encoder.vectors:  # the inputs do not tell one rare level from another
        return {}
    if len(rows) > min(MOST_ROWS, MOST_REMEMBERED / max(1, sum(encoded.inputs.widths[:3]))):
        return {}
    x = encoded.inputs_of(0, rows).matrix()
    keys = _keys(x)
    repeated = np.bincount(keys)[keys] > 1
    fewest = max(FEWEST_REPEATS[0], FEWEST_REPEATS[1] * len(rows))
    if not fewest <= repeated.sum() <= (1 - FEWEST_ALONE) * len(rows):
        return {}
    firsts = np.unique(keys, return_index=True)[1]
    if _by_chance(encoded, x[firsts]) > MOST_BY_CHANCE * repeated.mean():
        return {}  # equal rows need not be the same thing, and the learners have seen their like

    targets = np.eye(len(task.labels))[cv.y] if task.labels else cv.y[:, None] - cv.y.mean()
    tallies = np.column_stack([np.ones(len(cv)), targets]) * cv.weights_or_ones[:, None]
    sums = pd.DataFrame(tallies).groupby(keys).sum().to_numpy()
    others, own = (sums[keys] - tallies)[repeated], cv[repeated]
    offset = 0 if task.labels else cv.y.mean()
    each = [_updated(own.predictions - offset, others / k) + offset for k in STRENGTHS]
    losses = [task.loss(own.y, found, own.weights) for found in (*each, own.predictions)]
    if (best := int(np.argmin(losses))) >= len(STRENGTHS) - 1:
        return {}

    axes = np.random.default_rng(0).standard_normal((x.shape[1], PROJECTIONS), np.float32)
    finder = ExtraTreeRegressor(max_features=1, random_state=0)
    tree = Tree.from_sklearn(finder.fit(x[firsts], np.arange(len(firsts))).tree_)
    found = tree.values[:, 0].round().astype(int)
    values = np.hstack([x[firsts] @ axes, sums / STRENGTHS[best]])[found]
    return packed([tree._replace(values=values)]) | {"axes": axes, "offset": np.array(offset)}


def recaller(repeats: Weights, ops: Ops = NUMPY) -> Callable[[Tensor, Inputs], Tensor]:
    """From predictions and their inputs to predictions that have gained from equal rows."""
    leaves, offset = summed(repeats, ops), float(repeats["offset"])

    def recall(predictions: Tensor, inputs: Inputs) -> Tensor:
        found = leaves(x := inputs.matrix(ops))  # the one training row that it could equal
        gaps = ops.abs(ops.matmul(x, repeats["axes"]) - found[:, :PROJECTIONS])
        tallies = found[:, PROJECTIONS:] * ops.to_float(ops.sum(gaps, 1)[:, None] < SAME)
        mixed = _updated(predictions - offset, tallies) + offset
        return mixed / ops.sum(mixed, 1)[:, None] if mixed.shape[1] > 1 else mixed  # to the digit

    return recall


def _updated(predictions: Tensor, tallies: Tensor) -> Tensor:
    """The weighted mean of a prediction, which counts as 1, and of the copies' targets."""
    return predictions + (tallies[:, 1:] - tallies[:, :1] * predictions) / (1 + tallies[:, :1])


def _keys(x: np.ndarray) -> np.ndarray:
    return pd.factorize(pd.util.hash_pandas_object(pd.DataFrame(x), index=False))[0]


def _by_chance(encoded: Encoded, distinct: np.ndarray) -> float:
    """The share of rows that would repeat if the user's columns were independent."""
    parts = ("numbers", "flags")
    owners = np.array([f.column for part in parts for f in encoded.encoder.features(part)])
    rng, mixed = np.random.default_rng(0), distinct.copy()
    for name in dict.fromkeys(owners):
        mixed[:, owners == name] = rng.permutation(distinct[:, owners == name])
    keys = _keys(mixed)
    return np.mean(np.bincount(keys)[keys] > 1)
