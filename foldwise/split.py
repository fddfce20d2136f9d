"""The test set and the folds. They stand to the training rows as the rows that come next will."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, NamedTuple, Self

import numpy as np
import pandas as pd

from foldwise.bootstrap import LEAST_GROUPS
from foldwise.data.conform import as_categories
from foldwise.data.schema import Dataset
from foldwise.dependence.copies import natural_repeats, near_copies, row_keys
from foldwise.dependence.question import Dependence, dependence_of
from foldwise.display import cell, shown
from foldwise.errors import UserError, counted, quoted
from foldwise.params import SplitParams
from foldwise.rows import Rows
from foldwise.storage import Record

TEST = -1
LEFT_OUT = -2  # its weight is 0, or it would be a training row but its target is wild
FIRST_FOLD = 0.5  # of the training rows: under a time split, the earliest are only trained on
BLOCKS = 8  # of time, in the test rows and in the folds: enough to resample, and as long as can be
WHOLE_MEMBERS = 3  # that learn from every training row, under a time split
FEW_ROWS = 2500  # with fewer, members miss the rows of their fold most, and more folds cost little
FEW_GROUPS = 100  # with fewer, a fifth of them is too few to score on, and too many to do without


class Design(Record):
    """How the rows were split, and so which question the scores answer."""

    question: str
    notes: tuple[str, ...] = ()
    entity: str | None = None  # the column that names who or what a row is about
    group: str | None = None  # the same column, if the new rows are other entities
    time: str | None = None  # the column by which the new rows are later
    few_groups: bool = False

    def applied(self, dataset: Dataset) -> Dataset:
        """An entity's id is no input if it will be new, and is a category if it will not."""
        schema, table = dataset.schema, dataset.table
        kinds = {column.name: column.kind for column in schema.inputs}
        if self.group in kinds and self.group != self.time and len(kinds) > 1:
            schema = schema.with_column(self.group, kind="identifier", reason="split.group")
        elif self.entity and kinds.get(self.entity) == "number":
            table = table.assign(**{self.entity: as_categories(table[self.entity], {})})
            schema = schema.with_column(self.entity, kind="category")
        return replace(dataset, schema=schema, table=table)


@dataclass(frozen=True)
class Split:
    rows: Rows  # all of the table's. A fold is from 0, TEST or LEFT_OUT.
    design: Design

    @property
    def training(self) -> Rows:
        return self.rows[self.rows.folds >= 0]

    @property
    def test(self) -> Rows:
        return self.rows[self.rows.folds == TEST]

    @property
    def notes(self) -> tuple[str, ...]:
        return self.design.question, *self.design.notes

    def write(self, folder: Path) -> None:
        self.design.write(folder / "design.json")
        self.rows.write(folder / "places.npz")

    @classmethod
    def read(cls, folder: Path) -> Self:
        return cls(Rows.read(folder / "places.npz"), Design.read(folder / "design.json"))


class Member(NamedTuple):
    """The row numbers of one member of an ensemble. Learners know the folds only by these."""

    training: np.ndarray
    validation: np.ndarray


def members_of(rows: Rows, trainable: np.ndarray, originals: int) -> list[Member]:
    """Each is validated on its own fold's rows among the first `originals`; a lone one, on none.

    Under a time split those learn from the earlier folds alone, and only guide the choices. The
    members that are delivered train beside them, on every row. One of these comes first, so that
    `model.ensemble: false` can take it with the latest fold's.
    """
    folds, numbers = rows.folds, np.arange(len(rows), dtype=np.int32)
    count, whole = int(folds.max()) + 1, Member(numbers[trainable], numbers[:0])

    def member(fold: int, learned: np.ndarray) -> Member:
        return Member(
            numbers[trainable & learned], numbers[(folds == fold) & (numbers < originals)]
        )

    if count == 1:
        return [whole]
    if rows.times is None:
        return [member(fold, folds != fold) for fold in range(count)]
    forward = [member(fold, folds < fold) for fold in range(count - 1, 0, -1)]
    return [whole, *forward, *[whole] * (WHOLE_MEMBERS - 1)]


