"""Predicting a number: its bounds, its losses and its metrics."""

import math
from typing import Any, ClassVar, Literal, Self

import numpy as np

from foldwise.bootstrap import Bootstrap, Interval
from foldwise.display import cell, figure
from foldwise.errors import UserError
from foldwise.ops import NUMPY, Ops, Tensor
from foldwise.params import DecisionParams, Loss, Params
from foldwise.rows import Rows, Scored
from foldwise.storage import Frozen

STRATA = 10
HUBER_LIMIT = 0.5  # in deviations of the target; a larger error counts only linearly
MOST_LOGARITHM = 30.0  # keeps an exponential finite
MOST_GROWTH = 10  # times the largest target: all that an exponential may predict
SKEWED = 0.5  # from this skewness, a log link is tried
HEAVY_TAILED = 6  # and from this kurtosis, Huber's loss
MOST_WILD = 0.04  # of the rows; more are no slips


class Regression(Frozen):
    """Classification says what each method is for."""

    kind: Literal["regression"] = "regression"
    mean: float = 0.0  # of the training rows' target, which learners see standardised
    deviation: float = 1.0
    objective: Loss = "squared"  # as in train.loss
    low: float | None = None  # the least that the target can be
    high: float | None = None

    labels: ClassVar[tuple[str, ...]] = ()
    dtype: ClassVar = np.float64
    target_kind: ClassVar = "number"
    # Honest measurements follow a number more closely than they fix a class: a diamond's weight
    # explains over 90% of its price.
    leak_limits: ClassVar = (0.95, 0.98)
    width: ClassVar = 1
    kept_choices: ClassVar = ("train.loss",)
    dropout: ClassVar = 0.05
    drops_inputs: ClassVar = False
    inverse_temperatures: ClassVar = (1.0,)
    curve_names: ClassVar = ("loss",)
    constant_name: ClassVar = "mean"
    loss_name: ClassVar = "rmse"
    loss_power: ClassVar = 0.5
    headline: ClassVar = ("rmse", "mae", "r2")

    # The target

    def require_classes(self, subject: str, remedy: str) -> None:
        raise UserError(f"{subject} needs classes, but this is a regression. {remedy}")

    def describe(self, name: str, y: np.ndarray) -> str:
        return f'Regression of "{name}", from {cell(y.min(), 6)} to {cell(y.max(), 6)}'

    def text(self, value: Any) -> str:
        return figure(value)

    def strata(self, y: np.ndarray) -> np.ndarray:
        return np.searchsorted(np.quantile(y, np.linspace(0, 1, STRATA + 1)[1:-1]), y)

    def wild(self, y: np.ndarray) -> np.ndarray:
        """A few values beyond a gap of three times the others' range; more, for a long tail."""
        ordered, wild = np.sort(y), np.zeros(len(y), bool)
        most = min(max(3, int(MOST_WILD * len(y))), len(y) // 20)
        if not most or not (core := np.ptp(np.quantile(ordered, [0.05, 0.95], method="nearest"))):
            return wild
        for sign, values in ((1, ordered), (-1, -ordered[::-1])):
            top = values[-most - 1 :]
            rest = top[:-1] - values[most]
            if len(gaps := np.flatnonzero(np.diff(top) > rest * np.maximum(3, 1.5 * rest / core))):
                wild |= sign * y > top[gaps[0]]
        return wild

    def disagreement(self, first: np.ndarray, second: np.ndarray) -> float:
        return float(np.mean(np.square(first - second)) / 2)

    def scatter(self, y: np.ndarray, groups: np.ndarray) -> float:
        means = np.bincount(groups, y) / np.maximum(np.bincount(groups), 1)
        return np.square(y - means[groups]).sum()

    def encoded_targets(self, y: np.ndarray) -> np.ndarray:
        return (y[:, None] - y.mean()) / (y.std() or 1)  # or a large offset would swamp the squares

    def lift(self, sums: Tensor, count: Tensor, moments: Tensor, smoothing: float) -> Tensor:
        mean, mean_square = moments
        deviation = np.sqrt(np.maximum(mean_square - mean**2, 1e-12))
        return (sums - count * mean) / (count + smoothing) / deviation

    # Training

    def fitted(self, params: Params, target: str, rows: Rows) -> Self:
        params.decision.require_default(f'"{target}" is a number to predict')
        if params.model.output == "softmax":
            self.require_classes("model.output softmax", "Set it to auto.")
        loss, least, mean = params.train.loss, rows.y.min(), rows.mean(rows.y)
        deviation = math.sqrt(rows.mean(np.square(rows.y - mean))) or 1.0
        if loss in ("poisson", "tweedie", "gamma") and (
            least < 0 or (loss == "gamma" and not least)
        ):
            needs = "above 0" if loss == "gamma" else "of 0 or more"
            raise UserError(
                f'train.loss {loss} needs a target {needs}, but "{target}" goes down to '
                f"{cell(least)}. Set it to auto."
            )
        bounds = {"low": _bound(rows.y), "high": None if (b := _bound(-rows.y)) is None else 0 - b}
        if least >= 0 and (0.9 < rows.y.max() <= 1 or rows.y.max() == 100):
            bounds["high"] = float(math.ceil(rows.y.max()))  # a share, or a percentage
        task = self.model_copy(update={"mean": mean, "deviation": deviation, **bounds})
        return task if loss == "auto" else task._under(loss, rows)

    def candidates(self, params: Params, rows: Rows) -> list[Self]:
        """Under `auto`, the squared loss, and another if the target's shape calls for one."""
        z = (rows.y - self.mean) / self.deviation
        if params.train.loss != "auto":
            return [self]
        if rows.y.min() >= 0 and rows.mean(z**3) > SKEWED:
            spread_out = self.deviation > 1.5 * self.mean
            return [self, self._under("tweedie" if spread_out else "poisson", rows)]
        return [self, self._under("huber", rows)] if rows.mean(z**4) > HEAVY_TAILED else [self]

    def _under(self, loss: Loss, rows: Rows) -> Self:
        task = self.model_copy(update={"objective": loss})
        high = MOST_GROWTH * float(rows.y.max()) if task.log_link else None
        return task.model_copy(update={"high": high}) if self.high is None else task

    def scaled_to(self, rows: Rows) -> Self:
        """With the same bounds, for what is left of the target once a trend is taken out."""
        deviation = math.sqrt(rows.mean(np.square(rows.y - self.mean)))
        return self.model_copy(update={"deviation": deviation or self.deviation})

    def misfit(self, scored: Scored) -> float:
        """With the MAE, as a few large targets decide the RMSE of a long tail."""
        metrics = self.metrics(scored.y, scored.predictions, scored.weights)
        return metrics["rmse"] * metrics["mae"]

    @property
    def log_link(self) -> bool:
        return self.objective in ("poisson", "tweedie", "gamma")

    @property
    def resolved(self) -> dict[str, str]:
        named = {"data.task": self.kind, "model.output": "linear", "train.loss": self.objective}
        return named | {"decision.positive": "unused"}

    def with_threshold(self, params: DecisionParams, cv: Scored | None) -> Self:
        return self

    def training_target(self, y: np.ndarray) -> np.ndarray:
        scaled = y / self.mean if self.log_link else (y - self.mean) / self.deviation
        return scaled.astype(np.float32)

    def prior(self, rows: Rows) -> np.ndarray:
        gap = rows.mean(rows.y) - self.mean
        return np.array(
            [math.log1p(max(gap / self.mean, -0.999)) if self.log_link else gap / self.deviation]
        )

    def output_map(self, y: np.ndarray, scores: int) -> np.ndarray:
        return np.eye(2, 1)

    def training_scores(self, tf: Any, outputs: Tensor, y: Tensor) -> dict[str, Tensor]:
        return {"loss": self._deviance(tf.math, outputs[..., 0], y)}

    def likelihood(self, outputs: np.ndarray, rows: Rows) -> tuple[float, np.ndarray]:
        """With the dispersion that fits best."""
        y, weights, step = self.training_target(rows.y).astype(float), rows.weights_or_ones, 1e-5
        below, at, above = (self._deviance(np, outputs[:, 0] + s, y) for s in (-step, 0, step))
        dispersion = max(rows.mean(at), 0) + 1e-12
        slopes = (above - below) / (4 * step) * weights / dispersion
        return weights.sum() * np.log(dispersion) / 2, slopes[:, None]

    def _deviance(self, xp: Any, z: Tensor, y: Tensor) -> Tensor:
        """Of each output `z`, in NumPy or tf.math. It is 0 for a perfect one."""
        if self.objective == "squared":
            return xp.square(z - y)
        if self.objective == "huber":
            near = xp.minimum(error := xp.abs(z - y), HUBER_LIMIT)
            return near * (2 * error - near)
        z, log_y = xp.minimum(xp.maximum(z, -MOST_LOGARITHM), MOST_LOGARITHM), xp.log(y + 1e-30)
        if self.objective == "poisson":
            return 2 * (xp.exp(z) - y - y * (z - log_y))
        if self.objective == "tweedie":  # of power 1.5
            return 4 * (y * xp.exp(-z / 2) + xp.exp(z / 2) - 2 * xp.sqrt(y))
        return 2 * (y * xp.exp(-z) - 1 + z - log_y)

    # Predicting

    def predictions(self, outputs: Tensor, ops: Ops = NUMPY) -> Tensor:
        if self.log_link:
            powers = ops.exp(ops.clip(outputs, -MOST_LOGARITHM, MOST_LOGARITHM))
            return self.bounded(self.mean * powers, ops)
        return self.bounded(self.mean + self.deviation * outputs, ops)

    def bounded(self, values: Tensor, ops: Ops = NUMPY) -> Tensor:
        values = values if self.low is None else ops.maximum(values, self.low)
        return values if self.high is None else ops.minimum(values, self.high)

    def decide(self, predictions: np.ndarray) -> np.ndarray:
        return predictions[:, 0].astype(np.float64)

    def columns(self, predictions: np.ndarray) -> dict[str, np.ndarray]:
        return {"prediction": self.decide(predictions)}

    # Scoring

    def row_losses(self, y: np.ndarray, predictions: np.ndarray) -> np.ndarray:
        return np.square(self.decide(predictions) - y)

    def loss(self, y: np.ndarray, predictions: np.ndarray, weights: Tensor = None) -> float:
        return float(np.sqrt(np.average(self.row_losses(y, predictions), weights=weights)))

    def severity(self, y: np.ndarray, predictions: np.ndarray) -> np.ndarray:
        return self.row_losses(y, predictions)

    def metrics(self, y: Tensor, predictions: Tensor, weights: Tensor = None) -> dict[str, float]:
        from sklearn.metrics import mean_absolute_error, r2_score

        mae = mean_absolute_error(y, predictions, sample_weight=weights)
        found = {"rmse": self.loss(y, predictions, weights), "mae": mae}
        return found | (
            {"r2": r2_score(y, predictions, sample_weight=weights)} if np.ptp(y) else {}
        )

    def by_class(self, scored: Scored) -> dict[str, dict[str, float]]:
        return {}

    def intervals(self, scored: Scored, bootstrap: Bootstrap) -> dict[str, Interval]:
        y, each = scored.y, np.ones(len(scored))
        squares = self.row_losses(y, scored.predictions)
        low, high = bootstrap.of_ratio(squares, each)
        mae = bootstrap.of_ratio(np.sqrt(squares), each)
        rmse = Interval(max(low**0.5, mae.low), max(high**0.5, mae.high))  # it is never below MAE
        found = {"rmse": rmse, "mae": mae}
        if np.ptp(y):
            spreads = np.square(y - scored.mean(y)) + 1e-9 * y.var()
            low, high = bootstrap.of_ratio(squares, spreads)
            # One huge target takes the bootstrap-t far beyond what any resample comes near.
            margin = bootstrap.log_margins(squares + 1e-9 * y.var(), spreads)[1]
            high = min(high, scored.mean(squares) / scored.mean(spreads) * np.exp(2 * margin))
            found["r2"] = Interval(1 - high, 1 - low)
        return found


def _bound(y: np.ndarray) -> float | None:
    """The least that the target can be: a value at which it piles up, or 0 if it has one sign."""
    values, counts = np.unique(y, return_counts=True)
    if len(values) > 1 and counts[0] >= max(5, len(y) / 100, 3 * counts[1]):
        return float(values[0])
    return 0.0 if values[0] >= 0 else None
