"""Do the scores hold for the rows that come next, with only the target named?

python -m benchmarks.new_rows beyond|detection|cost
"""

import argparse
import json
import tempfile
from collections.abc import Iterator
from itertools import chain
from pathlib import Path

import pandas as pd

import foldwise
from benchmarks import synthetic
from benchmarks.harness import datasets, geometric_mean, heading, machine, row, timed
from benchmarks.tables import WILD
from foldwise import pipeline
from foldwise.data.infer import conform_target
from foldwise.dependence.copies import near_copies, row_keys
from foldwise.dependence.question import dependence_of
from foldwise.params import Params

# The best loss on `new` of CatBoost and of the mean, each having learned from all of `past`.
REFERENCES = {"telemonitoring": 8.91, "mice": 0.898, "bike": 62.0, "walmart": 89_857}


def beyond(seed: int) -> None:
    folder = datasets() / "beyond"
    facts, ratios = json.loads((folder / "index.json").read_text()), []
    heading("Table", "Split by", "Test", "Leads with", "On new", "Over test", "Over reference", "s")
    for name, reference in REFERENCES.items():
        target, seeds = facts[name]["target"], {"split.seed": seed, "train.seed": seed}
        with timed() as watch:
            run = foldwise.fit(folder / name / "past.csv.gz", target, seeds)
        new, model = pd.read_csv(folder / name / "new.csv.gz", dtype=str), run.model
        y = conform_target(new[target], model.schema).astype(model.task.dtype)
        loss = model.task.loss(y, model.predict_typed(model.typed(new)))
        test, lead = (run.metrics[p][model.task.loss_name] for p in ("test", run.evaluation.lead))
        resolved = run.trained.record.resolved
        ratios.append((loss / test, loss / reference))
        column = resolved["split.group"] or resolved["split.time"]
        row(name, column, test, lead, loss, *ratios[-1], round(watch.seconds))
    row("Geometric mean", "", "", "", "", *map(geometric_mean, zip(*ratios, strict=True)), "")


def tables(groups: tuple[str, ...]) -> Iterator[tuple[str, Path, str, list[str]]]:
    """Each one's name, file, target, and the columns that are not part of it."""
    for group in groups:
        for name, facts in json.loads((datasets() / group / "index.json").read_text()).items():
            path = datasets() / group / f"{name}{'/past' * (group == 'beyond')}.csv.gz"
            extra = [c for c in pd.read_csv(path, nrows=0) if c in ("fold", "test")]
            yield f"{group}/{name}", path, facts["target"], extra


def wild_tables() -> Iterator[tuple[str, Path, str, list[str]]]:
    for name, facts in json.loads((datasets() / "wild/index.json").read_text()).items():
        own = f"column_{facts['columns']}" if "no header" in facts["awkward"] else facts["target"]
        targets = {own, *(target for file, target, _ in WILD if file == name)}
        for target in sorted(targets):
            yield f"wild/{name}: {target}", datasets() / "wild" / name, target, []


def detection() -> None:
    """The tables in which anything is found. All others are split by row."""
    heading("Table", "Found", "Signs")
    count = 0
    for name, path, target, extra in chain(
        tables(("arena", "benchmark", "regression", "beyond")), wild_tables()
    ):
        params = Params().changed({"data.path": path, "data.target": target, "data.drop": extra})
        dataset, count = pipeline.ingest(params), count + 1
        found, split = dependence_of(dataset, params.split), pipeline.split(dataset, params)
        signs = [sign for each in (found.entities, found.timeline) if each for sign in each.signs]
        near = [note for note in split.notes if "near-copies" in note]
        if signs or near:
            row(
                name,
                split.design.question.partition(";")[0],
                "; ".join(dict.fromkeys(signs + near)),
            )
    print(f"\nOf {count} tables.")


def cost() -> None:
    """On a table in which nothing is found, so that every search runs to its end."""
    import foldwise.nn.trainer  # imports are not timed
    import foldwise.validation.suite

    heading("Rows", "Detection s", "All seven steps s", "Share")
    for rows in (2_000, 2_000_000):
        with tempfile.TemporaryDirectory() as scratch:
            path = synthetic.write_table(Path(scratch, "table.csv"), rows)
            with timed() as whole:
                dataset = foldwise.fit(path, "y").dataset
        keys = row_keys(dataset)
        with timed() as watch:
            dependence_of(dataset, Params().split)
            near_copies(dataset, keys)
        row(f"{rows:,}", watch.seconds, whole.seconds, watch.seconds / whole.seconds)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("part", choices=("beyond", "detection", "cost"))
    parser.add_argument("--seed", type=int, default=0, help="of the split and of the training")
    options = parser.parse_args()
    print(machine())
    {"beyond": lambda: beyond(options.seed), "detection": detection, "cost": cost}[options.part]()


if __name__ == "__main__":
    main()
