"""Which rows a run has seen, so that they are known again in any later file. It holds no cell."""

from dataclasses import dataclass
from pathlib import Path
from typing import Self

import numpy as np
import pandas as pd

from foldwise.data.conform import as_categories, as_strings
from foldwise.data.schema import Dataset
from foldwise.dependence.copies import natural_repeats
from foldwise.dependence.entities import part_patterns
from foldwise.split import Split
from foldwise.storage import read_arrays, write_arrays


@dataclass(frozen=True)
class Seen:
    """Each array is [rows], for the whole table of a run."""

    keys: np.ndarray  # hashes of the inputs, as the model reads them
    folds: np.ndarray  # as in a Split
    entities: np.ndarray | None = None  # under a split by group, hashes of their names
    pattern: np.ndarray | None = None  # a text: its first group is that name, if only a part is

    @classmethod
    def of(cls, dataset: Dataset, split: Split) -> Self:
        design = split.design
        seen = cls(keys_of(design.applied(dataset).inputs), split.rows.folds)
        if not design.group:
            return seen
        values = dataset.table[design.group]
        found = None if design.entity else next(part_patterns(values), None)
        pattern = np.array(found[0]) if found else None
        return cls(seen.keys, seen.folds, entities_of(values, pattern), pattern)

    def places(self, keys: np.ndarray) -> np.ndarray:
        """Where in the table each key first is, or -1. A common answer shows no old row."""
        rare = np.flatnonzero(~natural_repeats(pd.factorize(self.keys)[0]))
        distinct, first = np.unique(self.keys[rare], return_index=True)
        return np.append(rare[first], -1)[pd.Index(distinct).get_indexer(keys)]

    def write(self, path: Path) -> None:
        write_arrays(path, vars(self))

    @classmethod
    def read(cls, path: Path) -> Self:
        return cls(**read_arrays(path))


def keys_of(typed: pd.DataFrame) -> np.ndarray:
    """[rows] equal for equal rows, whichever file format they came in."""
    numbers = dict.fromkeys(typed.select_dtypes("number"), np.float32)
    return pd.util.hash_pandas_object(typed.astype(numbers), index=False).to_numpy()


def entities_of(values: pd.Series, pattern: np.ndarray | None) -> np.ndarray:
    names = pd.Series(as_strings(as_categories(values, {})))
    if pattern is not None:
        names = names.str.replace(str(pattern), r"\1", regex=True)
    return pd.util.hash_pandas_object(names, index=False).to_numpy()
