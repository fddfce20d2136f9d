"""Repeated entities: a column, or a part of an identifier, that says whom a row is about."""

import re
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
import pandas as pd

from foldwise.data.infer import name_words
from foldwise.data.schema import Column, Dataset
from foldwise.dependence.measures import (
    MOST_COLUMNS,
    PROBES,
    SAMPLED_ROWS,
    Agreement,
    blank_error,
    codes_of,
    discrete_columns,
    is_period,
    points_of,
)

FEWEST_ENTITIES = 5
ENOUGH_SIGNS = 3
SAMPLED_ENTITIES = 400
_ID = r"(id|uuid|guid|no|nr|num|number|nummer|key|code)"
_PERSON = re.compile(
    r"(?!.*\b(of|as|per|by|age|n|num|is|has)\b.)(.* )?(patient(en)?|paciente?|subject|subj|proband|"
    r"participant|person|user|usuario|customer|cust|cliente?|kunden?|member|student|employee|worker|"
    rf"respondent|speaker|author|player|athlete|driver|donor|e ?mail|mrn)( ?({_ID}|name))?"
)
_ID_NAME = re.compile(rf"(.* )?({_ID}|serial|session|device|unit|batch|animal)|id .*|\w+nummer")
# What is often measured again and again. Alone it is a category.
_SITES = "city|stadt|region|country|state|county|district|neighbou?rhood|airport|product|item|sku"
SITE_NAME = re.compile(rf"(.* )?({_SITES}|store|shop|outlet|branch|station)( {_ID})?")
_CATEGORY_NAME = re.compile(
    rf"(.* )?({_SITES}|zip|zipcode|plz|postal|postcode|category|type|class|brand|make|model|dept|"
    rf"department|diagnosis|occupation|grade|level|age|year|month|week|weekday|day)( {_ID})?"
)
_CODE = re.compile(r"\S{0,12}\d\S*")
# In an identifier: all but its last part, or its last two; its first part; its last; S01 in S01T03.
_PARTS = [
    pattern.replace("_", "-_./:# ")
    for pattern in (
        *(r"^(.+)[_][^_]+$", r"^(.+)[_][^_]+[_][^_]+$", r"^([^_]+)[_].*$", r"^.*[_]([^_]+)$"),
        r"^(\D+\d+)\D+\d+$",
    )
]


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


def entities_in(dataset: Dataset, name: str) -> Entities:
    """Those of a column that the user names: its values or, if few repeat, a part of them."""
    values = dataset.table[name]
    if values.hasnans:
        raise blank_error(dataset, "split.group", name)
    whole = Entities(name, codes_of(values))
    return next(_repeated_parts(values), whole) if whole.codes.max() > 0.95 * len(values) else whole


def entity_candidates(dataset: Dataset) -> Iterator[Entities]:
    """All that repeat enough. Only those that convince have signs."""
    for column, values in discrete_columns(dataset):
        whole = Entities(column.name, codes_of(values))
        # Keeping a column that is no input together costs nothing, however few its repeats.
        share = 0.5 if column.used and not whole.people else 0.05
        if values.count() > len(values) / 2 and _repeats(whole.codes[: dataset.own], share):
            yield _with_signs(whole, column, dataset)
        elif column.kind == "identifier":
            yield from (_with_signs(part, column, dataset) for part in _repeated_parts(values))


def _repeated_parts(values: pd.Series) -> Iterator[Entities]:
    return (Entities(str(values.name), codes, part=True) for _, codes in part_patterns(values))


def part_patterns(values: pd.Series) -> Iterator[tuple[str, np.ndarray]]:
    """Each pattern whose first group repeats as an entity's name would, with that part's codes."""
    if values.dtype.kind in "biufM":
        return
    texts = values.astype("str")
    for pattern in _PARTS:
        if texts[:SAMPLED_ROWS].str.fullmatch(pattern).mean() > 0.9:
            codes = codes_of(texts.str.replace(pattern, r"\1", regex=True))
            if _repeats(codes, 0.5):
                yield pattern, codes


def _repeats(codes: np.ndarray, share: float) -> bool:
    """Whether that `share` of rows repeat a value, and no one value has most of them."""
    sizes = np.bincount(codes)
    repeated, varied = sizes[sizes > 1].sum() >= share * len(codes), sizes.max() < 0.6 * len(codes)
    return bool(np.sum(sizes > 1) >= FEWEST_ENTITIES and repeated and varied)


