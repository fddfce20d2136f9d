"""The error a user sees: what is wrong, where, and what to do, with no traceback."""

import difflib
import errno
import os
import sys
from collections.abc import Callable, Iterable
from contextlib import suppress
from typing import NoReturn


class UserError(ValueError):
    """A problem that the user can fix. The message gives the cause and the remedy."""


def did_you_mean(name: str, choices: Iterable[str]) -> str:
    """A sentence that suggests the nearest choice, with a leading space; empty if none is near."""
    by_lower_case = {choice.lower(): choice for choice in choices}
    nearest = difflib.get_close_matches(name.lower(), by_lower_case, n=1)
    return f' Did you mean "{by_lower_case[nearest[0]]}"?' if nearest else ""


def quoted(names: Iterable[object], most: int = 8) -> str:
    """`"a", "b" and 3 more`, for messages."""
    names = list(names)
    shown = ", ".join(f'"{name}"' for name in names[:most])
    return f"{shown} and {len(names) - most:,} more" if len(names) > most else shown


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def run_and_exit(work: Callable[[], object]) -> NoReturn:
    """Do `work`. If the user or the machine makes it fail, print one plain message."""
    status = 1
    try:
        work()
        sys.stdout.flush()
        status = 0
    except BrokenPipeError:
        pass  # the reader, such as `head`, has seen enough
    except (UserError, OSError) as error:
        full = getattr(error, "errno", None) == errno.ENOSPC
        remedy = ". Free some space and run the command again." if full else ""
        print(f"error: {error}{remedy}", file=sys.stderr)
    except KeyboardInterrupt:
        print("interrupted", file=sys.stderr)
        status = 130
    with suppress(OSError):
        sys.stdout.flush()
    os._exit(status)  # unloading the large libraries would take another second
