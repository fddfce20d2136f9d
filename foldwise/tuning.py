"""The search for better parameters: its trials, their workers, and a record that outlasts it."""

import json
import math
import shutil
import tempfile
import time
from collections.abc import Iterator
from concurrent.futures import FIRST_COMPLETED, Future, ThreadPoolExecutor, wait
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass
from functools import cache
from itertools import chain, count
from pathlib import Path
from typing import Any

import numpy as np
import optuna
from filelock import FileLock, Timeout
from optuna.samplers import TPESampler
from optuna.trial import TrialState

from foldwise import paths, pipeline
from foldwise.cluster import DIED, Workers, cluster, died
from foldwise.display import figure
from foldwise.ensemble.defaults import listed_networks, plan_learners, plan_networks
from foldwise.ensemble.fitting import one_thread_each
from foldwise.environment import cores, digest_of_files
from foldwise.errors import UserError
from foldwise.features.encoder import Encoded
from foldwise.nn.network import Plan
from foldwise.params import OWN_SETTINGS, Choices, Params, Span, as_yaml
from foldwise.rows import Scored
from foldwise.storage import DAMAGE, Record
from foldwise.tasks import METRIC_NAMES, Task
from foldwise.tracking.runs import search_run
from foldwise.tracking.store import Store

PRUNING_STEPS = (0.25, 0.5)  # shares of the first network's epochs, at which a trial may be pruned
PRUNE_AFTER = 4  # trials that have run to their end
RANDOM_TRIALS = 8  # before the sampler starts to follow the good ones
DEFAULT_TRIALS = 30
BLEND_FROM = 8  # the best trials, whose predictions are kept
MOST_BLENDED = 3
FITS = "fits"  # a folder, so that trees are fitted for one trial and serve the others


class Trial(Record):
    """Once it has ended, one with neither metrics nor an error was pruned."""

    suggested: dict[str, Any] = {}  # as Optuna has them; none for the present parameters
    changes: dict[str, Any] = {}  # the same, as params.yaml has them
    number: int = 0  # from 1, in the order of ending
    intermediate: list[float] = []  # the best loss so far at each pruning step passed
    metrics: dict[str, float] = {}
    error: str | None = None

    def __str__(self) -> str:
        listed = (f"{key.partition('.')[2]}={as_yaml(v)}" for key, v in self.changes.items())
        return ", ".join(listed) or "the present parameters"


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


