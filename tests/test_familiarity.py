"""Rows unlike any in training, and rows that repeat one."""

import numpy as np
import pandas as pd
import pytest
from samples import prepared

from foldwise.ensemble.blend import fit_ensemble
from foldwise.ensemble.conformal import Conformal
from foldwise.ensemble.fitted import REPEATS
from foldwise.model import Model

COLUMNS = list("abcdefgh")


def model_of(table, changes=None):
    """With no network, which saves compiling one."""
    ready = prepared(table, {"model.learners": ["linear", "trees"]} | (changes or {}))
    encoded = ready.encoded
    ensemble, cv, *_ = fit_ensemble(encoded, ready.params, [], lambda *_: None, None)
    task, encoders = ensemble.config.task, (encoded.encoder, encoded.target_encoder)
    conformal = None if task.labels else Conformal.fit(encoded, cv, task)
    model = Model(encoded.schema, *encoders, ensemble, encoded.profile, conformal)
    return model, table.iloc[ready.split.training.positions]


def measured(rows, seed=0):
    rng = np.random.default_rng(seed)
    table = pd.DataFrame(rng.uniform(0, 100, (rows, 8)).round(2), columns=COLUMNS)
    return table.assign(y=table["a"] + table["b"] + rng.normal(0, 5, rows))


def as_classes(table):
    return table.assign(y=np.where(table["y"] > 100, "high", "low"))


@pytest.fixture(scope="module")
def model():
    return model_of(as_classes(measured(1500)))[0]


@pytest.mark.parametrize("sentinel", [-1, -999, 9999])
def test_a_sentinel_in_every_column_gets_the_class_shares(model, sentinel):
    found = model.predict_proba(pd.DataFrame([dict.fromkeys(COLUMNS, sentinel)]))
    assert found.to_numpy() == pytest.approx(0.5, abs=0.04)


def test_usual_rows_and_one_odd_column_keep_their_confidence(model):
    rows = measured(5000, seed=1)
    trust = model.numpy_ensemble.config.novelty.trust
    assert trust(model.inputs(rows)).mean() > 0.999
    assert model.predict_proba(rows.assign(a=500, b=80))["high"].min() > 0.95


def test_unknown_levels_in_every_column_get_the_class_shares():
    table = as_classes(measured(1000))
    table[COLUMNS] = np.array(list("pqrst"))[(table[COLUMNS] // 20.001).astype(int)]
    found = model_of(table)[0].predict_proba(pd.DataFrame([dict.fromkeys(COLUMNS, "?!")]))
    assert found.to_numpy() == pytest.approx(0.5, abs=0.04)


def test_the_interval_of_an_unfamiliar_row_spans_the_target():
    rows = pd.DataFrame([dict.fromkeys(COLUMNS, value) for value in (40, -9)])
    found = model_of(measured(1500))[0].predict(rows, interval=0.9)
    usual, odd = found["prediction_high"] - found["prediction_low"]
    assert usual < 30 and odd > 130


@pytest.mark.parametrize("classes", [False, True])
def test_a_repeat_gains_from_its_copies_and_no_other_row_changes(classes):
    rng = np.random.default_rng(0)
    distinct = measured(600).assign(y=rng.normal(100, 10, 600))  # only a copy can tell
    distinct = as_classes(distinct) if classes else distinct
    model, seen = model_of(distinct.iloc[rng.integers(600, size=900)].reset_index(drop=True))
    if classes:
        assert (model.predict(seen) == seen["y"]).all()
    else:
        assert (model.predict(seen) - seen["y"]).abs().mean() < 1
    ensemble, near = model.numpy_ensemble, model.inputs(seen.assign(c=seen["c"] + 0.5))
    plain = ensemble.config.predictions(ensemble.outputs(near), near)
    np.testing.assert_allclose(ensemble.predict(near), plain, 1e-12)
    np.testing.assert_allclose(
        model.ensemble(model.inputs(seen)), model.predict_typed(model.typed(seen)), 1e-4, 1e-4
    )


def test_copies_that_tell_nothing_and_a_doubled_table_are_not_remembered():
    rng, table = np.random.default_rng(0), as_classes(measured(600))
    unrelated = table.iloc[rng.integers(600, size=900)].assign(y=rng.choice(["p", "q"], 900))
    for rows in (unrelated, pd.concat([table, table])):
        assert REPEATS not in model_of(rows.reset_index(drop=True))[0].numpy_ensemble.weights


def test_the_median_row_is_trusted(model):
    typical = pd.DataFrame([model.encoder.scaler.fill], columns=COLUMNS)
    assert model.numpy_ensemble.config.novelty.trust(model.inputs(typical)) == 1


def test_levels_that_come_with_each_new_group_are_not_odd():
    table, sites = as_classes(measured(600))[["a", "b", "y"]], np.arange(600) % 20
    for name in ("site", "town", "manager", "floor"):
        table.insert(0, name, [f"{name} {number}" for number in sites])
    model, _ = model_of(table, {"split.group": "site"})
    new = table[:1].assign(site="x", town="x", manager="x", floor="x", a=90, b=90)
    assert model.predict_proba(new)["high"].item() > 0.9


def test_a_row_with_another_rare_level_is_no_repeat():
    rng = np.random.default_rng(0)
    table = measured(600).assign(y=rng.normal(size=600))
    table.insert(0, "shop", [f"s{number}" for number in rng.integers(200, size=600)])
    table = table.iloc[rng.integers(600, size=900)].reset_index(drop=True)
    model, seen = model_of(table, {"split.group": None})
    assert (model.predict(seen.assign(shop="never")) - seen["y"]).abs().mean() > 0.3
