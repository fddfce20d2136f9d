"""The test set and the folds, chosen so that no row is scored by a member that has seen it."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple, Self

import numpy as np
import pandas as pd

from foldwise.data.schema import Dataset
from foldwise.display import cell
from foldwise.errors import UserError, quoted, require_column
from foldwise.params import SplitParams
from foldwise.rows import Rows
from foldwise.storage import write_text

TEST = -1
LEFT_OUT = -2  # would be a training row, but is tied to a test row
# Even a record that was pasted in many times is a small part of its table. A row that is more
# common than this is a common answer, which new data will hold too.
NATURAL_SHARE = 0.02
NATURAL_COUNT = 20


@dataclass(frozen=True)
class Split:
    rows: Rows  # all of the table's. A fold is from 0, TEST or LEFT_OUT.
    notes: tuple[str, ...]  # how the rows were split, for the user

    @property
    def training(self) -> Rows:
        return self.rows[self.rows.folds >= 0]

    @property
    def test(self) -> Rows:
        return self.rows[self.rows.folds == TEST]

    def write(self, folder: Path) -> None:
        write_text(folder / "notes.txt", "\n".join(self.notes))
        self.rows.write(folder / "places.npz")

    @classmethod
    def read(cls, folder: Path) -> Self:
        notes = (folder / "notes.txt").read_text("utf-8").split("\n")
        return cls(Rows.read(folder / "places.npz"), tuple(notes))


class Member(NamedTuple):
    """The row numbers of one member of an ensemble. Learners know the folds only by these."""

    training: np.ndarray
    validation: np.ndarray


def members_of(folds: np.ndarray, trainable: np.ndarray, originals: int) -> list[Member]:
    """Each is validated on its own fold's rows among the first `originals`; a lone one, on none."""
    count, numbers = int(folds.max()) + 1, np.arange(len(folds), dtype=np.int32)
    held = [(folds == fold) & (count > 1) for fold in range(count)]
    return [Member(numbers[trainable & ~own], numbers[own & (numbers < originals)]) for own in held]


def split_rows(dataset: Dataset, params: SplitParams, with_test: bool = True) -> Split:
    """Without a test set, a table with fewer independent rows than folds gets fewer folds."""
    rng, task, y = np.random.default_rng(params.seed), dataset.schema.task, dataset.y
    groups, notes = _tied_rows(dataset, params)
    times = _column(dataset, "split.time", params.time) if params.time else None
    if times is not None and times.dtype.kind not in "iufM":
        raise UserError(f'split.time needs dates or numbers, but "{params.time}" holds text.')
    if (given := dataset.source.test_rows) and params.time:
        raise UserError("The test rows are given, so split.time has no use. Set it to null.")
    if given or not with_test:
        test, how = np.arange(len(y)) >= len(y) - given, "as given"
    elif times is not None:
        start = times.sort_values().iloc[int(len(y) * (1 - params.test_share))]
        test, how = (times >= start).to_numpy(), f'those with "{params.time}" from {cell(start)} on'
    else:
        shares = np.array([1 - params.test_share, params.test_share])
        test, how = _assign(groups, task.strata(y), shares, rng) == 1, "stratified"

    folds = np.where(test, TEST, LEFT_OUT).astype(np.int8)
    training = ~np.isin(groups, groups[test])
    independent, seen = len(np.unique(groups[training])), set(np.unique(y[training]).tolist())
    if with_test and (independent < max(params.folds, 2) or not test.any()):
        raise UserError(
            f"The split leaves {independent} independent rows or groups for {params.folds} folds, "
            f"and {test.sum()} test rows. Add data, or change split.folds, split.test_share, "
            "split.group or split.time."
        )
    if with_test and (absent := [label for c, label in enumerate(task.labels) if c not in seen]):
        raise UserError(
            f"The split leaves no training row of class {quoted(absent)}. Add rows of it, "
            "or change split.seed, split.group or split.time."
        )
    count = min(params.folds, independent)
    assigned = _assign(groups[training], task.strata(y[training]), np.full(count, 1 / count), rng)
    filled, folds[training] = np.unique(assigned, return_inverse=True)

    where = f"in {len(filled)} folds" if len(filled) > 1 else "with no validation"
    notes.insert(0, f"{training.sum():,} training rows {where}; {test.sum():,} test rows, {how}.")
    if left_out := np.sum(folds == LEFT_OUT):
        tie = "is a copy of a test row" + " or shares its group" * bool(params.group)
        notes.append(f"{left_out:,} rows are left out of training, as each {tie}.")
    if params.time and len(filled) > 1:
        notes.append(
            "Only the test set looks ahead in time. The folds mix earlier and later rows, so the "
            "out-of-fold scores do not show how the model ages; the test scores do."
        )
    moments = None if times is None else times.to_numpy()
    return Split(Rows(np.arange(len(y)), y, folds, groups, dataset.weights, moments), tuple(notes))


