"""Rows that repeat each other, exactly or nearly."""

from typing import Any

import numpy as np
import pandas as pd

from foldwise.data.schema import Dataset
from foldwise.dependence.measures import MOST_COLUMNS, PROBES, Agreement, points_of

# Even a record that was pasted in many times is a small part of its table. A row that is more
# common than this is a common answer, which new data will hold too.
NATURAL_SHARE = 0.02
NATURAL_COUNT = 20
MOST_APART = 0.2  # how far near-copies' targets may differ, beside those of other rows
NEIGHBOURS = 30  # more than a row has near-copies


def row_keys(dataset: Dataset) -> np.ndarray:
    """[rows] numbers from 0 that are equal where the model's inputs are equal."""
    return pd.factorize(pd.util.hash_pandas_object(dataset.inputs, index=False))[0]


def natural_repeats(keys: np.ndarray) -> np.ndarray:
    """[rows] True where a row repeats because that answer is common, not because it was copied."""
    counts = np.bincount(keys)
    if len(counts) * NATURAL_COUNT <= len(keys):  # only a few distinct rows
        return np.ones(len(keys), bool)
    return counts[keys] > max(NATURAL_COUNT, NATURAL_SHARE * len(keys))


def near_copies(dataset: Dataset, keys: np.ndarray) -> np.ndarray | None:
    """Keys that are also equal for near-copies, if there are enough of those to flatter a score.

    A near-copy is far closer to its row than the row's other neighbours are, and shares its
    target far more often than they do.
    """
    from scipy.sparse import coo_array, csgraph
    from scipy.spatial import KDTree

    firsts = np.unique(keys, return_index=True)[1]
    own = np.sum(firsts < dataset.own)
    if dataset.schema.image or own <= 2 * NEIGHBOURS:
        return None
    points = points_of(dataset.inputs.iloc[:, :MOST_COLUMNS])[firsts]
    tree = KDTree(points[:own], balanced_tree=False, compact_nodes=False)
    target = Agreement.of(dataset, firsts[:own])
    if not (radius := _copy_radius(tree, target)):
        return None
    tree = tree if own == len(points) else KDTree(points)
    links = tree.query(points, 6, distance_upper_bound=radius, workers=-1)[1]
    starts, ends = np.nonzero(links < len(points))[0], links[links < len(points)]
    graph = coo_array((np.ones(len(starts)), (starts, ends)), shape=(len(points),) * 2)
    clusters = csgraph.connected_components(graph, directed=False)[1]
    crowded = np.bincount(clusters)[clusters] > 2 * NEIGHBOURS  # a dense region, and not copies
    clusters = pd.factorize(np.where(crowded, -1 - np.arange(len(points)), clusters))[0]
    if not dataset.schema.labels and target.within(clusters[:own]) < 1 - MOST_APART:
        return None  # steps along a curve, as when an experiment sweeps one setting
    return clusters[keys]


def _copy_radius(tree: Any, target: Agreement) -> float:
    """How far apart near-copies lie, or 0: either some are all but equal, or most rows clump."""
    probes = np.random.default_rng(0).permutation(tree.n)[:PROBES]
    distances, found = tree.query(tree.data[probes], list(range(2, NEIGHBOURS + 2)))
    distances += 1e-9
    nearest, middle, far = distances[:, [0, NEIGHBOURS // 2 - 1, -1]].T
    dimensions = np.log(2) / np.log(far / middle).mean().clip(0.01)  # in which the rows really vary
    by_chance = (0.01 / NEIGHBOURS) ** (1 / dimensions)
    tight, near = (nearest < far * min(most, by_chance) for most in (0.01, 0.1))
    clumped = (distances[:, 1:] / distances[:, :-1]).max(axis=1) > 1.8
    for close, share, lead in ((tight, 0.1, 0), (near, 0.1, 0.6), (clumped, 0.5, 0.6)):
        copies, others = (1 - target.between(probes[close], found[close, i]) for i in (0, -1))
        if close.mean() >= share and copies < min(MOST_APART * others, others - lead):
            return max(1.5 * np.quantile(nearest[close], 0.9), 0.02 * np.median(far))
    return 0
