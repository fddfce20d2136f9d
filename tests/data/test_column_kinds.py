"""How cells are read, and which kind each column gets."""

import numpy as np
import pandas as pd
import pytest

from foldwise.data.ingest import read_dataset
from foldwise.errors import UserError
from foldwise.params import DataParams

RANDOM = np.random.default_rng(0)
NAN = float("nan")


@pytest.mark.parametrize("copies", [1, 40], ids=["short", "long"])
@pytest.mark.parametrize(
    ("cells", "expected"),
    [
        (["$1,200 ", "$0", "-$3.50"], [1200, 0, -3.5]),
        (["$1,200", "$900"], [1200, 900]),
        (["1.200,50 €", "3,5 €", "1.000 €"], [1200.5, 3.5, 1000]),
        (["1,234", "1,234,567", "12"], [1234, 1234567, 12]),
        (["1,234", "0,125"], [1.234, 0.125]),
        (["1.234", "2.345"], [1.234, 2.345]),
        (["1,234.5", "12,34,567"], [1234.5, 1234567]),
        (["1 234,5", "2'000"], [1234.5, 2000]),
        (["80%", "7.5 %"], [0.8, 0.075]),
        (["(5)", "\N{MINUS SIGN}2", "+3", "4-"], [-5, -2, 3, -4]),
        (["1e-5", "2.5E3", ".5"], [1e-5, 2500, 0.5]),
        (["1", "?", "NA", "n/a", "-", "#DIV/0!", "2"], [1, NAN, NAN, NAN, NAN, NAN, 2]),
        (["1", "inf", "-inf", "1e39", "2"], [1, NAN, NAN, NAN, 2]),
    ],
)
def test_numbers_as_people_write_them(read_column, cells, expected, copies):
    values = read_column(cells * copies).table["x"]
    np.testing.assert_array_equal(values[: len(cells)], expected)


@pytest.mark.parametrize("copies", [1, 40], ids=["short", "long"])
def test_an_open_comma_needs_a_parameter(read_column, copies):
    cells = ["1,234", "2,500", "7"] * copies
    with pytest.raises(UserError, match=r'Line 2, column "x": "1,234".*data\.decimal'):
        read_column(cells)
    assert read_column(cells, decimal=".").table["x"][0] == 1234
    assert read_column(cells, decimal=",").table["x"][0] == 1.234


def test_other_columns_settle_an_open_mark(read):
    assert read("a;b;y\n" + "1,5;25.461;a\n2,5;26.000;b\n" * 3).table["b"][0] == 25461


@pytest.mark.parametrize("cells", [range(100, 400), [0, 1] * 2000, [1.5, 2, 3, 4, 5, 6]])
def test_a_typo_among_numbers_is_named(read_column, cells):
    cells = [*cells[:3], "1o", *cells[3:]]
    with pytest.raises(UserError, match='Line 5, column "x": "1o" is not a number'):
        read_column(cells)
    assert read_column(cells, missing=["1o"]).table["x"].isna().sum() == 1
    assert not read_column(cells, drop=["x"]).schema.columns[0].used


@pytest.mark.parametrize(
    "spelling",
    [
        "%Y-%m-%d",
        "%Y/%m/%d",
        "%d/%m/%Y",
        "%m/%d/%y",
        "%d.%m.%Y",
        "%d-%b-%y",
        "%B %d, %Y",
        "%d %b %Y",
    ],
)
@pytest.mark.parametrize("time", ["", " %H:%M", " %I:%M:%S %p", " %H:%M:%S+00:00"])
def test_dates_in_the_usual_spellings(read_column, spelling, time):
    moments = pd.to_datetime(["2020-03-04 17:30", "2021-12-25 08:00"])
    moments = moments if time else moments.normalize()
    values = read_column([*moments.strftime(spelling + time), ""]).table["x"]
    assert values[:2].tolist() == moments.tolist()
    assert pd.isna(values[2])


def test_an_open_date_order_needs_a_parameter(read_column):
    cells = ["03/04/2020", "05/06/2020"]
    with pytest.raises(UserError, match=r'"03/04/2020".*data\.dates'):
        read_column(cells)
    assert read_column(cells, dates="day_first").table["x"][0].month == 4
    assert read_column(cells, dates="month_first").table["x"][0].month == 3


def test_an_impossible_date_is_named(read_column):
    with pytest.raises(UserError, match=r'Line 4, column "x": "2020-02-30".* is not a date'):
        read_column(["2020-02-01", "2020-02-02", "2020-02-30"])


