import re
from pathlib import Path

import numpy as np
import pytest
from pydantic import TypeAdapter

import foldwise
from foldwise.data.schema import Schema
from foldwise.display import figure
from foldwise.errors import UserError
from foldwise.params import Params
from foldwise.rows import Rows
from foldwise.tasks import Classification, Regression, Task


def task_of(labels, y=(0, 1), **params):
    task, y = Schema(columns=(), target="t", labels=labels).task, np.array(y)
    return task.fitted(Params(decision=params), "t", Rows(y, y, y, y))


@pytest.mark.parametrize(
    "labels",
    [
        ("0", "1"),
        ("-1", "1"),
        ("False", "True"),
        ("N", "Y"),
        ("no", "yes"),
        ("<=50K", ">50K"),
        ("tested_negative", "tested_positive"),
        ("Not Fraud", "Fraud"),
    ],
)
def test_a_label_that_means_yes_is_positive_even_if_it_is_the_commoner(labels):
    assert task_of(labels, y=[0, 1, 1, 1]).positive == 1
    assert task_of(labels[::-1], y=[0, 0, 0, 1]).positive == 0


@pytest.mark.parametrize("labels", [("bad", "good"), ("1", "2"), ("F", "M"), ("A", "T")])
def test_otherwise_the_rarer_class_is_positive(labels):
    assert task_of(labels, y=[0, 1, 1]).positive == 0
    assert task_of(labels, y=[0, 0, 1]).positive == 1


@pytest.mark.parametrize(
    ("labels", "named"), [(("bad", "good"), "bad"), (("0", "1"), 0), (("FALSE", "TRUE"), False)]
)
def test_the_user_names_the_positive_class_as_yaml_reads_it(labels, named):
    assert task_of(labels, y=[0, 0, 1], positive=named).positive == 0


def test_an_unknown_positive_class_gets_a_suggestion():
    with pytest.raises(UserError, match='Did you mean "Yes"'):
        task_of(("No", "Yes"), positive="yes")


@pytest.mark.parametrize("labels", [(), ("a", "b", "c")])
@pytest.mark.parametrize(("name", "value"), [("positive", "a"), ("threshold", "f1")])
def test_options_for_two_classes_are_refused_elsewhere(labels, name, value):
    with pytest.raises(UserError, match=f"decision.{name} needs two classes"):
        task_of(labels, **{name: value})


def test_the_threshold_applies_to_the_positive_class():
    task = task_of(("a", "b"), positive="a", threshold=0.25)
    assert task.decide(np.array([[0.2, 0.8], [0.25, 0.75], [0.9, 0.1]])).tolist() == [1, 0, 0]


@pytest.mark.parametrize(
    "task", [Regression(), Classification(labels=("a", "b"), positive=0, threshold=0.3)]
)
def test_a_task_survives_json(task):
    assert TypeAdapter(Task).validate_json(task.model_dump_json()) == task


def test_figures_keep_their_size_and_never_round_up_to_perfect():
    values = [0, 0.77349, 0.99996, -0.00123, 2e-7, 54321.9]
    assert [*map(figure, values)] == ["0", "0.773", "0.9999", "-0.0012", "2.00e-07", "54,322"]


def test_few_modules_ask_which_task_they_have():
    asking = r"isinstance\(.*(Classification|Regression)|(if|not|or|and) [\w.]*\.(labels|classes)\b"
    package = Path(foldwise.__file__).parent
    found = {path.stem for path in package.rglob("*.py") if re.search(asking, path.read_text())}
    # Those that read the target, pick a learner's form or a chart, or serve numbers alone.
    reading = {"infer", "schema", "contender", "pairing", "watching"}
    for_numbers = {"blend", "extrapolation", "model", "pipeline", "copies"}
    learning = {"learners", "trees", "arithmetic", "defaults", "familiarity", "fitted", "models"}
    assert found <= {"classification", "data", "run", *reading, *learning, *for_numbers}
