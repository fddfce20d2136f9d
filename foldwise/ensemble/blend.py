"""Fit the learners on the same folds, and blend them out of fold. That also calibrates them."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Annotated, Any, Self

import numpy as np
import pandas as pd
from pydantic import Field

from foldwise.ensemble.defaults import fitted_task
from foldwise.ensemble.learners import Learner, learners_named
from foldwise.environment import library_settings
from foldwise.errors import UserError, counted
from foldwise.features.encoder import Encoded, Inputs
from foldwise.nn.network import KerasConfig, ModelConfig, Observer, Plan, Predictor, Weights
from foldwise.ops import NUMPY, Ops, Tensor
from foldwise.params import Params
from foldwise.rows import Rows, Scored
from foldwise.storage import Frozen, Record, read_arrays, write_arrays
from foldwise.tasks import Task

MOST_WEIGHT = 3.0
SHRINKAGE = 2.0  # towards equal weights, in rows' worth of loss; it matters only for small tables
AnyLearner = ModelConfig | KerasConfig | Learner
BATCH_ROWS = 512  # predicted at a time, so that they stay in the processor's cache


class Blend(Frozen):
    """The weighted sum of the learners' outputs, plus `bias`."""

    weights: tuple[float, ...]
    bias: tuple[float, ...]  # [width]


class Curve(Frozen):
    """One learner's part in a training."""

    network: str
    weight: float  # in the blend
    kept_epoch: int  # counted from 1
    # A value per epoch: `train_loss`, `train_accuracy`, `cv_loss`, `cv_accuracy`, as they apply.
    values: dict[str, list[float]]


class EnsembleConfig(Record):
    task: Task
    blend: Blend
    learners: tuple[Annotated[AnyLearner, Field(discriminator="kind")], ...]

    def blended(self, outputs: Sequence[Tensor], ops: Ops = NUMPY) -> Tensor:
        """Predictions from each learner's outputs [rows, width]."""
        terms = (weight * own for weight, own in zip(self.blend.weights, outputs, strict=True))
        return self.task.predictions(sum(terms) + np.array(self.blend.bias), ops)

    @classmethod
    def from_format_1(cls, content: dict[str, Any]) -> dict[str, Any]:
        networks, task = content["networks"], content["task"]
        task["softmax"] = networks[0]["outputs"] == 2
        task["mean"], task["deviation"] = content["blend"]["scale"] or (0, 1)
        return content | {"learners": [n | {"frequencies": n["waves"]} for n in networks]}


@dataclass(frozen=True)
class Ensemble:
    """Every member of every learner, from inputs to predictions."""

    config: EnsembleConfig
    weights: dict[str, Weights]  # by the learner's name

    def predict(self, inputs: Inputs) -> np.ndarray:
        """As float64, since a float32 would lose the last digits of a large target."""
        rows = len(inputs.numbers)
        means = np.empty((len(self._predictors), rows, self.config.task.width))
        for start in range(0, rows, BATCH_ROWS):
            batch = slice(start, start + BATCH_ROWS)
            for own, predictor in zip(means, self._predictors, strict=True):
                own[batch] = predictor(inputs.take(batch)).mean(axis=0, dtype=np.float64)
        return self.config.blended(list(means))

    def as_keras(self) -> Any:
        from foldwise.nn.models import KerasEnsemble, keras_model

        networks = []
        for each in self.config.learners:
            if not isinstance(each, ModelConfig | KerasConfig):
                raise UserError(f"Keras and ONNX cannot hold {each.name}. Empty model.learners.")
            networks.append(keras_model(each, weights=self.weights[each.name]))
        return KerasEnsemble(networks, self.config.blended)

    def summary(self, members: int) -> str:
        """Each learner's weights, by layer."""
        lines = []
        for name, weights in self.weights.items():
            sizes = pd.Series({key: array.size for key, array in weights.items()})
            sizes = sizes.groupby(lambda key: key.partition("/")[0], sort=False).sum() // members
            lines.append(f"\n{name}: {counted(members, 'member')} of {sizes.sum():,} weights")
            lines += [f"  {layer:<14}{size:>12,}" for layer, size in sizes.items()]
        return "\n".join(lines).strip()

    def write(self, folder: Path) -> None:
        self.config.write(folder / "model.json")
        arrays = {f"{name}/{k}": v for name, own in self.weights.items() for k, v in own.items()}
        write_arrays(folder / "weights.npz", arrays)

    @classmethod
    def read(cls, folder: Path) -> Self:
        config = EnsembleConfig.read(folder / "model.json")
        weights: dict[str, Weights] = {learner.name: {} for learner in config.learners}
        for key, array in read_arrays(folder / "weights.npz").items():
            key = key.replace("periodic/waves/", "periodic/periodic/")  # as format 1 has it
            name, _, own = key.partition("/")
            weights[name][own] = array
        return cls(config, weights)

    @cached_property
    def _predictors(self) -> list[Predictor]:
        return [each.predictor(self.weights[each.name]) for each in self.config.learners]

    def __reduce__(self) -> tuple:
        return Ensemble, (self.config, self.weights)  # without the predictors


def fit_ensemble(
    encoded: Encoded, params: Params, plans: list[Plan], observe: Observer, checkpoints: Path | None
) -> tuple[Ensemble, Scored | None, list[Curve]]:
    """Also its out-of-fold predictions, if any rows were kept for validation, and its curves."""
    from foldwise.nn.trainer import Data, Trainer, share_cores, train_side_by_side

    task, calibrate = fitted_task(encoded, params), params.decision.calibrate
    prior, members = task.prior(encoded.originals), encoded.members[: plans[0].model.members]
    shift = (task.prior(encoded.trained_on) - prior) * calibrate
    others = learners_named(params.model.learners)
    with library_settings():
        share_cores(len(plans), max(plan.work for plan in plans))
        data = Data.of(encoded, task, shift)
        stem = checkpoints and checkpoints / encoded.digest(plans, task, shift)
        fits = train_side_by_side([Trainer(p, members, task, data) for p in plans], observe, stem)
    fits += [learner.fit_members(encoded, members, task) for learner in others]

    rows = encoded.rows[np.concatenate([member.validation for member in members])]
    outputs = np.stack([fit.outputs for fit in fits], dtype=np.float64)
    blend = Blend(weights=[1 / len(fits)] * len(fits), bias=[0] * task.width)
    if calibrate:
        blend = fit_blend(outputs, rows, task, prior, shift)
    config = EnsembleConfig(task=task, blend=blend, learners=[*(p.model for p in plans), *others])
    cv = rows.scored(config.blended(list(outputs))) if len(rows) else None
    config = config.model_copy(update={"task": task.with_threshold(params.decision, cv)})
    named = dict(zip((learner.name for learner in config.learners), fits, strict=True))
    curves = [
        Curve(network=name, weight=weight, kept_epoch=fit.kept_epoch, values=fit.curves)
        for (name, fit), weight in zip(named.items(), blend.weights, strict=True)
    ]
    return Ensemble(config, {name: fit.weights for name, fit in named.items()}), cv, curves


def fit_blend(outputs: Tensor, rows: Rows, task: Task, prior: Tensor, shift: Tensor) -> Blend:
    """The blend with the lowest loss on out-of-fold `outputs` [learners, rows, width].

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
    *weights, kept = minimize(objective, start, jac=True, bounds=bounds).x if size else start
    bias = prior + kept * shift - sum(weights) * (prior + shift)
    return Blend(weights=weights, bias=bias.tolist())
