"""Simulate how often the intervals cover the truth, and how often equal models are told apart.

Run it as `python -m benchmarks.coverage`. Everything is seeded, so the figures repeat.
"""

import argparse
from collections.abc import Callable
from dataclasses import replace
from functools import partial

import numpy as np
from scipy.special import softmax

from foldwise.comparison import intervals, paired
from foldwise.rows import Rows, Scored
from foldwise.tasks import METRIC_NAMES, Classification, Regression, Task

World = Callable[[np.random.Generator, int], tuple[Task, Scored]]  # draws so many scored rows
POPULATION = 300_000  # rows, whose score is taken as the truth


def classes(
    random: np.random.Generator,
    rows: int,
    shares: tuple[float, ...] = (0.65, 0.35),
    skill: float = 1.0,
    group_size: int = 1,
) -> tuple[Task, Scored]:
    """A calibrated classifier. Rows of a group share their class and half of their noise."""
    count, groups = len(shares), np.arange(rows) // group_size
    y = random.choice(count, rows, p=shares)[groups]
    noise = (random.normal(size=(rows, count)) + random.normal(size=(rows, count))[groups]) / 2**0.5
    predictions = softmax(np.log(shares) + skill * (skill * np.eye(count)[y] + noise), axis=1)
    task = Classification(labels=tuple(map(str, range(count))), positive=1 if count == 2 else None)
    return task, Rows(np.arange(rows), y, np.full(rows, -1), groups).scored(predictions)


def values(
    random: np.random.Generator, rows: int, freedom: float = 1000, group_size: int = 1
) -> tuple[Task, Scored]:
    """A regression with Student's errors, whose tails are the heavier the less `freedom` is."""
    groups = np.arange(rows) // group_size
    predicted = 2 * random.normal(size=rows)
    y = predicted + random.standard_t(freedom, rows) + 0.5 * random.normal(size=rows)[groups]
    return Regression(), Rows(np.arange(rows), y, np.full(rows, -1), groups).scored(
        predicted[:, None]
    )


WORLDS: dict[str, tuple[World, int]] = {
    "2 classes, 150 rows": (classes, 150),
    "2 classes, 2,000 rows": (classes, 2000),
    "5% positive, 600 rows": (partial(classes, shares=(0.95, 0.05), skill=1.5), 600),
    "97% accurate, 300 rows": (partial(classes, skill=2.6), 300),
    "60 groups of 10 rows": (partial(classes, group_size=10), 600),
    "10 classes, 400 rows": (partial(classes, shares=(0.1,) * 10, skill=2.5), 400),
    "26 classes, 520 rows": (partial(classes, shares=(1 / 26,) * 26, skill=2.7), 520),
    "normal errors, 200 rows": (values, 200),
    "heavy-tailed errors, 500 rows": (partial(values, freedom=5), 500),
    "50 groups of 10 rows": (partial(values, group_size=10), 500),
}


def coverage(world: World, rows: int, repeats: int) -> dict[str, float]:
    """By metric, the share of samples whose interval holds the population's value."""
    random = np.random.default_rng(0)
    task, population = world(random, POPULATION)
    truth = task.metrics(population.y, population.predictions)
    found = [intervals(*world(random, rows)) for _ in range(repeats)]
    return {
        name: float(np.mean([each[name].low <= truth[name] <= each[name].high for each in found]))
        for name in task.headline
    }


def trained(random: np.random.Generator, task: Task, ideal: Scored, seed_luck: float) -> Scored:
    """One run: the ideal predictions plus noise, of a size that each fold's seed decides."""
    sizes = 0.3 * np.exp(seed_luck * random.normal(size=ideal.folds.max() + 1))
    noise = sizes[ideal.folds, None] * random.normal(size=ideal.predictions.shape)
    if isinstance(task, Regression):
        return replace(ideal, predictions=ideal.predictions + noise)
    return replace(ideal, predictions=softmax(np.log(ideal.predictions) + noise, axis=1))


def false_verdicts(
    world: World, rows: int, repeats: int, folds: int = 5, seed_luck: float = 0, tried: int = 1
) -> float:
    """How often the best of `tried` runs is called different from another of the same recipe."""
    random, different = np.random.default_rng(0), 0
    for _ in range(repeats):
        task, ideal = world(random, rows)
        ideal = replace(ideal, folds=ideal.groups % folds)
        start, *trials = (trained(random, task, ideal, seed_luck) for _ in range(tried + 1))
        best = min(trials, key=lambda trial: task.loss(trial.y, trial.predictions))
        different += paired(task, best, start, tried).verdict in ("better", "worse")
    return different / repeats


PAIRS: dict[str, Callable[[int], float]] = {
    "600 rows, 5 folds": partial(false_verdicts, classes, 600),
    "60 groups of 10 rows, 5 folds": partial(false_verdicts, partial(classes, group_size=10), 600),
    "regression, 600 rows, 5 folds": partial(false_verdicts, values, 600),
    "lucky seeds, 3,000 rows, 5 folds": partial(false_verdicts, classes, 3000, seed_luck=0.5),
    "best of 20, lucky seeds, 300 rows, 5 folds": partial(
        false_verdicts, classes, 300, seed_luck=0.5, tried=20
    ),
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--repeats", type=int, default=2000)
    repeats = parser.parse_args().repeats
    print(f"Intervals that cover the truth, in 100 ({repeats:,} samples each)")
    for name, (world, rows) in WORLDS.items():
        shares = coverage(world, rows, repeats).items()
        print(f"  {name}:", ", ".join(f"{METRIC_NAMES[m]} {100 * s:.1f}" for m, s in shares))
    print(f"Equally good runs called different, in 100 ({repeats:,} pairs each)")
    for name, simulate in PAIRS.items():
        print(f"  {name}: {100 * simulate(repeats):.1f}")


if __name__ == "__main__":
    main()
