"""Column encoders. Each turns some of the user's columns into features of one part of Inputs.

To add one, write a class like these and put it into ColumnEncoder. It is then fitted, stored with
the model, and listed in an export's README.
"""

from collections.abc import Mapping
from functools import cached_property
from typing import Any, ClassVar, Literal, NamedTuple, Self

import numpy as np
import pandas as pd

from foldwise.errors import UserError
from foldwise.params import EncodeParams
from foldwise.storage import Frozen

UNSEEN = -1
ONE_HOT_LEVELS = 32  # `auto` gives a column with more levels an embedding and a target encoding
ONE_HOT_ENTITIES = 128
MOST_ONE_HOT_LEVELS = 2000
EMBEDDED_COUNT = 50  # rarer levels share one vector, which unseen levels get too
MOST_EMBEDDED_LEVELS = 256
WORDS = 256
DATE_PARTS = ("days", "weekday", "day", "year_sin", "year_cos", "day_sin", "day_cos")
# The days that dates must span for a cycle to have come round, and so to carry into the future.
CYCLES = {"weekday": 14, "day": 62, "year_sin": 400, "year_cos": 400, "day_sin": 2, "day_cos": 2}
# The input columns' names, by their kind in the schema, or "pixel". Among them, "time" is the
# column of a time split, and "entity" the one whose values will come again in later rows.
Kinds = Mapping[str, list[str]]


class Feature(NamedTuple):
    column: str  # the user's column behind it
    meaning: str = ""  # what it says of that column, if not its plain value


class Numbers(Frozen):
    kind: Literal["numbers"] = "numbers"
    part: ClassVar = "numbers"  # these get scaled, and a NaN gets filled
    columns: tuple[str, ...]

    @classmethod
    def fit(cls, rows: pd.DataFrame, kinds: Kinds, params: EncodeParams) -> list[Self]:
        """The encoders for these training rows: an empty list if no column suits."""
        return [cls(columns=kinds["number"] + kinds["pixel"])]

    def transform(self, rows: pd.DataFrame) -> np.ndarray:
        """[rows, features], each row from that row alone."""
        return rows[list(self.columns)].to_numpy(float)

    def features(self) -> list[Feature]:
        return [Feature(name) for name in self.columns]


class DateParts(Frozen):
    """The trend and the calendar's cycles."""

    kind: Literal["date_parts"] = "date_parts"
    part: ClassVar = "numbers"
    column: str
    parts: tuple[str, ...] = DATE_PARTS

    @classmethod
    def fit(cls, rows: pd.DataFrame, kinds: Kinds, params: EncodeParams) -> list[Self]:
        def lasting(dates: pd.Series) -> list[str]:
            days = (dates.max() - dates.min()).days if kinds["time"] else np.inf
            return [part for part in DATE_PARTS if not days < CYCLES.get(part, 0)]

        return [cls(column=name, parts=lasting(rows[name])) for name in kinds["date"]]

    def transform(self, rows: pd.DataFrame) -> np.ndarray:
        moments, day = rows[self.column].to_numpy("datetime64[s]"), np.timedelta64(1, "D")
        days = (moments - np.datetime64(0, "s")) / day
        of_month = np.floor((moments - moments.astype("datetime64[M]")) / day)
        of_year = 2 * np.pi * (moments - moments.astype("datetime64[Y]")) / day / 365.25
        of_day = 2 * np.pi * (days % 1)
        cycles = [np.sin(of_year), np.cos(of_year), np.sin(of_day), np.cos(of_day)]
        each = dict(
            zip(DATE_PARTS, [days, (np.floor(days) + 3) % 7, of_month, *cycles], strict=True)
        )
        return np.column_stack([each[part] for part in self.parts])

    def features(self) -> list[Feature]:
        return [Feature(self.column, part) for part in self.parts]


class MissingFlags(Frozen):
    """For columns that had blanks in training."""

    kind: Literal["missing"] = "missing"
    part: ClassVar = "flags"  # these are booleans
    columns: tuple[str, ...]

    @classmethod
    def fit(cls, rows: pd.DataFrame, kinds: Kinds, params: EncodeParams) -> list[Self]:
        return cls.of(rows, kinds["number"] + kinds["date"]) if params.missing == "flag" else []

    @classmethod
    def of(cls, rows: pd.DataFrame, names: list[str]) -> list[Self]:
        names = [name for name in names if rows[name].hasnans]
        return [cls(columns=names)] if names else []

    def transform(self, rows: pd.DataFrame) -> np.ndarray:
        return rows[list(self.columns)].isna().to_numpy(bool)

    def features(self) -> list[Feature]:
        return [Feature(name, "is blank") for name in self.columns]


class Booleans(Frozen):
    kind: Literal["booleans"] = "booleans"
    part: ClassVar = "flags"
    columns: tuple[str, ...]

    @classmethod
    def fit(cls, rows: pd.DataFrame, kinds: Kinds, params: EncodeParams) -> list[Frozen]:
        names = kinds["boolean"]
        return [cls(columns=names), *MissingFlags.of(rows, names)] if names else []

    def transform(self, rows: pd.DataFrame) -> np.ndarray:
        return np.column_stack([rows[name].to_numpy(bool, na_value=False) for name in self.columns])

    def features(self) -> list[Feature]:
        return [Feature(name, "is true") for name in self.columns]


