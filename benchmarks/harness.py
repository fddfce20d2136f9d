"""What the benchmarks share: the data, timing, and printing."""

import os
import platform
import subprocess
import sys
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

import numpy as np

ON_PATH = {"PATH": f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"}
ON_PATH |= {"DVC_NO_ANALYTICS": "1", "MLFLOW_DISABLE_TELEMETRY": "true"}

# A small process of its own measures, as a child starts with its parent's peak memory.
METER = """
import resource, subprocess, sys, time
started = time.perf_counter()
subprocess.run(sys.argv[1:], stdout=subprocess.DEVNULL, check=True)
print(time.perf_counter() - started, resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss)
"""


def datasets() -> Path:
    folder = os.environ.get("FOLDWISE_DATASETS")
    if not folder:
        sys.exit("Set FOLDWISE_DATASETS to the folder of data sets; see docs/benchmarks.md.")
    return Path(folder)


class Watch:
    seconds = 0.0


@contextmanager
def timed() -> Iterator[Watch]:
    watch, started = Watch(), time.perf_counter()
    yield watch
    watch.seconds = time.perf_counter() - started


def command(folder: Path, *words: object) -> tuple[float, float]:
    """Run a command as a user would. Returns its seconds, and its largest process's GiB."""
    done = subprocess.run(
        [sys.executable, "-S", "-c", METER, *map(str, words)],
        cwd=folder,
        env=os.environ | ON_PATH,
        stdout=subprocess.PIPE,
        check=True,
    )
    seconds, kibibytes = map(float, done.stdout.split())
    return seconds, kibibytes / 2**20


def geometric_mean(ratios: Sequence[float]) -> float:
    return float(np.exp(np.mean(np.log(ratios))))


def heading(*names: str) -> None:
    print()
    row(*names)
    row(*["---"] * len(names))


def row(*cells: object) -> None:
    shown = [f"{cell:.4g}" if isinstance(cell, float) else str(cell) for cell in cells]
    print(f"| {' | '.join(shown)} |", flush=True)


def machine() -> str:
    return f"{os.cpu_count()} cores, {platform.machine()}, Python {platform.python_version()}"