def test_two_digit_years_stay_together(read_column):
    births = read_column([f"16-Mar-{year}" for year in (18, 39, 56, 70, 87)]).table["x"]
    assert births.dt.year[:5].tolist() == [1918, 1939, 1956, 1970, 1987]


@pytest.mark.parametrize(
    ("name", "cells", "kind"),
    [
        ("n", range(1, 61), "identifier"),
        ("n", [*range(30), *range(30)], "identifier"),
        ("n", RANDOM.permutation(60), "identifier"),
        ("CustomerId", RANDOM.integers(10**7, 10**8, 60), "identifier"),
        ("account number", RANDOM.integers(10**7, 10**8, 60), "identifier"),
        ("x", [f"C-{row}" for row in range(60)], "identifier"),
        ("store_id", [11, 12, 13] * 20, "category"),
        ("salary", sorted(RANDOM.choice(90_000, 60, replace=False)), "number"),
        ("paid", RANDOM.normal(size=60), "number"),
        ("x", ["1", "2", "3+"] * 20, "category"),
        ("x", ["1", "2"] * 30 + ["3+"], "category"),
        ("x", ["1", "2", "many"] * 20, "category"),
        ("x", ["126/83", "125/80"], "category"),
        ("x", ["Y", ""], "category"),
        ("x", [f"it came on day {row}" for row in range(60)], "text"),
        ("x", ["TRUE", "false"], "boolean"),
        ("x", ["7"], "constant"),
        ("x", [""], "constant"),
    ],
)
def test_kinds(read_column, name, cells, kind):
    dataset = read_column(cells, name)
    assert dataset.schema.columns[0].kind == kind
    assert name in dataset.table


def test_a_missing_boolean_stays_distinct(read_column):
    assert read_column(["True", "", "False"]).table["x"][:3].tolist() == [True, pd.NA, False]


@pytest.mark.parametrize("cells", [["001", "01", "1"], ["NA", "None", "none"]])
def test_levels_stay_text_and_distinct(read_column, cells):
    values = read_column(cells).table["x"]
    assert values[:3].tolist() == cells
    assert values.dtype == "category"


def test_kinds_can_be_set(read_column):
    assert read_column([7, 8.0], categorical=["x"]).table["x"][:2].tolist() == ["7", "8"]
    assert read_column(["007", "08"], kinds={"x": "number"}).table["x"][:2].tolist() == [7, 8]
    assert read_column(range(60), kinds={"x": "number"}).schema.columns[0].used
    with pytest.raises(UserError, match=r'data\.drop names "othr".*Did you mean "other"'):
        read_column([1, 2], drop=["othr"])


def test_incomplete_rows_can_be_left_out(read_column):
    dataset = read_column([1, 2, 3, 4, 5, 6, "", ""], incomplete_rows="drop", drop=["x"])
    assert len(dataset.table) == len(dataset.y) == len(dataset.lines) == 6
    assert dataset.source.notes == ("Left out 2 rows with a missing value.",)


def test_a_table_needs_an_input(read):
    with pytest.raises(UserError, match="No column is left"):
        read("x,y\n" + "1,a\n1,b\n" * 3)


def test_the_summary_says_what_is_left_out_and_why(read):
    rows = (f"{row},7,,{row % 3},{row % 4 or 'inf'},{'ab'[row // 15]}\n" for row in range(30))
    assert read("n,same,empty,old,x,y\n" + "".join(rows), drop=["old"]).summary()[1:] == [
        'Classification of "y": "a" (15), "b" (15)',
        'Number (infinite and huge values are read as missing): "x"',
        'Left out, identifier (a running number): "n"',
        'Left out, constant (the same in every row): "same"',
        'Left out, constant (empty): "empty"',
        'Left out, by data.drop: "old"',
    ]


def test_the_summary_of_a_wide_table_is_short(read):
    frame = pd.DataFrame(RANDOM.normal(size=(6, 300))).add_prefix("x").assign(y=[0, 1] * 3)
    lines = read(frame.to_csv(index=False)).summary()
    assert len(lines) == 3
    assert lines[2].endswith('"x5" and 294 more')


def test_an_index_that_was_saved_twice_is_an_identifier():
    kept = np.random.default_rng(0).choice(5000, 100, replace=False)
    table = pd.DataFrame({"Unnamed: 0.1": kept, "x": kept % 7 / 2, "y": kept % 2})
    schema = read_dataset(DataParams(target="y"), table).schema
    assert [column.name for column in schema.inputs] == ["x"]
