"""The `validate` section: what the data must satisfy."""

from datetime import date
from typing import Any

from pydantic import Field

from foldwise.params.section import Name, Section, Share


class ColumnRules(Section):
    min: float | date | None = None
    max: float | date | None = None
    values: tuple[Name, ...] | None = None
    max_missing: Share | None = None
    unique: bool = False


class ValidateParams(Section):
    columns: dict[Name, ColumnRules] = Field(default_factory=dict)
    expectations: tuple[dict[str, Any], ...] = ()
    allow_leaks: tuple[Name, ...] = ()
    allow_shared_rows: bool = False
