"""How the rows of a table depend on each other: repeated entities, time, and near-copies.

No one sign tells an entity from an ordinary category, or a row's time from a date of birth, so the
signs are counted. A column's name is one of them. A given test set shows the answer outright, by
its inputs alone.
"""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from foldwise.data.infer import name_words
from foldwise.data.schema import WEIGHT, Dataset
from foldwise.errors import UserError, require_column
from foldwise.params import SplitParams
from foldwise.tasks import Task

# Rows must agree where chance would have at least this many disagree, or it proves nothing.
FEWEST_DISAGREEMENTS = 8
# Even a record that was pasted in many times is a small part of its table. A row that is more
# common than this is a common answer, which new data will hold too.
NATURAL_SHARE = 0.02
NATURAL_COUNT = 20
FEWEST_ENTITIES = 6
FEWEST_TIMES = 8
ENOUGH_SIGNS = 3
SAMPLED_ENTITIES = 400
SAMPLED_ROWS = 3000
PROBES = 400  # rows whose neighbours are looked up
NEIGHBOURS = 30  # more than a row has near-copies
DIMENSIONS = 10  # of the space that neighbours are looked up in
MOST_COLUMNS = 200  # that place a row in that space
_QUANTILES = np.linspace(0, 1, 9)

_ID = r"(id|uuid|guid|no|nr|num|number|key|code)"
_PERSON = re.compile(
    r"(.* )?(patient|subject|subj|participant|person|user|customer|cust|client|member|student|"
    rf"employee|respondent|speaker|author|player|athlete|driver|donor|child)( ?({_ID}|name))?"
)
_ID_NAME = re.compile(rf"(.* )?({_ID}|serial|session|device|unit|batch|animal|household)|id .*")
_CATEGORY_NAME = re.compile(
    r"(.* )?(city|region|country|state|county|district|zip|zipcode|postal|postcode|category|type|"
    r"class|brand|make|model|department|dept|grade|level|age|year|month|week|weekday|day|hour)"
    rf"( {_ID})?"
)
_CODE = re.compile(r"\S{0,12}\d\S*")
_PARTS = (r"^(.+)[-_./:# ][^-_./:# ]+$", r"^([^-_./:# ]+)[-_./:# ]", r"[-_./:# ]([^-_./:# ]+)$")
_NOT_A_TIMELINE = re.compile(r"\b(birth\w*|born|dob|expir\w*|due|built|founded)\b")
_TIME_NAME = re.compile(
    r"((order|sale|sales|sold|transaction|trans|txn|invoice|purchase|event|visit|report|record|"
    r"observation|obs|measurement|reading|pickup|posted|created|calendar|fiscal|model) )?"
    r"(date ?time|date|time ?stamp|time|ts|ds|dt|at|day|week|month|quarter|year|yr|period|step|t)"
    r"( (utc|index|idx|no|num|number|id))?"
)


@dataclass(frozen=True)
class Agreement:
    """Measures how well the target agrees between rows: 0 for chance, and 1 for always."""

    y: np.ndarray  # [rows]: class positions, or ranks among the distinct values
    task: Task

    @classmethod
    def of(cls, dataset: Dataset, rows: np.ndarray) -> "Agreement":
        return cls(np.unique(dataset.y[rows], return_inverse=True)[1], dataset.schema.task)

    def __getitem__(self, rows: np.ndarray) -> "Agreement":
        return Agreement(self.y[rows], self.task)

    @cached_property
    def variety(self) -> float:
        """The chance that two random rows differ."""
        return 1 - np.square(np.bincount(self.y) / len(self.y)).sum()

    def within(self, groups: np.ndarray) -> float:
        """Among rows of the same group: the intraclass correlation."""
        pairs = len(groups) - np.count_nonzero(np.bincount(groups))
        if self.variety * pairs < FEWEST_DISAGREEMENTS:
            return 0.0
        return 1 - self.task.scatter(self.y, groups) / pairs / self._overall_spread

    def between(self, first: np.ndarray, second: np.ndarray) -> float:
        """Between pairs of rows."""
        if self.variety * len(first) < FEWEST_DISAGREEMENTS:
            return 0.0
        return 1 - self.task.disagreement(self.y[first], self.y[second]) / self._overall_spread

    @cached_property
    def _overall_spread(self) -> float:
        return self.task.scatter(self.y, np.zeros(len(self.y), int)) / (len(self.y) - 1)