def split_rows(dataset: Dataset, params: SplitParams, with_test: bool = True) -> Split:
    """What `auto` finds is used if the rows allow it. Else the question says what they lack."""
    found = dependence_of(dataset, params)
    try:
        return _split(dataset, found, params, with_test)
    except UserError as error:
        named = params.model_copy(update={key: None for key, value in params if value == "auto"})
        if (fallback := dependence_of(dataset, named)).asks == found.asks:
            raise
        split = _split(dataset, fallback, params, with_test)
        lacking = str(error).partition(". ")[0].removeprefix("The split ")
        question = (
            f"{found.finding}, but splitting by that {lacking}. So the scores are only for "
            f"{fallback.new_rows}."
        )
        return replace(split, design=split.design.model_copy(update={"question": question}))


def refolded(dataset: Dataset, split: Split, params: SplitParams) -> Split:
    """With the test rows among the training rows."""
    rows, rng = split.rows, np.random.default_rng(params.seed)
    folds = np.full(len(rows), LEFT_OUT, np.int8)
    used = _learnable(dataset, rows.weights_or_ones > 0)
    folds[used] = _folds(rows[used], dataset, params.folds, rng)
    return replace(split, rows=replace(rows, folds=folds))


def _split(dataset: Dataset, found: Dependence, params: SplitParams, with_test: bool) -> Split:
    """A table with fewer independent rows than folds gets fewer folds."""
    rng, task, y = np.random.default_rng(params.seed), dataset.schema.task, dataset.y
    groups, notes = _tied_rows(dataset, found)
    times = found.timeline.times if found.timeline and found.later else None
    if times is not None and found.new_entities:  # a group goes where its last row goes
        times = pd.Series(times).groupby(groups).transform("max").to_numpy()
    weights, folds = dataset.weights, np.full(len(y), LEFT_OUT, np.int8)
    if weights is not None:
        weights = weights / weights[: dataset.own].mean(where=weights[: dataset.own] > 0)
    rows = Rows(np.arange(len(y)), y, folds, groups, weights, times)
    counts = rows.weights_or_ones > 0

    if dataset.source.test_rows or not with_test:
        test, how = rows.positions >= dataset.own, "as given"
    elif times is not None:
        start = _cuts(times[counts], np.array([1 - params.test_share]))[0]
        test, how = times >= start, f"from {cell(pd.Series([start])[0])} on"
    else:
        shares = np.array([1 - params.test_share, params.test_share])
        test, how = _assign(groups, task.strata(y), shares, rng) == 1, "stratified"
        if not test.any():  # each stratum has too few groups to spare one
            test, how = _assign(groups, np.zeros(len(y), int), shares, rng) == 1, "at random"
    test &= counts
    training = _learnable(dataset, counts & ~test)
    if with_test:
        notes += _checked(rows[training], rows[test], task.labels)
    folds[test], folds[training] = TEST, _folds(rows[training], dataset, params.folds, rng)

    notes = [*_accounts(rows, dataset, how), *notes]
    if times is not None:
        rows = replace(rows, groups=_blocks(rows, notes))
    entities, timeline = found.entities, found.timeline
    design = Design(
        question=found.question(bool(dataset.source.test_rows)),
        notes=notes,
        entity=entities.column if entities and not entities.part else None,
        group=entities.column if entities and found.new_entities else None,
        time=timeline.column if timeline and found.later else None,
        few_groups=found.asks == (True, False) and len(pd.unique(groups)) < FEW_GROUPS,
    )
    return Split(rows, design)


