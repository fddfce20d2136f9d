"""Learners that are not networks. They can join the blend, and they are the baselines.

To add one, give a subclass of ByMember its `kind`, `fit` and `predict`, and put it into Learner.
"""

import warnings
from abc import abstractmethod
from collections import defaultdict
from collections.abc import Sequence
from typing import Any, Literal, NamedTuple, Self, get_args

import numpy as np

from foldwise.errors import UserError, quoted
from foldwise.features.encoder import Encoded, unsquashed
from foldwise.nn.network import Fit, Predictor, Weights, renumbered
from foldwise.split import Member
from foldwise.storage import Frozen
from foldwise.tasks import Task
from foldwise.tasks.classification import LEAST_PROBABILITY

PENALTIES = (100.0, 10.0, 1.0, 0.1)
MOST_ROUNDS = 300
# Work is limited by size and never by the clock, so that the same data gives the same result.
TREE_WORK = 2e9  # all that the trees may cost, in visits to one cell of the table
BASELINE_ROWS = 100_000
BASELINE_CELLS = 5_000_000  # rows x inputs
BASELINE_PROBABILITIES = 2_000_000  # rows x classes
FAR = 4  # spreads from the median
LEAST_SHARE = 0.02  # of the mean, where the logarithm of a prediction is taken
HELD_OUT = 0.15  # of the training rows, where a learner is given no validation rows


class Sample(NamedTuple):
    x: np.ndarray  # [rows, features] float32, scaled and with no blanks
    y: np.ndarray  # [rows] int32 positions in task.labels, or float32 scaled values
    weights: np.ndarray | None  # [rows]

    def take(self, rows: np.ndarray) -> Self:
        return self._replace(**{k: v[rows] for k, v in self._asdict().items() if v is not None})


class ByMember(Frozen):
    """A learner that is fitted one member at a time."""

    @abstractmethod
    def fit(self, train: Sample, validation: Sample, task: Task) -> Weights:
        """All that `predict` needs, as arrays. `validation` may guide choices, and may be empty."""

    @abstractmethod
    def predict(self, weights: Weights, x: np.ndarray) -> np.ndarray:
        """[rows, 1] values scaled as `y`; or a logit for each class that `train` had, in order.

        Of two classes, the second one's logit will do.
        """

    @property
    def name(self) -> str:
        return type(self).model_fields["kind"].default

    def fit_members(self, encoded: Encoded, members: list[Member], task: Task) -> Fit:
        fitted, outputs = Weights(), []
        for number, member in enumerate(members):
            train, validation = (_sample(encoded, number, rows, task) for rows in member)
            if encoded.limits is not None:
                for numbers in (
                    each.x[:, : encoded.limits.shape[2]] for each in (train, validation)
                ):
                    numbers.clip(*encoded.limits[number], out=numbers)
            weights = self.fit_alone(train, validation, task)
            fitted |= {f"{name}/{number}": array for name, array in weights.items()}
            outputs.append(self.outputs(weights, validation.x))
        return Fit(fitted, np.concatenate(outputs), {})

    def fit_alone(self, train: Sample, validation: Sample, task: Task) -> Weights:
        """On one thread: more gain little at this size, and stall on a busy machine."""
        from sklearn.exceptions import ConvergenceWarning
        from threadpoolctl import threadpool_limits

        if not np.ptp(train.y):
            raise UserError(
                f"A fold has one target value, which {self.name} cannot fit. Empty model.learners."
            )
        quiet = warnings.catch_warnings(action="ignore", category=ConvergenceWarning)
        known = np.isin(validation.y, train.y) | (not task.labels)
        with threadpool_limits(1), quiet:
            weights = self.fit(train, validation.take(known), task)
        scores = self.predict(weights, train.x[:1]).size
        floor = {"log_floor": np.array(LEAST_SHARE)} if task.log_link else {}
        return weights | {"output_map": task.output_map(train.y, scores)} | floor

    def outputs(self, weights: Weights, x: np.ndarray) -> np.ndarray:
        """[rows, task.width]"""
        mapped = self.predict(weights, x) @ weights["output_map"][:-1] + weights["output_map"][-1]
        return np.log(mapped.clip(weights["log_floor"])) if "log_floor" in weights else mapped

    def of_members(self, weights: Weights, members: list[int]) -> tuple[Self, Weights]:
        return self, renumbered(weights, members)

    def predictor(self, weights: Weights) -> Predictor:
        members: dict[str, Weights] = defaultdict(dict)
        for key, array in weights.items():
            name, _, member = key.rpartition("/")
            members[member][name] = array
        return lambda inputs: np.stack([self.outputs(w, inputs.matrix()) for w in members.values()])


