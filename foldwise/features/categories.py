"""Categories and free text, to codes and flags."""

from functools import cached_property
from typing import Any, Literal, Self

import numpy as np
import pandas as pd

from foldwise.errors import UserError
from foldwise.stored import Frozen

UNSEEN = -1
ONE_HOT_LEVELS = 32  # `auto` gives a column with more levels an embedding and target rates
MOST_ONE_HOT_LEVELS = 2000
EMBEDDED_COUNT = 50  # rarer levels share one vector, which unseen levels get too
MOST_EMBEDDED_LEVELS = 256
WORDS = 256


class Category(Frozen):
    name: str
    method: Literal["one_hot", "label", "embedding"]
    levels: tuple[str | None, ...]  # None is the blank, if training had one
    embedded: int = 0  # how many of the first levels have a vector of their own

    @classmethod
    def fit(cls, values: pd.Series, method: Literal["auto", "one_hot", "label"]) -> Self:
        name = str(values.name)
        counts = {
            None if pd.isna(level) else str(level): count
            for level, count in values.value_counts(dropna=False).items()
            if count
        }
        levels = sorted(counts, key=lambda level: (level is None, level))
        if method == "one_hot" and len(levels) > MOST_ONE_HOT_LEVELS:
            raise UserError(
                f'"{name}" has {len(levels):,} levels, and one_hot takes {MOST_ONE_HOT_LEVELS:,}. '
                "Set encode.categories to auto, or add the column to data.drop."
            )
        if method != "auto" or len(levels) <= ONE_HOT_LEVELS:
            return cls(name=name, method="one_hot" if method == "auto" else method, levels=levels)
        levels.sort(key=lambda level: -counts[level])
        common = sum(count >= EMBEDDED_COUNT for count in counts.values())
        embedded = min(common, MOST_EMBEDDED_LEVELS)
        return cls(name=name, method="embedding", levels=levels, embedded=embedded)

    @cached_property
    def _positions(self) -> dict[str | None, int]:
        return {level: position for position, level in enumerate(self.levels)}

    def codes(self, values: pd.Series) -> np.ndarray:
        """[rows] positions in `levels`, or UNSEEN."""
        rows, distinct = pd.factorize(values.array)  # a blank is -1, so it takes the last code
        found = [self._positions.get(level, UNSEEN) for level in [*distinct.tolist(), None]]
        return np.array(found, np.int64)[rows]


class Words(Frozen):
    """Free text, as a flag for each of its commonest words."""

    name: str
    vocabulary: tuple[str, ...]

    @classmethod
    def fit(cls, values: pd.Series) -> Self:
        vectorizer = _vectorizer(max_features=WORDS).fit([*_texts(values), "blank"])
        return cls(name=str(values.name), vocabulary=vectorizer.get_feature_names_out().tolist())

    def flags(self, values: pd.Series) -> np.ndarray:
        return _vectorizer(vocabulary=self.vocabulary).transform(_texts(values)).toarray() > 0


def _texts(values: pd.Series) -> list[str]:
    return values.astype(object).fillna("blank").tolist()


def _vectorizer(**options: Any) -> Any:
    from sklearn.feature_extraction.text import CountVectorizer  # only tables with text pay for it

    return CountVectorizer(binary=True, dtype=np.int32, **options)
