"""The report on one run, which is also its model card."""

import base64
import io
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from matplotlib.image import imsave

from foldwise.evaluation import verdict
from foldwise.evaluation.evaluate import Evaluation
from foldwise.reports import charts
from foldwise.reports.page import write_page
from foldwise.scoring import wording
from foldwise.scoring.metrics import confusion, ratio
from foldwise.scoring.outcome import Curve, Scored
from foldwise.scoring.task import Classification

TONES = {"better": "good", "within noise": "warn", "worse": "bad"}
MOST_TABULATED = 30  # classes; the confusion matrix of more is a picture
MOST_MIX_UPS = 12


def write_run_report(
    evaluation: Evaluation,
    curves: list[Curve],
    card: dict[str, str],
    model_summary: str,
    notes: list[str],
    path: Path,
) -> None:
    """`card` has facts by label, such as the data and parameters; `notes` describe the split."""
    task, test = evaluation.task, evaluation.scored["test"]
    if isinstance(task, Classification):
        matrices = {part: _matrix(task, scored) for part, scored in evaluation.scored.items()}
        test_charts = charts.probability_charts(task, test, evaluation.classes)
    else:
        matrices, test_charts = {}, charts.residual_charts(test)
    write_page(
        "run.html",
        path,
        run=evaluation,
        task=task,
        verdict=verdict,
        matrices=matrices,
        test_charts=test_charts,
        learning_charts=charts.learning_charts(curves),
        card=card,
        model_summary=model_summary,
        notes=notes,
        tones=TONES,
        parts=charts.PART_NAMES,
        names=wording.METRIC_NAMES,
        figure=wording.figure,
        span=wording.span,
        picture=_picture,
    )


@dataclass(frozen=True)
class Matrix:
    counts: np.ndarray  # [actual, predicted]
    shares: np.ndarray  # of each actual class
    heat_map: str | None  # stands in for the tables where the classes are many
    mix_ups: list[tuple[int, int]]  # the fullest cells off the diagonal


def _matrix(task: Classification, scored: Scored) -> Matrix:
    counts = confusion(scored.y, task.decide(scored.predictions), len(task.labels))
    shares = np.nan_to_num(ratio(counts, counts.sum(axis=1, keepdims=True)))
    wrong = (counts - np.diag(counts.diagonal())).ravel()
    fullest = np.argsort(-wrong, kind="stable")[:MOST_MIX_UPS]
    mix_ups = [divmod(int(cell), len(counts)) for cell in fullest if wrong[cell]]
    heat_map = _png(np.sqrt(shares), "Blues") if len(counts) > MOST_TABULATED else None
    return Matrix(counts, shares, heat_map, mix_ups)


def _picture(pixels: np.ndarray) -> str:
    """An image [height, width, channels] on any scale."""
    pixels = np.nan_to_num(pixels)
    scaled = (pixels - pixels.min()) / (np.ptp(pixels) or 1)
    return _png(scaled if scaled.shape[2] in (3, 4) else scaled.mean(axis=2), "gray")


def _png(values: np.ndarray, colours: str) -> str:
    """Values from 0 to 1, as an address that holds its own picture."""
    file = io.BytesIO()
    imsave(file, values, 0, 1, colours, "png", "upper")
    return f"data:image/png;base64,{base64.b64encode(file.getvalue()).decode()}"
