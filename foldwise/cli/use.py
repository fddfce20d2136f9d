"""foldwise use"""

from typing import Any

from foldwise import paths
from foldwise.params.file import as_text
from foldwise.project.examples import Example
from foldwise.project.use import Choice, use


def run(**options: Any) -> None:
    choice = Choice(**options)
    for key, (old, new) in use(choice).items():
        print(f"{key}: {as_text(old)} -> {as_text(new)}")
    print_credit(choice)
    if paths.KEPT_SUITE.exists():
        print(f"The data is held to {paths.KEPT_SUITE}. Delete that if this is another table.")
    print("Next: dvc repro")


def print_credit(choice: Choice) -> None:
    if choice.example:
        print(f"Data: {Example.named(choice.example).credit}")
