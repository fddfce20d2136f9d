"""What a model is held against: a constant, a linear model and boosted trees."""

from pathlib import Path

import numpy as np

from foldwise.ensemble.blend import Curve, fit_ensemble, resampling_shift
from foldwise.ensemble.defaults import fitted_task
from foldwise.ensemble.fitted import Ensemble
from foldwise.features.encoder import Encoded, Inputs
from foldwise.params import Params

BASELINES = {"linear": "linear model", "trees": "boosted trees"}
FEWEST_ROWS = 7


def predict_alone(encoded: Encoded, ensemble: Ensemble, test: Inputs) -> dict[str, np.ndarray]:
    """Each learner's own predictions."""
    shift = resampling_shift(encoded, ensemble.config.task)
    names = (learner.name for learner in ensemble.config.learners)
    return {name: ensemble.alone(name, shift).predict(test) for name in names}


def predict_baselines(
    encoded: Encoded,
    params: Params,
    test: Inputs,
    blended: dict[str, np.ndarray],
    curves: list[Curve],
    folder: Path | None = None,
) -> tuple[dict[str, np.ndarray], list[str]]:
    """Their predictions, and notes on what was cut short.

    `blended` and `curves` are those of the model's own learners. A baseline that is not among them
    is fitted now, on the same folds.
    """
    rows, task = encoded.originals, fitted_task(encoded, params)
    constant = task.predictions(np.tile(task.prior(rows), (len(test.numbers), 1)))
    predictions = {task.constant_name: constant}
    if len(rows) < FEWEST_ROWS or not np.ptp(rows.y):
        return predictions, ["The training rows are too few for other baselines."]
    if missing := [name for name in BASELINES if name not in blended]:
        changes = {"model.learners": missing, "model.effort": "quick", "model.minutes": None}
        own = params.changed(changes | {"decision.calibrate": False, "train.scheduler": None})
        fitted = fit_ensemble(encoded, own, [], lambda *_: None, folder)
        blended = blended | predict_alone(encoded, fitted.ensemble, test)
        curves = curves + fitted.curves
    short = [curve for curve in curves if curve.network in BASELINES and curve.note]
    notes = [f"To save time, the {BASELINES[each.network]} {each.note}." for each in short]
    return predictions | {title: blended[name] for name, title in BASELINES.items()}, notes
