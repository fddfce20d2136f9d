"""The files that DVC plots and MLflow show. The pictures are made to be read as thumbnails."""

import csv
from collections.abc import Iterable, Sequence
from pathlib import Path

import numpy as np
from matplotlib import font_manager, style
from matplotlib.axes import Axes
from matplotlib.colors import PowerNorm
from matplotlib.figure import Figure
from matplotlib.ticker import EngFormatter

from foldwise.evaluation.evaluate import Evaluation
from foldwise.paths import replacing
from foldwise.reports.charts import PART_NAMES, residuals
from foldwise.scoring.metrics import confusion, ratio
from foldwise.scoring.outcome import Curve
from foldwise.scoring.task import Classification
from foldwise.spreadsheets import defused

STYLE = {"font.size": 24, "axes.titlesize": 26, "text.parse_math": False}
MOST_ANNOTATED = 6  # classes; the numbers of more could not be read in a thumbnail
MOST_TICKS = 10
LONGEST_LABEL = 8


def write_plots(evaluation: Evaluation, curves: list[Curve], folder: Path) -> None:
    _write_learning(max(curves, key=lambda curve: curve.weight), folder / "learning.csv")
    task, images = evaluation.task, folder / "images"
    with style.context(["default", STYLE]):  # whatever the user's matplotlibrc says
        for part, scored in evaluation.scored.items():
            title = PART_NAMES[part]
            if not isinstance(task, Classification):
                _draw_residuals(*residuals(scored), title, images / f"residuals_{part}.png")
                continue
            labels = task.labels
            counts = confusion(scored.y, task.decide(scored.predictions), len(labels))
            rows = [[label, *row] for label, row in zip(labels, counts.tolist(), strict=True)]
            _write_csv([["actual", *labels], *rows], folder / f"confusion_{part}.csv")
            _draw_confusion(counts, labels, title, images / f"confusion_{part}.png")
            if part == "test":
                shares = ratio(counts, counts.sum(axis=1, keepdims=True))
                _draw_confusion(
                    shares, labels, "Test, shares", images / "confusion_test_shares.png"
                )


def _write_learning(curve: Curve, path: Path) -> None:
    """The weightiest network's. Both losses always have a column, because dvc.yaml names them."""
    names = list(dict.fromkeys(["train_loss", "cv_loss", *curve.values]))
    rows: list[list[object]] = [["network", "epoch", *names]]
    for epoch, values in enumerate(zip(*curve.values.values(), strict=True), start=1):
        known = dict(zip(curve.values, (float(f"{v:.6g}") for v in values), strict=True))
        rows.append([curve.network, epoch, *(known.get(name, "") for name in names)])
    _write_csv(rows, path)


def _write_csv(rows: Iterable[Sequence[object]], path: Path) -> None:
    with replacing(path) as scratch, scratch.open("w", encoding="utf-8", newline="") as file:
        csv.writer(file, lineterminator="\n").writerows(map(defused, row) for row in rows)


def _draw_confusion(cells: np.ndarray, labels: tuple[str, ...], title: str, path: Path) -> None:
    """`cells` [actual, predicted] are whole counts, or shares with NaN for a class with no rows."""
    step = -(-len(labels) // MOST_TICKS)
    ticks = range(0, len(labels), step)
    names = [_tick_label(labels[tick], tick) for tick in ticks]
    longest = max(map(len, names))
    slanted = longest * len(names) > 18
    margin = 0.13 + 0.026 * longest
    figure, axes = _canvas(title, left=margin, bottom=margin if slanted else 0.17)

    darkest = np.nanmax(cells) if cells.dtype.kind == "i" else 1
    shade = PowerNorm(0.6, 0, darkest)  # keeps rare mistakes visible
    axes.imshow(cells, cmap="Blues", norm=shade, aspect="auto", interpolation="nearest")
    axes.set(xlabel="predicted", ylabel="actual")
    axes.set_xticks(ticks, names, rotation=90 if slanted else 0, size=20)
    axes.set_yticks(ticks, names, size=20)
    if len(labels) <= MOST_ANNOTATED:
        texts = [[_cell_text(value) for value in row] for row in cells.tolist()]
        widest = max(len(text) for row in texts for text in row)
        size = min(48, 520 * (0.97 - margin) / (len(labels) * widest))
        for (row, column), value in np.ndenumerate(cells):
            colour = "white" if shade(value) > 0.6 else "black"
            text = texts[row][column]
            axes.text(column, row, text, size=size, color=colour, ha="center", va="center")
    _save(figure, path)


def _cell_text(value: float) -> str:
    return str(value) if isinstance(value, int) else "" if np.isnan(value) else f"{value:.0%}"


def _tick_label(label: str, position: int) -> str:
    """A short form of the label, or its place among the classes if the font cannot write it."""
    font = font_manager.get_font(font_manager.findfont(font_manager.FontProperties()))
    short = label if len(label) <= LONGEST_LABEL else f"{label[:4]}…{label[-3:]}"
    return short if all(font.get_char_index(ord(each)) for each in short) else f"#{position + 1}"


def _draw_residuals(predicted: np.ndarray, errors: np.ndarray, title: str, path: Path) -> None:
    figure, axes = _canvas(title, left=0.27, bottom=0.17)
    axes.plot(predicted, errors, "o", color="#2563ab", alpha=0.4, markersize=6, markeredgewidth=0)
    axes.axhline(0, color="#d9730d", linewidth=3)
    axes.set(xlabel="predicted", ylabel="actual - predicted")
    axes.locator_params(nbins=4)
    axes.tick_params(labelsize=20)
    for axis, values in ((axes.xaxis, predicted), (axes.yaxis, errors)):
        if not 0.1 <= np.abs(values).max() < 1000:
            axis.set_major_formatter(EngFormatter(sep=""))
    _save(figure, path)


def _canvas(title: str, left: float, bottom: float) -> tuple[Figure, Axes]:
    """Margins are given, because having matplotlib find them takes as long as the drawing."""
    figure = Figure(figsize=(6, 6), dpi=100)
    axes = figure.add_axes((left, bottom, 0.96 - left, 0.9 - bottom))
    axes.set_title(title, y=1, pad=12, weight="bold")
    return figure, axes


def _save(figure: Figure, path: Path) -> None:
    with replacing(path) as scratch:
        figure.savefig(scratch, format="png")
