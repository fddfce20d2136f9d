"""The report on one run, which is also its model card, and the files that DVC and MLflow show."""

import csv
import json
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np

from foldwise import paths
from foldwise.bootstrap import ratio
from foldwise.display import defused
from foldwise.ensemble.blend import Curve
from foldwise.evaluation import Evaluation
from foldwise.reports.charts import (
    ACCENT,
    DASHED,
    GUIDE,
    PALE,
    PALETTE,
    SECOND,
    Chart,
    draw_points,
    picture,
    render,
    residual_sample,
    save_confusion,
    thumbnail,
)
from foldwise.rows import Scored
from foldwise.storage import replacing, write_text
from foldwise.tasks import Classification
from foldwise.training import Training

PART_NAMES = {"test": "Test", "cv": "Out of fold"}
TONES = {"better": "good", "within noise": "warn", "worse": "bad"}
MOST_TABULATED = 30  # classes; the confusion matrix of more is a picture
MOST_MIX_UPS = 12
MOST_COLOURED = 6  # classes
MOST_CURVES = 30  # of classes; the weakest are drawn
NAMED_CURVES = 3  # where the classes outnumber the colours


@dataclass(frozen=True)
class Matrix:
    counts: np.ndarray  # [actual, predicted]

    @cached_property
    def shares(self) -> np.ndarray:
        """Of each actual class; NaN if it has no rows."""
        return ratio(self.counts, self.counts.sum(axis=1, keepdims=True))

    @cached_property
    def heat_map(self) -> str | None:
        """It stands in for the tables where the classes are many."""
        return picture(np.sqrt(self.shares), "Blues") if len(self.counts) > MOST_TABULATED else None

    @property
    def mix_ups(self) -> list[tuple[int, int]]:
        """The fullest cells off the diagonal."""
        wrong = (self.counts - np.diag(self.counts.diagonal())).ravel()
        fullest = np.argsort(-wrong, kind="stable")[:MOST_MIX_UPS]
        return [divmod(int(at), len(self.counts)) for at in fullest if wrong[at]]


def run_report(evaluation: Evaluation, training: Training) -> str:
    task, test = evaluation.task, evaluation.scored["test"]
    if isinstance(task, Classification):
        parts = evaluation.scored.items()
        matrices = {part: Matrix(task.confusion(s.y, s.predictions)) for part, s in parts}
        charts = _probability_charts(task, test, evaluation.classes)
    else:
        matrices, charts = {}, _residual_charts(test)
    return render(
        "run.html",
        run=evaluation,
        task=task,
        training=training,
        matrices=matrices,
        test_charts=charts,
        learning_charts=list(_learning_charts(training.curves)),
        tones=TONES,
        parts=PART_NAMES,
        names=task.metric_names,
        picture=picture,
    )


def write_run_reports(evaluation: Evaluation, training: Training, folder: Path) -> None:
    """The page, the metrics and the plots."""
    task, plots = evaluation.task, folder / paths.PLOTS.name
    write_text(folder / paths.RUN_REPORT.name, run_report(evaluation, training))
    write_text(folder / paths.METRICS.name, json.dumps(evaluation.metrics, indent=2) + "\n")
    _write_learning(training.curves, plots / "learning.csv")
    for part, scored in evaluation.scored.items():
        if isinstance(task, Classification):
            _write_confusion(task, part, scored, plots)
            continue
        path, labels = plots / f"images/residuals_{part}.png", {"ylabel": "actual - predicted"}
        with thumbnail(PART_NAMES[part], path, 0.27, 0.17, xlabel="predicted", **labels) as axes:
            draw_points(axes, *residual_sample(scored), slope=0)


def _write_confusion(task: Classification, part: str, scored: Scored, plots: Path) -> None:
    from sklearn.metrics import classification_report

    matrix, labels = Matrix(task.confusion(scored.y, scored.predictions)), task.labels
    rows = [[label, *row] for label, row in zip(labels, matrix.counts.tolist(), strict=True)]
    _write_csv([["actual", *labels], *rows], plots / f"confusion_{part}.csv")
    save_confusion(matrix.counts, labels, PART_NAMES[part], plots / f"images/confusion_{part}.png")
    if part == "test":
        save_confusion(
            matrix.shares, labels, "Test, shares", plots / "images/confusion_test_shares.png"
        )
        decided = task.decide(scored.predictions)
        names = [labels[c] for c in np.union1d(scored.y, decided)]
        text = classification_report(scored.y, decided, target_names=names, zero_division=0)
        write_text(plots / "classification_report.txt", text)


def _write_learning(curves: list[Curve], path: Path) -> None:
    """The weightiest network's. Both losses always have a column, because dvc.yaml names them."""
    curve = max((curve for curve in curves if curve.values), key=lambda curve: curve.weight)
    names = list(dict.fromkeys(["train_loss", "cv_loss", *curve.values]))
    rows: list[list[object]] = [["network", "epoch", *names]]
    for epoch, values in enumerate(zip(*curve.values.values(), strict=True), start=1):
        known = dict(zip(curve.values, (float(f"{v:.6g}") for v in values), strict=True))
        rows.append([curve.network, epoch, *(known.get(name, "") for name in names)])
    _write_csv(rows, path)


