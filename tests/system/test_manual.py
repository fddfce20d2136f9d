"""What the README and docs show. `sh` and `python` blocks run in a project, page by page.

Commands in `console` blocks start servers or need a network. They must at least parse here; the
other tests of this folder run them.
"""

import re
import shlex
from pathlib import Path

import pytest

from foldwise.cli.main import parser

ROOT = Path(__file__).parents[2]
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]


def blocks(page, languages):
    return re.findall(rf"^```({languages})\n(.*?)^```", page.read_text(), re.M | re.S)


@pytest.fixture(scope="module")
def pima(_once):
    def make(project):
        type(project)(project.folder.parent).run("foldwise init 'my project'")
        project.edit({"model.networks": ["additive"], "train.epochs": 20})
        project.run("dvc repro && git add --all && git commit -m Run")

    return _once("pima", make)


@pytest.mark.parametrize("page", [p for p in PAGES if blocks(p, "sh|python")], ids=lambda p: p.name)
def test_the_pages_examples_run(page, pima, tmp_path):
    project = pima.copy(tmp_path / "project")
    table = (ROOT / "data/raw/pima.csv").read_text()
    (project / "new.csv").write_text(table)
    (project / "customers.csv").write_text(table.replace("Outcome", "Churn"))
    for language, code in blocks(page, "sh|python"):
        project.run("bash -e" if language == "sh" else "python -", stdin=code)


def test_every_foldwise_command_shown_parses_and_every_link_leads_somewhere():
    for page in PAGES:
        for _, code in blocks(page, "sh|console"):
            for line in re.findall(r"^foldwise (.*)", code.replace("\\\n", ""), re.M):
                words = shlex.split(line, comments=True)
                assert words == ["--version"] or parser().parse_args(words).command
        for target in re.findall(r"\]\((?!http)([^)#]+)", page.read_text()):
            assert (page.parent / target).exists(), f"{page.name} links to {target}"
