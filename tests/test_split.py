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


def test_a_time_split_tests_on_the_latest_rows_and_says_what_the_folds_miss():
    table = customers()
    split = prepared(table, {"split.time": "since"}).split
    assert (
        table["since"][split.training.positions].max() < table["since"][split.test.positions].min()
    )
    assert "The folds mix earlier and later rows" in " ".join(split.notes)


def test_training_copies_of_given_test_rows_are_left_out():
    table = customers()
    split = prepared(table, test=pd.concat([customers(50, seed=1), table[:3]])).split
    assert np.flatnonzero(split.rows.folds == LEFT_OUT).tolist() == [0, 1, 2]
    assert split.test.positions.tolist() == list(range(400, 453))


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
