"""foldwise ui"""

import os
import signal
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
from foldwise.tracking.store import SERVER, open_store
from foldwise.tracking.view import address_of_view

LOOPBACK = "127.0.0.1"
# MLflow's defaults start sixteen processes.
LEAN = {"MLFLOW_WORKERS": "1", "MLFLOW_SERVER_ENABLE_JOB_EXECUTION": "false"}


def run(experiment: str | None, port: int, browser: bool) -> None:
    with open_store() as client:
        view = address_of_view(History.of(client, experiment).experiment_id)
    if SERVER and SERVER.startswith("http"):
        _show(SERVER.rstrip("/") + view, browser)
        return

    _require_free(port)
    store = SERVER or f"sqlite:///{paths.project_root() / paths.DATABASE}"
    command = [sys.executable, "-m", "mlflow", "ui", "--backend-store-uri", store]
    command += ["--host", LOOPBACK, "--port", str(port)]
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    log = paths.project_root() / paths.ARTIFACTS / "ui.log"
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
        raise UserError(
            f"Port {port} is taken or not allowed. Choose another with --port."
        ) from None


def _answers(port: int) -> bool:
    with suppress(requests.RequestException):
        return requests.get(f"http://{LOOPBACK}:{port}/health", timeout=5, proxies={"http": ""}).ok
    return False
