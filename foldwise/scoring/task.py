"""What differs between binary classification, multiclass classification and regression.

Throughout, `y` is [n] as in Dataset.y, and `predictions` is [n, classes] probabilities or [n, 1]
values. Saved models carry this module, so it needs nothing heavier than NumPy.
"""

import re
from typing import Annotated, ClassVar, Literal

import numpy as np
from pydantic import Field

from foldwise.errors import UserError, did_you_mean, quoted
from foldwise.params.decision import DecisionParams
from foldwise.scoring import metrics
from foldwise.stored import Frozen
from foldwise.tables.schema import Schema

LEAST_PROBABILITY = np.finfo(np.float64).eps  # keeps the log loss finite, as in scikit-learn
YES_WORDS = {"true", "yes", "positive", "pos", "present", ">"}
NO_WORDS = {"false", "no", "not", "non", "none", "negative", "neg", "absent", "<"}
# These say yes only beside their partner: next to a 2, a 1 is just a code.
YES_AND_NO = {("1", "0"), ("1.0", "0.0"), ("1", "-1"), ("+1", "-1"), ("y", "n"), ("t", "f")}


class Classification(Frozen):
    kind: Literal["classification"] = "classification"
    labels: tuple[str, ...]
    positive: int | None = None  # a position in labels if there are two of them
    threshold: float = 0.5  # the positive class is chosen from this probability up

    loss_name: ClassVar[str] = "log_loss"
    headline: ClassVar = ("accuracy", "balanced_accuracy", "f1", "roc_auc", "log_loss")

    def decide(self, predictions: np.ndarray) -> np.ndarray:
        """[n] positions in labels."""
        if self.positive is None:
            return predictions.argmax(axis=1)
        reached = predictions[:, self.positive].astype(np.float64) >= self.threshold
        return np.where(reached, self.positive, 1 - self.positive)

    def row_losses(self, y: np.ndarray, predictions: np.ndarray) -> np.ndarray:
        """[n] log losses."""
        given = predictions[np.arange(len(y)), y].astype(np.float64)
        return -np.log(given.clip(LEAST_PROBABILITY, 1 - LEAST_PROBABILITY))

    def loss(self, y: np.ndarray, predictions: np.ndarray) -> float:
        """The metric called `loss_name`."""
        return float(self.row_losses(y, predictions).mean())

    def loss_per_row_loss(self, first: float, second: float) -> float:
        """What turns a gap in mean row loss into the gap between these two losses."""
        return 1.0

    @property
    def ranked_classes(self) -> list[int]:
        """The classes over which ROC AUC and average precision are averaged."""
        return list(range(len(self.labels))) if self.positive is None else [self.positive]

    def claims(self, y: np.ndarray, predictions: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Whether the positive class, or else the likeliest, came true, and its probability."""
        if self.positive is None:
            return y == predictions.argmax(axis=1), predictions.max(axis=1)
        return y == self.positive, predictions[:, self.positive]

    def metrics(self, y: np.ndarray, predictions: np.ndarray) -> dict[str, float]:
        """Every metric that is defined on these rows."""
        counts = metrics.confusion(y, self.decide(predictions), len(self.labels))
        rankings = [metrics.of_ranking(y == c, predictions[:, c]) for c in self.ranked_classes]
        misses = predictions.astype(np.float64)
        misses[np.arange(len(y)), y] -= 1
        return metrics.defined(
            {
                **metrics.of_decisions(
                    counts.diagonal(), counts.sum(axis=1), counts.sum(axis=0), self.positive
                ),
                **{
                    name: metrics.mean_of_defined(np.array([each[name] for each in rankings]))
                    for name in rankings[0]
                },
                "log_loss": self.loss(y, predictions),
                "brier": np.square(misses).mean(axis=0)[self.ranked_classes].sum(),
                "calibration_error": metrics.calibration_error(*self.claims(y, predictions)),
            }
        )


class Regression(Frozen):
    kind: Literal["regression"] = "regression"

    loss_name: ClassVar[str] = "rmse"
    headline: ClassVar = ("rmse", "mae", "r2")

    def decide(self, predictions: np.ndarray) -> np.ndarray:
        """[n] values."""
        return predictions[:, 0].astype(np.float64)

    def row_losses(self, y: np.ndarray, predictions: np.ndarray) -> np.ndarray:
        """[n] squared errors."""
        return np.square(self.decide(predictions) - y)

    def loss(self, y: np.ndarray, predictions: np.ndarray) -> float:
        """The metric called `loss_name`."""
        return float(np.sqrt(self.row_losses(y, predictions).mean()))

    def loss_per_row_loss(self, first: float, second: float) -> float:
        """What turns a gap in mean row loss into the gap between these two losses."""
        return 1 / (first + second) if first + second else 0.0  # a - b = (a² - b²) / (a + b)

    def metrics(self, y: np.ndarray, predictions: np.ndarray) -> dict[str, float]:
        """Every metric that is defined on these rows."""
        errors = np.abs(self.decide(predictions) - y)
        variation = len(y) * np.var(y - y[0])  # the shift makes it exactly 0 for a constant
        sums = np.array([len(y), errors @ errors, errors.sum(), variation])
        return metrics.defined({**metrics.of_errors(*sums)})


Task = Annotated[Classification | Regression, Field(discriminator="kind")]


def task_for(schema: Schema, params: DecisionParams, y_train: np.ndarray) -> Task:
    """The task, with the user's threshold if that is a number, and else 0.5 for now."""
    labels = schema.labels
    if len(labels) == 2:
        positive = (
            _expected_positive(labels, y_train)
            if params.positive == "auto"
            else _named_positive(schema, params.positive)
        )
        threshold = params.threshold if isinstance(params.threshold, float) else 0.5
        return Classification(labels=labels, positive=positive, threshold=threshold)

    found = f"has {len(labels)} classes" if labels else "is a number to predict"
    for name in ("positive", "threshold"):
        default = DecisionParams.model_fields[name].default
        if getattr(params, name) != default:
            raise UserError(
                f'decision.{name} applies to a target with two classes, but "{schema.target}" '
                f"{found}. Set it back to {default}."
            )
    return Classification(labels=labels) if labels else Regression()


def _named_positive(schema: Schema, name: str) -> int:
    if name in schema.labels:
        return schema.labels.index(name)
    # YAML reads `true` and `TRUE` as one boolean, so their case cannot be held against the user.
    lowered = [label.lower() for label in schema.labels]
    if name in ("True", "False") and name.lower() in lowered:
        return lowered.index(name.lower())
    raise UserError(
        f'decision.positive is "{name}", but the classes of "{schema.target}" are '
        f"{quoted(schema.labels)}.{did_you_mean(name, schema.labels)}"
    )


def _expected_positive(labels: tuple[str, ...], y_train: np.ndarray) -> int:
    """The label that sounds more like a yes; failing that the rarer one; failing that the last."""
    rows = np.bincount(y_train, minlength=2)
    return max((0, 1), key=lambda c: (_affirmation(labels[c], labels[1 - c]), -rows[c], c))


def _affirmation(label: str, other: str) -> int:
    """1 for a label that says yes, -1 for one that says no, and 0 for any other."""
    label, other = label.strip().lower(), other.strip().lower()
    if (label, other) in YES_AND_NO:
        return 1
    words = set(re.findall(r"[a-z]+|[<>]", label))
    return -1 if words & NO_WORDS else int(bool(words & YES_WORDS))
