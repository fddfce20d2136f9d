"""The few lines that tell a user how their table was read."""

from collections import defaultdict

import numpy as np

from foldwise.errors import counted, quoted
from foldwise.tables.dataset import Dataset

MOST_NOTES = 8


def summary(dataset: Dataset) -> list[str]:
    schema, source = dataset.schema, dataset.source
    own = len(dataset.table) - source.test_rows
    given = f", and {counted(source.test_rows, 'test row')}" if source.test_rows else ""
    size = f"{counted(own, 'row')}, {counted(len(schema.names), 'column')}"

    groups = defaultdict(list)
    for column in sorted(schema.columns, key=lambda column: not column.used):
        if column.dropped:
            groups["Left out, by data.drop"].append(column.name)
        elif not column.used:
            groups[f"Left out, {column.kind} ({column.reason})"].append(column.name)
        else:
            reason = f" ({column.reason})" if column.reason else ""
            groups[column.kind.capitalize() + reason].append(column.name)
    if schema.image:
        kinds = ["Images of {} x {} x {} pixels".format(*schema.image)]
    else:
        kinds = [f"{heading}: {quoted(names, most=6)}" for heading, names in groups.items()]

    notes = list(source.notes[:MOST_NOTES])
    if len(source.notes) > MOST_NOTES:
        notes.append(f"{counted(len(source.notes) - MOST_NOTES, 'more note')} in the data report.")
    return [f"{source.path}: {size}{given}", _task(dataset, dataset.y[:own]), *kinds, *notes]


def _task(dataset: Dataset, y: np.ndarray) -> str:
    target, labels = dataset.schema.target, dataset.schema.labels
    if not labels:
        return f'Regression of "{target}", from {y.min():,.6g} to {y.max():,.6g}'
    counts = np.bincount(y, minlength=len(labels))
    if len(labels) > 6:
        classes = f"{len(labels):,} classes of {counts.min():,} to {counts.max():,} rows"
    else:
        classes = ", ".join(f'"{a}" ({n:,})' for a, n in zip(labels, counts, strict=True))
    return f'Classification of "{target}": {classes}'
