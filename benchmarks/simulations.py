"""Made-up tables whose truth is known, split as `auto` sees fit: do the intervals hold it?

python -m benchmarks.simulations scores|predictions|noise
"""

import argparse
from collections import defaultdict
from collections.abc import Callable
from functools import partial

import numpy as np
import pandas as pd
from scipy.signal import lfilter

from benchmarks.harness import heading, row
from foldwise import pipeline
from foldwise.comparison import intervals
from foldwise.ensemble.defaults import fitted_task
from foldwise.ensemble.learners import Linear
from foldwise.evaluation import LEVEL, Coverage
from foldwise.params import Params
from foldwise.rows import Rows
from foldwise.tasks import METRIC_NAMES

Random = np.random.Generator
World = Callable[[Random], tuple[pd.DataFrame, pd.DataFrame]]  # a table, and many rows to come
NEW_ROWS = 20_000
PARAMS = Params().changed({"data.target": "y", "split.folds": 5})


def _table(random: Random, rows: int, shared: object = 0, **more: object) -> pd.DataFrame:
    """`shared` is the part of the target that rows have in common, and that no column shows."""
    x = random.normal(size=(rows, 3))
    y = x[:, 0] + 0.5 * x[:, 1] + shared + random.normal(size=rows)
    return pd.DataFrame(x, columns=["a", "b", "c"]).assign(**more, y=y)


def plain(random: Random, rows: int = 100) -> tuple[pd.DataFrame, pd.DataFrame]:
    return _table(random, rows), _table(random, NEW_ROWS)


def grouped(random: Random, people: int = 150) -> tuple[pd.DataFrame, pd.DataFrame]:
    def visits(count: int) -> pd.DataFrame:
        person = np.arange(8 * count) // 8
        return _table(random, len(person), random.normal(size=count)[person], patient=person)

    return visits(people), visits(NEW_ROWS // 8)


def drifting(random: Random, memory: float = 0.7) -> tuple[pd.DataFrame, pd.DataFrame]:
    """500 days of 4 rows, on a trend. The rows to come are other draws of the last fifth."""
    day = np.arange(2000) // 4
    dates = pd.Timestamp("2022-01-01") + pd.to_timedelta(day, "D")

    def draw() -> pd.DataFrame:
        spells = lfilter([np.sqrt(1 - memory**2)], [1, -memory], random.normal(size=500))
        return _table(random, len(day), spells[day] + day / 500, date=dates)

    return draw(), pd.concat([draw()[1600:] for _ in range(NEW_ROWS // 400)])


def with_target(change: Callable, world: World, random: Random) -> tuple[pd.DataFrame, ...]:
    return tuple(rows.assign(y=change(rows, random)) for rows in world(random))


def _classes(rows: pd.DataFrame, random: Random) -> np.ndarray:
    return np.where(rows["y"] > 0.7, "yes", "no")


WORLDS: dict[str, World] = {
    "150 people of 8 rows": grouped,
    "50 people of 8 rows": partial(grouped, people=50),
    "500 drifting days of 4 rows": drifting,
    "100 rows": plain,
}
LARGE = partial(plain, rows=2000)
SHAPES: dict[str, Callable] = {
    "noise that grows with a column": lambda r, g: r["a"] + np.exp(r["c"]) * g.normal(size=len(r)),
    "a long tail": lambda r, g: np.exp(r["y"]),
    "counts": lambda r, g: g.poisson(3 * np.exp(r["a"] / 2)),
    "mostly zeros": lambda r, g: np.exp(r["y"]) * (g.random(len(r)) < 0.3),
}


def covered(world: World, random: Random) -> dict[str, bool]:
    """By metric, for the scores that the report leads with. A linear model stands in, for speed."""
    table, new = world(random)
    dataset = pipeline.ingest(PARAMS, table)
    split, encoded = pipeline.prepare(dataset, PARAMS)
    task, members = fitted_task(encoded, PARAMS), encoded.members
    fit = Linear().fit_members(encoded, members[:1] if split.design.time else members, task)

    def predict(rows: pd.DataFrame) -> np.ndarray:
        inputs = encoded.encoder.transform(rows, encoded.target_encoder)
        return task.predictions(Linear().predictor(fit.weights)(inputs).mean(axis=0))

    scored = split.test.scored(predict(dataset.table.iloc[split.test.positions]))
    if split.design.few_groups:
        scored = (
            encoded.validation_rows(members).scored(task.predictions(fit.outputs)).joined(scored)
        )
    y = (new["y"] == "yes").to_numpy(int) if task.labels else new["y"].to_numpy()
    truth = task.metrics(y, predict(new))
    return {m: low <= truth[m] <= high for m, (low, high) in intervals(task, scored).items()}


def scores(repeats: int) -> None:
    metrics = ("rmse", "mae", "r2", "accuracy", "roc_auc", "log_loss")
    heading("95% intervals that cover, in 100", *(METRIC_NAMES[name] for name in metrics))
    for name, world in WORLDS.items():
        random, found = np.random.default_rng(0), defaultdict(list)
        for each in [world, partial(with_target, _classes, world)] * repeats:
            for metric, held in covered(each, random).items():
                found[metric].append(held)
        row(name, *(f"{100 * np.mean(found[metric]):.1f}" for metric in metrics))


def predictions(repeats: int) -> None:
    """The default model's intervals, on the rows to come."""
    shaped = {name: partial(with_target, change, LARGE) for name, change in SHAPES.items()}
    heading("90% intervals that hold, in 100", "All rows", "The worst fifth", "Loss")
    for name, world in (WORLDS | shaped).items():
        found = []
        for seed in range(repeats):
            table, new = world(np.random.default_rng(seed))
            _, encoded = pipeline.prepare(pipeline.ingest(PARAMS, table), PARAMS)
            model, numbers = pipeline.train(encoded, PARAMS).model, np.arange(len(new))
            rows = Rows(numbers, new["y"].to_numpy(), 0 * numbers, numbers)
            answers = {name: v.to_numpy() for name, v in model.predict(new, LEVEL).items()}
            coverage = Coverage.of(rows.scored(answers["prediction"]), answers)
            found.append([coverage.overall, *(held for _, held, _ in coverage.fifths)])
        overall, *fifths = 100 * np.mean(found, axis=0)
        row(name, f"{overall:.1f}", f"{min(fifths):.1f}", model.task.resolved["train.loss"])


def noise(repeats: int) -> None:
    """The default model on 50 rows of 20 columns that say nothing."""
    misled = 0
    for seed in range(repeats):
        random = np.random.default_rng(seed)
        table = pd.DataFrame(random.normal(size=(50, 20))).assign(y=random.integers(2, size=50))
        trained = pipeline.train(
            pipeline.prepare(pipeline.ingest(PARAMS, table), PARAMS)[1], PARAMS
        )
        assert trained.cv
        low, high = intervals(trained.model.task, trained.cv)["roc_auc"]
        misled += not low <= 0.5 <= high
        print(f"ROC AUC {trained.record.cv_metrics['roc_auc']:.2f} ({low:.2f} to {high:.2f})")
    print(f"The out-of-fold interval leaves out 0.5 on {misled} of {repeats} tables.")


def main() -> None:
    parts = {"scores": (scores, 300), "predictions": (predictions, 3), "noise": (noise, 40)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("part", choices=parts)
    parser.add_argument("--repeats", type=int)
    options = parser.parse_args()
    simulate, repeats = parts[options.part]
    simulate(options.repeats or repeats)


if __name__ == "__main__":
    main()
