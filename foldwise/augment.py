"""Add or undersample training rows. Each method sees one fold at a time, so it cannot mix folds."""

from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple, Self

import numpy as np
import pandas as pd

from foldwise.data.schema import Dataset, Schema
from foldwise.environment import require_memory
from foldwise.errors import UserError
from foldwise.params import AugmentParams
from foldwise.split import Split
from foldwise.storage import read_arrays, write_arrays

SMOTE_NEIGHBOURS = 5
MOST_ROTATION = np.radians(100)  # times augment.strength
Added = tuple[pd.DataFrame, np.ndarray]  # inputs, and the parent of each among the fold's rows


@dataclass(frozen=True)
class Augmented:
    inputs: pd.DataFrame  # the added rows' input columns
    parents: np.ndarray  # [added] the row of the table whose target, fold and weight each has
    undersampled: np.ndarray  # rows of the table that are validated on but not trained on

    def summary(self) -> str:
        if len(self.undersampled):
            return f"{len(self.undersampled):,} rows of the larger classes are only validated on"
        return f"{len(self.parents):,} rows added"

    def write(self, folder: Path) -> None:
        rows = {"parents": self.parents, "undersampled": self.undersampled}
        write_arrays(folder / "rows.npz", rows)
        self.inputs.to_parquet(folder / "added.parquet", index=False)

    @classmethod
    def read(cls, folder: Path) -> Self:
        return cls(pd.read_parquet(folder / "added.parquet"), **read_arrays(folder / "rows.npz"))


class Fold(NamedTuple):
    inputs: pd.DataFrame
    y: np.ndarray
    schema: Schema
    params: AugmentParams
    rng: np.random.Generator

    @property
    def numbers(self) -> list[str]:
        return [column.name for column in self.schema.inputs if column.kind == "number"]


def augment_rows(dataset: Dataset, split: Split, params: AugmentParams) -> Augmented:
    schema, inputs, folds = dataset.schema, dataset.inputs, split.rows.folds
    method, remedy, most = f'augment.method "{params.method}"', "Choose another, or none.", 0.0
    if params.method in ("oversample", "undersample", "smote"):
        schema.task.require_classes(method, remedy)
        counts = np.bincount(dataset.y)
        most = np.maximum(params.ratio * counts.max() - counts, 0).sum()
    elif params.method == "shift" and not schema.image:
        raise UserError(f"{method} needs images, and this is a table. {remedy}")
    elif params.method == "noise" and not any(c.kind == "number" for c in schema.inputs):
        raise UserError(f"{method} needs columns of numbers, and this table has none. {remedy}")
    if params.method in METHODS:
        size = 2 * (most or params.ratio * len(folds)) * inputs.memory_usage().sum() / len(inputs)
        require_memory(size, "Augmenting", "Lower augment.ratio.")
    frames, parents, undersampled = [inputs.iloc[:0]], [np.zeros(0, int)], [np.zeros(0, int)]
    for number in range(folds.max() + 1 if params.method != "none" else 0):
        rows = np.flatnonzero(folds == number)
        fold = Fold(inputs.iloc[rows], dataset.y[rows], schema, params, np.random.default_rng(rows))
        if params.method == "undersample":
            undersampled.append(rows[_surplus(fold)])
        else:
            frame, own = METHODS[params.method](fold)
            frames.append(frame)
            parents.append(rows[own])
    added = pd.concat(frames, ignore_index=True)
    return Augmented(added, np.concatenate(parents), np.concatenate(undersampled))


def _shortfalls(fold: Fold) -> dict[int, int]:
    """For each class in the fold, how many rows it lacks of `ratio` times the largest."""
    counts = np.bincount(fold.y)
    wanted = round(fold.params.ratio * counts.max())
    return {label: max(wanted - counts[label], 0) for label in np.flatnonzero(counts).tolist()}


def _surplus(fold: Fold) -> np.ndarray:
    counts = np.bincount(fold.y)
    most = round(counts[counts > 0].min() / fold.params.ratio)
    by_class = [np.flatnonzero(fold.y == label) for label in range(len(counts))]
    return np.concatenate([fold.rng.permutation(rows)[most:] for rows in by_class])


