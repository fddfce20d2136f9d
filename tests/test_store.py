"""What a user does in MLflow stays done. Against a real store, through the commands."""

import json
import shutil
import sqlite3
import tempfile
from contextlib import closing
from dataclasses import replace
from pathlib import Path

import pandas as pd
import pytest
from mlflow import MlflowClient
from mlflow.entities import ViewType
from samples import QUICK, command, customers

import foldwise
from foldwise import paths
from foldwise.errors import UserError
from foldwise.params import Params, set_project_name
from foldwise.storage import write_text
from foldwise.tracking.runs import PARENT, params_of, start_run
from foldwise.tracking.store import address_of, open_store

ROWS = customers(5, seed=1)


@pytest.fixture(scope="module")
def runs():
    """A good one, and a far worse one."""
    rates = ({"train.learning_rate": rate, "train.epochs": 20} for rate in (0.02, 1e-5))
    return [foldwise.fit(customers(), "income", QUICK | each) for each in rates]


@pytest.fixture(scope="module")
def _project(runs, tmp_path_factory):
    folder = tmp_path_factory.mktemp("store")
    with pytest.MonkeyPatch.context() as patch:
        patch.chdir(folder)
        patch.delenv("MLFLOW_TRACKING_URI", raising=False)
        for path in (paths.VARIABLES, Path("dvc.yaml"), Path("stages/train.py")):
            write_text(path, "")
        write_text(paths.PARAMS, json.dumps(Params().changed(QUICK).model_dump(by_alias=True)))
        set_project_name("shop")
        for run in reversed(runs):
            run.log("shop")
        runs[0].trained.write(paths.TRAIN)
        command("promote")
    return folder


@pytest.fixture(autouse=True)
def client(_project, tmp_path, monkeypatch):
    """In a project whose latest run is the champion, in a folder whose name URIs must escape."""
    monkeypatch.chdir(shutil.copytree(_project, tmp_path / "what? 100%25 é"))
    monkeypatch.delenv("MLFLOW_TRACKING_URI", raising=False)
    paths.PARAMS.write_text("{")  # so that no model is called stale
    yield MlflowClient(address_of(paths.DATABASE.absolute()))
    assert [path.name for path in tmp_path.iterdir()] == ["what? 100%25 é"]


def ids():
    return [run["run_id"] for run in json.loads(command("compare --json"))["runs"]]


def champion_is(run):
    found, expected = (model.answers(ROWS) for model in (foldwise.load("champion"), run.model))
    return found.equals(expected)


def purge(*arguments):
    from mlflow.cli import gc

    uri = address_of(paths.DATABASE.absolute())
    with open_store():
        gc.main(["--backend-store-uri", uri, *arguments], standalone_mode=False)


@pytest.mark.parametrize("purged", [False, True])
def test_a_deleted_run_stays_deleted_and_another_can_be_promoted(client, runs, purged):
    good, poor = ids()
    client.delete_run(good)
    if purged:
        purge("--run-ids", good)
    assert ids() == [poor]
    assert "deleted from MLflow" in command("promote latest", 1)
    assert champion_is(runs[0])
    command("promote start --force")
    assert champion_is(runs[1])
    command("promote previous --force")
    assert champion_is(runs[0])


def test_a_deleted_experiment_stays_deleted_and_later_runs_keep_the_name(client, runs):
    client.delete_experiment(client.get_experiment_by_name("shop").experiment_id)
    assert "has no finished run" in command("compare", 1)
    assert champion_is(runs[0])
    runs[1].log("shop")
    assert len(ids()) == 1
    assert "The champion stays" in command("promote start", 1)
    customers(100, seed=2).to_csv("june.csv", index=False)
    assert "The champion holds" in command("watch june.csv")
    assert "models:/shop@champion" in command("promote start --force")
    command("promote previous --on june.csv")
    assert champion_is(runs[0])


def test_a_renamed_experiment_and_model_are_followed(client, runs):
    before = ids()
    client.rename_experiment(client.get_experiment_by_name("shop").experiment_id, "Q3 shop")
    client.rename_registered_model("shop", "live")
    assert ids() == before
    assert {each.name for each in client.search_experiments(ViewType.ALL)} == {"Default", "Q3 shop"}
    assert "The champion stays" in command("promote start", 1)
    assert "models:/live@champion" in command("promote start --force")
    assert champion_is(runs[1])


def test_lost_files_are_restored_if_the_project_has_them_and_else_named(runs):
    shutil.rmtree(paths.ARTIFACTS)
    assert champion_is(runs[0])
    assert "Put mlruns/ back" in command("promote start --force", 1)
    assert champion_is(runs[0])


