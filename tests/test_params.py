import re
import shutil
from pathlib import Path

import pytest

from foldwise.errors import UserError
from foldwise.params import Params, edit_params, flatten, load_params, read_yaml, require_sections

ROOT = Path(__file__).parents[1]


def loaded(tmp_path, text):
    (tmp_path / "params.yaml").write_text(text)
    return load_params(tmp_path / "params.yaml")


def test_an_exponent_without_a_point_is_a_number(tmp_path):
    assert loaded(tmp_path, "train: {learning_rate: 1e-5}").train.learning_rate == 0.00001


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("train: {learning_rat: 1}", 'learning_rat is not a parameter. Did you mean "train.learn'),
        ("model: {epochs: 1}", 'Did you mean "train.epochs"'),
        ("trian: {}", 'trian is not a parameter. Did you mean "train"'),
        ("train: {learning_rate: -1}", "train.learning_rate is -1, but must be greater than 0"),
        ("train: {learning_rate: .nan}", "train.learning_rate is nan"),
        ("train: {epochs: many}", "train.epochs is 'many', but must be 'auto', or an integer"),
        ("train: {epochs: true}", "train.epochs is True"),
        ("data: {drop: Age}", "data.drop is 'Age', but must be a list"),
        ("model: {hidden: [4], activation: [relu, relu]}", "as many widths"),
        ("augment: {method: smote, ratio: 2}", "at most 1"),
        ("tune: {train: {epoch: [1, 2]}}", 'Did you mean "epochs"'),
        ("model: {networks: [{hidden: [4]}]}", "needs a kind"),
        ("model: {networks: [{kind: bins, epoch: 4}]}", 'own epoch. Did you mean "epochs"'),
        ("model: {networks: [{kind: bins, dropout: 2}]}", "dropout: 2}: model.dropout is 2"),
        ("train: 3", "train must hold"),
        ("train: {seed: [", "not valid YAML"),
    ],
)
def test_a_bad_file_is_refused_by_name(tmp_path, text, message):
    with pytest.raises(UserError, match=re.escape(message)):
        loaded(tmp_path, text)


def test_params_yaml_and_its_manual_list_every_key():
    keys = set(Params().flat())
    assert set(flatten(read_yaml(ROOT / "params.yaml"))) == keys - {
        "train.best_of",
        "train.scheduler",
    }
    assert (
        set(re.findall(r"^\| `(\w+\.\w+)`", (ROOT / "docs/parameters.md").read_text(), re.M))
        == keys
    )


def test_an_edit_changes_its_own_lines_and_keeps_their_comments(tmp_path):
    path = Path(shutil.copy(ROOT / "params.yaml", tmp_path))
    edit_params(Params().flat(), path)
    before = path.read_text().splitlines()
    edit_params({"model.hidden": [8, 4], "data.target": "no: #1"}, path)
    edited = [(a, b) for a, b in zip(before, path.read_text().splitlines(), strict=True) if a != b]
    assert len(edited) == 2
    assert all(b.endswith(a[a.index(" # ") :]) for a, b in edited)
    assert load_params(path).data.target == "no: #1"
    assert load_params(path).model.hidden == (8, 4)


def test_a_section_that_dvc_needs_is_asked_for_by_name(tmp_path):
    text = re.sub(r"(?ms)^validate:.*?^(?=\w)", "", (ROOT / "params.yaml").read_text("utf-8"))
    with pytest.raises(UserError, match=r"add the line validate: \{\}"):
        require_sections(loaded(tmp_path, text))
    assert require_sections(loaded(tmp_path, text + "validate: {}\n"))
