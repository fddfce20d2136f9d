import json

import numpy as np
import pytest

from foldwise.errors import UserError
from foldwise.storage import FORMAT_VERSION
from foldwise.validation.rules import keep_suite
from tests.validation.made_up import customers, dataset_of, validated


@pytest.fixture
def kept(tmp_path):
    path = tmp_path / "expectations" / "kept.json"
    keep_suite(dataset_of(customers()), path)
    return path


@pytest.mark.parametrize(("rows", "seed"), [(600, 0), (100, 1), (600, 2), (20_000, 3)])
def test_the_next_file_from_the_same_source_passes(kept, rows, seed):
    table = customers(rows, seed)
    table["joined"] += np.timedelta64(365, "D")
    assert validated(table, kept).message() == ""


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        (lambda t: t.drop(columns="age"), 'the data lacks "age"'),
        (lambda t: t.assign(income=t.income / 1000), '"income" should have a median'),
        (lambda t: t.assign(age=t.age * 2.2), '"age" should have a median'),
        (lambda t: t.assign(refunds=t.refunds / 100), '"refunds" should have a mean'),
        (lambda t: t.assign(plan=t.plan.cat.rename_categories({"pro": "Pro"})), '"Pro"'),
        (lambda t: t.assign(age=t.age.where(t.index % 4 > 0)), "missing in 150 rows"),
    ],
)
def test_a_broken_file_fails(kept, damage, message):
    validation = validated(damage(customers(seed=1)), kept)
    assert message in validation.message()
    assert "foldwise expect" in validation.message()


def test_a_category_with_rare_values_may_bring_new_ones(tmp_path):
    def with_towns(seed):
        towns = np.random.default_rng(seed).zipf(2, 2000).astype(str)
        return customers(2000, seed).assign(town=towns)

    keep_suite(dataset_of(with_towns(0)), tmp_path / "kept.json")
    later = with_towns(1)
    assert validated(later, tmp_path / "kept.json").passed
    assert not validated(later.replace({"town": {"1": "one"}}), tmp_path / "kept.json").passed


def test_the_file_can_be_edited(kept):
    suite = json.loads(kept.read_text())
    assert suite["format_version"] == FORMAT_VERSION
    suite["expectations"].append({"type": "expect_column_values_to_be_unique", "column": "age"})
    kept.write_text(json.dumps(suite))
    assert '"age" should be unique' in validated(customers(), kept).message()


@pytest.mark.parametrize("text", ["{", "[]", "{}", '{"format_version": 1, "expectations": 3}'])
def test_a_damaged_file_is_named(kept, text):
    kept.write_text(text)
    with pytest.raises(UserError, match=r"kept\.json is not a kept suite"):
        validated(customers(), kept)
