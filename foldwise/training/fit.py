"""Train one network, all its members at once, and keep its best epoch."""

import math
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from foldwise.errors import UserError
from foldwise.features.encoded import Encoded
from foldwise.network.blueprint import Regimen
from foldwise.network.loop import Data, Loop, batches
from foldwise.network.model import Network
from foldwise.training.checkpoint import Checkpoint, Course
from foldwise.training.plan import Plan

WARM_UP = 0.03  # of all steps
AVERAGED = 0.1  # the running mean of the weights spans about this share of all epochs
DIVERGED = 1e6  # a training loss that only runaway weights reach

# Told after each epoch: the network, the share of its work done, and its best loss so far.
Observer = Callable[[str, float, float], None]


@dataclass(frozen=True)
class Fitted:
    network: Network
    outputs: np.ndarray  # [rows, outputs] for each member's validation rows in turn
    curves: dict[str, list[float]]
    kept_epoch: int


def make_loop(plan: Plan, encoded: Encoded, data: Data) -> Loop:
    members = range(plan.blueprint.members)
    loop = Loop(
        Network(plan.blueprint, plan.regimen.seed),
        plan.regimen,
        data,
        [encoded.validation_rows(member) for member in members],
    )
    loop.trace(epoch_rows([encoded.training_rows(member) for member in members], plan.regimen, 0))
    return loop


def fit_network(
    loop: Loop, encoded: Encoded, observe: Observer, checkpoint: Checkpoint | None
) -> Fitted:
    regimen, kind, members = loop.regimen, loop.network.name, range(loop.network.blueprint.members)
    training = [encoded.training_rows(member) for member in members]
    validation = [encoded.validation_rows(member) for member in members]
    course = (checkpoint and checkpoint.restore(loop.state)) or Course()

    while not _finished(course, regimen):
        rows = epoch_rows(training, regimen, course.epochs)
        rates = learning_rates(regimen, course.epochs, len(rows))
        averaging = max(min(1, 1 / (AVERAGED * regimen.epochs)), 3 / (3 + course.epochs))
        epoch = loop.epoch(rows, rates, averaging)
        course.add(epoch.scores)
        _require_sound(course, regimen, epoch.merit)
        if epoch.merit < course.merit if regimen.patience else course.epochs == regimen.epochs:
            course.keep(loop.judged.get_weights(), epoch.outputs)
        course.merit = min(course.merit, epoch.merit)
        finished = _finished(course, regimen)
        if checkpoint:
            checkpoint.save_if_due(loop.state, course, finished)
        observe(kind, 1.0 if finished else course.epochs / regimen.epochs, course.merit)

    loop.judged.set_weights(course.weights)
    outputs = [own[: len(rows)] for own, rows in zip(course.outputs, validation, strict=True)]
    return Fitted(loop.judged, np.concatenate(outputs), course.curves, course.kept_epoch)


def epoch_rows(training: list[np.ndarray], regimen: Regimen, epoch: int) -> np.ndarray:
    """[steps, members, batch], shuffled. A member with fewer rows repeats some, to keep in step."""
    rng, most = np.random.default_rng([regimen.seed, epoch]), max(map(len, training))
    return batches([np.resize(rng.permutation(own), most) for own in training], regimen.batch_size)


def learning_rates(regimen: Regimen, epoch: int, steps: int) -> np.ndarray:
    if regimen.schedule == "constant":
        return np.full(steps, regimen.learning_rate)
    done = (epoch + (np.arange(steps) + 0.5) / steps) / regimen.epochs
    return regimen.learning_rate * np.minimum(1, done / WARM_UP) * (1 + np.cos(np.pi * done)) / 2


def _finished(course: Course, regimen: Regimen) -> bool:
    waited = course.epochs - course.kept_epoch
    return course.epochs == regimen.epochs or waited >= (regimen.patience or math.inf)


def _require_sound(course: Course, regimen: Regimen, merit: float) -> None:
    loss = course.curves["train_loss"][-1]
    if not math.isfinite(loss + merit) or (loss > DIVERGED and _finished(course, regimen)):
        raise UserError(
            f"Training diverged: the loss was {loss if math.isfinite(merit) else merit:.3g} in "
            f"epoch {course.epochs}, so no model was saved. Lower train.learning_rate from "
            f"{regimen.learning_rate:g}, or scale the inputs with encode.numbers."
        )
