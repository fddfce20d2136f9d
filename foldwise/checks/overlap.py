"""Counts copies of rows, within a file and between given training and test files."""

import math

import numpy as np
import pandas as pd

from foldwise.checks.results import Result, Status, offenders, percent
from foldwise.errors import counted
from foldwise.sampling.copies import natural_repeats
from foldwise.stored import Frozen
from foldwise.tables.dataset import Dataset

TOLERATED = 0.05  # of the test rows, beyond what chance explains
NEVER_CHANCE = 0.5


class Copies(Frozen):
    """Rows are copies when their inputs are equal."""

    copies: int  # rows that repeat an earlier one
    natural: int  # those among them that are expected to: few distinct rows, or a default row
    conflicting: int  # those among them whose target differs from the first one's


def count_copies(keys: np.ndarray, y: np.ndarray) -> Copies:
    _, first, inverse = np.unique(keys, return_index=True, return_inverse=True)
    copy = first[inverse] != np.arange(len(keys))
    return Copies(
        copies=int(copy.sum()),
        natural=int((copy & natural_repeats(keys)).sum()),
        conflicting=int((y != y[first[inverse]]).sum()),
    )


def repeated_rows(keys: np.ndarray, y: np.ndarray) -> np.ndarray:
    """Which rows add no evidence: they repeat an earlier row and its target, and not naturally."""
    return pd.DataFrame({"key": keys, "y": y}).duplicated().to_numpy() & ~natural_repeats(keys)


def shared_rows(dataset: Dataset, keys: np.ndarray, allowed: bool) -> Result:
    """Whether more of a given test file is in the training file than chance explains."""
    tests = dataset.source.test_rows
    own = len(keys) - tests
    ordinary = ~natural_repeats(keys)
    shared = own + np.flatnonzero(np.isin(keys[own:], keys[:own]) & ordinary[own:])
    # A fresh row matches a training row about as often as a training row matches another.
    chance = np.mean(pd.Series(keys[:own]).duplicated(keep=False).to_numpy() & ordinary[:own])
    noise = 3 * math.sqrt(tests * chance * (1 - chance)) + 1
    limit = min(tests * (chance + TOLERATED) + noise, tests * NEVER_CHANCE)

    status: Status = "warning" if len(shared) else "passed"
    remedy = "Their copies are left out of training." if len(shared) else ""
    if len(shared) > limit and not allowed:
        status = "failed"
        remedy = (
            "That is too many for chance. Check data.path and data.test, or set "
            "validate.allow_shared_rows to true, which leaves their copies out of training."
        )
    return Result(
        status=status,
        origin="leak check",
        statement="The test file should hold new rows",
        found=f"it shares {counted(len(shared), 'row')} ({percent(len(shared) / tests)}) "
        "with the training file",
        offenders=offenders(dataset, shared[:100], [c.name for c in dataset.schema.inputs[:4]]),
        remedy=remedy,
    )
