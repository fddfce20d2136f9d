"""Past a limit comes a refusal that states it."""

import gzip
import io
import zipfile
from types import SimpleNamespace

import pandas as pd
import pytest

from foldwise.data.infer import CLASS_LIMIT
from foldwise.data.ingest import read_dataset
from foldwise.errors import UserError
from foldwise.io import source
from foldwise.io.source import MOST_TABLE_COLUMNS
from foldwise.params import DataParams

TABLE = "x,y\n" + "1,a\n2,b\n" * 5000


def test_file_size(save, monkeypatch):
    monkeypatch.setattr(source, "FILE_BYTES", 1000)
    with pytest.raises(UserError, match=r"The file holds .* and the limit is"):
        read_dataset(DataParams(path=str(save(TABLE))))


def test_unpacked_size(read, monkeypatch):
    monkeypatch.setattr(source, "UNPACKED_BYTES", 10_000)
    monkeypatch.setattr(source, "BLOCK", 1000)
    archive = io.BytesIO()
    with zipfile.ZipFile(archive, "w", zipfile.ZIP_DEFLATED) as members:
        members.writestr("table.csv", TABLE)
    parquet = pd.DataFrame({"x": range(5000), "y": 0}).to_parquet()
    for content in (gzip.compress(TABLE.encode()), archive.getvalue(), parquet):
        with pytest.raises(UserError, match=r"unpacks to about .* and the limit is"):
            read(content)


def test_columns(read):
    with pytest.raises(UserError, match="20,001 columns, and the limit is 20,000"):
        read("x," * MOST_TABLE_COLUMNS + "y\n")


def test_classes(read):
    rows = "".join(f"{row % 3},c{row}\n" for row in range(CLASS_LIMIT + 1))
    with pytest.raises(UserError, match="1,001 classes, and the limit is 1,000"):
        read("x,y\n" + rows)


def test_memory(read, monkeypatch):
    monkeypatch.setattr("psutil.virtual_memory", lambda: SimpleNamespace(available=1000))
    with pytest.raises(UserError, match=r"Reading it needs about .* GiB of memory"):
        read(TABLE + "1,a\n2,b\n" * 50_000)
