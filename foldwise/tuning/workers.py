"""Where trials run: threads of this process, or the workers of a Dask cluster."""

import os
import warnings
from collections.abc import Callable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import dataclass

from foldwise.errors import UserError
from foldwise.features.encoded import Encoded
from foldwise.params.file import Params
from foldwise.training.checkpoint import code_digest
from foldwise.tuning.trial import Result, run_trial

CONNECT_SECONDS = 10
WORKER_SECONDS = 60


@dataclass(frozen=True)
class Workers:
    submit: Callable[[Params, list[float]], Future[Result]]
    count: Callable[[], int]  # how many trials can run at once just now


@contextmanager
def local_workers(encoded: Encoded) -> Iterator[Workers]:
    count = max(2, (os.cpu_count() or 1) // 2)  # a trial keeps up to three cores busy, but unevenly
    pool, code = ThreadPoolExecutor(count), code_digest()
    try:
        yield Workers(
            lambda params, bars: pool.submit(run_trial, encoded, code, params, bars), lambda: count
        )
    finally:
        pool.shutdown(wait=False, cancel_futures=True)


@contextmanager
def dask_workers(encoded: Encoded, address: str) -> Iterator[Workers]:
    """If a worker dies, Dask gives its trial to another, and the result still arrives once."""
    try:
        from distributed import Client
    except ImportError:
        raise UserError(
            '--scheduler needs an optional extra. In the foldwise checkout: pip install ".[dask]"'
        ) from None
    try:
        client = Client(address, timeout=CONNECT_SECONDS)
        client.wait_for_workers(1, WORKER_SECONDS)
    except (OSError, ValueError) as error:
        raise UserError(
            f"No Dask scheduler with a worker was found at {address}: {error}"
        ) from None
    with client, warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Sending large graph")
        # As a task, the data stays with the scheduler. Scattered, it would die with its worker.
        data = client.submit(_same, encoded, pure=False)
        pool, code = client.get_executor(pure=False), code_digest()
        yield Workers(
            lambda params, bars: pool.submit(run_trial, data, code, params, bars),
            lambda: max(1, len(client.nthreads())),
        )


def _same(encoded: Encoded) -> Encoded:
    return encoded