def _tied_rows(dataset: Dataset, params: SplitParams) -> tuple[np.ndarray, list[str]]:
    """Group numbers that tie copies, and rows of one user-named group, together."""
    keys = row_keys(dataset)
    natural, alone = natural_repeats(keys), len(keys) + np.arange(len(keys))
    groups = pd.factorize(np.where(natural, alone, keys))[0]
    notes = []
    if copies := len(groups) - groups.max() - 1:
        notes.append(f"{copies:,} rows are copies of another row, and stay with it.")
    if natural.any():
        notes.append(f"{natural.sum():,} rows are natural repeats of common values: split by row.")
    if params.group:
        named = pd.factorize(_column(dataset, "split.group", params.group))[0]
        groups = _join(groups, named)
        notes.append(f'Rows with the same "{params.group}" stay together.')
    return groups, notes


def _join(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """The groups that arise when rows are tied by either numbering."""
    from scipy.sparse import coo_array, csgraph  # slow to import, and rarely needed

    size = first.max() + second.max() + 2
    links = coo_array((np.ones(len(first)), (first, first.max() + 1 + second)), shape=(size, size))
    return csgraph.connected_components(links, directed=False)[1][first]


def _assign(groups: np.ndarray, strata: np.ndarray, shares: np.ndarray, rng: Any) -> np.ndarray:
    """[rows] a part for each row: groups stay whole, and each stratum is cut by `shares`.

    Groups of several rows go first, largest first, each to the part that lacks most of what it
    holds. Single rows then fill each part up to its share.
    """
    _, groups, sizes = np.unique(groups, return_inverse=True, return_counts=True)
    totals = np.maximum(np.bincount(strata), 1)
    lacking = shares[:, None] * totals  # [parts, strata]
    parts = np.empty(len(groups), np.int8)

    by_group, ends = np.argsort(groups, kind="stable"), np.cumsum(sizes)
    several = rng.permutation(np.flatnonzero(sizes > 1))
    for group in several[np.argsort(-sizes[several], kind="stable")]:
        rows = by_group[ends[group] - sizes[group] : ends[group]]
        held = np.bincount(strata[rows], minlength=len(totals))
        parts[rows] = part = np.argmax(lacking @ (held / totals) / shares)
        lacking[part] -= held

    singles = rng.permutation(np.flatnonzero(sizes[groups] == 1))
    single_strata = strata[singles]
    for stratum in np.unique(single_strata):
        rows = singles[single_strata == stratum]
        room = np.maximum(lacking[:, stratum], 0)
        counts = np.floor(room / room.sum() * len(rows)).astype(int)
        emptiest = np.argsort((counts - lacking[:, : stratum + 1].sum(axis=1)), kind="stable")
        counts[emptiest[: len(rows) - counts.sum()]] += 1
        parts[rows] = np.repeat(np.arange(len(shares)), counts)
        lacking[:, stratum] -= counts
    return parts


def _column(dataset: Dataset, key: str, name: str) -> pd.Series:
    require_column(name, dataset.table.columns, key)
    values = dataset.table[name]
    if (blank := values.isna().to_numpy()).any():
        raise UserError(
            f'{key} needs a value in every row, but "{name}" is blank in {blank.sum():,}, first on '
            f"line {dataset.lines[blank][0]}. Fill them in, or set data.incomplete_rows to drop."
        )
    return values


def row_keys(dataset: Dataset) -> np.ndarray:
    """[rows] numbers from 0 that are equal where the model's inputs are equal."""
    return pd.factorize(pd.util.hash_pandas_object(dataset.inputs, index=False))[0]


def natural_repeats(keys: np.ndarray) -> np.ndarray:
    """[rows] True where a row repeats because that answer is common, not because it was copied."""
    counts = np.bincount(keys)
    if len(counts) * NATURAL_COUNT <= len(keys):  # only a few distinct rows
        return np.ones(len(keys), bool)
    return counts[keys] > max(NATURAL_COUNT, NATURAL_SHARE * len(keys))
