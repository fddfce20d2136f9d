"""Half a year of docs/production.md. Each step ends by asking every interface who answers."""

import io
import os
import shutil
import subprocess
import tempfile
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import requests
from samples import QUICK

import foldwise

ADDRESS = "models:/churn@champion"
LOOPBACK = "--host 127.0.0.1 --port {port}"
MONTHS = ("jan", "feb", "mar", "apr", "may", "jun")
GOOD, POOR = ({"train.learning_rate": rate} for rate in (0.02, 1e-5))


def month(number):
    """From April on there is a column `calls`, which matters."""
    rng = np.random.default_rng(number)
    spend, calls, plan = rng.normal(50, 20, 300), rng.poisson(2, 300), rng.choice(["a", "b"], 300)
    risk = (spend - 50) / 12 + 2 * (calls - 2) + 3 * (plan == "b") - 1.5 + rng.logistic(size=300)
    rows = {"month": number + 1, "spend": spend.round(2), "plan": plan, "calls": calls}
    return pd.DataFrame(rows | {"left": np.where(risk > 0, "yes", "no")})


PROBE = month(99)[:20].assign(month=2)


class Team:
    def __init__(self, outside):
        self.outside = outside
        for number, name in enumerate(MONTHS):
            rows = month(number).drop(columns=["calls"] * (number < 3))
            if name == "jun":  # the world has changed
                rows["spend"], rows["calls"] = 100 - rows["spend"], 4 - rows["calls"].clip(0, 4)
            rows.to_csv(outside / f"{name}.csv", index=False)
        PROBE.to_csv(outside / "probe.csv", index=False)
        outside.foldwise("init shop --data jan.csv --target left --name churn --drop plan month")
        self.project = self.at("shop")
        self.project.edit(QUICK | {"train.epochs": 20})

    def at(self, folder):
        project = type(self.outside)(self.outside / folder)
        project.env = self.outside.env
        return project

    def trained(self, changes):
        """What the new model says of the probe."""
        self.project.repro(changes)
        return foldwise.load(self.project.folder).predict_proba(PROBE)["yes"].to_numpy()

    def champion_says(self, expected, project=None):
        project = project or self.project
        printed = project.foldwise("predict ../probe.csv --model champion", errors=False)
        found = [pd.read_csv(io.StringIO(printed))]
        with project.entered():
            found.append(foldwise.load("champion").answers(PROBE))
        serve = f"mlflow models serve -m {ADDRESS} --env-manager local {LOOPBACK}"
        with project.serving(serve) as address:
            body = {"data": PROBE.to_csv(index=False), "headers": {"Content-Type": "text/csv"}}
            answer = requests.post(f"{address}/invocations", timeout=60, **body)
        for table in (*found, pd.DataFrame(answer.json()["predictions"])):
            np.testing.assert_allclose(table["probability_yes"], expected, atol=1e-6)

    def half_a_year(self):
        """Gives what the champion at its end says, and a second clone."""
        project, run = self.project, self.project.foldwise
        first = self.trained(GOOD)
        assert f"now the champion: {ADDRESS}" in run("promote")
        self.champion_says(first)

        assert "Nothing has drifted.\nThe champion holds" in run("watch ../feb.csv")
        run("use --data ../jan.csv --data ../feb.csv --target left")
        better = self.trained({"data.drop": ["month"]})
        verdict = run("promote")
        assert "is better than the champion" in verdict and 'new to "start"' in verdict
        assert ADDRESS in verdict and not np.allclose(first, better, atol=0.01)
        self.champion_says(better)

        self.trained(POOR)
        assert "The champion stays" in run("promote", 1)
        assert "300 rows of ../mar.csv, all new" in run("promote --on ../mar.csv", 1)
        self.champion_says(better)

        run("use --data ../apr.csv --target left")
        wider = self.trained(GOOD)
        assert "not paired" not in run("compare")
        assert "is better than the champion" in run("promote --on ../may.csv")
        self.champion_says(wider)

        alarm = run("watch ../jun.csv", 3)
        assert "The champion has got worse" in alarm and '"month"' not in alarm
        run("promote previous --force")
        self.champion_says(better)

        project.run('dvc remote add -d shelf "$PWD/../shelf" && git add --all && dvc push')
        project.run("git commit -m June && git clone . ../clone && cd ../clone && dvc pull")
        np.testing.assert_allclose(self.at_latest(clone := self.at("clone")), wider, atol=1e-6)
        return better, wider, clone

    @staticmethod
    def at_latest(project):
        printed = project.foldwise("predict ../probe.csv")
        assert "before a change" not in printed
        return pd.read_csv(io.StringIO(printed), nrows=len(PROBE))["probability_yes"]


