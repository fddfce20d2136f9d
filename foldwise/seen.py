"""Which rows a run has seen, so that they are known again in a later file, edited or not.

It holds the targets, and of the other cells only hashes that each cover several columns or a name.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Self

import numpy as np
import pandas as pd

from foldwise.data.conform import as_categories, as_strings
from foldwise.data.schema import Dataset, Schema
from foldwise.dependence.copies import natural_repeats
from foldwise.dependence.entities import part_patterns
from foldwise.split import Split
from foldwise.storage import read_arrays, write_arrays

# Locality-sensitive hashes. Each is of other columns, with numbers in bins of this share of their
# spread, so that some outlast a rounding or a changed column.
BIN_WIDTHS = (0.3, 0.23, 0.13, 0.11, 0.037, 0.029, 0.0047, 0.0031)
SHARED = 0.02  # the largest share of rows that may have the same such hash as another
MOST_COLUMNS = 200  # in one hash
SAMPLED_ROWS = 5_000
SAME_VALUE = 0.05  # standard deviations within which a target was only rounded
FEWEST_CHANGES = 30  # among the targets; with fewer, two tables can agree by chance
LONGEST_PERIOD = 60  # of targets that repeat by design, as cases and controls do


@dataclass(frozen=True)
class Seen:
    """Each array is [rows], for the whole table of a run, unless it says otherwise."""

    keys: np.ndarray  # hashes of the inputs, as the model reads them
    y: np.ndarray
    folds: np.ndarray  # as in a Split
    loose: np.ndarray  # [hashes, rows]; none where the inputs are too few to tell rows apart
    widths: np.ndarray  # [hashes, inputs] of the bins; 0 for a column that a hash leaves out
    identifiers: np.ndarray | None = None
    entities: np.ndarray | None = None  # under a split by group, hashes of their names
    pattern: np.ndarray | None = None  # a text: its first group is that name, if only a part is

    @classmethod
    def of(cls, dataset: Dataset, split: Split) -> Self:
        design, entities, pattern = split.design, None, None
        applied = design.applied(dataset)
        keys = keys_of(inputs := applied.inputs)
        if design.group:
            found = next(part_patterns(values := dataset.table[design.group]), None)
            pattern = np.array(found[0]) if found and not design.entity else None
            entities = names_of(values, pattern)
        hashes = list(_loose_hashes(inputs, np.flatnonzero(~pd.Index(keys).duplicated())))
        loose, widths = (np.array([each[part] for each in hashes]) for part in (0, 1))
        identifiers = _identifiers(dataset.table, applied.schema)
        return cls(keys, dataset.y, split.rows.folds, loose, widths, identifiers, entities, pattern)

    def places(
        self, raw: pd.DataFrame, typed: pd.DataFrame, schema: Schema, y: np.ndarray, own: np.ndarray
    ) -> np.ndarray:
        """[rows] where in the table each of a file's rows is, or -1.

        `y` are the file's targets and `own` the table's, in one numbering. Each way of knowing a
        row counts only if the file as a whole bears it out.
        """
        keys, places = keys_of(typed), np.full(len(y), -1)
        start = min(len(keys), len(self.keys))
        if np.array_equal(keys[:start], self.keys[:start]) or goes_on(own, y, 0.04):
            places[:start] = np.arange(start)
        elif not len(self.loose):
            places = _as_a_multiset(_with_target(self.keys, own), _with_target(keys, y))

        left, rare = places < 0, ~natural_repeats(pd.factorize(self.keys)[0])
        found = np.append(np.flatnonzero(rare), -1)[_first(self.keys[rare], keys[left])]
        if len(self.loose) or _beyond_chance(found, self.keys):
            places[left] = found

        # Learning a row flatters only where its target has stayed, so that is asked of edited ones.
        if self.identifiers is not None and (names := _identifiers(raw, schema)) is not None:
            found = _first(self.identifiers, names)
            if goes_on(own[found[found >= 0]], y[found >= 0], 0.5):
                places = np.where(places < 0, found, places)
        for loose, widths in zip(self.loose, self.widths, strict=True):
            left = places < 0
            found = _first(loose, _loose_keys(typed[left], widths))
            before, now = own[found[found >= 0]], y[left][found >= 0]
            stayed = changed(before, now).sum() <= changed_by_chance(before, now) / 2
            if stayed and _beyond_chance(found, loose):
                places[left] = found
        return places

    def write(self, path: Path) -> None:
        write_arrays(path, vars(self))

    @classmethod
    def read(cls, path: Path) -> Self:
        return cls(**read_arrays(path))


def keys_of(typed: pd.DataFrame) -> np.ndarray:
    """[rows] equal for equal rows, whichever file format they came in."""
    return _hashed(typed.astype(dict.fromkeys(typed.select_dtypes("number"), np.float32)))


def names_of(values: pd.Series, pattern: np.ndarray | None = None) -> np.ndarray:
    """[rows] hashes that neither case nor leading zeros change."""
    names = pd.Series(as_strings(as_categories(values, {})))
    if pattern is not None:
        names = names.str.replace(str(pattern), r"\1", regex=True)
    return _hashed(names.str.lower().str.lstrip("0"))


def changed(before: np.ndarray, now: np.ndarray) -> np.ndarray:
    """[rows] where a target is another; not if unknown. Classes are `now` whole numbers."""
    known = before[~np.isnan(before)]
    rounding = SAME_VALUE * known.std() if now.dtype.kind == "f" and len(known) else 0
    return np.abs(before - now) > rounding


def changed_by_chance(before: np.ndarray, now: np.ndarray) -> int:
    return int(changed(before, np.random.default_rng(0).permutation(now)).sum())


def goes_on(first: np.ndarray, second: np.ndarray, slack: float = 0) -> bool:
    """Whether two tables' targets show that they start with the same rows.

    They may differ `slack` times as often as they do when one is shifted by some rows.
    """
    size = min(len(first), len(second))
    first, second = first[:size], second[:size]
    lags = range(1, min(LONGEST_PERIOD, size // 4) + 1)
    shifted = min((changed(first[lag:], second[:-lag]).sum() for lag in lags), default=0)
    return bool(shifted >= FEWEST_CHANGES and changed(first, second).sum() <= slack * shifted)


def _beyond_chance(found: np.ndarray, keys: np.ndarray) -> bool:
    """Whether more rows were found than the table's own repeats would explain (Good-Turing)."""
    share = pd.Index(keys).duplicated(keep=False).mean()
    variance = share * (1 - share) * len(found) * (1 + 2 * len(found) / len(keys))
    return bool(np.sum(found >= 0) > share * len(found) + 4 * np.sqrt(variance) + 2)


