"""Against a real MLflow store, in this process."""

import re
from pathlib import Path

import mlflow
import pandas as pd
import pytest
from samples import QUICK, customers

import foldwise.tracking
from foldwise import paths
from foldwise.errors import UserError
from foldwise.storage import write_text
from foldwise.tracking.history import History
from foldwise.tracking.models import export_model
from foldwise.tracking.runs import reported, start_run, working_on
from foldwise.tracking.store import open_store


@pytest.fixture(scope="module")
def runs():
    """A good one, and a far worse one."""
    rates = ({"train.learning_rate": rate, "train.epochs": 20} for rate in (0.02, 1e-5))
    return [foldwise.fit(customers(), "income", QUICK | each) for each in rates]


@pytest.fixture(autouse=True)
def here(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.delenv("MLFLOW_TRACKING_URI", raising=False)


def test_a_run_from_python_is_whole_and_can_be_compared_promoted_and_loaded(runs):
    ids = [run.log("shop") for run in runs]
    assert runs[0].log("shop") == ids[0]
    with open_store() as store:
        history = History.of(store)
        good, poor = history.find("start"), history.find("learning_rate=1e-05")
        assert [run.info.run_id for run in history.runs] == ids[::-1]
        assert good.data.metrics["test/log_loss"] == runs[0].metrics["test"]["log_loss"]
        files = {artifact.path for artifact in store.client.list_artifacts(ids[0])}
        assert {"report.html", "data.html", "plots"} <= files
        logged = store.client.get_logged_model(good.outputs.model_outputs[0].model_id)
        assert "cv/log_loss" in {metric.key for metric in logged.metrics}
        assert history.compare(good, poor).comparison.verdict == "better"
        assert history.registry.crown(history.registry.register(good)) == "models:/shop@champion"
    rows = customers(5, seed=1)
    expected = runs[0].model.answers(rows)
    pd.testing.assert_frame_equal(foldwise.load("champion").answers(rows), expected)


def test_logging_leaves_the_callers_own_mlflow_run_alone(runs, tmp_path):
    uri = f"sqlite:///{tmp_path / 'own.db'}"
    try:
        mlflow.set_tracking_uri(uri)
        with mlflow.start_run(experiment_id=mlflow.create_experiment("own")) as own:
            logged = runs[0].log()
            assert mlflow.active_run().info.run_id == own.info.run_id
            assert mlflow.get_run(own.info.run_id).info.status == "RUNNING"
        assert mlflow.get_run(logged).info.status == "FINISHED"
        assert mlflow.get_tracking_uri() == uri and not (tmp_path / "mlflow.db").exists()
    finally:
        mlflow.set_tracking_uri(None)


@pytest.mark.parametrize("own", [True, False])
def test_reports_are_caught_up_only_if_they_are_about_that_training(runs, own):
    runs[0].trained.write(paths.TRAIN)
    runs[0].save(paths.REPORTS)  # whose page names the right training in either case
    fingerprint = runs[0 if own else 1].trained.record.fingerprint
    write_text(paths.REPORTED, reported(fingerprint, paths.REPORTS))
    with open_store() as store:
        [run] = History.of(store).runs
    assert ("test/log_loss" in run.data.metrics) == own


@pytest.mark.parametrize(
    ("error", "status"), [(UserError, "FAILED"), (KeyboardInterrupt, "KILLED")]
)
def test_a_run_ends_as_its_work_did(runs, error, status):
    with open_store() as store:
        run_id = start_run(store, runs[0].dataset.source, {})
        with pytest.raises(error), working_on(store.client, run_id):
            raise error("why")
        assert store.client.get_run(run_id).info.status == status


def test_requirements_have_tensorflow_only_for_a_keras_model_and_what_the_users_code_imports(runs):
    code = (
        "import keras, scipy.special\n"
        "def build(shape, outputs): return keras.Sequential([keras.layers.Dense(outputs)])"
    )
    Path("own.py").write_text(code)
    own = foldwise.fit(customers(), "income", QUICK | {"model.networks": ["own.py:build"]})
    found = []
    for number, run in enumerate((runs[0], own)):
        export_model(run.save(f"run{number}") / "model", Path(f"out{number}"))
        found.append(set(re.findall(r"(.+)==", Path(f"out{number}/requirements.txt").read_text())))
    assert found[1] - found[0] >= {"tensorflow", "keras", "scipy"}


def test_latest_is_the_named_experiments_and_a_whole_id_needs_none(runs):
    first, _ = runs[0].log("shop"), runs[1].log("other")
    expected = runs[0].model.answers(customers())
    for model in (foldwise.load(first), foldwise.load(experiment="shop")):
        pd.testing.assert_frame_equal(model.answers(customers()), expected)