def _with_signs(entities: Entities, column: Column, dataset: Dataset) -> Entities:
    """With the signs that these are entities; none where they cannot be, or it would not matter."""
    codes, name = entities.codes[: dataset.own], name_words(entities.column)
    values = dataset.table[entities.column]
    sizes = np.bincount(codes[values.notna().to_numpy()[: dataset.own]])
    sizes, number = sizes[sizes > 0], column.kind == "number"
    together = np.sum(codes[1:] == codes[:-1]) >= 0.8 * (sizes.sum() - len(sizes))
    named = bool(_ID_NAME.fullmatch(name)) or column.kind == "identifier"
    texts = [str(value) for value in values[:50].dropna()]
    coded = _are_serials(values, len(sizes)) if number else all(map(_CODE.fullmatch, texts))
    wide = len(dataset.schema.columns) > MOST_COLUMNS  # pixels and counts are numbered from 0 too
    person = entities.people and (named or coded or together or len(sizes) >= 20)
    if (number or wide) and not (person or named or together or (coded and not wide)):
        return entities

    rows = _whole_entities(codes)
    groups, target = pd.factorize(codes[rows])[0], Agreement.of(dataset, rows)
    agreement, count = target.within(groups), groups.max() + 1
    chance = np.sqrt(2 * count / len(rows) / max(len(rows) - count, 1))
    if not person and agreement < max(0.05, 3 * chance):
        return entities
    others = dataset.inputs.drop(columns=entities.column, errors="ignore").iloc[rows]
    telling = [
        *["is named like a person's id"] * 2 * bool(person),
        *["has its rows side by side"] * bool(together),
        *["is a repeated identifier"] * 2 * (column.kind == "identifier" and not entities.part),
        *_fingerprint(others, groups),
    ]
    many = len(sizes) >= 50 and sizes.mean() <= 30
    signs = [
        *telling,
        *["looks like an id"] * bool(named or coded),
        *["has as many rows for each"] * bool(sizes.var() < 0.5 * sizes.mean()),
        *["largely fixes the target"] * bool(agreement > 0.5),
        *["has many values with few rows"] * bool(many and (person or agreement > 0.5)),
    ]
    # Neighbouring values of a quantity agree too, and those of an id do not.
    quarters = values.iloc[rows].rank(pct=True).mul(4).fillna(0).to_numpy(int) if number else None
    smooth = quarters is not None and target.within(quarters) > 0.15 + agreement * 8 / count
    doubts = [
        *[_CATEGORY_NAME.fullmatch(name) or is_period(values)] * 2,
        *[not person and not named and smooth] * 2,
        *[not person and np.mean([text.count(" ") for text in texts] or [0]) >= 2] * 2,
        not person and len(sizes) < 20,
        not person and sizes.max() > max(0.1, 3 / len(sizes)) * len(codes),
    ]
    convinced = telling and len(signs) - sum(map(bool, doubts)) >= ENOUGH_SIGNS
    return entities._replace(agreement=agreement, signs=tuple(signs if convinced else ()))


def _are_serials(numbers: pd.Series, distinct: int) -> bool:
    """Counted from the start, or long and far apart."""
    least, most = numbers.min(), numbers.max()
    return (
        most <= 1.5 * distinct if least in (0, 1) else least > 9999 and most - least > 20 * distinct
    )


def _whole_entities(codes: np.ndarray) -> np.ndarray:
    """A sample of the rows of a sample of those entities that have several."""
    rng = np.random.default_rng(0)
    chosen = rng.permutation(np.flatnonzero(np.bincount(codes) > 1))[:SAMPLED_ENTITIES]
    return rng.permutation(np.flatnonzero(np.isin(codes, chosen)))[:SAMPLED_ROWS]


def _fingerprint(others: pd.DataFrame, groups: np.ndarray) -> list[str]:
    """Whether the other inputs tell the entities apart, so that a model can learn them by heart."""
    from scipy.spatial import KDTree

    others, first = others.iloc[:, :MOST_COLUMNS], np.unique(groups, return_index=True)[1][groups]
    each = {name: pd.factorize(values)[0] for name, values in others.items()}
    fixed = [name for name, codes in each.items() if np.mean(codes == codes[first]) > 0.98]
    measured = others.drop(columns=fixed).select_dtypes("float")
    measured = measured.loc[:, (measured % 1 > 0).any()]
    if measured.shape[1] >= 3:
        points = points_of(measured)
        nearest = KDTree(points).query(points[:PROBES], 2)[1]
        if np.mean(groups[nearest[:, 0]] == groups[nearest[:, 1]]) > 0.4 + 1 / (groups.max() + 1):
            return ["shows in the other measurements"] * 2
    alike = np.prod([np.mean(each[name][1:] == each[name][:-1]) for name in fixed])  # by chance
    return ["fixes other columns"] * bool(alike < (0.5 if len(fixed) > 1 else 0.06))
