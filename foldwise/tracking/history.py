"""Finding earlier runs, and their models."""

import re
import tempfile
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from mlflow import MlflowClient
from mlflow.artifacts import download_artifacts
from mlflow.entities import Run

from foldwise import paths
from foldwise.comparison import Comparison, paired
from foldwise.display import plain_name
from foldwise.errors import UserError, did_you_mean, quoted
from foldwise.rows import Scored
from foldwise.tracking.models import MODEL_URI
from foldwise.tracking.runs import WHOLE, catch_up, end_dead_runs, run_of
from foldwise.tracking.store import Store
from foldwise.training import Training

CHAMPION = "champion"
SHORT_ID = 8


@dataclass(frozen=True)
class History:
    """The whole training runs of one experiment, newest first."""

    store: Store
    client: MlflowClient
    name: str
    experiment_id: str
    runs: list[Run]

    @classmethod
    def of(cls, store: Store, name: str | None = None, reference: str = "") -> "History":
        """By default that of the run whose id is `reference`, or else the last trained in."""
        catch_up(store)
        client = store.client
        experiments = {e.name: e.experiment_id for e in client.search_experiments()}
        search = partial(client.search_runs, list(experiments.values()), max_results=1)
        whole_id = re.fullmatch("[0-9a-f]{32}", reference) and search(f"run_id = '{reference}'")
        if not (name := name or (None if whole_id else _trained_here(store))):
            if not (last := whole_id or search(WHOLE)):
                raise UserError("Nothing has been trained here yet. Run dvc repro.")
            name = str(client.get_experiment(last[0].info.experiment_id).name)
        if name not in experiments:
            raise UserError(f'There is no experiment "{name}".{did_you_mean(name, experiments)}')
        end_dead_runs(client, list(experiments.values()))
        runs = client.search_runs([experiments[name]], WHOLE, max_results=50_000)
        return cls(store, client, name, experiments[name], list(runs))

    def find(self, reference: str) -> Run:
        """By `latest`, a registry alias such as `@champion`, a name, or the start of an id."""
        if reference == "latest" and self.name == _trained_here(self.store):
            return self.client.get_run(run_of(self.store, self.store.project / paths.TRAIN))
        if reference == "latest" and self.runs:
            return self.runs[0]
        if aliased := self.aliased(reference.removeprefix("@")):
            return aliased
        named = [run for run in self.runs if run.info.run_name == reference]
        found = named or [run for run in self.runs if run.info.run_id.startswith(reference)]
        if len(found) > 1:
            ids = quoted(run.info.run_id[:SHORT_ID] for run in found)
            raise UserError(f'"{reference}" fits several runs. Give one of their ids: {ids}.')
        if not found:
            hint = did_you_mean(reference, [run.info.run_name for run in self.runs])
            hint = hint or " foldwise compare lists the runs."
            raise UserError(f'Experiment "{self.name}" has no run or alias "{reference}".{hint}')
        return found[0]

    def aliased(self, alias: str) -> Run | None:
        name = plain_name(self.name)
        for model in self.client.search_registered_models(f"name = '{name}'"):
            if version := self.client.get_registered_model(model.name).aliases.get(alias):
                return self.client.get_run(str(self.client.get_model_version(name, version).run_id))
        return None

    def register(self, run: Run, alias: str) -> str:
        """Give the run's model the alias; return the address that MLflow loads it by."""
        name, uri = plain_name(self.name), run.data.tags[MODEL_URI]
        if not self.client.search_registered_models(f"name = '{name}'"):
            self.client.create_registered_model(name)
        model_id = uri.removeprefix("models:/")
        version = self.client.create_model_version(name, uri, run.info.run_id, model_id=model_id)
        self.client.set_registered_model_alias(name, alias, version.version)
        return f"models:/{name}@{alias}"

    def model_folder(self, run: Run) -> Path:
        return Path(download_artifacts(run.data.tags[MODEL_URI]))

    def compare(self, a: Run, b: Run) -> Comparison:
        """Pair the out-of-fold predictions. Raises UserError for runs that cannot be paired."""
        (training_a, cv_a), (training_b, cv_b) = self._outcome(a), self._outcome(b)
        if training_a.source.digest != training_b.source.digest:
            raise UserError("These runs were scored on different data, so they cannot be paired.")
        tried = max(each.written.get("train.best_of", 1) for each in (training_a, training_b))
        return paired(training_a.task, cv_a, cv_b, tried)

    def _outcome(self, run: Run) -> tuple[Training, Scored]:
        if loss_of(run) is None:
            raise UserError(f'"{run.info.run_name}" cannot be compared, as its split.folds is 1.')
        with tempfile.TemporaryDirectory() as folder:
            fetch = partial(self.client.download_artifacts, run.info.run_id, dst_path=folder)
            training, cv = fetch(paths.TRAINING.name), fetch(paths.OUT_OF_FOLD.name)
            return Training.read(Path(training)), Scored.read(Path(cv))


def _trained_here(store: Store) -> str | None:
    """The experiment of the model in data/train."""
    path = store.project / paths.TRAINING
    return Training.read(path).source.name if path.exists() else None


def loss_of(run: Run) -> float | None:
    """The out-of-fold score by which runs are ranked."""
    return run.data.metrics.get("cv/log_loss", run.data.metrics.get("cv/rmse"))
