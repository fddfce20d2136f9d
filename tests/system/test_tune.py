import os
import re
import signal

import pytest

SPACE = {
    "tune.model": {},
    "tune.train": {"learning_rate": {"low": 1e-6, "high": 0.05, "log": True}},
}


def trials(project):
    return [run for run in project.runs() if "mlflow.parentRunId" in run.data.tags]


def numbers(project):
    return sorted(int(re.search(r"\d+", run.info.run_name)[0]) for run in trials(project))


def logged(project, text):
    return lambda: (project / "../log").exists() and text in (project / "../log").read_text()


def test_an_interrupted_search_resumes_and_its_best_trial_is_reproduced(twice):
    twice.edit(SPACE)
    start = twice.metrics["cv"]["log_loss"]
    with twice.background("foldwise tune --trials 7 > ../log"):
        twice.wait_for(logged(twice, "trial 3"))
    output = twice.run("foldwise tune --trials 7 --apply")
    assert "Going on with a search" in output
    assert "the start" in output and "best of 6" in output
    assert numbers(twice) == list(range(1, 8))
    assert {run.info.status for run in twice.runs()} == {"FINISHED"}
    assert not [name for run in trials(twice) for name in run.data.metrics if "test" in name]

    losses = [run.data.metrics["cv/log_loss"] for run in trials(twice) if run.data.metrics]
    assert start in losses
    assert "# about 0.003 suits adam" in (twice / "params.yaml").read_text()
    assert twice.repro() == ["train", "evaluate"]
    assert twice.metrics["cv"]["log_loss"] == min(losses)
    assert "the best of 7 trials on the same rows" in (twice / "reports/report.html").read_text()


def test_a_search_outlives_a_dask_worker_killed_mid_trial(trained, outside):
    distributed = pytest.importorskip("distributed")
    trained.edit(SPACE | {"train.epochs": 300, "train.patience": None})
    port = outside.free_port()
    address, local = (
        f"tcp://127.0.0.1:{port}",
        "--host 127.0.0.1 --no-dashboard --dashboard-address 127.0.0.1:0",
    )
    worker = f"dask worker {address} {local} --nthreads 1 --no-nanny"
    with (
        outside.background(f"dask scheduler {local} --port {port}"),
        outside.background(f"{worker} --name doomed") as doomed,
        outside.background(f"{worker} --name spared"),
        distributed.Client(address, timeout=60) as cluster,
    ):
        cluster.wait_for_workers(2, timeout=60)
        with trained.background(
            f"foldwise tune --trials 6 --scheduler {address} > ../log"
        ) as search:
            trained.wait_for(
                lambda: all(
                    any("_checked" in key for key in keys) for keys in cluster.processing().values()
                )
            )
            os.kill(doomed.pid, signal.SIGKILL)
            assert search.wait(200) == 0
    assert numbers(trained) == [1, 2, 3, 4, 5, 6]
    assert {run.info.status for run in trials(trained)} == {"FINISHED"}
