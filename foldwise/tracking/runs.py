"""A run's life: how it is named, what it logs, and that it never stays running."""

import getpass
import hashlib
import json
import os
import socket
import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

import psutil
from mlflow import MlflowClient, MlflowException, entities
from mlflow.entities import DatasetInput, InputTag, Metric, Param, Run, ViewType
from PIL import Image

from foldwise import paths
from foldwise.data.schema import Source
from foldwise.display import plain_name
from foldwise.environment import file_digest, git
from foldwise.errors import UserError
from foldwise.evaluation import KEY_METRICS
from foldwise.params import Params, as_yaml
from foldwise.storage import write_text
from foldwise.tracking.models import MODEL_URI, has_files, log_model
from foldwise.tracking.store import NAME, Store
from foldwise.training import REFITTED, Training

# Tags
WRITTEN = "foldwise.params"  # the parameters as written, with `auto` still `auto`
DIGEST = "foldwise.data_digest"
FINGERPRINT = "foldwise.training"  # the fingerprint that ties data/train to its run
EVALUATED = "foldwise.evaluated"
SEARCH = "foldwise.search"
WATCHED = "foldwise.watched"
HOST = "foldwise.host"
PROCESS = "foldwise.process"
PARENT = "mlflow.parentRunId"
NOTE = "mlflow.note.content"
WHOLE = f"tags.`{FINGERPRINT}` LIKE '%'"  # a filter for the runs that hold a model
DELETED = "its run was deleted from MLflow. To log it anew: dvc repro --force --single-item train"
LONGEST_NAME = 80
LONGEST_VALUE = 300  # of a parameter; MLflow takes 8,000 characters for all of them in a tag
MOST_CURVE_POINTS = 1000
VIEW = "foldwise"
# Without `workflowType`, the UI opens on its pages for language models.
VIEW_ADDRESS = "/#/experiments/{}/runs?workflowType=machine_learning&viewStateShareKey=" + VIEW
VIEW_TAG = f"mlflow.sharedViewState.{VIEW}"


def start_run(store: Store, source: Source, written: Mapping, name: str = "", **tags: str) -> str:
    """A new run in the data's experiment. Do its work inside `working_on`."""
    client, experiment = store.client, store.experiment_id(source.name)
    end_dead_runs(client, [experiment])
    written = {key: _shortened(value) for key, value in written.items()}
    tags |= {WRITTEN: json.dumps(written), DIGEST: source.digest, "mlflow.user": getpass.getuser()}
    with suppress(UserError, FileNotFoundError):  # foldwise.fit needs no repository, and no git
        tags["mlflow.source.git.commit"] = git("-C", str(store.home), "rev-parse", "HEAD").strip()
    if dvc_name := os.environ.get("DVC_EXP_NAME"):
        tags["dvc.experiment"] = dvc_name
    name = name or _name(client, experiment, written, source.digest)
    return client.create_run(experiment, run_name=name, tags=tags | _owner()).info.run_id


@contextmanager
def working_on(client: MlflowClient, run_id: str) -> Iterator[None]:
    """Mark the run as running while the block is, and then as it ended."""
    for key, value in _owner().items():
        client.set_tag(run_id, key, value)
    client.update_run(run_id, "RUNNING")
    try:
        yield
    except BaseException as error:
        interrupted = isinstance(error, KeyboardInterrupt)
        with suppress(Exception):  # a store that is full or gone must not hide the first cause
            client.set_terminated(run_id, "KILLED" if interrupted else "FAILED")
            client.set_tag(run_id, NOTE, str(error)[:1000] or "Interrupted.")
        raise
    client.set_terminated(run_id)


def end_dead_runs(client: MlflowClient, experiments: list[str]) -> None:
    """A process that is killed outright cannot end its run, so the next one does."""
    for run in client.search_runs(experiments, "attributes.status = 'RUNNING'"):
        tags = run.data.tags
        if tags.get(HOST) == socket.gethostname() and not _alive(tags[PROCESS]):
            client.set_terminated(run.info.run_id, "KILLED")


