"""Real projects, driven by the real commands."""

import json
import os
import shutil
import signal
import socket
import subprocess
import time
from contextlib import chdir, closing, contextmanager, suppress
from pathlib import Path
from unittest.mock import patch

import pytest
import requests
from filelock import FileLock
from mlflow import MlflowClient
from samples import QUICK, command, customers

from benchmarks.harness import ON_PATH
from foldwise.params import edit_params
from foldwise.tracking.store import address_of

AUTHOR = {
    f"GIT_{who}_{what}": "test" for who in ("AUTHOR", "COMMITTER") for what in ("NAME", "EMAIL")
}


class Project:
    def __init__(self, folder):
        self.folder = Path(folder)
        unset = ("MLFLOW_TRACKING_URI", "PYTHONDONTWRITEBYTECODE")
        self.env = {k: v for k, v in os.environ.items() if k not in unset} | ON_PATH | AUTHOR

    def __truediv__(self, name):
        return self.folder / name

    def run(self, command, ok=True, stdin=None):
        """Both output streams. `ok` says whether the command must succeed or fail."""
        done = subprocess.run(
            command,
            shell=True,
            cwd=self.folder,
            env=self.env,
            input=stdin,
            text=True,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            timeout=400,
        )
        assert (done.returncode == 0) == ok, done.stdout
        assert "Traceback" not in done.stdout, done.stdout
        return done.stdout

    def foldwise(self, line, status=0, errors=True):
        """The command, in this process, which saves its seconds of imports."""
        with self.entered():
            return command(line, status, errors)

    @contextmanager
    def entered(self):
        with chdir(self.folder), patch.dict(os.environ, self.env, clear=True):
            yield

    @contextmanager
    def background(self, command):
        """The command, with all that it starts, is killed when the block ends."""
        process = subprocess.Popen(
            f"exec {command}", shell=True, cwd=self.folder, env=self.env, start_new_session=True
        )
        try:
            yield process
        finally:
            with suppress(ProcessLookupError):
                os.killpg(process.pid, signal.SIGKILL)
            process.wait()

    @contextmanager
    def serving(self, command):
        """Start `command`, which has a {port} to fill in, and yield its address once it answers."""
        port = self.free_port()
        with self.background(command.format(port=port)) as process:

            def answers():
                assert process.poll() is None
                with suppress(requests.RequestException):
                    return requests.get(f"http://127.0.0.1:{port}/health", timeout=5).ok

            self.wait_for(answers)
            yield f"http://127.0.0.1:{port}"

    def repro(self, changes=None):
        """The stages that ran."""
        self.edit(changes or {})
        lines = self.run("dvc repro").splitlines()
        return [line.split("'")[1] for line in lines if line.startswith("Running stage")]

    def edit(self, changes):
        edit_params(changes, self / "params.yaml")

    def copy(self, folder):
        return Project(shutil.copytree(self.folder, folder, symlinks=True))

    @property
    def metrics(self):
        return json.loads((self / "reports/metrics.json").read_text())

    def client(self, uri=None):
        return MlflowClient(uri or address_of(self / "mlflow.db"))

    def runs(self, uri=None):
        """Oldest first."""
        client = self.client(uri)
        experiments = [experiment.experiment_id for experiment in client.search_experiments()]
        return client.search_runs(experiments, order_by=["start_time ASC"])

    @staticmethod
    def wait_for(condition, seconds=120):
        deadline = time.monotonic() + seconds
        while not condition():
            assert time.monotonic() < deadline, "waited in vain"
            time.sleep(0.02)

    @staticmethod
    def free_port():
        with closing(socket.create_server(("127.0.0.1", 0))) as probe:
            return probe.getsockname()[1]


@pytest.fixture
def outside(tmp_path):
    """A folder that is no project."""
    return Project(tmp_path)


@pytest.fixture(scope="session")
def _once(tmp_path_factory):
    """Makes a project once for all of pytest's workers, and keeps what `make` returns with it."""
    shared = tmp_path_factory.getbasetemp()
    shared = shared.parent if "PYTEST_XDIST_WORKER" in os.environ else shared

    def once(name, make):
        project, output = Project(shared / name / "my project"), shared / name / "output.json"
        with FileLock(shared / f"{name}.lock"):
            if not output.exists():
                project.folder.parent.mkdir()
                output.write_text(json.dumps(make(project)))
        project.output = json.loads(output.read_text())
        return project

    return once


@pytest.fixture(scope="session")
def _fresh(_once):
    def make(project):
        parent = Project(project.folder.parent)
        customers().to_csv(parent / "customers.csv", index=False)
        parent.run("foldwise init 'my project' --data customers.csv --target income")
        project.edit(QUICK | {"train.epochs": 20})
        project.run("git commit -am 'Train briefly'")

    return _once("fresh", make)


@pytest.fixture(scope="session")
def _trained(_once, _fresh):
    def make(project):
        output = _fresh.copy(project.folder).run("dvc repro")
        project.run("git add --all && git commit -m 'First run'")
        return output

    return _once("trained", make)


@pytest.fixture(scope="session")
def _twice(_once, _trained):
    return _once("twice", lambda p: _trained.copy(p.folder).repro({"train.learning_rate": 1e-5}))


@pytest.fixture
def fresh(_fresh, tmp_path):
    """A project that has not run yet."""
    return _fresh.copy(tmp_path / "my project")


@pytest.fixture
def trained(_trained, tmp_path):
    """A project with one run."""
    return _trained.copy(tmp_path / "my project")


@pytest.fixture
def twice(_twice, tmp_path):
    """A project with a second, far worse run."""
    return _twice.copy(tmp_path / "my project")
