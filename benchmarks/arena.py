"""foldwise on TabArena's leaderboard, its fit time beside release 0.1.0's, and what each part adds.

python -m benchmarks.arena [quick] [standard] [thorough] [release] [--ablation] [--tables NAME ...]
"""

import argparse
import json
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd
from sklearn.metrics import log_loss, roc_auc_score, root_mean_squared_error

import foldwise
import foldwise.nn.trainer  # no side's imports are timed
from benchmarks.harness import datasets, geometric_mean, heading, machine, row, timed
from foldwise.ensemble.efforts import EFFORTS

RELEASE = "2997b51"
ANCHOR, CATBOOST = "RF (default)", "CAT (default)"


def elo(errors: pd.DataFrame) -> pd.Series:
    """From [tables, methods]. Each pair meets once on each table, and the lower error wins."""
    each = errors.to_numpy()
    wins = (1 + np.sign(each[:, None, :] - each[:, :, None])).sum(axis=0) / 2
    np.fill_diagonal(wins, 0)
    strengths = np.ones(len(wins))
    for _ in range(2000):  # Zermelo's iteration for Bradley-Terry strengths
        strengths = wins.sum(axis=1) / ((wins + wins.T) / np.add.outer(strengths, strengths)).sum(1)
    ratings = pd.Series(400 * np.log10(strengths), errors.columns)
    return ratings - ratings[ANCHOR] + 1000


def rows_of(name: str, facts: dict) -> tuple[pd.DataFrame, pd.DataFrame]:
    table = pd.read_csv(datasets() / f"arena/{name}.csv.gz")
    table = table.astype(dict.fromkeys(facts["categorical"], "category"))
    test = table.pop("test") == 1
    return table[~test], table[test]


def score(name: str, facts: dict, params: dict, memory: str) -> dict:
    """The estimator never sees the test rows."""
    (train, test), target = rows_of(name, facts), facts["target"]
    regression = facts["task"] == "regression"
    kind = foldwise.FoldwiseRegressor if regression else foldwise.FoldwiseClassifier
    with timed() as watch:
        fitted = kind(params, memory).fit(train.drop(columns=target), train[target])
    x, y = test.drop(columns=target), test[target]
    if regression:
        error = root_mean_squared_error(y, fitted.predict(x))
    elif facts["task"] == "binary":
        error = 1 - roc_auc_score(y, fitted.predict_proba(x)[:, 1])
    else:
        error = log_loss(y, fitted.predict_proba(x))
    ensemble = fitted.model_.numpy_ensemble
    size = sum(array.nbytes for own in ensemble.weights.values() for array in own.values())
    return {"error": error, "seconds": watch.seconds, "MB": size / 1e6}


def ablations(effort: str, task: str) -> dict[str, dict]:
    """Changes of the parameters. Their learners are all in memory, so only the blend is new."""
    settings, found = EFFORTS[effort], {f"{effort}, networks alone": {"model.learners": []}}
    networks = settings.for_numbers if task == "regression" else settings.for_classes
    for name in settings.learners:
        others = [each for each in settings.learners if each != name]
        found[f"{effort} without {name}"] = {"model.learners": others}
    names = ["the small bins" if "hidden" in each else each["kind"] for each in networks]
    for name in ("periodic", "additive", "the small bins"):
        kept = [each for each, own in zip(networks, names, strict=True) if own != name]
        changes = {"model.networks": kept, "model.learners": settings.learners}
        found[f"{effort} without {name}"] = changes
    return found


def measure(effort: str, tables: dict, ablation: bool) -> dict[str, pd.DataFrame]:
    found: dict[str, dict] = {}
    for name, facts in tables.items():
        more = ablations(effort, facts["task"]) if ablation else {}
        with tempfile.TemporaryDirectory() as memory:
            for label, changes in ({effort: {}} | more).items():
                own = score(name, facts, {"model.effort": effort} | changes, memory)
                found.setdefault(label, {})[name] = own
        print(effort, name, found[effort][name], file=sys.stderr, flush=True)
    return {label: pd.DataFrame(own).T for label, own in found.items()}


