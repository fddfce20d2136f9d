"""How every stage script is run."""

import os
import sys
from collections.abc import Callable

from foldwise.errors import exit_status
from foldwise.params.file import Params, load_params


def run_stage(main: Callable[[Params], None]) -> None:
    status = exit_status(lambda: main(load_params()))
    sys.stdout.flush()
    os._exit(status)  # all is written; unloading the large libraries would take another second
