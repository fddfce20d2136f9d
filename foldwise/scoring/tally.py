"""Scores for new rows that come with their target, gathered batch by batch."""

import numpy as np

from foldwise.scoring.task import Classification, Task
from foldwise.scoring.wording import METRIC_NAMES, figure

SHOWN = ("accuracy", "f1", "roc_auc", "log_loss", "rmse", "mae", "r2")
MOST_CELLS = 4_000_000  # past this many predictions, a random sample of them is scored


class Tally:
    def __init__(self, task: Task) -> None:
        self.task = task
        self.known = self.unknown = 0
        self._share = 1.0
        self._kept: list[np.ndarray] = []  # each [rows, 1 + outputs]: the target, the predictions
        self._rng = np.random.default_rng(0)

    def update(self, y: np.ndarray, predictions: np.ndarray) -> None:
        """`y` is NaN where the target is blank, or is a class that the model does not know."""
        rows = np.column_stack([y, predictions])[~np.isnan(y)]
        self.known += len(rows)
        self.unknown += len(y) - len(rows)
        self._kept.append(self._sample(rows, self._share))
        if sum(part.size for part in self._kept) > MOST_CELLS:
            self._kept = [self._sample(part, 0.5) for part in self._kept]
            self._share /= 2

    def lines(self) -> list[str]:
        if not self.known + self.unknown:
            return []
        lines = [f"{self.unknown:,} rows have a blank or unknown target, and are not scored."]
        if not self.known:
            return lines
        rows = np.concatenate(self._kept)
        y = rows[:, 0].astype(int) if isinstance(self.task, Classification) else rows[:, 0]
        metrics = self.task.metrics(y, rows[:, 1:])
        scores = ", ".join(f"{METRIC_NAMES[m]} {figure(metrics[m])}" for m in SHOWN if m in metrics)
        among = f"a sample of {len(rows):,}" if self._share < 1 else f"{len(rows):,}"
        return [f"Scores on {among} rows: {scores}", *(lines if self.unknown else [])]

    def _sample(self, rows: np.ndarray, share: float) -> np.ndarray:
        return rows[self._rng.random(len(rows)) < share]
