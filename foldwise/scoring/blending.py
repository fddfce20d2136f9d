"""How much each network counts. Fitting that out of fold also calibrates the probabilities."""

import numpy as np

from foldwise.stored import Frozen

MOST_WEIGHT = 3.0
PULL = 2.0  # towards equal weights, in rows' worth of loss; it matters only for small tables


class Blend(Frozen):
    """The weighted sum of the networks' outputs, plus `bias`."""

    weights: tuple[float, ...]
    bias: tuple[float, ...]  # [outputs]
    scale: tuple[float, float] | None = None  # a regression target's mean and deviation

    def in_units(self, predictions: np.ndarray) -> np.ndarray:
        """As float64, since a float32 would lose the last digits of a large target."""
        mean, deviation = self.scale or (0.0, 1.0)
        return mean + deviation * predictions.astype(np.float64)


def log_prior(y: np.ndarray, classes: int, outputs: int) -> np.ndarray:
    """[outputs] the logits of a model that knows only the class shares; 0 for regression."""
    if not classes:
        return np.zeros(1)
    logs = np.log(np.bincount(y, minlength=classes) + 0.5)
    return logs[1:] - logs[0] if outputs == 1 else logs - logs.mean()


def fit_blend(outputs: np.ndarray, y: np.ndarray, prior: np.ndarray, shift: np.ndarray) -> Blend:
    """The blend with the lowest loss on out-of-fold `outputs` [networks, rows, outputs].

    `prior` holds the logits of the real class shares, and `prior + shift` those of the shares that
    the networks were trained on. The weights act on what each network adds to the latter. A
    network that learns copies by heart is moved by less than `shift`, so that share is fitted too.
    With no rows, the weights are equal and the whole shift is undone.
    """
    from scipy.optimize import minimize

    count, rows, _ = outputs.shape
    evidence = outputs - (prior + shift).astype(np.float32)
    start = np.append(np.full(count, 1 / count), 0.0)

    def objective(point: np.ndarray) -> tuple[float, np.ndarray]:
        mixed = np.tensordot(point[:-1], evidence, 1) + prior + point[-1] * shift
        loss, slopes = _loss(mixed, y)
        gradient = np.append(np.tensordot(evidence, slopes, 2), slopes.sum(axis=0) @ shift)
        away = point - start
        return (loss + PULL * away @ away) / rows, (gradient + 2 * PULL * away) / rows

    bounds = [(0, MOST_WEIGHT)] * count + [(-1, MOST_WEIGHT)]
    *weights, kept = minimize(objective, start, jac=True, bounds=bounds).x if rows else start
    bias = prior + kept * shift - sum(weights) * (prior + shift)
    return Blend(weights=weights, bias=bias.tolist())


def _loss(mixed: np.ndarray, y: np.ndarray) -> tuple[float, np.ndarray]:
    """The summed loss of `mixed` [rows, outputs], and its gradient."""
    if y.dtype.kind == "f":
        errors = mixed - y[:, None]
        variance = np.square(errors).mean() + 1e-12  # as a likelihood, so that PULL means the same
        return len(y) * np.log(variance) / 2, errors / variance
    logits = np.pad(mixed, [(0, 0), (int(mixed.shape[1] == 1), 0)])
    logits -= logits.max(axis=1, keepdims=True)
    logs = logits - np.log(np.exp(logits).sum(axis=1, keepdims=True))
    slopes, own = np.exp(logs), (np.arange(len(y)), y)
    slopes[own] -= 1
    return -logs[own].sum(), slopes[:, -mixed.shape[1] :]
