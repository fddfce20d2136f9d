"""New rows from a file or a stream, a batch at a time."""

from collections.abc import Iterator
from pathlib import Path
from typing import BinaryIO

import pandas as pd

from foldwise.tables.files import raw_batches
from foldwise.tables.packing import unpacked
from foldwise.tables.reading import Reading, naming
from foldwise.tables.schema import Schema


def read_batches(source: Path | BinaryIO, schema: Schema) -> Iterator[tuple[pd.DataFrame, float]]:
    """Raw rows with all the file's columns, ready for `conform`, and the share of the file done.

    The index is each row's line in the file. A file with only a header gives one empty batch.
    """
    reading = Reading(schema.target, schema, sheet=schema.sheet, encoding=schema.encoding)
    with naming(source if isinstance(source, Path) else "the input"), unpacked(source) as file:
        for batch in raw_batches(file, reading):
            yield batch, reading.share_done
