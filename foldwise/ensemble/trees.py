"""Learners made of trees: LightGBM's boosted ones, and scikit-learn's extra trees."""

from typing import Any, ClassVar, Literal

import numpy as np

from foldwise.ensemble.learners import ByMember, Fold, Outputs, Report, Sample, link_of, linked
from foldwise.ensemble.nodes import Tree, packed, summed
from foldwise.nn.network import Weights
from foldwise.ops import Ops, Tensor
from foldwise.tasks import Classification, Task
from foldwise.tasks.regression import HUBER_LIMIT

BOOSTING_WORK = 1.2e10  # all that a learner may cost, in visits to one cell of the table
ROW_COST = 45  # in the same visits, whatever the row's width
ROUNDS = 600
FEWEST_ROUNDS = 60  # if the work allows fewer, the rows are sampled
MOST_TREES = 1500  # of a member, which bounds the model's size and the time to predict
CHECK_ROUNDS = 5  # between looks at the validation loss
PATIENCE = 30
LIGHTGBM = {
    "bagging_fraction": 0.8,
    "bagging_freq": 1,
    "lambda_l2": 2,
    "max_depth": 8,
    "alpha": HUBER_LIMIT,
    "poisson_max_delta_step": 0.1,  # the default halves every step
    "boost_from_average": False,
    "use_missing": False,
    "feature_pre_filter": False,
    # One thread gives the same trees on any machine. Learners are fitted side by side.
    "num_threads": 1,
    "deterministic": True,
    "force_col_wise": True,
    "verbose": -1,
}
LOG_LINKS = ("poisson", "tweedie")  # LightGBM refuses these a target that is 0 throughout
FOREST_TREES = 160  # over all members
FOREST_ROWS = 16_000  # for each tree
FOREST_BYTES = 20e6
FOREST_DEPTH = 28
PRIOR_SHARE = 0.04  # of a forest's probabilities, so that none is 0


