import numpy as np
import pandas as pd
import pytest
from samples import customers, prepared, scores_of, trained_on
from scipy.special import softmax

from foldwise.errors import UserError

PLAIN = {"model.networks": ["plain"], "train.optimizer": "adam", "model.dropout": 0.0}


@pytest.fixture(scope="module")
def ready():
    return prepared(customers(), {"train.epochs": 12})


@pytest.fixture(scope="module")
def usual(ready):
    return trained_on(ready)


@pytest.mark.parametrize(("hidden", "low", "high"), [([], 0, 0.85), ([16], 1, 1)])
def test_xor_needs_a_hidden_layer(hidden, low, high):
    a, b = (
        np.random.default_rng(0).permutation(np.tile([[0, 0], [0, 1], [1, 0], [1, 1]], (100, 1))).T
    )
    table = pd.DataFrame({"a": a, "b": b, "y": a ^ b})
    ready = prepared(
        table,
        PLAIN
        | {
            "model.hidden": hidden,
            "train.epochs": 300,
            "train.weight_decay": 0.0,
            "train.patience": None,
            "train.averaging": False,
        },
    )
    accuracy = scores_of(ready, trained_on(ready))["accuracy"]
    assert low <= accuracy <= high


def test_the_same_seed_gives_the_same_model(ready, usual):
    np.testing.assert_array_equal(trained_on(ready).cv.predictions, usual.cv.predictions)


@pytest.mark.parametrize(
    "change",
    {
        "model.networks": ["periodic"],
        "model.learners": ["linear"],
        "model.ensemble": False,
        "model.hidden": [],
        "model.activation": "sign",
        "model.output": "softmax",
        "model.dropout": 0.4,
        "model.initializer": "he_normal",
        "model.bias_initializer": "random_uniform",
        "train.optimizer": "rmsprop",
        "train.learning_rate": 0.001,
        "train.schedule": "constant",
        "train.weight_decay": 0.0,
        "train.sparsity": 0.0,
        "train.batch_size": 1,
        "train.epochs": 3,
        "train.averaging": False,
        "train.seed": 1,
        "decision.calibrate": False,
    }.items(),
    ids=lambda change: change[0],
)
def test_every_key_changes_the_predictions(ready, usual, change):
    predictions = trained_on(ready, dict([change])).cv.predictions
    assert np.isfinite(predictions).all()
    assert not np.array_equal(predictions, usual.cv.predictions)


def test_every_activation_trains(ready):
    names = ["silu", "elu", "selu", "tanh", "sigmoid", "linear", "step", "softmax"]
    changes = PLAIN | {
        "model.hidden": [8] * 8,
        "model.activation": names,
        "train.batch_size": "all",
    }
    losses = trained_on(ready, changes).record.curves[0].values["train_loss"]
    assert losses[-1] < losses[0]


def test_no_patience_runs_every_epoch_and_changes_nothing_else(ready, usual):
    [curve] = usual.record.curves
    assert curve.kept_epoch == len(curve.values["cv_loss"])
    patient = trained_on(ready, {"train.patience": None})
    np.testing.assert_array_equal(patient.cv.predictions, usual.cv.predictions)


def test_the_mean_of_the_members_is_bolder_than_one_by_the_noise_that_it_removes(
    ready, monkeypatch
):
    def weight():
        return trained_on(ready, {"train.epochs": 30}).record.curves[0].weight

    bolder = weight()
    monkeypatch.setattr("foldwise.ensemble.blend.MOST_SHARPENING", 1)
    assert 1.001 < bolder / weight() < 1.2


def test_patience_above_the_epochs_still_keeps_the_best_weights(ready):
    overfitting = {"model.hidden": [256], "train.epochs": 60, "train.weight_decay": 0.0}
    trained = trained_on(
        ready, PLAIN | overfitting | {"train.patience": 999, "decision.calibrate": False}
    )
    curve, cv = trained.record.curves[0], trained.cv
    assert curve.kept_epoch < len(curve.values["cv_loss"]) == 60
    kept_loss = curve.values["cv_loss"][curve.kept_epoch - 1]
    assert trained.model.task.loss(cv.y, cv.predictions) == pytest.approx(kept_loss, rel=1e-4)
    assert kept_loss < curve.values["cv_loss"][-1]
    rows = ready.encoded.members[0].validation  # the network itself, not only the record of it
    ensemble = trained.model.numpy_ensemble
    predict = ensemble.config.learners[0].predictor(ensemble.weights["plain"])
    logits = predict(ready.encoded.inputs_of(0, rows))
    np.testing.assert_allclose(
        1 / (1 + np.exp(-logits[0, :, 0])), cv.predictions[: len(rows), 1], atol=1e-5
    )


