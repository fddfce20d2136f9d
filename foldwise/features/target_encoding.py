"""Target encoding of large categories, and of pairs of them.

A network cannot learn much about a level that it meets three times, but a count can. The danger
is a row that sees its own label, so the encoding is nested: each member counts only the folds that
it trains on, and for a training row leaves out that row's own fold too. Under a time split it
counts only earlier rows.
"""

from dataclasses import dataclass
from itertools import combinations

import numpy as np

from foldwise.rows import Rows
from foldwise.split import Member, periods
from foldwise.tasks import Task

SMOOTHING = 2.0  # a level starts as this many average rows
PAIR_BUDGET = 4_000_000  # rows times pairs times classes; bounds the memory
MOST_PAIRS = 45
PARTS = 4
PERIODS = 20


@dataclass(frozen=True)
class TargetEncoder:
    """Counted over all training rows, for new rows."""

    pairs: np.ndarray  # [keys, 2] columns of the codes; the same one twice for a single column
    keys: np.ndarray  # [levels] sorted; a key holds its pair's number and both codes
    values: np.ndarray  # [levels + 1, 1 + t] count and lifts; last, zeros for an unseen level

    def transform(self, codes: np.ndarray) -> np.ndarray:
        """[rows, keys * (1 + t)] from codes [rows, columns]."""
        if not len(self.pairs):
            return np.zeros((len(codes), 0), np.float32)
        keys = _keys(codes, self.pairs)
        found = np.minimum(np.searchsorted(self.keys, keys), len(self.keys) - 1)
        values = self.values[np.where(self.keys[found] == keys, found, -1)]
        return values.reshape(len(codes), len(self.pairs) * self.values.shape[1])


def fit_target_encoder(
    codes: np.ndarray, rows: Rows, originals: int, members: list[Member], task: Task
) -> tuple[TargetEncoder, np.ndarray]:
    """The encoder for new rows, and each member's encoding of these rows [members, rows, r].

    Only the first `originals` rows are counted; the others were added by augmenting.
    """
    folds, counted = rows.folds.astype(np.int64), rows[:originals]
    forward = rows.times is not None
    if rows.times is not None:  # each fold is cut into periods
        folds = np.unique(folds + periods(rows.times, PERIODS), return_inverse=True)[1]
    elif folds.max() < 2:  # too few to nest, so each is cut into parts
        folds = folds * PARTS + rows.groups % PARTS
    k, targets = int(folds.max()) + 1, task.encoded_targets(counted.y)
    width = 1 + targets.shape[1]
    pairs = _pairs(codes.shape[1], len(codes) * (width - 1))
    tallies = np.column_stack([np.ones(originals), targets, np.square(targets)])
    tallies *= counted.weights_or_ones[:, None]
    overall = _sum_by(folds[:originals], tallies, k)  # [k, 1 + 2t]
    trained_on = [np.unique(folds[member.training]) for member in members]

    def encoding(sums: np.ndarray, among: np.ndarray) -> np.ndarray:
        """[levels, 1 + t] from sums [k, levels, 1 + t], in the folds `among`. Zero if unseen."""
        sums, total = sums[among].sum(axis=0), overall[among].sum(axis=0)
        count, moments = sums[:, :1], total[1:].reshape(2, -1) / (total[0] or 1)
        return np.hstack([np.log1p(count) / 4, task.lift(sums[:, 1:], count, moments, SMOOTHING)])

    by_member = np.empty((len(members), len(codes), len(pairs), width), np.float32)
    known, values = [np.zeros(0, np.int64)], []
    for number, keys in enumerate(_keys(codes, pairs).T):
        distinct, levels = np.unique(keys, return_inverse=True)
        cells = folds[:originals] * len(distinct) + levels[:originals]
        sums = _sum_by(cells, tallies[:, :width], k * len(distinct)).reshape(k, len(distinct), -1)
        known.append(distinct)
        values.append(encoding(sums, np.arange(k)))
        for fold in range(k):
            own = np.flatnonzero(folds == fold)
            own_sums = sums[:, levels[own]]
            for member, seen in enumerate(trained_on):
                among = seen[seen < fold] if forward else seen[seen != fold]
                by_member[member, own, number] = encoding(own_sums, among)
    table = np.concatenate([*values, np.zeros((1, width))]).astype(np.float32)
    flat = by_member.reshape(len(members), len(codes), len(pairs) * width)
    return TargetEncoder(pairs, np.concatenate(known), table), flat


def _pairs(columns: int, cells: int) -> np.ndarray:
    both = list(combinations(range(columns), 2))[: min(MOST_PAIRS, PAIR_BUDGET // cells)]
    return np.array([(column, column) for column in range(columns)] + both, np.int64).reshape(-1, 2)


def _keys(codes: np.ndarray, pairs: np.ndarray) -> np.ndarray:
    first, second = codes[:, pairs[:, 0]] + 1, codes[:, pairs[:, 1]] + 1  # UNSEEN becomes 0
    return np.arange(len(pairs)) << 50 | first << 25 | second


def _sum_by(cells: np.ndarray, tallies: np.ndarray, size: int) -> np.ndarray:
    return np.column_stack([np.bincount(cells, column, size) for column in tallies.T])
