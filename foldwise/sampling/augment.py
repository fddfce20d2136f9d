"""Add or rest training rows. Each method sees one fold at a time, so it cannot mix folds."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import pandas as pd

from foldwise.errors import UserError
from foldwise.memory import require_memory
from foldwise.params.preparation import AugmentParams
from foldwise.sampling.added import Augmented
from foldwise.sampling.places import Split
from foldwise.tables.dataset import Dataset
from foldwise.tables.schema import Schema

SMOTE_NEIGHBOURS = 5
MOST_ROTATION = np.radians(100)  # times augment.strength


@dataclass(frozen=True)
class Fold:
    inputs: pd.DataFrame
    y: np.ndarray
    schema: Schema
    params: AugmentParams
    rng: np.random.Generator

    @property
    def numbers(self) -> list[str]:
        return [column.name for column in self.schema.inputs if column.kind == "number"]


Rows = tuple[pd.DataFrame, np.ndarray]  # inputs and y


def augment_rows(dataset: Dataset, split: Split, params: AugmentParams) -> Augmented:
    schema = dataset.schema
    _require_fit(schema, params.method)
    inputs = dataset.table[[column.name for column in schema.inputs]]
    if params.method not in ("none", "undersample"):
        size = 2 * _most_added(dataset, params) * inputs.memory_usage().sum() / len(inputs)
        require_memory(size, "Augmenting", "Lower augment.ratio.")
    added: list[Rows] = [(inputs.iloc[:0], dataset.y[:0])]
    folds, resting = [split.folds[:0]], [split.training[:0]]
    for number in range(split.folds.max() + 1 if params.method != "none" else 0):
        rows = np.flatnonzero(split.folds == number)
        fold = Fold(inputs.iloc[rows], dataset.y[rows], schema, params, np.random.default_rng(rows))
        if params.method == "undersample":
            resting.append(rows[_surplus(fold)])
        else:
            added.append(ADDERS[params.method](fold))
            folds.append(np.full(len(added[-1][1]), number, np.int8))
    frames, targets = zip(*added, strict=True)
    return Augmented(
        pd.concat(frames, ignore_index=True),
        np.concatenate(targets),
        np.concatenate(folds),
        np.concatenate(resting),
    )


def _require_fit(schema: Schema, method: str) -> None:
    if method in ("oversample", "undersample", "smote") and not schema.labels:
        need = "classes to balance, and this is a regression"
    elif method == "shift" and not schema.image:
        need = "images, and this is a table"
    elif method == "noise" and not any(column.kind == "number" for column in schema.inputs):
        need = "columns of numbers, and this table has none"
    else:
        return
    raise UserError(f'augment.method "{method}" needs {need}. Choose another, or none.')


def _most_added(dataset: Dataset, params: AugmentParams) -> float:
    if params.method in ("noise", "shift"):
        return params.ratio * len(dataset.y)
    counts = np.bincount(dataset.y)
    return np.maximum(params.ratio * counts.max() - counts, 0).sum()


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


def _oversample(fold: Fold) -> Rows:
    rows = np.concatenate(
        [
            fold.rng.choice(np.flatnonzero(fold.y == label), count)
            for label, count in _shortfalls(fold).items()
        ]
    )
    return fold.inputs.iloc[rows], fold.y[rows]


def _smote(fold: Fold) -> Rows:
    shortfalls = _shortfalls(fold)
    made = [_smote_class(fold, label, count) for label, count in shortfalls.items()]
    return pd.concat(made), np.repeat(list(shortfalls), list(shortfalls.values())).astype(np.int32)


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


def _noise(fold: Fold) -> Rows:
    rows = _parents(fold)
    copies = fold.inputs.iloc[rows].reset_index(drop=True)
    spread = fold.inputs[fold.numbers].std().fillna(0).to_numpy() * fold.params.strength
    noisy = copies[fold.numbers] + fold.rng.standard_normal((len(rows), len(spread))) * spread
    return pd.concat([copies.drop(columns=fold.numbers), noisy], axis=1)[copies.columns], fold.y[
        rows
    ]


def _shift(fold: Fold) -> Rows:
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
            affine_transform(
                image[..., c], turn, offset, output=out[..., c], order=1, mode="nearest"
            )
    return pd.DataFrame(moved.reshape(len(rows), -1), columns=fold.inputs.columns), fold.y[rows]


ADDERS: dict[str, Callable[[Fold], Rows]] = {
    "oversample": _oversample,
    "smote": _smote,
    "noise": _noise,
    "shift": _shift,
}
