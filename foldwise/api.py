"""What Python users call: `fit` and `load`. Neither changes the folder, or writes unless asked."""

import html
import tempfile
from collections.abc import Mapping
from contextlib import nullcontext
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from foldwise import paths, pipeline
from foldwise.data.schema import Dataset
from foldwise.ensemble.defaults import plan_networks
from foldwise.errors import UserError
from foldwise.evaluation import Evaluation
from foldwise.io.cells import spell
from foldwise.model import Model
from foldwise.params import Params, check_params, load_params
from foldwise.storage import write_text
from foldwise.training import Progress, Trained
from foldwise.validation.checks import Validation

IN_MLFLOW_MODEL = Path("artifacts/model")
Table = pd.DataFrame | str | Path
Changes = Mapping[str, Any] | str | Path | None


@dataclass(frozen=True, repr=False)
class Run:
    """What `fit` gives. In a notebook it shows its report."""

    dataset: Dataset
    validation: Validation
    trained: Trained
    evaluation: Evaluation

    @property
    def model(self) -> Model:
        return self.trained.model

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

        folder = paths.require_empty(Path(folder))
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

        record = self.trained.record
        source = record.source.model_copy(update={"name": experiment or record.source.name})
        named = replace(self.trained, record=record.model_copy(update={"source": source}))
        with (
            open_store(paths.enclosing_project() or Path()) as store,
            tempfile.TemporaryDirectory() as scratch,
        ):
            folder = replace(self, trained=named).save(scratch)
            with working_on(store.client, run_id := run_of(store, folder)):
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
        return [*self.dataset.summary(), *self.validation.summary(), *self.evaluation.split_notes]


def fit(
    table: Table,
    target: str | None = None,
    params: Changes = None,
    *,
    test: Table | None = None,
    verbose: bool = False,
) -> Run:
    """The seven steps, in this process, on a DataFrame or a file.

    `params` changes the defaults, as in `{"train.epochs": 5}`, or is the path of a params.yaml.
    `test` holds test rows, in place of a split. `verbose` shows the training's progress.
    """
    given: dict[str, Any] = {} if target is None else {"data.target": spell(target)}
    if not isinstance(table, Table) or not isinstance(test, Table | None):
        raise UserError(
            "foldwise.fit takes a pandas DataFrame or the path of a file. For arrays, use "
            "FoldwiseClassifier or FoldwiseRegressor."
        )
    frame, test_frame = (each if isinstance(each, pd.DataFrame) else None for each in (table, test))
    given["data.path"] = "DataFrame" if frame is not None else str(Path(table).expanduser())
    if test is not None:
        given["data.test"] = None if test_frame is not None else str(Path(test).expanduser())
    chosen = params_from(params)
    if target is None and "target" not in chosen.data.model_fields_set:
        raise UserError('Name the column to predict, as in foldwise.fit(table, "price").')
    settings = chosen.changed(given)

    dataset = pipeline.ingest(settings, frame, test_frame)
    validation = pipeline.validate(dataset, settings)
    if not validation.passed:
        raise UserError(validation.message())
    split, encoded = pipeline.prepare(dataset, settings)
    plans = plan_networks(encoded, settings)
    with Progress(len(plans)) if verbose else nullcontext(lambda *_: None) as observe:
        trained = pipeline.train(encoded, settings, plans, observe)
    evaluation = pipeline.evaluate(dataset, split, encoded, trained, settings)
    return Run(dataset, validation, trained, evaluation)


def params_from(changes: Changes) -> Params:
    """From a file, from keys such as "train.epochs", or from sections as params.yaml has them."""
    if isinstance(changes, str | Path):
        return load_params(Path(changes))
    sections: dict[str, Any] = {}
    for name, value in (changes or {}).items():
        section, _, key = name.partition(".")
        if key or isinstance(value, Mapping):
            value = {
                **sections.get(section, {}),
                **({key: _plain(value)} if key else _plain(value)),
            }
        sections[section] = value
    return check_params(sections)


def _plain(value: Any) -> Any:
    """As YAML would give it. A grid search gives NumPy's numbers."""
    if isinstance(value, Mapping):
        return {key: _plain(each) for key, each in value.items()}
    if isinstance(value, list | tuple | np.ndarray | pd.Index):
        return [_plain(each) for each in value]
    if callable(value):
        raise UserError(
            "A function is stored with its file. Put it in one, and name it as FILE.py:FUNCTION."
        )
    return (
        value.item()
        if isinstance(value, np.generic)
        else str(value)
        if isinstance(value, Path)
        else value
    )


def load(model: str | Path = "latest", experiment: str | None = None) -> Model:
    """A model that takes raw rows.

    `model` is `latest`, a run's name or id, a registry alias such as `champion`, or a folder: an
    exported or saved model, or a project, whose latest model is meant.
    """
    return Model.read(locate(model, experiment))


def locate(model: str | Path, experiment: str | None = None) -> Path:
    """The folder of the model that `load` would give."""
    project, latest = paths.enclosing_project(), model == "latest" and not experiment
    root = (project or Path()) if latest else Path(model)
    for folder in (root, root / IN_MLFLOW_MODEL, root / paths.MODEL, root / paths.MODEL.name):
        if (folder / "weights.npz").is_file():
            return folder
    if latest:
        raise UserError("There is no trained model here. Run dvc repro in a project, or dvc pull.")
    if isinstance(model, Path):
        raise UserError(f"{model} is not a folder with a model.")

    from foldwise.tracking.history import History  # only a run's model needs MLflow
    from foldwise.tracking.store import open_store

    with open_store(paths.require_runs(f"{model} is not a folder with a model, and this")) as store:
        history = History.of(store, experiment)
        return history.model_folder(history.find(model)) / IN_MLFLOW_MODEL
