from dataclasses import replace
from typing import get_args

import lightgbm
import numpy as np
import pandas as pd
import pytest
from samples import customers, prepared, trained_on
from sklearn.ensemble import ExtraTreesRegressor

from foldwise.ensemble.baselines import predict_baselines
from foldwise.ensemble.blend import fit_ensemble
from foldwise.ensemble.fitted import Learner
from foldwise.ensemble.learners import Fold, Sample
from foldwise.ensemble.nodes import Tree, packed, summed
from foldwise.errors import UserError
from foldwise.features.arithmetic import Arithmetic, Formula
from foldwise.features.encoder import Inputs
from foldwise.ops import NUMPY
from foldwise.tasks import Classification

X, X_TEST = np.random.default_rng(0).normal(size=(2, 500, 3)).astype(np.float32)
LEARNERS = [learner() for learner in get_args(Learner)]
each_learner = pytest.mark.parametrize("learner", LEARNERS, ids=lambda learner: learner.name)


def xor(x):
    return (x[:, 0] * x[:, 1] > 0).astype(np.int32)


def baselines(y, x_test=X_TEST, **changes):
    table = pd.DataFrame(X[: len(y)]).add_prefix("x").assign(y=y)
    ready = prepared(table, {"encode.numbers": "none", "split.folds": 2} | changes)
    inputs = Inputs(x_test, *[x_test[:, :0]] * 3)
    return predict_baselines(ready.encoded, ready.params, inputs, {}, [])


def alone(ready, encoded=None):
    """The learners with no network, which saves compiling one."""
    return fit_ensemble(encoded or ready.encoded, ready.params, [], lambda *_: None, None)


@each_learner
@pytest.mark.parametrize("classes", [0, 2, 3])
def test_a_learner_is_stored_and_is_scored_out_of_fold(learner, classes, tmp_path):
    signal = X[:, 0] + X_TEST[:, 0] / 3
    y = pd.qcut(signal, classes, False) if classes else signal
    table = pd.DataFrame(X).add_prefix("x").assign(y=y)
    ready = prepared(table, {"model.learners": [learner.name]})
    ensemble, cv, *_ = alone(ready)
    task, metric = ensemble.config.task, "roc_auc" if classes else "r2"
    assert task.metrics(cv.y, cv.predictions)[metric] > 0.8
    ensemble.write(tmp_path)
    inputs = ready.encoded.inputs_of(0, np.arange(50))
    np.testing.assert_array_equal(ensemble.read(tmp_path).predict(inputs), ensemble.predict(inputs))

    # The same rows and folds, but with nothing to learn: what is learnt by heart must not show.
    rows = ready.encoded.rows
    noise = replace(rows, y=np.random.default_rng(0).permutation(rows.y))
    cv = alone(ready, replace(ready.encoded, rows=noise)).cv
    assert task.metrics(cv.y, cv.predictions)[metric] < (0.6 if classes else 0.02)


@each_learner
@pytest.mark.parametrize("lone", [False, True])
def test_lone_and_absent_classes_get_a_probability(learner, lone):
    task, y = Classification(labels=tuple("abcd")), 1 + xor(X[:60]) * (not lone)
    y[0] = 1 if lone else 3
    fold = Fold(Sample(X[:60], y, None), Sample(X[:9], np.arange(9) % 4, None))
    [weights] = learner.fit([fold], task, lambda _: None)
    predictions = task.predictions(learner.predictor_of(weights, NUMPY)(X_TEST))
    assert predictions.shape == (500, 4) and predictions.min() > 0
    assert predictions[:, 0].max() < 0.02


