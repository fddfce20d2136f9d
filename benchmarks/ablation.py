"""What each part of the default model is worth out of fold, and how hard the loop works.

python -m benchmarks.ablation
"""

import sys
import tempfile
import time
from collections import defaultdict
from dataclasses import replace
from pathlib import Path

import numpy as np
from scipy.special import softmax
from threadpoolctl import threadpool_limits

from benchmarks.harness import Prepared, geometric_mean, heading, machine, row, timed
from benchmarks.tables import cases
from foldwise.scoring.blending import fit_blend, log_prior
from foldwise.training.plan import TABLE_NETWORKS, plan_networks

RETRAINED = {
    "Adam at 0.004, not Muon": {"train.optimizer": "adam", "train.learning_rate": 0.004},
    "No sparsity": {"train.sparsity": 0.0},
}


def cv_loss(prepared: Prepared, changes: dict) -> float:
    trained = prepared.train(changes)
    return trained.task.loss(trained.cv.y, trained.cv.predictions)


def blends(prepared: Prepared) -> dict[str, float]:
    """Networks do not affect each other, so each is trained once and blended in several ways."""
    alone = {
        kind: prepared.train({"model.networks": [kind], "decision.calibrate": False})
        for kind in TABLE_NETWORKS
    }
    logits = {kind: np.log(one.cv.predictions + 1e-30) for kind, one in alone.items()}
    task, y = alone["bins"].task, alone["bins"].cv.y
    prior = log_prior(y, len(task.labels), len(task.labels))

    def loss(without: str = "") -> float:
        outputs = np.stack([own for kind, own in logits.items() if kind != without])
        blend = fit_blend(outputs, y, prior, 0 * prior)
        return task.loss(y, softmax(np.tensordot(blend.weights, outputs, 1) + blend.bias, axis=1))

    return {
        "The default": loss(),
        **{f"No {kind} network": loss(kind) for kind in TABLE_NETWORKS},
        "Equal weights, no calibration": task.loss(y, softmax(np.mean([*logits.values()], 0), 1)),
    }


def without_rates(prepared: Prepared) -> Prepared:
    inputs = prepared.encoded.inputs
    encoded = replace(prepared.encoded, inputs=inputs._replace(rates=inputs.rates[..., :0]))
    return replace(prepared, encoded=encoded)


def loop_rate(prepared: Prepared) -> float:
    """GFLOP/s of the bins network on one core, counting only the products of dense layers."""
    params = prepared.params.changed({"model.networks": ["bins"], "train.optimizer": "adam"})
    [plan], ends = plan_networks(prepared.encoded, params.model, params.train), []
    prepared.train(params.flat(), observe=lambda *_: ends.append(time.perf_counter()))
    rows = len(prepared.encoded.training_rows(0))
    first_layer = plan.blueprint.members * plan.widths[0] * plan.widths[1]  # no input gradient
    return (6 * plan.weights - 2 * first_layer) * rows / np.median(np.diff(ends)) / 1e9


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
            prepared = Prepared.of(case.settings)
            losses = blends(prepared) | {k: cv_loss(prepared, v) for k, v in RETRAINED.items()}
            usual = losses["No target rates"] = losses.pop("The default")
            if prepared.encoded.inputs.widths[3]:
                losses["No target rates"] = cv_loss(without_rates(prepared), {})
            for name, loss in losses.items():
                ratios[name][case.name] = loss / usual
            print(case.name, *(f"{v / usual:.3f}" for v in losses.values()), file=sys.stderr)
        rate = loop_rate(prepared)

    print(machine())
    heading("Change", "Out-of-fold log loss over the default's", "Worst table")
    for name, by_table in ratios.items():
        worst = max(by_table, key=by_table.__getitem__)
        row(name, geometric_mean(list(by_table.values())), f"{worst}, {by_table[worst]:.3f}")
    print(f"\nOne core: the loop {rate:.0f} GFLOP/s on {case.name}; NumPy {product_rate():.0f}")


if __name__ == "__main__":
    main()
