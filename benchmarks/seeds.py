"""How often `compare` tells apart two real runs that differ only in `train.seed`.

python -m benchmarks.seeds
"""

from itertools import combinations

from benchmarks.harness import heading, row
from benchmarks.recipes import example_settings
from foldwise import pipeline
from foldwise.comparison import paired
from foldwise.params import Params

SEEDS = 12
FOLDS = {"split.folds": 5, "model.ensemble": True}
RECIPES = {
    "pima, default": ("pima", False, {}),
    "churn, default": ("churn", False, {}),
    "pima, tutorial on 5 folds": ("pima", True, FOLDS),
    "churn, tutorial on 5 folds": ("churn", True, FOLDS),
    "banknote, tutorial on 5 folds": ("banknote", True, FOLDS),
}


def main() -> None:
    heading("Runs", f"Pairs of {SEEDS} seeds called different, in 100")
    for title, (name, tutorial, changes) in RECIPES.items():
        params = Params().changed(example_settings(name, tutorial) | changes)
        _, encoded = pipeline.prepare(pipeline.ingest(params), params)
        runs = [pipeline.train(encoded, params.changed({"train.seed": s})) for s in range(SEEDS)]
        verdicts = [paired(a.model.task, a.cv, b.cv).verdict for a, b in combinations(runs, 2)]
        row(
            title,
            round(100 * sum(v in ("better", "worse") for v in verdicts) / len(verdicts), 1),
        )


if __name__ == "__main__":
    main()
