"""The `tune` section: what `foldwise tune` may try."""

from typing import Annotated, Any, Self

from pydantic import Field, model_validator

from foldwise.errors import did_you_mean
from foldwise.params.section import Section
from foldwise.params.training import ModelParams, TrainParams


class Span(Section):
    """Any number between two; whole numbers if both are whole."""

    low: int | float
    high: int | float
    log: bool = False

    @model_validator(mode="after")
    def _ordered(self) -> Self:
        if self.low >= self.high or (self.log and self.low <= 0):
            raise ValueError("low must be below high, and above 0 on a log scale")
        return self


Choices = Annotated[tuple[Any, ...], Field(min_length=1)]


class TuneParams(Section):
    model: dict[str, Span | Choices] = {
        "hidden": ([64, 64], [256], [128, 128], [64, 64, 64]),
        "dropout": Span(low=0.0, high=0.5),
    }
    train: dict[str, Span | Choices] = {
        "learning_rate": Span(low=0.003, high=0.06, log=True),
        "weight_decay": Span(low=0.01, high=1.0, log=True),
        "sparsity": Span(low=0.0, high=0.1),
    }

    @property
    def space(self) -> dict[str, Span | Choices]:
        """By full name, such as `train.learning_rate`."""
        return {f"{section}.{key}": v for section, keys in self for key, v in keys.items()}

    @model_validator(mode="after")
    def _keys_exist(self) -> Self:
        for name, section in (("model", ModelParams), ("train", TrainParams)):
            for key in getattr(self, name).keys() - section.model_fields.keys():
                hint = did_you_mean(key, section.model_fields)
                raise ValueError(f"{name}.{key} is not a parameter.{hint}")
        return self
