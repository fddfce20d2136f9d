"""Everything that is said about a trained model, from its predictions on rows it has not seen."""

from dataclasses import dataclass

from foldwise.evaluation.classes import ClassScore, as_table, class_scores
from foldwise.evaluation.importance import Importance, Predict, importance
from foldwise.evaluation.mistakes import Mistake, mistakes
from foldwise.evaluation.slices import Slice, check_slices, slices
from foldwise.evaluation.verdict import Rival, in_words, rivals
from foldwise.params.decision import EvaluateParams
from foldwise.scoring.baselines import Baselines
from foldwise.scoring.intervals import Interval, intervals
from foldwise.scoring.outcome import Scored
from foldwise.scoring.task import Classification, Task
from foldwise.scoring.wording import METRIC_NAMES, figure, span
from foldwise.tables.dataset import Dataset, Source

SUMMARISED = ("accuracy", "f1", "roc_auc", "rmse", "mae", "r2")


@dataclass(frozen=True)
class Evaluation:
    """`scored`, `metrics` and `intervals` have the key "test" and, if there were folds, "cv"."""

    source: Source
    target: str
    task: Task
    scored: dict[str, Scored]
    metrics: dict[str, dict[str, float]]
    intervals: dict[str, dict[str, Interval]]
    classes: list[ClassScore]  # none for regression
    rivals: list[Rival]
    baseline_notes: tuple[str, ...]
    importance: Importance | None
    slices: dict[str, list[Slice]]
    mistakes: list[Mistake]

    def summary(self) -> list[str]:
        """Four lines for a terminal: test scores, out-of-fold scores, baselines, verdict."""
        loss = self.task.loss_name
        losses = [f"network {figure(self.metrics['test'][loss])}"]
        losses += [f"{rival.name} {figure(rival.metrics[loss])}" for rival in self.rivals]
        return [
            f"Test, {self._scores('test')}",
            f"Out of fold, {self._scores('cv')}"
            if "cv" in self.scored
            else "Out of fold: no rows were kept for validation",
            f"Test {METRIC_NAMES[loss]}, lower is better: {', '.join(losses)}",
            in_words(self.rivals),
        ]

    def classification_report(self) -> str | None:
        return as_table(self.classes, self.metrics["test"]["accuracy"]) if self.classes else None

    def _scores(self, part: str) -> str:
        values, ranges = self.metrics[part], self.intervals[part]
        scores = [
            f"{METRIC_NAMES[name]} {figure(values[name])}"
            + (f" ({span(*ranges[name])})" if name in ranges else "")
            for name in SUMMARISED
            if name in values
        ]
        return f"{len(self.scored[part].y):,} rows: {', '.join(scores)}"


def evaluate(
    dataset: Dataset,
    test: Scored,
    cv: Scored | None,
    task: Task,
    predict: Predict,
    baselines: Baselines,
    params: EvaluateParams,
) -> Evaluation:
    """`predict` takes rows of `dataset.table`, and is the model that `test` was predicted by."""
    schema = dataset.schema
    check_slices(schema, params)
    scored = {"test": test} if cv is None else {"test": test, "cv": cv}
    wanted = params.importance and not schema.image
    ranking = importance(dataset, test, task, predict) if wanted else None
    telling_columns = list(ranking.rises) if ranking else [column.name for column in schema.inputs]
    return Evaluation(
        source=dataset.source,
        target=schema.target,
        task=task,
        scored=scored,
        metrics={name: task.metrics(part.y, part.predictions) for name, part in scored.items()},
        intervals={name: intervals(task, part) for name, part in scored.items()},
        classes=class_scores(task, test) if isinstance(task, Classification) else [],
        rivals=rivals(task, test, baselines),
        baseline_notes=baselines.notes,
        importance=ranking,
        slices={name: slices(dataset.table[name], test, task) for name in params.slices},
        mistakes=mistakes(dataset, test, task, telling_columns),
    )
