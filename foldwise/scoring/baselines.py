"""Simple models on the same split, which a network has to beat to be worth its keep."""

from dataclasses import dataclass
from pathlib import Path
from typing import Self

import numpy as np

from foldwise.scoring.task import Classification, Regression

MAJORITY, MEAN, LINEAR, TREES = "majority class", "mean", "linear model", "boosted trees"

# Work is limited by size and never by the clock, so that the same data gives the same baselines.
MOST_ROWS = 100_000
MOST_CELLS = 5_000_000  # rows x inputs
MOST_PROBABILITIES = 2_000_000  # rows x classes
HELD_OUT = 0.15  # of the training rows: they stop the trees and pick the linear model's penalty


@dataclass(frozen=True)
class Baselines:
    predictions: dict[str, np.ndarray]  # by name, for the test rows: [n, classes] or [n, 1]
    notes: tuple[str, ...] = ()  # sentences on what was cut short

    def write(self, path: Path) -> None:
        np.savez(
            path,
            names=list(self.predictions),
            predictions=np.stack(list(self.predictions.values())),
            notes=np.array(self.notes, dtype=str),
        )

    @classmethod
    def read(cls, path: Path) -> Self:
        with np.load(path) as arrays:
            predictions = dict(zip(arrays["names"].tolist(), arrays["predictions"], strict=True))
            return cls(predictions, tuple(arrays["notes"].tolist()))


def fit_baselines(
    labels: tuple[str, ...], x_train: np.ndarray, y_train: np.ndarray, x_test: np.ndarray
) -> Baselines:
    """Fit on the original training rows, not augmented ones. `labels` is empty for regression."""
    from foldwise.scoring.rivals import Contest  # scikit-learn takes a second; reading needs none

    task = Classification(labels=labels) if labels else Regression()
    if labels:
        rows_by_class = np.bincount(y_train, minlength=len(labels)) + 0.5  # none is impossible
        name, constant = MAJORITY, (rows_by_class / rows_by_class.sum()).astype(np.float32)
    else:
        name, constant = MEAN, y_train.mean(keepdims=True)
    predictions = {name: np.tile(constant, (len(x_test), 1))}

    rows, held_out = _sample(y_train, x_train.shape[1], len(labels))
    if not held_out or not np.ptp(y_train[rows[held_out:]]):
        return Baselines(predictions, ("The training rows are too few for other baselines.",))

    contest = Contest(task, x_train[rows], y_train[rows], held_out, x_test)
    predictions[LINEAR] = contest.linear()
    predictions[TREES], cut_short_at = contest.trees()
    notes = []
    if len(rows) < len(y_train):
        notes.append(
            f"To save time, the {LINEAR} and the {TREES} learned from a sample of {len(rows):,} "
            f"of the {len(y_train):,} training rows. They may do better with all of them."
        )
    if cut_short_at:
        notes.append(f"To save time, the {TREES} were stopped after {cut_short_at} rounds.")
    return Baselines(predictions, tuple(notes))


def _sample(y: np.ndarray, inputs: int, classes: int) -> tuple[np.ndarray, int]:
    """Shuffled rows, and how many of the first are held out. The others include every class."""
    order = np.random.default_rng(0).permutation(len(y))
    firsts = np.unique(y[order], return_index=True)[1] if classes else np.array([0])
    most = min(MOST_ROWS, MOST_CELLS // inputs, MOST_PROBABILITIES // max(classes, 1))
    others = np.delete(order, firsts)[: max(most - len(firsts), 0)]
    return np.concatenate([others, order[firsts]]), int(HELD_OUT * len(others))
