"""How large a table may be. Each limit lies above real use, and is checked before the work."""

from foldwise.errors import UserError

FILE_BYTES = 8 * 2**30
UNPACKED_BYTES = 16 * 2**30
CELL_BYTES = 16 * 2**20
COLUMNS = 20_000
CLASSES = 1_000


def check_file(size: float) -> None:
    _check_bytes("The file holds", size, FILE_BYTES)


def check_unpacked(size: float) -> None:
    _check_bytes("The file unpacks to about", size, UNPACKED_BYTES)


def check_columns(count: int) -> None:
    if count > COLUMNS:
        raise UserError(
            f"The table has {count:,} columns, and the limit is {COLUMNS:,}. "
            "Save it with fewer columns, and one row per example."
        )


def _check_bytes(subject: str, size: float, limit: int) -> None:
    if size > limit:
        raise UserError(
            f"{subject} {size / 2**30:,.1f} GiB, and the limit is {limit / 2**30:g} GiB. "
            "Use a part of its rows."
        )
