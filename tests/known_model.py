"""Evaluations of a model that is known to read one column and no other."""

import numpy as np
import pandas as pd
from scipy.special import softmax

from foldwise.data.schema import Column, Dataset, Schema, Source
from foldwise.evaluation import Evaluation
from foldwise.params import EvaluateParams, Params
from foldwise.rows import Rows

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
        return Rows(rows, y[rows], folds, groups=rows).scored(predict(table.iloc[rows]))

    training, testing = np.split(np.arange(ROWS), [ROWS - TEST_ROWS])
    test = scored(testing, np.full(TEST_ROWS, -1))
    guess = np.full_like(test.predictions, 1 / len(labels) if labels else 0)
    task = schema.task.fitted(Params(), schema.target, scored(training, training % 5))
    baselines = {task.constant_name: guess, "linear model": test.predictions}
    baselines["boosted trees"] = from_values(test.y)
    parts = {"test": test} | ({"cv": scored(training, training % 5)} if cv else {})
    notes = {"baselines": (), "split": ("The scores are for more rows.",), "model": ()}
    return Evaluation(dataset, parts, task, predict, baselines, EvaluateParams(**params), notes)
