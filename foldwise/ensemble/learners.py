"""What the learners that are not networks share, and the simplest of them.

To add one, give a subclass of ByMember its `kind`, `fit` and `predictor_of`, and put it into
Learner in fitted.py.
"""

import warnings
from abc import abstractmethod
from collections import defaultdict
from collections.abc import Callable
from typing import Any, ClassVar, Literal, NamedTuple, Self

import numpy as np

from foldwise.features.arithmetic import Arithmetic
from foldwise.features.encoder import Encoded, Inputs, unsquashed
from foldwise.nn.network import Fit, Predictor, Weights, renumbered
from foldwise.ops import NUMPY, Ops, Tensor
from foldwise.split import Member
from foldwise.storage import Frozen
from foldwise.tasks import Task

Report = Callable[[float], None]  # told the share of the work done; it may raise to stop it
Outputs = Callable[[Tensor], Tensor]  # from features [rows, features] to [rows, task.width]
BATCH_ROWS = 1024  # predicted at a time, so that they stay in the processor's cache
HELD_OUT = 0.15  # of the training rows, where a learner is given no validation rows
MOST_STOPPING_ROWS = 20_000
PENALTIES = (1000.0, 100.0, 10.0, 1.0, 0.1)
LINEAR_CELLS = 10_000_000  # rows x (inputs + 10 x outputs), over all members
FAR = 4  # spreads from the median


class Sample(NamedTuple):
    x: np.ndarray  # [rows, features] float32, scaled and with no blanks
    y: np.ndarray  # [rows] as task.training_target gives it
    weights: np.ndarray | None  # [rows]

    def take(self, rows: np.ndarray) -> Self:
        return self._replace(**{k: v[rows] for k, v in self._asdict().items() if v is not None})


class Fold(NamedTuple):
    """What one member learns from."""

    train: Sample
    validation: Sample  # may guide choices, and may be empty
    shift: Any = 0.0  # [width] how far resampling has moved the logits of `train`

    def with_validation(self, task: Task, seed: int) -> "Fold":
        """If it has none, a few of the training rows become that."""
        if len(self.validation.y):
            return self
        order = shuffled(task.strata(self.train.y), seed)
        kept = len(order) - max(0, int(HELD_OUT * (len(order) - len(task.labels))))
        return Fold(self.train.take(order[:kept]), self.train.take(order[kept:]))


class ByMember(Frozen):
    """A learner whose members each have arrays of their own, named NAME/MEMBER."""

    length: float = 1.0  # times the usual work
    arithmetic: Arithmetic | None = None
    uses_arithmetic: ClassVar = True

    @abstractmethod
    def fit(self, folds: list[Fold], task: Task, report: Report) -> list[Weights]:
        """For each member, all that `predictor_of` needs."""

    @abstractmethod
    def predictor_of(self, weights: Weights, ops: Ops) -> Outputs:
        """One member's forward pass, in `ops`, so that it serves for ONNX too."""

    @abstractmethod
    def most_rows(self, features: int, width: int, members: int) -> int:
        """For each member. Work is limited by size and not by the clock, so that it repeats."""

    @property
    def name(self) -> str:
        return type(self).model_fields["kind"].default

    def features(self, inputs: Inputs, ops: Ops = NUMPY) -> Tensor:
        """[rows, features] those that all members share."""
        return inputs.matrix(ops)

    def fit_members(
        self,
        encoded: Encoded,
        members: list[Member],
        task: Task,
        shift: Any = 0.0,
        report: Report = lambda _: None,
    ) -> Fit:
        own = [self._with_arithmetic(number, NUMPY) for number in range(len(members))]

        def sample(member: int, rows: np.ndarray) -> Sample:
            inputs, picked = encoded.seen_by(member, rows), encoded.rows[rows]
            x = own[member](self.features(inputs), inputs)
            return Sample(x, task.training_target(picked.y), picked.weights)

        def some(member: int, rows: np.ndarray, most: int) -> Sample:
            if len(rows) > most:
                rows = np.sort(rows[shuffled(task.strata(encoded.rows.y[rows]), member)[:most]])
            return sample(member, rows)

        most = self.most_rows(sample(0, np.arange(1)).x.size, task.width, len(members))
        folds = [
            Fold(some(m, training, most), some(m, validation, min(most, MOST_STOPPING_ROWS)), shift)
            for m, (training, validation) in enumerate(members)
        ]
        fitted, outputs = Weights(), [np.zeros((0, task.width), np.float32)]
        for number, weights in enumerate(self.fit(folds, task, report)):
            fitted |= {f"{name}/{number}": array for name, array in weights.items()}
            predict, rows = self.predictor_of(weights, NUMPY), members[number].validation
            for start in range(0, len(rows), BATCH_ROWS):
                outputs.append(predict(sample(number, rows[start : start + BATCH_ROWS]).x))
        given = max(len(member.training) for member in members)
        notes = [f"learned from a sample of {most:,} of {given:,} rows"] * (most < given)
        notes += [f"stopped after {n} rounds" for k, n in fitted.items() if k == "cut_short_at/0"]
        return Fit(fitted, np.concatenate(outputs), {}, note=" and ".join(notes))

    def of_members(self, weights: Weights, members: list[int]) -> tuple[Self, Weights]:
        arithmetic = self.arithmetic and self.arithmetic.of_members(members)
        return self.model_copy(update={"arithmetic": arithmetic}), renumbered(weights, members)

    def predictor(self, weights: Weights, ops: Ops = NUMPY) -> Predictor:
        members: dict[int, Weights] = defaultdict(dict)
        for key, array in weights.items():
            name, _, member = key.rpartition("/")
            members[int(member)][name] = array
        each = [
            (self.predictor_of(members[number], ops), self._with_arithmetic(number, ops))
            for number in sorted(members)
        ]

        def predict(inputs: Inputs) -> Tensor:
            x = self.features(inputs, ops)
            return ops.concatenate([own(more(x, inputs))[None] for own, more in each], 0)

        return predict

    def _with_arithmetic(self, member: int, ops: Ops) -> Callable[[Tensor, Inputs], Tensor]:
        if not self.arithmetic:
            return lambda x, _: x
        own = self.arithmetic.of_members([member])
        return lambda x, inputs: ops.concatenate([x, own.values(inputs.numbers[None], ops)[0]], -1)


