"""Numbers as targets: bounds, losses, wild values, trends and intervals. And the refit."""

import mlflow
import numpy as np
import pandas as pd
import pytest
from samples import QUICK, customers, prepared, trained_on
from scipy.optimize import approx_fprime
from sklearn.metrics import mean_tweedie_deviance

import foldwise
from foldwise.drift import DriftCheck
from foldwise.ensemble.baselines import predict_baselines
from foldwise.ensemble.extrapolation import TimeTrend
from foldwise.errors import UserError
from foldwise.params import Params
from foldwise.rows import Rows
from foldwise.tasks import Regression
from foldwise.tracking.models import export_model, write_onnx

PARAMS = QUICK | {"train.epochs": 25, "evaluate.importance": False}
RANDOM = np.random.default_rng(0)
BELL = RANDOM.normal(size=2000)


def table(target, rows=1500, seed=0):
    random = np.random.default_rng(seed)
    x = pd.DataFrame(random.normal(size=(rows, 3)), columns=[*"abc"])
    return x.assign(y=target(x, random.normal(size=rows)))


def rows_of(y):
    return Rows(np.arange(len(y)), y * 1.0, np.zeros(len(y), int), np.arange(len(y)))


def task_of(y, loss="auto"):
    return Regression().fitted(Params().changed({"train.loss": loss}), "y", rows_of(y))


@pytest.mark.parametrize(
    ("y", "bounds", "other"),
    [
        (BELL, (None, None), None),
        (BELL + 50, (0, None), None),
        (-BELL - 50, (None, 0), None),
        (1 / (1 + np.exp(BELL)), (0, 1), None),
        (BELL.clip(-1, 1.5), (-1, 1.5), None),
        (RANDOM.poisson(2, 2000), (0, None), "poisson"),
        (np.exp(BELL) * (RANDOM.random(2000) < 0.2), (0, None), "tweedie"),
        (RANDOM.standard_t(3, 2000), (None, None), "huber"),
    ],
)
def test_the_targets_shape_gives_its_bounds_and_the_loss_to_try(y, bounds, other):
    task = task_of(y)
    assert (task.low, task.high) == bounds
    tried = [each.objective for each in task.candidates(Params(), rows_of(y))]
    assert tried == ["squared", *filter(None, [other])]


@pytest.mark.parametrize(("loss", "power"), [("poisson", 1), ("tweedie", 1.5), ("gamma", 2)])
def test_the_deviances_are_scikit_learns(loss, power):
    y, outputs = np.exp(BELL[:20]), BELL[20:40, None] / 2
    task, rows = task_of(y, loss), rows_of(y)
    expected = mean_tweedie_deviance(
        y / y.mean(), task.predictions(outputs) / y.mean(), power=power
    )
    value, slopes = task.likelihood(outputs, rows)
    assert value == pytest.approx(10 * np.log(expected), rel=1e-5)
    numeric = approx_fprime(outputs.ravel(), lambda x: task.likelihood(x[:, None], rows)[0])
    np.testing.assert_allclose(slopes.ravel(), numeric, atol=1e-5)


def test_a_loss_that_does_not_suit_the_target_is_refused():
    with pytest.raises(UserError, match="poisson needs a target of 0 or more"):
        task_of(BELL, "poisson")
    with pytest.raises(UserError, match="gamma needs a target above 0"):
        task_of(BELL.clip(0), "gamma")
    with pytest.raises(UserError, match=r"train\.loss is for a number"):
        trained_on(prepared(customers()), {"train.loss": "huber"})


def test_slips_are_wild_and_a_long_tail_is_not():
    slipped = np.append(50 + 10 * BELL, [4999, 5200, -999])
    assert np.flatnonzero(Regression().wild(slipped)).tolist() == [2000, 2001, 2002]
    tails = np.random.default_rng(0).lognormal(0, 2, (200, 1000))
    assert sum(Regression().wild(y).any() for y in tails) <= 2


