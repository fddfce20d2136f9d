"""How every stage script is run."""

from collections.abc import Callable

from foldwise.errors import run_and_exit
from foldwise.params.file import Params, load_params


def run_stage(main: Callable[[Params], None]) -> None:
    run_and_exit(lambda: main(load_params()))
