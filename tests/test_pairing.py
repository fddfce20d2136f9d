"""Runs on different versions of a table, judged on rows that neither learned from."""

from collections import Counter
from dataclasses import replace
from itertools import permutations
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest
from scipy.special import expit
from sklearn.linear_model import LogisticRegression

from benchmarks import retraining
from benchmarks.retraining import world
from foldwise import pipeline
from foldwise.contender import Contender, Labelled, View
from foldwise.ensemble.defaults import plan_networks
from foldwise.errors import UserError
from foldwise.pairing import pair, pair_on
from foldwise.params import Params
from foldwise.seen import Seen
from foldwise.split import TEST
from foldwise.training import resolved_params
from foldwise.watching import check

RECIPE = {"data.target": "y", "model.networks": ["bins"], "train.epochs": 2}
ROWS = world(3000, 0, classes=True)


@pytest.fixture(scope="module")
def contender():
    """Makes a run whose folds are logistic regressions, which take no time to compile."""
    network, _ = retraining.contender(ROWS[:100], RECIPE)

    def make(table, changes=None, name="run", blind=False):
        params = Params().changed(RECIPE | (changes or {}))
        dataset = pipeline.ingest(params, table)
        split, encoded = pipeline.prepare(dataset, params)
        used, rows = ["b" if blind else "a", "c"], split.rows
        x, learned = dataset.table[used].to_numpy(), rows.folds >= 0
        fits = [
            LogisticRegression().fit(x[own], rows.y[own])
            for own in (learned & (rows.folds != fold) for fold in range(rows.folds.max() + 1))
        ]
        each = np.array([fit.predict_proba(x) for fit in fits])
        cv = rows[learned].scored(each[rows.folds[learned], learned])
        real = replace(network.model, schema=encoded.schema, profile=encoded.profile)
        model = SimpleNamespace(
            **{key: getattr(real, key) for key in ("schema", "profile", "reader", "typed")},
            predict_typed=lambda typed: np.mean(
                [probabilities(fit, typed[used].to_numpy()) for fit in fits], axis=0
            ),
        )
        plans = plan_networks(encoded, params)
        written = params.of_training() | resolved_params(encoded, params, plans)
        about = {"source": encoded.source, "task": encoded.schema.task}
        training = network.training.model_copy(
            update=about | {"written": written, "resolved": written}
        )
        run = Contender(name, training, cv, Seen.of(dataset, split), lambda: model)
        tested = model.predict_typed(dataset.table.iloc[split.test.positions])
        return run, {"test/log_loss": training.task.loss(split.test.y, tested, None)}

    return make


def probabilities(fit, x):
    second = expit(x @ fit.coef_[0] + fit.intercept_[0])
    return np.column_stack([1 - second, second])


@pytest.fixture
def saved(tmp_path):
    def save(table, name="rows.csv"):
        table.to_csv(tmp_path / name, index=False)
        return tmp_path / name

    return save


VERSIONS = {
    "appended": (ROWS[:900], {}),
    "put in front": (pd.concat([ROWS[600:900], ROWS[:600]]), {}),
    "a window that has moved": (ROWS[300:900], {}),
    "shuffled": (ROWS[:900].sample(frac=1, random_state=0), {}),
    "a column dropped": (ROWS[:600], {"data.drop": ["d"]}),
    "a column gone, and rows appended": (ROWS[:900].drop(columns="d"), {}),
    "a column added": (ROWS[:900].assign(e=ROWS["d"] ** 2), {}),
    "other folds": (ROWS[:600], {"split.seed": 5, "split.folds": 3}),
}


@pytest.mark.parametrize("version", VERSIONS)
def test_a_better_run_is_found_on_any_version_of_the_table(contender, saved, version):
    table, changes = VERSIONS[version]
    old, new = contender(ROWS[:600], blind=True)[0], contender(table, changes)[0]
    found, back = (pair(*runs, [saved(table)]) for runs in ((new, old), (old, new)))
    assert (found.comparison.verdict, back.comparison.verdict) == ("better", "worse")
    assert found.rows > 250 and f"Paired on {found.rows} rows" in found.which


