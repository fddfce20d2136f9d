"""Small tables made for the tests, and the pipeline run on them in this process."""

import tempfile
from pathlib import Path

import numpy as np
import pandas as pd

from benchmarks.harness import Prepared
from foldwise.checks.drift import profile
from foldwise.predictor import Model

QUICK = {"model.networks": ["bins"], "model.hidden": [16], "train.epochs": 4}


def customers(rows=400, seed=0):
    """Every kind of column, under awkward names, with awkward labels."""
    rng = np.random.default_rng(seed)
    spend, plan = rng.normal(50, 20, rows).round(2), rng.choice(["None", "001", "01", "NA"], rows)
    risk = (spend - 50) / 10 + (plan == "None") + rng.normal(0, 1, rows)
    return pd.DataFrame(
        {
            "id": np.arange(1, rows + 1),
            "cost (€)": spend,
            "a.b": np.where(rng.random(rows) < 0.1, np.nan, rng.integers(0, 9, rows)),
            "<b>plan": np.where(rng.random(rows) < 0.05, "", plan),
            "x/y": rng.choice(["true", "false", ""], rows),
            "shop": rng.choice([f"s{n}" for n in range(40)], rows),
            "since": pd.Timestamp("2020-01-01") + pd.to_timedelta(rng.integers(0, 999, rows), "D"),
            "income": np.where(risk > 0.8, ">50K", "<=50K"),
        }
    )


def prepared(table, changes=None, test=None):
    """The last column is the target."""
    with tempfile.TemporaryDirectory() as folder:
        files = {"data.path": table} | ({} if test is None else {"data.test": test})
        for key, rows in files.items():
            rows.to_csv(Path(folder, f"{key}.csv"), index=False)
        settings = {key: str(Path(folder, f"{key}.csv")) for key in files}
        return Prepared.of(QUICK | settings | {"data.target": table.columns[-1]} | (changes or {}))


def model_of(ready, trained):
    schema, encoded = ready.dataset.schema, ready.encoded
    seen = profile(ready.dataset.table.iloc[ready.split.training], schema)
    return Model(schema, encoded.encoder, encoded.rates, trained.ensemble, trained.task, seen)
