import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from sklearn import metrics as sk
from sklearn.calibration import calibration_curve

from foldwise.tasks import Classification, Regression

pytestmark = pytest.mark.filterwarnings("ignore:::sklearn", "error:::foldwise")
seeded = settings(derandomize=True, database=None, deadline=None, max_examples=60)


@st.composite
def classified(draw, classes):
    """Small whole weights give ties, certainties, and classes that never occur."""
    weights = st.lists(st.integers(0, 6), min_size=classes, max_size=classes).filter(any)
    rows = draw(st.lists(st.tuples(st.integers(0, classes - 1), weights), min_size=1, max_size=30))
    y, weights = map(np.array, zip(*rows, strict=True))
    return y, weights / weights.sum(axis=1, keepdims=True)


def assert_agrees(found, expected):
    """Where scikit-learn falls back on 0 for an undefined MCC, it is left out."""
    del found["calibration_error"]
    found.setdefault("mcc", 0)
    assert found == pytest.approx({name: v for name, v in expected.items() if not np.isnan(v)})


def common(y, decided, predictions):
    labels = range(predictions.shape[1])
    return {
        "accuracy": sk.accuracy_score(y, decided),
        "balanced_accuracy": sk.balanced_accuracy_score(y, decided),
        "mcc": sk.matthews_corrcoef(y, decided),
        "log_loss": sk.log_loss(y, predictions, labels=labels),
        "brier": sk.brier_score_loss(y, predictions, labels=labels),
    }


def rankings(y, predictions, classes):
    present = [c for c in classes if 0 < np.sum(y == c) < len(y)]
    scorers = {"roc_auc": sk.roc_auc_score, "average_precision": sk.average_precision_score}
    return {
        name: np.mean([score(y == c, predictions[:, c]) for c in present])
        for name, score in scorers.items()
        if present
    }


@seeded
@given(classified(2), st.sampled_from([0, 1]), st.sampled_from([0.2, 0.5, 0.9]))
def test_binary_metrics_agree_with_scikit_learn(case, positive, threshold):
    y, predictions = case
    task = Classification(labels=("a", "b"), positive=positive, threshold=threshold)
    decided = np.where(predictions[:, positive] >= threshold, positive, 1 - positive)
    precision, recall, f1, _ = sk.precision_recall_fscore_support(
        y == positive, decided == positive, average="binary", zero_division=np.nan
    )
    expected = common(y, decided, predictions) | rankings(y, predictions, [positive])
    expected |= {"precision": precision, "recall": recall, "f1": f1}
    assert_agrees(task.metrics(y, predictions), expected)


@seeded
@given(st.integers(3, 5).flatmap(classified))
def test_multiclass_metrics_agree_with_scikit_learn(case):
    y, predictions = case
    classes, decided = predictions.shape[1], predictions.argmax(axis=1)
    precision, recall, f1, _ = sk.precision_recall_fscore_support(
        y, decided, average="macro", zero_division=0
    )
    expected = common(y, decided, predictions) | rankings(y, predictions, range(classes))
    expected |= {"precision": precision, "recall": recall, "f1": f1}
    assert_agrees(Classification(labels=tuple("abcde"[:classes])).metrics(y, predictions), expected)


@seeded
@given(classified(2))
def test_calibration_bins_agree_with_scikit_learn(case):
    y, predictions = case
    _, confidence, shares = Classification(labels=("a", "b"), positive=1).calibration(
        y, predictions
    )
    expected = calibration_curve(y, predictions[:, 1], pos_label=1, n_bins=10)
    np.testing.assert_allclose([shares, confidence], expected)


@seeded
@given(st.lists(st.tuples(*[st.integers(-(10**6), 10**6)] * 2), min_size=2, max_size=30))
def test_regression_metrics_agree_with_scikit_learn(pairs):
    y, predicted = np.array(pairs).T / 1000
    expected = {
        "rmse": sk.root_mean_squared_error(y, predicted),
        "mae": sk.mean_absolute_error(y, predicted),
    }
    if np.ptp(y):
        expected["r2"] = sk.r2_score(y, predicted)
    assert Regression().metrics(y, predicted[:, None]) == pytest.approx(expected)


def test_calibration_error_weighs_each_bin_by_its_rows():
    given = np.array([0.85, 0.85, 0.85, 0.15])
    task = Classification(labels=("a", "b"), positive=1)
    found = task.metrics(np.array([1, 1, 1, 1]), np.column_stack([1 - given, given]))
    assert found["calibration_error"] == pytest.approx(0.75 * 0.15 + 0.25 * 0.85)
