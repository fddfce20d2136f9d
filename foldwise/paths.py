"""Where a project's files go, relative to its root, and how to write one whole or not at all."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

PARAMS = Path("params.yaml")

RAW = Path("data/raw")
INGEST = Path("data/ingest")
VALIDATE = Path("data/validate")
SPLIT = Path("data/split")
AUGMENT = Path("data/augment")
ENCODE = Path("data/encode")
TRAIN = Path("data/train")
MODEL = TRAIN / "model"
TRAINING = TRAIN / "training.json"
OUT_OF_FOLD = TRAIN / "out_of_fold.npz"
PROFILE = ENCODE / "profile.json"
BASELINES = ENCODE / "baselines.npz"
CHECKPOINTS = Path("data/checkpoints")
COMPILED = Path("data/compiled")
STUDIES = Path("data/studies")
KEPT_SUITE = Path("expectations/kept.json")

DATABASE = Path("mlflow.db")
ARTIFACTS = Path("mlruns")

REPORTS = Path("reports")
DATA_REPORT = REPORTS / "data.html"
RUN_REPORT = REPORTS / "report.html"
METRICS = REPORTS / "metrics.json"
PLOTS = REPORTS / "plots"


def project_root() -> Path:
    """The real project, also while DVC runs an experiment in a temporary copy of it."""
    return Path(os.environ.get("DVC_ROOT", ".")).resolve()


@contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """Yield a scratch file to write. It takes the place of `path` only if the block completes."""
    path.parent.mkdir(parents=True, exist_ok=True)
    scratch = path.with_name(f".{os.getpid()}.{path.name}")
    try:
        yield scratch
        scratch.replace(path)
    finally:
        scratch.unlink(missing_ok=True)
