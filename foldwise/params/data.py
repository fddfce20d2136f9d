"""The `data` section: which table to read, and how."""

import codecs
from typing import Literal

from pydantic import Field, field_validator

from foldwise.params.section import Name, Section

Kind = Literal["number", "category", "boolean", "date", "identifier", "text", "constant"]


class DataParams(Section):
    path: str = "data/raw/pima.csv"
    target: Name = "Outcome"
    test: str | None = None
    task: Literal["auto", "classification", "regression"] = "auto"
    drop: tuple[Name, ...] = ()
    categorical: tuple[Name, ...] = ()
    kinds: dict[Name, Kind] = Field(default_factory=dict)
    incomplete_rows: Literal["keep", "drop"] = "keep"
    header: Literal["auto"] | bool = "auto"
    sheet: Name | None = None
    decimal: Literal["auto", ".", ","] = "auto"
    dates: Literal["auto", "day_first", "month_first"] = "auto"
    missing: tuple[Name, ...] = ()  # further spellings of a missing value, such as unknown or -999
    encoding: str = "auto"  # of files that are not Unicode; auto is cp1252

    @field_validator("encoding")
    @classmethod
    def _known_encoding(cls, name: str) -> str:
        try:
            return name if name == "auto" else codecs.lookup(name).name
        except LookupError:
            raise ValueError("should be auto, or an encoding such as cp1251 or shift_jis") from None
