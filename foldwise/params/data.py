"""The `data` section: which table to read, and how."""

from typing import Literal

from foldwise.params.section import Name, Section

Kind = Literal["number", "category", "boolean", "date", "identifier", "text", "constant"]


class DataParams(Section):
    path: str = "data/raw/pima.csv"
    target: Name = "Outcome"
    test: str | None = None
    task: Literal["auto", "classification", "regression"] = "auto"
    drop: tuple[Name, ...] = ()
    categorical: tuple[Name, ...] = ()
    kinds: dict[Name, Kind] = {}
    incomplete_rows: Literal["keep", "drop"] = "keep"
    header: Literal["auto"] | bool = "auto"
    sheet: Name | None = None
    decimal: Literal["auto", ".", ","] = "auto"
    dates: Literal["auto", "day_first", "month_first"] = "auto"
    missing: tuple[Name, ...] = ()  # further spellings of a missing value, such as unknown or -999
    encoding: str = "auto"
