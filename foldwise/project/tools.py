"""git and DVC, and the files that every project is made from."""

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
    done = subprocess.run(command, capture_output=True, text=True)
    if done.returncode:
        raise UserError(f"`{' '.join(command)}` failed: {done.stderr.strip()}")
    return done.stdout
