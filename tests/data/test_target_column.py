"""Labels, the task, and a given test file."""

import numpy as np
import pytest

from foldwise.errors import UserError

RANDOM = np.random.default_rng(0)


def table(labels, name="y"):
    return f"x,{name}\n" + "".join(f"{row % 7},{label}\n" for row, label in enumerate(labels))


@pytest.mark.parametrize(
    ("labels", "kind"),
    [
        (("bot", "human"), "O"),
        (("False", "True"), "b"),
        (("FALSE", "TRUE"), "O"),
        (("EU", "NA"), "O"),
        (("Apnea", "None"), "O"),
        (("<=50K", ">50K"), "O"),
        (("01", "1"), "O"),
        (("0.0", "1.0"), "O"),
        (("-1", "2", "10"), "i"),
    ],
)
def test_labels_are_kept_apart_and_as_written(read, labels, kind):
    dataset = read(table(labels * 3))
    assert dataset.schema.labels == labels
    assert dataset.y.tolist() == list(range(len(labels))) * 3
    assert dataset.schema.task.label_values.dtype.kind == kind
    assert tuple(map(str, dataset.schema.task.label_values)) == labels


def test_one_class_in_two_spellings_takes_the_commoner(read):
    assert read(table([0, 1] * 3 + ["1.0"])).schema.labels == ("0", "1")


@pytest.mark.parametrize("labels", [[0, 1] * 3, np.arange(6) + 0.5])
def test_blank_labels_are_left_out_and_counted(read, labels):
    dataset = read(table(["", "?", "NA", *labels]))
    assert dataset.table["y"].tolist() == list(labels)
    assert dataset.lines[0] == 5
    assert dataset.source.notes == ('Left out 3 rows with a blank target "y".',)


@pytest.mark.parametrize(
    ("labels", "message"),
    [
        ("ababab" + "cc", 'class "c" has 2 rows. A class needs at least 3 rows. Add rows, merge'),
        ([1, 2, 1, 2, 1, 2, 3], 'class "3" has 1 row.*set data.task to regression'),
        ("aaaaaa", 'is "a" in every row'),
        ([""] * 6, "blank in every row"),
        ([*np.arange(30) / 7, "1.o"], 'Line 32, column "y": "1.o" is not a number'),
    ],
)
def test_a_target_that_cannot_be_learned_is_refused(read, labels, message):
    with pytest.raises(UserError, match=message):
        read(table(labels))


@pytest.mark.parametrize(
    ("name", "values", "task"),
    [
        ("grade", np.repeat([3, 4, 5, 6, 7, 8], [4, 20, 200, 190, 60, 6]), "classification"),
        ("y", RANDOM.integers(0, 10, 500), "classification"),
        ("y", RANDOM.integers(0, 200, 4000), "classification"),
        ("class", np.repeat(np.arange(100, 130), np.arange(3, 33)), "classification"),
        ("y", RANDOM.poisson(2, 1000), "regression"),
        ("y", RANDOM.poisson(30, 1000), "regression"),
        ("y", RANDOM.integers(300, 20_000, 500), "regression"),
        ("price", [5, 10, 20] * 9, "regression"),
        ("y", RANDOM.normal(size=50), "regression"),
    ],
)
def test_the_task_is_inferred(read, name, values, task):
    assert read(table(values, name), target=name).schema.task.kind == task


def test_a_task_in_doubt_is_shown_and_can_be_set(read):
    content = table([1, 2, 3] * 3)
    assert "set data.task to regression" in read(content).source.notes[0]
    assert read(content, task="regression").y.tolist() == [1.0, 2.0, 3.0] * 3


def test_a_test_file_is_read_with_the_training_schema(read, save):
    train = "id,code,y\n" + "".join(f"{row},0{row % 2},{'ab'[row % 2]}\n" for row in range(6))
    dataset = read(train, test=str(save("y;code\nb.;1\n;0\n", "test.csv")))
    assert dataset.schema == read(train).schema
    assert dataset.source.test_rows == 1
    assert dataset.table.iloc[-1][["code", "y"]].tolist() == ["01", "b"]
    assert dataset.source.notes == ('Test file: Left out 1 row with a blank target "y".',)


@pytest.mark.parametrize(
    ("test", "message"),
    [
        ("x,y\n1,a\n2,C\n", 'labels "C", which training lacks: training has "a", "b"'),
        ("x,z\n1,a\n", 'lack the target "y"'),
        ("x,y\n1,a\nten,b\n", 'Line 3, column "x": "ten"'),
    ],
)
def test_a_test_file_that_differs_is_named(read, save, test, message):
    with pytest.raises(UserError, match=f"test.csv: .*{message}"):
        read(table("ababab"), test=str(save(test, "test.csv")))
