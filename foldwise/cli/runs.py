"""The commands that judge runs: compare, promote and watch."""

import json
import math
from dataclasses import asdict
from pathlib import Path
from typing import Any

from foldwise import paths
from foldwise.comparison import COVERS, ONE_FOLD
from foldwise.display import figure, span
from foldwise.errors import UserError
from foldwise.locating import stale_notes
from foldwise.pairing import ON_A_FILE, Pairing
from foldwise.params import as_yaml, set_project_name
from foldwise.tracking.history import ONLY_HERE, SHORT_ID, History, Run, loss_of
from foldwise.tracking.registry import CHAMPION
from foldwise.tracking.runs import DELETED, DIGEST, log_watch, params_of
from foldwise.tracking.store import open_store
from foldwise.watching import check

MOST_RANKED = 20
OVERRULE = "The champion stays; --force overrules that."
WORSE = 3  # watch's exit status; 1 is an error, and 2 a mistake in the command


def compare(pair: list[str], experiment: str | None, as_json: bool, on: Path | None = None) -> None:
    if len(pair) not in (0, 2):
        raise UserError("Name two runs to compare, or none to rank them all.")
    with open_store(paths.require_runs()) as store:
        history = History.of(store, experiment, *pair[:1])
        runs = [history.find(reference) for reference in pair]
        result, lines = _two(history, runs, on) if runs else _ranking(history, as_json, on)
    print(json.dumps(result | {"covers": COVERS}, indent=2) if as_json else "\n".join(lines))


def _two(history: History, runs: list[Run], on: Path | None) -> tuple[dict[str, Any], list[str]]:
    pairing, entries = history.compare(runs[0], runs[1], on), _entries(runs)
    sentence = pairing.comparison.sentence(*(f'"{run.info.run_name}"' for run in runs))
    lines = [*_table(entries), "", sentence, pairing.which, COVERS]
    return {"runs": entries, **_as_json(pairing)}, lines


def _as_json(pairing: Pairing) -> dict[str, Any]:
    rows = {"rows": pairing.rows, "which_rows": pairing.which}
    return asdict(pairing.comparison) | {"verdict": pairing.comparison.verdict} | rows


def _ranking(history: History, whole: bool, on: Path | None) -> tuple[dict[str, Any], list[str]]:
    """Each run goes by its loss over the newest one's, on the rows that the two can share."""
    if not history.runs:
        cause = f"There is a model in {paths.TRAIN}, but {DELETED}"
        remedy = cause if history.latest == "" else "Run dvc repro."
        raise UserError(f'The experiment "{history.name}" has no finished run. {remedy}')
    scored = [run for run in history.runs if on or loss_of(run) is not None] or history.runs
    newest = next((run for run in scored if run.info.run_id == history.latest), scored[0])
    if on:
        history.compare(newest, newest, on)  # a file that cannot be used is an error
    ratios, reasons = {newest.info.run_id: 1.0}, {}
    for run in history.runs:
        try:
            if run is not newest:
                ratios[run.info.run_id] = history.compare(run, newest, on).ratio
        except UserError as reason:
            reasons[run.info.run_id] = str(reason)

    runs = sorted(history.runs, key=lambda run: ratios.get(run.info.run_id, math.inf))
    entries = _entries(runs := runs[: None if whole else MOST_RANKED])
    for entry, other in zip(entries[1:], runs[1:], strict=True):
        try:
            if other.info.run_id in reasons:
                raise UserError(reasons[other.info.run_id])
            entry["against_first"] = _as_json(history.compare(other, runs[0], on))
        except UserError as reason:
            entry["against_first"] = {"verdict": "not paired", "reason": str(reason)}

    by = f"loss on {on}" if on else "out-of-fold loss"
    by += " on the rows that they share" * (not on and "data" in entries[0]["params"])
    lines = [f"{history.name}: ranked by {by}, lowest first", "", *_table(entries), ""]
    if hidden := len(history.runs) - len(runs):
        lines.append(f"{hidden:,} more runs are in --json.")
    verdicts = [entry["against_first"] for entry in entries[1:]]
    lines += dict.fromkeys(v["which_rows"] for v in verdicts if "which_rows" in v)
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


def promote(reference: str, experiment: str | None, force: bool, on: Path | None = None) -> None:
    with open_store(project := paths.require_runs()) as store, store.lock:
        history = History.of(store, experiment, reference)
        registry, champion = history.registry, history.registry.aliased(CHAMPION)
        if force and (version := registry.aliased(reference.removeprefix("@"))):
            print(f"Version {version.version} is now the champion: {registry.crown(version)}")
            return  # a rollback needs no run
        challenger = history.find(reference)
        name = f'"{challenger.info.run_name}"'
        if challenger.info.run_id == history.latest and reference == "latest":
            for note in stale_notes(project):
                print(f"note: {note}")
        if champion and champion.run_id == challenger.info.run_id:
            print(f"{name} is the champion already.")
            return
        if champion and not force:
            print(_verdict_if_better(history, challenger, on))
        print(f"{name} is now the champion: {registry.crown(registry.register(challenger))}")
        if not champion and not store.server:
            print(ONLY_HERE)
        if not store.name and history.latest is not None and (project / paths.VARIABLES).exists():
            set_project_name(history.name, project)  # so that the address outlasts the file's name


def _verdict_if_better(history: History, challenger: Run, on: Path | None) -> str:
    try:
        comparison, _, _, which = history.compare(challenger, history.find(CHAMPION), on)
    except UserError as reason:
        raise UserError(f"{reason} {OVERRULE}") from None
    name = f'"{challenger.info.run_name}"'
    verdict = f"{comparison.sentence(name, 'the champion')} {which}"
    if comparison.verdict == "better":
        return verdict
    other_rows = [] if on or comparison.verdict == "worse" else [ON_A_FILE]
    raise UserError(" ".join([verdict, *other_rows, OVERRULE]))


def watch(file: Path, model: str, experiment: str | None, as_json: bool) -> int:
    with open_store(paths.require_runs()) as store:
        history = History.of(store, experiment, model)
        run = history.find(model)
        found = check(history.contender(run), run.data.metrics, file)
        subject = "The champion" if model == CHAMPION else f'"{run.info.run_name}"'
        text = "\n".join(found.lines(subject))
        figures = {f"claimed_{found.loss_name}": found.claimed, "rows": found.rows}
        figures |= {"worse": found.verdict == "worse", "drift_findings": len(found.drift)}
        if history.experiment:
            figures = {name: float(value) for name, value in (found.metrics | figures).items()}
            log_watch(store, history.experiment.experiment_id, run, file, figures, text)
    print(json.dumps(asdict(found) | {"run_id": run.info.run_id}, indent=2) if as_json else text)
    return WORSE if found.verdict == "worse" else 0
