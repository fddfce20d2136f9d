"""The `split`, `augment` and `encode` sections: from a table to training arrays."""

from typing import Annotated, Literal, Self

from pydantic import Field, model_validator

from foldwise.params.section import Count, Name, Positive, Section, Seed


class SplitParams(Section):
    test_share: Annotated[float, Field(strict=True, gt=0, lt=1)] = 0.2
    folds: Annotated[Count, Field(le=20)] = 5
    group: Name | None = None
    time: Name | None = None
    seed: Seed = 0


class AugmentParams(Section):
    method: Literal["none", "oversample", "undersample", "smote", "noise", "shift"] = "none"
    ratio: Annotated[Positive, Field(le=20)] = 1.0
    strength: Annotated[Positive, Field(le=1)] = 0.1

    @model_validator(mode="after")
    def _balancing_stops_at_equal(self) -> Self:
        if self.method in ("oversample", "undersample", "smote") and self.ratio > 1:
            raise ValueError(
                f"with method {self.method}, ratio is a class's size over the largest one's, "
                f"so it is at most 1, not {self.ratio}"
            )
        return self


Scaling = Literal["robust", "standard", "range", "unit_length", "none"]


class EncodeParams(Section):
    numbers: Literal["auto"] | Scaling = "auto"
    categories: Literal["auto", "one_hot", "label"] = "auto"
    label: tuple[Name, ...] = ()
    missing: Literal["flag", "median", "zero"] = "flag"
