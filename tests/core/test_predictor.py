import io
import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from samples import customers, model_of, prepared

import foldwise
from foldwise.errors import UserError
from foldwise.features.guide import onnx_guide
from foldwise.network.onnx import write_onnx

DEFAULT = {"model.networks": "auto", "train.epochs": 15}


@pytest.fixture(scope="module")
def model():
    ready = prepared(customers(), DEFAULT)
    return model_of(ready, ready.train())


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
    np.testing.assert_array_equal(model.outputs(shuffled), model.outputs(rows))
    with pytest.raises(UserError, match='"shop"'):
        model.outputs(rows.drop(columns="shop"))


def test_csv_json_and_a_data_frame_give_the_same(model, rows):
    text = pd.read_csv(io.StringIO(rows.to_csv(index=False)), dtype=str, keep_default_na=False)
    records = pd.DataFrame(json.loads(rows.to_json(orient="records", date_format="iso")))
    for form in (text, records):
        np.testing.assert_allclose(model.outputs(form), model.outputs(rows), atol=1e-6)


@pytest.mark.parametrize("value", [np.inf, 1e39, -1e37, np.nan, None])
def test_no_value_gives_a_nan_probability(model, rows, value):
    odd = rows.assign(**{"cost (€)": value, "shop": "unseen", "since": None})
    assert model.outputs(odd).sum(axis=1) == pytest.approx(1, abs=1e-5)


def test_a_row_gets_the_same_answer_among_none_or_very_many(model, rows):
    many = model.outputs(pd.concat([rows] * 700))
    np.testing.assert_allclose(many[:1], model.outputs(rows[:1]), atol=1e-5)
    np.testing.assert_allclose(many[-30:], model.outputs(rows), atol=1e-5)
    assert model.outputs(rows[:0]).shape == (0, 2)


def test_a_regression_predicts_in_the_targets_units(tmp_path):
    x = np.random.default_rng(0).random(500)
    table = pd.DataFrame({"x": x, "y": 1e9 + 100 * x})
    ready = prepared(table, {"train.epochs": 40})
    regression = model_of(ready, ready.train())
    assert np.abs(regression.predict(table) - table["y"]).mean() < 3
    with pytest.raises(UserError, match="no classes"):
        regression.predict_proba(table)


def test_the_onnx_copy_predicts_real_rows_as_the_original(model, rows, tmp_path):
    onnxruntime = pytest.importorskip("onnxruntime")
    write_onnx(model.ensemble, tmp_path / "network.onnx")
    inputs = model.inputs(rows)
    found = onnxruntime.InferenceSession(tmp_path / "network.onnx").run(None, inputs._asdict())[0]
    np.testing.assert_allclose(found, model.outputs(rows), atol=1e-5)
    flags = onnx_guide(model.encoder, model.schema).split("### `flags`")[1].split("###")[0]
    assert flags.strip().splitlines()[-1].startswith(f"{inputs.flags.shape[1] - 1}. ")


def test_a_model_stored_in_format_1_still_predicts_the_same():
    folder = Path(__file__).parents[1] / "stored/format_1"
    expected = pd.read_csv(folder / "expected.csv", dtype=str, keep_default_na=False)
    found = foldwise.load(folder).predict_proba(expected)[">50K"]
    np.testing.assert_allclose(found, expected["probability"].astype(float), atol=1e-5)


def test_a_model_from_a_later_release_asks_for_an_upgrade(model, tmp_path):
    model.write(tmp_path)
    design = json.loads((tmp_path / "model.json").read_text())
    (tmp_path / "model.json").write_text(json.dumps(design | {"format_version": 99}))
    with pytest.raises(UserError, match="Upgrade foldwise"):
        foldwise.load(tmp_path)
