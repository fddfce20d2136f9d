"""New rows are read with the training schema, from whichever program they come."""

import gzip
import io
import json
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest

from foldwise.data.conform import conform
from foldwise.data.infer import conform_target
from foldwise.errors import UserError
from foldwise.io.formats import read_batches

HEADER = "id,size,shop,y,code,illness,member,day\n"
BODY = """\
01,1.234,7,a,001,None,True,2020-03-04
02,0.5,8,b,002,Flu,,2020-03-25
03,,7,a,003,None,False,
04,4,,b,001,Flu,True,2020-05-06
05,5,8,a,002,None,True,2020-05-07
06,6,7,b,003,Flu,False,2020-05-08
"""
TRAIN = HEADER + BODY


@pytest.fixture
def trained(read):
    return read(TRAIN, categorical=["shop"])


@pytest.fixture
def schema(trained):
    return trained.schema


@pytest.fixture
def expected(trained):
    return trained.table[["size", "shop", "code", "illness", "member", "day"]]


def as_text(**changes):
    return pd.read_csv(io.StringIO(TRAIN), dtype=str, keep_default_na=False).assign(**changes)


def conformed(content, schema):
    stream = io.BytesIO(content.encode() if isinstance(content, str) else content)
    return pd.concat(conform(batch, schema) for batch in read_batches(stream, schema.reader(())))


def test_text_pandas_json_and_typed_rows_are_alike(schema, expected):
    guessed = pd.read_csv(io.StringIO(TRAIN))  # makes 1 of 001, 7.0 of 7 and NaN of None
    decoded = pd.DataFrame(json.loads(guessed.to_json(orient="records")), dtype=object)
    shuffled = as_text(extra=1).iloc[:, ::-1].set_axis(range(10, 16))
    for frame in (as_text(), guessed, guessed.convert_dtypes(), decoded, shuffled, expected):
        pd.testing.assert_frame_equal(conform(frame, schema), expected)
        many = conform(pd.concat([frame] * 10), schema)
        pd.testing.assert_frame_equal(many, pd.concat([expected] * 10, ignore_index=True))


@pytest.mark.parametrize("copies", [1, 20])
def test_spellings_of_one_value_are_one_value(schema, copies):
    frame = as_text(
        shop=[7, 7.0, "7", "7.0", " 7", "7,0"], member=[True, "True", "TRUE", 1, "yes", "t"]
    )
    rows = conform(pd.concat([frame] * copies), schema)
    assert set(rows["shop"]) == {"7"}
    assert rows["member"].all(skipna=False)


def test_a_level_is_not_given_back_where_two_could_be_meant(read_column):
    schema = read_column(["001", "01", "NA", ""]).schema
    rows = conform(pd.DataFrame({"x": [1, None, "01"], "other": 1}), schema)
    assert rows["x"].tolist() == ["1", np.nan, "01"]


def test_unseen_blank_and_infinite_values_pass(schema):
    rows = conform(
        as_text(size=[np.inf, 1e39, -1e39, None, "inf", "1e39"], code="new", day=None), schema
    )
    assert rows["size"].isna().all()
    assert rows["day"].isna().all()
    assert set(rows["code"]) == {"new"}


def test_no_rows_keep_their_types(schema, expected):
    rows = conformed(HEADER, schema)
    assert rows.empty
    assert list(rows) == list(expected)
    assert rows["day"].dtype == expected["day"].dtype


def test_a_missing_column_is_named(schema):
    with pytest.raises(UserError, match=r'lack the column "size".*Did you mean "Size"'):
        conform(as_text().rename(columns={"size": "Size"}), schema)


@pytest.mark.parametrize(
    ("column", "value", "problem"),
    [
        ("size", "big", "is not a number"),
        ("size", [1], "is not a number"),
        ("member", "maybe", "is neither true nor false"),
        ("day", "soon", "is not a date"),
        ("day", "03/04/2020", "could have the day or the month first"),
    ],
)
def test_an_unreadable_cell_is_named(schema, column, value, problem):
    frame = as_text().astype(object)
    frame.at[2, column] = value
    with pytest.raises(UserError, match=f'Row 2, column "{column}": ".*" {problem}'):
        conform(frame, schema)


def test_one_row_is_read_by_the_conventions_of_training(read):
    schema = read("x;day;y\n" + "1,5;25/12/1950;a\n2,5;01/02/1990;b\n" * 3).schema
    rows = conform(pd.DataFrame({"x": ["1,234"], "day": ["03/04/39"]}), schema)
    assert rows.iloc[0].tolist() == [1.234, pd.Timestamp("1939-04-03")]