def _oversample(fold: Fold) -> Added:
    picks = [fold.rng.choice(np.flatnonzero(fold.y == c), n) for c, n in _shortfalls(fold).items()]
    rows = np.concatenate(picks)
    return fold.inputs.iloc[rows], rows


def _smote(fold: Fold) -> Added:
    shortfalls = _shortfalls(fold)
    made = [_smote_class(fold, label, count) for label, count in shortfalls.items()]
    parents = [np.resize(np.flatnonzero(fold.y == c), count) for c, count in shortfalls.items()]
    return pd.concat(made), np.concatenate(parents)


def _smote_class(fold: Fold, label: int, count: int) -> pd.DataFrame:
    """`count` new rows, each between a row of the class and one of its neighbours."""
    from imblearn.over_sampling import SMOTE, SMOTEN, SMOTENC  # slow to import

    own = fold.inputs[fold.y == label]
    if len(own) < 2 or not count:  # a lone row has no neighbour, so it is copied
        return own.iloc[np.zeros(count, int)]
    numbers = [name for name in fold.numbers if own[name].nunique() > 1]
    others = [name for name in own if name not in numbers]
    values = own[numbers].astype(float)
    centre, spread = values.median(), values.std()
    codes = own[others].apply(lambda column: pd.factorize(column, use_na_sentinel=False)[0])
    x = np.hstack([((values - centre) / spread).fillna(0), codes.to_numpy().reshape(len(own), -1)])

    options = {
        "sampling_strategy": {1: len(own) + count},
        "k_neighbors": min(SMOTE_NEIGHBOURS, len(own) - 1),
        "random_state": int(fold.rng.integers(2**31)),
    }
    if numbers and others:
        sampler = SMOTENC(list(range(len(numbers), x.shape[1])), **options)
    else:
        sampler = SMOTE(**options) if numbers else SMOTEN(**options)
    # The samplers insist on a second class; one row stands in for it.
    new = sampler.fit_resample(np.vstack([x[:1], x]), np.r_[0, np.ones(len(x), int)])[0][-count:]

    made = {name: new[:, i] * spread[name] + centre[name] for i, name in enumerate(numbers)}
    for i, name in enumerate(others, start=len(numbers)):
        made[name] = own[name].drop_duplicates().array[new[:, i].astype(int)]
    rows = pd.DataFrame(made)[own.columns]
    # Keep blanks as common as they are in the class, or their absence would give it away.
    blanks = values.isna().to_numpy(bool)[fold.rng.choice(len(own), count)]
    rows[numbers] = rows[numbers].mask(blanks)
    return rows


def _parents(fold: Fold) -> np.ndarray:
    """`ratio` picks per row, spread evenly."""
    return np.resize(fold.rng.permutation(len(fold.y)), round(fold.params.ratio * len(fold.y)))


def _noise(fold: Fold) -> Added:
    rows = _parents(fold)
    copies = fold.inputs.iloc[rows].reset_index(drop=True)
    spread = fold.inputs[fold.numbers].std().fillna(0).to_numpy() * fold.params.strength
    noisy = copies[fold.numbers] + fold.rng.standard_normal((len(rows), len(spread))) * spread
    return pd.concat([copies.drop(columns=fold.numbers), noisy], axis=1)[copies.columns], rows


def _shift(fold: Fold) -> Added:
    """Move each image by up to `strength` of its side, and turn it a little."""
    from scipy.ndimage import affine_transform

    assert fold.schema.image
    rows, strength = _parents(fold), fold.params.strength
    images = fold.inputs.to_numpy()[rows].reshape(len(rows), *fold.schema.image)
    sides = np.array(fold.schema.image[:2])
    middle = (sides - 1) / 2
    moved = np.empty(images.shape, images.dtype)
    for image, out in zip(images, moved, strict=True):
        angle, *shift = fold.rng.uniform(-strength, strength, 3) * [MOST_ROTATION, *sides]
        turn = np.array([[np.cos(angle), -np.sin(angle)], [np.sin(angle), np.cos(angle)]])
        offset = middle - turn @ middle + shift
        for c in range(image.shape[-1]):
            out[..., c] = affine_transform(image[..., c], turn, offset, order=1, mode="nearest")
    return pd.DataFrame(moved.reshape(len(rows), -1), columns=fold.inputs.columns), rows


METHODS = {"oversample": _oversample, "smote": _smote, "noise": _noise, "shift": _shift}
