"""Finds columns that give the target away."""

from collections.abc import Collection, Iterator

import numpy as np
import pandas as pd

from foldwise.checks.results import Result, Status, percent
from foldwise.checks.strength import Target, strength
from foldwise.stored import Frozen
from foldwise.tables.dataset import Dataset

# The strengths that warn and that stop. Honest measurements follow a number more closely than
# they fix a class: a diamond's weight explains over 90% of its price.
LIMITS = {"classification": (0.85, 0.95), "regression": (0.95, 0.98)}
SCREENED_CELLS = 4_000_000
SCREENED_ROWS = (2_000, 100_000)
SUSPECT = 0.7  # a column this strong on the sample is measured again on every row


class Signal(Frozen):
    """How much of the target one column explains by itself, from 0 to 1."""

    column: str
    strength: float
    through: str


def signals(dataset: Dataset, repeated: np.ndarray) -> list[Signal]:
    """Every input's signal, strongest first, on the rows outside a given test set.

    Rows marked `repeated` are left out, since a row's copy always agrees with it.
    """
    own = len(dataset.table) - dataset.source.test_rows
    rows = np.random.default_rng(0).permutation(np.flatnonzero(~repeated[:own]))
    target = Target(
        np.unique(dataset.y[rows], return_inverse=True)[1], classes=len(dataset.schema.labels)
    )
    inputs = dataset.schema.inputs
    sample = _sample(target, int(np.clip(SCREENED_CELLS // len(inputs), *SCREENED_ROWS)))
    sampled = target[sample]
    found = []
    for column in inputs:
        values = dataset.table[column.name]
        score, through = strength(values.take(rows[sample]), sampled)
        if score >= SUSPECT and len(sample) < len(rows):
            score, through = strength(values.take(rows), target)
        found.append(Signal(column=column.name, strength=score, through=through))
    return sorted(found, key=lambda signal: -signal.strength)


def _sample(target: Target, size: int) -> np.ndarray:
    """About `size` positions at random, and enough of each rare class to judge it."""
    chosen = np.arange(len(target.y)) < size
    if target.classes:
        chosen |= pd.Series(target.y).groupby(target.y).cumcount().to_numpy() < 20
    return np.flatnonzero(chosen)


def leak_results(
    found: list[Signal], dataset: Dataset, allowed: Collection[str]
) -> Iterator[Result]:
    warns, stops = LIMITS[dataset.schema.task]
    target = dataset.schema.target
    suspects = [signal for signal in found if signal.strength >= warns]
    for signal in suspects:
        status: Status = "failed" if signal.strength >= stops else "warning"
        remedy = (
            f'If it is not known before "{target}" is, add it to data.drop. '
            "If it is fair to use, add it to validate.allow_leaks."
        )
        if signal.column in allowed:
            status, remedy = "passed", "validate.allow_leaks allows it."
        yield Result(
            status=status,
            origin="leak check",
            statement=f'"{signal.column}" should not give the target away',
            found=f'{signal.through} alone explains {percent(signal.strength)} of "{target}"',
            remedy=remedy,
        )
    if not suspects:
        yield Result(
            status="passed",
            origin="leak check",
            statement="No column should give the target away",
            found=f'the strongest, "{found[0].column}", explains {percent(found[0].strength)}',
        )