class Entities(NamedTuple):
    column: str
    codes: np.ndarray  # [rows] from 0; a row with a blank is an entity of its own
    part: bool = False  # whether only a part of the column's values names the entity
    agreement: float = 0  # of the target within an entity
    signs: tuple[str, ...] = ()  # one that counts double is there twice

    @property
    def people(self) -> bool:
        return bool(_PERSON.fullmatch(name_words(self.column)))

    @property
    def noun(self) -> str:
        return "people" if self.people else "groups"

    def __str__(self) -> str:
        return f'a part of "{self.column}"' if self.part else f'"{self.column}"'


class Timeline(NamedTuple):
    column: str
    times: np.ndarray  # [rows] dates or numbers; a blank counts as the earliest
    signs: tuple[str, ...] = ()


class Dependence(NamedTuple):
    """What was found, and which of the two the rows that come next will be new in."""

    entities: Entities | None = None
    timeline: Timeline | None = None
    new_entities: bool = False
    later: bool = False

    @property
    def asks(self) -> tuple[bool, bool]:
        return self.new_entities, self.later

    @property
    def finding(self) -> str:
        entities, timeline = self.entities, self.timeline
        facts = []
        if timeline and (self.later or not self.new_entities):
            facts.append(f'are ordered in time by "{timeline.column}"')
        if entities:
            count = len(np.unique(entities.codes))
            facts.append(f"belong to {count:,} {entities.noun}, by {entities}")
        return f"The rows {' and '.join(facts) or 'show no repeated entity and no order in time'}"

    @property
    def new_rows(self) -> str:
        when = "later rows" if self.later else "more rows"
        if self.entities and self.new_entities:
            unseen = f"{self.entities.noun} that the model has not seen"
            return f"{when} of {unseen}" if self.later else unseen
        same = f" of the same {self.entities.noun}" if self.entities else ""
        like = " from the same period" if self.timeline else " like these" * (not same)
        return when + same + ("" if self.later else like)

    def question(self, given: bool) -> str:
        """One sentence: what was found, what the scores are for, and how to ask otherwise."""
        entities, timeline = self.entities, self.timeline
        if given:
            return f"{self.finding}, and the folds score {self.new_rows}, as the test file does."
        if entities and self.new_entities:
            other = "for more rows of the same ones, set split.group to null"
        elif entities:
            other = f'for other {entities.noun}, set split.group to "{entities.column}"'
        elif self.later:
            other = "for rows from the same period, set split.time to null"
        elif timeline:
            other = f'for later rows, set split.time to "{timeline.column}"'
        else:
            other = "for new people or later days, name a column in split.group or split.time"
        return f"{self.finding}, so the scores are for {self.new_rows}; {other}."


def dependence_of(dataset: Dataset, params: SplitParams) -> Dependence:
    """A column that is named comes before what `auto` finds, and `null` turns its key off."""
    group, time = (name not in ("auto", None) and name for name in (params.group, params.time))
    found = Dependence()
    if "auto" in (params.group, params.time) or not (group or time):
        found = _find(dataset)
    if group:
        found = found._replace(entities=_entities_in(_column(dataset, "split.group", group)))
    if time:
        values = _column(dataset, "split.time", time)
        if values.dtype.kind not in "iufM":
            raise UserError(f'split.time needs dates or numbers, but "{time}" holds text.')
        found = found._replace(timeline=Timeline(time, values.to_numpy()))
        if not group and found.entities and found.entities.column == time:
            found = found._replace(entities=None)
    if group or time:
        return found._replace(new_entities=bool(group), later=bool(time))
    new_entities, later = found.new_entities and params.group, found.later and params.time
    return found._replace(new_entities=bool(new_entities), later=bool(later))


