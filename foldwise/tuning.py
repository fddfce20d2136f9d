"""The search for better parameters: its trials, their workers, and a record that survives a stop."""

import json
import math
import os
import time
import warnings
from collections.abc import Callable, Iterator
from concurrent.futures import FIRST_COMPLETED, Future, ThreadPoolExecutor, wait
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
import optuna
from filelock import FileLock, Timeout
from optuna.trial import FrozenTrial, TrialState

from foldwise import paths, pipeline
from foldwise.display import figure
from foldwise.ensemble.defaults import plan_networks
from foldwise.environment import digest_of_files, library_digest
from foldwise.errors import UserError
from foldwise.features.encoder import Encoded
from foldwise.nn.network import Plan
from foldwise.params import Choices, Params, Span, as_yaml
from foldwise.rows import Scored
from foldwise.tasks import METRIC_NAMES
from foldwise.tracking.runs import Trial, search_run
from foldwise.tracking.store import Store

PRUNING_STEPS = (0.25, 0.5)  # shares of the first network's epochs, at which a trial may be pruned

CONNECT_SECONDS = 10
WORKER_SECONDS = 60

RANDOM_TRIALS = 8  # before the sampler starts to follow the good ones
PRUNE_AFTER = 4  # trials that have passed a pruning step

DEFAULT_TRIALS = 30


@dataclass(frozen=True)
class Outcome:
    intermediate: list[float] = field(
        default_factory=list
    )  # the best loss so far at each pruning step passed
    cv: Scored | None = None  # None if the trial was pruned, or failed
    metrics: dict[str, float] = field(default_factory=dict)
    loss: float | None = None
    error: str | None = None


class _Pruned(Exception):
    pass


def run_trial(
    encoded: Encoded, library: str, params: Params, plans: list[Plan], thresholds: list[float]
) -> Outcome:
    """Train and score out of fold, here or on a Dask worker. It sees no test row and no file.

    `library` is the caller's digest. The trial is pruned where its loss is above a threshold.
    """
    if library != library_digest():
        raise UserError(
            "A worker has another foldwise, or other versions of its libraries, than this project. "
            "Install the project's requirements.txt there."
        )
    losses: list[float] = []

    def observe(network: str, done: float, loss: float) -> None:
        while network == plans[0].model.name and done >= (*PRUNING_STEPS, 2)[len(losses)]:
            losses.append(loss)
            if done < 1 and loss > thresholds[len(losses) - 1]:
                raise _Pruned

    try:
        trained = pipeline.train(encoded, params, plans, observe)
    except _Pruned:
        return Outcome(losses)
    except UserError as error:
        return Outcome(error=str(error))
    metrics = trained.record.cv_metrics
    return Outcome(losses, trained.cv, metrics, metrics[trained.model.task.loss_name])


@dataclass(frozen=True)
class Workers:
    pool: Any  # an executor
    data: Any  # the encoded rows, or Dask's future of them
    count: Callable[[], int]  # how many trials can run at once just now