class Category(Frozen):
    """What the three encoders of a category share."""

    column: str
    levels: tuple[str | None, ...]  # None is the blank, if training had one

    @classmethod
    def fit(cls, rows: pd.DataFrame, kinds: Kinds, params: EncodeParams) -> list[Self]:
        """One for each category that the parameters give to this encoder."""
        found = []
        for name in kinds["category"]:
            counts = rows[name].value_counts(dropna=False).loc[lambda counts: counts > 0]
            method: str = "label" if name in params.label else params.categories
            if method == "auto":
                most = ONE_HOT_ENTITIES if name in kinds["entity"] else ONE_HOT_LEVELS
                method = "one_hot" if len(counts) <= most else "embedding"
            if method == cls.model_fields["kind"].default:
                named = {None if pd.isna(level) else str(level): n for level, n in counts.items()}
                order = sorted(named, key=lambda level: (level is None, level))
                found.append(cls.of(name, {level: named[level] for level in order}))
        return found

    @classmethod
    def of(cls, name: str, counts: dict[str | None, int]) -> Self:
        return cls(column=name, levels=list(counts))

    @cached_property
    def _positions(self) -> dict[str | None, int]:
        return {level: position for position, level in enumerate(self.levels)}

    def transform(self, rows: pd.DataFrame) -> np.ndarray:
        """[rows, 1] positions in `levels`, or UNSEEN."""
        codes, distinct = pd.factorize(rows[self.column].array)  # a blank is -1: it takes the last
        found = [self._positions.get(level, UNSEEN) for level in [*distinct.tolist(), None]]
        return np.array(found, np.int64)[codes, None]


class Ordinal(Category):
    kind: Literal["label"] = "label"
    part: ClassVar = "numbers"

    def features(self) -> list[Feature]:
        return [Feature(self.column, f"its position in {list(self.levels)}, or {UNSEEN}")]


class OneHot(Category):
    kind: Literal["one_hot"] = "one_hot"
    part: ClassVar = "flags"

    @classmethod
    def of(cls, name: str, counts: dict[str | None, int]) -> Self:
        if len(counts) > MOST_ONE_HOT_LEVELS:
            raise UserError(
                f'"{name}" has {len(counts):,} levels, and one_hot takes {MOST_ONE_HOT_LEVELS:,}. '
                "Set encode.categories to auto, or add the column to data.drop."
            )
        return super().of(name, counts)

    def transform(self, rows: pd.DataFrame) -> np.ndarray:
        return super().transform(rows) == np.arange(len(self.levels))

    def features(self) -> list[Feature]:
        meanings = ("is blank" if level is None else f"is `{level}`" for level in self.levels)
        return [Feature(self.column, meaning) for meaning in meanings]


class Embedded(Category):
    kind: Literal["embedding"] = "embedding"
    part: ClassVar = "codes"  # these get an embedding and a target encoding
    embedded: int  # how many of the first levels, the commonest, have a vector of their own

    @classmethod
    def of(cls, name: str, counts: dict[str | None, int]) -> Self:
        common = sum(count >= EMBEDDED_COUNT for count in counts.values())
        levels = sorted(counts, key=lambda level: -counts[level])
        return cls(column=name, levels=levels, embedded=min(common, MOST_EMBEDDED_LEVELS))

    def features(self) -> list[Feature]:
        meaning = f"its position among the first {self.embedded} levels, or else {self.embedded}"
        return [Feature(self.column, meaning)]


class Words(Frozen):
    """Free text, as a flag for each of its commonest words."""

    kind: Literal["words"] = "words"
    part: ClassVar = "flags"
    column: str
    vocabulary: tuple[str, ...]

    @classmethod
    def fit(cls, rows: pd.DataFrame, kinds: Kinds, params: EncodeParams) -> list[Self]:
        def commonest(values: pd.Series) -> list[str]:
            vectorizer = _vectorizer(max_features=WORDS).fit([*_texts(values), "blank"])
            return vectorizer.get_feature_names_out().tolist()

        return [cls(column=name, vocabulary=commonest(rows[name])) for name in kinds["text"]]

    def transform(self, rows: pd.DataFrame) -> np.ndarray:
        texts = _texts(rows[self.column])
        return _vectorizer(vocabulary=self.vocabulary).transform(texts).toarray() > 0

    def features(self) -> list[Feature]:
        return [Feature(self.column, f"has `{word}`") for word in self.vocabulary]


# Every encoder, in the order of their features.
ColumnEncoder = Numbers | DateParts | Ordinal | MissingFlags | Booleans | OneHot | Embedded | Words


def _texts(values: pd.Series) -> list[str]:
    return values.astype(object).fillna("blank").tolist()


def _vectorizer(**options: Any) -> Any:
    from sklearn.feature_extraction.text import CountVectorizer  # only tables with text pay for it

    return CountVectorizer(binary=True, dtype=np.int32, **options)
