"""Prediction intervals for a number, from its out-of-fold errors: conformal prediction.

Boosted trees learn how large the error is likely to be for a row. The errors, in units of that
size, then give the interval: apart for low and high predictions, and apart for the two sides.
"""

from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from statistics import NormalDist
from typing import Self

import numpy as np

from foldwise.ensemble.learners import Fold, Outputs, Sample
from foldwise.ensemble.trees import Trees
from foldwise.errors import UserError
from foldwise.features.encoder import Encoded
from foldwise.nn.network import Weights
from foldwise.ops import NUMPY, Tensor
from foldwise.rows import Scored
from foldwise.storage import read_arrays, write_arrays
from foldwise.tasks import Regression

MOST_ROWS = 20_000
MOST_CELLS = 5_000_000
TREES = Trees(length=0.2)
FEWEST_ROWS = 100  # for the trees; with fewer, all intervals are equally wide
MOST_BANDS = 5  # of the predictions
BAND_ROWS = 150
AT_BOUND = -1e9  # the error of a target such as 0, which an interval that reaches it cannot miss
SMALLEST_SIZE = 0.1  # of the median error: one that is all but 0 says no more than this


@dataclass(frozen=True)
class Conformal:
    sizes: list[Weights]  # the trees of each half of the rows, for the logarithm of an error's size
    centres: np.ndarray  # [bands] the median prediction in each
    errors: np.ndarray  # [bands, rows] sorted, in units of their expected size

    @classmethod
    def fit(cls, encoded: Encoded, cv: Scored, task: Regression) -> Self:
        """`cv` holds the validation rows of each member in turn."""
        own = [member.validation for member in encoded.members]
        rows, members = np.concatenate(own), np.repeat(np.arange(len(own)), list(map(len, own)))
        most = min(MOST_ROWS, MOST_CELLS // (1 + sum(encoded.inputs.widths)))
        picked = _representative(cv, most)
        cv, inputs = cv[picked], encoded.inputs_of(members[picked], rows[picked])
        x = _features(inputs.matrix(), cv.predictions, task)
        errors = (cv.y - cv.predictions[:, 0]) / task.deviation
        logarithms = np.log(np.abs(errors) + SMALLEST_SIZE * np.median(np.abs(errors)) + 1e-9)

        # No error is measured by trees that have seen it, or its group.
        groups, sizes = np.unique(cv.groups, return_inverse=True)[1], []
        halves = groups % 2 == 0, groups % 2 == 1
        if min(map(np.sum, halves)) >= FEWEST_ROWS and all(np.ptp(logarithms[h]) for h in halves):
            sample = Sample(x, logarithms.astype(np.float32), None)
            folds = [Fold(sample.take(~half), sample.take(half)) for half in halves]
            sizes = TREES.fit(folds, Regression(), lambda _: None)
            for half, weights in zip(halves, sizes, strict=True):
                errors[half] /= np.exp(TREES.predictor_of(weights, NUMPY)(x[half])[:, 0])

        errors[cv.y == task.low] = AT_BOUND
        count = int(np.clip(len(cv) // BAND_ROWS, 1, MOST_BANDS))
        order = np.argsort(cv.predictions[:, 0], kind="stable")
        bands = order[np.linspace(0, len(cv) - 1, len(cv) // count * count).round().astype(int)]
        bands = bands.reshape(count, -1)
        return cls(sizes, np.median(cv.predictions[bands, 0], axis=1), np.sort(errors[bands]))

    def ends(
        self, x: np.ndarray, predictions: np.ndarray, trust: Tensor, level: float, task: Regression
    ) -> tuple:
        """[rows] each: the low and the high end, from the features `x`.

        With less `trust`, they move out to where they would be if nothing were known of the row.
        """
        count, tail = self.errors.shape[1], (1 - level) / 2
        errors = self.errors if tail * (count + 1) >= 1 else np.sort(self.errors.reshape(1, -1))
        if tail * (errors.shape[1] + 1) < 1:
            most = np.floor(1000 * (1 - 2 / (errors.shape[1] + 1))) / 1000
            raise UserError(f"There were too few rows for an interval of {level}. Ask for {most}.")
        x, values = _features(x, predictions, task), predictions[:, 0]
        logarithms = [predict(x)[:, 0] for predict in self._predictors]
        size = task.deviation * np.exp(np.mean(logarithms, axis=0) if logarithms else 0)
        lows, highs, one_sided = np.quantile(errors, [tail, 1 - tail, level], 1, method="weibull")
        quantiles = lows, np.where(lows == AT_BOUND, one_sided, highs)
        low, high = (np.interp(values, self.centres[: len(errors)], q) * size for q in quantiles)
        low, high = values + low.clip(max=0), values + high.clip(min=0)
        reach = task.deviation * NormalDist().inv_cdf(1 - tail)
        low -= (1 - trust) * (low - task.mean + reach).clip(min=0)
        high += (1 - trust) * (task.mean + reach - high).clip(min=0)
        return task.bounded(low), task.bounded(high)

    @cached_property
    def _predictors(self) -> list[Outputs]:
        return [TREES.predictor_of(weights, NUMPY) for weights in self.sizes]

    def __reduce__(self) -> tuple:
        return Conformal, (self.sizes, self.centres, self.errors)  # without the predictors

    def write(self, path: Path) -> None:
        trees = {f"{n}/{k}": v for n, weights in enumerate(self.sizes) for k, v in weights.items()}
        write_arrays(path, trees | {"centres": self.centres, "errors": self.errors})

    @classmethod
    def read(cls, path: Path) -> Self:
        arrays = read_arrays(path)
        halves = ({k[2:]: v for k, v in arrays.items() if k.startswith(f"{n}/")} for n in (0, 1))
        return cls([*filter(None, halves)], arrays["centres"], arrays["errors"])


def _representative(rows: Scored, most: int) -> np.ndarray:
    """At most so many row numbers, in which each row has about the share of its weight."""
    if rows.weights is None:
        return np.arange(0, len(rows), 1 + (len(rows) - 1) // most)
    shares, count = rows.weights.cumsum() / rows.weights.sum(), min(most, len(rows))
    return np.searchsorted(shares, (np.arange(count) + 0.5) / count)


def _features(x: np.ndarray, predictions: np.ndarray, task: Regression) -> np.ndarray:
    return np.hstack([x, (predictions - task.mean) / task.deviation], dtype=np.float32)
