"""Make a project from the same files that the repository runs on, and point it at data."""

import hashlib
import re
import shutil
import tempfile
from collections.abc import Sequence
from contextlib import chdir, closing
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

from foldwise import paths
from foldwise.environment import PACKAGE, dvc, file_digest, git
from foldwise.errors import UserError, require_column
from foldwise.io.cells import spell
from foldwise.io.formats import NPZ_TARGET, NPZ_TARGET_NAMES, read_batches
from foldwise.io.source import ReadState
from foldwise.params import (
    Params,
    Section,
    checked_name,
    edit_params,
    flatten,
    project_name,
    read_yaml,
    set_project_name,
)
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

    data: Sequence[Path] = ()
    target: str | None = None
    test: Path | None = None
    example: str | None = None
    tutorial: bool = False
    group: str | None = None
    time: str | None = None
    drop: Sequence[str] = ()
    name: str | None = None

    @property
    def columns(self) -> dict[str, Any]:
        """The parameters that --group, --time and --drop set."""
        named = {"split.group": self.group, "split.time": self.time, "data.drop": list(self.drop)}
        return {key: None if v == "null" else v for key, v in named.items() if v}

    def __post_init__(self) -> None:
        if self.example and (self.target or self.test):
            raise UserError("An example has its own --target and --test. Leave them out.")
        only_columns = (self.columns or self.name) and not (self.data or self.target or self.test)
        if not self.example and not (self.data and self.target) and not only_columns:
            raise UserError("Give --data FILE and --target COLUMN, or --example NAME.")
        if self.example and len(self.data) > 1:
            raise UserError("An example has one file. Give --data once.")
        if self.name is not None:
            checked_name(self.name)
        if self.tutorial and not self.example:
            raise UserError("--tutorial is the recipe of an example. Add --example NAME.")
        for file in (*self.data, self.test):
            if file and not file.is_file():
                raise UserError(f"There is no file {file}. Check its name and folder.")


def use_data(choice: Choice) -> dict[str, tuple[Any, Any]]:
    """Bring the data in and edit params.yaml. Returns each changed key's old and new value."""
    defaults = Params().flat()
    before = defaults | flatten(read_yaml(paths.PARAMS))
    settings = {key: before[key] for key in ("data.path", "data.target")}
    if not choice.example:
        _require_columns(choice, before)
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
    changes = {key: (before[key], value) for key, value in after.items() if before[key] != value}
    if (name := _name(choice, before, settings)) != (former_name := project_name()):
        set_project_name(name)
        changes["name"] = former_name, name
    return changes


def _name(choice: Choice, before: dict[str, Any], after: dict[str, Any]) -> str | None:
    """It outlasts a new file and a new target, but not both. An example's goes by its table."""
    if choice.name or choice.example:
        return choice.name and checked_name(choice.name)
    if not choice.data:
        return project_name()
    same = any(after[key] == before[key] for key in ("data.path", "data.target"))
    return (project_name() if same else None) or paths.table_name(choice.data[0])


def _require_columns(choice: Choice, before: dict[str, Any]) -> None:
    """Before anything changes. A file that cannot be read yet is left for ingest to explain."""
    same_target = choice.target in (None, before["data.target"])
    options = (before[f"data.{key}"] for key in ("header", "sheet", "encoding"))
    state = ReadState(
        spell(choice.target or before["data.target"]), None, *(options if same_target else ())
    )
    try:
        with closing(read_batches((*choice.data, Path(before["data.path"]))[0], state)) as batches:
            names = list(next(batches))
    except UserError:
        return
    if NPZ_TARGET in names and state.target.lower() in NPZ_TARGET_NAMES:
        return
    if state.header is False and state.target not in names and before["data.header"] == "auto":
        return  # it may have a header after all, which data.header can say
    named = [("--target", choice.target)]
    if not (same_target and before["data.derive"]):
        named += [("--group", choice.group), ("--time", choice.time)]
        named += [("--drop", name) for name in choice.drop]
    for option, name in named:
        if name and not (option in ("--group", "--time") and name in ("auto", "null")):
            require_column(spell(name), names, option)


def _bring_own(choice: Choice) -> dict[str, Any]:
    first, test = choice.data[0], None
    if len(choice.data) == 1:
        data = _bring(first, paths.RAW / first.name)
    else:  # a folder of its own for each set of files, whose names keep them in order
        digest = hashlib.sha256(str([file_digest(file) for file in choice.data]).encode())
        data = (paths.RAW / f"{paths.table_name(first)}-{digest.hexdigest()[:6]}").as_posix()
        for number, file in enumerate(choice.data, 1):
            _bring(file, Path(data, f"{number:03}-{file.name}"))
    if choice.test:
        prefix = "test_" if choice.test.name == first.name else ""
        test = _bring(choice.test, paths.RAW / f"{prefix}{choice.test.name}")
    return {"data.path": data, "data.target": choice.target, "data.test": test}


def _bring_example(name: str, choice: Choice) -> dict[str, Any]:
    example = Example.named(name)
    destination = Path(example.params["data.path"])
    download = (choice.tutorial and example.tutorial_download) or example.download
    if choice.data or not download:
        _bring((*choice.data, TEMPLATE / destination)[0], destination)
    elif file_digest(destination, "sha256") != download.sha256:
        with tempfile.TemporaryDirectory() as folder:
            download.save(Path(folder, destination.name))
            _bring(Path(folder, destination.name), destination)
    return example.settings(choice.tutorial)


def _bring(source: Path, destination: Path) -> str:
    """Copy a file in and version it. Only a file that git or DVC holds is ever replaced."""
    literal, pointer = f":(literal){destination}", Path(f"{destination}.dvc")
    in_git, held = git("ls-files", "--", literal), file_digest(destination)
    if held != file_digest(source):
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
    copy_file(TEMPLATE / paths.PARAMS, paths.PARAMS)
    pima = paths.RAW / "pima.csv"
    copy_file(choice.data[0] if choice.example == "pima" and choice.data else TEMPLATE / pima, pima)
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
