"""A table reads the same however it was saved, or the error says where it is broken."""

import bz2
import gzip
import io
import lzma
import zipfile

import numpy as np
import openpyxl
import pandas as pd
import pyarrow as pa
import pytest
from hypothesis import HealthCheck, example, given, settings
from hypothesis import strategies as st

from foldwise.data.ingest import read_dataset
from foldwise.data.schema import Dataset
from foldwise.errors import UserError
from foldwise.params import DataParams

HEADER = "size,town,y\n"
BODY = "1.5,Oslo,a\n2.25,Köln,b\n3,Oslo,a\n4.5,Köln,b\n,Oslo,a\n6.5,New York,b\n"
CLEAN = HEADER + BODY


def zipped(**members):
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w") as archive:
        for name, content in members.items():
            archive.writestr(name, content)
    return buffer.getvalue()


def workbook(**sheets):
    book, buffer = openpyxl.Workbook(), io.BytesIO()
    book.remove(book.active)
    for name, rows in sheets.items():
        sheet = book.create_sheet(name)
        for row in rows:
            sheet.append(row)
    book.save(buffer)
    return buffer.getvalue()


def npz(**arrays):
    buffer = io.BytesIO()
    np.savez(buffer, **arrays)
    return buffer.getvalue()


ROWS = [line.split(",") for line in CLEAN.splitlines()]
FORMS = {
    "tabs": CLEAN.replace(",", "\t"),
    "bars": CLEAN.replace(",", "|"),
    "decimal commas": CLEAN.replace(",", ";").replace(".", ","),
    "padding": CLEAN.replace(",", " , "),
    "quotes after spaces": CLEAN.replace(",Oslo", ', "Oslo"'),
    "crlf": CLEAN.replace("\n", "\r\n"),
    "cr": CLEAN.replace("\n", "\r"),
    "bom": CLEAN.encode("utf-8-sig"),
    "utf-16": CLEAN.encode("utf-16"),
    "cp1252": CLEAN.encode("cp1252"),
    "decomposed accents": CLEAN.replace("ö", "o\N{COMBINING DIAERESIS}"),
    "title": "Sizes by town\nExported on Monday\n\n" + CLEAN,
    "padded title": "Sizes by town,,\n,,\n" + CLEAN,
    "separator hint": "sep=;\n" + CLEAN.replace(",", ";"),
    "empty rows": HEADER + "\n,,\n" + BODY + ",,\n \n\n",
    "footer": CLEAN + "\nSource: a survey\n",
    "total": CLEAN + "Total,2,6\n",
    "separator at line ends": CLEAN.replace("\n", ",\n"),
    "separator at data line ends": HEADER + BODY.replace("\n", ",\n"),
    "question mark": CLEAN.replace("\n,", "\n?,"),
    "gzip": gzip.compress(CLEAN.encode()),
    "bzip2": bz2.compress(CLEAN.encode()),
    "xz": lzma.compress(CLEAN.encode()),
    "zstd": pa.compress(CLEAN.encode(), "zstd", asbytes=True),
    "zip": zipped(table=CLEAN),
    "later sheet": workbook(About=[["Target", "y"]], Data=[["Sizes"], [], *ROWS]),
    "offset in a sheet": workbook(Data=[[], *([None, *row] for row in ROWS)]),
}


@pytest.mark.parametrize("form", FORMS)
def test_a_saved_form_reads_like_the_clean_file(read, form):
    dataset, clean = read(FORMS[form]), read(CLEAN)
    pd.testing.assert_frame_equal(dataset.table, clean.table)
    assert dataset.source.digest == clean.source.digest


def arff(frame):
    kinds = {name: "numeric" if frame[name].dtype.kind in "if" else "string" for name in frame}
    head = "".join(f"@attribute '{name}' {kind}\n" for name, kind in kinds.items())
    rows = (
        ",".join("?" if pd.isna(cell) else f"'{cell}'" for cell in row)
        for row in frame.itertuples(index=False)
    )
    return f"% made up\n@relation table\n{head}@data\n" + "\n".join(rows)


def excel(frame):
    buffer = io.BytesIO()
    frame.to_excel(buffer, index=False)
    return buffer.getvalue()


WRITERS = [
    lambda frame: frame.to_csv(index=False),
    lambda frame: frame.to_csv(index=False, sep="\t", date_format="%d %b %Y").encode("utf-16"),
    lambda frame: frame.to_csv(index=False, sep=";", decimal=",", date_format="%d.%m.%Y"),
    lambda frame: frame.to_json(orient="records", lines=True, date_format="iso"),
    lambda frame: frame.to_json(orient="records", date_format="iso"),
    excel,
    arff,
]
CELLS = {
    "int64": st.integers(-(10**9), 10**9),
    "float64": st.none() | st.integers(-(10**7), 10**7).map(lambda cents: cents / 100),
    "boolean": st.none() | st.booleans(),
    "str": st.sampled_from([None, "NA", "None", "a, b", "a;b", 'a "b"', "é", "001", "x y"]),
    "datetime64[us]": st.none()
    | st.dates().map(lambda day: f"2020-{day.month}-{13 + day.day // 2}"),
}


