import io
import json
import pickle
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from samples import customers, prepared, trained_on

import foldwise
from foldwise.errors import UserError
from foldwise.reports.charts import render
from foldwise.tracking.models import write_onnx

STORED = Path(__file__).parent / "stored"
DEFAULT = {
    "model.networks": ["bins", "periodic"],
    "model.learners": ["trees", "random_trees", "forest", "linear"],
    "train.epochs": 15,
    "split.folds": 3,
}


def probabilities(model, rows):
    return model.predict_proba(rows).to_numpy()


@pytest.fixture(scope="module")
def model():
    ready = prepared(customers(), DEFAULT)
    return trained_on(ready).model


@pytest.fixture
def rows():
    return customers(30, seed=1)


def test_a_saved_model_predicts_as_it_did(model, rows, tmp_path):
    model.write(tmp_path)
    pd.testing.assert_frame_equal(foldwise.load(tmp_path).answers(rows), model.answers(rows))


def test_labels_come_back_as_written_on_the_callers_index(model, rows):
    rows.index += 100
    assert (model.predict(rows) == rows["income"]).mean() > 0.7
    assert list(model.predict_proba(rows)) == ["<=50K", ">50K"]


def test_columns_are_matched_by_name(model, rows):
    shuffled = rows[rows.columns[::-1]].drop(columns=["id", "income"]).assign(extra=1)
    np.testing.assert_array_equal(probabilities(model, shuffled), probabilities(model, rows))
    with pytest.raises(UserError, match='"shop"'):
        probabilities(model, rows.drop(columns="shop"))


def test_csv_json_and_a_data_frame_give_the_same(model, rows):
    text = pd.read_csv(io.StringIO(rows.to_csv(index=False)), dtype=str, keep_default_na=False)
    records = pd.DataFrame(json.loads(rows.to_json(orient="records", date_format="iso")))
    for form in (text, records):
        np.testing.assert_allclose(
            probabilities(model, form), probabilities(model, rows), atol=1e-6
        )


@pytest.mark.parametrize("value", [np.inf, 1e39, -1e37, np.nan, None])
def test_no_value_gives_a_nan_probability(model, rows, value):
    odd = rows.assign(**{"cost (€)": value, "shop": "unseen", "since": None})
    assert probabilities(model, odd).sum(axis=1) == pytest.approx(1, abs=1e-5)


def test_a_row_gets_the_same_answer_among_none_or_very_many(model, rows):
    many = probabilities(model, pd.concat([rows] * 700))
    np.testing.assert_allclose(many[:1], probabilities(model, rows[:1]), atol=1e-5)
    np.testing.assert_allclose(many[-30:], probabilities(model, rows), atol=1e-5)
    assert probabilities(model, rows[:0]).shape == (0, 2)


def test_a_regression_predicts_in_the_targets_units(tmp_path):
    x = np.random.default_rng(0).random(500)
    table = pd.DataFrame({"x": x, "y": 1e9 + 100 * x})
    ready = prepared(table, {"train.epochs": 40})
    regression = trained_on(ready).model
    assert np.abs(regression.predict(table) - table["y"]).mean() < 3
    with pytest.raises(UserError, match="needs classes"):
        regression.predict_proba(table)


def test_the_onnx_copy_predicts_real_rows_as_the_original(model, rows, tmp_path):
    onnxruntime = pytest.importorskip("onnxruntime")
    write_onnx(model, tmp_path / "network.onnx")
    inputs = model.inputs(rows)
    found = onnxruntime.InferenceSession(tmp_path / "network.onnx").run(None, inputs._asdict())[0]
    np.testing.assert_allclose(found, probabilities(model, rows), atol=1e-5)
    flags = render("export.md", model=model, onnx=True).split("### `flags`")[1].split("###")[0]
    assert flags.strip().splitlines()[-1].startswith(f"{inputs.flags.shape[1] - 1}. ")


@pytest.mark.parametrize("folder", sorted(STORED.iterdir()), ids=lambda folder: folder.name)
def test_a_stored_model_still_predicts_the_same_also_when_saved_again(folder, tmp_path):
    rows = pd.read_csv(folder / "expected.csv", dtype=str, keep_default_na=False)
    expected = rows.pop(rows.columns[-1]).astype(float)
    foldwise.load(folder).write(tmp_path)
    for model in (foldwise.load(folder), foldwise.load(tmp_path)):
        np.testing.assert_allclose(model.answers(rows).iloc[:, -1], expected, 1e-6, 1e-6)
    np.testing.assert_allclose(model.ensemble(model.inputs(rows))[:, -1], expected, 1e-5, 1e-5)


def test_stored_intervals_stay_the_same():
    folder = STORED / "format_2_regression"
    found = foldwise.load(folder).predict(pd.read_csv(folder / "expected.csv")[:1], interval=0.9)
    assert found.iloc[0, 1:].tolist() == pytest.approx([35.7071, 37.2212], abs=1e-3)


def test_the_keras_model_is_an_ordinary_one(model, rows):
    found = model.ensemble.predict(model.inputs(rows), batch_size=7, verbose=0)
    np.testing.assert_allclose(found, probabilities(model, rows), atol=1e-5)
    copy = pickle.loads(pickle.dumps(model))
    np.testing.assert_array_equal(probabilities(copy, rows), probabilities(model, rows))


def test_a_model_from_a_later_release_asks_for_an_upgrade(model, tmp_path):
    model.write(tmp_path)
    design = json.loads((tmp_path / "model.json").read_text())
    (tmp_path / "model.json").write_text(json.dumps(design | {"format_version": 99}))
    with pytest.raises(UserError, match="Upgrade foldwise"):
        foldwise.load(tmp_path)


def test_a_model_with_a_later_releases_learner_asks_for_an_upgrade(model, tmp_path):
    model.write(tmp_path)
    path = tmp_path / "model.json"
    path.write_text(path.read_text().replace('"kind": "bins"', '"kind": "wood"'))
    with pytest.raises(UserError, match="Upgrade foldwise"):
        foldwise.load(tmp_path)