def test_no_row_is_judged_by_a_model_that_learned_it_or_that_kept_it_for_testing(contender, saved):
    old, new = contender(ROWS[:600], name="May")[0], contender(ROWS[300:900], name="June")[0]
    view = View(old, Labelled.read(path := saved(ROWS[300:900]), old))
    assert view.new.tolist() == [False] * 300 + [True] * 300
    np.testing.assert_array_equal(view.out_of_fold[:300] >= 0, old.seen.folds[300:] != TEST)
    both = np.sum((old.seen.folds[300:] != TEST) & (new.seen.folds[:300] != TEST))
    later = np.sum(new.seen.folds[300:] != TEST)
    assert pair(new, old, [path]).which.endswith(
        f'{both} that both predicted out of fold, and {later} out of fold for "June" and new to '
        '"May".'
    )


def relabelled(table, rows):
    return table.assign(y=table["y"].mask(table.index.isin(rows), "no"))


NUMBERED = ROWS.assign(
    plan=np.random.default_rng(1).choice(["Basic", "Pro"], len(ROWS)),
    tenure=np.random.default_rng(2).integers(1, 70, len(ROWS)),
)
EDITS = {
    "rounded": lambda rows: rows.round(2),
    "rounded, with corrected labels": lambda rows: relabelled(rows.round(3), range(8)),
    "a column moved on": lambda rows: rows.assign(tenure=rows["tenure"] + 1),
    "another unit": lambda rows: rows.assign(b=rows["b"] * 100),
    "lower case": lambda rows: rows.assign(plan=rows["plan"].str.lower()),
    "some cells corrected": lambda rows: rows.assign(d=rows["d"].where(rows.index % 7 > 0, 0)),
}


@pytest.mark.parametrize("edit", EDITS)
def test_a_learned_row_is_known_again_though_it_was_edited_and_moved(contender, saved, edit):
    run, _ = contender(NUMBERED[:600])
    file = EDITS[edit](NUMBERED[:800]).sample(frac=1, random_state=0)
    view = View(run, Labelled.read(saved(file), run))
    assert view.new[file.index < 600].mean() < 0.01
    assert view.new[file.index >= 600].mean() > 0.95


def test_an_identifier_tells_a_row_whose_cells_all_changed_unless_it_starts_anew(contender, saved):
    named = ROWS.assign(CustomerId=[f"C{n % 900:04}" for n in ROWS.index])
    run, _ = contender(named[:600])
    scaled = named[:900].assign(**{name: ROWS[name] * 3 for name in "abcd"})[::-1]
    assert [pair_on(run, run, saved(rows)).rows for rows in (scaled, named[900:1800])] == [300, 900]


@pytest.mark.parametrize("levels", [5, 12])
def test_rows_of_a_few_levels_are_known_by_their_counts_and_not_by_chance(contender, saved, levels):
    few = ROWS.drop(columns="d").assign(**{c: pd.qcut(ROWS[c], levels, False) for c in "abc"})
    run, _ = contender(few[:1500])
    files = few[:1600], few[:1600].sample(frac=1, random_state=0), few[1500:]
    assert [pair_on(run, run, saved(file)).rows for file in files] == [100, 100, 1500]


def test_targets_that_alternate_do_not_make_two_tables_one(contender, saved):
    old, new = (ROWS[start:][:600].assign(y=["yes", "no"] * 300) for start in (0, 600))
    run, _ = contender(old)
    assert pair_on(run, run, saved(new)).rows == 600
    with pytest.raises(UserError, match="different data"):
        pair(run, contender(new)[0])


def test_the_same_customers_count_with_later_outcomes_and_not_with_rounded_ones(saved):
    table = world(700, 0, classes=False)
    run, _ = retraining.contender(table[:600], RECIPE)
    assert pair_on(run, run, saved(table.round({"y": 1})[::-1])).rows == 100
    later = table[:600].assign(y=table["y"][:600] + np.random.default_rng(0).normal(size=600))
    assert pair_on(run, run, saved(later)).rows == 480


def test_a_snapshot_of_known_customers_is_judged_on_its_present_cells(contender, saved):
    named = NUMBERED.assign(CustomerId=[f"C{n:04}" for n in ROWS.index])[:1000]
    run, scores = contender(named)
    later = relabelled(named, range(60)).assign(tenure=named["tenure"] + 1)
    found = check(run, scores, saved(later))
    assert found.verdict == "holds" and "800 seen before" in found.which
    for snapshot in (later, named):
        assert check(run, scores, saved(snapshot.assign(a=named["a"] * 1000))).verdict == "worse"


def test_corrected_labels_do_not_water_down_what_new_rows_show(contender, saved):
    run, scores = contender(ROWS[:1000])
    bad = ROWS[1000:1150].assign(a=-ROWS["a"])
    found = check(run, scores, saved(pd.concat([relabelled(ROWS[:1000], range(100)), bad])))
    assert (found.verdict, found.rows) == ("worse", 150)