class Linear(ByMember):
    """Ridge or logistic regression. The penalty is eased for as long as validation gains by it."""

    kind: Literal["linear"] = "linear"

    def fit(self, train: Sample, validation: Sample, task: Task) -> Weights:
        from sklearn.linear_model import LogisticRegression, Ridge
        from sklearn.preprocessing import StandardScaler

        scaler = StandardScaler().fit(train.x)

        def fitted(rows: Sample, penalty: float) -> Any:
            model = LogisticRegression(C=1 / penalty) if task.labels else Ridge(penalty)
            return model.fit(scaler.transform(rows.x), rows.y, rows.weights)

        rest, (x, y, weights) = held_out(train, validation, task)
        best_loss, best_penalty = np.inf, PENALTIES[0]
        for penalty in PENALTIES if len(y) else ():
            model, z = fitted(rest, penalty), scaler.transform(x)
            if task.labels:
                given = model.predict_proba(z)[np.arange(len(y)), model.classes_.searchsorted(y)]
                losses = -np.log(given.astype(np.float64).clip(LEAST_PROBABILITY))
            else:
                losses = np.square(model.predict(z) - y)
            if (loss := np.average(losses, weights=weights)) >= best_loss:
                break
            best_loss, best_penalty = loss, penalty
        model = fitted(train, best_penalty)
        kernel = np.atleast_2d(model.coef_ / scaler.scale_).T
        return {"kernel": kernel, "bias": model.intercept_ - scaler.mean_ @ kernel}

    def predict(self, weights: Weights, x: np.ndarray) -> np.ndarray:
        return x @ weights["kernel"] + weights["bias"]


