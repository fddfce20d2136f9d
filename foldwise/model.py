"""The saved model: raw rows in, predictions out. Every prediction takes this one path."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from functools import cached_property
from numbers import Real
from pathlib import Path
from typing import Any, BinaryIO, Self, TypeAlias, cast

import numpy as np
import pandas as pd

from foldwise.custom import UserFunction
from foldwise.data.conform import conform
from foldwise.data.schema import Schema
from foldwise.drift import DriftCheck, Profile
from foldwise.ensemble.conformal import Conformal
from foldwise.ensemble.fitted import Ensemble
from foldwise.errors import UserError, counted
from foldwise.features.encoder import Encoder, Inputs, chunks
from foldwise.features.target_encoding import TargetEncoder
from foldwise.io.formats import read_batches
from foldwise.io.source import ReadState
from foldwise.nn.network import KerasConfig
from foldwise.storage import read_arrays, write_arrays
from foldwise.tasks import Classification, Regression, Task

INTERVALS = "intervals.npz"
NewRows: TypeAlias = pd.DataFrame | str | Path | BinaryIO  # a file is read as the command reads it


@dataclass(frozen=True, repr=False)
class Model:
    schema: Schema
    encoder: Encoder
    target_encoder: TargetEncoder
    numpy_ensemble: Ensemble
    profile: Profile
    conformal: Conformal | None = None

    def predict(self, rows: NewRows, interval: float | None = None) -> Any:
        """A Series of the label, as the training data wrote it, or the value, for each row.

        With an `interval` such as 0.9, a DataFrame that has its two ends too.
        """
        answers = self.answers(rows, interval)
        return answers["prediction"] if interval is None else answers

    def predict_proba(self, rows: NewRows) -> pd.DataFrame:
        """A column of probabilities for each label."""
        self.task.require_classes("predict_proba", "Use predict.")
        labels, rows = cast(Classification, self.task).label_values, self.frame(rows)
        return pd.DataFrame(self.predict_typed(self.typed(rows)), rows.index, labels)

    def answers(self, rows: NewRows, interval: float | None = None) -> pd.DataFrame:
        """`prediction`, and `probability_LABEL` for each label. Logged models call this by name."""
        typed = self.typed(rows := self.frame(rows))
        return pd.DataFrame(self.columns(typed, self.predict_typed(typed), interval), rows.index)

    def notes(self, rows: NewRows) -> list[str]:
        """What is new in the rows, and what reading their file left out."""
        return self.answers_with_notes(rows)[1]

    def answers_with_notes(self, rows: NewRows, interval: Any = None) -> tuple[pd.DataFrame, list]:
        """From one reading of the rows. Served models call this by name."""
        reader = self.reader()
        typed = self.typed(rows := self.frame(rows, reader))
        answers = pd.DataFrame(self.columns(typed, self.predict_typed(typed), interval), rows.index)
        return answers, [*reader.notes, *DriftCheck(self.profile).update(typed).findings()]

    def reading(self, decimal: str | None = None, dates: str | None = None) -> Self:
        """This model, for rows with that decimal mark, or with dates day_first or month_first."""
        if decimal not in (None, ".", ",") or dates not in (None, "day_first", "month_first"):
            raise UserError('Give "." or "," as decimal, and day_first or month_first as dates.')
        return replace(self, schema=self.schema.written_with(decimal, dates))

    def columns(self, typed: pd.DataFrame, predictions: np.ndarray, interval: Any) -> dict:
        """The table that users get, with the two ends of an `interval` if there is one."""
        columns, task = self.task.columns(predictions), self.task
        if interval is None:
            return columns
        if not isinstance(task, Regression):
            raise UserError("An interval is for a number. For classes, use the probabilities.")
        if not isinstance(interval, Real) or not 0 < float(interval) < 1:
            raise UserError(f"The interval is {interval}, but must be a share such as 0.9.")
        if not self.conformal:
            raise UserError(
                "This model has no intervals. Train it again, with split.folds above 1."
            )
        ends, done, novelty = [], 0, self.numpy_ensemble.config.novelty
        for chunk in chunks(typed):
            inputs = self.encoder.transform(chunk, self.target_encoder)
            own = predictions[done : done + len(chunk)]
            trust = novelty.trust(inputs)[:, 0] if novelty else 1
            ends.append(self.conformal.ends(inputs.matrix(), own, trust, float(interval), task))
            done += len(chunk)
        low, high = np.hstack(ends)
        return columns | {"prediction_low": low, "prediction_high": high}

    def inputs(self, rows: NewRows) -> Inputs:
        """The arrays that `ensemble`, or its ONNX copy, takes."""
        return self.encoder.transform(self.typed(rows), self.target_encoder)

    @cached_property
    def ensemble(self) -> Any:
        """The Keras model, from `inputs` to predictions. Asking for it imports TensorFlow."""
        return self.numpy_ensemble.as_keras()

    @property
    def task(self) -> Task:
        return self.numpy_ensemble.config.task

    def reader(self) -> ReadState:
        return self.schema.reader(level for c in self.profile.columns for level in c.counts)

    def frame(self, rows: NewRows, reader: ReadState | None = None) -> pd.DataFrame:
        """A file's raw cells, indexed by line."""
        if isinstance(rows, pd.DataFrame):
            return rows
        if isinstance(rows, str | Path):
            rows = Path(rows).expanduser()
        elif not hasattr(rows, "readinto"):
            raise UserError(f"The rows must be a DataFrame or a file, not a {type(rows).__name__}.")
        return pd.concat(read_batches(rows, reader or self.reader()))

    def typed(self, rows: NewRows) -> pd.DataFrame:
        return conform(self.frame(rows), self.schema)

    def predict_typed(self, typed: pd.DataFrame) -> np.ndarray:
        """Probabilities [rows, classes], or values [rows, 1]."""
        inputs = (self.encoder.transform(chunk, self.target_encoder) for chunk in chunks(typed))
        return np.concatenate([self.numpy_ensemble.predict(each) for each in inputs])

    def write(self, folder: Path) -> None:
        for name in ("schema", "encoder", "profile"):
            getattr(self, name).write(folder / f"{name}.json")
        write_arrays(folder / "rates.npz", vars(self.target_encoder))
        self.numpy_ensemble.write(folder)
        if self.conformal:
            self.conformal.write(folder / INTERVALS)

    @classmethod
    def read(cls, folder: Path) -> Self:
        return cls(
            Schema.read(folder / "schema.json"),
            Encoder.read(folder / "encoder.json"),
            TargetEncoder(**read_arrays(folder / "rates.npz")),
            Ensemble.read(folder),
            Profile.read(folder / "profile.json"),
            Conformal.read(folder / INTERVALS) if (folder / INTERVALS).exists() else None,
        )

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if name != "ensemble"}

    def __repr__(self) -> str:
        inputs = counted(len(self.schema.given.inputs), "column")
        return f'<foldwise model of "{self.schema.target}" from {inputs}>'


def user_functions(schema: Schema, learners: Iterable[object]) -> list[UserFunction]:
    """The user's own code in a model."""
    networks = [each.function for each in learners if isinstance(each, KerasConfig)]
    return [schema.derive, *networks] if schema.derive else networks