def test_a_loss_that_runs_away_stops_with_the_cause(ready):
    with pytest.raises(UserError, match=r"diverged.*train\.learning_rate"):
        trained_on(ready, PLAIN | {"train.optimizer": "sgd", "train.learning_rate": 1e20})


@pytest.mark.parametrize(
    "changes",
    [
        {"augment.method": "undersample"},
        {"augment.method": "oversample"},
        {"augment.method": "oversample", "split.folds": 1},
    ],
)
def test_probabilities_stay_right_when_classes_are_resampled(changes):
    rng = np.random.default_rng(0)
    x = rng.normal(size=6000)
    table = pd.DataFrame({"x": x, "y": (rng.random(6000) < 1 / (1 + np.exp(2.5 - x))).astype(int)})
    ready = prepared(table, changes | {"train.epochs": 15})
    assert scores_of(ready, trained_on(ready))["calibration_error"] < 0.035


@pytest.mark.parametrize("damaged", [False, True])
def test_a_stopped_training_resumes_to_the_very_same_model(
    damaged, ready, usual, tmp_path, monkeypatch, capsys
):
    def stop_halfway(network, done, loss):
        if done >= 0.5:
            raise InterruptedError

    monkeypatch.setattr("foldwise.nn.trainer.SAVE_SECONDS", 0)
    with pytest.raises(InterruptedError):
        trained_on(ready, observe=stop_halfway, checkpoints=tmp_path)
    if damaged:
        for file in tmp_path.iterdir():
            file.write_bytes(file.read_bytes()[:999])
    resumed = trained_on(ready, checkpoints=tmp_path)
    assert ("starts anew" if damaged else "after epoch 6") in capsys.readouterr().out
    np.testing.assert_array_equal(resumed.cv.predictions, usual.cv.predictions)
    assert resumed.record == usual.record
    assert not list(tmp_path.glob("*.unfinished.npz"))


def test_a_job_that_cannot_fit_is_refused_with_its_estimate(ready):
    with pytest.raises(UserError, match=r"needs about [\d,.]+ GiB.*model\.hidden"):
        trained_on(ready, {"model.hidden": [10**6, 10**6]})


def test_images_get_a_convolution_that_finds_a_shape_anywhere(tmp_path):
    rng = np.random.default_rng(0)
    images, y = rng.integers(0, 60, (500, 13, 15, 3), np.uint8), np.arange(500) % 2
    for image, upright, (i, j) in zip(images, y, rng.integers(0, 8, (500, 2)), strict=True):
        image[i : i + (4 if upright else 1), j : j + (1 if upright else 4)] = 255
    np.savez(tmp_path / "bars.npz", x=images, y=y)
    ready = prepared(tmp_path / "bars.npz", {"data.target": "label"})
    trained = trained_on(ready)
    assert trained.record.curves[0].network == "convolution"
    assert scores_of(ready, trained)["accuracy"] > 0.9


@pytest.mark.parametrize("folds", [1, 2])
def test_a_large_category_of_rare_levels_is_learnt_with_few_folds(folds):
    rng = np.random.default_rng(0)
    shops = rng.integers(100, size=2000)
    table = pd.DataFrame({"shop": [f"s{n}" for n in shops], "x": rng.random(2000), "y": shops % 2})
    ready = prepared(table, {"split.folds": folds, "train.epochs": 20})
    assert scores_of(ready, trained_on(ready))["accuracy"] > 0.95


@pytest.mark.parametrize(
    "changes", [{}, {"model.networks": ["periodic"], "model.learners": ["trees"]}]
)
def test_four_classes_are_learnt_as_well_as_their_noise_allows(changes):
    rng = np.random.default_rng(0)
    x = rng.normal(size=(3000, 2))
    true = softmax(2 * np.column_stack([x[:, 0], -x[:, 0], x[:, 1], np.abs(x[:, 1]) - 1]), axis=1)
    y = (rng.random((3000, 1)) > true.cumsum(axis=1)).sum(axis=1)
    table = pd.DataFrame({"a": x[:, 0], "b": x[:, 1], "y": np.array(list("NESW"))[y]})
    ready = prepared(table, {"train.epochs": 20} | changes)
    model = trained_on(ready).model
    test = ready.split.test.positions
    found = model.predict_proba(table.iloc[test])[list("NESW")].to_numpy()
    assert np.abs(found - true[test]).mean() < 0.04


def test_a_slice_that_is_no_column_is_refused_before_any_training(ready):
    with pytest.raises(UserError, match='slices names "Shop"'):
        trained_on(ready, {"evaluate.slices": ["Shop"]}, observe=lambda *_: pytest.fail("trained"))
