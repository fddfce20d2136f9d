import numpy as np
import pytest
from scipy.optimize import approx_fprime
from scipy.special import expit

from foldwise.ensemble.blend import fit_blend
from foldwise.rows import Rows
from foldwise.tasks import Classification, Regression

BINARY = Classification(labels=("a", "b"))
RNG = np.random.default_rng(0)
LOGITS = RNG.normal(0, 2, (20_000, 1))
Y = (RNG.random(20_000) < expit(LOGITS[:, 0])).astype(np.int32)
ZERO = np.zeros(1)


def rows_of(y, weights=None):
    return Rows(np.arange(len(y)), y, 0 * y, np.arange(len(y)), weights)


def test_a_timid_learner_is_sharpened_and_a_useless_one_gets_no_weight():
    outputs = np.stack(
        [LOGITS / 2, RNG.normal(size=LOGITS.shape), -LOGITS + RNG.normal(size=LOGITS.shape)]
    )
    assert fit_blend(outputs, rows_of(Y), BINARY, ZERO, ZERO)[0] == pytest.approx(
        (2, 0, 0), abs=0.07
    )


def test_regressions_are_weighed_by_the_inverse_of_their_variance():
    y = 10 * LOGITS[:, 0]
    outputs = np.stack([y + RNG.normal(0, deviation, len(y)) for deviation in (1, 2)])[..., None]
    weights, _ = fit_blend(outputs, rows_of(y), Regression(), ZERO, ZERO)
    assert weights == pytest.approx((0.8, 0.2), abs=0.02)


def test_the_shift_of_resampling_is_undone():
    shift = np.array([1.5])
    weights, kept = fit_blend((LOGITS + shift)[None], rows_of(Y), BINARY, ZERO, shift)
    assert (*weights, *kept) == pytest.approx((1, 0), abs=0.07)
    weights, kept = fit_blend(LOGITS[None], rows_of(Y), BINARY, ZERO, shift)  # it never moved
    assert (*weights, *kept) == pytest.approx((1, 1.5), abs=0.07)
    weights, kept = fit_blend(np.zeros((2, 0, 1)), rows_of(Y[:0]), BINARY, ZERO, shift)
    assert (*weights, *kept) == (0.5, 0.5, 0)


def test_a_handful_of_rows_leaves_the_weights_near_equal():
    outputs = np.stack([LOGITS, RNG.normal(size=LOGITS.shape)])[:, :4]
    assert np.ptp(fit_blend(outputs, rows_of(Y[:4]), BINARY, ZERO, ZERO)[0]) < 0.7


def test_a_row_of_weight_three_counts_as_three_rows():
    weights, outputs = RNG.integers(1, 4, 300), np.stack([LOGITS[:300], LOGITS[300:600]])
    repeated = np.repeat(np.arange(300), weights)
    weighted = fit_blend(outputs, rows_of(Y[:300], weights * 1.0), BINARY, ZERO, ZERO)
    copied = fit_blend(outputs[:, repeated], rows_of(Y[repeated]), BINARY, ZERO, ZERO)
    assert weighted[0] == pytest.approx(copied[0], abs=1e-3)


@pytest.mark.parametrize("task", [BINARY, Classification(labels=tuple("abc")), Regression()])
def test_the_likelihood_has_the_gradient_that_it_gives(task):
    rows = rows_of((np.arange(6) % max(len(task.labels), 2)).astype(task.dtype), RNG.random(6))
    outputs = RNG.normal(size=(6, task.width))
    expected = approx_fprime(outputs.ravel(), lambda x: task.likelihood(x.reshape(6, -1), rows)[0])
    np.testing.assert_allclose(task.likelihood(outputs, rows)[1].ravel(), expected, atol=1e-5)