@st.composite
def tables(draw):
    rows = draw(st.sampled_from([6, 9, 40]))
    dtypes = draw(st.lists(st.sampled_from(sorted(CELLS)), min_size=1, max_size=4))
    columns = {
        f"cost {at} (€)": pd.Series(
            draw(st.lists(CELLS[kind], min_size=rows, max_size=rows)), dtype=kind
        )
        for at, kind in enumerate(dtypes)
    }
    labels = draw(st.sampled_from([(0, 1), ("NA", "EU"), (False, True), ("01", "1")]))
    return pd.DataFrame(columns | {"v": np.arange(rows) / 4, "y": np.resize(labels, rows)})


@settings(
    max_examples=25,
    derandomize=True,
    database=None,
    deadline=None,
    suppress_health_check=[HealthCheck.function_scoped_fixture, HealthCheck.too_slow],
)
@given(frame=tables())
@example(frame=pd.DataFrame({"day": pd.NaT, "v": np.arange(6) / 4, "y": [0, 1] * 3}))
def test_any_table_reads_back_the_same_from_every_format(read, frame):
    expected = read(frame.to_parquet())
    for column in expected.schema.inputs:
        if column.kind != "category":
            assert (
                expected.table[column.name].dropna().tolist()
                == frame[column.name].dropna().tolist()
            )
    for write in WRITERS:
        dataset = read(write(frame))
        assert dataset.schema.labels == expected.schema.labels
        assert [c.kind for c in dataset.schema.columns] == [c.kind for c in expected.schema.columns]
        pd.testing.assert_frame_equal(dataset.table, expected.table)
        assert dataset.source.digest == expected.source.digest


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (CLEAN + "<<<<<<< HEAD\n1,a,a\n=======\n2,a,a\n>>>>>>> b\n", "Line 8 is a git conflict"),
        (HEADER + BODY * 30 + "<<<<<<< HEAD\n" + BODY, "Line 182 is a git conflict"),
        (CLEAN + CLEAN, "Line 8 repeats the header"),
        (CLEAN + "1,Washington, DC,a\n", "Line 8 has 4 cells, but the table has 3"),
        (CLEAN + "1,a\n" + BODY, "Line 8 has 2 cells"),
        (CLEAN + "a remark\n" + BODY, "Line 8 has 1 cell,"),
        (CLEAN + '1,Oslo,"a\n' + BODY, "Line 8 opens a quote"),
        ("", "It is empty"),
        (HEADER, "no rows of data"),
        (bytes(range(256)) * 9, "not CSV, Excel"),
        (gzip.compress(CLEAN.encode())[:-9], "damaged or cut short"),
        (FORMS["later sheet"][:-50], "damaged or cut short"),
        (b"PAR1 and no more", "not a whole Parquet file"),
        (zipped(one=CLEAN, two=CLEAN), 'several files: "one", "two"'),
        ('{"x": 1, "y": 0}\n{"x": 2, "y"\n', "Line 2 is not valid JSON"),
        ("@relation r\n@attribute y {a}\n@data\nb\n", "not valid ARFF.*line 4"),
        (npz(a=np.zeros(3)), "Name them x and y"),
        (npz(x=np.zeros((3, 2)), y=np.zeros(2)), "one label for each of the 3 rows"),
        (npz(x=np.array([{}, {}]), y=np.zeros(2)), "plain numbers or text"),
        (CLEAN.replace("town", "y"), 'the target "y" twice'),
        (CLEAN.replace(",y", ",Y"), 'no such column. Did you mean "Y"'),
        (BODY, "no header, so its columns are column_1 to column_3"),
    ],
    ids=lambda value: value if isinstance(value, str) and "\n" not in value else "",
)
def test_a_broken_file_is_named_with_its_fault(read, content, message):
    with pytest.raises(UserError, match=f"table.csv: .*{message}"):
        read(content)


def test_a_missing_file_suggests_its_neighbour(save):
    with pytest.raises(UserError, match=r'no such file. Did you mean "table.csv"'):
        read_dataset(DataParams(path=str(save(CLEAN).with_name("tabel.csv"))))


@pytest.mark.parametrize("title", ["", "|a title\n"])
@pytest.mark.parametrize("separator", [",", ", ", " ", "   "])
def test_a_file_without_a_header_keeps_its_first_row(read, title, separator):
    body = "".join(f"{row}.5,{row % 4},7,{'ab'[row % 2]}\n" for row in range(8))
    table = read(title + body.replace(",", separator), target="column_4").table
    assert list(table) == ["column_1", "column_2", "column_3", "column_4"]
    assert table["column_1"].tolist() == [row + 0.5 for row in range(8)]


