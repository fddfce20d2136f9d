"""foldwise tune"""

import hashlib
from pathlib import Path
from typing import Any

from filelock import FileLock, Timeout

from foldwise import paths
from foldwise.errors import UserError
from foldwise.features.encoded import Encoded
from foldwise.network.compiled import keep_compiled
from foldwise.params.file import as_text, edit_params, load_params
from foldwise.project.tools import dvc
from foldwise.scoring.comparison import paired
from foldwise.scoring.task import Task, task_for
from foldwise.scoring.wording import METRIC_NAMES, figure
from foldwise.tables.dataset import Source
from foldwise.tracking.searches import Trial, search_run
from foldwise.tracking.store import open_store
from foldwise.training.checkpoint import digest_of
from foldwise.tuning.search import Budget, search
from foldwise.tuning.study import Study, changes_of
from foldwise.tuning.workers import dask_workers, local_workers


def run(trials: int | None, minutes: float | None, apply: bool, scheduler: str | None) -> None:
    params, budget = load_params(), Budget(trials, minutes)
    if params.split.folds == 1:
        raise UserError("Trials are scored out of fold, but split.folds is 1. Set it to 5.")
    if not params.tune.space:
        raise UserError("There is nothing to try. List parameters under tune in params.yaml.")
    dvc("repro", "encode")
    keep_compiled(paths.project_root() / paths.COMPILED)
    encoded, source = Encoded.read(paths.ENCODE), Source.read(paths.INGEST / "source.json")
    task = task_for(encoded.schema, params.decision, encoded.original_y)

    # The same data, code and parameters go on with the same search.
    setting = f"{digest_of(encoded)}{params.of_training()}{params.tune}"
    folder = paths.STUDIES / hashlib.sha256(setting.encode()).hexdigest()[:16]
    with _alone_in(folder), open_store() as client:
        study = Study(folder, params)
        if study.done:
            print(f"Going on with a search that has {len(study.done)} trials.")
        with (
            dask_workers(encoded, scheduler) if scheduler else local_workers(encoded) as workers,
            search_run(client, source, params.of_training(), folder.name) as log,
        ):
            for trial in study.done:
                log(trial)

            def report(trial: Trial) -> None:
                outcome, settings = _outcome(trial, task), _settings(trial.changes)
                print(f"trial {trial.number:<3} {outcome:<18} {settings}", flush=True)
                log(trial)

            search(study, params, workers, budget, report)
        _conclude(study, task, apply)


def _alone_in(folder: Path) -> Any:
    folder.mkdir(parents=True, exist_ok=True)
    try:
        return FileLock(folder / "lock").acquire(blocking=False)
    except Timeout:
        raise UserError("This search is running already. Wait for it, or stop it.") from None


def _outcome(trial: Trial, task: Task) -> str:
    if not trial.metrics:
        return "failed" if trial.error else "pruned"
    return f"{METRIC_NAMES[task.loss_name]} {figure(trial.metrics[task.loss_name])}"


def _settings(changes: dict[str, Any]) -> str:
    listed = (f"{name.partition('.')[2]}={as_text(value)}" for name, value in changes.items())
    return ", ".join(listed) or "the present parameters"


def _conclude(study: Study, task: Task, apply: bool) -> None:
    assert study.start
    best, tried = study.optuna.best_trial, len(study.done) - 1
    if not changes_of(best):
        print("No trial beat the present parameters, so params.yaml stays as it is.")
        return
    comparison = paired(task, study.predictions(best), study.predictions(study.start), tried)
    print(f"Best: {_settings(changes_of(best))}")
    print(comparison.sentence("The best trial", "the start"))
    if apply:
        edit_params(changes_of(best))
        print("Wrote it to params.yaml. Next: dvc repro")
    else:
        print("To write it to params.yaml, run the same command with --apply.")
