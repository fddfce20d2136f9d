"""Files that outlive the code that wrote them: versioned, and written whole or not at all."""

import json
import shutil
import threading
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any, Self
from zipfile import BadZipFile

import numpy as np
from pydantic import BaseModel, ConfigDict, ValidationError

from foldwise.errors import UserError

FORMAT_VERSION = 2
DAMAGE = (
    BadZipFile,
    EOFError,
    FileNotFoundError,
    ValueError,
)  # on reading a cache that is cut short


class Frozen(BaseModel):
    """A part of a record."""

    model_config = ConfigDict(frozen=True, ser_json_inf_nan="constants", defer_build=True)


class Record(Frozen):
    """A whole JSON file."""

    format_version: int = FORMAT_VERSION

    def write(self, path: Path) -> None:
        write_text(path, self.model_dump_json(indent=1) + "\n")

    @classmethod
    def read(cls, path: Path) -> Self:
        content = json.loads(path.read_bytes())
        if (version := content.pop("format_version")) > FORMAT_VERSION:
            raise UserError(f"{path} has format {version}, of a later release. Upgrade foldwise.")
        try:
            return cls.model_validate(cls.from_format_1(content) if version == 1 else content)
        except ValidationError as error:
            if error.errors()[0]["type"] != "union_tag_invalid":
                raise
            raise UserError(f"{path} has a part unknown here. Upgrade foldwise.") from None

    @classmethod
    def from_format_1(cls, content: dict[str, Any]) -> dict[str, Any]:
        """The migration, for a record whose fields have changed since."""
        return content


@contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """Yield a scratch file to write. It takes the place of `path` only if the block completes."""
    path.parent.mkdir(parents=True, exist_ok=True)
    scratch = path.with_name(f".{threading.get_native_id()}.{path.name}")
    try:
        yield scratch
        scratch.replace(path)
    finally:
        scratch.unlink(missing_ok=True)


def read_arrays(path: Path) -> dict[str, np.ndarray]:
    with np.load(path) as arrays:
        return dict(arrays)


def write_arrays(path: Path, arrays: Mapping[str, Any]) -> None:
    """Those that are None are left out."""
    with replacing(path) as scratch:
        np.savez(scratch, **{name: array for name, array in arrays.items() if array is not None})


def write_text(path: Path, text: str) -> None:
    with replacing(path) as scratch:
        scratch.write_text(text, encoding="utf-8", newline="\n")


def copy_file(source: Path, destination: Path) -> None:
    with replacing(destination) as scratch:
        shutil.copyfile(source, scratch)
