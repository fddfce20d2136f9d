"""A search as one run, with a child run for each trial."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import Any

from mlflow import MlflowClient

from foldwise.tables.dataset import Source
from foldwise.tracking.records import log_values
from foldwise.tracking.runs import NOTE, PARENT, start_run, working_on
from foldwise.tracking.store import experiment_id

SEARCH = "foldwise.search"


@contextmanager
def search_run(
    client: MlflowClient, source: Source, written: Mapping[str, Any], search: str
) -> Iterator[str]:
    """The id of the search's run; a resumed search goes on in the run that it had."""
    experiment = experiment_id(client, source.name)
    earlier = client.search_runs([experiment], f"tags.`{SEARCH}` = '{search}'")
    run_id = (
        earlier[0].info.run_id
        if earlier
        else start_run(client, source, written, "tune", {SEARCH: search})
    )
    with working_on(client, run_id):
        yield run_id


def log_trial(
    client: MlflowClient,
    parent: str,
    source: Source,
    number: int,
    written: Mapping[str, Any],
    changes: Mapping[str, Any],
    metrics: Mapping[str, float],
    error: str | None,
) -> None:
    """A trial is logged once it has ended, so a worker that dies leaves no run behind."""
    name = f"trial {number}" + ("" if metrics or error else ", pruned")
    params = {**written, **changes}
    run_id = start_run(
        client, source, params, name, {PARENT: parent} | ({NOTE: error} if error else {})
    )
    log_values(client, run_id, params, {"cv": metrics})
    client.set_terminated(run_id, "FAILED" if error else "FINISHED")