def _accounts(rows: Rows, dataset: Dataset, how: str) -> Iterator[str]:
    """Where the rows went. `how` is how the test rows were chosen."""
    folds, counts = rows.folds, rows.weights_or_ones > 0
    where = f"in {folds.max() + 1} folds" if folds.max() else "with no validation"
    if rows.times is not None and folds.max():
        where = f"with {counted(folds.max(), 'fold')} looking ahead"
    training, test = np.sum(folds >= 0), int(np.sum(folds == TEST))
    yield f"{training:,} training rows {where}; {counted(test, 'test row')}, {how}."
    if not counts.all():
        yield f"Left out: {counted(len(rows) - counts.sum(), 'row')} of weight 0."
    if len(wild := dataset.lines[counts & (folds == LEFT_OUT)].tolist()):
        yield f"Left out of training: {counted(len(wild), 'wild target')} (line {shown(wild)})."


def _learnable(dataset: Dataset, rows: np.ndarray) -> np.ndarray:
    """Those of `rows` [rows] whose target is not wild among them."""
    kept = rows.copy()
    kept[dataset.wild(np.flatnonzero(rows))] = False
    return kept


def _checked(training: Rows, test: Rows, labels: tuple[str, ...]) -> list[str]:
    """Refuses a split that cannot be learned from. Gives a note on what it lacks."""
    independent, seen = len(np.unique(training.groups)), set(np.unique(training.y).tolist())
    if independent < 2 or not len(test):
        raise UserError(
            f"The split leaves {independent} independent rows or groups to train on, and "
            f"{len(test)} test rows. Add data, or change split.test_share. If split.group and "
            "split.time both name a column, the groups must end at different times."
        )
    absent = [label for c, label in enumerate(labels) if c not in seen]
    if absent and len(seen) < 2:
        raise UserError(
            f"The split leaves no training row of class {quoted(absent)}. Add rows of it, "
            "or change split.seed, split.group or split.time."
        )
    note = f"No training row is of class {quoted(absent)}, so its test rows will be missed."
    return [note] if absent else []


def _folds(rows: Rows, dataset: Dataset, count: Any, rng: Any) -> np.ndarray:
    """[rows] numbered from 0. Under a time split there is one more, and they are in order."""
    if count == "auto":
        count = 10 if len(rows) < FEW_ROWS and rows.times is None else 5
    if rows.times is not None and count > 1:
        assigned = _between_cuts(rows.times, np.linspace(FIRST_FOLD, 1, count + 1)[:-1])
    else:
        count = min(count, len(np.unique(rows.groups)))
        strata = dataset.schema.task.strata(rows.y)
        assigned = _assign(rows.groups, strata, np.full(count, 1 / count), rng)
    return np.unique(assigned, return_inverse=True)[1]


def periods(times: np.ndarray, count: int) -> np.ndarray:
    """[rows] which of `count` stretches of time, of about equally many rows, each is in."""
    return _between_cuts(times, np.arange(1, count) / count)


def _between_cuts(times: np.ndarray, shares: np.ndarray) -> np.ndarray:
    """[rows] how many cuts lie before each row. About `shares` of the rows lie before each cut."""
    return np.searchsorted(_cuts(times, shares), times, side="right")


def _cuts(times: np.ndarray, shares: np.ndarray) -> np.ndarray:
    """Equal times stay together, and the earliest is before every cut if there is a later one."""
    distinct, sizes = np.unique(times, return_counts=True)
    middles = (sizes.cumsum() - sizes / 2) / len(times)
    return distinct[np.searchsorted(middles, shares).clip(1, len(distinct) - 1)]


def _blocks(rows: Rows, notes: list[str]) -> np.ndarray:
    """Groups that are stretches of time, since rows close in time share their luck."""
    assert rows.times is not None
    groups = rows.groups.astype(np.int64) + 2 * BLOCKS
    for first, part in ((0, rows.folds == TEST), (BLOCKS, rows.folds > 0)):
        if len(np.unique(rows.times[part])) >= LEAST_GROUPS:
            groups[part] = first + periods(rows.times[part], BLOCKS)
        elif part.any() and not first:
            notes.append("The test rows have too few times for intervals to cover a period's luck.")
    return groups