class Study:
    """Which trial to try next, and how each went. Each is a file, so that a search can go on."""

    def __init__(self, folder: Path, params: Params, loss: str) -> None:
        self.folder, self.space, self.loss = folder, params.tune.space, loss
        for name, options in self.space.items():  # refuse a bad space before any training
            for value in (options.low, options.high) if isinstance(options, Span) else options:
                params.changed({name: value})
        self.done = self._earlier()
        optuna.logging.set_verbosity(optuna.logging.ERROR)
        seed = params.train.seed + len(self.done)
        sampler = TPESampler(n_startup_trials=RANDOM_TRIALS, multivariate=False, seed=seed)
        self._optuna = optuna.create_study(sampler=sampler)
        for trial in (trial for trial in self.done if trial.changes):
            self._optuna.enqueue_trial(trial.suggested)
            self._learn(self.ask()[0], trial)

    def _earlier(self) -> list[Trial]:
        """The trials up to the first whose files are damaged. The rest are run again."""
        done: list[Trial] = []
        with suppress(*DAMAGE):
            for number in count(1):
                trial = Trial.read(self.folder / f"trial_{number}.json")
                if (self.folder / f"{number}.npz").exists():
                    self.predictions(trial)
                done.append(trial)
        return done

    @property
    def start(self) -> Trial | None:
        """The trial of the present parameters, once it has a score."""
        return next((trial for trial in self.done if not trial.changes), None)

    @property
    def ranked(self) -> list[Trial]:
        """Those that have a score, the best first."""
        return sorted((t for t in self.done if t.metrics), key=lambda t: t.metrics[self.loss])

    def ask(self) -> tuple[optuna.Trial, Trial]:
        ticket = self._optuna.ask()
        changes = {name: _suggest(ticket, name, options) for name, options in self.space.items()}
        return ticket, Trial(suggested=ticket.params, changes=changes)

    def thresholds(self) -> list[float]:
        """At each pruning step, the median of the trials that were not pruned."""
        losses = [trial.intermediate for trial in self.ranked]
        return np.median(losses, 0).tolist() if len(losses) >= PRUNE_AFTER else []

    def tell(self, ticket: optuna.Trial | None, trial: Trial, cv: Scored | None) -> None:
        self.done.append(trial := trial.model_copy(update={"number": len(self.done) + 1}))
        if cv and trial in (self.start, *self.ranked[:BLEND_FROM]):
            cv.write(self.folder / f"{trial.number}.npz")
        trial.write(self.folder / f"trial_{trial.number}.json")
        if ticket:
            self._learn(ticket, trial)

    def predictions(self, trial: Trial) -> Scored:
        """Those of the start, or of one of the best trials."""
        return Scored.read(self.folder / f"{trial.number}.npz")

    def best_blend(self, task: Task) -> tuple[list[Trial], Scored]:
        """The best trial, then each that most improves the mean of their predictions; and that."""
        rows, chosen = self.predictions(self.ranked[0]), self.ranked[:1]
        each = {t.number: self.predictions(t).predictions for t in self.ranked[:BLEND_FROM]}

        def mean(trials: list[Trial]) -> np.ndarray:
            return np.mean([each[trial.number] for trial in trials], axis=0)

        for _ in range(MOST_BLENDED - 1):
            options = [chosen, *([*chosen, t] for t in self.ranked[:BLEND_FROM] if t not in chosen)]
            chosen = min(options, key=lambda trials: task.loss(rows.y, mean(trials), rows.weights))
        return chosen, rows.scored(mean(chosen))

    def _learn(self, ticket: optuna.Trial, trial: Trial) -> None:
        state = None if trial.metrics else TrialState.FAIL if trial.error else TrialState.PRUNED
        self._optuna.tell(ticket, trial.metrics.get(self.loss), state)


def blend_of(trials: list[Trial], encoded: Encoded, params: Params) -> dict[str, Any]:
    """The changes that train the networks of all `trials`. What they must share is the first's."""
    if len(trials) == 1:
        return trials[0].changes
    networks = []
    for trial in trials:
        own = {k: trial.changes[name] for k, name in OWN_SETTINGS.items() if name in trial.changes}
        listed = listed_networks(encoded, params.changed(trial.changes))
        networks += [{"kind": each["kind"]} | own | each for each in listed]
    shared = {k: v for k, v in trials[0].changes.items() if k not in OWN_SETTINGS.values()}
    return shared | {
        "model.networks": [each for i, each in enumerate(networks) if each not in networks[:i]],
        "model.learners": [each.name for each in plan_learners(encoded, params.changed(shared))],
    }


def search(
    encoded: Encoded, params: Params, store: Store, budget: Budget, scheduler: str | None = None
) -> Study:
    """Run trials until the budget is spent. With the same data, code and parameters, go on."""
    code = digest_of_files(store.project / paths.NETWORKS)
    folder = store.project / paths.STUDIES / encoded.digest(params.of_training(), params.tune, code)
    study = Study(folder, params, encoded.schema.task.loss_name)
    with ExitStack() as stack:
        try:
            stack.enter_context(FileLock(folder / "lock").acquire(blocking=False))
        except Timeout:
            raise UserError("This search is running already. Wait for it, or stop it.") from None
        workers = stack.enter_context(_workers(encoded, scheduler or params.train.scheduler))
        stack.callback(shutil.rmtree, folder / FITS, ignore_errors=True)
        written = params.of_training()
        log = stack.enter_context(search_run(store, encoded.source, written, folder.name))
        if earlier := len(study.done):
            print(f"Going on with a search that has {earlier} trials.")
        for trial in chain(study.done[:], _run_trials(study, encoded, params, workers, budget)):
            if trial.number > earlier:
                outcome = "failed" if trial.error else "pruned"
                if trial.metrics:
                    outcome = f"{METRIC_NAMES[study.loss]} {figure(trial.metrics[study.loss])}"
                print(f"trial {trial.number:<3} {outcome:<18} {trial}", flush=True)
            log(trial.number, trial.changes, trial.metrics, trial.error)
    return study


