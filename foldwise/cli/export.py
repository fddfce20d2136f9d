"""foldwise export"""

import tempfile
from pathlib import Path

import foldwise
from foldwise.errors import UserError
from foldwise.features.guide import onnx_guide
from foldwise.locating import locate
from foldwise.tracking.models import save_model

GUIDE = """# A foldwise model of "{target}"

This folder is a complete MLflow model. It needs neither foldwise nor the project that made it.

    pip install -r requirements.txt
    mlflow models serve --model-uri . --env-manager local --port 5001

Or, in Python, with a DataFrame of raw rows:

    import mlflow
    answers = mlflow.pyfunc.load_model(".").predict(rows)

The answers have a `prediction` column and, for classes, a `probability_LABEL` column for each.

| Input column | Kind |
| --- | --- |
{columns}
"""


def run(folder: Path, model: str, experiment: str | None, onnx: bool) -> None:
    if folder.exists() and (not folder.is_dir() or any(folder.iterdir())):
        raise UserError(f"{folder} is not an empty folder. Name a new one.")
    source = locate(model, experiment)
    loaded = foldwise.load(source)
    columns = "\n".join(f"| `{c.name}` | {c.kind} |" for c in loaded.schema.inputs)
    guide = GUIDE.format(target=loaded.schema.target, columns=columns)

    folder.absolute().parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=folder.absolute().parent, prefix=".export") as scratch:
        whole = Path(scratch, "model")
        save_model(source, whole)
        if onnx:
            from foldwise.network.onnx import write_onnx

            write_onnx(loaded.ensemble, whole / "network.onnx")
            guide += onnx_guide(loaded.encoder, loaded.schema)
        (whole / "README.md").write_text(guide, encoding="utf-8")
        whole.replace(folder)
    print(f"Wrote {folder}. Its README.md says how to use it.")
