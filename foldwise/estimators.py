"""foldwise as scikit-learn estimators. They learn from all the rows, with no test set."""

import warnings
from dataclasses import replace
from pathlib import Path
from typing import Any, Self

import numpy as np
import pandas as pd
from sklearn.base import BaseEstimator, ClassifierMixin, RegressorMixin
from sklearn.utils import Tags, check_array, check_consistent_length, column_or_1d
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import check_is_fitted, validate_data

from foldwise import pipeline
from foldwise.api import Changes, params_from
from foldwise.data.infer import Target
from foldwise.errors import UserError, quoted
from foldwise.io.cells import spell, unique_names


class _Estimator(BaseEstimator):
    """`params` changes foldwise's defaults, as in `{"train.epochs": 5}`.

    A DataFrame's columns are read as a file's are, and one of dtype `category` is a category.
    Every column of a numeric array is a number. `model_` is the fitted foldwise model.
    `memory` is a folder that keeps each learner's fit, so that a search does not fit one twice.
    """

    def __init__(self, params: Changes = None, memory: str | Path | None = None) -> None:
        self.params, self.memory = params, memory

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        frame = self._frame(X, reset=True).reset_index(drop=True)
        if y is None:
            raise ValueError("fit requires y to be passed, but the target y is None.")
        name = getattr(y, "name", None)
        y = column_or_1d(check_array(y, ensure_2d=False, dtype=None, input_name="y"), warn=True)
        check_consistent_length(frame, y)
        target, weights = self._target(y), _checked_weights(sample_weight, len(y))
        if weights is not None:  # a row that counts for nothing must not shape an encoder either
            kept = weights > 0
            frame, y, target = frame[kept], y[kept], target._replace(y=target.y[kept])
        if len(frame) < 2:
            raise UserError("There is only 1 sample to learn from. Add rows.")

        name = spell(name) or "y"
        while name in frame:
            name += "_"
        params = params_from(self.params)
        kinds: dict[str, str] = dict(params.data.kinds)
        if not isinstance(X, pd.DataFrame):  # no name says that a column is an identifier
            numeric = frame.select_dtypes("number").columns.difference(params.data.categorical)
            kinds = dict.fromkeys(numeric, "number") | kinds
        given = {"data.path": "X", "data.target": name, "data.test": None, "data.kinds": kinds}
        params = params.changed(given)
        dataset = pipeline.ingest(params, frame.assign(**{name: y}), target=target)
        columns = dataset.schema.columns
        if ids := [c.name for c in columns if c.kind == "identifier" and not c.dropped]:
            remedy = 'To use one, give it a kind, as in params={"data.kinds": {"id": "number"}}.'
            warnings.warn(f"Left out as identifiers: {quoted(ids)}. {remedy}", stacklevel=2)
        if weights is not None:
            own = 1 if dataset.weights is None else dataset.weights
            dataset = replace(dataset, weights=weights[dataset.lines] * own)
        _, encoded = pipeline.prepare(dataset, params, with_test=False)
        self.model_ = pipeline.train(encoded, params, checkpoints=_folder(self.memory)).model
        self._names = list(frame)
        return self

    def _target(self, y: np.ndarray) -> Target:
        raise NotImplementedError

    def _predictions(self, X: Any) -> np.ndarray:
        rows = self._rows(X)
        return self.model_.predict_typed(self.model_.typed(rows))

    def _rows(self, X: Any) -> pd.DataFrame:
        check_is_fitted(self, "model_")
        return self._frame(X, reset=False).set_axis(self._names, axis=1)

    def _frame(self, X: Any, reset: bool) -> pd.DataFrame:
        if isinstance(X, pd.DataFrame):
            validate_data(self, X, reset=reset, skip_check_array=True)
            return X.set_axis(unique_names(X.columns), axis=1)
        array = validate_data(self, X, reset=reset, dtype=None, ensure_all_finite=False)
        names = getattr(self, "feature_names_in_", [f"x{i}" for i in range(array.shape[1])])
        return pd.DataFrame(array, columns=unique_names(names)).infer_objects()

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = tags.input_tags.string = True
        return tags


class FoldwiseClassifier(ClassifierMixin, _Estimator):
    __doc__ = _Estimator.__doc__

    def predict_proba(self, X: Any) -> np.ndarray:
        """[rows, classes], in the order of `classes_`."""
        return self._predictions(X)

    def predict(self, X: Any) -> np.ndarray:
        """With two classes, by decision.threshold."""
        predictions = self._predictions(X)
        return self.classes_[self.model_.task.decide(predictions)]

    def _target(self, y: np.ndarray) -> Target:
        check_classification_targets(y)
        self.classes_, codes = np.unique(y, return_inverse=True)
        if len(self.classes_) < 2:
            raise UserError("y has only one class, so there is nothing to learn.")
        whole = self.classes_.dtype.kind == "f"  # so that decision.positive can be 1 for 1.0
        labels = map(spell if whole else str, self.classes_)
        return Target(codes.astype(np.float64), tuple(labels))


class FoldwiseRegressor(RegressorMixin, _Estimator):
    __doc__ = _Estimator.__doc__

    def predict(self, X: Any) -> np.ndarray:
        return self._predictions(X)[:, 0]

    def predict_interval(self, X: Any, level: float = 0.9) -> np.ndarray:
        """[rows, 2] the ends of an interval that holds the true value in `level` of rows."""
        rows = self._rows(X)
        return self.model_.answers(rows, level).to_numpy()[:, 1:]

    def _target(self, y: np.ndarray) -> Target:
        return Target(check_array(y, ensure_2d=False, dtype=np.float64, input_name="y"))


def _folder(memory: Any) -> Path | None:
    if memory is None:
        return None
    if not isinstance(memory, str | Path) or Path(memory).expanduser().is_file():
        raise UserError(f'memory is {memory!r}, but must name a folder, such as "fits".')
    return Path(memory).expanduser()


def _checked_weights(weights: Any, rows: int) -> np.ndarray | None:
    if weights is None:
        return None
    weights = check_array(weights, ensure_2d=False, dtype=np.float64, input_name="sample_weight")
    if weights.shape != (rows,) or weights.min() < 0 or not weights.any():
        raise UserError("Give each row a sample_weight of 0 or more, and not all weights zero.")
    return weights
