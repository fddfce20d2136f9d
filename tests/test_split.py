import numpy as np
import pandas as pd
import pytest
from samples import customers, prepared

from foldwise.errors import UserError
from foldwise.split import LEFT_OUT, TEST


def places_per(values, folds):
    return pd.Series(folds).groupby(np.asarray(values)).nunique()


def test_a_file_sorted_by_label_has_every_class_in_every_fold():
    table = pd.DataFrame(
        {"x": np.random.default_rng(0).random(300), "y": sorted("aaaaaaaabc" * 30)}
    )
    counts = pd.crosstab(prepared(table).split.rows.folds, table["y"])
    assert counts.loc[TEST].tolist() == [48, 6, 6]
    assert np.ptp(counts.drop(TEST).to_numpy(), axis=0).max() <= 1


def test_copies_that_differ_only_in_an_id_stay_together():
    table = pd.concat([customers(200)] * 2, ignore_index=True).assign(id=range(400))
    split = prepared(table).split
    assert (split.rows.folds[:200] == split.rows.folds[200:]).all()
    assert "200 rows are copies" in " ".join(split.notes)
    assert len(split.test) == pytest.approx(80, abs=4)


def test_a_few_distinct_rows_are_split_by_row():
    answers = np.random.default_rng(0).choice(["yes", "no"], (3000, 4))
    split = prepared(pd.DataFrame(answers, columns=["q1", "q2", "q3", "y"])).split
    assert len(split.test) == pytest.approx(600, abs=2)
    assert "natural repeats" in " ".join(split.notes)


def test_a_default_row_by_the_thousand_swallows_no_fold():
    rng = np.random.default_rng(0)
    table = pd.DataFrame(
        np.vstack([np.zeros((2000, 2)), rng.random((2000, 2))]), columns=["a", "b"]
    )
    folds = prepared(table.assign(y=rng.choice(["p", "q"], 4000))).split.rows.folds
    assert pd.Series(np.arange(4000) < 2000).groupby(folds).mean().between(0.4, 0.6).all()


def test_groups_stay_whole():
    table = customers()
    split = prepared(table, {"split.group": "shop"}).split
    assert (places_per(table["shop"], split.rows.folds) == 1).all()
    assert np.unique(split.rows.folds, return_counts=True)[1].min() > 45


def test_groups_of_one_class_each_fill_every_fold():
    person = np.arange(400) // 10
    table = pd.DataFrame({"x": np.random.default_rng(0).random(400), "who": person})
    split = prepared(table.assign(y=[f"c{p % 10}" for p in person]), {"split.group": "who"}).split
    assert np.bincount(split.training.folds).tolist() == pytest.approx([60] * 5, abs=10)


def test_under_a_time_split_the_test_rows_and_every_fold_look_ahead():
    table = customers()
    ready = prepared(table, {"split.time": "since"})
    rows, members = ready.encoded.rows, ready.encoded.members
    assert rows.times.max() < table["since"][ready.split.test.positions].min()
    validated = [member for member in members if len(member.validation)]
    assert len(validated) == 5
    assert all(rows.times[m.training].max() < rows.times[m.validation].min() for m in validated)
    assert len(members[0].training) == len(rows)
    for part in (ready.split.test, rows[rows.folds > 0]):  # intervals resample stretches of time
        in_order = part.groups[np.argsort(part.times)]
        assert np.count_nonzero(np.diff(in_order)) + 1 == len(set(in_order)) == 8


def test_with_a_given_test_file_every_row_trains():
    table = customers()
    split = prepared(table, test=pd.concat([customers(50, seed=1), table[:3]])).split
    assert split.training.positions.tolist() == list(range(400))
    assert split.test.positions.tolist() == list(range(400, 453))


@pytest.mark.parametrize("shared", [False, True])
def test_the_folds_tie_copies_only_if_the_test_file_holds_none(shared):
    table = pd.concat([customers(200)] * 2, ignore_index=True).assign(id=range(400))
    folds = prepared(table, test=table[:50] if shared else customers(50, seed=1)).split.rows.folds
    assert (folds[:200] == folds[200:400]).all() != shared


def test_rows_of_weight_0_are_left_out_and_the_weight_is_no_input():
    table = customers()
    table.insert(0, "w", np.arange(400) % 4 * 10)
    ready = prepared(table, {"data.weight": "w"})
    assert np.array_equal(ready.split.rows.folds == LEFT_OUT, table["w"] == 0)
    assert set(ready.encoded.rows.weights) == {0.5, 1, 1.5}
    assert "w" not in ready.dataset.inputs
    assert 'Left out, by data.weight: "w"' in ready.dataset.summary()


@pytest.mark.parametrize(
    ("name", "message"),
    [
        ("a.b", r"is \(missing\) on line \d+"),
        ("shop", 'is "s'),
        ("income", "names the target"),
        ("cost", 'data.weight names "cost", but the table has no'),
    ],
)
def test_a_bad_weight_is_named(name, message):
    with pytest.raises(UserError, match=message):
        prepared(customers(), {"data.weight": name})


def test_the_share_the_folds_and_the_seed_each_have_an_effect():
    usual = prepared(customers()).split
    assert len(prepared(customers(), {"split.test_share": 0.5}).split.test.positions) == 200
    assert prepared(customers(), {"split.folds": 3}).split.rows.folds.max() == 2
    assert set(prepared(customers(), {"split.seed": 1}).split.test.positions) != set(
        usual.test.positions
    )


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"split.group": "Shop"}, 'Did you mean "shop"'),
        ({"split.group": "a.b"}, "is blank in"),
        ({"split.time": "shop"}, "needs dates or numbers"),
        ({"split.group": "income"}, "independent rows or groups"),
    ],
)
def test_a_split_that_cannot_work_says_why(changes, message):
    with pytest.raises(UserError, match=message):
        prepared(customers(), changes)
