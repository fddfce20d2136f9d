"""A search as one run, with a child run for each trial."""

from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from typing import Any, NamedTuple

from mlflow import MlflowClient

from foldwise.tables.dataset import Source
from foldwise.tracking.records import log_values
from foldwise.tracking.runs import NOTE, PARENT, start_run, working_on
from foldwise.tracking.store import experiment_id

SEARCH = "foldwise.search"


class Trial(NamedTuple):
    """A trial that has ended. With neither metrics nor an error, it was pruned."""

    number: int  # from 1, in the order of ending
    changes: dict[str, Any]
    metrics: dict[str, float]
    error: str | None


@contextmanager
def search_run(
    client: MlflowClient, source: Source, written: Mapping[str, Any], search: str
) -> Iterator[Callable[[Trial], None]]:
    """Yield a function that logs a trial, unless it is logged already.

    A resumed search goes on in the run that it had. A trial is logged once it has ended, so a
    worker that dies leaves no run behind.
    """
    experiment = experiment_id(client, source.name)
    if earlier := client.search_runs([experiment], f"tags.`{SEARCH}` = '{search}'"):
        parent = earlier[0].info.run_id
    else:
        parent = start_run(client, source, written, "tune", {SEARCH: search})
    logged = set()
    for child in client.search_runs([experiment], f"tags.`{PARENT}` = '{parent}'"):
        if child.info.status in ("FINISHED", "FAILED"):
            logged.add(child.info.run_name)
        else:
            client.delete_run(child.info.run_id)  # cut off while it was being logged

    def log(trial: Trial) -> None:
        name = f"trial {trial.number}" + ("" if trial.metrics or trial.error else ", pruned")
        if name in logged:
            return
        params = {**written, **trial.changes}
        tags = {PARENT: parent} | ({NOTE: trial.error} if trial.error else {})
        run_id = start_run(client, source, params, name, tags)
        log_values(client, run_id, params, {"cv": trial.metrics})
        client.set_terminated(run_id, "FAILED" if trial.error else "FINISHED")

    with working_on(client, parent):
        yield log
