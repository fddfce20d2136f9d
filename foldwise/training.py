"""What a training leaves: the model, its out-of-fold predictions, and its record."""

import hashlib
import json
import sys
import threading
import time
from collections import Counter
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

from foldwise import paths
from foldwise.data.schema import Source
from foldwise.display import plain_name
from foldwise.ensemble.blend import Curve
from foldwise.environment import library_digest
from foldwise.features.columns import Category
from foldwise.features.encoder import Encoded
from foldwise.model import Model
from foldwise.nn.network import KerasConfig, Plan, TrainConfig
from foldwise.params import Params, as_yaml
from foldwise.rows import Scored
from foldwise.storage import Record
from foldwise.tasks import Task

BAR = "Training {percentage:3.0f}%|{bar:30}| {remaining} left{postfix}"
PROGRESS_LINES = 4


class Training(Record):
    """It holds no time and no run id, so the same training always writes the same bytes."""

    fingerprint: str  # of the data, parameters and model; MLflow's run is found by it
    source: Source
    task: Task
    written: dict[str, Any]  # the parameters as in params.yaml, and the digests of the user's code
    resolved: dict[str, Any]  # the same, with each `auto` as the value it became
    curves: list[Curve]
    cv_metrics: dict[str, float]
    summary: str

    @property
    def card(self) -> dict[str, str]:
        """The facts that a report lists."""
        return {
            "Data": self.source.path,
            "Data digest": self.source.digest,
            "Training fingerprint": self.fingerprint,
            **{key: as_yaml(v) for key, v in self.resolved.items() if v not in (None, [], {})},
        }


@dataclass(frozen=True)
class Trained:
    model: Model
    record: Training
    cv: Scored | None  # None where no rows were kept for validation

    def summary(self) -> list[str]:
        return [
            f"{c.network} network: kept epoch {c.kept_epoch} of {len(c.values['train_loss'])}, "
            f"weight {c.weight:.2f}"
            if c.values
            else f"{c.network}: weight {c.weight:.2f}"
            for c in self.record.curves
        ]

    def write(self, folder: Path) -> None:
        self.model.write(folder / paths.MODEL.name)
        if self.cv:
            self.cv.write(folder / paths.OUT_OF_FOLD.name)
        self.record.write(folder / paths.TRAINING.name)

    @classmethod
    def read(cls, folder: Path) -> Self:
        record = Training.read(folder / paths.TRAINING.name)
        cv = Scored.read(folder / paths.OUT_OF_FOLD.name) if record.cv_metrics else None
        return cls(Model.read(folder / paths.MODEL.name), record, cv)


def written_params(encoded: Encoded, params: Params, plans: list[Plan]) -> dict[str, Any]:
    """All that the user has chosen for a training: its parameters, and their own code."""
    networks = [plan.model.function for plan in plans if isinstance(plan.model, KerasConfig)]
    functions = [*filter(None, [encoded.schema.derive]), *networks]
    digests = {f"code.{plain_name(Path(f.files[0][0]).stem)}.py": f.digest for f in functions}
    return params.of_training() | digests


def record_of(
    model: Model,
    cv: Scored | None,
    curves: list[Curve],
    encoded: Encoded,
    params: Params,
    plans: list[Plan],
) -> Training:
    written, ensemble = written_params(encoded, params, plans), model.learners
    facts = [encoded.source.digest, written, library_digest(), ensemble.config.model_dump_json()]
    fingerprint = hashlib.sha256(json.dumps(facts).encode())
    for array in (array for weights in ensemble.weights.values() for array in weights.values()):
        fingerprint.update(array.tobytes())
    became = _became(encoded, plans) | model.task.resolved
    return Training(
        fingerprint=fingerprint.hexdigest()[:32],
        source=encoded.source,
        task=model.task,
        written=written,
        resolved=written | {key: v for key, v in became.items() if written[key] == "auto"},
        curves=curves,
        cv_metrics=model.task.metrics(cv.y, cv.predictions) if cv else {},
        summary=ensemble.summary(plans[0].model.members),
    )


def _became(encoded: Encoded, plans: list[Plan]) -> dict[str, Any]:
    """What `auto` means for each key that can have it, or "unused"."""
    schema, encoders = encoded.schema.given, encoded.encoder.columns
    methods = Counter(each.kind for each in encoders if isinstance(each, Category))
    marks = {column.decimal for column in schema.inputs if column.kind == "number"}
    orders = {column.day_first for column in schema.inputs if column.kind == "date"} - {None}
    dates = sorted("day_first" if day_first else "month_first" for day_first in orders)

    def per_network(part: str, key: str) -> Any:
        values = {p.model.name: getattr(getattr(p, part), key, "unused") for p in plans}
        return values[plans[0].model.name] if len(set(values.values())) == 1 else values

    return {
        "data.encoding": encoded.source.encoding or "unused",
        "data.header": schema.header,
        "data.decimal": " and ".join(sorted(marks)) or "unused",
        "data.dates": " and ".join(dates) or "unused",
        "encode.numbers": encoded.encoder.scaler.scaling,
        "encode.categories": dict(methods) or "unused",
        "model.networks": [plan.model.name for plan in plans],
        **{f"model.{key}": per_network("model", key) for key in ("hidden", "dropout")},
        **{f"train.{key}": per_network("train", key) for key in TrainConfig.model_fields},
    }


class Progress:
    """An observer of training: a bar in a terminal, and a few plain lines anywhere else."""

    def __init__(self, networks: int) -> None:
        from tqdm import tqdm

        self._networks = networks
        self._latest: dict[str, tuple[float, float]] = {}
        self._lock = threading.Lock()
        self._started, self._lines = time.monotonic(), 0
        self._bar = tqdm(
            total=1, bar_format=BAR, file=sys.stdout, disable=None, leave=False, smoothing=0
        )

    def __call__(self, network: str, done: float, loss: float) -> None:
        with self._lock:
            self._latest[network] = done, loss
            shares, losses = zip(*self._latest.values(), strict=True)
            share, best = sum(shares) / self._networks, f"best loss {min(losses):.4f}"
            if not self._bar.disable:
                self._bar.set_postfix_str(best, refresh=False)
                self._bar.update(share - self._bar.n)
            elif int(share * PROGRESS_LINES) > self._lines:
                self._lines = int(share * PROGRESS_LINES)
                seconds = time.monotonic() - self._started
                print(f"Training {share:4.0%} after {seconds:.0f} s, {best}", flush=True)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._bar.close()