@contextmanager
def _local_workers(encoded: Encoded) -> Iterator[Workers]:
    count = max(2, (os.cpu_count() or 1) // 2)  # a trial keeps up to three cores busy, but unevenly
    pool = ThreadPoolExecutor(count)
    try:
        yield Workers(pool, encoded, lambda: count)
    finally:
        pool.shutdown(wait=False, cancel_futures=True)


@contextmanager
def _dask_workers(encoded: Encoded, address: str) -> Iterator[Workers]:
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
        yield Workers(client.get_executor(pure=False), data, lambda: max(1, len(client.nthreads())))


def _same(encoded: Encoded) -> Encoded:
    return encoded


class Study:
    def __init__(self, folder: Path, params: Params) -> None:
        self.folder, self.space = folder, params.tune.space
        for name, options in self.space.items():  # refuse a bad space before any training
            for value in (options.low, options.high) if isinstance(options, Span) else options:
                params.changed({name: value})

        optuna.logging.set_verbosity(optuna.logging.ERROR)
        storage = f"sqlite:///{(folder / 'study.db').as_posix()}"
        self.optuna = optuna.create_study(storage=storage, study_name="tune", load_if_exists=True)
        for cut_off in self.optuna.get_trials(states=[TrialState.RUNNING]):
            self.optuna.tell(cut_off.number, state=TrialState.FAIL)
            if self.start and cut_off.params.keys() == self.space.keys():
                self.optuna.enqueue_trial(cut_off.params)
        self.optuna.sampler = optuna.samplers.TPESampler(
            n_startup_trials=RANDOM_TRIALS,
            multivariate=False,  # the first trial has none of the space's parameters
            seed=params.train.seed + len(self.optuna.trials),
        )

    @property
    def done(self) -> list[Trial]:
        """Each trial that ran to its end, was pruned or failed by itself."""
        told = [t for t in self.optuna.trials if t.state.is_finished() and "ended" in t.user_attrs]
        trials = [(t.state, Trial(*t.user_attrs["ended"])) for t in told]
        return [trial for state, trial in trials if trial.error or state != TrialState.FAIL]

    @property
    def start(self) -> FrozenTrial | None:
        """The trial of the present parameters, once it has a score."""
        complete = self.optuna.get_trials(states=[TrialState.COMPLETE])
        return next((trial for trial in complete if not changes_of(trial)), None)

    def ask(self, start: bool) -> optuna.Trial:
        trial = self.optuna.ask()
        space = {} if start else self.space
        trial.set_user_attr(
            "changes", {name: _suggest(trial, name, v) for name, v in space.items()}
        )
        return trial

    def thresholds(self) -> list[float]:
        """At each pruning step, the median of the trials that were not pruned."""
        complete = self.optuna.get_trials(states=[TrialState.COMPLETE])
        intermediate = [trial.user_attrs["intermediate"] for trial in complete]
        return (
            np.median(intermediate, 0).tolist()
            if len(intermediate) >= PRUNE_AFTER
            else [math.inf] * len(PRUNING_STEPS)
        )

    def tell(self, trial: optuna.Trial, outcome: Outcome) -> Trial:
        ended = Trial(len(self.done) + 1, changes_of(trial), outcome.metrics, outcome.error)
        predictions = self.folder / f"{trial.number}.npz"
        if outcome.cv:
            outcome.cv.write(predictions)
        trial.set_user_attr("intermediate", outcome.intermediate)
        trial.set_user_attr("ended", ended)
        unscored = TrialState.FAIL if outcome.error else TrialState.PRUNED
        self.optuna.tell(trial, outcome.loss, TrialState.COMPLETE if outcome.cv else unscored)
        if outcome.cv and ended.changes and self.optuna.best_trial.number != trial.number:
            predictions.unlink()
        return ended

    def predictions(self, trial: FrozenTrial) -> Scored:
        """Those of the start, or of the best trial."""
        return Scored.read(self.folder / f"{trial.number}.npz")


def changes_of(trial: optuna.Trial | FrozenTrial) -> dict[str, Any]:
    return trial.user_attrs["changes"]


def _suggest(trial: optuna.Trial, name: str, options: Span | Choices) -> Any:
    if not isinstance(options, Span):
        return json.loads(trial.suggest_categorical(name, [json.dumps(v) for v in options]))
    low, high = options.low, options.high
    if isinstance(low, int) and isinstance(high, int):
        return trial.suggest_int(name, low, high, log=options.log)
    rounded = float(f"{trial.suggest_float(name, low, high, log=options.log):.3g}")
    return min(max(rounded, low), high)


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
    encoded: Encoded,
    params: Params,
    store: Store,
    budget: Budget,
    scheduler: str | None = None,
    say: Callable[[str], None] = print,
) -> Study:
    """Run trials until the budget is spent. The same data, code and parameters go on with a search."""
    code = digest_of_files(store.project / paths.NETWORKS)
    folder = store.project / paths.STUDIES / encoded.digest(params.of_training(), params.tune, code)
    loss = encoded.schema.task.loss_name
    with _alone_in(folder):
        study = Study(folder, params)
        if study.done:
            say(f"Going on with a search that has {len(study.done)} trials.")
        with (
            _dask_workers(encoded, scheduler) if scheduler else _local_workers(encoded) as workers,
            search_run(store, encoded.source, params.of_training(), folder.name) as log,
        ):
            for trial in study.done:
                log(trial)
            for trial in _run_trials(study, encoded, params, workers, budget):
                outcome = "failed" if trial.error else "pruned"
                if trial.metrics:
                    outcome = f"{METRIC_NAMES[loss]} {figure(trial.metrics[loss])}"
                say(f"trial {trial.number:<3} {outcome:<18} {listed_changes(trial.changes)}")
                log(trial)
    return study


def _alone_in(folder: Path) -> Any:
    folder.mkdir(parents=True, exist_ok=True)
    try:
        return FileLock(folder / "lock").acquire(blocking=False)
    except Timeout:
        raise UserError("This search is running already. Wait for it, or stop it.") from None


def listed_changes(changes: dict[str, Any]) -> str:
    listed = (f"{name.partition('.')[2]}={as_yaml(value)}" for name, value in changes.items())
    return ", ".join(listed) or "the present parameters"


def _run_trials(
    study: Study, encoded: Encoded, params: Params, workers: Workers, budget: Budget
) -> Iterator[Trial]:
    """Keep the workers busy, and yield each trial once, when it has ended."""

    def submit(own: Params, thresholds: list[float]) -> Future[Outcome]:
        try:
            plans = plan_networks(encoded, own)  # here, where the user's files are
        except UserError as error:
            refused: Future[Outcome] = Future()
            refused.set_result(Outcome(error=str(error)))
            return refused
        arguments = (workers.data, library_digest(), own, plans, thresholds)
        return workers.pool.submit(run_trial, *arguments)

    running: dict[Future[Outcome], optuna.Trial] = {}
    done, started = len(study.done), time.monotonic()
    start_due = study.start is None

    while True:
        while start_due or (
            len(running) < workers.count()
            and budget.allows(done + len(running), time.monotonic() - started)
        ):
            trial = study.ask(start_due)
            thresholds = [math.inf] * len(study.thresholds()) if start_due else study.thresholds()
            running[submit(params.changed(changes_of(trial)), thresholds)] = trial
            start_due = False
        if not running:
            return
        finished = wait(running, return_when=FIRST_COMPLETED).done
        for future in finished:
            trial, outcome = running.pop(future), _outcome(future)
            if outcome.error and not changes_of(trial):
                raise UserError(f"The present parameters do not train. {outcome.error}")
            yield study.tell(trial, outcome)
            done += 1


def _outcome(future: Future[Outcome]) -> Outcome:
    if type(future.exception()).__name__ == "KilledWorker":  # Dask is optional, so not imported
        return Outcome(error="Each worker that tried it died; it may need more memory.")
    return future.result()
