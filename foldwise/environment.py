"""What foldwise runs on: its code, its libraries and their settings, the process, the machine."""

import errno
import hashlib
import importlib
import os
import platform
import re
import signal
import subprocess
import sys
import zlib
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from functools import cache, partial
from importlib.metadata import PackageNotFoundError, version
from pathlib import Path
from typing import Any, NoReturn

from foldwise.errors import UserError

PACKAGE = Path(__file__).parent
# These decide the numbers that a run gives.
NUMERICAL_STACK = (
    *("tensorflow", "keras", "numpy", "scipy"),
    *("pandas", "pyarrow", "scikit-learn", "imbalanced-learn", "lightgbm"),
)
SETTINGS = {
    # Nothing calls home.
    "DVC_NO_ANALYTICS": "1",
    "GX_ANALYTICS_ENABLED": "false",
    "MLFLOW_DISABLE_TELEMETRY": "true",
    "MLFLOW_MODEL_CATALOG_URI": "",
    "ORT_DISABLE_TELEMETRY": "1",
    # Nothing chatters.
    "MLFLOW_ENABLE_ARTIFACTS_PROGRESS_BAR": "false",
    "MLFLOW_SUPPRESS_PRINTING_URL_TO_STDOUT": "true",
    "TF_CPP_MIN_LOG_LEVEL": "3",
    "TF_ENABLE_ONEDNN_OPTS": "0",
    "MLFLOW_HTTP_REQUEST_MAX_RETRIES": "2",  # the default waits minutes for a server that is down
    "MLFLOW_LOG_UV_FILES": "false",  # a model's requirements are its own, not the project's
    # Unless asked, XLA leaves AVX-512 unused, and copies some weights in every step.
    "XLA_FLAGS": "--xla_cpu_prefer_vector_width=512 "
    "--xla_cpu_copy_insertion_use_region_analysis=true",
}
CONTAINER_LIMIT = Path("/sys/fs/cgroup/memory.max")
MOST_MAPPINGS = Path("/proc/sys/vm/max_map_count")
SPARE_MAPPINGS = 4000  # a default training takes about 700, and several may be under way
ON_EXIT = ExitStack()  # run_and_exit skips Python's own exit handlers, but not these
MOST_PROGRAMS = 60  # of a few megabytes each


@contextmanager
def library_settings(**forced: str) -> Iterator[None]:
    """SETTINGS, unless the user has set them, for as long as a library is imported or used."""
    changes = {name: v for name, v in SETTINGS.items() if name not in os.environ} | forced
    before = {name: os.environ[name] for name in changes if name in os.environ}
    os.environ.update(changes)
    try:
        yield
    finally:
        for name in changes:
            os.environ.pop(name, None)
        os.environ.update(before)


def optional(module: str, extra: str) -> Any:
    try:
        with library_settings():
            return importlib.import_module(module)
    except ImportError:
        raise UserError(f'This needs an extra. In the checkout: pip install ".[{extra}]"') from None


def installed(library: str) -> str | None:
    with suppress(PackageNotFoundError):
        return version(library)
    return None


def digest_of_files(path: Path) -> str:
    """Of a file or a folder of code, whatever line endings git has given it."""
    names = {file.relative_to(path).as_posix(): file for file in (path, *path.rglob("*"))}
    digest = hashlib.sha256()
    for name, file in sorted(names.items()):
        if file.is_file() and not re.search(r"^template/|__pycache__/|(^|/)\..", name):
            digest.update(name.encode() + file.read_bytes().replace(b"\r\n", b"\n"))
    return digest.hexdigest()[:12]


def file_digest(path: Path, algorithm: str = "md5") -> str | None:
    """None if it is not a plain file."""
    if not path.is_file():
        return None
    with path.open("rb") as file:
        return hashlib.file_digest(file, algorithm).hexdigest()


@cache
def library_digest() -> str:
    """Of foldwise's code and the numerical stack, which together decide a result."""
    versions = [installed(library) for library in NUMERICAL_STACK]
    return hashlib.sha256(f"{digest_of_files(PACKAGE)}{versions}".encode()).hexdigest()[:12]


