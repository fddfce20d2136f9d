from dataclasses import replace

import numpy as np
import pytest
from scipy.stats import ttest_rel

from benchmarks.coverage import PAIRS, classes, trained, values
from foldwise.comparison import intervals, paired
from foldwise.errors import UserError


def two_runs(world=classes, rows=3000, folds=5):
    """A task, an ideal model's predictions, and those of a noisier one."""
    random = np.random.default_rng(0)
    task, ideal = world(random, rows)
    ideal = replace(ideal, folds=ideal.positions % folds)
    return task, ideal, trained(random, task, ideal, seed_luck=0)


@pytest.mark.parametrize(
    "pair", ["60 groups of 10 rows, 5 folds", "lucky seeds, 3,000 rows, 5 folds"]
)
def test_equally_good_runs_are_seldom_called_different(pair):
    assert PAIRS[pair](300) <= 0.05


@pytest.mark.parametrize("world", [classes, values])
def test_a_real_difference_is_found_and_given_in_the_loss(world):
    task, good, poor = two_runs(world, rows=10_000)
    found = paired(task, good, poor)
    losses = [task.metrics(run.y, run.predictions)[task.loss_name] for run in (good, poor)]
    assert found.difference == pytest.approx(losses[0] - losses[1])
    assert (found.verdict, paired(task, poor, good).verdict) == ("better", "worse")
    assert found.sentence("Wide", "narrow").startswith("Wide is better than narrow: ")


def test_on_test_rows_the_interval_is_near_the_paired_t_interval():
    task, *runs = two_runs()
    good, poor = (replace(run, folds=run.folds * 0 - 1) for run in runs)
    found = paired(task, good, poor)
    expected = ttest_rel(*(task.row_losses(run.y, run.predictions) for run in (good, poor)))
    assert (found.low, found.high) == pytest.approx(tuple(expected.confidence_interval()), abs=2e-3)


def test_one_fold_gives_no_verdict():
    found = paired(*two_runs(folds=1))
    assert found.high < 0
    assert found.verdict == "undecided"
    assert "cannot be told from a luckier training seed" in found.sentence()
    assert "seed" not in paired(*two_runs()).sentence()


def test_one_huge_target_hides_no_win_over_the_mean():
    random = np.random.default_rng(0)
    task, run = values(random, 400)
    predicted = np.exp(run.predictions)
    predicted[0] *= 3000
    run = replace(run, y=predicted[:, 0] * random.lognormal(0, 0.3, 400), predictions=predicted)
    assert paired(task, run, run.scored(0 * predicted + run.y.mean())).verdict == "better"
    found = intervals(task, run)
    assert found["r2"].low > 0
    assert found["rmse"].low >= found["mae"].low > 0


def test_weights_decide_which_run_is_better():
    task, good, _ = two_runs(rows=10_000)
    first = good.positions[:, None] < 5000
    a, b = (good.scored(np.where(own, good.predictions, 0.5)) for own in (first, ~first))
    for weight, verdict in ((9, "better"), (1 / 9, "worse")):
        weights = np.where(first[:, 0], weight, 1.0)
        assert (
            paired(task, replace(a, weights=weights), replace(b, weights=weights)).verdict
            == verdict
        )
    with pytest.raises(UserError, match="weigh the rows differently"):
        paired(task, replace(a, weights=weights), b)


def test_one_unlucky_fold_is_not_a_worse_recipe():
    task, run, _ = two_runs()
    stalled = replace(run, predictions=np.where(run.folds[:, None] == 0, 0.5, run.predictions))
    assert paired(task, stalled, run).verdict == "within noise"
    assert paired(task, replace(run, folds=run.positions % 3), stalled).verdict == "within noise"
    blind = [replace(each, folds=0 * run.folds - 1) for each in (stalled, run)]
    assert paired(task, *blind).verdict == "worse"


def test_the_best_of_many_needs_a_wider_lead():
    runs = two_runs()
    once, often = paired(*runs), paired(*runs, tried=50)
    assert often.low < once.low < once.high < often.high
    assert "allowing for the best of 50" in often.sentence()


def test_a_run_is_within_noise_of_itself_in_any_row_order():
    task, run, _ = two_runs(values)
    found = paired(task, run, run[run.positions[::-1]])
    assert (found.low, found.high, found.verdict) == (0, 0, "within noise")


def test_rows_of_one_group_settle_nothing():
    task, *runs = two_runs()
    found = paired(task, *(replace(run, groups=0 * run.groups) for run in runs))
    assert found.verdict == "within noise"
    assert "too few independent rows" in found.sentence()


def test_other_rows_or_targets_are_refused():
    task, a, b = two_runs()
    with pytest.raises(UserError, match=r"different rows \(3,000 and 3,000, with 2,999 in common"):
        paired(task, a, replace(b, positions=b.positions + 1))
    with pytest.raises(UserError, match="different targets"):
        paired(task, a, replace(b, y=1 - b.y))
