"""The file that MLflow runs to load a logged model, and to answer its server's requests."""

import io
import json
import os
import sys
from functools import partial
from pathlib import Path
from typing import Any

import pandas as pd
from mlflow import MlflowException
from mlflow.models import set_model
from mlflow.pyfunc import PythonModel, PythonModelContext

import foldwise
from foldwise.errors import UserError

FORMS = 'Give the rows as {"dataframe_records": [{"age": 31}]}, dataframe_split or instances.'


class Served(PythonModel):
    def load_context(self, context: PythonModelContext) -> None:
        self.model = foldwise.load(Path(context.artifacts["model"]))
        server: Any = sys.modules.get("mlflow.pyfunc.scoring_server")
        if server and "__pyfunc_model_path__" in os.environ:  # this process serves only this model
            # MLflow has no public way to read a request. Its own shifts the columns of a long row,
            # and turns the categories `None` into a blank and `001` into 1.
            server.invocations = partial(self._respond, server.InvocationsResponse)

    def predict(self, context: Any, model_input: pd.DataFrame, params: Any = None) -> pd.DataFrame:
        try:
            return self.model.answers(model_input, (params or {}).get("interval") or None)
        except UserError as error:
            raise MlflowException.invalid_parameter_value(str(error)) from None

    def _respond(self, response: Any, body: bytes, content_type: str | None, *_: Any) -> Any:
        """JSON in one of MLflow's forms, or else any file that the command takes."""
        try:
            is_json = (content_type or "").lower().startswith("application/json")
            rows, params = _from_json(body) if is_json else (io.BytesIO(body), {})
            answers, notes = self.model.answers_with_notes(rows, params.get("interval") or None)
        except UserError as error:
            raise MlflowException.invalid_parameter_value(str(error)) from None
        content = {"predictions": answers.to_dict("records"), "notes": notes}
        return response(json.dumps(content), 200, "application/json")


def _from_json(body: bytes) -> tuple[pd.DataFrame, dict[str, Any]]:
    """Each cell keeps its own type, so that no row's depends on another's."""
    try:
        request = json.loads(body)
        [form] = request.keys() & {"dataframe_records", "dataframe_split", "instances", "inputs"}
        rows, columns = request[form], None
        if form == "dataframe_split":
            rows, columns = rows["data"], rows["columns"]
            if any(len(row) != len(columns) for row in rows):
                raise ValueError("a row has more or fewer cells than there are columns")
        elif isinstance(rows, dict) and not all(isinstance(v, list) for v in rows.values()):
            rows = [rows]
        frame = pd.DataFrame(rows, columns=columns, dtype=object)
        return frame.set_axis(range(1, len(frame) + 1)), dict(request.get("params") or {})
    except (ValueError, KeyError, TypeError, AttributeError) as error:
        raise UserError(f"The request cannot be read ({error}). {FORMS}") from None


set_model(Served())
