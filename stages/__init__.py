"""One script per DVC stage: it reads its inputs, calls its step, and writes the result."""

import gc
import signal
from collections.abc import Callable

gc.set_threshold(200_000)  # collecting garbage while importing wastes a fifth of the time
signal.signal(signal.SIGINT, signal.SIG_DFL)  # so that Ctrl-C in an import gives no traceback


def run_stage(main: Callable) -> None:
    """Only on the pinned versions. A problem that the user can fix ends in a plain message."""
    from foldwise.environment import run_and_exit
    from foldwise.params import load_params, require_sections
    from foldwise.project.release import require_pins

    def checked() -> None:
        require_pins()
        main(require_sections(load_params()))

    run_and_exit(checked)
