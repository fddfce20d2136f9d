"""A model as a folder that works anywhere, and its networks as an ONNX graph."""

import tempfile
from itertools import accumulate
from pathlib import Path

import numpy as np

from foldwise.errors import UserError
from foldwise.features.encoder import SOFT_LIMIT, Inputs
from foldwise.model import Model
from foldwise.storage import write_text

README = """# A foldwise model of "{target}"

This folder is a complete MLflow model. It needs neither foldwise nor the project that made it.

    pip install -r requirements.txt
    mlflow models serve --model-uri . --env-manager local --port 5001

Or, in Python, with a DataFrame of raw rows:

    import mlflow
    predictions = mlflow.pyfunc.load_model(".").predict(rows)

They have a `prediction` column and, for classes, a `probability_LABEL` column for each.

| Input column | Kind |
| --- | --- |
{columns}
"""

CHECKED_ROWS = 200
TOLERANCE = 1e-4

ONNX_README = """
## ONNX

`network.onnx` holds the networks, their blend and their calibration. Its output `predictions` has
{output}. It takes encoded rows, which Python can make for you:

    model = mlflow.pyfunc.load_model(".").unwrap_python_model().model
    feed = {{name: part for name, part in model.inputs(rows)._asdict().items() if part.size}}
    predictions = onnxruntime.InferenceSession("network.onnx").export_model(None, feed)[0]

Each input is a matrix with a line for each row, and these columns in this order.
"""
THEN = {
    "robust": f", then z / sqrt(1 + (z / {SOFT_LIMIT:g})²)",
    "unit_length": ", and each row is then divided by its length",
}


def export_model(source: Path, folder: Path, onnx: bool = False) -> None:
    """`source` holds a saved model. `folder` appears whole, or not at all."""
    from foldwise.tracking.models import save_model

    model = Model.read(source)
    columns = "\n".join(f"| `{c.name}` | {c.kind} |" for c in model.schema.given.inputs)
    readme = README.format(target=model.schema.target, columns=columns)
    folder.absolute().parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=folder.absolute().parent, prefix=".export") as scratch:
        whole = Path(scratch, "model")
        save_model(source, whole)
        if onnx:
            write_onnx(model, whole / "network.onnx")
            readme += onnx_readme(model)
        write_text(whole / "README.md", readme)
        whole.replace(folder)


def write_onnx(model: Model, path: Path) -> None:
    """The graph takes those parts of Inputs that are not empty, and gives `predictions`."""
    from foldwise.nn.models import write_graph

    sample = _random_inputs(model)
    expected = model.learners.predict(sample)
    found = write_graph(model.ensemble, sample, path)
    if not (gap := np.abs(found - expected).max() / np.abs(expected).max()) <= TOLERANCE:
        raise UserError(f"The ONNX graph is off by {gap:.2g}, so nothing was written. Drop --onnx.")


def _random_inputs(model: Model) -> Inputs:
    rng, encoder = np.random.default_rng(0), model.encoder
    numbers, flags, codes = ((CHECKED_ROWS, len(encoder.features(p))) for p in Inputs._fields[:3])
    rates = model.target_encoder.transform(np.zeros(codes, np.int64)).shape
    return Inputs(
        rng.standard_normal(numbers, np.float32),
        rng.integers(2, size=flags, dtype=np.uint8),
        rng.integers(max(1, sum(encoder.vectors)), size=codes, dtype=np.int32),
        rng.standard_normal(rates, np.float32),
    )


def onnx_readme(model: Model) -> str:
    """What each input of the graph is, for those who feed it themselves."""
    encoder, scaler = model.encoder, model.encoder.scaler
    numbers, flags, codes = (
        [f"`{column}` {meaning}".rstrip() for column, meaning in encoder.features(part)]
        for part in Inputs._fields[:3]
    )
    scales = zip(numbers, scaler.fill, scaler.centre, scaler.spread, strict=True)
    firsts = zip(codes, accumulate([0, *encoder.vectors]), strict=False)
    sections = {
        f"`numbers`, float32: z = (value - centre) / spread{THEN.get(scaler.scaling, '')}": [
            "{}; blank {!r}, centre {!r}, spread {!r}".format(*each) for each in scales
        ],
        "`flags`, uint8: 1 where this holds, else 0": flags,
        "`codes`, int32, if the graph has it. Levels are in artifacts/model/encoder.json": [
            f"{code}; plus {first}" for code, first in firsts
        ],
        "`rates`, float32, if the graph has it": [
            "the target encodings, as code/foldwise/features/target_encoding.py looks them up"
        ]
        * bool(codes),
    }
    labels = list(model.task.labels)
    output = f"a probability for each of {labels}" if labels else "the value"
    return ONNX_README.format(output=output) + "".join(
        f"\n### {title}\n\n" + "".join(f"{i}. {item}\n" for i, item in enumerate(items))
        for title, items in sections.items()
        if items
    )
