import hashlib
import threading
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer

import pytest
from samples import prepared

from benchmarks.recipes import example_settings
from foldwise.cli.main import EXAMPLES
from foldwise.ensemble.defaults import plan_networks
from foldwise.errors import UserError
from foldwise.params import Params
from foldwise.project.create import Download, Example

CONTENT = b"a,b\n1,2\n"
DIGEST = hashlib.sha256(CONTENT).hexdigest()


@pytest.fixture
def server(tmp_path):
    (tmp_path / "table.csv").write_bytes(CONTENT)
    handler = partial(SimpleHTTPRequestHandler, directory=tmp_path)
    with ThreadingHTTPServer(("127.0.0.1", 0), handler) as running:
        threading.Thread(target=running.serve_forever).start()
        yield f"http://127.0.0.1:{running.server_port}"
        running.shutdown()


def test_a_download_with_the_right_hash_is_kept(server, tmp_path):
    Download(url=f"{server}/table.csv", sha256=DIGEST).save(tmp_path / "raw/saved.csv")
    assert (tmp_path / "raw/saved.csv").read_bytes() == CONTENT


@pytest.mark.parametrize(("name", "digest"), [("table.csv", "0" * 64), ("gone.csv", DIGEST)])
def test_a_failed_download_leaves_nothing_and_says_what_to_do(server, tmp_path, name, digest):
    with pytest.raises(UserError, match=f"Get the file from {server}/{name}, and add --data FILE"):
        Download(url=f"{server}/{name}", sha256=digest).save(tmp_path / "raw/saved.csv")
    assert not list((tmp_path / "raw").iterdir())


@pytest.mark.parametrize("name", EXAMPLES)
def test_an_example_is_valid_parameters(name):
    example = Example.named(name)
    assert Params().changed(example.settings(False)).model.ensemble
    assert not Params().changed(example.settings(True)).model.ensemble


def test_the_shoppers_recipe_has_the_tutorials_rows_and_weights(datasets):

    ready = prepared(None, example_settings("shoppers", tutorial=True))
    [plan] = plan_networks(ready.encoded, ready.params)
    assert len(ready.dataset.table) == 12_316
    assert sum((inputs + 1) * outputs for inputs, outputs in plan.kernels) == 42_625
