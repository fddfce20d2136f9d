"""git and DVC, and the files that every project is made from."""

import os
import subprocess
import sys
from pathlib import Path

from foldwise.errors import UserError

PACKAGE = Path(__file__).parents[1]
# A wheel carries the repository's own project files; a checkout or a project has them around it.
TEMPLATE = PACKAGE / "template" if (PACKAGE / "template").exists() else PACKAGE.parent


def git(*arguments: str) -> str:
    return _run("git", *arguments)


def dvc(*arguments: str) -> str:
    return _run(sys.executable, "-m", "dvc", *arguments)


def _run(*command: str) -> str:
    path = os.pathsep.join([str(Path(sys.executable).parent), os.environ["PATH"]])  # for `python`
    done = subprocess.run(command, capture_output=True, text=True, env=os.environ | {"PATH": path})
    if done.returncode:
        raise UserError(done.stderr.strip().removeprefix("error: "))
    return done.stdout