def measure_release(tables: dict) -> pd.DataFrame:
    """It has no estimators, so it is given the test rows as a file."""
    with tempfile.TemporaryDirectory() as scratch:
        archive = subprocess.run(["git", "archive", RELEASE], capture_output=True, check=True)
        subprocess.run(["tar", "-x", "-C", scratch], input=archive.stdout, check=True)
        lines = []
        for name, facts in tables.items():
            task = "regression" if facts["task"] == "regression" else "classification"
            settings = {"data.target": facts["target"], "data.categorical": facts["categorical"]}
            for key, rows in zip(("path", "test"), rows_of(name, facts), strict=True):
                settings[f"data.{key}"] = f"{name}_{key}.csv"
                rows.to_csv(Path(scratch, settings[f"data.{key}"]), index=False)
            lines.append(json.dumps(settings | {"data.task": task}))
        script = Path(__file__).with_name("arena_release.py").read_text()
        options = {"input": "\n".join(lines), "stdout": subprocess.PIPE, "text": True}
        done = subprocess.run([sys.executable, "-c", script], cwd=scratch, check=True, **options)
    found = pd.DataFrame(map(json.loads, done.stdout.splitlines()), list(tables))
    metrics = {"binary": "roc_auc", "multiclass": "log_loss", "regression": "rmse"}
    found["roc_auc"] = 1 - found.get("roc_auc", 0)
    found["error"] = [found[metrics[facts["task"]]][name] for name, facts in tables.items()]
    return found


def report(results: dict[str, pd.DataFrame]) -> None:
    """Each of foldwise's rows is rated alone among the published methods."""
    published = pd.read_csv(datasets() / "arena/published.csv")
    errors = published.pivot(index="dataset", columns="method", values="metric_error")
    errors = errors.loc[next(iter(results.values())).index]
    own = pd.DataFrame({f"**foldwise, {label}**": each["error"] for label, each in results.items()})
    ratings = elo(errors)
    for label in own:
        ratings[label] = elo(errors.assign(**{label: own[label]}))[label]
    ratios = errors.join(own).div(errors[CATBOOST], axis=0)

    print(machine())
    heading("Method", "Elo", "Error over CatBoost's", "On its worst table")
    for label, rating in ratings.sort_values(ascending=False).items():
        over = ratios[label]
        row(label, round(rating), f"{geometric_mean(over):.3f}", f"{over.max():.3f}")
    timed_ones = {k: v for k, v in results.items() if " " not in k}
    heading("Table", *(f"{k}: {part}" for k in timed_ones for part in ("over CatBoost", "s")))
    for name, catboost in errors[CATBOOST].items():
        each = (own.loc[name] for own in timed_ones.values())
        row(name, *(f"{x['error'] / catboost:.3f} | {x['seconds']:.1f}" for x in each))
    heading("Effort", "Seconds in all", "Over the release's", "Largest model, MB")
    totals = {label: each["seconds"].sum() for label, each in timed_ones.items()}
    for label, each in timed_ones.items():
        over = totals[label] / totals.get("release", np.nan)
        row(label, round(totals[label]), f"{over:.2f}", f"{np.max(each.get('MB', np.nan)):.1f}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("efforts", nargs="*", default=["release", "quick", "standard", "thorough"])
    parser.add_argument("--ablation", action="store_true", help="of standard")
    parser.add_argument("--tables", nargs="+", help="default: all")
    options = parser.parse_args()
    tables = json.loads((datasets() / "arena/index.json").read_text())
    tables = {name: tables[name] for name in options.tables or tables}
    results = {}
    for effort in options.efforts:
        if effort == "release":
            results[effort] = measure_release(tables)
        else:
            results |= measure(effort, tables, options.ablation and effort == "standard")
    report(results)


if __name__ == "__main__":
    main()
