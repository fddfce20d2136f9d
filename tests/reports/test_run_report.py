import csv
import string

import numpy as np
import pytest
from known_model import ROWS, TEST_ROWS, evaluated

from foldwise.ensemble.blend import Curve
from foldwise.reports.run import write_run_reports
from foldwise.training import Training

pytestmark = pytest.mark.filterwarnings("error")

MARKUP = '"><img src=//outside.invalid/a onerror=x()><b>$\\x$'
CURVE = Curve(
    network="plain", weight=1, kept_epoch=2, values={"train_loss": [3, 2, 1], "cv_loss": [3, 2, 4]}
)


def written(run, folder, curves=(CURVE,), text="text"):
    about = {"source": run.source, "task": run.task, "written": {}, "resolved": {text: text}}
    training = Training(**about, fingerprint="0", curves=curves, cv_metrics={}, summary=text)
    run.notes["split"] = [text]
    write_run_reports(run, training, folder)
    return {path.name: path.read_bytes() for path in folder.rglob("*.*")}


def rows_of(path):
    return list(csv.reader(path.read_text(encoding="utf-8").splitlines()))


def test_markup_is_shown_as_text_and_nothing_is_fetched(page, outside_requests, tmp_path):
    script = "<script>document.title = 'ran'</script>"
    others = {"<i>": np.resize([MARKUP, "plain"], ROWS)}
    run = evaluated((MARKUP, script), signal=MARKUP, others=others, slices=["<i>"])
    written(run, tmp_path, [CURVE.model_copy(update={"network": MARKUP})], MARKUP)
    requests = []
    page.on("request", lambda request: requests.append(request.url))
    page.goto((tmp_path / "report.html").as_uri())

    assert page.locator("script, b, i, img").count() == 0
    assert MARKUP in page.locator("h1").inner_text()
    assert page.locator("#classes tbody th").all_inner_texts() == [MARKUP, script]
    assert page.locator("#importance ~ .card tbody th").first.inner_text() == MARKUP
    assert page.locator("#slices ~ .card tbody th").first.inner_text() == MARKUP
    assert page.locator(".verdict strong").inner_text() == run.summary()[-1]
    assert (requests, outside_requests) == ([page.url], [])


def test_many_classes_and_pictures_fit_the_page(page, tmp_path):
    pixels = {f"p{n}": np.arange(ROWS) * n % 7 for n in range(11)}
    for labels, cells, heat_maps in [(string.ascii_uppercase, 26 * 27, 0), (range(200), 0, 1)]:
        run = evaluated(tuple(map(str, labels)), others=pixels, image=(2, 2, 3))
        written(run, tmp_path)
        page.goto((tmp_path / "report.html").as_uri())
        assert page.locator("#classes tbody tr").count() == len(labels)
        assert page.locator(".matrix:visible tr:not(:first-child) > *").count() == 2 * cells
        widths = page.evaluate("[...document.images].map(image => image.naturalWidth)")
        assert widths == [200] * heat_maps + [2] * 24
        assert page.evaluate("document.documentElement.scrollWidth <= innerWidth")


@pytest.mark.parametrize(
    ("labels", "files"),
    [
        (
            ("no", "是"),
            "confusion_cv.csv confusion_cv.png confusion_test.csv confusion_test.png "
            "confusion_test_shares.png classification_report.txt",
        ),
        ((), "residuals_cv.png residuals_test.png"),
    ],
)
def test_the_files_repeat_byte_for_byte(labels, files, tmp_path):
    first, second = (written(evaluated(labels), tmp_path / name) for name in "ab")
    assert set(first) == {"report.html", "metrics.json", "learning.csv", *files.split()}
    assert first == second


def test_a_short_or_diverged_run_without_validation_is_reported(tmp_path):
    curve = Curve(network="a", weight=1, kept_epoch=1, values={"train_loss": [0.5, np.nan]})
    files = written(evaluated(cv=False), tmp_path, [curve])
    assert not [name for name in files if "cv" in name]
    assert b"Out of fold" not in files["report.html"]
    assert rows_of(tmp_path / "plots/learning.csv")[:2] == [
        ["network", "epoch", "train_loss", "cv_loss"],
        ["a", "1", "0.5", ""],
    ]


def test_labels_in_the_counts_are_never_formulas(tmp_path):
    written(evaluated(("-1", "-1+A1", "=1+1", "@sum"), cv=False), tmp_path)
    header, *rows = rows_of(tmp_path / "plots/confusion_test.csv")
    assert header[1:] == [row[0] for row in rows] == ["-1", "'-1+A1", "'=1+1", "'@sum"]
    assert sum(int(cell) for row in rows for cell in row[1:]) == TEST_ROWS
