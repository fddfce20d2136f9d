"""Small typed data sets, built without a file."""

from pathlib import Path

import numpy as np
import pandas as pd

from foldwise import pipeline
from foldwise.data.schema import Column, Dataset, Schema, Source
from foldwise.params import Params
from foldwise.validation.rules import kept_rules

KINDS = {"i": "number", "f": "number", "b": "boolean", "M": "date", "O": "category"}


def customers(rows=600, seed=0):
    """`plan` and `age` say something about `left`; nothing gives it away."""
    rng = np.random.default_rng(seed)
    age = rng.normal(45, 12, rows).clip(18, 90).round()
    plan = rng.choice(["basic", "plus", "pro"], rows, p=[0.6, 0.3, 0.1])
    risk = (age - 45) / 12 + (plan == "basic") + rng.normal(size=rows)
    return pd.DataFrame(
        {
            "age": age,
            "income": np.where(rng.random(rows) < 0.05, np.nan, rng.lognormal(10, 0.6, rows)),
            "refunds": rng.exponential(30, rows) * (rng.random(rows) < 0.3),
            "plan": pd.Categorical(plan),
            "member": pd.array(rng.random(rows) < 0.4, "boolean"),
            "joined": pd.Timestamp("2022-01-01") + pd.to_timedelta(rng.integers(0, 730, rows), "D"),
            "left": np.where(risk > 1, "yes", "no"),
        }
    )


def dataset_of(table, target="left", test=None, kinds=None, drop=(), image=None):
    """A target of floats makes a regression. Each file has its header on line 1."""
    parts = [table] if test is None else [table, test]
    whole = pd.concat(parts, ignore_index=True)
    labels, y = (), whole[target].to_numpy()
    if y.dtype.kind != "f":
        y, distinct = pd.factorize(whole[target], sort=True)
        labels = tuple(map(str, distinct))
    columns = tuple(
        Column(name=n, kind=(kinds or {}).get(n, KINDS[whole[n].dtype.kind]), dropped=n in drop)
        for n in whole.columns.drop(target)
    )
    source = Source(
        name="train",
        path="data/raw/train.csv",
        test_path=None if test is None else "data/raw/test.csv",
        digest="",
        test_rows=len(whole) - len(table),
    )
    lines = np.concatenate([np.arange(len(part)) + 2 for part in parts])
    schema = Schema(columns=columns, target=target, labels=labels, image=image)
    return Dataset(whole, y, lines, schema, source)


def validated(data, kept=Path("no kept suite.json"), **params):
    dataset = data if isinstance(data, Dataset) else dataset_of(data)
    return pipeline.validate(dataset, Params(validate=params), kept_rules(kept, dataset.table))
