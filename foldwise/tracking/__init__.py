"""Runs, artifacts and the registry. Only this package imports MLflow."""

import os
import warnings

for _name, _value in {
    "MLFLOW_LOGGING_LEVEL": "CRITICAL",  # what matters is raised too, and then shown plainly
    "MLFLOW_ENABLE_ARTIFACTS_PROGRESS_BAR": "false",
    "MLFLOW_SUPPRESS_PRINTING_URL_TO_STDOUT": "true",
    "MLFLOW_HTTP_REQUEST_MAX_RETRIES": "2",  # the default waits minutes for a server that is down
    "MLFLOW_LOG_UV_FILES": "false",  # a model's requirements are its own, not the project's
}.items():
    os.environ.setdefault(_name, _value)

# An example would put the user's rows into the model, and have MLflow load it a second time.
warnings.filterwarnings("ignore", ".*An input example was not provided")
