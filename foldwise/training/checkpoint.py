"""A long training is saved as it goes, and goes on from there to the very same result."""

import hashlib
import json
import math
import time
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np

from foldwise import paths
from foldwise.features.encoded import Encoded
from foldwise.training.plan import Plan

SECONDS_BETWEEN = 10.0


@dataclass
class Course:
    """How one network's training has gone so far."""

    curves: dict[str, list[float]] = field(default_factory=dict)
    merit: float = math.inf
    kept_epoch: int = 0
    weights: list[np.ndarray] = field(default_factory=list)  # of the kept epoch
    outputs: np.ndarray = field(default_factory=lambda: np.zeros(0))

    @property
    def epochs(self) -> int:
        return len(self.curves.get("train_loss", ()))

    def add(self, scores: dict[str, float]) -> None:
        for name, value in scores.items():
            self.curves.setdefault(name, []).append(value)

    def keep(self, weights: list[np.ndarray], outputs: np.ndarray) -> None:
        self.kept_epoch, self.weights, self.outputs = self.epochs, weights, outputs


class Checkpoint:
    """Named after all that decides the result, so that it is never taken for another training."""

    def __init__(self, folder: Path, plans: list[Plan], kind: str, data_digest: str) -> None:
        digest = hashlib.sha256(f"{plans}{data_digest}".encode()).hexdigest()[:20]
        self.path = folder / f"{digest}-{kind}.npz"
        self._started = self._saved = time.monotonic()

    def save_if_due(self, state: Sequence[Any], course: Course, finished: bool) -> None:
        if time.monotonic() - (self._started if finished else self._saved) < SECONDS_BETWEEN:
            return
        arrays = {f"state_{i}": variable.numpy() for i, variable in enumerate(state)}
        arrays |= {f"kept_{i}": weight for i, weight in enumerate(course.weights)}
        notes = json.dumps([course.curves, course.merit, course.kept_epoch, len(course.weights)])
        with paths.replacing(self.path) as scratch:
            np.savez(scratch, notes=notes, outputs=course.outputs, **arrays)
        self._saved = time.monotonic()

    def restore(self, state: Sequence[Any]) -> Course | None:
        if not self.path.exists():
            return None
        with np.load(self.path) as saved:
            for i, variable in enumerate(state):
                variable.assign(saved[f"state_{i}"])
            curves, merit, kept_epoch, kept = json.loads(str(saved["notes"]))
            weights = [saved[f"kept_{i}"] for i in range(kept)]
            course = Course(curves, merit, kept_epoch, weights, saved["outputs"])
        print(f"Resuming from a checkpoint, after epoch {course.epochs}", flush=True)
        return course


def digest_of(encoded: Encoded) -> str:
    """Of the training data, and of the code that trains on it."""
    digest = hashlib.sha256(code_digest().encode())
    for array in (*encoded.inputs, encoded.y, encoded.folds, encoded.trains):
        digest.update(np.ascontiguousarray(array).ravel().data)
    return digest.hexdigest()


def code_digest() -> str:
    package = Path(__file__).parents[1]
    files = sorted([*package.glob("network/*.py"), *package.glob("training/*.py")])
    return hashlib.sha256("".join(path.read_text("utf-8") for path in files).encode()).hexdigest()