def _shortened(value: Any) -> Any:
    """A long list keeps its start and a digest. training.json has all of it."""
    if len(text := json.dumps(value)) <= LONGEST_VALUE:
        return value
    return f"{as_yaml(value)[:40]}... {hashlib.sha256(text.encode()).hexdigest()[:6]}"


def params_of(run: Run) -> dict[str, Any]:
    """A parameter that is newer than the run has its default."""
    return Params().of_training() | json.loads(run.data.tags[WRITTEN])


def _name(client: MlflowClient, experiment: str, written: Mapping[str, Any], digest: str) -> str:
    """How the run differs from the first of its experiment."""
    first = client.search_runs([experiment], WHOLE, max_results=1, order_by=["start_time ASC"])
    if not first:
        return "start"
    before, keys = params_of(first[0]), [name.partition(".")[2] for name in written]
    differences = [
        f"{key if keys.count(key) == 1 else name}={as_yaml(value)}"
        for key, (name, value) in zip(keys, written.items(), strict=True)
        if before.get(name) != value
    ]
    if digest != first[0].data.tags[DIGEST]:
        differences.append(f"data {digest[:6]}")
    name = ", ".join(differences) or "start again"
    return name if len(name) <= LONGEST_NAME else name[: LONGEST_NAME - 3] + "..."


def _owner() -> dict[str, str]:
    return {HOST: socket.gethostname(), PROCESS: f"{os.getpid()} {psutil.Process().create_time()}"}


def _alive(process: str) -> bool:
    pid, started = process.split()
    try:
        found = psutil.Process(int(pid))
        same = abs(found.create_time() - float(started)) < 2  # ids are used again
        return same and found.status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False


