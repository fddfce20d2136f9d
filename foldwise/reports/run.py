"""The report on one run, which is also its model card, and the files that DVC and MLflow show."""

import json
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from foldwise import paths
from foldwise.bootstrap import ratio
from foldwise.display import defused
from foldwise.ensemble.blend import Curve
from foldwise.evaluation import LEVEL, PART_NAMES, Evaluation, brief
from foldwise.reports import charts
from foldwise.reports.charts import ACCENT, DASHED, GUIDE, PALE, PALETTE, SECOND, Chart
from foldwise.rows import Scored
from foldwise.split import periods
from foldwise.storage import write_text
from foldwise.tasks import METRIC_NAMES, Classification
from foldwise.training import Training

CURVES = (("train", "training", PALE), ("cv", "out of fold", ACCENT))
MOST_TABULATED = 30  # classes; the confusion matrix of more is a picture
MOST_MIX_UPS = 12
MOST_COLOURED = 6  # classes
PERIODS = 12  # points of a line over time
MOST_CURVES = 30  # of classes; the weakest are drawn
NAMED_CURVES = 3  # where the classes outnumber the colours


class Matrix:
    """A confusion matrix as a page shows it."""

    def __init__(self, task: Classification, scored: Scored) -> None:
        self.counts = counts = task.confusion(scored.y, scored.predictions)
        self.shares = ratio(counts, counts.sum(axis=1, keepdims=True))  # NaN for an empty class
        many, wrong = len(counts) > MOST_TABULATED, (counts - np.diag(counts.diagonal())).ravel()
        self.heat_map = charts.picture(np.sqrt(self.shares), "Blues") if many else None
        fullest = np.argsort(-wrong, kind="stable")[:MOST_MIX_UPS]
        self.mix_ups = [divmod(int(at), len(counts)) for at in fullest if wrong[at]]


def run_report(evaluation: Evaluation, training: Training) -> str:
    task, test = evaluation.task, evaluation.scored["test"]
    if isinstance(task, Classification):
        matrices = {part: Matrix(task, scored) for part, scored in _pictured(evaluation)}
        shown = _probability_charts(task, test, list(evaluation.classes.values()))
    else:
        matrices, shown = {}, _residual_charts(test)
    drawn = {"test_charts": shown, "learning_charts": list(_learning_charts(training))}
    drawn["time_charts"] = [] if test.times is None else [_time_chart(evaluation)]
    known = {
        "level": LEVEL,
        "brief": brief,
        "run": evaluation,
        "training": training,
        "matrices": matrices,
        "parts": PART_NAMES,
    }
    return charts.render("run.html", names=METRIC_NAMES, **known, **drawn)


def _pictured(evaluation: Evaluation) -> list[tuple[str, Scored]]:
    return [(part, rows) for part, rows in evaluation.scored.items() if part in ("test", "cv")]


def write_run_reports(evaluation: Evaluation, training: Training, folder: Path) -> None:
    """The page, the metrics and the plots."""
    task, plots = evaluation.task, folder / paths.PLOTS.name
    write_text(folder / paths.RUN_REPORT.name, run_report(evaluation, training))
    write_text(folder / paths.METRICS.name, json.dumps(evaluation.metrics, indent=2) + "\n")
    _write_learning(training.curves, plots / "learning.csv")
    for part, scored in _pictured(evaluation):
        if isinstance(task, Classification):
            _write_confusion(task, part, scored, plots)
            continue
        path = plots / f"images/residuals_{part}.png"
        with charts.thumbnail(PART_NAMES[part], path, 0.27, 0.17) as axes:
            axes.set(xlabel="predicted", ylabel="actual - predicted")
            charts.draw_points(axes, *charts.residual_sample(scored), slope=0)


def _write_confusion(task: Classification, part: str, scored: Scored, plots: Path) -> None:
    from sklearn.metrics import classification_report

    matrix, labels = Matrix(task, scored), task.labels
    names = pd.Index(map(defused, labels), name="actual")
    write_text(plots / f"confusion_{part}.csv", pd.DataFrame(matrix.counts, names, names).to_csv())
    path = plots / f"images/confusion_{part}.png"
    charts.save_confusion(matrix.counts, labels, PART_NAMES[part], path)
    if part == "test":
        path = path.with_stem("confusion_test_shares")
        charts.save_confusion(matrix.shares, labels, "Test, shares", path)
        decided = task.decide(scored.predictions)
        seen = [labels[c] for c in np.union1d(scored.y, decided)]
        options = {"target_names": seen, "sample_weight": scored.weights, "zero_division": 0}
        text = classification_report(scored.y, decided, **options)
        write_text(plots / "classification_report.txt", text)


