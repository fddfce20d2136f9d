import numpy as np
import pandas as pd

from foldwise.reports.data import data_report
from tests.validation.made_up import customers, dataset_of, validated

MARKUP = '"><img src="missing.png" onerror="document.title=1">'


def report(dataset, path, **params):
    path.write_text(data_report(dataset, validated(dataset, **params)), encoding="utf-8")
    return path.read_text(encoding="utf-8")


def test_markup_is_shown_as_text_and_nothing_is_fetched(page, tmp_path):
    table = customers().rename(columns={"age": "<b>age</b>", "plan": MARKUP})
    table[MARKUP] = table[MARKUP].cat.rename_categories({"pro": "</td><script>pro</script>"})
    table["left"] = table["left"].replace({"yes": "</svg><u>yes</u>", "no": "<=50K"})
    path = tmp_path / "data.html"
    report(dataset_of(table), path, columns={MARKUP: {"values": ["basic", "plus"]}})
    requests = []
    page.on("request", lambda request: requests.append(request.url))
    page.goto(path.as_uri())

    text = page.inner_text("body")
    for written in (MARKUP, "<b>age</b>", "</svg><u>yes</u>", "<=50K", "<script>pro</script>"):
        assert written in text
    assert page.locator("img, script, u, h3 b, th b").count() == 0
    assert page.inner_text(".verdict strong") == "The data failed 1 check"
    first_line = 2 + np.flatnonzero(table[MARKUP].str.contains("pro"))[0]
    assert page.locator(".offenders td").nth(1).inner_text() == str(first_line)
    assert page.locator(".charts .card").count() == 6
    assert requests == [path.as_uri()]


def test_the_same_data_gives_the_same_page(tmp_path):
    pages = [report(dataset_of(customers()), tmp_path / name) for name in "ab"]
    assert pages[0] == pages[1]


def test_copies_and_unused_columns_are_reported(tmp_path):
    table = pd.concat([customers(100)] * 2).assign(id=range(200), same=1, empty=np.nan)
    kinds = {"id": "identifier", "same": "constant", "empty": "constant"}
    html = report(dataset_of(table, kinds=kinds, drop=["age"]), tmp_path / "data.html")
    assert "Copies of an earlier row: <b>100 rows</b>" in html
    assert html.count(">left out<") == 3
    assert html.count(">by data.drop<") == 1


def test_regression_charts_the_mean_target(tmp_path):
    html = report(dataset_of(customers(), "refunds"), tmp_path / "data.html")
    assert "mean target" in html
    assert "class mix" not in html


def test_a_wide_table_with_many_classes_is_capped(tmp_path):
    table = pd.DataFrame(np.random.default_rng(0).random((400, 100))).add_prefix("x")
    html = report(dataset_of(table.assign(left=np.arange(400) % 40)), tmp_path / "data.html")
    assert "24 of 100 inputs" in html
    assert "31 other classes" in html
    assert ">x99<" in html


def test_images_are_drawn_as_the_average_of_each_class(tmp_path):
    table = pd.DataFrame(np.random.default_rng(0).integers(0, 256, (90, 48))).add_prefix("pixel_")
    dataset = dataset_of(table.assign(left=np.arange(90) % 3), image=(4, 4, 3))
    html = report(dataset, tmp_path / "data.html")
    assert html.count('alt="average image"') == 3
    assert "<svg" not in html
