"""The served model and `foldwise predict`, beside a plain Keras model of as many weights.

python -m benchmarks.serving
"""

import os
import signal
import socket
import subprocess
import tempfile
import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from pathlib import Path

import numpy as np
import pandas as pd
import requests

import foldwise
from benchmarks.harness import ON_PATH, command, heading, machine, row, timed
from benchmarks.synthetic import write_table
from benchmarks.timing import new_project
from foldwise.environment import library_settings

LOAD_REQUESTS, CLIENTS = 10_000, 8


@contextmanager
def served(model: Path) -> Iterator[str]:
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    words = [
        "mlflow",
        "models",
        "serve",
        "-m",
        model,
        "--env-manager",
        "local",
        "--port",
        str(port),
    ]
    quiet = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
    server = subprocess.Popen(words, env=os.environ | ON_PATH, start_new_session=True, **quiet)
    try:
        for _ in range(600):
            with suppress(requests.ConnectionError):
                requests.get(f"http://127.0.0.1:{port}/ping", timeout=60)
                break
            time.sleep(0.1)
        yield f"http://127.0.0.1:{port}/invocations"
    finally:
        os.killpg(server.pid, signal.SIGKILL)


def latencies(address: str, body: dict, count: int) -> list[float]:
    """Milliseconds for each request; NaN for one that failed."""
    times = []
    with requests.Session() as session:
        session.trust_env = False
        for _ in range(count):
            with timed() as watch:
                answer = session.post(address, json=body, timeout=60)
            times.append(1000 * watch.seconds if answer.ok else np.nan)
    return times


def plain_keras(inputs: int, weights: int):
    import keras

    width = round(np.sqrt(weights + inputs**2 / 4) - inputs / 2)
    hidden = [keras.layers.Dense(width, "relu") for _ in range(2)]
    return keras.Sequential([keras.Input([inputs]), *hidden, keras.layers.Dense(1, "sigmoid")])


def main(scratch: Path) -> None:
    with library_settings():
        import mlflow.keras

    project = new_project(scratch, rows=5000)
    command(project, "dvc", "repro")
    command(project, "foldwise", "export", scratch / "ours")
    model = foldwise.load(project)
    rows = pd.read_csv(write_table(scratch / "million.csv", 1_000_000, seed=1))
    x = model.inputs(rows).matrix()
    plain = plain_keras(x.shape[1], model.ensemble.count_params())
    signature = mlflow.models.infer_signature(x[:1])
    mlflow.keras.save_model(
        plain, str(scratch / "plain"), signature=signature, pip_requirements=["keras"]
    )

    record = {"dataframe_records": rows[:1].drop(columns="y").to_dict("records")}
    heading("One row, served", "Weights", "Median ms", "99th percentile ms")
    with served(scratch / "plain") as address:
        times = latencies(address, {"inputs": x[:1].tolist()}, 520)[20:]
        row("mlflow.keras, encoded row", plain.count_params(), *np.percentile(times, [50, 99]))
    with served(scratch / "ours") as address, ThreadPoolExecutor(CLIENTS) as pool:
        times = latencies(address, record, 520)[20:]
        row("foldwise, raw row", model.ensemble.count_params(), *np.percentile(times, [50, 99]))
        each = LOAD_REQUESTS // CLIENTS
        with timed() as watch:
            load = np.ravel(
                list(pool.map(lambda _: latencies(address, record, each), range(CLIENTS)))
            )
    errors = np.isnan(load).sum()
    print(f"\n{len(load):,} requests, {CLIENTS} clients: {errors} errors, {watch.seconds:.0f} s")

    heading("A million rows, in Python", "Rows a second")
    for name, predict, count in (
        ("foldwise `predict_proba`, raw rows", lambda: model.predict_proba(rows), len(x)),
        ("`keras.predict`, encoded rows", lambda: plain.predict(x, verbose=0), len(x)),
        ("The same with batch_size=4096", lambda: plain.predict(x, 4096, verbose=0), len(x)),
    ):
        with timed() as watch:
            predict()
        row(name, f"{count / watch.seconds:,.0f}")

    heading("`foldwise predict`, CSV to CSV", "Seconds", "Peak GiB")
    files = {
        "100,000": write_table(scratch / "few.csv", 100_000),
        "1,000,000": scratch / "million.csv",
    }
    for count, file in files.items():
        row(f"{count} rows", *command(project, "foldwise", "predict", file, "-o", "out.csv"))


if __name__ == "__main__":
    print(machine())
    with tempfile.TemporaryDirectory() as folder:
        main(Path(folder))
