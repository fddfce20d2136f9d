"""The ensemble as an ONNX graph, which is kept only if it predicts as the original does."""

import logging
from pathlib import Path

import numpy as np
import tensorflow as tf

from foldwise.errors import UserError
from foldwise.features.inputs import Inputs
from foldwise.network.ensemble import Ensemble

CHECKED_ROWS = 200
TOLERANCE = 1e-4


def write_onnx(ensemble: Ensemble, path: Path) -> None:
    """The graph takes those parts of Inputs that are not empty, and gives `predictions`."""
    try:
        import onnxruntime
        import tf2onnx
    except ImportError:
        raise UserError(
            'ONNX needs an optional extra. In the foldwise checkout: pip install ".[onnx]"'
        ) from None
    logging.getLogger("tf2onnx").setLevel(logging.ERROR)
    used = [spec for spec in ensemble.signature if spec.shape[1]]
    mean, deviation = ensemble.blend.scale or (0.0, 1.0)

    @tf.function(autograph=False)
    def predict(*given: tf.Tensor) -> dict[str, tf.Tensor]:
        rows, parts = tf.shape(given[0])[0], iter(given)
        inputs = [
            next(parts) if s in used else tf.zeros([rows, 0], s.dtype) for s in ensemble.signature
        ]
        return {"predictions": mean + deviation * ensemble.call(Inputs(*inputs))}

    tf2onnx.convert.from_function(predict, used, opset=17, output_path=str(path))

    sample = _random_inputs(ensemble)
    feed = {spec.name: getattr(sample, spec.name) for spec in used}
    found = onnxruntime.InferenceSession(path).run(None, feed)[0]
    gap = np.abs(found - ensemble.run(sample)).max() / (deviation + abs(mean))
    if not gap <= TOLERANCE:
        raise UserError(f"The ONNX graph is off by {gap:.2g}, so nothing was written. Drop --onnx.")


def _random_inputs(ensemble: Ensemble) -> Inputs:
    rng = np.random.default_rng(0)
    numbers, flags, codes, rates = ((CHECKED_ROWS, spec.shape[1]) for spec in ensemble.signature)
    vectors = max(1, *(network.blueprint.vectors for network in ensemble.networks))
    return Inputs(
        rng.standard_normal(numbers, np.float32),
        rng.integers(2, size=flags, dtype=np.uint8),
        rng.integers(vectors, size=codes, dtype=np.int32),
        rng.standard_normal(rates, np.float32),
    )
