"""How much the loss rises when one of the user's columns is shuffled."""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from foldwise.scoring.comparison import Comparison, paired
from foldwise.scoring.outcome import Scored
from foldwise.scoring.selection import select
from foldwise.scoring.task import Task
from foldwise.tables.dataset import Dataset

Predict = Callable[[pd.DataFrame], np.ndarray]

# About a second of predicting, whatever the table's size.
MOST_ROWS = 24_000
MOST_CELLS = 16_000_000
CELLS_PER_CALL = 4_000_000
MOST_SHUFFLES = 5  # of each test row
MOST_COLUMNS = 60  # with more, each would get too few rows, so a shortlist is drawn up first
SHORTLIST = 20


@dataclass(frozen=True)
class Importance:
    rises: dict[str, Comparison]  # by column, the largest first: shuffled against as it is
    inputs: int  # more than are in `rises` if those are a shortlist
    rows: int  # behind each figure


def importance(dataset: Dataset, test: Scored, task: Task, predict: Predict) -> Importance:
    random = np.random.default_rng(0)
    shuffler = _Shuffler(dataset.table, test, predict, random)
    names = [column.name for column in dataset.schema.inputs]
    budget = min(MOST_ROWS, MOST_CELLS // dataset.table.shape[1])
    if len(names) > MOST_COLUMNS:
        budget //= 2
        names = _shortlist(shuffler, names, budget)

    picked = shuffler.pick(min(budget // len(names), MOST_SHUFFLES * len(test.y)))
    one_column_at_a_time = np.repeat(np.eye(len(names), dtype=bool), len(picked), axis=0)
    predictions = shuffler.predictions(np.tile(picked, len(names)), names, one_column_at_a_time)
    intact = select(test, picked)
    rises = {
        name: paired(task, replace(intact, predictions=shuffled), intact)
        for name, shuffled in zip(names, np.split(predictions, len(names)), strict=True)
    }
    ranked = dict(sorted(rises.items(), key=lambda item: -item[1].difference))
    return Importance(ranked, len(dataset.schema.inputs), min(len(picked), len(test.y)))


@dataclass(frozen=True)
class _Shuffler:
    table: pd.DataFrame
    test: Scored
    predict: Predict
    random: np.random.Generator

    def pick(self, count: int) -> np.ndarray:
        """Positions in the test set, none twice before all have come once."""
        return np.resize(self.random.permutation(len(self.test.y)), count)

    def predictions(self, picked: np.ndarray, names: list[str], swapped: np.ndarray) -> np.ndarray:
        """Predict the picked rows, with the `swapped` [picked, names] cells from other rows."""
        rows = self.test.rows[picked]
        donors = self.random.choice(self.test.rows, len(rows))
        calls = -(-len(rows) * self.table.shape[1] // CELLS_PER_CALL)
        predictions = []
        for part in np.array_split(np.arange(len(rows)), calls):
            sources = np.where(swapped[part].T, donors[part], rows[part])
            source_of = dict(zip(names, sources, strict=True))
            columns = {
                name: column.array.take(source_of.get(name, rows[part]))
                for name, column in self.table.items()
            }
            predictions.append(self.predict(pd.DataFrame(columns)))
        return np.concatenate(predictions)


def _shortlist(shuffler: _Shuffler, names: list[str], budget: int) -> list[str]:
    """Swap a random tenth of each row's cells; keep the columns that go with the largest changes.

    This looks at the predictions alone, never at the target.
    """
    picked = shuffler.pick(budget)
    swapped = shuffler.random.random((budget, len(names)), dtype=np.float32) < 0.1
    shuffled = shuffler.predictions(picked, names, swapped)
    change = np.abs(shuffled - shuffler.test.predictions[picked]).sum(axis=1)
    blame = (change - change.mean()).astype(np.float32) @ swapped
    return [names[position] for position in np.argsort(-blame)[:SHORTLIST]]
