"""Users' own files: functions that derive columns, and Keras models."""

import random
import shutil
import sys
import textwrap

import numpy as np
import pandas as pd
import pytest
from samples import QUICK, customers, prepared, scores_of, trained_on

import foldwise
from foldwise.custom import UserFunction
from foldwise.data.conform import conform
from foldwise.errors import UserError
from foldwise.tracking.models import write_onnx


@pytest.fixture
def write(tmp_path, monkeypatch):
    """Write a file of a project, which is the current folder."""
    monkeypatch.chdir(tmp_path)

    def write(name, text):
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).write_text(textwrap.dedent(text), encoding="utf-8")

    return write


@pytest.fixture
def deriving(write):
    """The parameters for a function of `rows` with this body."""

    def deriving(body):
        write("features/own.py", f"import numpy as np, pandas as pd\ndef add(rows):\n    {body}\n")
        return {"data.derive": "features/own.py:add"}

    return deriving


def loans(rows=600, seed=0):
    rng = np.random.default_rng(seed)
    debt, income = np.exp(rng.normal(0, 3, rows) + rng.normal(0, 0.3, (2, rows)))
    names = [f"{rng.choice(['Dr', 'Mr'])}. Number{n}" for n in range(rows)]
    table = pd.DataFrame({"id": np.arange(rows), "name": names, "debt": debt, "income": income})
    return table.assign(late=np.log(debt / income) + rng.normal(0, 0.25, rows) > 0)


def test_a_derived_column_is_learnt_from_and_made_again_from_raw_rows(deriving):
    params = deriving("return rows.assign(share=rows.debt / rows.income, title=rows.name.str[:2])")
    run = foldwise.fit(loans(), "late", QUICK | params | {"train.epochs": 30})
    assert run.metrics["test"]["roc_auc"] > 0.88
    assert next(iter(run.evaluation.importance.rises)) == "share"
    assert [c.name for c in run.model.schema.given.inputs] == ["name", "debt", "income"]
    test = run.evaluation.scored["test"]
    raw = loans().iloc[test.positions].drop(columns=["id", "late"]).astype(str)
    np.testing.assert_allclose(run.model.predict_proba(raw), test.predictions, atol=1e-6)
    np.testing.assert_allclose(run.model.predict_proba(raw[:1]), test.predictions[:1], atol=1e-6)


@pytest.mark.parametrize(
    ("body", "changes", "inputs"),
    [
        ("return pd.DataFrame({'big': rows.debt > 1})", {}, ["debt", "income", "big"]),
        ("rows['debt'] = np.log(rows.debt); return rows", {}, ["debt", "income"]),
        ("return rows.assign(a=rows.debt * 2).drop(columns='debt')", {}, ["income", "a"]),
        ("return rows.assign(a=rows.debt * 2)", {"data.drop": ["debt"]}, ["income", "a"]),
        (
            "return rows.assign(a=rows.id // 5)",
            {"data.drop": ["a"], "split.group": "a"},
            ["debt", "income"],
        ),
        ("return rows.assign(a=pd.cut(rows.debt, [0, 1, 9e9]))", {}, ["debt", "income", "a"]),
    ],
)
def test_training_test_and_new_rows_are_derived_alike(deriving, body, changes, inputs):
    train, test = loans(200), loans(250, seed=1)[200:]
    dataset = prepared(train, deriving(body) | changes, test).dataset
    assert list(dataset.inputs) == inputs
    again = conform(pd.concat([train, test]), dataset.schema)
    pd.testing.assert_frame_equal(again, dataset.inputs, check_categorical=False)


def test_a_change_that_no_training_row_needed_is_still_made_to_new_rows(deriving):
    schema = prepared(loans(), deriving("return rows.fillna({'debt': 7})")).dataset.schema
    assert conform(loans(1).assign(debt=None), schema)["debt"].tolist() == [7]