class Trees(ByMember):
    """scikit-learn's histogram gradient boosting, stopped early."""

    kind: Literal["trees"] = "trees"

    def fit(self, train: Sample, validation: Sample, task: Task) -> Weights:
        from sklearn.ensemble import HistGradientBoostingClassifier, HistGradientBoostingRegressor

        (x, y, weights), held = held_out(train, validation, task)
        graded = ((x.min(axis=0) < x) & (x < x.max(axis=0))).any(axis=0).sum()  # so not one-hot
        bins = 255 if graded <= 100 else 31
        tree_cost = len(x) * (x.shape[1] + 45) + graded * bins * 100 + x.shape[1] * 2000 + 400_000
        rounds = int(np.clip(TREE_WORK / (task.width * tree_cost), 5, MOST_ROUNDS))
        model = (HistGradientBoostingClassifier if task.labels else HistGradientBoostingRegressor)(
            max_iter=rounds,
            learning_rate=np.clip(10 / rounds, 0.1, 0.3),  # fewer rounds take longer steps
            max_bins=bins,
            min_samples_leaf=int(np.clip(len(x) // 20, 2, 20)),
            l2_regularization=1.0,
            early_stopping=bool(len(held.y)),
            n_iter_no_change=10,
            tol=1e-4 if task.labels else 0,  # a regression's loss can be very small
            random_state=0,
        )
        stopping = dict(zip(("X_val", "y_val", "sample_weight_val"), held, strict=True))
        model.fit(x, y, weights, **(stopping if len(held.y) else {}))
        # scikit-learn has no public way to a model's trees, short of a pickle.
        trees = [tree.nodes for each_round in model._predictors for tree in each_round]
        nodes = np.concatenate(trees)
        fields = ("is_leaf", "feature_idx", "num_threshold", "left", "right", "value")
        return {name: nodes[name] for name in fields} | {
            "ends": np.cumsum([len(tree) for tree in trees]),
            "bias": model._baseline_prediction[0],
            "cut_short_at": np.array(rounds * (model.n_iter_ == rounds < MOST_ROUNDS)),
        }

    def predict(self, weights: Weights, x: np.ndarray) -> np.ndarray:
        sums, features = np.zeros((len(weights["bias"]), len(x))), np.ascontiguousarray(x.T)
        for number, root in enumerate([0, *weights["ends"][:-1]]):
            pending = [(root, np.arange(len(x)))]
            while pending:
                node, rows = pending.pop()
                if weights["is_leaf"][node]:
                    sums[number % len(sums)][rows] += weights["value"][node]
                elif len(rows):
                    values = features[weights["feature_idx"][node]][rows]
                    left = values <= weights["num_threshold"][node]
                    pending.append((root + weights["left"][node], rows.compress(left)))
                    pending.append((root + weights["right"][node], rows.compress(~left)))
        return sums.T + weights["bias"]


# All that model.learners can name.
Learner = Linear | Trees


def learners_named(names: Sequence[str]) -> list[Learner]:
    known = {each().name: each() for each in get_args(Learner)}
    for name in names:
        if name not in known:
            raise UserError(f'model.learners names "{name}", but there are only {quoted(known)}.')
    return [known[name] for name in names]


def held_out(train: Sample, validation: Sample, task: Task) -> tuple[Sample, Sample]:
    """Rows to learn from, and rows to stop on: `validation`, or else a few of `train`."""
    if len(validation.y):
        return train, validation
    order = _shuffled(task.strata(train.y))
    kept = len(order) - int(HELD_OUT * (len(order) - len(task.labels)))
    return train.take(order[:kept]), train.take(order[kept:])


def fit_baselines(encoded: Encoded, task: Task, test: np.ndarray) -> tuple[dict, list[str]]:
    """Each baseline's predictions for the features `test`, and notes on what was cut short.

    They learn once, from the original training rows.
    """
    rows, task = encoded.originals, task.for_baselines
    predictions = {task.constant_name: task.predictions(np.tile(task.prior(rows), (len(test), 1)))}
    most = min(BASELINE_ROWS, BASELINE_CELLS // max(test.shape[1], 1))
    picked = _shuffled(task.strata(rows.y))[: min(most, BASELINE_PROBABILITIES // task.width)]
    # No row's target is in its encoding: that is its own fold's member's, or of the earlier rows.
    train = _sample(encoded, rows.folds[picked] * (rows.times is None), picked, task)
    if len(picked) * HELD_OUT < 1 or not np.ptp(train.y) or not test.shape[1]:
        return predictions, ["The training rows are too few for other baselines."]

    notes = []
    if len(picked) < len(rows):
        sample = f"a sample of {len(picked):,} of the {len(rows):,} training rows"
        notes.append(f"To save time, the baselines learned from {sample}. More may help them.")

    def straight(x: np.ndarray) -> np.ndarray:
        """Without the soft limit, which would bend a line. Far values are cut off instead."""
        count = encoded.inputs.widths[0] * (encoded.encoder.scaler.scaling == "robust")
        return np.hstack([unsquashed(x[:, :count]).clip(-FAR, FAR), x[:, count:]])

    for name, learner, seen in (
        ("linear model", Linear(), straight),
        ("boosted trees", Trees(), np.asarray),
    ):
        weights = learner.fit_alone(train._replace(x=seen(train.x)), train.take(picked[:0]), task)
        predictions[name] = task.predictions(learner.outputs(weights, seen(test)))
        if rounds := weights.get("cut_short_at"):
            notes.append(f"To save time, the {name} were stopped after {rounds} rounds.")
    return predictions, notes


def _sample(encoded: Encoded, member: int | np.ndarray, rows: np.ndarray, task: Task) -> Sample:
    x, own = encoded.inputs_of(member, rows).matrix(), encoded.rows[rows]
    return Sample(x, task.training_target(own.y), own.weights)


def _shuffled(strata: np.ndarray) -> np.ndarray:
    """Row numbers at random, but with one of each stratum first."""
    order = np.random.default_rng(0).permutation(len(strata))
    firsts = np.unique(strata[order], return_index=True)[1]
    return np.concatenate([order[firsts], np.delete(order, firsts)])