def log_training(store: Store, run_id: str, folder: Path) -> None:
    """Log what Trained wrote to `folder`. The fingerprint goes last: it marks a whole run."""
    client, training = store.client, Training.read(folder / paths.TRAINING.name)
    metrics, source = [], training.source
    for curve in training.curves:
        for name, values in curve.values.items():
            epochs = range(0, len(values), 1 + len(values) // MOST_CURVE_POINTS)
            key = f"curves/{name}/{curve.network}"
            metrics += [Metric(key, values[epoch], _now(), epoch + 1) for epoch in epochs]
    client.log_batch(run_id, metrics, _params(training.resolved))
    data = entities.Dataset(source.name, source.digest, "local", json.dumps({"uri": source.path}))
    inputs = [DatasetInput(data, [InputTag("mlflow.data.context", "training")])]
    try:
        client.log_inputs(run_id, inputs)
    except MlflowException:  # another run added the same data between MLflow's look and its insert
        client.log_inputs(run_id, inputs)
    if training.refit:
        client.set_tag(run_id, NOTE, REFITTED)
    model_id = _log_files(client, run_id, folder)
    client.log_batch(run_id, _metrics({"cv": training.cv_metrics}, model_id))
    client.set_tag(run_id, FINGERPRINT, training.fingerprint)
    write_text(_receipt(store, training), "")


def _log_files(client: MlflowClient, run_id: str, folder: Path) -> str:
    """Returns the logged model's id."""
    training = Training.read(folder / paths.TRAINING.name)
    client.log_text(run_id, training.summary, "model_summary.txt")
    for path in (paths.TRAINING, paths.OUT_OF_FOLD, paths.SEEN):
        if (folder / path.name).exists():
            client.log_artifact(run_id, str(folder / path.name))
    if training.refit:
        client.log_artifacts(run_id, str(folder / paths.SCORED_MODEL.name), paths.SCORED_MODEL.name)
    return log_model(client, run_id, folder / paths.MODEL.name)


def _receipt(store: Store, training: Training) -> Path:
    """A file that outlasts the run, so that one that was purged is not taken for never logged."""
    key = f"{store.server} {store.name or training.source.name} {training.fingerprint}"
    return store.home / paths.LOGGED / hashlib.sha256(key.encode()).hexdigest()[:16]


def log_evaluation(client: MlflowClient, run_id: str, reports: Path) -> None:
    held = client.get_run(run_id).data.metrics
    metrics = _metrics(json.loads((reports / paths.METRICS.name).read_bytes()))
    client.log_batch(run_id, [each for each in metrics if held.get(each.key) != each.value])
    for page in (paths.RUN_REPORT, paths.DATA_REPORT):
        client.log_artifact(run_id, str(reports / page.name))
    plots = reports / paths.PLOTS.name
    client.log_artifacts(run_id, str(plots), "plots")
    run, images = client.get_run(run_id), sorted(plots.glob("images/*.png"))
    if EVALUATED not in run.data.tags:
        for path in images:  # these line up across runs in the UI
            client.log_image(run_id, Image.open(path), key=path.stem, step=0, synchronous=True)
    _save_view(client, run, [p.stem for p in images])
    client.set_tag(run_id, EVALUATED, "true")


def _metrics(parts: Mapping[str, Mapping[str, float]], model: str | None = None) -> list[Metric]:
    """From scores as metrics.json has them. They show on the page of the logged `model` too."""
    named = {f"{part}/{name}": v for part, scores in parts.items() for name, v in scores.items()}
    return [Metric(name, value, _now(), 0, model) for name, value in named.items()]


def _params(values: Mapping[str, Any]) -> list[Param]:
    return [Param(name, as_yaml(_shortened(value))) for name, value in values.items()]


def _now() -> int:
    return int(time.time() * 1000)


def run_of(store: Store, folder: Path, anew: bool = False) -> str | None:
    """The run of the training in `folder`, which is logged now if this store never had it.

    DVC can bring data/train back from its cache or a remote without running train. If the user has
    deleted the run, it is None, unless it is to be logged `anew`.
    """
    client, training = store.client, Training.read(folder / paths.TRAINING.name)
    name = store.name or training.source.name
    own = f"tags.`{FINGERPRINT}` = '{training.fingerprint}'"
    with store.lock:
        found = store.experiment(name)
        if found and (runs := client.search_runs([found.experiment_id], own)):
            run = min(runs, key=lambda run: EVALUATED in run.data.tags)
            _restore_files(client, run, folder)
            if not (receipt := _receipt(store, training)).exists():
                write_text(receipt, "")
            return run.info.run_id
        named = [e for e in store.experiments(ViewType.ALL) if name in (e.name, e.tags.get(NAME))]
        deleted = any(client.search_runs([e.experiment_id], own, ViewType.ALL) for e in named)
        if not anew and (deleted or _receipt(store, training).exists()):
            return None
        run_id = start_run(store, training.source, training.written)
        with working_on(client, run_id):
            log_training(store, run_id, folder)
        return run_id


def _restore_files(client: MlflowClient, run: Run, folder: Path) -> None:
    """If they are gone. The reports then follow as those of a new run would."""
    run_id, tags = run.info.run_id, run.data.tags
    if not client.list_artifacts(run_id) or not has_files(tags[MODEL_URI]):
        _log_files(client, run_id, folder)
        if EVALUATED in tags:
            client.delete_tag(run_id, EVALUATED)


def reported(fingerprint: str, reports: Path) -> str:
    """Ties the reports to a training. A later validate may replace one of them."""
    pages = (paths.RUN_REPORT, paths.DATA_REPORT, paths.METRICS)
    return " ".join([fingerprint, *(str(file_digest(reports / page.name)) for page in pages)])


def catch_up(store: Store) -> str | None:
    """Make sure that the store holds the results that lie in the project. Gives their run."""
    client, project = store.client, store.project
    found = run_of(store, project / paths.TRAIN) if (project / paths.TRAINING).exists() else None
    if not found:
        return None
    tags = client.get_run(found).data.tags
    reports, stamp = project / paths.REPORTS, project / paths.REPORTED
    pending = EVALUATED not in tags and stamp.exists()
    if pending and stamp.read_text() == reported(tags[FINGERPRINT], reports):
        with working_on(client, found):
            log_evaluation(client, found, reports)
    return found


@contextmanager
def search_run(store: Store, source: Source, written: Mapping, search: str) -> Iterator[Callable]:
    """Yield a function that logs a trial, unless it is logged already.

    A resumed search goes on in the run that it had. A trial is logged once it has ended, so a
    worker that dies leaves no run behind.
    """
    client, experiment = store.client, store.experiment_id(source.name)
    if earlier := client.search_runs([experiment], f"tags.`{SEARCH}` = '{search}'"):
        parent = earlier[0].info.run_id
    else:
        parent = start_run(store, source, written, "tune", **{SEARCH: search})
    logged = set()
    for child in client.search_runs([experiment], f"tags.`{PARENT}` = '{parent}'"):
        if child.info.status in ("FINISHED", "FAILED"):
            logged.add(child.info.run_name)
        else:
            client.delete_run(child.info.run_id)  # cut off while it was being logged

    def log(number: int, changes: Mapping, metrics: Mapping, error: str | None) -> None:
        if (name := f"trial {number}" + ("" if metrics or error else ", pruned")) not in logged:
            params, tags = {**written, **changes}, {NOTE: error} if error else {}
            run_id = start_run(store, source, params, name, **{PARENT: parent}, **tags)
            client.log_batch(run_id, _metrics({"cv": metrics}), _params(params))
            client.set_terminated(run_id, "FAILED" if error else "FINISHED")

    with working_on(client, parent):
        yield log


def log_watch(
    store: Store, experiment: str, run: Run, file: Path, metrics: Mapping[str, float], text: str
) -> None:
    """Each file is a run under "watch", and a step of its charts. None is logged twice."""
    client = store.client
    key, own = f"{run.info.run_id} {file_digest(file) or file}", {"mlflow.user": getpass.getuser()}
    with store.lock:
        if client.search_runs([experiment], f"tags.`{WATCHED}` = '{plain_name(key)}'"):
            return
        parents = client.search_runs([experiment], f"tags.`{WATCHED}` = 'all'")
        if not parents:
            parents.append(client.create_run(experiment, None, own | {WATCHED: "all"}, "watch"))
        parent, scores = parents[0].info.run_id, _metrics({"watch": metrics})
        step = 1 + len(client.get_metric_history(parent, "watch/rows"))
        tags = own | {PARENT: parent, NOTE: text[:4000].replace("\n", "\n\n")}
        child = client.create_run(experiment, None, tags, file.name[:LONGEST_NAME]).info.run_id
        client.log_batch(child, scores, _params({"model": run.info.run_id}))
        client.log_batch(parent, [Metric(each.key, each.value, _now(), step) for each in scores])
        client.set_tag(child, WATCHED, plain_name(key))
        for run_id in (child, parent):
            client.set_terminated(run_id)


def _save_view(client: MlflowClient, run: Run, images: list[str]) -> None:
    """Scores as columns, and pictures side by side. MLflow's own view shows neither."""
    shown = [name for name in run.data.metrics if name.partition("/")[2] in KEY_METRICS]
    pictures = [
        {"type": "IMAGE", "imageKeys": [key], "step": 0, "showRunParams": False, "uuid": key}
        | {"metricSectionId": "pictures", "deleted": False, "isGenerated": True}
        for key in images
    ]
    section = {"uuid": "pictures", "name": "Pictures", "display": True, "isReordered": True}
    state = {
        "selectedColumns": [f"metrics.`{name}`" for name in sorted(shown)],
        "compareRunCharts": pictures,
        "compareRunSections": [section | {"columns": 1, "cardHeight": 500}],
        "isAccordionReordered": True,
    }
    view = {"name": VIEW, "createdAt": 0, "state": json.dumps(state)}
    client.set_experiment_tag(run.info.experiment_id, VIEW_TAG, json.dumps(view))
