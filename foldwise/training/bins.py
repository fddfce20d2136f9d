"""Where to cut each number into bins."""

import numpy as np

NARROWEST = 1e-6  # of a scaled number; a narrower bin would blow up rounding errors
CENTRE_ROWS = 2000


def bin_edges(values: np.ndarray, count: int) -> np.ndarray:
    """At most `count` bins of about equal rows. One dominant value takes no more than one."""
    edges, rows = np.unique(values, return_counts=True)
    if len(edges) > count + 1:
        shares = np.cumsum(np.minimum(rows, len(values) / count))
        edges = edges[np.searchsorted(shares, np.linspace(0, shares[-1], count + 1))]
    return edges[np.diff(edges, prepend=-np.inf) > NARROWEST]


def bin_centres(values: np.ndarray, edges: list[np.ndarray]) -> list[float]:
    """The mean of each bin's ramp over `values` [rows, numbers]."""
    sample = values[:: 1 + len(values) // CENTRE_ROWS]
    ramps = [((sample[:, [i]] - own[:-1]) / np.diff(own)).clip(0, 1) for i, own in enumerate(edges)]
    return [centre for ramp in ramps for centre in ramp.mean(axis=0).tolist()]
