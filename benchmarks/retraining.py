"""How often the gate and the watch err, with real trainings on a world that does not change.

python -m benchmarks.retraining [TRIALS]

In each trial a champion learns from 600 rows, and a challenger with the same recipe from a window
of as many rows that has moved on by 300. So neither is better, but by luck.
"""

import sys
import tempfile
from collections import Counter
from pathlib import Path

import numpy as np
import pandas as pd

from foldwise import pipeline
from foldwise.pairing import Contender, pair, pair_on
from foldwise.params import Params
from foldwise.watching import check

RECIPE = {"data.target": "y", "model.networks": ["bins"], "train.epochs": 30}
ROWS, MOVE = 600, 300


def world(rows: int, seed: int, classes: bool, slope: float = 1.0) -> pd.DataFrame:
    random = np.random.default_rng(seed)
    table = pd.DataFrame(random.normal(size=(rows, 4)).round(4), columns=list("abcd"))
    signal = slope * (1.5 * table["a"] + table["b"] * table["c"])
    y = signal + random.logistic(size=rows)
    return table.assign(y=np.where(y > 0, "yes", "no") if classes else y.round(3))


def contender(table: pd.DataFrame, changes: dict, name: str = "run") -> tuple[Contender, dict]:
    """A run on the table, and its test loss as MLflow names it."""
    params = Params().changed(changes)
    dataset = pipeline.ingest(params, table)
    split, encoded = pipeline.prepare(dataset, params)
    run = pipeline.remember(dataset, split, pipeline.train(encoded, params))
    test, task = split.test, run.model.task
    predictions = run.model.predict_typed(split.design.applied(dataset).table.iloc[test.positions])
    scores = {f"test/{task.loss_name}": task.loss(test.y, predictions, test.weights)}
    return Contender(name, run.record, run.cv, run.seen, lambda: run.model), scores


def errors(trials: int, classes: bool, recipe: dict = RECIPE) -> Counter:
    """Each trial's challenger is the next one's champion."""
    counts, table = Counter(), world(ROWS + MOVE * (trials + 1), 0, classes)
    champion, _ = contender(table[:ROWS], recipe)
    with tempfile.TemporaryDirectory() as folder:
        today, later, weaker = (
            Path(folder, f"{name}.csv") for name in ("today", "later", "weaker")
        )
        for trial in range(1, trials + 1):
            window = table[trial * MOVE :][:ROWS]
            window.to_csv(today, index=False)
            table[trial * MOVE + ROWS :][:MOVE].to_csv(later, index=False)
            world(MOVE, trial, classes, slope=0).to_csv(weaker, index=False)
            challenger, scores = contender(window, recipe | {"train.seed": trial})
            verdict = pair(challenger, champion, [today]).comparison.verdict
            on_file = pair_on(challenger, champion, later).comparison.verdict
            counts["promoted"] += verdict == "better"
            counts["called worse"] += verdict == "worse"
            counts["promoted --on"] += on_file == "better"
            counts["false alarm"] += check(challenger, scores, later).verdict == "worse"
            counts["lost signal caught"] += check(challenger, scores, weaker).verdict == "worse"
            champion = challenger
    return counts


if __name__ == "__main__":
    trials = int(sys.argv[1]) if sys.argv[1:] else 200
    for name, classes in (("classes", True), ("numbers", False)):
        found = errors(trials, classes)
        print(
            name, {key: round(100 * count / trials, 1) for key, count in found.items()}, flush=True
        )
