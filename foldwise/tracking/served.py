"""The file that MLflow runs to load a logged model."""

import os
import sys
from typing import Any

import pandas as pd
from mlflow import MlflowException
from mlflow.models import set_model
from mlflow.pyfunc import PythonModel, PythonModelContext

import foldwise
from foldwise.errors import UserError


class Served(PythonModel):
    def load_context(self, context: PythonModelContext) -> None:
        self.model = foldwise.load(context.artifacts["model"])
        server = sys.modules.get("mlflow.pyfunc.scoring_server")
        if server and "__pyfunc_model_path__" in os.environ:  # this process serves only this model
            server.parse_csv_input = _cells_as_written  # type: ignore[attr-defined]

    def predict(self, context: Any, model_input: pd.DataFrame, params: Any = None) -> pd.DataFrame:
        try:
            return self.model.answers(model_input, (params or {}).get("interval") or None)
        except UserError as error:
            raise MlflowException.invalid_parameter_value(str(error)) from None


def _cells_as_written(csv_input: Any, schema: Any = None) -> pd.DataFrame:
    """MLflow's own reader turns the categories `None` into a blank and `001` into 1."""
    try:
        return pd.read_csv(csv_input, dtype=str, keep_default_na=False)
    except ValueError as error:
        raise MlflowException.invalid_parameter_value(f"The CSV cannot be read: {error}") from None


set_model(Served())
