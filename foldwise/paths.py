"""Where a project's files go, relative to its root, and how that root is found."""

import os
import re
from pathlib import Path

from foldwise.errors import UserError

PARAMS = Path("params.yaml")
LOCK = Path("dvc.lock")
PINS = Path("requirements.txt")
VARIABLES = Path("foldwise.yaml")
STAGES = Path("stages")
FEATURES = Path("features")
NETWORKS = Path("networks")
RAW = Path("data/raw")
INGEST = Path("data/ingest")
VALIDATE = Path("data/validate")
SPLIT = Path("data/split")
AUGMENT = Path("data/augment")
ENCODE = Path("data/encode")
TRAIN = Path("data/train")
MODEL = TRAIN / "model"
SCORED_MODEL = TRAIN / "scored_model"  # if MODEL has gone on to learn from the test rows
TRAINING = TRAIN / "training.json"
OUT_OF_FOLD = TRAIN / "out_of_fold.npz"
SEEN = TRAIN / "seen.npz"
REPORTED = Path("data/evaluate/fingerprint.txt")  # of the training that reports/ is about
CHECKPOINTS = Path("data/checkpoints")
COMPILED = Path("data/compiled")
STUDIES = Path("data/studies")
KEPT_SUITE = Path("expectations/kept.json")
DATABASE = Path("mlflow.db")
ARTIFACTS = Path("mlruns")
LOGGED = ARTIFACTS / ".logged"  # an empty file for each training that a store was given
REPORTS = Path("reports")
DATA_REPORT = REPORTS / "data.html"
RUN_REPORT = REPORTS / "report.html"
METRICS = REPORTS / "metrics.json"
PLOTS = REPORTS / "plots"
ENDINGS = r"(\.(csv|tsv|txt|data|parquet|jsonl?|ndjson|arff))?\.(gz|bz2|xz|zst|zip)$|\.\w+$"
NO_PROJECT = "is not a foldwise project. Go to one, or make one: foldwise init DIR"


def table_name(file: Path) -> str:
    return re.sub(ENDINGS, "", file.name, flags=re.IGNORECASE) or file.name


def enclosing_project() -> Path | None:
    """The root of the project that the current folder is in, as a path from here."""
    here = Path.cwd()
    for steps, folder in enumerate((here, *here.parents)):
        if (folder / PARAMS).is_file() and (folder / STAGES).is_dir():
            return Path(*[".."] * steps)
    return None


def require_project() -> Path:
    if project := enclosing_project():
        return project
    raise UserError(f"This {NO_PROJECT}")


def has_runs() -> bool:
    return bool(enclosing_project() or DATABASE.exists() or os.environ.get("MLFLOW_TRACKING_URI"))


def require_runs(subject: str = "This") -> Path:
    """The project, or else the current folder if foldwise.fit can have logged runs from it."""
    if not has_runs():
        raise UserError(f"{subject} {NO_PROJECT}")
    return enclosing_project() or Path()


def require_empty(folder: Path, remedy: str = "Name a new one.") -> Path:
    if folder.exists() and (not folder.is_dir() or any(folder.iterdir())):
        raise UserError(f"{folder} is not an empty folder. {remedy}")
    return folder


def home_of(project: Path) -> Path:
    """The real project, also while DVC runs an experiment in a temporary copy of it."""
    in_copy = "DVC_ROOT" in os.environ and ".dvc" in project.resolve().parts
    return Path(os.environ["DVC_ROOT"] if in_copy else project).resolve()


def require_inside(folder: Path, file: str | None, key: str) -> None:
    """dvc.yaml cannot list a file that a parameter may or may not name, so it lists a folder."""
    if file and not Path(os.path.abspath(file)).is_relative_to(folder.absolute()):  # noqa: PTH100
        raise UserError(f'{key} names "{file}", which DVC does not watch. Put it in {folder}/.')
