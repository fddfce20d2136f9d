"""Make the README's two pictures from real runs on pima. Needs chromium on PATH.

python -m benchmarks.pictures
"""

import html
import os
import shutil
import subprocess
import tempfile
from pathlib import Path

from playwright.sync_api import sync_playwright

from benchmarks.harness import ON_PATH, command
from foldwise.params import edit_params

DOCS = Path(__file__).parents[1] / "docs"
EDITS = (
    {"train.seed": 1},
    {"train.seed": 0, "train.learning_rate": 0.005},
    {"train.learning_rate": 0.00001},
    {"train.learning_rate": 0.02, "model.networks": ["plain"]},
)
TERMINAL = (
    '<pre style="margin:0;padding:22px;background:#1d232b;color:#e6e9ee;white-space:pre-wrap;'
    'font:14px/1.5 monospace">$ foldwise compare\n{}</pre>'
)


def main(project: Path) -> None:
    command(project, "foldwise", "init", ".")
    command(project, "dvc", "repro")
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"))
        page = browser.new_page(viewport={"width": 1120, "height": 1150})
        page.goto((project / "reports/report.html").as_uri())
        page.screenshot(path=DOCS / "report.png")

        for changes in EDITS:
            edit_params(changes, project / "params.yaml")
            command(project, "dvc", "repro")
        ranking = subprocess.check_output(
            ["foldwise", "compare"], cwd=project, env=os.environ | ON_PATH, text=True
        )
        page.set_content(TERMINAL.format(html.escape(ranking)))
        page.locator("pre").screenshot(path=DOCS / "compare.png")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        main(Path(folder))
