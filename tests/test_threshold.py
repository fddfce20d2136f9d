from dataclasses import replace

import numpy as np
import pytest

from benchmarks.coverage import classes
from foldwise.errors import UserError
from foldwise.params import DecisionParams

TASK, CV = classes(np.random.default_rng(0), 120, shares=(0.8, 0.2))


def at(threshold, task=TASK):
    if isinstance(threshold, float):
        return task.model_copy(update={"threshold": threshold})
    return task.with_threshold(DecisionParams(threshold=threshold), CV)


@pytest.mark.parametrize("positive", [0, 1])
@pytest.mark.parametrize("metric", ["accuracy", "balanced_accuracy", "f1", "mcc"])
def test_no_threshold_scores_better_than_the_chosen_one(metric, positive):
    task = TASK.model_copy(update={"positive": positive})
    tried = [at(float(each), task) for each in CV.predictions[:, positive]]
    best = max(each.metrics(CV.y, CV.predictions).get(metric, 0) for each in tried)
    assert at(metric, task).metrics(CV.y, CV.predictions)[metric] == pytest.approx(best)


def test_no_threshold_costs_less_than_the_chosen_one():
    def cost(task):
        decided = task.decide(CV.predictions)
        return np.sum(decided > CV.y) + 5 * np.sum(decided < CV.y)

    chosen = at({"false_positive": 1, "false_negative": 5})
    assert cost(chosen) == min(cost(at(float(each))) for each in CV.predictions[:, 1])
    assert chosen.threshold < 0.5


def test_classes_that_lie_apart_are_cut_midway():
    scores = np.where(CV.y, 0.4, 0.2)
    apart = replace(CV, predictions=np.column_stack([1 - scores, scores]))
    chosen = TASK.with_threshold(DecisionParams(threshold="f1"), apart)
    assert chosen.threshold == pytest.approx(0.3)


def test_without_validation_rows_only_a_fixed_threshold_will_do():
    assert at(0.3).with_threshold(DecisionParams(threshold=0.3), None).threshold == 0.3
    with pytest.raises(UserError, match="keeps no rows for validation"):
        TASK.with_threshold(DecisionParams(threshold="f1"), None)
