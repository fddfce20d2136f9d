"""Make a project from the same files that the repository runs on, and point it at data."""

import filecmp
import hashlib
import shutil
import tempfile
from contextlib import chdir, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

from foldwise import paths
from foldwise.environment import PACKAGE, dvc, git
from foldwise.errors import UserError
from foldwise.params import Params, Section, edit_params, flatten, read_yaml
from foldwise.project.release import TEMPLATE, copy_from_template, write_files
from foldwise.storage import replacing

EXAMPLE_FOLDER = PACKAGE / "examples"
DOWNLOAD_TIMEOUT = 20

# These speak of one table's columns or labels, so they cannot outlast it.
ABOUT_THE_TABLE = (
    "data.",
    "validate.",
    "split.group",
    "split.time",
    "encode.label",
    "decision.positive",
    "decision.threshold",
    "evaluate.slices",
)

DVC_CONFIG = """[core]
    analytics = false
    check_update = false
    autostage = true
"""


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

    def source(self, tutorial: bool) -> Download | None:
        return (tutorial and self.tutorial_download) or self.download


def _example_at(data_path: str) -> Example | None:
    """The example whose data is kept at `data_path`, if any."""
    name = Path(data_path).stem
    if name == "tutorial" or not (EXAMPLE_FOLDER / f"{name}.yaml").exists():
        return None
    return Example.named(name)


@dataclass(frozen=True)
class Choice:
    """The options of `init` and `use`."""

    data: Path | None = None
    target: str | None = None
    test: Path | None = None
    example: str | None = None
    tutorial: bool = False

    def __post_init__(self) -> None:
        if self.example and (self.target or self.test):
            raise UserError(
                "An example has its own target and test rows. Drop --target and --test."
            )
        if not self.example and not (self.data and self.target):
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
    settings = _bring_example(choice) if choice.example else _bring_own(choice)

    stale = set()
    leaving = choice.example or settings["data.path"] != before["data.path"]
    if leaving and (example := _example_at(before["data.path"])):
        recipe = [*example.settings(False).items(), *example.settings(True).items()]
        stale |= {key for key, value in recipe if before[key] == value}
    if choice.example or settings["data.target"] != before["data.target"]:
        stale |= {key for key in defaults if key.startswith(ABOUT_THE_TABLE)}
    after = {key: defaults[key] for key in defaults if key in stale} | settings
    edit_params(after)
    return {key: (before[key], value) for key, value in after.items() if before[key] != value}


def _bring_own(choice: Choice) -> dict[str, Any]:
    assert choice.data
    data, test = paths.RAW / choice.data.name, None
    _bring(choice.data, data)
    if choice.test:
        test = paths.RAW / (
            f"test_{data.name}" if choice.test.name == data.name else choice.test.name
        )
        _bring(choice.test, test)
    return {
        "data.path": data.as_posix(),
        "data.target": choice.target,
        "data.test": test and test.as_posix(),
    }


def _bring_example(choice: Choice) -> dict[str, Any]:
    assert choice.example
    example = Example.named(choice.example)
    destination, download = Path(example.params["data.path"]), example.source(choice.tutorial)
    if choice.data or not download:
        _bring(choice.data or TEMPLATE / destination, destination)
    elif not destination.exists() or _digest(destination, "sha256") != download.sha256:
        with tempfile.TemporaryDirectory() as folder:
            download.save(Path(folder, destination.name))
            _bring(Path(folder, destination.name), destination)
    return example.settings(choice.tutorial)


def _bring(source: Path, destination: Path) -> None:
    """Copy a file in and version it. Only a file that git or DVC holds is ever replaced."""
    literal = f":(literal){destination}"
    in_git = git("ls-files", "--", literal)
    if not destination.exists() or not filecmp.cmp(source, destination, shallow=False):
        saved = not git("status", "--porcelain", "--", literal) if in_git else _in_dvc(destination)
        if destination.exists() and not saved:
            raise UserError(
                f"{destination} holds other data, of which there is no saved version. "
                f"Rename one of the two files, or save it first: dvc add {destination}"
            )
        with replacing(destination) as scratch:
            shutil.copyfile(source, scratch)
    if not in_git:
        dvc("add", "--", str(destination))


def _in_dvc(path: Path) -> bool:
    pointer = path.with_name(f"{path.name}.dvc")
    if not (pointer.exists() and path.exists()):
        return False
    return read_yaml(pointer)["outs"][0]["md5"] == _digest(path, "md5")


def _digest(path: Path, algorithm: str) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, algorithm).hexdigest()


def create_project(folder: Path, choice: Choice) -> None:
    """The paths in `choice` must be absolute. If anything fails, `folder` is left as it was."""
    existed = folder.exists()
    paths.require_empty(
        folder, "Name a new one, or, to give a project other data, run foldwise use in it."
    )
    folder.mkdir(parents=True, exist_ok=True)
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
        copy_from_template(Path(name))
    write_files()
    edit_params(Params().flat(), paths.PARAMS)  # a checkout's own file may have been edited
    git("add", "--all")
    use_data(choice)
    git("add", "--all")
    _commit()


def _commit() -> None:
    """`dvc exp run` needs a commit, also where git does not know the user yet."""
    commit = ("commit", "--message", "Start a foldwise project")
    with suppress(UserError):
        git(*commit)
        return
    git("-c", "user.name=foldwise", "-c", "user.email=foldwise@localhost", *commit)