@pytest.mark.parametrize("classes", [1, 3])
def test_stored_trees_predict_as_their_libraries_do(classes):
    x, y = X.round(1), xor(X) + (X[:, 2] > 1)  # rounded, so that some rows lie on a threshold
    settings = {"objective": "multiclass" if classes > 1 else "l2", "num_class": classes}
    booster = lightgbm.train(settings | {"verbose": -1, "num_threads": 1}, lightgbm.Dataset(x, y))
    forest = ExtraTreesRegressor(5, random_state=0).fit(x, np.eye(3)[y])
    boosted = packed([*Tree.from_lightgbm(booster.model_to_string())], classes)
    grown = packed([Tree.from_sklearn(tree.tree_) for tree in forest.estimators_])
    for rows in (x, X_TEST.round(2), X_TEST[:1]):
        expected = booster.predict(rows, raw_score=True, num_threads=1).reshape(-1, classes)
        np.testing.assert_allclose(summed(boosted, NUMPY)(rows), expected, atol=1e-4)
        np.testing.assert_allclose(summed(grown, NUMPY)(rows) / 5, forest.predict(rows), atol=1e-6)


def test_an_unknown_learner_is_refused_with_the_known_ones():
    with pytest.raises(UserError, match=r'"forrest", but there are only "trees".*mean "forest"'):
        trained_on(prepared(customers(), {"model.learners": ["forrest"]}))


def test_a_ratio_is_found_by_each_member_on_its_own_rows_and_helps():
    table = pd.DataFrame(np.exp(np.hstack([X, X_TEST]) / 2)).add_prefix("x")
    table["y"] = np.sin(4 * np.log(table["x1"] / table["x4"]))
    ready = prepared(table, {"model.learners": ["trees"]})
    ensemble, cv, *_ = alone(ready)
    formulas = ensemble.config.learners[0].arithmetic.formulas
    assert {(f.a, f.b, f.divides) for f in (Formula(*own[0]) for own in formulas)} == {(1, 4, 1)}
    assert ensemble.config.task.metrics(cv.y, cv.predictions)["r2"] > 0.9

    rows = ready.encoded.rows
    blind = replace(rows, y=np.where(rows.folds == 0, 0, rows.y))
    again = Arithmetic.of(replace(ready.encoded, rows=blind), 2).formulas
    assert again[0] == formulas[0] and again[1] != formulas[1]


@pytest.mark.parametrize("loss", ["poisson", "tweedie", "gamma", "huber"])
def test_every_learner_follows_the_loss(loss):
    table = pd.DataFrame({"x": X[:, 0], "y": 50 + 10 * X[:, 0] + X[:, 1]})
    names = [learner.name for learner in LEARNERS]
    curves = alone(prepared(table, {"model.learners": names, "train.loss": loss})).curves
    assert max(curve.loss for curve in curves) < 2.5


def test_trees_learn_what_a_line_cannot():
    found, notes = baselines(xor(X))
    majority, linear, trees = (np.mean(p.argmax(1) == xor(X_TEST)) for p in found.values())
    assert max(majority, linear) < 0.65 < 0.9 < trees
    assert notes == []


@pytest.mark.parametrize(("scale", "offset"), [(1e-6, 100), (1e6, 100), (1, 1.7e9)])
def test_regression_works_at_any_scale(scale, offset):
    found = baselines(scale * (X[:, 0].astype(float) + offset))[0].values()
    mean, linear, trees = (np.abs(p[:, 0] / scale - offset - X_TEST[:, 0]).mean() for p in found)
    assert linear < 0.01 < trees < 0.15 < mean


def test_rows_with_nothing_to_learn_get_the_majority_alone():
    found, notes = baselines(np.arange(6) % 2)
    assert list(found) == ["majority class"]
    assert "too few" in notes[0]


def test_a_sample_is_declared(monkeypatch):
    monkeypatch.setattr("foldwise.ensemble.learners.Linear.most_rows", lambda *_: 100)
    assert "linear model learned from a sample of 100 of 200 rows" in baselines(xor(X))[1][0]


def test_test_rows_do_not_shape_the_fit():
    among_others = baselines(xor(X), np.vstack([X_TEST[:5], 100 * X_TEST]))[0]
    for name, predictions in baselines(xor(X), X_TEST[:5])[0].items():
        np.testing.assert_allclose(among_others[name][:5], predictions, atol=1e-6)
