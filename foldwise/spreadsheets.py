"""Text that a spreadsheet would run as a formula gets the apostrophe that keeps it text."""

import re

import pandas as pd

FORMULA = re.compile(r"\s*([=@]|[+-](?![\d.]+\Z))")  # but not a label such as -1


def defused(cell: object) -> object:
    return f"'{cell}" if isinstance(cell, str) and FORMULA.match(cell) else cell


def defused_column(values: pd.Series) -> pd.Series:
    """Any values, as text."""
    texts = values.astype("str")
    suspect = texts.str.contains(r"^\s*[=@+-]", na=False)  # far quicker than FORMULA on every cell
    return texts.mask(suspect, texts[suspect].map(defused))
