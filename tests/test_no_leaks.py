"""Seeded properties: nothing from a scored row reaches the network that scores it."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from samples import customers, prepared, scores_of, trained_on

from foldwise import pipeline

seeded = settings(derandomize=True, deadline=None, max_examples=15, database=None)
seeds = st.integers(0, 10**6)
methods = st.sampled_from(["none", "oversample", "undersample", "smote", "noise"])


def redone(ready, table=None, y=None):
    """Augment and encode again, with the same split but other values."""
    dataset = replace(
        ready.dataset,
        table=ready.dataset.table if table is None else table,
        y=ready.dataset.y if y is None else y,
    )
    split = replace(ready.split, rows=replace(ready.split.rows, y=dataset.y))
    added = pipeline.augment(dataset, split, ready.params)
    return added, pipeline.encode(dataset, split, added, ready.params)


def scrambled(ready, rows):
    table = ready.dataset.table.copy()
    table.loc[rows, "cost (€)"] = 1e9
    table.loc[rows, "a.b"] = np.nan
    table.loc[rows, "shop"] = table["shop"][0]
    return table


@seeded
@given(seeds, st.integers(2, 6), st.integers(1, 3), st.sampled_from([None, "shop"]))
def test_no_copy_of_a_scored_row_is_trained_on(seed, folds, copies, group):
    table = pd.concat([customers(150, seed)] * copies, ignore_index=True)
    table["id"] = range(len(table))
    ready = prepared(table, {"split.seed": seed, "split.folds": folds, "split.group": group})
    encoded, record = ready.encoded, np.arange(len(table)) % 150
    assert not set(record[encoded.originals.positions]) & set(record[ready.split.test.positions])
    for member in range(folds):
        trained, scored = encoded.members[member].training, encoded.members[member].validation
        assert not set(record[encoded.originals.positions[trained]]) & set(
            record[encoded.originals.positions[scored]]
        )


@seeded
@given(seeds, methods)
def test_changing_test_rows_changes_nothing_fitted(seed, method):
    ready = prepared(customers(200, seed), {"augment.method": method})
    y = ready.dataset.y.copy()
    y[ready.split.test.positions] ^= 1
    before, after = ready.encoded, redone(ready, scrambled(ready, ready.split.test.positions), y)[1]
    assert before.encoder == after.encoder
    for a, b in zip(
        (*before.inputs, before.target_encoder.values),
        (*after.inputs, after.target_encoder.values),
        strict=True,
    ):
        np.testing.assert_array_equal(a, b)


@seeded
@given(seeds, methods, st.integers(0, 4))
def test_added_rows_descend_only_from_their_own_fold(seed, method, fold):
    ready = prepared(customers(200, seed), {"augment.method": method})
    before = redone(ready)[0]
    after = redone(ready, scrambled(ready, np.flatnonzero(ready.split.rows.folds == fold)))[0]
    pd.testing.assert_frame_equal(
        before.inputs[ready.split.rows.folds[before.parents] != fold],
        after.inputs[ready.split.rows.folds[after.parents] != fold],
    )
    assert fold not in ready.encoded.rows.folds[ready.encoded.members[fold].training]


@seeded
@given(seeds, st.integers(0, 4))
def test_a_folds_labels_reach_neither_its_member_nor_its_own_rows(seed, fold):
    ready = prepared(customers(400, seed))
    y = np.where(ready.split.rows.folds == fold, 1 - ready.dataset.y, ready.dataset.y).astype(
        np.int32
    )
    before, after = ready.encoded.inputs.rates, redone(ready, y=y)[1].inputs.rates
    own = ready.encoded.rows.folds == fold
    np.testing.assert_array_equal(before[fold], after[fold])
    np.testing.assert_array_equal(before[:, own], after[:, own])
    assert (before != after).any()


@seeded
@given(seeds, st.integers(100, 900))
def test_under_a_time_split_target_encodings_see_only_the_past(seed, day):
    ready = prepared(customers(400, seed), {"split.time": "since"})
    moment = np.datetime64("2020-01-01") + day
    y = np.where(ready.split.rows.times >= moment, 1 - ready.dataset.y, ready.dataset.y)
    before, after = ready.encoded.inputs.rates, redone(ready, y=y.astype(np.int32))[1].inputs.rates
    so_far = ready.encoded.rows.times <= moment
    np.testing.assert_array_equal(before[:, so_far], after[:, so_far])
    assert day > 600 or (before != after).any()


@pytest.mark.parametrize(("method", "copies"), [("oversample", 1), ("smote", 1), ("none", 2)])
def test_random_labels_cannot_be_learnt(method, copies):
    rng = np.random.default_rng(0)
    table = pd.DataFrame(rng.random((1500, 5)), columns=list("abcde"))
    table["shop"] = rng.choice([f"s{n}" for n in range(200)], 1500)
    table["y"] = rng.choice(["no", "yes"], 1500, p=[0.8, 0.2])
    memorising = {"model.hidden": [64], "train.epochs": 30, "train.patience": None}
    changes = memorising | {"augment.method": method, "decision.calibrate": False}
    ready = prepared(pd.concat([table] * copies), changes)
    trained = trained_on(ready)
    assert (
        trained.record.curves[0].values["train_loss"][-1]
        < 0.9 * trained.record.curves[0].values["cv_loss"][-1]
    )
    assert trained.record.cv_metrics["roc_auc"] == pytest.approx(0.5, abs=0.06)
    assert scores_of(ready, trained)["roc_auc"] == pytest.approx(0.5, abs=0.11)
