"""Made-up tables of any size, on which no default was chosen."""

from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.csv


def write_table(
    path: Path, rows: int, columns: int = 30, classes: int = 2, levels: int = 200, seed: int = 0
) -> Path:
    """Numbers, five small categories and one large one. `y` depends on a few of them."""
    rng = np.random.default_rng(seed)
    x = rng.standard_normal((rows, columns - 7), np.float32)
    small, large = rng.integers(0, 6, (rows, 5)), rng.integers(0, levels, rows)
    score = x[:, 0] * x[:, 1] + np.sin(2 * x[:, 2]) + x[:, 3] + small[:, 0] / 3 + np.cos(large)
    score += rng.standard_normal(rows)

    def named(codes: np.ndarray, prefix: str) -> pd.Categorical:
        return pd.Categorical.from_codes(codes, [f"{prefix}{n}" for n in range(codes.max() + 1)])

    table = pd.DataFrame(x.round(3)).add_prefix("number_")
    categories = {f"kind_{i}": named(small[:, i], "k") for i in range(5)}
    y = named(pd.qcut(score, classes, labels=False), "class ")
    table = pd.concat(
        [table, pd.DataFrame({**categories, "shop": named(large, "s"), "y": y})], axis=1
    )
    pyarrow.csv.write_csv(pa.Table.from_pandas(table), path)
    return path