def test_rare_large_targets_that_an_input_explains_are_kept():
    rows = table(lambda x, noise: (100 + noise) * np.where(x.index % 150, 1, 10))
    assert len(prepared(rows).split.training) < 1200
    rows.insert(0, "type", np.where(rows.index % 150, "flat", "penthouse"))
    assert (prepared(rows).split.rows.folds >= -1).all()


def long_tail(x, noise):
    return np.exp(1.5 * x["a"] + 0.3 * noise)


@pytest.fixture(scope="module")
def skewed():
    return foldwise.fit(table(long_tail), "y", PARAMS | {"model.learners": ["linear"]})


def test_a_long_tail_gets_a_log_link_and_no_negative_prediction(skewed):
    new = table(long_tail, 5000, seed=1)
    predicted = skewed.model.predict(new)
    assert skewed.trained.record.resolved["train.loss"] == "tweedie"
    assert np.median(np.abs(np.log(predicted / new["y"]))) < 0.25
    assert skewed.model.predict(new.assign(a=-50.0)).min() > 0
    assert skewed.evaluation.baselines[0].comparison.verdict == "better"


def test_intervals_hold_for_low_and_high_predictions_and_are_stored(skewed, tmp_path):
    new = table(long_tail, 5000, seed=1)
    found = foldwise.load(skewed.save(tmp_path / "run")).predict(new, interval=0.9)
    assert found.equals(skewed.model.predict(new, interval=0.9))
    np.testing.assert_allclose(found.loc[[7]], skewed.model.predict(new.loc[[7]], 0.9), rtol=1e-5)
    held = new["y"].between(found["prediction_low"], found["prediction_high"])
    assert 0.87 <= held.mean() <= 0.93
    assert held.groupby(pd.qcut(found["prediction"], 5)).mean().min() >= 0.8
    assert f"{skewed.evaluation.coverage.overall:.1%}" in skewed.report


def test_a_served_model_takes_the_interval_as_a_parameter(skewed, tmp_path):
    export_model(skewed.save(tmp_path / "run") / "model", tmp_path / "exported")
    served, rows = mlflow.pyfunc.load_model(tmp_path / "exported"), table(long_tail, 3)
    assert list(served.predict(rows)) == ["prediction"]
    expected = skewed.model.predict(rows, interval=0.8)
    pd.testing.assert_frame_equal(served.predict(rows, params={"interval": 0.8}), expected)


@pytest.mark.parametrize(("level", "message"), [(90, "a share such as 0.9"), (0.99999, "too few")])
def test_an_interval_that_cannot_be_given_says_why(skewed, level, message):
    with pytest.raises(UserError, match=message):
        skewed.model.predict(table(long_tail, 3), interval=level)


@pytest.fixture(scope="module")
def line():
    rows = table(lambda x, noise: 10 * x["a"] + np.square(x["b"]) + noise * (1 + 3 * (x["c"] > 0)))
    rows.loc[::150, "y"] = 49_999
    return foldwise.fit(rows, "y", PARAMS | {"model.networks": ["additive"]})


def test_wild_targets_are_named_and_do_not_ruin_the_model(line):
    assert "line 150: 49999" in repr(line)
    assert line.metrics["test"]["r2"] < 0.1 < 0.9 < line.metrics["typical"]["r2"]
    assert line.evaluation.baselines[0].comparison.verdict == "better"
    assert "without wild targets" in line.report


def test_an_interval_is_wider_where_the_noise_is(line):
    found = line.model.predict(pd.DataFrame({"a": 0, "b": 0, "c": [-1, 1]}), interval=0.9)
    calm, noisy = found["prediction_high"] - found["prediction_low"]
    assert noisy > 2 * calm


def test_a_row_far_outside_the_range_gets_a_note(line):
    check = DriftCheck(line.model.profile)
    check.update(pd.DataFrame({"a": [6.0], "b": [3.0], "c": [0.0]}))
    assert [finding[:33] for finding in check.findings()] == ['"a": outside the training range o']


