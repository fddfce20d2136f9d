import numpy as np
import pytest

from foldwise.scoring import baselines
from foldwise.scoring.baselines import LINEAR, MAJORITY, MEAN, TREES, Baselines, fit_baselines

X, X_TEST = np.random.default_rng(0).normal(size=(2, 400, 3)).astype(np.float32)


def xor(x):
    return (x[:, 0] * x[:, 1] > 0).astype(np.int32)


def test_trees_learn_what_a_line_cannot():
    found = fit_baselines(("a", "b"), X, xor(X), X_TEST)
    right = {name: np.mean(p.argmax(1) == xor(X_TEST)) for name, p in found.predictions.items()}
    assert max(right[MAJORITY], right[LINEAR]) < 0.65 < 0.9 < right[TREES]
    assert found.notes == ()


@pytest.mark.parametrize("scale", [1e-6, 1e6])
def test_regression_works_at_any_scale(scale):
    found = fit_baselines((), X, scale * (X[:, 0] + 100).astype(float), X_TEST).predictions
    errors = {
        name: np.abs(p[:, 0] / scale - 100 - X_TEST[:, 0]).mean() for name, p in found.items()
    }
    assert errors[LINEAR] < 0.01 < errors[TREES] < 0.15 < errors[MEAN]


def test_lone_and_absent_classes_get_a_probability():
    y = xor(X[:60])
    y[0] = 3
    for predictions in fit_baselines(tuple("abcd"), X[:60], y, X_TEST).predictions.values():
        assert predictions.shape == (400, 4)
        assert predictions.min() > 0
        np.testing.assert_allclose(predictions.sum(axis=1), 1, atol=1e-5)


@pytest.mark.parametrize("y", [[0, 1, 0], [0] * 50])
def test_rows_with_nothing_to_learn_get_the_majority_alone(y):
    found = fit_baselines(("a", "b"), X[: len(y)], np.array(y), X_TEST)
    assert list(found.predictions) == [MAJORITY]
    assert "too few" in found.notes[0]


def test_a_sample_is_declared_and_the_file_repeats(monkeypatch, tmp_path):
    monkeypatch.setattr(baselines, "MOST_ROWS", 100)
    paths = [tmp_path / "first.npz", tmp_path / "second.npz"]
    for path in paths:
        written = fit_baselines(("a", "b"), X, xor(X), X_TEST)
        written.write(path)
    read = Baselines.read(paths[0])
    assert paths[0].read_bytes() == paths[1].read_bytes()
    assert "a sample of 100 of the 400 training rows" in read.notes[0]
    np.testing.assert_equal(read.predictions, written.predictions)


def test_test_rows_do_not_shape_the_fit():
    alone = fit_baselines(("a", "b"), X, xor(X), X_TEST[:5])
    among_others = fit_baselines(("a", "b"), X, xor(X), np.vstack([X_TEST[:5], 100 * X_TEST]))
    for name, predictions in alone.predictions.items():
        np.testing.assert_allclose(among_others.predictions[name][:5], predictions, atol=1e-6)
