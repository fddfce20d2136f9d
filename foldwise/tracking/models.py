"""A saved model as an MLflow model that works anywhere: logged to a run, or exported."""

import shutil
import tempfile
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from importlib.metadata import packages_distributions
from pathlib import Path

import mlflow
import numpy as np
from mlflow import MlflowClient, MlflowException, entities, models, types
from mlflow.artifacts import download_artifacts, list_artifacts
from mlflow.types.schema import AnyType

from foldwise.environment import PACKAGE, installed, library_settings
from foldwise.errors import UserError
from foldwise.features.encoder import Inputs
from foldwise.model import Model, user_functions
from foldwise.storage import write_text
from foldwise.stored import bundled_code

MODEL_URI = "foldwise.model_uri"  # a run's tag
MISSING = "RESOURCE_DOES_NOT_EXIST"
LOST = (
    "gone from MLflow's store. Put mlruns/ back, or go back to that run's params.yaml and data, "
    "and run dvc repro."
)
LIBRARIES = (
    *("mlflow", "numpy", "pandas", "pyarrow", "pydantic", "scikit-learn"),
    *("chardet", "clevercsv", "liac-arff", "python-calamine"),  # for the files sent to a server
)
FOR_KERAS = ("keras", "tensorflow", "psutil")
CHECKED_ROWS = 200
TOLERANCE = 1e-4


def log_model(client: MlflowClient, run_id: str, folder: Path) -> str:
    """Returns its id. mlflow.pyfunc.log_model would use the caller's active run."""
    run = client.get_run(run_id)
    experiment, params = run.info.experiment_id, run.data.params
    if earlier := run.data.tags.get(MODEL_URI):  # whose files were lost
        logged = client.get_logged_model(earlier.removeprefix("models:/"))
    else:
        logged = client.create_logged_model(experiment, "model", run_id, params=params)
    model_id = logged.model_id
    about = models.Model(logged.artifact_location, run_id, model_uuid=model_id, model_id=model_id)
    with tempfile.TemporaryDirectory() as scratch:
        save_model(folder, Path(scratch, "model"), about)
        client.log_model_artifacts(model_id, str(Path(scratch, "model")))
    if not earlier:
        client.finalize_logged_model(model_id, "READY")
        client.log_outputs(run_id, [entities.LoggedModelOutput(model_id, step=0)])
        client.set_tag(run_id, MODEL_URI, logged.model_uri)
    return model_id


def has_files(uri: str) -> bool:
    try:
        return any(file.path.endswith("MLmodel") for file in list_artifacts(uri))
    except MlflowException as error:
        if error.error_code != MISSING:
            raise
        return False


@contextmanager
def fetched(uri: str) -> Iterator[Path]:
    """The folder of a logged model, for as long as the block lasts."""
    if not has_files(uri):
        raise UserError(f"The model's files are {LOST}")
    with tempfile.TemporaryDirectory() as scratch:
        yield Path(download_artifacts(uri, dst_path=scratch))


def save_model(folder: Path, destination: Path, about: models.Model | None = None) -> None:
    model = Model.read(folder)
    # MLflow asks for an example, which would put the user's rows into the model.
    with library_settings(), warnings.catch_warnings(action="ignore"):
        mlflow.pyfunc.save_model(
            str(destination),
            mlflow_model=about,
            python_model=str(PACKAGE / "tracking" / "served.py"),
            artifacts={"model": str(folder)},
            code_paths=[str(PACKAGE)],
            signature=_signature(model),
            pip_requirements=_requirements(model),
        )


def _signature(model: Model) -> models.ModelSignature:
    """Inputs are named but untyped, and the model checks them itself.

    MLflow's own types would refuse a null or a whole number, and turn "false" into true.
    """
    kinds = {"f": "double", "i": "long", "b": "boolean"}
    columns = model.task.columns(model.task.predictions(np.zeros((1, model.task.width))))
    inputs: list = [types.ColSpec(AnyType(), column.name) for column in model.schema.given.inputs]
    outputs: list = [types.ColSpec(kinds.get(columns[k].dtype.kind, "string"), k) for k in columns]
    params = types.ParamSchema([types.ParamSpec("interval", "double", 0.0)])
    return models.ModelSignature(types.Schema(inputs), types.Schema(outputs), params)


def _requirements(model: Model) -> list[str]:
    """With what the user's own code imports, and TensorFlow only for a Keras model of theirs."""
    names = list(LIBRARIES)
    functions = user_functions(model.schema, model.numpy_ensemble.config.learners)
    if any(function is not model.schema.derive for function in functions):
        names += FOR_KERAS
    if imports := {name for function in functions for name in function.imports}:
        providers = packages_distributions()
        names += sorted(own for name in imports for own in providers.get(name, ()))
    return [f"{name}=={installed(name)}" for name in dict.fromkeys(names)]


def export_model(source: Path, folder: Path, onnx: bool = False) -> None:
    """`source` holds a saved model. `folder` appears whole, or not at all."""
    from foldwise.reports.charts import render

    model = Model.read(source)
    folder.absolute().parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=folder.absolute().parent, prefix=".export") as scratch:
        whole, logged = Path(scratch, "model"), source.parent.parent
        if bundled_code(source):  # with the code that it was trained by
            leftovers = shutil.ignore_patterns("registered_model_meta", "network.onnx")
            shutil.copytree(logged, whole, ignore=leftovers)
        else:
            save_model(source, whole)
        if onnx:
            write_onnx(model, whole / "network.onnx")
        write_text(whole / "README.md", render("export.md", model=model, onnx=onnx))
        whole.replace(folder)


def write_onnx(model: Model, path: Path) -> None:
    """The graph takes those parts of Inputs that are not empty, and gives `predictions`.

    It is held to predicting random inputs as the model does, but for the odd row that lies within
    a rounding error of a tree's threshold.
    """
    from foldwise.nn.models import write_graph

    rng, encoder = np.random.default_rng(0), model.encoder
    numbers, flags, codes = ((CHECKED_ROWS, len(encoder.features(p))) for p in Inputs._fields[:3])
    rates = model.target_encoder.transform(np.zeros(codes, np.int64)).shape
    sample = Inputs(
        rng.standard_normal(numbers, np.float32),
        rng.integers(2, size=flags, dtype=np.uint8),
        rng.integers(max(1, sum(encoder.vectors)), size=codes, dtype=np.int32),
        rng.standard_normal(rates, np.float32),
    )
    if novelty := model.numpy_ensemble.config.novelty:  # or nearly every row would get the prior
        sample.numbers.clip(novelty.low, novelty.high, out=sample.numbers)
    expected, found = (
        model.numpy_ensemble.predict(sample),
        write_graph(model.ensemble, sample, path),
    )
    gaps = np.abs(found - expected).max(axis=1) / np.abs(expected).max()
    if not (gap := np.quantile(gaps, 0.98)) <= TOLERANCE:
        raise UserError(f"The ONNX graph is off by {gap:.2g}, so nothing was written. Drop --onnx.")