def test_only_a_plain_trend_carries_on_and_not_for_ever(line, tmp_path):
    rows = pd.DataFrame({"a": [6, 10, 1e6, 0], "b": [0, 0, 0, 30], "c": 0})
    near, far, absurd, curved = line.model.predict(rows)
    assert (near, far) == pytest.approx((60, 100), rel=0.12)
    assert absurd < 300
    assert curved < 30
    write_onnx(line.model, tmp_path / "network.onnx")  # which checks itself
    np.testing.assert_allclose(
        line.model.ensemble(line.model.inputs(rows))[:2, 0], [near, far], 1e-3
    )


def test_the_linear_baseline_is_as_good_as_least_squares():
    ready = prepared(table(lambda x, noise: 1.7e9 + 10 * x["a"] + noise))
    test, encoded = ready.split.test, ready.encoded
    x = encoded.encoder.transform(ready.dataset.table.iloc[test.positions], None)
    found = predict_baselines(encoded, ready.params, x, {}, [])[0]["linear model"]
    assert encoded.schema.task.loss(test.y, found) < 1.08


@pytest.fixture(scope="module")
def shifted():
    """Dated rows whose level rises for good where the test rows begin."""
    rows = table(lambda x, noise: x["a"] + noise / 4 + 5 * (x.index >= 480), rows=600)
    rows.insert(0, "day", pd.date_range("2022-01-01", periods=600))
    return rows, foldwise.fit(
        rows, "y", PARAMS | {"model.networks": ["additive"], "train.epochs": 60}
    )


def test_under_a_time_split_the_delivered_model_learns_from_the_newest_rows(shifted, tmp_path):
    rows, run = shifted
    test, later = rows[480:], rows[-50:].assign(day=pd.Timestamp("2024-01-01"))
    error = run.scored_model.predict(test) - test["y"]
    assert np.sqrt(np.mean(error**2)) == pytest.approx(run.metrics["test"]["rmse"])
    assert run.metrics["test"]["rmse"] > 4.5
    assert (run.model.predict(later) - later["y"]).abs().mean() < 2

    folder = run.save(tmp_path / "run")
    assert foldwise.load(folder).predict(later).equals(run.model.predict(later))
    assert (
        foldwise.load(folder / "scored_model")
        .predict(later)
        .equals(run.scored_model.predict(later))
    )
    for words in ("the scores are for later rows", "Error over time", "those of scored_model"):
        assert words in run.report


def test_without_a_time_split_the_scored_model_is_delivered(line):
    assert line.model is line.scored_model
    assert line.trained.record.resolved["train.refit"] is False


def test_a_trend_in_time_carries_on_in_the_folds_as_it_will_later(tmp_path):
    rows = table(lambda x, noise: x["a"] + noise / 2 + x.index / 30, rows=900)
    rows.insert(0, "day", pd.date_range("2022-01-01", periods=900))
    changes = {"model.networks": ["additive"], "train.epochs": 100, "train.refit": False}
    run = foldwise.fit(rows, "y", PARAMS | changes)
    write_onnx(run.model, tmp_path / "network.onnx")
    metrics = run.metrics
    assert metrics["cv"]["rmse"] < 0.7  # the last level alone would give 2, and 4 on the test rows
    assert metrics["test"]["rmse"] < 0.7


@pytest.mark.parametrize("slope", [0, 0.05])
def test_a_year_and_a_month_beside_the_date_neither_fake_nor_hide_a_trend(slope):
    rng, days = np.random.default_rng(1), pd.date_range("2020-01-01", periods=500).repeat(3)
    rows = pd.DataFrame({"day": days, "year": days.year, "month": days.month})
    walk = rng.normal(slope, 0.05, 500).cumsum().repeat(3)
    ready = prepared(rows.assign(y=walk + rng.normal(0, 0.3, 1500)), {"split.time": "day"})
    trend = TimeTrend.fit(ready.encoded)
    assert bool(trend) == bool(slope)
    if trend:
        rise = np.ptp(trend.values(ready.encoded.inputs))
        assert rise == pytest.approx(400 * slope, rel=0.2)
