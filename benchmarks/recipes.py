"""The five tutorial recipes, beside plain `keras.fit` scripts: accuracy and speed.

python -m benchmarks.recipes [NAME ...]
"""

import json
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import Any

import numpy as np

from benchmarks.harness import command, datasets, heading, machine, row
from foldwise import pipeline
from foldwise.params import Params
from foldwise.project.create import Example

FILES = {
    "pima": "diabetes.csv",
    "churn": "Churn_Modelling.csv",
    "banknote": "data_banknote_authentication.txt",
    "shoppers": "online_shoppers_intention_kaggle.csv",
    "mnist": "mnist.npz",
}
SEEDS = {"shoppers": 1, "mnist": 1}  # the others have ten


def file_of(name: str) -> Path:
    return datasets() / "examples" / FILES[name]


def example_settings(name: str, tutorial: bool) -> dict[str, Any]:
    return Example.named(name).settings(tutorial) | {"data.path": str(file_of(name))}


def ours(name: str, seed: int) -> dict[str, float]:
    seeds = {"split.seed": seed, "train.seed": seed}
    params, ends = Params().changed(example_settings(name, True) | seeds), []
    dataset = pipeline.ingest(params)
    split, encoded = pipeline.prepare(dataset, params)
    model = pipeline.train(
        encoded, params, observe=lambda *_: ends.append(time.perf_counter())
    ).model
    predictions = model.predict_typed(dataset.table.iloc[split.test.positions])
    return model.task.metrics(split.test.y, predictions) | {
        "epoch": float(np.median(np.diff(ends)))
    }


def keras(name: str) -> dict[str, float]:
    script = Path(__file__).with_name("keras_recipes.py")
    defaults = {key: v for key, v in os.environ.items() if not key.startswith(("XLA", "TF_ENABLE"))}
    words = [sys.executable, "-P", script, name, file_of(name)]
    return json.loads(subprocess.run(words, capture_output=True, check=True, env=defaults).stdout)


def through_dvc(name: str, *options: str) -> tuple[dict[str, float], float, float]:
    """Test metrics, the seconds of a first `dvc repro`, and those of its train stage again."""
    with tempfile.TemporaryDirectory() as scratch:
        project = Path(scratch)
        command(
            project, "foldwise", "init", ".", "--example", name, "--data", file_of(name), *options
        )
        before = command(project, "dvc", "repro", "encode")[0] if not options else 0
        training = command(project, "dvc", "repro", "train")[0] if not options else 0
        rest = command(project, "dvc", "repro")[0]
        metrics = json.loads((project / "reports/metrics.json").read_text())
    return metrics["test"], before + training + rest, training


def main(names: list[str]) -> None:
    print(machine())
    theirs = {}
    heading(
        "Recipe", "Accuracy", "Range", "With fit", "ms an epoch", "fit", "Gain", "Tuned fit", "Gain"
    )
    for name in names:
        runs = [ours(name, seed) for seed in range(SEEDS.get(name, 10))]
        fit = theirs[name] = keras(name)
        accuracy, epoch = ([run[key] for run in runs] for key in ("accuracy", "epoch"))
        spread, own = f"{min(accuracy):.3f} to {max(accuracy):.3f}", np.median(epoch)
        times = [v for key in ("epoch", "tuned_epoch") for v in (1000 * fit[key], fit[key] / own)]
        row(name, np.median(accuracy), spread, fit["accuracy"], 1000 * own, *times)

    if fit := theirs.get("shoppers"):
        metrics, seconds, _ = through_dvc("shoppers", "--tutorial")
        scores = ("accuracy", "f1", "roc_auc")
        heading("Shoppers", *scores, "Seconds")
        row("Oversample, then split: keras.fit alone", *map(fit.get, scores), fit["seconds"])
        row("Split, then oversample: all of dvc repro", *map(metrics.get, scores), seconds)
    if fit := theirs.get("mnist"):
        metrics, _, seconds = through_dvc("mnist")
        heading("mnist", "Accuracy", "Seconds")
        row("Tutorial: keras.fit alone", fit["accuracy"], fit["seconds"])
        row("Default: all of the train stage", metrics["accuracy"], seconds)


if __name__ == "__main__":
    main(sys.argv[1:] or list(FILES))