@pytest.mark.parametrize(
    ("body", "message"),
    [
        ("return rows.assign(a=rows.debt - rows.debt.mean())", 'another "a" when the other rows'),
        ("return rows.assign(a=rows.debt.shift())", 'another "a" when the other rows'),
        ("return rows.assign(a=rows.debt.clip(upper=9 * rows.debt.std()))", "another"),
        ("return rows.assign(a=np.random.rand(len(rows)))", "nothing random"),
        ("return rows.join(pd.get_dummies(rows.name.str[:2]))", "when the other rows change"),
        ("return rows.assign(a=rows['late'])", "features/own.py, line 3: KeyError: 'late'"),
        ("return rows.assign(late=1)", 'returns the target "late"'),
        ("return rows[rows.debt > 1]", "changes the rows"),
        ("return rows.debt * 2", "returns Series"),
        ("return rows +", "is not valid Python"),
        ("import helpers", "imports helpers, which would not be stored"),
        ("pd.read_csv('helpers.py')", 'reads "helpers.py", which would not be stored'),
    ],
)
def test_a_function_that_would_leak_or_break_later_is_refused_now(deriving, write, body, message):
    write("helpers.py", "")
    with pytest.raises(UserError, match=message):
        prepared(loans(), deriving(body))


@pytest.mark.parametrize(
    ("reference", "message"),
    [
        ("features/owm.py:add", 'Did you mean "own.py"'),
        ("features/own.py:ad", 'Did you mean "add"'),
        ("features.own.add", "FILE.py:FUNCTION"),
    ],
)
def test_a_wrong_name_gets_a_suggestion(deriving, reference, message):
    deriving("return rows")
    with pytest.raises(UserError, match=message):
        prepared(loans(), {"data.derive": reference})


@pytest.mark.parametrize(
    "line",
    [
        "import rate",
        "from . import rate",
        "from features import rate",
        "import features.rate as rate",
        "from features.rate import rate",
        "from .rate import rate",
    ],
)
def test_a_function_keeps_its_helpers_and_files_as_they_were(write, line):
    script = f"def value():\n    {line}\n    return rate.VALUE"
    helper = """
        from pathlib import Path
        VALUE = {} * int(Path(__file__).with_name("rate.txt").read_text())
        class rate: VALUE = VALUE
    """
    functions = []
    for number in (2, 3):
        write("features/own.py", script)
        write("features/rate.py", helper.format(number))
        write("features/rate.txt", str(number))
        functions.append(UserFunction.read("features/own.py:value").model_dump_json())
    shutil.rmtree("features")
    assert [UserFunction.model_validate_json(stored)() for stored in functions] == [4, 9]
    assert "rate" not in sys.modules


SEQUENTIAL = """
    import keras
    from keras import layers

    def build(shape, outputs):
        return keras.Sequential([
            keras.Input(shape),
            layers.Dense(16, kernel_regularizer=keras.regularizers.L2({penalty})),
            layers.BatchNormalization(momentum=0.5),
            layers.Lambda(lambda x: keras.ops.relu(x)),
            layers.Dropout(0.1),
            layers.Dense({last}),
        ])
"""
SUBCLASSED = """
    import tensorflow as tf

    class Net(tf.keras.Model):
        def __init__(self, outputs):
            super().__init__()
            self.hidden = tf.keras.layers.Dense(16, "sigmoid")
            self.unused = self.add_weight(shape=(1,))
            self.last = tf.keras.layers.Dense(outputs)

        def call(self, x):
            return self.last(self.hidden(x))

    def build(shape, outputs):
        return Net(outputs)
"""
OWN = {"model.networks": ["networks/own.py:build"], "split.folds": 3, "train.epochs": 12}
OWN |= {"train.batch_size": 32}


def sequential(last="outputs", penalty=1e-5):
    return SEQUENTIAL.format(last=last, penalty=penalty)


@pytest.mark.parametrize(
    ("code", "target", "metric"),
    [
        (sequential("1, 'sigmoid'"), "income", "roc_auc"),
        (sequential("2, 'softmax'"), "income", "roc_auc"),
        (sequential("outputs, 'softmax'"), "band", "roc_auc"),
        (SUBCLASSED, "band", "roc_auc"),
        (SUBCLASSED, "double", "r2"),
    ],
    ids=["sigmoid", "softmax of two", "softmax", "logits", "regression"],
)
def test_an_ordinary_keras_model_is_trained_and_stored(write, code, target, metric, tmp_path):
    write("networks/own.py", code)
    table = customers()[["cost (€)", "a.b", "income"]]
    extra = {"band": pd.qcut(table["cost (€)"], 3, list("abc")), "double": table["cost (€)"] * 2.1}
    table = table.assign(**{target: extra.get(target, table["income"])})
    ready = prepared(table, OWN | {"data.target": target, "decision.calibrate": False})
    trained = trained_on(ready, {"train.epochs": 60})
    scores = scores_of(ready, trained)
    assert scores[metric] > 0.85 and scores.get("log_loss", 0) < 0.55

    trained.model.write(tmp_path / "model")
    write("networks/own.py", "raise SystemExit")
    stored = foldwise.load(tmp_path / "model")
    pd.testing.assert_frame_equal(stored.answers(table), trained.model.answers(table))


