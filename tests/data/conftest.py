import pytest

from foldwise.data.ingest import read_dataset
from foldwise.params import DataParams


@pytest.fixture
def save(tmp_path):
    """Write text or bytes to a file, and give its path."""

    def save(content, name="table.csv"):
        path = tmp_path / name
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        return path

    return save


@pytest.fixture
def read(save):
    """Ingest text or bytes as a file whose target is `y`."""

    def read(content, **params):
        return read_dataset(DataParams(path=str(save(content)), **{"target": "y"} | params))

    return read


@pytest.fixture
def read_column(read):
    """Ingest cells as the column `name` of an ordinary table, repeated up to at least 6 rows."""

    def read_column(cells, name="x", **params):
        cells = list(cells) * -(-6 // len(cells))
        rows = [f'"{cell}",{row % 5},{"ab"[row % 2]}' for row, cell in enumerate(cells)]
        return read("\n".join([f"{name},other,y", *rows]), **params)

    return read_column
