"""Decision trees as plain arrays, whichever library grew them, and their one forward pass.

A node's two children lie side by side. A leaf is its own first child, and no row passes its
threshold, so all rows can take the same number of steps.
"""

import re
from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np

from foldwise.nn.network import Weights
from foldwise.ops import Ops, Tensor

BLOCK = 24_000  # trees times rows that are walked at a time, to stay in the processor's cache
NEVER = np.finfo(np.float32).max


class Tree(NamedTuple):
    feature: np.ndarray  # [splits]
    threshold: np.ndarray  # [splits] a row goes left if it is at most this
    children: np.ndarray  # [splits, 2] the number of a split, or ~ that of a leaf
    values: np.ndarray  # [leaves, width]

    @classmethod
    def from_sklearn(cls, tree: Any) -> "Tree":
        split = tree.children_left >= 0
        numbers = np.where(split, split.cumsum() - 1, ~((~split).cumsum() - 1))
        children = numbers[np.column_stack([tree.children_left, tree.children_right])[split]]
        return cls(tree.feature[split], tree.threshold[split], children, tree.value[~split, :, 0])

    @classmethod
    def from_lightgbm(cls, text: str) -> Iterator["Tree"]:
        """From a model in LightGBM's own format."""
        names = ("split_feature", "threshold", "left_child", "right_child", "leaf_value")
        for lines in zip(*(re.findall(f"\n{name}=(.*)", text) for name in names), strict=True):
            feature, threshold, *children, values = (np.array(s.split(), float) for s in lines)
            yield cls(feature, threshold, np.column_stack(children).astype(int), values[:, None])


def packed(trees: Sequence[Tree], per_round: int = 1) -> Weights:
    """Each of a round's trees has outputs of its own. The rounds add up."""
    parts, roots, start = [], [], 0
    for tree in trees:
        nodes = np.append(0 if len(tree.children) else ~0, tree.children)
        split, own = nodes.clip(-1), start + np.arange(len(nodes))  # a leaf takes what is appended
        first = np.where(nodes < 0, own, start + 1 + 2 * nodes)
        feature, threshold = np.append(tree.feature, 0), np.append(tree.threshold, NEVER)
        values = tree.values[(~nodes).clip(0)] * (nodes < 0)[:, None]
        parts.append((feature[split], threshold[split], first, values))
        roots.append(start)
        start += len(nodes)
    feature, exact, first, values = map(np.concatenate, zip(*parts, strict=True))
    threshold = exact.astype(np.float32)
    threshold[threshold > exact] = np.nextafter(threshold[threshold > exact], -NEVER)
    depth, level = 0, np.array(roots)
    while len(level := first[level[first[level] != level]]):
        depth, level = depth + 1, np.append(level, level + 1)
    return {
        "feature": feature.astype(np.min_scalar_type(int(feature.max()))),
        "threshold": threshold,
        "first": first.astype(np.int32),
        "values": values.astype(np.float32),
        "roots": np.reshape(roots, (-1, per_round)),
        "depth": np.array(depth),
    }


def summed(trees: Weights, ops: Ops) -> Callable[[Tensor], Tensor]:
    """From features [rows, features] to the sums of their leaves [rows, per_round * width]."""
    tables = [trees[name].astype(np.int64) for name in ("feature", "first")]
    tables += [trees["threshold"], trees["values"]]
    roots, width = trees["roots"].astype(np.int64), trees["values"].shape[1]

    def walk(x: Tensor) -> Tensor:
        feature, first, threshold, values = map(ops.constant, tables)  # once in a graph
        cells, starts = ops.reshape(x, [-1]), ops.row_numbers(x) * x.shape[1]
        step, total = BLOCK // roots.shape[1] // (x.shape[0] or 1) + 1, 0
        for block in range(0, len(roots), step):
            nodes = ops.zeros_like(starts) + roots[block : block + step, :, None]
            for _ in range(trees["depth"]):
                cell = ops.take(cells, ops.take(feature, nodes) + starts)
                nodes = ops.take(first, nodes) + ops.to_index(cell > ops.take(threshold, nodes))
            total += ops.sum(ops.take(values, nodes), 0)  # [per_round, rows, width]
        return ops.reshape(ops.transpose(total, [1, 0, 2]), [-1, roots.shape[1] * width])

    return walk
