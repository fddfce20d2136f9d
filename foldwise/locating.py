"""From what a user calls a model to the folder that holds it."""

from pathlib import Path

from foldwise import paths
from foldwise.errors import UserError

IN_MLFLOW_MODEL = Path("artifacts/model")


def locate(model: str | Path, experiment: str | None = None) -> Path:
    latest = model == "latest" and not experiment
    root = Path() if latest else Path(model)
    for folder in (root, root / IN_MLFLOW_MODEL, root / paths.MODEL):
        if (folder / "weights.npz").is_file():
            return folder
    if latest:
        raise UserError("There is no trained model here. Run dvc repro in a project, or dvc pull.")
    if isinstance(model, Path) or not paths.PARAMS.exists():
        raise UserError(
            f"{model} is not a folder with a model, and this is not a foldwise project."
        )

    from foldwise.tracking.history import History  # only a run's model needs MLflow
    from foldwise.tracking.store import open_store

    with open_store() as client:
        history = History.of(client, experiment)
        return history.model_folder(history.find(model)) / IN_MLFLOW_MODEL
