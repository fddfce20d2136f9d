"""Columns that give the target away, and rows that a test file shares with training.

A column's strength is the share of the target's disagreement between random rows that is gone
between rows that are alike in the column: 0 for a useless column, 1 for a copy of the target. It
estimates R² for a number and the Brier skill for classes. No row is ever compared with itself.
"""

import math
from collections.abc import Collection, Iterator

import numpy as np
import pandas as pd

from foldwise.data.schema import Dataset
from foldwise.dependence.copies import natural_repeats
from foldwise.dependence.measures import Agreement
from foldwise.dependence.question import Dependence
from foldwise.display import percent
from foldwise.errors import counted, quoted
from foldwise.validation.checks import Check, Copies, Signal, Status, offenders

SCREENED_CELLS = 4_000_000
SCREENED_ROWS = (2_000, 100_000)
SUSPECT = 0.7  # a column this strong on the sample is measured again on every row

MOST_TEXTS = 5_000
MOST_WORDS = 2_000
SHARP = 0.8  # below this, single neighbours are a noisier measure than bands of values
CALENDAR = ("day_of_week", "month", "year", "day", "hour")
TOLERATED = 0.05  # of the test rows, beyond what chance explains
NEVER_CHANCE = 0.98


def signals(dataset: Dataset, repeated: np.ndarray) -> list[Signal]:
    """Every input's signal, strongest first, on the rows outside a given test set.

    Rows marked `repeated` are left out, since a row's copy always agrees with it.
    """
    rows = np.random.default_rng(0).permutation(np.flatnonzero(~repeated[: dataset.own]))
    target = Agreement.of(dataset, rows)
    inputs = dataset.schema.inputs
    sample = _sample(target, int(np.clip(SCREENED_CELLS // len(inputs), *SCREENED_ROWS)))
    sampled = target[sample]
    found = []
    for column in inputs:
        values = dataset.table[column.name]
        score, through = _strength(values.take(rows[sample]), sampled)
        if score >= SUSPECT and len(sample) < len(rows):
            score, through = _strength(values.take(rows), target)
        if column.kind == "text":
            score, through = max((score, through), _by_words(values.take(rows[sample]), sampled))
        found.append(Signal(column=column.name, strength=score, through=through))
    return sorted(found, key=lambda signal: -signal.strength)


def _sample(target: Agreement, size: int) -> np.ndarray:
    """About `size` positions at random, and enough of each rare class to judge it."""
    strata = pd.Series(target.task.strata(target.y))
    return np.flatnonzero((strata.index < size) | (strata.groupby(strata).cumcount() < 20))


def unexplained(found: list[Signal], dependence: Dependence) -> list[Signal]:
    """Without those that the split allows for: an entity's id, and nearness in time."""
    entities, timeline, new_entities, later = dependence
    entity = entities.column if entities and (new_entities or later) else None
    time = timeline.column if timeline and later else None
    return [s for s in found if s.column != entity and (s.column, s.through) != (time, "its value")]


def leak_checks(found: list[Signal], dataset: Dataset, allowed: Collection[str]) -> Iterator[Check]:
    warns, stops = dataset.schema.task.leak_limits
    target = dataset.schema.target
    suspects = [signal for signal in found if signal.strength >= warns]
    for signal in suspects:
        status: Status = "failed" if signal.strength >= stops else "warning"
        remedy = (
            f'If it is not known before "{target}" is, add it to data.drop. '
            "If it is fair to use, add it to validate.allow_leaks."
        )
        if signal.column in allowed:
            status, remedy = "passed", "validate.allow_leaks allows it."
        yield Check(
            status=status,
            origin="leak check",
            statement=f'"{signal.column}" should not give the target away',
            found=f'{signal.through} alone explains {percent(signal.strength)} of "{target}"',
            remedy=remedy,
        )
    if found and not suspects:
        yield Check(
            status="passed",
            origin="leak check",
            statement="No column should give the target away",
            found=f'the strongest, "{found[0].column}", explains {percent(found[0].strength)}',
        )


def _strength(values: pd.Series, target: Agreement) -> tuple[float, str]:
    """The column's strength, and through which aspect of it. Rows are in the target's order."""
    scores = [(round(float(score), 3), aspect) for score, aspect in _aspects(values, target)]
    score, aspect = max([(0.0, "its value"), *scores], key=lambda scored: scored[0])
    present = values.notna().to_numpy()
    if score > SHARP / 2 and 0.5 <= present.mean() < 1:  # a copy of the target with gaps in it
        partial, through = _strength(values[present], target[present])
        if partial >= max(SHARP, score + 0.01):
            return partial, f"where it is present, {through}"
    return score, aspect


def _aspects(values: pd.Series, target: Agreement) -> Iterator[tuple[float, str]]:
    missing = values.isna().to_numpy()
    if missing.any():
        yield target.within(missing.astype(int)), "whether it is missing"
    if values.dtype.kind == "M":
        for part in CALENDAR:
            codes = _codes(getattr(values.dt, part))
            yield _by_value(codes, target), f"its {part.replace('day_of_week', 'weekday')}"
    if values.dtype.kind in "iufM":
        codes = np.unique(values.to_numpy(), return_inverse=True)[1]
        yield _by_order(codes, target), "its value"
    else:
        codes = _codes(values)
    yield _by_value(codes, target), "its value"


def _by_words(texts: pd.Series, target: Agreement) -> tuple[float, str]:
    """Among rows that have the same few words: for each class, the one that is most its own."""
    from sklearn.feature_extraction.text import CountVectorizer

    texts, target = texts[:MOST_TEXTS], target[np.arange(len(texts))[:MOST_TEXTS]]
    vectorizer = CountVectorizer(binary=True, max_features=MOST_WORDS, token_pattern=r"\w+")
    has = vectorizer.fit_transform([*texts.astype(object).fillna(""), "blank"])[:-1]
    strata = pd.get_dummies(target.task.strata(target.y)).to_numpy(float)
    together, sizes = has.T @ strata, np.asarray(has.sum(axis=0)).T  # [words, strata], [words, 1]
    spreads = sizes * (len(texts) - sizes) + 1
    words = np.unique(
        np.argmax((together - sizes * strata.mean(axis=0)) / np.sqrt(spreads), axis=0)
    )
    flags, names = has[:, words].toarray(), vectorizer.get_feature_names_out()[words]
    each = [target.within(flag) for flag in flags.T]
    if (joint := _by_value(np.unique(flags, axis=0, return_inverse=True)[1], target)) > max(
        each
    ) + 0.01:
        return round(float(joint), 3), f"having the words {quoted(names)}"
    return round(float(max(each)), 3), f'having the word "{names[np.argmax(each)]}"'


def _codes(values: pd.Series) -> np.ndarray:
    return pd.factorize(values, use_na_sentinel=False)[0]


def _by_value(codes: np.ndarray, target: Agreement) -> float:
    """Among rows with the same value.

    Only the commonest values are told apart and the rest count as one, or else the name of a
    customer with several rows would seem to give away whatever is true of that customer.
    """
    counts = np.bincount(codes)
    most = max(math.isqrt(len(codes)), 2 * len(target.task.labels))
    repeated = np.flatnonzero(counts > 1)
    common = repeated[np.argsort(-counts[repeated], kind="stable")[:most]]
    group = np.zeros(len(counts), int)
    group[common] = np.arange(1, len(common) + 1)
    return target.within(group[codes])


def _by_order(codes: np.ndarray, target: Agreement) -> float:
    """Among rows with near values: in a few bands, and side by side to catch a sharp cut.

    Side by side, a rare value counts only once, for the same reason as above.
    """
    counts = np.bincount(codes)
    bands = round(len(codes) ** (1 / 3))
    banded = target.within(((counts.cumsum() - counts) * bands // len(codes))[codes])

    kept = counts[codes] > math.isqrt(len(codes))
    one_of_each = np.empty(len(counts), int)
    one_of_each[codes] = np.arange(len(codes))
    kept[one_of_each] = True
    narrow = codes[kept].astype(np.min_scalar_type(len(counts)))  # sorts several times faster
    order = np.argsort(narrow, kind="stable")
    sharp = target[kept].between(order[1:], order[:-1])
    return max(banded, sharp) if sharp >= SHARP else banded


def wild_targets(dataset: Dataset) -> Iterator[Check]:
    target = dataset.schema.target
    if len(wild := dataset.wild(np.arange(len(dataset.y)))):
        yield Check(
            status="warning",
            origin="built in",
            statement=f'"{target}" should have no value far from all others',
            found=f"it has {len(wild):,}",
            offenders=offenders(dataset, wild, [target]),
            remedy="Such a row is not trained on. If it is a typo, correct or blank it.",
        )


def count_copies(keys: np.ndarray, y: np.ndarray) -> Copies:
    _, first, inverse = np.unique(keys, return_index=True, return_inverse=True)
    copy = first[inverse] != np.arange(len(keys))
    return Copies(
        copies=int(copy.sum()),
        natural=int((copy & natural_repeats(keys)).sum()),
        conflicting=int((y != y[first[inverse]]).sum()),
    )


def repeated_rows(keys: np.ndarray, y: np.ndarray) -> np.ndarray:
    """Which rows add no evidence: they repeat an earlier row and its target, and not naturally."""
    return pd.DataFrame({"key": keys, "y": y}).duplicated().to_numpy() & ~natural_repeats(keys)


def shared_rows(dataset: Dataset, keys: np.ndarray, allowed: bool) -> Check:
    """Whether more of a given test file is in the training file than chance explains."""
    tests, own = dataset.source.test_rows, dataset.own
    ordinary = ~natural_repeats(keys)
    shared = own + np.flatnonzero(np.isin(keys[own:], keys[:own]) & ordinary[own:])
    # A fresh row matches a training row about as often as a training row matches another.
    chance = np.mean(pd.Series(keys[:own]).duplicated(keep=False).to_numpy() & ordinary[:own])
    noise = 3 * math.sqrt(tests * chance * (1 - chance)) + 1
    limit = min(tests * (chance + TOLERATED) + noise, tests * NEVER_CHANCE)

    status: Status = "warning" if len(shared) else "passed"
    remedy = "The scores on the other test rows are given too." if len(shared) else ""
    if len(shared) > limit and not allowed:
        status = "failed"
        remedy = (
            "That is too many for chance. Check data.path and data.test, or set "
            "validate.allow_shared_rows to true."
        )
    return Check(
        status=status,
        origin="leak check",
        statement="The test file should hold new rows",
        found=f"it shares {counted(len(shared), 'row')} ({percent(len(shared) / tests)}) "
        "with the training file",
        offenders=offenders(dataset, shared[:100], [c.name for c in dataset.schema.inputs[:4]]),
        remedy=remedy,
    )
