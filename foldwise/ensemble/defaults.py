"""Every `auto` of `model` and `train` becomes a value here, from the shape of the data alone."""

import math
import re
from pathlib import Path
from typing import Any, get_args

import numpy as np

from foldwise.custom import UserFunction
from foldwise.ensemble.efforts import EFFORTS
from foldwise.ensemble.fitted import Learner
from foldwise.environment import require_memory, require_room_to_compile
from foldwise.errors import UserError, did_you_mean, quoted
from foldwise.features.arithmetic import Arithmetic
from foldwise.features.encoder import Encoded
from foldwise.nn.network import KerasConfig, ModelConfig, Plan, TrainConfig
from foldwise.params import OWN_SETTINGS, ModelParams, NetworkKind, Params, TrainParams
from foldwise.tasks import Task

HIDDEN = (128, 128)
FREQUENCIES = 6
FEATURE_BUDGET = 512  # bins or frequencies, over all numbers; the first layer is most of the time
SAMPLE_ROWS = 50_000
NARROWEST = 1e-6  # of a scaled number; a narrower bin would blow up rounding errors
CENTRE_ROWS = 2000


def plan_networks(encoded: Encoded, params: Params) -> list[Plan]:
    """Refuses all that can be refused before any training."""
    task, plans = fitted_task(encoded, params), list[Plan]()
    _named_learners(encoded, params)
    members = encoded.chosen_members(params.model.ensemble)
    rows = max(len(member.training) for member in members)
    for entry in listed_networks(encoded, params):
        kind, own = entry["kind"], params.of_network(entry)
        if kind == "convolution" and not encoded.schema.image:
            raise UserError("model.networks has convolution, which needs images. Take it out.")
        model: ModelConfig | KerasConfig
        if kind in get_args(NetworkKind):
            number = 1 + sum(plan.model.kind == kind for plan in plans)
            model = _model_config(kind, number, len(members), rows, encoded, task, own.model)
        else:
            function = UserFunction.read(kind)
            same = sum(getattr(plan.model, "function", None) == function for plan in plans)
            model = _keras_config(function, 1 + same, len(members), encoded, task)
        plans.append(Plan(model, _train_config(kind, rows, encoded, own)))
    if len({plan.name for plan in plans}) < len(plans):
        raise UserError("model.networks has two files and functions of one name. Rename one.")
    _require_room(plans, encoded)
    require_room_to_compile()
    return plans


def listed_networks(encoded: Encoded, params: Params) -> list[dict[str, Any]]:
    """Each as its `kind`, with the settings that it has for itself alone."""
    model, flat, effort = params.model, params.flat(), EFFORTS[params.model.effort]
    if model.networks != "auto":
        return [each if isinstance(each, dict) else {"kind": each} for each in model.networks]
    if model.hidden == () or encoded.schema.image:
        return [{"kind": "plain" if model.hidden == () else "convolution"}]
    return [
        {key: v for key, v in each.items() if key == "kind" or flat[OWN_SETTINGS[key]] == "auto"}
        for each in (effort.for_classes if encoded.schema.labels else effort.for_numbers)
    ]


def plan_learners(encoded: Encoded, params: Params) -> list[Learner]:
    """Those that are not networks."""
    members, learners = len(encoded.chosen_members(params.model.ensemble)), []
    for each in _named_learners(encoded, params):
        arithmetic = Arithmetic.of(encoded, members) if each.uses_arithmetic else None
        straightened = {"squashed": encoded.encoder.scaler.scaling == "robust"}
        length = EFFORTS[params.model.effort].length
        learners.append(each(length=length, arithmetic=arithmetic, **straightened))
    return learners


def _named_learners(encoded: Encoded, params: Params) -> list[type[Learner]]:
    """`auto` adds none to listed networks or to images, nor where no fold could weigh them."""
    model, known = params.model, {each().name: each for each in get_args(Learner)}
    if (names := model.learners) == "auto":
        usual = model.networks == "auto" and model.hidden != () and not encoded.schema.image
        weighed = encoded.validated and params.decision.calibrate
        names = EFFORTS[model.effort].learners if usual and weighed else ()
    for name in (name for name in names if name not in known):
        hint = did_you_mean(name, known)
        raise UserError(f'model.learners names "{name}", but there are only {quoted(known)}.{hint}')
    return [known[name] for name in names]


def fitted_task(encoded: Encoded, params: Params) -> Task:
    task = encoded.schema.task.fitted(params, encoded.schema.target, encoded.originals)
    # With no validation rows, a threshold that needs them is refused now.
    return task if encoded.validated else task.with_threshold(params.decision, None)


def _keras_config(
    function: UserFunction, number: int, members: int, encoded: Encoded, task: Task
) -> KerasConfig:
    file, _, called = function.reference.rpartition(":")
    features, image = encoded.inputs_of(0, np.arange(1)).matrix().size, encoded.schema.image
    name = f"{Path(file).stem}.{called}" + f"_{number}" * (number > 1)
    return KerasConfig(
        name=re.sub(r"[^\w.-]", "_", name, flags=re.ASCII),
        function=function,
        members=members,
        shape=image if image and math.prod(image) == features else (features,),
        outputs=task.width,
        classes=len(task.labels),
    )