def _tied_rows(dataset: Dataset, found: Dependence) -> tuple[np.ndarray, list[str]]:
    """Group numbers that tie together the rows that must not be on both sides of a split."""
    alone, own = np.arange(len(dataset.y)), dataset.own
    entities = found.entities.codes if found.entities and found.new_entities else None
    if found.later:  # a row's earlier copies will be known when it comes
        return alone if entities is None else entities, []
    keys = row_keys(dataset)
    natural, notes, kind = natural_repeats(keys), [], "copies"
    if not found.entities and (near := near_copies(dataset, keys)) is not None:
        keys, kind = near, "copies or near-copies"
    groups = pd.factorize(np.where(natural, -1 - alone, keys))[0]
    copies = own - len(np.unique(groups[:own]))
    repeats = np.bincount(groups[:own])[groups[:own]] > 1
    if dataset.source.test_rows and np.isin(groups[own:], groups[:own]).mean() > repeats.mean() / 2:
        groups = alone
        notes += ["The test rows repeat training rows, so the folds do too."] * bool(copies)
    elif copies:
        many = f"{copies:,} rows are {kind} of another row, and stay with it."
        notes.append(many if copies > 1 else "1 row is a copy of another, and stays with it.")
    if entities is not None and entities.max() + 1 == len(entities):
        notes.append("No two rows share a value of split.group. Is it the right column?")
    if natural.any():
        notes.append(f"{natural.sum():,} rows are natural repeats of common values: split by row.")
    return groups if entities is None else _join(groups, entities), notes


def _join(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """The groups that arise when rows are tied by either numbering."""
    from scipy.sparse import coo_array, csgraph  # slow to import, and rarely needed

    size = first.max() + second.max() + 2
    links = coo_array((np.ones(len(first)), (first, first.max() + 1 + second)), shape=(size, size))
    return csgraph.connected_components(links, directed=False)[1][first]


def _assign(groups: np.ndarray, strata: np.ndarray, shares: np.ndarray, rng: Any) -> np.ndarray:
    """[rows] a part for each row: groups stay whole, and each stratum is cut by `shares`.

    Groups of several rows go first, largest first, each to the part that lacks most of what it
    holds, or among equals to the emptiest. Single rows then fill each part up to its share.
    """
    _, groups, sizes = np.unique(groups, return_inverse=True, return_counts=True)
    totals = np.maximum(np.bincount(strata), 1)
    lacking = shares[:, None] * totals  # [parts, strata]
    parts = np.empty(len(groups), np.int8)

    by_group, ends = np.argsort(groups, kind="stable"), np.cumsum(sizes)
    several = rng.permutation(np.flatnonzero(sizes > 1))
    for group in several[np.argsort(-sizes[several], kind="stable")]:
        rows = by_group[ends[group] - sizes[group] : ends[group]]
        held = np.bincount(strata[rows], minlength=len(totals))
        need = lacking @ (held / totals) / shares
        parts[rows] = part = np.lexsort((lacking.sum(axis=1), need))[-1]
        lacking[part] -= held

    singles = rng.permutation(np.flatnonzero(sizes[groups] == 1))
    single_strata = strata[singles]
    for stratum in np.unique(single_strata):
        rows = singles[single_strata == stratum]
        room = np.maximum(lacking[:, stratum], 0)
        counts = np.floor(room / room.sum() * len(rows)).astype(int)
        emptiest = np.argsort((counts - lacking[:, : stratum + 1].sum(axis=1)), kind="stable")
        counts[emptiest[: len(rows) - counts.sum()]] += 1
        parts[rows] = np.repeat(np.arange(len(shares)), counts)
        lacking[:, stratum] -= counts
    return parts
