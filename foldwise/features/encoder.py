"""Typed rows to a network's inputs. Fitted on training rows only."""

from typing import Self

import numpy as np
import pandas as pd

from foldwise.errors import UserError, did_you_mean
from foldwise.features.categories import Category, Words
from foldwise.features.inputs import Inputs
from foldwise.features.numbers import DATE_PARTS, Scaler, date_parts
from foldwise.features.rates import Rates
from foldwise.params.preparation import EncodeParams
from foldwise.stored import Frozen, Record
from foldwise.tables.schema import Schema

CHUNK_CELLS = 4_000_000  # rows are encoded a chunk at a time, to bound the memory
FIT_CELLS = 10_000_000  # medians and spreads are settled long before this many values


class Columns(Frozen):
    """The input columns, by how each is encoded."""

    numbers: tuple[str, ...]
    dates: tuple[str, ...]
    booleans: tuple[str, ...]
    categories: tuple[Category, ...]
    texts: tuple[Words, ...]

    def having(self, method: str) -> list[Category]:
        return [category for category in self.categories if category.method == method]

    def unscaled(self, rows: pd.DataFrame) -> np.ndarray:
        """[rows, n] float64 with NaN for blanks: all that enters the network as a number."""
        return np.column_stack(
            [
                rows[list(self.numbers)].to_numpy(float),
                *(date_parts(rows[name]) for name in self.dates),
                *(category.codes(rows[category.name]) for category in self.having("label")),
            ]
        )

    def codes(self, rows: pd.DataFrame) -> np.ndarray:
        """[rows, c] levels of the categories that are too large for one-hot."""
        codes = [category.codes(rows[category.name]) for category in self.having("embedding")]
        return np.column_stack([np.zeros((len(rows), 0), np.int64), *codes])


class Encoder(Record):
    columns: Columns
    scaler: Scaler
    blank_numbers: tuple[int, ...]  # which of the unscaled numbers get a flag when blank
    blank_booleans: tuple[str, ...]

    @classmethod
    def fit(cls, rows: pd.DataFrame, schema: Schema, params: EncodeParams) -> Self:
        columns = _fit_columns(rows, schema, params)
        scaling = params.numbers
        if scaling == "auto":
            scaling = "range" if schema.image else "robust"
        sample = rows.iloc[:: 1 + rows.size // FIT_CELLS]
        scaler = Scaler.fit(columns.unscaled(sample), scaling, params.missing == "zero")

        blank = rows.isna().any() & (params.missing == "flag")
        first_date = len(columns.numbers)
        places = {name: i for i, name in enumerate(columns.numbers)}
        places |= {name: first_date + i * len(DATE_PARTS) for i, name in enumerate(columns.dates)}
        return cls(
            columns=columns,
            scaler=scaler,
            blank_numbers=[place for name, place in places.items() if blank[name]],
            blank_booleans=[name for name in columns.booleans if rows[name].hasnans],
        )

    @property
    def vectors(self) -> list[int]:
        """How many embedding vectors each large category has; its last is for all other levels."""
        return [category.embedded + 1 for category in self.columns.having("embedding")]

    def apply(self, rows: pd.DataFrame, rates: Rates | None) -> Inputs:
        """Encode `rows`. Without `rates`, that part is left empty."""
        columns = self.columns
        unscaled, codes = columns.unscaled(rows), columns.codes(rows)
        flags = [
            np.isnan(unscaled[:, self.blank_numbers]),
            *(rows[name].to_numpy(bool, na_value=False) for name in columns.booleans),
            *(rows[name].isna().to_numpy() for name in self.blank_booleans),
            *(
                category.codes(rows[category.name])[:, None] == np.arange(len(category.levels))
                for category in columns.having("one_hot")
            ),
            *(words.flags(rows[words.name]) for words in columns.texts),
        ]
        sizes = np.array(self.vectors, np.int64)
        own_vector = (codes >= 0) & (codes < sizes)
        return Inputs(
            numbers=self.scaler.apply(unscaled),
            flags=np.column_stack(flags).view(np.uint8),
            codes=(np.cumsum(sizes) - sizes + np.where(own_vector, codes, sizes - 1)).astype(
                "int32"
            ),
            rates=rates.apply(codes) if rates else np.zeros((len(rows), 0), np.float32),
        )


def _fit_columns(rows: pd.DataFrame, schema: Schema, params: EncodeParams) -> Columns:
    def named(*kinds: str) -> list[str]:
        return [column.name for column in schema.inputs if column.kind in kinds]

    for name in params.label:
        if name not in (allowed := named("category", "boolean")):
            hint = did_you_mean(name, allowed)
            raise UserError(f'encode.label names "{name}", which is not a category column.{hint}')
    return Columns(
        numbers=named("number"),
        dates=named("date"),
        booleans=named("boolean"),
        categories=[
            Category.fit(rows[name], "label" if name in params.label else params.categories)
            for name in named("category")
        ],
        texts=[Words.fit(rows[name]) for name in named("text")],
    )
