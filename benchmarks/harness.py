"""What the benchmarks share: the data, the pipeline in one process, and printing."""

import os
import platform
import subprocess
import sys
import time
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from foldwise.features.encoded import Encoded, encode_rows
from foldwise.params.file import Params
from foldwise.sampling.augment import augment_rows
from foldwise.sampling.places import Split
from foldwise.sampling.split import split_rows
from foldwise.tables.dataset import Dataset
from foldwise.tables.ingest import ingest

ON_PATH = {"PATH": f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"}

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


@dataclass(frozen=True)
class Prepared:
    """The stages up to encode, done by the product's own functions."""

    params: Params
    dataset: Dataset
    split: Split
    encoded: Encoded

    @classmethod
    def of(cls, changes: Mapping[str, Any]) -> "Prepared":
        params = Params().changed(changes)
        dataset = ingest(params.data)
        split = split_rows(dataset, params.split)
        added = augment_rows(dataset, split, params.augment)
        return cls(params, dataset, split, encode_rows(dataset, split, added, params.encode))

    def train(self, changes: Mapping[str, Any] | None = None, **options: Any) -> Any:
        from foldwise.training.plan import plan_networks
        from foldwise.training.train import train_model

        params = self.params.changed(changes or {})
        plans = plan_networks(self.encoded, params.model, params.train)
        return train_model(self.encoded, plans, params.decision, **options)

    def test_metrics(self, trained: Any) -> dict[str, float]:
        rows = self.split.test
        inputs = self.encoded.encoder.apply(self.dataset.table.iloc[rows], self.encoded.rates)
        return trained.task.metrics(self.dataset.y[rows], trained.ensemble.run(inputs))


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
