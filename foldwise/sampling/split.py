"""Choose the test set and the folds, so that no row is scored by a network that has seen it."""

import numpy as np
import pandas as pd

from foldwise.errors import UserError, did_you_mean, quoted
from foldwise.params.preparation import SplitParams
from foldwise.sampling.copies import copy_groups, natural_repeats, row_keys
from foldwise.sampling.places import LEFT_OUT, TEST, Split
from foldwise.tables.dataset import Dataset

REGRESSION_STRATA = 10


def split_rows(dataset: Dataset, params: SplitParams) -> Split:
    rng = np.random.default_rng(params.seed)
    groups, notes = _tied_rows(dataset, params)
    test, how = _test_rows(dataset, groups, params, rng)
    left_out = ~test & np.isin(groups, groups[test])
    training = ~test & ~left_out
    _require_enough(dataset, groups, training, test, params)

    folds = np.where(test, TEST, LEFT_OUT).astype(np.int8)
    shares = np.full(params.folds, 1 / params.folds)
    folds[training] = _deal(groups[training], _strata(dataset, training), shares, rng)

    where = f"in {params.folds} folds" if params.folds > 1 else "with no validation"
    notes.insert(0, f"{training.sum():,} training rows {where}; {test.sum():,} test rows, {how}.")
    if left_out.any():
        notes.append(
            f"{left_out.sum():,} rows are left out of training, as each is a copy of a test row"
            + (" or shares its group." if params.group else ".")
        )
    if params.time and params.folds > 1:
        notes.append(
            "Only the test set looks ahead in time. The folds mix earlier and later rows, so the "
            "out-of-fold scores do not show how the model ages; the test scores do."
        )
    return Split(folds, groups, tuple(notes))


def _tied_rows(dataset: Dataset, params: SplitParams) -> tuple[np.ndarray, list[str]]:
    """Group numbers that tie copies, and rows of one user-named group, together."""
    keys = row_keys(dataset)
    groups = copy_groups(keys)
    notes = []
    if copies := len(groups) - groups.max() - 1:
        notes.append(f"{copies:,} rows are copies of another row, and stay with it.")
    if natural := natural_repeats(keys).sum():
        notes.append(f"{natural:,} rows are natural repeats of common values: split by row.")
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


def _test_rows(
    dataset: Dataset, groups: np.ndarray, params: SplitParams, rng: np.random.Generator
) -> tuple[np.ndarray, str]:
    rows = len(groups)
    if given := dataset.source.test_rows:
        if params.time:
            raise UserError("The test rows are given, so split.time has no use. Set it to null.")
        return np.arange(rows) >= rows - given, "as given"
    if params.time:
        times = _column(dataset, "split.time", params.time)
        if times.dtype.kind not in "iufM":
            raise UserError(f'split.time needs dates or numbers, but "{params.time}" holds text.')
        start = times.sort_values().iloc[int(rows * (1 - params.test_share))]
        return (times >= start).to_numpy(), f'those with "{params.time}" from {start} on'
    shares = np.array([1 - params.test_share, params.test_share])
    return _deal(groups, _strata(dataset, np.ones(rows, bool)), shares, rng) == 1, "stratified"


def _strata(dataset: Dataset, rows: np.ndarray) -> np.ndarray:
    y = dataset.y[rows]
    if dataset.schema.labels:
        return y
    return np.searchsorted(np.quantile(y, np.linspace(0, 1, REGRESSION_STRATA + 1)[1:-1]), y)


def _deal(
    groups: np.ndarray, strata: np.ndarray, shares: np.ndarray, rng: np.random.Generator
) -> np.ndarray:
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
    if name not in dataset.table:
        hint = did_you_mean(name, dataset.table.columns)
        raise UserError(f'{key} is "{name}", but the table has no such column.{hint}')
    values = dataset.table[name]
    if (blank := values.isna().to_numpy()).any():
        raise UserError(
            f'{key} needs a value in every row, but "{name}" is blank in {blank.sum():,}, first on '
            f"line {dataset.lines[blank][0]}. Fill them in, or set data.incomplete_rows to drop."
        )
    return values


def _require_enough(
    dataset: Dataset,
    groups: np.ndarray,
    training: np.ndarray,
    test: np.ndarray,
    params: SplitParams,
) -> None:
    independent = len(np.unique(groups[training]))
    if independent < max(params.folds, 2) or not test.any():
        raise UserError(
            f"The split leaves {independent} independent rows or groups for {params.folds} folds, "
            f"and {test.sum()} test rows. Add data, or change split.folds, split.test_share, "
            "split.group or split.time."
        )
    if labels := dataset.schema.labels:
        counts = np.bincount(dataset.y[training], minlength=len(labels))
        if absent := [label for label, count in zip(labels, counts, strict=True) if not count]:
            raise UserError(
                f"The split leaves no training row of class {quoted(absent)}. Add rows of it, "
                "or change split.seed, split.group or split.time."
            )
