"""Make a project from the same files that the repository runs on, and point it at data."""

import hashlib
import re
import shutil
import tempfile
from collections.abc import Sequence
from contextlib import chdir, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

from foldwise import paths
from foldwise.environment import PACKAGE, dvc, git
from foldwise.errors import UserError
from foldwise.params import Params, Section, edit_params, flatten, read_yaml
from foldwise.project.release import TEMPLATE, write_files
from foldwise.storage import copy_file

EXAMPLE_FOLDER = PACKAGE / "examples"
DOWNLOAD_TIMEOUT = 20

# These speak of one table's columns or labels, so they cannot outlast it.
ABOUT_THE_TABLE = (
    r"(data|validate)\..*|.*\.(group|time|label|loss|best_of|positive|threshold|slices)"
)
DVC_CONFIG = "[core]\n    analytics = false\n    check_update = false\n    autostage = true\n"


class Download(Section):
    url: str
    sha256: str

    def save(self, destination: Path) -> None:
        """Nothing is kept unless the whole file arrives and has the right hash."""
        import pooch

        pooch.get_logger().setLevel("WARNING")
        try:
            fetch = pooch.HTTPDownloader(timeout=DOWNLOAD_TIMEOUT)
            pooch.retrieve(self.url, self.sha256, destination.name, destination.parent, None, fetch)
        except (OSError, ValueError) as error:
            raise UserError(
                f"The download failed ({str(error).partition('. ')[0]}). Get the file from "
                f"{self.url}, and add --data FILE to this command."
            ) from None


class Example(Section):
    credit: str
    download: Download | None = None  # None if the data comes with foldwise
    params: dict[str, Any]
    tutorial: dict[str, Any]
    tutorial_download: Download | None = None

    @classmethod
    def named(cls, name: str) -> Self:
        return cls.model_validate(read_yaml(EXAMPLE_FOLDER / f"{name}.yaml"))

    def settings(self, tutorial: bool) -> dict[str, Any]:
        recipe = read_yaml(EXAMPLE_FOLDER / "tutorial.yaml") | self.tutorial
        return self.params | recipe if tutorial else self.params


@dataclass(frozen=True)
class Choice:
    """The options of `init` and `use`."""

    data: Path | None = None
    target: str | None = None
    test: Path | None = None
    example: str | None = None
    tutorial: bool = False
    group: str | None = None
    time: str | None = None
    drop: Sequence[str] = ()

    @property
    def columns(self) -> dict[str, Any]:
        """The parameters that --group, --time and --drop set."""
        named = {"split.group": self.group, "split.time": self.time, "data.drop": list(self.drop)}
        return {key: None if v == "null" else v for key, v in named.items() if v}

    def __post_init__(self) -> None:
        if self.example and (self.target or self.test):
            raise UserError("An example has its own --target and --test. Leave them out.")
        only_columns = self.columns and not (self.data or self.target or self.test)
        if not self.example and not (self.data and self.target) and not only_columns:
            raise UserError("Give --data FILE and --target COLUMN, or --example NAME.")
        if self.tutorial and not self.example:
            raise UserError("--tutorial is the recipe of an example. Add --example NAME.")
        for file in (self.data, self.test):
            if file and not file.is_file():
                raise UserError(f"There is no file {file}. Check its name and folder.")


