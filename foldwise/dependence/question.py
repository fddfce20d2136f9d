"""Which rows come next: other entities, later ones, both, or more of the same."""

from typing import NamedTuple

import numpy as np

from foldwise.data.infer import name_words
from foldwise.data.schema import Dataset
from foldwise.dependence.entities import SITE_NAME, Entities, entities_in, entity_candidates
from foldwise.dependence.timelines import (
    IN_ORDER,
    PANEL,
    WANDERS,
    Timeline,
    class_by_class,
    is_test_later,
    named_timeline,
    on_calendar,
    panel_key,
    timelines_of,
    with_time_signs,
)
from foldwise.errors import require_column
from foldwise.params import SplitParams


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
        if timeline:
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
            return f"{self.finding}; the test rows are given, and the folds score {self.new_rows}."
        if entities and self.new_entities:
            other = "for more rows of the same ones, set split.group to null"
        elif entities and (self.later or not timeline):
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
    for key, name in (("split.group", group), ("split.time", time)):
        if name:
            require_column(name, dataset.table.columns, key)
    if group:
        found = found._replace(entities=entities_in(dataset, group))
    if time:
        found = found._replace(timeline=named_timeline(dataset, time))
        if not group and found.entities and found.entities.column == time:
            found = found._replace(entities=None)
    if group or time:
        return found._replace(new_entities=bool(group), later=bool(time))
    instead = found.new_entities and not params.group and found.timeline and found.timeline.signs
    later = params.time and (found.later or instead)
    return found._replace(new_entities=bool(found.new_entities and params.group), later=bool(later))


def _find(dataset: Dataset) -> Dependence:
    if dataset.schema.image:
        return Dependence()
    own, timelines = dataset.own, list(timelines_of(dataset))
    judged = list(entity_candidates(dataset))
    likely = [each for each in judged if each.signs]
    if dataset.source.test_rows:
        timeline = next((t for t in timelines if is_test_later(t.times, own)), None)
        apart = [e for e in likely if _seen_share(e.codes, own) < 0.5]
        apart += [e for e in judged if not timeline and _seen_share(e.codes, own) < 0.1]
        entities = max(apart or likely, key=_conviction, default=None)
        entities = entities or (timeline and panel_key(timeline, dataset))
        return Dependence(entities, timeline, bool(apart), bool(timeline))

    entities = max(likely, key=_conviction, default=None)
    timelines = [with_time_signs(each, dataset, entities) for each in timelines]
    timeline = max((t for t in timelines if t.signs), key=lambda t: len(t.signs), default=None)
    if not timeline:
        return Dependence(entities, None, bool(entities), False)
    if not entities or entities.column == timeline.column:
        later = not class_by_class(timeline, dataset)
        return Dependence(panel_key(timeline, dataset), timeline, False, later)
    if class_by_class(timeline, dataset):
        return Dependence(entities, timeline, True, False)
    in_order = entities.codes[np.argsort(timeline.times, kind="stable")]
    if _seen_share(in_order, int(0.8 * own)) < 0.3:  # they come and go, as orders do
        return Dependence(entities, timeline, True, True)
    later = _come_again(entities, timeline)
    return Dependence(entities, timeline, not later, later)


def _come_again(entities: Entities, timeline: Timeline) -> bool:
    """Whether the next rows are later ones of these entities, as of stores, and not of patients."""
    if entities.agreement > 0.999:  # later rows would only repeat the answer
        return False
    if entities.agreement < 0.1 or {IN_ORDER, WANDERS} & set(timeline.signs):
        return True
    if on_calendar(timeline.times):
        return PANEL in timeline.signs or not entities.people
    return bool(SITE_NAME.fullmatch(name_words(entities.column)))  # else each has its own clock


def _seen_share(codes: np.ndarray, first: int) -> float:
    """Of the rows after the `first` ones, how many are of an entity among those."""
    return float(np.isin(codes[first:], codes[:first]).mean())


def _conviction(entities: Entities) -> tuple[int, float]:
    return len(entities.signs), entities.agreement
