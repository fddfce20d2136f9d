"""The fitted learners with their blend: from inputs to predictions, and to and from files."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Annotated, Any, Self, cast

import numpy as np
import pandas as pd
from pydantic import Field

from foldwise.ensemble.extrapolation import Extrapolation, TimeTrend
from foldwise.ensemble.learners import Learner
from foldwise.errors import UserError, counted
from foldwise.features.encoder import Inputs
from foldwise.nn.network import KerasConfig, ModelConfig, Predictor, Weights
from foldwise.ops import NUMPY, Ops, Tensor
from foldwise.storage import Frozen, Record, read_arrays, write_arrays
from foldwise.tasks import Regression, Task

AnyLearner = ModelConfig | KerasConfig | Learner
BATCH_ROWS = 512  # predicted at a time, so that they stay in the processor's cache


class Blend(Frozen):
    """The weighted sum of the learners' outputs, plus `bias`."""

    weights: tuple[float, ...]
    bias: tuple[float, ...]  # [width]


class EnsembleConfig(Record):
    task: Task
    blend: Blend
    learners: tuple[Annotated[AnyLearner, Field(discriminator="kind")], ...]
    extrapolation: Extrapolation | None = None
    trend: TimeTrend | None = None

    def outputs(self, learners: Sequence[Callable], inputs: Inputs, ops: Ops = NUMPY) -> Tensor:
        """[rows, width] blended, from a function for each learner that gives its own."""
        seen = self.extrapolation.within(inputs, ops) if self.extrapolation else inputs
        further = self.extrapolation.beyond(inputs, ops) if self.extrapolation else 0.0
        pairs = zip(self.blend.weights, learners, strict=True)
        return sum(weight * (own(seen) + further) for weight, own in pairs) + np.array(
            self.blend.bias
        )

    def predictions(self, outputs: Tensor, inputs: Inputs, ops: Ops = NUMPY) -> Tensor:
        if self.trend:
            outputs = (
                outputs + self.trend.values(inputs, ops) / cast(Regression, self.task).deviation
            )
        return self.task.predictions(outputs, ops)

    @classmethod
    def from_format_1(cls, content: dict[str, Any]) -> dict[str, Any]:
        networks, task = content["networks"], content["task"]
        task["softmax"] = networks[0]["outputs"] == 2
        task["mean"], task["deviation"] = content["blend"]["scale"] or (0, 1)
        return content | {"learners": [n | {"frequencies": n["waves"]} for n in networks]}


@dataclass(frozen=True)
class Ensemble:
    """Every member of every learner, from inputs to predictions."""

    config: EnsembleConfig
    weights: dict[str, Weights]  # by the learner's name

    def predict(self, inputs: Inputs) -> np.ndarray:
        """As float64, since a float32 would lose the last digits of a large target."""
        return self.config.predictions(self.outputs(inputs), inputs)

    def outputs(self, inputs: Inputs) -> np.ndarray:
        means = [
            lambda x, own=own: own(x).mean(axis=0, dtype=np.float64) for own in self.predictors
        ]
        outputs = np.empty((len(inputs.numbers), self.config.task.width))
        for start in range(0, len(outputs), BATCH_ROWS):
            batch = slice(start, start + BATCH_ROWS)
            outputs[batch] = self.config.outputs(means, inputs.take(batch))
        return outputs

    def of_members(self, members: list[int]) -> "Ensemble":
        kept = [each.of_members(self.weights[each.name], members) for each in self.config.learners]
        config = self.config.model_copy(update={"learners": tuple(own for own, _ in kept)})
        return Ensemble(config, {own.name: weights for own, weights in kept})

    def changed(self, **changes: Any) -> "Ensemble":
        return Ensemble(self.config.model_copy(update=changes), self.weights)

    def as_keras(self) -> Any:
        from foldwise.nn.models import KerasEnsemble, keras_model

        networks = []
        for each in self.config.learners:
            if not isinstance(each, ModelConfig | KerasConfig):
                raise UserError(f"Keras and ONNX cannot hold {each.name}. Empty model.learners.")
            networks.append(keras_model(each, weights=self.weights[each.name]))
        return KerasEnsemble(networks, self.config.outputs, self.config.predictions)

    def summary(self) -> str:
        """Each learner's weights, by layer."""
        lines, members = [], getattr(self.config.learners[0], "members", 1)
        for name, weights in self.weights.items():
            sizes = pd.Series({key: array.size for key, array in weights.items()})
            sizes = sizes.groupby(lambda key: key.partition("/")[0], sort=False).sum() // members
            lines.append(f"\n{name}: {counted(members, 'member')} of {sizes.sum():,} weights")
            lines += [f"  {layer:<14}{size:>12,}" for layer, size in sizes.items()]
        return "\n".join(lines).strip()

    def write(self, folder: Path) -> None:
        self.config.write(folder / "model.json")
        arrays = {f"{name}/{k}": v for name, own in self.weights.items() for k, v in own.items()}
        write_arrays(folder / "weights.npz", arrays)

    @classmethod
    def read(cls, folder: Path) -> Self:
        config = EnsembleConfig.read(folder / "model.json")
        weights: dict[str, Weights] = {learner.name: {} for learner in config.learners}
        for key, array in read_arrays(folder / "weights.npz").items():
            key = key.replace("periodic/waves/", "periodic/periodic/")  # as format 1 has it
            name, _, own = key.partition("/")
            weights[name][own] = array
        return cls(config, weights)

    @cached_property
    def predictors(self) -> list[Predictor]:
        return [each.predictor(self.weights[each.name]) for each in self.config.learners]

    def __reduce__(self) -> tuple:
        return Ensemble, (self.config, self.weights)  # without the predictors
