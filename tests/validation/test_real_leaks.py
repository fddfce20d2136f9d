"""The leak checks on published tables, read as a user's would be."""

import json

import pytest

from foldwise.data.ingest import read_dataset
from foldwise.params import DataParams
from tests.validation.made_up import validated


def test_wild_tables_stop_at_their_leaks_and_nowhere_else(datasets):
    index = json.loads((datasets / "wild/index.json").read_text(encoding="utf-8"))
    for name, entry in index.items():
        if "no header" not in entry["awkward"]:
            dataset = read_dataset(
                DataParams(path=str(datasets / "wild" / name), target=entry["target"])
            )
            stopped = [failure.statement for failure in validated(dataset).having("failed")]
            leaks = entry["leak_columns"]
            assert stopped == [f'"{leak}" should not give the target away' for leak in leaks], name


@pytest.mark.parametrize(
    ("path", "target", "strongest"),
    [
        ("examples/online_shoppers_intention.csv", "Revenue", "PageValues"),
        ("examples/data_banknote_authentication.txt", "column_5", "column_1"),
        ("examples/diabetes.csv", "Outcome", "Glucose"),
        ("regression/diamonds.csv.gz", "price", "carat"),
    ],
)
def test_strong_honest_columns_pass_without_a_warning(datasets, path, target, strongest):
    validation = validated(read_dataset(DataParams(path=str(datasets / path), target=target)))
    assert validation.signals[0].column == strongest
    assert {result.status for result in validation.results} == {"passed"}


def test_the_chance_repeats_between_adults_files_are_only_reported(datasets):
    train, test = (str(datasets / f"wild/adult.{ending}") for ending in ("data", "test"))
    validation = validated(read_dataset(DataParams(path=train, test=test, target="column_15")))
    assert validation.passed
    assert "shares 26 rows" in validation.summary()[1]
