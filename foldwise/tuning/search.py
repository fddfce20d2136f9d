"""Keep the workers busy with trials until the budget is spent."""

import math
import time
from collections.abc import Callable
from concurrent.futures import FIRST_COMPLETED, Future, wait
from dataclasses import dataclass

import optuna

from foldwise.errors import UserError
from foldwise.params.file import Params
from foldwise.tracking.searches import Trial
from foldwise.tuning.study import Study, changes_of
from foldwise.tuning.trial import Result
from foldwise.tuning.workers import Workers

DEFAULT_TRIALS = 30


@dataclass(frozen=True)
class Budget:
    trials: int | None = None
    minutes: float | None = None

    def __post_init__(self) -> None:
        for name, value in vars(self).items():
            if value is not None and not value > 0:
                raise UserError(f"--{name} must be above 0, not {value}.")

    def allows(self, trials: int, seconds: float) -> bool:
        most = self.trials or (math.inf if self.minutes else DEFAULT_TRIALS)
        return trials < most and seconds < 60 * (self.minutes or math.inf)


def search(
    study: Study,
    params: Params,
    workers: Workers,
    budget: Budget,
    report: Callable[[Trial], None],
) -> None:
    """`report` hears of each trial once, when it has ended."""
    running: dict[Future[Result], optuna.Trial] = {}
    done, started = len(study.done), time.monotonic()
    start_due = study.start is None

    while True:
        while start_due or (
            len(running) < workers.count()
            and budget.allows(done + len(running), time.monotonic() - started)
        ):
            trial = study.ask(start_due)
            bars = [math.inf] * len(study.bars()) if start_due else study.bars()
            running[workers.submit(params.changed(changes_of(trial)), bars)] = trial
            start_due = False
        if not running:
            return
        finished = wait(running, return_when=FIRST_COMPLETED).done
        for future in finished:
            trial, result = running.pop(future), _result(future)
            if result.error and not changes_of(trial):
                raise UserError(f"The present parameters do not train. {result.error}")
            report(study.tell(trial, result))
            done += 1


def _result(future: Future[Result]) -> Result:
    if type(future.exception()).__name__ == "KilledWorker":  # Dask is optional, so not imported
        return Result(error="Each worker that tried it died; it may need more memory.")
    return future.result()
