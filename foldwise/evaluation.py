"""All that is said of a model from rows it has not seen: scores, importance, slices, mistakes."""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from foldwise.bootstrap import Interval
from foldwise.comparison import Comparison, Verdict, intervals, paired
from foldwise.data.schema import Dataset, Schema, Source
from foldwise.display import MISSING, cell, figure, span
from foldwise.errors import require_column
from foldwise.params import EvaluateParams
from foldwise.rows import Scored
from foldwise.tasks import METRIC_NAMES, Task

Predict = Callable[[pd.DataFrame], np.ndarray]

# About a second of predicting, whatever the table's size.
PREDICTED_ROWS = 24_000
PREDICTED_CELLS = 16_000_000
CELLS_PER_CALL = 4_000_000
MOST_SHUFFLES = 5  # of each test row
MOST_RANKED = 60  # with more, each would get too few rows, so a shortlist is drawn up first
SHORTLIST = 20

MOST_VALUES = 12  # beyond which numbers and dates are binned, and rarer categories are pooled
BINS = 5

MOST_MISTAKES = 10
MOST_PICTURES = 24
MOST_COLUMNS = 8

SUMMARISED = ("accuracy", "f1", "roc_auc", "rmse", "mae", "r2")
RELATIONS = {"worse": "is worse than", "within noise": "is within noise of", "better": "beats"}


@dataclass(frozen=True)
class Importance:
    rises: dict[str, Comparison]  # by column, the largest first: shuffled against as it is
    inputs: int  # more than are in `rises` if those are a shortlist
    rows: int  # behind each figure


