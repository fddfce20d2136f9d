"""Target rates: how the target went with each level of a large category, and with pairs of them.

A network cannot learn much about a level that it meets three times, but a count can. The danger
is a row that sees its own label, so a training row gets rates counted without its own fold, and
without the fold that the member is validated on.
"""

from dataclasses import dataclass
from itertools import combinations
from pathlib import Path
from typing import Self

import numpy as np

PRIOR_ROWS = 2.0  # a level's rate starts as that of this many average rows
MOST_CLASSES = 8  # the commonest classes get a rate each
PAIR_BUDGET = 4_000_000  # rows times pairs times classes; bounds the memory
MOST_PAIRS = 45


def rate_targets(y: np.ndarray, classes: int) -> np.ndarray:
    """[rows, t] what to average: the value itself, or 0 and 1 for some of the classes."""
    if not classes:
        return y[:, None]
    commonest = np.argsort(-np.bincount(y, minlength=classes), kind="stable")[:MOST_CLASSES]
    return (y[:, None] == (commonest if classes > 2 else [1])).astype(float)


@dataclass(frozen=True)
class Rates:
    """Counted over all training rows, for new rows."""

    pairs: np.ndarray  # [keys, 2] columns of the codes; the same one twice for a single column
    keys: np.ndarray  # [levels] sorted; a key holds its pair's number and both codes
    values: np.ndarray  # [levels + 1, 1 + t] count and rates; last, zeros for an unseen level

    def apply(self, codes: np.ndarray) -> np.ndarray:
        """[rows, keys * (1 + t)] from codes [rows, columns]."""
        if not len(self.pairs):
            return np.zeros((len(codes), 0), np.float32)
        keys = _keys(codes, self.pairs)
        found = np.minimum(np.searchsorted(self.keys, keys), len(self.keys) - 1)
        values = self.values[np.where(self.keys[found] == keys, found, -1)]
        return values.reshape(len(codes), len(self.pairs) * self.values.shape[1])

    def write(self, path: Path) -> None:
        np.savez(path, pairs=self.pairs, keys=self.keys, values=self.values)

    @classmethod
    def read(cls, path: Path) -> Self:
        with np.load(path) as arrays:
            return cls(**arrays)


def fit_rates(
    codes: np.ndarray, folds: np.ndarray, targets: np.ndarray, continuous: bool
) -> tuple[Rates, np.ndarray]:
    """The rates for new rows, and for each member those of the training rows [folds, rows, r].

    `codes` and `folds` cover the original rows and then the added ones; `targets` covers the
    original rows, and only they are counted.
    """
    k, (counted, width) = int(folds.max()) + 1, targets.shape
    pairs = _pairs(codes.shape[1] if k >= 3 else 0, len(codes) * width)
    tallies = np.column_stack([np.ones(counted), targets, np.square(targets[:, 0])])
    overall = _sum_by(folds[:counted], tallies, k)  # [k, 1 + t + 1]
    by_member = np.empty((k, len(codes), len(pairs), 1 + width), np.float32)
    known, values = [np.zeros(0, np.int64)], []
    for number, keys in enumerate(_keys(codes, pairs).T):
        distinct, levels = np.unique(keys, return_inverse=True)
        cells = folds[:counted].astype(np.int64) * len(distinct) + levels[:counted]
        sums = _sum_by(cells, tallies[:, :-1], k * len(distinct)).reshape(k, len(distinct), -1)
        known.append(distinct)
        values.append(_shrunk(sums.sum(axis=0), overall.sum(axis=0), continuous))
        for fold in range(k):
            rows = np.flatnonzero(folds == fold)
            own = sums[:, levels[rows]]
            for member in range(k):
                others = np.setdiff1d(np.arange(k), [fold, member])
                by_member[member, rows, number] = _shrunk(
                    own[others].sum(axis=0), overall[others].sum(axis=0), continuous
                )
    table = np.concatenate([*values, np.zeros((1, 1 + width))]).astype(np.float32)
    flat = by_member.reshape(k, len(codes), len(pairs) * (1 + width))
    return Rates(pairs, np.concatenate(known), table), flat


def _pairs(columns: int, cells: int) -> np.ndarray:
    both = list(combinations(range(columns), 2))[: min(MOST_PAIRS, PAIR_BUDGET // cells)]
    return np.array([(column, column) for column in range(columns)] + both, np.int64).reshape(-1, 2)


def _keys(codes: np.ndarray, pairs: np.ndarray) -> np.ndarray:
    first, second = codes[:, pairs[:, 0]] + 1, codes[:, pairs[:, 1]] + 1  # UNSEEN becomes 0
    return np.arange(len(pairs)) << 50 | first << 25 | second


def _sum_by(cells: np.ndarray, tallies: np.ndarray, size: int) -> np.ndarray:
    return np.column_stack([np.bincount(cells, column, size) for column in tallies.T])


def _shrunk(sums: np.ndarray, overall: np.ndarray, continuous: bool) -> np.ndarray:
    """[levels, 1 + t] log count, and how far each rate is from the overall one. Zero if unseen."""
    count, mean = sums[:, :1], overall[1:-1] / overall[0]
    if continuous:
        deviation = np.sqrt(max(overall[-1] / overall[0] - mean[0] ** 2, 1e-12))
        lift = (sums[:, 1:] - count * mean) / (count + PRIOR_ROWS) / deviation
    else:
        mean = np.clip(mean, 1e-6, 1 - 1e-6)
        hits, misses = sums[:, 1:] / mean, (count - sums[:, 1:]) / (1 - mean)
        lift = np.log((hits + PRIOR_ROWS) / (misses + PRIOR_ROWS)) / 2
    return np.hstack([np.log1p(count) / 4, lift])
