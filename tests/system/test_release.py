"""Pins, `foldwise upgrade`, and users' own files in a real project."""

import io
import json
import re
import shutil
import subprocess
from pathlib import Path

import pandas as pd
import pytest
from samples import QUICK, customers

import foldwise

ROOT = Path(__file__).parents[2]
FIRST_RELEASE = "2997b51"
STAGES = ["ingest", "validate", "split", "augment", "encode", "train", "evaluate"]


def predictions(project, model="latest"):
    output = project.foldwise(f"predict data/raw/customers.csv --model '{model}'", errors=False)
    return pd.read_csv(io.StringIO(output))


def test_a_project_holds_no_library_and_refuses_other_versions_until_it_is_upgraded(trained):
    assert not (trained / "foldwise").exists()
    assert trained.run("foldwise --version").strip() == f"foldwise {foldwise.__version__}"
    assert "already" in trained.run("foldwise upgrade")
    pins = (trained / "requirements.txt").read_text()
    (trained / "requirements.txt").write_text(re.sub("tensorflow==.*", "tensorflow==2.0", pins))
    assert "but the project has 2.0" in trained.run("dvc repro", ok=False)
    (trained / "requirements.txt").write_text(re.sub(r"code \w+", "code 0", pins) + "holidays\n")
    assert "foldwise upgrade" in trained.run("dvc repro", ok=False)

    (trained / "stages/split.py").write_text(
        edited := (trained / "stages/split.py").read_text() + "#"
    )
    assert "code 0 -> " in trained.run("foldwise upgrade")
    assert (trained / "requirements.txt").read_text() == pins + "holidays\n"
    assert (trained / "stages/split.py").read_text() == edited
    assert set(json.loads(trained.run("dvc status --json"))) >= set(STAGES)

    (trained / "requirements.txt").write_text(pins.replace(f"# {foldwise.__version__}", "# 99.0"))
    assert "newer than the installed" in trained.run("foldwise upgrade", ok=False)
    assert "git pull" in type(trained)(ROOT).run("foldwise upgrade", ok=False)


def test_a_project_made_by_the_first_release_is_upgraded_whole(outside):
    archive = subprocess.run(["git", "archive", FIRST_RELEASE], cwd=ROOT, capture_output=True)
    if archive.returncode:
        pytest.skip("this clone lacks the first release's commit")
    (outside / "old").mkdir()
    subprocess.run(["tar", "-x"], input=archive.stdout, cwd=outside / "old", check=True)
    customers().to_csv(outside / "customers.csv", index=False)
    outside.run("cd old && python -m foldwise init ../made --data ../customers.csv --target income")
    project = type(outside)(outside / "made")
    project.repro(QUICK | {"train.epochs": 20})
    project.run("python -m foldwise promote")  # in the project, that is its own copy
    project.repro({"train.learning_rate": 1e-5})
    project.run("git add --all && git commit -m Run")
    old = "python -m foldwise predict data/raw/customers.csv --model {} 2>/dev/null"
    before = {
        m: pd.read_csv(io.StringIO(project.run(old.format(m)))) for m in ("champion", "latest")
    }
    params, metrics = (project / "params.yaml").read_bytes(), project.metrics
    assert "foldwise upgrade" in project.run("foldwise tune", ok=False)

    edited = project.copy(outside / "edited")
    for name in ("foldwise/errors.py", "stages/train.py"):
        (edited / name).write_text((edited / name).read_text() + "# mine\n")
    (edited / "requirements.txt").write_text("seaborn\nnumpy>=1\n")
    assert "set_aside/0.1.0/foldwise" in edited.run("foldwise upgrade")
    for name in ("foldwise/errors.py", "stages/train.py"):
        assert (edited / "set_aside/0.1.0" / name).read_text().endswith("# mine\n")
    assert not (edited / "set_aside/0.1.0/dvc.yaml").exists()
    assert (edited / "requirements.txt").read_text().endswith("\nseaborn\n")

    project.run("cd data/raw && foldwise upgrade")
    assert not (project / "foldwise").exists() and not (project / "set_aside").exists()
    assert (project / "params.yaml").read_bytes() == params
    for model, expected in before.items():
        pd.testing.assert_frame_equal(predictions(project, model), expected, atol=1e-5)
    assert project.repro() == STAGES
    loss = metrics["test"]["log_loss"]  # of a network that has all but stood still, in both
    assert project.metrics["test"]["log_loss"] == pytest.approx(loss, abs=0.03)
    assert '"start" is better than' in project.foldwise("compare champion latest")
    assert len(project.runs()) == 3 and "??" not in project.run("git status --short")
    served = (  # with the new library imported first, and with the model's own copy of the old
        "import {}mlflow, pandas; rows = pandas.read_csv('data/raw/customers.csv', dtype=str, "
        "keep_default_na=False); model = mlflow.pyfunc.load_model('models:/customers@champion'); "
        "model.predict(rows).to_csv('../served.csv', index=False)"
    )
    for first in ("foldwise, ", ""):
        project.run(f'python -c "{served.format(first)}"')
        found = pd.read_csv(outside / "served.csv")
        pd.testing.assert_frame_equal(found, before["champion"], atol=1e-5)


