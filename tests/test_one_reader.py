"""A row gets one prediction, whatever its neighbours, its format and the way it comes in."""

import gzip
import io
import json
import os
import socket
from functools import partial
from pathlib import Path
from threading import Thread
from unittest.mock import patch

import mlflow
import numpy as np
import pandas as pd
import pytest
import requests
import uvicorn
from hypothesis import given, settings
from hypothesis import strategies as st
from mlflow.pyfunc import scoring_server
from samples import QUICK, command

import foldwise
from foldwise.errors import UserError
from foldwise.tracking.models import export_model

# Clean cells, cells that could be read in two ways, and cells that would settle that.
CELLS = {
    "size": ["1.5", "2", "", "1.234", "1,234", "1,5", "1.234,5", "1,234.5", "-1e-05", "NA"],
    "price": ["900", "2500.25", "1.234", "1,234", "0,25", "", "$1,200"],
    "day": ["2020-03-04", "03/04/2020", "13/01/2020", "01/13/2020", "4 March 2020", ""],
    "plan": ["001", "01", "None", "Total", "", "a;b", "new, unseen"],
    "member": ["true", "False", "1", ""],
}
ROW = st.fixed_dictionaries({name: st.sampled_from(cells) for name, cells in CELLS.items()})
FORMATS = {
    "csv": lambda rows: rows.to_csv(index=False).encode(),
    "semicolons": lambda rows: rows.to_csv(index=False, sep=";").encode("utf-8-sig"),
    "tabs": lambda rows: rows.to_csv(index=False, sep="\t", lineterminator="\r\n").encode("utf-16"),
    "gzip": lambda rows: gzip.compress(rows.to_csv(index=False).encode()),
    "parquet": lambda rows: rows.to_parquet(index=False),
    "json lines": lambda rows: rows.to_json(orient="records", lines=True).encode(),
    "json": lambda rows: rows.to_json(orient="records").encode(),
}


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    rng, folder = np.random.default_rng(0), tmp_path_factory.mktemp("reader")
    days = pd.Timestamp("2020-01-01") + pd.to_timedelta(rng.integers(0, 200, 400), "D")
    table = pd.DataFrame({"size": rng.uniform(0, 3, 400), "price": rng.uniform(0, 3000, 400)})
    table = table.round(2).assign(
        day=days.strftime("%d/%m/%Y"),
        plan=rng.choice(["001", "01", "None", "Total", ""], 400),
        member=rng.choice(["true", "false"], 400),
        y=table["size"] + table["price"] / 1000 + days.day / 10,
    )
    run = foldwise.fit(table, "y", QUICK | {"split.time": None})
    export_model(run.save(folder / "run") / "model", folder / "model")
    return folder


@pytest.fixture(scope="module")
def server(folder):
    """Posts to MLflow's own application, loaded as `mlflow models serve` loads it."""
    with (
        patch.dict(os.environ, {"__pyfunc_model_path__": str(folder / "model")}),
        patch.object(scoring_server, "invocations", scoring_server.invocations),
        socket.create_server(("127.0.0.1", 0)) as port,
    ):
        application = scoring_server.init(mlflow.pyfunc.load_model(str(folder / "model")))
        server = uvicorn.Server(uvicorn.Config(application, log_config=None))
        (thread := Thread(target=server.run, args=([port],), daemon=True)).start()
        address = f"http://127.0.0.1:{port.getsockname()[1]}/invocations"
        yield partial(requests.post, address, timeout=60)
        server.should_exit = True
        thread.join()


@pytest.fixture(scope="module")
def ways(folder, server):
    """Each takes rows and a format, and gives their predictions, or None for a message."""
    model = foldwise.load(folder / "model")

    def python(rows):
        try:
            return model.predict(rows).to_numpy()
        except UserError:
            return None

    def http(**body):
        answer = server(**body)
        assert answer.status_code in (200, 400), answer.text
        found = answer.json().get("predictions")
        return found and np.array([row["prediction"] for row in found])

    def cli(content):
        (folder / "rows").write_bytes(content)
        printed = command(f"predict {folder / 'rows'} --model {folder / 'model'}", None, False)
        return pd.read_csv(io.StringIO(printed))["prediction"].to_numpy() if printed else None

    return {
        "frame": lambda rows, _: python(rows),
        "file": lambda rows, write: python(io.BytesIO(write(rows))),
        "command": lambda rows, write: cli(write(rows)),
        "body": lambda rows, write: http(data=write(rows), headers={"Content-Type": "text/csv"}),
        "records": lambda rows, _: http(json={"dataframe_records": rows.to_dict("records")}),
        "split": lambda rows, _: http(json={"dataframe_split": rows.to_dict("split")}),
    }


