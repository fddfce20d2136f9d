"""Cells as text: one spelling for a value, whichever format or program delivered it."""

import re
import unicodedata
from collections import defaultdict
from collections.abc import Collection, Iterable
from datetime import datetime
from typing import Any

import numpy as np
import pandas as pd

from foldwise.errors import UserError

# Missing in any column. "NA" and "None" are not here: they are a region and a diagnosis too.
BLANKS = frozenset(
    {"", "?", "NaN", "nan", "<NA>", "NaT", "N/A", "n/a", "#N/A", "NULL", "null", r"\N"}
)
# Missing among numbers, dates and booleans, in lower case.
GAPS = frozenset(
    {blank.lower() for blank in BLANKS}
    | {"na", "n.a.", "none", "missing", ".", "-", "--", "\N{EN DASH}", "\N{EM DASH}"}
    | {"#div/0!", "#value!", "#num!", "#ref!", "#name?", "#null!"}
)
TRUTHS = {"true": True, "false": False}
_WHOLE = re.compile(r"(-?(?:0|[1-9][0-9]*))[.,]0")
_NUMBER = re.compile(r"[+-]?[0-9]*[.,]?[0-9]+")


def spell(value: Any) -> str:
    """A cell as text without padding; empty if it is null."""
    if isinstance(value, str):
        if not value.isascii():  # texts that look alike are alike
            value = unicodedata.normalize("NFC", value).replace("\N{NO-BREAK SPACE}", " ")
        return value.strip()
    if value is None or value is pd.NA or value is pd.NaT:
        return ""
    if isinstance(value, float | np.floating):
        return "" if np.isnan(value) else str(int(value) if value.is_integer() else value)
    if isinstance(value, bytes):
        return value.decode(errors="backslashreplace").strip()
    if isinstance(value, datetime):
        return str(value).removesuffix(" 00:00:00")
    return str(value)


def distinct(values: pd.Series) -> tuple[np.ndarray, list[str]]:
    """Codes [rows] and texts, such that `texts[codes[i]]` spells row i. A text may repeat."""
    if len(values) < 32:  # hashing costs more than it saves
        return np.arange(len(values)), [spell(value) for value in values.array]
    nested = isinstance(values.dtype, pd.ArrowDtype) and values.dtype.pyarrow_dtype.num_fields
    if nested or (values.dtype == object and pd.api.types.infer_dtype(values) != "string"):
        values = values.astype(object).map(spell)  # lists have no hash, and True would pass for 1
    codes, uniques = pd.factorize(values, use_na_sentinel=False)
    narrow = uniques.dtype == np.float32  # widening would spell 0.1 with 17 digits
    return codes, [spell(value) for value in (uniques.array if narrow else uniques.tolist())]


def level(text: str) -> str:
    """The category that a text stands for: 7.0 is 7, and every blank is the empty text."""
    if text in BLANKS:
        return ""
    return text[:-2] if text.endswith("0") and _WHOLE.fullmatch(text) else text


def aliases(levels: Collection[str]) -> dict[str, str]:
    """What pandas or a spreadsheet would make of these levels, where that points to just one."""
    origins = defaultdict(list)
    for name in levels:
        for other in _respellings(name):
            origins[other].append(name)
    known = set(levels)
    return {
        other: names[0]
        for other, names in sorted(origins.items())
        if len(names) == 1 and other not in known
    }


def _respellings(name: str) -> set[str]:
    if name in ("NA", "None"):
        return {""}
    if name.lower() in TRUTHS:
        return {name.lower(), name.upper(), name.title()}
    if _NUMBER.fullmatch(name):
        plain = spell(float(name.replace(",", ".")))
        return {plain, plain.replace(".", ",")}
    return set()


def blanked(values: pd.Series, markers: Collection[str]) -> pd.Series:
    """The values, with those that the user calls missing made null."""
    if not markers:
        return values
    codes, texts = distinct(values)
    unwanted = {level(marker) for marker in markers}
    return values.mask(np.array([level(text) in unwanted for text in texts], dtype=bool)[codes])


def unique_names(header: Iterable[Any]) -> list[str]:
    """Column names without padding. Blank and repeated ones are named as pandas names them."""
    names: dict[str, None] = {}
    for position, cell in enumerate(header):
        name = first = " ".join(spell(cell).splitlines()) or f"Unnamed: {position}"
        copies = 0
        while name in names:
            copies += 1
            name = f"{first}.{copies}"
        names[name] = None
    return list(names)


def cell_error(values: pd.Series, wrong: np.ndarray, problem: str) -> UserError:
    """An error that names the row, the column and the value of the first `wrong` cell."""
    first, others = int(wrong.argmax()), int(wrong.sum()) - 1
    place = "Line" if values.index.name == "line" else "Row"
    more = f" (and {others:,} more)" if others else ""
    return UserError(
        f'{place} {values.index[first]}, column "{values.name}": '
        f'"{spell(values.iloc[first])[:80]}"{more} {problem}'
    )
