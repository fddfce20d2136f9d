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
from foldwise.ensemble.familiarity import Novelty, recaller
from foldwise.ensemble.learners import BATCH_ROWS, ByMember, Linear
from foldwise.ensemble.trees import Forest, RandomTrees, Trees
from foldwise.errors import counted
from foldwise.features.encoder import Inputs
from foldwise.nn.network import KerasConfig, ModelConfig, Predictor, Weights
from foldwise.ops import NUMPY, Ops, Tensor
from foldwise.storage import Frozen, Record, read_arrays, write_arrays
from foldwise.tasks import Regression, Task

Learner = Trees | RandomTrees | Forest | Linear  # all that model.learners can name
AnyLearner = ModelConfig | KerasConfig | Learner
REPEATS = "(repeats)"  # among the weights, beside the learners' names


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
    novelty: Novelty | None = None

    def outputs(self, learners: Sequence[Callable], inputs: Inputs, ops: Ops = NUMPY) -> Tensor:
        """[rows, width] blended, from a function for each learner that gives its own."""
        seen = self.extrapolation.within(inputs, ops) if self.extrapolation else inputs
        further = self.extrapolation.beyond(inputs, ops) if self.extrapolation else 0.0
        pairs = zip(self.blend.weights, learners, strict=True)
        blended = sum(weight * (own(seen) + further) for weight, own in pairs if weight)
        return blended + np.array(self.blend.bias)

    def predictions(self, outputs: Tensor, inputs: Inputs, ops: Ops = NUMPY) -> Tensor:
        if self.novelty and self.task.labels:  # for a number, it is the interval that widens
            outputs = self.novelty.tempered(outputs, inputs, ops)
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
        predictions = self.config.predictions(self.outputs(inputs), inputs)
        return self._recall(predictions, inputs) if REPEATS in self.weights else predictions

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

    def alone(self, name: str, shift: np.ndarray) -> "Ensemble":
        """One learner as it is, but for the `shift` of its logits by resampling."""
        learners = tuple(each for each in self.config.learners if each.name == name)
        blend = Blend(weights=[1], bias=(-shift).tolist())
        config = self.changed(learners=learners, blend=blend, novelty=None).config
        return Ensemble(config, {name: self.weights[name]})

    def changed(self, **changes: Any) -> "Ensemble":
        return Ensemble(self.config.model_copy(update=changes), self.weights)

    def as_keras(self) -> Any:
        from foldwise.nn.backend import TENSORFLOW as ops
        from foldwise.nn.models import KerasEnsemble, keras_model

        networks = []

        def mean_of(learner: AnyLearner) -> Callable[[Inputs], Tensor]:
            if isinstance(learner, ByMember):
                members = learner.predictor(self.weights[learner.name], ops)
                return lambda x: ops.mean(members(x), 0)
            networks.append(network := keras_model(learner, weights=self.weights[learner.name]))
            return lambda x: ops.mean(network(x.take(np.newaxis)), 0)

        def forward(inputs: Inputs) -> Tensor:
            predictions = config.predictions(config.outputs(means, inputs, ops), inputs, ops)
            return recall(predictions, inputs) if recall else predictions

        config, means = self.config, list(map(mean_of, self.config.learners))
        recall = recaller(self.weights[REPEATS], ops) if REPEATS in self.weights else None
        return KerasEnsemble(networks, forward)

    def summary(self) -> str:
        """Each network's weights by layer, and the size of each other learner."""
        lines = []
        for learner in self.config.learners:
            weights = self.weights[learner.name]
            sizes = pd.Series({key: array.size for key, array in weights.items()})
            sizes = sizes.groupby(lambda key: key.partition("/")[0], sort=False).sum()
            if isinstance(learner, ByMember):
                members = len({key.rpartition("/")[2] for key in weights})
                part, word = ("roots", "trees") if "roots" in sizes else ("kernel", "weights")
                size = f"{sizes[part] // members:,} {word}"
                lines.append(f"\n{learner.name}: {counted(members, 'member')} of {size}")
                continue
            sizes, each = sizes // learner.members, counted(learner.members, "member")
            lines.append(f"\n{learner.name}: {each} of {sizes.sum():,} weights")
            lines += [f"  {layer:<14}{size:>12,}" for layer, size in sizes.items()]
        return "\n".join(lines).strip()

    def write(self, folder: Path) -> None:
        self.config.write(folder / "model.json")
        arrays = {f"{name}/{k}": v for name, own in self.weights.items() for k, v in own.items()}
        write_arrays(folder / "weights.npz", arrays)

    @classmethod
    def read(cls, folder: Path) -> Self:
        config = EnsembleConfig.read(folder / "model.json")
        weights: dict[str, Weights] = {}
        for key, array in read_arrays(folder / "weights.npz").items():
            key = key.replace("periodic/waves/", "periodic/periodic/")  # as format 1 has it
            name, _, own = key.partition("/")
            weights.setdefault(name, {})[own] = array
        return cls(config, weights)

    @cached_property
    def predictors(self) -> list[Predictor]:
        return [each.predictor(self.weights[each.name]) for each in self.config.learners]

    @cached_property
    def _recall(self) -> Callable[[np.ndarray, Inputs], np.ndarray]:
        return recaller(self.weights[REPEATS])

    def __reduce__(self) -> tuple:
        return Ensemble, (self.config, self.weights)  # without the predictors
