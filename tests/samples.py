"""Small tables made for the tests, and the pipeline run on them in this process."""

import io
import shlex
from contextlib import chdir, redirect_stderr, redirect_stdout
from types import SimpleNamespace

import numpy as np
import pandas as pd

from foldwise import pipeline
from foldwise.cli.main import work_for
from foldwise.environment import status_of
from foldwise.params import Params

QUICK = {"model.networks": ["bins"], "model.hidden": [16], "train.epochs": 4, "split.folds": 5}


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
    """The steps up to encode, on a file or on a frame whose last column is the target."""
    if isinstance(table, pd.DataFrame):
        table, test = (rows if rows is None else _as_in_a_file(rows) for rows in (table, test))
        params = Params().changed(QUICK | {"data.target": table.columns[-1]} | (changes or {}))
    else:
        table, params = None, Params().changed({"data.path": str(table)} | changes)
    dataset = pipeline.ingest(params, table, test)
    split, encoded = pipeline.prepare(dataset, params)
    return SimpleNamespace(params=params, dataset=dataset, split=split, encoded=encoded)


def _as_in_a_file(rows):
    return pd.read_csv(io.StringIO(rows.to_csv(index=False)), dtype=str, keep_default_na=False)


def trained_on(ready, changes=None, **options):
    return pipeline.train(ready.encoded, ready.params.changed(changes or {}), **options)


def scores_of(ready, trained):
    """On the test rows."""
    test, model = ready.split.test, trained.scored_model
    rows = ready.split.design.applied(ready.dataset).table.iloc[test.positions]
    return model.task.metrics(test.y, model.predict_typed(rows), test.weights)


def command(line, status=0, errors=True):
    """What `foldwise LINE` prints, with its notes and `errors` unless they are not wanted."""
    out, err = (io.TextIOWrapper(io.BytesIO(), "utf-8", write_through=True) for _ in range(2))
    with chdir("."), redirect_stdout(out), redirect_stderr(out if errors else err):
        found = status_of(work_for(shlex.split(line)))
    printed = out.buffer.getvalue().decode()
    assert status in (found, None), printed + err.buffer.getvalue().decode()
    return printed
