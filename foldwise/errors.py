"""The error a user sees: what is wrong, where, and what to do, with no traceback."""

import difflib
from collections.abc import Collection, Iterable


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


def require_column(name: str, columns: Collection[str], origin: str, hint: str = "") -> None:
    """`origin` is the parameter or option that names the column."""
    if name not in columns:
        hint = hint or did_you_mean(name, columns) or f" The columns are {quoted(columns)}."
        raise UserError(f'{origin} names "{name}", but the table has no such column.{hint}')