def _write_learning(curves: list[Curve], path: Path) -> None:
    """The weightiest network's. Both losses always have a column, because dvc.yaml names them."""
    curve = max((curve for curve in curves if curve.values), key=lambda curve: curve.weight)
    table = pd.DataFrame({"train_loss": None, "cv_loss": None} | curve.values)
    table.index = pd.MultiIndex.from_product([[defused(curve.network)], table.index + 1])
    write_text(path, table.to_csv(index_label=["network", "epoch"], float_format="%.6g"))


def _learning_charts(training: Training) -> Iterator[Chart]:
    curves, shares = training.curves, training.shares
    for measure in ("loss", "accuracy"):
        for curve in (curve for curve in curves if f"train_{measure}" in curve.values):
            caption = f"{shares[curve.network]:.0%} of the blend." if len(curves) > 1 else ""
            chart = Chart(f"{curve.network}: {measure}", caption)
            with chart.drawing("epoch", measure) as axes:
                for part, name, colour in CURVES:
                    if values := curve.values.get(f"{part}_{measure}"):
                        epochs, marker = np.arange(len(values)) + 1, "o" * (len(values) == 1)
                        axes.plot(epochs, values, color=colour, label=name, marker=marker)
                kept = curve.kept_epoch
                axes.axvline(kept, color=SECOND, label=f"kept: epoch {kept}", **DASHED)
                axes.locator_params("x", integer=True)
            yield chart


def _time_chart(evaluation: Evaluation) -> Chart:
    task = evaluation.task
    chart = Chart(
        "Error over time",
        "Each fold is predicted from the rows before it, and the test rows from all the training "
        "rows. A line that rises across the test rows shows how fast the model ages.",
    )
    with chart.drawing("", METRIC_NAMES[task.loss_name], width=10) as axes:
        for (part, scored), colour in zip(_pictured(evaluation), (SECOND, ACCENT), strict=False):
            assert scored.times is not None
            period = periods(scored.times, PERIODS)
            each = [scored[period == number] for number in np.unique(period)]
            middles = [np.sort(own.times)[len(own) // 2] for own in each if own.times is not None]
            losses = [task.loss(own.y, own.predictions, own.weights) for own in each]
            axes.plot(
                middles, losses, "o-", color=colour, label=PART_NAMES[part].lower(), markersize=3
            )
        axes.set_ylim(bottom=0)
        if np.array(middles).dtype.kind == "M":
            charts.mark_dates(axes)
    return chart


def _probability_charts(task: Classification, test: Scored, scores: list[dict]) -> list[Chart]:
    """ROC and precision-recall, if the test rows have two classes or more, and calibration."""
    from sklearn.metrics import precision_recall_curve, roc_curve

    of = "the likeliest class" if task.positive is None else "the positive class"
    calibration = Chart("Calibration", "Near the dashed line, probabilities mean what they say.")
    with calibration.drawing(f"probability given to {of}", "share that came true") as axes:
        axes.plot([0, 1], [0, 1], color=GUIDE, **DASHED)
        axes.plot(*task.calibration(test.y, test.predictions, test.weights)[1:], "o-", color=ACCENT)
    drawn, caption = _drawn_classes(task, scores)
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
            members, given, weights = test.y == c, test.predictions[:, c], test.weights_or_ones
            by_alarms.plot(
                *roc_curve(members, given, sample_weight=weights)[:2], color=colour, label=name
            )
            right, recall, _ = precision_recall_curve(members, given, sample_weight=weights)
            by_recall.plot(recall, right, color=colour, label=name, drawstyle="steps-post")
            if task.positive is not None and (called := given >= task.threshold).any():
                dot: dict[str, Any] = {"marker": "o", "color": SECOND, "label": "threshold"}
                found = test[members].mean(called[members])
                by_alarms.plot(test[~members].mean(called[~members]), found, **dot)
                by_recall.plot(found, test[called].mean(members[called]), **dot)
    return [roc, precision, calibration]


def _drawn_classes(task: Classification, scores: list[dict]) -> tuple[list[tuple], str]:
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
    predicted, errors = charts.residual_sample(test)
    sampled = f"A sample of {len(errors):,} test rows." if len(errors) < len(test) else ""
    actual = Chart("Actual against predicted", sampled)
    with actual.drawing("predicted", "actual") as axes:
        charts.draw_points(axes, predicted, predicted + errors, slope=1)
    residuals = Chart("Residuals", "A bend or a fan shows where the model is biased or unsure.")
    with residuals.drawing("predicted", "actual - predicted") as axes:
        charts.draw_points(axes, predicted, errors, slope=0)
    spread = Chart("Spread of the residuals")
    with spread.drawing("actual - predicted", "rows") as axes:
        axes.hist(errors, 30, histtype="stepfilled", color=ACCENT)
    return [actual, residuals, spread]
