import io
import json
from functools import partial

import pandas as pd
from samples import customers


def test_compare_ranks_out_of_fold_and_promote_heeds_its_verdict(twice):
    best, worse = json.loads(twice.foldwise("compare --json"))["runs"]
    assert (best["name"], worse["params"]) == ("start", {"train.learning_rate": 1e-5})
    assert worse["against_first"]["verdict"] == "worse"
    assert '"start" is better than' in twice.foldwise("compare start latest")
    assert 'Did you mean "start"' in twice.foldwise("compare strat latest", 1)

    assert "now the champion" in twice.foldwise("promote")
    assert "is better than the champion" in twice.foldwise("promote start")
    assert "The champion stays" in twice.foldwise("promote latest", 1)
    champion = partial(twice.client().get_model_version_by_alias, "customers", "champion")
    assert champion().run_id == best["run_id"]
    twice.foldwise("promote latest --force")
    assert champion().run_id == worse["run_id"]


def test_predict_carries_ids_as_text_scores_the_rows_and_says_what_is_new(trained):
    rows = customers(40, seed=1).assign(
        id=["=1+1", *(f"00{n}" for n in range(39))], **{"<b>plan": "gold"}
    )
    rows.to_csv(trained / "new.csv", sep=";", decimal=",", index=False)
    output = trained.foldwise("predict new.csv --keep id -o out.csv")
    assert "gold" in output and "Scores on 40 rows: log loss" in output
    answers = pd.read_csv(trained / "out.csv", dtype={"id": str})
    assert list(answers) == ["id", "prediction", "probability_<=50K", "probability_>50K"]
    assert answers["id"][:2].tolist() == ["'=1+1", "000"]

    piped = trained.run("foldwise predict - 2>/dev/null", stdin=rows.to_csv(index=False))
    pd.testing.assert_frame_equal(pd.read_csv(io.StringIO(piped)), answers.drop(columns="id"))
    typed = " ".join(f"'{name}={'' if pd.isna(v) else v}'" for name, v in rows.iloc[0].items())
    one = pd.read_csv(io.StringIO(trained.run(f"foldwise predict {typed} 2>/dev/null")))
    pd.testing.assert_frame_equal(one, answers.drop(columns="id")[:1], atol=1e-5)


def test_a_bad_row_late_in_a_large_file_leaves_the_old_output(trained):
    rows = pd.concat([customers()] * 400, ignore_index=True).astype({"cost (€)": object})
    rows.loc[159_000, "cost (€)"] = "lots"
    rows.to_csv(trained / "new.csv", index=False)
    (trained / "out.csv").write_text("old")
    output = trained.foldwise("predict new.csv -o out.csv", 1)
    assert "159,002" in output.replace("159002", "159,002") and "lots" in output
    assert [path.read_text() for path in trained.folder.glob("*out.csv")] == ["old"]
    assert "overwrite" in trained.run("foldwise predict new.csv -o new.csv", ok=False)


def test_init_and_use_lose_nothing(fresh, outside):
    assert "not an empty folder" in outside.foldwise("init 'my project'", 1)
    assert "no file" in outside.foldwise("init new --data gone.csv --target y", 1)
    assert not (outside / "new").exists()
    (fresh / "data/raw/mine.csv").write_text("the only copy")
    customers().to_csv(outside / "mine.csv", index=False)
    assert "no saved version" in fresh.foldwise("use --data ../mine.csv --target income", 1)
    assert (fresh / "data/raw/mine.csv").read_text() == "the only copy"

    assert "model.hidden: [16] -> [8, 10]" in fresh.foldwise("use --example pima --tutorial")
    assert "model.ensemble: false -> true" in fresh.foldwise("use --example pima")


def test_a_typo_changes_nothing_and_no_command_overwrites_the_data(trained, outside):
    before = (trained / "params.yaml").read_text()
    refusal = trained.foldwise("use --data data/raw/customers.csv --target incom", 1)
    assert 'Did you mean "income"' in refusal and (trained / "params.yaml").read_text() == before
    customers(5).assign(id=-1e-05).to_csv(trained / "new.csv", index=False)
    assert "the project's data" in trained.foldwise("predict new.csv -o data/raw/customers.csv", 1)
    assert "'" not in trained.foldwise("predict new.csv --keep id", errors=False)

    pd.read_csv(trained / "data/raw/pima.csv")[:500].to_csv(outside / "own.csv", index=False)
    outside.foldwise("init copy --example pima --data own.csv")
    assert len(pd.read_csv(outside / "copy/data/raw/pima.csv")) == 500


def test_a_model_is_called_stale_after_an_edit_or_half_a_checkout(twice):
    def note():
        return twice.foldwise("predict data/raw/customers.csv -o ../out.csv")

    assert "before a change" not in note()
    twice.run("git reset --hard")
    assert 'before a change to "train.learning_rate"' in note()
    twice.run("dvc checkout")
    assert "before a change" not in note()
    customers(seed=1).to_csv(twice / "data/raw/customers.csv", index=False)
    assert "before a change to data/raw/customers.csv" in note()


def test_a_kept_suite_holds_next_months_file(trained, outside):
    trained.foldwise("expect")
    rows = customers(seed=1)
    rows.assign(**{"cost (€)": rows["cost (€)"] * 100}).to_csv(
        outside / "customers.csv", index=False
    )
    trained.foldwise("use --data ../customers.csv --target income")
    assert "cost (€)" in trained.run("dvc repro", ok=False).split("error:")[1]


def test_mlflows_ui_shows_both_runs_with_their_metrics_and_matrices(twice, page, outside_requests):
    runs = twice.runs()
    with twice.serving("foldwise ui --no-browser --port {port} > ../log") as address:
        twice.wait_for(lambda: address in (twice / "../log").read_text())
        view = (twice / "../log").read_text().split()[4]
        page.set_viewport_size({"width": 1920, "height": 1080})
        page.goto(view)
        for run in runs:
            page.get_by_text(run.info.run_name, exact=True).first.wait_for()
            page.get_by_text(str(run.data.metrics["cv/log_loss"])[:6]).first.wait_for()
        page.goto(f"{view}&compareRunsMode=CHART")
        card = page.get_by_text("confusion_cv", exact=True).locator("xpath=ancestor::*[.//img][1]")
        loaded = "images => images.map(image => image.naturalWidth)"
        twice.wait_for(lambda: card.locator("img").evaluate_all(loaded) == [256, 256], 60)
        assert all(run.info.run_name in card.inner_text() for run in runs)
    assert outside_requests == []
