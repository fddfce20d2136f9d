"""Typed rows to the arrays that learners take. Encoders are fitted on training rows only."""

import hashlib
import warnings
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import chain
from pathlib import Path
from typing import Annotated, Any, NamedTuple, Self, get_args

import numpy as np
import pandas as pd
from pydantic import Field

from foldwise.augment import Augmented
from foldwise.data.schema import Dataset, Schema, Source
from foldwise.drift import Profile, profile_of
from foldwise.environment import library_digest, require_memory
from foldwise.errors import UserError, did_you_mean
from foldwise.features.columns import DATE_PARTS, ColumnEncoder, Embedded, Feature
from foldwise.features.target_encoding import TargetEncoder, fit_target_encoder
from foldwise.ops import NUMPY, Ops, Tensor
from foldwise.params import ColumnKind, EncodeParams, Scaling
from foldwise.rows import Rows
from foldwise.split import Design, Member, Split, members_of
from foldwise.storage import Frozen, Record, read_arrays, write_arrays

CHUNK_CELLS = 4_000_000  # rows are encoded a chunk at a time, to bound the memory
FIT_CELLS = 10_000_000  # medians and spreads are settled long before this many values
SOFT_LIMIT = 3.0  # robust scaling squeezes values towards this many spreads from the median
HARD_LIMIT = 1e12  # far beyond ordinary data, yet its square still fits a float32
FOLLOWS_TIME = 0.95  # a rank correlation
RECENT = 0.1  # of the rows
LIMIT_ROWS = 20_000


class Inputs(NamedTuple):
    """NumPy arrays or tensors. ONNX graphs name their inputs after these fields."""

    numbers: Tensor  # [rows, n] float32: scaled numbers, parts of dates, label-encoded categories
    flags: Tensor  # [rows, f] uint8: one-hot categories, booleans, words, blanks
    codes: Tensor  # [rows, c] int32: rows of the embedding table, for categories with many levels
    rates: Tensor  # [rows, r] float32: the target encodings of those categories

    @property
    def widths(self) -> tuple[int, ...]:
        return tuple(part.shape[-1] for part in self)

    def matrix(self, ops: Ops = NUMPY) -> Tensor:
        """All but the codes, side by side, for all but the built-in networks."""
        parts = (self.numbers, ops.to_float(self.flags), self.rates)
        return ops.concatenate([part for part in parts if part.shape[-1]] or parts, -1)

    def take(self, rows: Any) -> "Inputs":
        return Inputs(*(part[rows] for part in self))


class Scaler(Frozen):
    scaling: Scaling
    fill: tuple[float, ...]  # per column, what a blank becomes
    centre: tuple[float, ...]
    spread: tuple[float, ...]

    @classmethod
    def fit(cls, values: np.ndarray, scaling: Scaling, zero_fill: bool) -> Self:
        """`values` is [rows, columns], with NaN for blanks."""
        centre, spread = np.zeros(values.shape[1]), np.ones(values.shape[1])
        with warnings.catch_warnings(action="ignore"):  # a column may be blank in all these rows
            quantiles = np.nanquantile(values, [0.25, 0.5, 0.75], axis=0).reshape(3, -1)
            low, median, high = quantiles
            if scaling == "robust":
                deviation = np.nanstd(values, axis=0)
                centre, spread = median, np.where(high > low, high - low, deviation)
            elif scaling == "standard":
                centre, spread = np.nanmean(values, axis=0), np.nanstd(values, axis=0)
            elif scaling == "range" and values.size:
                least, most = np.nanmin(values), np.nanmax(values)
                centre, spread = centre + least, spread * (most - least)
        fill, centre = np.nan_to_num([median * (not zero_fill), centre]).tolist()
        spread = np.where(spread > 0, spread, 1)
        return cls(scaling=scaling, fill=fill, centre=centre, spread=spread.tolist())

    def transform(self, values: np.ndarray) -> np.ndarray:
        z = np.where(np.isnan(values), self.fill, values)
        z -= self.centre
        z /= self.spread
        z = np.clip(z, -HARD_LIMIT, HARD_LIMIT, out=z).astype(np.float32)
        if self.scaling == "robust":
            z = squashed(z)
        elif self.scaling == "unit_length":
            z /= np.maximum(np.linalg.norm(z, axis=1, keepdims=True), 1e-12)
        return z


def squashed(z: Tensor, ops: Ops = NUMPY) -> Tensor:
    """The soft limit of robust scaling."""
    share = z / SOFT_LIMIT
    return z / ops.sqrt(1 + share * share)


def unsquashed(z: Tensor, ops: Ops = NUMPY) -> Tensor:
    """Undoes the soft limit."""
    share = ops.clip(z / SOFT_LIMIT, -0.99999, 0.99999)
    return SOFT_LIMIT * share / ops.sqrt(1 - share * share)


