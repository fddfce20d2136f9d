"""The arithmetic of the metrics, in NumPy alone. NaN stands for a metric that is undefined."""

import numpy as np

CALIBRATION_BINS = 10


def ratio(above: np.ndarray, below: np.ndarray) -> np.ndarray:
    """A quotient that is NaN, with no warning, where there is nothing to divide by."""
    return above / np.where(below > 0, below, np.nan)


def mean_of_defined(values: np.ndarray) -> np.ndarray:
    """The mean over the last axis, leaving out NaN."""
    return ratio(np.nansum(values, axis=-1), np.isfinite(values).sum(axis=-1))


def defined(metrics: dict[str, np.ndarray | float]) -> dict[str, float]:
    return {name: float(value) for name, value in metrics.items() if np.isfinite(value)}


def confusion(y: np.ndarray, decided: np.ndarray, classes: int) -> np.ndarray:
    """[actual, predicted] counts."""
    cells = y.astype(np.int64) * classes + decided
    return np.bincount(cells, minlength=classes**2).reshape(classes, classes)


def by_class(hits: np.ndarray, actual: np.ndarray, called: np.ndarray) -> dict[str, np.ndarray]:
    """From each class's rows [..., classes]: those rightly called, in it, and called so."""
    return {
        "precision": ratio(hits, called),
        "recall": ratio(hits, actual),
        "f1": ratio(2 * hits, actual + called),
    }


def of_decisions(
    hits: np.ndarray, actual: np.ndarray, called: np.ndarray, positive: int | None
) -> dict[str, np.ndarray]:
    """The metrics [...] of counts [..., classes], so one call scores many thresholds or resamples.

    Precision, recall and F1 are the positive class's. Without one they are means over the classes
    that occur or are predicted, in which an undefined value counts as 0.
    """
    hits, actual, called = (counts.astype(np.float64) for counts in (hits, actual, called))
    each = by_class(hits, actual, called)
    if positive is None:
        seen = (actual + called > 0).sum(axis=-1)
        overall = {name: ratio(np.nansum(each[name], axis=-1), seen) for name in each}
    else:
        overall = {name: each[name][..., positive] for name in each}
    rows, right = actual.sum(axis=-1), hits.sum(axis=-1)
    spreads = [(counts * (rows[..., None] - counts)).sum(axis=-1) for counts in (actual, called)]
    agreement = right * rows - (actual * called).sum(axis=-1)
    return {
        "accuracy": ratio(right, rows),
        "balanced_accuracy": mean_of_defined(each["recall"]),
        **overall,
        "mcc": ratio(agreement, np.sqrt(np.abs(spreads[0] * spreads[1]))),
    }


def of_errors(
    rows: np.ndarray, squared: np.ndarray, absolute: np.ndarray, variation: np.ndarray
) -> dict[str, np.ndarray]:
    """The regression metrics, from sums of errors and of squared distances to the target's mean."""
    return {
        "rmse": np.sqrt(ratio(squared, rows)),
        "mae": ratio(absolute, rows),
        "r2": 1 - ratio(squared, variation),
    }


def sweep(is_member: np.ndarray, scores: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Each distinct score, falling, with how many members and how many others reach it."""
    order = np.argsort(-scores)
    ranked = scores[order]
    last_of_ties = np.flatnonzero(np.append(ranked[1:] != ranked[:-1], True))
    members = np.cumsum(is_member[order])[last_of_ties]
    return ranked[last_of_ties], members, last_of_ties + 1 - members


def of_ranking(is_member: np.ndarray, scores: np.ndarray) -> dict[str, float]:
    """How well the scores put one class above the rest."""
    if is_member.all() or not is_member.any():
        return {"roc_auc": np.nan, "average_precision": np.nan}
    _, members, others = sweep(is_member, scores)
    recall = np.append(0, members / members[-1])
    return {
        "roc_auc": np.trapezoid(recall, np.append(0, others / others[-1])),
        "average_precision": np.diff(recall) @ (members / (members + others)),
    }


def reliability(
    happened: np.ndarray, claimed: np.ndarray
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """For each tenth of probability that has rows: their number, mean claim and share come true."""
    bins = np.searchsorted(np.linspace(0, 1, CALIBRATION_BINS + 1)[1:-1], claimed)
    rows, claims, outcomes = (np.bincount(bins, weights) for weights in (None, claimed, happened))
    used = rows > 0
    return rows[used], claims[used] / rows[used], outcomes[used] / rows[used]


def calibration_error(happened: np.ndarray, claimed: np.ndarray) -> float:
    rows, claims, shares = reliability(happened, claimed)
    return float(np.average(np.abs(claims - shares), weights=rows))
