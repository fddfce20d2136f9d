"""Where runs go: the project's own store, or the server that MLFLOW_TRACKING_URI names.

MLflow has no public way to make a database with a given folder for artifacts, or to follow a moved
one. So `_create` and `_follow_move` use its store class and its tables.
"""

import logging
import os
import shutil
import sqlite3
from collections.abc import Callable, Iterator
from contextlib import ExitStack, closing, contextmanager
from dataclasses import dataclass
from functools import partial
from itertools import chain, count
from pathlib import Path
from typing import Any
from urllib.parse import quote, urlsplit

import mlflow
import requests
from filelock import FileLock
from mlflow import MlflowClient, MlflowException
from mlflow.entities import Experiment, ViewType
from mlflow.store.tracking.sqlalchemy_store import SqlAlchemyStore

from foldwise import paths
from foldwise.display import plain_name
from foldwise.environment import library_settings
from foldwise.errors import UserError
from foldwise.params import project_name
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
NAME = "foldwise.name"  # a tag that an experiment or a registered model keeps when it is renamed
TAKEN = "RESOURCE_ALREADY_EXISTS"


@dataclass(frozen=True)
class Store:
    client: MlflowClient
    project: Path  # whose data/train and reports/ are meant
    home: Path  # where the database lies: the same, unless the project is DVC's temporary copy
    server: str | None
    lock: FileLock  # held while making what must be made once, though several runs start together
    name: str | None  # the project's; without one, runs go by their table's

    def experiments(self, view: int = ViewType.ACTIVE_ONLY) -> Iterator[Experiment]:
        return paged(partial(self.client.search_experiments, view))

    def experiment(self, name: str) -> Experiment | None:
        """The one that is called `name`, or was until its user renamed it."""
        found = self.client.get_experiment_by_name(name)
        if found and found.lifecycle_stage == "active":
            return found
        return next((each for each in self.experiments() if each.tags.get(NAME) == name), None)

    def experiment_id(self, table: str) -> str:
        """For new runs; made if need be. A deleted one keeps its name, so the next is numbered."""
        name, client = self.name or table, self.client
        with self.lock:
            for title in chain([name], (f"{name} ({n})" for n in count(2))):
                if found := self.experiment(name):
                    if NAME not in found.tags:
                        client.set_experiment_tag(found.experiment_id, NAME, name)
                    return found.experiment_id
                if not client.get_experiment_by_name(title):
                    folder = (self.home / paths.ARTIFACTS / plain_name(title)).as_uri()
                    with unless_taken():
                        location = None if self.server else folder
                        return client.create_experiment(title, location, {NAME: name})
        raise AssertionError


def paged(search: Callable) -> Iterator[Any]:
    """All the results of one of MLflow's searches."""
    yield from (page := search())
    while page.token:
        yield from (page := search(page_token=page.token))


@contextmanager
def unless_taken() -> Iterator[None]:
    """For making what another machine may be making just now."""
    try:
        yield
    except MlflowException as error:
        if error.error_code != TAKEN:
            raise


def address_of(database: Path) -> str:
    return f"sqlite:///{quote(database.as_posix())}"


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
                mlflow.set_tracking_uri(address_of(database))
            yield Store(MlflowClient(), project, home, server, lock, project_name(project))
        except MlflowException as error:
            cause = error.message.partition("[SQL")[0].strip().rpartition("\n")[2]
            message = f"MLflow's store failed: {cause}. Mend that and run this again."
            raise UserError(message) from None


def _create(database: Path) -> None:
    """Under another name, as a database that is cut off halfway can never be opened."""
    with replacing(database) as scratch:
        artifacts = (database.parent / paths.ARTIFACTS).as_uri()
        SqlAlchemyStore(address_of(scratch), artifacts).engine.dispose()
        shutil.rmtree(database.parent / paths.LOGGED, ignore_errors=True)


def _follow_move(database: Path) -> None:
    """If the project was moved or copied, point its runs at the artifacts that came with it."""
    with closing(sqlite3.connect(database, timeout=30)) as connection, connection:
        query = "SELECT artifact_location FROM experiments WHERE experiment_id = 0"
        old = connection.execute(query).fetchone()[0].removesuffix("0")
        new = f"{(database.parent / paths.ARTIFACTS).as_uri()}/"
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