class Encoder(Record):
    columns: tuple[Annotated[ColumnEncoder, Field(discriminator="kind")], ...]
    scaler: Scaler

    @classmethod
    def fit(cls, rows: pd.DataFrame, schema: Schema, design: Design, params: EncodeParams) -> Self:
        kinds = {k: [c.name for c in schema.inputs if c.kind == k] for k in get_args(ColumnKind)}
        named = {"pixel": None, "time": design.time, "entity": design.entity}
        kinds |= {kind: [name] if name else [] for kind, name in named.items()}
        if schema.image:  # an encoder of numbers would spoil the picture's shape
            kinds["pixel"], kinds["number"] = kinds["number"], []
        for name in params.label:
            if name not in (allowed := kinds["category"] + kinds["boolean"]):
                hint = did_you_mean(name, allowed)
                raise UserError(f'encode.label names "{name}", which is not a category.{hint}')
        columns = [one for each in get_args(ColumnEncoder) for one in each.fit(rows, kinds, params)]
        scaling = params.numbers
        if scaling == "auto":
            scaling = "range" if schema.image else "robust"
        sample = _stacked(columns, "numbers", rows.iloc[:: 1 + rows.size // FIT_CELLS], float)
        return cls(columns=columns, scaler=Scaler.fit(sample, scaling, params.missing == "zero"))

    @property
    def vectors(self) -> list[int]:
        """How many embedding vectors each large category has; its last is for all other levels."""
        return [each.embedded + 1 for each in self.columns if isinstance(each, Embedded)]

    def features(self, part: str) -> list[Feature]:
        """What each column of `numbers`, `flags` or `codes` is."""
        return [one for each in self.columns if each.part == part for one in each.features()]

    def levels(self, rows: pd.DataFrame) -> np.ndarray:
        """[rows, c] the level of each large category."""
        return _stacked(self.columns, "codes", rows, np.int64)

    def transform(self, rows: pd.DataFrame, target_encoder: TargetEncoder | None) -> Inputs:
        """Without a target encoder, its part is left empty."""
        levels, sizes = self.levels(rows), np.array(self.vectors, np.int64)
        vectors = np.where((levels >= 0) & (levels < sizes), levels, sizes - 1)
        return Inputs(
            self.scaler.transform(_stacked(self.columns, "numbers", rows, float)),
            _stacked(self.columns, "flags", rows, np.uint8),
            (np.cumsum(sizes) - sizes + vectors).astype(np.int32),
            target_encoder.transform(levels) if target_encoder else np.float32(levels[:, :0]),
        )

    @classmethod
    def from_format_1(cls, content: dict[str, Any]) -> dict[str, Any]:
        old = content["columns"]
        unscaled = old["numbers"] + [name for name in old["dates"] for _ in DATE_PARTS]
        columns = [
            {"kind": "numbers", "columns": old["numbers"]},
            *({"kind": "date_parts", "column": name} for name in old["dates"]),
            {"kind": "missing", "columns": [unscaled[i] for i in content["blank_numbers"]]},
            {"kind": "booleans", "columns": old["booleans"]},
            {"kind": "missing", "columns": content["blank_booleans"]},
            *(c | {"kind": c["method"], "column": c["name"]} for c in old["categories"]),
            *(words | {"kind": "words", "column": words["name"]} for words in old["texts"]),
        ]
        return content | {"columns": [each for each in columns if each.get("columns") != []]}


def chunks(rows: pd.DataFrame) -> Iterator[pd.DataFrame]:
    """At least one."""
    step = 1 + CHUNK_CELLS // rows.shape[1]
    return (rows.iloc[start : start + step] for start in range(0, max(len(rows), 1), step))


def _stacked(columns: Sequence[ColumnEncoder], part: str, rows: pd.DataFrame, dtype: Any) -> Tensor:
    found = [each.transform(rows) for each in columns if each.part == part]
    return np.hstack([np.zeros((len(rows), 0), dtype), *found], dtype=dtype)


@dataclass(frozen=True, eq=False)
class Encoded:
    """The original training rows, then the added ones. There are no test rows here."""

    source: Source
    schema: Schema
    design: Design
    profile: Profile
    encoder: Encoder
    target_encoder: TargetEncoder
    inputs: Inputs  # `rates` is [members, rows, r]: each member has its own
    rows: Rows  # an added row has its parent's
    members: list[Member]

    @property
    def originals(self) -> Rows:
        return self.rows[: self.profile.rows]

    @property
    def trained_on(self) -> Rows:
        """The rows that some member learns from: with added ones, without undersampled ones."""
        used = np.zeros(len(self.rows), bool)
        for member in self.members:
            used[member.training] = True
        return self.rows[used]

    @property
    def validated(self) -> bool:
        return any(len(member.validation) for member in self.members)

    def chosen_members(self, ensemble: bool) -> list[Member]:
        """All of them, or else no more than it takes to deliver one and to validate one."""
        first = next((n for n, member in enumerate(self.members) if len(member.validation)), 0)
        return self.members if ensemble else self.members[: first + 1]

    def validation_rows(self, members: list[Member]) -> Rows:
        """Those of each member in turn."""
        return self.rows[np.concatenate([member.validation for member in members])]

    @cached_property
    def limits(self) -> np.ndarray | None:
        """[members, 2, n] under a time split, the least and greatest numbers that a member sees.

        Beyond its own rows' range it has learned nothing. A number that follows time stops sooner,
        so that later rows get the level of the recent rows, and not the luck of the very last.
        """
        if self.rows.times is None:
            return None
        limits = []
        for member in self.members:
            rows = member.training[:: 1 + len(member.training) // LIMIT_ROWS]
            numbers = self.inputs.numbers[rows[np.argsort(self.rows.times[rows], kind="stable")]]
            with np.errstate(all="ignore"):
                course = pd.DataFrame(numbers).rank().corrwith(pd.Series(range(len(rows))))
            least, low, high, most = np.quantile(numbers, [0, RECENT, 1 - RECENT, 1], axis=0)
            falls, rises = course < -FOLLOWS_TIME, course > FOLLOWS_TIME
            limits.append([np.where(falls, low, least), np.where(rises, high, most)])
        return np.array(limits, np.float32)

    def inputs_of(self, member: int | np.ndarray, rows: np.ndarray) -> Inputs:
        """As one member sees these rows, or as one member for each row does."""
        numbers, flags, codes, rates = self.inputs
        return Inputs(numbers[rows], flags[rows], codes[rows], rates[member, rows])

    def seen_by(self, member: int, rows: np.ndarray) -> Inputs:
        """The same, within that member's `limits`."""
        inputs = self.inputs_of(member, rows)
        if self.limits is None:
            return inputs
        return inputs._replace(numbers=inputs.numbers.clip(*self.limits[member]))

    def digest(self, *settings: object) -> str:
        """Of these rows, the library and `settings`: of all that decides a training."""
        digest = hashlib.sha256(f"{library_digest()}{settings}".encode())
        rows = [array for array in vars(self.rows).values() if array is not None]
        for array in (*self.inputs, *rows, *chain(*self.members)):
            digest.update(np.ascontiguousarray(array).ravel().view(np.uint8).data)
        return digest.hexdigest()[:20]

    def summary(self) -> str:
        return f"{len(self.rows):,} rows of {sum(self.inputs.widths):,} inputs"

    def write(self, folder: Path) -> None:
        for name in ("source", "schema", "design", "profile", "encoder"):
            getattr(self, name).write(folder / f"{name}.json")
        write_arrays(folder / "target_encoder.npz", vars(self.target_encoder))
        write_arrays(folder / "inputs.npz", self.inputs._asdict())
        self.rows.write(folder / "rows.npz")
        for number, member in enumerate(self.members):
            write_arrays(folder / f"member_{number:02}.npz", member._asdict())

    @classmethod
    def read(cls, folder: Path) -> Self:
        return cls(
            Source.read(folder / "source.json"),
            Schema.read(folder / "schema.json"),
            Design.read(folder / "design.json"),
            Profile.read(folder / "profile.json"),
            Encoder.read(folder / "encoder.json"),
            TargetEncoder(**read_arrays(folder / "target_encoder.npz")),
            Inputs(**read_arrays(folder / "inputs.npz")),
            Rows.read(folder / "rows.npz"),
            [Member(**read_arrays(path)) for path in sorted(folder.glob("member_*.npz"))],
        )


def encode_rows(dataset: Dataset, split: Split, added: Augmented, params: EncodeParams) -> Encoded:
    schema, design, positions = dataset.schema, split.design, split.training.positions
    original = dataset.inputs.iloc[positions]
    encoder = Encoder.fit(original, schema, design, params)
    rows = split.rows[np.concatenate([positions, added.parents])]
    members = members_of(rows, ~np.isin(rows.positions, added.undersampled), len(positions))

    sample = encoder.transform(original.iloc[:1], None)
    encodings = len(encoder.vectors) * (1 + schema.task.encoded_targets(rows.y[:1]).size)
    row_size = sum(part.nbytes for part in sample) + 4 * len(members) * encodings
    size = 2 * len(rows) * row_size  # training holds a second copy
    require_memory(size, "Encoding", "Use fewer rows or columns, or augment less.")

    inputs = Inputs(*(np.empty((len(rows), part.shape[1]), part.dtype) for part in sample))
    done, levels = 0, []
    for chunk in chain(chunks(original), chunks(added.inputs) if len(added.parents) else ()):
        for array, part in zip(inputs, encoder.transform(chunk, None), strict=True):
            array[done : done + len(chunk)] = part
        levels.append(encoder.levels(chunk))
        done += len(chunk)
    codes, task = np.concatenate(levels), schema.task
    target_encoder, encoded = fit_target_encoder(codes, rows, len(positions), members, task)
    profile, inputs = profile_of(original, schema, design.time), inputs._replace(rates=encoded)
    encoders = encoder, target_encoder
    return Encoded(dataset.source, schema, design, profile, *encoders, inputs, rows, members)
