import re

import numpy as np
import pytest

from foldwise.errors import UserError
from foldwise.validation.checks import Validation
from tests.validation.made_up import customers, dataset_of, validated


def test_sound_data_passes_in_one_line_and_no_noise(capfd):
    validation = validated(customers())
    assert validation.passed
    assert validation.summary() == ["13 of 13 checks passed"]
    assert capfd.readouterr() == ("", "")


def test_the_same_data_gives_the_same_file(tmp_path):
    for name in "ab":
        validated(customers(), columns={"age": {"max": 60}}).write(tmp_path / name)
    assert (tmp_path / "a").read_bytes() == (tmp_path / "b").read_bytes()
    assert not Validation.read(tmp_path / "a").passed


def test_a_broken_range_names_the_files_lines_values_and_remedy():
    train, test = customers(), customers(100, seed=1)
    train.loc[5, "age"], test.loc[0, "age"] = 230, -1
    validation = validated(dataset_of(train, test=test), columns={"age": {"min": 0, "max": 120}})
    assert validation.message() == (
        "the data failed 1 check.\n"
        '- "age" should be between 0 and 120, but 2 rows (0.29%) do not comply '
        "(train.csv line 7: 230; test.csv line 2: -1).\n"
        "  Correct the data, or change validate.columns.age in params.yaml."
    )


def test_each_kind_of_column_rule_passes_and_fails():
    met = {
        "age": {"values": list(range(18, 91))},
        "income": {"max_missing": 0.1, "unique": True},
        "plan": {"values": ["basic", "plus", "pro"]},
        "member": {"values": ["yes", False]},
        "joined": {"min": "2022-01-01", "max": "2023-12-31"},
    }
    broken = {
        "age": {"unique": True},
        "income": {"max_missing": 0.01},
        "plan": {"values": ["basic", "plus"]},
        "member": {"values": [True]},
        "joined": {"max": "2023-06-30"},
    }
    table = customers()
    table.loc[0, "joined"] = np.datetime64("2023-12-31T15:00")
    assert validated(table, columns=met).message() == ""
    failures = validated(table, columns=broken).having("failed")
    assert [f.origin for f in failures] == [f"validate.columns.{name}" for name in broken]
    assert all(failure.offenders for failure in failures)


def test_any_expectation_type_runs():
    nobody = {"row_condition": "age > 200", "condition_parser": "pandas"}
    entries = [
        {"type": "expect_column_mean_to_be_between", "column": "age", "max_value": 30},
        {"type": "expect_column_values_to_match_regex", "column": "plan", "regex": "^[bp]"},
        {"type": "expect_compound_columns_to_be_unique", "column_list": ["plan", "member"]},
        {"type": "expect_table_column_count_to_equal", "value": 7},
        {"type": "expect_column_values_to_be_null", "column": "age", "severity": "warning"},
        {"type": "expect_column_values_to_be_null", "column": "plan", **nobody},
        {"type": "expect_column_max_to_be_between", "column": "joined", "max_value": "2024-01-01"},
        {"type": "expect_column_values_to_be_of_type", "column": "plan", "type_": "str"},
        {"type": "expect_column_distinct_values_to_be_in_set", "column": "plan", "value_set": [1]},
        {"type": "expect_column_values_to_not_be_null", "column": "income", "mostly": "0.9"},
        {"type": "expect_column_mean_to_be_between", "column": "plan", "max_value": 1},
    ]
    results = validated(customers(), expectations=entries).results
    results = [result for result in results if result.origin == "validate.expectations"]
    statuses = " ".join(result.status for result in results)
    assert statuses == (
        "failed passed failed passed warning passed passed passed failed passed failed"
    )
    assert results[-1].found.startswith("it could not be checked")


def entry(**arguments):
    return {"expectations": [{"type": "expect_column_values_to_be_between", **arguments}]}


@pytest.mark.parametrize(
    ("params", "message"),
    [
        ({"columns": {"Age": {"min": 0}}}, 'no such column. Did you mean "age"?'),
        ({"columns": {"age": {"min": 9, "max": 1}}}, "min above its max"),
        ({"columns": {"joined": {"min": 2020}}}, "Give dates"),
        ({"allow_leaks": ["incom"]}, 'Did you mean "income"?'),
        ({"expectations": [{"column": "age"}]}, "an entry with no type"),
        (entry(type="expect_column_values_to_be_uniq"), '"expect_column_values_to_be_unique"?'),
        (entry(column="age", max_valeu=3), 'Did you mean "max_value"?'),
        (entry(column="agee", max_value=3), 'Did you mean "age"?'),
        (entry(max_value=3), "column: field required"),
        (entry(column="age", max_value=3, mostly=5), "is not valid: mostly"),
        (entry(column="age", max_value={"$PARAMETER": "x"}), "give max_value a value"),
        (entry(column="age"), "is not valid"),
    ],
)
def test_a_bad_rule_is_refused_by_name(params, message):
    with pytest.raises(UserError, match=re.escape(message)):
        validated(customers(), **params)


def test_built_in_warnings_name_the_place_and_do_not_stop():
    table = customers().astype({"plan": str}).assign(id=np.arange(600) // 2)
    table.loc[3, "age"] = 999_999
    table.loc[8, "plan"] = "Basic"
    table.loc[100:, "income"] = np.nan
    validation = validated(dataset_of(table, kinds={"id": "identifier"}))
    printed = "\n".join(validation.summary())
    assert validation.passed
    assert "line 5: 999999" in printed
    assert 'line 10: "Basic"' in printed
    assert '"income" should be at most 50% missing' in printed
    assert '"id" should be unique' in printed


def test_a_table_that_cannot_be_learned_from_fails():
    message = validated(customers(6)).message()
    assert "at least 10 rows to learn from, but the data has 6" in message


def test_awkward_headers_take_rules():
    names = ["a.b", "cost (€)", "x/y", " padded ", "<b>", "2020", "left"]
    table = customers().set_axis(names, axis=1)
    validation = validated(table, columns={name: {"unique": True} for name in [*names[2:5], 2020]})
    assert [len(failure.offenders) for failure in validation.having("failed")] == [10] * 4


def test_columns_that_differ_only_in_case_each_get_their_own_rule():
    table = customers().assign(AGE=lambda rows: -rows["age"])
    for name, passes in (("age", True), ("AGE", False)):
        rule = {"type": "expect_column_min_to_be_between", "column": name, "min_value": 0}
        assert validated(table, columns={name: {"min": 0}}).passed == passes
        assert validated(table, expectations=[rule]).passed == passes


def test_a_failure_gives_the_stray_values_and_the_share_that_mostly_counts():
    table = customers(600).assign(sparse=np.repeat([1, 9, np.nan], [30, 30, 540]))
    known = {"column": "plan", "value_set": ["basic", "plus"]}
    rules = [
        {"type": "expect_column_distinct_values_to_be_in_set"} | known,
        {"type": "expect_column_values_to_be_in_set", "column": "sparse", "value_set": [1]},
    ]
    message = validated(table, expectations=[rules[0], rules[1] | {"mostly": 0.9}]).message()
    assert 'the data also has "pro"' in message and "(50% of those with a value)" in message
