"""Fit the learners on the same folds, and blend them out of fold. That also calibrates them."""

from collections.abc import Sequence
from functools import partial
from pathlib import Path
from typing import cast

import numpy as np

from foldwise.ensemble.defaults import fitted_task
from foldwise.ensemble.extrapolation import Extrapolation, TimeTrend
from foldwise.ensemble.fitted import Blend, Ensemble, EnsembleConfig
from foldwise.ensemble.learners import learners_named
from foldwise.environment import library_settings
from foldwise.features.encoder import Encoded
from foldwise.nn.network import Fit, Observer, Plan
from foldwise.ops import Tensor
from foldwise.params import Params
from foldwise.rows import Rows, Scored
from foldwise.split import Member
from foldwise.storage import Frozen
from foldwise.tasks import Regression, Task

MOST_WEIGHT = 3.0
SHRINKAGE = 2.0  # towards equal weights, in rows' worth of loss; it matters only for small tables
PROBED_ROWS = 500  # on which the members' disagreement is measured
MOST_SHARPENING = 1.25


class Curve(Frozen):
    """One learner's part in a training."""

    network: str
    weight: float  # in the blend
    kept_epoch: int  # counted from 1
    # A value per epoch: `train_loss`, `train_accuracy`, `cv_loss`, `cv_accuracy`, as they apply.
    values: dict[str, list[float]]


def fit_ensemble(
    encoded: Encoded, params: Params, plans: list[Plan], observe: Observer, checkpoints: Path | None
) -> tuple[Ensemble, Scored | None, list[Curve]]:
    """Also its out-of-fold predictions, if any rows were kept for validation, and its curves."""
    members = encoded.chosen_members(params.model.ensemble)
    task, calibrate = fitted_task(encoded, params), params.decision.calibrate
    shift = (task.prior(encoded.trained_on) - task.prior(encoded.originals)) * calibrate
    tasks = task.candidates(params, encoded.originals) if encoded.validated else [task]
    rows, trend = encoded.validation_rows(members), None
    additive = isinstance(task, Regression) and not any(each.log_link for each in tasks)
    if additive and (trend := TimeTrend.fit(encoded)):
        encoded = trend.taken_out(encoded)
        tasks = [cast(Regression, task).scaled_to(encoded.originals)]
    stem = checkpoints and checkpoints / encoded.digest(plans, tasks, shift)
    task, fits = _train_networks(encoded, members, plans, tasks, shift, observe, stem)
    others = learners_named(params.model.learners)
    fits += [learner.fit_members(encoded, members, task) for learner in others]

    equal = Blend(weights=[1 / len(fits)] * len(fits), bias=[0] * task.width)
    learners = [*(plan.model for plan in plans), *others]
    config = EnsembleConfig(task=task, blend=equal, learners=learners, trend=trend)
    named = dict(zip((learner.name for learner in config.learners), fits, strict=True))
    ensemble = Ensemble(config, {name: fit.weights for name, fit in named.items()})
    outputs = np.stack([fit.outputs for fit in fits], dtype=np.float64)
    learned, priors = encoded.validation_rows(members), task.prior(encoded.originals)
    validated = np.concatenate([member.validation for member in members])
    if rows.times is not None and len(rows):  # a member knows no more than its own rows showed
        outputs += _carried_on(encoded, members, ensemble)
        priors = _own_priors(encoded, members, task) - shift
        whole = [number for number, member in enumerate(members) if not len(member.validation)]
        ensemble, members = ensemble.of_members(whole), [members[number] for number in whole]
    ensemble = ensemble.changed(extrapolation=Extrapolation.fit(encoded, 0, ensemble.outputs))

    mixed = outputs.mean(axis=0)
    if calibrate:
        weights, offset = fit_blend(outputs, learned, task, priors, shift)
        mixed = np.tensordot(weights, outputs - priors - shift, 1) + priors + offset
        blended = partial(_blended, ensemble, task.prior(encoded.originals), shift, offset)
        ensemble = blended(weights * _sharpening(encoded, members, blended(weights), mixed))
    predictions = config.predictions(mixed, encoded.inputs_of(0, validated))
    cv = rows.scored(predictions) if len(rows) else None
    curves = [
        Curve(network=name, weight=weight, kept_epoch=fit.kept_epoch, values=fit.curves)
        for (name, fit), weight in zip(named.items(), ensemble.config.blend.weights, strict=True)
    ]
    return ensemble.changed(task=task.with_threshold(params.decision, cv)), cv, curves


