"""foldwise init"""

import shlex
from pathlib import Path
from typing import Any

from foldwise.cli.use import print_credit
from foldwise.project.create import create_project
from foldwise.project.use import Choice


def run(folder: Path, **options: Any) -> None:
    if not any(options[name] for name in ("data", "target", "test", "example")):
        options["example"] = "pima"
    choice = Choice(**options)
    create_project(folder, choice)
    print_credit(choice)
    print(f"The project is ready. Next: cd {shlex.quote(str(folder))} && dvc repro")