def _column(dataset: Dataset, key: str, name: str) -> pd.Series:
    require_column(name, dataset.table.columns, key)
    values = dataset.table[name]
    if (blank := values.isna().to_numpy()).any():
        raise UserError(
            f'{key} needs a value in every row, but "{name}" is blank in {blank.sum():,}, first on '
            f"line {dataset.lines[blank][0]}. Fill them in, or set data.incomplete_rows to drop."
        )
    return values


def _find(dataset: Dataset) -> Dependence:
    if dataset.schema.image:
        return Dependence()
    own, candidates = dataset.own, list(_entity_candidates(dataset))
    judged = [_with_signs(each, dataset) for each in candidates]
    likely = [each for each in judged if len(each.signs) >= ENOUGH_SIGNS]
    if dataset.source.test_rows:
        timeline = next((t for t in _timelines(dataset) if _test_is_later(t.times, own)), None)
        apart = [e for e in (likely if timeline else judged) if _seen_share(e.codes, own) < 0.1]
        entities = max(apart or likely, key=_conviction, default=None)
        return Dependence(entities, timeline, bool(apart), bool(timeline))

    entities = max(likely, key=_conviction, default=None)
    timelines = [_with_time_signs(each, dataset, entities) for each in _timelines(dataset)]
    timelines = [each for each in timelines if each.signs and not _class_by_class(each, dataset)]
    timeline = max(timelines, key=lambda each: len(each.signs), default=None)
    if entities and timeline and entities.column == timeline.column:
        entities = None
    if not entities or not timeline:
        return Dependence(entities, timeline, bool(entities), bool(timeline))

    in_order = entities.codes[np.argsort(timeline.times, kind="stable")]
    if _seen_share(in_order, int(0.8 * own)) < 0.3:  # they come and go, as orders do
        return Dependence(entities, timeline, True, True)
    panel = own >= 0.5 * (entities.codes.max() + 1) * len(pd.unique(timeline.times))
    on_a_calendar = panel and timeline.times.dtype.kind == "M"
    later = entities.agreement < 0.999 and (on_a_calendar or not entities.people)
    return Dependence(entities, timeline, not later, later)


def _seen_share(codes: np.ndarray, first: int) -> float:
    """Of the rows after the `first` ones, how many are of an entity among those."""
    return float(np.isin(codes[first:], codes[:first]).mean())


def _conviction(entities: Entities) -> tuple[int, float]:
    return len(entities.signs), entities.agreement


# Entities


def _entities_in(values: pd.Series) -> Entities:
    """Those of a column that the user names: its values or, if all differ, a part of them."""
    whole = Entities(str(values.name), _codes(values))
    return next(_repeated_parts(values), whole) if whole.codes.max() + 1 == len(values) else whole


def _entity_candidates(dataset: Dataset) -> Iterator[Entities]:
    for column in dataset.schema.columns:
        values = dataset.table[column.name]
        fractional = values.dtype.kind == "f" and (values[:SAMPLED_ROWS] % 1 > 0).any()
        if fractional or column.kind in ("boolean", "date", "constant") or column.reason == WEIGHT:
            continue
        codes = _codes(values)
        # Keeping a column that is no input together costs nothing, however few its repeats.
        if _repeats(codes[: dataset.own], 0.5 if column.used else 0.05):
            yield Entities(column.name, codes)
        elif column.kind == "identifier":
            yield from _repeated_parts(values)


def _repeated_parts(values: pd.Series) -> Iterator[Entities]:
    """All but the last part of an identifier such as 309_1, its first part, or its last."""
    if values.dtype.kind in "biufM":
        return
    texts = values.astype("str")
    for pattern in _PARTS:
        if texts[:SAMPLED_ROWS].str.extract(pattern, expand=False).notna().mean() > 0.9:
            codes = _codes(texts.str.replace(f"^.*?{pattern.lstrip('^')}.*$", r"\1", regex=True))
            if _repeats(codes, 0.5):
                yield Entities(str(values.name), codes, part=True)


def _codes(values: pd.Series) -> np.ndarray:
    codes = pd.factorize(values)[0]
    codes[codes < 0] = codes.max() + 1 + np.arange(np.sum(codes < 0))
    return codes