def use_data(choice: Choice) -> dict[str, tuple[Any, Any]]:
    """Bring the data in and edit params.yaml. Returns each changed key's old and new value."""
    defaults = Params().flat()
    before = defaults | flatten(read_yaml(paths.PARAMS))
    settings = {key: before[key] for key in ("data.path", "data.target")}
    if choice.example or choice.data:
        settings = _bring_example(choice.example, choice) if choice.example else _bring_own(choice)

    stale = set()
    leaving = choice.example or settings["data.path"] != before["data.path"]
    former = Path(before["data.path"]).stem
    if leaving and former != "tutorial" and (EXAMPLE_FOLDER / f"{former}.yaml").exists():
        example = Example.named(former)
        recipe = [*example.settings(False).items(), *example.settings(True).items()]
        if example.params["data.target"] == before["data.target"]:  # else a file of the same name
            stale |= {key for key, value in recipe if before[key] == value}
    if choice.example or settings["data.target"] != before["data.target"]:
        stale |= {key for key in defaults if re.fullmatch(ABOUT_THE_TABLE, key)}
    after = {key: defaults[key] for key in defaults if key in stale} | settings | choice.columns
    edit_params(after)
    return {key: (before[key], value) for key, value in after.items() if before[key] != value}


def _bring_own(choice: Choice) -> dict[str, Any]:
    assert choice.data
    data, test = _bring(choice.data, paths.RAW / choice.data.name), None
    if choice.test:
        prefix = "test_" if choice.test.name == choice.data.name else ""
        test = _bring(choice.test, paths.RAW / f"{prefix}{choice.test.name}")
    return {"data.path": data, "data.target": choice.target, "data.test": test}


def _bring_example(name: str, choice: Choice) -> dict[str, Any]:
    example = Example.named(name)
    destination = Path(example.params["data.path"])
    download = (choice.tutorial and example.tutorial_download) or example.download
    if choice.data or not download:
        _bring(choice.data or TEMPLATE / destination, destination)
    elif _digest(destination, "sha256") != download.sha256:
        with tempfile.TemporaryDirectory() as folder:
            download.save(Path(folder, destination.name))
            _bring(Path(folder, destination.name), destination)
    return example.settings(choice.tutorial)


def _bring(source: Path, destination: Path) -> str:
    """Copy a file in and version it. Only a file that git or DVC holds is ever replaced."""
    literal, pointer = f":(literal){destination}", Path(f"{destination}.dvc")
    in_git, held = git("ls-files", "--", literal), _digest(destination, "md5")
    if held != _digest(source, "md5"):
        in_dvc = pointer.exists() and read_yaml(pointer)["outs"][0]["md5"] == held
        if held and (git("status", "--porcelain", "--", literal) if in_git else not in_dvc):
            raise UserError(
                f"{destination} holds other data, of which there is no saved version. "
                f"Rename one of the two files, or save it first: dvc add {destination}"
            )
        copy_file(source, destination)
    if not in_git:
        dvc("add", "--", str(destination))
    return destination.as_posix()


def _digest(path: Path, algorithm: str) -> str | None:
    with suppress(FileNotFoundError), path.open("rb") as file:
        return hashlib.file_digest(file, algorithm).hexdigest()
    return None


def create_project(folder: Path, choice: Choice) -> None:
    """The paths in `choice` must be absolute. If anything fails, `folder` is left as it was."""
    existed = folder.exists()
    remedy = "Name a new one, or, to give a project other data, run foldwise use in it."
    paths.require_empty(folder, remedy).mkdir(parents=True, exist_ok=True)
    try:
        with chdir(folder):
            _fill(choice)
    except BaseException:
        for path in folder.iterdir():
            shutil.rmtree(path) if path.is_dir() else path.unlink()
        if not existed:
            folder.rmdir()
        raise


def _fill(choice: Choice) -> None:
    git("init")
    dvc("init")
    Path(".dvc/config").write_text(DVC_CONFIG)
    for name in ("data/raw/pima.csv", "params.yaml"):
        copy_file(TEMPLATE / name, Path(name))
    write_files()
    edit_params(Params().flat(), paths.PARAMS)  # a checkout's own file may have been edited
    git("add", "--all")
    use_data(choice)
    git("add", "--all")
    commit = ("commit", "--message", "Start a foldwise project")  # `dvc exp run` needs one
    try:
        git(*commit)
    except UserError:  # git does not know the user yet
        git("-c", "user.name=foldwise", "-c", "user.email=foldwise@localhost", *commit)
