"""The registered model, whose alias `champion` is the address that deployments use."""

from dataclasses import dataclass

from mlflow import MlflowClient
from mlflow.entities import Run
from mlflow.entities.model_registry import ModelVersion, RegisteredModel

from foldwise.display import plain_name
from foldwise.errors import UserError
from foldwise.tracking.models import LOST, MODEL_URI, has_files
from foldwise.tracking.store import NAME, unless_taken

CHAMPION = "champion"
PREVIOUS = "previous"  # the champion before this one


@dataclass(frozen=True)
class Registry:
    client: MlflowClient
    name: str  # the project's

    def aliased(self, alias: str) -> ModelVersion | None:
        model = self._model()
        version = model and model.aliases.get(alias)
        return self.client.get_model_version(model.name, version) if model and version else None

    def register(self, run: Run) -> ModelVersion:
        """The run's model as a version, which is made if need be."""
        client, name, uri = self.client, plain_name(self.name), self.model_uri(run)
        if not has_files(uri):
            raise UserError(f'The files of "{run.info.run_name}" are {LOST}')
        if model := self._model():
            name = model.name
        else:
            with unless_taken():
                client.create_registered_model(name)
        if not model or NAME not in model.tags:
            client.set_registered_model_tag(name, NAME, plain_name(self.name))
        if version := self._version(run):
            return version
        model_id = uri.removeprefix("models:/")
        return client.create_model_version(name, uri, run.info.run_id, model_id=model_id)

    def crown(self, version: ModelVersion) -> str:
        """Returns the address that MLflow loads the champion by."""
        if not has_files(uri_of(version)):
            raise UserError(f"The files of version {version.version} are {LOST}")
        former, alias = self.aliased(CHAMPION), self.client.set_registered_model_alias
        if former and former.version != version.version:
            alias(version.name, PREVIOUS, former.version)
        alias(version.name, CHAMPION, version.version)
        return f"models:/{version.name}@{CHAMPION}"

    def model_uri(self, run: Run) -> str:
        """A registered version's, if there is one, since that outlasts the run's experiment."""
        version = self._version(run)
        return uri_of(version) if version else run.data.tags[MODEL_URI]

    def _version(self, run: Run) -> ModelVersion | None:
        versions = self.client.search_model_versions(f"run_id = '{run.info.run_id}'")
        model = self._model() if versions else None
        return next((each for each in versions if model and each.name == model.name), None)

    def _model(self) -> RegisteredModel | None:
        """Also if its user has renamed it."""
        for key in ("name", f"tags.`{NAME}`"):
            for found in self.client.search_registered_models(f"{key} = '{plain_name(self.name)}'"):
                return self.client.get_registered_model(found.name)
        return None


def uri_of(version: ModelVersion) -> str:
    return f"models:/{version.name}/{version.version}"
