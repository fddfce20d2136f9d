"""Seeded properties: nothing from a scored row reaches the network that scores it."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from samples import customers, prepared

from foldwise.features.encoded import encode_rows
from foldwise.sampling.augment import augment_rows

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
    added = augment_rows(dataset, ready.split, ready.params.augment)
    return added, encode_rows(dataset, ready.split, added, ready.params.encode)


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
    assert not set(record[encoded.positions]) & set(record[ready.split.test])
    for member in range(folds):
        trained, scored = encoded.training_rows(member), encoded.validation_rows(member)
        assert not set(record[encoded.positions[trained]]) & set(record[encoded.positions[scored]])


@seeded
@given(seeds, methods)
def test_changing_test_rows_changes_nothing_fitted(seed, method):
    ready = prepared(customers(200, seed), {"augment.method": method})
    y = ready.dataset.y.copy()
    y[ready.split.test] ^= 1
    before, after = ready.encoded, redone(ready, scrambled(ready, ready.split.test), y)[1]
    assert before.encoder == after.encoder
    for a, b in zip(
        (*before.inputs, before.rates.values), (*after.inputs, after.rates.values), strict=True
    ):
        np.testing.assert_array_equal(a, b)


@seeded
@given(seeds, methods, st.integers(0, 4))
def test_added_rows_descend_only_from_their_own_fold(seed, method, fold):
    ready = prepared(customers(200, seed), {"augment.method": method})
    before = redone(ready)[0]
    after = redone(ready, scrambled(ready, np.flatnonzero(ready.split.folds == fold)))[0]
    pd.testing.assert_frame_equal(
        before.inputs[before.folds != fold], after.inputs[after.folds != fold]
    )
    assert fold not in ready.encoded.folds[ready.encoded.training_rows(fold)]


@seeded
@given(seeds, st.integers(0, 4))
def test_a_folds_labels_reach_neither_its_member_nor_its_own_rows(seed, fold):
    ready = prepared(customers(400, seed))
    y = np.where(ready.split.folds == fold, 1 - ready.dataset.y, ready.dataset.y).astype(np.int32)
    before, after = ready.encoded.inputs.rates, redone(ready, y=y)[1].inputs.rates
    own = ready.encoded.folds == fold
    np.testing.assert_array_equal(before[fold], after[fold])
    np.testing.assert_array_equal(before[:, own], after[:, own])
    assert (before != after).any()


@pytest.mark.parametrize(("method", "copies"), [("oversample", 1), ("smote", 1), ("none", 2)])
def test_random_labels_cannot_be_learnt(method, copies):
    rng = np.random.default_rng(0)
    table = pd.DataFrame(rng.random((1500, 5)), columns=list("abcde"))
    table["shop"] = rng.choice([f"s{n}" for n in range(200)], 1500)
    table["y"] = rng.choice(["no", "yes"], 1500, p=[0.8, 0.2])
    memorising = {"model.hidden": [64], "train.epochs": 30, "train.patience": None}
    changes = memorising | {"augment.method": method, "decision.calibrate": False}
    ready = prepared(pd.concat([table] * copies), changes)
    trained = ready.train()
    assert (
        trained.curves[0].values["train_loss"][-1] < 0.9 * trained.curves[0].values["cv_loss"][-1]
    )
    assert trained.task.metrics(trained.cv.y, trained.cv.predictions)["roc_auc"] == pytest.approx(
        0.5, abs=0.06
    )
    assert ready.test_metrics(trained)["roc_auc"] == pytest.approx(0.5, abs=0.11)
