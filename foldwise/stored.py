"""Opening a stored model so that it predicts as it did, though foldwise's code has been edited.

A later release opens an earlier one's models through tested migrations. An edit within a release
has no such test, so the model then runs on the copy of the code that MLflow stored with it.
"""

import importlib
import importlib.util
import re
import shutil
import sys
import tempfile
from pathlib import Path
from typing import Any

import foldwise
from foldwise.environment import ON_EXIT, PACKAGE, digest_of_files
from foldwise.model import Model

IN_MLFLOW_MODEL = Path("artifacts/model")


def open_model(folder: Path) -> Model:
    code = bundled_code(folder)
    return (_imported(code).Model if code else Model).read(folder)


def bundled_code(folder: Path) -> Path | None:
    """That of the MLflow model around `folder`, if it is this release with other code."""
    code = folder.parent.parent / "code/foldwise"
    if folder.parts[-2:] != IN_MLFLOW_MODEL.parts or not (code / "__init__.py").is_file():
        return None
    same_release = f'"{foldwise.__version__}"' in (code / "__init__.py").read_text("utf-8")
    return code if same_release and digest_of_files(code) != digest_of_files(PACKAGE) else None


def _imported(code: Path) -> Any:
    """Its module `model`, under a package name of its own. Errors are still those callers catch."""
    name = f"foldwise_{digest_of_files(code)}"
    if name not in sys.modules:
        scratch = ON_EXIT.enter_context(tempfile.TemporaryDirectory(prefix="foldwise-"))
        copy = shutil.copytree(code, Path(scratch, name), ignore=lambda *_: ["__pycache__"])
        for file in copy.rglob("*.py"):
            text = re.sub(r"\bfrom foldwise\b(?!\.errors)", f"from {name}", file.read_text("utf-8"))
            file.write_text(text, "utf-8")
        spec: Any = importlib.util.spec_from_file_location(name, copy / "__init__.py")
        sys.modules[name] = importlib.util.module_from_spec(spec)
    return importlib.import_module(f"{name}.model")
