from dataclasses import replace

import numpy as np
import pytest

from benchmarks.coverage import WORLDS, classes, coverage, values
from foldwise.comparison import intervals

pytestmark = pytest.mark.filterwarnings("error:::foldwise")


@pytest.mark.parametrize(
    "world", ["2 classes, 150 rows", "60 groups of 10 rows", "50 groups of 10 rows"]
)
def test_intervals_cover_the_truth_93_to_97_times_in_100(world):
    shares = coverage(*WORLDS[world], repeats=1000)
    assert all(0.93 <= share <= 0.97 for share in shares.values()), shares


@pytest.mark.parametrize("world", [classes, values])
def test_copies_of_a_row_do_not_narrow_the_intervals(world):
    task, scored = world(np.random.default_rng(0), 200)
    once, copied = intervals(task, scored), intervals(task, scored[np.arange(2000) % 200])
    assert list(once) == list(task.headline)
    np.testing.assert_allclose(list(copied.values()), list(once.values()))


def test_pooling_many_groups_keeps_the_width():
    task, scored = classes(np.random.default_rng(0), 50_000)
    accuracy = task.metrics(scored.y, scored.predictions)["accuracy"]
    low, high = intervals(task, scored)["accuracy"]
    assert high - low == pytest.approx(3.92 * np.sqrt(accuracy * (1 - accuracy) / 50_000), rel=0.1)


def test_a_perfect_score_is_not_passed_off_as_certain():
    task, scored = classes(np.random.default_rng(0), 100)
    found = intervals(task, replace(scored, predictions=np.eye(2)[scored.y]))
    assert found["accuracy"] == pytest.approx((0.962, 1), abs=0.001)
    assert all(0.85 < found[name].low < 0.95 for name in ("f1", "roc_auc"))


def test_a_handful_of_groups_gets_no_interval():
    assert intervals(*classes(np.random.default_rng(0), 400, group_size=100)) == {}


@pytest.mark.parametrize("world", [classes, values])
def test_intervals_on_a_few_rows_are_finite_and_hold_their_score(world):
    random = np.random.default_rng(0)
    for rows in [5, 6, 8, 12] * 25:
        task, scored = world(random, rows)
        scored = replace(scored, predictions=scored.predictions.round(random.integers(3)))
        metrics = task.metrics(scored.y, scored.predictions)
        for name, (low, high) in intervals(task, scored).items():
            assert -1e6 < low - 1e-9 <= metrics[name] <= high + 1e-9 < 1e6, name


@pytest.mark.parametrize("world", [classes, values])
def test_a_weight_counts_as_that_many_copies_in_metrics_and_intervals(world):
    random = np.random.default_rng(0)
    (task, scored), times = world(random, 300), random.integers(1, 6, 300)
    weighted, copied = replace(scored, weights=times / 3), scored[np.repeat(np.arange(300), times)]
    metrics = task.metrics(scored.y, scored.predictions, weighted.weights)
    assert metrics == pytest.approx(task.metrics(copied.y, copied.predictions))
    assert metrics != pytest.approx(task.metrics(scored.y, scored.predictions))
    np.testing.assert_allclose(*(list(intervals(task, s).values()) for s in (weighted, copied)))


@pytest.mark.parametrize(("skill", "ratio"), [(0.01, 1.4), (2, 1)])
def test_out_of_fold_intervals_are_wider_only_for_a_model_with_little_skill(skill, ratio):
    task, test = classes(np.random.default_rng(0), 1000, skill=skill)
    cv = replace(test, folds=test.positions % 5)
    wide, narrow = (np.ptp(intervals(task, scored)["roc_auc"]) for scored in (cv, test))
    assert wide / narrow == pytest.approx(ratio, abs=0.04)