def test_a_files_own_decimal_mark_comes_first(read):
    schema = read("a,b,y\n" + "1.5,2.5,a\n2.5,3.5,b\n" * 3).schema
    assert conformed("a;b\n1,234;0,5\n", schema).iloc[0].tolist() == [1.234, 0.5]


def test_targets_become_positions_or_values(schema, read):
    found = conform_target(pd.Series(["b", " a", None, "c"]), schema)
    np.testing.assert_array_equal(found, [1, 0, np.nan, np.nan])
    truth = read("x,y\n" + "1,TRUE\n2,FALSE\n" * 3).schema
    assert conform_target(pd.Series([True, False]), truth).tolist() == [1, 0]
    price = read("x,y\n1,1.5\n2,2.5\n3,4\n").schema
    np.testing.assert_array_equal(conform_target(pd.Series(["$1,200", ""]), price), [1200, np.nan])


FILES = {
    "clean": TRAIN,
    "no header": BODY,
    "no header or target": as_text().drop(columns="y").to_csv(index=False, header=False),
    "only inputs": as_text().drop(columns=["id", "y"]).to_csv(index=False, header=False),
    "german": "Titel\n" + TRAIN.replace(",", ";").replace(".", ","),
    "gzip": gzip.compress(TRAIN.encode()),
    "parquet": as_text().to_parquet(),
    "json lines": pd.read_csv(io.StringIO(TRAIN)).to_json(orient="records", lines=True),
}


@pytest.mark.parametrize("form", FILES)
def test_any_file_gives_the_same_rows(schema, expected, form):
    pd.testing.assert_frame_equal(conformed(FILES[form], schema), expected)


@pytest.mark.parametrize("header", [HEADER, ""])
@pytest.mark.parametrize("row", range(3))
def test_a_single_row(schema, expected, header, row):
    rows = conformed(header + BODY.splitlines()[row], schema)
    assert rows.astype(object).equals(expected.iloc[[row]].reset_index(drop=True).astype(object))


def test_a_single_column_is_not_split_at_its_spaces(read):
    schema = read("home town,y\n" + "New York,a\nSan Jose,b\n" * 3).schema
    assert conformed("home town\nNew York\nSan Jose\n", schema)["home town"].tolist() == [
        "New York",
        "San Jose",
    ]


def test_a_headerless_file_of_another_width_is_refused(schema):
    with pytest.raises(UserError, match="no header and 3 columns"):
        conformed("1,2,3\n4,5,6\n", schema)


def test_batches_keep_every_row_as_written_with_its_line(schema, save, monkeypatch):
    monkeypatch.setattr("foldwise.io.grid.batch_rows", lambda columns: 5)
    reader = schema.reader(())
    batches = list(read_batches(save(TRAIN + "\n,,,,,,,\n" + BODY + ",,,,,,,\n"), reader))
    rows = pd.concat(batches)
    assert [len(batch) for batch in batches] == [5, 5, 3]
    assert rows.index.tolist() == [*range(2, 8), *range(9, 16)]
    assert rows["id"].tolist()[:2] == ["01", "02"]
    assert reader.share_done == 1


def test_an_error_cites_the_line_in_the_file(schema):
    with pytest.raises(UserError, match='Line 5, column "size": "half"'):
        conformed("Title\n\n" + TRAIN.replace("0.5", "half"), schema)


def test_conform_needs_no_file_format_library():
    code = "import sys, foldwise.data.conform; print(*sys.modules)"
    loaded = set(subprocess.check_output([sys.executable, "-c", code], text=True).split())
    assert "pandas" in loaded
    assert not loaded & {"arff", "chardet", "clevercsv", "python_calamine", "sklearn", "psutil"}


def test_a_lone_row_of_words_is_not_taken_for_a_header(read):
    schema = read("town,shop,y\n" + "Oslo,big,a\nBern,small,b\n" * 3).schema
    assert conformed("Oslo,small\n", schema).iloc[0].tolist() == ["Oslo", "small"]
    assert conformed("Oslo, Ost;small\n", schema).iloc[0].tolist() == ["Oslo, Ost", "small"]


def test_last_rows_of_the_level_total_are_rows_and_a_footer_is_not(read):
    table = "cover,x,y\n" + "Total,1,a\nPart,2,b\n" * 3 + "Total,3,a\n"
    dataset, new = read(table), b"cover,x\nPart,1\nTotal,2\nTotal,3\n"
    assert len(dataset.table) == 7
    for levels, rows in ((["Part", "Total"], 3), (["Part"], 1)):
        assert len(next(read_batches(io.BytesIO(new), dataset.schema.reader(levels)))) == rows
