"""From a table to a tracked, reproducible neural model whose scores can be believed."""

import os
from pathlib import Path
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from foldwise.predictor import Model

# The libraries read these once, as they are imported, so they are set before anything else runs.
QUIET_AND_OFFLINE = {
    "DVC_NO_ANALYTICS": "1",
    "GX_ANALYTICS_ENABLED": "false",
    "MLFLOW_DISABLE_TELEMETRY": "true",
    "MLFLOW_MODEL_CATALOG_URI": "",
    "ORT_DISABLE_TELEMETRY": "1",
    "TF_CPP_MIN_LOG_LEVEL": "3",
    "TF_ENABLE_ONEDNN_OPTS": "0",
}
for _name, _value in QUIET_AND_OFFLINE.items():
    os.environ.setdefault(_name, _value)


def load(model: str | Path = "latest", experiment: str | None = None) -> "Model":
    """A model that takes raw rows.

    `model` is `latest`, a run's name or id, a registry alias such as `champion`, or a folder: an
    exported model, or a project, whose latest model is meant.
    """
    from foldwise.locating import locate

    folder = locate(model, experiment)
    from foldwise.predictor import Model  # slow, so a wrong name is refused first

    return Model.read(folder)
