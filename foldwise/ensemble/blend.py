"""Fit the learners on the same folds, and blend them out of fold. That also calibrates them."""

import math
import time
from collections.abc import Sequence
from functools import partial
from pathlib import Path
from typing import NamedTuple, cast

import numpy as np

from foldwise.ensemble.defaults import fitted_task, plan_learners
from foldwise.ensemble.extrapolation import Extrapolation, TimeTrend
from foldwise.ensemble.familiarity import Novelty, fit_repeats
from foldwise.ensemble.fitted import REPEATS, Blend, Ensemble, EnsembleConfig, Learner
from foldwise.ensemble.fitting import Fitter, Job
from foldwise.features.encoder import Encoded
from foldwise.nn.network import Fit, Observer, Plan
from foldwise.ops import Tensor
from foldwise.params import Params
from foldwise.rows import Rows, Scored
from foldwise.split import Member
from foldwise.storage import Frozen
from foldwise.tasks import Regression, Task

MOST_WEIGHT = 3.0
SHRINKAGE = 5.0  # towards equal weights, in rows' worth of loss; it matters only for small tables
PROBED_ROWS = 500  # on which the members' disagreement is measured
MOST_SHARPENING = 1.25


class Curve(Frozen):
    """One learner's part in a training."""

    network: str
    weight: float  # in the blend
    kept_epoch: int  # counted from 1
    # A value per epoch: `train_loss`, `train_accuracy`, `cv_loss`, `cv_accuracy`, as they apply.
    values: dict[str, list[float]]
    loss: float | None = None  # its own, out of fold
    note: str = ""  # what was cut short to save time


class Blended(NamedTuple):
    ensemble: Ensemble
    cv: Scored | None  # if any rows were kept for validation
    curves: list[Curve]
    timed_out: list[str]  # the learners that model.minutes stopped, or left out


def fit_ensemble(
    encoded: Encoded, params: Params, plans: list[Plan], observe: Observer, folder: Path | None
) -> Blended:
    """`folder` keeps each learner's fit, and the checkpoints of those under way."""
    deadline = time.time() + 60 * (params.model.minutes or math.inf)
    members = encoded.chosen_members(params.model.ensemble)
    learners = plan_learners(encoded, params)
    task, calibrate = fitted_task(encoded, params), params.decision.calibrate
    shift = resampling_shift(encoded, task) * calibrate
    learned, tasks, trend = _without_trend(encoded, task, params)
    fitter = Fitter(learned, members, shift, observe, folder, params.train.scheduler, plans)
    task, tried = _fit_learners(fitter, plans, learners, tasks, deadline)

    fits = {name: fit for name, fit in tried.items() if fit}
    used = [each for each in (*(plan.model for plan in plans), *learners) if each.name in fits]
    equal = Blend(weights=[1 / len(used)] * len(used), bias=[0] * task.width)
    config = EnsembleConfig(task=task, blend=equal, learners=used, trend=trend)
    ensemble = Ensemble(config, {each.name: fits[each.name].weights for each in used})
    outputs = np.stack([fits[each.name].outputs for each in used], dtype=np.float64)
    if encoded.rows.times is not None and encoded.validated:
        outputs += _carried_on(learned, members, ensemble)
    ensemble, mixed = _weighed(learned, members, ensemble, outputs, shift, calibrate)

    validated = np.concatenate([member.validation for member in members])
    rows, inputs = encoded.rows[validated], encoded.inputs_of(0, validated)
    cv = rows.scored(config.predictions(mixed, inputs)) if len(rows) else None
    curves = [
        Curve(
            network=each.name,
            weight=weight,
            kept_epoch=fits[each.name].kept_epoch,
            values=fits[each.name].curves,
            loss=cv and task.loss(cv.y, config.predictions(own - shift, inputs), cv.weights),
            note=fits[each.name].note,
        )
        for each, own, weight in zip(used, outputs, ensemble.config.blend.weights, strict=True)
    ]
    ensemble = ensemble.changed(task=task.with_threshold(params.decision, cv))
    if calibrate:
        ensemble = ensemble.changed(novelty=Novelty.fit(encoded, task))
        if cv and (repeats := fit_repeats(encoded, cv, validated, task)):
            ensemble = Ensemble(ensemble.config, ensemble.weights | {REPEATS: repeats})
    late = [name for name, fit in tried.items() if not fit or fit.timed_out]
    return Blended(ensemble, cv, curves, late)


