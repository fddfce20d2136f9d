"""A saved view for MLflow's UI: the scores as columns, and the pictures side by side.

MLflow's own view shows no metrics, and hides each picture under a list of all the parameters.
"""

import json

from mlflow import MlflowClient

NAME = "foldwise"
COLUMNS = ("log_loss", "accuracy", "roc_auc", "rmse", "r2")


def address_of_view(experiment_id: str) -> str:
    """Without `workflowType`, the UI opens on its pages for language models."""
    query = f"workflowType=machine_learning&viewStateShareKey={NAME}"
    return f"/#/experiments/{experiment_id}/runs?{query}"


def save_view(
    client: MlflowClient, experiment_id: str, metrics: list[str], images: list[str]
) -> None:
    shown = [name for name in metrics if name.partition("/")[2] in COLUMNS]
    pictures = [
        {"type": "IMAGE", "imageKeys": [key], "step": 0, "showRunParams": False, "uuid": key}
        | {"metricSectionId": "pictures", "deleted": False, "isGenerated": True}
        for key in images
    ]
    section = {"uuid": "pictures", "name": "Pictures", "display": True, "isReordered": True}
    state = {
        "selectedColumns": [f"metrics.`{name}`" for name in sorted(shown)],
        "compareRunCharts": pictures,
        "compareRunSections": [section | {"columns": 1, "cardHeight": 500}],
        "isAccordionReordered": True,
    }
    view = {"name": NAME, "createdAt": 0, "state": json.dumps(state)}
    client.set_experiment_tag(experiment_id, f"mlflow.sharedViewState.{NAME}", json.dumps(view))
