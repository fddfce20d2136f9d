"""foldwise compare"""

import json
import math
from dataclasses import asdict
from typing import Any

from foldwise.errors import UserError
from foldwise.params.file import as_text
from foldwise.scoring.comparison import COVERS, ONE_FOLD
from foldwise.scoring.wording import figure, span
from foldwise.tracking.history import SHORT_ID, History, Run, loss_of
from foldwise.tracking.runs import DIGEST, written_params
from foldwise.tracking.store import open_store

MOST_ROWS = 20


def run(pair: list[str], experiment: str | None, as_json: bool) -> None:
    if len(pair) not in (0, 2):
        raise UserError("Name two runs to compare, or none to rank them all.")
    with open_store() as client:
        history = History.of(client, experiment)
        answer, lines = (
            _two(history, *map(history.find, pair)) if pair else _ranking(history, as_json)
        )
    print(json.dumps(answer | {"covers": COVERS}, indent=2) if as_json else "\n".join(lines))


def _two(history: History, a: Run, b: Run) -> tuple[dict[str, Any], list[str]]:
    comparison = history.compare(a, b)
    entries = _entries([a, b])
    sentence = comparison.sentence(*(f'"{run.info.run_name}"' for run in (a, b)))
    answer = {"runs": entries, **asdict(comparison), "verdict": comparison.verdict}
    return answer, [*_table(entries), "", sentence, COVERS]


def _ranking(history: History, whole: bool) -> tuple[dict[str, Any], list[str]]:
    """Scores on other data cannot be ranked with those on today's, so such runs come last."""
    if not history.runs:
        raise UserError(f'The experiment "{history.name}" has no finished run. Run dvc repro.')
    today = history.runs[0].data.tags[DIGEST]

    def rank(run: Run) -> tuple[bool, str, float]:
        loss, digest = loss_of(run), run.data.tags[DIGEST]
        return digest != today, digest, math.inf if loss is None else loss

    runs = sorted(history.runs, key=rank)[: None if whole else MOST_ROWS]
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
    params = [written_params(run) | {"data": run.data.tags[DIGEST][:6]} for run in runs]
    differing = [key for key in params[0] if any(p.get(key) != params[0][key] for p in params)]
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
        settings = map(as_text, entry["params"].values())
        rows.append(
            [entry["run_id"][:SHORT_ID], *scores, gap.get("verdict", "") + interval, *settings]
        )
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    return ["  ".join(map(str.ljust, row, widths)).rstrip() for row in rows]
