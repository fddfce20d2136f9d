"""All that differs between predicting classes and predicting a number.

The two tasks have the same methods. Throughout, `y` is [n] as in Rows.y. `outputs` are a learner's
own, [n, width]: logits, or standardised values. `predictions` are the user's: [n, classes]
probabilities, or [n, 1] values. Saved models need this package, so it imports scikit-learn only
where it computes metrics.
"""

from typing import Annotated

from pydantic import Field

from foldwise.tasks.classification import Classification
from foldwise.tasks.regression import Regression

Task = Annotated[Classification | Regression, Field(discriminator="kind")]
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
