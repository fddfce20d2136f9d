"""The default model beside its peers: test loss, and training time with compiling.

python -m benchmarks.accuracy benchmark|regression|wild [--peers PYTHON]
"""

import argparse
import json
import subprocess
import tempfile
from pathlib import Path

import pandas as pd

import foldwise.nn.trainer  # noqa: F401  (no side's imports are timed)
from benchmarks.harness import datasets, geometric_mean, heading, machine, row, timed
from benchmarks.tables import cases
from foldwise import pipeline
from foldwise.data.schema import Dataset
from foldwise.params import Params
from foldwise.split import Split

PUBLISHED = ("catboost", "realmlp", "autogluon")


def measure(group: str, peers_python: str | None, seed: int) -> pd.DataFrame:
    """A row for each table and test fold. Times are taken on each table's first fold."""
    results = []
    with tempfile.TemporaryDirectory() as scratch:
        for case in cases(group, Path(scratch)):
            params = Params().changed(case.settings | {"train.seed": seed})
            dataset = pipeline.ingest(params)
            split, encoded = pipeline.prepare(dataset, params)
            dataset = split.design.applied(dataset)
            with timed() as watch:
                model = pipeline.train(encoded, params).model
            predictions = model.predict_typed(dataset.table.iloc[split.test.positions])
            loss = model.task.loss(split.test.y, predictions)
            result = {"table": case.name, "foldwise": loss}
            if case.fold == 0:
                result["foldwise s"] = watch.seconds
                peers = ("catboost", "realmlp") if group == "benchmark" else ("catboost",)
                for peer in peers if peers_python else ():
                    outcome = run_peer(
                        peers_python, peer, dataset, split, Path(scratch, "peer.parquet")
                    )
                    result |= {peer: outcome["loss"], f"{peer} s": outcome["seconds"]}
            results.append(result)
    return pd.DataFrame(results)


def run_peer(
    python: str, peer: str, dataset: Dataset, split: Split, path: Path
) -> dict[str, float]:
    table = dataset.inputs.copy()
    for name in table.select_dtypes("datetime"):
        table[name] = table[name].astype("int64")
    table = table.assign(__y__=dataset.y, __test__=split.rows.folds < 0)
    table.iloc[[*split.training.positions, *split.test.positions]].to_parquet(path, index=False)
    script = Path(__file__).with_name("peers.py")
    done = subprocess.run([python, "-P", script, peer, path], capture_output=True, check=True)
    return json.loads(done.stdout.splitlines()[-1])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("group", choices=("benchmark", "regression", "wild"))
    parser.add_argument("--peers", metavar="PYTHON", help="a Python that has the peers installed")
    parser.add_argument("--seed", type=int, default=0, help="train.seed")
    options = parser.parse_args()

    results = (
        measure(options.group, options.peers, options.seed).groupby("table", sort=False).mean()
    )
    if options.group == "benchmark":  # the published losses cover every test fold
        published = pd.read_csv(datasets() / "benchmark/peers.csv")
        losses = published.pivot_table("log_loss", "dataset", "method")
        results[list(PUBLISHED)] = losses[list(PUBLISHED)]
    peers = [peer for peer in PUBLISHED if peer in results]
    ratios = results[peers].rdiv(results["foldwise"], axis=0).round(3)
    seconds = results.filter(like=" s").round(1)

    print(machine())
    heading("Table", "Test loss", *(f"Over {peer}" for peer in peers), *seconds)
    for table in results.index:
        row(table, results["foldwise"][table], *ratios.loc[table], *seconds.loc[table])
    row("Geometric mean; total", "", *ratios.apply(geometric_mean).round(3), *seconds.sum())


if __name__ == "__main__":
    main()
