"""From a table to a tracked, reproducible neural model whose scores can be believed."""

import os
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