def test_editing_ones_own_files_reruns_the_right_stages_and_no_stored_model(trained):
    derive = "def add(rows): return rows.assign(twice=rows['cost (€)'] * {})"
    build = (
        "from keras import Sequential, layers\n"
        "def build(shape, outputs): return Sequential([layers.Dense({}), layers.Dense(outputs)])"
    )
    (trained / "own.py").write_text(derive.format(2), "utf-8")
    trained.edit({"data.derive": "own.py:add"})
    assert "Put it in features/" in trained.run("dvc repro", ok=False)
    (trained / "own.py").rename(trained / "features/own.py")
    (trained / "networks/net.py").write_text(build.format(4))
    own = {"data.derive": "features/own.py:add", "model.networks": ["networks/net.py:build"]}
    assert trained.repro(own) == STAGES
    trained.foldwise("promote")
    before = predictions(trained)

    (trained / "networks/net.py").write_text(build.format(8))
    assert list(json.loads(trained.run("dvc status --json"))) == ["train"]
    (trained / "features/own.py").write_text(derive.format(-1), "utf-8")
    assert trained.run("dvc status").startswith("ingest:")
    pd.testing.assert_frame_equal(predictions(trained, "champion"), before)
    ranking = trained.foldwise("compare")
    assert "code.networks-net.py" in ranking and "not paired" not in ranking


def test_python_gives_the_stages_metrics_and_any_folder_of_the_project_will_do(
    trained, monkeypatch
):
    monkeypatch.chdir(trained.folder)
    assert foldwise.fit("data/raw/customers.csv", params="params.yaml").metrics == trained.metrics
    monkeypatch.chdir(trained / "data/raw")
    assert foldwise.load().schema == foldwise.load("start").schema

    inside = type(trained)(trained / "data/raw")
    assert "start" in inside.run("foldwise promote && foldwise compare && foldwise expect")
    inside.run("foldwise predict customers.csv -o out.csv && foldwise export out --model champion")
    assert (inside / "out.csv").exists() and (inside / "out/MLmodel").exists()
    assert "data/raw/pima.csv" in inside.foldwise("use --data pima.csv --target Outcome")
    assert not {"mlflow.db", "params.yaml", "expectations"} & {
        path.name for path in Path().iterdir()
    }


def test_only_train_imports_tensorflow(trained, outside):
    (outside / "tensorflow.py").write_text("raise SystemExit('TensorFlow was imported')")
    trained.env["PYTHONPATH"] = str(outside.folder)
    trained.run("dvc repro --force --single-item evaluate && foldwise export ../exported")
    trained.run("foldwise predict data/raw/customers.csv --model start")
    shutil.rmtree(trained / "data/checkpoints")  # with its fits kept, train does without it too
    assert "TensorFlow was imported" in trained.run(
        "dvc repro --force --single-item train", ok=False
    )
