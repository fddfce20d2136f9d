"""A saved model as an MLflow model: with its code, signature and requirements."""

from importlib.metadata import version
from pathlib import Path
from typing import Any

import mlflow
from mlflow.models import ModelSignature
from mlflow.types.schema import AnyType, ColSpec, Schema

from foldwise.network import tensorflow_version
from foldwise.tables import schema as tables

PACKAGE = Path(__file__).parents[1]
LIBRARIES = ("mlflow", "keras", "numpy", "pandas", "pyarrow", "pydantic", "scikit-learn")
X86 = "platform_machine == 'x86_64' or platform_machine == 'AMD64'"
NOT_X86 = "platform_machine != 'x86_64' and platform_machine != 'AMD64'"


def log_model(run_id: str, folder: Path) -> None:
    with mlflow.start_run(run_id):
        logged = mlflow.pyfunc.log_model(name="model", **_description(folder))
        mlflow.set_tag("foldwise.model_uri", logged.model_uri)


def save_model(folder: Path, destination: Path) -> None:
    mlflow.pyfunc.save_model(str(destination), **_description(folder))


def _description(folder: Path) -> dict[str, Any]:
    return {
        "python_model": str(PACKAGE / "tracking" / "served.py"),
        "artifacts": {"model": str(folder)},
        "code_paths": [str(PACKAGE)],
        "signature": _signature(tables.Schema.read(folder / "schema.json")),
        "pip_requirements": _requirements(),
    }


def _signature(schema: tables.Schema) -> ModelSignature:
    """Inputs are named but untyped, and the model checks them itself.

    MLflow's own types would refuse a null or a whole number, and turn "false" into true.
    """
    kind = schema.label_values.dtype.kind if schema.labels else "f"
    prediction = {"f": "double", "i": "long", "b": "boolean"}.get(kind, "string")
    probabilities = [ColSpec("double", f"probability_{label}") for label in schema.labels]
    return ModelSignature(
        Schema([ColSpec(AnyType(), column.name) for column in schema.inputs]),
        Schema([ColSpec(prediction, "prediction"), *probabilities]),
    )


def _requirements() -> list[str]:
    tensorflow = tensorflow_version()
    return [
        *(f"{name}=={version(name)}" for name in LIBRARIES),
        f"tensorflow-cpu=={tensorflow}; {X86}",
        f"tensorflow=={tensorflow}; {NOT_X86}",
    ]
