"""Published files, as they were saved, against what their index says they hold."""

import json

import pandas as pd
import pytest

from foldwise.data.ingest import read_dataset
from foldwise.params import DataParams

FILES = [
    "adult.data",
    "adult.test",
    "winequality-red.csv",
    "Bank_Personal_Loan_Modelling.xlsx",
    "SeoulBikeData.csv",
    "credit.g.arff",
    "german_credit_data.csv",
    "car_insurance_claim.csv",
    "Sleep_health_and_lifestyle_dataset.csv",
    "Consumo_cerveja.csv",
]


@pytest.mark.parametrize("file", FILES)
def test_a_wild_file_reads_as_its_index_says(datasets, file):
    about = json.loads((datasets / "wild/index.json").read_bytes())[file]
    names = about["column_names"]
    ours = (
        [f"column_{n + 1}" for n in range(len(names))] if "no header" in about["awkward"] else names
    )
    target = ours[names.index(about["target"])]
    dataset = read_dataset(DataParams(path=str(datasets / "wild" / file), target=target))

    assert list(dataset.table) == ours
    table = dataset.table.set_axis(names, axis=1)
    assert len(table) == about["rows"]
    labels = pd.Series(dataset.schema.labels).str.removesuffix(".")[dataset.y]
    assert labels.value_counts().to_dict() == about["class_counts"]
    kinds = dict.fromkeys(about["numeric_columns"], "number")
    kinds |= dict.fromkeys(about["text_columns"], "category")
    kinds |= dict.fromkeys(about["date_columns"], "date")
    kinds |= dict.fromkeys(about["id_columns"], "identifier")
    assert {names[ours.index(c.name)]: c.kind for c in dataset.schema.columns} == kinds
    assert {name: n for name, n in table.isna().sum().items() if n} == about["missing"]
    sums = table[about["numeric_columns"]].sum().to_dict()
    assert sums == pytest.approx(about["numeric_sums"], abs=1e-3)
    for name, span in about["date_columns"].items():
        assert [f"{day:%F}" for day in (table[name].min(), table[name].max())] == span


def test_adult_takes_its_published_test_file(datasets):
    train, test = (str(datasets / "wild" / name) for name in FILES[:2])
    dataset = read_dataset(DataParams(path=train, test=test, target="column_15"))
    assert dataset.source.test_rows == 16_281
    assert dataset.y[-16_281:].sum() == 3_846
