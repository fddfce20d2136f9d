"""The probability from which the positive class is chosen, found on out-of-fold predictions."""

import numpy as np

from foldwise.errors import UserError
from foldwise.params.decision import Costs, DecisionParams
from foldwise.scoring.metrics import of_decisions, sweep
from foldwise.scoring.outcome import Scored
from foldwise.scoring.task import Regression, Task


def with_threshold(task: Task, params: DecisionParams, cv: Scored | None) -> Task:
    """The task with the threshold asked for: a fixed one, a metric's best, or the cheapest."""
    if isinstance(task, Regression) or task.positive is None:
        return task
    goal = params.threshold
    if isinstance(goal, str | Costs):
        if cv is None:
            raise UserError(
                "decision.threshold is chosen on out-of-fold predictions, but this split keeps no "
                "rows for validation. Give the split folds, or set the threshold to a number."
            )
        goal = _best(goal, *task.claims(cv.y, cv.predictions))
    return task.model_copy(update={"threshold": goal})


def _best(goal: str | Costs, is_positive: np.ndarray, scores: np.ndarray) -> float:
    """The best threshold, midway between two scores; of equally good ones, that nearest to 0.5."""
    distinct, found, false_alarms = sweep(is_positive, scores.astype(np.float64))
    edges = np.concatenate([[1.0], distinct, [0.0]])
    thresholds = (edges[:-1] + edges[1:]) / 2
    found, false_alarms = np.append(0, found), np.append(0, false_alarms)
    positives, negatives = found[-1], false_alarms[-1]
    missed, cleared = positives - found, negatives - false_alarms

    if isinstance(goal, Costs):
        merit = -(goal.false_positive * false_alarms + goal.false_negative * missed)
    else:
        hits = np.column_stack([cleared, found])
        called = np.column_stack([cleared + missed, found + false_alarms])
        merit = of_decisions(hits, np.array([negatives, positives]), called, positive=1)[goal]
    merit = np.nan_to_num(merit)
    if distinct[0] == 1:  # no threshold up to 1 turns every row down
        thresholds, merit = thresholds[1:], merit[1:]
    best = thresholds[merit == merit.max()]
    return float(best[np.abs(best - 0.5).argmin()])