def _as_a_multiset(own: np.ndarray, keys: np.ndarray) -> np.ndarray:
    """Places, if the file has each row as often as the table, which a fresh sample would not."""
    from scipy.special import log_ndtr

    numbered = (pd.Series(k).groupby(k).cumcount().to_frame().assign(key=k) for k in (own, keys))
    places, ratio = _first(*map(_hashed, numbered)), len(keys) / len(own)
    counts = np.unique(own, return_counts=True)[1]
    by_chance = log_ndtr(((ratio - 1) * counts + 0.5) / np.sqrt(ratio * (1 + ratio) * counts)).sum()
    whole = np.sum(places >= 0) == len(own) and by_chance < np.log(1e-4)
    return places if whole else np.full(len(keys), -1)


def _loose_hashes(inputs: pd.DataFrame, distinct: np.ndarray) -> Iterator[tuple[np.ndarray, ...]]:
    """Keys and widths. Each takes columns in a random order, until they tell the rows apart."""
    sample = inputs.iloc[distinct[:: 1 + len(distinct) // SAMPLED_ROWS]]
    order = np.random.default_rng(0).permutation(inputs.shape[1])
    for number, share in enumerate(BIN_WIDTHS):
        widths, alike = np.zeros(len(order)), float(len(distinct))  # if columns were independent
        for column in np.roll(order, number * -(-len(order) // len(BIN_WIDTHS)))[:MOST_COLUMNS]:
            values = sample.iloc[:, column]
            spread = (values - values.median()).abs().mean() if values.dtype.kind in "iuf" else 1
            widths[column] = share * (spread if spread > 0 else 1)
            counts = np.unique(_coarse(values, float(widths[column])), return_counts=True)[1]
            alike *= float(counts @ (counts - 1) + 1) / len(sample) ** 2
            if alike < SHARED / 4:
                keys, alike = _loose_keys(inputs, widths), 1
                if pd.Index(keys[distinct]).duplicated(keep=False).mean() <= SHARED:
                    yield keys, widths
                    break


def _loose_keys(typed: pd.DataFrame, widths: np.ndarray) -> np.ndarray:
    cells = {n: _coarse(typed.iloc[:, n], float(widths[n])) for n in np.flatnonzero(widths)}
    return _hashed(pd.DataFrame(cells, copy=False)).astype(np.uint32)


def _coarse(values: pd.Series, width: float) -> np.ndarray:
    if values.dtype.kind in "iuf":
        return np.floor(values.to_numpy(float) / width + 0.5)
    if values.dtype.kind == "M":
        return values.to_numpy("datetime64[D]").view(np.int64)
    codes, levels = pd.factorize(values)
    return np.append(_hashed(pd.Series(levels).astype("str").str.lower()), np.uint64(0))[codes]


def _identifiers(table: pd.DataFrame, schema: Schema) -> np.ndarray | None:
    name = next((c.name for c in schema.given.columns if c.kind == "identifier"), None)
    return names_of(table[name]) if name in table else None


def _first(own: np.ndarray, keys: np.ndarray) -> np.ndarray:
    """Where in `own` each key first is, or -1."""
    distinct, first = np.unique(own, return_index=True)
    return np.append(first, -1)[pd.Index(distinct).get_indexer(keys)]


def _with_target(keys: np.ndarray, y: np.ndarray) -> np.ndarray:
    return _hashed(pd.DataFrame({"key": keys, "y": y.astype(np.float32)}))


def _hashed(values: pd.DataFrame | pd.Series) -> np.ndarray:
    return pd.util.hash_pandas_object(values, index=False).to_numpy()
