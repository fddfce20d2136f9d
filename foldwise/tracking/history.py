"""Finding earlier runs and their models, and fetching what it takes to judge them."""

import re
import tempfile
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path

from mlflow import MlflowException
from mlflow.entities import Experiment, Run

from foldwise import paths
from foldwise.contender import Contender
from foldwise.errors import UserError, did_you_mean, quoted
from foldwise.model import Model
from foldwise.pairing import Pairing, pair, pair_on
from foldwise.rows import Scored
from foldwise.seen import Seen
from foldwise.stored import IN_MLFLOW_MODEL, open_model
from foldwise.tracking.models import LOST, MISSING, MODEL_URI, fetched
from foldwise.tracking.registry import CHAMPION, Registry, uri_of
from foldwise.tracking.runs import DELETED, FINGERPRINT, WHOLE, catch_up, end_dead_runs
from foldwise.tracking.store import NAME, Store, paged
from foldwise.training import Training

SHORT_ID = 8
ONLY_HERE = (
    "The champion is kept in this copy's mlflow.db, which git and DVC do not carry. To share one "
    "between clones, set MLFLOW_TRACKING_URI."
)


@dataclass(frozen=True)
class History:
    """The whole training runs of one experiment, newest first."""

    store: Store
    name: str  # as it was first given
    experiment: Experiment | None  # None if its user has deleted it
    runs: list[Run]
    latest: str | None  # the run of data/train, or "" if that was deleted; None if not meant
    _contenders: dict[str, Contender] = field(default_factory=dict)

    @classmethod
    def of(cls, store: Store, name: str | None = None, reference: str = "") -> "History":
        """By default that of the run whose id is `reference`, the project's, or the last used."""
        client, trained, latest = store.client, store.project / paths.TRAINING, catch_up(store)
        own = store.name or (Training.read(trained).source.name if trained.exists() else None)
        experiment = store.experiment(name or own) if name or own else None  # type: ignore[arg-type]
        if name and not experiment:
            hint = did_you_mean(name, (each.name for each in store.experiments()))
            raise UserError(f'There is no experiment "{name}".{hint}')
        run = None if name else _run_with_id(store, reference)
        known = run or experiment or trained.exists()
        if not known and not (own and Registry(client, own).aliased(CHAMPION)):
            everywhere = [each.experiment_id for each in store.experiments()]
            if not (run := next(iter(client.search_runs(everywhere, WHOLE, max_results=1)), None)):
                raise UserError("Nothing has been trained here yet. Run dvc repro.")
        if run:
            experiment = client.get_experiment(run.info.experiment_id)
        name, runs = str(own), []
        if experiment:
            name, ids = experiment.tags.get(NAME, experiment.name), [experiment.experiment_id]
            end_dead_runs(client, ids)
            runs = list(paged(partial(client.search_runs, ids, WHOLE)))
        here = trained.exists() and name == own
        return cls(store, name, experiment, runs, (latest or "") if here else None)

    @property
    def registry(self) -> Registry:
        return Registry(self.store.client, self.name)

    def find(self, reference: str) -> Run:
        """By `latest`, a registry alias such as `@champion`, a name, or the start of an id."""
        if reference == "latest" and self.latest == "":
            raise UserError(f"There is a model in {paths.TRAIN}, but {DELETED}")
        if reference == "latest" and (self.latest or self.runs):
            return self.store.client.get_run(self.latest) if self.latest else self.runs[0]
        if version := self.registry.aliased(reference.removeprefix("@")):
            if not (run := _run_with_id(self.store, str(version.run_id))):
                raise UserError(
                    f'The run of "{reference}" was purged from MLflow, with its scores. Its model '
                    "still predicts, but cannot be judged; promote needs --force."
                )
            return run
        named = [run for run in self.runs if run.info.run_name == reference]
        found = named or [run for run in self.runs if run.info.run_id.startswith(reference)]
        if len(found) > 1:
            ids = quoted(run.info.run_id[:SHORT_ID] for run in found)
            raise UserError(f'"{reference}" fits several runs. Give one of their ids: {ids}.')
        if not found and reference.removeprefix("@") == CHAMPION:
            where = "" if self.store.server else f" {ONLY_HERE}"
            raise UserError(f'"{self.name}" has no champion here. Run foldwise promote.{where}')
        if not found:
            hint = did_you_mean(reference, [run.info.run_name for run in self.runs])
            hint = hint or " foldwise compare lists the runs."
            raise UserError(f'Experiment "{self.name}" has no run or alias "{reference}".{hint}')
        return found[0]

    def model_uri(self, reference: str) -> str:
        """An alias leads to its model even if the run is gone."""
        version = reference != "latest" and self.registry.aliased(reference.removeprefix("@"))
        return uri_of(version) if version else self.find(reference).data.tags[MODEL_URI]

    def compare(self, a: Run, b: Run, on: Path | None = None) -> Pairing:
        """Raises UserError for runs that cannot be paired."""
        if on:
            return pair_on(self.contender(a), self.contender(b), on)
        newest_first = sorted((a, b), key=lambda run: -run.info.start_time)
        sources = [self.contender(run).training.source for run in newest_first]
        if (self.store.project / paths.TRAINING).exists():
            sources.append(Training.read(self.store.project / paths.TRAINING).source)
        files = dict.fromkeys(self.store.project / source.path for source in sources)
        return pair(self.contender(a), self.contender(b), filter(Path.exists, files))

    def contender(self, run: Run) -> Contender:
        client, run_id = self.store.client, run.info.run_id
        if run_id not in self._contenders:
            held = {artifact.path for artifact in client.list_artifacts(run_id)}
            if paths.TRAINING.name not in held:
                raise UserError(f'The files of "{run.info.run_name}" are {LOST}')
            with tempfile.TemporaryDirectory() as folder:
                fetch = partial(client.download_artifacts, run_id, dst_path=folder)
                files = {Training: paths.TRAINING, Scored: paths.OUT_OF_FOLD, Seen: paths.SEEN}
                parts: list = [
                    kind.read(Path(fetch(path.name))) if path.name in held else None  # type: ignore[attr-defined]
                    for kind, path in files.items()
                ]
            name, load = str(run.info.run_name), partial(self._model_of, run)
            self._contenders[run_id] = Contender(name, parts[0], parts[1], parts[2], load)
        return self._contenders[run_id]

    def _model_of(self, run: Run) -> Model:
        with fetched(self.registry.model_uri(run)) as folder:
            return open_model(folder / IN_MLFLOW_MODEL)


def _run_with_id(store: Store, reference: str) -> Run | None:
    """A whole training run, in any experiment."""
    try:
        run = store.client.get_run(reference) if re.fullmatch("[0-9a-f]{32}", reference) else None
    except MlflowException as error:
        if error.error_code != MISSING:
            raise
        return None
    return run if run and FINGERPRINT in run.data.tags else None


def loss_of(run: Run) -> float | None:
    """The out-of-fold score by which runs are ranked."""
    return run.data.metrics.get("cv/log_loss", run.data.metrics.get("cv/rmse"))
