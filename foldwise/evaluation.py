"""All that is said of a model from rows it has not seen: scores, importance, slices, mistakes."""

from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

import numpy as np
import pandas as pd

from foldwise.bootstrap import Interval
from foldwise.comparison import Comparison, Verdict, intervals, paired
from foldwise.data.schema import Dataset, Schema
from foldwise.dependence.copies import row_keys
from foldwise.display import MISSING, cell, commonest, figure, span
from foldwise.errors import require_column
from foldwise.features.encoder import CHUNK_CELLS
from foldwise.params import EvaluateParams
from foldwise.rows import Scored
from foldwise.split import Split
from foldwise.tasks import METRIC_NAMES, Task

Predict = Callable[[pd.DataFrame], np.ndarray]

# About a second of predicting, whatever the table's size.
PREDICTED_ROWS = 24_000
PREDICTED_CELLS = 16_000_000
MOST_SHUFFLES = 5  # of each test row
MOST_RANKED = 60  # with more, each would get too few rows, so a shortlist is drawn up first
SHORTLIST = 20
MOST_VALUES = 12  # of a slice; beyond, numbers and dates are binned, and rarer categories pooled
QUINTILES = np.arange(1, 6) / 5
MOST_MISTAKES = 10
MOST_PICTURES = 24
MOST_COLUMNS = 8
LEVEL = 0.9  # of the prediction intervals whose coverage is reported
PART_NAMES = {
    "all": "Test and out of fold",
    "test": "Test",
    "unseen": "Test, unlike any training row",
    "typical": "Test, without wild targets",
    "cv": "Out of fold",
}
NOT_VALIDATED = "Out of fold: no rows were kept for validation"
KEY_METRICS = ("log_loss", "accuracy", "f1", "roc_auc", "rmse", "mae", "r2")
RELATIONS = {"worse": "is worse than", "within noise": "is within noise of", "better": "beats"}


class Importance(NamedTuple):
    rises: dict[str, Comparison]  # of the loss, by the column shuffled; the largest first
    inputs: int  # more than are in `rises` if those are a shortlist
    rows: int  # behind each figure


