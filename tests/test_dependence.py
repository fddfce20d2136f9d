"""What `auto` finds in tables made to have it, and in tables made to look as if they had."""

import numpy as np
import pandas as pd
import pytest
from samples import QUICK, customers, prepared

import foldwise
from benchmarks.new_rows import tables
from benchmarks.simulations import WORLDS, covered
from foldwise import pipeline
from foldwise.display import figure
from foldwise.evaluation import other_parts
from foldwise.params import Params

ROWS = 600
PERSON = np.arange(ROWS) // 6
CHANCE = np.random.default_rng(3).integers(100, size=ROWS)
DAYS = pd.date_range("2021-01-01", periods=ROWS)


def noise(seed=0, **columns):
    random = np.random.default_rng(seed)
    table = pd.DataFrame(random.normal(size=(ROWS, 4)).round(4), columns=[*"abcy"])
    return table.assign(**columns)[[*"abc", *sorted(columns.keys() - {"y"}), "y"]]


def visits(**columns):
    """Each person's rows are alike, and share most of their target."""
    own = np.random.default_rng(1).normal(size=(ROWS, 4))[PERSON]
    table = noise()[[*"abcy"]] / 10 + own
    return pd.concat([pd.DataFrame(columns), table.round(4)], axis=1)


def shuffled(table):
    return table.sample(frac=1, random_state=0)


def walk(**columns):
    return noise(**columns, y=np.random.default_rng(2).normal(size=ROWS).cumsum())


def panel():
    store, week = np.divmod(np.arange(ROWS), 30)
    return noise(outlet=store + 1, ending=DAYS[7 * week], y=noise()["y"] + 5 * np.sin(store))


def design_of(table, changes=None, test=None):
    return prepared(table, changes, test).split.design


