"""Predicting classes: outputs, losses, the threshold and the metrics."""

import re
from collections.abc import Mapping
from typing import Any, ClassVar, Literal, Self

import numpy as np

from foldwise.bootstrap import Bootstrap, Interval, ratio
from foldwise.errors import UserError, did_you_mean, quoted
from foldwise.ops import NUMPY, Ops, Tensor
from foldwise.params import Costs, DecisionParams, Params
from foldwise.rows import Rows, Scored
from foldwise.storage import Frozen

LEAST_PROBABILITY = np.finfo(np.float64).eps  # keeps the log loss finite, as in scikit-learn
UNSEEN_LOGIT = np.log(1e-6)
YES_WORDS = {"true", "yes", "positive", "pos", "present", ">"}
NO_WORDS = {"false", "no", "not", "non", "none", "negative", "neg", "absent", "<"}
# These say yes only beside their partner: next to a 2, a 1 is just a code.
YES_AND_NO = {("1", "0"), ("1.0", "0.0"), ("1", "-1"), ("+1", "-1"), ("y", "n"), ("t", "f")}
MOST_ENCODED_CLASSES = 8  # the commonest get a target encoding each
CALIBRATION_BINS = 10


class Classification(Frozen):
    kind: Literal["classification"] = "classification"
    labels: tuple[str, ...]
    label_dtype: str | None = None
    positive: int | None = None  # a position in labels if there are two of them
    threshold: float = 0.5  # the positive class is chosen from this probability up
    softmax: bool = False  # whether two classes get an output each

    dtype: ClassVar = np.int32
    target_kind: ClassVar = "category"
    leak_limits: ClassVar = (0.85, 0.95)  # the strengths of one column that warn, and that stop
    dropout: ClassVar = 0.1
    drops_inputs: ClassVar = True
    # An epoch is judged by its temperature-scaled loss, since calibration comes later anyway.
    inverse_temperatures: ClassVar = (0.5, 0.65, 0.8, 1.0, 1.2)
    curve_names: ClassVar = ("loss", "accuracy")
    constant_name: ClassVar = "majority class"
    loss_name: ClassVar = "log_loss"
    loss_power: ClassVar = 1.0  # that loss is the mean of the rows' losses, to this power
    log_link: ClassVar = False  # whether an output is the logarithm of what learners are given
    headline: ClassVar = ("accuracy", "balanced_accuracy", "f1", "roc_auc", "log_loss")

    # The target

    def require_classes(self, subject: str, remedy: str) -> None:
        """Raises for a regression: `subject` is what needs classes."""

    @property
    def label_values(self) -> np.ndarray:
        """As a DataFrame had them, or else such that str() gives each as its file wrote it."""
        if self.label_dtype:
            return np.array(self.labels, self.label_dtype)
        if all(re.fullmatch(r"0|-?[1-9][0-9]{0,17}", label) for label in self.labels):
            return np.array([int(label) for label in self.labels], dtype=np.int64)
        if set(self.labels) == {"False", "True"}:
            return np.array([label == "True" for label in self.labels])
        return np.array(self.labels, dtype=object)

    def describe(self, name: str, y: np.ndarray) -> str:
        counts = np.bincount(y, minlength=len(self.labels))
        classes = ", ".join(f'"{a}" ({n:,})' for a, n in zip(self.labels, counts, strict=True))
        if len(counts) > 6:
            classes = f"{len(counts):,} classes of {counts.min():,} to {counts.max():,} rows"
        return f'Classification of "{name}": {classes}'

    def text(self, value: Any) -> str:
        """Of one value of y."""
        return self.labels[value]

    def strata(self, y: np.ndarray) -> np.ndarray:
        return y

    def wild(self, y: np.ndarray) -> np.ndarray:
        """[n] True for a value so far from all the others that it would ruin the model."""
        return np.zeros(len(y), bool)

    def disagreement(self, first: np.ndarray, second: np.ndarray) -> float:
        """Half the mean squared distance between paired targets; classes are one-hot vectors."""
        return float(np.mean(first != second))

    def scatter(self, y: np.ndarray, groups: np.ndarray) -> float:
        """The sum of squared distances to each group's mean."""
        sizes, width = np.maximum(np.bincount(groups), 1), len(self.labels)
        counts = np.bincount(groups * width + y, minlength=len(sizes) * width)
        return len(y) - (np.square(counts).reshape(len(sizes), -1).sum(axis=1) / sizes).sum()

    def encoded_targets(self, y: np.ndarray) -> np.ndarray:
        """[n, t] what a target encoding averages."""
        counts = np.bincount(y, minlength=len(self.labels))
        commonest = np.argsort(-counts, kind="stable")[:MOST_ENCODED_CLASSES]
        return (y[:, None] == (commonest if len(counts) > 2 else [1])).astype(float)

    def lift(self, sums: Tensor, count: Tensor, moments: Tensor, smoothing: float) -> Tensor:
        """How far `sums` over `count` rows is from the overall mean. `moments` is [2, t]."""
        mean = np.clip(moments[0], 1e-6, 1 - 1e-6)
        return np.log((sums / mean + smoothing) / ((count - sums) / (1 - mean) + smoothing)) / 2

    # Training

    def fitted(self, params: Params, target: str, rows: Rows) -> Self:
        """With the user's threshold if that is a number, and else 0.5 until with_threshold."""
        changes: dict[str, Any] = {"softmax": params.model.output == "softmax"}
        decision = params.decision
        if params.train.loss != "auto":
            raise UserError(f'train.loss is for a number, but "{target}" has classes. Remove it.')
        if len(self.labels) > 2:
            decision.require_default(f'"{target}" has {len(self.labels)} classes')
        elif decision.positive == "auto":
            changes["positive"] = _expected_positive(self.labels, rows.y)
        else:
            changes["positive"] = _named_positive(self.labels, target, decision.positive)
        if isinstance(decision.threshold, float):
            changes["threshold"] = decision.threshold
        return self.model_copy(update=changes)

    def candidates(self, params: Params, rows: Rows) -> list[Self]:
        """This task under each loss that is worth trying. The lowest `misfit` decides."""
        return [self]

    def misfit(self, scored: Scored) -> float:
        return self.loss(scored.y, scored.predictions, scored.weights)

    def with_threshold(self, params: DecisionParams, cv: Scored | None) -> Self:
        """With the threshold that is best out of fold, if a metric or costs ask for that."""
        if not isinstance(params.threshold, str | Costs):
            return self
        if cv is None:
            raise UserError(
                "decision.threshold is chosen on out-of-fold predictions, but this split keeps no "
                "rows for validation. Give the split folds, or set the threshold to a number."
            )
        best = _best_threshold(params.threshold, *self.confidence(cv.y, cv.predictions), cv.weights)
        return self.model_copy(update={"threshold": best})

    @property
    def width(self) -> int:
        """Of the outputs."""
        return len(self.labels) if self.softmax or len(self.labels) > 2 else 1

    @property
    def resolved(self) -> dict[str, str]:
        """What `auto` became."""
        positive = "unused" if self.positive is None else self.labels[self.positive]
        output = "softmax" if self.width > 1 else "sigmoid"
        named = {"data.task": self.kind, "model.output": output, "train.loss": "log_loss"}
        return named | {"decision.positive": positive}

    @property
    def kept_choices(self) -> tuple[str, ...]:
        """The keys of `resolved` that a refit must not choose anew."""
        return () if self.positive is None else ("decision.positive",)

    def training_target(self, y: np.ndarray) -> np.ndarray:
        return y.astype(np.int32)

    def prior(self, rows: Rows) -> np.ndarray:
        """[width] the outputs of a model that ignores the inputs."""
        return self.logits(np.log(np.bincount(rows.y, rows.weights, len(self.labels)) + 0.5))

    def logits(self, logs: np.ndarray) -> np.ndarray:
        """[width] from the logarithm of each class's share."""
        return logs[1:] - logs[0] if self.width == 1 else logs - logs.mean()

    def output_map(self, y: np.ndarray, scores: int) -> np.ndarray:
        """[scores + 1, width] a matrix and an offset, from logits of the classes in y to outputs.

        Two classes may have one logit, the second's. A class that y lacks is all but ruled out.
        """
        seen = np.eye(len(self.labels))[np.unique(y)]
        logits = np.vstack([seen[-scores:], UNSEEN_LOGIT * (1 - seen.sum(axis=0))])
        return logits[:, 1:] - logits[:, :1] if self.width == 1 else logits

    def training_scores(self, tf: Any, outputs: Tensor, y: Tensor) -> dict[str, Tensor]:
        """[..., rows] the loss to train on, and what else the learning curves show."""
        if self.width == 1:
            loss = tf.nn.softplus(outputs[..., 0] * (1 - 2 * tf.cast(y, tf.float32)))
            chosen = tf.cast(outputs[..., 0] > 0, tf.int32)
        else:
            loss = -tf.reduce_sum(tf.nn.log_softmax(outputs) * tf.one_hot(y, self.width), axis=-1)
            chosen = tf.argmax(outputs, axis=-1, output_type=tf.int32)
        return {"loss": loss, "accuracy": tf.cast(chosen == y, tf.float32)}

    def likelihood(self, outputs: np.ndarray, rows: Rows) -> tuple[float, np.ndarray]:
        """The negative log likelihood of all the rows, and its gradient in the outputs."""
        slopes = self.predictions(outputs)
        loss = self.row_losses(rows.y, slopes) @ rows.weights_or_ones
        slopes[np.arange(len(rows)), rows.y] -= 1
        return loss, slopes[:, -self.width :] * rows.weights_or_ones[:, None]

    # Predicting

    def predictions(self, outputs: Tensor, ops: Ops = NUMPY) -> Tensor:
        if self.width == 1:  # a sigmoid's one logit is the second of two, the first being 0
            outputs = ops.concatenate([ops.zeros_like(outputs), outputs], -1)
        return ops.softmax(outputs)

    def decide(self, predictions: np.ndarray) -> np.ndarray:
        """[n] as y is."""
        if self.positive is None:
            return predictions.argmax(axis=1)
        reached = predictions[:, self.positive].astype(np.float64) >= self.threshold
        return np.where(reached, self.positive, 1 - self.positive)

    def columns(self, predictions: np.ndarray) -> dict[str, np.ndarray]:
        """The table that users get."""
        each = {f"probability_{label}": predictions[:, c] for c, label in enumerate(self.labels)}
        return {"prediction": self.label_values[self.decide(predictions)], **each}

    # Scoring

    def row_losses(self, y: np.ndarray, predictions: np.ndarray) -> np.ndarray:
        """[n] log losses."""
        given = predictions[np.arange(len(y)), y].astype(np.float64)
        return -np.log(given.clip(LEAST_PROBABILITY, 1 - LEAST_PROBABILITY))

    def loss(self, y: np.ndarray, predictions: np.ndarray, weights: Tensor = None) -> float:
        """The metric called `loss_name`."""
        return float(np.average(self.row_losses(y, predictions), weights=weights))

    @property
    def ranked_classes(self) -> list[int]:
        """The classes over which ROC AUC and average precision are averaged."""
        return list(range(len(self.labels))) if self.positive is None else [self.positive]

    def confidence(self, y: np.ndarray, predictions: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Whether the positive class, or else the likeliest, came true, and its probability."""
        if self.positive is None:
            return y == predictions.argmax(axis=1), predictions.max(axis=1)
        return y == self.positive, predictions[:, self.positive]

    def severity(self, y: np.ndarray, predictions: np.ndarray) -> np.ndarray:
        """[n] how bad each prediction is, if it is wrong: the confidence in it."""
        return predictions[np.arange(len(y)), self.decide(predictions)]

    def confusion(self, y: Tensor, predictions: Tensor, weights: Tensor = None) -> np.ndarray:
        """[actual, predicted] counts, or sums of weights."""
        width = len(self.labels)
        cells = y.astype(np.int64) * width + self.decide(predictions)
        return np.bincount(cells, weights, width**2).reshape(width, width)

    def calibration(self, y: Tensor, predictions: Tensor, weights: Tensor = None) -> tuple:
        """For each tenth of confidence that has rows: their number, its mean, the share true."""
        true, confidence = self.confidence(y, predictions)
        bins = np.searchsorted(np.linspace(0, 1, CALIBRATION_BINS + 1)[1:-1], confidence)
        weights = np.ones(len(y)) if weights is None else weights
        rows, *sums = (np.bincount(bins, weights * each) for each in (1, confidence, true))
        return rows[rows > 0], *(ratio(each, rows)[rows > 0] for each in sums)

    def metrics(self, y: Tensor, predictions: Tensor, weights: Tensor = None) -> dict[str, float]:
        """Every metric that is defined on these rows."""
        counts = self.confusion(y, predictions, weights)
        rankings = [_of_ranking(y == c, predictions[:, c], weights) for c in self.ranked_classes]
        misses = predictions.astype(np.float64)
        misses[np.arange(len(y)), y] -= 1
        rows, confidence, shares = self.calibration(y, predictions, weights)
        found = _of_decisions(counts.diagonal(), counts.sum(1), counts.sum(0), self.positive)
        found |= {k: _mean_of_defined(np.array([r[k] for r in rankings])) for k in rankings[0]}
        found["log_loss"] = self.loss(y, predictions, weights)
        found["brier"] = np.average(np.square(misses), 0, weights)[self.ranked_classes].sum()
        found["calibration_error"] = np.average(np.abs(confidence - shares), weights=rows)
        return _defined(found)

    def by_class(self, scored: Scored) -> dict[str, dict[str, float]]:
        """For each label, its `rows` and its metrics against the rest, where defined."""
        y, weights = scored.y, scored.weights
        counts = self.confusion(y, scored.predictions, weights)
        each = _by_class(counts.diagonal(), counts.sum(1), counts.sum(0))
        each["rows"] = np.bincount(y, minlength=len(self.labels))
        return {
            label: _defined({k: v[c] for k, v in each.items()} | _of_ranking(y == c, own, weights))
            for c, (label, own) in enumerate(zip(self.labels, scored.predictions.T, strict=True))
        }

    def intervals(self, scored: Scored, bootstrap: Bootstrap) -> dict[str, Interval]:
        """For each of `headline` that is defined."""
        y, predictions, width = scored.y, scored.predictions, len(self.labels)
        decided = self.decide(predictions)
        counted = ((y, y == decided), (y, None), (decided, None))
        counts = [bootstrap.counts(classes, width, kept) for classes, kept in counted]
        hits, actual, called = (count.sum(axis=0) for count in counts)
        values = _of_decisions(hits, actual, called, self.positive)
        drawn_hits, drawn_actual, drawn_called = (bootstrap.draws @ count for count in counts)
        resampled = _of_decisions(drawn_hits, drawn_actual, drawn_called, self.positive)

        sizes = np.bincount(y, minlength=width)
        scarce = int(sizes[sizes > 0].min()) * len(self.ranked_classes)
        found = {
            name: bootstrap.of_share(float(values[name]), resampled[name], rows)
            for name, rows in (("accuracy", len(y)), ("balanced_accuracy", scarce), ("f1", scarce))
            if np.isfinite(values[name])
        }
        if ranked := [c for c in self.ranked_classes if 0 < sizes[c] < len(y)]:
            found["roc_auc"] = bootstrap.of_auc(y, predictions, ranked, scarce)
        found["log_loss"] = bootstrap.of_ratio(self.row_losses(y, predictions), np.ones(len(y)))
        return found


def _expected_positive(labels: tuple[str, ...], y_train: np.ndarray) -> int:
    """The label that sounds more like a yes; failing that the rarer one; failing that the last."""
    rows = np.bincount(y_train, minlength=2)
    return max((0, 1), key=lambda c: (_affirmation(labels[c], labels[1 - c]), -rows[c], c))


def _affirmation(label: str, other: str) -> int:
    """1 for a label that says yes, -1 for one that says no, and 0 for any other."""
    label, other = label.strip().lower(), other.strip().lower()
    if (label, other) in YES_AND_NO:
        return 1
    words = set(re.findall(r"[a-z]+|[<>]", label))
    return -1 if words & NO_WORDS else int(bool(words & YES_WORDS))


def _named_positive(labels: tuple[str, ...], target: str, name: str) -> int:
    if name in labels:
        return labels.index(name)
    # YAML reads `true` and `TRUE` as one boolean, so their case cannot be held against the user.
    lowered = [label.lower() for label in labels]
    if name in ("True", "False") and name.lower() in lowered:
        return lowered.index(name.lower())
    known = f"{quoted(labels)}.{did_you_mean(name, labels)}"
    raise UserError(f'decision.positive is "{name}", but the classes of "{target}" are {known}')


def _best_threshold(goal: str | Costs, is_positive: Tensor, scores: Tensor, weights: Any) -> float:
    """The best threshold, midway between two scores; of equally good ones, that nearest to 0.5."""
    from sklearn.metrics import confusion_matrix_at_thresholds

    counts = confusion_matrix_at_thresholds(is_positive, scores, sample_weight=weights)
    _, false_alarms, _, found, distinct = counts
    edges = np.concatenate([[1.0], distinct, [0.0]])
    thresholds = (edges[:-1] + edges[1:]) / 2
    found, false_alarms = np.append(0, found), np.append(0, false_alarms)
    positives, negatives = found[-1], false_alarms[-1]
    missed, cleared = positives - found, negatives - false_alarms

    if isinstance(goal, Costs):
        gain = -(goal.false_positive * false_alarms + goal.false_negative * missed)
    else:
        hits = np.column_stack([cleared, found])
        called = np.column_stack([cleared + missed, found + false_alarms])
        gain = _of_decisions(hits, np.array([negatives, positives]), called, positive=1)[goal]
    gain = np.nan_to_num(gain)
    if distinct[0] == 1:  # no threshold up to 1 turns every row down
        thresholds, gain = thresholds[1:], gain[1:]
    best = thresholds[gain == gain.max()]
    return float(best[np.abs(best - 0.5).argmin()])


def _by_class(hits: np.ndarray, actual: np.ndarray, called: np.ndarray) -> dict[str, np.ndarray]:
    """From each class's rows [..., classes]: those rightly called, in it, and called so."""
    precision, recall = ratio(hits, called), ratio(hits, actual)
    return {"precision": precision, "recall": recall, "f1": ratio(2 * hits, actual + called)}


def _of_decisions(hits: Tensor, actual: Tensor, called: Tensor, positive: int | None) -> dict:
    """The metrics [...] of counts [..., classes], so one call scores many thresholds or resamples.

    Precision, recall and F1 are the positive class's. Without one they are means over the classes
    that occur or are predicted, in which an undefined value counts as 0.
    """
    hits, actual, called = (counts.astype(np.float64) for counts in (hits, actual, called))
    each = _by_class(hits, actual, called)
    if positive is None:
        seen = (actual + called > 0).sum(axis=-1)
        overall = {name: ratio(np.nansum(each[name], axis=-1), seen) for name in each}
    else:
        overall = {name: each[name][..., positive] for name in each}
    rows, right = actual.sum(axis=-1), hits.sum(axis=-1)
    spreads = [(counts * (rows[..., None] - counts)).sum(axis=-1) for counts in (actual, called)]
    agreement = right * rows - (actual * called).sum(axis=-1)
    found = {"accuracy": ratio(right, rows), "balanced_accuracy": _mean_of_defined(each["recall"])}
    return found | overall | {"mcc": ratio(agreement, np.sqrt(np.abs(spreads[0] * spreads[1])))}


def _mean_of_defined(values: np.ndarray) -> np.ndarray:
    """The mean over the last axis, leaving out NaN."""
    return ratio(np.nansum(values, axis=-1), np.isfinite(values).sum(axis=-1))


def _of_ranking(is_member: np.ndarray, scores: np.ndarray, weights: Tensor) -> dict[str, float]:
    """How well the scores put one class above the rest."""
    from sklearn.metrics import auc, confusion_matrix_at_thresholds

    if is_member.all() or not is_member.any():
        return {"roc_auc": np.nan, "average_precision": np.nan}
    counts = confusion_matrix_at_thresholds(is_member, scores, sample_weight=weights)  # sorts once
    _, others, _, members, _ = counts
    recall, alarms = np.append(0, members / members[-1]), np.append(0, others / others[-1])
    precision = members / (members + others)
    return {"roc_auc": auc(alarms, recall), "average_precision": np.diff(recall) @ precision}


def _defined(metrics: Mapping[str, Any]) -> dict[str, float]:
    return {name: float(value) for name, value in metrics.items() if np.isfinite(value)}
