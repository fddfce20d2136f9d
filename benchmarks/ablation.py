"""What each part of the default networks is worth out of fold, and how hard the loop works.

python -m benchmarks.ablation
"""

import sys
import tempfile
import time
from collections import defaultdict
from dataclasses import replace
from pathlib import Path

import numpy as np
from threadpoolctl import threadpool_limits

from benchmarks.harness import geometric_mean, heading, machine, row, timed
from benchmarks.tables import cases
from foldwise import pipeline
from foldwise.ensemble.defaults import plan_networks
from foldwise.features.encoder import Encoded
from foldwise.params import Params

RETRAINED = {
    "Adam at 0.004, not Muon": {"train.optimizer": "adam", "train.learning_rate": 0.004},
    "Equal weights, no calibration": {"decision.calibrate": False},
    "No sparsity": {"train.sparsity": 0.0},
}


def cv_loss(encoded: Encoded, params: Params) -> float:
    return pipeline.train(encoded, params).record.cv_metrics["log_loss"]


def without_target_encoding(encoded: Encoded) -> Encoded:
    return replace(encoded, inputs=encoded.inputs._replace(rates=encoded.inputs.rates[..., :0]))


def loop_rate(encoded: Encoded, params: Params) -> float:
    """GFLOP/s of the bins network on one core, counting only the products of dense layers."""
    params = params.changed({"model.networks": ["bins"], "train.optimizer": "adam"})
    [plan], ends = plan_networks(encoded, params), []
    pipeline.train(encoded, params, observe=lambda *_: ends.append(time.perf_counter()))
    sizes = [plan.model.members * inputs * outputs for inputs, outputs in plan.kernels]
    each_row = 6 * sum(sizes) - 2 * sizes[0]  # the first layer has no input gradient
    return each_row * len(encoded.members[0].training) / np.median(np.diff(ends)) / 1e9


def product_rate() -> float:
    matrix, best = np.ones((1500, 1500), np.float32), np.inf
    with threadpool_limits(1):
        for _ in range(5):
            with timed() as watch:
                matrix @ matrix
            best = min(best, watch.seconds)
    return 2 * 1500**3 / best / 1e9


def main() -> None:
    ratios: dict[str, dict[str, float]] = defaultdict(dict)
    with tempfile.TemporaryDirectory() as scratch:
        for case in (case for case in cases("benchmark", Path(scratch)) if case.fold == 0):
            params = Params().changed(case.settings | {"model.learners": []})
            _, encoded = pipeline.prepare(pipeline.ingest(params), params)
            losses = {k: cv_loss(encoded, params.changed(v)) for k, v in RETRAINED.items()}
            usual = losses["No target encoding"] = cv_loss(encoded, params)
            if encoded.inputs.widths[3]:
                losses["No target encoding"] = cv_loss(without_target_encoding(encoded), params)
            for name, loss in losses.items():
                ratios[name][case.name] = loss / usual
            print(case.name, *(f"{v / usual:.3f}" for v in losses.values()), file=sys.stderr)
        rate = loop_rate(encoded, params)

    print(machine())
    heading("Change", "Out-of-fold log loss over the default's", "Worst table")
    for name, by_table in ratios.items():
        worst = max(by_table, key=by_table.__getitem__)
        row(name, geometric_mean(list(by_table.values())), f"{worst}, {by_table[worst]:.3f}")
    print(f"\nOne core: the loop {rate:.0f} GFLOP/s on {case.name}; NumPy {product_rate():.0f}")


if __name__ == "__main__":
    main()