def _write_csv(rows: Iterable[Sequence[object]], path: Path) -> None:
    with replacing(path) as scratch, scratch.open("w", encoding="utf-8", newline="") as file:
        csv.writer(file, lineterminator="\n").writerows(map(defused, row) for row in rows)


def _learning_charts(curves: list[Curve]) -> Iterator[Chart]:
    for measure in ("loss", "accuracy"):
        for curve in (curve for curve in curves if f"train_{measure}" in curve.values):
            caption = f"{curve.weight:.0%} of the blend." if len(curves) > 1 else ""
            chart = Chart(f"{curve.network}: {measure}", caption)
            with chart.drawing("epoch", measure) as axes:
                for part, name, colour in (
                    ("train", "training", PALE),
                    ("cv", "out of fold", ACCENT),
                ):
                    if values := curve.values.get(f"{part}_{measure}"):
                        epochs, marker = np.arange(len(values)) + 1, "o" * (len(values) == 1)
                        axes.plot(epochs, values, color=colour, label=name, marker=marker)
                kept = curve.kept_epoch
                axes.axvline(kept, color=SECOND, label=f"kept: epoch {kept}", **DASHED)
                axes.locator_params("x", integer=True)
            yield chart


def _probability_charts(
    task: Classification, test: Scored, scores: dict[str, dict[str, float]]
) -> list[Chart]:
    """ROC and precision-recall, if the test rows have two classes or more, and calibration."""
    from sklearn.metrics import precision_recall_curve, roc_curve

    of = "the likeliest class" if task.positive is None else "the positive class"
    calibration = Chart("Calibration", "Near the dashed line, probabilities mean what they say.")
    with calibration.drawing(f"probability given to {of}", "share that came true") as axes:
        axes.plot([0, 1], [0, 1], color=GUIDE, **DASHED)
        axes.plot(*task.calibration(test.y, test.predictions)[1:], "o-", color=ACCENT)
    drawn, caption = _drawn_classes(task, list(scores.values()))
    if not drawn:
        return [calibration]

    roc, precision = Chart("ROC", caption), Chart("Precision and recall", caption)
    with (
        roc.drawing("false positive rate", "recall") as by_alarms,
        precision.drawing("recall", "precision") as by_recall,
    ):
        by_alarms.plot([0, 1], [0, 1], color=GUIDE, **DASHED)
        by_recall.set_ylim(-0.05, 1.05)
        for c, colour, name in drawn:
            members, given = test.y == c, test.predictions[:, c]
            by_alarms.plot(*roc_curve(members, given)[:2], color=colour, label=name)
            right, recall, _ = precision_recall_curve(members, given)
            by_recall.plot(recall, right, color=colour, label=name, drawstyle="steps-post")
            if task.positive is not None and (called := given >= task.threshold).any():
                dot: dict[str, Any] = {"marker": "o", "color": SECOND, "label": "threshold"}
                by_alarms.plot(called[~members].mean(), called[members].mean(), **dot)
                by_recall.plot(called[members].mean(), members[called].mean(), **dot)
    return [roc, precision, calibration]


def _drawn_classes(
    task: Classification, scores: list[dict[str, float]]
) -> tuple[list[tuple[int, str, str]], str]:
    """Position, colour and legend name of each class that gets a curve; and a word on them."""
    classes, pale, caption = [c for c in task.ranked_classes if "roc_auc" in scores[c]], [], ""
    if len(scores) > MOST_COLOURED:
        classes.sort(key=lambda c: scores[c]["average_precision"])
        classes, pale = classes[:NAMED_CURVES], classes[NAMED_CURVES:MOST_CURVES]
        caption = "A line per class; the weakest are named."
        if len(scores) > MOST_CURVES:
            caption = f"Only the {len(classes + pale)} weakest classes are drawn."
    named = [(c, PALETTE[i], f"“{task.labels[c]}”") for i, c in enumerate(classes)]
    return [*((c, PALE, "_") for c in pale), *named], caption


def _residual_charts(test: Scored) -> list[Chart]:
    predicted, errors = residual_sample(test)
    sampled = f"A sample of {len(errors):,} test rows." if len(errors) < len(test) else ""
    actual = Chart("Actual against predicted", sampled)
    with actual.drawing("predicted", "actual") as axes:
        draw_points(axes, predicted, predicted + errors, slope=1)
    residuals = Chart("Residuals", "A bend or a fan shows where the model is biased or unsure.")
    with residuals.drawing("predicted", "actual - predicted") as axes:
        draw_points(axes, predicted, errors, slope=0)
    spread = Chart("Spread of the residuals")
    with spread.drawing("actual - predicted", "rows") as axes:
        axes.hist(errors, 30, histtype="stepfilled", color=ACCENT)
    return [actual, residuals, spread]