def _repeats(codes: np.ndarray, share: float) -> bool:
    """Whether that `share` of rows repeat a value, with no value so common as to be a category."""
    sizes = np.bincount(codes)
    count = np.count_nonzero(sizes)
    common = sizes.max() > len(codes) * max(0.1, 3 / count)
    repeated = sizes[sizes > 1].sum() >= share * len(codes)
    return bool(count >= FEWEST_ENTITIES and repeated and not common)


def _with_signs(entities: Entities, dataset: Dataset) -> Entities:
    """With the signs that these are entities; none where they cannot be, or it would not matter."""
    codes, name = entities.codes[: dataset.own], name_words(entities.column)
    values, sizes = dataset.table[entities.column], np.bincount(codes)
    column = next(column for column in dataset.schema.columns if column.name == entities.column)
    sizes = sizes[sizes > 0]
    together = np.sum(codes[1:] == codes[:-1]) >= 0.8 * (len(codes) - len(sizes))
    if column.kind == "number":
        coded = values.min() in (0, 1) and values.max() <= 1.5 * len(sizes)
    else:
        coded = all(_CODE.fullmatch(str(value)) for value in values[:50].dropna())
    coded |= bool(_ID_NAME.fullmatch(name)) or column.kind == "identifier"
    if not entities.people and not coded and column.kind == "number" and not together:
        return entities

    rows = _whole_entities(codes)
    groups = pd.factorize(codes[rows])[0]
    agreement, count = Agreement.of(dataset, rows).within(groups), groups.max() + 1
    chance = np.sqrt(2 * count / len(rows) / max(len(rows) - count, 1))
    if not entities.people and agreement < max(0.05, 3 * chance):
        return entities
    others = dataset.inputs.drop(columns=entities.column, errors="ignore").iloc[rows]
    telling = [
        *["is named like a person's id"] * 2 * entities.people,
        *["has its rows side by side"] * bool(together),
        *["is a repeated identifier"] * 2 * (column.kind == "identifier" and not entities.part),
        *_fingerprint(others, groups),
    ]
    signs = [
        *telling,
        *["looks like an id"] * bool(coded),
        *["has about as many rows for each"] * bool(sizes.std() < 0.35 * sizes.mean()),
        *["nearly fixes the target"] * bool(agreement > 0.8),
    ]
    doubts = 2 * bool(_CATEGORY_NAME.fullmatch(name)) + (len(sizes) < 20 and not entities.people)
    convinced = telling and len(signs) - doubts >= ENOUGH_SIGNS
    return entities._replace(agreement=agreement, signs=tuple(signs if convinced else ()))


def _whole_entities(codes: np.ndarray) -> np.ndarray:
    """A sample of the rows of a sample of those entities that have several."""
    rng = np.random.default_rng(0)
    chosen = rng.permutation(np.flatnonzero(np.bincount(codes) > 1))[:SAMPLED_ENTITIES]
    return rng.permutation(np.flatnonzero(np.isin(codes, chosen)))[:SAMPLED_ROWS]


def _fingerprint(others: pd.DataFrame, groups: np.ndarray) -> list[str]:
    """Whether the other inputs tell the entities apart, so that a model can learn them by heart."""
    from scipy.spatial import KDTree

    others = others.iloc[:, :MOST_COLUMNS]
    measured = others.select_dtypes("float").loc[:, lambda numbers: (numbers % 1 > 0).any()]
    if measured.shape[1] >= 3:
        points = _points(measured)
        nearest = KDTree(points).query(points[:PROBES], 2)[1]
        if np.mean(groups[nearest[:, 0]] == groups[nearest[:, 1]]) > 0.4 + 1 / (groups.max() + 1):
            return ["shows in the other measurements"] * 2
    first = np.unique(groups, return_index=True)[1][groups]
    each = (pd.factorize(values)[0] for _, values in others.items())
    fixed = sum(np.mean(c == c[first]) > 0.98 and np.mean(c[1:] == c[:-1]) < 0.7 for c in each)
    return ["fixes other columns"] * bool(fixed >= 2)


# Time


