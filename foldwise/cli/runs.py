"""The commands about runs: compare, promote and ui."""

import json
import math
import os
import socket
import subprocess
import sys
import time
import webbrowser
from contextlib import suppress
from dataclasses import asdict
from typing import Any

import requests

from foldwise import paths
from foldwise.comparison import COVERS, ONE_FOLD
from foldwise.display import figure, span
from foldwise.errors import UserError
from foldwise.params import as_yaml
from foldwise.tracking.history import CHAMPION, SHORT_ID, History, Run, loss_of
from foldwise.tracking.runs import DIGEST, VIEW_ADDRESS, params_of
from foldwise.tracking.store import open_store

MOST_RANKED = 20
OVERRULE = "The champion stays; --force overrules that."
LOOPBACK = "127.0.0.1"
# MLflow's defaults start sixteen processes.
LEAN = {"MLFLOW_WORKERS": "1", "MLFLOW_SERVER_ENABLE_JOB_EXECUTION": "false"}


def compare(pair: list[str], experiment: str | None, as_json: bool) -> None:
    if len(pair) not in (0, 2):
        raise UserError("Name two runs to compare, or none to rank them all.")
    with open_store(paths.require_runs()) as store:
        history = History.of(store, experiment)
        runs = [history.find(reference) for reference in pair]
        result, lines = _two(history, *runs) if runs else _ranking(history, as_json)
    print(json.dumps(result | {"covers": COVERS}, indent=2) if as_json else "\n".join(lines))


def _two(history: History, a: Run, b: Run) -> tuple[dict[str, Any], list[str]]:
    comparison = history.compare(a, b)
    entries = _entries([a, b])
    sentence = comparison.sentence(*(f'"{run.info.run_name}"' for run in (a, b)))
    result = {"runs": entries, **asdict(comparison), "verdict": comparison.verdict}
    return result, [*_table(entries), "", sentence, COVERS]


def _ranking(history: History, whole: bool) -> tuple[dict[str, Any], list[str]]:
    """Scores on other data cannot be ranked with those on today's, so such runs come last."""
    if not history.runs:
        raise UserError(f'The experiment "{history.name}" has no finished run. Run dvc repro.')
    today = history.runs[0].data.tags[DIGEST]

    def rank(run: Run) -> tuple[bool, str, float]:
        loss, digest = loss_of(run), run.data.tags[DIGEST]
        return digest != today, digest, math.inf if loss is None else loss

    runs = sorted(history.runs, key=rank)[: None if whole else MOST_RANKED]
    entries = _entries(runs)
    for entry, other in zip(entries[1:], runs[1:], strict=True):
        try:
            comparison = history.compare(other, runs[0])
            entry["against_first"] = asdict(comparison) | {"verdict": comparison.verdict}
        except UserError as reason:
            entry["against_first"] = {"verdict": "not paired", "reason": str(reason)}

    lines = [f"{history.name}: ranked by out-of-fold loss, lowest first", "", *_table(entries), ""]
    if hidden := len(history.runs) - len(runs):
        lines.append(f"{hidden:,} more runs are in --json.")
    verdicts = [entry["against_first"] for entry in entries[1:]]
    lines += dict.fromkeys(f"Not paired: {v['reason']}" for v in verdicts if "reason" in v)
    if any(verdict.get("folds") == 1 for verdict in verdicts):
        lines.append(ONE_FOLD)
    lines.append(COVERS if verdicts else "Edit params.yaml and run dvc repro for a second run.")
    return {"experiment": history.name, "runs": entries}, lines


def _entries(runs: list[Run]) -> list[dict[str, Any]]:
    """Each run's scores, and those of its parameters in which the runs differ."""
    params = [params_of(run) | {"data": run.data.tags[DIGEST][:6]} for run in runs]
    keys = dict.fromkeys(key for own in params for key in own)
    differing = [key for key in keys if any(p.get(key) != params[0].get(key) for p in params)]
    return [
        {
            "run_id": run.info.run_id,
            "name": run.info.run_name,
            "cv": {k[3:]: v for k, v in run.data.metrics.items() if k.startswith("cv/")},
            "params": {key: own.get(key) for key in differing},
        }
        for run, own in zip(runs, params, strict=True)
    ]


def _table(entries: list[dict[str, Any]]) -> list[str]:
    scored = {name for entry in entries for name in entry["cv"]}
    metrics = [name for name in ("log_loss", "accuracy", "rmse", "r2") if name in scored]
    ranked = any("against_first" in entry for entry in entries)
    rows = [["run", *metrics, "against the first" * ranked, *entries[0]["params"]]]
    for entry in entries:
        scores = [figure(entry["cv"][name]) if name in entry["cv"] else "-" for name in metrics]
        gap = entry.get("against_first", {})
        interval = f" ({span(gap['low'], gap['high'])})" if "low" in gap else ""
        settings = map(as_yaml, entry["params"].values())
        verdict = gap.get("verdict", "") + interval
        rows.append([entry["run_id"][:SHORT_ID], *scores, verdict, *settings])
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    return ["  ".join(map(str.ljust, row, widths)).rstrip() for row in rows]


def promote(reference: str, experiment: str | None, force: bool) -> None:
    with open_store(paths.require_runs()) as store:
        history = History.of(store, experiment, reference)
        challenger, champion = history.find(reference), history.aliased(CHAMPION)
        name = f'"{challenger.info.run_name}"'
        if champion and champion.info.run_id == challenger.info.run_id:
            print(f"{name} is the champion already.")
            return
        if champion and not force:
            try:
                comparison = history.compare(challenger, champion)
            except UserError as reason:
                raise UserError(f"{reason} {OVERRULE}") from None
            sentence = comparison.sentence(name, "the champion")
            if comparison.verdict != "better":
                raise UserError(f"{sentence} {OVERRULE}")
            print(sentence)
        print(f"{name} is now the champion: {history.register(challenger, CHAMPION)}")


def ui(experiment: str | None, port: int, browser: bool) -> None:
    with open_store(paths.require_runs()) as store:
        view = VIEW_ADDRESS.format(History.of(store, experiment).experiment_id)
    if store.server and store.server.startswith("http"):
        _show(store.server.rstrip("/") + view, browser)
        return

    _require_free(port)
    address = store.server or f"sqlite:///{store.home / paths.DATABASE}"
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
