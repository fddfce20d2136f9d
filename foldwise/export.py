"""A model as a folder that works anywhere, and its networks as an ONNX graph."""

import tempfile
from pathlib import Path

import numpy as np

from foldwise.errors import UserError
from foldwise.features.encoder import Inputs
from foldwise.model import Model
from foldwise.reports.charts import render
from foldwise.storage import write_text
from foldwise.tracking.models import save_model

CHECKED_ROWS = 200
TOLERANCE = 1e-4


def export_model(source: Path, folder: Path, onnx: bool = False) -> None:
    """`source` holds a saved model. `folder` appears whole, or not at all."""
    model = Model.read(source)
    folder.absolute().parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=folder.absolute().parent, prefix=".export") as scratch:
        save_model(source, whole := Path(scratch, "model"))
        if onnx:
            write_onnx(model, whole / "network.onnx")
        write_text(whole / "README.md", render("export.md", model=model, onnx=onnx))
        whole.replace(folder)


def write_onnx(model: Model, path: Path) -> None:
    """The graph takes those parts of Inputs that are not empty, and gives `predictions`.

    It is held to predicting random inputs as the model does.
    """
    from foldwise.nn.models import write_graph

    rng, encoder = np.random.default_rng(0), model.encoder
    numbers, flags, codes = ((CHECKED_ROWS, len(encoder.features(p))) for p in Inputs._fields[:3])
    rates = model.target_encoder.transform(np.zeros(codes, np.int64)).shape
    sample = Inputs(
        rng.standard_normal(numbers, np.float32),
        rng.integers(2, size=flags, dtype=np.uint8),
        rng.integers(max(1, sum(encoder.vectors)), size=codes, dtype=np.int32),
        rng.standard_normal(rates, np.float32),
    )
    expected, found = model.learners.predict(sample), write_graph(model.ensemble, sample, path)
    if not (gap := np.abs(found - expected).max() / np.abs(expected).max()) <= TOLERANCE:
        raise UserError(f"The ONNX graph is off by {gap:.2g}, so nothing was written. Drop --onnx.")