def test_a_lost_database_is_made_again_and_its_lost_champion_is_named(tmp_path, monkeypatch):
    monkeypatch.chdir(Path.cwd().rename(tmp_path / "clone"))
    paths.DATABASE.unlink()
    with pytest.raises(UserError, match=r"no champion here.*MLFLOW_TRACKING_URI"):
        foldwise.load("champion")
    assert len(ids()) == 1
    Path.cwd().rename(tmp_path / "what? 100%25 é")


def test_an_experiment_is_found_among_more_than_a_page_of_them(client):
    before = ids()
    client.rename_experiment(client.get_experiment_by_name("shop").experiment_id, "renamed")
    with closing(sqlite3.connect(paths.DATABASE)) as database, database:
        database.executemany(
            "INSERT INTO experiments (name, lifecycle_stage, creation_time) VALUES (?, ?, ?)",
            [(f"other {n}", "active", 2**62) for n in range(1100)],
        )
    assert ids() == before
    assert 'Did you mean "renamed"' in command("compare --experiment renamd", 1)


def test_looking_a_model_up_leaves_no_copy(runs, tmp_path_factory, monkeypatch):
    monkeypatch.setattr(tempfile, "tempdir", str(scratch := tmp_path_factory.mktemp("scratch")))
    assert champion_is(runs[0]) and ids()
    assert not list(scratch.iterdir())


def test_hundreds_of_dropped_columns_fit_in_a_tag_and_still_tell_runs_apart(runs):
    drops = [[f"sensor reading number {n}" for n in range(count)] for count in (600, 601)]
    with open_store() as store:
        started = [start_run(store, runs[0].dataset.source, {"data.drop": d}) for d in drops]
        first, second = (params_of(store.client.get_run(run))["data.drop"] for run in started)
    assert first != second and first.startswith("[sensor reading number 0,")


def test_an_alias_comes_before_a_folder_of_its_name(runs):
    command("export champion --model champion")
    command("promote start --force")
    with pytest.warns(UserWarning, match="write ./champion"):
        assert champion_is(runs[1])
    assert foldwise.load("./champion").answers(ROWS).equals(runs[0].model.answers(ROWS))
    assert foldwise.load("previous").answers(ROWS).equals(runs[0].model.answers(ROWS))


def test_latest_is_the_named_experiments_in_a_project_too(runs):
    runs[1].log("other")
    assert foldwise.load(experiment="other").answers(ROWS).equals(runs[1].model.answers(ROWS))
    assert "models:/other@champion" in command("promote --experiment other")
    assert champion_is(runs[0])


def test_a_stored_model_runs_on_its_own_code_once_the_library_is_edited(runs):
    for code in paths.ARTIFACTS.rglob("code/foldwise/model.py"):  # as if it had been so then
        text = code.read_text("utf-8")
        code.write_text(text.replace("return np.concatenate([", "return 1 - np.concatenate(["))
    command("export out --model champion")
    for name in ("champion", "out"):
        expected = 1 - runs[0].model.predict_proba(ROWS)
        pd.testing.assert_frame_equal(foldwise.load(name).predict_proba(ROWS), expected)
        with pytest.raises(UserError, match="lack the column"):
            foldwise.load(name).predict(ROWS.drop(columns="shop"))


def test_watch_logs_each_file_once_as_a_step_and_its_status_says_worse(client):
    customers(300, seed=2).to_csv("june.csv", index=False)
    july = customers(300, seed=3)
    july.assign(income=july["income"][::-1].to_numpy()).to_csv("july.csv", index=False)
    assert "The champion holds" in command("watch june.csv")
    assert json.loads(command("watch june.csv --json"))["drift"] == []
    assert "The champion has got worse" in command("watch july.csv", 3)
    experiment = client.get_experiment_by_name("shop").experiment_id
    months = client.search_runs([experiment], f"tags.`{PARENT}` LIKE '%'")
    assert [run.info.run_name for run in months] == ["july.csv", "june.csv"]
    steps = client.get_metric_history(months[0].data.tags[PARENT], "watch/worse")
    assert [(each.step, each.value) for each in steps] == [(1, 0), (2, 1)]
    assert len(ids()) == 2


def test_a_model_from_before_an_edit_comes_with_a_note(runs):
    Path("table.csv").write_text("edited")
    source = runs[0].dataset.source.model_copy(update={"path": "table.csv", "md5": "0" * 32})
    record = runs[0].trained.record.model_copy(update={"source": source})
    replace(runs[0].trained, record=record).write(paths.TRAIN)
    Path("table.csv").touch()
    with pytest.warns(UserWarning, match="before a change to table.csv. Run dvc repro"):
        foldwise.load()