def resampling_shift(encoded: Encoded, task: Task) -> np.ndarray:
    """[width] how far adding or dropping rows has moved the outputs."""
    return task.prior(encoded.trained_on) - task.prior(encoded.originals)


def _without_trend(
    encoded: Encoded, task: Task, params: Params
) -> tuple[Encoded, Sequence[Task], TimeTrend | None]:
    """The rows as learners get them, the task under each loss worth trying, and a trend in time."""
    tasks = task.candidates(params, encoded.originals) if encoded.validated else [task]
    additive = isinstance(task, Regression) and not any(each.log_link for each in tasks)
    if additive and (trend := TimeTrend.fit(encoded)):
        encoded = trend.taken_out(encoded)
        return encoded, [cast(Regression, task).scaled_to(encoded.originals)], trend
    return encoded, tasks, None


def _fit_learners(
    fitter: Fitter,
    plans: list[Plan],
    learners: list[Learner],
    tasks: Sequence[Task],
    deadline: float,
) -> tuple[Task, dict[str, Fit | None]]:
    """Under the best of `tasks`. If there are several, boosted trees try each, or else a network.

    Networks take longest, so they start first. Under a time limit, variety comes before that.
    """
    order = [*plans, *learners] if math.isinf(deadline) else [*plans[:1], *learners, *plans[1:]]
    task, fits = tasks[0], dict[str, Fit | None]()
    for each in order:
        fitter.observe(each.name, 0, math.inf)
    if len(tasks) > 1:
        judge = next((each for each in learners if each.name == "trees"), order[0])
        tried = fitter.fit([Job(judge, own, own is task, deadline, True) for own in tasks])
        rows = fitter.encoded.validation_rows(fitter.members)
        misfits = [
            own.misfit(rows.scored(own.predictions(cast(Fit, fit).outputs.astype(float))))
            for own, fit in zip(tasks, tried, strict=True)
        ]
        best = int(np.argmin(misfits))
        task, fits[judge.name] = tasks[best], tried[best]
    rest = [each for each in order if each.name not in fits]
    done = fitter.fit([Job(each, task, True, deadline, each is order[0]) for each in rest])
    return task, fits | {each.name: fit for each, fit in zip(rest, done, strict=True)}


def _weighed(
    encoded: Encoded,
    members: list[Member],
    ensemble: Ensemble,
    outputs: np.ndarray,
    shift: np.ndarray,
    calibrate: bool,
) -> tuple[Ensemble, np.ndarray]:
    """The members to deliver with their blend, and that blend of the out-of-fold `outputs`."""
    task, rows = ensemble.config.task, encoded.validation_rows(members)
    priors = prior = task.prior(encoded.originals)
    if rows.times is not None and len(rows):  # a member knows no more than its own rows showed
        priors = _own_priors(encoded, members, task) - shift
        whole = [number for number, member in enumerate(members) if not len(member.validation)]
        ensemble, members = ensemble.of_members(whole), [members[number] for number in whole]
    mixed = outputs.mean(axis=0)
    if calibrate:
        weights, offset = fit_blend(outputs, rows, task, priors, shift)
        mixed = np.tensordot(weights, outputs - priors - shift, 1) + priors + offset
        blended = partial(_blended, ensemble, prior, shift, offset)
        ensemble = blended(weights * _sharpening(encoded, members, blended(weights), mixed))
    if task.log_link and rows.times is None:  # the lines of related columns would multiply
        return ensemble, mixed
    scale = sum(ensemble.config.blend.weights)  # it is applied to the slopes too
    slopes = Extrapolation.fit(encoded, 0, lambda inputs: ensemble.outputs(inputs) / scale)
    return ensemble.changed(extrapolation=slopes), mixed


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
    weights = best[:-1] if best[:-1].any() else start[:-1] * 1e-6  # one has to give outputs
    return weights, best[-1] * shift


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