class Trees(ByMember):
    """Gradient boosting. All members stop at one round, so none stops on its own fold's luck."""

    kind: Literal["trees"] = "trees"
    learning_rate: ClassVar = 0.06
    settings: ClassVar[dict[str, Any]] = {"feature_fraction_bynode": 0.5}

    def most_rows(self, features: int, width: int, members: int) -> int:
        work = self.length * BOOSTING_WORK / (members * width * FEWEST_ROUNDS)
        return max(5000, int(work / (features + ROW_COST)))

    def fit(self, folds: list[Fold], task: Task, report: Report) -> list[Weights]:
        if not any(len(fold.validation.y) for fold in folds):
            folds = [fold.with_validation(task, number) for number, fold in enumerate(folds)]
        rounds, settings = self._plan(folds, task)
        priors = [_prior(fold.train, task) for fold in folds]
        boosters = [
            _booster(fold, prior, settings | {"seed": 1000 * number})
            for number, (fold, prior) in enumerate(zip(folds, priors, strict=True))
        ]
        sizes = [len(y) if w is None else w.sum() for _, y, w in (f.validation for f in folds)]
        best, kept, done = np.inf, rounds, 0
        while done < rounds and done - kept < PATIENCE * max(1, self.length) + kept / 10:
            report(done / rounds)
            for booster in boosters:
                for _ in range(CHECK_ROUNDS):
                    booster.update()
            done += CHECK_ROUNDS
            pairs = zip(sizes, boosters, strict=True)
            loss = sum(size * booster.eval_valid()[0][2] for size, booster in pairs if size)
            if loss < best:
                best, kept = loss, done
        limited = kept >= rounds and rounds < ROUNDS * min(1, self.length) / 2
        return [
            packed([*Tree.from_lightgbm(booster.model_to_string(kept))], task.width)
            | {"bias": prior.astype(np.float32)}
            | ({"cut_short_at": np.array(kept)} if limited else {})
            for booster, prior in zip(boosters, priors, strict=True)
        ]

    def predictor_of(self, weights: Weights, ops: Ops) -> Outputs:
        sums = summed(weights, ops)
        return lambda x: sums(x) + weights["bias"]

    def _plan(self, folds: list[Fold], task: Task) -> tuple[int, dict[str, Any]]:
        """The most rounds, and LightGBM's settings."""
        x = max((fold.train.x for fold in folds), key=len)
        graded = ((x.min(axis=0) < x) & (x < x.max(axis=0))).any(axis=0).sum()  # so not one-hot
        bins, leaves = 127 if graded <= 100 else 31, int(np.clip(len(x) ** 0.5 / 3, 6, 48))
        cost = len(x) * (x.shape[1] + ROW_COST) + 3 * leaves * (graded * bins + 50 * x.shape[1])
        affordable = min(BOOSTING_WORK / len(folds) / cost, MOST_TREES) / task.width
        rounds = max(CHECK_ROUNDS, int(self.length * min(ROUNDS, affordable)))
        objective = ("multiclass" if task.width > 1 else "binary") if task.labels else None
        return rounds, LIGHTGBM | {
            "objective": objective or task.resolved["train.loss"].replace("squared", "l2"),
            "num_class": task.width,
            # Fewer rounds take longer steps.
            "learning_rate": min(0.3, self.learning_rate * (ROUNDS / rounds) ** 0.6),
            "num_leaves": leaves,
            "min_data_in_leaf": int(np.clip(len(x) // 100, min(5, 1 + len(x) // 20), 20)),
            "max_bin": bins,
            **({"bagging_fraction": 1} if len(x) < 20 else {}),
            **self.settings,
        }


class RandomTrees(Trees):
    """With each threshold drawn at random, which gives smoother curves."""

    kind: Literal["random_trees"] = "random_trees"  # type: ignore[assignment]
    learning_rate: ClassVar = 0.08
    settings: ClassVar = {"extra_trees": True, "feature_fraction_bynode": 0.8, "lambda_l2": 1}


def _prior(rows: Sample, task: Task) -> np.ndarray:
    """[width] the outputs that boosting starts from."""
    if isinstance(task, Classification):
        return task.logits(np.log(np.bincount(rows.y, rows.weights, len(task.labels)) + 0.5))
    mean = np.average(rows.y, weights=rows.weights, keepdims=True)
    return np.log(mean.clip(1e-6)) if task.log_link else mean


def _booster(fold: Fold, prior: np.ndarray, settings: dict[str, Any]) -> Any:
    import lightgbm

    def dataset(rows: Sample, start: np.ndarray, reference: Any = None) -> Any:
        starts = np.tile(start, (len(rows.y), 1)).ravel("F")
        y = rows.y if rows.y.any() or settings["objective"] not in LOG_LINKS else rows.y + 1e-6
        return lightgbm.Dataset(
            rows.x, y, reference, rows.weights, init_score=starts, params=settings
        )

    booster = lightgbm.Booster(settings, train := dataset(fold.train, prior))
    if len(fold.validation.y):
        booster.add_valid(dataset(fold.validation, prior - fold.shift, train), "validation")
    return booster


class Forest(ByMember):
    """Extra trees, grown almost in full. They find what a row's nearest neighbours tell."""

    kind: Literal["forest"] = "forest"

    def most_rows(self, features: int, width: int, members: int) -> int:
        return int(np.clip(4e6 / (features + 10 * width), 2000, 4 * FOREST_ROWS))

    def fit(self, folds: list[Fold], task: Task, report: Report) -> list[Weights]:
        from sklearn.ensemble import ExtraTreesRegressor

        fitted, count = [], round(self.length * np.clip(FOREST_TREES / len(folds), 24, 80))
        leaves = self.length * FOREST_BYTES / (count * len(folds) * 2 * (9 + 4 * task.width))
        for number, ((x, y, weights), *_) in enumerate(folds):
            report(number / len(folds))
            targets = np.eye(len(task.labels))[y][:, -task.width :] if task.labels else y[:, None]
            rows = min(len(y), FOREST_ROWS)
            forest = ExtraTreesRegressor(
                count,
                max_depth=FOREST_DEPTH,
                max_features=min(max(1, round(0.45 * x.shape[1])), 40),
                min_samples_leaf=max(3 if task.labels else 2, round(0.7 * rows / leaves)),
                random_state=1000 * number,
                **({"bootstrap": True, "max_samples": rows} if len(y) > 1.5 * rows else {}),
            ).fit(x, targets if task.width > 1 else targets[:, 0], weights)
            trees = packed([Tree.from_sklearn(each.tree_) for each in forest.estimators_])
            trees["values"] /= count
            if task.labels:
                shares = task.predictions(_prior(folds[number].train, task))
                trees["shares"] = (PRIOR_SHARE * shares).astype(np.float32)
            fitted.append(trees | link_of(task))
        return fitted

    def predictor_of(self, weights: Weights, ops: Ops) -> Outputs:
        means = summed(weights, ops)

        def logits(x: Tensor) -> Tensor:
            shares, found = weights["shares"], (1 - PRIOR_SHARE) * means(x)
            logs = ops.log(found + shares[-found.shape[1] :])
            if len(shares) > found.shape[1]:  # two classes, of which the trees give the second
                return logs - ops.log(ops.maximum(1 - PRIOR_SHARE - found, 0.0) + shares[0])
            return logs - ops.sum(logs, 1)[:, None] / len(shares)

        return logits if "shares" in weights else lambda x: linked(means(x), weights, ops)