FOUND = {
    "a named id": (visits(patient=[f"P{p}" for p in PERSON]), "patient", None),
    "an unnamed number, shuffled": (shuffled(visits(v1=PERSON + 1)), "v1", None),
    "a part of an id": (
        visits(sample=[f"{300 + p}_{n % 6}" for n, p in enumerate(PERSON)]),
        "sample",
        None,
    ),
    "dated rows": (noise(when=DAYS), None, "when"),
    "an unnamed date, shuffled": (shuffled(walk(v1=DAYS)), None, "v1"),
    "a store by the week": (panel(), None, "ending"),
    "a guest among the customers": (
        visits(customer_id=np.where(PERSON < 20, 0, PERSON)),
        "customer_id",
        None,
    ),
    "few subjects": (visits(subject=PERSON // 20), "subject", None),
    "a log of random customers": (noise(customer_id=CHANCE, date=DAYS), None, "date"),
    "countries by year": (
        noise(land=[f"c{n // 20}" for n in range(ROWS)], year=2000 + np.arange(ROWS) % 20),
        None,
        "year",
    ),
    "a year and a month": (noise(Jahr=DAYS.year, Monat=DAYS.strftime("%b")), None, "Jahr"),
    "quarters": (noise(v1=DAYS.to_period("Q").astype(str)), None, "v1"),
    "a drift, shuffled": (
        shuffled(
            noise(v1=DAYS + pd.to_timedelta(CHANCE, "h") * 9, y=noise()["y"] + np.arange(ROWS) / 99)
        ),
        None,
        "v1",
    ),
    "a number about a person": (
        noise(months_as_member=CHANCE, y=noise()["y"] + CHANCE / 20),
        None,
        None,
    ),
    "a category": (customers(), None, None),
    "a telling category": (
        noise(city=PERSON % 40, y=noise()["y"] + PERSON % 40).pipe(shuffled),
        None,
        None,
    ),
    "a date of birth": (noise(born=DAYS[::-1], y=np.arange(ROWS) / 100).pipe(shuffled), None, None),
    "classes one after another": (noise(when=DAYS, y=np.repeat([*"pqr"], ROWS // 3)), None, None),
}


@pytest.mark.parametrize("case", FOUND)
def test_auto_finds_entities_and_time_and_nothing_else(case):
    table, group, time = FOUND[case]
    design = design_of(table)
    assert (design.group, design.time) == (group, time)


def test_new_people_are_apart_and_their_id_is_no_input():
    ready = prepared(FOUND["a named id"][0])
    assert pd.Series(ready.split.rows.folds).groupby(PERSON).nunique().max() == 1
    assert "patient" not in [column.name for column in ready.encoded.schema.inputs]
    assert ready.split.design.question == (
        'The rows belong to 100 people, by "patient", so the scores are for people that the model '
        "has not seen; for more rows of the same ones, set split.group to null."
    )


def test_the_other_question_can_be_asked():
    ready = prepared(FOUND["a named id"][0], {"split.group": None})
    assert "patient" in [column.name for column in ready.encoded.schema.inputs]
    assert "for more rows of the same people" in ready.split.design.question
    design = design_of(panel(), {"split.group": "outlet"})
    assert (design.group, design.time) == ("outlet", None)
    assert design_of(panel(), {"split.time": None}).time is None


@pytest.mark.parametrize("form", ["{}_{}", "img_{}_{}.png", "S{}T{}"])
def test_a_named_column_whose_values_differ_is_grouped_by_its_part(form):
    table = visits(file=[form.format(person, row) for row, person in enumerate(PERSON)])
    folds = prepared(pd.concat([table, table[:1]]), {"split.group": "file"}).split.rows.folds
    assert pd.Series(folds[:ROWS]).groupby(PERSON).nunique().max() == 1


def test_a_store_that_comes_again_is_a_category():
    features = prepared(panel()).encoded.encoder.features("flags")
    assert sum(feature.column == "outlet" for feature in features) == 20


def test_a_cycle_that_has_not_come_round_is_no_input():
    def parts(table):
        features = prepared(table).encoded.encoder.features("numbers")
        return {feature.meaning for feature in features if feature.column == "when"}

    assert {"weekday", "year_sin"} <= parts(noise(when=DAYS))
    assert parts(noise(when=DAYS)[:200]) & {"weekday", "year_sin"} == {"weekday"}


def test_near_copies_stay_together():
    table = pd.concat([noise()[:200]] * 3, ignore_index=True)
    table["a"] += np.random.default_rng(0).normal(0, 0.002, ROWS)
    split = prepared(table).split
    assert pd.Series(split.rows.folds).groupby(np.arange(ROWS) % 200).nunique().max() == 1
    assert "400 rows are copies or near-copies" in " ".join(split.notes)


def test_steps_along_a_curve_are_not_near_copies():
    rng = np.random.default_rng(0)
    settings = np.repeat(rng.random((60, 4)), 10, axis=0)
    step = np.tile(np.arange(10), 60)
    table = pd.DataFrame(settings + 0.004 * step[:, None]).add_prefix("x")
    table["y"] = np.repeat(rng.normal(size=60), 10) + step / 4
    assert "copies" not in " ".join(prepared(table.sample(frac=1, random_state=0)).split.notes)


def test_the_folds_imitate_a_given_test_file():
    people, days = FOUND["a named id"][0], noise(when=DAYS)
    assert design_of(people[:480], test=people[480:]).group == "patient"
    assert design_of(shuffled(people)[:480], test=shuffled(people)[480:]).group is None
    assert design_of(days[:480], test=days[480:]).time == "when"
    assert design_of(shuffled(days)[:480], test=shuffled(days)[480:]).time is None


def test_a_class_that_comes_late_does_not_undo_the_time_split():
    y = np.where(np.arange(ROWS) % 2, "p", "q")
    y[-20:] = "r"
    design = design_of(noise(when=DAYS, y=y))
    assert design.time == "when"
    assert 'No training row is of class "r"' in " ".join(design.notes)


def test_what_the_rows_do_not_allow_is_said_and_not_refused():
    design = design_of(noise(when=DAYS, y=np.where(np.arange(ROWS) < ROWS - 20, "p", "r")))
    assert design.time is None
    assert 'splitting by that leaves no training row of class "r"' in design.question


def test_a_smooth_series_is_no_leak_but_a_weekday_is():
    def passes(y):
        params = Params().changed({"data.target": "y"})
        return pipeline.validate(pipeline.ingest(params, noise(when=DAYS, y=y)), params).passed

    assert passes(np.sin(np.arange(ROWS) / 40))
    assert not passes(DAYS.day_of_week > 4)


@pytest.mark.parametrize("world", ["150 people of 8 rows", "500 drifting days of 4 rows"])
def test_intervals_hold_for_the_rows_to_come(world):
    random = np.random.default_rng(0)
    assert sum(covered(WORLDS[world], random)["rmse"] for _ in range(20)) >= 17


def test_with_few_groups_the_report_leads_with_them_all_and_the_model_learns_from_all():
    run = foldwise.fit(FOUND["a named id"][0][:240], "y", QUICK | {"evaluate.importance": False})
    assert repr(run).count("Test and out of fold, 240 rows") == 1
    assert f"<strong>{figure(run.metrics['all']['rmse'])}</strong>" in run.report
    assert run.model.profile.rows == 240 > run.scored_model.profile.rows


def test_test_rows_that_repeat_training_rows_are_also_scored_apart():
    ready = prepared(customers(), test=pd.concat([customers(50, seed=1), customers()[:3]]))
    test = ready.split.test.scored(np.full((53, 2), 0.5))
    parts = other_parts(ready.dataset, ready.split, {"test": test})
    assert parts["unseen"].positions.tolist() == list(range(400, 450))


def test_public_tables_are_split_by_what_they_are(datasets):
    found = {}
    for name, path, target, extra in tables(("beyond", "arena")):
        params = Params().changed({"data.path": path, "data.target": target, "data.drop": extra})
        design = pipeline.split(pipeline.ingest(params), params).design
        found |= {name: (design.group, design.time)} if design.group or design.time else {}
    assert found == {
        "beyond/telemonitoring": ("subject#", None),
        "beyond/mice": ("MouseID", None),
        "beyond/bike": (None, "dteday"),
        "beyond/walmart": (None, "Date"),
    }
