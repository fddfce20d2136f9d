"""Rows that repeat. Copies of one record must stay together; natural repeats need not."""

import numpy as np
import pandas as pd

from foldwise.tables.dataset import Dataset

# Even a record that was pasted in many times is a small part of its table. A row that is more
# common than this is a common answer, which new data will hold too.
NATURAL_SHARE = 0.02
NATURAL_COUNT = 20


def row_keys(dataset: Dataset) -> np.ndarray:
    """[rows] numbers from 0 that are equal where the model's inputs are equal."""
    inputs = dataset.table[[column.name for column in dataset.schema.inputs]]
    return pd.factorize(pd.util.hash_pandas_object(inputs, index=False))[0]


def natural_repeats(keys: np.ndarray) -> np.ndarray:
    """[rows] True where a row repeats because that answer is common, not because it was copied."""
    counts = np.bincount(keys)
    if len(counts) * NATURAL_COUNT <= len(keys):  # only a few distinct rows
        return np.ones(len(keys), bool)
    return counts[keys] > max(NATURAL_COUNT, NATURAL_SHARE * len(keys))


def copy_groups(keys: np.ndarray) -> np.ndarray:
    """[rows] numbers from 0 that only copies share. Each natural repeat stands alone."""
    alone = len(keys) + np.arange(len(keys))
    return pd.factorize(np.where(natural_repeats(keys), alone, keys))[0]
