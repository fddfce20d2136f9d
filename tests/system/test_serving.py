import json
import os
import shutil
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import requests
from samples import customers

import foldwise

ROOT = Path(__file__).parents[2]
YES = "probability_>50K"
installing = pytest.mark.skipif(
    not os.environ.get("FOLDWISE_INSTALL_TESTS"),
    reason="needs the package index: set FOLDWISE_INSTALL_TESTS",
)
UV = os.environ.get("UV") or shutil.which("uv")  # `uv run` sets it
PYFUNC = """
import sys, mlflow, pandas
rows = pandas.read_parquet(sys.argv[2])
mlflow.pyfunc.load_model(sys.argv[1]).predict(rows).to_parquet("answers.parquet")
"""


@pytest.fixture
def awkward(trained):
    """The test rows, then rows with what training never had."""
    test = np.load(trained / "data/split/places.npz")["folds"] == -1
    odd = customers(4, seed=5).assign(**{"cost (€)": [np.nan, 1e39, -5, 7], "shop": "unseen"})
    rows = pd.concat([customers()[test], odd], ignore_index=True).replace("", None)
    assert {"None", "NA", "001", "01"} < set(rows["<b>plan"])
    return rows.assign(
        since=rows["since"].astype(str), **{"x/y": rows["x/y"].map({"true": True, "false": False})}
    )


def test_every_way_to_predict_gives_the_same_probabilities(trained, awkward):
    expected = foldwise.load(trained.folder).predict_proba(awkward)[">50K"].to_numpy()
    given = np.where(awkward["income"] == ">50K", expected, 1 - expected)[:-4]
    assert -np.log(given).mean() == pytest.approx(trained.metrics["test"]["log_loss"], abs=1e-6)

    awkward.to_csv(trained / "rows.csv", index=False)
    awkward.to_parquet(trained / "rows.parquet")
    trained.run("foldwise predict rows.csv -o out.csv && foldwise promote")
    trained.run(f"python -c '{PYFUNC}' models:/customers@champion rows.parquet")
    found = [pd.read_csv(trained / "out.csv"), pd.read_parquet(trained / "answers.parquet")]

    records = json.loads(awkward.to_json(orient="records"))
    serve = "mlflow models serve -m models:/customers@champion --env-manager local --port {port}"
    with trained.serving(serve) as address:

        def post(**body):
            return requests.post(f"{address}/invocations", timeout=60, **body)

        answers = [
            post(json={"dataframe_records": records}),
            post(
                json={"dataframe_split": json.loads(awkward.to_json(orient="split", index=False))}
            ),
            post(json={"instances": records}),
            post(data=awkward.to_csv(index=False).encode(), headers={"Content-Type": "text/csv"}),
        ]
        found += [pd.DataFrame(answer.json()["predictions"]) for answer in answers]
        lacking = {name: value for name, value in records[0].items() if name != "shop"}
        for row, column in ((lacking, "shop"), (records[0] | {"a.b": "many"}, "a.b")):
            refusal = post(json={"dataframe_records": [row]})
            assert refusal.status_code == 400
            assert column in refusal.json()["message"]
    for table in found:
        np.testing.assert_allclose(table[YES], expected, atol=1e-5)


@installing
def test_an_exported_model_needs_only_its_own_requirements(trained, outside, awkward):
    expected = foldwise.load(trained.folder).predict_proba(awkward)[">50K"]
    trained.run("foldwise export ../exported --onnx")
    shutil.rmtree(trained.folder)
    requirements = (outside / "exported/requirements.txt").read_text()
    assert not [
        name for name in ("foldwise", "dvc", "great", "tensorflow", "keras") if name in requirements
    ]
    assert (outside / "exported/network.onnx").exists()
    awkward.to_parquet(outside / "rows.parquet")
    outside.run(
        f"{UV} venv -p {sys.executable} env && {UV} pip install -p env -r exported/requirements.txt"
    )
    outside.run(f"env/bin/python -c '{PYFUNC}' exported rows.parquet")
    np.testing.assert_allclose(
        pd.read_parquet(outside / "answers.parquet")[YES], expected, atol=1e-5
    )


@installing
@pytest.mark.parametrize("source", ["dist/*.whl", f"git+{ROOT.as_uri()}"], ids=["wheel", "git"])
def test_an_installed_foldwise_makes_a_project_that_runs(outside, source):
    outside.run(f"{UV} build --wheel --out-dir dist {ROOT}")
    outside.run(f"{UV} venv -p {sys.executable} env && {UV} pip install -p env {source}")
    outside.env["PATH"] = f"{outside / 'env/bin'}{os.pathsep}{os.defpath}"
    outside.run("foldwise init new")
    if source.startswith("git+"):
        assert f"foldwise @ {source}@" in (outside / "new/requirements.txt").read_text()
        return
    assert "Test, 154 rows" in outside.run("cd new && dvc repro && foldwise compare")

    # A colleague's clone is set up with one command, and gets the same result.
    outside.run("cd new && git add --all && git commit -m Run && git clone . ../clone")
    outside.run(f"rm -r env && {UV} venv -p {sys.executable} env")
    outside.run(f"{UV} pip install -p env -r clone/requirements.txt")
    assert "768 rows" in outside.run("cd clone && dvc repro ingest")
    assert "dvc.lock" not in outside.run("cd clone && git status --short")