def test_years_can_be_column_names(read):
    assert list(read("2019,2020,2021\n" + "1,2,0\n3,4,1\n" * 3, target=2021).table) == [
        "2019",
        "2020",
        "2021",
    ]


def test_row_names_from_r_need_no_heading(read):
    rows = "".join(f"r{row},{row / 2},{row % 2}\n" for row in range(6))
    assert list(read("x,y\n" + rows).table) == ["Unnamed: 0", "x", "y"]


def test_awkward_headers_are_kept_and_a_repeated_one_is_named(read):
    dataset = read("a.b,cost (€),x/y, padded ,<b>,a.b,y\n" + "1,2,3,4,5,6,a\n2,3,4,5,6,7,b\n" * 3)
    assert list(dataset.table) == ["a.b", "cost (€)", "x/y", "padded", "<b>", "a.b.1", "y"]
    assert dataset.source.notes == (
        'The header repeats "a.b"; the later column is called "a.b.1".',
    )


def test_lines_are_those_of_the_file(read):
    dataset = read("Title\n\n" + HEADER + '1,"two\nlines",a\n\n' + BODY)
    assert dataset.lines.tolist() == [4, 7, 8, 9, 10, 11, 12]


def test_an_accent_far_down_decides_the_encoding(read):
    content = HEADER + "1,Oslo,a\n2,Bern,b\n" * 5000 + BODY
    assert "Köln" in read(content.encode("cp1252")).table["town"].tolist()


def test_another_code_page_can_be_named(read):
    content = CLEAN.replace("Köln", "Омск").encode("cp1251")
    assert "data.encoding" in read(content).source.notes[0]
    assert "Омск" in read(content, encoding="cp1251").table["town"].tolist()


def test_a_sheet_can_be_named(read):
    book = workbook(Large=ROWS + ROWS[1:], Small=ROWS)
    assert (len(read(book).table), len(read(book, sheet="Small").table)) == (12, 6)
    with pytest.raises(UserError, match='Did you mean "Small"'):
        read(book, sheet="smal")


def test_a_sheets_true_numbers_are_not_taken_for_grouped_text(read):
    rows = [["text", "true", "y"], *[["1,5", 1.234, "a"], ["2,5", "n/a", "b"]] * 3]
    assert read(workbook(Data=rows)).table.iloc[0].tolist() == [1.5, 1.234, "a"]


def test_arff_keeps_declared_categories_and_reads_dates(read):
    head = '@relation r\n@attribute k {1,2}\n@attribute d date "yyyy-MM-dd"\n@attribute y {a,b}\n'
    dataset = read(head + "@data\n" + "1,2020-01-02,a\n2,2020-02-03,b\n" * 3)
    assert [column.kind for column in dataset.schema.columns] == ["category", "date"]
    assert dataset.lines[0] == 6


@pytest.mark.parametrize("target", ["label", "y", "y_train"])
def test_images_become_pixel_columns_with_their_own_test_rows(read, target):
    x, y = np.arange(8 * 6, dtype=np.uint8).reshape(8, 2, 3), np.arange(8) % 2
    x[:, 0, 0] = 0
    dataset = read(npz(x_train=x[:6], y_train=y[:6], x_test=x[6:], y_test=y[6:]), target=target)
    pixels = dataset.table.drop(columns="label").to_numpy()
    assert pixels.dtype == np.uint8
    assert np.array_equal(pixels, x.reshape(8, 6))
    assert (dataset.schema.image, dataset.source.test_rows) == ((2, 3, 1), 2)
    assert len(dataset.schema.inputs) == 6


def test_plain_arrays_are_an_ordinary_table(read):
    dataset = read(npz(X=np.arange(12.0).reshape(6, 2), y=np.arange(6) % 2))
    assert list(dataset.table) == ["column_1", "column_2", "label"]
    assert dataset.schema.image is None


@pytest.mark.parametrize(
    ("name", "expected"),
    [("pima.csv.gz", "pima"), ("credit.g.arff", "credit.g"), ("plain", "plain")],
)
def test_a_source_is_named_without_its_endings(save, name, expected):
    assert read_dataset(DataParams(path=str(save(CLEAN, name)), target="y")).source.name == expected


def test_a_data_set_is_stored_whole(read, save, tmp_path):
    dataset = read(CLEAN, test=str(save(HEADER + "7,Rome,a\n", "test.csv")))
    dataset.write(tmp_path / "out")
    stored = Dataset.read(tmp_path / "out")
    pd.testing.assert_frame_equal(stored.table, dataset.table)
    assert (stored.schema, stored.source) == (dataset.schema, dataset.source)
