"""Make a new project from the same files that the repository runs on."""

import shutil
from contextlib import chdir, suppress
from pathlib import Path

from foldwise import paths
from foldwise.errors import UserError
from foldwise.params.file import Params, edit_params
from foldwise.project.tools import PACKAGE, TEMPLATE, dvc, git
from foldwise.project.use import Choice, use

# pyproject.toml puts the same files into the wheel.
FILES = (
    ".dvcignore",
    ".gitignore",
    "data/raw/README.md",
    "data/raw/pima.csv",
    "dvc.yaml",
    "expectations/README.md",
    "mlruns/.gitkeep",
    "params.yaml",
)
DVC_CONFIG = """[core]
    analytics = false
    check_update = false
    autostage = true
"""


def create_project(folder: Path, choice: Choice) -> None:
    """The paths in `choice` must be absolute. If anything fails, `folder` is left as it was."""
    existed = folder.exists()
    if existed and (not folder.is_dir() or any(folder.iterdir())):
        raise UserError(
            f"{folder} is not an empty folder. Name a new one, or, to give a project other data, "
            "run foldwise use in it."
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
    for name in FILES:
        Path(name).parent.mkdir(parents=True, exist_ok=True)
        shutil.copyfile(TEMPLATE / name, name)
    # The library is copied too, so that DVC can version the code that each result came from.
    skip = shutil.ignore_patterns("__pycache__", "template")
    shutil.copytree(TEMPLATE / "stages", "stages", ignore=skip)
    shutil.copytree(PACKAGE, "foldwise", ignore=skip)
    edit_params(Params().flat(), paths.PARAMS)  # a checkout's own file may have been edited
    git("add", "--all")
    use(choice)
    git("add", "--all")
    _commit()


def _commit() -> None:
    """`dvc exp run` needs a commit, also where git does not know the user yet."""
    commit = ("commit", "--message", "Start a foldwise project")
    with suppress(UserError):
        git(*commit)
        return
    git("-c", "user.name=foldwise", "-c", "user.email=foldwise@localhost", *commit)
