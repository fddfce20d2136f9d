"""One cell of the user's table, as short text."""

import numpy as np
import pandas as pd

MISSING = "(missing)"
MOST_CHARACTERS = 60


def as_text(value: object) -> str:
    if pd.isna(value):
        return MISSING
    if isinstance(value, float | np.floating):
        number = float(value)
        return f"{round(number, 4):.15g}" if abs(number) >= 1 else f"{number:.4g}"
    if isinstance(value, pd.Timestamp):
        return str(value).removesuffix(" 00:00:00")
    text = str(value)
    return text if len(text) <= MOST_CHARACTERS else f"{text[: MOST_CHARACTERS - 1]}…"