def keep_compiled(folder: Path) -> None:
    """Keep XLA's programs between runs. Call this before TensorFlow is imported."""
    import numpy as np

    # The programs are machine code, so a copied project must not run them on another processor.
    instructions = np.show_config(mode="dicts")["SIMD Extensions"]
    machine = [platform.node(), instructions, installed("tensorflow"), os.environ["XLA_FLAGS"]]
    own = folder / hashlib.sha256(str(machine).encode()).hexdigest()[:12]
    own.mkdir(parents=True, exist_ok=True)
    for old in sorted(folder.glob("*/*.pb"), key=os.path.getmtime)[:-MOST_PROGRAMS]:
        _drop(old)
    _drop_damaged(own)
    ON_EXIT.callback(_drop_damaged, own)
    os.environ.setdefault("TF_XLA_FLAGS", f'--tf_xla_persistent_cache_directory="{own}"')


def _drop_damaged(folder: Path) -> None:
    """TensorFlow fails on a damaged program, so each gets an empty file named by its checksum."""
    for program in folder.glob("*.pb"):
        with suppress(FileNotFoundError):  # another training may be tidying up too
            mark = program.with_suffix(f".{zlib.crc32(program.read_bytes()):08x}.crc")
            if set(folder.glob(f"{program.stem}.*.crc")) <= {mark}:
                mark.touch()
            else:
                _drop(program)


def _drop(program: Path) -> None:
    for file in list(program.parent.glob(f"{program.stem}.*")):
        file.unlink(missing_ok=True)


def cores() -> int:
    """That this process may use."""
    return len(os.sched_getaffinity(0)) if sys.platform == "linux" else os.cpu_count() or 1


def require_memory(size: float, job: str, remedy: str) -> None:
    """Refuse a job of `size` more bytes, before the system kills it without a word."""
    import psutil

    free = psutil.virtual_memory().available
    if CONTAINER_LIMIT.exists() and (limit := CONTAINER_LIMIT.read_text().strip()).isdigit():
        free = min(free, int(limit) - psutil.Process().memory_info().rss)
    if size > free:
        sizes = f"{size / 2**30:,.1f} GiB of memory, and {free / 2**30:,.1f} GiB is free"
        raise UserError(f"{job} needs about {sizes}. {remedy}")


def require_room_to_compile() -> None:
    """TensorFlow keeps each compiled program mapped, and aborts at Linux's limit on mappings."""
    if not MOST_MAPPINGS.exists():
        return
    spare = int(MOST_MAPPINGS.read_text()) - Path("/proc/self/maps").read_bytes().count(b"\n")
    if spare < SPARE_MAPPINGS:
        raise OSError(
            "This process has trained as many networks as the system's vm.max_map_count allows. "
            "Go on in a new one, or raise that limit. A search goes on with the same command."
        )


def run_and_exit(work: Callable[[], int | None]) -> NoReturn:
    """Do `work` as the whole process."""
    signal.signal(signal.SIGINT, signal.default_int_handler)
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    for stream in (sys.stdout, sys.stderr):  # an ASCII locale cannot show every column's name
        stream.reconfigure(errors="backslashreplace")  # type: ignore[union-attr]
    status = status_of(work)
    with suppress(OSError):
        ON_EXIT.close()
        sys.stdout.flush()
    os._exit(status)  # unloading the large libraries would take another second


def status_of(work: Callable[[], int | None]) -> int:
    """Do `work` for its exit status. If the user or the machine makes it fail, say so plainly."""
    try:
        with library_settings():
            status = work()
        sys.stdout.flush()
        return status or 0
    except BrokenPipeError:
        pass  # the reader, such as `head`, has seen enough
    except (UserError, OSError) as error:
        full = getattr(error, "errno", None) == errno.ENOSPC
        remedy = ". Free some space and run the command again." if full else ""
        print(f"error: {error}{remedy}", file=sys.stderr)
    except KeyboardInterrupt:
        print("interrupted", file=sys.stderr)
        return 130
    return 1


def run_tool(tool: str, *arguments: str) -> str:
    """The output of `git` or `dvc`."""
    command = [sys.executable, "-m", tool] if tool == "dvc" else [tool]
    path = os.pathsep.join([str(Path(sys.executable).parent), os.environ["PATH"]])  # for `python`
    settings = SETTINGS | os.environ | {"PATH": path}
    done = subprocess.run(
        [*command, *arguments], capture_output=True, text=True, errors="replace", env=settings
    )
    if bare := re.search(r"Unsupported value of type 'date\w*' in '(.*)'", done.stderr):
        raise UserError(f'DVC cannot read the date in {bare[1]}. Quote it, as in "2015-01-01".')
    if done.returncode:
        raise UserError(done.stderr.strip().removeprefix("error: "))
    return done.stdout


git = partial(run_tool, "git")
dvc = partial(run_tool, "dvc")
