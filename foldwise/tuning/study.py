"""The record of a search: which trial to try next, and how each went. It survives interruption."""

import json
import math
from pathlib import Path
from typing import Any

import numpy as np
import optuna
from optuna.trial import FrozenTrial, TrialState

from foldwise.params.file import Params
from foldwise.params.tune import Choices, Span
from foldwise.scoring.outcome import Scored
from foldwise.tracking.searches import Trial
from foldwise.tuning.trial import HURDLES, Result

RANDOM_TRIALS = 8  # before the sampler starts to follow the good ones
PRUNE_AFTER = 4  # trials that have passed a hurdle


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

    def bars(self) -> list[float]:
        """At each hurdle, the median of the trials that were not pruned."""
        complete = self.optuna.get_trials(states=[TrialState.COMPLETE])
        marks = [trial.user_attrs["marks"] for trial in complete]
        return (
            np.median(marks, 0).tolist() if len(marks) >= PRUNE_AFTER else [math.inf] * len(HURDLES)
        )

    def tell(self, trial: optuna.Trial, result: Result) -> Trial:
        ended = Trial(len(self.done) + 1, changes_of(trial), result.metrics, result.error)
        predictions = self.folder / f"{trial.number}.npz"
        if result.cv:
            result.cv.write(predictions)
        trial.set_user_attr("marks", result.marks)
        trial.set_user_attr("ended", ended)
        unscored = TrialState.FAIL if result.error else TrialState.PRUNED
        self.optuna.tell(trial, result.loss, TrialState.COMPLETE if result.cv else unscored)
        if result.cv and ended.changes and self.optuna.best_trial.number != trial.number:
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
