"""From encoded rows to a blended, calibrated ensemble and its out-of-fold predictions."""

import threading
from concurrent.futures import CancelledError, ThreadPoolExecutor, as_completed
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from foldwise.features.encoded import Encoded
from foldwise.network.cores import share_cores
from foldwise.network.ensemble import Ensemble
from foldwise.network.loop import Data
from foldwise.params.decision import DecisionParams
from foldwise.scoring.blending import Blend, fit_blend, log_prior
from foldwise.scoring.outcome import Curve, Scored
from foldwise.scoring.task import Task, task_for
from foldwise.scoring.threshold import with_threshold
from foldwise.training.checkpoint import Checkpoint, digest_of
from foldwise.training.fit import Fitted, Observer, fit_network, make_loop
from foldwise.training.plan import Plan


@dataclass(frozen=True)
class Trained:
    plans: list[Plan]
    ensemble: Ensemble
    task: Task
    cv: Scored | None  # None where no rows were kept for validation
    curves: list[Curve]

    def lines(self) -> list[str]:
        return [
            f"{curve.network} network: kept epoch {curve.kept_epoch} of "
            f"{len(curve.values['train_loss'])}, weight {curve.weight:.2f}"
            for curve in self.curves
        ]


def train_model(
    encoded: Encoded,
    plans: list[Plan],
    decision: DecisionParams,
    observe: Observer = lambda *_: None,
    checkpoints: Path | None = None,
) -> Trained:
    """`observe` may raise to stop the training. With `checkpoints`, a stopped one resumes."""
    task = task_for(encoded.schema, decision, encoded.original_y)
    if encoded.fold_count == 1:
        with_threshold(task, decision, None)  # refuse now what would need validation rows later
    first, classes = plans[0].blueprint, len(encoded.schema.labels)
    y, scale = (encoded.y.astype(np.int32), None) if classes else _standardised(encoded)
    prior = log_prior(encoded.original_y, classes, first.outputs)
    shift = (log_prior(y[encoded.trains], classes, first.outputs) - prior) * decision.calibrate

    share_cores(len(plans), max(plan.work for plan in plans))
    fitted = _side_by_side(plans, encoded, Data.of(encoded.inputs, y, shift), observe, checkpoints)

    rows = np.concatenate([encoded.validation_rows(member) for member in range(first.members)])
    outputs = np.stack([each.outputs for each in fitted])
    if decision.calibrate:
        blend = fit_blend(outputs, y[rows], prior, shift)
    else:
        blend = Blend(weights=[1 / len(plans)] * len(plans), bias=[0] * first.outputs)
    blend = blend.model_copy(update={"scale": scale})
    ensemble = Ensemble([each.network for each in fitted], blend)

    cv = None
    if len(rows):
        predictions = blend.in_units(ensemble.blended(list(outputs)).numpy())
        places = encoded.positions[rows], encoded.y[rows]
        cv = Scored(*places, predictions, encoded.folds[rows], encoded.groups[rows])
    curves = [
        Curve(network=each.network.name, weight=w, kept_epoch=each.kept_epoch, values=each.curves)
        for each, w in zip(fitted, blend.weights, strict=True)
    ]
    return Trained(plans, ensemble, with_threshold(task, decision, cv), cv, curves)


def _standardised(encoded: Encoded) -> tuple[np.ndarray, tuple[float, float]]:
    mean, deviation = float(encoded.original_y.mean()), float(encoded.original_y.std()) or 1.0
    return ((encoded.y - mean) / deviation).astype(np.float32), (mean, deviation)


def _side_by_side(
    plans: list[Plan], encoded: Encoded, data: Data, observe: Observer, folder: Path | None
) -> list[Fitted]:
    """A thread for each network. If one fails, the others stop at the end of their epoch."""
    digest = digest_of(encoded) if folder else ""
    checkpoints = [
        Checkpoint(folder, plans, p.blueprint.kind, digest) if folder else None for p in plans
    ]
    # Graphs are numbered as they are made, and a kept program is found by that number, so they
    # are made in a fixed order.
    loops = [make_loop(plan, encoded, data) for plan in plans]
    stop = threading.Event()

    def observe_or_stop(network: str, done: float, loss: float) -> None:
        if stop.is_set():
            raise CancelledError
        observe(network, done, loss)

    pool = ThreadPoolExecutor(len(plans))
    try:
        futures = [
            pool.submit(fit_network, loop, encoded, observe_or_stop, checkpoint)
            for loop, checkpoint in zip(loops, checkpoints, strict=True)
        ]
        for future in as_completed(futures):
            future.result()
    finally:
        stop.set()
        pool.shutdown(wait=False)
    for checkpoint in filter(None, checkpoints):
        checkpoint.path.unlink(missing_ok=True)
    return [future.result() for future in futures]