def _importance(dataset: Dataset, test: Scored, task: Task, predict: Predict) -> Importance:
    """How much the loss rises when one of the user's columns is shuffled."""
    rng, table, names = np.random.default_rng(0), dataset.table, list(dataset.inputs)

    def pick(count: int) -> Scored:
        return test[np.resize(rng.permutation(len(test)), count)]  # none twice before all once

    def shuffled(rows: np.ndarray, swapped: np.ndarray) -> np.ndarray:
        """Predict `rows`, with the `swapped` [rows, names] cells from other test rows."""
        donors, predictions = rng.choice(test.positions, len(rows)), []
        calls = -(-len(rows) * table.shape[1] // CHUNK_CELLS)
        for part in np.array_split(np.arange(len(rows)), calls):
            own = rows[part]
            sources = dict(zip(names, np.where(swapped[part].T, donors[part], own), strict=True))
            columns = {name: v.array.take(sources.get(name, own)) for name, v in table.items()}
            predictions.append(predict(pd.DataFrame(columns)))
        return np.concatenate(predictions)

    budget = min(PREDICTED_ROWS, PREDICTED_CELLS // table.shape[1])
    if len(names) > MOST_RANKED:
        # Swap a tenth of each row's cells, and keep the columns that go with the largest changes
        # in the predictions. The target plays no part.
        some = pick(budget := budget // 2)
        swapped = rng.random((budget, len(names)), dtype=np.float32) < 0.1
        change = np.abs(shuffled(some.positions, swapped) - some.predictions).sum(axis=1)
        blame = (change - change.mean()).astype(np.float32) @ swapped
        names = [names[position] for position in np.argsort(-blame)[:SHORTLIST]]

    intact = pick(min(budget // len(names), MOST_SHUFFLES * len(test)))
    one_at_a_time = np.repeat(np.eye(len(names), dtype=bool), len(intact), axis=0)
    each = np.split(shuffled(np.tile(intact.positions, len(names)), one_at_a_time), len(names))
    rises = {n: paired(task, intact.scored(p), intact) for n, p in zip(names, each, strict=True)}
    ranked = dict(sorted(rises.items(), key=lambda item: -item[1].difference))
    return Importance(ranked, len(dataset.schema.inputs), min(len(intact), len(test)))


class Slice(NamedTuple):
    name: str
    rows: int
    metrics: dict[str, float]
    intervals: dict[str, Interval]


def _slices(values: pd.Series, test: Scored, task: Task) -> list[Slice]:
    """By the test rows' `values`. Each row is in exactly one."""
    codes, distinct = pd.factorize(values, sort=True)  # missing values get -1
    if len(distinct) > MOST_VALUES and values.dtype.kind in "iufM":
        ends = np.unique(np.quantile(codes[codes >= 0], QUINTILES, method="lower"))
        bounds = zip(distinct[[0, *ends[:-1] + 1]], distinct[ends], strict=True)
        names = [cell(a) if a == b else f"{cell(a)} to {cell(b)}" for a, b in bounds]
        codes = np.where(codes < 0, -1, np.searchsorted(ends, codes))
    else:
        codes, names = commonest(values, MOST_VALUES, "({:,} rarer values)")
    return [
        Slice(name, len(part), _metrics(task, part), intervals(task, part))
        for code, name in (*enumerate(names), (-1, MISSING))
        if (part := test[codes == code])
    ]


class Mistake(NamedTuple):
    line: int  # in the file that the test rows came from
    actual: str
    predicted: str
    severity: float  # for classes, the predicted one's probability
    cells: dict[str, str]
    picture: np.ndarray | None  # [height, width, channels]


def _mistakes(dataset: Dataset, test: Scored, task: Task, columns: list[str]) -> Iterator[Mistake]:
    """The worst first, each with its values in the first few of `columns`, or else its picture."""
    decided, severity = task.decide(test.predictions), task.severity(test.y, test.predictions)
    wrong, image, table = np.flatnonzero(decided != test.y), dataset.schema.image, dataset.table
    worst, target = wrong[np.argsort(-severity[wrong], kind="stable")], dataset.schema.target
    for at in worst[: MOST_PICTURES if image else MOST_MISTAKES]:
        row, texts = test.positions[at], (task.text(test.y[at]), task.text(decided[at]))
        cells = {name: cell(table[name].iloc[row], 7) for name in columns[:MOST_COLUMNS]}
        pixels = image and table.iloc[row].drop(target).to_numpy(float).reshape(image)
        yield Mistake(int(dataset.lines[row]), *texts, float(severity[at]), cells, pixels)


class Coverage(NamedTuple):
    """How often the prediction intervals hold the test rows' targets."""

    overall: float
    width: float  # on average
    fifths: list[tuple[float, float, float]]  # by prediction: its median, coverage and mean width

    @classmethod
    def of(cls, test: Scored, columns: dict[str, np.ndarray]) -> "Coverage":
        values, low, high = columns.values()
        held, widths = (low <= test.y) & (test.y <= high), high - low
        parts = np.array_split(np.argsort(values, kind="stable"), min(5, len(test)))
        fifths = [
            (np.median(values[p]), test[p].mean(held[p]), test[p].mean(widths[p])) for p in parts
        ]
        return cls(test.mean(held), test.mean(widths), fifths)


def other_parts(dataset: Dataset, split: Split, scored: dict[str, Scored]) -> dict[str, Scored]:
    """Further rows to give scores for, where those of the test rows alone could mislead."""
    test, training, design = scored["test"], split.training, split.design
    kept = {"typical": ~np.isin(test.positions, dataset.wild(split.rows.positions))}
    if dataset.source.test_rows and not design.time:
        keys = split.rows.groups if design.group else row_keys(dataset)
        kept["unseen"] = ~np.isin(keys[test.positions], keys[training.positions])
    parts = {name: test[rows] for name, rows in kept.items() if 1 < rows.sum() < len(test)}
    if design.few_groups and "cv" in scored and not dataset.source.test_rows:
        parts["all"] = scored["cv"].joined(test)
    return parts


def _metrics(task: Task, scored: Scored) -> dict[str, float]:
    return task.metrics(scored.y, scored.predictions, scored.weights)


class Baseline(NamedTuple):
    name: str
    metrics: dict[str, float]  # on the test rows
    comparison: Comparison  # the model against it


class Evaluation:
    """`scored`, `metrics` and `intervals` have the key "test", and others of PART_NAMES that apply.

    `predict` takes rows of `dataset.table`. The first of `baselines` ignores the inputs.
    `notes` are on the "split", with its question first, on the "baselines" and on the "model".
    `best_of` is how many trials the parameters were picked from, by their out-of-fold score.
    `learners` has the test predictions of each learner in the blend, alone.
    """

    def __init__(
        self,
        dataset: Dataset,
        scored: dict[str, Scored],
        task: Task,
        predict: Predict,
        baselines: dict[str, np.ndarray],
        params: EvaluateParams,
        notes: dict[str, Sequence[str]],
        coverage: Coverage | None = None,
        best_of: int = 1,
        learners: dict[str, np.ndarray] | None = None,
    ) -> None:
        schema, test = dataset.schema, scored["test"]
        require_slices(schema, params)
        self.source, self.target, self.task = dataset.source, schema.target, task
        self.scored, self.notes, self.coverage, self.best_of = scored, notes, coverage, best_of
        self.metrics = {name: _metrics(task, part) for name, part in scored.items()}
        self.intervals = {name: intervals(task, part) for name, part in scored.items()}
        if best_of > 1:
            self.intervals |= {name: {} for name in ("cv", "all") if name in scored}
        self.lead = "all" if "all" in scored and best_of == 1 else "test"
        self.classes = task.by_class(test)
        self.judged = judged = scored.get("typical", test)  # a wild target would decide it all
        kept = np.isin(test.positions, judged.positions)
        self.baselines = [_baseline(n, judged, own[kept], task) for n, own in baselines.items()]
        self.learners = {
            name: task.loss(judged.y, own[kept], judged.weights)
            for name, own in (learners or {}).items()
        }
        wanted = params.importance and not schema.image
        self.importance = _importance(dataset, judged, task, predict) if wanted else None
        rows = dataset.table[list(dict.fromkeys(params.slices))].iloc[test.positions]
        self.slices = {name: _slices(values, test, task) for name, values in rows.items()}
        telling = list(self.importance.rises if self.importance else dataset.inputs)
        self.mistakes = list(_mistakes(dataset, test, task, telling))

    @property
    def standing(self) -> Verdict:
        """The least flattering of the verdicts against the baselines."""
        return min((each.comparison.verdict for each in self.baselines), key=list(RELATIONS).index)

    @property
    def verdict(self) -> str:
        """One sentence, with the bad news first."""
        clauses = []
        for verdict, relation in RELATIONS.items():
            names = [f"the {b.name}" for b in self.baselines if b.comparison.verdict == verdict]
            if names:
                listed = f"{', '.join(names[:-1])} and {names[-1]}" if names[1:] else names[0]
                clauses.append(f"{relation} {listed}")
        return f"The model {'; it '.join(clauses)}."

    def summary(self) -> list[str]:
        """For a terminal: the scores, those of the baselines, and the verdict."""
        loss, lines = self.task.loss_name, []
        for part, name in PART_NAMES.items():
            if part == "cv" and part in self.scored and self.best_of > 1:
                lines.append(f"{name}: the best of {self.best_of} trials there, so no estimate")
            elif part in self.scored and (part != "all" or part == self.lead):
                scores = brief(self.metrics[part], self.intervals[part])
                lines.append(f"{name}, {len(self.scored[part]):,} rows: {scores}")
        lines += [NOT_VALIDATED] * ("cv" not in self.scored)
        if self.coverage:
            lines.append(f"{LEVEL:.0%} intervals hold {self.coverage.overall:.1%} of the test rows")
        losses = [f"model {figure(_metrics(self.task, self.judged)[loss])}"]
        losses += [f"{each.name} {figure(each.metrics[loss])}" for each in self.baselines]
        typical = " without wild targets" * ("typical" in self.scored)
        against = f"Test {METRIC_NAMES[loss]}{typical}, lower is better: {', '.join(losses)}"
        return [*lines, against, self.verdict]


def brief(metrics: dict[str, float], ranges: dict[str, Interval]) -> str:
    """The key metrics on one line, each with its interval if it has one."""
    around = {name: f" ({span(*interval)})" for name, interval in ranges.items()}
    shown = (name for name in KEY_METRICS if name in metrics)
    return ", ".join(f"{METRIC_NAMES[m]} {figure(metrics[m])}{around.get(m, '')}" for m in shown)


def _baseline(name: str, test: Scored, predictions: np.ndarray, task: Task) -> Baseline:
    # Under another threshold, the majority baseline might name the minority.
    own = task.model_copy(update={"threshold": 0.5}) if name == task.constant_name else task
    comparison = paired(task, test, test.scored(predictions))
    return Baseline(name, own.metrics(test.y, predictions, test.weights), comparison)


def require_slices(schema: Schema, params: EvaluateParams) -> None:
    for name in params.slices:
        require_column(name, schema.names, "evaluate.slices")
