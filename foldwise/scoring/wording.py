"""How metrics and their values are written for people."""

import math

METRIC_NAMES = {
    "accuracy": "accuracy",
    "balanced_accuracy": "balanced accuracy",
    "precision": "precision",
    "recall": "recall",
    "f1": "F1",
    "mcc": "MCC",
    "roc_auc": "ROC AUC",
    "average_precision": "average precision",
    "log_loss": "log loss",
    "brier": "Brier score",
    "calibration_error": "calibration error",
    "rmse": "RMSE",
    "mae": "MAE",
    "r2": "R²",
}


def figure(value: float) -> str:
    """About three digits, which is more than most scores deserve. Almost 1 is never shown as 1."""
    size = abs(value)
    if size == 0:
        return "0"
    if not 1e-4 <= size < 1e12:
        return f"{value:.2e}"
    if 0.9995 <= size < 1:
        return f"{math.trunc(value * 1e4) / 1e4:.4f}"
    places = 4 if size < 0.01 else 3 if size < 10 else 2 if size < 100 else int(size < 1000)
    return f"{value:,.{places}f}"


def span(low: float, high: float) -> str:
    return f"{figure(low)} to {figure(high)}"