def permutation_importance(
    dataset: Dataset, test: Scored, task: Task, predict: Predict
) -> Importance:
    random = np.random.default_rng(0)
    shuffler = _Shuffler(dataset.table, test, predict, random)
    names = [column.name for column in dataset.schema.inputs]
    budget = min(PREDICTED_ROWS, PREDICTED_CELLS // dataset.table.shape[1])
    if len(names) > MOST_RANKED:
        budget //= 2
        names = _shortlist(shuffler, names, budget)

    picked = shuffler.pick(min(budget // len(names), MOST_SHUFFLES * len(test.y)))
    one_column_at_a_time = np.repeat(np.eye(len(names), dtype=bool), len(picked), axis=0)
    predictions = shuffler.predictions(np.tile(picked, len(names)), names, one_column_at_a_time)
    intact = test[picked]
    rises = {
        name: paired(task, replace(intact, predictions=shuffled), intact)
        for name, shuffled in zip(names, np.split(predictions, len(names)), strict=True)
    }
    ranked = dict(sorted(rises.items(), key=lambda item: -item[1].difference))
    return Importance(ranked, len(dataset.schema.inputs), min(len(picked), len(test.y)))


@dataclass(frozen=True)
class _Shuffler:
    table: pd.DataFrame
    test: Scored
    predict: Predict
    random: np.random.Generator

    def pick(self, count: int) -> np.ndarray:
        """Positions in the test set, none twice before all have come once."""
        return np.resize(self.random.permutation(len(self.test.y)), count)

    def predictions(self, picked: np.ndarray, names: list[str], swapped: np.ndarray) -> np.ndarray:
        """Predict the picked rows, with the `swapped` [picked, names] cells from other rows."""
        rows = self.test.positions[picked]
        donors = self.random.choice(self.test.positions, len(rows))
        calls = -(-len(rows) * self.table.shape[1] // CELLS_PER_CALL)
        predictions = []
        for part in np.array_split(np.arange(len(rows)), calls):
            sources = np.where(swapped[part].T, donors[part], rows[part])
            source_of = dict(zip(names, sources, strict=True))
            columns = {
                name: column.array.take(source_of.get(name, rows[part]))
                for name, column in self.table.items()
            }
            predictions.append(self.predict(pd.DataFrame(columns)))
        return np.concatenate(predictions)


def _shortlist(shuffler: _Shuffler, names: list[str], budget: int) -> list[str]:
    """Swap a random tenth of each row's cells; keep the columns that go with the largest changes.

    This looks at the predictions alone, never at the target.
    """
    picked = shuffler.pick(budget)
    swapped = shuffler.random.random((budget, len(names)), dtype=np.float32) < 0.1
    shuffled = shuffler.predictions(picked, names, swapped)
    change = np.abs(shuffled - shuffler.test.predictions[picked]).sum(axis=1)
    blame = (change - change.mean()).astype(np.float32) @ swapped
    return [names[position] for position in np.argsort(-blame)[:SHORTLIST]]


@dataclass(frozen=True)
class Slice:
    name: str
    rows: int
    metrics: dict[str, float]
    intervals: dict[str, Interval]


def slices_of(column: pd.Series, test: Scored, task: Task) -> list[Slice]:
    """`column` is a whole column of the table. Each test row is in exactly one of the slices."""
    values = column.iloc[test.positions]
    masks = [*_masks(values), (MISSING, values.isna().to_numpy())]
    parts = [(name, test[mask]) for name, mask in masks if mask.any()]
    return [
        Slice(name, len(part.y), task.metrics(part.y, part.predictions), intervals(task, part))
        for name, part in parts
    ]


def _masks(values: pd.Series) -> list[tuple[str, np.ndarray]]:
    codes, distinct = pd.factorize(values, sort=True)  # missing values get -1
    if len(distinct) <= MOST_VALUES:
        return [(cell(value), codes == code) for code, value in enumerate(distinct)]

    present = codes[codes >= 0]
    if pd.api.types.is_numeric_dtype(values) or pd.api.types.is_datetime64_any_dtype(values):
        ends = np.unique(np.quantile(present, np.arange(1, BINS + 1) / BINS, method="lower"))
        return [
            (_range(distinct[start], distinct[end]), (start <= codes) & (codes <= end))
            for start, end in zip([0, *ends[:-1] + 1], ends, strict=True)
        ]

    common = np.argsort(-np.bincount(present), kind="stable")[: MOST_VALUES - 1]
    return [
        *((cell(distinct[code]), codes == code) for code in common),
        (f"({len(distinct) - len(common):,} rarer values)", (codes >= 0) & ~np.isin(codes, common)),
    ]


def _range(first: object, last: object) -> str:
    return cell(first) if first == last else f"{cell(first)} to {cell(last)}"


@dataclass(frozen=True)
class Mistake:
    line: int  # in the file that the test rows came from
    actual: str
    predicted: str
    severity: float  # for classes, the predicted one's probability
    cells: dict[str, str]  # none for an image
    picture: np.ndarray | None  # [height, width, channels]


def worst_mistakes(dataset: Dataset, test: Scored, task: Task, columns: list[str]) -> list[Mistake]:
    """The worst first, each with its values in the first few of `columns`, or else its picture."""
    decided, image = task.decide(test.predictions), dataset.schema.image
    wrong = np.flatnonzero(decided != test.y)
    severity = task.severity(test.y, test.predictions)
    worst = wrong[
        np.argsort(-severity[wrong], kind="stable")[: MOST_PICTURES if image else MOST_MISTAKES]
    ]
    rows = dataset.table.iloc[test.positions[worst]]
    listed = {} if image else {name: rows[name].tolist() for name in columns[:MOST_COLUMNS]}
    if image:
        pixels = rows[[column.name for column in dataset.schema.columns]]
        pictures = pixels.to_numpy(np.float64).reshape(-1, *image)

    found = []
    for place, at in enumerate(worst):
        actual, predicted = task.text(test.y[at]), task.text(decided[at])
        cells = {name: cell(values[place], 7) for name, values in listed.items()}
        line = int(dataset.lines[test.positions[at]])
        picture = pictures[place] if image else None
        found.append(Mistake(line, actual, predicted, float(severity[at]), cells, picture))
    return found


@dataclass(frozen=True)
class Baseline:
    name: str
    metrics: dict[str, float]  # on the test rows
    comparison: Comparison  # the model against it


@dataclass(frozen=True)
class Evaluation:
    """`scored`, `metrics` and `intervals` have the key "test" and, if there were folds, "cv"."""

    source: Source
    target: str
    task: Task
    scored: dict[str, Scored]
    metrics: dict[str, dict[str, float]]
    intervals: dict[str, dict[str, Interval]]
    classes: dict[str, dict[str, float]]  # by label; none for regression
    baselines: list[Baseline]  # the first ignores the inputs
    importance: Importance | None
    slices: dict[str, list[Slice]]
    mistakes: list[Mistake]
    baseline_notes: tuple[str, ...] = ()
    split_notes: tuple[str, ...] = ()

    @property
    def standing(self) -> Verdict:
        """The least flattering of the verdicts against the baselines."""
        return min((each.comparison.verdict for each in self.baselines), key=list(RELATIONS).index)

    @property
    def verdict(self) -> str:
        """One sentence, with the bad news first."""
        clauses = []
        for verdict, relation in RELATIONS.items():
            if names := [
                f"the {b.name}" for b in self.baselines if b.comparison.verdict == verdict
            ]:
                listed = f"{', '.join(names[:-1])} and {names[-1]}" if names[1:] else names[0]
                clauses.append(f"{relation} {listed}")
        return f"The network {'; it '.join(clauses)}."

    def summary(self) -> list[str]:
        """Four lines for a terminal: test scores, out-of-fold scores, baselines, verdict."""
        loss = self.task.loss_name
        losses = [f"network {figure(self.metrics['test'][loss])}"]
        losses += [
            f"{baseline.name} {figure(baseline.metrics[loss])}" for baseline in self.baselines
        ]
        return [
            f"Test, {self._scores('test')}",
            f"Out of fold, {self._scores('cv')}"
            if "cv" in self.scored
            else "Out of fold: no rows were kept for validation",
            f"Test {METRIC_NAMES[loss]}, lower is better: {', '.join(losses)}",
            self.verdict,
        ]

    def _scores(self, part: str) -> str:
        values, ranges = self.metrics[part], self.intervals[part]
        scores = [
            f"{METRIC_NAMES[name]} {figure(values[name])}"
            + (f" ({span(*ranges[name])})" if name in ranges else "")
            for name in SUMMARISED
            if name in values
        ]
        return f"{len(self.scored[part].y):,} rows: {', '.join(scores)}"


def evaluate_predictions(
    dataset: Dataset,
    test: Scored,
    cv: Scored | None,
    task: Task,
    predict: Predict,
    baselines: dict[str, np.ndarray],
    params: EvaluateParams,
) -> Evaluation:
    """`predict` takes rows of `dataset.table`. It made the predictions in `test`."""
    schema = dataset.schema
    require_slices(schema, params)
    scored = {"test": test} if cv is None else {"test": test, "cv": cv}
    wanted = params.importance and not schema.image
    ranking = permutation_importance(dataset, test, task, predict) if wanted else None
    telling_columns = list(ranking.rises) if ranking else [column.name for column in schema.inputs]

    def baseline(name: str, predictions: np.ndarray) -> Baseline:
        # Under another threshold, the majority baseline might name the minority.
        own = task.model_copy(update={"threshold": 0.5}) if name == task.constant_name else task
        comparison = paired(task, test, test.scored(predictions))
        return Baseline(name, own.metrics(test.y, predictions), comparison)

    return Evaluation(
        source=dataset.source,
        target=schema.target,
        task=task,
        scored=scored,
        metrics={name: task.metrics(part.y, part.predictions) for name, part in scored.items()},
        intervals={name: intervals(task, part) for name, part in scored.items()},
        classes=task.by_class(test.y, test.predictions),
        baselines=[baseline(name, predictions) for name, predictions in baselines.items()],
        importance=ranking,
        slices={name: slices_of(dataset.table[name], test, task) for name in params.slices},
        mistakes=worst_mistakes(dataset, test, task, telling_columns),
    )


def require_slices(schema: Schema, params: EvaluateParams) -> None:
    for name in params.slices:
        require_column(name, schema.names, "evaluate.slices")
