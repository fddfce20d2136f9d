"""Which model a name stands for, and what its user should know about that."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

from foldwise import paths
from foldwise.custom import UserFunction
from foldwise.environment import PACKAGE, digest_of_files, file_digest
from foldwise.errors import UserError, quoted
from foldwise.model import Model, user_functions
from foldwise.params import load_params, read_yaml
from foldwise.stored import IN_MLFLOW_MODEL
from foldwise.training import Training

ALIASES = ("champion", "previous")  # those that `promote` sets


@contextmanager
def located(model: str | Path, experiment: str | None = None) -> Iterator[tuple[Path, list[str]]]:
    """The model's folder, for as long as the block lasts, and notes on it.

    An alias comes before a folder of the same name, which `./champion` or a Path means.
    """
    project, latest = paths.enclosing_project(), model == "latest" and not experiment
    root = (project or Path()) if latest else Path(model).expanduser()
    places = (root, root / IN_MLFLOW_MODEL, root / paths.MODEL, root / paths.MODEL.name)
    folder = next((place for place in places if (place / "weights.npz").is_file()), None)
    if latest and not folder:
        raise UserError("There is no trained model here. Run dvc repro in a project, or dvc pull.")
    if isinstance(model, Path) and not folder:
        raise UserError(f"{model} is not a folder with a model.")
    bare = not latest and isinstance(model, str) and model == root.name and paths.has_runs()
    if folder and not (bare and (model in ALIASES or model == "latest")):
        yield folder, stale_notes(root) if folder == root / paths.MODEL else []
        return

    from foldwise.tracking.history import History  # only a run's model needs MLflow
    from foldwise.tracking.models import fetched
    from foldwise.tracking.store import open_store

    subject, name = f"{model} is not a folder with a model, and this", str(model)
    with ExitStack() as stack:
        with open_store(paths.require_runs(subject)) as store:
            uri = History.of(store, experiment, name).model_uri(name)
            logged = stack.enter_context(fetched(uri))
        note = f'"{model}" is taken from MLflow. For the folder of that name, write ./{model}'
        yield logged / IN_MLFLOW_MODEL, [note] * bool(folder)


def stale_notes(project: Path) -> list[str]:
    """A note if the model in data/train is not what `dvc repro` would leave there now."""
    if not (project / paths.TRAINING).exists() or not (project / paths.PARAMS).exists():
        return []
    training, changed = Training.read(project / paths.TRAINING), []
    with suppress(UserError):  # a mistake in params.yaml is for dvc repro to name
        now = load_params(project / paths.PARAMS).of_training()
        keys = [key for key, value in now.items() if training.written.get(key, value) != value]
        changed += [quoted(keys, 3)] * bool(keys)
    changed += [training.source.path] * _data_changed(project, training)
    model = Model.read(project / paths.MODEL)
    for function in user_functions(model.schema, model.numpy_ensemble.config.learners):
        with suppress(UserError):
            if UserFunction.read(str(project / function.reference)).digest != function.digest:
                changed.append(function.reference.rpartition(":")[0])
    changed += ["foldwise's code"] * (training.library not in (None, digest_of_files(PACKAGE)))
    remedy = "Run dvc repro, or dvc checkout after a git checkout."
    note = f"The model is from before a change to {' and '.join(changed)}. {remedy}"
    return [note] if changed else []


def _data_changed(project: Path, training: Training) -> bool:
    file, md5 = project / training.source.path, training.source.md5
    if not md5 or not file.is_file():
        return False
    with suppress(UserError, KeyError, TypeError):
        needs = read_yaml(project / paths.LOCK)["stages"]["ingest"]["deps"]
        if any(need["path"] == training.source.path and need["md5"] != md5 for need in needs):
            return True
    outputs = (project / paths.INGEST, project / paths.TRAINING)
    read_at = min(path.stat().st_mtime if path.exists() else 0 for path in outputs)
    return file.stat().st_ctime >= read_at and file_digest(file) != md5
