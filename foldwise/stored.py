"""JSON records that outlive the code that wrote them, and so carry a format version."""

import json
from pathlib import Path
from typing import Self

from pydantic import BaseModel, ConfigDict

from foldwise.errors import UserError

FORMAT_VERSION = 1


class Frozen(BaseModel):
    """A part of a record."""

    model_config = ConfigDict(frozen=True, ser_json_inf_nan="constants")


class Record(Frozen):
    """A whole JSON file."""

    format_version: int = FORMAT_VERSION

    def write(self, path: Path) -> None:
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(self.model_dump_json(indent=1) + "\n", encoding="utf-8")

    @classmethod
    def read(cls, path: Path) -> Self:
        content = json.loads(path.read_bytes())
        if content["format_version"] > FORMAT_VERSION:
            raise UserError(
                f"{path} has format {content['format_version']}, but this foldwise reads formats "
                f"up to {FORMAT_VERSION}. Upgrade foldwise."
            )
        return cls.model_validate(content)