def _run_trials(
    study: Study, encoded: Encoded, params: Params, workers: Workers, budget: Budget
) -> Iterator[Trial]:
    """Keep the workers busy, and yield each trial once, when it has ended."""
    running: dict[Future, tuple[optuna.Trial | None, Trial]] = {}
    started, start_due = time.monotonic(), not study.start
    while True:
        while start_due or (
            len(running) < workers.capacity()
            and budget.allows(len(study.done) + len(running), time.monotonic() - started)
        ):
            ticket, trial = (None, Trial()) if start_due else study.ask()
            own = params.changed(trial.changes | {"train.scheduler": None})
            thresholds = [] if start_due else study.thresholds()
            try:  # planned here, where the user's files are
                work = (own, plan_networks(encoded, own), thresholds, study.folder / FITS)
                future = workers.submit(run_trial, *work)
            except UserError as error:
                future = Future()
                future.set_result(({"error": str(error)}, None))
            running[future], start_due = (ticket, trial), False
        if not running:
            return
        for future in wait(running, return_when=FIRST_COMPLETED).done:
            ticket, trial = running.pop(future)
            outcome, cv = ({"error": DIED}, None) if died(future) else future.result()
            if "error" in outcome and not ticket:
                raise UserError(f"The present parameters do not train. {outcome['error']}")
            study.tell(ticket, trial.model_copy(update=outcome), cv)
            yield study.done[-1]


def run_trial(
    encoded: Encoded, params: Params, plans: list[Plan], thresholds: list[float], fits: Path
) -> tuple[dict[str, Any], Scored | None]:
    """Train here or on a Dask worker, with no test row. Gives the Trial's outcome."""
    losses, folder = list[float](), fits if fits.parent.is_dir() else Path(_scratch().name)

    def observe(network: str, done: float, loss: float) -> None:
        while network == plans[0].model.name and done >= (*PRUNING_STEPS, 2)[len(losses)]:
            losses.append(loss)
            if done < 1 and thresholds and loss > thresholds[len(losses) - 1]:
                raise optuna.TrialPruned

    try:
        trained = pipeline.train(encoded, params, plans, observe, folder)
    except optuna.TrialPruned:
        return {"intermediate": losses}, None
    except UserError as error:
        return {"error": str(error)}, None
    return {"intermediate": losses, "metrics": trained.record.cv_metrics}, trained.cv


@contextmanager
def _workers(encoded: Encoded, scheduler: str | None) -> Iterator[Workers]:
    if scheduler:
        with cluster(scheduler, encoded) as workers:
            yield workers
        return
    threads = max(2, cores() // 2)  # a trial keeps three cores busy, but unevenly
    with one_thread_each(), ExitStack() as stack:
        pool = ThreadPoolExecutor(threads)
        stack.callback(pool.shutdown, False, cancel_futures=True)
        yield Workers(pool, encoded, lambda: threads)


@cache
def _scratch() -> tempfile.TemporaryDirectory:
    """For a worker that does not share the project's disk."""
    return tempfile.TemporaryDirectory()


def _suggest(trial: optuna.Trial, name: str, options: Span | Choices) -> Any:
    if not isinstance(options, Span):
        return json.loads(trial.suggest_categorical(name, [json.dumps(v) for v in options]))
    low, high = options.low, options.high
    if isinstance(low, int) and isinstance(high, int):
        return trial.suggest_int(name, low, high, log=options.log)
    rounded = float(f"{trial.suggest_float(name, low, high, log=options.log):.3g}")
    return min(max(rounded, low), high)
