"""What Python users call: `fit` and `load`. Neither changes the folder, or writes unless asked."""

import html
import tempfile
import warnings
from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Any

import pandas as pd

from foldwise import paths, pipeline
from foldwise.data.schema import Dataset
from foldwise.ensemble.defaults import plan_networks
from foldwise.errors import UserError
from foldwise.evaluation import Evaluation
from foldwise.io.cells import spell
from foldwise.locating import located
from foldwise.model import Model
from foldwise.params import params_from
from foldwise.storage import write_text
from foldwise.stored import open_model
from foldwise.training import Trained, progress, refits
from foldwise.validation.checks import Validation

Changes = Mapping[str, Any] | str | Path | None


@dataclass(frozen=True, repr=False)
class FitResult:
    """What `fit` gives. In a notebook it shows its report."""

    dataset: Dataset
    validation: Validation
    trained: Trained
    evaluation: Evaluation

    @property
    def model(self) -> Model:
        return self.trained.model

    @property
    def scored_model(self) -> Model:
        """The one that the scores are of: `model`, unless that was refitted on all the rows."""
        return self.trained.scored_model

    @property
    def metrics(self) -> dict[str, dict[str, float]]:
        """As in metrics.json: those of "test" and, if there were folds, of "cv"."""
        return self.evaluation.metrics

    @cached_property
    def report(self) -> str:
        """The text of report.html."""
        from foldwise.reports.run import run_report

        return run_report(self.evaluation, self.trained.record)

    @cached_property
    def data_report(self) -> str:
        """The text of data.html."""
        from foldwise.reports.data import data_report

        return data_report(self.dataset, self.validation)

    def save(self, folder: str | Path) -> Path:
        """Write the model, the reports, the metrics and the plots. `load` takes the folder."""
        from foldwise.reports.run import write_run_reports

        folder = paths.require_empty(Path(folder).expanduser())
        self.trained.write(folder)
        write_run_reports(self.evaluation, self.trained.record, folder)
        write_text(folder / paths.DATA_REPORT.name, self.data_report)
        return folder

    def log(self, experiment: str | None = None) -> str:
        """Log it to MLflow as `dvc repro` would, and return the run's id.

        It goes to MLFLOW_TRACKING_URI, or else to mlflow.db in this project or this folder. The
        experiment is named after the table, unless it is named here.
        """
        from foldwise.tracking.runs import log_evaluation, run_of, working_on
        from foldwise.tracking.store import open_store

        with (
            open_store(paths.enclosing_project() or Path()) as store,
            tempfile.TemporaryDirectory() as scratch,
        ):
            folder = self.save(scratch)
            run_id = str(run_of(replace(store, name=experiment), folder, anew=True))
            with working_on(store.client, run_id):
                log_evaluation(store.client, run_id, folder)
        return run_id

    def __repr__(self) -> str:
        return "\n".join([*self._notes(), *self.evaluation.summary()])

    def _repr_html_(self) -> str:
        """In a frame, which keeps the page's style and its links to itself."""
        page = self.report.replace("<head>", '<head><base href="about:srcdoc">', 1)
        notes = html.escape("\n".join(self._notes()))
        return (
            f'<pre style="white-space: pre-wrap">{notes}</pre><iframe title="foldwise report" '
            f'style="width: 100%; height: 820px; border: 0" srcdoc="{html.escape(page)}"></iframe>'
        )

    def _notes(self) -> list[str]:
        notes = self.evaluation.notes
        return [
            *self.dataset.summary(),
            *self.validation.summary(),
            *notes["split"],
            *notes["model"],
        ]


def fit(
    table: pd.DataFrame | str | Path,
    target: str | None = None,
    params: Changes = None,
    *,
    test: pd.DataFrame | str | Path | None = None,
    verbose: bool = False,
) -> FitResult:
    """The seven steps, in this process, on a DataFrame or a file.

    `params` changes the defaults, as in `{"train.epochs": 5}`, or is the path of a params.yaml.
    `test` holds test rows, in place of a split. `verbose` shows the training's progress.
    """
    settings = params_from(params)
    unnamed = target is None and "target" not in settings.data.model_fields_set
    if unnamed or getattr(target, "ndim", False):
        raise UserError('Name the column to predict, as in foldwise.fit(table, "price").')
    given = {"data.path": _path(table) or "DataFrame"}
    given |= {} if target is None else {"data.target": spell(target)}
    settings = settings.changed(given | ({} if test is None else {"data.test": _path(test)}))

    frames = (rows if isinstance(rows, pd.DataFrame) else None for rows in (table, test))
    dataset = pipeline.ingest(settings, *frames)
    validation = pipeline.validate(dataset, settings)
    if not validation.passed:
        raise UserError(validation.message())
    split, encoded = pipeline.prepare(dataset, settings)
    plans = plan_networks(encoded, settings)
    with progress(verbose) as observe:
        trained = pipeline.train(encoded, settings, plans, observe)
    if refits(encoded, settings):
        with progress(verbose, "Refitting") as observe:
            trained = pipeline.refit(dataset, split, trained, settings, observe)
    evaluation = pipeline.evaluate(dataset, split, encoded, trained, settings)
    return FitResult(dataset, validation, pipeline.remember(dataset, split, trained), evaluation)


def _path(rows: object) -> Path | None:
    if not isinstance(rows, pd.DataFrame | str | Path):
        raise UserError("Give a DataFrame or a file. For arrays, use FoldwiseClassifier.")
    return None if isinstance(rows, pd.DataFrame) else Path(rows).expanduser()


def load(model: str | Path = "latest", experiment: str | None = None) -> Model:
    """A model that takes raw rows.

    `model` is `latest`, a run's name or id, a registry alias such as `champion`, or a folder: an
    exported or saved model, or a project, whose latest model is meant.
    """
    with located(model, experiment) as (folder, notes):
        for note in notes:
            warnings.warn(note, stacklevel=2)
        return open_model(folder)