class Linear(ByMember):
    """Ridge or logistic regression. The penalty is eased for as long as validation gains by it."""

    kind: Literal["linear"] = "linear"
    squashed: bool = False  # whether the numbers have a soft limit, which would bend a line
    uses_arithmetic: ClassVar = False

    def most_rows(self, features: int, width: int, members: int) -> int:
        return max(2000, int(LINEAR_CELLS / (features + 10 * width) / members**0.5))

    def features(self, inputs: Inputs, ops: Ops = NUMPY) -> Tensor:
        if self.squashed:
            inputs = inputs._replace(numbers=ops.clip(unsquashed(inputs.numbers, ops), -FAR, FAR))
        return inputs.matrix(ops)

    def fit(self, folds: list[Fold], task: Task, report: Report) -> list[Weights]:
        from sklearn.exceptions import ConvergenceWarning

        fitted = []
        warnings.filterwarnings("ignore", category=ConvergenceWarning, module="sklearn.linear_m")
        for number, fold in enumerate(folds):
            report(number / len(folds))
            best, best_penalty = np.inf, PENALTIES[1]
            train, (x, y, weights), shift = fold.with_validation(task, number)
            for penalty in PENALTIES if len(y) else ():
                found = _line(train, task, penalty)
                line = x @ found["kernel"] + found["bias"]
                if task.labels:
                    losses = task.row_losses(y, task.predictions((line - shift).astype(float)))
                else:
                    losses = np.square(line[:, 0] - y)
                if (loss := np.average(losses, weights=weights)) >= best:
                    break
                best, best_penalty, kept = loss, penalty, found
            fitted.append(kept if len(fold.validation.y) else _line(fold.train, task, best_penalty))
        return fitted

    def predictor_of(self, weights: Weights, ops: Ops) -> Outputs:
        return lambda x: linked(ops.matmul(x, weights["kernel"]) + weights["bias"], weights, ops)


def _line(rows: Sample, task: Task, penalty: float) -> Weights:
    from sklearn.linear_model import LogisticRegression, Ridge
    from sklearn.preprocessing import StandardScaler

    kernel, bias = np.zeros((rows.x.shape[1], 1)), np.array([0 if task.labels else rows.y[0]])
    if np.ptp(rows.y):
        scaler = StandardScaler().fit(rows.x)
        scaler.scale_ = scaler.scale_.clip(0.25)  # a rare flag would all but escape the penalty
        model = LogisticRegression(C=1 / penalty) if task.labels else Ridge(penalty)
        model.fit(scaler.transform(rows.x), rows.y, rows.weights)
        kernel = np.atleast_2d(model.coef_ / scaler.scale_).T
        bias = model.intercept_ - scaler.mean_ @ kernel
    *matrix, offset = task.output_map(rows.y, len(bias))
    line = {"kernel": kernel @ matrix, "bias": bias @ matrix + offset}
    return {name: array.astype(np.float32) for name, array in line.items()} | link_of(task)


def link_of(task: Task) -> Weights:
    """For a learner that gives a regression's values, where the outputs are their logarithms."""
    return {"log_floor": np.array(0.02, np.float32)} if task.log_link else {}  # of the mean


def linked(values: Tensor, weights: Weights, ops: Ops) -> Tensor:
    return ops.log(ops.maximum(values, weights["log_floor"])) if "log_floor" in weights else values


def shuffled(strata: np.ndarray, seed: int) -> np.ndarray:
    """Row numbers at random, but with one of each stratum first."""
    order = np.random.default_rng(seed).permutation(len(strata))
    firsts = np.unique(strata[order], return_index=True)[1]
    return np.concatenate([order[firsts], np.delete(order, firsts)])