def test_it_joins_the_blend_repeats_exactly_and_heeds_its_regulariser(write, tmp_path):
    write("networks/own.py", sequential())
    ready = prepared(customers(), OWN | {"model.networks": ["additive", "networks/own.py:build"]})
    state = random.getstate()
    first, second = trained_on(ready), trained_on(ready)
    assert first.record == second.record and random.getstate() == state
    assert [curve.network for curve in first.record.curves] == ["additive", "own.build"]
    assert min(curve.weight for curve in first.record.curves) > 0.05
    pytest.importorskip("onnxruntime")
    write_onnx(first.model, tmp_path / "network.onnx")

    write("networks/own.py", sequential(penalty=10.0))
    kernels = [
        np.abs(each.model.numpy_ensemble.weights["own.build"]["array_1/0"]).mean()
        for each in (first, trained_on(ready))
    ]
    assert kernels[1] < 0.7 * kernels[0]


def test_images_reach_a_keras_model_in_their_own_shape(write, tmp_path):
    convolution = """
        from keras import Sequential, layers
        def build(shape, outputs):
            assert shape == (6, 5, 1)
            return Sequential([layers.Conv2D(4, 3), layers.Flatten(), layers.Dense(outputs)])
    """
    write("networks/own.py", convolution)
    images, y = np.random.default_rng(0).integers(0, 99, (200, 6, 5)), np.arange(200) % 2
    images[y == 1, 0] += 150
    np.savez(tmp_path / "rows.npz", x=images, y=y)
    ready = prepared(tmp_path / "rows.npz", OWN | {"data.target": "label"})
    assert scores_of(ready, trained_on(ready))["accuracy"] > 0.9


UNSEEDED = """
    import numpy as np
    from keras import Sequential, layers
    def build(shape, outputs):
        scale = np.random.default_rng().normal()
        return Sequential([layers.Lambda(lambda x: x * scale), layers.Dense(outputs)])
"""


def test_the_manuals_gelu_has_an_onnx_form(write, tmp_path):
    pytest.importorskip("onnxruntime")
    write("networks/own.py", sequential("outputs, 'gelu'"))
    write_onnx(trained_on(prepared(customers(), OWN)).model, tmp_path / "network.onnx")
    assert (tmp_path / "network.onnx").exists()


def test_a_dropped_code_keeps_its_leading_zero_for_the_function(deriving):
    table = loans(99).assign(zip=["01234", "12111", "02345"] * 33)
    params = deriving("return rows.assign(area='a' + rows.zip.str[:2])")
    ready = prepared(table, params | {"data.drop": ["zip"], "data.target": "late"})
    areas = conform(table.astype({"zip": int}), ready.dataset.schema)["area"]
    assert areas[:3].tolist() == ["a01", "a12", "a02"]


@pytest.mark.parametrize(
    ("code", "changes", "message"),
    [
        (sequential("7"), {}, r"shape \(7,\).*Dense\(outputs\)"),
        (sequential("1, 'sigmoid'"), {"data.target": "cost (€)"}, "Take the activation off"),
        (sequential("outputs, 'rulu'"), {}, "networks/own.py, line 12: ValueError"),
        ("def build(): pass", {}, "takes 0 positional arguments but 2"),
        ("def build(shape, outputs): pass", {}, "returns NoneType"),
        (SUBCLASSED.replace("Net(outputs)", "NET\n    NET = Net(1)"), {}, "the same layer"),
        (sequential("outputs, 'softmax'"), {}, "softmax of one unit"),
        (UNSEEDED, {}, "random values that are not weights"),
    ],
    ids=range(8),
)
def test_a_keras_model_that_cannot_work_says_why(write, code, changes, message):
    write("networks/own.py", code)
    with pytest.raises(UserError, match=message):
        trained_on(prepared(customers(), OWN | changes))
