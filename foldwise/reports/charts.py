"""What the run report's charts show."""

import numpy as np

from foldwise.evaluation.classes import ClassScore
from foldwise.reports.svg import ACCENT, GUIDE, PALE, PALETTE, SECOND, Axis, Chart, Series
from foldwise.scoring.metrics import reliability, sweep
from foldwise.scoring.outcome import Curve, Scored
from foldwise.scoring.task import Classification

PART_NAMES = {"test": "Test", "cv": "Out of fold"}
MOST_POINTS = 2000
MOST_CURVES = 30  # of classes; the weakest are drawn
NAMED_CURVES = 3  # where the classes outnumber the colours
DIAGONAL = Series(np.array([0, 1]), np.array([0, 1]), GUIDE, style="guide")


def learning_charts(curves: list[Curve]) -> list[Chart]:
    charts = []
    for measure in ("loss", "accuracy"):
        for curve in curves:
            series = []
            for part, name, colour in (("train", "training", PALE), ("cv", "out of fold", ACCENT)):
                if values := curve.values.get(f"{part}_{measure}"):
                    series.append(
                        Series(np.arange(len(values)) + 1, np.array(values), colour, name)
                    )
            if not series:
                continue
            x = Axis.around("epoch", *(each.x for each in series))
            y = Axis.around(measure, *(each.y for each in series))
            at = np.full(2, curve.kept_epoch)
            kept = Series(at, np.array([y.low, y.high]), SECOND, f"kept: epoch {at[0]}", "guide")
            caption = f"{curve.weight:.0%} of the blend." if len(curves) > 1 else ""
            charts.append(Chart(f"{curve.network}: {measure}", x, y, [*series, kept], caption))
    return charts


def probability_charts(task: Classification, test: Scored, scores: list[ClassScore]) -> list[Chart]:
    """ROC and precision-recall, if the test rows have two classes or more, and calibration."""
    roc, precision = [], []
    for c, colour, name in _drawn_classes(task, scores):
        thresholds, members, others = sweep(test.y == c, test.predictions[:, c])
        recall, alarms = members / members[-1], others / others[-1]
        right = members / (members + others)
        roc.append(Series(np.append(0, alarms), np.append(0, recall), colour, name))
        precision.append(Series(np.append(0, recall), np.append(right[0], right), colour, name))
        if task.positive is not None:
            at = np.flatnonzero(thresholds >= task.threshold)[-1:]
            roc.append(Series(alarms[at], recall[at], SECOND, "threshold", "dots"))
            precision.append(Series(recall[at], right[at], SECOND, "threshold", "dots"))

    _, claims, shares = reliability(*task.claims(test.y, test.predictions))
    claimed = "the likeliest class" if task.positive is None else "the positive class"
    calibration = Chart(
        "Calibration",
        Axis(f"probability given to {claimed}", 0, 1),
        Axis("share that came true", 0, 1),
        [DIAGONAL, Series(claims, shares), Series(claims, shares, style="dots")],
        "Near the dashed line, probabilities mean what they say.",
    )
    if not roc:
        return [calibration]
    caption = ""
    if len(scores) > MOST_CURVES:
        caption = f"Only the {len(roc)} weakest classes are drawn."
    elif len(scores) > len(PALETTE):
        caption = "A line per class; the weakest are named."
    recall_axis, alarm_axis = Axis("recall", 0, 1), Axis("false positive rate", 0, 1)
    return [
        Chart("ROC", alarm_axis, recall_axis, [DIAGONAL, *roc], caption),
        Chart("Precision and recall", recall_axis, Axis("precision", 0, 1), precision, caption),
        calibration,
    ]


def _drawn_classes(task: Classification, scores: list[ClassScore]) -> list[tuple[int, str, str]]:
    """Position, colour and legend name of each class that gets a curve, in drawing order."""
    classes = [c for c in task.ranked_classes if "roc_auc" in scores[c].metrics]
    pale = []
    if len(scores) > len(PALETTE):
        classes.sort(key=lambda c: scores[c].metrics["average_precision"])
        classes, pale = classes[:NAMED_CURVES], classes[NAMED_CURVES:MOST_CURVES]
    return [
        *((c, PALE, "") for c in pale),
        *((c, colour, f"“{task.labels[c]}”") for c, colour in zip(classes, PALETTE, strict=False)),
    ]


def residuals(scored: Scored) -> tuple[np.ndarray, np.ndarray]:
    """Predicted values, and actual minus predicted, for as many rows as are worth drawing."""
    drawn = np.random.default_rng(0).permutation(len(scored.y))[:MOST_POINTS]
    predicted = scored.predictions[drawn, 0].astype(np.float64)
    return predicted, scored.y[drawn] - predicted


def residual_charts(test: Scored) -> list[Chart]:
    predicted, errors = residuals(test)
    actual = predicted + errors
    caption = f"A sample of {len(errors):,} test rows." if len(errors) < len(test.y) else ""
    x = Axis.around("predicted", predicted, actual)
    ends = np.array([x.low, x.high])
    error_axis = Axis.around("actual - predicted", errors, np.zeros(1))
    counts, edges = np.histogram(errors, bins=30, range=(error_axis.low, error_axis.high))
    outline = Series(np.repeat(edges, 2), np.pad(np.repeat(counts, 2), 1))
    return [
        Chart(
            "Actual against predicted",
            x,
            Axis("actual", x.low, x.high),
            [Series(predicted, actual, style="cloud"), Series(ends, ends, SECOND, style="guide")],
            caption,
        ),
        Chart(
            "Residuals",
            x,
            error_axis,
            [Series(predicted, errors, style="cloud"), Series(ends, 0 * ends, SECOND, "", "guide")],
            "A bend or a fan shows where the model is biased or unsure.",
        ),
        Chart(
            "Spread of the residuals", error_axis, Axis("rows", 0, counts.max() * 1.1), [outline]
        ),
    ]
