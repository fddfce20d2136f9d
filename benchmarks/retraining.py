"""How often the gate and the watch err, with real trainings on a world that does not change.

python -m benchmarks.retraining [TRIALS]

In each trial a champion learns from 600 rows, and a challenger with the same recipe from a window
of as many rows that has moved on by 300. So neither is better, but by luck.
"""

import sys
import tempfile
from collections import Counter
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import numpy as np
import pandas as pd

from foldwise import pipeline
from foldwise.contender import Contender
from foldwise.pairing import pair, pair_on
from foldwise.params import Params
from foldwise.watching import check

RECIPE = {"data.target": "y", "model.networks": ["bins"], "train.epochs": 30}
ROWS, MOVE = 600, 300
BATCH = 50  # trials in one process, which keeps every program that it compiles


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


def true_loss(run: Contender, classes: bool) -> float:
    rows, task = world(50_000, 999, classes), run.model.task
    y = (rows["y"] == "yes").astype(int) if classes else rows["y"]
    return task.loss(y.to_numpy(), run.model.predict_typed(run.model.typed(rows)), None)


def errors(classes: bool, seed: int, trials: int = BATCH) -> Counter:
    """Each trial's challenger is the next one's champion."""
    counts, table = Counter(), world(ROWS + MOVE * (trials + 1), seed, classes)
    champion, _ = contender(table[:ROWS], RECIPE)
    with tempfile.TemporaryDirectory() as folder:
        today, later, weaker = (
            Path(folder, f"{name}.csv") for name in ("today", "later", "weaker")
        )
        for trial in range(1, trials + 1):
            window = table[trial * MOVE :][:ROWS]
            window.to_csv(today, index=False)
            table[trial * MOVE + ROWS :][:MOVE].to_csv(later, index=False)
            world(MOVE, 1000 + trial, classes, slope=0).to_csv(weaker, index=False)
            challenger, scores = contender(window, RECIPE | {"train.seed": trial})
            verdict = pair(challenger, champion, [today]).comparison.verdict
            on_file = pair_on(challenger, champion, later).comparison.verdict
            counts["promoted"] += verdict == "better"
            counts["called worse"] += verdict == "worse"
            counts["promoted --on"] += on_file == "better"
            no_better = true_loss(challenger, classes) >= true_loss(champion, classes)
            counts["promoted --on, and truly no better"] += on_file == "better" and no_better
            counts["false alarm"] += check(challenger, scores, later).verdict == "worse"
            counts["lost signal caught"] += check(challenger, scores, weaker).verdict == "worse"
            champion = challenger
    return counts


if __name__ == "__main__":
    batches = (int(sys.argv[1]) if sys.argv[1:] else 200) // BATCH
    with ProcessPoolExecutor(2, max_tasks_per_child=1) as pool:
        for name, classes in (("classes", True), ("numbers", False)):
            found = pd.DataFrame(pool.map(errors, [classes] * batches, range(batches)))
            print(f"{name}, in 100:", (100 * found.mean() / BATCH).round(1).to_string(), sep="\n")