def test_weights_do_not_depend_on_which_run_is_named_first(contender, saved):
    table = ROWS.assign(w=np.exp(ROWS["d"]))
    plain, weighed = contender(ROWS[:600])[0], contender(table[:600], {"data.weight": "w"})[0]
    one, other = (pair_on(*two, saved(table[600:900])) for two in permutations((plain, weighed)))
    assert one.ratio == pytest.approx(1 / other.ratio) and 'weighed by "w"' in one.which
    with pytest.raises(UserError, match='"w" above 0'):
        pair_on(plain, weighed, saved(table[600:900].assign(w=0)))


def test_a_file_is_judged_only_on_rows_that_neither_has_seen(contender, saved):
    old, new = contender(ROWS[:600], blind=True)[0], contender(ROWS[:900])[0]
    found = pair_on(new, old, saved(ROWS[500:1200]))
    assert (found.rows, found.comparison.verdict) == (300, "better")
    assert "Left out: 400 rows that were seen before" in found.which
    with pytest.raises(UserError, match=r"only 0 of .* are new"):
        pair_on(new, old, saved(ROWS[100:800]))
    with pytest.raises(UserError, match='lacks the target "y"'):
        pair_on(new, old, saved(ROWS[900:].drop(columns="y")))


def test_under_a_split_by_group_a_new_row_of_a_known_person_is_not_new(contender, saved):
    people = ROWS.assign(person=[f"p{n}" for n in np.arange(len(ROWS)) // 5])
    run, _ = contender(people[:600], {"split.group": "person"})
    later = people[600:900].assign(person=people["person"][500:800].to_numpy())
    assert pair_on(run, run, saved(later.assign(person=later["person"].str.upper()))).rows == 200
    with pytest.raises(UserError, match='lacks "person"'):
        pair_on(run, run, saved(later.drop(columns="person")))


def test_other_questions_are_not_paired(contender, saved):
    table = ROWS[:600].assign(z=ROWS["y"][600:1200].to_numpy(), person=np.arange(600) // 6)
    run, _ = contender(table, {"split.group": None})
    for changes, words in (({"data.target": "z"}, '"z"'), ({"split.group": "person"}, '"person"')):
        other, _ = contender(table, {"split.group": None} | changes)
        with pytest.raises(UserError, match=f"different questions.*{words}"):
            pair(run, other, [saved(table)])


def test_unrelated_tables_with_no_file_at_hand_are_not_paired(contender):
    with pytest.raises(UserError, match=r"different data.*--on FILE"):
        pair(contender(ROWS[:600])[0], contender(ROWS[600:1200])[0])


def test_a_class_that_one_run_never_saw_counts_against_it(contender, saved):
    later = ROWS[600:900].assign(y=ROWS["y"].where(ROWS["d"] < 1, "maybe"))
    run, scores = contender(ROWS[:600])
    found = check(run, scores, saved(later))
    assert (found.verdict, found.rows) == ("worse", 300)
    assert '"maybe"' in found.drift[0]


def test_watch_tells_a_changed_rule_from_moved_inputs(contender, saved):
    run, scores = contender(ROWS[:900])
    same = check(run, scores, saved(ROWS[900:1500]))
    assert (same.verdict, same.drift) == ("holds", [])
    moved = check(run, scores, saved(ROWS[900:1500].assign(d=ROWS["d"] + 2)))
    assert moved.verdict == "holds" and [line[:3] for line in moved.drift] == ['"d"']
    flipped = check(run, scores, saved(ROWS[900:1500].assign(a=-ROWS["a"])))
    assert (flipped.verdict, flipped.drift) == ("worse", [])


def test_an_equally_good_run_on_newer_rows_is_seldom_promoted_or_alarmed_at(contender, saved):
    trials, counts = 100, Counter()
    rows = world(450 + 150 * trials, 1, classes=True)
    champion, _ = contender(rows[:300])
    for start in range(150, 150 * (trials + 1), 150):
        challenger, scores = contender(window := rows[start:][:300])
        counts[pair(challenger, champion, [saved(window)]).comparison.verdict] += 1
        counts["alarm"] += (
            check(challenger, scores, saved(rows[start + 300 :][:150])).verdict == "worse"
        )
        champion = challenger
    assert counts["better"] <= 5 and counts["alarm"] <= 5, counts
