"""A Dask cluster as a pool of workers that all have the encoded rows."""

import warnings
from collections.abc import Callable, Iterator
from concurrent.futures import Future
from contextlib import contextmanager
from typing import Any, NamedTuple

from foldwise.environment import library_digest, optional
from foldwise.errors import UserError

CONNECT_SECONDS = 10
WORKER_SECONDS = 60
DIED = "Each worker that tried it died; it may need more memory."


class Workers(NamedTuple):
    pool: Any  # an executor
    data: Any  # the encoded rows, or Dask's future of them
    capacity: Callable[[], int]  # how many jobs can run at once just now

    def submit(self, work: Callable, *arguments: Any) -> Future:
        """`work` gets the data, and then `arguments`."""
        return self.pool.submit(_checked, library_digest(), work, self.data, *arguments)


@contextmanager
def cluster(scheduler: str, data: Any) -> Iterator[Workers]:
    """If a worker dies, Dask gives its job to another, and the result still arrives once."""
    try:
        dask = optional("distributed", "dask")
        client = dask.Client(scheduler, timeout=CONNECT_SECONDS, set_as_default=False)
        client.wait_for_workers(1, WORKER_SECONDS)
    except (OSError, ValueError) as error:
        raise UserError(f"No Dask worker could be reached at {scheduler}: {error}") from None
    with client, warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Sending large graph")
        # As a task, the data stays with the scheduler. Scattered, it would die with its worker.
        sent = client.submit(lambda rows: rows, data, pure=False)
        yield Workers(client.get_executor(pure=False), sent, lambda: max(1, len(client.nthreads())))


def died(future: Future) -> bool:
    return type(future.exception()).__name__ == "KilledWorker"  # Dask is not imported here


def _checked(library: str, work: Callable, *arguments: Any) -> Any:
    if library != library_digest():
        raise UserError("A worker has other versions. Install requirements.txt there.")
    return work(*arguments)
