"""One pass over one file: opening it, compressed or not, within the limits on its size."""

import bz2
import gzip
import lzma
import tempfile
import zipfile
import zlib
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import IO, Any, BinaryIO, Literal, NamedTuple

import pyarrow as pa

from foldwise.errors import UserError, did_you_mean, quoted

# Each limit lies above real use, and is checked before the work.
FILE_BYTES = 8 * 2**30
UNPACKED_BYTES = 16 * 2**30
CELL_BYTES = 16 * 2**20
MOST_TABLE_COLUMNS = 20_000
BLOCK = 2**24
_CODECS: dict[bytes, Callable[[Any], Any]] = {
    b"\x1f\x8b": gzip.open,
    b"BZh": bz2.open,
    b"\xfd7zXZ": lzma.open,
    b"\x28\xb5\x2f\xfd": lambda file: pa.CompressedInputStream(file, "zstd"),
}
_DAMAGE = (EOFError, gzip.BadGzipFile, zlib.error, lzma.LZMAError, zipfile.BadZipFile)


class Layout(NamedTuple):
    """How the training file had its columns, which helps to read another."""

    orders: list[list[str]]  # what a file may hold: every column, all but the target, the inputs
    header: bool
    levels: frozenset[str]  # of its categories, where "Total" may be an ordinary one


@dataclass
class ReadState:
    """What every format's reader is told, and what it reports back."""

    target: str
    training: Layout | None = None  # None if this is the training file
    header: Literal["auto"] | bool = "auto"  # the reader settles "auto"
    sheet: str | None = None
    encoding: str = "auto"
    encoding_found: str | None = None  # None for a file that is not text
    share_done: float = 0
    notes: list[str] = field(default_factory=list)

    @property
    def names(self) -> set[str]:
        """Column names to expect, by which a header or a sheet is recognised."""
        return set(self.training.orders[0]) if self.training else {self.target}


def batch_rows(columns: int) -> int:
    """How many rows to hold at once: few enough for memory, and enough to work by column."""
    return min(max(500_000 // max(columns, 1), 1_000), 50_000)


@contextmanager
def naming(file: object) -> Iterator[None]:
    """Put a file's name before the errors that its content causes."""
    try:
        yield
    except UserError as error:
        raise UserError(f"{file}: {error}") from error


@contextmanager
def unpacked(source: Path | BinaryIO) -> Iterator[IO[bytes]]:
    """The content as a seekable file. Streams and compressed files go through a temporary one."""
    with ExitStack() as stack:
        file = stack.enter_context(_opened(source)) if isinstance(source, Path) else source
        if not isinstance(source, Path) or not source.is_file():
            file = stack.enter_context(_copy(file))
        try:
            if content := _content(file):
                packed, size = file, size_of(file)
                file = stack.enter_context(_copy(content, lambda: packed.tell() / size))
            file.seek(0)
            yield file
        except _DAMAGE as error:
            raise UserError(f"It is damaged or cut short ({error}). Fetch it again.") from error


def _opened(path: Path) -> IO[bytes]:
    if path.is_dir():
        raise UserError("It is a folder. Name a file in it.")
    if not path.exists():
        hint = did_you_mean(path.name, (other.name for other in path.parent.glob("*")))
        raise UserError(f"There is no such file.{hint}")
    _check_bytes("The file holds", path.stat().st_size, FILE_BYTES)
    return path.open("rb")


def size_of(file: IO[bytes]) -> int:
    place, size = file.tell(), file.seek(0, 2)
    file.seek(place)
    return size


def start_of(file: IO[bytes], count: int = 8) -> bytes:
    file.seek(0)
    start = file.read(count)
    file.seek(0)
    return start


def zip_members(file: IO[bytes]) -> list[str]:
    """The files in a zip archive, such as a workbook or an .npz; none for any other file."""
    if not start_of(file).startswith(b"PK\x03\x04"):
        return []
    with zipfile.ZipFile(file) as archive:
        check_unpacked(sum(member.file_size for member in archive.infolist()))
        names = archive.namelist()
    file.seek(0)
    return [name for name in names if not name.endswith("/") and "__MACOSX" not in name]


def is_workbook(file: IO[bytes]) -> bool:
    old_excel = start_of(file).startswith(b"\xd0\xcf\x11\xe0")
    return old_excel or any(name.startswith(("xl/", "content.xml")) for name in zip_members(file))


def is_arrays(file: IO[bytes]) -> bool:
    return any(name.endswith(".npy") for name in zip_members(file))


def _content(file: IO[bytes]) -> IO[bytes] | None:
    """A stream of what a compressed file holds."""
    for magic, codec in _CODECS.items():
        if start_of(file).startswith(magic):
            return codec(file)
    names = zip_members(file)
    if not names or is_workbook(file) or is_arrays(file):
        return None
    if len(names) > 1:
        raise UserError(f"It holds several files: {quoted(names)}. Unpack it and name one.")
    try:
        return zipfile.ZipFile(file).open(names[0])
    except RuntimeError as error:  # a password, or a rare kind of compression
        raise UserError("It is a zip file that cannot be opened here. Unpack it first.") from error


@contextmanager
def _copy(stream: IO[bytes], share_read: Callable[[], float] = lambda: 1) -> Iterator[IO[bytes]]:
    with tempfile.TemporaryFile() as copy:
        while block := stream.read(BLOCK):
            copy.write(block)
            if copy.tell() > 4 * BLOCK:  # enough to project the whole from
                check_unpacked(copy.tell() / share_read())
        yield copy


def check_unpacked(size: float) -> None:
    _check_bytes("The file unpacks to about", size, UNPACKED_BYTES)


def _check_bytes(subject: str, size: float, limit: int) -> None:
    if size > limit:
        sizes = f"{size / 2**30:,.1f} GiB, and the limit is {limit / 2**30:g} GiB"
        raise UserError(f"{subject} {sizes}. Use a part of its rows.")


def check_columns(count: int) -> None:
    if count > MOST_TABLE_COLUMNS:
        raise UserError(
            f"The table has {count:,} columns, and the limit is {MOST_TABLE_COLUMNS:,}. "
            "Save it with fewer columns, and one row per example."
        )
