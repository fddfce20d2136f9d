"""From a path or a stream, compressed or not, to a plain file that can be read at any place."""

import bz2
import gzip
import lzma
import tempfile
import zipfile
import zlib
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import IO, Any, BinaryIO

import pyarrow as pa

from foldwise.errors import UserError, did_you_mean, quoted
from foldwise.tables import limits

BLOCK = 2**24

_CODECS: dict[bytes, Callable[[Any], Any]] = {
    b"\x1f\x8b": gzip.open,
    b"BZh": bz2.open,
    b"\xfd7zXZ": lzma.open,
    b"\x28\xb5\x2f\xfd": lambda file: pa.CompressedInputStream(file, "zstd"),
}
_DAMAGE = (EOFError, gzip.BadGzipFile, zlib.error, lzma.LZMAError, zipfile.BadZipFile)


@contextmanager
def unpacked(source: Path | BinaryIO) -> Iterator[IO[bytes]]:
    """The content as a seekable file. Streams and compressed files go through a temporary one."""
    with ExitStack() as stack:
        file: IO[bytes]
        if isinstance(source, Path):
            _check_exists(source)
        if isinstance(source, Path) and source.is_file():
            limits.check_file(source.stat().st_size)
            file = stack.enter_context(source.open("rb"))
        else:
            stream = stack.enter_context(source.open("rb")) if isinstance(source, Path) else source
            file = stack.enter_context(_copy(stream))
        try:
            if content := _content(file):
                packed, size = file, size_of(file)
                file = stack.enter_context(_copy(content, lambda: packed.tell() / size))
            file.seek(0)
            yield file
        except _DAMAGE as error:
            raise UserError(f"It is damaged or cut short ({error}). Fetch it again.") from error


def size_of(file: IO[bytes]) -> int:
    place, size = file.tell(), file.seek(0, 2)
    file.seek(place)
    return size


def start_of(file: IO[bytes], count: int = 8) -> bytes:
    file.seek(0)
    start = file.read(count)
    file.seek(0)
    return start


def members(file: IO[bytes]) -> list[str]:
    """The files in a zip archive, such as a workbook or an .npz; none for any other file."""
    if not start_of(file).startswith(b"PK\x03\x04"):
        return []
    with zipfile.ZipFile(file) as archive:
        limits.check_unpacked(sum(member.file_size for member in archive.infolist()))
        names = archive.namelist()
    file.seek(0)
    return [name for name in names if not name.endswith("/") and "__MACOSX" not in name]


def is_workbook(file: IO[bytes]) -> bool:
    old_excel = start_of(file).startswith(b"\xd0\xcf\x11\xe0")
    return old_excel or any(name.startswith(("xl/", "content.xml")) for name in members(file))


def is_arrays(file: IO[bytes]) -> bool:
    return any(name.endswith(".npy") for name in members(file))


def _content(file: IO[bytes]) -> IO[bytes] | None:
    """A stream of what a compressed file holds."""
    for magic, codec in _CODECS.items():
        if start_of(file).startswith(magic):
            return codec(file)
    names = members(file)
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
                limits.check_unpacked(copy.tell() / share_read())
        yield copy


def _check_exists(path: Path) -> None:
    if path.is_dir():
        raise UserError("It is a folder. Name a file in it.")
    if not path.exists():
        hint = did_you_mean(path.name, (other.name for other in path.parent.glob("*")))
        raise UserError(f"There is no such file.{hint}")
