"""The account of a training that is kept beside its model."""

from typing import Any

from foldwise.params.file import as_text
from foldwise.scoring.outcome import Curve
from foldwise.scoring.task import Task
from foldwise.stored import Record
from foldwise.tables.dataset import Source


class Training(Record):
    """It holds no time and no run id, so the same training always writes the same bytes."""

    fingerprint: str  # of the data, parameters and model; MLflow's run is found by it
    source: Source
    task: Task
    written: dict[str, Any]  # the parameters, as in params.yaml
    resolved: dict[str, Any]  # the same, with each `auto` as the value it became
    curves: list[Curve]
    cv_metrics: dict[str, float]
    summary: str

    @property
    def card(self) -> dict[str, str]:
        """The facts that a report lists."""
        return {
            "Data": self.source.path,
            "Data digest": self.source.digest,
            "Training fingerprint": self.fingerprint,
            **{key: as_text(v) for key, v in self.resolved.items() if v not in (None, [], {})},
        }
