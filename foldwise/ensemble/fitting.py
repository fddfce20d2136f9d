"""Fit learners side by side, in threads or on a cluster, and none twice if there is a folder."""

import json
import math
import os
import threading
import time
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import CancelledError, Future, ThreadPoolExecutor, as_completed
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass, field
from functools import cache, cached_property
from hashlib import sha256
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from foldwise.cluster import DIED, cluster, died
from foldwise.ensemble.learners import ByMember
from foldwise.environment import cores, library_settings
from foldwise.errors import UserError
from foldwise.features.encoder import Encoded
from foldwise.nn.network import Fit, Observer, Plan
from foldwise.split import Member
from foldwise.storage import DAMAGE, read_arrays, write_arrays
from foldwise.tasks import Task

OWN_FILES = f"fit-{'[0-9a-f]' * 20}.*npz"  # the folder may hold the user's own too
MOST_KEPT = 60  # files in the folder; the least recently used go first
MOST_KEPT_BYTES = 2**30
FEWEST_THREADS = 3  # on two cores, three networks end sooner together than two and then one


class Job(NamedTuple):
    learner: Plan | ByMember
    task: Task
    observed: bool = True  # not under a second loss, whose values are on another scale
    deadline: float = math.inf  # by time.time(). Then a network stops, and others are given up.
    needed: bool = False  # whether it starts even after the deadline


@dataclass(frozen=True)
class Fitter:
    encoded: Encoded
    members: list[Member]
    shift: np.ndarray  # [width] how far resampling has moved the logits
    observe: Observer = lambda *_: None
    folder: Path | None = None
    scheduler: str | None = None
    networks: Sequence[Plan] = ()  # all that will be trained, which share the cores
    _stopped: threading.Event = field(default_factory=threading.Event)

    def fit(self, jobs: Sequence[Job]) -> list[Fit | None]:
        """Started in their order. None for one that the deadline left out. If one fails, all do."""
        fits = [self._kept(job) for job in jobs]
        due = [number for number, fit in enumerate(fits) if not fit]
        with self._pool(len(due)) as submit:
            futures = {submit(jobs[number]): number for number in due}
            for future in as_completed(futures):
                if died(future):
                    raise UserError(f"{jobs[futures[future]].learner.name} is not fitted. {DIED}")
                fits[futures[future]] = future.result()
        return fits

    @contextmanager
    def _pool(self, jobs: int) -> Iterator[Callable[[Job], Future]]:
        with ExitStack() as stack:
            if self.scheduler and jobs:
                workers = stack.enter_context(cluster(self.scheduler, self.encoded))
                pool = ThreadPoolExecutor(jobs)

                def work(job: Job) -> Callable:
                    return workers.submit(_fit_there, len(self.members), self.shift, job).result

            else:
                stack.enter_context(one_thread_each())
                pool, work = ThreadPoolExecutor(max(cores(), FEWEST_THREADS)), self._work
            try:
                yield lambda job: pool.submit(self._keeping, job, work(job))
            except BaseException:
                self._stopped.set()
                raise
            finally:
                pool.shutdown(wait=False, cancel_futures=True)

    def _work(self, job: Job) -> Callable[[], Fit | None]:
        """A network's graph is made now, in order, since that is how its kept program is found."""
        learner, path = job.learner, self._path(job)

        def observe(name: str, done: float, loss: float = math.inf) -> None:
            if self._stopped.is_set():
                raise CancelledError
            if job.observed:
                self.observe(name, done, loss)

        def report(done: float) -> None:
            observe(learner.name, done)
            if late():
                raise TimeoutError

        def late() -> bool:
            return time.time() > job.deadline and not job.needed

        def fit_other() -> Fit | None:
            with suppress(TimeoutError):
                assert isinstance(learner, ByMember)
                return learner.fit_members(self.encoded, self.members, job.task, self.shift, report)
            return None

        if late():
            return lambda: None
        if isinstance(learner, ByMember):
            return fit_other
        from foldwise.nn.trainer import Trainer

        trainer = Trainer(learner, self.members, job.task, self._tensors(job.task))
        checkpoint = path and path.with_suffix(".unfinished.npz")
        return lambda: None if late() else trainer.train(observe, checkpoint, job.deadline)

    @cached_property
    def _tensors(self) -> Callable[[Task], Any]:
        from foldwise.nn.trainer import Data, share_cores

        share_cores(len(self.networks) or 1, max((plan.work for plan in self.networks), default=0))
        return cache(lambda task: Data.of(self.encoded, task, self.shift))

    @cached_property
    def _digest(self) -> str:
        return self.encoded.digest(len(self.members), self.shift)

    def _path(self, job: Job) -> Path | None:
        """Named by all that decides the fit, which a threshold or a positive class does not."""
        about = (self._digest, job.learner, job.task.width, job.task.resolved["train.loss"])
        return (
            self.folder and self.folder / f"fit-{sha256(str(about).encode()).hexdigest()[:20]}.npz"
        )

    def _kept(self, job: Job) -> Fit | None:
        if self.folder and (path := self._path(job)):
            with suppress(*DAMAGE):
                arrays = read_arrays(path)
                os.utime(path)
                self.observe(job.learner.name, 1, math.inf)
                about = json.loads(str(arrays.pop("about")))
                return Fit(arrays, arrays.pop("outputs"), **about)
        return None

    def _keeping(self, job: Job, work: Callable[[], Fit | None]) -> Fit | None:
        fit = work()
        if fit and not fit.timed_out and self.folder and (path := self._path(job)):
            about = {key: getattr(fit, key) for key in ("curves", "kept_epoch", "note")}
            write_arrays(path, fit.weights | {"outputs": fit.outputs, "about": json.dumps(about)})
            path.with_suffix(".unfinished.npz").unlink(missing_ok=True)
            _tidy(self.folder)
        if job.observed:
            self.observe(job.learner.name, 1, math.inf)
        return fit


def _fit_there(encoded: Encoded, members: int, shift: np.ndarray, job: Job) -> Fit | None:
    return Fitter(encoded, encoded.members[:members], shift).fit([job])[0]


@contextmanager
def one_thread_each() -> Iterator[None]:
    """More gain little at this size, stall on a busy machine, and would change the last digits."""
    import scipy.linalg  # noqa: F401  (it has a BLAS of its own)
    from threadpoolctl import threadpool_limits

    with library_settings(), threadpool_limits(1, "blas"):
        yield


def _tidy(folder: Path) -> None:
    with suppress(FileNotFoundError):  # another training may be tidying up too
        files = sorted(folder.glob(OWN_FILES), key=os.path.getmtime, reverse=True)
        sizes = np.cumsum([file.stat().st_size for file in files])
        for number, file in enumerate(files):
            if number >= MOST_KEPT or (number and sizes[number] > MOST_KEPT_BYTES):
                file.unlink(missing_ok=True)
