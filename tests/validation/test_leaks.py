import numpy as np
import pandas as pd
import pytest

from tests.validation.made_up import customers, dataset_of, validated

NOISE = np.random.default_rng(7).random(600)
MONDAY = pd.Timestamp("2020-01-06")
LEAKS = {
    "code": lambda left: left * 1,
    "word": lambda left: np.where(left, "gone", "here"),
    "amount": lambda left: left * (1 + NOISE),
    "band": lambda left: np.where(left, 0, np.sign(NOISE - 0.5) * 2) + NOISE,
    "reason": lambda left: np.where(left, NOISE.astype(str), None),
    "blank": lambda left: np.where(left, np.nan, NOISE),
    "weekday": lambda left: MONDAY + pd.to_timedelta((NOISE * 9000).astype(int) * 7 + left, "D"),
    "patchy": lambda left: np.where(NOISE < 0.3, np.nan, left),
    "nearly": lambda left: left ^ (NOISE < 0.005),
}


def failures(validation):
    return [result.statement.split('"')[1] for result in validation.having("failed")]


def leaky():
    table = customers()
    left = (table["left"] == "yes").to_numpy()
    return table.assign(**{name: make(left) for name, make in LEAKS.items()})


def test_every_way_to_restate_the_target_stops_and_is_named():
    validation = validated(leaky())
    assert sorted(failures(validation)) == sorted(LEAKS)
    through = {signal.column: signal.through for signal in validation.signals}
    assert (through["weekday"], through["blank"]) == ("its weekday", "whether it is missing")
    assert 'its value alone explains 100% of "left"' in validation.message()
    assert "data.drop" in validation.message()
    assert "validate.allow_leaks" in validation.message()


def test_a_leak_passes_once_dropped_or_allowed():
    *dropped, allowed = LEAKS
    assert failures(validated(dataset_of(leaky(), drop=dropped))) == [allowed]
    assert validated(dataset_of(leaky(), drop=dropped), allow_leaks=[allowed]).passed


def test_regression_stops_at_a_rescaled_target_and_passes_a_strong_measurement():
    rng = np.random.default_rng(0)
    size = rng.normal(size=3000)
    price = np.exp(2 * size + rng.normal(0, 0.5, 3000))
    table = pd.DataFrame({"size": size, "tax": price * 0.2, "log": -np.log(price), "price": price})
    assert sorted(failures(validated(dataset_of(table, "price")))) == ["log", "tax"]


@pytest.mark.parametrize("target", ["left", "spend"])
@pytest.mark.parametrize("rows_each", [1, 2, 25])
def test_a_column_is_not_accused_for_memorising(target, rows_each):
    people = customers(200).assign(name=[f"p{n}" for n in range(200)], spend=NOISE[:200])
    visits = people.loc[people.index.repeat(rows_each)].sort_values(target)
    validation = validated(dataset_of(visits.assign(visit=np.arange(len(visits)) % 25), target))
    assert validation.signals[0].strength < 0.6


def test_copies_are_counted_and_are_no_evidence():
    table = customers(60).assign(left=np.where(NOISE[:60] < 0.5, "yes", "no"))
    validation = validated(pd.concat([table] * 12))
    assert validation.signals[0].strength < 0.5
    assert (validation.copies.copies, validation.copies.natural) == (660, 0)


def test_a_leak_is_found_among_natural_repeats():
    answers = pd.DataFrame(np.random.default_rng(0).random((3000, 3)) < 0.5, columns=list("abc"))
    validation = validated(answers.assign(left=answers["b"]))
    assert failures(validation) == ["b"]
    assert validation.copies.natural == 2992


@pytest.mark.parametrize(("rows", "rare"), [(12, 6), (24, 12), (40, 2), (500, 1), (500, 3)])
def test_chance_accuses_no_column_of_a_tiny_table_or_a_rare_class(rows, rare):
    rng = np.random.default_rng(rows)
    noise = np.hstack([rng.normal(size=(rows, 200)), rng.integers(0, 3, (rows, 200))])
    table = pd.DataFrame(noise).add_prefix("x").assign(left=np.arange(rows) < rare)
    assert failures(validated(table)) == []


def test_a_rare_class_is_not_lost_in_the_sample_of_a_large_table():
    left = np.arange(250_000) < 8
    table = pd.DataFrame({"x": np.random.default_rng(0).random(len(left)), "fine": left * 50})
    assert failures(validated(table.assign(left=left))) == ["fine"]


def with_shared(count):
    train = customers()
    return dataset_of(train, test=pd.concat([customers(200 - count, seed=1), train[:count]]))


def test_a_few_shared_rows_are_reported_and_do_not_stop():
    validation = validated(with_shared(3))
    assert validation.passed
    assert (
        "shares 3 rows (1.5%) with the training file (test.csv line 199" in validation.summary()[1]
    )


def test_a_substantial_overlap_stops_unless_allowed():
    assert "validate.allow_shared_rows" in validated(with_shared(40)).message()
    assert validated(with_shared(40), allow_shared_rows=True).passed


def test_overlap_at_the_rate_of_repeats_within_training_is_chance():
    drawn = customers(3000).sample(1500, replace=True, random_state=0)
    validation = validated(dataset_of(drawn[:1000], test=drawn[1000:]))
    assert validation.passed
    assert "it shares" in validation.summary()[1]


@pytest.mark.parametrize("columns", [["plan", "member", "left"], slice(None)])
def test_natural_repeats_are_not_shared_rows(columns):
    default = customers(1, seed=9).loc[[0] * 1000]
    train, test = (pd.concat([customers(seed=n), default]).loc[:, columns] for n in (0, 1))
    validation = validated(dataset_of(train, test=test))
    assert validation.passed
    assert "it shares 0 rows" in validation.results[1].found


@pytest.mark.parametrize(("share", "stops"), [(1, True), (0.6, False)])
def test_a_word_that_restates_the_target_is_named(share, stops):
    table = customers()
    told = (table["left"] == "yes") & (share > NOISE)
    table["note"] = [f"call {n} they {'quit' if q else n % 7} today" for n, q in enumerate(told)]
    validation = validated(dataset_of(table, kinds={"note": "text"}))
    assert failures(validation) == ["note"] * stops
    assert ("quit" in validation.message()) == stops
