from dataclasses import replace
from typing import get_args

import numpy as np
import pandas as pd
import pytest
from samples import prepared, trained_on
from sklearn.ensemble import HistGradientBoostingClassifier

import foldwise
from foldwise import pipeline
from foldwise.ensemble.defaults import fitted_task
from foldwise.ensemble.learners import Learner, Sample, Trees, fit_baselines, learners_named
from foldwise.errors import UserError
from foldwise.tasks import Classification

X, X_TEST = np.random.default_rng(0).normal(size=(2, 500, 3)).astype(np.float32)
LEARNERS = [learner() for learner in get_args(Learner)]
each_learner = pytest.mark.parametrize("learner", LEARNERS, ids=lambda learner: learner.name)


def xor(x):
    return (x[:, 0] * x[:, 1] > 0).astype(np.int32)


def baselines(y, x_test=X_TEST, **changes):
    table = pd.DataFrame(X[: len(y)]).add_prefix("x").assign(y=y)
    ready = prepared(table, {"encode.numbers": "none", "split.folds": 2} | changes)
    return fit_baselines(ready.encoded, fitted_task(ready.encoded, ready.params), x_test)


@each_learner
@pytest.mark.parametrize("classes", [0, 2, 3])
def test_a_learner_joins_the_blend_is_stored_and_is_scored_out_of_fold(learner, classes, tmp_path):
    signal = X[:, 0] + X_TEST[:, 0] / 3
    table = pd.DataFrame(
        {"x": X[:, 0], "y": pd.qcut(signal, classes, False) if classes else signal}
    )
    idle = {"train.learning_rate": 1e-9, "train.epochs": 1, "model.learners": [learner.name]}
    ready = prepared(table, idle)
    trained = trained_on(ready)
    assert trained.record.cv_metrics["roc_auc" if classes else "r2"] > 0.8
    trained.model.write(tmp_path)
    pd.testing.assert_frame_equal(
        foldwise.load(tmp_path).answers(table), trained.model.answers(table)
    )

    # The same rows and folds, but with nothing to learn: what is learnt by heart must not show.
    rows = ready.encoded.rows
    shuffled = replace(
        ready.encoded, rows=replace(rows, y=np.random.default_rng(0).permutation(rows.y))
    )
    scores = pipeline.train(shuffled, ready.params).record.cv_metrics
    assert scores["roc_auc"] < 0.6 if classes else scores["r2"] < 0.05


@each_learner
def test_lone_and_absent_classes_get_a_probability(learner):
    task, y = Classification(labels=tuple("abcd")), 1 + xor(X[:60])
    y[0] = 3
    weights = learner.fit_alone(
        Sample(X[:60], y, None), Sample(X[:9], np.arange(9) % 4, None), task
    )
    predictions = task.predictions(learner.outputs(weights, X_TEST))
    assert predictions.shape == (500, 4) and predictions.min() > 0
    assert predictions[:, 0].max() < 0.01


@pytest.mark.parametrize("classes", [2, 3])
def test_the_stored_trees_predict_as_scikit_learns_own(classes, monkeypatch):
    models, fit = [], HistGradientBoostingClassifier.fit
    monkeypatch.setattr(
        HistGradientBoostingClassifier, "fit", lambda *a, **k: models.append(fit(*a, **k))
    )
    task, y = Classification(labels=tuple("abc"[:classes])), (xor(X) + (X[:, 2] > 1)) % classes
    weights = Trees().fit_alone(Sample(X, y, None), Sample(X[:0], y[:0], None), task)
    found = task.predictions(Trees().outputs(weights, X_TEST))
    np.testing.assert_allclose(found, models[0].predict_proba(X_TEST), atol=1e-9)


def test_an_unknown_learner_is_refused_with_the_known_ones():
    with pytest.raises(UserError, match='"forest", but there are only "linear", "trees"'):
        learners_named(["forest"])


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
    monkeypatch.setattr("foldwise.ensemble.learners.BASELINE_ROWS", 100)
    assert "a sample of 100 of the 400 training rows" in baselines(xor(X))[1][0]


def test_test_rows_do_not_shape_the_fit():
    among_others = baselines(xor(X), np.vstack([X_TEST[:5], 100 * X_TEST]))[0]
    for name, predictions in baselines(xor(X), X_TEST[:5])[0].items():
        np.testing.assert_allclose(among_others[name][:5], predictions, atol=1e-6)
