import os
import shutil
import signal
import subprocess
from contextlib import suppress

import psutil
import pytest

STAGES = ("ingest", "validate", "split", "augment", "encode", "train")
LONG = {"train.epochs": 10**6, "train.patience": None}


def test_killing_each_stage_as_it_writes_ends_in_the_undisturbed_result(fresh, _trained):
    for written in (*(f"data/{stage}" for stage in STAGES), "reports/plots"):
        with fresh.background("dvc repro") as dvc:
            fresh.wait_for((fresh / written).exists)
            while dvc.poll() is None:
                with suppress(psutil.Error):
                    for child in psutil.Process(dvc.pid).children(recursive=True):
                        if "stages." in " ".join(child.cmdline()):
                            child.kill()
            assert dvc.returncode
    fresh.repro()
    assert (fresh / "dvc.lock").read_text() == (_trained / "dvc.lock").read_text()
    runs = fresh.runs()
    assert "RUNNING" not in [run.info.status for run in runs]
    assert [run.info.status for run in runs if "test/f1" in run.data.metrics] == ["FINISHED"]


def test_a_long_training_is_marked_as_killed_and_resumes(trained):
    trained.edit(LONG)
    with trained.background("dvc repro"):
        trained.wait_for(lambda: list(trained.folder.glob("data/checkpoints/[!.]*.unfinished.npz")))
    with trained.background("dvc repro > ../log 2>&1") as process:
        trained.wait_for(
            lambda: (trained / "../log").exists() and "Resuming" in (trained / "../log").read_text()
        )
        os.killpg(process.pid, signal.SIGINT)
        process.wait(30)
    assert [run.info.status for run in trained.runs()] == ["FINISHED", "KILLED", "KILLED"]
    assert "Traceback" not in (trained / "../log").read_text()


def test_a_diverged_training_fails_its_run_and_spares_the_earlier_model(trained):
    trained.edit({"train.learning_rate": 1e30})
    assert "Lower train.learning_rate" in trained.run("dvc repro", ok=False)
    assert [run.info.status for run in trained.runs()] == ["FINISHED", "FAILED"]
    assert "no trained model" in trained.foldwise("predict data/raw/customers.csv", 1)
    assert "Wrote 400" in trained.foldwise(
        "predict data/raw/customers.csv --model start -o out.csv"
    )


def test_damaged_programs_are_compiled_anew_in_an_ascii_locale_too(trained, _twice):
    for program in (programs := list(trained.folder.glob("data/compiled/*/*.pb"))):
        program.write_bytes(program.read_bytes()[:999])
    trained.env |= {"LC_ALL": "C", "PYTHONUTF8": "0", "PYTHONCOERCECLOCALE": "0"}
    trained.repro({"train.learning_rate": 1e-5})
    assert programs and trained.metrics == _twice.metrics
    (trained / "new.csv").write_text("id,shop\n1,s1\n")
    assert "cost (\\u20ac)" in trained.run("foldwise predict new.csv", ok=False)


def test_a_full_disk_spoils_nothing(trained, _twice, outside):
    disk = outside / "disk"
    disk.mkdir()
    if subprocess.run(["mount", "-t", "tmpfs", "-o", "size=60m", "tmpfs", disk]).returncode:
        pytest.skip("this user may not mount a small disk")
    try:
        project = trained.copy(disk / "project")
        project.edit({"train.learning_rate": 1e-5})
        shutil.rmtree(project / "data/compiled")
        for room in (60_000, 1_500_000):  # each runs out at another point
            free = os.statvfs(disk)
            (disk / "filler").write_bytes(bytes(free.f_bavail * free.f_frsize - room))
            project.run("dvc repro", ok=False)
            (disk / "filler").unlink()
        project.repro()
        assert project.metrics == _twice.metrics
        project.foldwise("compare start latest")
        assert "RUNNING" not in [run.info.status for run in project.runs()]
    finally:
        subprocess.run(["umount", "--lazy", disk], check=True)
