"""Fixtures that several folders of tests share."""

import gc
import os
import re
import shutil
import sys
from pathlib import Path
from urllib.parse import urlsplit

import pytest
from hypothesis.internal.conjecture import providers

from foldwise.environment import SETTINGS

# Some tests start MLflow, DVC or onnxruntime themselves. Those must not call home either.
os.environ.update(
    {name: v for name, v in SETTINGS.items() if re.search("TELEM|ANALY|CATALOG", name)}
)

gc.set_threshold(200_000)  # as the command does; it saves a tenth of each small training

# Hypothesis also draws on constants in whichever modules are loaded, so a seeded test's examples
# would depend on the tests that ran before it.
providers._get_local_constants = lambda: providers._local_constants


@pytest.fixture(autouse=True)
def _copies_share_nothing():
    """MLflow remembers where a run's files are by its id, which all copies of a project share."""
    if utils := sys.modules.get("mlflow.tracking._tracking_service.utils"):
        utils._artifact_repos_cache.clear()


@pytest.fixture(scope="session")
def datasets():
    """The folder of real data sets, which are not part of the repository."""
    folder = os.environ.get("FOLDWISE_DATASETS")
    if not folder:
        pytest.skip("FOLDWISE_DATASETS does not name a folder of real data sets")
    return Path(folder)


@pytest.fixture
def outside_requests():
    """The addresses beyond this machine that `page` was asked to fetch, and refused."""
    return []


@pytest.fixture
def page(outside_requests):
    """A page in headless Chromium that can reach files and 127.0.0.1 only."""
    chromium = shutil.which("chromium")
    if not chromium:
        pytest.skip("chromium is not on PATH")
    from playwright.sync_api import sync_playwright

    def keep_local(route):
        address = urlsplit(route.request.url)
        if address.scheme in ("file", "data") or address.hostname == "127.0.0.1":
            route.continue_()
        else:
            outside_requests.append(route.request.url)
            route.abort()

    offline = [
        "--disable-background-networking",
        "--disable-component-update",
        "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1",
    ]
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=chromium, args=offline)
        context = browser.new_context(
            viewport={"width": 1280, "height": 900}, service_workers="block"
        )
        context.route("**/*", keep_local)
        yield context.new_page()
        browser.close()
