"""A run's life: it is started under a telling name, and it never stays "running"."""

import getpass
import json
import os
import signal
import socket
import subprocess
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from typing import Any

import psutil
from mlflow import MlflowClient
from mlflow.entities import Run

from foldwise import paths
from foldwise.params.file import as_text
from foldwise.tables.dataset import Source
from foldwise.tracking.store import experiment_id

# Tags
WRITTEN = "foldwise.params"  # the parameters as written, with `auto` still `auto`
DIGEST = "foldwise.data_digest"
TRAINING = "foldwise.training"  # the fingerprint that ties data/train to its run
EVALUATED = "foldwise.evaluated"
HOST = "foldwise.host"
PROCESS = "foldwise.process"
PARENT = "mlflow.parentRunId"
NOTE = "mlflow.note.content"

WHOLE = f"tags.`{TRAINING}` LIKE '%'"  # a filter for the runs that hold a model
LONGEST_NAME = 80


def start_run(
    client: MlflowClient,
    source: Source,
    written: Mapping[str, Any],
    name: str | None = None,
    tags: Mapping[str, str] | None = None,
) -> str:
    """A new run in the data's experiment. Do its work inside `working_on`."""
    experiment = experiment_id(client, source.name)
    end_dead_runs(client, [experiment])
    facts = {WRITTEN: json.dumps(written), DIGEST: source.digest, "mlflow.user": getpass.getuser()}
    if commit := _git_commit():
        facts["mlflow.source.git.commit"] = commit
    if dvc_name := os.environ.get("DVC_EXP_NAME"):
        facts["dvc.experiment"] = dvc_name
    name = name or _name(client, experiment, written, source.digest)
    return client.create_run(
        experiment, run_name=name, tags=facts | _owner() | dict(tags or {})
    ).info.run_id


@contextmanager
def working_on(client: MlflowClient, run_id: str) -> Iterator[None]:
    """Mark the run as running while the block is, and then as it ended."""
    for key, value in _owner().items():
        client.set_tag(run_id, key, value)
    client.update_run(run_id, "RUNNING")
    signal.signal(signal.SIGTERM, signal.default_int_handler)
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


def written_params(run: Run) -> dict[str, Any]:
    return json.loads(run.data.tags[WRITTEN])


def changes(before: Mapping[str, Any], after: Mapping[str, Any]) -> list[str]:
    """`learning_rate=0.01` for each parameter that differs."""
    keys = [name.partition(".")[2] for name in after]
    return [
        f"{key if keys.count(key) == 1 else name}={as_text(value)}"
        for key, (name, value) in zip(keys, after.items(), strict=True)
        if before.get(name, value) != value
    ]


def _name(client: MlflowClient, experiment: str, written: Mapping[str, Any], digest: str) -> str:
    """How the run differs from the first of its experiment."""
    first = client.search_runs([experiment], WHOLE, max_results=1, order_by=["start_time ASC"])
    if not first:
        return "start"
    differences = changes(written_params(first[0]), written)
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


def _git_commit() -> str:
    command = ["git", "rev-parse", "--verify", "--quiet", "HEAD"]
    done = subprocess.run(command, cwd=paths.project_root(), capture_output=True, text=True)
    return done.stdout.strip()