def _model_config(
    kind: str,
    number: int,
    members: int,
    rows: int,
    encoded: Encoded,
    task: Task,
    params: ModelParams,
) -> ModelConfig:
    numbers, hidden = encoded.inputs.numbers, params.hidden
    if hidden == "auto":
        hidden = HIDDEN[:1] if kind == "convolution" else HIDDEN
    if kind == "additive":
        hidden = ()
    activation = params.activation
    listed = (activation,) * len(hidden) if isinstance(activation, str) else activation
    embeds = kind in ("bins", "periodic")
    smooth = kind == "periodic" and bool(task.labels)  # classes are noisy, and it overfits soonest
    dropout = task.dropout if params.dropout == "auto" else params.dropout

    each = FEATURE_BUDGET // max(numbers.shape[1], 1)
    # With no hidden layer to pay for, the additive network can afford fine bins.
    coarse, fine = min(max(24, rows // 500), 64, each), min(max(8, rows // 200), 128, 2 * each)
    bins = {"bins": coarse, "additive": fine}.get(kind, 0)
    original = numbers[: len(encoded.originals)]
    sample = original[:: 1 + len(original) // SAMPLE_ROWS]
    edges = [bin_edges(column, bins) for column in sample.T] if bins > 1 else []
    embedded = kind in ("periodic", "plain")  # the others make do with the target encodings
    return ModelConfig(
        kind=kind,
        number=number,
        members=members,
        widths=encoded.inputs.widths,
        vectors=sum(encoded.encoder.vectors) if embedded else 0,
        image=encoded.schema.image,
        bins=[own.tolist() for own in edges],
        bin_centres=bin_centres(sample, edges),
        frequencies=min(FREQUENCIES, each) if kind == "periodic" and numbers.shape[1] else 0,
        frequency_spread=0.15 if smooth else 0.3,
        arithmetic=Arithmetic.of(encoded, members) if embeds else None,
        hidden=hidden,
        activations=listed[: len(hidden)],
        dropout=2 * dropout if smooth and params.dropout == "auto" else dropout,
        input_dropout=dropout if task.drops_inputs and embeds else 0,
        outputs=task.width,
        prior=[0] * task.width if kind == "plain" else task.prior(encoded.trained_on).tolist(),
        initializer=params.initializer,
        bias_initializer=params.bias_initializer,
    )


def _train_config(kind: str, rows: int, encoded: Encoded, own: Params) -> TrainConfig:
    params, effort = own.train, EFFORTS[own.model.effort]
    most = 256 if rows < 20_000 or kind == "convolution" else 512 if rows < 200_000 else 1024
    pace = 600 if kind == "convolution" else 2700  # steps grow as the root of the rows
    auto = {
        "batch_size": 8 * math.ceil(rows / math.ceil(rows / most) / 8),  # no batch is very short
        "epochs": max(2, round(effort.epochs * min(100, pace / math.sqrt(rows)))),
        **_regularisation(kind, rows, bool(encoded.schema.labels), params),
    }
    values: dict[str, Any] = {k: auto.get(k, v) if v == "auto" else v for k, v in params}
    batch = values["batch_size"]
    values["batch_size"] = rows if batch == "all" else min(batch, rows)

    if kind not in get_args(NetworkKind):
        values["sparsity"] = 0  # a user's model has no known first layer to shrink
    if params.patience == "auto":
        values["patience"] = max(3, round(0.3 * values["epochs"])) if encoded.validated else None
    elif params.patience and not encoded.validated:
        raise UserError("train.patience needs validation, but split.folds is 1. Set it to null.")
    return TrainConfig(**values)


def _regularisation(kind: str, rows: int, classes: bool, params: TrainParams) -> dict[str, float]:
    """These are set against steps of unit size, and would swamp the small steps of plain SGD."""
    if params.optimizer == "sgd":
        return {"weight_decay": 0, "sparsity": 0}
    if kind == "additive":  # its weights are its curves, which more rows pin down without help
        return {"weight_decay": 0.02, "sparsity": min(0.15, 300 / rows)}
    if kind not in ("bins", "periodic"):
        return {"weight_decay": 0.15, "sparsity": 0}
    decay = round(min(0.5, max(0.15, 5000 / rows)), 2) if classes else 0.15
    return {"weight_decay": decay, "sparsity": 0.05}


def _require_room(plans: list[Plan], encoded: Encoded) -> None:
    """Weights are held about eight times over: their mean, best, gradients and momenta."""
    floats = sum(
        plan.model.members * (inputs + 1) * (8 * outputs + 3 * plan.train.batch_size)
        for plan in plans
        for inputs, outputs in plan.kernels
    )
    floats += 8 * len(plans) * len(encoded.originals) * plans[0].model.outputs
    size = 4 * floats + sum(part.nbytes for part in encoded.inputs)
    require_memory(size, "Training", "Make model.hidden or train.batch_size smaller.")


def bin_edges(values: np.ndarray, count: int) -> np.ndarray:
    """At most `count` bins of about equal rows. One dominant value takes no more than one."""
    edges, rows = np.unique(values, return_counts=True)
    if len(edges) > count + 1:
        shares = np.cumsum(np.minimum(rows, len(values) / count))
        edges = edges[np.searchsorted(shares, np.linspace(0, shares[-1], count + 1))]
    return edges[np.diff(edges, prepend=-np.inf) > NARROWEST]


def bin_centres(values: np.ndarray, edges: list[np.ndarray]) -> list[float]:
    """The mean of each bin's piecewise-linear encoding over `values` [rows, numbers]."""
    sample = values[:: 1 + len(values) // CENTRE_ROWS]
    filled = (((sample[:, [i]] - e[:-1]) / np.diff(e)).clip(0, 1) for i, e in enumerate(edges))
    return [centre for each in filled for centre in each.mean(axis=0).tolist()]
