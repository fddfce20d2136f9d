import pickle

import numpy as np
import pandas as pd
import pytest
from samples import QUICK, customers
from sklearn.base import clone
from sklearn.inspection import partial_dependence
from sklearn.model_selection import GridSearchCV, cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils.estimator_checks import parametrize_with_checks

from foldwise import FoldwiseClassifier, FoldwiseRegressor

# The checks fit some two hundred models, so each must compile quickly.
TINY = {
    "model.hidden": [],
    "model.dropout": 0.0,
    "split.folds": 2,
    "train.optimizer": "sgd",
    "train.learning_rate": 0.5,
    "train.epochs": 30,
    "train.patience": None,
}
CANNOT_APPLY = {
    "check_sample_weight_equivalence_on_dense_data": (
        "Repeating a row changes the folds, the batches and the scaler's medians, and weighing it "
        "does not. The same holds for scikit-learn's own stochastic learners."
    ),
}
PARAMS = QUICK | {"train.epochs": 20}


@parametrize_with_checks(
    [FoldwiseClassifier(TINY), FoldwiseRegressor(TINY)],
    expected_failed_checks=lambda estimator: CANNOT_APPLY,
    xfail_strict=True,
)
def test_scikit_learns_own_checks(estimator, check):
    check(estimator)


@pytest.fixture(scope="module")
def table():
    return customers().drop(columns="id")


@pytest.fixture(scope="module")
def fitted(table):
    return FoldwiseClassifier(PARAMS).fit(table.drop(columns="income"), table["income"])


def test_a_frame_of_any_columns_is_learnt_from_whole_and_survives_a_pickle(fitted, table):
    rows = table.drop(columns="income")
    assert fitted.model_.profile.rows == len(table)
    assert fitted.score(rows, table["income"]) > 0.8
    copy = pickle.loads(pickle.dumps(fitted))
    np.testing.assert_array_equal(copy.predict_proba(rows), fitted.predict_proba(rows))
    assert clone(fitted).params == PARAMS and not hasattr(clone(fitted), "model_")


def test_partial_dependence_follows_the_rule(fitted, table):
    rows = table.drop(columns="income")
    [curve] = partial_dependence(fitted, rows, ["cost (€)"], grid_resolution=5)["average"]
    assert curve[0] < 0.2 and curve[-1] > 0.8
    found = partial_dependence(fitted, rows, ["<b>plan"], categorical_features=["<b>plan"])
    assert found["grid_values"][0][found["average"][0].argmax()] == "None"


def test_it_works_in_a_pipeline_a_cross_validation_and_a_search():
    x = np.random.default_rng(0).normal(size=(300, 3))
    y = 100 + x[:, 0] - 2 * x[:, 1]
    steps = make_pipeline(StandardScaler(), FoldwiseRegressor(TINY))
    assert cross_val_score(steps, x, y, cv=2).min() > 0.9
    grid = {"foldwiseregressor__params": [TINY | {"train.learning_rate": 1e-9}, TINY]}
    assert GridSearchCV(steps, grid, cv=2, refit=False).fit(x, y).best_index_ == 1


def test_a_category_is_one_and_an_arrays_running_number_is_not_an_identifier():
    count = np.arange(200)
    frame = pd.DataFrame({"zone": pd.Categorical(count % 7 * 100), "row": count})
    with pytest.warns(UserWarning, match='Left out as identifiers: "row"'):
        model = FoldwiseRegressor(TINY).fit(frame, count % 7 == 3).model_
    assert [(c.name, c.kind) for c in model.schema.inputs] == [("zone", "category")]
    assert FoldwiseRegressor(TINY).fit(count[:, None], count).score(count[:, None], count) > 0.9


def test_labels_are_kept_as_given_however_a_file_would_read_them():
    labels = np.array(["", "1", "1.0", "NaN", "lone"], object)
    codes = np.append(np.arange(200) % 4, 4)
    estimator = FoldwiseClassifier(TINY).fit(np.eye(5)[codes] + codes[:, None] * 0.0, labels[codes])
    assert estimator.predict(np.eye(5)[:4]).tolist() == labels[:4].tolist()


@pytest.mark.parametrize("learners", [[], ["linear", "trees"]])
def test_sample_weights_decide_between_rows_that_disagree(learners):
    x, y = np.random.default_rng(0).normal(size=(1200, 1)), np.arange(1200) % 2
    params, weights = PARAMS | {"model.learners": learners}, np.where(y == (x[:, 0] > 0), 4, 1)
    classifier = FoldwiseClassifier(params).fit(x, y, weights)
    assert classifier.predict_proba([[-1], [1]])[:, 1] == pytest.approx([0.2, 0.8], abs=0.1)
    regressor = FoldwiseRegressor(params).fit(x, y, weights)
    assert regressor.predict([[-1], [1]]) == pytest.approx([0.2, 0.8], abs=0.1)


def test_a_row_of_no_weight_changes_nothing():
    x = np.random.default_rng(0).normal(size=(60, 2))
    weighted = FoldwiseRegressor(TINY).fit(
        np.vstack([x, [1e6, 0]]), [*x[:, 0], 1e9], [1] * 60 + [0]
    )
    plain = FoldwiseRegressor(TINY).fit(x, x[:, 0])
    np.testing.assert_allclose(weighted.predict(x), plain.predict(x), atol=1e-5)


def test_weights_follow_their_rows_when_incomplete_ones_are_dropped():
    X, y = np.random.default_rng(0).random((200, 2)), np.arange(200) % 2
    X[:50:3, 0] = np.nan
    model = FoldwiseClassifier(QUICK | {"data.incomplete_rows": "drop"})
    assert model.fit(X, y, 1 + 8 * y).predict_proba(X)[:, 1].mean() == pytest.approx(0.9, abs=0.05)


def test_the_fitted_model_gives_labels_as_they_were_given():
    x = np.random.default_rng(0).normal(size=(60, 1))
    model = FoldwiseClassifier(PARAMS).fit(x, x[:, 0] > 0).model_
    assert model.predict(pd.DataFrame({"x0": [2.0]})).dtype == bool