def test_half_a_year_in_the_projects_own_store(outside):
    team = Team(outside)
    _, wider, clone = team.half_a_year()
    assert "MLFLOW_TRACKING_URI" in clone.foldwise("predict ../probe.csv --model champion", 1)
    assert clone.repro() == []
    clone.foldwise("promote")
    clone.run("dvc repro --force --single-item evaluate")
    team.champion_says(wider, clone)
    [run] = clone.runs()
    assert run.data.metrics["test/log_loss"] == team.project.metrics["test"]["log_loss"]
    assert [model.name for model in team.project.client().search_registered_models()] == ["churn"]


@contextmanager
def postgresql(port):
    """Yields its address. It refuses to run as root, and Debian keeps it off the PATH."""
    places = [os.environ["PATH"], *map(str, Path("/usr/lib/postgresql").glob("*/bin"))]
    if not (initdb := shutil.which("initdb", path=os.pathsep.join(places))):
        pytest.skip("PostgreSQL is not installed")
    user = "nobody" if os.geteuid() == 0 else None
    with tempfile.TemporaryDirectory() as folder:
        if user:
            shutil.chown(folder, user)

        def run(program, *arguments):
            command = [Path(initdb).with_name(program), "-D", folder, *arguments]
            subprocess.run(command, user=user, cwd=folder, check=True)

        run("initdb", "--username", "team", "--auth", "trust", "--encoding", "UTF8", "--no-sync")
        run("pg_ctl", "start", "--log", "log", "-o", f"-h 127.0.0.1 -p {port} -k '' -F")
        try:
            yield f"postgresql+psycopg2://team@127.0.0.1:{port}/postgres"
        finally:
            run("pg_ctl", "stop", "--mode", "immediate")


def test_half_a_year_on_a_teams_server_with_two_trainings_at_once(outside):
    server = "env MLFLOW_SERVER_ENABLE_JOB_EXECUTION=false mlflow server --workers 1"
    with (
        postgresql(outside.free_port()) as database,
        outside.serving(f"{server} --backend-store-uri {database} {LOOPBACK}") as address,
    ):
        outside.env["MLFLOW_TRACKING_URI"] = address
        team = Team(outside)
        better, _, clone = team.half_a_year()
        team.champion_says(better, clone)

        with ThreadPoolExecutor() as pool:
            both = (team.project, clone)
            list(pool.map(lambda project, seed: project.repro({"train.seed": seed}), both, (1, 2)))
        runs = [run for run in clone.runs(address) if "cv/log_loss" in run.data.metrics]
        assert [run.info.status for run in runs] == ["FINISHED"] * 6
        for seed, project in enumerate(both, 1):
            [run] = [run for run in runs if run.data.params["train.seed"] == str(seed)]
            loss = project.metrics["test"]["log_loss"]
            assert run.data.metrics["test/log_loss"] == pytest.approx(loss)
        assert not list(outside.folder.glob("*/mlflow.db"))

        with clone.entered():
            wide = month(0).join(pd.DataFrame(0, range(300), [f"{n:040}" for n in range(300)]))
            dropping = QUICK | {"data.drop": list(wide)[5:]}
            assert clone.client(address).get_run(foldwise.fit(wide, "left", dropping).log("wide"))
    clone.edit({"train.seed": 3})
    output = clone.run("dvc repro", ok=False)
    assert "does not answer" in output and "Training" not in output
