"""The `decision` and `evaluate` sections: from probabilities to labels, and what to report."""

from typing import Literal

from foldwise.params.section import Name, Positive, Section, Share


class Costs(Section):
    false_positive: Positive
    false_negative: Positive


class DecisionParams(Section):
    positive: Name = "auto"
    threshold: Share | Literal["accuracy", "balanced_accuracy", "f1", "mcc"] | Costs = 0.5
    calibrate: bool = True


class EvaluateParams(Section):
    slices: tuple[Name, ...] = ()
    importance: bool = True
