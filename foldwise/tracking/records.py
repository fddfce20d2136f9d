"""What a run holds: first what train leaves, then what evaluate adds."""

import json
import time
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from mlflow import MlflowClient
from mlflow.entities import Dataset, DatasetInput, InputTag, Metric, Param
from PIL import Image

from foldwise import paths
from foldwise.params.file import as_text
from foldwise.scoring.outcome import Curve
from foldwise.tables.dataset import Source
from foldwise.tracking.models import log_model
from foldwise.tracking.runs import EVALUATED, TRAINING, start_run, working_on
from foldwise.tracking.store import experiment_id, locked
from foldwise.tracking.view import save_view
from foldwise.training.record import Training

MOST_CURVE_POINTS = 1000


def log_training(client: MlflowClient, run_id: str) -> None:
    """Log data/train. Its fingerprint goes last, so a run that has one is whole."""
    training = Training.read(paths.TRAINING)
    log_values(client, run_id, training.resolved, {"cv": training.cv_metrics})
    client.log_batch(run_id, [point for curve in training.curves for point in _points(curve)])
    client.log_inputs(run_id, [_as_input(training.source)])
    client.log_text(run_id, training.summary, "model_summary.txt")
    for path in (paths.TRAINING, paths.OUT_OF_FOLD):
        if path.exists():
            client.log_artifact(run_id, str(path))
    log_model(run_id, paths.MODEL)
    client.set_tag(run_id, TRAINING, training.fingerprint)


def log_evaluation(client: MlflowClient, run_id: str) -> None:
    """Log reports/."""
    log_values(client, run_id, {}, json.loads(paths.METRICS.read_bytes()))
    for path in (paths.RUN_REPORT, paths.DATA_REPORT):
        client.log_artifact(run_id, str(path))
    client.log_artifacts(run_id, str(paths.PLOTS), "plots")
    run, images = client.get_run(run_id), sorted(paths.PLOTS.glob("images/*.png"))
    if EVALUATED not in run.data.tags:
        for path in images:  # these line up across runs in the UI
            client.log_image(run_id, Image.open(path), key=path.stem, step=0, synchronous=True)
    save_view(client, run.info.experiment_id, list(run.data.metrics), [p.stem for p in images])
    client.set_tag(run_id, EVALUATED, "true")


def log_values(
    client: MlflowClient,
    run_id: str,
    params: Mapping[str, Any],
    metrics: Mapping[str, Mapping[str, float]],
) -> None:
    """`metrics` is as in metrics.json. Those that the run holds already are not logged again."""
    held = client.get_run(run_id).data.metrics
    named = {f"{part}/{name}": v for part, values in metrics.items() for name, v in values.items()}
    client.log_batch(
        run_id,
        [Metric(name, v, _now(), 0) for name, v in named.items() if held.get(name) != v],
        [Param(name, as_text(value)) for name, value in params.items()],
    )


def current_run(client: MlflowClient) -> str:
    """The run of the model in data/train.

    DVC can bring that folder back from its cache or a remote without running train. If this store
    lacks the run, it is made again from the files.
    """
    training = Training.read(paths.TRAINING)
    with locked():
        experiment = experiment_id(client, training.source.name)
        runs = client.search_runs([experiment], f"tags.`{TRAINING}` = '{training.fingerprint}'")
        if runs:
            return min(runs, key=lambda run: EVALUATED in run.data.tags).info.run_id
        run_id = start_run(client, training.source, training.written)
        with working_on(client, run_id):
            log_training(client, run_id)
        return run_id


def catch_up(client: MlflowClient) -> None:
    """Make sure that the store holds the results that lie in the project, if any do."""
    if not paths.TRAINING.exists():
        return
    run_id = current_run(client)
    reported = all(map(Path.exists, (paths.RUN_REPORT, paths.DATA_REPORT, paths.METRICS)))
    fingerprint = Training.read(paths.TRAINING).fingerprint
    pending = reported and EVALUATED not in client.get_run(run_id).data.tags
    if pending and fingerprint in paths.RUN_REPORT.read_text(encoding="utf-8"):
        with working_on(client, run_id):
            log_evaluation(client, run_id)


def _points(curve: Curve) -> list[Metric]:
    return [
        Metric(f"curves/{name}/{curve.network}", values[epoch], _now(), epoch + 1)
        for name, values in curve.values.items()
        for epoch in range(0, len(values), 1 + len(values) // MOST_CURVE_POINTS)
    ]


def _as_input(source: Source) -> DatasetInput:
    dataset = Dataset(source.name, source.digest[:32], "local", json.dumps({"uri": source.path}))
    return DatasetInput(dataset, [InputTag("mlflow.data.context", "training")])


def _now() -> int:
    return int(time.time() * 1000)
