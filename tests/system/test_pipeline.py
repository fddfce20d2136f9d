import json
import sqlite3
from contextlib import closing
from pathlib import Path

from samples import customers


def test_a_first_run_is_quiet_and_logs_everything(_trained):
    assert not [word for word in ("WARNING", "Warning", "INFO", "\r") if word in _trained.output]
    [run], client = _trained.runs(), _trained.client()
    assert (run.info.status, run.info.run_name) == ("FINISHED", "start")
    assert client.get_experiment(run.info.experiment_id).name == "customers"
    assert run.data.tags["mlflow.source.git.commit"] in _trained.run("git rev-parse HEAD~")
    assert run.inputs.dataset_inputs[0].dataset.digest in run.data.tags["foldwise.data_digest"]
    assert [key for key, value in run.data.params.items() if value == "auto"] == []
    for part, metrics in _trained.metrics.items():
        assert {"accuracy", "log_loss", "roc_auc", "f1"} <= set(metrics)
        assert {name: run.data.metrics[f"{part}/{name}"] for name in metrics} == metrics
    assert len(client.get_metric_history(run.info.run_id, "curves/cv_loss/bins")) > 5
    files = {
        a.path
        for folder in (None, "plots", "plots/images")
        for a in client.list_artifacts(run.info.run_id, folder)
    }
    assert files >= {
        "report.html",
        "data.html",
        "model_summary.txt",
        "plots/classification_report.txt",
        "plots/images/confusion_test.png",
    }


def test_an_edit_reruns_what_it_must_and_no_more(_twice, twice):
    assert _twice.output == ["train", "evaluate"]
    assert twice.repro() == []
    assert twice.runs()[1].info.run_name == "learning_rate=1e-05"
    assert "train.learning_rate" in twice.run("dvc params diff")
    assert "test.log_loss" in twice.run("dvc metrics diff")
    assert "WARNING" not in twice.run("dvc plots diff -o ../plots")
    assert "confusion_test" in (twice / "../plots/index.html").read_text()

    with (twice / "stages/evaluate.py").open("a") as code:
        code.write("# edited\n")
    assert twice.repro() == ["evaluate"]
    assert twice.repro({"train.learning_rate": 0.02}) == ["evaluate"]  # train is in the run cache
    assert len(twice.runs()) == 2


def test_a_bad_parameter_and_bad_data_each_stop_with_a_message(trained):
    trained.edit({"train.learning_rat": 0.1})
    assert 'Did you mean "train.learning_rate"' in trained.run("dvc repro", ok=False)
    trained.run("git checkout params.yaml")
    trained.edit({"validate.columns": {"cost (€)": {"max": 90}}})
    output = trained.run("dvc repro", ok=False)
    assert "cost (€)" in output and "reports/data.html" in output
    assert (trained / "reports/data.html").exists()
    assert len(trained.runs()) == 1


def test_queued_experiments_side_by_side_on_a_new_project_give_whole_runs(fresh, tmp_path):
    fresh.foldwise("expect")
    fresh.run("dvc exp run --queue -S 'train.seed=1,2' && dvc exp run --run-all --jobs 2")
    runs, client = fresh.runs(), fresh.client()
    assert sorted(run.data.params["train.seed"] for run in runs) == ["1", "2"]
    for run in runs:
        assert run.info.status == "FINISHED"
        page = client.download_artifacts(run.info.run_id, "data.html", str(tmp_path))
        assert "kept.json" in Path(page).read_text("utf-8")
        assert "test/log_loss" in run.data.metrics
    with closing(sqlite3.connect(fresh / "mlflow.db")) as database:
        assert database.execute("PRAGMA integrity_check").fetchone() == ("ok",)


def test_a_moved_project_keeps_its_runs_and_leaves_the_old_place_alone(trained, outside):
    trained.foldwise("promote")
    moved = type(outside)(trained.folder.rename(outside / "renamed? 100%25"))
    moved.repro({"train.learning_rate": 1e-3})
    assert "Wrote 400 rows" in moved.foldwise(
        "predict data/raw/customers.csv --model champion -o out.csv"
    )
    for run in moved.runs():
        assert moved.client().list_artifacts(run.info.run_id)
    assert len(moved.runs()) == 2
    assert list(outside.folder.iterdir()) == [moved.folder]


def test_other_data_can_be_a_regression_with_its_own_test_file(trained, outside):
    customers(300, seed=1).to_csv(outside / "customers.csv", index=False)
    (outside / "held").mkdir()
    customers(50, seed=2).to_csv(outside / "held/customers.csv", index=False)
    trained.edit({"data.drop": ["shop"], "train.refit": True})
    output = trained.foldwise(
        "use --data ../customers.csv --test ../held/customers.csv --target 'cost (€)'"
    )
    assert "data.drop: [shop] -> []" in output
    output = trained.foldwise("use --group shop --time null --drop since a.b")
    assert output.splitlines()[:3] == [
        "split.group: auto -> shop",
        "split.time: auto -> null",
        "data.drop: [] -> [since, a.b]",
    ]
    assert "50 test rows, as given" in trained.run("dvc repro")
    assert set(trained.metrics["test"]) == {"rmse", "mae", "r2"}
    assert (trained / "reports/plots/images/residuals_test.png").exists()
    artifacts = trained.client().list_artifacts(trained.runs()[-1].info.run_id)
    assert "scored_model" in [artifact.path for artifact in artifacts]
    output = trained.foldwise("predict ../held/customers.csv --interval 0.9")
    assert output.startswith("prediction,prediction_low,prediction_high\n")
    assert json.loads((trained / "data/train/training.json").read_text())["written"][
        "model.hidden"
    ] == [16]
