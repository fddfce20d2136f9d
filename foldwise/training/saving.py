"""Write a training to data/train: the model, its out-of-fold predictions, and its account."""

import hashlib
import json
from collections import Counter
from typing import Any

from foldwise import paths
from foldwise.checks.drift import Profile
from foldwise.features.encoded import Encoded
from foldwise.network.blueprint import Regimen
from foldwise.params.file import Params
from foldwise.predictor import Model
from foldwise.scoring.task import Classification
from foldwise.tables.dataset import Source
from foldwise.training.record import Training
from foldwise.training.train import Trained


def save_training(trained: Trained, encoded: Encoded, source: Source, params: Params) -> None:
    task, cv, profile = trained.task, trained.cv, Profile.read(paths.PROFILE)
    model = Model(encoded.schema, encoded.encoder, encoded.rates, trained.ensemble, task, profile)
    model.write(paths.MODEL)
    if cv:
        cv.write(paths.OUT_OF_FOLD)

    written = params.of_training()
    fingerprint = hashlib.sha256(json.dumps([source.digest, written]).encode())
    for path in sorted(paths.MODEL.iterdir()):
        fingerprint.update(path.read_bytes())
    Training(
        fingerprint=fingerprint.hexdigest()[:32],
        source=source,
        task=task,
        written=written,
        resolved=written
        | {k: v for k, v in _became(trained, encoded, source).items() if written[k] == "auto"},
        curves=trained.curves,
        cv_metrics=task.metrics(cv.y, cv.predictions) if cv else {},
        summary="\n\n".join(network.description() for network in trained.ensemble.networks),
    ).write(paths.TRAINING)


def _became(trained: Trained, encoded: Encoded, source: Source) -> dict[str, Any]:
    """What `auto` means for each key that can have it, or "unused"."""
    schema, task, first = encoded.schema, trained.task, trained.plans[0].blueprint
    methods = Counter(category.method for category in encoded.encoder.columns.categories)
    marks = {column.decimal for column in schema.inputs if column.kind == "number"}
    orders = {column.day_first for column in schema.inputs if column.kind == "date"} - {None}
    positive = task.positive if isinstance(task, Classification) else None

    def per_network(part: str, key: str) -> Any:
        values = {p.blueprint.kind: getattr(getattr(p, part), key) for p in trained.plans}
        return values[first.kind] if len(set(values.values())) == 1 else values

    return {
        "data.task": schema.task,
        "data.encoding": source.encoding or "unused",
        "data.header": schema.header,
        "data.decimal": " and ".join(sorted(marks)) or "unused",
        "data.dates": " and ".join(sorted("day_first" if o else "month_first" for o in orders))
        or "unused",
        "encode.numbers": encoded.encoder.scaler.scaling,
        "encode.categories": dict(methods) or "unused",
        "model.networks": [plan.blueprint.kind for plan in trained.plans],
        "model.output": "softmax"
        if first.outputs > 1
        else "sigmoid"
        if schema.labels
        else "linear",
        **{f"model.{key}": per_network("blueprint", key) for key in ("hidden", "dropout")},
        **{f"train.{key}": per_network("regimen", key) for key in Regimen.model_fields},
        "decision.positive": "unused" if positive is None else schema.labels[positive],
    }
