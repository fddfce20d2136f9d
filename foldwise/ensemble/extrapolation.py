"""Beyond the training range, a network says little. A plain trend is carried on, for a while."""

from collections.abc import Callable
from dataclasses import replace
from typing import Self

import numpy as np

from foldwise.features.encoder import FOLLOWS_TIME, HARD_LIMIT, Encoded, Inputs, unsquashed
from foldwise.ops import NUMPY, Ops, Tensor
from foldwise.storage import Frozen

STRAIGHT = 0.97  # the share of a number's effect that a line must explain
REACH = 3  # widths of the training range; further out, the trend stops
MOST_NUMBERS = 16  # that are looked at: those that follow the target most closely
GRID = np.linspace(0.02, 0.98, 11)  # the quantiles at which a number's effect is measured
CLEAR = 10  # standard errors of a slope
COLLINEAR = 0.9  # the share of time that other inputs may explain
MOST_FLAGS = 300
PROBES = 24
SAMPLE_ROWS = 5_000


class TimeTrend(Frozen):
    """A straight trend in time, taken out of the target so that no season learns a part of it."""

    column: int  # the number that follows time
    centre: float
    reach: float
    slope: float  # of the target

    @classmethod
    def fit(cls, encoded: Encoded) -> Self | None:
        """By least squares with the other inputs. None unless it is clear, and straight."""
        rows = encoded.originals
        if rows.times is None or encoded.encoder.scaler.scaling != "robust":
            return None
        order = np.argsort(rows.times, kind="stable")[:: 1 + len(rows) // SAMPLE_ROWS]
        inputs, y = encoded.inputs_of(0, order), rows.y[order] - rows.y[order].mean()
        x = np.hstack([unsquashed(inputs.numbers), inputs.flags[:, :MOST_FLAGS]], dtype=float)
        centres, x = x.mean(axis=0), x - x.mean(axis=0)
        clock = np.linspace(-1, 1, len(y))
        closeness = np.abs(clock @ x) / (np.linalg.norm(clock) * np.linalg.norm(x, axis=0) + 1e-9)
        if not x.size or closeness.max() < FOLLOWS_TIME or x.shape[1] > len(y) / 5:
            return None
        column = int(closeness.argmax())
        used = _apart_from(column, x, closeness < 0.8)  # no others may take the trend
        slopes = np.linalg.lstsq(x * used, y, rcond=1e-6)[0]
        trend, rest = slopes[column] * x[:, column], y - (x * used) @ slopes
        bends = np.var([part.mean() for part in np.array_split(rest, len(GRID))])
        if not bends < (1 - STRAIGHT) * trend.var() or trend @ trend < CLEAR**2 * rest.var():
            return None
        reach = (REACH + 0.5) * np.ptp(x[:, column])
        return cls(column=column, centre=centres[column], reach=reach, slope=slopes[column])

    def values(self, inputs: Inputs, ops: Ops = NUMPY) -> Tensor:
        """[rows, 1] in the target's units."""
        x = unsquashed(inputs.numbers[:, self.column : self.column + 1], ops) - self.centre
        return self.slope * ops.clip(x, -self.reach, self.reach)

    def taken_out(self, encoded: Encoded) -> Encoded:
        y = encoded.rows.y - self.values(encoded.inputs)[:, 0]
        return replace(encoded, rows=replace(encoded.rows, y=y))


def _apart_from(column: int, x: np.ndarray, others: np.ndarray) -> np.ndarray:
    """[n] the column, and `others` but for those that add up to it, as a year and a month do."""
    x = x / (np.linalg.norm(x, axis=0) + 1e-9)
    correlations, others = x.T @ x, others.copy()
    others[column] = False
    while others.any():
        among, along = correlations[others][:, others], correlations[others, column]
        parts = along * np.linalg.lstsq(among, along, rcond=1e-9)[0]  # of the variance explained
        if parts.sum() < COLLINEAR:
            break
        others[np.flatnonzero(others)[parts.argmax()]] = False
    others[column] = True
    return others


class Extrapolation(Frozen):
    """For each scaled number: the range that learners are shown, and the slope beyond it."""

    low: tuple[float, ...]
    high: tuple[float, ...]
    slopes: tuple[float, ...]  # of the output, per unit of the number before its soft limit
    # How far the training rows beyond the range reach on average. A trend goes on from there, as
    # their level is what has been learned for the range's end.
    overhangs: tuple[float, ...]

    @classmethod
    def fit(cls, encoded: Encoded, member: int, outputs: Callable) -> Self | None:
        """`outputs` gives that member's for some Inputs. None if there is nothing to do."""
        numbers, rows = encoded.inputs.numbers, encoded.members[member].training
        rows, slopes = rows[:: 1 + len(rows) // SAMPLE_ROWS], np.zeros(numbers.shape[1])
        if encoded.limits is None:
            low, high = numbers.min(axis=0), numbers.max(axis=0)
        else:
            low, high = encoded.limits[member]
        if not encoded.schema.labels and encoded.encoder.scaler.scaling == "robust" and len(slopes):
            sample = encoded.inputs_of(member, rows)
            sample = sample._replace(numbers=sample.numbers.clip(low, high))
            slopes = _plain_slopes(sample, encoded.rows.y[rows], outputs)
        if encoded.limits is None:
            if not slopes.any():
                return None
            low, high = np.where(slopes, low, -HARD_LIMIT), np.where(slopes, high, HARD_LIMIT)
        excess = unsquashed(numbers[rows]) - unsquashed(numbers[rows].clip(low, high))
        overhangs = np.abs(excess).sum(axis=0) / np.count_nonzero(excess, axis=0).clip(1)
        fields = {"low": low, "high": high, "slopes": slopes, "overhangs": overhangs}
        return cls(**{name: values.tolist() for name, values in fields.items()})

    def within(self, inputs: Inputs, ops: Ops = NUMPY) -> Inputs:
        if not self.low:
            return inputs
        low, high = np.array([self.low, self.high], np.float32)
        return inputs._replace(numbers=ops.minimum(ops.maximum(inputs.numbers, low), high))

    def beyond(self, inputs: Inputs, ops: Ops = NUMPY) -> Tensor:
        """[rows, 1] what the trends add to the output."""
        if not any(self.slopes):
            return 0.0
        low, high = unsquashed(np.array([self.low, self.high], np.float32))
        x, reach = unsquashed(inputs.numbers, ops), REACH * (high - low)
        excess = ops.minimum(ops.maximum(x - ops.minimum(ops.maximum(x, low), high), -reach), reach)
        excess -= ops.sign(excess) * np.array(self.overhangs, np.float32)
        return ops.matmul(excess, np.array(self.slopes, np.float32)[:, None])


def _plain_slopes(sample: Inputs, y: np.ndarray, outputs: Callable) -> np.ndarray:
    """[n] the slope of each number's partial dependence if that is a straight line, and else 0."""
    numbers, slopes = sample.numbers, np.zeros(sample.numbers.shape[1])
    closeness = np.abs((y - y.mean()) @ numbers) / (numbers.std(axis=0) + 1e-9)
    probes = np.linspace(0, len(y) - 1, PROBES).astype(int)
    for column in np.argsort(-closeness)[:MOST_NUMBERS]:
        grid = np.unique(np.quantile(numbers[:, column], GRID, method="nearest"))
        if len(grid) > len(GRID) / 2:  # through a few points, too much looks like a line
            varied = sample.take(np.tile(probes, len(grid)))
            varied.numbers[:, column] = np.repeat(grid, PROBES)
            x, effect = unsquashed(grid), outputs(varied).reshape(len(grid), -1).mean(axis=1)
            (xx, xy), (_, yy) = np.cov(x, effect)
            slopes[column] = xy / xx if xy**2 > STRAIGHT * xx * yy else 0
    return slopes