@settings(max_examples=300, derandomize=True, deadline=None, database=None)
@given(st.lists(ROW.filter(lambda row: any(row.values())), min_size=1, max_size=4), st.data())
def test_any_rows_in_any_format_and_any_way_get_their_own_predictions(ways, rows, data):
    way, form = (data.draw(st.sampled_from(sorted(each))) for each in (ways, FORMATS))
    frame = pd.DataFrame(rows)[data.draw(st.permutations(list(CELLS)))]
    found = ways[way](frame, FORMATS[form])
    assert (found is None) == (ways["frame"](frame, None) is None)
    if found is not None:
        alone = [ways["frame"](pd.DataFrame([row]), None)[0] for row in rows]
        np.testing.assert_allclose(found, alone, rtol=1e-5, atol=1e-5)


@pytest.mark.parametrize("form", FORMATS)
def test_clean_rows_are_never_refused(ways, form):
    rows = pd.DataFrame({name: cells[:2] * 2 for name, cells in CELLS.items()})
    found = [way(rows.assign(plan="Total"), FORMATS[form]) for way in ways.values()]
    np.testing.assert_allclose(found, [found[0]] * len(ways), rtol=1e-5)
    assert len(found[0]) == 4


def test_a_neighbour_that_would_change_a_rows_reading_gets_a_message_whose_remedy_works(folder):
    model, clean = foldwise.load(folder / "model"), {k: cells[0] for k, cells in CELLS.items()}
    for name, cells, remedy in (
        ("day", ["03/04/2020", "01/13/2020"], {"dates": "month_first"}),
        ("price", ["1.234", "0,25"], {"decimal": ","}),
    ):
        rows = pd.DataFrame([clean | {name: cell} for cell in cells])
        with pytest.raises(UserError, match=f"--{next(iter(remedy))}"):
            model.predict(rows)
        meant = {"day": "2020-03-04", "price": "1234"}[name]
        rows = rows.assign(size="2")
        assert model.reading(**remedy).predict(rows)[0] == pytest.approx(
            model.predict(rows[:1].assign(**{name: meant}))[0]
        )


def test_the_server_says_what_is_new_and_refuses_a_broken_request(server):
    def post(body, kind="text/csv"):
        return server(data=body, headers={"Content-Type": kind})

    header = ",".join(CELLS) + "\n"
    plain, trailing = (post(f"{header}1,900,2020-03-04,gold,true{end}\n") for end in ("", ","))
    assert plain.json() == trailing.json()
    assert '"gold"' in plain.json()["notes"][0]
    assert "cells" in post(f"{header}1,900,2020-03-04,01,true\n1,900\n2,1,,,\n").json()["message"]
    for body in ("{", "[]", json.dumps({"dataframe_split": {"columns": ["a"], "data": [[1, 2]]}})):
        assert "dataframe_records" in post(body, "application/json").json()["message"]


def test_a_file_of_one_column_of_text_gets_a_prediction_for_each_line(tmp_path):
    words = np.random.default_rng(0).choice(["good", "bad", "it", "was", "very", "so"], (200, 7))
    table = pd.DataFrame({"review": map(" ".join, words), "y": (words == "good").any(axis=1)})
    model = foldwise.fit(table, "y", QUICK | {"validate.allow_leaks": ["review"]}).model
    lines = ["so good", "bad, very, bad", "it was; so", "good"]
    Path(file := tmp_path / "rows.csv").write_text("\n".join(["review", *lines]))
    np.testing.assert_allclose(
        model.predict_proba(file), model.predict_proba(pd.DataFrame({"review": lines}))
    )
