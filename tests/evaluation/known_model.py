"""Evaluations of a model that is known to read one column and no other."""

import numpy as np
import pandas as pd
from scipy.special import softmax

from foldwise.evaluation.evaluate import evaluate
from foldwise.params.decision import DecisionParams, EvaluateParams
from foldwise.scoring.baselines import LINEAR, MAJORITY, MEAN, TREES, Baselines
from foldwise.scoring.outcome import Scored
from foldwise.scoring.task import task_for
from foldwise.tables.dataset import Dataset, Source
from foldwise.tables.schema import Column, Schema

ROWS, TEST_ROWS = 600, 300


def evaluated(labels=("no", "yes"), signal="signal", others=None, image=None, cv=True, **params):
    """The last rows are the test set. The linear baseline is the model; the trees know better."""
    random = np.random.default_rng(0)
    y = random.integers(len(labels), size=ROWS) if labels else random.normal(size=ROWS)
    others = {"noise": random.normal(size=ROWS)} if others is None else others
    inputs = pd.DataFrame({**others, signal: y + random.normal(scale=0.5, size=ROWS)})
    columns = tuple(Column(name=name, kind="number") for name in inputs)
    schema = Schema(columns=columns, target=f"{signal} target", labels=labels, image=image)
    source = Source(name=signal, path=f"{signal}.csv", test_path=None, digest="0", test_rows=0)
    table = pd.concat([inputs, pd.Series(y, name=schema.target)], axis=1)
    dataset = Dataset(table, y, np.arange(ROWS) + 2, schema, source)

    def from_values(values):
        distances = values[:, None] - np.arange(len(labels))
        return softmax(-2 * distances**2, axis=1) if labels else values[:, None]

    def predict(rows):
        assert rows.dtypes.equals(table.dtypes)
        return from_values(rows[signal].to_numpy())

    def scored(rows, folds):
        return Scored(rows, y[rows], predict(table.iloc[rows]), folds, groups=rows)

    training, testing = np.split(np.arange(ROWS), [ROWS - TEST_ROWS])
    test = scored(testing, np.full(TEST_ROWS, -1))
    guess = np.full_like(test.predictions, 1 / len(labels) if labels else 0)
    rivals = {MAJORITY if labels else MEAN: guess, LINEAR: test.predictions}
    baselines = Baselines(rivals | {TREES: from_values(test.y)})
    task = task_for(schema, DecisionParams(), y[training])
    out_of_fold = scored(training, training % 5) if cv else None
    return evaluate(dataset, test, out_of_fold, task, predict, baselines, EvaluateParams(**params))
