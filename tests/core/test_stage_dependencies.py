"""dvc.yaml must list the code that each stage runs, and no other."""

from pathlib import Path

import grimp
import pytest

from foldwise.params.file import read_yaml

ROOT = Path(__file__).parents[2]
STAGES = read_yaml(ROOT / "dvc.yaml")["stages"]
NO_BEARING_ON_OUTPUTS = {"foldwise/errors.py", "foldwise/stage.py"}


@pytest.fixture(scope="module")
def graph():
    return grimp.build_graph("foldwise", "stages", cache_dir=None)


@pytest.mark.parametrize("stage", STAGES)
def test_a_stage_lists_exactly_the_code_it_imports(graph, stage):
    modules = {f"stages.{stage}", *graph.find_upstream_modules(f"stages.{stage}")}
    files = {
        name.replace(".", "/") + ("/__init__.py" if graph.find_children(name) else ".py")
        for name in modules
    }
    listed = [dep for dep in STAGES[stage]["deps"] if dep.startswith(("foldwise", "stages"))]
    assert not {f for f in files - NO_BEARING_ON_OUTPUTS if not f.startswith(tuple(listed))}
    assert not [
        d for d in listed if "templates" not in d and not any(f.startswith(d) for f in files)
    ]
