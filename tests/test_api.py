import ast
import json
import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from samples import QUICK, customers

import foldwise
from foldwise import pipeline
from foldwise.environment import SETTINGS
from foldwise.errors import UserError
from foldwise.params import Params

PARAMS = QUICK | {"train.epochs": 20}


@pytest.fixture(scope="module")
def run():
    return foldwise.fit(customers(), "income", PARAMS)


def python(code, cwd):
    own = {name: value for name, value in os.environ.items() if name not in SETTINGS}
    return subprocess.check_output([sys.executable, "-c", code], cwd=cwd, text=True, env=own)


def test_a_frame_and_its_file_give_the_same_run_and_write_nothing(
    run, tmp_path, monkeypatch, capfd
):
    monkeypatch.chdir(tmp_path)
    customers().to_csv("customers.csv", index=False)
    sections = {
        "model": {"networks": ["bins"], "hidden": np.array([16])},
        "train.epochs": np.int64(20),
        "split.folds": 5,
    }
    assert foldwise.fit(Path("customers.csv"), "income", sections).metrics == run.metrics
    assert [path.name for path in tmp_path.iterdir()] == ["customers.csv"]
    assert capfd.readouterr() == ("", "")
    assert run.metrics["test"]["roc_auc"] > 0.8


def test_the_callers_frame_is_left_as_it_was_and_a_category_stays_one():
    table = customers().astype({"id": "category", "a.b": "category"})
    table.index = table.index * 10 + 5
    before = table.copy()
    run = foldwise.fit(table[:300], "income", QUICK, test=table[300:])
    pd.testing.assert_frame_equal(table, before)
    assert {c.name for c in run.model.schema.inputs if c.kind == "category"} >= {"id", "a.b"}
    assert len(run.evaluation.scored["test"]) == 100
    assert {mistake.line for mistake in run.evaluation.mistakes} <= set(table.index[300:])


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ((customers(), "Income"), 'Did you mean "income"'),
        ((customers(),), "Name the column to predict"),
        ((customers()[:0], "income"), "no rows"),
        ((np.ones((9, 2)), "income"), "For arrays, use FoldwiseClassifier"),
        (("gone.csv", "income"), "gone.csv: There is no such file"),
        ((customers(), "income", {"train.epoch": 3}), 'Did you mean "train.epochs"'),
        ((customers(), "income", {"epochs": 3}), 'Did you mean "train.epochs"'),
        ((customers(), "income", {"data.derive": len}), "FILE.py:FUNCTION"),
        ((customers().eval("copy = income"), "income"), '"copy" should not give the target away'),
    ],
)
def test_what_cannot_work_is_refused_with_the_remedy(arguments, message):
    with pytest.raises(UserError, match=message):
        foldwise.fit(*arguments)


def test_a_saved_run_has_its_reports_and_loads(run, tmp_path):
    folder = run.save(tmp_path / "run")
    assert json.loads((folder / "metrics.json").read_text()) == run.metrics
    assert (folder / "report.html").read_text(encoding="utf-8") == run.report
    rows = customers(9, seed=1)
    pd.testing.assert_frame_equal(foldwise.load(folder).answers(rows), run.model.answers(rows))
    with pytest.raises(UserError, match="not an empty folder"):
        run.save(folder)


def test_a_notebook_shows_the_report_with_its_links_and_the_users_text_as_text(run, page, tmp_path):
    (tmp_path / "cell.html").write_text(f"<meta charset=utf-8>{run._repr_html_()}", "utf-8")
    page.goto((tmp_path / "cell.html").as_uri())
    assert "<b>plan" in page.inner_text("pre") and not page.locator("b").count()
    report = page.frame_locator("iframe")
    assert report.locator(".verdict strong").inner_text() == run.evaluation.verdict
    report.get_by_role("link", name="Model card").click()
    page.frames[1].wait_for_function("scrollY > 1000")
    assert report.locator("h1").count() == 1
    assert run.evaluation.verdict in repr(run)


def test_importing_and_fitting_leave_the_process_as_it_was(tmp_path):
    code = f"""
import gc, logging, os, random, signal, sys, warnings
def state():
    return dict(os.environ), gc.get_threshold(), signal.getsignal(signal.SIGTERM), os.getcwd()
before, modules, filters = state(), set(sys.modules), list(warnings.filters)
import foldwise
assert (state(), warnings.filters) == (before, filters)
assert not [name for name in set(sys.modules) - modules if name.startswith(("numpy", "foldwise."))]
foldwise.fit({str(Path("data/raw/pima.csv").absolute())!r}, "Outcome", {QUICK}).log()
after = state()
print([k for k in after[0] if after[0][k] != before[0].get(k)], after[1:] == before[1:])
"""
    changed, others_same = python(code, tmp_path).rsplit(maxsplit=1)
    ours = {*SETTINGS, "KERAS_BACKEND", "MLFLOW_TRACKING_URI", "TF_XLA_FLAGS"}
    assert ours.isdisjoint(ast.literal_eval(changed)) and others_same == "True"


def test_loading_and_predicting_import_nothing_heavy(run, tmp_path):
    run.save(tmp_path / "run")
    customers(5).to_parquet(tmp_path / "rows.parquet")
    code = (
        "import sys, foldwise, pandas\n"
        "foldwise.load('run').predict(pandas.read_parquet('rows.parquet')); print(*sys.modules)"
    )
    heavy = "tensorflow keras mlflow great_expectations sklearn scipy matplotlib ruamel chardet"
    assert not set(heavy.split()) & set(python(code, tmp_path).split())


@pytest.mark.parametrize("labels", [["0", "1"], [0.5, 1.5], [3, 4], [False, True]], ids=str)
def test_a_frames_labels_come_back_in_their_own_type(labels):
    table = pd.DataFrame({"x": [n % 2 + n / 150 for n in range(200)], "y": labels * 100})
    model = foldwise.fit(table, "y", QUICK).model
    assert set(model.predict(table)) == set(model.predict_proba(table)) == set(labels)


def test_durations_arrow_lists_and_an_index_with_blanks_are_read():
    table = customers(60)[["cost (€)", "income"]].set_axis(pd.Index([None, *range(59)], "Int64"))
    table["wait"] = pd.to_timedelta([n * n / 7 for n in range(60)], "s")
    table["tags"] = pd.array([[1], [2, 3]] * 30, pd.ArrowDtype(pa.list_(pa.int64())))
    dataset = pipeline.ingest(Params().changed({"data.target": "income"}), table)
    assert [column.kind for column in dataset.schema.inputs] == ["number", "number", "category"]
    assert dataset.table["wait"][7] == 7