def _timelines(dataset: Dataset) -> Iterator[Timeline]:
    """Dates first; then a year with its month, and numbers that are named like a time."""
    table = dataset.table
    named = {name_words(column.name): column.name for column in dataset.schema.columns}
    named = {words: name for words, name in named.items() if not _NOT_A_TIMELINE.search(words)}
    found = [(name, table[name]) for name in named.values() if table[name].dtype.kind == "M"]
    numbers = {words: name for words, name in named.items() if table[name].dtype.kind in "iuf"}
    if {"year", "month"} <= numbers.keys():
        parts = {p: table[numbers[p]] if p in numbers else 1 for p in ("year", "month", "day")}
        found.append((numbers["year"], pd.to_datetime(pd.DataFrame(parts), errors="coerce")))
    found += [(name, table[name]) for words, name in numbers.items() if _TIME_NAME.fullmatch(words)]
    for name, values in found:
        if values.isna().mean() <= 0.05 and values[: dataset.own].nunique() >= FEWEST_TIMES:
            yield Timeline(name, values.fillna(values.min()).to_numpy())


def _test_is_later(times: np.ndarray, own: int) -> bool:
    nearly_last = np.quantile(times[:own], 0.95, method="lower")
    return bool(np.mean(times[own:] > nearly_last) > 0.9)


def _with_time_signs(timeline: Timeline, dataset: Dataset, entities: Entities | None) -> Timeline:
    """With the signs that it is the time of each row, and not just a fact about it."""
    times, name = timeline.times, name_words(timeline.column)
    dated = times.dtype.kind == "M"
    stamps = times.astype("datetime64[s]").astype(float) if dated else times.astype(float)
    steps = np.sign(np.diff(stamps))
    distinct, counts = np.unique(stamps, return_counts=True)
    gaps = np.diff(distinct)
    ordered = abs(steps.sum()) >= 0.9 * np.abs(steps).sum() and np.abs(steps).sum() < 3 * len(gaps)
    even = counts.var() < 0.3 * counts.mean() or counts.std() < 0.1 * counts.mean()
    regular = even and np.mean(gaps <= 1.15 * np.median(gaps)) > 0.75
    if entities and pd.Series(stamps).groupby(entities.codes).nunique().max() == 1 and not ordered:
        return timeline  # each entity has one, as with a date of joining
    if not dated:  # a number must show more, since an hour of the day is regular too
        epoch = 1e9 < distinct[0] < distinct[-1] - 1e5 < 3e12 or 190000 < distinct[0] < 21e6
        years = 1900 < distinct[0] < distinct[-1] < 2100
        if not (epoch or (ordered and (regular or years)) or (entities and regular)):
            return timeline
    signs = [
        *["the file is in its order"] * bool(ordered),
        *["it is evenly spaced"] * bool(regular),
        *["it is named like the time of a row"] * bool(_TIME_NAME.fullmatch(name)),
        *["the target wanders with it"] * _wanders(stamps, dataset),
    ]
    return timeline._replace(signs=tuple(signs))


def _class_by_class(timeline: Timeline, dataset: Dataset) -> bool:
    """Whether the classes came one after another, so that the latest rows could score only one."""
    times, y = timeline.times, dataset.y
    latest = times >= np.quantile(times, 0.8, method="lower")
    return (
        bool(dataset.schema.labels) and not np.ptp(y[latest]) and np.mean(y != y[latest][0]) > 0.2
    )


