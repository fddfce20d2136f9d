"""Where runs go: the project's own store, or the server that MLFLOW_TRACKING_URI names."""

import os
import re
import sqlite3
from collections.abc import Iterator
from contextlib import closing, contextmanager
from functools import cache
from pathlib import Path
from urllib.parse import urlsplit

import mlflow
import requests
from filelock import FileLock
from mlflow import MlflowClient, MlflowException
from mlflow.store.tracking.sqlalchemy_store import SqlAlchemyStore

from foldwise import paths
from foldwise.errors import UserError

SERVER = os.environ.get("MLFLOW_TRACKING_URI")  # read now: MLflow sets it when a store is chosen
SERVER_TIMEOUT = 3
# MLflow stores each of these as an absolute path.
LOCATIONS = (
    ("experiments", "artifact_location"),
    ("runs", "artifact_uri"),
    ("logged_models", "artifact_location"),
    ("model_versions", "storage_location"),
    ("model_versions", "source"),
)


@contextmanager
def open_store() -> Iterator[MlflowClient]:
    try:
        yield _client()
    except MlflowException as error:
        cause = error.message.partition("[SQL")[0].strip().rpartition("\n")[2]
        raise UserError(f"MLflow's store failed: {cause}. Mend that and run this again.") from None


def experiment_id(client: MlflowClient, name: str) -> str:
    """The experiment called `name`, made or brought back if need be."""
    with locked():
        experiment = client.get_experiment_by_name(name)
        if experiment is None:
            folder = paths.project_root() / paths.ARTIFACTS / plain_name(name)
            return client.create_experiment(name, None if SERVER else str(folder))
        if experiment.lifecycle_stage == "deleted":
            client.restore_experiment(experiment.experiment_id)
        return experiment.experiment_id


def plain_name(name: str) -> str:
    """`name` as a folder or a registered model can have it."""
    return re.sub(r"[^\w-]+", "_", name)


@cache
def locked() -> FileLock:
    """Held while making what must be made once, though several experiments start together."""
    return FileLock(paths.project_root() / f"{paths.DATABASE}.lock")


@cache
def _client() -> MlflowClient:
    if SERVER:
        _require_answer(SERVER)
        return MlflowClient()
    database = paths.project_root() / paths.DATABASE
    with locked():
        if not database.exists():
            _create(database)
        _follow_move(database)
    mlflow.set_tracking_uri(f"sqlite:///{database.as_posix()}")
    return MlflowClient()


def _create(database: Path) -> None:
    """Under another name, as a database that is cut off halfway can never be opened."""
    with paths.replacing(database) as scratch:
        artifacts = str(database.parent / paths.ARTIFACTS)
        SqlAlchemyStore(f"sqlite:///{scratch.as_posix()}", artifacts).engine.dispose()


def _follow_move(database: Path) -> None:
    """If the project was moved or copied, point its runs at the artifacts that came with it."""
    with closing(sqlite3.connect(database, timeout=30)) as connection, connection:
        query = "SELECT artifact_location FROM experiments WHERE experiment_id = 0"
        old = connection.execute(query).fetchone()[0].removesuffix("0")
        new = f"{database.parent / paths.ARTIFACTS}/"
        if old == new or not old.endswith(f"{paths.ARTIFACTS}/"):
            return
        for table, column in LOCATIONS:
            connection.execute(
                f"UPDATE {table} SET {column} = :new || substr({column}, length(:old) + 1) "
                f"WHERE substr({column}, 1, length(:old)) = :old",
                {"old": old, "new": new},
            )


def _require_answer(uri: str) -> None:
    address = urlsplit(uri)
    if address.scheme not in ("http", "https"):
        return
    try:
        requests.get(f"{uri.rstrip('/')}/health", timeout=SERVER_TIMEOUT)
    except requests.exceptions.SSLError:
        return  # it answered; which certificates to trust is set in MLflow
    except requests.RequestException:
        raise UserError(
            f"The MLflow server at {address.netloc.rpartition('@')[2]} does not answer. Start it, "
            "or unset MLFLOW_TRACKING_URI to keep runs in this project."
        ) from None
