import json

import numpy as np
import pandas as pd
import pytest
from known_model import ROWS, TEST_ROWS, evaluated
from sklearn.metrics import classification_report

from foldwise.errors import UserError

COUNTER = np.arange(ROWS)


@pytest.mark.parametrize(
    ("labels", "names"),
    [
        (("no", "yes"), {"accuracy", "log_loss", "roc_auc", "f1"}),
        (("a", "b", "c"), {"accuracy", "log_loss", "roc_auc", "f1"}),
        ((), {"rmse", "mae", "r2"}),
    ],
)
def test_metrics_are_plain_numbers_for_test_and_cv(labels, names):
    metrics = json.loads(json.dumps(evaluated(labels).metrics, allow_nan=False))
    assert names <= metrics["test"].keys() == metrics["cv"].keys()


def test_without_validation_there_are_no_cv_scores():
    run = evaluated(cv=False)
    assert list(run.metrics) == ["test"]
    assert run.summary()[1] == "Out of fold: no rows were kept for validation"


def test_the_summary_admits_defeat_first():
    test, cv, losses, verdict = evaluated().summary()
    assert test.startswith("Test, 300 rows: log loss 0.")
    assert cv.startswith("Out of fold, 300 rows: log loss 0.")
    assert "majority class 0.693" in losses
    assert verdict == (
        "The model is worse than the boosted trees; it is within noise of the linear model; "
        "it beats the majority class."
    )


def test_the_scores_by_class_match_scikit_learns():
    run = evaluated(("ant", "bee", "cat"))
    test = run.scored["test"]
    expected = classification_report(test.y, test.predictions.argmax(axis=1), output_dict=True)
    for position, found in enumerate(run.classes.values()):
        own = [found[name] for name in ("precision", "recall", "f1", "rows")]
        assert own == pytest.approx(list(expected[str(position)].values()))
    assert evaluated(()).classes == {}


def test_importance_finds_the_column_that_is_read_and_keeps_every_dtype():
    others = {
        "kind": pd.Categorical(np.where(COUNTER % 2, "a", "b")),
        "flag": pd.array(COUNTER % 3 == 0, dtype="boolean"),
        "day": pd.date_range("2020-01-01", periods=ROWS),
        "word": COUNTER.astype(str),
    }
    (first, rise), *rest = evaluated(others=others).importance.rises.items()
    assert (first, rise.verdict) == ("signal", "worse")
    assert {name: rise.difference for name, rise in rest} == dict.fromkeys(others, 0)
    assert evaluated(importance=False).importance is None


def test_importance_finds_one_column_in_two_thousand():
    found = evaluated(others={f"c{n}": COUNTER.astype(np.int16) for n in range(1999)}).importance
    assert (next(iter(found.rises)), len(found.rises), found.inputs) == ("signal", 20, 2000)


@pytest.mark.parametrize(
    ("column", "first", "last"),
    [
        (np.where(COUNTER % 2, "b", "a"), "a", "b"),
        (pd.array([True, False, None] * 200, dtype="boolean"), "False", "(missing)"),
        (COUNTER / 2, "150 to 179.5", "270 to 299.5"),
        (np.where(COUNTER < 580, 0, COUNTER), "0", "580 to 599"),
        (pd.date_range("2020-01-01", periods=ROWS), "2020-10-27 to 2020-12-25", None),
        (pd.Categorical(np.maximum(COUNTER, 500).astype(str)), "500", "(89 rarer values)"),
    ],
)
def test_slices_share_out_the_test_rows(column, first, last):
    run = evaluated(others={"by": column}, slices=["by"], importance=False)
    found = run.slices["by"]
    assert found[0].name == first
    assert last in (None, found[-1].name)
    assert sum(each.rows for each in found) == TEST_ROWS
    right = sum(each.rows * each.metrics["accuracy"] for each in found)
    assert right / TEST_ROWS == pytest.approx(run.metrics["test"]["accuracy"])


def test_an_unknown_slice_gets_a_suggestion():
    with pytest.raises(UserError, match=r'evaluate\.slices names "Noise".*Did you mean "noise"'):
        evaluated(slices=["Noise"])


def test_mistakes_come_most_confident_first_with_their_own_lines():
    run = evaluated(("a", "b", "c"), others={"line": COUNTER + 2})
    test = run.scored["test"]
    confidences = test.predictions.max(axis=1)[test.predictions.argmax(axis=1) != test.y]
    assert [each.severity for each in run.mistakes] == sorted(confidences, reverse=True)[:10]
    assert all(each.cells["line"] == str(each.line) for each in run.mistakes)
    assert all(each.actual != each.predicted for each in run.mistakes)


def test_images_get_pictures_and_no_importance():
    run = evaluated(others={f"p{n}": COUNTER + n for n in range(5)}, image=(2, 3, 1))
    worst = run.mistakes[0]
    assert run.importance is None
    assert worst.picture[0, :, 0].tolist() == [worst.line - 2, worst.line - 1, worst.line]
