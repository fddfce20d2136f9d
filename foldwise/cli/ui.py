"""The command that opens MLflow's UI."""

import os
import socket
import subprocess
import sys
import time
import webbrowser
from contextlib import suppress

import requests

from foldwise import paths
from foldwise.errors import UserError
from foldwise.tracking.history import History
from foldwise.tracking.runs import VIEW_ADDRESS
from foldwise.tracking.store import address_of, open_store

LOOPBACK = "127.0.0.1"
# MLflow's defaults start sixteen processes.
LEAN = {"MLFLOW_WORKERS": "1", "MLFLOW_SERVER_ENABLE_JOB_EXECUTION": "false"}


def ui(experiment: str | None, port: int, browser: bool) -> None:
    with open_store(paths.require_runs()) as store:
        found = History.of(store, experiment).experiment
    view = VIEW_ADDRESS.format(found.experiment_id) if found else "/#/experiments"
    if store.server and store.server.startswith("http"):
        _show(store.server.rstrip("/") + view, browser)
        return

    _require_free(port)
    address = store.server or address_of(store.home / paths.DATABASE)
    command = [sys.executable, "-m", "mlflow", "ui", "--backend-store-uri", address]
    command += ["--host", LOOPBACK, "--port", str(port)]
    log = store.home / paths.ARTIFACTS / "ui.log"
    log.parent.mkdir(exist_ok=True)
    with log.open("w") as file:
        server = subprocess.Popen(command, env=os.environ | LEAN, stdout=file, stderr=file)
    try:
        while not _answers(port):
            if server.poll() is not None:
                raise UserError(f"MLflow's server did not start. Its reason is in {log}.")
            time.sleep(0.1)
        _show(f"http://{LOOPBACK}:{port}{view}", browser)
        print("Press Ctrl-C to stop.", flush=True)
        with suppress(KeyboardInterrupt):
            server.wait()
    finally:
        server.terminate()
        server.wait()


def _show(address: str, browser: bool) -> None:
    print(f"The runs are at {address}", flush=True)
    if browser:
        webbrowser.open(address)


def _require_free(port: int) -> None:
    try:
        socket.create_server((LOOPBACK, port)).close()
    except (OSError, OverflowError):
        raise UserError(f"Port {port} is taken or not allowed. Give another --port.") from None


def _answers(port: int) -> bool:
    with suppress(requests.RequestException):
        return requests.get(f"http://{LOOPBACK}:{port}/health", timeout=5, proxies={"http": ""}).ok
    return False
