"""The two baselines that learn: scikit-learn's linear models and its boosted trees."""

import warnings
from dataclasses import dataclass
from typing import Any

import numpy as np
from sklearn.ensemble import HistGradientBoostingClassifier, HistGradientBoostingRegressor
from sklearn.exceptions import ConvergenceWarning
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.preprocessing import StandardScaler
from threadpoolctl import threadpool_limits

from foldwise.scoring.task import Regression, Task

PENALTIES = (100.0, 10.0, 1.0, 0.1)
MOST_ROUNDS = 300
WORK = 2e9  # all that the trees may cost, in visits to one cell of the table
UNSEEN_CLASS = 1e-6  # the probability of a class that no training row has


@dataclass(frozen=True)
class Contest:
    """Rows to learn from and rows to predict.

    Fitting keeps to one thread: more gain little at this size, and stall on a busy machine.
    """

    task: Task
    x: np.ndarray
    y: np.ndarray
    held_out: int  # the first so many rows of x and y guide the choices
    x_test: np.ndarray

    def linear(self) -> np.ndarray:
        """Test predictions, with the penalty eased for as long as the held-out rows gain by it."""
        scaler, held = StandardScaler(), self.held_out
        x = scaler.fit_transform(self.x)
        best_loss, best_penalty = np.inf, PENALTIES[0]
        with threadpool_limits(1), warnings.catch_warnings():
            warnings.simplefilter("ignore", ConvergenceWarning)
            for penalty in PENALTIES:
                model = self._linear_model(penalty).fit(x[held:], self.y[held:])
                loss = self.task.loss(self.y[:held], self._predict(model, x[:held]))
                if loss >= best_loss:
                    break
                best_loss, best_penalty = loss, penalty
            model = self._linear_model(best_penalty).fit(x, self.y)
            return self._predict(model, scaler.transform(self.x_test))

    def trees(self) -> tuple[np.ndarray, int | None]:
        """Test predictions, and the number of rounds if the limit on work ended them early."""
        held, regression = self.held_out, isinstance(self.task, Regression)
        between = (self.x.min(axis=0) < self.x) & (self.x < self.x.max(axis=0))
        graded = between.any(axis=0).sum()  # inputs with more than two values, so not one-hot
        bins = 255 if graded <= 100 else 31
        rounds = self._affordable_rounds(cuts=graded * bins)
        kind = HistGradientBoostingRegressor if regression else HistGradientBoostingClassifier
        model = kind(
            max_iter=rounds,
            learning_rate=np.clip(10 / rounds, 0.1, 0.3),  # fewer rounds take longer steps
            max_bins=bins,
            min_samples_leaf=int(np.clip(len(self.x) // 20, 2, 20)),
            l2_regularization=1.0,
            early_stopping=True,
            n_iter_no_change=10,
            tol=0 if regression else 1e-4,  # a regression's loss has the target's scale
            random_state=0,
        )
        with threadpool_limits(1):
            model.fit(self.x[held:], self.y[held:], X_val=self.x[:held], y_val=self.y[:held])
            predictions = self._predict(model, self.x_test)
        return predictions, rounds if model.n_iter_ == rounds < MOST_ROUNDS else None

    def _linear_model(self, penalty: float) -> Any:
        if isinstance(self.task, Regression):
            return Ridge(alpha=penalty)
        return LogisticRegression(C=1 / penalty, max_iter=100)

    def _affordable_rounds(self, cuts: int) -> int:
        """By the rough cost of one tree, whose nodes each weigh `cuts` places to split at."""
        rows, inputs = self.x.shape
        growing, splitting = rows * (inputs + 40), cuts * 100 + inputs * 2000 + 400_000
        predicting = len(self.x_test) * 20
        classes = 0 if isinstance(self.task, Regression) else len(self.task.labels)
        trees_per_round = classes if classes > 2 else 1
        rounds = WORK / (trees_per_round * (growing + splitting + predicting))
        return int(np.clip(rounds, 5, MOST_ROUNDS))

    def _predict(self, model: Any, x: np.ndarray) -> np.ndarray:
        if isinstance(self.task, Regression):
            return model.predict(x).astype(np.float64)[:, None]
        probabilities = np.full((len(x), len(self.task.labels)), UNSEEN_CLASS)
        probabilities[:, model.classes_] = model.predict_proba(x)
        return (probabilities / probabilities.sum(axis=1, keepdims=True)).astype(np.float32)
