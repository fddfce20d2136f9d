"""Where runs go: the project's own store, or the server that MLFLOW_TRACKING_URI names."""

import logging
import os
import sqlite3
from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager
from dataclasses import dataclass
from pathlib import Path
from urllib.parse import urlsplit

import mlflow
import requests
from filelock import FileLock
from mlflow import MlflowClient, MlflowException
from mlflow.store.tracking.sqlalchemy_store import SqlAlchemyStore

from foldwise import paths
from foldwise.display import plain_name
from foldwise.environment import library_settings
from foldwise.errors import UserError
from foldwise.storage import replacing

SERVER_TIMEOUT = 3
# MLflow stores each of these as an absolute path.
LOCATIONS = (
    ("experiments", "artifact_location"),
    ("runs", "artifact_uri"),
    ("logged_models", "artifact_location"),
    ("model_versions", "storage_location"),
    ("model_versions", "source"),
)


@dataclass(frozen=True)
class Store:
    client: MlflowClient
    project: Path  # whose data/train and reports/ are meant
    home: Path  # where the database lies: the same, unless the project is DVC's temporary copy
    server: str | None
    lock: FileLock  # held while making what must be made once, though several runs start together

    def experiment_id(self, name: str) -> str:
        """The experiment called `name`, made or brought back if need be."""
        with self.lock:
            experiment = self.client.get_experiment_by_name(name)
            if experiment is None:
                folder = self.home / paths.ARTIFACTS / plain_name(name)
                return self.client.create_experiment(name, None if self.server else str(folder))
            if experiment.lifecycle_stage == "deleted":
                self.client.restore_experiment(experiment.experiment_id)
            return experiment.experiment_id


@contextmanager
def open_store(project: Path = Path()) -> Iterator[Store]:
    """MLflow's global settings are the caller's own again afterwards."""
    home, server = paths.home_of(project), os.environ.get("MLFLOW_TRACKING_URI") or None
    database, logger = home / paths.DATABASE, logging.getLogger("mlflow")
    lock = FileLock(f"{database}.lock")
    with library_settings(), ExitStack() as restore:
        restore.callback(logger.setLevel, logger.level)
        logger.setLevel(logging.CRITICAL)  # what matters is raised too, and then shown plainly
        try:
            if server:
                _require_answer(server)
            else:
                with lock:
                    if not database.exists():
                        _create(database)
                    _follow_move(database)
                # The registry looks models up by the global address, not by its client's.
                restore.callback(mlflow.set_tracking_uri, None)  # type: ignore[arg-type]
                mlflow.set_tracking_uri(f"sqlite:///{database.as_posix()}")
            yield Store(MlflowClient(), project, home, server, lock)
        except MlflowException as error:
            cause = error.message.partition("[SQL")[0].strip().rpartition("\n")[2]
            message = f"MLflow's store failed: {cause}. Mend that and run this again."
            raise UserError(message) from None


def _create(database: Path) -> None:
    """Under another name, as a database that is cut off halfway can never be opened."""
    with replacing(database) as scratch:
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
