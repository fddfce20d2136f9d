"""Test metrics class by class."""

from dataclasses import dataclass

from foldwise.scoring.metrics import by_class, confusion, defined, of_ranking
from foldwise.scoring.outcome import Scored
from foldwise.scoring.task import Classification


@dataclass(frozen=True)
class ClassScore:
    label: str
    rows: int
    metrics: dict[str, float]  # precision, recall, f1, roc_auc, average_precision, where defined


def class_scores(task: Classification, scored: Scored) -> list[ClassScore]:
    counts = confusion(scored.y, task.decide(scored.predictions), len(task.labels))
    rows = counts.sum(axis=1)
    decisions = by_class(counts.diagonal(), rows, counts.sum(axis=0))
    scores = []
    for c, label in enumerate(task.labels):
        metrics = {name: values[c] for name, values in decisions.items()}
        metrics |= of_ranking(scored.y == c, scored.predictions[:, c])
        scores.append(ClassScore(label, int(rows[c]), defined(metrics)))
    return scores


def as_table(scores: list[ClassScore], accuracy: float) -> str:
    """Plain text in the layout of scikit-learn's classification report. A dash is undefined."""
    names = ("precision", "recall", "f1")
    width = max(len("weighted avg"), *(len(score.label) for score in scores))
    total = sum(score.rows for score in scores)
    seen = [score for score in scores if "f1" in score.metrics]

    def line(label: str, cells: list[str], rows: object) -> str:
        return f"{label:>{width}} " + "".join(f"{cell:>10}" for cell in [*cells, str(rows)])

    def means(weights: list[int]) -> list[str]:
        pairs = list(zip(seen, weights, strict=True))
        sums = (sum(score.metrics.get(name, 0) * w for score, w in pairs) for name in names)
        return [f"{value / sum(weights):.2f}" for value in sums]

    def own(score: ClassScore) -> list[str]:
        return [f"{score.metrics[name]:.2f}" if name in score.metrics else "-" for name in names]

    return "\n".join(
        [
            line("", ["precision", "recall", "f1-score"], "support"),
            "",
            *(line(score.label, own(score), score.rows) for score in scores),
            "",
            line("accuracy", ["", "", f"{accuracy:.2f}"], total),
            line("macro avg", means([1] * len(seen)), total),
            line("weighted avg", means([score.rows for score in seen]), total),
            "",
        ]
    )