def _train_networks(
    encoded: Encoded,
    members: list[Member],
    plans: list[Plan],
    tasks: Sequence[Task],
    shift: np.ndarray,
    observe: Observer,
    stem: Path | None,
) -> tuple[Task, list[Fit]]:
    """Under the best of `tasks`. If there are several, the first network tries each."""
    from foldwise.nn.trainer import Data, Trainer, share_cores, train_side_by_side

    def train(plans: list[Plan], tasks: Sequence[Task]) -> list[Fit]:
        data = [(task, Data.of(encoded, task, shift)) for task in tasks]
        trainers = [Trainer(plan, members, *own) for plan in plans for own in data]
        return train_side_by_side(trainers, observe, stem) if trainers else []

    with library_settings():
        share_cores(len(plans), max(plan.work for plan in plans))
        task, fits = tasks[0], list[Fit]()
        if len(tasks) > 1:
            rows = encoded.validation_rows(members)
            tried = list(zip(tasks, train(plans[:1], tasks), strict=True))
            each = [(t, t.predictions(fit.outputs.astype(float))) for t, fit in tried]
            misfits = [t.misfit(rows.scored(predictions)) for t, predictions in each]
            task, *fits = tried[np.argmin(misfits)]
        fits += train(plans[len(fits) :], [task])
    for checkpoint in stem.parent.glob(f"{stem.name}-*") if stem else ():
        checkpoint.unlink(missing_ok=True)
    return task, fits


def _carried_on(encoded: Encoded, members: list[Member], ensemble: Ensemble) -> np.ndarray:
    """[rows, 1] what each member's own trends add to its later validation rows."""
    added = []
    for number, (_, rows) in enumerate(members):
        if len(rows):
            own = Extrapolation.fit(encoded, number, ensemble.of_members([number]).outputs)
            further = own.beyond(encoded.inputs_of(number, rows)) if own else 0
            added.append(np.broadcast_to(further, (len(rows), 1)))
    return np.concatenate(added)


def _own_priors(encoded: Encoded, members: list[Member], task: Task) -> np.ndarray:
    """[rows, width] for each validation row, the prior of the rows that its member learned from."""
    priors = [task.prior(encoded.rows[member.training]) for member in members]
    return np.repeat(priors, [len(member.validation) for member in members], axis=0)


def fit_blend(outputs: Tensor, rows: Rows, task: Task, prior: Tensor, shift: Tensor) -> tuple:
    """The weights, and an offset, with the lowest loss on `outputs` [learners, rows, width].

    `prior` holds the logits of the real class shares, and `prior + shift` those of the shares that
    the learners were trained on. The weights act on what each one adds to the latter. A
    learner that learns copies by heart is moved by less than `shift`, so that share is fitted too.
    With no rows, the weights are equal and the whole shift is undone.
    """
    from scipy.optimize import minimize

    count, size, _ = outputs.shape
    evidence = outputs - (prior + shift)
    start = np.append(np.full(count, 1 / count), 0.0)

    def objective(point: np.ndarray) -> tuple[float, np.ndarray]:
        mixed = np.tensordot(point[:-1], evidence, 1) + prior + point[-1] * shift
        loss, slopes = task.likelihood(mixed, rows)
        gradient = np.append(np.tensordot(evidence, slopes, 2), slopes.sum(axis=0) @ shift)
        away = point - start
        return (loss + SHRINKAGE * away @ away) / size, (gradient + 2 * SHRINKAGE * away) / size

    bounds = [(0, MOST_WEIGHT)] * count + [(-1, MOST_WEIGHT)]
    best = minimize(objective, start, jac=True, bounds=bounds).x if size else start
    return best[:-1], best[-1] * shift


def _blended(
    ensemble: Ensemble, prior: Tensor, shift: Tensor, offset: Tensor, weights: Tensor
) -> Ensemble:
    bias = prior + offset - weights.sum() * (prior + shift)
    return ensemble.changed(blend=Blend(weights=weights.tolist(), bias=bias.tolist()))


def _sharpening(encoded: Encoded, members: list[Member], ensemble: Ensemble, cv: Tensor) -> float:
    """How much bolder the mean of `members` may be than the single ones that gave the outputs `cv`.

    Calibrating shrinks outputs by the share of their spread that is noise. Averaging takes out
    most of the noise in which members differ, which shows on the rows that they all learned from.
    """
    if len(members) < 3 or not len(cv):
        return 1.0
    config, task = ensemble.config, ensemble.config.task

    def distance(a: np.ndarray, b: np.ndarray) -> np.ndarray:
        """Squared, but for classes it counts only as far as it moves the probabilities."""
        return np.sum((task.predictions(a) - task.predictions(b))[..., -task.width :] * (a - b), -1)

    rows = np.arange(0, len(encoded.originals), 1 + len(encoded.originals) // PROBED_ROWS)
    each = config.outputs(ensemble.predictors, encoded.inputs_of(0, rows))  # [members, rows, width]
    learned = np.array([~np.isin(rows, member.validation) for member in members])
    distances = distance(each, each.mean(axis=0, where=learned[..., None]))
    noise = np.mean(distances.sum(axis=0, where=learned) / (learned.sum(axis=0) - 1))
    spread = distance(cv, task.prior(encoded.originals)).mean() + 1e-30
    return float(1 / max(1 - noise * (1 - 1 / len(members)) / spread, 1 / MOST_SHARPENING))
