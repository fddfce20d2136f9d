"""A user's file becomes one typed table. All that is inferred comes from `data.path` alone."""

import hashlib
import re
from pathlib import Path
from typing import IO

import numpy as np
import pandas as pd

from foldwise.errors import UserError, did_you_mean, quoted
from foldwise.memory import require_memory
from foldwise.params.data import DataParams
from foldwise.tables import arrays
from foldwise.tables.cells import distinct, spell
from foldwise.tables.dataset import Dataset, Source, stack
from foldwise.tables.files import raw_batches
from foldwise.tables.packing import is_arrays, unpacked
from foldwise.tables.reading import Reading, naming
from foldwise.tables.rows import given_test_rows, training_rows

_ENDINGS = r"(\.(csv|tsv|txt|data|parquet|jsonl?|ndjson|arff))?\.(gz|bz2|xz|zst|zip)$|\.\w+$"


def ingest(params: DataParams) -> Dataset:
    path = Path(params.path)
    reading = Reading(spell(params.target), None, params.header, params.sheet, params.encoding)
    with naming(path):
        raw, test, image = _content(path, reading)
        params = _with_known_names(params, list(raw), reading)
        schema, train = training_rows(raw, image, params, reading)
    parts, notes = [train], reading.notes

    later = Reading(schema.target, schema, sheet=params.sheet, encoding=params.encoding)
    with naming(params.test or path):
        if params.test:
            with unpacked(Path(params.test)) as file:
                test = _whole(file, later)
        if test is not None:
            parts.append(given_test_rows(test, schema, train, params, later.notes))
    notes += [f"Test file: {note}" for note in later.notes]

    table = stack([part.table for part in parts])
    y = np.concatenate([part.y for part in parts]).astype(np.int32 if schema.labels else np.float64)
    lines = np.concatenate([part.table.index.to_numpy(np.int64) for part in parts])
    source = Source(
        name=re.sub(_ENDINGS, "", path.name, flags=re.IGNORECASE) or path.name,
        path=params.path,
        test_path=params.test,
        digest=_digest(table),
        test_rows=len(table) - len(train.table),
        encoding=reading.encoding_found,
        notes=tuple(notes),
    )
    return Dataset(table, y, lines, schema, source)


def _content(
    path: Path, reading: Reading
) -> tuple[dict[str, pd.Series], pd.DataFrame | None, tuple[int, int, int] | None]:
    """A file's raw columns, and the test rows and image shape that an .npz may bring."""
    with unpacked(path) as file:
        if not is_arrays(file):
            return dict(_whole(file, reading).items()), None, None
        content = arrays.read_arrays(file)
    if content.train is None or arrays.TARGET not in content.train:
        raise UserError("It has no labelled training rows. Add x and y, or x_train and y_train.")
    if reading.target.lower() in arrays.TARGET_NAMES:
        reading.target = arrays.TARGET
    return dict(content.train.items()), content.test, content.image


def _whole(file: IO[bytes], reading: Reading) -> pd.DataFrame:
    batches: list[pd.DataFrame] = []
    for batch in raw_batches(file, reading):
        if not batches and 0 < reading.share_done < 1:
            # The raw cells, and as much again at most for the typed table and working copies.
            size = 2 * batch.memory_usage().sum() / reading.share_done
            require_memory(size, "Reading it", "Use fewer rows or columns, or a larger machine.")
        batches.append(batch.infer_objects())
    table = pd.concat(batches)
    if table.empty:
        raise UserError("It has no rows of data.")
    # A table that does not start in a sheet's first column has nameless, empty ones beside it.
    nameless = [name for name in table if name.startswith("Unnamed: ")]
    return table.drop(columns=[name for name in nameless if not any(distinct(table[name])[1])])


def _with_known_names(params: DataParams, names: list[str], reading: Reading) -> DataParams:
    """The parameters with their column names unpadded, as the table's are, and all found in it."""
    listed = {
        "drop": [spell(name) for name in params.drop],
        "categorical": [spell(name) for name in params.categorical],
        "kinds": {spell(name): kind for name, kind in params.kinds.items()},
    }
    for key, wanted in {"target": [reading.target], **listed}.items():
        for name in wanted:
            if name not in names:
                hint = did_you_mean(name, names) or f" The columns are {quoted(names)}."
                if not reading.header:
                    hint = (
                        f" It was read as having no header, so its columns are {names[0]} to "
                        f"{names[-1]}. If it has one, set data.header to true."
                    )
                verb = "is" if key == "target" else "names"
                raise UserError(f'data.{key} {verb} "{name}", but there is no such column.{hint}')
    if reading.target in listed["drop"]:
        raise UserError(f'data.drop names the target "{reading.target}". Take it off that list.')
    return DataParams(**params.model_dump() | listed | {"target": reading.target})


def _digest(table: pd.DataFrame) -> str:
    digest = hashlib.sha256()
    for name, values in table.items():
        digest.update(f"{name}\0".encode())
        if isinstance(values.dtype, np.dtype) and values.dtype.kind in "iu":
            digest.update(values.to_numpy().tobytes())
        else:
            digest.update(pd.util.hash_pandas_object(values, index=False).to_numpy().tobytes())
    return digest.hexdigest()[:16]