def _wanders(stamps: np.ndarray, dataset: Dataset) -> bool:
    """Whether rows close in time agree more than a smooth effect, such as age's, would explain."""
    rows = np.random.default_rng(0).permutation(len(stamps))[: 20 * SAMPLED_ROWS]
    rows = rows[np.argsort(stamps[rows], kind="stable")]
    target, bands = Agreement.of(dataset, rows), np.arange(len(rows)) / len(rows)
    coarse = target.within((8 * bands).astype(int))
    fine = target.within(((count := min(len(rows) // 5, 200)) * bands).astype(int))
    return bool(fine - coarse > 0.1 * coarse + 0.02 + 4 * np.sqrt(2 * count) / len(rows))


# Copies


def row_keys(dataset: Dataset) -> np.ndarray:
    """[rows] numbers from 0 that are equal where the model's inputs are equal."""
    return pd.factorize(pd.util.hash_pandas_object(dataset.inputs, index=False))[0]


def natural_repeats(keys: np.ndarray) -> np.ndarray:
    """[rows] True where a row repeats because that answer is common, not because it was copied."""
    counts = np.bincount(keys)
    if len(counts) * NATURAL_COUNT <= len(keys):  # only a few distinct rows
        return np.ones(len(keys), bool)
    return counts[keys] > max(NATURAL_COUNT, NATURAL_SHARE * len(keys))


def near_copies(dataset: Dataset, keys: np.ndarray) -> np.ndarray | None:
    """Keys that are also equal for near-copies, if there are enough of those to flatter a score.

    A near-copy is far closer to its row than the row's other neighbours are, and shares its
    target far more often than they do.
    """
    from scipy.sparse import coo_array, csgraph
    from scipy.spatial import KDTree

    firsts = np.unique(keys, return_index=True)[1]
    own = np.sum(firsts < dataset.own)
    if dataset.schema.image or own <= 2 * NEIGHBOURS:
        return None
    points = _points(dataset.inputs.iloc[:, :MOST_COLUMNS])[firsts]
    tree = KDTree(points[:own], balanced_tree=False, compact_nodes=False)
    if not (radius := _copy_radius(tree, Agreement.of(dataset, firsts[:own]))):
        return None
    tree = tree if own == len(points) else KDTree(points)
    links = tree.query(points, 6, distance_upper_bound=radius, workers=-1)[1]
    starts, ends = np.nonzero(links < len(points))[0], links[links < len(points)]
    graph = coo_array((np.ones(len(starts)), (starts, ends)), shape=(len(points),) * 2)
    clusters = csgraph.connected_components(graph, directed=False)[1]
    crowded = np.bincount(clusters)[clusters] > 2 * NEIGHBOURS  # a dense region, and not copies
    return pd.factorize(np.where(crowded, -1 - np.arange(len(points)), clusters))[0][keys]


def _copy_radius(tree: Any, target: Agreement) -> float:
    """How far apart near-copies lie, or 0: either some are all but equal, or most rows clump."""
    probes = np.random.default_rng(0).permutation(tree.n)[:PROBES]
    distances, found = tree.query(tree.data[probes], list(range(2, NEIGHBOURS + 2)))
    distances += 1e-9
    nearest, middle, far = distances[:, [0, NEIGHBOURS // 2 - 1, -1]].T
    dimensions = np.log(2) / np.log(far / middle).mean().clip(0.01)  # in which the rows really vary
    tight = nearest < far * min(0.01, (0.01 / NEIGHBOURS) ** (1 / dimensions))
    clumped = (distances[:, 1:] / distances[:, :-1]).max(axis=1) > 1.8
    for close, share, lead in ((tight, 0.1, 0), (clumped, 0.6, 0.6)):
        copies, others = (1 - target.between(probes[close], found[close, i]) for i in (0, -1))
        if close.mean() >= share and copies < min(0.2 * others, others - lead):
            return max(1.5 * np.quantile(nearest[close], 0.9), 0.02 * np.median(far))
    return 0


def _points(rows: pd.DataFrame) -> np.ndarray:
    """[rows, few] a random projection of the numbers' ranks, and of a vector for each level."""
    rng, points = np.random.default_rng(0), np.zeros((DIMENSIONS, len(rows)), np.float32)
    axes = np.linalg.qr(rng.standard_normal((max(rows.shape[1], DIMENSIONS), DIMENSIONS)))[0]
    for (_, values), axis in zip(rows.items(), axes.astype(np.float32), strict=False):
        if values.dtype.kind in "iufM" and values.notna().any():
            numbers = values.to_numpy().astype(float)
            numbers[values.isna()] = numbers[values.notna()].min()
            knots = np.unique(np.quantile(numbers[:: 1 + len(rows) // SAMPLED_ROWS], _QUANTILES))
            ranks = np.interp(numbers, knots, np.linspace(0, 1, len(knots))).astype(np.float32)
            points += axis[:, None] * ranks
        else:
            codes, levels = pd.factorize(values, use_na_sentinel=False)
            vectors = rng.standard_normal((DIMENSIONS, len(levels)), np.float32)
            points += (0.1 * np.linalg.norm(axis) * vectors)[:, codes]
    return points.T
